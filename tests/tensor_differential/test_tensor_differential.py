"""The quick run of generated ring and product programs. docs/testing.md has the method."""

import re
from collections import Counter

import pytest
from oracle.needs import need

from .compare import difference, imported, interpreted, run_batch
from .generator import generate
from .native import ptxas_complaints

_EXPECTED_FEATURES = (
    *(f"layout: {a}.{b}" for a in ("row", "col") for b in ("row", "col")),
    *(f"group: {shape}" for shape in ("16x16", "32x8", "8x32", "16x8", "8x8")),
    *(f"group-4: {shape}" for shape in ("64x24", "64x48", "64x152", "64x200", "128x32")),
    *(f"stage count: {count}" for count in range(1, 6)),
    *(f"consumers: {count}" for count in (1, 2, 3, 6)),
    *(f"store form: {form}" for form in ("plain", "transp", "mask", "corner")),
    *("types: f64 x f64 -> f64", "types: s8 x u8 -> s32", "types: f8_e4m3 x f8_e5m2 -> f16"),
    *("tiles wholly past the edge", "stale rows", "tiles from a table", "events: two rings"),
    *("stores: tile in turns", "staging: swaps", "trips below the stages", "family: stream"),
)


def _require_agreement(seeds: range, *back_ends: str) -> None:
    batch = run_batch(seeds, back_ends)
    assert not batch.problems, "\n".join(map(str, batch.problems))
    assert all(batch.counts[f"{back_end} passes"] == len(seeds) for back_end in back_ends)


def test_the_interpreter_agrees_before_and_after_the_checks() -> None:
    _require_agreement(range(22), "interpreter", "checked-ir")


def test_each_pass_of_the_cpu_keeps_the_meaning() -> None:
    _require_agreement(range(1, 3), "cpu-passes")


def test_the_cpu_agrees() -> None:
    _require_agreement(range(11), "cpu-O0", "cpu-O2")


def test_the_oracle_agrees() -> None:
    need("nvcc")
    _require_agreement(range(11), "oracle")


def test_the_long_run_has_every_feature() -> None:
    counts = Counter(feature for seed in range(500) for feature in generate(seed).features)
    assert [feature for feature in _EXPECTED_FEATURES if counts[feature] < 2] == []


@pytest.mark.parametrize(
    ("pattern", "replacement"),
    [
        (r"wait landed.*", ";"),
        (" = ready", ""),
        (r"\*= -1", "*= 1"),
        (r"\.at\(j, k\)", ".at(j, 0)"),
    ],
)
def test_a_broken_program_does_not_agree(pattern: str, replacement: str) -> None:
    program = generate(2)
    source, count = re.subn(pattern, replacement, program.source)
    mutant = program._replace(source=source)
    assert count and difference(mutant, interpreted(imported(mutant), mutant, 0))


def test_ptxas_complaints_are_traced_to_their_programs() -> None:
    printed = """
ptxas info    : (C7510) Potential Performance Loss: serialized in the function '_ZN7seed12_1kEv'
ptxas info    : Function properties for _ZN6seed3_1kEv
    0 bytes stack frame, 0 bytes spill stores, 0 bytes spill loads
ptxas info    : Function properties for _ZN7seed40_1kEv
    8 bytes stack frame, 20 bytes spill stores, 20 bytes spill loads
"""
    assert sorted(seed for seed, _ in ptxas_complaints(printed)) == [12, 40]
