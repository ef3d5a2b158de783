"""Finding values that satisfy a formula by trying likely ones, oldest variable first.

Most of what cannot be proved has a simple counterexample, and evaluating is far cheaper than
eliminating. Finding none proves nothing.
"""

from collections.abc import Iterator
from math import prod

from .atoms import Compound, Lookup, Quotient, Remainder, lookup
from .formula import FALSE, Formula, conjuncts
from .poly import Atom, Poly, by_order

_MOST_TRIES = 300
_SMALL = (0, 1, 2, 3, -1)


def guess(formula: Formula) -> list[tuple[Atom, int]] | None:
    """Values of the symbols and of the table elements, or None."""
    if formula is FALSE:
        return None
    guesser = _Guesser(formula)
    return guesser.steps() if guesser.assign(0) is None else None


class _Guesser:
    def __init__(self, formula: Formula) -> None:
        self.variables_in: dict[Atom, frozenset[Atom]] = {}
        parts = [(part, self.variables(*part.polys())) for part in conjuncts(formula)]
        self.order = sorted(frozenset[Atom]().union(*(v for _, v in parts)), key=by_order)
        # What can be worked out, and what can be tested, once a variable has its value.
        self.derived: dict[Atom, list[Compound]] = {atom: [] for atom in self.order}
        self.tests: dict[Atom, list[tuple[Formula, frozenset[Atom]]]] = {a: [] for a in self.order}
        self.divisors: dict[Atom, set[int]] = {atom: set() for atom in self.order}
        for atom, variables in self.variables_in.items():
            if isinstance(atom, Compound) and not isinstance(atom, Lookup):
                self.derived[max(variables, key=by_order)].append(atom)
            if isinstance(atom, Quotient | Remainder) and (n := atom.arguments[1].constant):
                for variable in variables:
                    self.divisors[variable].update((n, n + 1, 2 * n))
        for part, variables in parts:
            self.tests[max(variables, key=by_order)].append((part, variables))
        self.values: dict[Atom, int] = {}
        self.tries = _MOST_TRIES

    def variables(self, *polys: Poly) -> frozenset[Atom]:
        atoms = [atom for poly in polys for atom in poly.atoms()]
        for atom in atoms:
            if atom not in self.variables_in:
                is_element = isinstance(atom, Lookup)
                inner = self.variables(*atom.operands()[is_element:])
                self.variables_in[atom] = inner | {atom} if is_element or not inner else inner
        return frozenset[Atom]().union(*map(self.variables_in.__getitem__, atoms))

    def evaluate(self, poly: Poly) -> int:
        value = self.values.__getitem__
        return sum(c * prod(map(value, monomial)) for monomial, c in poly.terms.items())

    def give(self, variable: Atom, value: int) -> None:
        self.values[variable] = value
        for atom in self.derived[variable]:
            self.values[atom] = atom.compute(self.evaluate)

    def assign(self, position: int) -> set[Atom] | None:
        """None on success, or else the variables that are to blame."""
        if position == len(self.order):
            return None
        variable, blamed = self.order[position], set(self.variables_in[self.order[position]])
        for value in self.candidates(position):
            self.tries -= 1
            if self.tries < 0:
                return set()
            self.give(variable, value)
            failed = (v for part, v in self.tests[variable] if not part.holds(self.evaluate))
            culprits = next(failed, None) or self.assign(position + 1)
            if culprits is None or variable not in culprits:
                return None if culprits is None else set(culprits)
            blamed |= culprits
        return blamed - {variable}

    def candidates(self, position: int) -> Iterator[int]:
        variable = self.order[position]
        if isinstance(variable, Lookup):
            for other in self.order[:position]:
                if isinstance(other, Lookup) and self.element(other) is self.element(variable):
                    return iter([self.values[other]])
        low, high = variable.interval
        likely = {*_SMALL, *self.divisors[variable], *(int(b) for b in (low, high) if abs(b) < 1e9)}
        # Each test changes its mind near where its line through two points crosses zero.
        polys = [poly for part, _ in self.tests[variable] for poly in part.polys()]
        first = int(min(max(low, 0), high))
        heights: list[list[int]] = []
        for value in (first, first + 1):
            self.give(variable, value)
            heights.append(list(map(self.evaluate, polys)))
        for a, b in zip(*heights, strict=True):
            if a != b:
                root = first + a // (a - b)
                likely.update((root - 1, root, root + 1))
        return iter(sorted((v for v in likely if low <= v <= high), key=lambda v: (v < 0, abs(v))))

    def element(self, atom: Lookup) -> Atom | None:
        return lookup(atom.table, [Poly.of(self.evaluate(i)) for i in atom.arguments[1:]]).atom

    def steps(self) -> list[tuple[Atom, int]]:
        return [
            ((isinstance(atom, Lookup) and self.element(atom)) or atom, self.values[atom])
            for atom in self.order
        ]
