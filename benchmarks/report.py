"""The results as Markdown tables, and as a chart."""

import platform
import re
import subprocess
from collections.abc import Iterable, Sequence
from importlib.metadata import version
from pathlib import Path

from choreo.tools.compiler import Compiler

from .targets import SHAPES, Result, Target

BEGIN, END = "<!-- benchmarks: begin -->", "<!-- benchmarks: end -->"
_TIMES = (*SHAPES, "Halide", "NumPy", "memcpy")
_COLUMNS = ("kernel", *(f"{name} ms" for name in _TIMES), "vs best peer", "vs memcpy")


def _line(cells: Iterable[str]) -> str:
    first, *rest = cells
    return f"| {first:12} | " + " | ".join(f"{cell:>12}" for cell in rest) + " |"


def kernel_heading() -> str:
    return _line(_COLUMNS) + "\n" + _line(["-" * 12] + ["-" * 11 + ":"] * (len(_COLUMNS) - 1))


def kernel_row(result: Result) -> str:
    seconds = result.seconds
    times = [f"{1e3 * seconds[name]:.2f}" if name in seconds else "" for name in _TIMES]
    peers = " / ".join(f"{result.against_peers(shapes):.2f}" for shapes in SHAPES)
    limit = [f"{result.against_memcpy(shapes):.2f}" for shapes in SHAPES if "memcpy" in seconds]
    return _line([result.kernel.name, *times, peers, " / ".join(limit)])


def target_table(targets: Iterable[Target]) -> str:
    rows = [
        f"| {'met   ' if t.met else 'missed'} | {t.what} | {t.goal} | {t.measured} |"
        for t in targets
    ]
    return "\n".join(["| result | ratio | target | measured |", "|---|---|---|---|", *rows])


def machine(threads: int) -> str:
    from threadpoolctl import threadpool_info

    details = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    model = re.search(r"^model name\s*: (.*)", details, re.MULTILINE)
    compiler = subprocess.check_output([*Compiler().command, "--version"], text=True)
    blas = [
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'default')} kernels)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    software = [compiler.splitlines()[0], f"Halide {version('halide')}"]
    software += [f"NumPy {version('numpy')}", *blas]
    return (
        f"{threads} threads on {model[1] if model else platform.machine()}; {', '.join(software)}."
    )


def between_markers(page: str, text: str) -> str:
    before, found_begin, rest = page.partition(BEGIN)
    _, found_end, after = rest.partition(END)
    if not (found_begin and found_end):
        raise ValueError(f"the page needs the lines {BEGIN} and {END}")
    return f"{before}{BEGIN}\n{text}\n{END}{after}"


def draw_chart(results: Sequence[Result], path: Path) -> None:
    from matplotlib.figure import Figure

    figure = Figure(figsize=(10, 4.2), layout="constrained")
    axes = figure.subplots()
    for shapes, shift, colour in zip(SHAPES, (-0.2, 0.2), ("#1f5fa8", "#8fbbe8"), strict=True):
        places = [index + shift for index in range(len(results))]
        ratios = [result.against_peers(shapes) for result in results]
        bars = axes.bar(places, ratios, 0.4, color=colour, label=f"{shapes} shapes")
        axes.bar_label(bars, fmt="%.2f", fontsize=6, padding=1)
    axes.axhline(1, color="#444444", linewidth=0.8, linestyle="--", zorder=0)
    axes.set_xticks(range(len(results)), [r.kernel.name for r in results], rotation=40, ha="right")
    axes.set_ylabel("speed-up (higher is better)")
    axes.set_title("Choreo against the faster of Halide and NumPy (OpenBLAS for sgemm)")
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.01, y=0.15)
    axes.legend(frameon=False, ncols=2, loc="upper right")
    path.parent.mkdir(exist_ok=True)
    figure.savefig(path, dpi=130)
