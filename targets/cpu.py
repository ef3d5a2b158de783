"""The host CPU, through its C++ compiler."""

from __future__ import annotations

from typing import TYPE_CHECKING

from .base import Target, Toolchain

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from choreo_dialect.ops import FuncOp


class Cpu(Target):
    name = "cpu"
    title = "the CPU"
    flag = "--to-cpp"
    optimizations = (
        "lower-shapes",
        "canonicalize",
        "cse",
        "settle-chunks",
        "fuse-products",
        "guard-arguments",
        "unpipeline-loads",
        "form-contractions",
        "split-full-tiles",
        "transpose-tiles",
        "separate-updates",
        "elide-copies",
        "relax-collectives",
        "canonicalize",
        "mark-aliasing",
    )
    tunings = (
        "borrow-tiles",
        "lower-futures",
        "lower-fragments",
        "interleave-teams",
        "flatten-indices",
        "tabulate-columns",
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
        "peel-borders",
        "sweep-columns",
        "batch-copies",
        "hoist-invariants",
        "jam-loops",
        "interleave-sums",
        "spread-loops",
        "recognize-extremes",
        "vectorize",
        "speculate-loads",
        "pack-lanes",
        "stage-lanes",
        "stream-copies",
        "stream-rows",
        "stream-stores",
        "prune-guard",
        "canonicalize",
        "report-loops",
    )
    lowerings = (
        "lower-futures",
        "lower-fragments",
        "interleave-teams",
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

    @property
    def toolchain(self) -> Toolchain:
        return Toolchain("C++", "CXX", "g++", ("g++", "c++", "clang++"))

    def has_lowered(self, function: FuncOp) -> bool:
        from choreo_dialect import ops
        from choreo_dialect.traversal import find

        return bool(find(function, (ops.DistributeOp, ops.ContractOp)))

    def print(self, module: ModuleOp) -> bytes:
        from ..lowering.cpu.printer import print_cpp

        return print_cpp(module)
