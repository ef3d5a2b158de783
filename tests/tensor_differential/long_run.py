"""The long run of generated ring and product programs. In `tests/`:

    python -m tensor_differential.long_run                    700 seeds, on the usual back ends
    python -m tensor_differential.long_run 40:60 7 -b oracle  these seeds, on one back end
    python -m tensor_differential.long_run 7 -b cpu-passes    the first CPU pass that breaks seed 7
    python -m tensor_differential.long_run 7 --print          its source and its arguments' shapes
    python -m tensor_differential.long_run 7 --print oracle   its CUDA; also cpu-O0 and cpu-O2

The back ends are `interpreter`, `cpu-O0`, `cpu-O2` and `oracle`, and on request `oracle-sm80`,
and `checked-ir` and `cpu-passes`, which interpret the IR after the checks and after each pass. `-b`
takes a list with commas. Every program must also pass `choreo-check -Wall` in silence; `-b checks`
does only that. Seeds from 200000 on, or with `--pipeline` all, get that flag and its options.
"""

import argparse
import gc
import sys
from collections import Counter

from .compare import BACK_ENDS, OPTIONS, USUAL, imported, pipelining, run_batch, translated
from .generator import FIRST_PLAIN, generate

BATCH = 25
_USUAL_SEEDS = [range(500), range(FIRST_PLAIN, FIRST_PLAIN + 200)]


def _seeds(text: str) -> range:
    first, _, end = text.partition(":")
    return range(int(first), int(end or int(first) + 1))


def _back_ends(text: str) -> list[str]:
    if unknown := set(text.split(",")) - {*BACK_ENDS, "checks"}:
        raise argparse.ArgumentTypeError(f"there is no back end {unknown.pop()}")
    return text.split(",")


def _show(seed: int, form: str, *, pipelines: bool) -> str:
    program = generate(seed)
    if form == "source":
        return str(program)
    (compilation := imported(program, pipelining(seed, always=pipelines))).check()
    return translated(compilation, form).decode()


def main() -> int:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument(
        "seeds", type=_seeds, nargs="*", default=_USUAL_SEEDS, metavar="FIRST[:END]"
    )
    parser.add_argument("-b", "--back-ends", type=_back_ends, default=USUAL)
    parser.add_argument("--print", nargs="?", const="source", choices=["source", *OPTIONS])
    parser.add_argument("--pipeline", action="store_true", help="build rings in every program")
    parser.add_argument("--features", action="store_true", help="count what the programs use")
    arguments = parser.parse_args()
    seeds = list(dict.fromkeys(seed for each in arguments.seeds for seed in each))
    if arguments.print:
        print(*(_show(s, arguments.print, pipelines=arguments.pipeline) for s in seeds), sep="\n")
        return 0
    gc.set_threshold(200_000)  # IR is full of cycles, and the default collects far too often
    total, problems = Counter[str](), 0
    for start in range(0, len(seeds), BATCH):
        part = seeds[start : start + BATCH]
        batch = run_batch(part, arguments.back_ends, pipelines=arguments.pipeline)
        total, problems = total + batch.counts, problems + len(batch.problems)
        progress = f"{min(start + BATCH, len(seeds))} programs: {problems} problems"
        print(*batch.problems, progress, sep="\n", flush=True)
    for what, count in sorted(total.items()):
        if arguments.features or what.endswith((" passes", " fails")):
            print(f"{count:5} {what}")
    return int(problems > 0)


if __name__ == "__main__":
    sys.exit(main())
