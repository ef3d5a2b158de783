"""Buffers on the heap: a variable for the pointer and one for its room, grown on demand."""

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.ops.gpu import ReleaseOp, TakeOp
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import ancestor_in, ancestors, erase, find, is_defined_in, replace
from choreo_dialect.types import INDEX, PointerType, element_type, spanned

from ..common.teams import product_of
from .teams import dense_view


class Reserve(NamedTuple):
    """Host values: the elements that the launch sets aside, and whether they surely suffice."""

    elements: SSAValue
    suffices: SSAValue


def from_heap(op: ops.AllocOp, builder: Builder, reserve: Reserve | None = None) -> SSAValue:
    """What replaces a buffer that is taken when its declaration runs, unless `reserve` holds it."""
    home, (element, _, storage) = _outside_loops(op), spanned(op.result)
    builder.before(home, like=op)
    if reserve:
        planned = builder.alloc(element, [reserve.elements], storage)
        planned.name_hint = op.result.name_hint
        first = builder.address(
            dense_view(builder, planned, [reserve.elements]), [builder.index(0)]
        )
    else:
        first = builder.value(ops.NullOp, (), PointerType(element))
    pointer = builder.variable(first)
    room = builder.variable(reserve.elements if reserve else builder.index(0))
    pointer.name_hint, room.name_hint = op.result.name_hint, "room"
    for place in _ends_of_scope(home, builder):
        place.insert(ReleaseOp(place.load(pointer)))
    count = product_of(builder.before(op), op.sizes)
    grown = _grown(builder, pointer, room, [], count, reserve and reserve.suffices)
    return dense_view(builder, grown, op.sizes)


def lower_slots(op: ops.SlotsOp, reserves: list[ops.ReserveOp], builder: Builder) -> None:
    home = _outside_loops(op, op.count)
    builder.before(home, like=op)
    pointers, room = (
        dense_view(builder, builder.alloc(type, [op.count], "local"), [op.count])
        for type in (reserves[0].result.type, INDEX)
    )
    builder.add(ops.FillOp, (room, builder.index(0)))
    runs_once = not level_at(home) and not any(isinstance(p, ops.LOOPS) for p in ancestors(home))
    for place in () if runs_once else _ends_of_scope(home, builder):
        loop = place.loop(place.index(0), op.count)
        _release(place.at_end(loop.block), pointers, room, [loop.variable])
    for reserve in reserves:
        builder.before(reserve)
        replace(reserve, _grown(builder, pointers, room, [reserve.slot], reserve.count))
    erase(op)


def _outside_loops(op: Operation, *needed: SSAValue) -> Operation:
    """The outermost op around `op`, within its region, before which `needed` are defined."""
    for parent in ancestors(op):
        stops = isinstance(parent, ops.ParallelOp | ops.FuncOp)
        if stops or any(is_defined_in(value, parent) for value in needed):
            break
        op = parent
    return op


def _ends_of_scope(first: Operation, builder: Builder) -> Iterator[Builder]:
    """Moves the builder to each place where control leaves the block, from `first` on."""
    block, op = first.parent, first
    assert block is not None
    exits: list[Operation] = []
    while op:
        exits += (e for e in find(op, ops.ExitOp) if not ancestor_in(block, e.target))
        op = op.next_op
    last = block.last_op
    if isinstance(last, ops.ResultOp | ops.ReturnOp):
        exits.append(last)
    yield from map(builder.before, exits)
    if last not in exits:
        yield builder.at_end(block)


def _release(builder: Builder, pointer: SSAValue, room: SSAValue, at: list[SSAValue]) -> None:
    has_any = builder.compare("gt", builder.load(room, at), builder.index(0))
    with builder.inside(builder.branch(has_any).then.block):
        builder.insert(ReleaseOp(builder.load(pointer, at)))


def _grown(
    builder: Builder,
    pointer: SSAValue,
    room: SSAValue,
    at: list[SSAValue],
    count: SSAValue,
    never: SSAValue | None = None,
) -> SSAValue:
    """The pointer at some indices, made to have room for `count` elements."""
    is_short = builder.compare("lt", builder.load(room, at), count)
    with builder.inside(builder.branch(is_short).then.block):
        _release(builder, pointer, room, at)
        taken = builder.insert(TakeOp(count, element_type(pointer), never)).result
        builder.store(pointer, at, taken)
        builder.store(room, at, count)
    return builder.load(pointer, at)
