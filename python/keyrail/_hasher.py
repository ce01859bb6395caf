"""Streaming hashes."""

import threading
from typing import Final

from keyrail import _core
from keyrail._handle import Buffer, Resource


class Hasher(Resource):
    """A running hash, with the methods of hashlib's. Threads that share one take turns."""

    __slots__ = ("_turn", "digest_size", "name")

    def __init__(self, handle: _core.Handle, name: str) -> None:
        super().__init__(handle)
        self._turn = threading.RLock()
        self.name: Final = name
        self.digest_size: Final = _core.digest_size(handle)

    def update(self, data: Buffer) -> None:
        """Hash ``data`` too."""
        with self._turn:
            _core.digest_update(self._handle, data)

    def digest(self) -> bytes:
        """Return the hash of the data so far. More may follow."""
        with self._turn:
            return _core.digest_final(self._handle)

    def hexdigest(self) -> str:
        """Return the digest in hexadecimal."""
        return self.digest().hex()

    def copy(self) -> "Hasher":
        """Return a hasher that goes on independently from here."""
        with self._turn:
            return Hasher(_core.digest_copy(self._handle), self.name)
