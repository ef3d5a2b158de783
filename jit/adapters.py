"""Makes of any argument what the bridge reads: a number, a NumPy array or a DLPack capsule."""

import operator
from typing import Any

import numpy

from .elements import STREAM, is_real
from .gpu_arrays import CuPy, Torch, library_of


def as_array(given: Any) -> object:
    """Shares the memory of `given`, which comes back as it is if it offers none."""
    library = library_of(given)
    if isinstance(library, Torch):
        torch = library.module
        if given.is_neg():
            raise BufferError("its negation is pending; call .resolve_neg()")
        if given.requires_grad and torch.is_grad_enabled():
            raise BufferError(
                "it requires a gradient, which this call would not record; call .detach(), "
                "use torch.no_grad(), or make the function an op with choreo.jit.custom_op"
            )
        given = given.detach() if given.requires_grad else given
        # The method is several times as slow, and refuses a GPU that is not the current one.
        if given.is_cuda or (type(given) is torch.Tensor and given.is_cpu):
            return torch.to_dlpack(given)
    # The call runs on CuPy's own stream, so no other must be made to wait.
    ordering = {"stream": -1} if isinstance(library, CuPy) else {}
    if hasattr(given, "__dlpack__"):
        try:
            return given.__dlpack__(max_version=(1, 0), copy=False, **ordering)
        except TypeError:  # Before DLPack 1.0, only the buffer protocol says what is writable.
            pass
    try:
        return numpy.asarray(memoryview(given))
    except Exception as error:
        if hasattr(given, "__dlpack__"):
            return given.__dlpack__(**ordering)
        if isinstance(error, TypeError):
            return given
        raise


def is_always_mutable(given: object) -> bool:
    """Whether it may be written even if its capsule does not say so."""
    return library_of(given) is not None


def as_scalar(given: Any, element: str) -> object:
    """A Python number of the same value and kind, or else `given`."""
    if element == STREAM:
        if hasattr(given, "__cuda_stream__"):
            return given.__cuda_stream__()[1]
        given = getattr(given, "cuda_stream", getattr(given, "ptr", given))  # older PyTorch, CuPy
    if getattr(given, "ndim", None) == 0 and hasattr(given, "item"):
        return float(given) if type(given) is numpy.longdouble else given.item()
    if hasattr(given, "ndim") or element == "bool":
        return given
    if hasattr(given, "__index__"):
        return operator.index(given)
    return float(given) if is_real(element) and hasattr(given, "__float__") else given
