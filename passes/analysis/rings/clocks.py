"""Finding the loops of different teams that have the same trip count."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from choreo_dialect.algebra.atoms import Maximum, Quotient, quotient, remainder
from choreo_dialect.algebra.formula import TRUE, Formula, Junction, Literal, all_of, any_of, eq, ge
from choreo_dialect.algebra.poly import ZERO, Poly
from choreo_dialect.algebra.prover import surprisingly_proves

from .instructions import SHORT_LOOP, Clock


class Pace(NamedTuple):
    """How a loop follows its clock. `length` is the clock's, in the loop's own terms."""

    clock: Clock
    length: Poly | None
    counter: Poly
    goes_on: Formula = TRUE
    period: int = 1
    """A loop with a step, or with a fraction of the trips, only runs once in so many ticks."""

    @property
    def is_due(self) -> Formula:
        return eq(remainder(self.clock.done.poly, self.period), 0)

    def from_the_end(self, formula: Formula) -> Formula:
        """`k + 3 < n` as `3 < left`, which holds the relation between the two."""
        if isinstance(formula, Junction):
            join = all_of if formula.is_conjunction else any_of
            return join(map(self.from_the_end, formula.parts))
        assert isinstance(formula, Literal)
        clock, poly = self.clock, formula.poly
        if (lap := quotient(clock.done.poly, self.period).atom) and (lap,) in poly.terms:
            laps = poly.terms[(lap,)] // self.period
            poly += (clock.done.poly - lap.poly * self.period) * laps  # which is 0 when it is due
        if self.length is None or not clock.is_long or clock.done not in poly.atoms():
            return formula
        polys = (poly.replace({clock.done: n - clock.left.poly}) for n in self._lengths())
        best = min([formula.poly, *polys], key=lambda poly: (len(poly.atoms()), abs(poly.offset)))
        return eq(best, 0) if formula.is_equation else ge(best, 0)

    def _lengths(self) -> list[Poly]:
        return [length for length in (self.length, self.clock.length) if length is not None]


class Clocks:
    """`facts` gives what the checks guarantee about the arguments."""

    def __init__(self, facts: Callable[[], Sequence[Formula]]) -> None:
        self.facts = facts
        self.nested: dict[tuple[Clock, ...], list[Clock]] = {}
        self.whole_lengths: set[Poly] = set()
        """Trip counts, less their constant, of which another loop may run a fraction."""

    @property
    def all(self) -> list[Clock]:
        return [clock for clocks in self.nested.values() for clock in clocks]

    def pace(self, around: Sequence[Clock], low: Poly, end: Poly | None, step: int) -> Pace:
        if end is None:
            clock, _ = self._find(around, None)
            return Pace(clock, None, clock.done.poly)
        span, period = _unclamped(end - low), step
        if step > SHORT_LOOP:
            span, period = quotient(span + step - 1, step), 1
        elif step == 1 and isinstance(part := (span - span.offset).atom, Quotient):
            dividend, divisor = part.arguments
            is_small = 1 < (divisor.constant or 0) <= SHORT_LOOP and dividend.interval[0] >= 0
            if is_small and dividend - dividend.offset in self.whole_lengths:
                span, period = dividend + (span.offset - 1) * divisor + 1, divisor.offset
        clock, extra = self._find(around, span)
        done = clock.done.poly
        counter = low + (done if period == step else quotient(done, period) * step)
        return Pace(clock, span - extra, counter, ge(clock.left.poly + extra, 1), period)

    def _find(self, around: Sequence[Clock], span: Poly | None) -> tuple[Clock, int]:
        """A clock, and how many more ticks than its length the loop takes."""
        length = span and (span if span.constant is not None else span - span.offset)
        fresh = Clock(length)
        # A long loop keeps step with its like in other teams, whatever short loops are around it.
        outer = tuple(clock for clock in around if clock.is_long or not fresh.is_long)
        siblings = self.nested.setdefault(outer, [])
        for clock in (clock for clock in siblings if clock.is_long == fresh.is_long):
            if (extra := self._difference(span, clock)) is not None:
                return clock, extra
        siblings.append(fresh)
        return fresh, span.offset - length.offset if span and length else 0

    def _difference(self, span: Poly | None, clock: Clock) -> int | None:
        if span is None or clock.length is None:
            return 0 if span is clock.length else None
        if (extra := (difference := span - clock.length).constant) is not None:
            is_near = abs(extra) <= SHORT_LOOP * clock.is_long or span.constant is None
            return extra if is_near else None
        if not clock.is_long or span.symbols != clock.length.symbols:
            return None
        guesses = (difference.offset + more for more in (0, -1, 1))
        return next(
            (n for n in guesses if surprisingly_proves(self.facts(), eq(difference, n))), None
        )


def _unclamped(span: Poly) -> Poly:
    """A loop over `max(n, 0)` is a loop over `n`."""
    if isinstance(clamp := span.atom, Maximum) and ZERO in clamp.arguments:
        return sum(clamp.arguments, ZERO)
    return span
