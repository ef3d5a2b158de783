"""Makes of any argument what the bridge reads: a number, a NumPy array or a DLPack capsule."""

import operator
import sys
from typing import Any

import numpy

from .elements import STREAM, is_real


def as_array(given: Any) -> object:
    """Shares the memory of `given`, which comes back as it is if it offers none."""
    torch = sys.modules.get("torch")
    if torch and isinstance(given, torch.Tensor):
        if given.is_neg():
            raise BufferError("its negation is pending; call .resolve_neg()")
        if type(given) is torch.Tensor and given.is_cpu and not given.requires_grad:
            return torch.to_dlpack(given)  # several times as fast as the method
    if hasattr(given, "__dlpack__"):
        try:
            return given.__dlpack__(max_version=(1, 0), copy=False)
        except TypeError:  # Before DLPack 1.0, only the buffer protocol says what is writable.
            pass
    try:
        return numpy.asarray(memoryview(given))
    except Exception as error:
        if hasattr(given, "__dlpack__"):
            return given.__dlpack__()
        if isinstance(error, TypeError):
            return given
        raise


def is_always_mutable(given: object) -> bool:
    """Whether it may be written even if its capsule does not say so."""
    torch = sys.modules.get("torch")
    return torch is not None and isinstance(given, torch.Tensor)


def as_scalar(given: Any, element: str) -> object:
    """A Python number of the same value and kind, or else `given`."""
    if element == STREAM and given is None:
        return 0
    if getattr(given, "ndim", None) == 0 and hasattr(given, "item"):
        return float(given) if type(given) is numpy.longdouble else given.item()
    if hasattr(given, "ndim") or element == "bool":
        return given
    if hasattr(given, "__index__"):
        return operator.index(given)
    return float(given) if is_real(element) and hasattr(given, "__float__") else given
