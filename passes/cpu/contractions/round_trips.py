"""Sums that are copied into a tile, added to and copied back are added to where they lie.

The loops around the two copies can then be part of the contraction.
"""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, le, lt
from choreo_dialect.builder import Builder
from choreo_dialect.effects import Effect, effects
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import move_to_end, replace, users

from ...analysis.accesses import accesses_of
from ...analysis.alias import touching
from ...analysis.flow import Flow
from .nest import has_own_future
from .rewrite import remove_write
from .updates import Update


class RoundTrip(NamedTuple):
    update: Update
    inward: ops.DmaOp
    outward: ops.DmaOp


def round_trip(flow: Flow, update: Update) -> RoundTrip | None:
    tile, structure = update.store.view, flow.structure
    alloc = tile.owner
    if not isinstance(alloc, ops.AllocOp) or alloc.per or alloc.owned:
        return None
    match sorted(users(tile), key=structure.position.__getitem__):
        case [ops.DmaOp() as inward, update.old, update.store, ops.DmaOp() as outward]:
            copies = inward, outward
        case _:
            return None
    if inward.destination is not tile or outward.source is not tile:
        return None
    if inward.parent is not outward.parent or isinstance(inward.source.owner, ops.SpanAsOp):
        return None
    home = flow.layout(inward.source)
    if not all(op.is_plain and has_own_future(op) for op in copies):
        return None
    if home.grid is None or home != flow.layout(outward.destination):
        return None
    between = structure.between(inward, outward)[1:-1]
    waits = (op for op in between if isinstance(op, ops.WaitOp))
    own_waits = {op for op in waits if op.future.owner in between or op.future is inward.future}
    if any(effects(op) & Effect.UNKNOWN for op in between if op not in own_waits):
        return None
    if touching(flow, inward.source, accesses_of(between), inward):
        return None
    return RoundTrip(update, inward, outward)


def add_in_place(trip: RoundTrip, flow: Flow, builder: Builder) -> None:
    """Past a ragged edge, the update is skipped."""
    (store, old, *_), inward, outward = trip
    home, tile = inward.source, store.view
    layout = flow.layout(home)
    axes = zip(flow.polys(store.indices), layout.sizes, layout.room, strict=True)
    edges = [
        lt(index, room) for index, size, room in axes if not flow.proves(inward, le(size, room))
    ]
    if edges:
        branch = builder.before(store).branch(Materializer(builder).condition(all_of(edges)))
        chain: list[Operation] = [old]
        while chain[-1] is not store:
            chain += users(chain[-1].results[0])
        for op in chain:
            move_to_end(op, branch.then.block)
    remove_write(inward)
    remove_write(outward)
    assert isinstance(tile.owner, ops.AllocOp)
    replace(tile.owner, home)
