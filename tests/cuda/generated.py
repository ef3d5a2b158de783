"""Holds kernels to the interpreter: `python -m cuda.generated FIRST END`, in `tests/`.

They run on the oracle, or with `--emulated` on the emulator. With `--ordered` they are compiled as
choreo.jit compiles them, so that the statements outside their regions become kernels too.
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
from random import Random
from unittest.mock import patch

from choreo.tools.options import Options
from choreo.tools.toolchain import Build
from differential.compare import Reference, reference, variant_of
from differential.long_run import program_of
from differential.native import Effects, Translation, run_all
from differential.strided import strided
from oracle.build import NVCC
from xdsl.dialects.builtin import StringAttr

from choreo_dialect.module import functions, verify
from choreo_dialect.ops.base import UNIT

from .emulation import Emulator, marked_as_device

_BATCH = 100

# Generated programs are too small for teams to pay or for memory to run out, so two in three
# are compiled with other thresholds.
_EAGER = {
    "team_tile": 3,
    "fewest_spread_trips": 2,
    "shortest_row": 2,
    "longest_warp_row": 4,
    "shortest_tiled_axis": 2,
    "fewest_tile_threads": 1,
    "fewest_widened_instances": 1,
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
_FEATURES += ("co_call.co_buffer", "co_call.co_result", "co_fresh_on_device", "co_device_heap")
_ORDERED_CALL = Path(__file__).with_name("ordered_call.h").read_bytes()
_ORDERED_KERNEL = (
    b"template <class... A> auto kernel(A... a) { return ordered::call(queued, a...); }"
)


def _for_device(source: str, seed: int, ordered: bool) -> str:
    """A program without a region becomes the code of a block, a warp or a thread."""
    if "parallel" not in source and "return" not in source and not ordered:
        level = ("block", "block", "block", "group", "thread")[seed % 5]
        source = re.sub(r"(__co__.*\{)\n", rf"\1 parallel by 1 : {level} {{\n", source) + "}\n"
    return marked_as_device(source.encode(), re.findall(r"\bcall (\w+)", source)).decode()


def cuda_of(expected: Reference, seed: int, arch: str, ordered: bool = False) -> bytes:
    options = Options(optimize=seed % 4 != 3, stages=(0, 2, 0, 3, 3)[seed % 5], arch=arch)
    tuning = tuple(({}, _EAGER, _CRAMPED)[seed % 3].items())
    variant = variant_of(expected.checked, options._replace(target="cuda", tuning=tuning))
    for function in functions(variant.module) if ordered else ():
        function.sym_name, function.stream_ordered = StringAttr("queued"), UNIT
    variant.lower()  # `reference` has checked it
    cuda = variant.options.machine.print(variant.module)
    verify(variant.module, variant.diagnostics)
    variant.diagnostics.raise_on_errors()
    return cuda + _ORDERED_KERNEL * ordered


def run_on_oracle(
    translations: list[Translation], arch: str, ordered: bool = False
) -> list[list[Effects]]:
    # `run_all` takes its compiler from CXX, and adds flags that only g++ knows.
    flags = "--forward-unknown-to-host-compiler -fmad=false"
    if ordered:  # The oracle would fill the default heap with garbage in each call.
        flags += " -DCHOREO_HEAP_BYTES=16777216"
    with patch.dict(os.environ, CXX=str(NVCC), CXXFLAGS=flags):
        build = Build("batch", optimize=False, cuda_arch=arch)
        return run_all(translations, build, _ORDERED_CALL * ordered)


def _run_emulated(translations: list[Translation], emulator: Emulator) -> list[list[Effects]]:
    with patch.dict(os.environ, CXXFLAGS=emulator.cxxflags):
        return run_all(translations, Build("batch", optimize=False, sanitize=True))


def run_batch(
    seeds: Iterable[int],
    emulator: Emulator | None = None,
    ordered: bool = False,
    only_strided: bool = False,
) -> tuple[Counter[str], list[str]]:
    """What was tested, and the disagreements. Without an emulator, the oracle runs them."""
    arch = "sm_80" if emulator else "sm_90"
    counts, problems, pending = Counter[str](), [], []
    for seed in seeds:
        program = program_of(seed)
        program = program._replace(source=_for_device(program.source, seed, ordered))
        try:
            has_kernel = ordered or "parallel" in program.source
            is_suitable = has_kernel and not _HOST_ONLY.search(program.source)
            if not (dense := is_suitable and reference(program, Counter())):
                continue
            is_due = only_strided or seed % 14 == 5
            variant = strided(dense, Random(seed), counts) if is_due else None
            for expected in filter(None, (None if only_strided else dense, variant)):
                pending.append((seed, expected, cuda_of(expected, seed, arch, ordered)))
        except Exception:
            problems.append(f"seed {seed}: {traceback.format_exc(-5)[:2000]}{program}")
    translations = [Translation(cuda, e.calls, e.result_element) for _, e, cuda in pending]
    results = (
        _run_emulated(translations, emulator)
        if emulator
        else run_on_oracle(translations, arch, ordered)
    )
    for (seed, expected, cuda), effects in zip(pending, results, strict=True):
        counts.update(["programs", *(word for word in _FEATURES if word.encode() in cuda)])
        counts["pipelined"] += b"_ring" in cuda
        counts["calls"] += len(effects)
        if problem := expected.mismatch(effects):
            problems.append(f"seed {seed}: {problem}{expected.program}")
    return counts, problems


def main(first: int, end: int, emulated: bool, ordered: bool, only_strided: bool) -> int:
    total = Counter(disagreements=0)
    with tempfile.TemporaryDirectory() as folder:
        emulator = Emulator(Path(folder)) if emulated else None
        for start in range(first, end, _BATCH):
            seeds = range(start, min(start + _BATCH, end))
            counts, problems = run_batch(seeds, emulator, ordered, only_strided)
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
    parser.add_argument("--ordered", action="store_true")
    parser.add_argument("--strided", action="store_true", dest="only_strided")
    sys.exit(main(**vars(parser.parse_args())))
