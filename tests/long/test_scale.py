"""Ten times the size costs about ten times the server's processor time and memory, and crowds leave others served."""

import contextlib
import json
import re
import resource
import socket
import time
from pathlib import Path

import pytest
from session import Session, aes, name
from support import PATIENCE, eventually
from web import ANONYMOUS, Enum, Web, dial, item, message, read_to_end

import keyrail

ALLOWED = 25  # Times the cost, for ten times the size: in proportion is 10, and its square is 100.
PATIENT = {"timeouts.request": 3600, "timeouts.handshake": 3600, "log.level": "error"}
HEAD = b"POST /kmip HTTP/1.1\r\nHost: localhost\r\nContent-Type: application/json\r\nContent-Length: %d\r\n\r\n"


def kibibytes(server, field):
    return int(re.search(rf"{field}:\s*(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])


def cost(server, action):
    """The processor seconds that the server spends, and how many KiB its memory rises at the most."""
    clock = (~server.process.pid << 3) | 2  # What clock_getcpuclockid gives.
    Path(f"/proc/{server.process.pid}/clear_refs").write_text("5")
    memory, began = kibibytes(server, "VmRSS"), time.clock_gettime(clock)
    action()
    return time.clock_gettime(clock) - began, kibibytes(server, "VmHWM") - memory


def expect_growth(what, small, large, allowed=ALLOWED):
    print(f"{what}: {small[0] * 1000:.0f} ms, {small[1]} KiB; then {large[0] * 1000:.0f} ms, {large[1]} KiB")
    assert large[0] < allowed * small[0]
    assert large[1] < allowed * max(small[1], 2048)


def request(provider, data):
    """An action that sends ready bytes."""
    return lambda: succeeded(provider.request(data))


def succeeded(answer):
    assert bytes.fromhex("42007f050000000400000001") not in answer and b"OperationFailed" not in answer, answer[-300:]


def batch(items):
    header = {"ProtocolVersion": {"ProtocolVersionMajor": 2, "ProtocolVersionMinor": 1}, "BatchCount": len(items)}
    items = [{"Operation": Enum(operation), "RequestPayload": payload} for operation, payload in items]
    tree = item("RequestMessage", {"RequestHeader": header, "BatchItem": items})
    return keyrail.ttlv_convert(json.dumps(tree), "binary")


@pytest.mark.parametrize("form", ["binary", "json", "xml"])
def test_ten_times_the_message(site, form):
    server = site.spawn({**PATIENT, "limits.message": 170 << 20})
    key, web = Session(server).create(), Web(server, "alice")
    media = {"binary": "application/octet-stream", "json": "application/json", "xml": "text/xml"}[form]

    def measure(size):
        data = message("Encrypt", {"UniqueIdentifier": key, "Data": bytes(size)}, form=form)

        def action():
            web.connection.request("POST", "/kmip", data, {"Content-Type": media})
            answer = web.connection.getresponse().read()
            assert len(answer) > size
            succeeded(answer)

        return cost(server, action)

    expect_growth(f"8 MiB and 80 MiB in {form}", measure(8 << 20), measure(80 << 20))


def test_ten_times_the_batch(site):
    server = site.spawn({**PATIENT, "limits.batch": 10_000})
    kms = server.connect(timeout=600)

    def measure(count):
        names = [f"{count}-{number}" for number in range(count)]
        create = batch([("Create", aes(Name=name(text), ActivationDate=None)) for text in names])
        destroy = batch([("Destroy", {"UniqueIdentifier": text}) for text in names])
        return cost(server, request(kms, create)), cost(server, request(kms, destroy))

    for operation, small, large in zip(["Create", "Destroy"], measure(1000), measure(10_000), strict=True):
        expect_growth(f"1,000 and 10,000 items of {operation}", small, large)


def test_ten_times_the_store(site):
    server = site.spawn(PATIENT)
    kms, thousand = Session(server, timeout=600), batch([("Create", aes())] * 1000)
    succeeded(kms.provider.request(batch([("Create", aes(Name=name("first"))), *[("Create", aes())] * 999])))
    lookups = batch([("Locate", {"Attributes": {"Name": name("first")}})] * 1000)
    everything = batch([("Locate", {"Attributes": {}})])

    def measure(added):
        for _ in range(added // 1000 - 1):
            succeeded(kms.provider.request(thousand))
        return [cost(server, request(kms.provider, data)) for data in (thousand, lookups, everything)]

    small, large = measure(9_000), measure(90_000)
    expect_growth("1,000 more keys, at 10,000 and 100,000", small[0], large[0], allowed=4)
    expect_growth("1,000 searches by name", small[1], large[1], allowed=4)
    expect_growth("listing all", small[2], large[2])
    kms.create()
    assert "100000" in kms.attempt("Locate").ResultMessage


def test_all_the_connections_that_are_allowed(site):
    """They are silent, or stop in a handshake, a request's head or its body."""
    hard = resource.getrlimit(resource.RLIMIT_NOFILE)[1]
    if hard < 10_200:
        pytest.skip(f"a process may open only {hard} files")
    resource.setrlimit(resource.RLIMIT_NOFILE, (hard, hard))
    server = site.spawn({**ANONYMOUS, **PATIENT})
    resource.prlimit(server.process.pid, resource.RLIMIT_DATA, (2 << 30, 2 << 30))
    stalls = [("kmip", b""), ("https", b"\x16\3\1\2\0\1"), ("http", b""), ("http", HEAD[:20]), ("http", HEAD % 9)]
    web, before = Web(server, "alice"), kibibytes(server, "VmRSS")

    def wait_for_connections(count):
        eventually(lambda: f"keyrail_connections {count}\n".encode() in web.send("GET", "/metrics").body)

    for number in range(9_999):
        scheme, sent = stalls[number % len(stalls)]
        crowd = site.cleanup.enter_context(socket.create_connection(server.address(scheme), PATIENCE))
        crowd.sendall(sent)
    wait_for_connections(10_000)
    assert read_to_end(dial(server, "http")).startswith(b"HTTP/1.1 503 ")
    assert web.bare("Create", **aes())
    each = (kibibytes(server, "VmRSS") - before) / 10_000
    print(f"10,000 connections: {each:.1f} KiB each")
    assert each < 40

    crowd.close()
    wait_for_connections(9_999)
    assert Session(server).create()


def test_unfinished_large_requests_stay_within_the_total(site):
    server = site.spawn({**ANONYMOUS, **PATIENT})
    unfinished = HEAD % (16 << 20) + b" " * (15 << 20)

    def flood():
        for _ in range(60):
            with contextlib.suppress(ConnectionError):
                dial(server, "http").sendall(unfinished)

    _, rise = cost(server, flood)
    print(f"900 MiB offered, {rise >> 10} MiB held")
    assert 200 << 10 < rise < 400 << 10
    assert Session(server).create()
