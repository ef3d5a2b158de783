"""Accesses by two instances of a region, or passes of an `apply`, that may touch one element."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from itertools import combinations, combinations_with_replacement
from math import gcd
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.extremes import trend
from choreo_dialect.algebra.formula import (
    FALSE,
    TRUE,
    Formula,
    Literal,
    all_of,
    any_of,
    conjuncts,
    eq,
    le,
    ne,
)
from choreo_dialect.algebra.poly import ZERO, Atom, Poly, Symbol, symbols_of
from choreo_dialect.algebra.prover import impossible, related
from choreo_dialect.effects import Access, Kind, accesses
from choreo_dialect.levels import Level
from choreo_dialect.ops.fragments import group_statement
from choreo_dialect.traversal import enclosing

from .footprints import Footprint, element_of, footprints
from .future_faults import follow_futures
from .future_lattice import Copy, State
from .future_pools import assigned_futures
from .ordering import Meeting, Ordering, team_of
from .roles import inner_regions
from .uniformity import Dependence, teams_around
from .values import ValueFlow
from .witness import Examples

_SPARE_PAIRS = 400
_PAIRS_FOR_A_TOUCH = 3
_MOST_HULLS = 6
_MOST_TEAMS = 3

Hull = tuple[tuple[Poly, Poly] | None, ...]


class Touch(NamedTuple):
    """`at` is where the access takes effect, which for a copy in flight may be its wait."""

    access: Access
    at: Operation
    footprint: Footprint
    happens: Formula = TRUE
    """Enough for the copy to be in flight up to that wait."""


class Conflict(NamedTuple):
    """Not ruled out: one instance makes `first` while another, named by `twins`, makes `second`."""

    first: Touch
    second: Touch
    condition: Formula | None
    """None if the search was cut short."""
    twins: dict[Atom, Poly]
    facts: Sequence[Formula] = ()


class Races:
    def __init__(
        self,
        flow: ValueFlow,
        dependence: Dependence,
        region: ops.ParallelOp | ops.ApplyOp,
        *,
        with_calls: bool = False,
        ignored: Collection[Operation] = (),
        is_exempt: Callable[[Access, Access], bool] = lambda a, b: False,
    ) -> None:
        """The `ignored` barriers are taken not to be there, nor are pairs that are exempt."""
        self.ignored, self.is_exempt = ignored, is_exempt
        self._orderings: dict[frozenset[Operation], Ordering] = {}
        self.flow, self.dependence, self.region = flow, dependence, region
        self.with_calls = with_calls
        self.ordering = Ordering(flow, dependence, region, ignored)
        self.examples = Examples(flow)
        barriers = (op for op in flow.structure.inside(region) if isinstance(op, ops.BarrierOp))
        shared = (op for op in barriers if self.ordering.is_shared_by(Level.named(op.per)))
        self.teams = list(dict.fromkeys(filter(None, (team_of(op, region) for op in shared))))
        """Those with barriers of their own."""
        self.loop = flow.loops[region]
        self.own = frozenset(counter.symbol for counter in self.loop.counters)
        groups = (flow.loops[r] for r in inner_regions(region) if r is not region and self.teams)
        self._groups = frozenset(counter.symbol for loop in groups for counter in loop.counters)
        """Two threads of one group cannot be in teams of different groups."""
        self.cleared = 0
        """How many written buffers have been shown to have no race."""

    def conflicts(self) -> Iterator[Conflict]:
        if all(counter.end == 1 for counter in self.loop.counters):
            return
        for touches in self._shared_touches():
            phases: dict[Operation | None, list[Touch]] = {}
            for touch in touches:
                phases.setdefault(self.ordering.phases.get(touch.at), []).append(touch)
            is_clear = True
            for phase in phases.values():
                if any(touch.access.writes for touch in phase) and not self._is_partitioned(phase):
                    for conflict in self._pairs(phase):
                        is_clear = False
                        yield conflict
            self.cleared += is_clear

    def _shared_touches(self) -> Iterator[list[Touch]]:
        """The touches of each buffer or future that the instances have in common and write."""
        flow = self.flow
        found: dict[SSAValue, list[Access]] = {}
        for op in flow.structure.inside(self.region):
            made = [a for a in accesses(op) if a.is_certain or self.with_calls]
            if isinstance(op, ops.RotateOp | ops.DmaOp):
                made += [Access(op, Kind.WRITE, future) for future in assigned_futures(op)]
            for access in made if made and self._party(op) is not self.region else ():
                for root in flow.aliases.roots(access.view):
                    if self._is_common(root):
                        found.setdefault(root, []).append(access)
        for root, made in found.items():
            if any(access.writes for access in made):
                touches = (touch for access in made for touch in self._touches(access))
                yield [touch for touch in touches if touch.footprint.root is root]

    def _is_common(self, root: SSAValue) -> bool:
        if isinstance(self.region, ops.ApplyOp):
            return not self.flow.structure.is_inside(root, self.region)
        return not self.dependence.owners(root) & self.ordering.level

    def _touches(self, access: Access) -> Iterator[Touch]:
        flow, op = self.flow, access.op
        if isinstance(access.view.owner, ops.FutureOp):
            yield Touch(access, op, Footprint(access.view, TRUE, ZERO, (), (), (), True))
            return
        yield from (Touch(access, op, footprint) for footprint in footprints(flow, access))
        if not (
            (self.ordering.barriers or self.teams)
            and isinstance(op, ops.AsyncOp)
            and op.asynchronous
        ):
            return
        # A copy that is in flight across a barrier is also unordered with what follows it.
        for wait, copy, state in _completions(flow).get(op, ()):
            places = copy.destination if access.writes else copy.source
            for place in places if flow.structure.contains(self.region, wait) else ():
                place = place._replace(condition=place.condition & state.needs)
                footprint = element_of(flow, place, flow.structure.position[wait])
                yield Touch(access, wait, footprint, state.suffices)

    def _party(self, op: Operation) -> Operation | None:
        """If `op` is collective, the team or region within which its barriers order it."""
        if isinstance(self.region, ops.ApplyOp):
            return None
        once = group_statement(op).parent_op()
        if not (isinstance(once, ops.OnceOp) and self.ordering.is_shared_by(Level.named(once.per))):
            return None
        team = enclosing(once, ops.TeamOp)
        return team if team and self.flow.structure.contains(self.region, team) else self.region

    def _cannot_race(self, a: Access, b: Access) -> bool:
        contains = self.flow.structure.contains
        return (
            a.kind is b.kind is Kind.ATOMIC
            or any((p := self._party(x.op)) and contains(p, y.op) for x, y in ((a, b), (b, a)))
            or self.is_exempt(a, b)
        )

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
        shifts: list[Symbol] = []
        if len(hulls) > _MOST_HULLS:
            hulls = _merged(hulls, shifts)
        if len(hulls) > _MOST_HULLS:
            return False
        twins = self.flow.twins([*self.own, *shifts])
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
        symbols = about.symbols | self.loop.range.symbols
        return self.flow.facts(self.flow.points[self.region], symbols)

    def _path(self, touch: Touch) -> Formula:
        """What holds at the access, checked conditions included."""
        about = touch.footprint.symbols | self.loop.range.symbols
        return all_of(self.flow.facts(self.flow.points[touch.at], about))

    def _pairs(self, touches: list[Touch]) -> Iterator[Conflict]:
        """Neighbours in the text come first, since there may not be time for all pairs."""
        budget = _SPARE_PAIRS + _PAIRS_FOR_A_TOUCH * len(touches)
        touches = sorted(touches, key=lambda touch: self.flow.structure.position[touch.at])
        writes = [number for number, touch in enumerate(touches) if touch.access.writes]
        for distance in range(len(touches)):
            starts = {number - back for number in writes for back in (0, distance)}
            for start in sorted(s for s in starts if 0 <= s < len(touches) - distance):
                first, second = touches[start], touches[start + distance]
                if (budget := budget - 1) < 0:
                    yield Conflict(first, second, None, {})
                    return
                if not self._cannot_race(first.access, second.access):
                    yield from self._unordered(first, second)

    def _meetings(
        self, a: Operation, b: Operation
    ) -> Iterator[tuple[Ordering, Meeting, list[tuple[Formula, bool]]]]:
        """For each choice of the other teams that both instances are in, with those conditions."""
        flow, contains = self.flow, self.flow.structure.contains
        common = [team for team in self.teams if contains(team, a) and contains(team, b)]
        members = {
            team: all_of(flow.formula(around.condition) for around in teams_around(team))
            for team in self.teams
            if team not in common
        }
        # A team that shuts out either of the two cannot hold both.
        others = [t for t, m in members.items() if not any(flow.proves(op, ~m) for op in (a, b))]
        counts = range(len(others) + 1) if len(others) <= _MOST_TEAMS else (0, len(others))
        for chosen in (each for count in counts for each in combinations(others, count)):
            if (joined := frozenset([*common, *chosen])) not in self._orderings:
                arguments = flow, self.dependence, self.region, self.ignored, joined
                self._orderings[joined] = Ordering(*arguments) if joined else self.ordering
            memberships = [(members[team], team in chosen) for team in others]
            for meeting in self._orderings[joined].meetings(a, b):
                yield self._orderings[joined], meeting, memberships

    def _unordered(self, first: Touch, second: Touch) -> Iterator[Conflict]:
        point = self.flow.points[second.at]
        for ordering, meeting, memberships in self._meetings(first.at, second.at):
            other_path = self._path(second) & meeting.second
            counters = [c.symbol.poly for loop in point.loops for c in loop.counters]
            symbols = second.footprint.symbols | symbols_of(
                [other_path, second.happens, *counters, *(m for m, _ in memberships)]
            )
            symbols |= symbols_of(
                self.examples.pinned(self.examples.path(point) or (), also=symbols)
            )
            twins = ordering.twins(symbols, second.at, meeting.shared)
            meet = first.footprint.meets(second.footprint.substitute(twins))
            when = (
                meeting.first
                & meeting.second.substitute(twins)
                & ordering.iterations(meeting, twins)
            )
            for member, is_joined in memberships:
                both = member & member.substitute(twins)
                when &= both if is_joined else ~both
            condition = meet & self._distinct(twins) & when
            if condition is FALSE:
                continue
            facts = [*conjuncts(self._path(first)), *conjuncts(other_path.substitute(twins))]
            if impossible([condition, *related(facts, condition.symbols | self._groups)]):
                continue
            by_tile = all_of(map(_tile_by_tile, conjuncts(condition)))
            if by_tile == condition or not impossible([by_tile]):
                yield Conflict(first, second, condition, twins, facts)


def _tile_by_tile(condition: Formula) -> Formula:
    """`16 * a + i == 16 * b + j`, with `i` and `j` below 16, as `a == b` and `i == j`."""
    if not (isinstance(condition, Literal) and condition.is_equation):
        return condition
    terms = condition.poly.terms
    size = max(abs(c) for monomial, c in terms.items() if monomial)
    tiles = Poly({monomial: c for monomial, c in terms.items() if c % size == 0})
    low, high = (rest := condition.poly - tiles).interval
    return eq(tiles, 0) & eq(rest, 0) if -size < low and high < size else condition


@lru_cache(1)
def _completions(flow: ValueFlow) -> dict[Operation, list[tuple[Operation, Copy, State]]]:
    """For each DMA, the waits that may end its copies."""
    found: dict[Operation, list[tuple[Operation, Copy, State]]] = {}
    for rules in follow_futures(flow):
        for completion in dict.fromkeys(rules.completions):
            found.setdefault(completion[1].op, []).append(completion)
    return found


def _merged(hulls: list[Hull], shifts: list[Symbol]) -> list[Hull]:
    """One hull for all that are a constant apart, moved by new symbols that go into `shifts`."""
    alike: dict[object, list[Hull]] = {}
    for hull in hulls:
        key = tuple(ends and tuple(end - end.offset for end in ends) for ends in hull)
        alike.setdefault(key, []).append(hull)

    def covering(spans: list[tuple[Poly, Poly]]) -> tuple[Poly, Poly]:
        low, high = min(spans, key=lambda span: span[0].offset)
        distances = [start.offset - low.offset for start, _ in spans]
        extra = max((end - start).offset for start, end in spans) - (high - low).offset
        step = gcd(*distances) or 1
        shifts.append(shift := Symbol("shift", (0, max(distances) // step)))
        return low + shift.poly * step, high + shift.poly * step + extra

    return [
        tuple(axis[0] and covering(list(filter(None, axis))) for axis in zip(*group, strict=True))
        for group in alike.values()
    ]
