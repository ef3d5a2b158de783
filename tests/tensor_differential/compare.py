"""Holds the checks, the interpreter and each back end to the NumPy reference."""

import re
import traceback
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from copy import copy
from functools import partial
from math import nan
from random import Random
from typing import NamedTuple

import numpy
from choreo.passes import registry
from choreo.targets.cuda import ARCHITECTURES
from choreo.tools.driver import Compilation, pipeline
from choreo.tools.options import Options

from choreo_dialect.diagnostics import CompileError, Diagnostics
from choreo_dialect.interpreter import Buffer, Outcome, Undefined, View, interpret
from choreo_dialect.module import functions, verify
from choreo_dialect.ops import EventOp, Stage
from choreo_dialect.scalar_table import ROWS
from choreo_dialect.traversal import find

from .draft import Program
from .generator import FIRST_PLAIN, generate
from .native import Results, Translation, build_for_cpu, build_for_oracle, run_all

ALL_WARNINGS = Options(warnings=("all",))
OPTIONS = {
    "cpu-O0": ALL_WARNINGS._replace(optimize=False),
    "cpu-O2": ALL_WARNINGS,
    "oracle": ALL_WARNINGS._replace(target="cuda", arch="sm_90"),
    "oracle-sm80": ALL_WARNINGS._replace(target="cuda", arch="sm_80"),
}
_BUILDERS = {
    "cpu-O0": partial(build_for_cpu, optimize=False),
    "cpu-O2": partial(build_for_cpu, optimize=True),
    "oracle": partial(build_for_oracle, architecture=ARCHITECTURES["sm_90"]),
    "oracle-sm80": partial(build_for_oracle, architecture=ARCHITECTURES["sm_80"]),
}
USUAL = ("interpreter", "cpu-O0", "cpu-O2", "oracle")
BACK_ENDS = (*USUAL, "oracle-sm80", "checked-ir", "cpu-passes")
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


def pipelining(seed: int, *, always: bool = False) -> dict[str, int]:
    """`--pipeline` and some of the options that tune it, for the seeds that are meant for it."""
    if seed < FIRST_PLAIN and not always:
        return {}
    pick = Random(seed).choice
    return {
        "pipeline": True,
        "stages": pick([0, 0, 2, 3, 5]),
        "persistent": pick([-1, 0, 1, 1, 2]),
        "band": pick([-1, 0, 1, 2]),
        "multicast": pick([False, True]),
    }


def imported(program: Program, tuned: Mapping[str, int] | None = None) -> Compilation:
    """The variants of a compilation keep its options for `--pipeline`."""
    options = ALL_WARNINGS._replace(**tuned or {})
    return Compilation(program.source.encode(), f"seed{program.seed}.co", options)


def _variant(checked: Compilation, options: Options) -> Compilation:
    variant = copy(checked)
    tuned = {name: getattr(checked.options, name) for name in pipelining(FIRST_PLAIN)}
    variant.options, variant.module = options._replace(**tuned), checked.module.clone()
    variant.diagnostics = Diagnostics(options.warnings, remarks=options.remarks)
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
        self._tight: set[int] = set()
        """Built rings that gather operands by elements, which can take all 255 registers."""
        self._pending: dict[str, list[Translation]] = defaultdict(list)

    def _record(self, program: Program, back_end: str, wrong: str | None) -> None:
        if wrong:
            self.problems.append(Problem(program.seed, back_end, wrong))
        self.counts[f"{back_end} {'fails' if wrong else 'passes'}"] += 1

    def add(self, program: Program, tuned: Mapping[str, int] | None = None) -> None:
        self.counts.update(program.features)
        compilation = imported(program, tuned)
        if "interpreter" in self.back_ends and not compilation.diagnostics.has_errors:
            results = interpreted(compilation, program, program.seed)
            self._record(program, "interpreter", difference(program, results))
        try:
            compilation.check()
        except CompileError:
            self._record(program, "choreo-check", compilation.report())
            return
        self._record(program, "choreo-check", compilation.report())
        if compilation.options.pipeline and "interpreter" in self.back_ends:
            self._interpret_rings(compilation, program)
        if "checked-ir" in self.back_ends:
            results = interpreted(compilation, program, program.seed + 1)
            self._record(program, "checked-ir", difference(program, results))
        if "cpu-passes" in self.back_ends:
            self._record(program, "cpu-passes", first_wrong_pass(compilation, program))
        for back_end in (name for name in self.back_ends if name in OPTIONS):
            try:
                code = translated(compilation, back_end)
                self._pending[back_end].append(Translation(program, code))
                if compilation.options.pipeline and b"co_operand_in<co_by_elements>" in code:
                    self._tight.add(program.seed)
                self.counts["multicast"] += b"co_tensor_multicast" in code
            except Refusal as refusal:
                self._record(program, back_end, str(refusal))
            except Exception:
                self._record(program, back_end, traceback.format_exc(-4))

    def _interpret_rings(self, checked: Compilation, program: Program) -> None:
        """For a GPU's limits. A plain loop may go without a ring only for want of resources."""
        variant = _variant(checked, OPTIONS["oracle"]._replace(remarks=True))
        variant.run(["build-rings"])
        verify(variant.module, variant.diagnostics)
        remarks = variant.report()
        self.counts.update(re.findall(r"blocks are persistent|in bands", remarks))
        if len(find(variant.module, EventOp)) > len(find(checked.module, EventOp)):
            results = interpreted(variant, program, program.seed)
            self._record(program, "built ring", difference(program, results))
        unexcused = re.findall(
            r".*(?:error|proved|gets no ring(?!.*(?:at most once|take|inside it))).*", remarks
        )
        if unexcused and program.seed >= FIRST_PLAIN:
            self._record(program, "built ring", "\n".join(unexcused))

    def run_native(self) -> None:
        for back_end, translations in self._pending.items():
            for program, results in run_all(translations, _BUILDERS[back_end]):
                if isinstance(results, str) and "spill" in results and program.seed in self._tight:
                    self.counts["ptxas spills beside a producer"] += 1
                    continue
                is_ptxas = isinstance(results, str) and results.startswith("ptxas:")
                self._record(
                    program, "ptxas" if is_ptxas else back_end, difference(program, results)
                )
        self._pending.clear()


def run_batch(seeds: Iterable[int], back_ends: Sequence[str], *, pipelines: bool = False) -> Batch:
    batch = Batch(back_ends)
    for seed in seeds:
        try:
            batch.add(generate(seed), pipelining(seed, always=pipelines))
        except Exception:
            batch.problems.append(Problem(seed, "a traceback", traceback.format_exc(-4)))
    batch.run_native()
    return batch
