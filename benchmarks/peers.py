"""The peers that several families use."""

import ctypes
from collections.abc import Callable
from functools import cache, partial

from choreo.tools.cache import cached_build
from choreo.tools.toolchain import Build

from .suite import FOLDER, Call, Peer, Trial, allocate


def in_python(name: str, function: Callable[..., object]) -> Peer:
    """`function` takes the kernel's arguments."""
    return Peer(name, lambda trial: partial(function, *trial.arguments))


def halide(schedule: str) -> Peer:
    """`schedule` names a function of halide_peers.py."""

    def prepare(trial: Trial) -> Call:
        from . import halide_peers

        return halide_peers.compiled(schedule, trial.arguments[:-1], trial.arguments[-1])

    return Peer("Halide", prepare)


def in_f32(function: str) -> Peer:
    """The `function` of the kernel's own file, on the same numbers as f32."""

    def prepare(trial: Trial) -> Call:
        widened = [allocate(array.shape) for array in trial.arguments]
        for wide, narrow in zip(widened, trial.arguments, strict=True):
            wide[...] = narrow
        return partial(trial.module[function], *widened)

    return Peer("f32", prepare, is_checked=False)


@cache
def _threaded_memcpy() -> Callable[[int, int, int], None]:
    path = FOLDER / "programs" / "memcpy.cpp"
    source = path.read_bytes()
    library, _ = cached_build([source], Build(str(path), shared=True), lambda: (source, ""))
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_void_p, ctypes.c_size_t)
    return signature(("threaded_memcpy", ctypes.CDLL(library)))


def _copy_as_many_bytes(trial: Trial) -> Call:
    """Where indices choose rows, only those rows are read."""
    moved = sum(array.nbytes for array in trial.arguments)
    if ":" in trial.kernel.signature:
        moved = 2 * trial.arguments[-1].nbytes
    source, target = allocate((moved // 8,)), allocate((moved // 8,))
    source.fill(1)
    target.fill(0)
    copy = _threaded_memcpy()
    return lambda: copy(target.ctypes.data, source.ctypes.data, source.nbytes)


MEMCPY = Peer("memcpy", _copy_as_many_bytes, is_checked=False)
NUMPY = Peer("NumPy", lambda trial: partial(trial.kernel.reference, *trial.arguments))
OPENBLAS = NUMPY._replace(name="OpenBLAS")
"""For a reference that is a matrix product."""
