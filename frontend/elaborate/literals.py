"""Numeric and character literals, with the types that C++ gives them."""

import ast
import math
import re

from choreo_dialect.arithmetic import round_float
from choreo_dialect.types import SCALARS, Scalar

_INTEGER = re.compile(r"(0x[0-9a-f]+|0b[01]+|0[0-7]*|[1-9][0-9]{0,40})(u?(?:ll|l|z)?|(?:ll|l|z)u)")
_DECIMAL_FLOAT = re.compile(r"((?:\d+\.\d*|\.\d+|\d+(?=[ef]))(?:e[+-]?\d+)?)([fl]?)")
_HEX_FLOAT = re.compile(r"(0x(?:[0-9a-f]+\.?[0-9a-f]*|\.[0-9a-f]+)p[+-]?\d+)([fl]?)")


def parse_literal(spelling: str) -> tuple[float, Scalar]:
    """Raises ValueError, with a message for the user, if `spelling` is no literal."""
    if spelling.endswith("'"):
        return _character(spelling), SCALARS["s32"]
    text = spelling.replace("'", "").lower()
    if match := _INTEGER.fullmatch(text):
        return _integer(match[1], match[2])
    if match := _DECIMAL_FLOAT.fullmatch(text) or _HEX_FLOAT.fullmatch(text):
        return _float(match[1], SCALARS["f32" if match[2] == "f" else "f64"])
    raise ValueError(f"`{spelling[:40]}` is not a number")


def _character(spelling: str) -> int:
    try:
        (byte,) = ast.literal_eval("b" + spelling)
    except (SyntaxError, ValueError):
        raise ValueError(f"{spelling[:40]} is not one character") from None
    return int(byte)


def _integer(digits: str, suffix: str) -> tuple[int, Scalar]:
    decimal = not digits.startswith("0")
    value = int(digits, 8 if digits.isdigit() and not decimal else 0)
    for name in ("s32", "u32", "s64", "u64"):
        info = SCALARS[name]
        too_narrow = info.bytes == 4 and suffix.strip("u")
        wrong_sign = not info.is_unsigned if "u" in suffix else name == "u32" and decimal
        if not too_narrow and not wrong_sign and info.limits and value <= info.limits[1]:
            return value, info
    raise ValueError("this number does not fit in 64 bits")


def _float(digits: str, type: Scalar) -> tuple[float, Scalar]:
    try:
        value = float.fromhex(digits) if digits.startswith("0x") else float(digits)
    except OverflowError:
        value = math.inf
    if type.name == "f32" and 0 < value < math.inf and "x" not in digits and len(digits) < 1000:
        # The double may be a tie between two floats when the literal is not: lean its way.
        below, above = (round_float(math.nextafter(value, to), "f32") for to in (0, math.inf))
        if below != above and value == (below + above) / 2:
            from fractions import Fraction  # slow to import, and seldom needed

            if lean := Fraction(digits) - Fraction(value):
                value = above if lean > 0 else below
    return round_float(value, type.name), type
