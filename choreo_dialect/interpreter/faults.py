"""What can go wrong in a run."""

from __future__ import annotations

from enum import IntEnum, auto
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation

from ..diagnostics import Diagnostic, Note, Severity
from ..provenance import location_of

UNDEFINED_BEHAVIOUR = "undefined-behaviour"
"""The code for what C++ leaves undefined, such as signed overflow. No diagnostic has it."""


class Fault(BaseException):
    """A rule of the language is broken at `op`; `others` are the other statements involved.

    It is no `Exception`, as xDSL answers each of those by printing the whole module.
    """

    def __init__(self, code: str, message: str, *others: Operation) -> None:
        super().__init__(f"{message} [{code}]")
        self.code, self.message, self.others = code, message, others
        self.op: Operation | BlockArgument | None = None

    def at(self, op: Operation | BlockArgument) -> Fault:
        if self.op is None:
            self.op = op
        return self

    def diagnostic(self, severity: Severity = "error") -> Diagnostic:
        assert self.op is not None
        notes = tuple(Note(location_of(op), "this is involved") for op in self.others)
        return Diagnostic(severity, location_of(self.op), self.code, self.message, notes)


class Deadlock(Fault):
    """Nobody can run. Without a cycle of waits, a trigger is missing: `event-mismatch`."""

    def __init__(self, message: str, *others: Operation, is_cycle: bool) -> None:
        super().__init__("deadlock", message, *others)
        self.is_cycle = is_cycle


class Row(IntEnum):
    """The faults of a region with events are symptoms of each other, so the first row counts."""

    EARLY_READ = auto()
    EARLY_WRITE = auto()
    IN_FLIGHT = auto()
    MISMATCH = auto()
    RACE = auto()


class Findings:
    """While there are events, a run goes on after a race, in case an earlier row applies too."""

    def __init__(self) -> None:
        self.live_events = 0
        self._by_row: dict[Row, Fault] = {}

    def report(self, row: Row, fault: Fault) -> None:
        if not self.live_events:
            raise fault
        first = self._by_row.setdefault(row, fault)
        if first.code == fault.code:
            named = (op for op in (*first.others, fault.op, *fault.others) if op is not first.op)
            first.others = tuple(dict.fromkeys(op for op in named if isinstance(op, Operation)))

    def verdict(self, last: Fault | None) -> Fault | None:
        """`last` has ended the run. It may be only the result of a race."""
        if isinstance(last, Deadlock) or not self._by_row:
            return last
        return self._by_row[min(self._by_row)]


class Undefined(NamedTuple):
    """A value that may be computed with and stored. Depending on it is the fault."""

    code: str
    message: str

    @property
    def fault(self) -> Fault:
        return Fault(self.code, self.message)


UNINITIALIZED = Undefined("uninitialized-read", "this reads what nothing has written")


def require(condition: object, code: str, message: str) -> None:
    if not condition:
        raise Fault(code, message)
