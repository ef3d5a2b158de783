"""Measures Choreo's kernels against their peers, and the tools against their targets.

Times go to standard error as they are taken, and the tables to standard output. A missed target
is reported. Only a wrong result or a failed command makes the exit status 1.
"""

import argparse
import sys
import tempfile
from collections.abc import Callable, Iterable, Mapping, Sequence
from fnmatch import filter as matching
from pathlib import Path

from choreo.jit import CompileError

from . import report
from .contestants import build, measure
from .families import FAMILIES, KERNELS, basics
from .processes import MEASUREMENTS, CommandFailed
from .products import ring_gemm
from .settings import INSTRUCTION_SETS, Setting, all_threads
from .suite import SHAPES, Kernel, WrongResult
from .targets import Seconds, Target, cost_of_checks

_DOCS = Path(__file__).parent.parent / "docs"
_TOOLS = MEASUREMENTS | {"products": ring_gemm}
_Plan = Mapping[Kernel, Sequence[str]]
"""The variants to measure of each kernel."""


def _words(allowed: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        for pattern in text.split(","):
            if not matching(allowed, pattern):
                choices = ", ".join(allowed)
                raise argparse.ArgumentTypeError(f"there is no '{pattern}'; choose from {choices}")
        return [name for pattern in text.split(",") for name in matching(allowed, pattern)]

    return parse


def _parse() -> argparse.Namespace:
    families = [family.name for family in FAMILIES]
    choices = {
        "only": ([*families, *KERNELS, "checks", *_TOOLS], "families, kernels or tools; * is wild"),
        "isa": (INSTRUCTION_SETS, "native, avx2"),
        "threads": (("1", "all"), "1, all"),
        "shapes": (SHAPES, "static, symbolic"),
    }
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    for option, (allowed, text) in choices.items():
        parser.add_argument(f"--{option}", type=_words(allowed), metavar="A,B", help=text)
    parser.add_argument("--quick", action="store_true", help="fewer rounds, and only the kernels")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    arguments = parser.parse_args()
    if arguments.write and (arguments.quick or any(vars(arguments)[name] for name in choices)):
        parser.error("--write needs a full run")
    arguments.only = arguments.only or (families if arguments.quick else None)
    for option, (allowed, _) in choices.items():
        setattr(arguments, option, vars(arguments)[option] or allowed)
    return arguments


def _plan(names: Sequence[str], shapes: Sequence[str], with_checks: bool) -> _Plan:
    plan = {
        kernel: [each for each in kernel.shapes if each in shapes]
        for family in FAMILIES
        for kernel in family.kernels
        if family.name in names or kernel.name in names
    }
    if with_checks:
        for kernel in basics.FAMILY.kernels:
            plan[kernel] = list(dict.fromkeys([*plan.get(kernel, ()), "symbolic", "unchecked"]))
    return {kernel: variants for kernel, variants in plan.items() if variants}


def _build_all(setting: Setting, plan: _Plan, jobs: int) -> None:
    builds = {
        (kernel.path, repr(kernel.settings(variant))): (kernel.name, variant)
        for kernel, variants in plan.items()
        for variant in variants
    }
    with setting.processes(jobs) as pool:
        for job in [pool.submit(build, *each) for each in builds.values()]:
            job.result()


def _measure_all(setting: Setting, plan: _Plan, rounds: int) -> dict[Kernel, Seconds]:
    print(setting, file=sys.stderr)
    measured: dict[Kernel, Seconds] = {}
    with setting.processes() as pool:
        for kernel, variants in plan.items():
            measured[kernel] = pool.submit(measure, kernel.name, variants, rounds).result()
            print(" ", report.progress(kernel, measured[kernel]), file=sys.stderr)
    return measured


def _measure_tools(names: Iterable[str], rounds: int) -> tuple[str, list[Target]]:
    targets: list[Target] = []
    for name in names:
        with tempfile.TemporaryDirectory() as folder:
            targets += _TOOLS[name](Path(folder), rounds)
    return report.machine(), targets


def main() -> None:
    arguments = _parse()
    counts = sorted({1 if word == "1" else all_threads() for word in arguments.threads})
    settings = [Setting(isa, count) for isa in arguments.isa for count in counts]
    widest = Setting(arguments.isa[0], counts[-1])
    plans = {
        setting: _plan(
            arguments.only, arguments.shapes, "checks" in arguments.only and setting == widest
        )
        for setting in settings
    }
    tools = [name for name in _TOOLS if name in arguments.only]
    try:
        for setting in settings:  # all building ends before any timing starts
            if setting.threads == widest.threads:
                _build_all(setting, plans[setting], widest.threads)
        rounds = 3 if arguments.quick else 5
        results = {s: _measure_all(s, plan, rounds) for s, plan in plans.items() if plan}
        with widest.processes() as pool:
            machine, targets = pool.submit(_measure_tools, tools, rounds - 2).result()
    except (WrongResult, CommandFailed, CompileError) as error:
        sys.exit(f"error: {error}")
    parts = [machine]
    for family in FAMILIES:
        if any(kernel in plans[settings[0]] for kernel in family.kernels):
            parts.append(report.family_table(family, results))
    if targets := [*cost_of_checks(results), *targets]:
        parts.append(report.target_table(targets))
    text = "\n\n".join(parts)
    print(text)
    if arguments.write:
        page = _DOCS / "performance.md"
        page.write_text(report.between_markers(page.read_text(), text))
        report.draw_chart(results[widest], str(widest), _DOCS / "images" / "performance.png")


if __name__ == "__main__":
    main()
