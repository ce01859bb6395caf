"""The format of an encrypted file, version 1, as docs/cli.md lays it out.

A random file key, wrapped by the user's key, gives one key for the header's MAC and one for the body. The body does not
depend on the header, so a file moves to another key without being encrypted again.
"""

import base64
import collections
import itertools
import json
import os
import struct
from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass
from typing import BinaryIO

import keyrail
from keyrail import ArgumentError, AuthenticationError, FormatError, Key

MAGIC = b"keyrail file"
VERSION = 1
CHUNK = 1 << 18

_PREFIX = struct.Struct(">12sHI")
_LONGEST_HEADER = 1 << 20
_FILE_KEY, _TAG, _MAC = 32, 16, 32
_PURPOSE = b"keyrail file 1 "

Advance = Callable[[int], None]


@dataclass(frozen=True)
class Header:
    algorithm: str
    key_id: str | None
    key_name: str | None
    wrapped: bytes
    signed: bytes
    mac: bytes


def new_file_key() -> bytes:
    return os.urandom(_FILE_KEY)


def _derive(secret: bytes, algorithm: str, purpose: bytes) -> Key:
    with keyrail.import_key(secret, "HKDF", format="raw") as source:
        return source.derive(algorithm, hash="SHA-256", info=_PURPOSE + purpose)


# The header


def _wrap(key: Key, file_key: bytes, options: dict[str, keyrail.Option]) -> bytes:
    kind = key.describe()["kind"]
    if kind == "kem":
        ciphertext, secret = key.encapsulate(**options)
        return ciphertext + _derive(secret, "AES-256-KW", b"wrap").encrypt(file_key)
    if kind not in ("aead", "wrap", "public-key-encryption"):
        raise ArgumentError(
            f"{key.algorithm} cannot protect a file: that takes an AEAD, key-wrap, public-key encryption or KEM key. "
            "--algorithm says how to use a key that has several uses, such as RSA-OAEP for an RSA key"
        )
    return key.encrypt(file_key, None, **options)


def _unwrap(key: Key, wrapped: bytes, options: dict[str, keyrail.Option]) -> bytes:
    if key.describe()["kind"] != "kem":
        return key.decrypt(wrapped, None, **options)
    split = -(_FILE_KEY + 8)
    return _derive(key.decapsulate(wrapped[:split], **options), "AES-256-KW", b"wrap").decrypt(wrapped[split:])


def make_header(key: Key, name: str | None, file_key: bytes, options: dict[str, keyrail.Option]) -> bytes:
    wrapped = base64.b64encode(_wrap(key, file_key, options)).decode()
    fields = json.dumps({"algorithm": key.algorithm, "id": key.id, "name": name, "wrapped": wrapped}).encode()
    if len(fields) > _LONGEST_HEADER:
        raise keyrail.LimitError(f"the wrapped key needs a header of more than {_LONGEST_HEADER} bytes")
    signed = _PREFIX.pack(MAGIC, VERSION, len(fields)) + fields
    return signed + _derive(file_key, "HMAC-SHA256", b"header").sign(signed)


def read_header(source: BinaryIO) -> Header:
    """Nothing in the result is authentic until open_header has accepted it."""
    prefix = source.read(_PREFIX.size)
    if not prefix.startswith(MAGIC):
        raise FormatError("not a file made by keyrail encrypt")
    _, version, length = _PREFIX.unpack(_whole(prefix, _PREFIX.size))
    if version != VERSION:
        raise FormatError(f"the file has format version {version}, and this keyrail reads only version {VERSION}")
    if length > _LONGEST_HEADER:
        raise AuthenticationError("the file's header is damaged")
    rest = _whole(source.read(length + _MAC), length + _MAC)
    try:
        match json.loads(rest[:length]):
            case {
                "algorithm": str(algorithm),
                "id": str() | None as key_id,
                "name": str() | None as name,
                "wrapped": str(wrapped),
            }:
                signed = prefix + rest[:length]
                return Header(algorithm, key_id, name, base64.b64decode(wrapped), signed, rest[length:])
    except (ValueError, RecursionError):
        pass
    raise AuthenticationError("the file's header is damaged")


def _whole(part: bytes, length: int) -> bytes:
    if len(part) < length:
        raise AuthenticationError("the file is cut short, inside its header")
    return part


def open_header(header: Header, key: Key, options: dict[str, keyrail.Option]) -> bytes:
    """Return the file key."""
    if key.algorithm != header.algorithm:
        raise AuthenticationError(
            f"the file was encrypted with {header.algorithm}, but this key is {key.algorithm}; give another key, or "
            "--algorithm if this one has several uses"
        )
    try:
        file_key = _unwrap(key, header.wrapped, options)
        if len(file_key) == _FILE_KEY:
            _derive(file_key, "HMAC-SHA256", b"header").verify(header.signed, header.mac)
            return file_key
    except AuthenticationError:
        pass
    by_policy = key.algorithm == "Covercrypt"
    cause = "this key has no access to the file" if by_policy else "the file was encrypted under another key"
    raise AuthenticationError(f"{cause}, or its header was altered")


# The body


def _chunks(source: BinaryIO, size: int, advance: Advance) -> Iterator[tuple[bytes, memoryview]]:
    """Each chunk with its nonce. Only the last is shorter than ``size``, and its nonce says so."""
    buffer = memoryview(bytearray(size))
    for index in itertools.count():
        length = source.readinto(buffer)  # type: ignore[attr-defined]
        advance(length)
        yield index.to_bytes(11) + bytes([length < size]), buffer[:length]
        if length < size:
            return


def _write_behind(sink: BinaryIO, pieces: Iterable[bytes]) -> None:
    """Writing is the slowest step, so it gets a thread of its own and a few pieces to work on."""
    pending: collections.deque[Future[int]] = collections.deque()
    with ThreadPoolExecutor(1) as writer:
        for piece in pieces:
            pending.append(writer.submit(sink.write, piece))
            if len(pending) > 8:
                pending.popleft().result()
        for write in pending:
            write.result()


def encrypt_body(file_key: bytes, source: BinaryIO, sink: BinaryIO, advance: Advance) -> None:
    with _derive(file_key, "AES-256-GCM", b"body") as key:
        _write_behind(sink, (key.encrypt_with_nonce(nonce, chunk) for nonce, chunk in _chunks(source, CHUNK, advance)))


def decrypt_body(file_key: bytes, source: BinaryIO, sink: BinaryIO, advance: Advance) -> None:
    def opened(key: Key) -> Iterator[bytes]:
        for index, (nonce, chunk) in enumerate(_chunks(source, CHUNK + _TAG, advance)):
            try:
                yield key.decrypt_with_nonce(nonce, chunk)
            except AuthenticationError:
                fault = "is cut short or altered" if nonce[-1] else "is altered"
                raise AuthenticationError(f"the file {fault} after {index * CHUNK} bytes of its content") from None

    with _derive(file_key, "AES-256-GCM", b"body") as key:
        _write_behind(sink, opened(key))
