"""Which threads of a block run each op, found by evaluating the conditions for every thread.

A set of threads is an int with a bit for each. Threads count row-major over group and thread.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from functools import reduce
from itertools import product
from math import prod
from typing import NamedTuple, TypeVar, cast

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, Formula, conjuncts
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol
from choreo_dialect.levels import INNER_LEVELS, MOST_THREADS, WARP, Level
from choreo_dialect.materialize import source_of
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import ancestors, find, users

from .flow import Flow
from .paths import newest_first
from .uniformity import VOLATILE, Dependence, teams_around, union

Threads = int
Item = TypeVar("Item", Formula, Poly)
SignalT = TypeVar("SignalT", bound=ops.SignalOp)


def span(first: int, count: int) -> Threads:
    return ((1 << count) - 1) << first


def first_of(threads: Threads) -> int:
    return (threads & -threads).bit_length() - 1


def first_run(threads: Threads) -> range:
    """The first run of consecutive threads in the set."""
    first = first_of(threads)
    return range(first, first + first_of(~(threads >> first)))


def constant_count(meaning: Symbolic, region: ops.ParallelOp) -> int | None:
    counts = [count.constant for count in meaning.polys(region.counts)]
    return None if None in counts else prod(max(count or 0, 0) for count in counts)


def inner_regions(op: Operation) -> list[ops.ParallelOp]:
    """The group and thread regions that `op` is or stands in, outermost first."""
    regions = (region for region in (op, *ancestors(op)) if isinstance(region, ops.ParallelOp))
    return [region for region in regions if region.at_level is not Level.BLOCK][::-1]


def calls_seeing_threads(root: Operation) -> list[ops.CallOp]:
    """The calls whose callees would notice if the GPU launch changed the source's thread layout."""
    calls = find(root, ops.CallOp)
    return [op for op in calls if op.sees_block or (op.sees and level_at(op) is Level.THREAD)]


class Nest(NamedTuple):
    """The shape of a block's threads: `groups` groups, each of `width` threads."""

    groups: int
    width: int

    @property
    def size(self) -> int:
        return self.groups * self.width

    def group(self, number: int) -> Threads:
        return span(number * self.width, self.width)


def nest_of(meaning: Symbolic, top: ops.ParallelOp) -> Nest | None:
    """The thread shape of the region `top`, or None if it depends on a run-time count.

    Groups are widened to fit any inner thread region that uses events.
    """
    if (count := constant_count(meaning, top)) is None:
        return None
    if top.at_level is Level.THREAD:
        return Nest(1, count)
    inner = [r for r in find(top, ops.ParallelOp)[1:] if find(r, (ops.SignalOp, ops.EventOp))]
    counts = [constant_count(meaning, region) for region in inner]
    if None in counts:
        return None
    return Nest(count, max([top.width, *(-(-(n or 0) // WARP) * WARP for n in counts)]))


class Roles:
    """Thread sets for ops in nests that `nest_of` accepts, with constant thread counts."""

    def __init__(self, flow: Flow) -> None:
        self.flow = flow
        self._nests: dict[ops.ParallelOp, Nest | None] = {}
        self._cases: dict[tuple[object, Operation], dict[Formula | Poly, Threads]] = {}

    def knows(self, op: Operation) -> bool:
        regions = inner_regions(op)
        if not regions:
            return False
        if regions[0] not in self._nests:
            self._nests[regions[0]] = nest_of(self.flow, regions[0])
        nest, count = self._nests[regions[0]], constant_count(self.flow, regions[-1])
        if not nest or count is None or not 0 < nest.size <= MOST_THREADS:
            return False
        return len(regions) == 1 or 0 < count <= nest.width

    def nest(self, op: Operation) -> Nest:
        assert self.knows(op)
        nest = self._nests[inner_regions(op)[0]]
        assert nest is not None
        return nest

    def everyone(self, op: Operation) -> Threads:
        """The threads of the innermost region around `op`."""
        nest, regions = self.nest(op), inner_regions(op)
        count = constant_count(self.flow, regions[1]) if len(regions) > 1 else nest.width
        return sum(span(group * nest.width, count or 0) for group in range(nest.groups))

    def cases(self, op: Operation, item: Item) -> dict[Item, Threads]:
        """The forms that `item` takes when thread indices are substituted, with their threads."""
        regions = inner_regions(op)
        if (key := (item, regions[-1])) not in self._cases:
            found: dict[Formula | Poly, Threads] = {}
            everyone = self.everyone(op)
            for combination in product(*(self._instances(op, r, item) for r in regions)):
                values = {symbol: n for case, _ in combination for symbol, n in case.items()}
                threads = reduce(int.__and__, (each for _, each in combination), everyone)
                result = item.substitute(values) if values else item
                found[result] = found.get(result, 0) | threads
            self._cases[key] = found
        return cast(dict[Item, Threads], self._cases[key])

    def _instances(
        self, op: Operation, region: ops.ParallelOp, item: Formula | Poly
    ) -> Iterator[tuple[dict[Atom, Poly], Threads]]:
        counters, nest = self.flow.loops[region].counters, self.nest(op)
        if item.symbols.isdisjoint(counter.symbol for counter in counters):
            yield {}, -1
            return
        firsts = sum(1 << group * nest.width for group in range(nest.groups))
        for number, indices in enumerate(product(*(range(c.trips.offset) for c in counters))):
            case: dict[Atom, Poly] = {
                c.symbol: Poly.of(index) for c, index in zip(counters, indices, strict=True)
            }
            yield case, nest.group(number) if region.at_level is Level.GROUP else firsts << number

    def satisfying(self, op: Operation, conditions: Iterable[Formula]) -> Threads:
        """The threads around `op`, except those whose indices make one of the conditions false."""
        threads = self.everyone(op)
        for part in (part for condition in conditions for part in conjuncts(condition)):
            threads &= ~self.cases(op, part).get(FALSE, 0)
        return threads

    def conditions(self, op: Operation) -> list[Formula]:
        """What must hold for a thread that has entered the nest to get to `op`."""
        point, outside = self.flow.points[op], self.flow.points[inner_regions(op)[0]]
        loops = point.loops[len(outside.loops) :]
        return [*newest_first(point.guards, outside.guards), *(loop.is_entered for loop in loops)]

    def reaching(self, op: Operation) -> Threads:
        """The threads that may run `op`."""
        return self.satisfying(op, self.conditions(op))

    def _team_conditions(self, op: Operation) -> list[Formula]:
        is_whole = isinstance(op, ops.BarrierOp) and not op.is_for_team
        return [] if is_whole else [self.flow.formula(t.condition) for t in teams_around(op)]

    def parties(self, op: Operation, per: Level) -> list[Threads]:
        """The thread sets that meet at a barrier or share a `once`. See `has_fixed_parties`."""
        team, nest = self.satisfying(op, self._team_conditions(op)), self.nest(op)
        parts = [-1] if per is Level.BLOCK else map(nest.group, range(nest.groups))
        reaching = self.reaching(op)
        return [team & part for part in parts if team & part & reaching]

    def has_fixed_parties(self, op: Operation, per: Level, dependence: Dependence) -> bool:
        """Whether each party joins in as a whole, whatever the arguments and the data are."""
        varying = VOLATILE | Level.THREAD | (Level.GROUP if per is Level.BLOCK else 0)
        parts = [part for each in self._team_conditions(op) for part in conjuncts(each)]
        for party, part in product(self.parties(op, per), parts):
            rest = [f for f, threads in self.cases(op, part).items() if threads & party]
            if len(rest) > 1 or self.dependence_of(rest[0].symbols, dependence) & varying:
                return False
        return True

    def dependence_of(self, symbols: Iterable[Symbol], dependence: Dependence) -> int:
        """The levels along which any of the symbols may vary."""

        def levels(symbol: Symbol) -> int:
            if value := source_of(symbol):
                return dependence.of([value])
            return 0 if symbol.role is Role.ARGUMENT else INNER_LEVELS

        return union(map(levels, symbols))

    def triggerers(self, triggers: Sequence[ops.TriggerOp], length: int) -> list[Threads]:
        """For each slot of an event, the threads whose triggers a generation needs."""
        slots = [0] * length
        for trigger in filter(inner_regions, triggers):
            reaching, position = (
                self.reaching(trigger),
                ops.slot_of(trigger.slot).position(self.flow),
            )
            for index, threads in self.cases(trigger, position).items():
                for slot in range(length):
                    slots[slot] |= threads & reaching if index.constant in (None, slot) else 0
        return slots


def signals_of(event: ops.EventOp, kind: type[SignalT]) -> list[SignalT]:
    slots = (op for op in users(event.result) if isinstance(op, ops.EventSlotOp))
    return [op for slot in slots for op in users(slot.result) if isinstance(op, kind)]
