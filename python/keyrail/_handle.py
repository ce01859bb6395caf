"""What the facade's classes share."""

from collections.abc import Sequence
from os import PathLike
from typing import Self, TypeAlias

from keyrail import _core

Buffer: TypeAlias = bytes | bytearray | memoryview
Path: TypeAlias = str | PathLike[str]
Scalar: TypeAlias = Path | Buffer | int | float | bool
#: The value of an option. None leaves it unset.
Option: TypeAlias = Scalar | Sequence[Scalar] | None


class Resource:
    """Owns a handle of the C library, until it is closed or collected."""

    __slots__ = ("__weakref__", "_handle")

    def __init__(self, handle: _core.Handle) -> None:
        self._handle = handle

    def close(self) -> None:
        """Free the handle and wipe its secrets. Calls running in other threads finish; later ones raise StateError."""
        self._handle.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()


def encoded(document: Buffer | str) -> Buffer:
    """PEM, JSON and XML may be given as text."""
    return document.encode(errors="replace") if isinstance(document, str) else document
