"""PyTorch and CuPy as far as choreo.jit uses them, with their arrays in the oracle's memory."""

import ctypes
import threading
from collections import defaultdict
from contextlib import contextmanager
from ctypes import POINTER, byref, c_int, c_int64, c_size_t, c_void_p
from types import ModuleType, SimpleNamespace

import ml_dtypes
import numpy as np

from choreo_dialect.scalar_table import ROWS

_ROWS = {row.numpy: row for row in ROWS.values()}
_NON_BLOCKING, _GLOBAL_MODE, _RELAXED_MODE, _ANY_DIRECTION, _CUDA = 1, 0, 2, 4, 2
_LEGACY_STREAM = 1
_new_capsule = ctypes.PYFUNCTYPE(ctypes.py_object, c_void_p, ctypes.c_char_p, c_void_p)(
    ("PyCapsule_New", ctypes.pythonapi)
)


class CudaError(Exception):
    pass


class _DlTensor(ctypes.Structure):
    _fields_ = [
        *[("data", c_void_p), ("device_type", c_int), ("device_id", c_int), ("rank", c_int)],
        *[("code", ctypes.c_uint8), ("bits", ctypes.c_uint8), ("lanes", ctypes.c_uint16)],
        *[("shape", POINTER(c_int64)), ("strides", c_void_p), ("byte_offset", c_size_t)],
    ]


class Gpu:
    """The oracle's runtime, with a caching allocator and a current stream like PyTorch's."""

    def __init__(self, oracle: ctypes.CDLL) -> None:
        self.oracle, self.local = oracle, threading.local()
        self.spares: dict[object, list[int]] = defaultdict(list)
        self.pool: object = None
        """While a graph is captured, it has memory of its own."""
        self.live_bytes, self.most_bytes = 0, 1 << 30
        oracle.cudaGetErrorName.restype = ctypes.c_char_p

    def call(self, name: str, *arguments: object) -> None:
        if status := self.oracle[name](*arguments):
            self.oracle.cudaGetLastError()
            raise CudaError(self.oracle.cudaGetErrorName(status).decode())

    def made_by(self, name: str, *arguments: object) -> int:
        self.call(name, byref(handle := c_void_p()), *arguments)
        return handle.value or 0

    @property
    def device(self) -> int:
        return self.made_by("cudaGetDevice")

    @contextmanager
    def on_device(self, device: int):
        before = self.device
        self.call("cudaSetDevice", device)
        try:
            yield
        finally:
            self.call("cudaSetDevice", before)

    def calls(self, *kinds: str, device: int = 0) -> list[int]:
        with self.on_device(device):
            return [self.oracle.oracle_calls(kind.encode()) for kind in kinds]

    def new_stream(self, device: int = 0) -> "Stream":
        with self.on_device(device):
            return Stream(self, self.made_by("cudaStreamCreateWithFlags", _NON_BLOCKING), device)

    def current_stream(self, device: int) -> int:
        return vars(self.local).get(device, 0)

    def allocate(self, size: int, device: int) -> tuple[object, int]:
        """A block is only used again on the stream that it was allocated for."""
        if size > self.most_bytes:
            raise MemoryError("CUDA out of memory")
        key = self.pool, device, self.current_stream(device), size
        self.live_bytes += size
        if self.spares[key]:
            return key, self.spares[key].pop()
        self.call("cudaThreadExchangeStreamCaptureMode", byref(mode := c_int(_RELAXED_MODE)))
        with self.on_device(device):
            address = self.made_by("cudaMalloc", c_size_t(-(-size // 4) * 4))
        self.call("cudaThreadExchangeStreamCaptureMode", byref(mode))
        return key, address

    def copy(self, to: int, source: int, size: int, device: int) -> None:
        """It waits for the current stream, and for no other."""
        stream = c_void_p(self.current_stream(device))
        places = c_void_p(to), c_void_p(source)
        self.call("cudaMemcpyAsync", *places, c_size_t(size), _ANY_DIRECTION, stream)

    @contextmanager
    def graph(self):
        """Gives a function that replays what the block does, on the stream that is current then."""
        stream, graph = self.new_stream(), c_void_p()
        self.call("cudaDeviceSynchronize")

        def replay() -> None:
            executable = self.made_by("cudaGraphInstantiate", graph, c_size_t(0))
            self.call("cudaGraphLaunch", c_void_p(executable), c_void_p(self.current_stream(0)))

        with stream:
            self.call("cudaStreamBeginCapture", c_void_p(stream.ptr), _GLOBAL_MODE)
            self.pool = stream
            try:
                yield replay
            finally:
                self.pool = None
                self.call("cudaStreamEndCapture", c_void_p(stream.ptr), byref(graph))


class Stream:
    def __init__(self, gpu: Gpu, ptr: int, device: int) -> None:
        self.gpu, self.ptr, self.device, self.outer = gpu, ptr, device, []

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.ptr

    def __enter__(self) -> "Stream":
        self.outer.append(self.gpu.current_stream(self.device))
        vars(self.gpu.local)[self.device] = self.ptr
        return self

    def __exit__(self, *_: object) -> None:
        vars(self.gpu.local)[self.device] = self.outer.pop()


class Array:
    """An array of a library that choreo.jit does not know: it has nothing but DLPack."""

    gpu: Gpu

    def __init__(self, shape, dtype, device: int = 0, base: "Array | None" = None, offset: int = 0):
        self.shape, self.ndim, self.device, self.base = tuple(shape), len(shape), device, base
        self.dtype = np.dtype(getattr(ml_dtypes, str(dtype), dtype))
        self.nbytes, self.key = int(np.prod(shape)) * self.dtype.itemsize, None
        if base:
            self.address = base.address + offset * self.dtype.itemsize
        else:
            self.key, self.address = self.gpu.allocate(self.nbytes, device)
        row, self.extents = _ROWS[self.dtype.name], (c_int64 * self.ndim)(*shape)
        element = row.dlpack_code, 8 * row.bytes, 1
        self.described = _DlTensor(self.address, _CUDA, device, self.ndim, *element, self.extents)

    def __del__(self) -> None:
        if self.key:
            self.gpu.live_bytes -= self.nbytes
            self.gpu.spares[self.key].append(self.address)

    @classmethod
    def of(cls, values, dtype=None, device: int = 0):
        values = np.asarray(values, dtype)
        return cls(values.shape, values.dtype, device).assign(values)

    def assign(self, values):
        values = np.ascontiguousarray(values, self.dtype)
        self.gpu.copy(self.address, values.ctypes.data, self.nbytes, self.device)
        return self

    def window(self, start: int, count: int):
        return type(self)([count], self.dtype, self.device, self, start)

    def strided(self, start: int, shape, strides):
        view = type(self)(shape, self.dtype, self.device, self, start)
        view.strides = (c_int64 * len(strides))(*strides)
        view.described.strides = ctypes.addressof(view.strides)
        return view

    def numpy(self) -> np.ndarray:
        values = np.empty(self.shape, self.dtype)
        self.gpu.copy(values.ctypes.data, self.address, self.nbytes, self.device)
        return values

    def capsule(self) -> object:
        return _new_capsule(ctypes.addressof(self.described), b"dltensor", None)

    def __dlpack__(self, *, stream: int | None = None) -> object:
        """Makes the consumer's stream wait for the current one, as the protocol asks."""
        own, theirs = (
            self.gpu.current_stream(self.device) or _LEGACY_STREAM,
            stream or _LEGACY_STREAM,
        )
        if theirs not in (-1, own):
            event = c_void_p(self.gpu.made_by("cudaEventCreate"))
            self.gpu.call("cudaEventRecord", event, c_void_p(own))
            self.gpu.call("cudaStreamWaitEvent", c_void_p(theirs), event, 0)
        return self.capsule()


@ctypes.PYFUNCTYPE(c_int, ctypes.py_object, POINTER(_DlTensor))
def _describe(tensor, described) -> int:
    described[0] = tensor.described
    return 0


_EXCHANGE_API = (c_void_p * 7)(1, 0, 0, 0, 0, ctypes.cast(_describe, c_void_p))


def torch_on(gpu: Gpu, has_exchange_api: bool = True) -> ModuleType:
    class Tensor(Array):
        is_cuda, requires_grad = True, False

        def is_neg(self) -> bool:
            return False

        def data_ptr(self) -> int:
            return self.address

        def detach(self) -> "Tensor":
            detached = Tensor(self.shape, self.dtype, self.device, self)
            detached.described = self.described  # Our capsules own nothing.
            return detached

    Tensor.gpu = gpu
    if has_exchange_api:
        table = _new_capsule(ctypes.addressof(_EXCHANGE_API), b"dlpack_exchange_api", None)
        Tensor.__dlpack_c_exchange_api__ = table
    torch = ModuleType("torch")
    vars(torch).update(
        {name: name for name in _ROWS},
        Tensor=Tensor,
        records_gradients=True,
        is_grad_enabled=lambda: torch.records_gradients,
        to_dlpack=Tensor.capsule,
        device=lambda kind, index: index,
        empty=lambda shape, *, dtype, device: Tensor(shape, dtype, device),
        nn=SimpleNamespace(Parameter=type("Parameter", (Tensor,), {"requires_grad": True})),
        _C=SimpleNamespace(_cuda_getCurrentRawStream=gpu.current_stream),
        cuda=SimpleNamespace(
            stream=lambda stream: stream,
            default_stream=lambda device: Stream(gpu, 0, device),
            ExternalStream=lambda handle, device: Stream(gpu, handle, device),
        ),
    )
    return torch


def cupy_on(gpu: Gpu) -> ModuleType:
    class ndarray(Array):
        data = property(lambda self: SimpleNamespace(ptr=self.address))

    ndarray.gpu = gpu
    cupy = ModuleType("cupy")
    vars(cupy).update(
        ndarray=ndarray,
        empty=lambda shape, dtype: ndarray(shape, dtype, gpu.device),
        cuda=SimpleNamespace(
            get_current_stream=lambda device: Stream(gpu, gpu.current_stream(device), device),
            Stream=SimpleNamespace(
                null=Stream(gpu, 0, 0),
                from_external=lambda given: Stream(gpu, given.__cuda_stream__()[1], gpu.device),
            ),
        ),
    )
    return cupy
