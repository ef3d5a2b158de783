"""Measures Choreo's kernels against Halide, NumPy and memcpy, and the tools against their targets.

A missed target is reported. Only a wrong result or a failed command makes the exit status 1.
"""

import argparse
import os
import sys
import tempfile
from collections.abc import Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

_DOCS = Path(__file__).parent.parent / "docs"


def _give_all_the_same_threads() -> int:
    """Must come before NumPy is imported: the libraries read these variables as they load."""
    cores = len(os.sched_getaffinity(0)) if sys.platform == "linux" else os.cpu_count() or 1
    asked = os.environ.get("OMP_NUM_THREADS", "")
    threads = int(asked) if asked.isdigit() and int(asked) else cores
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "HL_NUM_THREADS"):
        os.environ[name] = str(threads)
    for name in ("OPENBLAS_CORETYPE", "OPENBLAS_L2_SIZE"):  # OpenBLAS's own choices are faster
        os.environ.pop(name, None)
    return threads


def _parse(known: Sequence[str]) -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.run", description=__doc__)
    parser.add_argument("--only", metavar="NAME,..", help=f"some of: {', '.join(known)}")
    parser.add_argument("--quick", action="store_true", help="fewer rounds, and only the kernels")
    parser.add_argument("--write", action="store_true", help="update docs/performance.md")
    arguments = parser.parse_args()
    arguments.names = arguments.only.split(",") if arguments.only else []
    if unknown := [name for name in arguments.names if name not in known]:
        parser.error(f"there is no '{unknown[0]}'; choose from {', '.join(known)}")
    if arguments.write and (arguments.only or arguments.quick):
        parser.error("--write needs a full run")
    return arguments


def main() -> None:
    threads = _give_all_the_same_threads()
    from . import report
    from .contestants import build, measure
    from .processes import MEASUREMENTS, CommandFailed
    from .products import ring_gemm
    from .suite import KERNELS, WrongResult
    from .targets import SHAPES, Result, kernel_targets

    measurements = MEASUREMENTS | {"products": ring_gemm}
    every_kernel = [kernel.name for kernel in KERNELS]
    everything = [*every_kernel, "checks", *measurements]
    arguments = _parse(everything)
    names = arguments.names or (every_kernel if arguments.quick else everything)
    kernels = [kernel for kernel in KERNELS if kernel.name in names]
    variants: tuple[str, ...] = SHAPES
    if "checks" in names:
        kernels, variants = kernels or KERNELS, (*SHAPES, "unchecked")

    lines: list[str] = []

    def show(text: str) -> None:
        lines.append(text)
        print(text, flush=True)

    show(report.machine(threads) + "\n")
    with ThreadPoolExecutor(threads) as pool:  # all building ends before any timing starts
        builds = [{v: pool.submit(build, kernel, v) for v in variants} for kernel in kernels]
    results: list[Result] = []
    try:
        if kernels:
            show(report.kernel_heading())
        for kernel, futures in zip(kernels, builds, strict=True):
            built = {variant: future.result() for variant, future in futures.items()}
            results.append(measure(kernel, built, rounds=3 if arguments.quick else 7))
            show(report.kernel_row(results[-1]))
        targets = list(kernel_targets(results))
        for name in filter(names.__contains__, measurements):
            with tempfile.TemporaryDirectory() as folder:
                targets += measurements[name](Path(folder), 1 if arguments.quick else 3)
    except (WrongResult, CommandFailed) as error:
        sys.exit(f"error: {error}")
    show("\n" + report.target_table(targets))
    if arguments.write:
        page = _DOCS / "performance.md"
        page.write_text(report.between_markers(page.read_text(), "\n".join(lines)))
        report.draw_chart(results, _DOCS / "images" / "performance.png")


if __name__ == "__main__":
    main()
