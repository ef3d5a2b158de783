"""What the passes of one compilation share. xDSL's interface for passes has no room for it."""

from __future__ import annotations

from collections.abc import Callable, Generator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from contextvars import ContextVar

from xdsl.ir import Operation
from xdsl.passes import ModulePass

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import ancestors

from ..targets import Cpu, Target
from ..targets.processor import Processor
from ..targets.tuning import Tuning
from . import registry

Instrumentation = Callable[[ModulePass], AbstractContextManager[object]]
"""A context manager around each pass, to time it or to print the IR before and after."""


class PassContext:
    def __init__(self, diagnostics: Diagnostics, target: Target | None = None) -> None:
        self.diagnostics = diagnostics
        self.target = target or Cpu()
        self.around: Instrumentation = nullcontext
        self.needed_pass: Callable[[str], ModulePass] = lambda name: registry.load(name)()
        """Creates a prerequisite pass from its name in `needs`."""
        self.analyses: dict[object, tuple[object, object]] = {}
        """For each analysis, the fingerprint of the last function analysed and the result."""
        self.assumed_guards: set[ops.IfOp] = set()
        """The argument-overlap guards that the running pass has relied on."""

    @contextmanager
    def active(self) -> Generator[None]:
        token = _current.set(self)
        try:
            yield
        finally:
            _current.reset(token)


_current: ContextVar[PassContext | None] = ContextVar("choreo_passes", default=None)


def current_context() -> PassContext | None:
    return _current.get()


def current_target() -> Target:
    return context.target if (context := _current.get()) else Cpu()


def tuning() -> Tuning:
    return current_target().tuning


def processor() -> Processor:
    return current_target().processor


def guard_around(op: Operation) -> tuple[ops.IfOp | None, bool]:
    """The argument-overlap guard around `op`, and whether `op` is in its no-overlap branch."""
    for parent in ancestors(op):
        if isinstance(parent, ops.IfOp) and parent.guard:
            return parent, op.parent is parent.regions[0].block
        op = parent
    return None, False
