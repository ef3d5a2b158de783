"""A core beside a DMA engine and two scratchpads, as a machine file describes them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Self

from .base import Choices, Target, Toolchain
from .chip import Chip
from .cpu import Cpu
from .tuning import Tuning

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from choreo_dialect.ops import FuncOp

_PLACE_BUFFERS = (
    "lower-shapes",
    "canonicalize",
    "dma-pad-pitches",
    "dma-stage-overlaps",
    "lower-futures",
    "dma-assign-scratchpads",
    "split-barriers",
    "canonicalize",
    "dma-plan-scratchpads",
    "legalize-views",
    "dma-describe",
    "legalize-dma",
)
_LEGALIZE = (
    "dma-merge-dimensions",
    "dma-legalize-strides",
    "dma-legalize-padding",
    "dma-merge-dimensions",
    "dma-legalize-strides",
    "dma-check-alignment",
    "dma-split-transfers",
    "dma-assign-channels",
    "canonicalize",
    "cse",
    "screen-hints",
    "plan-buffers",
)


class Dma(Target):
    name = "dma"
    title = "a DMA machine"
    flag = "--to-cpp"
    optimizations = ("lower-shapes", "canonicalize", "cse")
    lowerings = _PLACE_BUFFERS + _LEGALIZE
    keeps_copies_in_flight = True
    tuning = Tuning(largest_on_stack=256, stack_per_function=2048)

    def __init__(self, chip: Chip | None = None) -> None:
        self.chip = chip or Chip()
        self.capacities = {"local": self.chip.local_bytes, "shared": self.chip.shared_bytes}

    @classmethod
    def chosen_by(cls, options: Choices) -> Self:
        chip = options.chip
        local, shared = options.local_bytes, options.shared_bytes
        return cls(
            chip._replace(
                local_bytes=local or chip.local_bytes, shared_bytes=shared or chip.shared_bytes
            )
        )

    @property
    def toolchain(self) -> Toolchain:
        return Cpu().toolchain

    def has_lowered(self, function: FuncOp) -> bool:
        from choreo_dialect.ops.engine import ENGINE_OPS
        from choreo_dialect.traversal import find

        return bool(find(function, ENGINE_OPS))

    def print(self, module: ModuleOp) -> bytes:
        from ..lowering.dma.printer import print_for_dma

        macros = {
            f"CHOREO_{'DMA_' * (not key.endswith('_bytes'))}{key.upper()}": int(value)
            for key, value in self.chip._asdict().items()
        }
        return print_for_dma(module, macros)
