"""Clients and their certificates."""

from keyrail.cli.arguments import Args, Commands, add_dir
from keyrail.cli.folder import administer
from keyrail.cli.output import show


def register(commands: Commands) -> None:
    clients = commands.family("client", "add, list, renew and revoke clients")
    parser = clients.add("add", add, "add a client, and write its bundle")
    parser.add_argument("name")
    add_dir(parser)
    parser.add_argument("--out", required=True)


def add(args: Args) -> None:
    show(args, administer(args, "client.add", name=args.name, out=args.out))
