"""Holds the compiler to the interpreter: first in this process, then by running its C++."""

from collections import Counter, defaultdict
from copy import copy
from math import prod
from typing import NamedTuple

from choreo.lowering.cpu.printer import print_cpp
from choreo.passes import registry
from choreo.tools.driver import Compilation
from choreo.tools.options import Options
from choreo.tools.toolchain import Build

from choreo_dialect import ops
from choreo_dialect.interpreter import (
    UNDEFINED_BEHAVIOUR,
    Buffer,
    Fault,
    Undefined,
    View,
    interpret,
)
from choreo_dialect.module import functions, verify
from choreo_dialect.types import scalar

from .native import Effects, Translation, run_all
from .programs import Call, Program, Span

O0, O2 = Options(optimize=False), Options()
SANITIZED = Options(sanitize=True)
PIPELINED = (Options(stages=2), Options(stages=3), Options(stages=2, sanitize=True))

_UNCHECKED = ("data-race", "uninitialized-read", UNDEFINED_BEHAVIOUR)
"""Faults that the language lets through when it cannot decide them."""
_CONFLICTS = ("use-before-wait", "source-clobbered")


class Disagreement(AssertionError):
    pass


def spelled(options: Options) -> str:
    flags = ["-O2" if options.optimize else "-O0", *["--sanitize"] * options.sanitize]
    return " ".join([*flags, *[f"--pipeline={options.stages}"] * bool(options.stages)])


def interpreted(function: ops.FuncOp, call: Call) -> tuple[Effects, Fault | None]:
    buffers = [
        Buffer.of(map(float if "f" in memory.element else int, memory.values))
        for memory in call.memories
    ]
    arguments = [
        View.dense(buffers[a.memory].part(a.start, prod(a.shape)), a.shape)
        if isinstance(a, Span)
        else a
        for a in call.arguments
    ]
    result, output, fault, warnings = interpret(function, arguments)
    memories = [[cell.value for cell in buffer.cells] for buffer in buffers]
    undefined = [w for w in warnings if w.code == UNDEFINED_BEHAVIOUR]
    fault = fault or next(iter(undefined), None)
    return Effects(fault and fault.code, memories, result, output), fault


def _difference(expected: Effects, actual: Effects, exact_code: bool) -> str | None:
    if expected.failure or actual.failure:
        # A check that has moved may fail first, so only a program's one fault has a sure code.
        both_fail = expected.failure and actual.failure and "crash" not in actual.failure
        same = expected.failure == actual.failure or (both_fail and not exact_code)
        return None if same else f"expected {expected.failure}, got {actual.failure}"
    if expected.output != actual.output:
        return f"expected the output {expected.output}, got {actual.output}"
    pairs = list(zip(expected.memories, actual.memories, strict=True))
    if expected.result:
        if expected.result.shape != actual.result.shape:
            return f"expected the shape {expected.result.shape}, got {actual.result.shape}"
        pairs.append((expected.result.values, actual.result.values))
    for number, (wanted, got) in enumerate(pairs):
        for position, (a, b) in enumerate(zip(wanted, got, strict=True)):
            if a != b and not isinstance(a, Undefined):
                return f"element {position} of memory {number} should be {a}, but is {b}"
    return None


class _Pending(NamedTuple):
    label: str
    program: Program
    options: Options
    translation: Translation
    expected: list[Effects]


class Batch:
    """`add` raises a Disagreement that needs no C++ compiler; `run` returns the others."""

    def __init__(self) -> None:
        self.pending: list[_Pending] = []
        self.counts: Counter[str] = Counter()

    def add(
        self, program: Program, native: list[Options], lowered: list[Options], label: str = ""
    ) -> None:
        """The `native` variants are compiled later. The `lowered` ones are interpreted now."""
        compilation = Compilation(program.source.encode(), "kernel.co")
        if compilation.diagnostics.has_errors and not program.fault:
            raise Disagreement(f"a valid program is refused:\n{compilation.report()}")
        (function,) = functions(compilation.module)
        calls, expected, fault = self._reference(program, function)
        self.counts["programs"] += 1
        self.counts["with a seeded fault" if program.fault else "valid"] += 1
        compilation.run(registry.CHECK)
        errors = [d for d in compilation.diagnostics.reported if d.severity == "error"]
        if errors:
            if not fault or {error.code for error in errors} != {fault.code}:
                raise Disagreement(f"the interpreter sees {fault}, not:\n{compilation.report()}")
            self.counts["faults refused"] += 1
            return
        if fault and fault.code in _UNCHECKED:
            self.counts["races not decided"] += 1
            return
        warned = {d.code for d in compilation.diagnostics.reported}
        if not fault and "uninitialized-read" in warned:
            raise Disagreement(f"a false warning:\n{compilation.report()}")
        self.counts["faults checked at run time"] += bool(fault)
        self.counts["calls"] += len(calls)
        result = function.result_type and scalar(function.result_type.data.element).name
        for options in dict.fromkeys([*native, *lowered]):
            variant = _lower(compilation, options)
            if options in lowered:
                self._interpret_lowered(variant, calls, expected, exact_code=bool(fault))
            if options in native:
                translation = Translation(print_cpp(variant.module), calls, result)
                self.pending.append(_Pending(label, program, options, translation, expected))

    def _reference(
        self, program: Program, function: ops.FuncOp
    ) -> tuple[list[Call], list[Effects], Fault | None]:
        """The calls whose effects the language defines, those effects, and the seeded fault."""
        calls, expected, faults = [], [], []
        for call in program.calls:
            effects, fault = interpreted(function, call)
            faults.append(fault)
            if call.kind in ("main", "resized"):
                if effects.failure != program.fault:
                    found = fault and fault.diagnostic()
                    raise Disagreement(f"the {call.kind} call should give {program.fault}: {found}")
            elif effects.failure in (*_UNCHECKED, *_CONFLICTS):
                continue
            calls.append(call)
            expected.append(effects)
        return calls, expected, faults[0]

    def _interpret_lowered(
        self, variant: Compilation, calls: list[Call], expected: list[Effects], exact_code: bool
    ) -> None:
        verify(variant.module, variant.diagnostics)
        variant.diagnostics.raise_on_errors()
        (function,) = functions(variant.module)
        for call, wanted in zip(calls, expected, strict=True):
            effects, fault = interpreted(function, call)
            problem = _difference(wanted, effects, exact_code)
            if fault and not isinstance(fault.op, ops.CheckOp):
                problem = f"no check stops {fault.op.name}: {fault.diagnostic()}"
            if problem:
                where = f"IR lowered with {spelled(variant.options)}, {call.kind} call"
                raise Disagreement(f"{where}: {problem}" + f" ({fault})" * bool(fault))
        self.counts[f"interpreted after {spelled(variant.options)}"] += 1

    def run(self, optimize_cpp: bool = False) -> list[str]:
        groups: dict[bool, list[_Pending]] = defaultdict(list)
        for each in self.pending:
            groups[each.options.sanitize].append(each)
        self.pending, problems = [], []
        for sanitize, group in groups.items():
            build = Build("batch", optimize=optimize_cpp and not sanitize, sanitize=sanitize)
            results = run_all([each.translation for each in group], build)
            for each, effects in zip(group, results, strict=True):
                self.counts[f"run after {spelled(each.options)}"] += 1
                self.counts["run after g++ -O3"] += build.optimize
                calls = zip(each.translation.calls, each.expected, effects, strict=True)
                for call, wanted, got in calls:
                    if problem := _difference(wanted, got, bool(each.program.fault)):
                        where = f"{each.label} C++ from {spelled(each.options)}, {call.kind} call"
                        problems.append(f"{where}: {problem}{each.program}")
        return problems


def _lower(checked: Compilation, options: Options) -> Compilation:
    """The checks do not depend on the options, so the variants share them."""
    variant = copy(checked)
    variant.options, variant.module = options, checked.module.clone()
    variant.optimize()
    variant.run(registry.LOWER_CPU)
    variant.diagnostics.raise_on_errors()
    return variant
