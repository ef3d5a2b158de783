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
"""Gives the context in which a pass is run, to time it or to print the IR around it."""


class PassContext:
    def __init__(self, diagnostics: Diagnostics, target: Target | None = None) -> None:
        self.diagnostics = diagnostics
        self.target = target or Cpu()
        self.around: Instrumentation = nullcontext
        self.needed_pass: Callable[[str], ModulePass] = lambda name: registry.load(name)()
        """Makes a pass that another names in its `needs`."""
        self.analyses: dict[object, tuple[object, object]] = {}
        """By kind: a fingerprint of the function that was analysed, and the result."""
        self.assumed_guards: set[ops.IfOp] = set()
        """The tests for overlapping arguments whose outcome the running pass has been told."""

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
    """The test for overlapping arguments around `op`, and whether `op` is where they are apart."""
    for parent in ancestors(op):
        if isinstance(parent, ops.IfOp) and parent.guard:
            return parent, op.parent is parent.regions[0].block
        op = parent
    return None, False
