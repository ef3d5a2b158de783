from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import ONE, Poly, product
from choreo_dialect.attributes import Integers
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, effects
from choreo_dialect.layout import dense_strides
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import ancestors, find, move_to_end
from choreo_dialect.types import element_type, size_in_bytes, spanned

from ..analysis.accesses import accesses_of, is_parameter
from ..analysis.alias import arguments_may_overlap, is_opaque, touching
from ..analysis.boxes import Box, boxes_of
from ..analysis.cache import flow_of
from ..analysis.cost import guess
from ..analysis.flow import Flow
from ..analysis.nests import Axis, axes_of, is_independent, slope
from ..base import FunctionPass
from ..context import tuning
from .cores import enter_strips, most_tiles, note_independence, run_once

_FEWEST_TILES = 4
_FEWEST_SHARED = 16
"""Cores that wrote fewer neighbouring tiles each would share cache lines."""


class Side(NamedTuple):
    """The strided side of a copy. `boxes` has both, the source first."""

    op: ops.DmaOp
    boxes: list[Box]
    is_store: bool

    @property
    def box(self) -> Box:
        return self.boxes[self.is_store]


class BatchCopies(FunctionPass):
    """Move the strided tiles of neighbouring iterations together, by one transposing copy.

    Each iteration then copies its own tile from or to a dense buffer. This is for the nests that
    must take one column at a time, such as those that pass it to `call`.
    """

    name = "choreo-batch-copies"
    needs = ("serialize-regions",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        copies = [op for op in find(function, ops.DmaOp) if not arguments_may_overlap(op)]
        if not copies:
            return
        flow = flow_of(function)
        batches: dict[Operation, tuple[Axis, list[Side]]] = {}
        for op in copies:
            if (nest := _nest_of(op)) and batches.keys().isdisjoint((nest, *ancestors(nest))):
                sides = [
                    side for copy in copies if _nest_of(copy) is nest for side in _sides(flow, copy)
                ]
                for axis in axes_of(flow, nest):
                    if chosen := [side for side in sides if _can_batch(flow, side, axis)]:
                        batches[nest] = axis, chosen
                        break
        innermost = [
            b for nest, b in batches.items() if not any(nest in ancestors(o) for o in batches)
        ]
        for axis, _ in innermost:
            note_independence(flow, axis.op)
        for axis, sides in innermost:
            for side in sides:
                self.remark(diagnostics, side.op, "neighbouring strided tiles move together")
            _batch(flow, axis, sides, Builder(function))


def _nest_of(op: Operation) -> ops.ForOp | ops.ParallelOp | None:
    """The loop or region whose every iteration reaches `op`, unless one stops early."""
    outer = next(parent for parent in ancestors(op) if not isinstance(parent, ops.ScopeOp))
    return outer if isinstance(outer, ops.ForOp | ops.ParallelOp) else None


def _sides(flow: Flow, op: ops.DmaOp) -> list[Side]:
    def is_strided(view: SSAValue) -> bool:
        layout = flow.layout(view)
        steps = [step for n, step in zip(layout.sizes, layout.strides, strict=True) if n != 1]
        is_global = spanned(view).storage == "global" and not is_opaque(layout.base)
        is_long = prod(map(guess, layout.sizes)) >= tuning().fewest_lanes
        return is_global and is_long and bool(steps) and ONE not in steps

    strided = [is_store for is_store in (False, True) if is_strided(op.operands[is_store])]
    boxes = boxes_of(flow, op) if strided else []
    return [Side(op, boxes, is_store) for is_store in strided if boxes]


def _can_batch(flow: Flow, side: Side, axis: Axis) -> bool:
    """A load is made early, and a store late."""
    box, inside = side.box, flow.structure.inside(axis.op)
    start = box.offset - axis.counter.symbol.poly
    if slope(flow, box.offset, axis) != 1 or guess(axis.count) < _FEWEST_TILES:
        return False
    symbols = start.symbols - {counter.symbol for counter in flow.loops[axis.op].counters}
    if flow.varies([*(s.poly for s in symbols), *box.sizes, *box.strides], axis.op):
        return False
    if flow.structure.is_inside(box.base, axis.op) or not _are_apart(flow, side, axis):
        return False
    if any(
        isinstance(op, ops.CheckOp | ops.ExitOp | ops.AtomicOp | ops.BarrierOp) for op in inside
    ):
        return False
    may_throw = any(Effect.MAY_STOP in effects(op) for op in inside)
    if side.is_store and may_throw and is_parameter(box.base):
        return False
    own = side.op.accesses()[side.is_store]
    others = (a for a in accesses_of(inside) if a != own and (a.writes or side.is_store))
    return not touching(flow, box.base, others, axis.op)


def _are_apart(flow: Flow, side: Side, axis: Axis) -> bool:
    """Whether the tiles of the iterations are certain to share no element."""
    layout = flow.layout(side.op.operands[side.is_store])
    moved = [
        n
        for n, at in zip(layout.sizes, layout.origin, strict=True)
        if axis.counter.symbol in at.symbols
    ]
    root = flow.layout(layout.base)
    return moved == [ONE] and layout.strides == root.strides and layout.frame == root.frame


def _batch(flow: Flow, axis: Axis, sides: list[Side], builder: Builder) -> None:
    nest, binary, make = axis.op, builder.binary, Materializer(builder.before(axis.op))
    low, total = make.values([axis.counter.low, axis.counter.trips])
    elements = [size_in_bytes(element_type(side.box.base)) for side in sides]
    each = sum((product(s.box.sizes) * n for s, n in zip(sides, elements, strict=True)), Poly.of(0))
    most = most_tiles(make.value(each), tuning().batch_bytes // min(elements), builder)

    body = list(nest.block.ops)
    in_order = isinstance(nest, ops.ForOp) and not is_independent(flow, nest)
    run_once(axis, builder)
    builder.at_end(nest.block)
    first, count = enter_strips(flow, builder, nest, total, _FEWEST_SHARED, most, in_order=in_order)
    tiles = builder.loop(builder.index(0), count)
    tiles.variable.name_hint = axis.variable.name_hint
    position = builder.at_end(tiles.block).binary("add", binary("add", low, first), tiles.variable)
    for op in body:
        move_to_end(op, tiles.block)

    ends: dict[ops.DmaOp, list[SSAValue]] = {}
    for op, boxes, is_store in sides:
        base, offset, sizes, strides = boxes[is_store]
        kept = [n for n, size in enumerate(sizes) if size != 1]
        make = Materializer(builder.before(tiles, like=op))
        shape = [count, *make.values(sizes[n] for n in kept)]
        batch = builder.alloc(element_type(base), shape, "local")
        batch.name_hint = "batch"
        start = binary(
            "add", make.value(offset - axis.counter.symbol.poly), binary("add", low, first)
        )
        steps = make.values([ONE, *(strides[n] for n in kept)])
        _move_batch(batch, builder.strided(base, start, shape, steps), tiles, is_store, builder)

        make = Materializer(builder.before(op))
        if op not in ends:
            ends[op] = [_view(box, make) for box in boxes]
        own = binary("mul", tiles.variable, make.value(product(sizes)))
        ends[op][is_store] = builder.strided(
            batch, own, *map(make.values, (sizes, dense_strides(sizes)))
        )
    for op, (source, destination) in ends.items():
        op.operands, op.permutation = [source, destination], None
    axis.variable.replace_all_uses_with(position)


def _view(box: Box, make: Materializer) -> SSAValue:
    return make.builder.strided(box.base, make.value(box.offset), *map(make.values, box[2:]))


def _move_batch(
    batch: SSAValue, tiles: SSAValue, loop: ops.ForOp, is_store: bool, builder: Builder
) -> None:
    if not is_store:
        builder.dma(tiles, batch)
        return
    # The run time wants the destination's contiguous dimension last.
    view = tiles.owner
    assert isinstance(view, ops.StridedOp)
    order = (*range(1, len(view.sizes)), 0)
    sizes, strides = ([values[axis] for axis in order] for values in (view.sizes, view.strides))
    turned = builder.after(loop).strided(view.source, view.offset, sizes, strides)
    builder.dma(batch, turned, permutation=Integers(order))
