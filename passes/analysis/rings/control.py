"""Runs the agents' instructions, and queues their actions at the machine.

No agent's path depends on the order of the actions, so control may run ahead of a blocked agent.
"""

from __future__ import annotations

from collections.abc import Callable
from copy import copy
from functools import lru_cache
from typing import NamedTuple, TypeVar

from xdsl.ir import Operation

from choreo_dialect.algebra.formula import Formula, ge
from choreo_dialect.algebra.poly import Poly, Symbol

from .instructions import (
    Action,
    Assign,
    Branch,
    Clock,
    Do,
    Enumerate,
    Jump,
    OnMemory,
    OnSlot,
    Phase,
    Tick,
    Verb,
)
from .machine import Machine
from .ranges import add, as_range
from .skeleton import Skeleton
from .valuation import Valuation

Item = TypeVar("Item", Formula, Poly)


class Reach(NamedTuple):
    """Up to this ordinal, `wait e.at(o)` skips no generation. `age` counts its rewritings."""

    ordinal: Poly
    age: int = 0


class Control:
    """One path through a skeleton. The valuation says if its sizes are numbers or unknowns."""

    def __init__(
        self, skeleton: Skeleton, values: Valuation, machine: Machine, *, is_rough: bool = False
    ) -> None:
        self.is_rough = is_rough
        """Whether an access that may be skipped is just made, which spares a case split."""
        self.skeleton, self.values, self.machine = skeleton, values, machine
        self.is_concrete = values.inputs is not None
        self.pcs = [0 for _ in skeleton.agents]
        self.running: tuple[Clock, ...] = ()
        self.ignored = skeleton.harmless
        self.lost_at: Operation | None = None
        """Where a value was needed that is not known."""
        self.reached: dict[tuple[int, int, bool], Reach] = {}
        """By agent, slot and whether it is a number. The machine's counts are only relative."""

    def fork(self, values: Valuation) -> Control:
        other = copy(self)
        other.values, other.machine, other.pcs = values, self.machine.copy(), self.pcs.copy()
        return other

    def key(self) -> object:
        """Equal for two paths that will queue the same actions."""
        tables = self.values.state, self.values.chosen, self.reached
        return *self.pcs, *(frozenset(table.items()) for table in tables)

    def advance(self) -> list[Valuation]:
        """Run each agent up to a tick. If that takes a case split, return the cases."""
        for agent in self.skeleton.agents:
            if cases := self._advance(agent):
                self.machine.run()
                return cases
        self.machine.run()
        return []

    def _advance(self, agent: int) -> list[Valuation]:
        code, values, pcs = self.skeleton.programs[agent].code, self.values, self.pcs
        while pcs[agent] < len(code):
            instruction, following = code[pcs[agent]], pcs[agent] + 1
            if type(instruction) is Do:
                self._queue(agent, instruction.action)
            elif type(instruction) is OnMemory:
                if instruction.touch not in self.ignored:
                    self._touch(agent, instruction)
            elif type(instruction) is OnSlot:
                position = values.of(instruction.position)
                if not isinstance(position, int):
                    return self._split(
                        agent, instruction.action.op, values.sharpening, instruction.position
                    )
                if not self._signal(agent, instruction, position):
                    return self._lose(agent, instruction.action.op)
            elif type(instruction) is Branch:
                holds = values.truth(instruction.condition)
                if holds is None and self.is_rough and instruction.unknown is instruction.otherwise:
                    holds = True
                if holds is None and self.is_concrete and instruction.unknown:
                    following = instruction.unknown.pc
                elif holds is None:
                    return self._split(
                        agent, instruction.op, values.deciding, instruction.condition
                    )
                elif not holds:
                    following = instruction.otherwise.pc
            elif type(instruction) is Enumerate:
                if not self.is_concrete and (cases := values.sharpening(instruction.value)):
                    return cases
            elif type(instruction) is Jump:
                following = instruction.target.pc
            elif type(instruction) is Assign:
                self._assign(instruction.symbol, instruction.value)
            else:
                break
            pcs[agent] = following
        return []

    def _split(
        self, agent: int, op: Operation, split: Callable[[Item], list[Valuation]], item: Item
    ) -> list[Valuation]:
        return ([] if self.is_concrete else split(item)) or self._lose(agent, op)

    def _lose(self, agent: int, op: Operation) -> list[Valuation]:
        self.lost_at = self.lost_at or op
        self._queue(agent, Action(Verb.LOSE, op))
        self.pcs[agent] = len(self.skeleton.programs[agent].code)
        return []

    def _queue(self, agent: int, action: Action) -> None:
        self.machine.queues[agent].append((action, self.values.state if self.is_concrete else None))

    def _touch(self, agent: int, instruction: OnMemory) -> None:
        touch, value = instruction.touch, self.values.of_atom
        parts = touch.parts if self.is_concrete else () if touch.is_global else touch.place
        known = tuple((atom, n) for atom in parts if isinstance(n := value(atom), int))
        if not (site := touch.at(known)).is_empty:
            verb, op, party, futures, *_ = instruction.action
            self._queue(agent, Action(verb, op, party, futures, -1, 0, site))

    def _signal(self, agent: int, instruction: OnSlot, position: int) -> bool:
        length, ordinal, skips_to = instruction.event.length, instruction.ordinal, 0
        if not 0 <= position < length:
            return False
        slot = self.skeleton.first_slot[instruction.event] + position
        if ordinal is not None and self.is_concrete:
            if not isinstance(number := self.values.of(ordinal), int) or number < 0:
                return False
            skips_to = number // length
        elif ordinal is not None and not self._cannot_skip(agent, slot, ordinal, length):
            return False
        verb, op, party, futures, *_ = instruction.action
        self._queue(agent, Action(verb, op, party, futures, slot, skips_to))
        if verb is Verb.RESET:
            fresh = range(slot, slot + length)
            self.reached = {key: o for key, o in self.reached.items() if key[1] not in fresh}
        return True

    def _cannot_skip(self, agent: int, slot: int, ordinal: Poly, length: int) -> bool:
        """It cannot if the agent has waited for the ordinal of a lap before, or a later one."""
        values, (formula, number) = self.values, ((agent, slot, n) for n in (False, True))
        highest = self.reached.get(number, Reach(Poly.of(length - 1))).ordinal
        limits = (highest, self.reached.get(formula, Reach(highest)).ordinal)
        if not any(values.truth(_at_least(limit, ordinal)) for limit in limits):
            return False
        self.reached = {**self.reached, formula: Reach(ordinal + length)}
        # A variable that wraps around is no formula of its next value.
        if (
            isinstance(value := values.of(ordinal), int)
            and ordinal.symbols & self.skeleton.variables
        ):
            self.reached[number] = Reach(Poly.of(max(value + length, highest.offset)))
        return True

    def _assign(self, symbol: Symbol, value: Poly | None) -> None:
        values, increment = self.values, value and value - symbol.poly
        if increment and symbol in increment.symbols:
            increment = None
        grows = increment is not None and as_range(values.of(increment)).low >= 0
        values.assign(symbol, value and values.of(value), grows=grows)
        if self.reached:
            self._rename(symbol, increment and symbol.poly - increment)

    def _rename(self, symbol: Symbol, old_value: Poly | None) -> None:
        """Keep `reached` true after a change of the symbol, or forget what is out of date."""
        oldest, reached = 3 * self.skeleton.longest_ring, dict[tuple[int, int, bool], Reach]()
        for key, (ordinal, age) in self.reached.items():
            if symbol not in ordinal.symbols:
                reached[key] = Reach(ordinal, age)
            elif old_value is not None and age <= oldest:
                reached[key] = Reach(_substituted(ordinal, symbol, old_value), age + 1)
        self.reached = reached

    # Clocks

    def tick(self) -> Tick | None:
        """Start, step or end one clock. None if all agents have ended."""
        programs, stops = self.skeleton.programs, dict[int, Tick]()
        members: dict[Clock, list[int]] = {}
        for agent, pc in enumerate(self.pcs):
            if pc < len(programs[agent].code) and type(stop := programs[agent].code[pc]) is Tick:
                stops[agent] = stop
            for clock in programs[agent].clocks[pc]:
                members.setdefault(clock, []).append(agent)
        for clock in [clock for clock in self.running if clock not in members]:
            self._stop(clock)

        def is_ready(stop: Tick) -> bool:
            if stop.phase is Phase.ENTER:
                return stop.clock not in members
            others = [stops[agent] for agent in members[stop.clock]]
            is_last = stop.phase is Phase.NEXT or all(o.phase is Phase.LEAVE for o in others)
            return is_last and all(other.clock is stop.clock for other in others)

        # Whatever can finish by itself goes first, so that the rings' loops start together.
        move = min(
            filter(is_ready, stops.values()),
            key=lambda stop: (
                stop.phase is Phase.ENTER and stop.clock.is_long,
                stop.clock.signals,
                stop.clock.most,
            ),
            default=None,
        )
        if move is None:
            return None
        clock = move.clock
        for agent, stop in stops.items():
            if stop.clock is clock and stop.phase is move.phase:
                self.pcs[agent] = stop.target.pc
        if move.phase is Phase.ENTER:
            self.running += (clock,)
            self.values.assign(clock.done, 0)
            self.values.assign(clock.left, self.values.of(clock.length) if clock.length else 0)
        elif move.phase is Phase.NEXT:
            self._step(clock)
        else:
            self._stop(clock)
        return move

    def _step(self, clock: Clock) -> None:
        values = self.values
        values.assign(clock.done, add(values.of_atom(clock.done), 1), grows=True)
        if clock.length is not None:
            values.assign(clock.left, add(values.of_atom(clock.left), -1))
        if self.reached:
            self._rename(clock.done, clock.done.poly - 1)
            self.reached = {
                key: each
                for key, each in self.reached.items()
                if not (clock.is_long and each.ordinal.symbols)
                or not each.ordinal.symbols.isdisjoint(values.state)
            }

    def _stop(self, clock: Clock) -> None:
        values, length = self.values, clock.length
        done, left = values.of_atom(clock.done), values.of_atom(clock.left)
        if length and length.atom in self.skeleton.reread and not self.is_concrete:
            assert length.atom is not None
            known, ran = as_range(values.of(length)), add(done, left)
            if known.modulus and as_range(ran).modulus != 1:
                values.narrow(length.atom, ran)
        if not clock.is_long and isinstance(done, int):
            self._rename(clock.done, Poly.of(done))
        else:
            self._rename(clock.done, length - left if length and isinstance(left, int) else None)
        values.assign(clock.done, None)
        values.assign(clock.left, None)
        self.running = tuple(each for each in self.running if each is not clock)


_at_least = lru_cache(1024)(ge)


@lru_cache(4096)
def _substituted(poly: Poly, symbol: Symbol, value: Poly) -> Poly:
    return poly.substitute({symbol: value})
