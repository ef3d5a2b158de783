"""Holds kernels to the interpreter: `python -m cuda.generated FIRST END`, in `tests/`.

They run on the oracle, or with `--emulated` on the emulator.
"""

import argparse
import os
import re
import sys
import tempfile
import traceback
from collections import Counter
from collections.abc import Iterable
from pathlib import Path
from unittest.mock import patch

from choreo.tools.options import Options
from choreo.tools.toolchain import Build
from differential.compare import Reference, reference, variant_of
from differential.long_run import program_of
from differential.native import Effects, Translation, run_all
from oracle.build import NVCC

from choreo_dialect.module import verify

from .emulation import Emulator, marked_as_device

_BATCH = 100

# Generated programs are too small for teams to pay or for memory to run out, so two in three
# are compiled with other thresholds.
_EAGER = {
    "team_tile": 3,
    "fewest_spread_trips": 2,
    "fewest_reduced_trips": 2,
    "smallest_team_copy": 0,
    "smallest_square": 2,
    "most_reserved_bytes": 64,
}
_CRAMPED = {
    "smallest_team_copy": 3,
    "usual_threads": 2,
    "largest_local": 16,
    "most_shared_bytes": 256,
    "largest_bounded_extent": 0,
}
_HOST_ONLY = re.compile(r"\bthrow\b|std::")
_FEATURES = ("co_async", "co_vectors", "co_squares", "co_warp", "co_any", "co_slice", "co_take")


def _for_device(source: str, seed: int) -> str:
    """A program without a region becomes the code of a block, a warp or a thread."""
    if "parallel" not in source and "return" not in source:
        level = ("block", "block", "block", "group", "thread")[seed % 5]
        source = re.sub(r"(__co__.*\{)\n", rf"\1 parallel by 1 : {level} {{\n", source) + "}\n"
    return marked_as_device(source.encode(), re.findall(r"\bcall (\w+)", source)).decode()


def cuda_of(expected: Reference, seed: int, arch: str) -> bytes:
    options = Options(optimize=seed % 4 != 3, stages=(0, 2, 0, 3, 3)[seed % 5], arch=arch)
    tuning = tuple(({}, _EAGER, _CRAMPED)[seed % 3].items())
    variant = variant_of(expected.checked, options._replace(target="cuda", tuning=tuning))
    variant.lower()  # `reference` has checked it
    cuda = variant.options.machine.print(variant.module)
    verify(variant.module, variant.diagnostics)
    variant.diagnostics.raise_on_errors()
    return cuda


def run_on_oracle(translations: list[Translation], arch: str) -> list[list[Effects]]:
    # `run_all` takes its compiler from CXX, and adds flags that only g++ knows.
    flags = "--forward-unknown-to-host-compiler -fmad=false"
    with patch.dict(os.environ, CXX=str(NVCC), CXXFLAGS=flags):
        return run_all(translations, Build("batch", optimize=False, cuda_arch=arch))


def _run_emulated(translations: list[Translation], emulator: Emulator) -> list[list[Effects]]:
    with patch.dict(os.environ, CXXFLAGS=emulator.cxxflags):
        return run_all(translations, Build("batch", optimize=False, sanitize=True))


def run_batch(
    seeds: Iterable[int], emulator: Emulator | None = None
) -> tuple[Counter[str], list[str]]:
    """What was tested, and the disagreements. Without an emulator, the oracle runs them."""
    arch = "sm_80" if emulator else "sm_90"
    counts, problems, pending = Counter[str](), [], []
    for seed in seeds:
        program = program_of(seed)
        program = program._replace(source=_for_device(program.source, seed))
        try:
            has_kernel = "parallel" in program.source and not _HOST_ONLY.search(program.source)
            if expected := has_kernel and reference(program, Counter()):
                pending.append((seed, expected, cuda_of(expected, seed, arch)))
        except Exception:
            problems.append(f"seed {seed}: {traceback.format_exc(-5)[:2000]}{program}")
    translations = [Translation(cuda, e.calls, e.result_element) for _, e, cuda in pending]
    results = (
        _run_emulated(translations, emulator) if emulator else run_on_oracle(translations, arch)
    )
    for (seed, expected, cuda), effects in zip(pending, results, strict=True):
        counts.update(["programs", *(word for word in _FEATURES if word.encode() in cuda)])
        counts["pipelined"] += b"_ring" in cuda
        counts["calls"] += len(effects)
        if problem := expected.mismatch(effects):
            problems.append(f"seed {seed}: {problem}{expected.program}")
    return counts, problems


def main(first: int, end: int, emulated: bool) -> int:
    total = Counter(disagreements=0)
    with tempfile.TemporaryDirectory() as folder:
        emulator = Emulator(Path(folder)) if emulated else None
        for start in range(first, end, _BATCH):
            counts, problems = run_batch(range(start, min(start + _BATCH, end)), emulator)
            total.update(counts, disagreements=len(problems))
            print(
                *problems,
                f"from seed {first} to {start + _BATCH}: {dict(total)}",
                sep="\n",
                flush=True,
            )
    return int(total["disagreements"] > 0)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--emulated", action="store_true")
    sys.exit(main(**vars(parser.parse_args())))
