"""`choreo.contract`, one term at a time."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

from xdsl.interpreter import PythonValues

from .. import ops
from ..ops.contractions import Factors
from ..ops.products import computed_in
from ..types import element_type, scalar
from .faults import Undefined, require
from .history import Access
from .memory import Elements, dot, every_index
from .scalars import binary, convert


def contract(op: ops.ContractOp, args: PythonValues, access: Access) -> None:
    values = dict(zip(op.operands, args, strict=True))
    stored, computed = scalar(element_type(op.sums)), scalar(computed_in(element_type(op.sums)))
    assert stored and computed
    sums, extents = Elements(values[op.sums].start, access), [values[n] for n in op.extents]

    def evaluated(forms: Sequence[Any], at: Sequence[int]) -> list[int]:
        return [dot([values[n] for n in form], (1, *at)) for form in op.each_form(forms)]

    def element(of: Factors, offset: int, conditions: Sequence[int]) -> Any:
        if min(conditions, default=0) < 0:
            return convert(0, computed)
        require(0 <= offset < values[of.size], "out-of-bounds", "this leaves an operand")
        value = Elements(values[of.buffer].start, access).read(offset)
        return value if isinstance(value, Undefined) else convert(value, computed)

    def step(total: Any, a: Any, b: Any) -> Any:
        if undefined := [value for value in (total, a, b) if isinstance(value, Undefined)]:
            return undefined[0]
        product = a * b if op.fused else binary("mul", a, b, computed)
        return convert(convert(total + product, computed), stored)  # pyright: ignore[reportArgumentType]

    outer, seen = sum(op.groups.data), set[int]()
    for output in every_index(extents[:outer]):
        (place,) = evaluated(op.sums_form, (*output, *(0 for _ in extents[outer:])))
        require(place not in seen, "data-race", "two sums are one element")
        seen.add(place)
        total = values[op.initial] if op.initial else sums.read(place)
        for term in every_index(extents[outer:]):
            sides = [(of, evaluated(of.forms, (*output, *term))) for of in op.factors]
            if all(min(at[1 : 1 + of.guards], default=0) >= 0 for of, at in sides):
                total = step(total, *(element(of, at[0], at[1:]) for of, at in sides))
        sums.write(place, total)
