"""Runs a skeleton on real sizes, and says what went wrong."""

from __future__ import annotations

from collections.abc import Iterator
from enum import IntEnum
from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.prover import Witness

from .control import Control
from .instructions import Verb
from .journal import Access, Journal, Misuse, Step, bits_of, past_of
from .machine import Machine
from .scenarios import Scenario
from .sites import Site
from .skeleton import Skeleton
from .slicing import BLOCK_CODE
from .valuation import Valuation


class Row(IntEnum):
    """The faults are symptoms of each other, and only the first that applies is reported."""

    DEADLOCK = 1
    STARVED = 2
    READ_BEFORE_FULL = 3
    WRITE_BEFORE_RELEASE = 4
    MISUSE = 5
    DATA_RACE = 6


_CODES = {
    Row.DEADLOCK: "deadlock",
    Row.STARVED: "event-mismatch",
    Row.READ_BEFORE_FULL: "read-before-full",
    Row.WRITE_BEFORE_RELEASE: "write-before-release",
    Row.MISUSE: "event-mismatch",
    Row.DATA_RACE: "data-race",
}


class Fault(NamedTuple):
    """`steps` are the blocked ones, or those of the hazard, or the read and the write."""

    row: Row
    run: Run
    steps: tuple[Step, ...]
    misuse: Misuse | None = None
    element: Witness | None = None
    """Values for the footprint of the first step."""

    @property
    def statements(self) -> tuple[Operation, ...]:
        return tuple(step.action.op for step in self.steps)

    @property
    def code(self) -> str:
        is_explained = self.row is Row.WRITE_BEFORE_RELEASE and self.releases() is not None
        return "mma-in-flight" if is_explained else _CODES[self.row]

    def releases(self) -> list[Step] | None:
        """If the read is a product that was started before the write: the triggers in between."""
        read, write = self.steps
        if isinstance(read.action.op, ops.DmaOp) or not read.action.futures:
            return None
        if read not in (past := past_of([write])):
            return None
        later = (step for step in past if step.agent == read.agent and step.number > read.number)
        return sorted((s for s in later if s.action.verb is Verb.TRIGGER), key=lambda s: s.number)


class Run:
    def __init__(
        self, skeleton: Skeleton, scenario: Scenario, most_steps: int, *, is_for_show: bool = False
    ) -> None:
        """Unless it `is_for_show`, it leaves out the accesses that cannot race."""
        self.skeleton, self.scenario = skeleton, scenario
        self.journal = Journal(is_kept=True)
        self.machine = machine = Machine(skeleton, self.journal)
        control = Control(skeleton, Valuation(inputs=scenario.value), machine)
        if is_for_show:
            control.ignored = frozenset()
        has_ended, ticks = False, 0
        while not has_ended and (ticks := ticks + 1) + self.journal.count < most_steps:
            control.advance()
            has_ended = all(machine.queues) or control.tick() is None
        self.cost = ticks + self.journal.count
        self.blocked = {
            agent: self.journal.step(agent, *queue[0])
            for agent, queue in enumerate(machine.queues)
            if queue
        }
        for agent, step in self.blocked.items():
            if step.action.verb is Verb.WAIT:
                step.generation = machine.awaited(agent, step.action)
        verbs = {step.action.verb for step in self.blocked.values()}
        self.is_whole = has_ended and verbs.isdisjoint((Verb.LOSE, Verb.TRIGGER, Verb.BIND))
        """Whether every agent was followed as far as it can go."""
        if self.is_whole and not self.blocked:
            machine.end_scope(range(len(skeleton.slots)))

    def lacking(self, step: Step) -> list[int]:
        """The agents that a blocked step waits for."""
        action, blocked = step.action, self.blocked
        if action.verb is Verb.MEET:
            return [a for a in action.party if a not in blocked or blocked[a].action != action]
        if action.verb is not Verb.WAIT:
            return []
        triggered = self.machine.slots[action.slot].triggered
        return [a for a in self.skeleton.triggerers[action.slot] if triggered[a] <= step.generation]

    def faults(self) -> Iterator[Fault]:
        """Row by row, as far as that is cheap: the races come in any order."""
        yield from self._hangs()
        for first, second in self.journal.unordered.values():
            if fault := self._race(first, second):
                yield fault
        for misuse, steps in self.journal.hazards.values():
            yield Fault(Row.MISUSE, self, steps, misuse)

    def _hangs(self) -> Iterator[Fault]:
        blocked = self.blocked
        waits = [step for step in blocked.values() if step.action.verb is Verb.WAIT]

        def awaited_by(step: Step) -> list[Step]:
            found = [blocked[agent] for agent in self.lacking(step) if agent in blocked]
            for each in found:
                found += [
                    blocked[a]
                    for a in self.lacking(each)
                    if a in blocked and blocked[a] not in found
                ]
            return found

        # With a threshold, any of the triggerers may do, so one cycle is not enough.
        is_sure = self.is_whole or not any(self.skeleton.thresholds)
        cycle = [step for step in waits if is_sure and step in awaited_by(step)]
        if cycle:
            yield Fault(
                Row.DEADLOCK, self, tuple(dict.fromkeys([*cycle, *awaited_by(cycle[0]), *waits]))
            )
        elif waits and self.is_whole:
            causes_first = sorted(waits, key=lambda s: not set(awaited_by(s)).isdisjoint(waits))
            yield Fault(Row.STARVED, self, tuple(causes_first))

    def _race(self, first: Access, second: Access) -> Fault | None:
        read, write = (first, second) if second.site.touch.writes else (second, first)
        a = read.site.touch
        overlaps, steps = self.skeleton.overlaps, (read.step, write.step)
        if not (element := overlaps.common_element(read.site, write.site)):
            return None
        if a.writes or a.is_global or not _are_strangers(read.site, write.site):
            return Fault(Row.DATA_RACE, self, steps, element=element)
        earlier = (self.journal.first_runs[bit] for bit in bits_of(read.filled))
        fillers = [site for site in earlier if _are_strangers(read.site, site)]
        fillers = [
            site for site in fillers if site.touch.by.agent != BLOCK_CODE or site.touch.is_bound
        ]
        if empty := overlaps.common_element(read.site, write.site, fillers):
            return Fault(Row.READ_BEFORE_FULL, self, steps, element=empty)
        return Fault(Row.WRITE_BEFORE_RELEASE, self, steps, element=element)


def _are_strangers(a: Site, b: Site) -> bool:
    """Whether they are of different teams, or one is a bound copy."""
    return a.touch.by.team != b.touch.by.team or a.touch.is_bound or b.touch.is_bound
