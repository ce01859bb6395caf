"""Input and output files. An output appears whole or not at all, and replaces nothing unasked."""

import contextlib
import errno
import os
import stat
import sys
from collections.abc import Iterator
from typing import BinaryIO

from keyrail import ExistsError
from keyrail.cli.arguments import Parser

STANDARD = "-"


def add_output(parser: Parser, what: str, *, default: str | None = None) -> None:
    fallback = "" if default is None else f" (default: {default})"
    help = f"{what}, or - for standard output{fallback}"
    parser.add_argument("--out", required=default is None, metavar="FILE", help=help)
    parser.add_argument("--force", action="store_true", help="replace that file if it exists")


@contextlib.contextmanager
def reading(path: str) -> Iterator[BinaryIO]:
    if path == STANDARD:
        yield sys.stdin.buffer
    else:
        with open(path, "rb") as source:
            yield source


def read_all(path: str) -> bytes:
    with reading(path) as source:
        return source.read()


def size_of(source: BinaryIO) -> int | None:
    status = os.fstat(source.fileno())
    return status.st_size if stat.S_ISREG(status.st_mode) else None


@contextlib.contextmanager
def writing(path: str, *, replace: bool, private: bool = False) -> Iterator[BinaryIO]:
    """Write beside ``path``, and give the file its name once the block has succeeded."""
    if path == STANDARD:
        yield sys.stdout.buffer
        return
    if os.path.exists(path) and not os.path.isfile(path):  # A device or pipe; a folder fails here.
        with open(path, "wb") as device:
            yield device
        return
    if os.path.lexists(path) and not replace:
        raise _taken(path)
    target = os.path.realpath(path)
    partial = os.path.join(os.path.dirname(target), f".keyrail-{os.urandom(8).hex()}.partial")
    try:
        with open(partial, "xb", opener=lambda name, flags: os.open(name, flags, 0o600 if private else 0o666)) as sink:
            yield sink
            if replace and os.path.exists(target):
                _succeed(sink, os.stat(target), private)
        (os.replace if replace else _name_if_free)(partial, target)
    except OSError as error:
        if error.filename in (None, partial):
            error.filename = path
        raise
    finally:
        with contextlib.suppress(OSError):
            os.unlink(partial)


def _taken(path: str) -> ExistsError:
    return ExistsError(f"{path} exists; name another file, or give --force to replace it")


def _succeed(sink: BinaryIO, old: os.stat_result, private: bool) -> None:
    """The new file takes the old one's place, which may have been the only copy: a crash must leave one of them."""
    with contextlib.suppress(PermissionError):
        os.fchown(sink.fileno(), old.st_uid, old.st_gid)
    if not private:
        os.fchmod(sink.fileno(), old.st_mode & 0o777)
    sink.flush()
    os.fsync(sink.fileno())


def _name_if_free(partial: str, target: str) -> None:
    try:
        os.link(partial, target)
    except OSError as error:
        if os.path.lexists(target):
            raise _taken(target) from None
        if error.errno not in (errno.EPERM, errno.EOPNOTSUPP, errno.ENOSYS):
            raise
        os.rename(partial, target)  # This file system has no hard links.
