"""The libraries whose GPU arrays a call takes: their current streams, and their allocators."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from functools import cache
from typing import Any, NamedTuple

from .elements import numpy_dtype, numpy_name

CURRENT_STREAM = -1
"""What the bridge passes for a `stream` that is None or left out."""
_LEGACY_STREAM = 1
"""DLPack's name for the stream whose handle is 0."""

Allocator = Callable[[Sequence[int], str, int, int], tuple[object, int]]


class TensorType(NamedTuple):
    """What tensors.h needs to take the tensors of one type without running Python code."""

    exchange_api: object
    is_grad_enabled: Callable[[], bool]
    current_stream: Callable[[int], int]
    allocate: Allocator


TENSOR_TYPES: dict[type, TensorType] = {}


class ArrayLibrary(ABC):
    def __init__(self, module: Any) -> None:
        self.module = module

    current_stream: Callable[[int], int]
    """The handle of a device's."""

    def allocate(
        self, shape: Sequence[int], element: str, device: int, stream: int
    ) -> tuple[object, int]:
        """An array for work on `stream`, and its address."""
        if stream == self.current_stream(device):
            return self._empty(shape, element, device)
        with self._using(stream, device):
            return self._empty(shape, element, device)

    @abstractmethod
    def owns(self, array: object) -> bool: ...

    @abstractmethod
    def _empty(self, shape: Sequence[int], element: str, device: int) -> tuple[object, int]: ...

    @abstractmethod
    def _using(self, stream: int, device: int) -> AbstractContextManager[object]: ...


class Torch(ArrayLibrary):
    def __init__(self, module: Any) -> None:
        super().__init__(module)
        # Triton and Inductor use the raw one too, as making a Stream object takes microseconds.
        self.current_stream = getattr(module._C, "_cuda_getCurrentRawStream", self._current_stream)
        self._options: dict[tuple[str, int], tuple[object, object]] = {}
        if api := getattr(module.Tensor, "__dlpack_c_exchange_api__", None):
            known = TensorType(api, module.is_grad_enabled, self.current_stream, self.allocate)
            TENSOR_TYPES.update(dict.fromkeys((module.Tensor, module.nn.Parameter), known))

    def owns(self, array: object) -> bool:
        return isinstance(array, self.module.Tensor)

    def _current_stream(self, device: int) -> int:
        return self.module.cuda.current_stream(device).cuda_stream

    def _empty(self, shape: Sequence[int], element: str, device: int) -> tuple[object, int]:
        torch = self.module
        if not (options := self._options.get((element, device))):
            options = getattr(torch, numpy_name(element)), torch.device("cuda", device)
            self._options[element, device] = options
        tensor = torch.empty(shape, dtype=options[0], device=options[1])
        return tensor, tensor.data_ptr()

    def _using(self, stream: int, device: int) -> AbstractContextManager[object]:
        cuda = self.module.cuda
        # Given the handle 0, ExternalStream would make a new stream.
        return cuda.stream(
            cuda.ExternalStream(stream, device) if stream else cuda.default_stream(device)
        )


class CuPy(ArrayLibrary):
    """It allocates on the current device, which during a call is the arguments'."""

    def __init__(self, module: Any) -> None:
        super().__init__(module)
        self.current_stream = lambda device: module.cuda.get_current_stream(device).ptr

    def owns(self, array: object) -> bool:
        return isinstance(array, self.module.ndarray)

    def _empty(self, shape: Sequence[int], element: str, device: int) -> tuple[object, int]:
        if (dtype := numpy_dtype(element)) is None:
            raise ImportError(f"a CuPy array of {element} needs ml_dtypes: pip install ml_dtypes")
        array = self.module.empty(tuple(shape), dtype)
        return array, array.data.ptr

    def _using(self, stream: int, device: int) -> AbstractContextManager[object]:
        cuda = self.module.cuda
        if not stream:
            return cuda.Stream.null
        if hasattr(cuda.Stream, "from_external"):  # From CuPy 14 on, the other way is deprecated.
            return cuda.Stream.from_external(_Handle(stream))
        return cuda.ExternalStream(stream, device)


class _Handle(NamedTuple):
    address: int

    def __cuda_stream__(self) -> tuple[int, int]:
        return 0, self.address


_KINDS: dict[str, type[ArrayLibrary]] = {"torch": Torch, "cupy": CuPy}


def add_library(module_name: str, kind: type[ArrayLibrary]) -> None:
    _KINDS[module_name] = kind


@cache
def _library(name: str, module: object) -> ArrayLibrary:
    return _KINDS[name](module)


def _imported() -> list[ArrayLibrary]:
    return [_library(name, module) for name in _KINDS if (module := sys.modules.get(name))]


def library_of(array: object) -> ArrayLibrary | None:
    for library in _imported():
        if library.owns(array):
            return library
    return None


def locate(arrays: Sequence[Any], device: int, stream: int) -> tuple[Allocator, int]:
    """The allocator and the stream of a call: those of the first array's library that we know.

    Arrays of any other library are asked to make that stream wait for them.
    """
    library = next(filter(None, map(library_of, arrays)), None) or next(iter(_imported()), None)
    if stream == CURRENT_STREAM:
        stream = library.current_stream(device) if library else 0
    for array in arrays:
        if not (library and library.owns(array)) and hasattr(array, "__dlpack__"):
            detached = array.detach() if getattr(array, "requires_grad", False) else array
            detached.__dlpack__(stream=stream or _LEGACY_STREAM)
    return library.allocate if library else _cannot_allocate, stream


def _cannot_allocate(*_: object) -> tuple[object, int]:
    raise ImportError("this function needs device memory: import torch or cupy before calling it")
