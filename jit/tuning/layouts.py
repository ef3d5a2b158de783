"""Where the elements of any library's array are, read from and written to DLPack."""

import ctypes
from ctypes import POINTER, c_char_p, c_int, c_int64, c_uint8, c_void_p, py_object
from typing import Any, NamedTuple, cast

import numpy
from numpy.typing import NDArray

from choreo_dialect.scalar_table import ROWS

from ..adapters import as_array
from ..elements import dlpack_name, dlpack_type, numpy_dtype
from ..native import HOST

Array = NDArray[Any]
ELEMENTS = {row.numpy: name for name, row in ROWS.items()}
"""Choreo's name for each of NumPy's types."""

_CUDA, _ON_HOST, _ON_GPU = 2, (1, 3), (2, 13)
"""DLPack's kinds of device. Pinned memory counts as the host's, and managed memory as a GPU's."""
_VERSIONED_HEADER_BYTES = 32

_api = ctypes.pythonapi
_capsule_name = ctypes.PYFUNCTYPE(c_char_p, py_object)(("PyCapsule_GetName", _api))
_in_capsule = ctypes.PYFUNCTYPE(c_void_p, py_object, c_char_p)(("PyCapsule_GetPointer", _api))
_new_capsule = ctypes.PYFUNCTYPE(py_object, c_void_p, c_char_p, c_void_p)(("PyCapsule_New", _api))


class _Tensor(ctypes.Structure):
    """DLPack's `DLTensor`. Its strides count elements."""

    _fields_ = [
        ("data", c_void_p),
        ("device_type", c_int),
        ("device_id", c_int),
        ("rank", c_int),
        ("code", c_uint8),
        ("bits", c_uint8),
        ("lanes", ctypes.c_uint16),
        ("shape", POINTER(c_int64)),
        ("strides", POINTER(c_int64)),
        ("byte_offset", ctypes.c_uint64),
    ]


class Layout(NamedTuple):
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    """In bytes."""
    dtype: numpy.dtype[Any]
    device: int

    @classmethod
    def dense(
        cls, address: int, shape: tuple[int, ...], dtype: numpy.dtype[Any], device: int
    ) -> "Layout":
        steps = numpy.cumprod([dtype.itemsize, *shape[:0:-1]]).tolist()
        return cls(address, shape, tuple(reversed(steps[: len(shape)])), dtype, device)

    @property
    def span(self) -> tuple[int, int]:
        """The address of its lowest byte, and the one after its highest."""
        if 0 in self.shape:
            return self.address, self.address
        reaches = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        below, above = sum(min(r, 0) for r in reaches), sum(max(r, 0) for r in reaches)
        return self.address + below, self.address + above + self.dtype.itemsize

    def view_of(self, memory: Array, start: int) -> Array:
        """The array in `memory`, which is a copy of the bytes from the address `start` on."""
        return numpy.ndarray(self.shape, self.dtype, memory, self.address - start, self.strides)


def dtype_of(element: str) -> numpy.dtype[Any]:
    if (dtype := numpy_dtype(element)) is None:
        raise ImportError(f"tuning with arrays of {element} needs ml_dtypes: pip install ml_dtypes")
    return dtype


def layout_of(given: object) -> Layout | None:
    """None for anything but an array of rank 1 or more."""
    if getattr(given, "ndim", None) == 0:
        return None
    shared: object = cast(Array, given) if isinstance(given, numpy.ndarray) else as_array(given)
    if isinstance(shared, numpy.ndarray):
        array = cast(Array, shared)
        return Layout(array.ctypes.data, array.shape, array.strides, array.dtype, HOST)
    if shared is given:
        return None
    name = _capsule_name(shared)
    header = _VERSIONED_HEADER_BYTES if name == b"dltensor_versioned" else 0
    tensor = _Tensor.from_address(_in_capsule(shared, name) + header)
    kind = dlpack_name(tensor.code, tensor.bits, tensor.lanes)
    if kind not in ELEMENTS:
        raise BufferError(f"Choreo has no type for its elements, which are {kind}")
    if tensor.device_type not in (*_ON_HOST, *_ON_GPU):
        raise BufferError("it is neither in CPU memory nor on a CUDA device")
    dtype, shape = dtype_of(ELEMENTS[kind]), tuple(tensor.shape[: tensor.rank])
    device = HOST if tensor.device_type in _ON_HOST else tensor.device_id
    layout = Layout.dense((tensor.data or 0) + tensor.byte_offset, shape, dtype, device)
    if not tensor.strides:
        return layout
    return layout._replace(strides=tuple(n * dtype.itemsize for n in tensor.strides[: tensor.rank]))


class GpuArray:
    """An array that `choreo.jit` can take. It keeps `owner`, which holds its memory, alive."""

    def __init__(self, layout: Layout, owner: object) -> None:
        self.shape, self.ndim, self.dtype = layout.shape, len(layout.shape), layout.dtype
        self._owner, numbers = owner, c_int64 * self.ndim
        self._tensor = _Tensor(
            *(layout.address, _CUDA, layout.device, self.ndim),
            *(*dlpack_type(ELEMENTS[self.dtype.name]), 1),
            numbers(*self.shape),
            numbers(*(stride // self.dtype.itemsize for stride in layout.strides)),
        )

    def __dlpack__(self, **_: object) -> object:
        return _new_capsule(ctypes.addressof(self._tensor), b"dltensor", None)
