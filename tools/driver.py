"""One compilation: joins the frontend, the passes and a printer."""

import json
import re
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager, nullcontext
from functools import cached_property, partial
from typing import TYPE_CHECKING, TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from choreo_dialect import ops
from choreo_dialect.diagnostics import CompileError, Diagnostics
from choreo_dialect.module import functions, report_invalid, require_analysable
from choreo_dialect.traversal import find

from ..passes import registry
from ..passes.base import FunctionPass
from ..passes.context import Instrumentation, PassContext
from ..targets import TARGETS
from .deep_stack import with_deep_stack as with_deep_stack
from .errors import ToolError
from .host_compiler import HostCompiler
from .host_processor import processor_for
from .options import Options
from .pass_manager import PassManager
from .pipelines import Step, after_checks, configured, stages
from .pipelines import pipeline as pipeline
from .toolchain import build_for

if TYPE_CHECKING:
    from ..frontend.importer import ImportedFile

T = TypeVar("T")

_SHAPE_ERRORS = ("shape-mismatch", "invalid-shape", "invalid-value", "assertion")
_UNCHECKABLE = (
    ops.ContractOp,
    ops.DistributeOp,
    ops.PlaceOp,
    ops.SlotsOp,
    ops.NullOp,
    *ops.GPU_OPS,
    *ops.ENGINE_OPS,
)
_IR_START = re.compile(
    rb"(?:\s+|//[^\n]*)*+"
    rb'(builtin\.module|module\b|choreo\.(func|host)\b|"\w+\.[\w.]+"'
    rb"|[#!][\w$.]+ *=|%\w|\w+\.\w+ +(\w+ +)?@)"
)


def is_ir(data: bytes, name: str) -> bool:
    return name.endswith(".mlir") or (not name.endswith(".co") and bool(_IR_START.match(data)))


class Compilation:
    """Call its methods inside `with_deep_stack`. Those that check raise CompileError on errors."""

    def __init__(self, data: bytes, name: str, options: Options = Options()) -> None:  # noqa: B008
        self.options = options
        self.instrumentation: Instrumentation = nullcontext
        try:
            self.diagnostics = Diagnostics(options.warnings, remarks=options.remarks)
        except ValueError as error:
            raise ToolError(str(error)) from None
        build = build_for(name, options)
        self.host_compiler = HostCompiler(build)
        self.processor = processor_for(build)
        self.imported: ImportedFile | None = None
        """What the frontend knows, unless the input is IR."""
        self.module = self._load(data, name)

    @cached_property
    def context(self) -> Context:
        """The xDSL context, with all the dialects that the IR may use."""
        from .ir_text import context_for

        return context_for(self.options)

    def _load(self, data: bytes, name: str) -> ModuleOp:
        if is_ir(data, name):
            from .ir_text import parse_ir

            return parse_ir(data, name, self.diagnostics, self.context)
        from ..frontend.importer import import_with_symbols

        self.imported = import_with_symbols(
            data,
            name,
            self.options.macros,
            self.diagnostics,
            self.host_compiler,
            partial_copies=self.options.partial_copies,
            typed_calls=self.options.machine.needs_call_types,
        )
        return self.imported.module

    def configured(self, short_name: str) -> FunctionPass:
        return configured(short_name, self.options)

    @contextmanager
    def pass_manager(self) -> Generator[PassManager]:
        context = PassContext(self.diagnostics, self.options.machine_with(self.processor))
        context.around = self.instrumentation
        with context.active():
            yield PassManager(self.module, self.options, context, lambda: self.context)

    def apply(self, passes: Iterable[ModulePass]) -> None:
        with self.pass_manager() as manager:
            for each in passes:
                manager.run(Step(each))

    def run(self, entries: Iterable[str]) -> None:
        with self.pass_manager() as manager:
            manager.run_entries(entries)

    def _run_what_is_due(self, entries_for: Callable[[ops.FuncOp], list[str]]) -> None:
        """Functions at the same stage go through their passes together."""
        alike: dict[tuple[str, ...], set[ops.FuncOp]] = {}
        for function in functions(self.module):
            alike.setdefault(tuple(entries_for(function)), set()).add(function)
        with self.pass_manager() as manager:
            for entries, subjects in alike.items():
                manager.run_entries(entries, set(functions(self.module)) - subjects)
        self.diagnostics.raise_on_errors()

    def check_shapes(self) -> None:
        """Add the errors in shapes and constants to the frontend's, leaving the IR as it is."""
        require_analysable(self.module, self.diagnostics)
        found = Diagnostics()
        with PassContext(found).active():
            registry.load("insert-checks")().apply(Context(), self.module.clone())
        self.diagnostics.extend(d for d in found.reported if d.code in _SHAPE_ERRORS)
        self.diagnostics.raise_on_errors()

    def check(self) -> None:
        """Run the checks. Optimised functions are skipped: they were checked before."""
        fresh = [op for op in functions(self.module) if op.reached < ops.Stage.OPTIMIZED]
        for function in (op for op in fresh if find(op, _UNCHECKABLE)):
            message = "this function was lowered without being checked; run choreo-check first"
            report_invalid(self.diagnostics, function, message)
            self.diagnostics.raise_on_errors()
        self._run_what_is_due(lambda function: stages(self.options, function)[0])
        for op in find(self.module, ops.InvalidOp):
            report_invalid(self.diagnostics, op, "this statement had an error")
        self.diagnostics.raise_on_errors()

    def lower(self) -> None:
        """Run what follows the checks."""
        self._run_what_is_due(partial(after_checks, self.options))

    def translate(self, when_checked: Callable[[], None] = lambda: None) -> bytes:
        """The source code for the target of the options."""
        from ..lowering.expressions import NotLegalized

        self._refuse_other_targets()
        self.check()
        when_checked()
        self.lower()
        try:
            return self.options.machine.print(self.module)
        except NotLegalized as error:  # only edited IR and a plug-in's ops get here
            report_invalid(self.diagnostics, error.op, str(error))
            self.diagnostics.raise_on_errors()
            raise

    def to_cpp(self) -> bytes:
        if self.options.machine.flag != "--to-cpp":
            self.options = self.options._replace(target="cpu")
        return self.translate()

    def to_cuda(self) -> bytes:
        self.options = self.options._replace(target="cuda")
        return self.translate()

    def _refuse_other_targets(self) -> None:
        for name in TARGETS:
            if issubclass(self.options.target_class, TARGETS[name]):
                continue
            other = self.options._replace(target=name).machine
            for function in filter(other.has_lowered, functions(self.module)):
                flag = f"--target={name}" if other.flag == self.options.machine.flag else other.flag
                message = f"this IR has been lowered for {other.title}; print it with {flag}"
                report_invalid(self.diagnostics, function, message)
                self.diagnostics.raise_on_errors()

    def report(self) -> str:
        """The diagnostics so far, in the format that was asked for."""
        if self.options.diagnostics_format == "json":
            return json.dumps([d.as_json() for d in self.diagnostics.reported]) + "\n"
        return self.diagnostics.render()


def compile_with(
    data: bytes, name: str, options: Options, stage: Callable[[Compilation], T]
) -> tuple[T, str]:
    """Return the result of `stage` and the warnings. Errors are raised as a ToolError."""

    def work() -> tuple[T, str]:
        compilation = Compilation(data, name, options)
        try:
            return stage(compilation), compilation.report()
        except CompileError:
            raise ToolError("", compilation.report()) from None

    return with_deep_stack(work)
