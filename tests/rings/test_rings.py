"""Correct rings are proved for all sizes, and faulty ones get the error that their marks name."""

import re
from pathlib import Path

import pytest
from checks.marks import checked, disagreements, functions_in
from choreo.tools.commands.statistics import statistics

from .measure import code_of, fault_at, imported, measure, sizes_named_by, written_seeds

CORRECT, FAULTY = (functions_in(Path(__file__).with_name(n)) for n in ("correct.co", "faulty.co"))
_TOO_LONG_TO_INTERPRET = ("last_of_many_passes", "fresh_events_primed_once")


@pytest.mark.parametrize("name", CORRECT)
def test_a_correct_ring_is_proved(name):
    compilation = checked(CORRECT[name])
    assert compilation.report() == ""
    assert re.findall(r"ring \(.*\) (.*)", statistics(compilation.module)) == [
        "proved for all sizes"
    ]


@pytest.mark.parametrize("name", FAULTY)
def test_a_faulty_ring_is_reported(name):
    assert [each for each in disagreements(FAULTY[name]) if "innermost loop" not in each] == []


@pytest.mark.parametrize(
    "name", [n for n in FAULTY if "// error" in FAULTY[n] and n not in _TOO_LONG_TO_INTERPRET]
)
def test_the_interpreter_fails_at_the_sizes_that_the_error_names(name):
    (error,) = checked(FAULTY[name]).diagnostics.reported
    assert code_of(fault_at(imported(FAULTY[name]), sizes_named_by(error))) == error.code


@pytest.mark.parametrize(
    ("name", "sizes"),
    [
        ("late_deadlock_outranks", {"K": 42 * 16 + 1}),
        ("fresh_events_primed_once", {"M": 133, "K": 4}),
        ("last_block_only", {"N": 78, "i": 77}),
    ],
)
def test_the_sizes_are_the_smallest(name, sizes):
    (error,) = checked(FAULTY[name]).diagnostics.reported
    assert sizes_named_by(error) == sizes


def test_an_undecided_ring_says_why():
    module = checked(FAULTY["counts_from_calls"]).module
    assert "ring (landed, spent) not proved: data may send" in statistics(module)


def test_a_sample_of_the_mutants():
    outcomes = [result.outcome for _, result in measure(written_seeds(), every=41)]
    assert {"caught", "accepted"} <= set(outcomes) <= {"caught", "accepted", "aside"}
