"""One slot of an event: its generations, and how far each thread has triggered and waited."""

from __future__ import annotations

from collections import defaultdict

from xdsl.ir import Operation

from .clocks import Agent, Stamp, Vector, joined, merged
from .faults import Fault, Findings, Row
from .history import Transfer
from .scheduler import Scheduler, Wait
from .strands import EVERYONE, Steps, Strand


class _Counts:
    """A number for each thread, held as the set of threads for each number."""

    def __init__(self, start: int) -> None:
        self.threads = {start: EVERYONE}

    def of(self, threads: int) -> list[int]:
        return [count for count, those in self.threads.items() if those & threads]

    def advance(self, threads: int, at_least: int = 0) -> dict[int, int]:
        """Gives the threads by the number that they had, or were raised to."""
        moved: dict[int, int] = defaultdict(int)
        for count in self.of(threads):
            moved[max(count, at_least)] |= self.threads[count] & threads
            if rest := self.threads.pop(count) & ~threads:
                self.threads[count] = rest
        for count, those in moved.items():
            self.threads[count + 1] = self.threads.get(count + 1, 0) | those
        return moved


class Generation(Agent):
    """It ends at each wait for it."""

    def __init__(self) -> None:
        super().__init__()
        self.arrived = self.weight = 0
        self.triggers: list[tuple[Operation, Stamp]] = []
        self.waits: list[tuple[Operation, Agent, int]] = []
        self.copies: list[Transfer] = []
        self.copies_to_land = 0
        self.sleepers: list[Strand] = []
        self.overtaker: Operation | None = None
        """A trigger of the next generation that is not ordered after this one's completion."""
        self.known: Vector = {}
        self._joins: dict[int, tuple[Vector, Vector]] = {}

    def added_to(self, known: Vector) -> Vector:
        """Threads that shared a vector go on sharing one."""
        if id(known) not in self._joins:
            self._joins[id(known)] = known, joined(known, self.known)
        return self._joins[id(known)][1]


class Slot:
    """With a `threshold`, so many arrivals complete a generation, whoever makes them."""

    def __init__(
        self, name: str, is_ready: bool, threshold: int, scheduler: Scheduler, findings: Findings
    ) -> None:
        self.name, self.threshold = name, threshold
        self.triggerers = 0
        self._scheduler, self._findings = scheduler, findings
        self._generations: dict[int, Generation] = defaultdict(Generation)
        self._complete = int(is_ready)
        """How many generations are."""
        self._arrivals = threshold * is_ready
        self._triggered, self.waited = _Counts(int(is_ready)), _Counts(0)
        self._awaited = 0
        """How many generations somebody has waited for, or skipped."""

    @property
    def _needed(self) -> int:
        """If only block code triggers it, that acts for everybody."""
        return self.triggerers or EVERYONE

    def _is_triggered(self, generation: Generation) -> bool:
        if self.threshold:
            return generation.weight == self.threshold
        return generation.arrived == self._needed

    def trigger(self, op: Operation, strand: Strand, threads: int | None) -> None:
        """Without `threads`, it is the trigger of block code."""
        if self.threshold:
            numbers = self._arrive(threads.bit_count() if threads else self.threshold)
        else:
            numbers = self._triggered.advance((threads or EVERYONE) & self._needed)
            for number, those in numbers.items():
                self._generations[number].arrived |= those
        if numbers and (first := min(numbers)):
            self._require_completed(first - 1, op, strand)
        stamp = strand.clock.stamp()
        for number in numbers:
            self._generations[number].triggers.append((op, stamp))
        self._advance()

    def _arrive(self, weight: int) -> list[int]:
        numbers: list[int] = []
        while weight:
            number, arrived = divmod(self._arrivals, self.threshold)
            part = min(weight, self.threshold - arrived)
            self._generations[number].weight += part
            self._arrivals, weight = self._arrivals + part, weight - part
            numbers.append(number)
        return numbers

    def bind(self, copy: Transfer, is_party_known: bool) -> None:
        if self.threshold:
            number = self._arrivals // self.threshold
        else:
            counts = self._triggered.of(copy.party & self._needed)
            if not counts and not is_party_known:
                counts = [min(self._triggered.of(self._needed))]
            elif not counts:
                message = f"this copy is bound to {self.name}, which its party never triggers"
                self._mismatch(message, copy.op)
            number = max(counts, default=self._complete)
        generation = copy.generation = self._generations[number]
        generation.copies.append(copy)
        generation.copies_to_land += 1

        def land() -> None:
            copy.land()
            generation.copies_to_land -= 1
            self._advance()

        self._scheduler.later(land)

    def _advance(self) -> None:
        generations = self._generations
        while self._is_triggered(new := generations[self._complete]) and not new.copies_to_land:
            old = generations[self._complete - 1]
            new.known = joined(old.known, merged(stamp for _, stamp in new.triggers))
            for copy in new.copies:
                copy.end_at(new, 0)
            for op, waiter, tick in old.waits:
                if not _covers(new.known, waiter, tick):
                    self._overrun(self._complete - 1, op)
            self._complete += 1
            self._scheduler.wake(new.sleepers)

    def wait(self, op: Operation, strand: Strand, threads: int, at_least: int) -> Steps[None]:
        first = min(self.waited.of(threads))
        number = max(self.waited.advance(threads, at_least))
        generation = self._generations[number]
        if number >= self._complete:
            generation.sleepers.append(strand)
            what = f"generation {number} of {self.name}"
            yield from self._scheduler.sleep(strand, Wait(op, what, self._missing))
        if number + 1 < self._complete:
            self._overrun(number, op)
        clock = strand.clock
        clock.known = generation.added_to(clock.known)
        generation.waits.append((op, clock, clock.tick))
        self._awaited = max(self._awaited, number + 1)
        for passed in range(first, number + 1):
            clock.outlive(self._generations[passed])

    def _missing(self) -> int:
        if self.threshold:
            return EVERYONE
        return self.triggerers & ~self._generations[self._complete].arrived

    def _require_completed(self, number: int, op: Operation, strand: Strand) -> None:
        generation, clock = self._generations[number], strand.clock
        if clock.knows(generation, 0):
            return
        is_complete = number < self._complete and not generation.copies
        stamps = (stamp for _, stamp in generation.triggers)
        if not (is_complete and all(clock.knows(agent, tick) for agent, tick, _ in stamps)):
            generation.overtaker = op

    def _overrun(self, number: int, wait: Operation) -> None:
        triggers = dict.fromkeys(op for op, _ in self._generations[number + 1].triggers)
        message = f"generation {number + 1} of {self.name} can complete before this wait"
        self._mismatch(f"{message} for generation {number} has ended", wait, *triggers)

    def close(self) -> None:
        """The end of its scope. Nothing is asked of triggers that nobody waits for."""
        for number, generation in sorted(self._generations.items()):
            which = f"generation {number} of {self.name}"
            if generation.overtaker and number < self._awaited:
                message = f"this trigger can come before {which} is complete"
                self._mismatch(message, generation.overtaker)
            for copy in generation.copies if number >= self._awaited else ():
                lack = "nobody waits for" if self._is_triggered(generation) else "is not triggered"
                self._mismatch(f"this copy is bound to {which}, which {lack}", copy.op)

    def _mismatch(self, message: str, op: Operation, *others: Operation) -> None:
        self._findings.report(Row.MISMATCH, Fault("event-mismatch", message, *others).at(op))


def _covers(known: Vector, agent: Agent, tick: int) -> bool:
    return known.get(agent, -1) >= tick or any(_covers(known, *end) for end in agent.ends.items())
