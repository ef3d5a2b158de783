"""The quick run of generated programs with scales, sparsity and fragments."""

from collections import Counter

import pytest

from .compare import USUAL, run_batch
from .generator import FIRST_WEIGHTED, generate

_EXPECTED_FEATURES = (
    *(f"fragments in: {place}" for place in ("group code", "thread code", "block code", "a ring")),
    *(f"scales: {form}" for form in ("mma.scale", ".scale")),
    *(f"epilogue: {step}" for step in ("bias", "mask", "reduce", "partial sums", "second product")),
    *("a sparse product", "scales along a row", "a load from a fragment", "stored by apply"),
)


@pytest.mark.parametrize(
    ("count", "back_ends"),
    [
        (4, ("interpreter", "checked-ir", "cpu-O2", "oracle")),
        pytest.param(100, USUAL, marks=pytest.mark.slow),
    ],
)
def test_all_agree_with_numpy(count: int, back_ends: tuple[str, ...]) -> None:
    batch = run_batch(range(FIRST_WEIGHTED, FIRST_WEIGHTED + count), back_ends)
    assert not batch.problems, "\n".join(map(str, batch.problems))
    assert all(batch.counts[f"{back_end} passes"] == count for back_end in back_ends)


def test_the_long_run_has_every_feature() -> None:
    programs = map(generate, range(FIRST_WEIGHTED, FIRST_WEIGHTED + 100))
    counts = Counter(feature for program in programs for feature in program.features)
    assert [feature for feature in _EXPECTED_FEATURES if not counts[feature]] == []
