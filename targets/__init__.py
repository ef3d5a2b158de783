"""The machines to compile for: their limits, tuning, pipelines, printers and toolchains."""

from .base import Target
from .cpu import Cpu
from .cuda import Cuda
from .dma import Dma
from .mlir import Mlir

TARGETS: dict[str, type[Target]] = {target.name: target for target in (Cpu, Cuda, Dma, Mlir)}
"""By the value of `--target`. Of those that share a `flag`, the first is its default."""
