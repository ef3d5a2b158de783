"""The machines to compile for: their limits, tuning, pipelines, printers and toolchains."""

from collections.abc import Callable

from .base import Target
from .cpu import Cpu
from .cuda import Cuda

TARGETS: dict[str, Callable[[str], Target]] = {Cpu.name: lambda _: Cpu(), Cuda.name: Cuda}
"""By the value of `--target`; each takes the value of `--arch`."""
