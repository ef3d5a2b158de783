from typing import NamedTuple

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, Formula, eq, ge, gt, le
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import UNIT
from choreo_dialect.traversal import enclosing, find, move_to_end
from choreo_dialect.types import size_in_bytes, spanned

from ..analysis.accesses import accesses_by_root
from ..analysis.alias import arguments_may_overlap
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.loop_dependence import is_computation
from ..analysis.nests import Axis, axes_of, slope
from ..analysis.streaming import is_large_output
from ..analysis.strides import address
from ..base import FunctionPass
from ..context import tuning


class Rows(NamedTuple):
    """While `condition` holds, `store` fills one run of a buffer, from `start` on."""

    store: ops.StoreOp
    across: Axis
    along: Axis
    start: Poly
    condition: Formula


class StreamRows(FunctionPass):
    """Collect short neighbouring rows of a large output in a tile, and write that past the cache.

    A row alone has too few whole cache lines for that. Unknown sizes are tested at run time.
    """

    name = "choreo-stream-rows"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        stores = [
            (outer, loop, store)
            for loop in find(function, ops.ForOp)
            if loop.independent and (store := loop.sole_store)
            if spanned(store.view).storage == "global"
            if isinstance(outer := enclosing(loop, (ops.ForOp, ops.ParallelOp)), ops.ForOp)
            if outer.step == loop.step == 1 and len(find(outer, ops.ForOp)) == 2
        ]
        if not stores:
            return
        flow = flow_of(function)
        accesses = accesses_by_root(flow.structure.program, flow.aliases)
        found = [
            rows
            for outer, loop, store in stores
            if is_large_output(flow, accesses, store.view) and not arguments_may_overlap(loop)
            if (rows := _rows(flow, store, axes_of(flow, outer)[0], axes_of(flow, loop)[0]))
        ]
        for rows in found:
            self.remark(diagnostics, rows.store, "short rows bypass the cache together")
            _collect(flow, rows, Builder(function))


def _rows(flow: Flow, store: ops.StoreOp, across: Axis, along: Axis) -> Rows | None:
    place, width, base = address(flow, store), along.count, flow.layout(store.view).base
    stride, element = slope(flow, place, across), size_in_bytes(store.value.type)
    if stride is None or slope(flow, place, along) != 1:
        return None
    start = place.substitute({axis.counter.symbol: axis.counter.low for axis in (across, along)})
    inside, entered = flow.structure.inside(across.op), flow.points[across.op].guarded(gt(width, 0))
    if (
        flow.varies([stride, width, start], across.op)
        or not all(map(is_computation, inside))
        or any(op is not store and op.indices for op in find(across.op, ops.StoreOp))
        or not flow.proves(entered, flow.points[store].guards_since(flow.points[across.op]))
    ):
        return None
    condition = eq(stride, width) & gt(width, 0) & le(width, tuning().widest_collected_row)
    condition &= ge(flow.layout(base).count, tuning().least_collected_buffer // element)
    condition &= ge(across.count, tuning().fewest_lanes)
    return None if condition is FALSE else Rows(store, across, along, start, condition)


def _collect(flow: Flow, rows: Rows, builder: Builder) -> None:
    store, loop, inner = rows.store, rows.across.op, rows.along.op
    assert isinstance(loop, ops.ForOp) and isinstance(inner, ops.ForOp)
    binary, one, make = builder.binary, builder.index(1), Materializer(builder.before(loop))
    start, width = make.values([rows.start, rows.along.count])
    branch = builder.branch(make.condition(rows.condition))
    builder.at_end(branch.otherwise.block).insert(loop.clone())

    # So many rows make whole cache lines, whatever their width.
    height = tuning().collected_bytes // size_in_bytes(store.value.type)
    groups = builder.at_end(branch.then.block).loop(loop.low, loop.high, height)
    first, (low, high) = groups.variable, loop.operands
    first.name_hint = "first"
    builder.at_end(groups.block)
    end = binary("min", binary("add", first, builder.index(height)), high)
    size = builder.index(height * (rows.along.count.constant or tuning().widest_collected_row))
    tile = builder.alloc(store.value.type, [size], "local")
    tile.name_hint = "rows"
    loop.operands = [first, end]
    move_to_end(loop, groups.block)
    count = binary("mul", binary("sub", end, first), width)
    offset = binary("add", start, binary("mul", binary("sub", first, low), width))
    source = builder.strided(tile, builder.index(0), [count], [one])
    target = builder.strided(flow.layout(store.view).base, offset, [count], [one])
    builder.dma(source, target, streaming=UNIT)

    row = builder.before(store).binary("mul", binary("sub", loop.variable, first), width)
    index = binary("add", row, binary("sub", inner.variable, inner.low))
    store.operands = [tile, index, store.value]
