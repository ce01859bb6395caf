"""keyrail on PostgreSQL. The server has one core and the load another, and the database may use both."""

import contextlib
import os
import re
import shutil
import signal
import subprocess
import tempfile
from functools import cached_property
from pathlib import Path
from typing import Any

from keyrail_bench.server import scenarios
from keyrail_bench.server.processes import ALL_CORES, Keyrail, Process, free_ports, new_site
from keyrail_bench.server.stage import SOCKET, Listener, Stage, listen_to
from keyrail_bench.server.targets import add_load
from keyrail_bench.session import Contest, MissingPeerError, Session


class Postgres(Process):
    """A new cluster with the default settings."""

    stop_signal = signal.SIGQUIT

    def __init__(self, folder: Path) -> None:
        initdb = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
        if initdb is None:
            raise MissingPeerError("PostgreSQL is missing: apt install postgresql")
        self._programs = Path(initdb).resolve().parent
        account: dict[str, Any] = {"user": "nobody", "group": "nogroup"} if os.geteuid() == 0 else {}
        if account:  # It refuses to run as root.
            shutil.chown(folder, **account)
        data, [port] = folder / "data", free_ports(1)
        subprocess.check_output([initdb, "-U", "bench", "--auth=trust", "--no-locale", data], cwd=folder, **account)
        self.url = f"postgresql://bench@127.0.0.1:{port}/postgres"
        command: list[str | Path] = [self._programs / "postgres", "-D", data, "-h", "127.0.0.1", "-p", str(port)]
        super().__init__([*command, "-k", ""], folder, ALL_CORES, cwd=folder, **account)
        self._wait_until(lambda: subprocess.call([self._programs / "pg_isready", "-q", "-d", self.url]) == 0)
        subprocess.check_output([self._programs / "psql", "-Xc", "CREATE TABLE rows (value bytea)", self.url])

    def commit_rate(self, transactions: int) -> float:
        """One connection that commits and syncs one row at a time."""
        command = [str(self._programs / "pgbench"), "-n", "-Mprepared", f"-t{transactions}", "-f-", self.url]
        report = subprocess.check_output(command, input=f"INSERT INTO rows VALUES ('{'x' * 300}')", text=True)
        return float(re.findall(r"tps = (\S+)", report)[0])


class Deployment(contextlib.ExitStack):
    @cached_property
    def folder(self) -> Path:
        return Path(self.enter_context(tempfile.TemporaryDirectory(prefix="keyrail-postgres-")))

    @cached_property
    def database(self) -> Postgres:
        return self.enter_context(Postgres(self.folder))

    @cached_property
    def listener(self) -> Listener:
        server = self.enter_context(Keyrail(new_site(self.folder / "site", store=self.database.url)))
        return self.enter_context(listen_to(server, "kmip"))


def run(session: Session, stage: Stage) -> None:
    def encrypt(contest: Contest) -> None:
        contest.rounds = session.preset.load_rounds
        add_load(contest, "on PostgreSQL", scenarios.encrypt(64)(deployment.listener, SOCKET), "subject")
        add_load(contest, "on SQLite", scenarios.encrypt(64)(stage.listener(SOCKET), SOCKET), "peer")

    def create(contest: Contest) -> None:
        contest.rounds = session.preset.load_rounds
        transactions = max(10, int(4000 * session.preset.load_turn))
        add_load(contest, "keyrail", scenarios.create(deployment.listener, SOCKET), "subject")
        contest.add("PostgreSQL, a synced row a commit", lambda: deployment.database.commit_rate(transactions), "peer")

    with Deployment() as deployment:
        session.row("postgresql: cached Encrypt 64 B, against SQLite", encrypt, unit="per second", target=0.95)
        session.row("postgresql: durable Create, against one-row commits", create, unit="per second", target=1.5)
