"""ttlv."""

import keyrail
from keyrail.cli.arguments import Args, Commands
from keyrail.cli.files import STANDARD, add_output, read_all, writing


def register(commands: Commands) -> None:
    parser = commands.add(
        "ttlv", convert, "convert a KMIP message", "The input may be binary, hexadecimal, JSON or XML, and is detected."
    )
    parser.add_argument("file", nargs="?", default=STANDARD, metavar="FILE", help="default: standard input")
    parser.add_argument("--to", choices=["json", "xml", "binary", "hex"], help="default: xml, or json with --json")
    add_output(parser, "the result", default=STANDARD)


def convert(args: Args) -> None:
    form = args.to or ("json" if args.json else "xml")
    result = keyrail.ttlv_convert(_unhexed(read_all(args.file)), "binary" if form == "hex" else form)
    if form != "binary":
        result = (result.hex().encode() if form == "hex" else result.rstrip()) + b"\n"
    with writing(args.out or STANDARD, replace=args.force, private=True) as sink:
        sink.write(result)


def _unhexed(message: bytes) -> bytes:
    """Logs and packet captures give messages in hexadecimal. No real encoding consists of such digits alone."""
    try:
        return bytes.fromhex("".join(message.decode("utf-8-sig").split()))
    except ValueError:
        return message
