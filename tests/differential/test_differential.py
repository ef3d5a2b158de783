"""The quick differential run. docs/testing.md has the method."""

from hypothesis import HealthCheck, given, note, settings

from .compare import O0, O2, PIPELINED, Batch
from .generator import programs
from .long_run import QUICK, run_batch
from .programs import Program


def test_seeded_programs_agree() -> None:
    counts, problems = run_batch(QUICK)
    assert not problems, "\n".join(problems)
    kinds = ("valid", "faults refused", "faults checked at run time")
    for what in (*kinds, "overlapping calls", "strided calls"):
        assert counts[what], what


def test_seeded_programs_agree_under_sanitizers_and_an_optimising_compiler() -> None:
    _, problems = run_batch(range(200, 220), sanitize=True, optimize_cpp=True)
    assert not problems, "\n".join(problems)


@settings(
    max_examples=30,
    derandomize=True,
    database=None,
    deadline=None,
    suppress_health_check=list(HealthCheck),
)
@given(programs())
def test_passes_keep_the_meaning(program: Program) -> None:
    """Needs no C++ compiler, so Hypothesis can afford to shrink a failure."""
    note(repr(program))
    Batch().add(program, native=[], lowered=[O0, O2, PIPELINED[0]])
