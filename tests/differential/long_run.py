"""The long differential run: `python -m differential.long_run [FIRST END]`, in `tests/`.

Each program comes from its seed alone, so a run can be split, resumed or repeated.
"""

import argparse
import gc
import sys
import time
import traceback
from collections import Counter
from collections.abc import Iterable
from math import inf
from random import Random

from choreo.tools.options import Options

from .compare import O0, O2, PIPELINED, SANITIZED, Batch, Disagreement, reference
from .generator import generate
from .programs import Program
from .strided import strided

BATCH = 200
QUICK = range(200)
"""The seeds of the run in CI."""


def program_of(seed: int) -> Program:
    """Most are small: a fault that needs a large program is rarer than it is dear."""
    return generate(Random(seed), small=seed % 17 != 9)


def _variants(seed: int, sanitize: bool) -> tuple[list[Options], list[Options]]:
    """Those to compile and run, and those to interpret after their last pass."""
    native = [O0, O2, *[PIPELINED[seed // 2 % 2]] * (seed % 2)]
    if sanitize:
        native.append(SANITIZED if seed % 2 else PIPELINED[2])
    return native, [] if seed % 5 else [O2 if seed % 7 else O0]


def run_batch(
    seeds: Iterable[int],
    *,
    cpp: bool = True,
    sanitize: bool = False,
    optimize_cpp: bool = False,
    only_strided: bool = False,
) -> tuple[Counter[str], list[str]]:
    """What was tested, and the disagreements."""
    batch, problems = Batch(), []
    for seed in seeds:
        program = program_of(seed)
        native, lowered = _variants(seed, sanitize)
        try:
            if expected := reference(program, batch.counts):
                stages = (native, lowered) if cpp else ([], native)
                if not only_strided:
                    batch.add_checked(expected, *stages, f"seed {seed}:")
                is_due = only_strided or seed % 8 == 2
                if is_due and (variant := strided(expected, Random(seed), batch.counts)):
                    batch.add_checked(variant, *stages, f"seed {seed}, strided:")
        except Disagreement as problem:
            problems.append(f"seed {seed}: {problem}{program}")
        except Exception:
            problems.append(f"seed {seed}: {traceback.format_exc(-5)[:2000]}{program}")
    problems += batch.run(optimize_cpp)
    return batch.counts, problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int, nargs="?", default=0)
    parser.add_argument("end", type=int, nargs="?", default=10_200)
    parser.add_argument("--minutes", type=float, default=inf, help="start no batch after this")
    parser.add_argument("--no-cpp", action="store_true", help="interpret every variant instead")
    parser.add_argument("--strided", action="store_true", help="only calls with strided arguments")
    arguments = parser.parse_args()
    gc.set_threshold(200_000)  # IR is full of cycles, and the default collects far too often
    total: Counter[str] = Counter(disagreements=0)
    deadline = time.monotonic() + 60 * arguments.minutes
    for first in range(arguments.first, arguments.end, BATCH):
        if time.monotonic() > deadline:
            break
        seeds, number = range(first, min(first + BATCH, arguments.end)), first // BATCH
        counts, problems = run_batch(
            seeds,
            cpp=not arguments.no_cpp,
            sanitize=number % 25 == 7,
            optimize_cpp=number % 10 == 3,
            only_strided=arguments.strided,
        )
        total.update(counts, disagreements=len(problems))
        progress = f"up to seed {seeds.stop}: {total['disagreements']} disagreements"
        print(*problems, progress, sep="\n", flush=True)
    print(*(f"{count:6} {what}" for what, count in sorted(total.items())), sep="\n")
    return int(total["disagreements"] > 0)


if __name__ == "__main__":
    sys.exit(main())
