"""A PostgreSQL server in a temporary folder, on loopback. As a script: run a command with KEYRAIL_TEST_POSTGRES set."""

import os
import shutil
import signal
import socket
import subprocess
import sys
import tempfile
import time
from pathlib import Path

PATIENCE = 120
SKIPPED = 77


def programs():
    """The folder of PostgreSQL's programs, or None."""
    found = shutil.which("initdb") or max(Path("/usr/lib/postgresql").glob("*/bin/initdb"), default=None)
    return found and Path(found).resolve().parent


def quick_folder():
    """Recovery syncs a thousand files, which takes seconds on a disk. No test here cuts the power."""
    return "/dev/shm" if os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 1 << 30 else None


class Postgres:
    """With `primary`, a standby of that server."""

    def __init__(self, primary=None):
        self.account = {"user": "nobody", "group": "nogroup"} if os.geteuid() == 0 else {}  # It refuses to be root.
        self.root = Path(tempfile.mkdtemp(prefix="keyrail-postgres-", dir=quick_folder()))
        self.data = self.root / "data"
        self.process = None
        if self.account:
            shutil.chown(self.root, **self.account)
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self.port = probe.getsockname()[1]
        self.url = f"postgresql://keyrail@127.0.0.1:{self.port}/postgres"
        if primary:
            self.run("pg_basebackup", "-d", primary.url, "-D", self.data, "-R", "--no-sync", "--checkpoint=fast")
        else:
            self.run("initdb", "-D", self.data, "-U", "keyrail", "--auth=trust", "--no-sync", "--no-locale")
        self.start()

    def run(self, program, *args, check=True):
        command = [programs() / program, *map(str, args)]
        done = subprocess.run(
            command, capture_output=True, text=True, cwd=self.root, timeout=PATIENCE, check=False, **self.account
        )
        assert done.returncode == 0 or not check, done.stderr
        return done

    def sql(self, *statements):
        return self.run("psql", "-XAtq", self.url, *(f"--command={text}" for text in statements)).stdout.strip()

    def configure(self, name, value):
        self.sql(f"ALTER SYSTEM SET {name} = '{value}'", "SELECT pg_reload_conf()")
        self.wait_for(lambda: self.sql(f"SHOW {name}") == value)

    def wait_for(self, condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert self.process.poll() is None and time.monotonic() < deadline, (self.root / "log").read_text()
            time.sleep(0.02)

    def start(self):
        command = [programs() / "postgres", "-D", self.data, "-h", "127.0.0.1", "-p", str(self.port), "-k", ""]
        command.append("--wal_retrieve_retry_interval=50ms")
        with (self.root / "log").open("a") as log:
            self.process = subprocess.Popen(command, stdout=log, stderr=log, cwd=self.root, **self.account)
        self.wait_for(lambda: self.run("pg_isready", "-d", self.url, check=False).returncode == 0)

    def crash(self):
        """Every process ends at once, without a checkpoint, and the next start recovers from the log."""
        self.process.send_signal(signal.SIGQUIT)
        self.process.wait(PATIENCE)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.crash()
        shutil.rmtree(self.root)


if __name__ == "__main__":
    if not programs():
        print("PostgreSQL is not installed")
        sys.exit(SKIPPED)
    with Postgres() as server:
        sys.exit(subprocess.call(sys.argv[1:], env={**os.environ, "KEYRAIL_TEST_POSTGRES": server.url}))
