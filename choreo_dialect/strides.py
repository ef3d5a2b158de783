"""What a variant of a function knows about the strides of an argument that is not dense."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

ALIGNMENT = 16
"""Vector accesses and TMA need strides that are a multiple of this many bytes."""
MOST_ELEMENTS = 2**48
"""No machine holds a larger buffer."""


class Stride(NamedTuple):
    """One stride: a constant (`0`, `1` or `-1`), a multiple of a positive run-time value (`4n`), or
    another dimension's stride times its extent (`@2` for dimension 2).
    """

    factor: int = 1
    is_given: bool = False
    spans: int | None = None

    def __str__(self) -> str:
        return f"{self.factor}{'n' * self.is_given}" if self.spans is None else f"@{self.spans}"


Strides = tuple[Stride, ...]
"""One for each dimension, or none for a dense buffer."""


def spell_strides(strides: Strides) -> str:
    return " ".join(map(str, strides))


def parse_strides(text: str) -> Strides | None:
    """None if the text is malformed, or a stride depends on itself."""
    found = [re.fullmatch(r"@(\d)|(0|-?1)|(-?[1-9]\d?)n", word) for word in text.split()]
    strides = tuple(
        Stride(spans=int(m[1])) if m[1] else Stride(int(m[2] or m[3]), is_given=bool(m[3]))
        for m in found
        if m
    )
    links = {axis: stride.spans for axis, stride in enumerate(strides)}
    ends: list[int | None] = list(links)
    for _ in strides:
        ends = [links.get(axis, axis) for axis in ends if axis is not None]
    return strides if len(strides) == len(found) and set(ends) <= {None} else None


def classify(shape: Sequence[int], strides: Sequence[int], element_bytes: int) -> Strides:
    """Classify an array's strides, given in elements, so that other sizes can share a variant."""
    unit = ALIGNMENT // element_bytes
    # The stride of an extent of 1 means nothing, so such a dimension is taken to be dense.
    stepping = [axis for axis, extent in enumerate(shape) if extent > 1]

    def kind(axis: int) -> Stride:
        stride = strides[axis]
        if axis not in stepping:
            return Stride(spans=axis + 1) if axis + 1 < len(shape) else Stride(1)
        if abs(stride) <= 1:
            return Stride(stride)
        for inner in stepping:
            if strides[inner] * shape[inner] == stride:
                return Stride(spans=inner)
        factor = 1 if stride % unit else unit
        return Stride(factor if stride > 0 else -factor, is_given=True)

    return tuple(map(kind, range(len(shape))))
