"""ovh/kmip-go against our server, in each version that it speaks. The checks are in kmip_go/main.go."""

import shutil
import subprocess
from pathlib import Path

import pytest
from support import PATIENCE, run

PROGRAM = Path(__file__).parent / "kmip_go"


def test_kmip_go(server):
    go = shutil.which("go") or pytest.skip("Go is not installed")
    fetch = [go, "list", "-deps", "."]
    fetched = subprocess.run(fetch, cwd=PROGRAM, capture_output=True, text=True, timeout=PATIENCE, check=False)
    if fetched.returncode != 0:
        pytest.skip(f"this Go cannot fetch or use ovh/kmip-go: {fetched.stderr}")
    address = "{}:{}".format(*server.address())
    versions = run(go, "run", ".", address, server.site.client("alice"), cwd=PROGRAM, timeout=5 * PATIENCE)
    assert versions.split() == ["1.0", "1.1", "1.2", "1.3", "1.4"]
