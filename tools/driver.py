"""One compilation: joins the frontend, the passes and a printer."""

import json
import re
import sys
import threading
from collections.abc import Callable, Iterable, Sequence
from contextvars import copy_context
from dataclasses import fields
from typing import TypeVar

from xdsl.context import Context
from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation
from xdsl.passes import ModulePass

from choreo_dialect import ops
from choreo_dialect.diagnostics import CompileError, Diagnostics, reporting_to
from choreo_dialect.ops.gpu import GPU_OPS
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import find

from ..passes import registry
from ..passes.gpu import BUILD_KERNELS
from .errors import ToolError
from .options import Options

T = TypeVar("T")

_STACK_BYTES = 512 << 20
_RECURSION_LIMIT = 200_000
_SHAPE_ERRORS = ("shape-mismatch", "invalid-shape", "invalid-value", "assertion")
_LOWERED = (ops.StridedOp, ops.CopyOp, ops.DistributeOp, ops.PlaceOp, ops.SlotsOp, ops.NullOp)
_IR_START = re.compile(rb'(?:\s+|//[^\n]*)*+"?(builtin\.module|module\b|choreo\.(func|host)\b)')
_deep_stack = threading.Lock()


def is_ir(data: bytes, name: str) -> bool:
    return name.endswith(".mlir") or (not name.endswith(".co") and bool(_IR_START.match(data)))


def with_deep_stack(work: Callable[[], T]) -> T:
    """Run `work` where it can recurse over a 5,000-term sum or a 500-arm `else if`."""
    results: list[T] = []
    failures: list[BaseException] = []

    def run() -> None:
        try:
            results.append(work())
        except BaseException as failure:
            failures.append(failure)

    with _deep_stack:  # both limits belong to the whole process
        limit, size = sys.getrecursionlimit(), threading.stack_size(_STACK_BYTES)
        sys.setrecursionlimit(_RECURSION_LIMIT)
        try:
            thread = threading.Thread(target=copy_context().run, args=(run,), daemon=True)
            thread.start()
            thread.join()
        finally:
            threading.stack_size(size)
            sys.setrecursionlimit(limit)
    if failures:
        raise failures[0]
    return results[0]


class Compilation:
    """Call its methods inside `with_deep_stack`. Those that check raise CompileError on errors."""

    def __init__(self, data: bytes, name: str, options: Options = Options()) -> None:  # noqa: B008
        self.options = options
        try:
            self.diagnostics = Diagnostics(options.warnings, remarks=options.remarks)
        except ValueError as error:
            raise ToolError(str(error)) from None
        self.module = self._load(data, name)

    def _load(self, data: bytes, name: str) -> ModuleOp:
        if is_ir(data, name):
            from .ir_text import parse_ir

            return parse_ir(data, name, self.diagnostics)
        from ..frontend.importer import import_choreo

        return import_choreo(data, name, self.options.macros, self.diagnostics)

    def configured(self, short_name: str) -> ModulePass:
        """A pass of a named pipeline, with the options that the command line implies."""
        options, kind = self.options, registry.load(short_name)
        implied = options._asdict() | {
            "keep": options.runtime_check,
            "defer": options.sanitize or options.target == "cuda",
            "separate": options.sanitize,
        }
        return kind(**{f.name: implied[f.name] for f in fields(kind) if f.name in implied})

    def apply(self, passes: Iterable[ModulePass]) -> None:
        with reporting_to(self.diagnostics):
            for each in passes:
                each.apply(Context(), self.module)

    def run(self, short_names: Iterable[str]) -> None:
        self.apply(map(self.configured, short_names))

    def check_shapes(self) -> None:
        """Add the errors in shapes and constants to the frontend's, leaving the IR as it is."""
        found = Diagnostics()
        with reporting_to(found):
            registry.load("insert-checks")().apply(Context(), self.module.clone())
        self.diagnostics.extend(d for d in found.reported if d.code in _SHAPE_ERRORS)
        self.diagnostics.raise_on_errors()

    @property
    def is_lowered(self) -> bool:
        """Whether this is IR that was saved part of the way through a back end."""
        return bool(find(self.module, _LOWERED))

    def check(self) -> None:
        if not self.is_lowered:
            self.run(registry.CHECK)
        self.diagnostics.raise_on_errors()
        for op in find(self.module, ops.InvalidOp):
            self.diagnostics.error(location_of(op), "invalid-ir", "this statement had an error")
        self.diagnostics.raise_on_errors()

    def optimize(self) -> None:
        self.run(["drop-checks"])
        if self.is_lowered:
            return
        if self.options.stages:
            self.run(["pipeline-dma"])
        if self.options.optimize:
            self.run(registry.OPTIMIZE_CUDA if self.options.target == "cuda" else registry.OPTIMIZE)

    def to_cpp(self) -> bytes:
        from ..lowering.cpu.printer import print_cpp

        self._refuse(find(self.module, GPU_OPS), "CUDA", "--to-cuda")
        tunes = self.options.optimize and not self.is_lowered
        self.check()
        self.optimize()
        self.run((registry.TUNE_CPU if tunes else ()) + registry.LOWER_CPU)
        self.diagnostics.raise_on_errors()
        return self._printed(print_cpp)

    def to_cuda(self) -> bytes:
        from ..lowering.cuda.printer import print_cuda

        self.options = self.options._replace(target="cuda")
        self._refuse(find(self.module, ops.DistributeOp), "the CPU", "--to-cpp")
        if find(self.module, GPU_OPS):
            self.run(BUILD_KERNELS)
        else:
            self.check()
            self.optimize()
            self.run(registry.LOWER_CUDA)
        self.diagnostics.raise_on_errors()
        return self._printed(print_cuda)

    def _refuse(self, foreign: Sequence[Operation], target: str, flag: str) -> None:
        if foreign:
            message = f"this IR has been lowered for {target}; print it with {flag}"
            self.diagnostics.error(location_of(foreign[0]), "invalid-ir", message)
            self.diagnostics.raise_on_errors()

    def _printed(self, printer: Callable[[ModuleOp], bytes]) -> bytes:
        from ..lowering.expressions import NotLegalized

        try:
            return printer(self.module)
        except NotLegalized as error:  # only IR that was edited by hand gets here
            self.diagnostics.error(location_of(error.op), "invalid-ir", str(error))
            self.diagnostics.raise_on_errors()
            raise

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
