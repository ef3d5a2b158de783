"""Packs buffers into one arena, so that buffers with overlapping live ranges do not overlap."""

from collections.abc import Callable, Iterable, Iterator, Mapping
from random import Random
from typing import TypeVar

from ..analysis.liveness import Lifetime

Buffer = TypeVar("Buffer")
Needs = Mapping[Buffer, tuple[int, Lifetime]]
"""The bytes and the lifetime of each buffer."""

_MOST_REORDERED = 64
_SORTED_ORDERS = 3
_SHUFFLES = 300


def extent_of(buffers: Needs[Buffer], offsets: Mapping[Buffer, int]) -> int:
    return max((offsets[buffer] + size for buffer, (size, _) in buffers.items()), default=0)


def pack(
    buffers: Needs[Buffer], alignment: Callable[[Buffer], int], capacity: int | None = None
) -> dict[Buffer, int]:
    """First fit, in the best of several orders. More are tried if `capacity` is exceeded."""
    best = _in_order_of_birth(buffers, alignment)
    if len(buffers) > _MOST_REORDERED:
        return best
    peak = max(
        (
            sum(size for size, span in buffers.values() if span.first <= now.first <= span.last)
            for _, now in buffers.values()
        ),
        default=0,
    )
    for number, order in enumerate(_orders(buffers, alignment)):
        extent = extent_of(buffers, best)
        is_hopeful = capacity is not None and peak <= capacity < extent
        if extent <= peak or (number >= _SORTED_ORDERS and not is_hopeful):
            break
        offsets: dict[Buffer, int] = {}
        for buffer in order:
            offsets[buffer] = _first_fit(buffers, buffer, offsets, offsets, alignment(buffer))
        best = offsets if extent_of(buffers, offsets) < extent else best
    return best


def _orders(buffers: Needs[Buffer], alignment: Callable[[Buffer], int]) -> Iterator[list[Buffer]]:
    def length(buffer: Buffer) -> int:
        return buffers[buffer][1].last - buffers[buffer][1].first

    yield sorted(buffers, key=lambda buffer: -buffers[buffer][0])
    yield sorted(buffers, key=lambda buffer: -length(buffer))
    yield sorted(buffers, key=lambda buffer: -alignment(buffer))
    random = Random(0)
    for _ in range(_SHUFFLES):
        yield random.sample(list(buffers), len(buffers))


def _in_order_of_birth(
    buffers: Needs[Buffer], alignment: Callable[[Buffer], int]
) -> dict[Buffer, int]:
    """First fit in order of first use. Only live buffers are compared, to keep the time linear."""
    offsets: dict[Buffer, int] = {}
    live: list[Buffer] = []
    for buffer, (_, lifetime) in sorted(buffers.items(), key=lambda item: item[1][1]):
        live = [other for other in live if buffers[other][1].last >= lifetime.first]
        offsets[buffer] = _first_fit(buffers, buffer, live, offsets, alignment(buffer))
        live.append(buffer)
    return offsets


def _first_fit(
    buffers: Needs[Buffer],
    buffer: Buffer,
    placed: Iterable[Buffer],
    offsets: Mapping[Buffer, int],
    alignment: int,
) -> int:
    (size, lifetime), offset = buffers[buffer], 0
    rivals = (other for other in placed if buffers[other][1].overlaps(lifetime))
    for start, end in sorted((offsets[o], offsets[o] + buffers[o][0]) for o in rivals):
        if offset + size <= start:
            break
        offset = max(offset, -(-end // alignment) * alignment)
    return offset
