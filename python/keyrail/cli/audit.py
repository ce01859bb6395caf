"""audit: reading, checking and pruning the trail."""

import argparse
import contextlib
import datetime
import time
from typing import Any

from keyrail.cli.arguments import Args, Commands, duration
from keyrail.cli.folder import AdminCommand
from keyrail.cli.output import say, show

_WHEN = "a date or time such as 2031-01-31T12:00 (UTC unless it says), or an age such as 30d"


def register(commands: Commands) -> None:
    family = commands.family("audit", "query, verify and prune the audit trail")

    query = AdminCommand(family, "audit.query", "list entries, oldest first")
    query.add("--user", "only this user's").add("--action", "only this action, such as Get or client.add")
    query.add("--object", "only for this identifier").switch("--failures", "only refusals and failures")
    query.add("--since", _WHEN, type=_moment, metavar="WHEN").add("--until", "the same", type=_moment, metavar="WHEN")
    query.add("--after", "start after the entry of this number", type=int, metavar="NUMBER")
    query.add("--limit", "at most so many (default: %(default)s)", type=int, default=1000).report = _show_entries

    details = "Keep the anchor that it prints elsewhere: given to a later run, it reveals a rollback of the database."
    AdminCommand(family, "audit.verify", "check the chain", details).add("--anchor", "from an earlier run")

    prune = AdminCommand(family, "audit.prune", "remove old entries for good", "It asks first.")
    prune.add("--before", _WHEN, type=_moment, metavar="WHEN", required=True)
    prune.ask(lambda args: f"Remove the entries before {time.strftime('%F %T UTC', time.gmtime(args.before))}?")


def _moment(text: str) -> int:
    """Seconds since 1970."""
    with contextlib.suppress(argparse.ArgumentTypeError):
        return max(int(time.time()) - duration(text), 0)
    try:
        moment = datetime.datetime.fromisoformat(text)
    except ValueError:
        raise argparse.ArgumentTypeError(f"expected {_WHEN}") from None
    return max(int(moment.replace(tzinfo=moment.tzinfo or datetime.UTC).timestamp()), 0)


def _show_entries(args: Args, entries: list[dict[str, Any]]) -> None:
    show(args, entries)
    if entries and len(entries) == args.limit:
        say(f"there may be more; go on with --after {entries[-1]['number']}")
