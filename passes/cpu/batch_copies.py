from collections.abc import Iterator
from math import prod
from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import ONE, ZERO, Atom, Poly, product
from choreo_dialect.attributes import Integers
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Access, Effect, effects
from choreo_dialect.layout import dense_strides
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import ancestors, find, move_to_end
from choreo_dialect.types import element_type, size_in_bytes

from ..analysis.accesses import accesses_of, is_parameter
from ..analysis.alias import arguments_may_overlap, is_global, touching
from ..analysis.boxes import Box, boxes_of
from ..analysis.cache import flow_of
from ..analysis.cost import guess
from ..analysis.flow import Flow
from ..analysis.loop_dependence import carried_dependence, is_computation
from ..analysis.nests import (
    Axis,
    Nest,
    axes_of,
    is_independent,
    joined_count,
    other_than_addresses,
    slope,
    whole_nest,
)
from ..analysis.strides import Element, address, innermost_loops, is_scattered, stride_in
from ..base import FunctionPass
from ..context import tuning
from .cores import enter_strips, most_tiles, note_independence, run_once

_FEWEST_TILES = 4
_FEWEST_SHARED = 16
"""Cores that wrote fewer neighbouring tiles each would share cache lines."""


class Side(NamedTuple):
    """The strided tile that a copy, or the loop around an element's access, reads or writes."""

    access: Access
    box: Box


class Batch(NamedTuple):
    """The `axes`, from the inside out, count `total` iterations whose tiles are neighbours."""

    axes: list[Axis]
    total: Poly
    sides: list[Side]


class BatchCopies(FunctionPass):
    """Move the strided tiles of neighbouring iterations together, by one transposing copy.

    Each iteration then finds its own tile in a dense buffer. This is for the nests that must take
    one column at a time: those that pass it to `call`, or that turn it into a row.
    """

    name = "choreo-batch-copies"
    needs = ("serialize-regions",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        statements: dict[Nest, list[ops.DmaOp | ops.ForOp]] = {}
        for op in (*find(function, ops.DmaOp), *innermost_loops(function)):
            nest = next(outer for outer in ancestors(op) if not isinstance(outer, ops.ScopeOp))
            if isinstance(nest, Nest) and not arguments_may_overlap(nest):
                statements.setdefault(nest, []).append(op)
        if not statements:
            return
        flow = flow_of(function)
        found = {nest: b for nest, own in statements.items() if (b := _plan(flow, nest, own))}
        enclosing = {outer for nest in found for outer in ancestors(nest)}
        batches = [batch for nest, batch in found.items() if nest not in enclosing]
        for batch in batches:
            note_independence(flow, batch.axes[-1].op)
        for batch in batches:
            for side in batch.sides:
                self.remark(diagnostics, side.access.op, "neighbouring strided tiles move together")
            _batch(flow, batch, Builder(function))


def _plan(flow: Flow, nest: Nest, statements: list[ops.DmaOp | ops.ForOp]) -> Batch | None:
    for axis in axes_of(flow, nest):
        sides = [
            side
            for op in statements
            for side in (
                _copied(flow, op) if isinstance(op, ops.DmaOp) else _turned(flow, op, axis)
            )
            if slope(flow, side.box.offset, axis) == 1 and _can_move(flow, side, axis, [])
        ]
        if sides and guess((batch := _joined(flow, axis, sides)).total) >= _FEWEST_TILES:
            return batch
    return None


def _is_a_column(box: Box) -> bool:
    steps = [step for size, step in zip(box.sizes, box.strides, strict=True) if size != 1]
    return (
        is_global(box.base)
        and prod(map(guess, box.sizes)) >= tuning().fewest_lanes
        and all(map(is_scattered, steps))
    )


def _copied(flow: Flow, op: ops.DmaOp) -> Iterator[Side]:
    layouts = (flow.layout(access.view) for access in op.accesses())
    if any(_is_a_column(Box(v.base, v.start, v.sizes, v.strides)) for v in layouts):
        sides = map(Side, op.accesses(), boxes_of(flow, op))
        yield from (side for side in sides if _is_a_column(side.box))


def _turned(flow: Flow, loop: ops.ForOp, axis: Axis) -> Iterator[Side]:
    """The columns of a loop that also runs along a row, so that no interchange could help it."""
    own = [op for op in loop.block.ops if isinstance(op, Element) and op.indices]
    rows = [op for op in own if stride_in(flow, op, loop) == 1]
    if loop.step != 1 or not all(map(is_computation, flow.structure.inside(loop))):
        return
    if not any(is_scattered(slope(flow, address(flow, op), axis)) for op in rows):
        return
    if any(
        not op.indices and not flow.structure.is_inside(op.view, loop)
        for op in find(loop, ops.StoreOp)
    ):
        return  # a sum, which is a product's
    (counter,) = flow.loops[loop].counters
    for op in own:
        if stride := stride_in(flow, op, loop):
            offset = address(flow, op).substitute({counter.symbol: counter.low})
            box = Box(flow.layout(op.view).base, offset, (counter.trips,), (stride,))
            if _is_a_column(box) and min(stride.interval[0], counter.trips.interval[0]) > 0:
                yield Side(op.accesses()[0], box)


def _can_move(flow: Flow, side: Side, axis: Axis, inner: list[Axis]) -> bool:
    """Whether a load may be made some iterations early, or a store so many late."""
    (access, box), nest, inside = side, axis.op, flow.structure.inside(axis.op)
    others = box.offset.symbols - {each.counter.symbol for each in (*axes_of(flow, nest), *inner)}
    if flow.varies([*(symbol.poly for symbol in others), *box.sizes, *box.strides], nest):
        return False
    stops = (ops.CheckOp, ops.ExitOp, ops.AtomicOp, ops.BarrierOp)
    if flow.structure.is_inside(box.base, nest) or any(isinstance(op, stops) for op in inside):
        return False
    crossed = (a for a in accesses_of(inside) if a != access and (a.writes or access.writes))
    if touching(flow, box.base, crossed, nest):
        return False
    if not access.writes:
        return True
    if is_parameter(box.base) and any(Effect.MAY_STOP in effects(op) for op in inside):
        return False
    return isinstance(nest, ops.ParallelOp) or not carried_dependence(
        flow, nest, (), lambda _: True
    )


def _joined(flow: Flow, first: Axis, sides: list[Side]) -> Batch:
    """With the axes around `first`, of its own kind, for as long as they go on where it ends."""
    batch, nest = Batch([first], first.counter.trips, sides), whole_nest(first.op)
    around = [a for op in reversed(nest) if type(op) is type(first.op) for a in axes_of(flow, op)]
    for axis in around[around.index(first) + 1 :]:
        last = batch.axes[-1].op
        total = joined_count(flow, first, batch.total, axis, (side.box.offset for side in sides))
        if (
            (axis.op is not last and axis.op is not last.parent_op())
            or total is None
            or flow.varies([batch.total, *(each.counter.low for each in batch.axes)], axis.op)
            or not all(_can_move(flow, side, axis, batch.axes) for side in sides)
        ):
            break
        batch = Batch([*batch.axes, axis], total, sides)
    return batch


def _batch(flow: Flow, batch: Batch, builder: Builder) -> None:
    axes, sides, inner, outer = batch.axes, batch.sides, batch.axes[0].op, batch.axes[-1].op
    make, widths = Materializer(builder.before(outer)), [_element_bytes(side) for side in sides]
    counts, lows = (
        make.values(a.counter.trips for a in axes),
        make.values(a.counter.low for a in axes),
    )
    each = sum((product(s.box.sizes) * n for s, n in zip(sides, widths, strict=True)), ZERO)
    most = most_tiles(make.value(each), tuning().batch_bytes // min(widths), builder)
    total, nest = make.value(batch.total), list(dict.fromkeys(axis.op for axis in reversed(axes)))
    in_order = any(isinstance(op, ops.ForOp) and not is_independent(flow, op) for op in nest)

    body = [op for level in nest for op in level.block.ops if op not in nest]
    for axis, low in zip(axes, lows, strict=True):
        if isinstance(axis.op, ops.ForOp):
            axis.op.operands[0] = low
        run_once(axis, builder)
    builder.at_end(inner.block)
    strip = enter_strips(flow, builder, outer, total, _FEWEST_SHARED, most, in_order=in_order)
    tiles = builder.loop(builder.index(0), strip.size)
    tiles.variable.name_hint = "tile"
    number = builder.at_end(tiles.block).binary("add", strip.first, tiles.variable)
    variables: list[SSAValue] = []
    for axis, count, low in zip(axes, counts, lows, strict=True):
        own = number if axis is axes[-1] else builder.binary("rem", number, count)
        variables.append(builder.binary("add", low, own))
        number = builder.binary("div", number, count)
    for op in body:
        move_to_end(op, tiles.block)

    start: dict[Atom, Poly] = {axis.counter.symbol: axis.counter.low for axis in axes}
    for access, box in sides:
        box = box._replace(offset=box.offset.substitute(start))
        buffer = _stage(box, access.writes, strip.first, tiles, builder)
        _use(access, box, buffer, tiles.variable, builder.before(access.op))
    for axis, variable in zip(axes, variables, strict=True):
        axis.variable.replace_all_uses_with(variable)


def _element_bytes(side: Side) -> int:
    return size_in_bytes(element_type(side.box.base))


def _stage(
    box: Box, is_written: bool, first: SSAValue, tiles: ops.ForOp, builder: Builder
) -> SSAValue:
    """A buffer with a dense tile for each iteration, copied in before them or out after them."""
    make, kept = Materializer(builder.before(tiles)), [n for n, s in enumerate(box.sizes) if s != 1]
    sizes = [tiles.high, *make.values(box.sizes[n] for n in kept)]
    strides = make.values([ONE, *(box.strides[n] for n in kept)])
    offset = builder.binary("add", make.value(box.offset), first)
    buffer = builder.alloc(element_type(box.base), sizes, "local")
    buffer.name_hint = "batch"
    if is_written:  # The run time wants the destination's contiguous dimension last.
        order = (*range(1, len(sizes)), 0)
        geometry = ([values[n] for n in order] for values in (sizes, strides))
        target = builder.after(tiles).strided(box.base, offset, *geometry)
        builder.dma(buffer, target, permutation=Integers(order))
    else:
        builder.dma(builder.strided(box.base, offset, sizes, strides), buffer)
    return buffer


def _use(access: Access, box: Box, buffer: SSAValue, number: SSAValue, builder: Builder) -> None:
    """Make the access one to tile `number` of the buffer."""
    op, make = access.op, Materializer(builder)
    if isinstance(op, ops.DmaOp):
        order = op.order if not access.writes else range(len(box.sizes))
        place = [list(order).index(axis) for axis in range(len(box.sizes))]
        geometry = (
            make.values(polys[n] for n in place) for polys in (box.sizes, dense_strides(box.sizes))
        )
        offset = builder.binary("mul", number, make.value(product(box.sizes)))
        op.operands[access.writes] = builder.strided(buffer, offset, *geometry)
    else:
        loop = op.parent_op()
        assert isinstance(loop, ops.ForOp)
        index = builder.binary("sub", loop.variable, loop.low)
        op.operands = [buffer, number, index, *other_than_addresses(op)]
