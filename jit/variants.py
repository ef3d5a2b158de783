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
    """The stride classes of the arguments. `strides` is empty for dense arrays and scalars."""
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
    """Whether two elements may share an address. Any collision can be shifted so that one index is
    0 in the first axis where the two differ, so one test per axis is enough.
    """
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
