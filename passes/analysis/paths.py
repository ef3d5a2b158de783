"""Where in the program an op stands: the loops and conditions around it."""

from __future__ import annotations

from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect.algebra.atoms import maximum, quotient, remainder
from choreo_dialect.algebra.formula import TRUE, Formula, all_of, eq, ge, lt
from choreo_dialect.algebra.poly import ZERO, Poly, Symbol


class Counter(NamedTuple):
    """A loop's or region's variable. That of a `while` counts its iterations, without end."""

    symbol: Symbol
    low: Poly
    end: Poly | None
    step: int = 1

    def covers(self, value: Poly) -> Formula:
        below_end = TRUE if self.end is None else lt(value, self.end)
        return ge(value, self.low) & below_end & eq(remainder(value - self.low, self.step), 0)

    @property
    def last(self) -> Poly:
        """Its last value, if it has any."""
        assert self.end is not None
        return self.low + quotient(self.end - 1 - self.low, self.step) * self.step

    @property
    def trips(self) -> Poly:
        assert self.end is not None
        return maximum(quotient(self.end - self.low + self.step - 1, self.step), ZERO)


class Carried(NamedTuple):
    """A variable that a loop changes: its value at the top of the body, and after the loop."""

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
        """Enough for no earlier iteration to have left the loop."""
        self.carried: list[Carried] = []

    @property
    def is_entered(self) -> Formula:
        return all_of(lt(c.low, c.end) for c in self.counters if c.end is not None)


class Chain(NamedTuple):
    """A list of conditions that shares its tail, so that long functions stay cheap."""

    formula: Formula
    rest: Chain | None
    length: int


def extended(chain: Chain | None, formula: Formula) -> Chain | None:
    return chain if formula is TRUE else Chain(formula, chain, chain.length + 1 if chain else 1)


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
        return self._replace(guards=extended(self.guards, condition))

    def assuming(self, condition: Formula) -> Point:
        return self._replace(assumed=extended(self.assumed, condition))

    def guards_since(self, outer: Point) -> Formula:
        return all_of(newest_first(self.guards, outer.guards))

    def since(self, outer: Point) -> Formula:
        """What holds on the way here from `outer`."""
        ranges = (loop.range for loop in self.loops[len(outer.loops) :])
        return all_of(ranges) & self.guards_since(outer)
