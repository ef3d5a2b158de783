"""Which variant of a function suits arrays that are not dense."""

from collections.abc import Sequence
from typing import Any

import numpy
from numpy.lib.stride_tricks import as_strided

from choreo_dialect.strides import Strides, classify

from .elements import dlpack_type
from .errors import Unsuitable
from .signatures import Signature

Numbers = tuple[tuple[int, ...], ...]
"""For each parameter, the extents or the strides of its argument."""

_MOST_WORK = 1_000_000


def variant_for(signature: Signature, shapes: Numbers, strides: Numbers) -> tuple[Strides, ...]:
    """A dense array and a scalar have no `strides`."""
    variant: list[Strides] = []
    for position, (_, (element, _), written) in enumerate(signature.parameters):
        shape, steps = shapes[position], strides[position]
        if steps and written and _may_coincide(shape, steps):
            raise Unsuitable(
                position,
                f"has elements that share memory (the shape {list(shape)}, with the strides "
                f"{list(steps)}), but the function may write to it",
            )
        variant.append(classify(shape, steps, dlpack_type(element)[1] // 8) if steps else ())
    return tuple(variant)


def _may_coincide(shape: Sequence[int], strides: Sequence[int]) -> bool:
    """If two indices meet, they also do when moved so that, where they first differ, one is 0."""
    # Only addresses are compared, so no memory need be behind this array.
    rest: Any = as_strided(numpy.empty(1, numpy.uint8), shape, strides, writeable=False)
    for _ in shape:
        try:
            if numpy.shares_memory(rest[:1], rest[1:], max_work=_MOST_WORK):  # pyright: ignore[reportArgumentType]
                return True
        except numpy.exceptions.TooHardError:
            return True
        rest = rest[0, ...]
    return False
