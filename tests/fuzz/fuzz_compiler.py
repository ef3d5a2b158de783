"""Feeds mutated programs through every check, optimisation and lowering, looking for tracebacks.

    python tests/fuzz/fuzz_compiler.py [SECONDS [SEED]]

The shortest input for each kind of failure goes to build/fuzz, with its traceback.
"""

import random
import sys
import time
import traceback
from collections import Counter

from choreo.tools.driver import Compilation, with_deep_stack
from choreo.tools.options import Options
from mutations import WORK, mutated, seeds

from choreo_dialect.diagnostics import CompileError
from choreo_dialect.module import verify


def outcome(data: bytes) -> str:
    compilation = Compilation(data, "fuzz.co", Options(warnings=("all",)))
    try:
        compilation.to_cpp()
    except CompileError:
        return "refused"
    verify(compilation.module, compilation.diagnostics)
    assert not compilation.diagnostics.has_errors, compilation.report()
    return "compiled"


def record(data: bytes, failure: Exception) -> None:
    frame = traceback.extract_tb(failure.__traceback__)[-1]
    path = WORK / f"{type(failure).__name__}-{frame.name}-{frame.lineno}.co"
    if not path.exists() or path.stat().st_size > len(data):
        path.write_bytes(data)
        path.with_suffix(".txt").write_text(traceback.format_exc(), errors="replace")


def fuzz(seconds: int = 300, seed: int = 0) -> bool:
    WORK.mkdir(parents=True, exist_ok=True)
    generator, counts = random.Random(seed), Counter[str]()
    pool = [text for _, text in seeds() if text.startswith(b"__co__")]
    end = time.monotonic() + seconds
    while time.monotonic() < end:
        data = mutated(generator.choice(pool), generator) or b";"
        try:
            result = outcome(data)
        except Exception as failure:
            record(data, failure)
            result = "crashed"
        counts[result] += 1
        if result == "compiled" and b"__co__" in data:  # so that changes add up
            pool.append(data)
    print(dict(counts))
    return not counts["crashed"]


if __name__ == "__main__":
    sys.exit(not with_deep_stack(lambda: fuzz(*map(int, sys.argv[1:]))))
