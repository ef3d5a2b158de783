"""The base class of passes, and `run_pass`, which runs a pass after its prerequisites."""

import sys
from abc import abstractmethod
from collections.abc import Generator, Iterable, Sequence
from contextlib import contextmanager
from dataclasses import dataclass
from typing import ClassVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from choreo_dialect import ops
from choreo_dialect.attributes import Words, word
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.migration import migrate
from choreo_dialect.module import functions, require_analysable, verify
from choreo_dialect.provenance import location_of

from ..targets.base import Target
from . import registry
from .context import PassContext, current_context, guard_around


@dataclass(frozen=True)
class FunctionPass(ModulePass):
    """Runs on each function in turn. The fields of a dataclass subclass are its options."""

    needs: ClassVar[tuple[str, ...]] = ()
    """The names of prerequisite passes. Any that is still due runs first."""
    reaches: ClassVar[ops.Stage] = ops.Stage.UNCHECKED
    """The stage that a checked function has reached after this pass."""
    runs_once: ClassVar[bool] = False
    """Whether the pass is recorded on the function, so that running it again does nothing."""

    @abstractmethod
    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None: ...

    def needs_for(self, function: ops.FuncOp) -> Iterable[str]:
        """The prerequisites for `function`. Override this if they depend on the function."""
        return self.needs

    def is_due(self, function: ops.FuncOp) -> bool:
        """Whether this pass has yet to run on `function`."""
        return _mark(self.name) not in function.passes_run

    def remark(self, diagnostics: Diagnostics, op: Operation, message: str) -> None:
        """Emit a remark, except in the fallback for overlapping arguments, where it misleads."""
        guard, are_apart = guard_around(op)
        if are_apart or not guard:
            diagnostics.remark(location_of(op), self.name, message)

    def apply(self, ctx: Context, op: ModuleOp) -> None:
        if context := current_context():
            return run_pass(self, list(functions(op)), context)
        with on_its_own(op):
            self.apply(ctx, op)


@contextmanager
def on_its_own(module: ModuleOp, target: Target | None = None) -> Generator[Diagnostics]:
    """Set up a context for passes run by another xDSL tool. Errors raise; warnings print."""
    diagnostics = Diagnostics()
    migrate(module)
    verify(module, diagnostics)
    diagnostics.raise_on_errors()
    require_analysable(module, diagnostics)
    with PassContext(diagnostics, target).active():
        yield diagnostics
    diagnostics.raise_on_errors()
    sys.stderr.write(diagnostics.render())


def _mark(name: str) -> str:
    """The name under which a function's `ran` property lists a pass."""
    return name.removeprefix("choreo-").replace("-", "_")


def run_pass(each: FunctionPass, subjects: Sequence[ops.FuncOp], context: PassContext) -> None:
    """Run the prerequisites that are due, then `each`. `context` must be active."""
    wanted: dict[str, list[ops.FuncOp]] = {}
    for function in subjects:
        for name in each.needs_for(function):
            wanted.setdefault(name, []).append(function)
    for name, wanting in wanted.items():
        needed = context.needed_pass(name)
        assert isinstance(needed, FunctionPass)
        if due := [function for function in wanting if needed.is_due(function)]:
            run_pass(needed, due, context)
    with context.around(each):
        for function in subjects:
            if not each.runs_once or each.is_due(function):
                each.run(function, context.diagnostics)
            _record(each, function, context)


def _record(each: FunctionPass, function: ops.FuncOp, context: PassContext) -> None:
    while context.assumed_guards:
        context.assumed_guards.pop().guard = word("relied")
    ran, verdicts = dict.fromkeys(function.passes_run), list(map(_mark, registry.VERDICTS))
    if each.runs_once or (_mark(each.name) in verdicts and not context.diagnostics.has_errors):
        ran[_mark(each.name)] = None
    if all(verdict in ran for verdict in verdicts):
        function.reach(ops.Stage.CHECKED)
    if function.stage:
        function.reach(each.reaches)
        ran = {mark: None for mark in ran if mark not in verdicts}
    function.ran = Words(tuple(ran)) if ran else None
