"""One compilation: joins the frontend, the passes and a printer."""

import json
import re
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from dataclasses import fields
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.passes import ModulePass

from choreo_dialect import ops
from choreo_dialect.diagnostics import CompileError, Diagnostics
from choreo_dialect.module import functions
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import find

from ..passes import registry
from ..passes.base import FunctionPass, run_pass
from ..passes.context import Observer, PassContext
from ..targets import TARGETS
from .deep_stack import with_deep_stack as with_deep_stack
from .errors import ToolError
from .host_compiler import HostCompiler
from .host_processor import processor_for
from .options import Options
from .toolchain import build_for

T = TypeVar("T")

_SHAPE_ERRORS = ("shape-mismatch", "invalid-shape", "invalid-value", "assertion")
_UNCHECKABLE = (ops.DistributeOp, ops.PlaceOp, ops.SlotsOp, ops.NullOp, *ops.GPU_OPS)
_IR_START = re.compile(rb'(?:\s+|//[^\n]*)*+"?(builtin\.module|module\b|choreo\.(func|host)\b)')


def is_ir(data: bytes, name: str) -> bool:
    return name.endswith(".mlir") or (not name.endswith(".co") and bool(_IR_START.match(data)))


def pipeline(options: Options, function: ops.FuncOp | None = None) -> list[str]:
    """The passes from source to printable IR; or those that `function` still needs."""
    target, stage = options.machine, function.reached if function else ops.Stage.UNCHECKED
    is_fresh = stage < ops.Stage.OPTIMIZED
    return [
        *registry.CHECK * is_fresh,
        *["drop-checks"] * (options.runtime_check != "all"),
        *["build-rings", "pipeline-dma"] * (is_fresh and options.pipelines),
        *target.optimizations * (is_fresh and options.optimize),
        *target.tunings * (stage < ops.Stage.LOWERED and options.optimize),
        *(target.remaining_lowerings(function) if function else target.lowerings),
    ]


def configured(short_name: str, options: Options) -> FunctionPass:
    """A pass of a named pipeline, with the options that the command line implies."""
    kind = registry.load(short_name)
    implied = options._asdict() | {
        "keep": options.runtime_check,
        "defer": options.sanitize or options.machine.keeps_copies_in_flight,
        "separate": options.sanitize,
    }
    if not options.stages:
        del implied["stages"]
    return kind(**{f.name: implied[f.name] for f in fields(kind) if f.name in implied})


class Compilation:
    """Call its methods inside `with_deep_stack`. Those that check raise CompileError on errors."""

    def __init__(self, data: bytes, name: str, options: Options = Options()) -> None:  # noqa: B008
        self.options = options
        self.observer: Observer | None = None
        try:
            self.diagnostics = Diagnostics(options.warnings, remarks=options.remarks)
        except ValueError as error:
            raise ToolError(str(error)) from None
        build = build_for(name, options)
        self.host_compiler = HostCompiler(build)
        self.processor = processor_for(build)
        self.module = self._load(data, name)

    def _load(self, data: bytes, name: str) -> ModuleOp:
        if is_ir(data, name):
            from .ir_text import parse_ir

            return parse_ir(data, name, self.diagnostics)
        from ..frontend.importer import import_choreo

        macros, partial = self.options.macros, self.options.partial_copies
        return import_choreo(
            data, name, macros, self.diagnostics, self.host_compiler, partial_copies=partial
        )

    def configured(self, short_name: str) -> FunctionPass:
        return configured(short_name, self.options)

    @contextmanager
    def _running_passes(self) -> Generator[PassContext]:
        context = PassContext(self.diagnostics, self.options.machine_with(self.processor))
        context.observer = self.observer
        with context.active():
            yield context

    def apply(self, passes: Iterable[ModulePass]) -> None:
        with self._running_passes():
            for each in passes:
                each.apply(Context(), self.module)

    def run(self, short_names: Iterable[str]) -> None:
        self.apply(map(self.configured, short_names))

    def check_shapes(self) -> None:
        """Add the errors in shapes and constants to the frontend's, leaving the IR as it is."""
        found = Diagnostics()
        with PassContext(found).active():
            registry.load("insert-checks")().apply(Context(), self.module.clone())
        self.diagnostics.extend(d for d in found.reported if d.code in _SHAPE_ERRORS)
        self.diagnostics.raise_on_errors()

    def check(self) -> None:
        """An optimised function has been checked, and no longer shows all that the checks need."""
        fresh = [op for op in functions(self.module) if op.reached < ops.Stage.OPTIMIZED]
        for function in (op for op in fresh if find(op, _UNCHECKABLE)):
            message = "this function was lowered without being checked; run choreo-check first"
            self.diagnostics.error(location_of(function), "invalid-ir", message)
            self.diagnostics.raise_on_errors()
        with self._running_passes() as context:
            for name in registry.CHECK:
                run_pass(self.configured(name), fresh, context)
        self.diagnostics.raise_on_errors()
        for op in find(self.module, ops.InvalidOp):
            self.diagnostics.error(location_of(op), "invalid-ir", "this statement had an error")
        self.diagnostics.raise_on_errors()

    def lower(self) -> None:
        """Run what follows the checks."""
        alike: dict[tuple[str, ...], list[ops.FuncOp]] = {}
        for function in functions(self.module):
            names = pipeline(self.options, function)
            checks = len(registry.CHECK) * (function.reached < ops.Stage.OPTIMIZED)
            alike.setdefault(tuple(names[checks:]), []).append(function)
        with self._running_passes() as context:
            for names, subjects in alike.items():
                for name in names:
                    run_pass(self.configured(name), subjects, context)
                    self.diagnostics.raise_on_errors()

    def translate(self, after_checks: Callable[[], None] = lambda: None) -> bytes:
        """The source code for the target of the options."""
        from ..lowering.expressions import NotLegalized

        self._refuse_other_targets()
        self.check()
        after_checks()
        self.lower()
        try:
            return self.options.machine.print(self.module)
        except NotLegalized as error:  # only IR that was edited by hand gets here
            self.diagnostics.error(location_of(error.op), "invalid-ir", str(error))
            self.diagnostics.raise_on_errors()
            raise

    def to_cpp(self) -> bytes:
        self.options = self.options._replace(target="cpu")
        return self.translate()

    def to_cuda(self) -> bytes:
        self.options = self.options._replace(target="cuda")
        return self.translate()

    def _refuse_other_targets(self) -> None:
        for name in TARGETS.keys() - {self.options.target}:
            other = self.options._replace(target=name).machine
            for function in filter(other.has_lowered, functions(self.module)):
                message = f"this IR has been lowered for {other.title}; print it with {other.flag}"
                self.diagnostics.error(location_of(function), "invalid-ir", message)
                self.diagnostics.raise_on_errors()

    def report(self) -> str:
        """The diagnostics so far, in the format that was asked for."""
        if self.options.diagnostics_format == "json":
            return json.dumps([d.as_json() for d in self.diagnostics.reported]) + "\n"
        return self.diagnostics.render()


def compile_with(
    data: bytes, name: str, options: Options, stage: Callable[[Compilation], T]
) -> tuple[T, str]:
    """For the tools: what `stage` makes, and the warnings. Errors become a ToolError's output."""

    def work() -> tuple[T, str]:
        compilation = Compilation(data, name, options)
        try:
            return stage(compilation), compilation.report()
        except CompileError:
            raise ToolError("", compilation.report()) from None

    return with_deep_stack(work)
