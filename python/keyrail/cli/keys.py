"""key: the life of a key on a server or in a token."""

import argparse
import contextlib
from collections.abc import Iterator
from typing import Any

import keyrail
from keyrail import ArgumentError, Key, NotFoundError, Option, PermissionDeniedError, UnsupportedError
from keyrail.cli.arguments import Action, Args, Commands, Parser, add_options, add_settings, duration
from keyrail.cli.files import STANDARD, add_output, writing
from keyrail.cli.location import add_key_file_options, add_location, add_password, connect, import_key_file
from keyrail.cli.output import confirm, show
from keyrail.cli.progress import progress
from keyrail.cli.secrets import PASSWORD_VARIABLE, needed_secret

_SYMMETRIC_KINDS = ("aead", "unauthenticated", "wrap", "mac", "kdf")


def register(commands: Commands) -> None:
    family = commands.family("key", "create, list, rotate, share and destroy keys")

    def add(
        name: str, run: Action, summary: str, details: str = "", *, key: str | None = "its name or identifier"
    ) -> Parser:
        parser = family.add(name, run, summary, details)
        if key is not None:
            parser.add_argument("key", metavar="KEY", help=key)
        add_location(parser)
        parser.add_argument("--owner", metavar="USER", help="for an administrator: the user whose key it is")
        return parser

    parser = add("create", create, "make a key, active at once", key="the new key's name")
    parser.add_argument("--algorithm", default="AES-256-GCM", help="default: %(default)s; `keyrail algorithms` has all")
    _add_new_key_options(parser)

    parser = add("import", import_key, "store a key from a file", key="the new key's name")
    parser.add_argument("file", metavar="FILE", help="PEM, DER, JWK, OpenSSH or PKCS#12; or - for standard input")
    add_key_file_options(parser)
    _add_new_key_options(parser)

    parser = add(
        "list", list_keys, "list keys", "With --dir, or --owner '*', an administrator sees everybody's.", key=None
    )
    parser.add_argument("--name", help="only the key of this name")
    parser.add_argument("--state", help="only keys in this state, such as active or deactivated")
    parser.add_argument("--tag", action="append", help="only keys with this tag; may be repeated")

    add("show", show_key, "show a key's attributes and grants")

    parser = add("export", export, "write a key's public half, or with --private its secret")
    parser.add_argument("--private", action="store_true", help="write the secret, if the key is extractable")
    parser.add_argument(
        "--format",
        help="spki-pem (default), spki-der, jwk, openssh or raw; with --private pkcs8-pem (default), pkcs8-der, jwk, "
        "seed or raw (default for a symmetric key)",
    )
    parser.add_argument("--with-password", action="store_true", help="protect a PKCS#8 file with a password")
    add_password(parser, "that password")
    add_output(parser, "the key file", default=STANDARD)

    parser = add("rotate", rotate, "make a new generation", "It takes over the name; older ones still decrypt.")
    parser.add_argument("--every", type=duration, metavar="TIME", help="not now, but so often, such as 90d; 0 stops it")

    add("activate", activate, "put a pre-active key to use")

    parser = add("revoke", revoke, "stop a key from protecting new data")
    parser.add_argument("--reason", help="a KMIP revocation reason, such as key-compromise or superseded")

    parser = add(
        "destroy",
        destroy,
        "erase a key for good",
        "A name stands for every generation; an identifier, or a name with --owner, for one. It asks first.",
    )
    parser.add_argument("--yes", action="store_true", help="do not ask")

    for name, summary in [("grant", "let another user use a key"), ("ungrant", "take such rights back")]:
        parser = add(name, change_grant, summary)
        parser.add_argument("user", metavar="USER")
        parser.add_argument("rights", nargs="+", metavar="RIGHT", help="such as encrypt, decrypt, sign or get")
        parser.set_defaults(change=name)

    parser = commands.add("algorithms", list_algorithms, "list the algorithms, and what computes each in memory")
    add_settings(parser, "an option of the provider, such as policy=approved")


def list_algorithms(args: Args) -> None:
    show(args, list(keyrail.open("software", **dict(args.set)).algorithms().values()))


def _add_new_key_options(parser: Parser) -> None:
    parser.add_argument("--tag", action="append", help="a tag to find it by; may be repeated")
    parser.add_argument("--rotate-every", type=duration, metavar="TIME", help="such as 90d")
    parser.add_argument(
        "--extractable",
        action=argparse.BooleanOptionalAction,
        help="whether the secret may ever be fetched, as most databases and appliances need (default: no)",
    )
    add_options(parser, "an option of the key, such as bits=3072")


def _new_key_options(args: Args) -> dict[str, Option]:
    return {
        "name": args.key,
        "owner": args.owner,
        "tag": args.tag,
        "rotate_every": args.rotate_every,
        "extractable": args.extractable,
        **dict(args.option),
    }


@contextlib.contextmanager
def _opened(args: Args) -> Iterator[Key]:
    with connect(args) as provider:
        name = args.key
        if args.owner is not None:  # A name means something only to its owner.
            found = provider.keys(name=name, owner=args.owner)
            if len(found) != 1:
                raise NotFoundError(f'{args.owner} has {len(found)} keys named "{name}"; give an identifier alone')
            name = found[0]["id"]
        with provider.key(name) as key:
            yield key


def _summary(args: Args, attributes: dict[str, Any]) -> dict[str, Any]:
    wanted = ("id", "name", "algorithm", "state", "rotate_automatic", "rotate_interval")
    return attributes if args.json else {name: attributes[name] for name in wanted if name in attributes}


def create(args: Args) -> None:
    with connect(args) as provider, progress(f"making {args.algorithm}"):
        key = provider.generate(args.algorithm, **_new_key_options(args))
    show(args, {"id": key.id, "name": args.key, "algorithm": key.algorithm})


def import_key(args: Args) -> None:
    with connect(args) as provider:
        key = import_key_file(args, provider, args.file, _new_key_options(args))
    show(args, {"id": key.id, "name": args.key, "algorithm": key.algorithm})


def list_keys(args: Args) -> None:
    as_administrator = args.dir is not None and args.identity is None
    owner = args.owner or ("*" if as_administrator else None)
    with connect(args) as provider, progress("listing keys"):
        keys = provider.keys(name=args.name, state=args.state, tag=args.tag, owner=owner)
    show(args, keys)


def show_key(args: Args) -> None:
    with _opened(args) as key:
        description = key.describe()
        with contextlib.suppress(UnsupportedError, PermissionDeniedError):  # A token; a key of someone else's.
            description.update(key.attributes())
            description["grants"] = key.grants()
    show(args, description)


def export(args: Args) -> None:
    password = None
    if args.with_password or args.password_file is not None:
        if not args.private:
            raise ArgumentError("only a --private export takes a password")
        password = needed_secret("Password for the key file", PASSWORD_VARIABLE, args.password_file, confirm=True)
    out = args.out or STANDARD
    with writing(out, replace=args.force, private=args.private) as sink, _opened(args) as key:
        symmetric = key.describe()["kind"] in _SYMMETRIC_KINDS and not key.algorithm.startswith("RSA")
        if args.private:
            sink.write(key.export_private(args.format or ("raw" if symmetric else "pkcs8-pem"), password=password))
        elif symmetric:
            raise ArgumentError(f"{key.algorithm} keys have no public half; --private writes the secret")
        else:
            sink.write(key.export(args.format or "spki-pem"))


def rotate(args: Args) -> None:
    with _opened(args) as key:
        show(args, _summary(args, key.rotate() if args.every is None else key.rotate_every(args.every)))


def activate(args: Args) -> None:
    with _opened(args) as key:
        show(args, _summary(args, key.activate()))


def revoke(args: Args) -> None:
    with _opened(args) as key:
        show(args, _summary(args, key.revoke(args.reason)))


def destroy(args: Args) -> None:
    with _opened(args) as key:
        generations = "with any older generations" if args.owner is None else "but no older generation"
        which = args.key if key.id == args.key else f'"{args.key}", {generations}'
        confirm(args, f"Destroy the {key.algorithm} key {which}? Whatever it encrypted will be lost.")
        key.destroy()
    show(args, {"destroyed": key.id})


def change_grant(args: Args) -> None:
    with _opened(args) as key:
        show(args, key.manage(args.change, user=args.user, rights=args.rights))
