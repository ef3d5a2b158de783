"""Arguments to try: they pass the run-time checks, and take the rings' loops and branches."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import combinations
from math import lcm

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Lookup, lookup
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, all_of, conjuncts, eq, ge, gt
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol, by_order, symbols_of
from choreo_dialect.algebra.prover import Witness, find_witness, impossible, related
from choreo_dialect.materialize import source_of
from choreo_dialect.symbolic import Extent
from choreo_dialect.traversal import find

from ..paths import Loop
from ..values import ValueFlow
from ..witness import Examples, is_float_symbol
from .assumptions import assumptions, checks_up_to, is_free, without_threads
from .skeleton import Skeleton
from .slicing import EVENT_OPS

_FEWEST_TRIPS = 8
_MOST_REPAIRS = 4


class Scenario:
    """One block of one call. A table's elements are all as its first, but for those chosen."""

    def __init__(
        self, flow: ValueFlow, block: Operation, chosen: dict[Atom, int], goal: Formula = TRUE
    ) -> None:
        self.flow, self.block, self.chosen, self.goal = flow, block, chosen, goal
        self.tables = {a.table.name: a.table for a in chosen if isinstance(a, Lookup)}
        self._inputs: dict[Symbol, int | None] = {}
        self.witness = Witness(list(chosen.items()))

    def is_fixed(self, symbol: Symbol) -> bool:
        """Whether the caller, or the number of the block, decides it."""
        is_outside = (
            self.flow.structure.definition(symbol) < self.flow.structure.position[self.block] + 1
        )
        return is_outside and is_free(symbol)

    def value(self, symbol: Symbol, indices: Sequence[int]) -> int | None:
        """For a symbol of any flow of the function."""
        if symbol.origin is None:
            return self._element(symbol, indices) if symbol.role is Role.ARGUMENT else None
        if symbol not in self._inputs:
            source, poly = source_of(symbol), None
            if isinstance(symbol.origin, Extent):
                poly = self.flow.extent(*symbol.origin)
            elif source is symbol.origin and source is not None:
                poly = self.flow.number(source)
            is_known = poly is not None and all(map(self.is_fixed, poly.symbols))
            self._inputs[symbol] = self.witness(poly) if poly is not None and is_known else None
        return self._inputs[symbol]

    def _element(self, table: Symbol, indices: Sequence[int]) -> int:
        if (own := self.tables.get(table.name)) is None:
            return 0
        first = next(n for a, n in self.chosen.items() if isinstance(a, Lookup) and a.table is own)
        element = lookup(own, [Poly.of(index) for index in indices]).atom
        return self.chosen.get(element, first) if element else first

    def describe(self) -> str:
        """`M = 1, K = 8, i = 2`. The first block, and the first iteration, go without saying."""
        atoms = sorted(self.chosen, key=by_order)
        named = (
            atom
            for atom in atoms
            if not is_float_symbol(atom)
            and (self.chosen[atom] or any(s.role is Role.ARGUMENT for s in atom.symbols))
        )
        return ", ".join(f"{atom!r} = {self.chosen[atom]}" for atom in named)

    def broken_check(self) -> Formula | None:
        """What a check demands in an iteration in which it fails, if the arguments decide that."""
        flow = self.flow
        for op, condition in checks_up_to(flow, self.block):
            failure = all_of([~condition, *(Examples(flow).path(flow.points[op]) or [FALSE])])
            arguments = (s for s in failure.symbols if s.role is Role.ARGUMENT and s.origin)
            here = failure.substitute({s: Poly.of(self.witness(s.poly)) for s in arguments})
            is_decided = all(symbol.role is Role.COUNTER for symbol in here.symbols)
            if is_decided and not impossible([here]) and (case := find_witness([here])):
                counters = (s for s in failure.symbols if s.role is Role.COUNTER)
                return ~failure.substitute({s: Poly.of(case(s.poly)) for s in counters})
        return None


class Scenarios:
    def __init__(self, skeleton: Skeleton, flow: ValueFlow) -> None:
        self.skeleton, self.flow, self.block = skeleton, flow, skeleton.part.block
        self.assumed = assumptions(flow, self.block)
        control = [op for op in skeleton.part.program if op in skeleton.part.control]
        self.steering = [op for op in control if find(op, (*EVENT_OPS, ops.ExitOp))]
        self.loops = [flow.loops[op] for op in self.steering if isinstance(op, ops.LOOPS)]
        self._solved: dict[Formula, dict[Atom, int] | None] = {}

    def __iter__(self) -> Iterator[Scenario]:
        """Roughly from the smallest on. Those that the skeleton cannot tell apart come once."""
        seen: set[object] = set()
        for goal in self._goals():
            if goal not in seen and (scenario := self.meeting(goal)):
                if (key := frozenset(scenario.chosen.items())) not in seen:
                    yield scenario
                seen.add(key)
            seen.add(goal)

    def meeting(self, goal: Formula) -> Scenario | None:
        usable = (part for part in conjuncts(goal) if all(map(is_free, part.symbols)))
        parts, chosen = list(conjuncts(all_of([*usable, *self.assumed]))), dict[Atom, int]()
        if FALSE in parts:
            return None
        while parts:
            group = related(parts, parts[0].symbols)
            parts = [part for part in parts if part not in group]
            if (formula := all_of(group)) not in self._solved:
                witness = None if impossible(group) else find_witness(group)
                self._solved[formula] = witness and witness.values
            if (values := self._solved[formula]) is None:
                return None
            chosen |= values
        is_fixed = Scenario(self.flow, self.block, {}).is_fixed
        fixed = {atom: n for atom, n in chosen.items() if all(map(is_fixed, atom.symbols))}
        return Scenario(self.flow, self.block, fixed, goal)

    def typical(self, given: Formula) -> Scenario | None:
        """One worth drawing: two laps and a pass, or a lap and a pass in each of two rounds."""
        stages, points = self.skeleton.longest_ring, self.flow.points
        deepest = max(self._signals()[::-1] or [self.block], key=lambda op: len(points[op].loops))
        start = given & self.path(deepest)
        loops = [loop for loop in points[deepest].loops if loop in self.loops]
        wishes = [self.runs(loop, 2 * stages + 1) for loop in loops[-1:]]
        if len(loops) > 1:
            wishes = [self.runs(loops[-1], stages + 1), eq(loops[0].counters[0].done, 1)]
        goals = (start & all_of(chosen) for chosen in (wishes, wishes[:1], wishes[1:], ()))
        return next(filter(None, (self.repaired(self.meeting(goal)) for goal in goals)), None)

    def _signals(self) -> list[Operation]:
        return [op for op in self.steering if isinstance(op, ops.SignalOp | ops.BindOp)]

    def repaired(self, scenario: Scenario | None) -> Scenario | None:
        """The same if it passes all checks, or else another with its goal that does."""
        for _ in range(_MOST_REPAIRS):
            if scenario is None or (demand := scenario.broken_check()) is None:
                return scenario
            scenario = self.meeting(scenario.goal & demand)
        return None

    def varied(self, scenario: Scenario, atom: Atom, least: int) -> Scenario | None:
        """The same, but with the first value from `least` on that `atom` may have."""
        others = (eq(other.poly, n) for other, n in scenario.chosen.items() if other is not atom)
        inside = self.path(self.block) & self.flow.loops[self.block].range
        return self.meeting(all_of([*others, ge(atom.poly, least), inside]))

    def path(self, op: Operation) -> Formula:
        conditions = Examples(self.flow).path(self.flow.points[op]) or []
        return without_threads(self.flow, op, all_of(conditions))

    def runs(self, loop: Loop, trips: int) -> Formula:
        """A `while` loop runs at least so often, and the witness makes it no more."""
        counter = loop.counters[0]
        if counter.end is not None and not self.flow.structure.leaves_early(loop.op):
            return eq(counter.trips, trips)
        return loop.range & loop.reached & eq(counter.done, trips)

    def _goals(self) -> Iterator[Formula]:
        flow, stages = self.flow, self.skeleton.longest_ring
        lap = lcm(*(event.length for event in self.skeleton.part.events))
        most = max(2 * stages + 2, _FEWEST_TRIPS)
        signals = self._signals()
        innermost = [loop for loop in self.loops if self._is_open(loop)]
        for rounds in dict.fromkeys((0, 1, 2, stages + 1)):
            for op in signals:
                yield self.path(op) & self._in_round(op, rounds)
            for trips in (*range(most + 1), min(lap, 24) + most):
                for loop in innermost:
                    goal = self.path(loop.op) & self._in_round(loop.op, rounds)
                    yield goal & self.runs(loop, trips)
        for op in (op for op in self.steering if isinstance(op, ops.BranchOp)):
            condition = flow.formula(op.condition)
            loops = [loop for loop in flow.points[op].loops if loop in self.loops]
            counter = loops[-1].counters[0] if loops else None
            later = counter.covers(counter.symbol.poly + most * counter.step) if counter else TRUE
            long = all_of(self._is_long(loop, most) for loop in innermost if loop not in loops)
            for outcome in (condition, ~condition):
                goal = self.path(op) & without_threads(flow, op, outcome)
                yield from (goal, goal & later, goal & long)
        for a, b in combinations(innermost, 2):
            ends = [loop.counters[0].trips for loop in (a, b) if loop.counters[0].end is not None]
            if len(ends) == 2 and not (flow.structure.contains(a.op, b.op) or ends[0] == ends[1]):
                both = self.path(a.op) & self.path(b.op)
                yield from (both & gt(x, y + n) for x, y in (ends, ends[::-1]) for n in (0, stages))

    def _is_open(self, loop: Loop) -> bool:
        """Whether the arguments have a say in its trip count."""
        return bool(symbols_of([loop.range, loop.reached]) - {loop.counters[0].symbol})

    def _is_long(self, loop: Loop, trips: int) -> Formula:
        counter = loop.counters[0]
        is_innermost = not any(self.flow.structure.contains(loop.op, o.op) for o in self.loops)
        return ge(counter.trips, trips) if counter.end is not None and is_innermost else TRUE

    def _in_round(self, op: Operation, number: int) -> Formula:
        """That the outermost loop around `op` has come so far."""
        around = [loop for loop in self.flow.points[op].loops if loop in self.loops]
        if not op.regions:
            around = around[:-1]
        return eq(around[0].counters[0].done, number) if around else TRUE
