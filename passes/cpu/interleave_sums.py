from dataclasses import dataclass
from itertools import takewhile

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import ancestors, find, move_to_end
from choreo_dialect.types import element_type, is_float

from ..analysis.alias import arguments_may_overlap
from ..analysis.cache import flow_of
from ..analysis.cost import guess, guessed_trips
from ..analysis.flow import Flow
from ..analysis.loop_dependence import carried_dependence, only_touches_memory
from ..analysis.reductions import may_reorder, reductions_of
from ..analysis.strides import innermost_loops, is_variable
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..context import tuning
from .strips import Strips

_ROWS = 4
_LARGEST_BODY = 250


@dataclass(frozen=True)
class InterleaveSums(FunctionPass):
    """Run the float sums of four independent rows in step.

    A sum that must keep its order waits for each addition before the next. Four of them fill
    that time, and each still keeps its order.
    """

    name = "choreo-interleave-sums"
    reaches = ops.Stage.LOWERED
    fast_math: bool = False

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        sums = [loop for loop in innermost_loops(function) if _only_sums_in_order(loop)]
        if self.fast_math or not sums:
            return
        flow = flow_of(function)
        by_rows: dict[ops.ForOp | ops.ParallelOp, list[ops.ForOp]] = {}
        for loop in sums:
            if guessed_trips(flow, loop) >= tuning().fewest_interleaved_terms and (
                rows := _rows_around(flow, loop)
            ):
                by_rows.setdefault(rows, []).append(loop)
        strips, builder = Strips(function), Builder(function)
        for rows, loops in by_rows.items():
            if any(outer in by_rows for outer in ancestors(rows)):
                continue
            self.remark(diagnostics, loops[0], f"{_ROWS} rows of this sum run in step")
            make = Materializer(builder.before(rows))
            for loop in dict.fromkeys(op for inner in loops for op in _loops_below(rows, inner)):
                loop.operands = make.values(flow.polys(loop.operands))
                strips.keep_in_step(loop)
            strips.rows(rows if isinstance(rows, ops.ForOp) else _strip_of(rows, builder), _ROWS)
        if by_rows:
            strips.finish()
            canonicalize(function)


def _only_sums_in_order(loop: ops.ForOp) -> bool:
    """More work in the loop would hide the waiting, and is better done in vectors."""
    stores = find(loop, ops.StoreOp)
    if find(loop, ops.MathOp) or not all(map(is_variable, stores)) or arguments_may_overlap(loop):
        return False
    return any(
        kind == "add" and is_float(element_type(variable)) and not may_reorder(loop, variable)
        for variable, kind in reductions_of(loop)
    )


def _loops_below(outer: Operation, loop: ops.ForOp) -> list[ops.ForOp]:
    path = takewhile(lambda op: op is not outer, (loop, *ancestors(loop)))
    return [op for op in path if isinstance(op, ops.ForOp)]


def _rows_around(flow: Flow, loop: ops.ForOp) -> ops.ForOp | ops.ParallelOp | None:
    """The nearest loop or region whose iterations are independent, and all run `loop` alike."""
    for outer in ancestors(loop):
        if isinstance(outer, ops.ScopeOp):
            continue
        if not isinstance(outer, ops.ForOp | ops.ParallelOp):
            return None
        inside = flow.structure.inside(outer)
        bounds = flow.polys([bound for op in _loops_below(outer, loop) for bound in op.operands])
        if len(inside) > _LARGEST_BODY or flow.varies(bounds, outer):
            return None
        if isinstance(outer, ops.ParallelOp):
            is_long = guess(flow.poly(outer.counts[-1])) >= tuning().fewest_interleaved_instances
            return outer if is_long and all(map(only_touches_memory, inside)) else None
        is_long = outer.step == 1 and guessed_trips(flow, outer) >= _ROWS
        if is_long and not carried_dependence(flow, outer, allowed=only_touches_memory):
            return outer
    return None


def _strip_of(region: ops.ParallelOp, builder: Builder) -> ops.ForOp:
    """Give each instance a loop over a few of the old ones."""
    body, count, rows = list(region.block.ops), region.counts[-1], builder.index(_ROWS)
    region.operands[len(region.counts) - 1] = builder.before(region).binary("cdiv", count, rows)
    loop = builder.at_end(region.block).loop(count, count)
    region.block.args[-1].replace_all_uses_with(loop.variable)
    first = builder.before(loop).binary("mul", region.block.args[-1], rows)
    loop.operands = [first, builder.binary("min", builder.binary("add", first, rows), count)]
    for op in body:
        move_to_end(op, loop.block)
    return loop
