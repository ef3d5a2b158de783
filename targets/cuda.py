"""NVIDIA GPUs, through nvcc. Each architecture is one row of a table."""

from __future__ import annotations

import os
import sys
from collections.abc import Collection
from operator import le
from typing import TYPE_CHECKING, NamedTuple, Self

from .base import Choices, Target, Toolchain

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from choreo_dialect.ops import FuncOp


class Architecture(NamedTuple):
    name: str
    nvcc_flag: str
    shared_bytes: int
    has_tma: bool = False
    has_wgmma: bool = False
    """Also implies setmaxnreg. Code that uses either does not run on later architectures."""

    @property
    def capability(self) -> tuple[int, int]:
        return divmod(int(self.name.removeprefix("sm_")), 10)

    @property
    def has_stmatrix(self) -> bool:
        return self.capability >= (9, 0)

    @property
    def has_multicast(self) -> bool:
        """Other GPUs with clusters accept the instruction, but run it slowly."""
        return self.has_wgmma

    @property
    def least_shared_bytes(self) -> int:
        """The shared memory per block on the smallest GPU that can run this code."""
        later = (row for row in ARCHITECTURES.values() if row.capability >= self.capability)
        return self.shared_bytes if self.has_wgmma else min(row.shared_bytes for row in later)


ARCHITECTURES = {
    row.name: row
    for row in (
        Architecture("sm_80", "-arch=sm_80", 163 << 10),
        Architecture("sm_86", "-arch=sm_86", 99 << 10),
        Architecture("sm_89", "-arch=sm_89", 99 << 10),
        Architecture("sm_90", "-gencode=arch=compute_90a,code=sm_90a", 227 << 10, True, True),
        Architecture("sm_100", "-arch=sm_100", 227 << 10, has_tma=True),
        Architecture("sm_120", "-arch=sm_120", 99 << 10, has_tma=True),
    )
}


MOST_STATIC_BYTES = 48 << 10
"""The most static `__shared__` memory that a kernel's callees may declare."""
_REGISTER_FILE, _WARPGROUP = 1 << 16, 128
FEWEST_REGISTERS, MOST_MOVED_REGISTERS = 40, 240
"""With setmaxnreg: the registers that a producer thread keeps, and the most that a consumer gets.
"""


def registers_for(threads: int) -> int:
    """Registers per thread when `threads` share a multiprocessor. Warps are allocated in fours."""
    return min(_REGISTER_FILE // (-(-threads // _WARPGROUP) * _WARPGROUP) // 8 * 8, 255)


def architecture_for(major: int, minor: int) -> Architecture | None:
    """The newest row whose code a GPU of this compute capability runs."""
    for row in reversed(ARCHITECTURES.values()):
        if row.capability == (major, minor) or (
            row.capability < (major, minor) and not row.has_wgmma
        ):
            return row
    return None


def common_architecture(rows: Collection[Architecture]) -> Architecture:
    """The most capable row whose output also compiles for, and fits, each of these."""

    def abilities(row: Architecture) -> tuple[int, ...]:
        return row.has_wgmma, row.has_tma, row.shared_bytes

    def suits_all(row: Architecture) -> bool:
        return all(all(map(le, abilities(row), abilities(other))) for other in rows)

    return max(filter(suits_all, ARCHITECTURES.values()), key=abilities)


_LEGALIZE = (
    "lower-shapes",
    "fuse-products",
    "gpu-offload-statements",
    "gpu-map-blocks",
    "gpu-stage-overlaps",
    "gpu-widen-teams",
    "gpu-assign-threads",
    "gpu-share-futures",
    "lower-futures",
    "split-barriers",
    "gpu-privatize",
    "gpu-distribute-fragments",
    "gpu-choose-layouts",
    "gpu-select-products",
    "gpu-select-copies",
    "gpu-form-clusters",
    "gpu-narrow-teams",
    "legalize-views",
    "legalize-dma",
    "gpu-offload-transfers",
    "canonicalize",
    "cse",
)
_BUILD_KERNELS = (
    "gpu-launch",
    "gpu-size-buffers",
    "gpu-elect",
    "gpu-prune-barriers",
    "gpu-skip-zeros",
    "gpu-schedule-products",
    "gpu-lower-teams",
    "gpu-balance-registers",
    "gpu-plan-memory",
    "gpu-choose-copies",
    "gpu-place-barriers",
    "gpu-place-fences",
    "gpu-mirror",
    "gpu-apply-layouts",
    "gpu-narrow-indices",
    "plan-buffers",
)
"""The only passes that may run on IR that already has kernels."""


class Cuda(Target):
    name = "cuda"
    title = "CUDA"
    flag = "--to-cuda"
    optimizations = (
        "lower-shapes",
        "canonicalize",
        "guard-arguments",
        "cse",
        "gpu-offload-statements",
        "gpu-admit-in-place",
        "gpu-collapse-loops",
        "gpu-order-axes",
        "gpu-collapse-loops",
        "gpu-order-axes",
        "hoist-invariants",
        "gpu-tile-threads",
        "gpu-map-rows",
        "gpu-map-blocks",
        "gpu-cache-rows",
        "gpu-spread-loops",
        "gpu-order-axes",
        "gpu-arrange-tiles",
        "hoist-invariants",
        "gpu-tile-registers",
        "gpu-widen-accesses",
        "mark-aliasing",
        "prune-guard",
        "canonicalize",
    )
    lowerings = _LEGALIZE + _BUILD_KERNELS
    keeps_copies_in_flight = True

    def __init__(self, architecture: str = "sm_80") -> None:
        self.architecture = ARCHITECTURES[architecture]
        self.shared_bytes = self.architecture.shared_bytes
        self.assured_shared_bytes = self.architecture.least_shared_bytes
        self.has_copy_engine = self.architecture.has_tma

    def registers(self, busy: int, idle: int) -> float:
        usual = registers_for(busy + idle)
        if not (self.architecture.has_wgmma and idle) or busy % _WARPGROUP or idle % _WARPGROUP:
            return usual
        spare = usual * (busy + idle) - FEWEST_REGISTERS * idle
        return max(usual, min(spare // busy // 8 * 8, MOST_MOVED_REGISTERS))

    @classmethod
    def chosen_by(cls, options: Choices) -> Self:
        return cls(options.arch)

    @property
    def toolchain(self) -> Toolchain:
        installed = os.path.join(os.environ.get("CUDA_HOME", "/usr/local/cuda"), "bin/nvcc")
        from_pip = (os.path.join(folder, "nvidia/cu13/bin/nvcc") for folder in sys.path)
        package = "the CUDA toolkit or choreo[cuda]"
        return Toolchain("CUDA", "NVCC", package, ("nvcc", installed, *from_pip))

    def has_lowered(self, function: FuncOp) -> bool:
        from choreo_dialect import ops
        from choreo_dialect.traversal import find

        return bool(find(function, ops.GPU_OPS))

    def remaining_lowerings(self, function: FuncOp) -> tuple[str, ...]:
        from choreo_dialect import ops
        from choreo_dialect.ops.lanes import LANE_OPS
        from choreo_dialect.traversal import find

        has_kernels = any(not isinstance(op, LANE_OPS) for op in find(function, ops.GPU_OPS))
        return _BUILD_KERNELS if has_kernels else self.lowerings

    def print(self, module: ModuleOp) -> bytes:
        from ..lowering.cuda.printer import print_cuda

        return print_cuda(module)
