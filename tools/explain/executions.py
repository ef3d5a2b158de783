"""Who runs a statement, and how often."""

from collections.abc import Sequence
from math import inf

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Choice
from choreo_dialect.algebra.formula import TRUE, all_of, conjuncts
from choreo_dialect.algebra.poly import Poly, Symbol
from choreo_dialect.levels import LEVEL_NAMES
from choreo_dialect.materialize import source_of
from choreo_dialect.provenance import name_of
from choreo_dialect.traversal import enclosing

from ...passes.analysis.paths import Counter, Loop, Point
from .amounts import Amount
from .lines import line_of
from .sizes import SizedFlow
from .sums import tightened, total


def region_level(loop: Loop) -> str | None:
    return str(loop.op.at_level) if isinstance(loop.op, ops.ParallelOp) else None


def loops_outside(flow: SizedFlow, op: Operation, per: str | None) -> list[Loop]:
    """The loops and regions around `op`, but for the regions inside the level `per`."""
    inside = LEVEL_NAMES[LEVEL_NAMES.index(per) + 1 :] if per else ()
    return [loop for loop in flow.points[op].loops if region_level(loop) not in inside]


def _is_legible(value: Poly) -> bool:
    """A term for each iteration's condition says less than a bound does."""
    return sum(isinstance(atom, Choice) for atom in value.atoms()) <= 2


def variable_name(counter: Counter) -> str:
    value = source_of(counter.symbol)
    return "_" if value is not None and not name_of(value) else counter.symbol.name


class Executions:
    """The iterations and instances that run `op`. Data is taken to satisfy every condition."""

    def __init__(self, flow: SizedFlow, op: Operation) -> None:
        self.flow, self.op = flow, op
        once = enclosing(op, ops.OnceOp)
        self.collective = once and once.per.data
        self.loops = loops_outside(flow, op, self.collective)
        self.counters = [counter for loop in self.loops for counter in loop.counters]
        inner = {
            c.symbol
            for loop in flow.points[op].loops
            if loop not in self.loops
            for c in loop.counters
        }
        # A team runs a collective statement once, whichever threads it has.
        guards = conjuncts(flow.points[op].guards_since(Point()))
        conditions = [each for each in guards if not (each.symbols and each.symbols <= inner)]
        known = [c for c in conditions if flow.is_static(c, op) and inner.isdisjoint(c.symbols)]
        self.guard = all_of(known)
        self.is_certain = len(known) == len(conditions) and all(
            flow.proves(op, loop.reached) for loop in self.loops
        )
        self._summed = [self._summable(loop, c) for loop in self.loops for c in loop.counters]
        self.count = self.sum([], [])

    def bounded(self, counter: Counter) -> Counter:
        """A `while` loop's counter gets an end if its condition gives one."""
        if counter.end is not None:
            return counter
        inner = {c.symbol for c in self.counters[self.counters.index(counter) + 1 :]}
        return tightened(counter, self.guard, inner)[0]

    def _summable(self, loop: Loop, counter: Counter) -> Counter:
        """Where the data decides the number of iterations, a symbol stands for it."""
        counter = self.bounded(counter)
        if counter.end and all(self.flow.is_static(b, self.op) for b in (counter.low, counter.end)):
            return counter
        trips = Symbol(f"trips(line {line_of(loop.op)})", (0, inf))
        return Counter(counter.symbol, Poly.of(0), trips.poly)

    def sum(self, factors: Sequence[Poly], bounds: Sequence[Poly]) -> Amount:
        """The sum of the product of `factors`; failing that, of their upper `bounds`."""
        attempts = [
            (tuple(factors), self.guard),
            (tuple(bounds), self.guard),
            (tuple(bounds), TRUE),
        ]
        for terms, guard in dict.fromkeys(attempts):
            exact = (terms, guard) == attempts[0]
            if not all(self.flow.is_static(term, self.op) for term in terms):
                continue
            value = total(self._summed, terms, guard)
            if value is not None and (guard is TRUE or _is_legible(value)):
                return Amount(value, (exact and self.is_certain) or value == 0)
        return Amount(None)

    def variables(self) -> str:
        """As in `p in 6, t in 1..N`."""

        def described(c: Counter) -> str:
            start = "" if c.low == 0 else f"{c.low}.."
            return f"{variable_name(c)} in {start}{c.end}" + (
                f" step {c.step}" if c.step != 1 else ""
            )

        return ", ".join(map(described, self._summed))

    def runner(self) -> str:
        if self.collective:
            return f"collective, once per {self.collective}"
        levels = [level for level in map(region_level, self.loops) if level]
        return f"per {levels[-1]}" if levels else "outside parallel regions"
