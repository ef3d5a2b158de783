"""Builds everything that competes on a kernel, checks its result, and times it.

Kernels go by name, because these functions run in the processes of a `Setting`.
"""

from collections.abc import Sequence

from choreo import jit

from .families import KERNELS
from .suite import Trial
from .timing import interleaved


def build(name: str, variant: str) -> None:
    """Fills the build cache."""
    jit.load(KERNELS[name].path, **KERNELS[name].settings(variant))


def measure(name: str, variants: Sequence[str], rounds: int) -> dict[str, float]:
    """The seconds of each variant and each peer."""
    kernel = KERNELS[name]
    arguments = kernel.arguments(kernel.sizes)
    modules = {variant: jit.load(kernel.path, **kernel.settings(variant)) for variant in variants}
    calls = {variant: kernel.call_in(module, arguments) for variant, module in modules.items()}
    trial = Trial(kernel, arguments, modules[variants[0]])
    calls |= {peer.name: peer.prepare(trial) for peer in kernel.peers}
    expected = kernel.expected(arguments)
    for who in [*variants, *(peer.name for peer in kernel.peers if peer.is_checked)]:
        kernel.verify(who, calls[who], arguments[-1], expected)
    return interleaved(calls, rounds)
