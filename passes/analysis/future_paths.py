"""Following a group of futures along every path, with loops run to a fixed point."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import (
    FALSE,
    TRUE,
    Formula,
    Literal,
    all_of,
    conjuncts,
    eq,
    ge,
    le,
    lt,
)
from choreo_dialect.algebra.poly import Atom, Poly, Symbol, by_order, symbols_of
from choreo_dialect.algebra.prover import proves
from choreo_dialect.traversal import ancestors

from .footprints import Placement, anywhere_in
from .future_states import Copy, Holding, Slot, State, Status, merged
from .paths import Loop
from .values import ValueFlow

_MOST_STATES = 48
_MOST_STEPS = 4000
_LONGEST_HISTORY = 40

Exits = list[tuple[ops.ExitOp, State]]


class FuturePaths(ABC):
    """The control flow of the analysis; a subclass says what each statement does."""

    def __init__(self, flow: ValueFlow, futures: list[SSAValue], mentions: list[Operation]) -> None:
        self.flow, self.structure = flow, flow.structure
        self.futures = futures
        self.index = {future: number for number, future in enumerate(futures)}
        self.home = mentions[0]
        self.mentions = set(mentions)
        self.around = {parent for op in mentions for parent in ancestors(op)}
        self.is_complete = True
        """False if there were too many states, so that some paths have not been followed."""
        self.past: set[Symbol] = set()
        """Symbols for what earlier iterations saw."""
        self._last = max(map(self.structure.position.__getitem__, mentions))
        self._earlier: dict[tuple[Operation, bool, Symbol], Symbol] = {}
        self._steps = _MOST_STEPS

    @abstractmethod
    def step(self, op: Operation, state: State) -> list[State]:
        """An op that mentions the futures."""

    @abstractmethod
    def pass_over(self, op: Operation, state: State) -> None:
        """An op, perhaps with regions, that does not."""

    @abstractmethod
    def leave(self, futures: list[SSAValue], at: Operation | Block, state: State) -> None:
        """The futures go out of scope: by an exit, before an op, or at the end of a block."""

    def follow(self) -> None:
        start = Holding(tuple(Slot(Status.EMPTY, future) for future in self.futures))
        self._run(self.home, [State(start)])

    def feasible(self, op: Operation, states: Sequence[State], condition: Formula) -> list[State]:
        narrowed = [state.given(condition) for state in states]
        if condition is TRUE:
            return narrowed
        facts = self.flow.facts(self.flow.points[op], condition.symbols)
        return [
            new
            for old, new in zip(states, narrowed, strict=True)
            if not proves([*facts, old.needs], ~condition)
        ]

    def _run(self, op: Operation | None, states: list[State]) -> tuple[list[State], Exits]:
        """From `op` to the end of its block."""
        block = op and op.parent
        exits: Exits = []
        declared: list[SSAValue] = []
        read: set[SSAValue] = set()
        while (
            op
            and states
            and (block is not self.home.parent or self.structure.position[op] <= self._last)
        ):
            if isinstance(op, ops.ExitOp):
                leaving, states = [(op, state) for state in states], []
            else:
                states, leaving = self._op(op, states)
            for exit, state in leaving:
                self.leave(declared, exit, state)
            exits += [(exit, self._forget(state, declared, read)) for exit, state in leaving]
            if op in self.mentions and op.results:
                (declared.append if isinstance(op, ops.FutureOp) else read.add)(op.results[0])
            op = op.next_op
        for state in states if block else ():
            self.leave(declared, op or block, state)  # pyright: ignore[reportArgumentType]
        return merged(self._forget(state, declared, read) for state in states), exits

    def _forget(self, state: State, declared: list[SSAValue], read: set[SSAValue]) -> State:
        holding = state.holding
        for index in map(self.index.__getitem__, declared):
            holding = holding.with_slot(index, Slot(Status.EMPTY, holding.slots[index].storage))
        return state._replace(
            holding=holding._replace(data=tuple(d for d in holding.data if d[0] not in read))
        )

    def _op(self, op: Operation, states: list[State]) -> tuple[list[State], Exits]:
        escapes = any(not exit.is_target(op) for exit in self.structure.exits.get(op, ()))
        if op not in self.around and op not in self.mentions and not escapes:
            for state in states:
                self.pass_over(op, state)
            return states, []
        self._steps -= len(states)
        if len(states) > _MOST_STATES or self._steps < 0:
            self.is_complete = False
            states = states[: _MOST_STATES if self._steps >= 0 else 0]
        if not op.regions:
            return merged(after for state in states for after in self.step(op, state)), []
        if isinstance(op, ops.IfOp):
            condition = self.flow.formula(op.condition)
            (then, a), (otherwise, b) = (
                self._run(region.block.first_op, self.feasible(op, states, taken))
                for region, taken in zip(op.regions, (condition, ~condition), strict=True)
            )
            return merged(then + otherwise), a + b
        if isinstance(op, ops.LOOPS):
            return self._loop(self.flow.loops[op], states)
        if isinstance(op, ops.ParallelOp):
            return merged(self._region(op, state) for state in states), []
        return self._run(op.regions[0].block.first_op, states)

    def _region(self, op: ops.ParallelOp, state: State) -> State:
        """Futures that are declared outside a region: if its instances disagree, give up on them."""
        loop = self.flow.loops[op]
        ends, yields = self._run(op.block.first_op, [state.given(loop.range)])
        outcomes = merged(self._retire(loop, s) for s in ends + [s for _, s in yields])
        if len(outcomes) == 1:
            return state._replace(holding=outcomes[0].holding)
        unknown = tuple(Slot(Status.UNKNOWN, slot.storage) for slot in state.holding.slots)
        return state._replace(holding=state.holding._replace(slots=unknown))

    # Loops

    def _loop(self, loop: Loop, states: list[State]) -> tuple[list[State], Exits]:
        op, (counter,) = loop.op, loop.counters
        current = counter.symbol.poly
        untouched = all_of(eq(c.final.poly, c.initial) for c in loop.carried)
        after = [state.given(untouched) for state in self.feasible(op, states, ~loop.is_entered)]
        first = eq(current, counter.low) & all_of(
            eq(c.symbol.poly, c.initial) for c in loop.carried
        )
        frontier = [state.given(first) for state in self.feasible(op, states, loop.is_entered)]
        seen = {state.holding: state.needs for state in frontier}
        exits: Exits = []
        body = op.regions[0].block.first_op
        while frontier and body:
            ends, leaving = self._run(body, frontier)
            for exit, state in leaving:
                if not exit.is_target(op):
                    exits.append((exit, self._retire(loop, state)))
                elif isinstance(exit, ops.BreakOp):
                    after.append(self._retire(loop, state))
                else:
                    ends.append(state)
            ends = merged(ends)
            goes_on = TRUE if counter.end is None else lt(current + counter.step, counter.end)
            for state in self.feasible(body, ends, ~goes_on):
                state = state.given(
                    all_of(eq(c.final.poly, c.next) for c in loop.carried if c.next is not None)
                )
                after.append(self._retire(loop, state.substitute({counter.symbol: counter.last})))
            following = merged(
                self._advance(loop, state) for state in self.feasible(body, ends, goes_on)
            )
            frontier = [new for state in following if (new := self._widen(loop, state, seen))]
        return merged(after), exits

    def _advance(self, loop: Loop, state: State) -> State:
        """The state at the end of an iteration, as the next one sees it."""
        (counter,) = loop.counters
        known: dict[Atom, Poly] = {}
        for carried in loop.carried:  # such as which of two buffers is current
            for part in conjuncts(state.needs):
                if (
                    isinstance(part, Literal)
                    and part.is_equation
                    and part.poly - part.poly.offset == carried.symbol.poly
                ):
                    known[carried.symbol] = Poly.of(-part.poly.offset)
        nexts = [c.next and c.next.substitute(known) for c in loop.carried]
        state = state.substitute(known)
        values = self._renaming(loop, state, symbols_of(filter(None, nexts)), leaving=False)
        links = all_of(
            eq(carried.symbol.poly, value.substitute(values))
            for carried, value in zip(loop.carried, nexts, strict=True)
            if value is not None
        )
        state = self._aged(loop, state).substitute(values)
        state = state.given(links & ge(counter.symbol.poly, counter.low + counter.step))
        history = sum(1 for _ in state.suffices.polys())
        lost = None in nexts or history > _LONGEST_HISTORY
        return State(state.holding, self._present(state.needs), FALSE if lost else state.suffices)

    def _aged(self, loop: Loop, state: State) -> State:
        """A copy that lingers would be a new state in each iteration, so its place is forgotten."""

        def blurred(place: Placement) -> Placement:
            return Placement(anywhere_in(self.flow, place.layout.base), exact=False)

        def aged(copy: Copy) -> Copy:
            if not any(self.structure.is_inside(symbol, loop.op) for symbol in copy.symbols):
                return copy
            return (
                copy._replace(age=copy.age + 1)
                if copy.age <= len(self.futures)
                else copy.map(blurred)
            )

        return state._replace(holding=state.holding.map(aged))

    def _retire(self, loop: Loop, state: State) -> State:
        state = state.substitute(self._renaming(loop, state, frozenset(), leaving=True))
        return state._replace(needs=self._present(state.needs))

    def _present(self, formula: Formula) -> Formula:
        return all_of(part for part in conjuncts(formula) if self.past.isdisjoint(part.symbols))

    def _renaming(
        self, loop: Loop, state: State, also: frozenset[Symbol], *, leaving: bool
    ) -> dict[Atom, Poly]:
        """Names for the values of the iteration that has just ended."""
        structure, op, counter = self.structure, loop.op, loop.counters[0]
        copies = (copy.symbols for slot in state.holding.slots for copy in slot.copies)
        symbols = also.union(state.needs.symbols, state.suffices.symbols, *copies)
        values: dict[Atom, Poly] = {}
        for symbol in sorted((s for s in symbols if structure.is_inside(s, op)), key=by_order):
            if (key := (op, leaving, symbol)) not in self._earlier:
                position = structure.end[op] - 0.25 if leaving else structure.position[op] + 0.5
                self._earlier[key] = self.flow.fresh(
                    symbol.name, symbol.interval, symbol.role, position
                )
                self.past.add(self._earlier[key])
            values[symbol] = self._earlier[key].poly
        if not leaving:
            values[counter.symbol] = counter.symbol.poly - counter.step
        return values

    def _widen(self, loop: Loop, state: State, seen: dict[Holding, Formula]) -> State | None:
        """None if `state` adds nothing. A holding that comes again keeps only what still is true."""
        known = seen.get(state.holding)
        if known is not None:
            body = loop.op.regions[0].block.first_op
            assert body is not None
            facts = [*self.flow.facts(self.flow.points[body], known.symbols), state.needs]
            parts = [half for part in conjuncts(known) for half in _halves(part)]
            kept = [part for part in parts if proves(facts, part)]
            if len(kept) == len(parts):
                return None
            whole = (part for part in conjuncts(known) if set(_halves(part)).issubset(kept))
            state = state._replace(needs=all_of((*whole, *kept)))
        seen[state.holding] = state.needs
        return state


def _halves(formula: Formula) -> tuple[Formula, ...]:
    if isinstance(formula, Literal) and formula.is_equation:
        return ge(formula.poly, 0), le(formula.poly, 0)
    return (formula,)
