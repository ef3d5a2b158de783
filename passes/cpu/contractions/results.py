"""Where sums come from and where they go: a constant before them, and copies after them."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.layout import Layout, Polys
from choreo_dialect.traversal import users

from ...analysis.accesses import accesses_of
from ...analysis.structure import statement_of
from .nest import Nest, Sweep, coordinates_of, has_own_future, inequalities, spans_threads_of
from .operands import overhangs, require_strides
from .space import Space, used_by
from .updates import Update


class Place(NamedTuple):
    """An element of `buffer`. Unless it `is_indexed`, its one coordinate is its offset."""

    buffer: SSAValue
    offset: Poly
    coordinates: Polys
    is_indexed: bool

    @staticmethod
    def of(layout: Layout, indices: Polys) -> Place:
        offset, coordinates = layout.address(indices), coordinates_of(layout, indices)
        is_indexed = coordinates is not None
        return Place(layout.base, offset, coordinates if is_indexed else (offset,), is_indexed)

    def changed(self, change: Callable[[Poly], Poly]) -> Place:
        coordinates = tuple(map(change, self.coordinates))
        return self._replace(offset=change(self.offset), coordinates=coordinates)


class Delivery(NamedTuple):
    """`write` puts each sum at `place`, unless a limit is negative."""

    write: Operation
    place: Place
    limits: list[Poly]


def place_of(nest: Nest, op: ops.ElementOp) -> Place:
    return Place.of(nest.flow.layout(op.view), nest.flow.polys(op.indices))


def constant_start(
    nest: Nest, update: Update, summing: Operation
) -> ops.StoreOp | ops.FillOp | None:
    """The op that sets the sums to a constant, each time before `summing` runs."""
    earlier = [a.op for a in nest.accesses_to(update.store.view) if nest.precedes(a.op, summing)]
    op = earlier[-1] if earlier else None
    if not isinstance(op, ops.StoreOp | ops.FillOp) or ops.constant_of(op.value) is None:
        return None
    statement = nest.statement_beside(op, summing)
    if nest.loops(statement) != nest.loops(summing) or not nest.dominates(statement, summing):
        return None
    own = nest.flow.layout(update.store.view).base
    if nest.own_guards(op, summing) or nest.flow.layout(op.view).base is not own:
        return None
    if isinstance(op, ops.FillOp):
        return op if nest.loops(op) == nest.loops(summing) and nest.is_whole(op.view) else None
    is_same = statement is op and place_of(nest, op) == place_of(nest, update.store)
    return op if is_same or (statement is not op and _sweep_alone(nest, op, summing)) else None


def fresh_fill(nest: Nest, buffer: SSAValue) -> ops.FillOp | None:
    """The fill of a buffer's declaration, if nothing else touches it before the nest."""
    alloc = buffer.owner
    if not isinstance(alloc, ops.AllocOp) or alloc.per or alloc.parent is not nest.root.parent:
        return None
    between = nest.structure.between(alloc, nest.root)[: -len(nest.program)]
    earlier = [access.op for access in nest.accesses_to(buffer, accesses_of(between))]
    fill = earlier[0] if len(earlier) == 1 else None
    if (
        not isinstance(fill, ops.FillOp)
        or fill.view is not buffer
        or fill.parent is not alloc.parent
    ):
        return None
    return fill if ops.constant_of(fill.value) is not None else None


def _sweep_alone(nest: Nest, op: ops.ElementOp, other: Operation) -> Sweep | None:
    """As `Nest.sweep`, but only with loops that do not hold `other`."""
    sweep = nest.sweep(op, other)
    shared = (counter.symbol for loop in nest.loops(other) for counter in loop.counters)
    return sweep if sweep and sweep.counters and sweep.counters.isdisjoint(shared) else None


def delivery(
    space: Space, update: Update, summing: Operation, start: ops.StoreOp | ops.FillOp
) -> Delivery | None:
    """The write by which the sums leave the nest, if they are only copied on their way."""
    nest = space.nest
    place, writers = place_of(nest, update.store), {start, update.old, update.store}
    writer: Operation = start
    sets_one = isinstance(start, ops.StoreOp) and place_of(nest, start) == place
    limits = earlier = inequalities(nest.guards(start))
    while True:
        others = [access for access in nest.accesses_to(place.buffer) if access.op not in writers]
        if not nest.owns(place.buffer):
            wanted = set(map(space.rewritten, limits))
            is_alone = not others and wanted.issuperset(map(space.rewritten, earlier))
            is_complete = writer is not start or sets_one
            return Delivery(writer, place, limits) if is_alone and is_complete else None
        readers = [access.op for access in others if not access.writes]
        if len(readers) != 1 or not place.is_indexed:
            return None
        # No other write may come between a sum and its copy, as one in the same loops could.
        writing = nest.statement_beside(writer, readers[0])
        if not all(nest.precedes(access.op, writing) for access in others if access.writes):
            return None
        if not sets_one and writer is start and nest.structure.contains(writing, summing):
            return None
        previous = summing if writer is start else writer
        if (step := _next_copy(space, readers[0], place, previous)) is None:
            return None
        earlier = [*earlier, *limits]
        writer, place, limits = step
        writers = {writer}


def _next_copy(space: Space, reader: Operation, place: Place, after: Operation) -> Delivery | None:
    nest, flow = space.nest, space.nest.flow
    if not nest.precedes(after, reader):
        return None
    if isinstance(reader, ops.DmaOp):
        if reader.amounts or reader.zfill or not has_own_future(reader):
            return None
        if not nest.is_whole(reader.source):
            return None
        if not (
            _is_filled(space, place, reader) and set(nest.loops(reader)) <= set(nest.loops(after))
        ):
            return None
        require_strides(nest, reader, reader.destination)
        destination = flow.layout(reader.destination)
        at = tuple(place.coordinates[axis] for axis in reader.order)
        limits = [*nest.guards(reader), *overhangs(nest, reader, destination, at)]
        return Delivery(reader, Place.of(destination, at), inequalities(limits))
    if not isinstance(reader, ops.LoadOp) or not reader.result.has_one_use():
        return None
    (store,) = users(reader.result)
    if not isinstance(store, ops.StoreOp) or store.value is not reader.result:
        return None
    if nest.loops(store) != nest.loops(reader):
        return None
    target, limits = place_of(nest, store), inequalities(nest.guards(store))
    if nest.loops(reader) == nest.loops(after) and place_of(nest, reader) == place:
        return Delivery(store, target, limits)
    sweep = _sweep_alone(nest, reader, after)
    if not (sweep and _is_filled(space, place, reader)):
        return None
    moved = sweep.at(place.coordinates)
    return Delivery(store, target.changed(moved), list(map(moved, limits)))


def _is_filled(space: Space, place: Place, reader: Operation) -> bool:
    """Whether the sums are all of the buffer by the time that `reader` runs."""
    nest = space.nest
    coordinates = place.changed(space.linear).coordinates
    axes = used_by(coordinates, space.axes)
    unfinished = (axis.loop for axis in axes if nest.structure.contains(axis.loop, reader))
    if not all(spans_threads_of(statement_of(reader), loop) for loop in unfinished):
        return False
    return space.spans(coordinates, axes, nest.flow.layout(place.buffer).sizes, exactly=True)
