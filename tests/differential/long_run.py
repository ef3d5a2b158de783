"""The long differential run: `python -m differential.long_run FIRST END`, in `tests/`.

Each program comes from its seed alone, so a run can be split, resumed or repeated.
"""

import argparse
import gc
import sys
import traceback
from collections import Counter
from random import Random

from .compare import O0, O2, PIPELINED, SANITIZED, Batch, Disagreement
from .generator import generate

BATCH = 250


def run_batch(seeds: range, *, native: bool = True) -> tuple[Counter[str], list[str]]:
    """What was tested, and the disagreements."""
    batch, problems = Batch(), []
    number = seeds.start // BATCH
    for seed in seeds:
        program = generate(Random(seed))
        variants = [O0, O2]
        if seed % 10 == 3:
            variants.append(PIPELINED[seed // 10 % 2])
        # The sanitizers' builds are slow to start, so they are all in a few batches.
        if number % 8 == 5 and seed % 2:
            variants.append(PIPELINED[2] if seed % 10 == 3 else SANITIZED)
        lowered = [variants[-1] if seed % 4 else O0]
        try:
            batch.add(program, variants if native else [], lowered, f"seed {seed}:")
        except Disagreement as problem:
            problems.append(f"seed {seed}: {problem}{program}")
        except Exception:
            problems.append(f"seed {seed}: {traceback.format_exc(-5)}{program}")
    problems += batch.run(optimize_cpp=number % 20 == 10)
    return batch.counts, problems


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("first", type=int)
    parser.add_argument("end", type=int)
    parser.add_argument("--no-cpp", action="store_true", help="only interpret")
    arguments = parser.parse_args()
    gc.set_threshold(100_000)  # IR is full of cycles, and the default collects far too often
    total: Counter[str] = Counter(disagreements=0)
    for first in range(arguments.first, arguments.end, BATCH):
        seeds = range(first, min(first + BATCH, arguments.end))
        counts, problems = run_batch(seeds, native=not arguments.no_cpp)
        total.update(counts, disagreements=len(problems))
        print(*problems, f"up to seed {seeds.stop}: {dict(total)}", sep="\n", flush=True)
    return int(total["disagreements"] > 0)


if __name__ == "__main__":
    sys.exit(main())
