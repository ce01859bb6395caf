"""Administration of the server's folder, whether or not a server is using it."""

from collections.abc import Callable
from typing import Any, TypeVar

import keyrail
from keyrail.cli.arguments import Args
from keyrail.cli.progress import progress
from keyrail.cli.secrets import SEAL_VARIABLE, with_secret

T = TypeVar("T")

# So that a command that opens the store several times asks only once.
_accepted: list[bytes] = []


def with_seal(use: Callable[[dict[str, keyrail.Option]], T], *, confirm: bool = False) -> T:
    """Call ``use`` with the setting that holds the root key's passphrase or PIN, if it has one."""

    def attempt(secret: bytes | None) -> T:
        result = use({"seal.secret": secret})
        _accepted[:] = [] if secret is None else [secret]
        return result

    if _accepted:
        return attempt(_accepted[0])
    return with_secret(attempt, "Passphrase or PIN of the root key", SEAL_VARIABLE, confirm=confirm)


def administer(args: Args, command: str, /, **options: keyrail.Option) -> Any:
    def run(seal: dict[str, keyrail.Option]) -> Any:
        with progress(command.replace(".", " ")):
            return keyrail.admin(command, **{**dict(args.set), "dir": args.dir, **seal, **options})

    return with_seal(run, confirm=command == "init")
