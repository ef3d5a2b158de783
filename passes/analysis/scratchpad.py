"""How much `local` and `shared` memory is live at once, as the program is written."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial, reduce
from heapq import heappop, heappush
from math import inf
from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import maximum
from choreo_dialect.algebra.poly import ZERO, Poly
from choreo_dialect.levels import Level
from choreo_dialect.ops.parallel import levels_around
from choreo_dialect.types import element_type, size_in_bytes

from .coverage import writes_each_once
from .flow import Flow
from .future_pools import needed_by
from .liveness import Lifetime, lifetimes
from .roles import inner_regions


class Buffer(NamedTuple):
    op: ops.AllocOp
    bytes: Poly
    lifetime: Lifetime


class Peak(NamedTuple):
    """Buffers that are live together, and their sum."""

    bytes: Poly
    buffers: list[Buffer]


def storage_of(op: ops.AllocOp) -> str:
    """A `shared` buffer that is private to a thread counts as `local`."""
    storage = op.result.type.data.storage
    private = storage == "shared" and not op.per and levels_around(op) & Level.THREAD
    return "local" if private else storage


def scratch_buffers(flow: Flow, storage: str) -> list[Buffer]:
    """The futures of a pool have one buffer each, whichever DMAs fill them."""
    buffers: dict[object, Buffer] = {}
    pool_of = {c.destination: pool for pool in flow.aliases.pools.values() for c in pool.copies}
    for op, lifetime in lifetimes(flow.structure, partial(writes_each_once, flow)).items():
        if not op.sizes or storage_of(op) != storage:
            continue
        size = flow.layout(op.result).count * size_in_bytes(element_type(op.result))
        pool = pool_of.get(op.result) if op.owned else None
        buffer = Buffer(op, size * len(pool.futures) if pool else size, lifetime)
        if other := buffers.get(pool or op):
            both = Lifetime(
                min(other.lifetime.first, lifetime.first), max(other.lifetime.last, lifetime.last)
            )
            buffer = Buffer(other.op, maximum(other.bytes, buffer.bytes), both)
        buffers[pool or op] = buffer
    return sorted(buffers.values(), key=lambda buffer: buffer.lifetime)


def is_for_tensor_cores(buffer: ops.AllocOp) -> bool:
    """Whether a `tma` or a warpgroup's product uses it, so that it cannot leave the chip."""

    def needs_chip(op: Operation) -> bool:
        group = next(iter(inner_regions(op)), None) if isinstance(op, ops.GroupOp) else None
        return bool(op.tma if isinstance(op, ops.DmaOp) else group and group.warpgroup)

    return any(map(needs_chip, needed_by(buffer.result)))


def candidates(
    flow: Flow, storage: str, counts: Callable[[ops.AllocOp], bool] = lambda _: True
) -> list[Peak]:
    """The largest set of live buffers for each way of depending on run-time sizes."""
    buffers = [buffer for buffer in scratch_buffers(flow, storage) if counts(buffer.op)]
    largest: dict[Poly, tuple[Poly, int]] = {}
    live: list[tuple[int, int]] = []
    total = ZERO
    for number, buffer in enumerate(buffers):
        heappush(live, (buffer.lifetime.last, number))
        total += buffer.bytes
        following = buffers[number + 1].lifetime.first if number + 1 < len(buffers) else inf
        if live[0][0] < following:  # the sum is about to fall
            known = largest.get(total - total.offset)
            if known is None or known[0].offset < total.offset:
                largest[total - total.offset] = total, buffer.lifetime.first
        while live and live[0][0] < following:
            total -= buffers[heappop(live)[1]].bytes
    return [
        Peak(total, [b for b in buffers if b.lifetime.overlaps(Lifetime(now, now))])
        for total, now in largest.values()
    ]


def peak(flow: Flow, storage: str) -> Peak | None:
    """With run-time sizes, the buffers are those of the set that can be largest."""
    sets = candidates(flow, storage)
    if not sets:
        return None
    largest = max(sets, key=lambda each: each.bytes.interval[1])
    return largest._replace(bytes=reduce(maximum, (each.bytes for each in sets[:8]), largest.bytes))
