from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import erase, find, move_to_end
from choreo_dialect.types import BOOL

from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.iteration_ranges import range_where, sole_branch
from ..analysis.strides import is_rolled
from ..base import FunctionPass
from ..common.canonicalize import canonicalize

_MOST_LEVELS = 4


class NarrowLoops(FunctionPass):
    """Move a guard such as `if (t # i < N)` that covers a loop's body into the loop's bounds.

    The loop-invariant part of the guard is hoisted, and may then narrow the enclosing loop. `if (c)
    continue;` counts as a guard of the rest of the body.
    """

    name = "choreo-narrow-loops"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [loop for loop in find(function, ops.ForOp) if is_rolled(loop)]
        for loop in loops:
            _guard_instead_of_continue(loop)
        for _ in range(_MOST_LEVELS):
            guarded = [(loop, guard) for loop in loops if (guard := _sole_guard(loop))]
            if not guarded:
                return
            flow = flow_of(function)
            narrowed = [loop for loop, guard in guarded if _narrow(flow, loop, guard)]
            for loop in narrowed:
                self.remark(diagnostics, loop, "a loop's guard is now part of its bounds")
            if not narrowed:
                return
            canonicalize(function)
            loops = [loop for loop in find(function, ops.ForOp) if is_rolled(loop)]


def _narrow(flow: Flow, loop: ops.ForOp, guard: ops.BranchOp) -> bool:
    if not (taken := range_where(flow, loop, guard)):
        return False
    builder = Builder.around(loop)
    make = Materializer(builder)
    loop.operands = make.values([taken.low, taken.end])
    if taken.invariant:
        move_to_end(loop, builder.branch(make.condition(all_of(taken.invariant))).then.block)
    guard.operands[0] = builder.constant(1, BOOL)
    return True


def _sole_guard(loop: ops.ForOp) -> ops.BranchOp | None:
    branch = sole_branch(loop)
    return None if branch is None or branch.otherwise.block.ops else branch


def _guard_instead_of_continue(loop: ops.ForOp) -> None:
    skips = [
        op
        for op in loop.block.ops
        if isinstance(op, ops.BranchOp)
        and isinstance(op.then.block.first_op, ops.ContinueOp)
        and not op.otherwise.block.ops
    ]
    for skip in skips[:_MOST_LEVELS]:
        builder = Builder.around(skip)
        guard = builder.branch(builder.negate(skip.condition))
        while (rest := skip.next_op) is not None:
            move_to_end(rest, guard.then.block)
        erase(skip)
