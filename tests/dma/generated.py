"""Holds the simulator to the interpreter: `python -m dma.generated FIRST END`, in `tests/`."""

import argparse
import sys
import traceback
from collections import Counter
from collections.abc import Iterable

from choreo.tools.options import Options
from choreo.tools.toolchain import Build
from differential.compare import reference, variant_of
from differential.long_run import program_of
from differential.native import Translation, run_all

from choreo_dialect.diagnostics import CompileError
from choreo_dialect.module import verify

from .machines import FILES, on

_BATCH = 100
_FEATURES = ("co_transfer", "co_core_copy", "co_core_move", "co_aligned", "piece_", "saved_")
_CRAMPED_BYTES = 192


def run_batch(seeds: Iterable[int], machine: str) -> tuple[Counter[str], list[str]]:
    """What was tested, and the disagreements."""
    counts, problems, pending = Counter[str](), [], []
    for seed in seeds:
        program = program_of(seed)
        try:
            if expected := reference(program, Counter()):
                pending.append((seed, expected, _translated(expected, seed, machine)))
        except Exception:
            problems.append(f"seed {seed}: {traceback.format_exc(-5)[:2000]}{program}")
    # They share one program, and so the first one's machine and its simulator.
    preamble = pending[0][2][: pending[0][2].index(b"using namespace")]
    translations = [
        Translation(cpp[cpp.index(b"using namespace") :], each.calls, each.result_element)
        for _, each, cpp in pending
    ]
    build = Build("batch", defines=("CHOREO_DMA_SIMULATOR",), optimize=False, sanitize=True)
    results = run_all(translations, build, preamble)
    for (seed, expected, cpp), effects in zip(pending, results, strict=True):
        counts.update(["programs", *(word for word in _FEATURES if word.encode() in cpp)])
        if problem := expected.mismatch(effects):
            problems.append(f"seed {seed} on {machine}: {problem}{expected.program}")
    return counts, problems


def _translated(expected, seed: int, machine: str) -> bytes:
    """A local scratchpad that is as small as will do makes threads take turns in it."""
    options = on(machine, Options(optimize=seed % 4 != 3, stages=(0, 2, 0, 3, 0)[seed % 5]))
    for local_bytes in (_CRAMPED_BYTES, 0):
        variant = variant_of(expected.checked, options._replace(local_bytes=local_bytes))
        variant.diagnostics = type(variant.diagnostics)()
        try:
            variant.lower()  # `reference` has checked it
        except CompileError as error:
            if local_bytes and "scratchpad-overflow" in str(error):
                continue
            raise
        cpp = options.machine.print(variant.module)
        if not (local_bytes and b"scratchpad-overflow" in cpp):
            break
    verify(variant.module, variant.diagnostics)
    variant.diagnostics.raise_on_errors()
    return cpp


def main(first: int, end: int) -> int:
    total = Counter(disagreements=0)
    for number, start in enumerate(range(first, end, _BATCH)):
        machine = list(FILES)[number % len(FILES)]
        counts, problems = run_batch(range(start, min(start + _BATCH, end)), machine)
        total.update(counts, disagreements=len(problems))
        print(*problems, f"up to seed {start + _BATCH}: {dict(total)}", sep="\n", flush=True)
    return int(total["disagreements"] > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    sys.exit(main(**vars(parser.parse_args())))
