"""Refute polynomial constraints over the integers by eliminating one atom at a time.

This is Fourier-Motzkin elimination with two additions. A coefficient may itself be a polynomial
if its sign is known, which handles `p * (N / 4) + i`. And every row is rounded, as integers allow.
Each step keeps all solutions, so a contradiction is a proof; finding none proves nothing.
"""

from collections.abc import Iterable
from math import inf

from .formula import Literal, divided_by_gcd
from .poly import Atom, Interval, Monomial, Poly, Symbol, by_order

_MOST_ROWS = 120
_MOST_TERMS = 24
# Bounds this large only say "fits in an int", and seldom take part in a proof.
_HUGE = 1 << 30


class _Contradiction(Exception):
    pass


class Budget:
    """How many more rows may be made. Once it is spent, nothing more is proved."""

    def __init__(self, rows: int) -> None:
        self.rows = rows


def contradictory(literals: Iterable[Literal], budget: Budget) -> bool:
    """True only if no integers satisfy all the literals."""
    return _System(budget).refutes(literals)


class _System:
    """Rows `poly >= 0`, keyed by their non-constant part, and an interval for each atom."""

    def __init__(self, budget: Budget) -> None:
        self.budget = budget
        self.rows: dict[frozenset[tuple[Monomial, int]], Poly] = {}
        self.intervals: dict[Atom, Interval] = {}
        self.equations: list[Poly] = []
        self.needs_huge_bounds = False

    def refutes(self, literals: Iterable[Literal]) -> bool:
        try:
            for literal in literals:
                self.needs_huge_bounds |= abs(literal.poly.offset) >= _HUGE
                if literal.is_equation:
                    self.equations.append(literal.poly)
                else:
                    self.add(literal.poly)
            self.eliminate_all()
        except _Contradiction:
            return True
        return False

    def implies(self, row: Poly) -> bool:
        """Whether `row >= 0` follows from the linear rows that mention its atoms."""
        atoms, trial = set(row.atoms()), _System(self.budget)
        trial.intervals = self.intervals.copy()
        trial.rows = {
            key: other
            for key, other in self.rows.items()
            if not (atoms.isdisjoint(other.atoms()) or _factors([other]))
        }
        return trial.refutes([Literal(-row - 1, False)])

    def digits(self, equation: Poly) -> list[Poly]:
        """The mixed-radix rule: `m * a + b == 0` with `-m < b < m` means `a == 0` and `b == 0`."""
        for factor, radix in self.radices(equation):
            parts = equation.split(factor)
            if parts is None or parts[0].constant is not None:
                continue
            rest = equation - parts[0] * radix
            if not _factors([rest]) and all(self.implies(radix - 1 + rest * s) for s in (1, -1)):
                return [*self.digits(parts[0]), rest]
        return [equation]

    def radices(self, equation: Poly) -> list[tuple[Atom, Poly]]:
        """Each factor of a product, alone and in the sums that bound a digit: `W - k + 1`."""
        factors = sorted(_factors([equation]), key=by_order)
        digits = [atom for atom in equation.atoms() if atom not in factors] if factors else []
        bounds = dict.fromkeys(
            row + digit.poly + 1
            for digit in digits
            for row in self.rows.values()
            if row.terms.get((digit,)) == -1 and not _factors([row])
        )
        sums = [(f, bound) for bound in bounds for f in factors if bound.terms.get((f,)) == 1]
        return list(dict.fromkeys([*((factor, factor.poly) for factor in factors), *sums]))

    def interval(self, atom: Atom) -> Interval:
        return self.intervals.get(atom) or atom.interval

    def add(self, row: Poly) -> None:
        self.budget.rows -= 1
        row = divided_by_gcd(row)[0]
        low, high = row.interval_with(self.intervals)
        if high < 0:
            raise _Contradiction
        if low >= 0 or len(row.terms) > _MOST_TERMS:
            return
        variable = [term for term in row.terms.items() if term[0]]
        if len(variable) == 1 and len(variable[0][0]) == 1:
            ((atom,), sign) = variable[0]
            low, high = self.interval(atom)
            self.intervals[atom] = (-row.offset, high) if sign > 0 else (low, row.offset)
            return
        key = frozenset(variable)
        if key not in self.rows or row.offset < self.rows[key].offset:
            self.rows[key] = row
            if any(len(monomial) > 1 for monomial, _ in variable):
                self.cancel_factor(row)

    def cancel_factor(self, row: Poly) -> None:
        """With `m >= 0`, `m * u >= 1` gives `m >= 1` and `u >= 1`."""
        monomials = [monomial for monomial in row.terms if monomial]
        for atom in (a for a in monomials[0] if all(a in monomial for monomial in monomials)):
            parts = row.split(atom)
            if parts is None or parts[1].constant is None:
                continue
            least = self.interval(atom)[0]
            if row.offset < 0 <= least:
                self.add(atom.poly - 1)
                self.add(parts[0] - 1)
            elif 0 <= row.offset < least:
                self.add(parts[0])

    def bounds(self, atom: Atom, value: Poly) -> list[Poly]:
        """Rows that keep `value` in the interval of `atom`."""
        low, high = self.interval(atom)
        limit = inf if self.needs_huge_bounds else _HUGE
        rows = [value - int(low)] if low > -limit else []
        return [*rows, int(high) - value] if high < limit else rows

    def take_rows(self, atom: Atom) -> list[Poly]:
        """Remove the rows that mention `atom`."""
        keys = [key for key, row in self.rows.items() if atom in row.atoms()]
        return list(map(self.rows.pop, keys))

    def replace(self, atom: Atom, value: Poly) -> None:
        rows = self.take_rows(atom)
        values = {atom: value}
        self.equations = [equation.replace(values) for equation in self.equations]
        for row in self.bounds(atom, value) + [row.replace(values) for row in rows]:
            self.add(row)

    def solve_equations(self) -> None:
        self.equations = [digit for whole in self.equations for digit in self.digits(whole)]
        steps = 8 * len(self.equations)
        while self.equations:
            equation, exact = divided_by_gcd(self.equations.pop())
            low, high = equation.interval_with(self.intervals)
            if not exact or low > 0 or high < 0:
                raise _Contradiction
            steps -= 1
            pivot = self.pivot(equation)
            if pivot is None or steps < 0:
                self.add(equation)
                self.add(-equation)
                continue
            scale = equation.terms[(pivot,)]
            if scale < 0:
                equation, scale = -equation, -scale
            rest = equation - pivot.poly * scale
            if scale == 1:
                self.replace(pivot, -rest)
            else:  # a step of Euclid's algorithm: shrink the other coefficients
                whole = Poly({m: c // scale for m, c in rest.terms.items() if c // scale})
                self.equations.append(equation)
                self.replace(pivot, Symbol("quotient").poly - whole)

    def pivot(self, equation: Poly) -> Atom | None:
        """The atom to solve for. Replacing a factor of a product would hide the product's sign."""
        own = _factors([equation])
        others = _factors([*self.rows.values(), *self.equations])
        options = [
            (abs(c), m[0] in others, -m[0].order, m[0])
            for m, c in equation.terms.items()
            if len(m) == 1 and m[0] not in own
        ]
        best = min(options, default=None)
        return None if best is None or (best[0] > 1 and own) else best[3]

    def eliminate_all(self) -> None:
        self.solve_equations()
        while self.rows and self.budget.rows > 0:
            atom = self.cheapest_atom()
            low, high = self.interval(atom)
            if low == high:
                self.replace(atom, Poly.of(int(low)))
            else:
                self.eliminate(atom)

    def cheapest_atom(self) -> Atom:
        """Prefer an atom whose elimination loses nothing, then one that makes few rows."""
        # Per atom: rows of unknown sign, of polynomial or non-unit slope, upper and lower bounds.
        counts: dict[Atom, list[int]] = {}
        for row in self.rows.values():
            factors = _factors([row])
            for atom in row.atoms():
                count = counts.get(atom) or counts.setdefault(atom, [0] * 6)
                if atom in factors:
                    count[1] += 1
                else:
                    sign = row.terms[(atom,)]
                    count[2 + (sign > 0)] += abs(sign) > 1
                    count[4 + (sign > 0)] += 1
        if all(count[1] for count in counts.values()):  # signs are dear, and only matter now
            for row in self.rows.values():
                for atom in _factors([row]):
                    parts = row.split(atom)
                    counts[atom][0] += not (parts and self.sign(parts[0]))

        def cost(atom: Atom) -> tuple[int, ...]:
            low, high = self.interval(atom)
            unknown, polynomial, scaled_up, scaled_down, upper, lower = counts[atom]
            if low == high:
                return (-1,)
            if polynomial:
                return (2, unknown, -atom.order)
            return (bool(scaled_up and scaled_down), upper * lower - upper - lower, -atom.order)

        return min(counts, key=cost)

    def sign(self, slope: Poly) -> int:
        """1 or -1 if `slope` is known not to have the other sign, else 0."""
        low, high = slope.interval_with(self.intervals)
        if low >= 0 or high <= 0:
            return 1 if low >= 0 else -1
        for sign in (1, -1):
            signed = slope * sign
            known = self.rows.get(frozenset(term for term in signed.terms.items() if term[0]))
            if known is not None and known.offset <= signed.offset:
                return sign
        return 0

    def eliminate(self, atom: Atom) -> None:
        lower: list[tuple[Poly, Poly]] = []
        upper: list[tuple[Poly, Poly]] = []
        touched = [row for row in self.rows.values() if atom in row.atoms()]
        for row in [*touched, *self.bounds(atom, atom.poly)]:
            if (parts := row.split(atom)) and (sign := self.sign(parts[0])):
                (lower if sign > 0 else upper).append(parts)
        self.take_rows(atom)
        for up, below in lower:
            for down, above in upper:
                if len(self.rows) < _MOST_ROWS:
                    # With opposite slopes the plain sum is stronger: it has no extra factor.
                    self.add(below + above if up == -down else up * above - down * below)


def _factors(polys: Iterable[Poly]) -> set[Atom]:
    return {atom for poly in polys for m in poly.terms if len(m) > 1 for atom in m}
