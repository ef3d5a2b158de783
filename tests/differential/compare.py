"""Holds the compiler to the interpreter: first in this process, then by running its C++."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from copy import copy
from math import isnan
from typing import NamedTuple

from choreo.lowering.cpu.printer import print_cpp
from choreo.passes import registry
from choreo.tools.driver import Compilation, pipeline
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
from choreo_dialect.interpreter.memory import dot
from choreo_dialect.module import functions, verify
from choreo_dialect.traversal import walk
from choreo_dialect.types import scalar

from .callees import STAND_INS, THROWN
from .native import Effects, Translation, run_all
from .programs import Call, Program, Span
from .thresholds import EAGER

O0, O2 = Options(optimize=False), Options()
SANITIZED = Options(sanitize=True)
PIPELINED = (O0._replace(stages=2), Options(stages=3), Options(stages=2, sanitize=True))
_CLEANUPS = ("canonicalize", "cse", "lower-shapes", "mark-aliasing", "prune-guard")
"""A run counts the programs that each other optimisation changes."""

_UNCHECKED = ("data-race", "uninitialized-read", UNDEFINED_BEHAVIOUR)
"""Faults that the language lets through when it cannot decide them."""
_CONFLICTS = ("use-before-wait", "source-clobbered")

_Run = tuple[Call, Effects, Fault | None]


class Disagreement(AssertionError):
    pass


def spelled(options: Options) -> str:
    flags = ["-O2" if options.optimize else "-O0", *["--sanitize"] * options.sanitize]
    return " ".join([*flags, *[f"--pipeline={options.stages}"] * bool(options.stages)])


def _view(span: Span, memory: Buffer) -> View:
    buffer = memory.part(span.start + span.offsets.start, len(span.offsets))
    if not span.strides:
        return View.dense(buffer, span.shape)
    return View.whole(buffer, span.shape, lambda at: dot(at, span.strides) - span.offsets.start)


def interpreted(function: ops.FuncOp, call: Call) -> tuple[Effects, Fault | None]:
    buffers = [
        Buffer.of(map(float if "f" in memory.element else int, memory.values))
        for memory in call.memories
    ]
    arguments = [_view(a, buffers[a.memory]) if isinstance(a, Span) else a for a in call.arguments]
    result, output, fault, warnings = interpret(function, arguments, STAND_INS)
    memories = [[cell.value for cell in buffer.cells] for buffer in buffers]
    undefined = [w for w in warnings if w.code == UNDEFINED_BEHAVIOUR]
    fault = next(iter(undefined), None) or fault
    return Effects(fault and fault.code, memories, result, output), fault


def _is_right(expected: float | Undefined, actual: float | Undefined) -> bool:
    if isinstance(expected, Undefined) or expected == actual:
        return True
    return not isinstance(actual, Undefined) and isnan(expected) and isnan(actual)


def difference(expected: Effects, actual: Effects, exact_code: bool) -> str | None:
    both_throw = expected.failure == actual.failure == THROWN
    if (expected.failure or actual.failure) and not both_throw:
        # A check that has moved may fail first, so only a program's one fault has a sure code.
        both_fail = expected.failure and actual.failure and "crash" not in actual.failure
        same = expected.failure == actual.failure or (both_fail and not exact_code)
        return None if same else f"expected {expected.failure}, got {actual.failure}"
    if expected.output != actual.output:
        return f"expected the output {expected.output}, got {actual.output}"
    memories = enumerate(zip(expected.memories, actual.memories, strict=True))
    pairs = {f"memory {number}": pair for number, pair in memories}
    if expected.result:
        if expected.result.shape != actual.result.shape:
            return f"expected the shape {expected.result.shape}, got {actual.result.shape}"
        pairs["the result"] = expected.result.values, actual.result.values
    for name, (wanted, got) in pairs.items():
        for position, (a, b) in enumerate(zip(wanted, got, strict=True)):
            if not _is_right(a, b):
                return f"element {position} of {name} should be {a}, but is {b}"
    return None


class Reference(NamedTuple):
    """A program that the compiler accepts, and what the interpreter says that its calls do."""

    program: Program
    checked: Compilation
    calls: list[Call]
    """Those of the program's calls whose effects the language defines."""
    effects: list[Effects]
    result_element: str | None

    def mismatch(self, actual: Sequence[Effects]) -> str | None:
        for call, wanted, got in zip(self.calls, self.effects, actual, strict=True):
            if problem := difference(wanted, got, exact_code=bool(self.program.fault)):
                return f"{call.kind} call: {problem}"
        return None


def reference(program: Program, counts: Counter[str]) -> Reference | None:
    """Holds the static checks to the interpreter. Gives None if there is nothing to run."""
    compilation = Compilation(program.source.encode(), "kernel.co")
    if compilation.diagnostics.has_errors and not program.fault:
        raise Disagreement(f"a valid program is refused:\n{compilation.report()}")
    (function,) = functions(compilation.module)
    runs = [(call, *interpreted(function, call)) for call in program.calls]
    fault = runs[0][2]
    if fault and fault.code == UNDEFINED_BEHAVIOUR and program.fault:
        counts["discarded for overflow"] += 1
        return None
    fault = None if fault and fault.code == UNDEFINED_BEHAVIOUR else fault
    for call, effects, found in runs:
        if call.is_suitable and effects.failure not in (program.fault, UNDEFINED_BEHAVIOUR):
            seen = found and found.diagnostic()
            raise Disagreement(f"the {call.kind} call should give {program.fault}: {seen}")
    counts.update(["programs", "with a seeded fault" if fault else "valid"])

    compilation.run(registry.CHECK)
    reported = compilation.diagnostics.reported
    if errors := {d.code for d in reported if d.severity == "error"}:
        if not fault or errors != {fault.code}:
            raise Disagreement(f"the interpreter sees {fault}, not:\n{compilation.report()}")
        counts["faults refused"] += 1
        return None
    if fault and fault.code in _UNCHECKED:
        counts["races not decided"] += 1
        return None
    if not fault and any(d.code == "uninitialized-read" for d in reported):
        raise Disagreement(f"a false warning:\n{compilation.report()}")
    counts["faults checked at run time"] += bool(fault)
    runs = [_settled(run, function, counts) for run in runs]
    defined = [run for run in runs if fault or run[1].failure not in (*_UNCHECKED, *_CONFLICTS)]
    calls, effects, _ = map(list, zip(*defined, strict=True))
    counts.update(f"{call.kind} calls" for call in calls)
    counts["calls that a callee ends"] += sum(each.failure == THROWN for each in effects)
    result = function.result_type and scalar(function.result_type.data.element).name
    return Reference(program, compilation, calls, effects, result)


def _settled(run: _Run, checked: ops.FuncOp, counts: Counter[str]) -> _Run:
    """Overflow gives any value, so the checked IR says which. It must not defeat a check."""
    call, effects, _ = run
    if effects.failure != UNDEFINED_BEHAVIOUR:
        return run
    effects, fault = interpreted(checked, call)
    if fault and fault.code not in ("data-race", *_CONFLICTS) and not _is_orderly(fault):
        raise Disagreement(f"overflow in the {call.kind} call {call.arguments}: {fault}")
    counts["calls that overflow"] += 1
    return call, effects, fault


def _is_orderly(fault: Fault) -> bool:
    return isinstance(fault.op, ops.CheckOp) or fault.code == THROWN


def variant_of(checked: Compilation, options: Options) -> Compilation:
    """The checks do not depend on the options, so the variants of a program share them."""
    variant = copy(checked)
    variant.options, variant.module = options, checked.module.clone()
    return variant


def _outline(variant: Compilation) -> list[object]:
    return [(op, len(op.properties), *op.operands) for op in walk(variant.module)]


def passes_for(options: Options) -> list[str]:
    """What follows the checks on the way to C++."""
    return pipeline(options)[len(registry.CHECK) :]


def _apply(name: str, variant: Compilation, expected: Reference) -> None:
    variant.options = variant.options._replace(tuning=EAGER * expected.program.is_eager)
    variant.run([name])


def ir_mismatch(expected: Reference, variant: Compilation) -> str | None:
    """How the IR, after its checks and any further passes, differs in effect from the source."""
    verify(variant.module, variant.diagnostics)
    if variant.diagnostics.has_errors:
        return variant.report()
    (function,) = functions(variant.module)
    runs = [interpreted(function, call) for call in expected.calls]
    for call, (_, fault) in zip(expected.calls, runs, strict=True):
        if fault and not _is_orderly(fault):
            return f"{call.kind} call: no check stops {fault.op.name}: {fault.diagnostic()}"
    return expected.mismatch([effects for effects, _ in runs])


def first_wrong_pass(expected: Reference, options: Options) -> str | None:
    """Interprets the IR after each pass."""
    variant = variant_of(expected.checked, options)
    if problem := ir_mismatch(expected, variant):
        return f"after the checks, {problem}"
    for name in passes_for(options):
        _apply(name, variant, expected)
        if problem := ir_mismatch(expected, variant):
            return f"after choreo-{name} in {spelled(options)}, {problem}"
    return None


def _check_pipelined(expected: Reference, pipelined: Compilation) -> None:
    if problem := ir_mismatch(expected, pipelined):
        raise Disagreement(f"after choreo-pipeline-dma in {spelled(pipelined.options)}, {problem}")
    again = variant_of(pipelined, pipelined.options)
    again.run(["check-futures", "check-barriers", "check-races"])
    if again.diagnostics.has_errors:
        raise Disagreement(f"the checks refuse the pipelined IR:\n{again.report()}")


class _Pending(NamedTuple):
    label: str
    expected: Reference
    options: Options
    translation: Translation


class Batch:
    """`add` raises a Disagreement that needs no C++ compiler; `run` returns the others."""

    def __init__(self) -> None:
        self.pending: list[_Pending] = []
        self.counts: Counter[str] = Counter()

    def add(
        self, program: Program, native: list[Options], lowered: list[Options], label: str = ""
    ) -> None:
        """The `native` variants are compiled later. The `lowered` ones are interpreted now."""
        if expected := reference(program, self.counts):
            self.add_checked(expected, native, lowered, label)

    def add_checked(
        self, expected: Reference, native: list[Options], lowered: list[Options], label: str = ""
    ) -> None:
        for options in dict.fromkeys([*native, *lowered]):
            if (variant := self._lower(expected, options)) is None:
                continue
            if options in lowered:
                if problem := ir_mismatch(expected, variant):
                    raise Disagreement(first_wrong_pass(expected, options) or problem)
                self.counts[f"interpreted after {spelled(options)}"] += 1
            if options in native:
                cpp = print_cpp(variant.module)
                translation = Translation(cpp, expected.calls, expected.result_element)
                self.pending.append(_Pending(label, expected, options, translation))

    def _lower(self, expected: Reference, options: Options) -> Compilation | None:
        """Gives None for a pipelined variant in which nothing is pipelined."""
        variant = variant_of(expected.checked, options)
        optimisations = set(passes_for(O2)).difference(passes_for(O0), _CLEANUPS)
        watched = optimisations if options == O2 else {"pipeline-dma"}
        for name in passes_for(options):
            before = name in watched and _outline(variant)
            _apply(name, variant, expected)
            if before and before != _outline(variant):
                watched.remove(name)
                self.counts[f"changed by {name}"] += 1
            elif name == "pipeline-dma":
                return None
            if name == "pipeline-dma":
                _check_pipelined(expected, variant)
        variant.diagnostics.raise_on_errors()
        return variant

    def run(self, optimize_cpp: bool = False) -> list[str]:
        groups: dict[Build, list[_Pending]] = defaultdict(list)
        for each in self.pending:
            optimize = optimize_cpp and each.options.optimize and not each.options.sanitize
            groups[Build("batch", optimize=optimize, sanitize=each.options.sanitize)].append(each)
        self.pending, problems = [], []
        for build, group in groups.items():
            # Variants of one program often give the same C++, which need only run once.
            distinct = {(id(each.expected), each.translation.cpp): each for each in group}
            ran = run_all([each.translation for each in distinct.values()], build)
            results = dict(zip(distinct, ran, strict=True))
            for label, expected, options, translation in group:
                self.counts[f"run after {spelled(options)}"] += 1
                self.counts["run after g++ -O3"] += build.optimize
                if problem := expected.mismatch(results[id(expected), translation.cpp]):
                    problem = f"in the C++ from {spelled(options)}, {problem}"
                    problem = first_wrong_pass(expected, options) or problem
                    problems.append(f"{label} {problem}{expected.program}")
        return problems
