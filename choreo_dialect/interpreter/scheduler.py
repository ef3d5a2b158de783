"""Decides who runs next, releases barriers, and explains why nobody can run."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from random import Random
from typing import NamedTuple

from xdsl.ir import Operation

from ..provenance import location_of
from .accesses import AccessFunctions
from .clocks import merged
from .faults import Deadlock, Fault
from .forecast import Evaluator
from .membership import is_member
from .strands import Exit, Run, Steps, Strand, Team


class Barrier(NamedTuple):
    """Among the members of `team`, or without one all in `scope`."""

    op: Operation
    scope: Run
    team: Team | None
    is_implied: bool
    """The program did not write it, so it does not miss those who have finished."""


@dataclass(eq=False)
class _Meeting:
    arrived: dict[Strand, None] = field(default_factory=dict[Strand, None])
    threads: int = 0


class Wait(NamedTuple):
    """A strand waits at `op` for `what`, which lacks the triggers of the threads `missing`."""

    op: Operation
    what: str
    missing: Callable[[], int]


class Scheduler:
    """Without `random`, instances run in order, each as far as it can."""

    def __init__(self, memory: AccessFunctions, evaluate: Evaluator, random: Random | None) -> None:
        self._memory, self._evaluate, self._random = memory, evaluate, random
        self._haste = random.choice((0, 0.05, 0.5)) if random else 0
        """How often a barrier opens or a copy lands while somebody could still run."""
        self._ready: deque[Strand] = deque()
        self._meetings: dict[Barrier, _Meeting] = {}
        self._waits: dict[Strand, Wait] = {}
        self._landings: list[Callable[[], None]] = []

    def run(self, root: Strand) -> Exit | None:
        self._ready.append(root)
        while True:
            strand = self._memory.strand = self._next()
            assert strand.steps
            try:
                next(strand.steps)
            except StopIteration as end:
                if strand.run is None:
                    return end.value
                strand.steps = None
                strand.run.unfinished -= 1
                if not strand.run.unfinished:
                    self._ready.appendleft(strand.run.parent)

    def _next(self) -> Strand:
        ready, random = self._ready, self._random
        if random and random.random() < self._haste:
            _ = self._land_one() if random.random() < 0.5 else self._open_a_barrier()
        while not ready:
            if not (self._open_a_barrier() or self._land_one()):
                raise self._standstill()
        if random:
            ready.rotate(random.randrange(len(ready)))
        return ready.popleft()

    def fork(self, run: Run) -> Steps[None]:
        """Its parent waits until all its strands have finished."""
        if run.strands:
            run.unfinished, run.parent.inner = len(run.strands), run
            self._ready.extendleft(reversed(run.strands))
            yield
            run.parent.inner = None

    def give_way(self, strand: Strand) -> Steps[None]:
        self._ready.append(strand)
        yield

    def sleep(self, strand: Strand, wait: Wait) -> Steps[None]:
        self._waits[strand] = wait
        yield

    def wake(self, strands: Iterable[Strand]) -> None:
        for strand in strands:
            del self._waits[strand]
            self._ready.append(strand)

    def later(self, landing: Callable[[], None]) -> None:
        self._landings.append(landing)

    def _land_one(self) -> bool:
        if not self._landings:
            return False
        self._landings.pop(self._random.randrange(len(self._landings)) if self._random else 0)()
        return True

    def meet(self, strand: Strand, barrier: Barrier) -> Steps[int]:
        """Gives the threads that have met."""
        meeting = self._meetings.get(barrier) or self._meetings.setdefault(barrier, _Meeting())
        meeting.arrived[strand] = None
        meeting.threads |= strand.threads
        yield
        return meeting.threads

    def _absent(self, barrier: Barrier) -> Iterable[Strand]:
        arrived = self._meetings[barrier].arrived
        # A barrier of group code also waits for a group whose threads have just finished.
        is_direct = next(iter(arrived)).run is barrier.scope
        for strand in barrier.scope.strands if is_direct else barrier.scope.leaves():
            if strand not in arrived and (strand.steps or not barrier.is_implied):
                verdict = is_member(strand, barrier.team, self._evaluate)
                if verdict or (verdict is None and strand.steps):
                    yield strand

    def _open_a_barrier(self) -> bool:
        barriers = list(self._meetings)
        if self._random:
            self._random.shuffle(barriers)
        for barrier in barriers:
            if not any(self._absent(barrier)):
                arrived = self._meetings.pop(barrier).arrived
                known = merged([strand.clock.stamp() for strand in arrived])
                for strand in arrived:
                    strand.clock.known = known
                self._ready.extend(arrived)
                return True
        return False

    def _standstill(self) -> Fault:
        if not self._waits:
            first, *others = (barrier.op for barrier in self._meetings)
            message = "some instances wait at this barrier, and others never reach it"
            return Fault("divergent-barrier", message, *others).at(first)
        stuck = [(s, wait.op, wait.what, wait.missing()) for s, wait in self._waits.items()]
        for barrier, meeting in self._meetings.items():
            absent = sum(strand.threads for strand in self._absent(barrier))
            stuck += [(strand, barrier.op, "a barrier", absent) for strand in meeting.arrived]
        sentences = {f"{_named(strand)} waits for {what}": op for strand, op, what, _ in stuck}
        first, *others = dict.fromkeys(op for _, op, _, _ in stuck)
        is_cycle = _has_cycle([(strand.threads, missing) for strand, _, _, missing in stuck])
        message = "; ".join(sentences) + ("" if is_cycle else "; nobody is left to trigger")
        return Deadlock(message, *others, is_cycle=is_cycle).at(first)


def _named(strand: Strand) -> str:
    if strand.team:
        return f"the team on line {location_of(strand.team.op).line}"
    return "the block" if strand.group is None else f"group {strand.group}"


def _has_cycle(waiters: list[tuple[int, int]]) -> bool:
    """Each is a pair of its own threads and those that it waits for."""
    while True:
        waiting = 0
        for threads, _ in waiters:
            waiting |= threads
        rest = [(threads, missing) for threads, missing in waiters if missing & waiting]
        if len(rest) == len(waiters):
            return bool(rest)
        waiters = rest
