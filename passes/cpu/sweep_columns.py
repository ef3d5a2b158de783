from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import ZERO, Atom, Poly, symbols_of
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import accesses
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import ancestors, erase, find, move_to_end
from choreo_dialect.types import element_type, scalar, size_in_bytes

from ..analysis.alias import arguments_may_overlap, is_global, is_opaque
from ..analysis.boxes import Transfer, boxes_of
from ..analysis.cache import flow_of
from ..analysis.cost import guess, guessed_trips
from ..analysis.flow import Flow
from ..analysis.loop_dependence import is_computation, only_touches_memory
from ..analysis.nests import (
    Axis,
    Nest,
    axes_of,
    is_independent,
    joined_count,
    only_address,
    other_than_addresses,
    slope,
    whole_nest,
)
from ..analysis.strides import (
    Element,
    address,
    elements,
    innermost_loops,
    is_rolled,
    is_scattered,
    is_variable,
    stride_in,
)
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..context import tuning
from ..optimize.hoist_invariants import hoist_invariants
from .cores import bytes_of, enter_strips, most_tiles, note_independence, run_once, tiles_in
from .strips import Strips

_LARGEST_NEST = 600
_FEWEST_REUSES = 4
_ROWS_TOGETHER = 4


class Touch(NamedTuple):
    """An access: where it starts, and the stride of the loop or the copy that repeats it."""

    op: Operation
    base: SSAValue
    address: Poly
    stride: Poly | None

    @property
    def is_column(self) -> bool:
        return is_scattered(self.stride) and is_global(self.base)


class Sweep(NamedTuple):
    """The `axes` count `total` neighbouring columns, the first of them fastest."""

    axes: list[Axis]
    total: Poly
    outer: Nest
    inner: Nest


class SweepColumns(FunctionPass):
    """Work on many neighbouring columns at once, where a nest takes one strided column at a time.

    The loops that move from one column to the next become one, which goes innermost. Each column
    keeps its own scalars and tiles, so sums keep their order. A strip is wide, so that memory is
    read in long runs, but its tiles together fit in the cache.
    """

    name = "choreo-sweep-columns"
    needs = ("serialize-regions",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        flow, builder = flow_of(function), Builder(function)
        if not (nests := [sweep.inner for sweep in _sweeps(flow)]):
            return
        for op in (op for nest in nests for op in find(nest, (ops.DmaOp, ops.FillOp))):
            _write_as_loops(flow, op, builder)
        hoist_invariants(function, *nests)  # or they would be computed again for each row
        sweeps = _sweeps(flow := flow_of(function))
        for sweep in sweeps:
            note_independence(flow, sweep.inner)
        strips = Strips(function)
        for sweep in sweeps:
            self.remark(diagnostics, sweep.axes[0].op, "neighbouring columns fill the lanes")
            _sweep(flow, sweep, builder, strips)
        strips.finish()
        canonicalize(function)


def _sweeps(flow: Flow) -> list[Sweep]:
    found: list[Sweep] = []
    touches = list(_touches(flow))
    columns = [t for t in touches if t.is_column]
    candidates = {loop.op for touch in columns for loop in flow.points[touch.op].loops}
    for op in sorted(candidates, key=flow.structure.position.__getitem__, reverse=True):
        if len(flow.structure.inside(op)) > _LARGEST_NEST or arguments_may_overlap(op):
            continue
        inside = [touch for touch in touches if flow.structure.contains(op, touch.op)]
        axis = next((a for a in axes_of(flow, op) if _walks_columns(flow, a, inside)), None)
        if axis and (sweep := _joined(flow, axis, inside)) and _can_run_in_step(flow, sweep):
            nest = flow.structure.between(sweep.outer, sweep.outer)
            if not any(other.outer in nest or other.outer in ancestors(op) for other in found):
                found.append(sweep)
    return found


def _touches(flow: Flow) -> Iterator[Touch]:
    for op in flow.structure.program:
        if isinstance(op, Element) and not is_variable(op):
            loop = next(filter(is_rolled, ancestors(op)), None)
            stride = stride_in(flow, op, loop) if isinstance(loop, ops.ForOp) else ZERO
            yield Touch(op, flow.layout(op.view).base, address(flow, op), stride)
        for access in accesses(op) if isinstance(op, Transfer) else ():
            layout = flow.layout(access.view)
            steps = [step for n, step in zip(layout.sizes, layout.strides, strict=True) if n != 1]
            yield Touch(op, layout.base, layout.start, steps[-1] if steps else ZERO)


def _walks_columns(flow: Flow, axis: Axis, touches: list[Touch]) -> bool:
    """Whether more accesses would become contiguous than would cease to be."""
    gained: list[Touch] = []
    lost = 0
    for touch in touches:
        if flow.structure.is_inside(touch.base, axis.op):
            continue
        stride = slope(flow, touch.address, axis)
        if touch.is_column and stride == 1:
            gained.append(touch)
        elif not is_scattered(touch.stride) and touch.stride != 0:
            lost += is_scattered(stride)
    return len(gained) > lost and not _are_reused(flow, axis, gained)


def _are_reused(flow: Flow, axis: Axis, columns: list[Touch]) -> bool:
    """As by the rows of a matrix product, which is better served by strips in registers."""
    symbols = symbols_of(touch.address for touch in columns)
    return all(map(is_computation, flow.structure.inside(axis.op))) and any(
        isinstance(loop.op, ops.ForOp)
        and loop.counters[0].symbol not in symbols
        and guessed_trips(flow, loop.op) >= _FEWEST_REUSES
        for loop in flow.points[axis.op].loops
    )


def _joined(flow: Flow, first: Axis, touches: list[Touch]) -> Sweep | None:
    """`first`, and the axes of its nest that go on where it ends."""
    if not is_independent(flow, first.op):
        return None
    nest, sweep = whole_nest(first.op), Sweep([first], first.count, first.op, first.op)
    addresses = [touch.address for touch in touches]

    def extended(axis: Axis) -> Sweep | None:
        axes = [*sweep.axes, axis]
        ordered = [op for op in nest if any(op is each.op for each in axes)]
        outer, inner = ordered[0], ordered[-1]
        total = joined_count(flow, first, sweep.total, axis, addresses)
        if total is None or flow.varies([total, *(a.counter.low for a in axes)], outer):
            return None
        legal = only_address(axes, outer) and is_independent(flow, axis.op)
        return Sweep(axes, total, outer, inner) if legal else None

    others = [axis for op in nest for axis in axes_of(flow, op) if axis != first]
    while longer := next(filter(None, map(extended, others)), None):
        others.remove((sweep := longer).axes[-1])
    return sweep if guess(sweep.total) >= tuning().fewest_lanes else None


def _can_run_in_step(flow: Flow, sweep: Sweep) -> bool:
    """Whether all columns take the same path through the loops, on tiles of the same size."""
    structure, lanes = flow.structure, {axis.counter.symbol for axis in sweep.axes}
    for op in structure.inside(sweep.inner):
        if not only_touches_memory(op) or any(
            is_opaque(flow.layout(access.view).base) for access in accesses(op)
        ):
            return False
        if isinstance(op, ops.AllocOp | ops.ForOp):
            is_number = isinstance(op, ops.ForOp) or scalar(element_type(op.result))
            if not is_number or flow.varies(flow.polys(op.operands), sweep.outer):
                return False
        elif isinstance(op, ops.BranchOp) and find(op, (ops.ForOp, ops.DmaOp, ops.FillOp)):
            symbols = flow.formula(op.condition).symbols
            computed = (symbol for symbol in symbols if symbol not in flow.counters)
            if op.results or symbols & lanes:
                return False
            if any(structure.is_inside(symbol, sweep.inner) for symbol in computed):
                return False
        elif isinstance(op, Transfer):
            boxes = boxes_of(flow, op)
            if not boxes or flow.varies(boxes[-1].sizes, sweep.outer):
                return False
    return True


def _write_as_loops(flow: Flow, op: Transfer, builder: Builder) -> None:
    target = accesses(op)[-1].view
    indices: list[SSAValue] = []
    for size in Materializer(builder.before(op)).values(flow.layout(target).sizes):
        if ops.constant_of(size) == 1:
            indices.append(builder.index(0))
        else:
            loop = builder.loop(builder.index(0), size)
            indices.append(loop.variable)
            builder.at_end(loop.block)
    if isinstance(op, ops.FillOp):
        builder.store(target, indices, op.value)
    else:
        source = [indices[list(op.order).index(axis)] for axis in range(len(indices))]
        builder.store(target, indices, builder.load(op.source, source))
    erase(op)


def _sweep(flow: Flow, sweep: Sweep, builder: Builder, strips: Strips) -> None:
    (first, *others), inside = sweep.axes, flow.structure.inside(sweep.inner)
    indexed = [op for op in inside if isinstance(op, Element) and not is_variable(op)]
    tiles = tiles_in(flow, sweep.inner)
    make = Materializer(builder.before(sweep.outer))
    low, total = make.value(first.counter.low), make.value(sweep.total)
    total = builder.binary("max", total, builder.index(0))
    for loop in (op for op in inside if isinstance(op, ops.ForOp)):
        loop.operands = make.values(flow.polys(loop.operands))
        if is_rolled(loop):
            strips.keep_in_step(loop)
    counts = {tile: make.value(flow.layout(tile).count) for tile in tiles}
    smallest = min(size_in_bytes(element_type(op.view)) for op in indexed)
    most = most_tiles(make.value(bytes_of(flow, tiles)), tuning().sweep_bytes // smallest, builder)
    if (known := ops.constant_of(total)) and (widest := ops.constant_of(most)):
        most = builder.index(int(min(known, widest)))

    body = list(sweep.inner.block.ops)
    for axis in sweep.axes:
        run_once(axis, builder)
    builder.at_end(sweep.inner.block)
    strip = enter_strips(flow, builder, sweep.outer, total, tuning().lane_bytes // smallest, most)
    pitch = strip.size if ops.constant_of(strip.size) else most
    wide = {t: builder.alloc(element_type(t), [counts[t], pitch], "local") for t in tiles}
    lanes = builder.loop(builder.index(0), strip.size)
    column = builder.at_end(lanes.block).binary("add", strip.first, lanes.variable)
    variable = builder.binary("add", low, column)
    for op in body:
        move_to_end(op, lanes.block)

    start: dict[Atom, Poly] = {axis.counter.symbol: axis.counter.low for axis in sweep.axes}
    for op in indexed:
        base, make = flow.layout(op.view).base, Materializer(builder.before(op))
        offset = address(flow, op)
        stride = (slope(flow, offset, first) if others else None) or ZERO
        offset, step = make.values([offset.substitute(start) if others else offset, stride])
        if base in wide:
            wide[base].name_hint = base.name_hint
            index = builder.binary("add", offset, builder.binary("mul", column, step))
            place = [wide[base], index, lanes.variable]
        elif stride != 0:
            place = [builder.strided(base, offset, [total], [step]), column]
            place[0].name_hint = op.view.name_hint
        else:
            continue
        op.operands = [*place, *other_than_addresses(op)]
    if not others:
        lanes.variable.name_hint = first.variable.name_hint
        first.variable.replace_all_uses_with(variable)
    for loop in innermost_loops(lanes):
        if loop is not lanes and all(map(is_variable, find(loop, ops.StoreOp))):
            _take_rows_together(loop, builder)
    strips.all_lanes(lanes)


def _take_rows_together(loop: ops.ForOp, builder: Builder) -> None:
    """Unroll a loop of reductions, so that a lane's scalars stay in registers for a few rows."""
    if loop.step != 1 or len(elements(loop)) * _ROWS_TOGETHER > tuning().most_unrolled_accesses:
        return
    binary, count = builder.before(loop).binary, builder.index(_ROWS_TOGETHER)
    trips = binary("max", binary("sub", loop.high, loop.low), builder.index(0))
    end = binary("add", loop.low, binary("sub", trips, binary("rem", trips, count)))
    groups = builder.loop(loop.low, end, _ROWS_TOGETHER)
    groups.attributes |= loop.attributes
    rows = builder.at_end(groups.block).loop(builder.index(0), count)
    rows.unroll = Number.of(_ROWS_TOGETHER)
    row = builder.at_end(rows.block).binary("add", groups.variable, rows.variable)
    copies: dict[SSAValue, SSAValue] = {loop.variable: row}
    for op in loop.block.ops:
        builder.insert(op.clone(copies))
    loop.operands[0] = end
