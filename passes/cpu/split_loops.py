from choreo_dialect import ops
from choreo_dialect.algebra.atoms import choice, maximum
from choreo_dialect.algebra.formula import all_of
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import erase, find
from choreo_dialect.types import BOOL

from ..analysis.cache import flow_of
from ..analysis.iteration_ranges import range_where, sole_branch
from ..base import FunctionPass
from ..common.canonicalize import canonicalize


class SplitLoops(FunctionPass):
    """Split a loop in two if its first iterations take one branch and the rest take the other.

    The full tiles of a row then get one loop, and the ragged tile gets another.
    """

    name = "choreo-split-loops"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        branches = [
            (loop, branch)
            for loop in find(function, ops.ForOp)
            if (branch := sole_branch(loop)) and branch.otherwise.block.ops
        ]
        if not branches:
            return
        flow, builder = flow_of(function), Builder(function)
        for loop, branch in reversed(branches):
            counter, taken = flow.loops[loop].counters[0], range_where(flow, loop, branch)
            if not taken or taken.low != counter.low or loop in flow.structure.exits:
                continue
            if taken.end == counter.end:
                continue
            self.remark(diagnostics, loop, "a loop is split in two, one for each branch")
            end = maximum(taken.end, counter.low)
            middle = Materializer(builder.before(loop)).value(
                choice(all_of(taken.invariant), end, counter.low)
            )
            first = builder.insert(loop.clone())
            first.operands[1] = loop.operands[0] = middle
            _decide(first, True, builder)
            _decide(loop, False, builder)
        canonicalize(function)


def _decide(loop: ops.ForOp, outcome: bool, builder: Builder) -> None:
    """Fix the branch's outcome. Erase the dead side now, or each level of a nest doubles it."""
    branch = loop.block.last_op
    assert isinstance(branch, ops.IfOp)
    branch.operands[0] = builder.constant(outcome, BOOL)
    for op in reversed(list((branch.otherwise if outcome else branch.then).block.ops)):
        erase(op)
