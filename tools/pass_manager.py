"""Runs passes on a module. The IR is verified after each pass from xDSL or a plug-in."""

from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import contextmanager
from traceback import walk_tb

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass
from xdsl.rewriter import InsertPoint, Rewriter
from xdsl.utils.arg_spec import ArgSpec
from xdsl.utils.exceptions import DiagnosticException

from choreo_dialect import ops
from choreo_dialect.attributes import Words
from choreo_dialect.module import functions, reason_of, require_analysable, verify
from choreo_dialect.provenance import location_of, op_name
from choreo_dialect.traversal import blocks

from ..passes import registry
from ..passes.base import FunctionPass, run_pass
from ..passes.context import PassContext
from .added_passes import addition_in
from .errors import ToolError
from .options import Options
from .pass_pipeline import make_pass
from .pipelines import Step, steps_of_entry
from .plugins.faults import blaming

_FUNCTIONS = ("choreo.func", "func.func", "any")
_CHECKS = {f"choreo-{name}" for name in registry.CHECK}


class PassManager:
    """After an error only the checking passes still run, so that all errors are reported."""

    def __init__(
        self, module: ModuleOp, options: Options, context: PassContext, ir: Callable[[], Context]
    ) -> None:
        self.module, self.options, self.context, self._ir = module, options, context, ir
        self.diagnostics = context.diagnostics
        self.verifies_own_passes = False
        self._is_analysable = False
        context.needed_pass = self._needed

    def run_entries(self, entries: Iterable[str], others: Iterable[ops.FuncOp] = ()) -> None:
        """Run on all functions but `others`. Exclusions are listed, as a pass may replace ops."""
        spared = set(others)
        for entry in entries:
            addition, done = addition_in(entry), set[ops.FuncOp]()
            if addition:
                done = {op for op in functions(self.module) if addition.mark in op.passes_run}
            for step in steps_of_entry(entry, self.options):
                self.run(step, spared | done)
            if addition and not self.diagnostics.has_errors:
                for function in self._functions_but(spared | done):
                    function.ran = Words((*function.passes_run, addition.mark))

    def run(self, step: Step, others: Iterable[ops.FuncOp] = ()) -> None:
        each, anchors = step
        if self.diagnostics.has_errors and each.name not in _CHECKS:
            return
        subjects = self._functions_but(spared := set(others))
        if isinstance(each, FunctionPass):
            if anchors[1:] or (anchors and anchors[0] not in _FUNCTIONS):
                raise ToolError(f"{each.name} runs on choreo.func, not on {anchors[-1]}")
            is_own = each.name in registry.PASSES
            if not self._is_analysable and (is_own or each.needs):
                require_analysable(self.module, self.diagnostics)
                self._is_analysable = True
            if not is_own:
                with self._distrusting(each):
                    return run_pass(each, subjects, self.context)
            run_pass(each, subjects, self.context)
            return self._verify_after(each) if self.verifies_own_passes else None
        with self._distrusting(each), self.context.around(each):
            roots = self._anchored(anchors) if anchors or not spared else subjects
            for root in (root for root in roots if root not in spared):
                with _as_module(root) as module:
                    each.apply(self._ir(), module)

    def _functions_but(self, others: set[ops.FuncOp]) -> list[ops.FuncOp]:
        return [function for function in functions(self.module) if function not in others]

    def _needed(self, name: str) -> ModulePass:
        if f"choreo-{name}" in registry.PASSES:
            return registry.load(name)()
        return make_pass(ArgSpec(name, {}), self.options.catalog)

    def _anchored(self, anchors: Sequence[str]) -> list[Operation]:
        roots: list[Operation] = [self.module]
        for name in anchors:
            if name != "any" and not self._ir().get_optional_op(name):
                raise ToolError(f"cannot nest passes in {name}, as there is no such op")
            inside = (op for root in roots for block in blocks(root) for op in block.ops)
            roots = [op for op in inside if op_name(op) == name or (name == "any" and op.regions)]
        return roots

    @contextmanager
    def _distrusting(self, each: ModulePass) -> Generator[None]:
        with blaming(f"the pass {each.name} failed"):
            try:
                yield
            except DiagnosticException as error:  # xDSL's way to report a fault of the input
                at = location_of(_op_at_hand(error) or self.module)
                self.diagnostics.error(at, each.name, reason_of(error))
        self._is_analysable = False
        self._verify_after(each)

    def _verify_after(self, each: ModulePass) -> None:
        if not self.diagnostics.has_errors:
            verify(self.module, self.diagnostics, f"after the pass {each.name}, ")
            self.diagnostics.raise_on_errors()


def _op_at_hand(error: BaseException) -> Operation | None:
    """The op that `error` is about, found in the traceback's locals, as xDSL names none."""
    frames = reversed([frame for frame, _ in walk_tb(error.__traceback__)])
    values = (frame.f_locals.get(name) for frame in frames for name in ("op", "self"))
    return next((value for value in values if isinstance(value, Operation)), None)


@contextmanager
def _as_module(root: Operation) -> Generator[ModuleOp]:
    """Temporarily wrap `root` in a module, because xDSL's passes only run on modules."""
    if isinstance(root, ModuleOp):
        yield root
        return
    assert root.parent is not None
    place = InsertPoint(root.parent, root.next_op)
    root.detach()
    module = ModuleOp([root])
    try:
        yield module
    finally:
        Rewriter.inline_block(module.body.block, place)
