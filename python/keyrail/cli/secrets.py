"""Secrets come from a file, the environment or the terminal, and never from an argument."""

import codecs
import ctypes
import getpass
import os
import re
import resource
import sys
from collections.abc import Callable
from typing import TypeVar

from keyrail import FormatError, PasswordError
from keyrail.cli.output import say

T = TypeVar("T")

SEAL_VARIABLE = "KEYRAIL_SEAL_SECRET"
PASSWORD_VARIABLE = "KEYRAIL_PASSWORD"


def forbid_core_dumps() -> None:
    """The limit alone does not stop a dump that the kernel pipes to a collector."""
    set_dumpable = 4
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    ctypes.CDLL(None).prctl(set_dumpable, ctypes.c_ulong(0))


def warn_of_secret_in(url: str) -> str:
    """The standard forms of these URLs have room for one, so it is not refused."""
    if re.search(r"pin-value=|password=|://[^/@]*:[^/@]*@", url):
        say("warning: that URL holds a secret, and other users of this machine can read a command's arguments")
    return url


def given_secret(file: str | None, variable: str) -> bytes | None:
    """What ``file`` holds, read as the library reads seal.secret_file; or else the environment's ``variable``."""
    if file is None:
        return os.environb.get(variable.encode())
    with open(file, "rb") as source:
        content = source.read()
    if content.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        raise FormatError(f"{file} is in UTF-16; save it as UTF-8")
    return content.removeprefix(codecs.BOM_UTF8).rstrip(b"\r\n")


def ask(what: str, *, confirm: bool = False) -> bytes:
    try:
        secret = getpass.getpass(f"{what}: ")
        if confirm and getpass.getpass("Again: ") != secret:
            raise PasswordError("the two entries differ")
    except EOFError:
        raise PasswordError("nothing was entered") from None
    return os.fsencode(secret)


def needed_secret(what: str, variable: str, file: str | None, *, confirm: bool = False) -> bytes:
    def require(secret: bytes | None) -> bytes:
        if not secret:
            raise PasswordError(f"{what}: none was given")
        return secret

    return with_secret(require, what, variable, file, confirm=confirm)


def with_secret(
    use: Callable[[bytes | None], T], what: str, variable: str, file: str | None = None, *, confirm: bool = False
) -> T:
    """Call ``use`` with the secret that was given, if any. If it turns out to need one, ask at the terminal."""
    secret = given_secret(file, variable)
    try:
        return use(secret)
    except PasswordError as error:
        if secret is not None:
            raise
        if not sys.stdin.isatty():
            raise PasswordError(f"{error} (it can be given in the environment as {variable})") from None
    return use(ask(what, confirm=confirm))
