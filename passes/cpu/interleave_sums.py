from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import ancestors, enclosing, find, move_to_end, users
from choreo_dialect.types import element_type, is_float, size_in_bytes

from ..analysis.alias import arguments_may_overlap, is_global
from ..analysis.cache import flow_of
from ..analysis.cost import guess, guessed_trips, typical
from ..analysis.flow import Flow
from ..analysis.nests import Axis, axes_of, is_independent, slope
from ..analysis.reductions import may_reorder, reductions_of
from ..analysis.strides import address, elements, innermost_loops, stride_in
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..context import processor, tuning
from ..optimize.hoist_invariants import hoist_invariants
from .cores import bytes_of, enter_strips, most_tiles, note_independence, run_once, tiles_in
from .strips import Strips
from .sum_blocks import FEWEST_ROWS, Run, Sum, SumBlocks

_LARGEST_BODY = 400


@dataclass(frozen=True)
class InterleaveSums(FunctionPass):
    """Give each vector lane the float sum of one row, where sums along rows must keep their order.

    A run of each row's terms is computed with vector instructions, into a block. The block is
    transposed in registers, and its columns are added in order. For short rows this also beats a
    horizontal reduction, so it is then used for `min`, `max` and reorderable sums too.
    """

    name = "choreo-interleave-sums"
    needs = ("serialize-regions",)
    reaches = ops.Stage.LOWERED
    fast_math: bool = False

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = innermost_loops(function)
        sums = {loop: found for loop in loops if (found := _sums_of(loop, self.fast_math))}
        if not sums:
            return
        flow = flow_of(function)
        by_rows: dict[Axis, dict[ops.ForOp, list[Sum]]] = {}
        for loop, found in sums.items():
            is_long = guessed_trips(flow, loop) >= tuning().fewest_interleaved_terms
            if is_long and (rows := _rows_around(flow, loop)):
                by_rows.setdefault(rows, {})[loop] = found
        nests = {rows.op for rows in by_rows}
        chosen = {r: loops for r, loops in by_rows.items() if nests.isdisjoint(ancestors(r.op))}
        for rows in chosen:
            note_independence(flow, rows.op)
        strips = Strips(function)
        for rows, loops in chosen.items():
            for loop in loops:
                self.remark(diagnostics, loop, "each lane reduces one row, in order")
            _interleave(flow, rows, loops, strips)
        if chosen:
            strips.finish()
            canonicalize(function)
            hoist_invariants(function)  # a row's other reductions get their variables back


def _sums_of(loop: ops.ForOp, fast_math: bool) -> list[Sum]:
    """The loop's float reductions, if one must keep its order or the loop is short."""
    floats = [each for each in reductions_of(loop) if is_float(element_type(each.variable))]
    is_short = 0 < (loop.constant_trips or 0) <= 2 * tuning().interleaved_terms
    is_ordered = not fast_math and any(
        kind == "add" and not may_reorder(loop, variable) for variable, kind in floats
    )
    if not (is_short or is_ordered) or loop.step != 1 or arguments_may_overlap(loop):
        return []
    found: list[Sum] = []
    for variable, _ in floats:
        own = (op for op in users(variable) if loop in ancestors(op))
        store = next(op for op in own if isinstance(op, ops.StoreOp))
        update = store.value.owner
        assert isinstance(update, ops.BinaryOp)
        loads = [
            isinstance(op := v.owner, ops.LoadOp) and op.view is variable for v in update.operands
        ]
        found.append(Sum(variable, update.kind.data, loads.index(True), store))
    return found if all(enclosing(each.store, ops.ForOp) is loop for each in found) else []


def _path_below(outer: Operation, loop: ops.ForOp) -> list[Operation]:
    return list(takewhile(lambda op: op is not outer, (loop, *ancestors(loop))))


def _rows_around(flow: Flow, loop: ops.ForOp) -> Axis | None:
    """The nearest axis whose iterations are independent, and all run `loop` alike."""
    for outer in ancestors(loop):
        if not isinstance(outer, ops.ForOp | ops.ParallelOp):
            continue
        if len(flow.structure.inside(outer)) > _LARGEST_BODY or not _runs_alike(flow, loop, outer):
            return None
        long = [axis for axis in axes_of(flow, outer) if guess(axis.count) >= FEWEST_ROWS]
        if long and is_independent(flow, outer):
            is_ragged = flow.varies([bytes_of(flow, tiles_in(flow, outer))], outer)
            return None if is_ragged or _holds_regions(flow, outer) else long[0]
    return None


def _runs_alike(flow: Flow, loop: ops.ForOp, outer: Operation) -> bool:
    """Whether each iteration of `outer` takes the same path to `loop` and through it."""
    path = [op for op in _path_below(outer, loop) if not isinstance(op, ops.ScopeOp)]
    if not all(isinstance(op, ops.ForOp | ops.IfOp) and not op.results for op in path):
        return False
    return not flow.varies(flow.polys([value for op in path for value in op.operands]), outer)


def _loops_past_rows(flow: Flow, rows: Axis) -> Iterator[ops.ForOp]:
    """The inner loops with a larger stride than the rows, which belong outside the row loop."""
    for loop in find(rows.op, ops.ForOp):
        if (
            loop is not rows.op
            and len(find(loop, ops.ForOp)) > 1
            and _runs_alike(flow, loop, rows.op)
        ):
            for op in elements(loop):
                own, across = stride_in(flow, op, loop), slope(flow, address(flow, op), rows)
                if own and across and typical(own) > typical(across) > 0:
                    yield loop


def _holds_regions(flow: Flow, op: Operation) -> bool:
    return any(isinstance(inner, ops.ParallelOp) for inner in flow.structure.inside(op))


def _runs(flow: Flow, loop: ops.ForOp, rows: Axis, height: int) -> Iterator[Run]:
    """The runs of global memory that `loop` reads, with their offsets computed before it."""
    builder, (along,) = Builder.around(loop), axes_of(flow, loop)
    outer = next(op for op in ancestors(loop) if isinstance(op, ops.ForOp | ops.ParallelOp))
    repeats = outer if outer is not rows.op and isinstance(outer, ops.ForOp) else None
    starts: set[tuple[SSAValue, Poly]] = set()
    for op in loop.block.ops:
        if not isinstance(op, ops.LoadOp) or not is_global(flow.layout(op.view).base):
            continue
        base, place = flow.layout(op.view).base, address(flow, op)
        start, across = place - along.counter.symbol.poly, slope(flow, place, rows)
        if not across or across == 0 or flow.varies([start], loop) or (base, start) in starts:
            continue
        onward = stride_in(flow, op, repeats) if repeats else across * height
        if onward and not flow.structure.is_inside(base, loop):
            starts.add((base, start))
            yield Run(base, *Materializer(builder).values([start, onward]))


def _interleave(flow: Flow, rows: Axis, loops: dict[ops.ForOp, list[Sum]], strips: Strips) -> None:
    builder, variables = strips.builder, [s.variable for found in loops.values() for s in found]
    height = processor().vector_bytes // max(size_in_bytes(element_type(v)) for v in variables)
    while height >= 2 * (rows.count.constant or height):
        height //= 2
    make = Materializer(builder.before(rows.op))
    low, total = make.value(rows.counter.low), make.value(rows.counter.trips)
    most = most_tiles(make.value(bytes_of(flow, tiles_in(flow, rows.op))), height, builder)
    in_step = [*loops, *_loops_past_rows(flow, rows)]
    for op in dict.fromkeys(op for loop in in_step for op in _path_below(rows.op, loop)):
        if isinstance(op, ops.ForOp):
            op.operands = make.values(flow.polys(op.operands))
            strips.keep_in_step(op)
        elif isinstance(op, ops.IfOp):
            op.operands = [make.condition(flow.formula(op.condition))]

    runs = {loop: list(_runs(flow, loop, rows, height)) for loop in loops}
    body = list(rows.op.block.ops)
    run_once(rows, builder)
    builder.at_end(rows.op.block)
    strip = enter_strips(flow, builder, rows.op, total, 1, most)
    each = builder.loop(builder.index(0), strip.size)
    each.variable.name_hint = "row"
    row = builder.at_end(each.block).binary("add", strip.first, each.variable)
    rows.variable.replace_all_uses_with(builder.binary("add", low, row))
    for op in body:
        move_to_end(op, each.block)
    for loop, found in loops.items():
        blocks = SumBlocks(loop, each, height, strips)
        for run in runs[loop]:
            blocks.prefetch(run)
        blocks.add_up(found)
    strips.all_rows(each)
