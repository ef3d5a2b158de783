"""The prover: shows that formulas cannot hold together, or finds values for which they do.

Its work is capped and does not depend on the size of any number, except that the search for a
witness bisects ranges. Past the cap the answer is "unknown", never a guess.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import lru_cache

from .atoms import Lookup
from .elimination import Budget, contradictory
from .formula import FALSE, TRUE, Formula, Junction, Literal, all_of, any_of, conjuncts, ge, le
from .guessing import guess
from .poly import Atom, Interval, Poly, Symbol, by_order, symbols_of

# Budgets count rows of elimination, each of which takes about 20 microseconds.
_PROOF_BUDGET = 6000
_PLAIN_BUDGET = 60
_SEARCH_BUDGET = 12000
_SEARCH_STEP_BUDGET = 600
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


def surprisingly_proves(facts: Iterable[Formula], goal: Formula) -> bool:
    """Like `proves`, but guesses a counterexample first: faster if the goal seldom holds."""
    known = related(conjuncts(all_of(facts)), goal.symbols)
    return guess(all_of([~goal, *known])) is None and proves(known, goal)


def plainly_proves(facts: Iterable[Formula], goal: Formula) -> bool:
    """Like `proves`, with a much smaller budget."""
    known = related(conjuncts(all_of(facts)), goal.symbols)
    return _Case(Budget(_PLAIN_BUDGET)).closes(all_of([~goal, *known]))


def related(facts: Iterable[Formula], symbols: frozenset[Symbol]) -> list[Formula]:
    """The facts that share symbols with `symbols`, directly or transitively."""
    found: list[Formula] = []
    rest = list(facts)
    while linked := [f for f in rest if f is FALSE or not symbols.isdisjoint(f.symbols)]:
        rest = [f for f in rest if f is not FALSE and symbols.isdisjoint(f.symbols)]
        found += linked
        symbols = symbols_of(linked)
    return found


def impossible(formulas: Iterable[Formula]) -> bool:
    """True only if no values satisfy all the formulas."""
    return _impossible(all_of(formulas))


@lru_cache(256)  # accesses with the same indices ask the same questions
def _impossible(formula: Formula) -> bool:
    return _Case(Budget(_PROOF_BUDGET)).closes(formula, try_guessing=True)


class _Case:
    """Literals that all hold, and disjunctions that are yet to be split."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.literals: dict[Literal, None] = {}
        self.choices: list[Formula] = []
        self.defined: set[Atom] = set()
        self.intervals: dict[Atom, Interval] = {}

    def copy(self) -> _Case:
        case = _Case(self.budget)
        case.literals, case.choices = self.literals.copy(), self.choices.copy()
        case.defined, case.intervals = self.defined.copy(), self.intervals.copy()
        return case

    def closes(self, new: Formula, *, try_guessing: bool = False) -> bool:
        self.budget.rows -= 1 + len(self.choices)
        if not self.assume(new) or contradictory(self.literals, self.budget):
            return True
        if not self.choices or self.budget.rows <= 0 or (try_guessing and guess(new) is not None):
            return False
        first = self.choices.pop(0)
        assert isinstance(first, Junction)
        return all(self.copy().closes(part) for part in first.parts)

    def assume(self, new: Formula) -> bool:
        """Add `new`, then do unit propagation. False if that finds a contradiction."""
        self.include(new)
        known, direction = -1, -1
        while known < len(self.literals):
            known, choices, self.choices = len(self.literals), self.choices, []
            still_open: list[Formula] = []
            for choice in choices[::direction]:
                choice = _narrowed(choice, self.literals, self.intervals)
                if choice is FALSE:
                    return False
                if isinstance(choice, Junction) and not choice.is_conjunction:
                    still_open.append(choice)
                else:
                    self.include(choice)
            known -= bool(self.choices)
            self.choices = still_open[::direction] + self.choices
            direction = -direction  # each choice may settle its neighbour, on either side
        return True

    def include(self, new: Formula) -> None:
        pending = [new]
        for formula in pending:
            for part in conjuncts(formula):
                if isinstance(part, Literal):
                    pending += self.add(part)
                else:
                    self.choices.append(part)

    def add(self, literal: Literal) -> list[Formula]:
        """Record `literal`, and return the defining facts of the atoms that it introduces."""
        self.literals[literal] = None
        poly, atoms = literal.poly, literal.poly.atoms()
        if len(atoms) == 1 and len(poly.terms) == 1 + bool(poly.offset):
            (atom,) = atoms
            if (sign := poly.terms.get((atom,))) in (1, -1):
                low, high = self.intervals.get(atom) or atom.interval
                if sign == 1 or literal.is_equation:
                    low = max(low, -sign * poly.offset)
                if sign == -1 or literal.is_equation:
                    high = min(high, -sign * poly.offset)
                if low > high:
                    return [FALSE]
                self.intervals[atom] = low, high
        fresh = [atom for atom in atoms if atom not in self.defined]
        self.defined.update(fresh)
        return [fact for atom in fresh for fact in atom.facts()]


def _narrowed(
    formula: Formula, known: Mapping[Literal, None], intervals: Mapping[Atom, Interval]
) -> Formula:
    """`formula` without the literals that are decided."""
    if isinstance(formula, Junction):
        parts = [_narrowed(part, known, intervals) for part in formula.parts]
        if all(new is old for new, old in zip(parts, formula.parts, strict=True)):
            return formula
        return (all_of if formula.is_conjunction else any_of)(parts)
    assert isinstance(formula, Literal)
    if formula in known:
        return TRUE
    low, high = formula.poly.interval_with(intervals)
    if formula.is_equation:
        return FALSE if low > 0 or high < 0 else TRUE if low == high else formula
    return FALSE if high < 0 or ~formula in known else TRUE if low >= 0 else formula


class Witness:
    """Values of symbols and table elements, checked by evaluation."""

    def __init__(self, steps: Sequence[tuple[Atom, int]]) -> None:
        self.values = dict(steps)
        self.chosen = frozenset(self.values)
        """The atoms that the formulas constrain."""

    def __call__(self, poly: Poly) -> int:
        """The value of `poly`. An unconstrained atom takes the value in its range nearest to 0."""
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
        found = _Search().start(all_of(group))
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
        self.budget = _SEARCH_BUDGET

    def start(self, formula: Formula) -> list[tuple[Atom, int]] | None:
        return guess(formula) or self.solve(formula)

    def ruled_out(self, *formulas: Formula) -> bool:
        if self.budget < 0:
            return True
        step = Budget(_SEARCH_STEP_BUDGET)
        closed = _Case(step).closes(all_of(formulas))
        self.budget -= _SEARCH_STEP_BUDGET - step.rows + 10
        return closed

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
        """The values from `low` to `high` in order, skipping subranges that have no solution."""
        if low > high or self.budget < 0:
            return
        yield low
        ranges = [(low + 1, high)]
        while ranges and self.budget >= 0:
            low, high = ranges.pop()
            if low >= high:
                yield from range(low, high + 1)
            elif not self.ruled_out(formula, ge(value, low), le(value, high)):
                middle = min((low + high) // 2, 16 * low + 16)
                ranges += [(middle + 1, high), (low, middle)]
