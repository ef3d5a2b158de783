"""The results as Markdown tables, and as a chart."""

import platform
import re
import subprocess
from collections.abc import Iterable, Mapping, Sequence
from importlib.metadata import version
from pathlib import Path

from choreo.tools.compiler import Compiler

from .suite import SHAPES, Family, Kernel
from .targets import Results, Seconds, Target, mean_ratio, ratios

BEGIN, END = "<!-- benchmarks: begin -->", "<!-- benchmarks: end -->"


def _table(rows: Sequence[Sequence[str]]) -> str:
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    heading, *body = rows
    lines = [heading, ["-" * width for width in widths], *body]
    return "\n".join(f"| {' | '.join(map(str.ljust, line, widths))} |" for line in lines)


def _judged(values: Iterable[float], wanted: float) -> str:
    return " / ".join(f"{v:.2f}" if round(v, 2) >= wanted else f"**{v:.2f}**" for v in values)


def progress(kernel: Kernel, seconds: Seconds) -> str:
    times = ", ".join(f"{name} {1e3 * value:.3g}" for name, value in seconds.items())
    return f"{kernel.name:24} {times} ms"


def family_table(family: Family, results: Results) -> str:
    """A line for each goal, and a column for each setting. The time is that of the first."""
    first = next(iter(results.values()))
    rows = [["kernel", "ms", "peer", "wanted", *map(str, results)]]
    for kernel in filter(first.__contains__, family.kernels):
        time = next(first[kernel][shapes] for shapes in SHAPES if shapes in first[kernel])
        label = [kernel.name, f"{1e3 * time:.3g}"]
        for goal in kernel.goals:
            cells = [_judged(ratios(goal, each[kernel]), goal.ratio) for each in results.values()]
            peers = ", ".join(peer.name for peer in goal.peers)
            rows.append([*label, peers, f"{goal.ratio:.2g}", *cells])
            label = ["", ""]
    if family.mean:
        cells = [_judged([mean_ratio(family, each)], family.mean) for each in results.values()]
        rows.append(["geometric mean", "", "", f"{family.mean:g}", *cells])
    return f"### {family.title}\n\n{_table(rows)}"


def target_table(targets: Iterable[Target]) -> str:
    rows = [["met" if t.met else "**missed**", t.what, t.goal, t.measured] for t in targets]
    return "### The tools\n\n" + _table([["result", "ratio", "target", "measured"], *rows])


def machine() -> str:
    from threadpoolctl import threadpool_info

    details = Path("/proc/cpuinfo").read_text() if Path("/proc/cpuinfo").exists() else ""
    fields = dict(re.findall(r"^(model name|cpu family|model)\s*: (.*)", details, re.MULTILINE))
    processor = fields.get("model name", platform.machine())
    if "cpu family" in fields:  # Virtual machines often hide the rest of the name.
        processor += f" (family {fields['cpu family']}, model {fields['model']})"
    compiler = subprocess.check_output([*Compiler().command, "--version"], text=True)
    packages = {"Halide": "halide", "NumPy": "numpy", "OpenCV": "opencv-python-headless"}
    packages["PyTorch"] = "torch"
    software = [compiler.splitlines()[0], *(f"{k} {version(v)}" for k, v in packages.items())]
    software += [
        f"{pool['internal_api']} {pool['version']} ({pool.get('architecture', 'default')} kernels)"
        for pool in threadpool_info()
        if pool["user_api"] == "blas"
    ]
    return f"{processor}; {', '.join(software)}."


def between_markers(page: str, text: str) -> str:
    before, found_begin, rest = page.partition(BEGIN)
    _, found_end, after = rest.partition(END)
    if not (found_begin and found_end):
        raise ValueError(f"the page needs the lines {BEGIN} and {END}")
    return f"{before}{BEGIN}\n{text}\n{END}{after}"


def draw_chart(measured: Mapping[Kernel, Seconds], title: str, path: Path) -> None:
    """Each kernel's ratio in its first goal, for the worse kind of shapes."""
    from matplotlib.figure import Figure

    figure = Figure(figsize=(13, 4.6), layout="constrained")
    axes = figure.subplots()
    names, goals = [kernel.name for kernel in measured], [kernel.goals[0] for kernel in measured]
    heights = [min(ratios(kernel.goals[0], seconds)) for kernel, seconds in measured.items()]
    axes.bar_label(axes.bar(names, heights, color="#1f5fa8"), fmt="%.1f", fontsize=6, padding=1)
    axes.scatter(names, [goal.ratio for goal in goals], marker="_", c="#e07b00", label="wanted")
    axes.set_xticks(range(len(names)), names, rotation=60, ha="right", fontsize=7)
    axes.set_ylabel("the peer's time over Choreo's")
    axes.set_title(title)
    axes.spines[["top", "right"]].set_visible(False)
    axes.margins(x=0.01, y=0.15)
    axes.legend(frameon=False, loc="upper right")
    figure.savefig(path, dpi=130)
