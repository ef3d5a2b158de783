"""Holds the checks, the interpreter and each back end to the NumPy reference."""

import traceback
from collections import Counter, defaultdict
from collections.abc import Iterable, Sequence
from copy import copy
from functools import partial
from math import nan
from typing import NamedTuple

import numpy
from choreo.passes import registry
from choreo.tools.driver import Compilation, pipeline
from choreo.tools.options import Options

from choreo_dialect.diagnostics import CompileError, Diagnostics
from choreo_dialect.interpreter import Buffer, Outcome, Undefined, View, interpret
from choreo_dialect.module import functions, verify
from choreo_dialect.ops import Stage
from choreo_dialect.scalar_table import ROWS

from .draft import Program
from .generator import generate
from .native import Results, Translation, build_for_cpu, build_for_oracle, run_all

ALL_WARNINGS = Options(warnings=("all",))
OPTIONS = {
    "cpu-O0": ALL_WARNINGS._replace(optimize=False),
    "cpu-O2": ALL_WARNINGS,
    "oracle": ALL_WARNINGS._replace(target="cuda", arch="sm_90"),
}
_BUILDERS = {
    "cpu-O0": partial(build_for_cpu, optimize=False),
    "cpu-O2": partial(build_for_cpu, optimize=True),
    "oracle": build_for_oracle,
}
USUAL = ("interpreter", "cpu-O0", "cpu-O2", "oracle")
BACK_ENDS = (*USUAL, "checked-ir", "cpu-passes")
"""The last two interpret the IR after the checks, and after each pass of the CPU at -O2."""


class Problem(NamedTuple):
    seed: int
    back_end: str
    text: str

    def __str__(self) -> str:
        return f"seed {self.seed}, {self.back_end}: {self.text.rstrip()}"


def run_interpreter(
    compilation: Compilation, program: Program, seed: int
) -> tuple[Outcome, list[View]]:
    views = [
        View.dense(
            Buffer.of(b.before.ravel().astype(float if ROWS[b.element].format else int).tolist()),
            b.before.shape,
        )
        for b in program.buffers
    ]
    (function,) = functions(compilation.module)
    return interpret(function, [*views, *program.numbers.values()], seed=seed), views


def interpreted(compilation: Compilation, program: Program, seed: int) -> Results:
    outcome, views = run_interpreter(compilation, program, seed)
    # A lowered load copies stale rows element by element, which the interpreter remarks on.
    is_lowered = next(functions(compilation.module)).reached is Stage.LOWERED
    if fault := outcome.fault or (not is_lowered and next(iter(outcome.warnings), None)):
        return f"line {fault.diagnostic().location.line}: {fault}"
    return [
        numpy.array(
            [nan if isinstance(c.value, Undefined) else c.value for c in v.buffer.cells]
        ).reshape(v.shape)
        for v in views
    ]


def difference(program: Program, results: Results) -> str | None:
    if isinstance(results, str):
        return results
    for buffer, result in zip(program.buffers, results, strict=True):
        wanted, got = buffer.after.astype(float), result.astype(float)
        if len(wrong := numpy.argwhere(wanted != got)):
            first, box = tuple(wrong[0]), f"{wrong.min(0).tolist()} to {wrong.max(0).tolist()}"
            example = f"{wrong[0].tolist()} should be {wanted[first]}, but is {got[first]}"
            return (
                f"{len(wrong)} of {got.size} elements of {buffer.name} differ, in {box}; {example}"
            )
    return None


def imported(program: Program) -> Compilation:
    return Compilation(program.source.encode(), f"seed{program.seed}.co", ALL_WARNINGS)


def _variant(checked: Compilation, options: Options) -> Compilation:
    variant = copy(checked)
    variant.options, variant.module = options, checked.module.clone()
    variant.diagnostics = Diagnostics(options.warnings)
    return variant


def translated(checked: Compilation, back_end: str) -> bytes:
    """Raises a Refusal with the diagnostics."""
    variant = _variant(checked, OPTIONS[back_end])
    try:
        variant.lower()
        verify(variant.module, variant.diagnostics)
        variant.diagnostics.raise_on_errors()
        return variant.options.machine.print(variant.module)
    except CompileError:
        raise Refusal(variant.report()) from None


class Refusal(Exception):
    pass


def first_wrong_pass(checked: Compilation, program: Program) -> str | None:
    variant = _variant(checked, OPTIONS["cpu-O2"])
    text = str(variant.module)
    for name in pipeline(variant.options)[len(registry.CHECK) :]:
        variant.run([name])
        before, text = text, str(variant.module)
        if text != before and (wrong := difference(program, interpreted(variant, program, 2))):
            return f"after choreo-{name}: {wrong}"
    return None


class Batch:
    def __init__(self, back_ends: Sequence[str]) -> None:
        self.back_ends = back_ends
        self.counts: Counter[str] = Counter()
        self.problems: list[Problem] = []
        self._pending: dict[str, list[Translation]] = defaultdict(list)

    def _record(self, program: Program, back_end: str, wrong: str | None) -> None:
        if wrong:
            self.problems.append(Problem(program.seed, back_end, wrong))
        self.counts[f"{back_end} {'fails' if wrong else 'passes'}"] += 1

    def add(self, program: Program) -> None:
        self.counts.update(program.features)
        compilation = imported(program)
        if "interpreter" in self.back_ends and not compilation.diagnostics.has_errors:
            results = interpreted(compilation, program, program.seed)
            self._record(program, "interpreter", difference(program, results))
        try:
            compilation.check()
        except CompileError:
            self._record(program, "choreo-check", compilation.report())
            return
        self._record(program, "choreo-check", compilation.report())
        if "checked-ir" in self.back_ends:
            results = interpreted(compilation, program, program.seed + 1)
            self._record(program, "checked-ir", difference(program, results))
        if "cpu-passes" in self.back_ends:
            self._record(program, "cpu-passes", first_wrong_pass(compilation, program))
        for back_end in (name for name in self.back_ends if name in OPTIONS):
            try:
                self._pending[back_end].append(
                    Translation(program, translated(compilation, back_end))
                )
            except Refusal as refusal:
                self._record(program, back_end, str(refusal))
            except Exception:
                self._record(program, back_end, traceback.format_exc(-4))

    def run_native(self) -> None:
        for back_end, translations in self._pending.items():
            for program, results in run_all(translations, _BUILDERS[back_end]):
                is_ptxas = isinstance(results, str) and results.startswith("ptxas:")
                self._record(
                    program, "ptxas" if is_ptxas else back_end, difference(program, results)
                )
        self._pending.clear()


def run_batch(seeds: Iterable[int], back_ends: Sequence[str]) -> Batch:
    batch = Batch(back_ends)
    for seed in seeds:
        try:
            batch.add(generate(seed))
        except Exception:
            batch.problems.append(Problem(seed, "a traceback", traceback.format_exc(-4)))
    batch.run_native()
    return batch
