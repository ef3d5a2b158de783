from choreo_dialect import ops
from choreo_dialect.algebra.atoms import maximum, minimum
from choreo_dialect.algebra.extremes import limit_of, trend
from choreo_dialect.algebra.formula import TRUE, Formula, conjuncts
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import find
from choreo_dialect.types import BOOL

from .analysis.flow import Flow
from .base import CpuPass


class NarrowLoops(CpuPass):
    """Move a guard such as `if (t # i < N)` that covers a loop's whole body into the loop's bounds."""

    name = "choreo-narrow-loops"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        guarded = [
            (loop, guard) for loop in find(function, ops.ForOp) if (guard := _sole_guard(loop))
        ]
        if not guarded:
            return
        flow, builder = Flow(function), Builder(function)
        for loop, guard in guarded:
            symbol, low, end, _ = flow.loops[loop].counters[0]
            assert end is not None
            for part in conjuncts(flow.formula(guard.condition)):
                limit = limit_of(part, symbol, _is_evident)
                if limit is None or flow.varies([limit], loop):
                    break
                if trend(part, symbol, _is_evident) == 1:
                    low = maximum(low, limit)
                else:
                    end = minimum(end, limit + 1)
            else:
                loop.operands = Materializer(builder.before(loop)).values([low, end])
                guard.operands[0] = builder.constant(1, BOOL)
                self.remark(diagnostics, loop, "its guard is now part of its bounds")


def _is_evident(goal: Formula) -> bool:
    return goal is TRUE


def _sole_guard(loop: ops.ForOp) -> ops.IfOp | None:
    *others, last = loop.block.ops or (None,)
    is_guard = isinstance(last, ops.IfOp) and not last.otherwise.block.ops and loop.step == 1
    return last if is_guard and all(isinstance(op, ops.PureOp) for op in others) else None
