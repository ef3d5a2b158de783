"""How many memory transactions a warp needs, if its lanes take neighbouring values of a counter."""

from collections.abc import Iterable
from math import prod

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.poly import ZERO, Poly
from choreo_dialect.effects import Access
from choreo_dialect.traversal import is_defined_in

from ..analysis.accesses import accesses_of
from ..analysis.cost import guess
from ..analysis.flow import Flow
from ..analysis.paths import Counter

SCATTERED = 8.0
"""The cost when each lane touches its own sector, which holds eight words."""
_BROADCAST = 0.25
_STORE_WEIGHT = 1.5
"""A cache serves scattered loads better than scattered stores."""


def shared_accesses(flow: Flow, scope: Operation) -> list[Access]:
    """The accesses inside `scope` to buffers that are declared outside it."""
    return [
        access
        for access in accesses_of(flow.structure.inside(scope))
        if flow.layout(flow.layout(access.view).base).sizes
        and not all(is_defined_in(root, scope) for root in flow.aliases.roots(access.view))
    ]


def stride_of(flow: Flow, access: Access, counter: Counter) -> Poly | None:
    """The stride of `access` per step of `counter`, or None if it varies.

    A value loaded inside the counter's loop is assumed to vary, unless its address is invariant.
    """
    layout = flow.layout(access.view)
    place = layout.start if access.indices is None else layout.address(flow.polys(access.indices))
    slope, rest = place.split(counter.symbol) or (place, ZERO)
    return None if _follows(flow, (slope, rest), counter) else slope * counter.step


def _follows(flow: Flow, polys: Iterable[Poly], counter: Counter) -> bool:
    start = flow.structure.definition(counter.symbol)
    for symbol in (symbol for poly in polys for symbol in poly.symbols):
        if symbol is counter.symbol:
            return True
        if symbol in flow.counters or flow.structure.definition(symbol) < start:
            continue
        load = getattr(symbol.origin, "owner", None)
        if not (isinstance(load, ops.LoadOp) and load.indices):
            return True
        if stride_of(flow, load.accesses()[0], counter) != 0:
            return True
    return False


def spacing(flow: Flow, access: Access, counter: Counter) -> float:
    """The sectors that the access touches, as a multiple of those of a contiguous one."""
    stride = stride_of(flow, access, counter)
    run = 1 if access.indices is not None else flow.layout(access.view).run.constant
    if stride is None or stride.constant is None or run is None:
        return SCATTERED
    return min(abs(stride.constant) / max(run, 1), SCATTERED) or _BROADCAST


def frequency(flow: Flow, access: Access, scope: Operation) -> float:
    """About how often one run of the body of `scope` makes the access."""
    loops = flow.points[access.op].loops[len(flow.points[scope].loops) + 1 :]
    counters = (counter for loop in loops for counter in loop.counters if counter.end is not None)
    return prod(guess(counter.trips) for counter in counters)


def best_for_lanes(flow: Flow, scope: Operation, counters: Iterable[Counter]) -> Counter:
    """The counter along which the accesses in `scope` coalesce best; the last one on a tie."""
    weights = [
        (access, frequency(flow, access, scope) * (_STORE_WEIGHT if access.writes else 1))
        for access in shared_accesses(flow, scope)
    ]

    def traffic(counter: Counter) -> float:
        return sum(weight * spacing(flow, access, counter) for access, weight in weights)

    return min(reversed(list(counters)), key=traffic)
