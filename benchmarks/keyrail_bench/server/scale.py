"""A large store, slow neighbours, and memory. Each row has a server of its own."""

import functools
import statistics
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

from keyrail_bench.server import messages, scenarios
from keyrail_bench.server.messages import item, operation, value_of
from keyrail_bench.server.processes import ALL_CORES, LOAD_CORE, Keyrail, new_site, running_on
from keyrail_bench.server.stage import SOCKET, Listener, listen_to
from keyrail_bench.session import Contest, Session, expect

SMALL_STORE = 1000
PROBES = 100
BATCH = 1000
ROUNDS = {"moment": 1, "quick": 3, "full": 9}
MB = 1e6
CACHED_SESSIONS = 1024  # Of TLS. A short soak would still be filling that cache, so it is filled first.


@dataclass
class Store:
    """A filled store. For each operation it has requests, on objects from all over it, and what their replies hold."""

    site: Path
    probes: dict[str, list[tuple[bytes, str, str]]] = field(default_factory=dict)
    resident_bytes: int = 0

    def add_probes(self, listener: Listener, name: str) -> None:
        key = listener.key("AES-256-GCM", name=name, extractable=True)
        signer = listener.provider.generate("ECDSA-P256")
        signed = [item("Data", scenarios.TEXT), item("SignatureData", signer.sign(scenarios.TEXT))]
        for what, request, tag, value in [
            ("Get", operation("Get", key.id), "KeyMaterial", key.export_private("raw").hex()),
            (
                "verify",
                operation("SignatureVerify", scenarios.public_id(listener, signer), *signed),
                "ValidityIndicator",
                "Valid",
            ),
            ("Locate by name", messages.locate(name), "UniqueIdentifier", str(key.id)),
        ]:
            self.probes.setdefault(what, []).append((messages.binary([request]), tag, value))

    def uncached_seconds(self, what: str) -> float:
        """The median time of a request, each for an object that a new server has not yet touched."""
        times = []
        with Keyrail(self.site) as server, listen_to(server, "kmip") as listener, running_on(LOAD_CORE):
            for request, tag, value in self.probes[what]:
                start = time.perf_counter()
                reply = listener.provider.request(request)
                times.append(time.perf_counter() - start)
                expect(value_of(messages.read_reply(reply), tag).lower() == value.lower(), what)
        return statistics.median(times)


def _filled_store(session: Session, objects: int) -> Store:
    store = Store(new_site(session.scratch / f"objects-{objects}"))
    probes = 3 if session.preset.name == "moment" else PROBES
    batch_of = functools.cache(lambda count: messages.binary([messages.create_aes()] * count))
    with Keyrail(store.site, ALL_CORES) as server, listen_to(server, "kmip") as listener:
        for probe in range(probes):
            store.add_probes(listener, f"probe-{probe}")
            others = objects * (probe + 1) // probes - objects * probe // probes - 3
            for done in range(0, others, BATCH):
                messages.read_reply(listener.provider.request(batch_of(min(BATCH, others - done))))
        store.resident_bytes = server.resident_bytes()
    return store


def _beside_rsa(session: Session, contest: Contest) -> None:
    server = contest.enter_context(Keyrail(new_site(session.scratch / "neighbours"), ALL_CORES))
    listener = contest.enter_context(listen_to(server, "kmip"))
    encrypt, stop = scenarios.encrypt(64)(listener, SOCKET), threading.Event()
    key_seconds: list[float] = []

    def make_keys() -> None:
        while not stop.is_set():
            start = time.perf_counter()
            listener.provider.generate("RSA-PSS", bits=4096)
            key_seconds.append(time.perf_counter() - start)

    with ThreadPoolExecutor(2) as pool:
        makers = [pool.submit(make_keys) for _ in range(2)]
        try:
            reports = [encrypt.run(1, 2 * session.preset.load_turn) for _ in range(session.preset.load_rounds)]
        finally:
            stop.set()
    for maker in makers:
        maker.result()
    contest.record("p99 of Encrypt", *(report["p99_us"] / 1e6 for report in reports))
    # With one connection a stall is one sample, which p99 would hide.
    contest.record("its longest", *(report["max_us"] / 1e6 for report in reports), role="other")
    contest.record("one RSA-4096 key", *key_seconds, role="peer")


def _idle_memory(session: Session, contest: Contest) -> None:
    with Keyrail(new_site(session.scratch / "idle"), ALL_CORES) as server:
        contest.record("resident, with Python", server.resident_bytes())


def _soak(session: Session, contest: Contest) -> None:
    """What the second half of a mixed load adds to what the first half left. It makes no keys, which would stay."""
    mix = [scenarios.encrypt(4096), scenarios.sign, scenarios.get, scenarios.locate, scenarios.reconnect]
    with Keyrail(new_site(session.scratch / "soak")) as server, listen_to(server, "kmip") as listener:
        loads, sizes = [scenario(listener, SOCKET) for scenario in mix], []
        handshakes = 0
        while handshakes < CACHED_SESSIONS and session.preset.name != "moment":
            handshakes += loads[-1].run(session.preset.connections[-1], 1)["requests"]
        for _ in range(2):
            for load in loads:
                load.run(session.preset.connections[-1], session.preset.soak / 2 / len(loads))
            sizes.append(server.resident_bytes())
    contest.record("growth in the second half", max(0, sizes[1] - sizes[0]))


def run(session: Session) -> None:
    objects, store = session.preset.objects, functools.cache(partial(_filled_store, session))

    def uncached(what: str, contest: Contest) -> None:
        contest.rounds = ROUNDS[session.preset.name]
        contest.add(f"among {objects:,}", partial(store(objects).uncached_seconds, what))
        contest.add(f"among {SMALL_STORE:,}", partial(store(SMALL_STORE).uncached_seconds, what), "peer")

    def large_memory(contest: Contest) -> None:
        contest.record("resident, once filled", store(objects).resident_bytes)

    for what in ["Get", "verify", "Locate by name"]:
        session.row(f"scale: uncached {what} among {objects:,} objects", partial(uncached, what), target=0.5)
    session.row(
        "scale: Encrypt beside two clients making RSA-4096 keys", partial(_beside_rsa, session), target=20, slow=True
    )
    session.row("memory: idle", partial(_idle_memory, session), unit="bytes", limit=40 * MB)
    session.row(f"memory: with {objects:,} objects", large_memory, unit="bytes", limit=300 * MB)
    session.row(f"memory: a soak of {session.preset.soak:g} s", partial(_soak, session), unit="bytes", limit=1 * MB)
