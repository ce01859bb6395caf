"""keyrail as pip installs it, in a new environment outside the checkout. Each test compiles the whole library."""

import signal
import subprocess
import sys

import pytest
from readme import python_example
from support import PATIENCE, ROOT, run

BUILD_PATIENCE = 1200


@pytest.fixture(autouse=True)
def away_from_the_checkout(tmp_path, monkeypatch):
    monkeypatch.delenv("PYTHONPATH", raising=False)
    monkeypatch.chdir(tmp_path)


def install_and_use(requirement):
    run(sys.executable, "-m", "venv", "venv")
    run("venv/bin/pip", "install", requirement, timeout=BUILD_PATIENCE)
    run("venv/bin/keyrail", "init", "--dir", "server/")
    run("venv/bin/keyrail", "client", "add", "alice", "--dir", "server/", "--out", "alice/")
    serve = ["venv/bin/keyrail", "serve", "--dir", "server/", "--set=kmip.listen=127.0.0.1:0", "--set=https.listen="]
    with subprocess.Popen(serve, stdout=subprocess.PIPE, text=True) as server:
        try:
            url = server.stdout.readline().removeprefix("keyrail ready ").strip()
            assert run("venv/bin/python", "-c", python_example(url)) == "hello\n"
        finally:
            server.send_signal(signal.SIGTERM)
        assert server.wait(PATIENCE) == 0
    typed = "import keyrail\nkeyrail.generate('Ed25519').sign(b'').hex()"
    run(sys.executable, "-m", "mypy", "--strict", "--python-executable", "venv/bin/python", "-c", typed)


def test_a_wheel_built_from_the_source_archive(tmp_path):
    run(sys.executable, "-m", "build", "--outdir", "dist", ROOT, timeout=BUILD_PATIENCE)
    (wheel,) = tmp_path.glob("dist/*.whl")
    install_and_use(wheel)


def test_a_git_url():
    install_and_use(f"git+{ROOT.as_uri()}")
