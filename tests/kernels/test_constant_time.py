"""No branch or address in the kernels may depend on a secret, and none of them may divide.

Secrets enter as undefined memory. valgrind watches the real machine code; it hides VAES, AVX-512 and SHA-NI from
the program, so MemorySanitizer watches those paths, in the compiler's intermediate form.
"""

import dataclasses
import platform

import harness
import pytest

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="the paths listed are those of x86-64")

# SLH-DSA's sets differ in their hash and in public numbers alone. These have SHA-256, SHA-512 and SHAKE256.
SLH_DSA_SETS = ["SLH-DSA-SHA2-128f", "SLH-DSA-SHA2-192f", "SLH-DSA-SHAKE-128f"]


def chosen_cases(shared, family):
    cases = [case for case in harness.cases(shared, family) if any(name.endswith("_") for name in case.fields)]
    if family == "slh-dsa":
        cases = [case for case in cases if case.algorithm in SLH_DSA_SETS]
    if family in ("ml-kem", "ml-dsa", "slh-dsa"):
        return harness.one_of_each(cases, lambda case: (case.algorithm, case.operation, case.expected is harness.FAILS))
    return cases


@pytest.fixture(scope="module")
def requests(shared):
    return [
        (cpu, case)
        for family in harness.PATHS
        for case in chosen_cases(shared, family)
        for cpu in harness.paths_of(family, case)
    ]


def suits_valgrind(cpu, case):
    """It would take long over an SLH-DSA signature, so it sees one, and key generation for the other hashes."""
    if case.algorithm in SLH_DSA_SETS and case.operation == "sign":
        return (cpu, case.algorithm) == ("portable", SLH_DSA_SETS[0])
    return not {"vaes", "sha", "avx512"} & set(cpu.split(","))


@pytest.mark.parametrize(
    ("compiler", "level"), [("gcc", "-O3"), ("gcc", "-O2"), ("gcc", "-Os"), ("clang", "-O2"), ("clang", "-Os")]
)
def test_under_valgrind(requests, tmp_path, compiler, level):
    harness.require("valgrind")
    runner = harness.build(tmp_path, compiler, level, "-gdwarf-4", "-g1", "-DKR_TRACK_SECRETS")
    harness.check_no_division(tmp_path, compiler, "objdump")
    command = ["valgrind", "--quiet", "--error-exitcode=9", "--leak-check=full", runner]
    visible = [(cpu, case) for cpu, case in requests if suits_valgrind(cpu, case)]
    absent = harness.check(command, visible)

    cpu, case = next(request for request in visible if request[1].operation == "decapsulate")
    done = harness.ask(
        command, [(cpu, dataclasses.replace(case, operation=name)) for name in ("leaky_branch", "leaky_index")]
    )
    assert done.returncode == 9 and "Conditional jump" in done.stderr and "Use of uninitialised value" in done.stderr
    harness.skip_if_lacking(absent)


def test_under_memory_sanitizer(requests, tmp_path):
    runner = harness.build(
        tmp_path,
        "clang",
        "-O2",
        "-g1",
        "-fsanitize=memory",
        "-U_FORTIFY_SOURCE",
        "-DKR_TRACK_SECRETS",
        "-DKR_TRACK_WITH_MSAN",
    )
    hidden = [(cpu, case) for cpu, case in requests if not suits_valgrind(cpu, case)]
    absent = harness.check([runner], hidden)

    outputs = [
        (cpu, case) for cpu, case in hidden if case.operation in ("encrypt", "sign", "hash") and cpu not in absent
    ]
    outputs.sort(key=lambda request: -len(request[1].fields.get("data_", "")))  # Short inputs skip the widest kernels.
    for cpu, case in harness.one_of_each(outputs, lambda request: request[0]):
        for name in ("leaky_branch", "leaky_index"):
            done = harness.ask([runner], [(cpu, dataclasses.replace(case, operation=name))])
            assert done.returncode != 0 and "use-of-uninitialized-value" in done.stderr, (cpu, name)
    harness.skip_if_lacking(absent)
