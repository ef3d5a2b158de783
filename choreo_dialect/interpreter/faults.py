"""What can go wrong in a run."""

from __future__ import annotations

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
