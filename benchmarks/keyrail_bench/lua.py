"""Running the suites that are written in Lua."""

import json
import os
import shutil
import subprocess
import sys

from keyrail_bench.results import Row, Series
from keyrail_bench.session import SCRIPTS, Session


def command(script: str) -> list[str]:
    return [next(filter(shutil.which, ["lua5.4", "lua54", "lua"]), "lua5.4"), str(SCRIPTS / script)]


def run_script(session: Session, script: str, *more: str, environment: dict[str, str] | None = None) -> None:
    arguments = [*command(script), "--json", "--preset", session.preset.name, "--provider", session.provider, *more]
    arguments += ["--targets"] if session.targets_only else []
    for text in session.filters:
        arguments += ["--filter", text]
    for name, value in session.options.items():
        arguments += ["--option", f"{name}={value}"]
    row_failed = False
    with subprocess.Popen(arguments, stdout=subprocess.PIPE, env={**os.environ, **(environment or {})}) as process:
        for line in process.stdout or []:
            row = _read_row(line)
            row_failed |= row.error is not None
            session.on_row(row)
    if process.returncode != 0 and not (row_failed and process.returncode == 1):
        session.on_row(Row(session.suite, script, error=f"the script ended with status {process.returncode}"))


def _read_row(line: bytes) -> Row:
    fields = json.loads(line)
    series = [
        Series(each["label"], "peer" if each["peer"] else "other" if place else "subject", each["samples"])
        for place, each in enumerate(fields.pop("series"))
    ]
    return Row(**fields, series=series)


def primitives(session: Session) -> None:
    if session.recent_openssl is None:
        run_script(session, "primitives.lua", "--python", sys.executable)
        return
    run_script(session, "primitives.lua", "--python", sys.executable, "--part", "system")
    library = {"LD_LIBRARY_PATH": str(session.recent_openssl)}
    run_script(session, "primitives.lua", "--part", "recent", environment=library)
