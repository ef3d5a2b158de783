"""Choreo's element types as NumPy and DLPack name them."""

from importlib import import_module
from typing import Any

import numpy

_CODES = {"s": 0, "u": 1, "f": 2, "bf": 4}
_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}


def dlpack_type(element: str) -> tuple[int, int]:
    """The type code, and the bits."""
    if element == "bool":
        return 6, 8
    kind = element.rstrip("0123456789")
    return _CODES[kind], int(element.removeprefix(kind))


def dlpack_name(code: int, bits: int, lanes: int = 1) -> str:
    name = "bool" if code == 6 else f"{_KINDS.get(code, f'DLPack type {code} of width ')}{bits}"
    return name if lanes == 1 else f"{name}x{lanes}"


def numpy_name(element: str) -> str:
    return dlpack_name(*dlpack_type(element))


def numpy_dtype(element: str) -> numpy.dtype[Any] | None:
    """None for bf16 where ml_dtypes, which adds it to NumPy, is not installed."""
    if element != "bf16":
        return numpy.dtype(numpy_name(element))
    try:
        bfloat16: type[numpy.generic] = import_module("ml_dtypes").bfloat16
    except ImportError:
        return None
    return numpy.dtype(bfloat16)


def is_real(element: str) -> bool:
    return element.startswith(("f", "bf"))
