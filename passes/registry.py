"""Every pass by name, imported only when it is asked for, and the named pipelines."""

from collections.abc import Callable
from functools import partial
from importlib import import_module
from typing import TYPE_CHECKING

from .gpu import LOWER_CUDA, OPTIMIZE_CUDA

if TYPE_CHECKING:
    from xdsl.passes import ModulePass


CHECK = (
    "resolve-with",
    "promote-variables",
    "insert-checks",
    "map-levels",
    "check-overlap",
    "check-futures",
    "check-barriers",
    "check-races",
    "check-initialized",
    "check-scratchpad",
    "mark-aliasing",
    "hoist-checks",
)
OPTIMIZE = (
    "lower-shapes",
    "canonicalize",
    "guard-arguments",
    "split-full-tiles",
    "transpose-tiles",
    "separate-updates",
    "elide-copies",
    "relax-collectives",
    "canonicalize",
    "mark-aliasing",
)
TUNE_CPU = (
    "borrow-tiles",
    "lower-futures",
    "flatten-indices",
    "serialize-regions",
    "scalarize-tiles",
    "widen-indices",
    "canonicalize",
    "cse",
    "split-loops",
    "recognize-copies",
    "fuse-loops",
    "unroll-loops",
    "narrow-loops",
    "hoist-invariants",
    "jam-loops",
    "spread-loops",
    "recognize-extremes",
    "interleave-sums",
    "vectorize",
    "speculate-loads",
    "pack-lanes",
    "stream-copies",
    "stream-stores",
    "prune-guard",
    "canonicalize",
)
LOWER_CPU = (
    "lower-futures",
    "split-barriers",
    "serialize-regions",
    "legalize-views",
    "legalize-dma",
    "canonicalize",
    "map-threads",
    "canonicalize",
    "cse",
    "screen-hints",
    "plan-buffers",
)
PIPELINES = {
    "choreo-check": CHECK,
    "choreo-optimize": OPTIMIZE,
    "choreo-tune-cpu": TUNE_CPU,
    "choreo-lower-cpu": LOWER_CPU,
    "choreo-to-cpp": CHECK + OPTIMIZE + TUNE_CPU + LOWER_CPU,
    "choreo-optimize-cuda": OPTIMIZE_CUDA,
    "choreo-lower-cuda": LOWER_CUDA,
    "choreo-to-cuda": CHECK + OPTIMIZE_CUDA + LOWER_CUDA,
}
_ON_REQUEST = ("drop-checks", "pipeline-dma")


def load(short_name: str) -> "type[ModulePass]":
    """The pass `choreo-a-b` is the class `AB` in `passes/a_b.py`."""
    path = short_name.replace("gpu-", "gpu.").replace("-", "_")
    module = import_module(f".{path}", __package__)
    return getattr(module, short_name.title().replace("-", ""))


PASSES: "dict[str, Callable[[], type[ModulePass]]]" = {
    f"choreo-{name}": partial(load, name)
    for names in (*PIPELINES.values(), _ON_REQUEST)
    for name in names
}
