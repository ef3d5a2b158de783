"""Following a group of futures along every path, with loops run to a fixed point."""

from __future__ import annotations

from abc import ABC, abstractmethod
from bisect import bisect_left
from collections.abc import Container, Sequence
from itertools import chain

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
    is_small,
    le,
    lt,
)
from choreo_dialect.algebra.poly import Atom, Poly, Symbol, by_order, symbols_of
from choreo_dialect.algebra.prover import proves
from choreo_dialect.traversal import ancestors

from .footprints import Placement, anywhere_in
from .future_lattice import Copy, Holding, Slot, State, Status, merged
from .future_pools import needed_by
from .paths import Loop
from .values import ValueFlow

_MOST_STATES = 48
_MOST_STEPS = 4000
_STEPS_FOR_A_MENTION = 4
_LONGEST_HISTORY = 40

Exits = list[tuple[ops.ExitOp, State]]


class FuturePaths(ABC):
    """The control flow of the analysis; a subclass says what each statement does."""

    def __init__(self, flow: ValueFlow, futures: list[SSAValue], mentions: list[Operation]) -> None:
        self.flow, self.structure = flow, flow.structure
        self.futures = futures
        self.index = {future: number for number, future in enumerate(futures)}
        self.home = mentions[0]
        self.mentions = mentions
        self._stops: dict[Block | None, dict[Operation, None]] = {}
        """In each block, the ops that mention the futures or hold ones that do."""
        for mention in mentions:
            for op in chain([mention], ancestors(mention)):
                if op in (stops := self._stops.setdefault(op.parent, {})):
                    break
                stops[op] = None
        self.is_complete = True
        """False if there were too many states, so that some paths have not been followed."""
        self.past: set[Symbol] = set()
        """Symbols for what earlier iterations saw."""
        self.followed_loops: set[Loop] = set()
        self._earlier: dict[tuple[Operation, bool, Symbol], Symbol] = {}
        self._steps = _MOST_STEPS + _STEPS_FOR_A_MENTION * len(mentions)

    @abstractmethod
    def step(self, op: Operation, state: State) -> list[State]:
        """An op that mentions the futures."""

    @abstractmethod
    def pass_over(self, first: Operation, end: int, state: State) -> None:
        """The ops from `first` up to a position, which do not."""

    @abstractmethod
    def leave(self, futures: list[SSAValue], at: Operation | Block, state: State) -> None:
        """The futures go out of scope: by an exit, before an op, or at the end of a block."""

    def follow(self) -> None:
        start = Holding(tuple(Slot(Status.EMPTY, future) for future in self.futures))
        assert self.home.parent is not None
        self._run(self.home.parent, [State(start)])

    def feasible(self, op: Operation, states: Sequence[State], condition: Formula) -> list[State]:
        narrowed = [state.given(condition) for state in states]
        if condition is TRUE:
            return narrowed
        if condition is FALSE or not states:
            return []
        facts = self.flow.facts(self.flow.points[op], condition.symbols)
        return [
            new
            for old, new in zip(states, narrowed, strict=True)
            if not proves([*facts, old.needs], ~condition)
        ]

    def _stops_in(self, block: Block) -> list[Operation]:
        """What has to be followed in `block`: the mentions, and the exits between them."""
        position = self.structure.position.__getitem__
        stops, exits = self._stops.get(block, {}), self.structure.escaping.get(block, [])
        if block is self.home.parent:
            ends = (self.home, next(reversed(stops)))
            exits = exits[slice(*(bisect_left(exits, position(op), key=position) for op in ends))]
        return sorted({*stops, *exits}, key=position)

    def _run(self, block: Block, states: list[State]) -> tuple[list[State], Exits]:
        structure = self.structure
        exits: Exits = []
        declared: list[SSAValue] = []
        read: dict[SSAValue, int] = {}
        """The data that this block has read, each with the position of its last use."""
        following = self.home if block is self.home.parent else block.first_op
        for op in self._stops_in(block):
            if not states or following is None:
                break
            for state in states if following is not op else ():
                self.pass_over(following, structure.position[op], state)
            if stale := [data for data, last in read.items() if last < structure.position[op]]:
                states = merged(self._forget(state, [], stale) for state in states)
                read = {data: last for data, last in read.items() if data not in stale}
            if isinstance(op, ops.ExitOp):
                leaving, states = [(op, state) for state in states], []
            else:
                states, leaving = self._op(op, states)
                if len(states) > _MOST_STATES:
                    states, self.is_complete = states[:_MOST_STATES], False
            for exit, state in leaving:
                self.leave(declared, exit, state)
            exits += [(exit, self._forget(state, declared, read)) for exit, state in leaving]
            if isinstance(op, ops.FutureOp):
                declared.append(op.result)
            elif isinstance(op, ops.FutureDataOp):
                read[op.result] = max(
                    structure.position.get(u, 0) for u in (op, *needed_by(op.result))
                )
            following = op.next_op
        for state in states:
            if following and block.last_op:
                self.pass_over(following, structure.after(block.last_op), state)
            self.leave(declared, (block is self.home.parent and following) or block, state)
        return merged(self._forget(state, declared, read) for state in states), exits

    def _forget(self, state: State, declared: list[SSAValue], read: Container[SSAValue]) -> State:
        holding = state.holding
        for index in map(self.index.__getitem__, declared):
            holding = holding.with_slot(index, Slot(Status.EMPTY, holding.slots[index].storage))
        return state._replace(
            holding=holding._replace(data=tuple(d for d in holding.data if d[0] not in read))
        )

    def _op(self, op: Operation, states: list[State]) -> tuple[list[State], Exits]:
        self._steps -= len(states) * (1 + (len(self.futures) // 16) ** 2)
        if self._steps < 0:
            self.is_complete = False
            return [], []
        if not op.regions:
            return merged(after for state in states for after in self.step(op, state)), []
        if isinstance(op, ops.BranchOp):
            condition = self.flow.formula(op.condition)
            (then, a), (otherwise, b) = (
                self._run(region.block, self.feasible(op, states, taken))
                for region, taken in zip(op.regions, (condition, ~condition), strict=True)
            )
            return merged(then + otherwise), a + b
        if isinstance(op, ops.LOOPS):
            return self._loop(self.flow.loops[op], states)
        if isinstance(op, ops.ParallelOp):
            return merged(self._region(op, state) for state in states), []
        return self._run(op.regions[0].block, states)

    def _region(self, op: ops.ParallelOp, state: State) -> State:
        """For futures from outside a region: if its instances disagree, give up on them."""
        loop = self.flow.loops[op]
        ends, yields = self._run(op.block, [state.given(loop.range)])
        outcomes = merged(self._retire(loop, s) for s in ends + [s for _, s in yields])
        if len(outcomes) == 1:
            return state._replace(holding=outcomes[0].holding)
        unknown = tuple(Slot(Status.UNKNOWN, slot.storage) for slot in state.holding.slots)
        return state._replace(holding=state.holding._replace(slots=unknown))

    # Loops

    def _loop(self, loop: Loop, states: list[State]) -> tuple[list[State], Exits]:
        op, (counter,) = loop.op, loop.counters
        self.followed_loops.add(loop)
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
            ends, leaving = self._run(op.regions[0].block, frontier)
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
            if len(frontier) > _MOST_STATES:
                frontier, self.is_complete = frontier[:_MOST_STATES], False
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
        lost = None in nexts or not is_small(state.suffices, _LONGEST_HISTORY)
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
        """None if `state` adds nothing. A holding that comes again keeps what is still true."""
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
