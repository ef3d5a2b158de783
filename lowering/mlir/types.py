"""MLIR's types and values. Its integers are signless, so ops say how they read them."""

from __future__ import annotations

from collections.abc import Sequence
from math import prod
from typing import NamedTuple

from xdsl.ir import Attribute

from choreo_dialect.scalar_table import ROWS
from choreo_dialect.types import INDEX, Dim, Scalar, scalar

SPACES = {"global": 0, "shared": 3, "local": 5}
"""The numbers that LLVM's GPU targets give them."""

Static = int | None
"""An extent, stride or offset in a type. None is `?`."""


class Memref(NamedTuple):
    """Without `strides` it is dense, and starts at offset 0."""

    element: Type
    shape: tuple[Static, ...]
    space: int = 0
    strides: tuple[Static, ...] | None = None
    offset: Static = 0

    @staticmethod
    def any_view(element: Type, rank: int, space: int) -> Memref:
        """The type that every view can be cast to. With rank 0 it serves as a pointer."""
        return Memref(element, (None,) * rank, space, (None,) * rank, None)

    @property
    def all_strides(self) -> tuple[Static, ...]:
        return _dense_strides(self.shape) if self.strides is None else self.strides

    def simplified(self) -> Memref:
        """Without a layout that says no more than the default one."""
        strides = self.all_strides
        is_dense = self.offset == 0 and None not in strides
        return self._replace(strides=None) if is_dense and self._has_dense_strides else self

    @property
    def is_one_block(self) -> bool:
        """Whether MLIR sees that it is contiguous, and so copies it with `memcpy`."""
        return self.strides is None or (all(self.shape) and self._has_dense_strides)

    @property
    def _has_dense_strides(self) -> bool:
        return self.all_strides == _dense_strides(self.shape)

    def __str__(self) -> str:
        parts = ["".join(f"{_static(n)}x" for n in self.shape) + str(self.element)]
        if self.strides is not None:
            offset = "" if self.offset == 0 else f", offset: {_static(self.offset)}"
            parts.append(f"strided<[{', '.join(map(_static, self.strides))}]{offset}>")
        return f"memref<{', '.join(parts + [str(self.space)] * bool(self.space))}>"


Type = str | Memref


class Value(NamedTuple):
    name: str
    type: Type
    offset: Value | None = None
    """That of a view, if it is at hand."""

    @property
    def memref(self) -> Memref:
        assert isinstance(self.type, Memref), self
        return self.type

    def __str__(self) -> str:
        return self.name


def _static(number: Static) -> str:
    return "?" if number is None else str(number)


def _dense_strides(shape: Sequence[Static]) -> tuple[Static, ...]:
    tails = (shape[axis + 1 :] for axis in range(len(shape)))
    return tuple(None if None in tail else prod(n or 0 for n in tail) for tail in tails)


def static_shape(dims: Sequence[Dim]) -> tuple[Static, ...]:
    return tuple(dim if isinstance(dim, int) and dim > 0 else None for dim in dims)


def info_of(type: Attribute) -> Scalar:
    info = scalar(type)
    assert info is not None, type
    return info


def stored_type(type: Attribute) -> str:
    """A scalar's type in memory and in signatures."""
    return ROWS[info_of(type).name].mlir.lstrip("su")


def computed_type(type: Attribute) -> str:
    """Its type inside a function. Choreo's indices are `s64`, so that becomes `index`.

    A bf16 is held in an f32: LLVM would round it again at each join of control flow, with a routine
    that libgcc lacks before GCC 13.
    """
    stored = stored_type(type)
    return "index" if type == INDEX else "f32" if stored == "bf16" else stored
