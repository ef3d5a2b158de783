from collections.abc import Iterator
from math import prod

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics, Location, Note, seen_from, uses_of
from choreo_dialect.effects import accesses
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import ancestors, find, walk

from ..analysis.alias import arguments_may_overlap
from ..analysis.cache import flow_of
from ..analysis.cost import Cost, guess, guessed_trips
from ..analysis.flow import Flow
from ..analysis.loop_dependence import carried_dependence, only_touches_memory
from ..analysis.nests import Nest
from ..analysis.obstacles import obstacle_to_vectors
from ..analysis.strides import innermost_loops
from ..base import FunctionPass
from ..context import current_target, tuning
from .cores import MANY_CORES

_VECTORS = {
    (True, False): ", in vectors",
    (True, True): ", partly in vectors",
    (False, True): ", without vectors",
    (False, False): "",
}
"""By whether some statements are in vectors, and whether some are not."""
_ROUTINE = ("choreo-hoist-invariants", "choreo-scalarize-tiles", "choreo-speculate-loads")
"""Passes whose work any compiler would be expected to do."""
_MINOR_SHARE = 16
"""A statement that runs this many times less often than its nest's busiest is not worth a note."""


class ReportLoops(FunctionPass):
    """With `--remarks`, say once for each loop nest how it will run. The IR stays as it is.

    The remark takes in those of the passes that have tuned the nest. A note points at each busy
    statement that is left without vectors, and says what stands in the way.
    """

    name = "choreo-report-loops"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not diagnostics.wants_remarks:
            return
        flow, tunings = flow_of(function), current_target().tunings
        passes = [f"choreo-{name}" for name in tunings[tunings.index("flatten-indices") :]]
        for first, last, nests in _source_nests(function):
            earlier = diagnostics.take_remarks(passes, first, last)
            obstacles, has_vectors = _obstacles(flow, nests)
            lanes = _VECTORS[has_vectors, bool(obstacles)]
            declined = [each for each in earlier if each.message.startswith("not ")]
            done = dict.fromkeys(
                each.message
                for each in earlier
                if each not in declined and each.code not in _ROUTINE
            )
            notes = [Note(at, f"not in vectors: {why}") for at, why in obstacles.items()]
            notes += [Note(each.location, each.message) for each in declined if obstacles]
            cores, reason = _cores(flow, nests)
            notes += [Note(first, f"not on more cores: {reason}")] if reason else []
            message = f"this nest can use {cores}{lanes}" + ": " * bool(done) + "; ".join(done)
            diagnostics.remark(first, self.name, message, notes)


def _source_nests(function: ops.FuncOp) -> Iterator[tuple[Location, Location, list[Nest]]]:
    """The outermost loops and regions, grouped by the lines of source that they come from."""
    spans: list[tuple[Location, Location, Nest]] = []
    for op in find(function, (ops.ForOp, ops.ParallelOp)):
        if not any(isinstance(o, Nest) for o in ancestors(op)) and not arguments_may_overlap(op):
            inside = (location_of(o) for o in walk(op) if not isinstance(o, ops.PureOp))
            places = [place for at in inside if (place := seen_from(location_of(op), at))]
            places = [at for at in places if at != location_of(function)] or places
            spans.append((min(places), max(places), op))
    spans.sort(key=lambda span: (uses_of(span[0]), span[0]))
    while spans:
        first, last, op = spans.pop(0)
        nests = [op]
        while spans and uses_of(spans[0][0]) == uses_of(first) and spans[0][0][:2] <= last[:2]:
            _, end, op = spans.pop(0)
            last = max(last, end)
            nests.append(op)
        yield first, last, nests


def _runs(flow: Flow, op: Operation) -> float:
    counters = (c for loop in flow.points[op].loops for c in loop.counters if c.end is not None)
    return prod(guess(counter.trips) for counter in counters)


def _obstacles(flow: Flow, nests: list[Nest]) -> tuple[dict[Location, str], bool]:
    """By statement, and whether any is in vectors.

    Borders and leftovers are copies of a statement, so it is judged by its best copy.
    """
    found: dict[Location, tuple[float, str]] = {}
    in_vectors: dict[Location, float] = {}
    for body, reason in (each for nest in nests for each in _innermost_bodies(flow, nest)):
        statements = find(body, (ops.StoreOp, ops.CallOp, ops.AtomicOp))
        runs = max((_runs(flow, op) for op in statements), default=0)
        if not reason:
            for at in map(location_of, statements):
                in_vectors[at] = max(runs, in_vectors.get(at, 0))
        elif statements:
            found[location_of(statements[-1])] = runs, reason
    busiest = max([*in_vectors.values(), *(runs for runs, _ in found.values())], default=0)
    left = {
        at: why
        for at, (runs, why) in found.items()
        if at not in in_vectors and runs * _MINOR_SHARE > busiest
    }
    return dict(sorted(left.items())), bool(in_vectors)


def _innermost_bodies(flow: Flow, nest: Nest) -> Iterator[tuple[Operation, str | None]]:
    """Those that work on elements, each with its obstacle. Copies look after their own speed."""
    for loop in innermost_loops(nest):
        if not find(loop, (ops.DmaOp, ops.RowOp, ops.MmaOp, ops.ParallelOp)) and not _passes_tiles(
            loop
        ):
            is_short = guessed_trips(flow, loop) < tuning().fewest_lanes // 2
            yield (
                loop,
                obstacle_to_vectors(flow, loop) or ("the loop is too short" if is_short else None),
            )


def _passes_tiles(loop: ops.ForOp) -> bool:
    return any(accesses(call) for call in find(loop, ops.CallOp))


def _cores(flow: Flow, nests: list[Nest]) -> tuple[str, str | None]:
    """How many the nest can use, and why not more if it has the work for them."""
    regions = [region for nest in nests for region in find(nest, ops.ParallelOp)]
    most = max((_instances(flow, region) for region in regions), default=1)
    if most >= MANY_CORES:
        return "all cores", None
    cores = f"up to {most:.0f} cores" if most > 1 else "only one core"
    loop = next((loop for nest in nests for loop in find(nest, ops.ForOp)), None)
    if loop is None or Cost(flow).most(loop) < tuning().least_spread_work:
        return cores, None
    reason = carried_dependence(flow, loop, allowed=only_touches_memory)
    return cores, reason and f"{reason}; use `parallel` where iterations are independent"


def _instances(flow: Flow, region: ops.ParallelOp) -> float:
    regions = (op for op in (region, *ancestors(region)) if isinstance(op, ops.ParallelOp))
    return prod(flow.poly(count).interval[1] for op in regions for count in op.counts)
