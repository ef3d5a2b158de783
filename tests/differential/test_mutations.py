"""The quick run fails if the compiler is broken on purpose."""

from collections.abc import Callable

import pytest
from choreo.passes import registry
from choreo.passes.legalize import plan_buffers

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.traversal import erase, find, replace
from choreo_dialect.types import BOOL

from .long_run import QUICK, program_of, run_batch

Mutation = Callable[[pytest.MonkeyPatch], None]


def _after(name: str, kind: type, damage: Callable) -> Mutation:
    """The pass does its job, and then damages each op of one kind."""

    def mutate(monkeypatch: pytest.MonkeyPatch) -> None:
        run = registry.load(name).run

        def damaged(self, function: ops.FuncOp, diagnostics) -> None:
            run(self, function, diagnostics)
            for op in find(function, kind):
                damage(op, Builder(function).before(op))

        monkeypatch.setattr(registry.load(name), "run", damaged)

    return mutate


def _dense_rows(op: ops.StridedOp, builder: Builder) -> None:
    """As if a tile could be moved with one memcpy."""
    if len(op.sizes) == 2:
        op.operands[2 + len(op.sizes)] = op.sizes[1]


def _pad_from_the_far_side(op: ops.DmaOp, builder: Builder) -> None:
    for axis, (low, high, _) in enumerate(op.pads):
        op.operands[2 + axis], op.operands[2 + axis + len(op.pads)] = high, low


def _all_at_offset_0(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(plan_buffers, "pack", lambda buffers, *_: dict.fromkeys(buffers, 0))


def _always_disjoint(op: ops.DisjointOp, builder: Builder) -> None:
    replace(op, builder.constant(1, BOOL))


def _no_bounds_check(op: ops.CheckOp, builder: Builder) -> None:
    if op.code.data == "out-of-bounds":
        erase(op)


def _no_wait_check(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setattr(registry.load("check-futures"), "run", lambda *_: None)


# Each with some text of the programs that may show it, which spares running the others.
MUTATIONS: dict[str, tuple[Mutation, str]] = {
    "stride": (_after("legalize-views", ops.StridedOp, _dense_rows), "chunkat"),
    "pad offset": (_after("lower-futures", ops.DmaOp, _pad_from_the_far_side), "dma.pad"),
    "buffer planner": (_all_at_offset_0, "eager: True"),
    "overlap guard": (_after("guard-arguments", ops.DisjointOp, _always_disjoint), "overlapping"),
    "barrier": (_after("map-levels", ops.BarrierOp, lambda op, _: erase(op)), "sync.shared"),
    "bounds check": (_after("hoist-checks", ops.CheckOp, _no_bounds_check), "misfit"),
    "wait check": (_no_wait_check, "fault: use-before-wait"),
}


@pytest.mark.parametrize("name", MUTATIONS)
def test_the_quick_run_notices(name: str, monkeypatch: pytest.MonkeyPatch) -> None:
    mutate, text = MUTATIONS[name]
    seeds = [seed for seed in QUICK if text in repr(program_of(seed))]
    mutate(monkeypatch)
    for start in range(0, len(seeds), 8):
        _, problems = run_batch(seeds[start : start + 8])
        for problem in problems:
            assert "Traceback" not in problem and "C++ compiler" not in problem, problem
        if problems:
            return
    pytest.fail(f"none of the seeds {seeds} shows it")
