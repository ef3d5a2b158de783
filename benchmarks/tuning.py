"""Compares the tuner's winner on a matrix product with the best of an exhaustive search."""

import argparse
import math
from functools import partial
from pathlib import Path
from time import perf_counter

import numpy as np
from choreo import jit
from choreo.jit.tuning.space import spelled

from .timing import interleaved

KERNEL = Path(__file__).with_name("tunable_matmul.co")
SPACE = {"ROWS": [16, 64, 256], "COLUMNS": [32, 128], "DEPTH": [16, 128]}
AIM = 1.05


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--size", type=int, default=512, help="of the square matrices")
    parser.add_argument("--rounds", type=int, default=30, help="of the exhaustive search")
    flags = parser.parse_args()
    a, b, c = np.random.default_rng(0).uniform(-1, 1, (3, flags.size, flags.size)).astype("f")

    winners = {}
    for title, budget in (("in full", None), ("on half", math.prod(map(len, SPACE.values())) // 2)):
        tuned = jit.autotune(KERNEL, "matmul", SPACE, reference=np.matmul, budget=budget)
        start = perf_counter()
        winners[title] = spelled(tuned.retune(a, b, c).best)
        print(f"tuning {title} took {perf_counter() - start:.1f} s")

    calls = {
        spelled(candidate): partial(jit.load(KERNEL, defines=candidate).matmul, a, b, c)
        for candidate in tuned.candidates
    }
    seconds = interleaved(calls, flags.rounds)
    ratios = {name: each / min(seconds.values()) for name, each in seconds.items()}
    for name in sorted(seconds, key=seconds.get):
        print(f"{name:32} {seconds[name] * 1e3:8.3f} ms {ratios[name]:6.3f}")
    for title, name in winners.items():
        verdict = "met" if ratios[name] <= AIM else "MISSED"
        print(f"tuned {title}: {name} takes {ratios[name]:.3f} times the best: {verdict}")
    return int(ratios[winners["in full"]] > AIM)


if __name__ == "__main__":
    raise SystemExit(main())
