"""Removing a variable from a formula exactly, where the formula is monotone in it."""

from collections.abc import Callable

from .atoms import Maximum, Minimum, Quotient, ceiling_quotient, floor_quotient, maximum, minimum
from .formula import Formula, Junction, Literal, all_of, conjuncts, ge, gt, le
from .poly import Atom, Poly, Symbol

Holds = Callable[[Formula], bool]


def trend(subject: Poly | Formula, symbol: Symbol, holds: Holds) -> int | None:
    """1 if it never falls as `symbol` grows, -1 if it never rises, 0 if both; else None."""
    if symbol not in subject.symbols:
        return 0
    if isinstance(subject, Junction):
        return _common([trend(part, symbol, holds) for part in subject.parts])
    if isinstance(subject, Literal):
        return None if subject.is_equation else trend(subject.poly, symbol, holds)
    assert isinstance(subject, Poly)
    trends: list[int | None] = []
    for atom in (atom for atom in subject.atoms() if symbol in atom.symbols):
        parts, inner = subject.split(atom), _atom_trend(atom, symbol, holds)
        if parts is None or inner is None:
            return None
        trends.append(
            inner if holds(ge(parts[0], 0)) else -inner if holds(le(parts[0], 0)) else None
        )
    return _common(trends)


def _atom_trend(atom: Atom, symbol: Symbol, holds: Holds) -> int | None:
    if isinstance(atom, Minimum | Maximum):
        return _common([trend(operand, symbol, holds) for operand in atom.arguments])
    if isinstance(atom, Quotient):
        a, b = atom.arguments
        return trend(a, symbol, holds) if symbol not in b.symbols and holds(ge(b, 0)) else None
    return 1 if atom is symbol else None


def _common(trends: list[int | None]) -> int | None:
    directions = set(trends) - {0}
    return None if len(directions) > 1 else next(iter(directions), 0)


def first_solution(
    formula: Formula, symbol: Symbol, low: Poly, high: Poly, holds: Holds
) -> tuple[Formula, Poly] | None:
    """When some value from `low` to `high` satisfies `formula`, and one that then does."""
    parts = [
        half
        for part in conjuncts(formula)
        for half in (
            (ge(part.poly, 0), le(part.poly, 0))
            if isinstance(part, Literal) and part.is_equation and symbol in part.symbols
            else (part,)
        )
    ]
    trends = [trend(part, symbol, holds) for part in parts]
    if None in trends:
        return None
    # Go to the end of the range that suits some parts; the opposite parts say where that end is.
    for direction in (-1, 1) if 1 not in trends else (1, -1):
        limits = [
            limit_of(p, symbol, holds)
            for p, t in zip(parts, trends, strict=True)
            if t == -direction
        ]
        if None in limits:
            continue
        value = high if direction > 0 else low
        for limit in filter(None, limits):
            value = (minimum if direction > 0 else maximum)(value, limit)
        rest = (
            p.substitute({symbol: value})
            for p, t in zip(parts, trends, strict=True)
            if t != -direction
        )
        return all_of((ge(value, low) if direction > 0 else le(value, high), *rest)), value
    return None


def limit_of(part: Formula, symbol: Symbol, holds: Holds) -> Poly | None:
    """The least or the greatest value of `symbol` that satisfies a linear inequality."""
    parts = part.poly.split(symbol) if isinstance(part, Literal) else None
    if parts is None or any(symbol in poly.symbols for poly in parts):
        return None
    slope, rest = parts
    if holds(gt(slope, 0)):
        return ceiling_quotient(-rest, slope)
    return floor_quotient(rest, -slope) if holds(gt(-slope, 0)) else None
