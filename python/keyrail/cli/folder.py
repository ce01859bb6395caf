"""Administration of the server's folder, whether or not a server is using it."""

from typing import Any

import keyrail
from keyrail.cli.arguments import Args
from keyrail.cli.secrets import SEAL_VARIABLE, with_secret

SEAL_PROMPT = "Passphrase or PIN of the root key"


def administer(args: Args, command: str, /, **options: keyrail.Option) -> Any:
    def run(secret: bytes | None) -> Any:
        return keyrail.admin(command, **{**dict(args.set), "dir": args.dir, "seal.secret": secret, **options})

    return with_secret(run, SEAL_PROMPT, SEAL_VARIABLE, confirm=command == "init")
