"""The prover: shows that formulas cannot hold together, or finds values for which they do.

Its work is capped and does not depend on the size of any number, except that the search for a
witness bisects ranges. Past the cap the answer is "unknown", never a guess.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence

from .atoms import Lookup
from .elimination import contradictory
from .formula import FALSE, TRUE, Formula, Junction, Literal, all_of, conjuncts, ge, le
from .poly import Atom, Poly, Symbol, by_order, symbols_of

_CASES = 96
_CASES_WHILE_SEARCHING = 12
_SEARCH_STEPS = 250
_LARGEST_VALUE = 1 << 64


def proves(facts: Iterable[Formula], goal: Formula) -> bool:
    """True only if `goal` holds wherever all `facts` do."""
    if goal is TRUE:
        return True
    known = conjuncts(all_of(facts))
    return all(
        part in known or impossible([~part, *related(known, part.symbols)])
        for part in conjuncts(goal)
    )


def related(facts: Iterable[Formula], symbols: frozenset[Symbol]) -> list[Formula]:
    """The facts that are linked to `symbols`, directly or through each other."""
    found: list[Formula] = []
    rest = list(facts)
    while linked := [f for f in rest if f is FALSE or not symbols.isdisjoint(f.symbols)]:
        rest = [f for f in rest if f is not FALSE and symbols.isdisjoint(f.symbols)]
        found += linked
        symbols = symbols_of(linked)
    return found


def impossible(formulas: Iterable[Formula], cases: int = _CASES) -> bool:
    """True only if no values satisfy all the formulas."""
    return _CaseSplit(cases).closes([], [], set(), all_of(formulas))


class _CaseSplit:
    def __init__(self, budget: int) -> None:
        self.budget = budget

    def closes(
        self, literals: list[Literal], choices: list[Junction], defined: set[Atom], new: Formula
    ) -> bool:
        literals, choices, defined = literals.copy(), choices.copy(), defined.copy()
        pending = [new]
        for formula in pending:
            for part in conjuncts(formula):
                if part is FALSE:
                    return True
                if isinstance(part, Junction):
                    choices.append(part)
                    continue
                assert isinstance(part, Literal)
                literals.append(part)
                for atom in part.poly.atoms():
                    if atom not in defined:
                        defined.add(atom)
                        pending += atom.facts()
        self.budget -= 1
        if contradictory(literals):
            return True
        known = set(literals)
        choices = [choice for choice in choices if known.isdisjoint(choice.parts)]
        if not choices or self.budget <= 0:
            return False
        first, *others = choices
        return all(self.closes(literals, others, defined, case) for case in first.parts)


class Witness:
    """Values of symbols and table elements, checked by evaluation."""

    def __init__(self, steps: Sequence[tuple[Atom, int]]) -> None:
        self.values = dict(steps)
        self.chosen = frozenset(self.values)
        """The atoms that the formulas had something to say about."""

    def __call__(self, poly: Poly) -> int:
        """The value of `poly`. What the formulas left open is as near to 0 as it can be."""
        while (constant := poly.constant) is None:
            atom = _next_free_atom([poly])
            low, high = atom.interval
            value = self.values.setdefault(atom, int(min(max(low, 0), high)))
            poly = poly.substitute({atom: Poly.of(value)})
        return constant


def find_witness(formulas: Iterable[Formula]) -> Witness | None:
    """Small values that satisfy all the formulas, or None if the search finds none."""
    parts = list(conjuncts(all_of(formulas)))
    steps: list[tuple[Atom, int]] = []
    while parts:
        group = related(parts, parts[0].symbols)
        found = _Search().solve(all_of(group))
        if found is None:
            return None
        steps += found
        solved = set(group)
        parts = [part for part in parts if part not in solved]
    return Witness(steps)


def _free_atoms(polys: Iterable[Poly]) -> Iterator[Atom]:
    for poly in polys:
        for atom in poly.atoms():
            if isinstance(atom, Lookup):
                yield from list(_free_atoms(atom.arguments[1:])) or [atom]
            elif operands := atom.operands():
                yield from _free_atoms(operands)
            else:
                yield atom


def _next_free_atom(polys: Iterable[Poly]) -> Atom:
    return min(_free_atoms(polys), key=by_order)


class _Search:
    def __init__(self) -> None:
        self.steps = _SEARCH_STEPS

    def ruled_out(self, *formulas: Formula) -> bool:
        self.steps -= 1
        return self.steps < 0 or impossible(formulas, _CASES_WHILE_SEARCHING)

    def solve(self, formula: Formula) -> list[tuple[Atom, int]] | None:
        if formula is TRUE:
            return []
        if formula is FALSE or self.ruled_out(formula):
            return None
        atom = _next_free_atom(formula.polys())
        low = int(max(atom.interval[0], -_LARGEST_VALUE))
        high = int(min(atom.interval[1], _LARGEST_VALUE))
        for sign, nearest, farthest in ((1, max(low, 0), high), (-1, max(-high, 1), -low)):
            for magnitude in self.candidates(formula, atom.poly * sign, nearest, farthest):
                rest = self.solve(formula.substitute({atom: Poly.of(magnitude * sign)}))
                if rest is not None:
                    return [(atom, magnitude * sign), *rest]
        return None

    def candidates(self, formula: Formula, value: Poly, low: int, high: int) -> Iterator[int]:
        """The numbers of the range in order, less the stretches that are provably no use."""
        if low > high or self.steps < 0:
            return
        yield low
        ranges = [(low + 1, high)]
        while ranges and self.steps >= 0:
            low, high = ranges.pop()
            if low >= high:
                yield from range(low, high + 1)
            elif not self.ruled_out(formula, ge(value, low), le(value, high)):
                middle = min((low + high) // 2, 16 * low + 16)
                ranges += [(middle + 1, high), (low, middle)]
