"""The quick differential run through MLIR and LLVM. docs/testing.md has the method."""

import pytest
from choreo.lowering.mlir import memory, transfers

from .generated import run_batch


def test_seeded_programs_agree():
    counts, problems = run_batch(range(60), optimize=False)
    assert not problems, "\n".join(problems)
    assert counts["run through LLVM"] and counts["overlapping calls"]


def test_seeded_programs_agree_when_mlir_and_llvm_optimise():
    _, problems = run_batch(range(60, 80), optimize=True)
    assert not problems, "\n".join(problems)


@pytest.mark.parametrize(
    ("module", "function", "symptom"),
    [(transfers, "_copy_op", "should be"), (memory, "free", "got leak")],
)
def test_a_missing_op_is_noticed(module, function, symptom, monkeypatch):
    monkeypatch.setattr(module, function, lambda *_: None)
    _, problems = run_batch(range(8), optimize=False)
    assert any(symptom in problem for problem in problems)
