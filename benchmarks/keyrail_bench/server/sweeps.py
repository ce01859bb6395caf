"""Throughput and latency as connections are added, for each scenario on each protocol."""

from functools import partial

from keyrail_bench.results import Role
from keyrail_bench.server import scenarios
from keyrail_bench.server.load import add_rate
from keyrail_bench.server.stage import Protocol, Stage
from keyrail_bench.session import Contest, Session

EVERY_FORM = {
    "AES-GCM encrypt 64 B": scenarios.encrypt(64),
    "AES-GCM encrypt 4 KiB": scenarios.encrypt(4096),
    "P-256 sign": scenarios.sign,
    "P-256 verify": scenarios.verify,
    "AES-256 Create": scenarios.create,
    "connect, encrypt, close": scenarios.reconnect,
}
KMIP_ONLY = {
    "bulk Encrypt of ten": scenarios.bulk,
    "batch of ten Encrypts": scenarios.batch,
    "Get": scenarios.get,
    "Locate by name": scenarios.locate,
}


def run(session: Session, stage: Stage) -> None:
    def sweep(scenario: scenarios.Scenario, protocol: Protocol, contest: Contest) -> None:
        preset, load = session.preset, scenario(stage.listener(protocol), protocol)
        contest.rounds, points = preset.sweep_rounds, preset.connections
        for connections in points:
            role: Role = "subject" if connections == points[-1] else "other"
            series = add_rate(
                contest, f"{connections} connected", load, connections, preset.window, preset.warmup, role
            )
            series.detail["connections"] = connections

    for name, scenario in (EVERY_FORM | KMIP_ONLY).items():
        if session.servers and scenario is scenarios.create:
            continue  # It would leave thousands of keys behind.
        for protocol in stage.protocols:
            if protocol.form != "jose" or name in EVERY_FORM:
                session.row(
                    f"load: {name}, over {protocol.name}", partial(sweep, scenario, protocol), unit="per second"
                )
