"""Conditions on polynomials, kept in negation normal form."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Mapping
from itertools import islice
from math import gcd

from .poly import Atom, Poly, Symbol, symbols_of


class Formula:
    """Build formulas with the functions below, which fold what intervals decide."""

    __slots__ = ()

    @property
    def symbols(self) -> frozenset[Symbol]:
        raise NotImplementedError

    def polys(self) -> Iterator[Poly]:
        raise NotImplementedError

    def substitute(self, values: Mapping[Atom, Poly]) -> Formula:
        raise NotImplementedError

    def holds(self, evaluate: Callable[[Poly], int]) -> bool:
        raise NotImplementedError

    def __invert__(self) -> Formula:
        raise NotImplementedError

    def __and__(self, other: Formula) -> Formula:
        return other if self is TRUE else self if other is TRUE else all_of((self, other))

    def __or__(self, other: Formula) -> Formula:
        return other if self is FALSE else self if other is FALSE else any_of((self, other))


class Literal(Formula):
    """`poly == 0` or `poly >= 0`."""

    __slots__ = ("_negation", "is_equation", "poly")

    def __init__(self, poly: Poly, is_equation: bool) -> None:
        self.poly = poly
        self.is_equation = is_equation
        self._negation: Formula | None = None

    @property
    def symbols(self) -> frozenset[Symbol]:
        return self.poly.symbols

    def polys(self) -> Iterator[Poly]:
        yield self.poly

    def substitute(self, values: Mapping[Atom, Poly]) -> Formula:
        poly = self.poly.substitute(values)
        if poly is self.poly:
            return self
        return eq(poly, 0) if self.is_equation else ge(poly, 0)

    def holds(self, evaluate: Callable[[Poly], int]) -> bool:
        return evaluate(self.poly) == 0 if self.is_equation else evaluate(self.poly) >= 0

    def __invert__(self) -> Formula:
        if self._negation is None:
            below = lt(self.poly, 0)
            self._negation = below | gt(self.poly, 0) if self.is_equation else below
        return self._negation

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Literal)
            and self.is_equation == other.is_equation
            and self.poly == other.poly
        )

    def __hash__(self) -> int:
        return hash(self.poly)

    def __repr__(self) -> str:
        return f"{self.poly} {'==' if self.is_equation else '>='} 0"


class Junction(Formula):
    """A conjunction or a disjunction."""

    __slots__ = ("_hash", "_symbols", "is_conjunction", "parts")

    def __init__(self, parts: tuple[Formula, ...], is_conjunction: bool) -> None:
        self.parts = parts
        self.is_conjunction = is_conjunction
        self._symbols: frozenset[Symbol] | None = None
        self._hash: int | None = None

    @property
    def symbols(self) -> frozenset[Symbol]:
        if self._symbols is None:
            self._symbols = symbols_of(self.parts)
        return self._symbols

    def polys(self) -> Iterator[Poly]:
        for part in self.parts:
            yield from part.polys()

    def substitute(self, values: Mapping[Atom, Poly]) -> Formula:
        return _join((part.substitute(values) for part in self.parts), self.is_conjunction)

    def holds(self, evaluate: Callable[[Poly], int]) -> bool:
        return (all if self.is_conjunction else any)(part.holds(evaluate) for part in self.parts)

    def __invert__(self) -> Formula:
        return _join((~part for part in self.parts), not self.is_conjunction)

    def __eq__(self, other: object) -> bool:
        return (
            isinstance(other, Junction)
            and (hash(self), self.is_conjunction) == (hash(other), other.is_conjunction)
            and frozenset(self.parts) == frozenset(other.parts)
        )

    def __hash__(self) -> int:
        if self._hash is None:
            self._hash = hash(frozenset(self.parts))
        return self._hash

    def __repr__(self) -> str:
        if not self.parts:
            return "true" if self.is_conjunction else "false"
        return f"({(' && ' if self.is_conjunction else ' || ').join(map(repr, self.parts))})"


TRUE = Junction((), True)
FALSE = Junction((), False)


def _join(parts: Iterable[Formula], is_conjunction: bool) -> Formula:
    neutral, decisive = (TRUE, FALSE) if is_conjunction else (FALSE, TRUE)
    flat: dict[Formula, None] = {}
    for part in parts:
        if part is decisive:
            return decisive
        if part is neutral:
            continue
        if isinstance(part, Junction) and part.is_conjunction == is_conjunction:
            flat.update(dict.fromkeys(part.parts))
        else:
            flat[part] = None
    if len(flat) <= 1:
        return next(iter(flat), neutral)
    return Junction(tuple(flat), is_conjunction)


def all_of(parts: Iterable[Formula]) -> Formula:
    return _join(parts, True)


def any_of(parts: Iterable[Formula]) -> Formula:
    return _join(parts, False)


def conjuncts(formula: Formula) -> tuple[Formula, ...]:
    if isinstance(formula, Junction) and formula.is_conjunction:
        return formula.parts
    return (formula,)


def is_small(formula: Formula, most_literals: int) -> bool:
    return next(islice(formula.polys(), most_literals, None), None) is None


def divided_by_gcd(poly: Poly) -> tuple[Poly, bool]:
    """Divide by the gcd of the atoms' coefficients, rounding down; and whether that was exact."""
    divisor = gcd(*[c for monomial, c in poly.terms.items() if monomial])
    if divisor <= 1:
        return poly, True
    terms = {monomial: c // divisor for monomial, c in poly.terms.items() if c // divisor}
    return Poly(terms), poly.offset % divisor == 0


def ge(a: Poly | int, b: Poly | int) -> Formula:
    difference = Poly.of(a) - b
    low, high = difference.interval
    if low >= 0 or high < 0:
        return TRUE if low >= 0 else FALSE
    return Literal(divided_by_gcd(difference)[0], False)


def le(a: Poly | int, b: Poly | int) -> Formula:
    return ge(b, a)


def gt(a: Poly | int, b: Poly | int) -> Formula:
    return ge(a, b + 1)


def lt(a: Poly | int, b: Poly | int) -> Formula:
    return ge(b, a + 1)


def eq(a: Poly | int, b: Poly | int) -> Formula:
    difference, exact = divided_by_gcd(Poly.of(a) - b)
    low, high = difference.interval
    if not exact or low > 0 or high < 0:
        return FALSE
    if low == high:
        return TRUE
    return Literal(-difference if difference.sorted_terms()[0][1] < 0 else difference, True)


def ne(a: Poly | int, b: Poly | int) -> Formula:
    return ~eq(a, b)


def within(value: Poly, end: Poly | int) -> Formula:
    """`0 <= value < end`."""
    return ge(value, 0) & lt(value, end)
