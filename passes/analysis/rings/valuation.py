"""What is known of a skeleton's counters and variables, and the polynomials' values from that."""

from __future__ import annotations

from collections.abc import Callable, Collection, Iterator, Sequence
from functools import lru_cache
from math import inf

from choreo_dialect.algebra.atoms import (
    Choice,
    Compound,
    Lookup,
    Maximum,
    Minimum,
    Quotient,
    Remainder,
)
from choreo_dialect.algebra.extremes import trend
from choreo_dialect.algebra.formula import TRUE, Formula, Junction, Literal
from choreo_dialect.algebra.poly import Atom, Poly, Symbol

from .ranges import Range, Value, add, as_range, between, by_residue, divide, multiply, peeled

Inputs = Callable[[Symbol, Sequence[int]], int | None]
"""The value of an argument, or of a table's element. None if a run may not choose it."""

NEAR = 32
"""Up to this distance from a bound, cases are told apart one by one."""


class Valuation:
    """With `inputs` all that they decide is a number. Without, arguments may have any value."""

    def __init__(self, sizes: Collection[Atom] = (), inputs: Inputs | None = None) -> None:
        self.sizes, self.inputs = sizes, inputs
        self.state: dict[Atom, Value] = {}
        """The counters and variables. It is replaced on each change, so it can be kept."""
        self.chosen: dict[Atom | Formula, Value] = {}
        """The cases that this path has taken of everything else."""
        self._cache: dict[Atom, Value] = {}

    def copy(self) -> Valuation:
        other = Valuation(self.sizes, self.inputs)
        other.state, other.chosen = self.state, self.chosen
        return other

    def assign(self, symbol: Symbol, value: Value | None, *, grows: bool = False) -> None:
        """If the symbol `grows`, an outcome such as `tile >= tiles` stays decided."""
        self.state = {**self.state, symbol: value or 0}
        if value is None:
            del self.state[symbol]
        if self.chosen:
            self.chosen = {
                subject: case
                for subject, case in self.chosen.items()
                if symbol not in subject.symbols or (grows and _persists(subject, symbol, case))
            }
        self._cache = {}

    def narrow(self, subject: Atom | Formula, value: Value) -> None:
        if isinstance(subject, Atom) and subject in self.state:
            self.state = {**self.state, subject: value}
        else:
            self.chosen = {**self.chosen, subject: value}
        self._cache = {}

    def of(self, poly: Poly) -> Value:
        total: Value = 0
        for monomial, coefficient in poly.terms.items():
            term: Value = coefficient
            for atom in monomial:
                term = multiply(term, self.of_atom(atom))
            total = add(total, term)
        return total

    def of_atom(self, atom: Atom) -> Value:
        value = self._cache.get(atom)
        if value is None:
            value = self.state.get(atom, self.chosen.get(atom))
            if value is None:
                value = self._compute(atom)
            if value is None:
                value = between(*atom.interval)
            self._cache[atom] = value
        return value

    def _compute(self, atom: Atom) -> Value | None:
        if not isinstance(atom, Compound):
            assert isinstance(atom, Symbol)
            return self.inputs and self.inputs(atom, ())
        if isinstance(atom, Choice):
            holds = self.truth(atom.condition)
            return None if holds is None else self.of(atom.arguments[not holds])
        values = [self.of(each) for each in atom.arguments[isinstance(atom, Lookup) :]]
        numbers = [value for value in values if isinstance(value, int)]
        if isinstance(atom, Lookup):
            is_known = len(numbers) == len(values)
            return self.inputs(atom.table, numbers) if self.inputs and is_known else None
        if isinstance(atom, Quotient | Remainder):
            a, b = values
            if isinstance(b, int) and b > 0 and as_range(a).low >= 0:
                both = divmod(a, b) if isinstance(a, int) else divide(a, b)
                return both[isinstance(atom, Remainder)]
        if len(numbers) == len(values):
            return atom.compute(dict(zip(atom.arguments, numbers, strict=True)).__getitem__)
        if isinstance(atom, Minimum | Maximum):
            low, high, _, _ = as_range(self.of(atom.arguments[0] - atom.arguments[1]))
            if high <= 0 or low >= 0:
                return values[(high <= 0) == isinstance(atom, Maximum)]
        return None

    def truth(self, formula: Formula) -> bool | None:
        if isinstance(formula, Junction):
            result: bool | None = formula.is_conjunction
            for part in formula.parts:
                if (holds := self.truth(part)) is None:
                    result = None
                elif holds != formula.is_conjunction:
                    return holds
            return result
        assert isinstance(formula, Literal)
        value = self.of(formula.poly)
        if isinstance(value, int):
            return value == 0 if formula.is_equation else value >= 0
        if value.high < 0 or (formula.is_equation and (value.low > 0 or value.rest)):
            return False
        if value.low >= 0 and not formula.is_equation:
            return True
        taken = self.chosen.get(formula)
        return None if taken is None else bool(taken)

    # Case splits: each returns valuations that together cover this one, or none

    def deciding(self, formula: Formula) -> list[Valuation]:
        """Split an open condition by the values in it, or else by its outcome."""
        while isinstance(formula, Junction):
            formula = next(part for part in formula.parts if self.truth(part) is None)
        assert isinstance(formula, Literal)
        if all(map(self._is_followed, self._open_leaves(formula.poly))) and (
            cases := self.sharpening(formula.poly)
        ):
            return cases
        cases = self._cases(formula, [0, 1])
        for outcome, case in enumerate(cases):
            if not formula.is_equation:
                case.narrow(~formula, 1 - outcome)
        return cases

    def sharpening(self, poly: Poly) -> list[Valuation]:
        """Split one unknown, so that `poly` comes nearer to being a number."""
        for atom in poly.atoms():
            if self._is_leaf(atom) or isinstance(self.of_atom(atom), int):
                continue
            if isinstance(atom, Choice) and self.truth(atom.condition) is None:
                return self.deciding(atom.condition)
            first, *others = atom.operands()
            if isinstance(atom, Minimum | Maximum):
                first -= others[0]
            elif isinstance(atom, Choice) and not self.truth(atom.condition):
                first = others[0]
            elif isinstance(atom, Remainder) and 0 < (divisor := others[0].constant or 0) <= NEAR:
                for leaf, value in self._open_leaves(first).items():
                    if value.modulus % divisor:
                        return self._cases(leaf, by_residue(value, divisor))
            return self.sharpening(first)
        leaves, whole = self._open_leaves(poly), as_range(self.of(poly))
        if len(leaves) == 1 and min(abs(whole.low), abs(whole.high)) <= NEAR:
            ((leaf, value),) = leaves.items()
            if value.low > -inf:
                return self._cases(leaf, peeled(value))
        return []

    def _cases(self, subject: Atom | Formula, values: Sequence[Value]) -> list[Valuation]:
        cases = [self.copy() for _ in values]
        for case, value in zip(cases, values, strict=True):
            case.narrow(subject, value)
        return cases

    def _is_followed(self, atom: Atom) -> bool:
        return atom in self.state or atom in self.sizes

    def _is_leaf(self, atom: Atom) -> bool:
        return atom in self.sizes or isinstance(atom, Symbol | Lookup)

    def _open_leaves(self, poly: Poly) -> dict[Atom, Range]:
        def leaves(poly: Poly) -> Iterator[tuple[Atom, Range]]:
            for atom in poly.atoms():
                if isinstance(value := self.of_atom(atom), int):
                    continue
                if self._is_leaf(atom):
                    yield atom, value
                else:
                    yield from (leaf for operand in atom.operands() for leaf in leaves(operand))

        return dict(leaves(poly))


@lru_cache(256)
def _persists(subject: Atom | Formula, symbol: Symbol, outcome: Value) -> bool:
    if not isinstance(subject, Formula):
        return False
    return trend(subject, symbol, lambda goal: goal is TRUE) == (1 if outcome else -1)
