"""Finding pairs of accesses by two instances of a region that may touch one element."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from itertools import combinations_with_replacement
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.extremes import trend
from choreo_dialect.algebra.formula import TRUE, Formula, all_of, any_of, conjuncts, le, ne
from choreo_dialect.algebra.poly import ZERO, Atom, Poly, symbols_of
from choreo_dialect.algebra.prover import impossible, related
from choreo_dialect.traversal import users

from .dependence import Dependence
from .effects import Access, Kind, accesses
from .footprints import Footprint, footprints
from .ordering import Ordering
from .values import ValueFlow

_MOST_PAIRS = 300
_MOST_HULLS = 6

Hull = tuple[tuple[Poly, Poly] | None, ...]


class Touch(NamedTuple):
    """`at` is where the access takes effect, which for a copy in flight may be its wait."""

    access: Access
    at: Operation
    footprint: Footprint


class Conflict(NamedTuple):
    """Not ruled out: one instance makes `first` while another, named by `twins`, makes `second`."""

    first: Touch
    second: Touch
    condition: Formula | None
    """None if the search was cut short."""
    twins: dict[Atom, Poly]


class Races:
    def __init__(
        self,
        flow: ValueFlow,
        dependence: Dependence,
        region: ops.ParallelOp,
        *,
        with_calls: bool = False,
        ignored: Collection[Operation] = (),
    ) -> None:
        """The `ignored` barriers are taken not to be there."""
        self.flow, self.dependence, self.region = flow, dependence, region
        self.with_calls = with_calls
        self.ordering = Ordering(flow, dependence, region, ignored)
        self.loop = flow.loops[region]
        self.own = frozenset(counter.symbol for counter in self.loop.counters)
        self.cleared = 0
        """How many written buffers have been shown to have no race."""

    def conflicts(self) -> Iterator[Conflict]:
        if all(counter.end == 1 for counter in self.loop.counters):
            return
        for root, found in self._shared_accesses().items():
            if not any(access.writes for access, _ in found):
                continue
            touches = [
                Touch(a, at, f) for a, at in found for f in self._footprints(a) if f.root is root
            ]
            clear = True
            for conflict in () if self._is_partitioned(touches) else self._pairs(touches):
                clear = False
                yield conflict
            self.cleared += clear

    def _footprints(self, access: Access) -> list[Footprint]:
        if isinstance(access.view.owner, ops.FutureOp):
            return [Footprint(access.view, TRUE, ZERO, (), (), (), True)]
        return footprints(self.flow, access)

    def _shared_accesses(self) -> dict[SSAValue, list[tuple[Access, Operation]]]:
        flow, level = self.flow, self.ordering.level
        found: dict[SSAValue, list[tuple[Access, Operation]]] = {}
        for op in flow.structure.inside(self.region):
            made = [a for a in accesses(op) if a.is_certain or self.with_calls]
            if isinstance(op, ops.RotateOp | ops.DmaOp):
                assigned = (
                    op.futures if isinstance(op, ops.RotateOp) else [op.future] if op.future else []
                )
                made += [Access(op, Kind.WRITE, future) for future in assigned]
            if not made or self._is_collective(op):
                continue
            for at in (op, *self._waits_past_barriers(op)):
                for access in made:
                    for root in flow.aliases.roots(access.view):
                        if not self.dependence.owners(root) & level:
                            found.setdefault(root, []).append((access, at))
        return found

    def _is_collective(self, op: Operation) -> bool:
        once = op.parent_op()
        return isinstance(once, ops.OnceOp) and self.ordering.is_shared_by(once.per.data)

    def _waits_past_barriers(self, op: Operation) -> list[Operation]:
        """A copy that is in flight across a barrier is also unordered with what follows it."""
        if not (
            self.ordering.barriers and isinstance(op, ops.DmaOp) and op.asynchronous and op.future
        ):
            return []
        pool, position = self.flow.aliases.pools[op.future], self.flow.structure.position
        waits = (u for u in users(op.future) if isinstance(u, ops.WaitOp) and u.parent is op.parent)
        return [
            w
            for w in waits
            if len(pool.futures) == len(pool.copies) == 1 and position[w] > position[op]
        ]

    # The quick way: each instance stays in a box of its own

    def _is_partitioned(self, touches: list[Touch]) -> bool:
        if (
            len({touch.footprint.space for touch in touches}) != 1
            or touches[0].footprint.space is None
        ):
            return False
        hulls = list(
            dict.fromkeys(tuple(map(self._extremes, t.footprint.coordinates)) for t in touches)
        )
        if len(hulls) > _MOST_HULLS:
            return False
        twins = self.flow.twins(self.own)
        facts = [self.loop.range, self.loop.range.substitute(twins), self._distinct(twins)]
        for a, b in combinations_with_replacement(hulls, 2):
            spans = ((x, y) for x, y in zip(a, b, strict=True) if x and y)
            meet = all_of(
                le(x[0], y[1].substitute(twins)) & le(y[0].substitute(twins), x[1])
                for x, y in spans
            )
            if not impossible([meet, *facts, *self._background(meet)]):
                return False
        return True

    def _extremes(self, coordinate: Poly) -> tuple[Poly, Poly] | None:
        """The least and the greatest value in one instance, if it tells instances apart."""
        if self.own.isdisjoint(coordinate.symbols):
            return None
        ends: list[Poly] = []
        for direction in (-1, 1):
            poly = coordinate
            while inner := [
                s for s in poly.symbols - self.own if self.flow.structure.is_inside(s, self.region)
            ]:
                symbol = max(inner, key=self.flow.structure.definition)
                counter, slope = (
                    self.flow.counters.get(symbol),
                    trend(poly, symbol, lambda goal: goal is TRUE),
                )
                if counter is None or counter.end is None or slope is None:
                    return None
                poly = poly.substitute(
                    {symbol: counter.end - 1 if slope == direction else counter.low}
                )
            ends.append(poly)
        return ends[0], ends[1]

    # The thorough way

    def _distinct(self, twins: dict[Atom, Poly]) -> Formula:
        return any_of(ne(c.symbol.poly, twins[c.symbol]) for c in self.loop.counters)

    def _background(self, about: Formula) -> list[Formula]:
        return self.flow.facts(self.flow.points[self.region], about.symbols)

    def _path(self, touch: Touch) -> Formula:
        """What holds inside the region at the access, checked conditions included."""
        point, outside = self.flow.points[touch.at], self.flow.points[self.region]
        facts = self.flow.facts(
            point._replace(loops=point.loops[len(outside.loops) :]), touch.footprint.symbols
        )
        return all_of(facts)

    def _pairs(self, touches: list[Touch]) -> Iterator[Conflict]:
        budget = _MOST_PAIRS
        writes = [touch for touch in touches if touch.access.writes]
        position = self.flow.structure.position
        for number, write in enumerate(writes):
            for other in (*writes[number:], *(t for t in touches if not t.access.writes)):
                if write.access.kind is other.access.kind is Kind.ATOMIC:
                    continue
                first, second = sorted((write, other), key=lambda touch: position[touch.at])
                budget -= 1
                if budget < 0:
                    yield Conflict(first, second, None, {})
                    return
                yield from self._unordered(first, second)

    def _unordered(self, first: Touch, second: Touch) -> Iterator[Conflict]:
        flow, ordering = self.flow, self.ordering
        for meeting in ordering.meetings(first.at, second.at):
            other_path = self._path(second) & meeting.second
            complete = flow.pinned(flow.sufficient(flow.points[second.at]) or ())
            counters = [
                c.symbol.poly for loop in flow.points[second.at].loops for c in loop.counters
            ]
            symbols = second.footprint.symbols | symbols_of([other_path, *complete, *counters])
            symbols |= symbols_of(flow.pins[s] for s in symbols if s in flow.pins)
            twins = ordering.twins(symbols, second.at, meeting.shared)
            meet = first.footprint.meets(second.footprint.substitute(twins))
            when = (
                meeting.first
                & meeting.second.substitute(twins)
                & ordering.iterations(meeting, twins)
            )
            condition = meet & self._distinct(twins) & when
            facts = [*conjuncts(self._path(first)), *conjuncts(other_path.substitute(twins))]
            if not impossible([condition, *related(facts, condition.symbols)]):
                yield Conflict(first, second, condition, twins)
