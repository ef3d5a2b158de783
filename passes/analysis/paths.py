"""Program points: the loops and conditions around an op."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect.algebra.atoms import maximum, quotient, remainder
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, all_of, eq, ge, lt
from choreo_dialect.algebra.poly import ZERO, Poly, Symbol


class Counter(NamedTuple):
    """The induction variable of a loop or region. A `while` gets a counter with no `end`."""

    symbol: Symbol
    low: Poly
    end: Poly | None
    step: int = 1

    def covers(self, value: Poly) -> Formula:
        below_end = TRUE if self.end is None else lt(value, self.end)
        return ge(value, self.low) & below_end & eq(remainder(value - self.low, self.step), 0)

    @property
    def last(self) -> Poly:
        """The counter's last value, assuming that the loop runs."""
        assert self.end is not None
        return self.low + quotient(self.end - 1 - self.low, self.step) * self.step

    @property
    def done(self) -> Poly:
        """How many iterations have come before this one."""
        return quotient(self.symbol.poly - self.low, self.step)

    @property
    def trips(self) -> Poly:
        assert self.end is not None
        return maximum(quotient(self.end - self.low + self.step - 1, self.step), ZERO)


class Carried(NamedTuple):
    """A loop-carried variable: `symbol` at the top of the body, and `final` after the loop."""

    symbol: Symbol
    initial: Poly
    next: Poly | None
    final: Symbol


class Loop:
    """A loop or a parallel region."""

    def __init__(self, op: Operation, counters: list[Counter]) -> None:
        self.op = op
        self.counters = counters
        self.range = all_of(counter.covers(counter.symbol.poly) for counter in counters)
        self.reached: Formula = TRUE
        """A sufficient condition that no earlier iteration has left the loop."""
        self.survived: Formula = TRUE
        """A necessary condition for the same. If it equals `reached`, both are exact."""
        self.carried: list[Carried] = []

    @property
    def is_entered(self) -> Formula:
        return all_of(lt(c.low, c.end) for c in self.counters if c.end is not None)


class Chain(NamedTuple):
    """A list of conditions that shares its tail, so that long functions stay cheap."""

    formula: Formula
    rest: Chain | None
    loops: int
    guards: int
    """How many loops and guards there were where the condition was added."""


def newest_first(chain: Chain | None, stop: Chain | None = None) -> Iterator[Formula]:
    while chain is not stop and chain is not None:
        yield chain.formula
        chain = chain.rest


class Point(NamedTuple):
    """`guards` decide whether control gets here; `assumed` conditions have been checked."""

    loops: tuple[Loop, ...] = ()
    guards: Chain | None = None
    assumed: Chain | None = None

    def guarded(self, condition: Formula) -> Point:
        if condition is TRUE:
            return self
        return Point(self.loops, self._link(condition, self.guards), self.assumed)

    def assuming(self, condition: Formula) -> Point:
        """Add a checked condition. FALSE is ignored, so that analysis continues after the error."""
        if condition is TRUE or condition is FALSE:
            return self
        return Point(self.loops, self.guards, self._link(condition, self.assumed))

    def _link(self, condition: Formula, rest: Chain | None) -> Chain:
        return Chain(condition, rest, len(self.loops), self.guard_count)

    @property
    def guard_count(self) -> int:
        return self.guards.guards + 1 if self.guards else 0

    def assumed_outside(self, loops: int, guards: int) -> Point:
        """A point with only the conditions checked within the outermost `loops` and `guards`."""
        assumed = self.assumed
        while assumed and (assumed.loops > loops or assumed.guards > guards):
            assumed = assumed.rest
        return Point(assumed=assumed)

    def guards_since(self, outer: Point) -> Formula:
        return all_of(newest_first(self.guards, outer.guards))

    def since(self, outer: Point) -> Formula:
        """What holds on the way here from `outer`."""
        ranges = (loop.range for loop in self.loops[len(outer.loops) :])
        return all_of(ranges) & self.guards_since(outer)
