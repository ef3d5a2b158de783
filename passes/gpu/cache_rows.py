from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import le
from choreo_dialect.algebra.poly import ZERO, Atom, Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import WARP, Level
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.provenance import view_name
from choreo_dialect.traversal import ancestor_in, ancestors, find, is_defined_in
from choreo_dialect.types import INDEX, element_type, size_in_bytes

from ..analysis.accesses import accesses_of
from ..analysis.alias import touching
from ..analysis.cache import flow_of
from ..analysis.cost import guess
from ..analysis.coverage import extent_counted
from ..analysis.flow import Flow
from ..analysis.loop_dependence import is_computation
from ..analysis.strides import Element, address, elements
from ..base import FunctionPass
from ..context import tuning
from .plain import is_buffer, is_known_before, plain_kernels, redirect
from .teams import block_of, is_team_code


class Row(NamedTuple):
    """`length` neighbouring elements of a global buffer."""

    base: SSAValue
    start: Poly
    length: Poly


class Cached(NamedTuple):
    """The accesses, each with its index in the row, are in the loops from `first` to `last`."""

    row: Row
    accesses: list[tuple[Element, Poly]]
    first: Operation
    last: Operation
    is_loaded: bool


class GpuCacheRows(FunctionPass):
    """Keep a row in shared memory while several loops of a team sweep over it.

    It then crosses the memory bus once in each direction. A row whose length only the arguments
    tell is used where it lies if it turns out too long.
    """

    name = "choreo-gpu-cache-rows"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        sweeps: dict[Block, list[ops.ForOp]] = {}
        for loop in (op for kernel in plain_kernels(function) for op in find(kernel, ops.ForOp)):
            if loop.parent and is_team_code(loop):
                sweeps.setdefault(loop.parent, []).append(loop)
        plans = [
            (cached, len(rows))
            for loops in sweeps.values()
            if len(loops) > 1
            for rows in [list(_reused_rows(flow_of(function), loops))]
            for cached in rows
        ]
        builder, taken = Builder(function), set[Operation]()
        for cached, rivals in plans:
            room = _room(cached) // rivals
            accesses = {access for access, _ in cached.accesses}
            if cached.row.length.interval[0] <= room and taken.isdisjoint(accesses):
                taken |= accesses
                message = f"its row of {view_name(cached.row.base)} is kept in shared memory"
                if cached.row.length.interval[1] > room:
                    message += f", up to {room} elements"
                self.remark(diagnostics, cached.first, message)
                _cache(cached, room, builder)


def _room(cached: Cached) -> int:
    """How many elements a team may keep."""
    teams = tuning().usual_threads // WARP if level_at(cached.first) is Level.GROUP else 1
    return (
        tuning().cached_row_bytes // max(teams, 1) // size_in_bytes(element_type(cached.row.base))
    )


def _swept(flow: Flow, access: Element, loop: ops.ForOp) -> tuple[Row, Poly] | None:
    """The row that the access runs over, once in each run of `loop`, and its index there."""
    base, kernel = flow.layout(access.view).base, block_of(loop)
    if is_defined_in(base, kernel) or not is_buffer(base):
        return None
    loops = flow.points[access].loops[len(flow.points[loop].loops) :]
    counters = [counter for each in loops for counter in each.counters]
    zeros: dict[Atom, Poly] = {counter.symbol: ZERO for counter in counters}
    start = address(flow, access).substitute(zeros)
    index = address(flow, access) - start
    length = extent_counted(index, counters)
    if length is None or counters or not is_known_before(flow, kernel, length):
        return None
    is_worthwhile = flow.varies([start], kernel) and guess(length) >= tuning().shortest_row
    return (Row(base, start, length), index) if is_worthwhile and length.interval[0] > 0 else None


def _reused_rows(flow: Flow, loops: list[ops.ForOp]) -> Iterator[Cached]:
    found: dict[Row, list[tuple[Element, Poly]]] = {}
    for loop in loops:
        for access in elements(loop):
            if swept := _swept(flow, access, loop):
                found.setdefault(swept[0], []).append((access, swept[1]))
    block = loops[0].parent
    assert block is not None
    for row, accesses in found.items():
        own = [access for access, _ in accesses]
        first, last = ancestor_in(block, own[0]), ancestor_in(block, own[-1])
        assert first and last
        span = flow.structure.between(first, last)
        if first is last or not is_known_before(flow, first, row.start):
            continue
        stores = [op for op in own if isinstance(op, ops.StoreOp)]
        others = (a for a in accesses_of(span) if a.op not in own and (stores or a.writes))
        certain = [op for op in own if _is_unconditional(op, block)]
        if (
            all(map(is_computation, span))
            and any(op in certain for op in stores or own)
            and not touching(flow, row.base, others, first)
        ):
            # Within one nest, a load may reach an element before the store does.
            loads_first = any(op not in stores and ancestor_in(block, op) is first for op in own)
            is_overwritten = own[0] in certain and not loads_first
            yield Cached(row, accesses, first, last, not is_overwritten)


def _is_unconditional(access: Element, block: Block) -> bool:
    inside = (op for op in ancestors(access) if ancestor_in(block, op))
    return not any(isinstance(op, ops.BranchOp) for op in inside)


def _cache(cached: Cached, room: int, builder: Builder) -> None:
    (base, start, length), make = cached.row, Materializer(builder.before(cached.first))
    count, one = make.value(length), builder.index(1)
    fits = make.condition(le(length, room))
    size = builder.choose(fits, builder.binary("min", count, builder.index(room)), one)
    buffer = builder.alloc(element_type(base), [size], "shared")
    buffer.name_hint = f"{base.name_hint or 'the'}_row"
    in_place = builder.strided(base, make.value(start), [count], [one])
    chosen = kept = builder.strided(buffer, builder.index(0), [count], [one])
    if ops.constant_of(fits) is None:
        chosen = builder.value(ops.SelectOp, (builder.cast(fits, INDEX), in_place, kept), kept.type)
    if cached.is_loaded:
        builder.at_end(builder.branch(fits).then.block).dma(in_place, kept)
    if any(isinstance(access, ops.StoreOp) for access, _ in cached.accesses):
        builder.at_end(builder.after(cached.last).branch(fits).then.block).dma(kept, in_place)
    for access, index in cached.accesses:
        redirect(access, chosen, Materializer(builder.before(access)).value(index))
