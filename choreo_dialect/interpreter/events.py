"""The statements on events."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls
from xdsl.ir import Operation

from .. import ops
from ..provenance import name_of
from . import signals
from .accesses import AccessFunctions
from .faults import Fault, require
from .forecast import Evaluator, Forecast
from .scheduler import Scheduler
from .slots import Slot
from .strands import EVERYONE, Steps, Strand, Team, thread_range


@dataclass(eq=False)
class Event:
    op: ops.EventOp
    slots: list[Slot]
    has_triggerers: bool = False
    primed: dict[tuple[Team, int], int] = field(default_factory=lambda: defaultdict(int))
    """The threads that have primed a slot, in each run of a team."""

    def was_primed(self, team: Team, threads: int) -> bool:
        """Whether an earlier run of the same body has primed all its slots."""
        runs = {run for run, _ in self.primed if run.op is team.op and run is not team}
        slots = range(len(self.slots))
        return any(all(self.primed.get((run, n), 0) & threads for n in slots) for run in runs)


class SlotName(NamedTuple):
    """A wait for it skips ahead to `generation`."""

    event: Event
    position: int
    generation: int

    @property
    def slot(self) -> Slot:
        return self.event.slots[self.position]


@register_impls
class SlotFunctions(InterpreterFunctions):
    @impl(ops.EventSlotOp)
    def slot(self, _: Interpreter, op: ops.EventSlotOp, args: PythonValues) -> PythonValues:
        event, index = args
        generation, position = divmod(index, len(event.slots))
        exists = index >= 0 and (op.ring or not generation)
        require(exists, "out-of-bounds", f"there is no slot {index} among {len(event.slots)}")
        return (SlotName(event, position, generation),)


class Events:
    def __init__(
        self, scheduler: Scheduler, memory: AccessFunctions, evaluate: Evaluator, is_mapped: bool
    ) -> None:
        self._scheduler, self._memory, self._evaluate = scheduler, memory, evaluate
        self._is_mapped = is_mapped
        self._live: list[Event] = []
        self._priming: dict[ops.EventOp, set[Operation]] = {}

    def declare(self, op: ops.EventOp) -> Event:
        if op not in self._priming:  # the checks have guarded what must be skipped
            self._priming[op] = set() if self._is_mapped else signals.priming_triggers(op)
        self._live.append(Event(op, self._fresh_slots(op)))
        self._memory.findings.live_events += 1
        return self._live[-1]

    def _fresh_slots(self, op: ops.EventOp) -> list[Slot]:
        stated = int(op.threshold.value) if op.threshold else 0
        thresholds = op.arrivals.data if op.arrivals else [stated] * op.length
        name, is_ready = name_of(op.result) or "event", op.ready is not None
        return [
            Slot(f"`{name}[{n}]`", is_ready, threshold, self._scheduler, self._memory.findings)
            for n, threshold in enumerate(thresholds)
        ]

    def close(self, event: Event) -> None:
        for slot in event.slots:
            slot.close()
        self._live.remove(event)
        self._memory.findings.live_events -= 1

    def reset(self, op: ops.ResetOp, args: PythonValues, strand: Strand) -> None:
        event: Event = args[0]
        if args[1]:
            for slot in event.slots:
                slot.close()
            event.slots, event.has_triggerers = self._fresh_slots(event.op), False

    def distinctions(self) -> Iterable[int]:
        """Sets of threads that have waited equally often, for a slot."""
        slots = (slot for event in self._live for slot in event.slots)
        return {threads for slot in slots for threads in slot.waited.threads.values()}

    def _slot(self, name: SlotName, strand: Strand) -> Slot:
        """Triggerers are found as late as possible, when most is known about regions' counts."""
        event = name.event
        if not (event.has_triggerers or name.slot.threshold):
            known = Forecast(self._evaluate, strand.values.get)
            found = signals.triggerers(event.op, known, self._evaluate)
            for slot, threads in zip(event.slots, found, strict=True):
                slot.triggerers = threads
            event.has_triggerers = True
        return name.slot

    def trigger(self, op: ops.TriggerOp, args: PythonValues, strand: Strand) -> Steps[None]:
        name: SlotName = args[0]
        if op in self._priming[name.event.op] and strand.team:
            if name.event.was_primed(strand.team, strand.threads):
                message = "the ring is still primed, so this is skipped"
                self._memory.warn(op, Fault("repeated-priming", message))
                return
            name.event.primed[strand.team, name.position] |= strand.threads
        self._slot(name, strand).trigger(op, strand, _performers(args, strand))
        yield from self._scheduler.give_way(strand)

    def wait(self, op: ops.AwaitOp, args: PythonValues, strand: Strand) -> Steps[None]:
        threads = _performers(args, strand) or EVERYONE
        return self._slot(args[0], strand).wait(op, strand, threads, args[0].generation)

    def bind(self, op: ops.BindOp, args: PythonValues, strand: Strand) -> None:
        copy = args[0].wait(strand)
        if copy and not copy.generation:  # each thread of its party gets here
            self._slot(args[1], strand).bind(copy, is_party_known=not self._is_mapped)


def _performers(args: PythonValues, strand: Strand) -> int | None:
    """None for block code."""
    if len(args) > 1:
        return thread_range(*args[1:])
    return strand.threads if strand.scopes else None
