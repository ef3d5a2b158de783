"""Polynomials with integer coefficients over atoms, with interval bounds."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum, auto
from math import inf
from operator import attrgetter
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from .formula import Formula

Interval = tuple[float, float]
"""Inclusive bounds: integers, or infinities."""

_creation_order = itertools.count()
by_order = attrgetter("order")


class Atom:
    """An integer that polynomials do not look into. An atom is younger than its operands."""

    def __init__(self, interval: Interval) -> None:
        self.order = next(_creation_order)
        self.interval = interval
        self.symbols: frozenset[Symbol] = frozenset()
        self.poly = Poly({(self,): 1})

    def operands(self) -> Sequence[Poly]:
        return ()

    def facts(self) -> Sequence[Formula]:
        """What the prover knows about this atom beyond its interval."""
        return ()

    def substitute(self, values: Mapping[Atom, Poly]) -> Poly:
        return self.poly


class Role(Enum):
    """Who decides a symbol's value, which tells whether a counterexample may choose it."""

    COUNTER = auto()  # a loop variable, a parallel variable or an element's index
    ARGUMENT = auto()  # a scalar argument, an extent, or the contents of an input
    EXTERNAL = auto()  # probably free, but perhaps tied to other data: a call's result
    PINNED = auto()  # known in some cases, one of which a counterexample must choose
    UNKNOWN = auto()


class Symbol(Atom):
    """A variable. `origin` is for the creator's use: typically the SSA value that it stands for."""

    def __init__(
        self,
        name: str,
        interval: Interval = (-inf, inf),
        role: Role = Role.COUNTER,
        origin: object = None,
    ) -> None:
        super().__init__(interval)
        self.name = name
        self.role = role
        self.origin = origin
        self.symbols = frozenset((self,))
        # Compound atoms are interned in their youngest symbol, and are freed with it.
        self.compounds: dict[object, Atom] = {}

    def twin(self) -> Symbol:
        """The same variable in another thread or iteration."""
        return Symbol(self.name, self.interval, self.role, self.origin)

    def __repr__(self) -> str:
        return self.name


Monomial = tuple[Atom, ...]


class Poly:
    """An immutable sum of monomials. `==` is structural, which is exact for polynomials."""

    __slots__ = ("_atoms", "_hash", "_interval", "_symbols", "terms")

    def __init__(self, terms: dict[Monomial, int]) -> None:
        self.terms = terms
        self._atoms: tuple[Atom, ...] | None = None
        self._hash: int | None = None
        self._interval: Interval | None = None
        self._symbols: frozenset[Symbol] | None = None

    @staticmethod
    def of(value: Poly | int) -> Poly:
        return value if isinstance(value, Poly) else Poly({(): value} if value else {})

    @property
    def constant(self) -> int | None:
        """The value, if it has no atoms."""
        if not self.terms:
            return 0
        return self.terms.get(()) if len(self.terms) == 1 else None

    @property
    def offset(self) -> int:
        """The constant term."""
        return self.terms.get((), 0)

    @property
    def atom(self) -> Atom | None:
        """The atom, if this is one atom and nothing else."""
        if len(self.terms) == 1:
            ((monomial, coefficient),) = self.terms.items()
            if coefficient == 1 and len(monomial) == 1:
                return monomial[0]
        return None

    def atoms(self) -> tuple[Atom, ...]:
        if self._atoms is None:
            self._atoms = tuple({atom: None for monomial in self.terms for atom in monomial})
        return self._atoms

    @property
    def symbols(self) -> frozenset[Symbol]:
        """Every symbol, those inside compound atoms included."""
        if self._symbols is None:
            atoms = self.atoms()
            self._symbols = atoms[0].symbols if len(atoms) == 1 else symbols_of(atoms)
        return self._symbols

    @property
    def interval(self) -> Interval:
        if self._interval is None:
            self._interval = self.interval_with({})
        return self._interval

    def interval_with(self, narrowed: Mapping[Atom, Interval]) -> Interval:
        low = high = 0
        for monomial, coefficient in self.terms.items():
            a = b = coefficient
            for atom in monomial:
                c, d = narrowed.get(atom) or atom.interval
                if a == b and a:
                    a, b = (a * c, a * d) if a > 0 else (a * d, a * c)
                else:
                    corners = [x * y if x and y else 0 for x in (a, b) for y in (c, d)]
                    a, b = min(corners), max(corners)
                # Python cannot combine an infinity with an integer that no float can hold.
                if a < -_LARGEST_BOUND or b > _LARGEST_BOUND:
                    a = -inf if a < -_LARGEST_BOUND else min(a, _LARGEST_BOUND)
                    b = inf if b > _LARGEST_BOUND else max(b, -_LARGEST_BOUND)
            low += a
            high += b
        return low, high

    def split(self, atom: Atom) -> tuple[Poly, Poly] | None:
        """`(a, b)` such that this is `a * atom + b`, or None if `atom` has a higher power."""
        slope: dict[Monomial, int] = {}
        rest: dict[Monomial, int] = {}
        for monomial, coefficient in self.terms.items():
            if atom not in monomial:
                rest[monomial] = coefficient
            elif monomial.count(atom) > 1:
                return None
            else:
                slope[tuple(other for other in monomial if other is not atom)] = coefficient
        return Poly(slope), Poly(rest)

    def substitute(self, values: Mapping[Atom, Poly]) -> Poly:
        """Replace atoms, also inside compound atoms, which fold where they can."""
        changed: dict[Atom, Poly] = {}
        for atom in self.atoms():
            new = values.get(atom)
            if new is None and atom.operands():
                new = atom.substitute(values)
            if new is not None and new is not atom.poly:
                changed[atom] = new
        return self.replace(changed) if changed else self

    def replace(self, values: Mapping[Atom, Poly]) -> Poly:
        """Replace atoms without looking inside the others."""
        if values.keys().isdisjoint(self.atoms()):
            return self
        kept: dict[Monomial, int] = {}
        parts: list[Poly] = []
        for monomial, coefficient in self.terms.items():
            if values.keys().isdisjoint(monomial):
                kept[monomial] = coefficient
            else:
                parts.append(product(values.get(a, a.poly) for a in monomial) * coefficient)
        return sum(parts, Poly(kept))

    def __add__(self, other: Poly | int) -> Poly:
        return self._plus(other, 1)

    def _plus(self, other: Poly | int, sign: int) -> Poly:
        added = other.terms if isinstance(other, Poly) else {(): other} if other else {}
        if not added:
            return self
        terms = self.terms.copy()
        for monomial, coefficient in added.items():
            if total := terms.get(monomial, 0) + sign * coefficient:
                terms[monomial] = total
            else:
                del terms[monomial]
        return Poly(terms)

    __radd__ = __add__

    def __neg__(self) -> Poly:
        return self * -1

    def __sub__(self, other: Poly | int) -> Poly:
        return self._plus(other, -1)

    def __rsub__(self, other: int) -> Poly:
        return -self + other

    def __mul__(self, other: Poly | int) -> Poly:
        if isinstance(other, int):
            if other == 1:
                return self
            return Poly({m: c * other for m, c in self.terms.items()} if other else {})
        if (constant := other.constant) is not None:
            return self * constant
        terms: dict[Monomial, int] = {}
        for left, a in self.terms.items():
            for right, b in other.terms.items():
                both = tuple(sorted(left + right, key=by_order)) if left and right else left + right
                terms[both] = terms.get(both, 0) + a * b
        return Poly({monomial: c for monomial, c in terms.items() if c})

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        if isinstance(other, Poly):
            return self.terms == other.terms
        return isinstance(other, int) and self.constant == other

    def __hash__(self) -> int:
        if self._hash is None:
            constant = self.constant
            self._hash = hash(frozenset(self.terms.items()) if constant is None else constant)
        return self._hash

    def sorted_terms(self) -> list[tuple[Monomial, int]]:
        """The terms with older atoms first and the constant last."""
        return sorted(
            self.terms.items(), key=lambda term: [a.order for a in reversed(term[0])] or [inf]
        )

    def __repr__(self) -> str:
        text = ""
        for monomial, coefficient in sorted(self.sorted_terms(), key=lambda term: term[1] < 0):
            factors = [repr(atom) for atom in monomial]
            if abs(coefficient) != 1 or not monomial:
                factors.insert(0, str(abs(coefficient)))
            if len(factors) > 1:
                factors = [f"({f})" if " " in f and f[-1] != ")" else f for f in factors]
            text += (" - " if coefficient < 0 else " + ") + " * ".join(factors)
        return text[3:] if text.startswith(" + ") else "-" + text[3:] if text else "0"


ZERO = Poly({})
ONE = Poly({(): 1})
_LARGEST_BOUND = 1 << 256


def product(factors: Iterable[Poly]) -> Poly:
    result = ONE
    for factor in factors:
        result = factor if result is ONE else result * factor
    return result


def dot(left: Iterable[Poly], right: Iterable[Poly]) -> Poly:
    return sum((a * b for a, b in zip(left, right, strict=True)), ZERO)


def symbols_of(items: Iterable[Atom | Poly | Formula]) -> frozenset[Symbol]:
    return frozenset[Symbol]().union(*[item.symbols for item in items])
