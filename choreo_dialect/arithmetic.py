"""Scalar arithmetic as C++ does it, for constant folding."""

import math
import operator
from collections.abc import Callable

from .algebra.atoms import truncated_quotient
from .scalar_table import ROWS
from .types import Scalar

COMPARISONS: dict[str, Callable[[float, float], bool]] = {
    name: getattr(operator, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}
INTEGER_OPERATIONS: dict[str, Callable[[int, int], int]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": truncated_quotient,
    "rem": lambda a, b: a - b * truncated_quotient(a, b),
    "cdiv": lambda a, b: -(-a // b),
    "alignup": lambda a, b: -(-a // b) * b,
    "aligndown": lambda a, b: a // b * b,
    "min": min,
    "max": max,
    "and": int.__and__,
    "or": int.__or__,
    "xor": int.__xor__,
    "shl": lambda a, b: a << b,
    "shr": lambda a, b: a >> b,
}
FLOAT_OPERATIONS: dict[str, Callable[[float, float], float]] = {
    "add": operator.add,
    "sub": operator.sub,
    "mul": operator.mul,
    "div": lambda a, b: a / b,
    "min": min,
    "max": max,
}
DIVISIONS = ("div", "rem", "cdiv", "alignup", "aligndown")


def round_float(value: float, name: str) -> float:
    """The nearest value of the float type `name`; ties go to even."""
    format = ROWS[name].format
    assert format is not None
    precision, least, largest, saturates = format
    if saturates and abs(value) > largest:
        return math.copysign(largest, value)
    if name == "f64" or value == 0 or not math.isfinite(value):
        return float(value)
    exponent = abs(value).bit_length() if isinstance(value, int) else math.frexp(value)[1]
    shift = max(exponent, least + 1) - precision
    if isinstance(value, int) and shift > 0:  # not through a double, which would round twice
        whole, rest = divmod(value, 1 << shift)
        units = whole + (2 * rest + whole % 2 > 1 << shift)
    else:
        units = round(math.ldexp(value, -shift))
    if abs(math.ldexp(units, min(shift, 200))) > largest:
        return math.copysign(math.inf, value)
    return math.copysign(math.ldexp(units, shift), value)


def convert(value: float, to: Scalar) -> float | None:
    """`value` as the type `to`, or None where C++ leaves that undefined."""
    if to.limits is None:
        return round_float(value, to.name)
    if to.name == "bool":
        return int(value != 0)
    low, high = to.limits
    if isinstance(value, int):
        return (value - low) % (high - low + 1) + low
    return int(value) if low - 1 < value < high + 1 else None


def divides_lowest_by_minus_one(kind: str, a: float, b: float, type: Scalar) -> bool:
    return kind in DIVISIONS and b == -1 and type.limits is not None and a == type.limits[0]


def unbounded_result(kind: str, a: int, b: int, type: Scalar) -> int:
    return INTEGER_OPERATIONS[kind](a, b % (8 * type.bytes) if kind in ("shl", "shr") else b)


def apply_binary(kind: str, a: float, b: float, type: Scalar) -> float | None:
    """The result in `type`, or None if it must be left to run time."""
    if b == 0 and kind in DIVISIONS:
        return None
    if not type.is_float:
        if divides_lowest_by_minus_one(kind, a, b, type):
            return None
        return convert(unbounded_result(kind, int(a), int(b), type), type)
    if math.isnan(a) or math.isnan(b):
        return None
    return round_float(FLOAT_OPERATIONS[kind](a, b), type.name)
