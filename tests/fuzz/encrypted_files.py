"""The fuzz target for encrypted files, whose reader is Python. Its arguments are those of fuzz_engine.

With none it replays its seeds and some mutations of them, which needs no atheris.
"""

import contextlib
import hashlib
import io
import random
import sys
from pathlib import Path

if len(sys.argv) > 1:
    import atheris

with atheris.instrument_imports(include=["keyrail"]) if len(sys.argv) > 1 else contextlib.nullcontext():
    import keyrail
    from keyrail.cli import envelope

TEXT = b"forty bytes, which make three small chunks"
MUTATIONS = 300
envelope.CHUNK = 16  # So that small inputs have several.


def fixed_key(algorithm, length, form="raw"):
    return keyrail.import_key(hashlib.shake_128(algorithm.encode()).digest(length), algorithm, format=form)


KEYS = {
    key.algorithm: key
    for key in (
        fixed_key("AES-256-GCM", 32),
        fixed_key("AES-256-KWP", 32),
        fixed_key("SealedBox", 32),
        fixed_key("ECIES-P256", 32),
        fixed_key("ML-KEM-512", 64, "seed"),
    )
}


def seeds():
    for key in KEYS.values():
        file_key, file = envelope.new_file_key(), io.BytesIO()
        file.write(envelope.make_header(key, "name", file_key, {}))
        envelope.encrypt_body(file_key, io.BytesIO(TEXT), file, lambda _: None)
        yield file.getvalue()


def run(data):
    """Any error but ours is a fault, and so is any content but the original's."""
    source, sink = io.BytesIO(data), io.BytesIO()
    try:
        header = envelope.read_header(source)
        file_key = envelope.open_header(header, KEYS.get(header.algorithm, KEYS["AES-256-GCM"]), {})
        envelope.decrypt_body(file_key, source, sink, lambda _: None)
    except keyrail.Error:
        assert TEXT.startswith(sink.getvalue())
        return False
    assert sink.getvalue() == TEXT
    return True


def with_fields(data, change):
    """The file with the JSON of its header changed, and the length before it kept right."""
    start = len(envelope.MAGIC) + 6
    end = start + int.from_bytes(data[start - 4 : start])
    fields = change(data[start:end])
    return data[: start - 4] + len(fields).to_bytes(4) + fields + data[end:]


def mutate(data, capacity, seed):
    if seed % 2 == 0:
        return atheris.Mutate(data, capacity)
    return with_fields(data, lambda fields: atheris.Mutate(fields, len(fields) + 64))[:capacity]


def replay():
    chance = random.Random(1)
    for seed in seeds():
        assert run(seed)
        assert not any(run(seed[:length]) for length in range(len(seed)))
        for text in (rb'"\ud800"', rb'"\u0000"', b"[" * 5000, b"9" * 5000):
            assert not run(with_fields(seed, lambda fields, text=text: fields.replace(b"null", text)))
        for _ in range(MUTATIONS):
            variant = bytearray(seed)
            variant[chance.randrange(len(seed))] ^= 1 << chance.randrange(8)
            assert not run(bytes(variant))


def fuzz():
    for argument in sys.argv:
        if argument.startswith("--seeds="):
            for number, seed in enumerate(seeds()):
                Path(argument.removeprefix("--seeds="), f"seed-{number}").write_bytes(seed)
    atheris.Setup(sys.argv, run, custom_mutator=mutate)
    atheris.Fuzz()


if __name__ == "__main__":
    fuzz() if len(sys.argv) > 1 else replay()
