"""Holds generated programs, lowered through MLIR and LLVM, to the interpreter.

`python -m mlir.generated [FIRST END]`, in `tests/`, runs a range of seeds.
"""

import argparse
import gc
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Iterable, Sequence
from math import inf
from pathlib import Path

from choreo.lowering.mlir.host import print_host
from choreo.lowering.mlir.printer import print_mlir
from choreo.tools.options import Options
from choreo.tools.toolchain import Build
from differential.compare import Reference, reference, variant_of
from differential.long_run import program_of
from differential.native import Effects, Translation, compile_and_run
from xdsl.dialects.builtin import ModuleOp

from choreo_dialect import ops
from choreo_dialect.attributes import Text
from choreo_dialect.module import new_module

from .lowering import HOOKS, hooked, to_llvm, write_object

BATCH = 100
_AS_WRITTEN, _PIPELINED = Options(target="mlir"), Options(target="mlir", stages=2)


def _in_one_module(modules: Sequence[ModuleOp]) -> ModuleOp:
    """Each in a C++ namespace of its own, as the tools take long to start."""

    def host(text: str) -> ops.HostOp:
        return ops.HostOp.create(properties={"text": Text(text.encode())})

    body = []
    for number, module in enumerate(modules):
        body += [host(f"namespace p{number} {{"), *(op.clone() for op in module.ops), host("}")]
    return new_module(body)


def _entry(number: int, expected: Reference) -> Translation:
    cpp = f"""template <class... Arguments> auto kernel(Arguments... arguments) {{
      const hooks::LeakCheck check{{{int(bool(expected.result_element))}}};
      return p{number}::kernel(arguments...);
    }}"""
    return Translation(cpp.encode(), expected.calls, expected.result_element)


def run_together(
    cases: Sequence[tuple[Reference, ModuleOp]], optimize: bool
) -> list[list[Effects]]:
    module = _in_one_module([module for _, module in cases])
    llvm = hooked(to_llvm(print_mlir(module), optimize=optimize), "malloc", "free", "_Exit")
    helpers = HOOKS + print_host(module)
    entries = [_entry(number, expected) for number, (expected, _) in enumerate(cases)]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "kernels.o")
        write_object(llvm, path, optimize=optimize, level="-O2" if optimize else "-O0")
        return compile_and_run(entries, Build("batch", optimize=False), helpers, [str(path)])


def run_batch(seeds: Iterable[int], *, optimize: bool) -> tuple[Counter[str], list[str]]:
    """What was tested, and the disagreements. Every fifth program is pipelined."""
    counts, cases = Counter[str](), dict[int, tuple[Reference, ModuleOp]]()
    for seed in seeds:
        if expected := reference(program_of(seed), counts):
            variant = variant_of(expected.checked, _AS_WRITTEN if seed % 5 else _PIPELINED)
            variant.lower()
            cases[seed] = expected, variant.module
    counts["run through LLVM"] += len(cases)
    counts["run after MLIR's and LLVM's optimisations"] += len(cases) * optimize
    results = zip(cases.items(), run_together(list(cases.values()), optimize), strict=True)
    return counts, [
        f"seed {seed}: {problem}{expected.program}"
        for (seed, (expected, _)), effects in results
        if (problem := expected.mismatch(effects))
    ]


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("end", type=int, nargs="?", default=10_000)
    parser.add_argument("--minutes", type=float, default=inf, help="start no batch after this")
    arguments = parser.parse_args()
    gc.set_threshold(200_000)  # IR is full of cycles, and the default collects far too often
    total: Counter[str] = Counter(disagreements=0)
    deadline = time.monotonic() + 60 * arguments.minutes
    for first in range(arguments.first, arguments.end, BATCH):
        if time.monotonic() > deadline:
            break
        seeds = range(first, min(first + BATCH, arguments.end))
        counts, problems = run_batch(seeds, optimize=first // BATCH % 4 == 3)
        total.update(counts, disagreements=len(problems))
        progress = f"up to seed {seeds.stop}: {total['disagreements']} disagreements"
        print(*problems, progress, sep="\n", flush=True)
    print(*(f"{count:6} {what}" for what, count in sorted(total.items())), sep="\n")
    return int(total["disagreements"] > 0)


if __name__ == "__main__":
    sys.exit(main())
