"""Whether one statement writes the whole of a buffer."""

from xdsl.ir import Operation, SSAValue

from choreo_dialect.algebra.formula import TRUE
from choreo_dialect.algebra.poly import ONE, Poly
from choreo_dialect.effects import Access, Kind

from .flow import Flow
from .paths import Counter


def writes_each_once(flow: Flow, statement: Operation, write: Access, buffer: SSAValue) -> bool:
    """Whether `write`, inside `statement`, writes each element of `buffer` exactly once."""
    point, outside = flow.points[write.op], flow.points[statement]
    if write.kind is not Kind.WRITE or write.view is not buffer or write.limits:
        return False
    if point.guards_since(outside) is not TRUE or statement in flow.structure.exits:
        return False
    counters = [c for loop in point.loops[len(outside.loops) :] for c in loop.counters]
    pairs = zip(flow.polys(write.indices or ()), flow.layout(buffer).sizes, strict=False)
    covered = all(extent_counted(index, counters) == size for index, size in pairs)
    return covered and all(counter.end == 1 and counter.low == 0 for counter in counters)


def extent_counted(index: Poly, counters: list[Counter]) -> Poly | None:
    """`n` if `index` enumerates 0 to n - 1, as `a # b` does. Removes the counters it uses."""
    extent = ONE
    for _ in range(len(counters)):
        for counter in counters:
            parts = index.split(counter.symbol)
            if (
                parts
                and parts[0] == extent
                and counter.end
                and (counter.low, counter.step) == (0, 1)
            ):
                index, extent = parts[1], extent * counter.end
                counters.remove(counter)
                break
    return extent if index == 0 else None
