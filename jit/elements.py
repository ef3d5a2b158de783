"""Choreo's element types as NumPy and DLPack name them."""

from importlib import import_module
from typing import Any

import numpy

from choreo_dialect.scalar_table import ROWS, ScalarRow

_KINDS = {0: "int", 1: "uint", 2: "float", 4: "bfloat", 5: "complex", 6: "bool"}
STREAM = "stream"
"""A parameter of this type is passed as its address, a u64."""


def _row(element: str) -> ScalarRow:
    return ROWS["u64" if element == STREAM else element]


def dlpack_type(element: str) -> tuple[int, int]:
    """The type code, and the bits."""
    return _row(element).dlpack_code, 8 * _row(element).bytes


def dlpack_name(code: int, bits: int, lanes: int = 1) -> str:
    known = (row.numpy for name, row in ROWS.items() if dlpack_type(name) == (code, bits))
    name = next(known, f"{_KINDS.get(code, f'DLPack type {code} of width ')}{bits}")
    return name if lanes == 1 else f"{name}x{lanes}"


def numpy_name(element: str) -> str:
    return _row(element).numpy


def numpy_dtype(element: str) -> numpy.dtype[Any] | None:
    """None for a type that only ml_dtypes adds to NumPy, where that is not installed."""
    name = numpy_name(element)
    try:
        module = numpy if hasattr(numpy, name) else import_module("ml_dtypes")
    except ImportError:
        return None
    kind: type[numpy.generic] = getattr(module, name)
    return numpy.dtype(kind)


def is_real(element: str) -> bool:
    return _row(element).format is not None
