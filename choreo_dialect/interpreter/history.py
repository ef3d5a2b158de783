"""Who has touched an element, and what it is called when two accesses are not ordered."""

from __future__ import annotations

from collections.abc import Callable
from typing import Literal, NamedTuple

from xdsl.ir import Operation

from .. import ops
from .clocks import Agent, Clock
from .faults import Fault, Findings, Row

Kind = Literal["read", "write", "atomic"]


class Transfer(Agent):
    """A copy or a product that may be in flight. It ends where somebody waits for it."""

    def __init__(self, op: ops.AsyncOp, issuer: Clock, after: list[Transfer]) -> None:
        super().__init__()
        self.op, self.after = op, after
        self.issued = issuer, issuer.tick
        self.party = 0
        """The threads that have issued it."""
        self.generation: Agent | None = None
        """The generation that it is bound to."""
        self.releases: list[Operation] = []
        """The triggers of its party while it was in flight."""
        self.deliveries: list[Callable[[], None]] = []

    @property
    def is_in_flight(self) -> bool:
        return not self.ends

    def follows(self, other: Agent) -> bool:
        return self is other or any(earlier.follows(other) for earlier in self.after)

    def land(self) -> None:
        """Its data arrives, which orders nothing."""
        while self.deliveries:
            self.deliveries.pop()()

    def end_at(self, agent: Agent, tick: int) -> None:
        self.ends.setdefault(agent, tick)
        for earlier in self.after:
            earlier.end_at(self, 0)
        self.after = []


class Access(NamedTuple):
    """`clock` says what comes before it. It is recorded as the `tick` of `agent`."""

    op: Operation
    agent: Agent
    tick: int
    clock: Clock
    team: Operation | None
    findings: Findings
    finds_data: bool = False
    """Of a read: whether a write by another team, or by a bound copy, comes before it."""

    def follows(self, earlier: Access) -> bool:
        if self.clock.knows(earlier.agent, earlier.tick):
            return True
        return isinstance(self.agent, Transfer) and self.agent.follows(earlier.agent)

    @property
    def is_bound(self) -> bool:
        return isinstance(self.agent, Transfer) and self.agent.generation is not None

    @property
    def is_in_flight(self) -> bool:
        return isinstance(self.agent, Transfer) and self.agent.is_in_flight


Accesses = tuple[Access, ...]


class History:
    """The accesses that a later one may conflict with. The elements of a tile share one."""

    __slots__ = ("atomics", "first_writes", "reads", "writes")

    def __init__(
        self, writes: Accesses, reads: Accesses, atomics: Accesses, first_writes: Accesses
    ) -> None:
        self.writes, self.reads, self.atomics = writes, reads, atomics
        self.first_writes = first_writes
        """Of shared memory in a region with events: the first write of each statement."""

    def after_read(self, access: Access, is_shared: bool) -> History:
        if self.first_writes:
            foreign = (w for w in self.first_writes if w.is_bound or w.team is not access.team)
            access = access._replace(finds_data=any(map(access.follows, foreign)))
        for earlier in self.writes + self.atomics:
            if not access.follows(earlier):
                _report(earlier, "write", access, "read", is_shared)
        return History(self.writes, _with(self.reads, access), self.atomics, self.first_writes)

    def after_atomic(self, access: Access, is_shared: bool) -> History:
        _require_order(self.writes, "write", access, is_shared)
        _require_order(self.reads, "read", access, is_shared)
        return History(self.writes, self.reads, _with(self.atomics, access), self.first_writes)

    def after_write(self, access: Access, is_shared: bool) -> History:
        """Unordered writes remain in the result, and conflict unless the values are equal."""
        _require_order(self.reads, "read", access, is_shared)
        _require_order(self.atomics, "write", access, is_shared)
        writes = (*(w for w in self.writes if not access.follows(w)), access)
        if not access.clock.known:  # outside all regions, so all that follows comes later
            return History(writes, (), (), ())
        first = self.first_writes
        is_fill = access.team is not None or isinstance(access.agent, Transfer)
        if is_shared and is_fill and access.findings.live_events:
            first += () if any(w.op is access.op for w in first) else (access,)
        return History(writes, self.reads, self.atomics, first)

    def judge_writes(self, are_equal: bool, is_shared: bool) -> None:
        *rivals, last = self.writes
        for earlier in rivals:
            if earlier.is_in_flight or not are_equal:
                _report(earlier, "write", last, "write", is_shared)


UNTOUCHED = History((), (), (), ())


def _with(accesses: Accesses, access: Access) -> Accesses:
    """Whatever conflicts with an access that `access` follows conflicts with `access` too."""
    kept = len(accesses)
    while kept and access.follows(accesses[kept - 1]):
        kept -= 1
    return (*accesses[:kept], access)


def _require_order(accesses: Accesses, kind: Kind, write: Access, is_shared: bool) -> None:
    for earlier in accesses:
        if not write.follows(earlier):
            _report(earlier, kind, write, "write", is_shared)


def _report(earlier: Access, was: Kind, later: Access, kind: Kind, is_shared: bool) -> None:
    row, fault = _classified(earlier, was, later, kind, is_shared)
    later.findings.report(row, fault.at(later.op))


def _classified(
    earlier: Access, was: Kind, later: Access, kind: Kind, is_shared: bool
) -> tuple[Row, Fault]:
    transfer = earlier.agent if isinstance(earlier.agent, Transfer) else None
    if transfer and isinstance(transfer.op, ops.MmaOp) and later.clock.knows(*transfer.issued):
        what = "reads this element" if was == "read" else "adds to this accumulator"
        message = f"a product that {what} may still be in flight"
        return Row.IN_FLIGHT, Fault("mma-in-flight", message, earlier.op, *transfer.releases)
    is_foreign = earlier.is_bound or later.is_bound or earlier.team is not later.team
    is_handover = is_foreign and bool(later.findings.live_events)
    if is_handover and is_shared and was != kind:
        read = earlier if was == "read" else later
        if read.finds_data or read.is_bound:
            message = "this stage is written again while it may still be in use"
            return Row.EARLY_WRITE, Fault("write-before-release", message, earlier.op)
        message = "this stage may be read before it is written"
        return Row.EARLY_READ, Fault("read-before-full", message, earlier.op)
    if earlier.is_in_flight and not is_handover:
        code, side = ("source-clobbered", "from") if was == "read" else ("use-before-wait", "to")
        return Row.IN_FLIGHT, Fault(code, f"a copy {side} this element is in flight", earlier.op)
    return Row.RACE, Fault("data-race", f"nothing orders this {kind} and a {was}", earlier.op)
