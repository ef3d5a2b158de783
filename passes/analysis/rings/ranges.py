"""The abstract domain of the proof: an interval together with a congruence."""

from __future__ import annotations

from math import gcd, inf, lcm
from typing import NamedTuple


class Range(NamedTuple):
    """The integers from `low` to `high` that leave `rest` when divided by `modulus`."""

    low: float
    high: float
    modulus: int
    rest: int


Value = int | Range
_LARGEST = 1 << 128


def between(low: float, high: float, modulus: int = 1, rest: int = 0) -> Value:
    if modulus == 0:
        return rest
    low = -inf if low < -_LARGEST else low + (rest - low) % modulus
    high = inf if high > _LARGEST else high - (high - rest) % modulus
    return int(low) if low == high else Range(low, high, modulus, rest % modulus)


def as_range(value: Value) -> Range:
    return Range(value, value, 0, value) if isinstance(value, int) else value


def add(a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return a + b
    a, b = as_range(a), as_range(b)
    return between(a.low + b.low, a.high + b.high, gcd(a.modulus, b.modulus), a.rest + b.rest)


def multiply(a: Value, b: Value) -> Value:
    if isinstance(a, int) and isinstance(b, int):
        return a * b
    a, b = as_range(a), as_range(b)
    corners = [x * y if x and y else 0 for x in a[:2] for y in b[:2]]
    modulus = gcd(a.modulus * b.modulus, a.modulus * b.rest, b.modulus * a.rest)
    return between(min(corners), max(corners), modulus, a.rest * b.rest)


def divide(a: Range, divisor: int) -> tuple[Value, Value]:
    """The quotient and the remainder, for a range without negative members."""
    low, high = a.low // divisor, inf if a.high == inf else a.high // divisor
    if a.modulus % divisor:
        return between(low, high), between(0, divisor - 1, gcd(a.modulus, divisor), a.rest)
    return between(low, high, a.modulus // divisor, a.rest // divisor), a.rest % divisor


def peeled(a: Range) -> list[Value]:
    """Its least member, and the others."""
    return [int(a.low), between(a.low + 1, a.high, a.modulus, a.rest)]


def by_residue(a: Range, divisor: int) -> list[Value]:
    modulus = lcm(a.modulus, divisor)
    parts = (between(a.low, a.high, modulus, rest) for rest in range(a.rest, modulus, a.modulus))
    return [part for part in parts if isinstance(part, int) or part.low < part.high]


def widened(value: Value, exact_below: int, period: int) -> Value:
    """A superset of which there are only finitely many: a large number keeps only its residue."""
    low, high, modulus, rest = as_range(value)
    if -exact_below < low and high < exact_below:
        return value
    modulus = gcd(modulus, period)
    low = -inf if low <= -exact_below else min(low, exact_below)
    return between(low, inf if high >= exact_below else max(high, -exact_below), modulus, rest)
