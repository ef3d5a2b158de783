"""The inverse of `symbolic`: builds ops that compute a polynomial or a formula.

What it emits is 64-bit and cannot trap, so it may stand anywhere that its symbols are defined,
unless it has `huge_symbols`. A `u64` keeps its bits, and is divided and compared as a `u64`.
"""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import cast

from xdsl.ir import SSAValue

from . import ops
from .algebra import atoms
from .algebra.formula import Formula, Junction, Literal
from .algebra.poly import Atom, Monomial, Poly, Role, Symbol, by_order, symbols_of
from .attributes import Number, word
from .builder import Builder
from .obligations import Obligation
from .provenance import set_name
from .symbolic import Extent, Geometry
from .types import BOOL, INDEX, SCALARS, BoundedType, spanned

HUGE = 2**62
_U64 = SCALARS["u64"].type


def source_of(symbol: Symbol) -> SSAValue | None:
    """The value that must be in scope to compute `symbol`."""
    origin = symbol.origin
    if isinstance(origin, Extent | Geometry):
        return origin[0]
    return cast(SSAValue, origin) if isinstance(origin, SSAValue) else None


def huge_symbols(item: Poly | Formula) -> list[Symbol]:
    """The symbols of `item` whose range is so wide that new arithmetic on them could overflow."""
    data = (symbol for symbol in item.symbols if symbol.role is not Role.COUNTER)
    return [symbol for symbol in data if max(map(abs, symbol.interval)) > HUGE]


def _are_unsigned(*polys: Poly) -> bool:
    """Whether all are non-negative, and one contains a `u64` that may not fit an `s64`."""
    return all(poly.interval[0] >= 0 for poly in polys) and any(
        symbol.interval[1] >= 2**63 and symbol.role is not Role.COUNTER
        for symbol in symbols_of(polys)
    )


class Materializer:
    """Emits through `builder`. It caches its values, so make a new one per insertion point."""

    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self._made: dict[Poly, SSAValue] = {}

    def values(self, polys: Iterable[Poly]) -> list[SSAValue]:
        return [self.value(poly) for poly in polys]

    def value(self, poly: Poly) -> SSAValue:
        if (constant := poly.constant) is not None:
            return self.builder.index(max(min(constant, 2**63 - 1), -(2**63)))
        if poly not in self._made:
            atom = poly.atom
            self._made[poly] = self._sum(poly) if atom is None else self._atom(atom)
        return self._made[poly]

    def _sum(self, poly: Poly) -> SSAValue:
        # Group terms by their newest atom, so that loop-invariant terms are summed first.
        slopes: dict[Atom | None, dict[Monomial, int]] = {}
        for monomial, coefficient in poly.sorted_terms():
            youngest = max(monomial, key=by_order, default=None)
            slopes.setdefault(youngest, {})[monomial[:-1]] = coefficient
        terms = [(max(slope.values()) < 0, atom, Poly(slope)) for atom, slope in slopes.items()]
        if terms[0][0]:
            terms.sort(key=lambda term: term[0])
        total: SSAValue | None = None
        for negative, atom, slope in terms:
            subtract = negative and total is not None
            term = self.value(-slope if subtract else slope)
            if atom is not None:
                term = self.builder.binary("mul", self.value(atom.poly), term)
            kind = "sub" if subtract else "add"
            total = term if total is None else self.builder.binary(kind, total, term)
        assert total is not None
        return total

    def _operands(self, *polys: Poly) -> list[SSAValue]:
        """The operands for an op that depends on signedness: cast to `u64` where needed."""
        if not _are_unsigned(*polys):
            return self.values(polys)
        builder = self.builder
        return [
            builder.cast(self.value(poly), _U64)
            if poly.constant is None
            else builder.constant(poly.constant, _U64)
            for poly in polys
        ]

    def _atom(self, atom: Atom) -> SSAValue:
        builder = self.builder
        if isinstance(atom, Symbol):
            return self._symbol(atom)
        if isinstance(atom, atoms.Choice):
            a, b = self.values(atom.operands()[:2])
            return builder.choose(self.condition(atom.condition), a, b)
        a, b = self._operands(*atom.operands())
        if isinstance(atom, atoms.Minimum | atoms.Maximum):
            kind = "min" if isinstance(atom, atoms.Minimum) else "max"
            return builder.cast(builder.binary(kind, a, b), INDEX)
        assert isinstance(atom, atoms.Quotient | atoms.Remainder)
        low, high = atom.arguments[1].interval
        if low <= 0 <= high:
            is_zero = builder.compare("eq", b, builder.constant(0, b.type))
            b = builder.choose(is_zero, builder.constant(1, b.type), b)
        kind = "div" if isinstance(atom, atoms.Quotient) else "rem"
        return builder.cast(builder.binary(kind, a, b), INDEX)

    def _symbol(self, symbol: Symbol) -> SSAValue:
        builder, origin = self.builder, symbol.origin
        if isinstance(origin, Extent):
            kind, position = word(origin.kind), Number.of(origin.axis)
            value = builder.value(ops.ExtentOp, origin[:1], INDEX, kind=kind, position=position)
            dim = spanned(origin.parameter).dims[origin.axis]
            if isinstance(dim, str) and origin.kind == "checked":
                set_name(value, dim)
            return value
        if isinstance(origin, Geometry):
            field, position = word(origin.field), Number.of(origin.axis)
            return builder.value(ops.GeometryOp, origin[:1], INDEX, field=field, position=position)
        value = source_of(symbol)
        assert value is not None, symbol
        if isinstance(value.type, BoundedType):
            return builder.value(ops.ValueOp, (value,), INDEX)
        return builder.cast(value, INDEX)

    def condition(self, formula: Formula) -> SSAValue:
        builder = self.builder
        if isinstance(formula, Junction):
            if not formula.parts:
                return builder.constant(formula.is_conjunction, BOOL)
            kind = "and" if formula.is_conjunction else "or"
            return reduce(
                lambda a, b: builder.binary(kind, a, b), map(self.condition, formula.parts)
            )
        assert isinstance(formula, Literal)
        poly = formula.poly
        strict = not formula.is_equation and poly.offset == -1
        poly += int(strict)
        sign = 1 if poly.offset > 0 else -1
        if poly.offset and huge_symbols(poly) and (atom := ((poly - poly.offset) * sign).atom):
            return self._bound(atom, sign, formula)
        larger = Poly({m: c for m, c in poly.terms.items() if c > 0})
        kind = "eq" if formula.is_equation else "lt" if strict else "le"
        return builder.compare(kind, *self._operands(larger - poly, larger))

    def _bound(self, atom: Atom, sign: int, formula: Literal) -> SSAValue:
        """Compare a 64-bit value with a constant directly, as adding an offset could overflow."""
        kind = "eq" if formula.is_equation else "le" if sign > 0 else "ge"
        limit = Poly.of(-sign * formula.poly.offset)
        return self.builder.compare(kind, *self._operands(limit, atom.poly))


def insert_check(obligation: Obligation, builder: Builder) -> ops.CheckOp:
    make = Materializer(builder)
    pieces = [
        p if isinstance(p, str) else str(p) if p.constant is not None else make.value(p)
        for p in obligation.message
    ]
    return builder.check(make.condition(obligation.condition), obligation.code, pieces)
