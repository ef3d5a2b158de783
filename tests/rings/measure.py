"""Holds the checks to the interpreter's scheduler, on mutants of correct rings.

    python -m rings.measure [--generated N] [--every N]

A mutant is faulty if the interpreter finds a fault of events at one of a few sizes. One that the
compiler refuses is also run at the sizes that the error names, where it must fail.
"""

import argparse
import re
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from math import prod
from pathlib import Path
from typing import NamedTuple

from checks.marks import checked, functions_in
from choreo.tools.driver import Compilation

from choreo_dialect.diagnostics import CompileError, Diagnostic
from choreo_dialect.interpreter import Buffer, Deadlock, Fault, View, interpret
from choreo_dialect.module import functions
from choreo_dialect.provenance import name_of
from choreo_dialect.types import is_float, is_spanned

from .mutants import Mutant, mutants

CODES = {"deadlock", "event-mismatch", "read-before-full", "write-before-release"}
CODES |= {"mma-in-flight", "data-race"}
_TOO_LARGE = (
    "large_constants",
    "six_consumers_seven_stages",
    "rows_from_a_table",
    "chunks_that_must_divide",
)
SEEDS = {
    name: source
    for name, source in functions_in(Path(__file__).with_name("correct.co")).items()
    if name not in _TOO_LARGE
}

Sizes = Mapping[str, int]


class Seed(NamedTuple):
    name: str
    source: str
    sizes: list[Sizes]


class Result(NamedTuple):
    """Caught, missed, accepted, wrongly refused, or set aside for a fault of another kind."""

    outcome: str
    mutant: Mutant
    remark: str = ""


def written_seeds() -> Iterator[Seed]:
    for name, source in SEEDS.items():
        rows = [200, 320] if "cdiv(M, 64)" in source else [3, 5]
        sizes = [(1, 16), (1, 40), (1, 160), (rows[0], 32), (rows[1], 80)]
        unique = dict.fromkeys((m if "[M" in source else 1, k) for m, k in sizes)
        yield Seed(name, source, [{"M": m, "K": k, "Q": k // 16, "splits": 2} for m, k in unique])


def generated_seeds(count: int) -> Iterator[Seed]:
    from tensor_differential.generator import generate

    for program in map(generate, range(count)):
        if re.search(r"\bevent\b", program.source):
            (function,) = functions(imported(program.source).module)
            sizes = dict(program.numbers)
            for parameter, buffer in zip(function.block.args, program.buffers, strict=False):
                sizes |= zip(parameter.type.data.dims, buffer.before.shape, strict=True)
                if buffer.element == "s32":
                    values = enumerate(buffer.before.ravel().tolist()[:200])
                    sizes |= {f"{buffer.name}.at({n})": value for n, value in values}
            yield Seed(f"seed {program.seed}", program.source, [sizes])


def imported(source: str) -> Compilation:
    compilation = Compilation(source.encode(), "ring.co")
    compilation.diagnostics.raise_on_errors()
    return compilation


def sizes_named_by(error: Diagnostic) -> Sizes:
    named = re.findall(r"([\w.()]+) = (-?\d+)", error.message.partition(" when ")[2])
    return {name: int(value) for name, value in named}


def fault_at(compilation: Compilation, sizes: Sizes) -> Fault | None:
    (function,) = functions(compilation.module)
    arguments = []
    for parameter in function.block.args:
        name = name_of(parameter)
        if not is_spanned(parameter.type):
            arguments.append(sizes.get(name, 0))
            continue
        dims = parameter.type.data.dims
        shape = tuple(dim if isinstance(dim, int) else sizes.get(dim, 1) for dim in dims)
        values = [float(n % 7) for n in range(prod(shape))]
        if not is_float(parameter.type.data.element):
            values = [sizes.get(f"{name}.at({n})", 0) for n in range(prod(shape))]
        arguments.append(View.dense(Buffer.of(values), shape))
    return interpret(function, arguments).fault


def code_of(fault: Fault) -> str:
    """At run time, every hang is a deadlock."""
    return "event-mismatch" if isinstance(fault, Deadlock) and not fault.is_cycle else fault.code


def judge(mutant: Mutant, seed: Seed) -> Result:
    try:
        plain = imported(mutant.source)
    except CompileError:
        return Result("aside", mutant)
    reported = checked(mutant.source, name="mutant.co").diagnostics.reported
    errors = [each for each in reported if each.severity == "error"]
    if errors and not any(error.code in CODES for error in errors):
        return Result("aside", mutant)
    if not errors:
        faults = (fault_at(plain, sizes) for sizes in seed.sizes)
        codes = set()
        for fault in filter(None, faults):
            if fault.code in CODES:
                return Result("missed", mutant, str(fault))
            codes.add(fault.code)
        warned = "unproved" * any(each.code == "possible-race" for each in reported)
        return Result("aside" if codes else "accepted", mutant, warned)
    error = next(error for error in errors if error.code in CODES)
    fault = fault_at(plain, sizes_named_by(error))
    if fault and fault.code in CODES:
        agrees = code_of(fault) in {each.code for each in errors}
        return Result("caught", mutant, "" if agrees else f"{error.code}, but {fault}")
    if len(errors) > 1 and not {each.code for each in errors} <= CODES:
        return Result("aside", mutant)
    return Result("wrongly refused", mutant, f"{error.message} [{error.code}], but {fault}")


def measure(seeds: Iterable[Seed], every: int = 1) -> Iterator[tuple[Seed, Result]]:
    """Of each `every` mutants, one is judged."""
    pairs = ((seed, mutant) for seed in seeds for mutant in mutants(seed.source))
    for number, (seed, mutant) in enumerate(pairs):
        if number % every == 0:
            yield seed, judge(mutant, seed)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--generated", type=int, default=0, help="programs of the generator")
    parser.add_argument("--every", type=int, default=1, help="judge one mutant in so many")
    options = parser.parse_args()
    seeds = generated_seeds(options.generated) if options.generated else written_seeds()
    counts = Counter()
    for seed, (outcome, mutant, remark) in measure(seeds, options.every):
        counts.update([outcome, f"{outcome}, with a remark"][: 1 + bool(remark)])
        if remark:
            print(
                f"{seed.name}, line {mutant.line}, {mutant.kind}: {outcome}: {remark}", flush=True
            )
    faulty = counts["caught"] + counts["missed"]
    print(", ".join(f"{count} {outcome}" for outcome, count in sorted(counts.items())))
    print(f"{counts['caught']} of {faulty} faulty mutants are compile-time errors")
    return int(counts["caught"] < 0.95 * faulty or counts["wrongly refused"] > 0)


if __name__ == "__main__":
    sys.exit(main())
