"""Builds everything that competes on a kernel, checks its result, and times it."""

import ctypes
from collections.abc import Callable, Mapping
from functools import cache, partial

from choreo import jit
from choreo.tools.cache import cached_build
from choreo.tools.toolchain import Build

from . import halide_peers
from .suite import FOLDER, Kernel, allocate
from .targets import Result
from .timing import interleaved


def build(kernel: Kernel, variant: str) -> Callable[..., object]:
    """`variant` is static, symbolic, or unchecked: symbolic without run-time checks."""
    defines = kernel.sizes if variant == "static" else {}
    checks = "none" if variant == "unchecked" else "all"
    return getattr(jit.load(kernel.path, defines=defines, runtime_check=checks), kernel.name)


@cache
def _threaded_memcpy() -> Callable[[int, int, int], None]:
    path = FOLDER / "programs" / "memcpy.cpp"
    source = path.read_bytes()
    library, _ = cached_build([source], Build(str(path), shared=True), lambda: (source, ""))
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
    return signature(("threaded_memcpy", ctypes.CDLL(library)))


def _memcpy_moving(total_bytes: int) -> Callable[[], None]:
    source, target = allocate((total_bytes // 8,)), allocate((total_bytes // 8,))
    source.fill(1)
    target.fill(0)
    copy = _threaded_memcpy()
    return lambda: copy(target.ctypes.data, source.ctypes.data, source.nbytes)


def measure(kernel: Kernel, built: Mapping[str, Callable[..., object]], rounds: int) -> Result:
    arguments = kernel.arguments(kernel.sizes)
    *inputs, output = arguments
    calls: dict[str, Callable[[], object]] = {
        variant: partial(function, *arguments) for variant, function in built.items()
    }
    if hasattr(halide_peers, kernel.peer_name):
        calls["Halide"] = halide_peers.compiled(kernel.peer_name, inputs, output)
    expected = kernel.expected(arguments)
    for name, call in calls.items():
        kernel.verify(name, call, output, expected)
    calls["NumPy"] = partial(kernel.in_numpy, *arguments)
    if not kernel.compute_bound:
        calls["memcpy"] = _memcpy_moving(kernel.bytes_moved(arguments))
    return Result(kernel, interleaved(calls, rounds))
