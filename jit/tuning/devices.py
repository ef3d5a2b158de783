"""The memory and the clock of the CPU and of a GPU, behind one interface."""

import ctypes
import os
import weakref
from collections import defaultdict
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager, nullcontext
from ctypes import byref, c_size_t, c_void_p
from functools import cache, cached_property
from time import perf_counter

import numpy

from ...tools.cache import cached_build
from ...tools.options import Options
from ...tools.toolchain import build_for
from ..builds import as_compile_errors
from ..errors import KernelError
from ..gpu_arrays import ArrayLibrary
from ..native import HOST
from .layouts import Array, GpuArray, Layout, dtype_of

_HEADER = os.path.join(os.path.dirname(os.path.abspath(__file__)), "gpu.h")


class Memory:
    """It is given back when this object goes."""

    def __init__(self, address: int, owner: object = None) -> None:
        self.address, self.owner = address, owner


class Host:
    @property
    def name(self) -> str:
        threads = os.environ.get("OMP_NUM_THREADS", "")
        return f"{usable_cores()} cores, OMP_NUM_THREADS={threads}"

    def allocate(self, size: int) -> Memory:
        owner = numpy.empty(size, numpy.uint8)
        return Memory(owner.ctypes.data, owner)

    def copy(self, to: int, source: int, size: int) -> None:
        ctypes.memmove(to, source, size)

    def array(self, layout: Layout, memory: Memory) -> object:
        return layout.view_of(numpy.asarray(memory.owner), memory.address)

    def seconds(self, call: Callable[[], object]) -> float:
        start = perf_counter()
        call()
        return perf_counter() - start


class Gpu:
    """Its work goes on the default stream."""

    def __init__(self, ordinal: int) -> None:
        self._ordinal, self._start, self._end = ordinal, c_void_p(), c_void_p()
        self._spares: dict[int, list[int]] = defaultdict(list)
        name, cache_bytes = ctypes.create_string_buffer(300), c_size_t()
        self._call("describe", name, c_size_t(len(name)), byref(cache_bytes))
        self.name, self._sweep_bytes = name.value.decode(), 4 * cache_bytes.value

    def allocate(self, size: int) -> Memory:
        """Freed memory is used again, so that a timed call does not wait for cudaMalloc."""
        spares = self._spares[size]
        if not spares:
            self._call("allocate", byref(address := c_void_p()), c_size_t(max(size, 1)))
            self._call("fill", address, 0xFF, c_size_t(size))  # NaN shows what is left unwritten.
            spares.append(address.value or 0)
        memory = Memory(spares.pop())
        weakref.finalize(memory, spares.append, memory.address)
        return memory

    def copy(self, to: int, source: int, size: int) -> None:
        self._call("copy", c_void_p(to), c_void_p(source), c_size_t(size))

    def array(self, layout: Layout, memory: Memory) -> object:
        return GpuArray(layout, memory)

    def seconds(self, call: Callable[[], object]) -> float:
        # The sweep empties the L2 cache, and keeps the GPU busy while Python makes the call.
        self._call("fill", c_void_p(self._swept.address), 0, c_size_t(self._sweep_bytes))
        self._call("record", byref(self._start))
        call()
        self._call("record", byref(self._end))
        self._call("elapsed", byref(milliseconds := ctypes.c_float()), self._start, self._end)
        return milliseconds.value / 1000

    @cached_property
    def _swept(self) -> Memory:
        return self.allocate(self._sweep_bytes)

    def _call(self, function: str, *arguments: object) -> None:
        if status := getattr(_cuda(), function)(self._ordinal, *arguments):
            raise KernelError(f"cuda:{self._ordinal}: {_cuda().error_text(status).decode()}")


class WorkersLibrary(ArrayLibrary):
    """In a worker, it takes the place of PyTorch or CuPy as the allocator of results."""

    def __init__(self, module: object) -> None:
        super().__init__(module)
        self.current_stream = lambda device: 0

    def owns(self, array: object) -> bool:
        return isinstance(array, GpuArray)

    def _empty(self, shape: Sequence[int], element: str, device: int) -> tuple[object, int]:
        layout = Layout.dense(0, tuple(shape), dtype_of(element), device)
        memory = device_for(device).allocate(layout.span[1])
        return GpuArray(layout._replace(address=memory.address), memory), memory.address

    def _using(self, stream: int, device: int) -> AbstractContextManager[object]:
        return nullcontext()


@cache
def device_for(number: int) -> Host | Gpu:
    return Host() if number == HOST else Gpu(number)


def bytes_at(device: int, start: int, end: int) -> Array:
    """A copy on the host."""
    copy = numpy.empty(end - start, numpy.uint8)
    device_for(device).copy(copy.ctypes.data, start, copy.size)
    return copy


def usable_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


@cache
def _cuda() -> ctypes.CDLL:
    with open(_HEADER, "rb") as file:
        source = file.read()
    with as_compile_errors():
        build = build_for(_HEADER, Options(target="cuda", product="library"))
        library = ctypes.CDLL(cached_build([source], build, lambda: (source, ""))[0])
    library.error_text.restype = ctypes.c_char_p
    return library
