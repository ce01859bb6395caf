"""Results go to standard output, as text or JSON. Everything else goes to standard error."""

import enum
import json
import sys
from typing import Any

import keyrail
from keyrail.cli.arguments import Args


class Exit(enum.IntEnum):
    DONE = 0
    FAULTY = 1
    USAGE = 2
    NOT_FOUND = 3
    EXISTS = 4
    REFUSED = 5
    UNREACHABLE = 6
    OTHER = 7


_EXITS: dict[Exit, tuple[type[Exception], ...]] = {
    Exit.FAULTY: (keyrail.AuthenticationError, keyrail.CorruptError),
    Exit.USAGE: (keyrail.ArgumentError, keyrail.FormatError, keyrail.UnsupportedError, IsADirectoryError),
    Exit.NOT_FOUND: (keyrail.NotFoundError, FileNotFoundError),
    Exit.EXISTS: (keyrail.ExistsError, FileExistsError),
    Exit.REFUSED: (
        keyrail.PasswordError,
        keyrail.PermissionDeniedError,
        keyrail.PolicyError,
        keyrail.StateError,
        keyrail.LimitError,
    ),
    Exit.UNREACHABLE: (keyrail.InputOutputError, keyrail.UnavailableError, OSError),
}


def exit_code(error: Exception) -> Exit:
    return next((code for code, errors in _EXITS.items() if isinstance(error, errors)), Exit.OTHER)


def printable(text: str) -> str:
    """Names come from clients, and must not steer the operator's terminal."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def say(message: str) -> None:
    print(f"keyrail: {printable(message)}", file=sys.stderr, flush=True)


def explain(error: Exception) -> str:
    if isinstance(error, OSError) and error.strerror:
        return error.strerror if error.filename is None else f"{error.filename}: {error.strerror}"
    return str(error)


def report_failure(error: Exception, *, as_json: bool) -> None:
    if as_json:
        print(json.dumps({"error": type(error).__name__, "message": explain(error)}), file=sys.stderr)
    else:
        say(explain(error))


def show(args: Args, result: Any) -> None:
    """Print a list of objects as a table, and an object as a line for each member."""
    lines = [json.dumps(result, indent=2)] if args.json else _lines(result)
    for line in lines:
        print(line)


def _lines(value: Any) -> list[str]:
    if _is_table(value):
        columns = list({name: None for row in value for name in row})
        return _aligned([[c.upper() for c in columns], *([_cell(row.get(c)) for c in columns] for row in value)])
    if isinstance(value, list):
        return [_cell(item) for item in value]
    if not isinstance(value, dict):
        return [_cell(value)]
    blocks = [name for name, item in value.items() if _is_table(item) or (item and isinstance(item, dict))]
    lines = _aligned([[f"{printable(name)}:", _cell(item)] for name, item in value.items() if name not in blocks])
    for name in blocks:
        lines += [f"{printable(name)}:", *(f"  {line}" for line in _lines(value[name]))]
    return lines


def _is_table(value: Any) -> bool:
    return isinstance(value, list) and bool(value) and all(isinstance(row, dict) for row in value)


def _aligned(rows: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return ["  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True)).rstrip() for row in rows]


def _cell(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, list):
        return ", ".join(map(_cell, value)) or "-"
    if isinstance(value, dict):
        return " ".join(f"{printable(name)}={_cell(item)}" for name, item in value.items()) or "-"
    return "-" if value in (None, "") else printable(str(value))


def confirm(args: Args, question: str) -> None:
    """Return only if the user agrees, at the terminal or by --yes."""
    if args.yes:
        return
    if not sys.stdin.isatty():
        raise keyrail.PolicyError(f"{question} There is no terminal to ask at, so give --yes")
    print(f"{printable(question)} Type yes to go on: ", end="", file=sys.stderr, flush=True)
    if sys.stdin.readline().strip() != "yes":
        raise keyrail.PolicyError("not confirmed; nothing was changed")
