"""Exact sums over loop nests, without running through the iterations."""

from collections.abc import Sequence

from choreo_dialect.algebra.atoms import (
    Minimum,
    ceiling_quotient,
    choice,
    floor_quotient,
    maximum,
    minimum,
    quotient,
)
from choreo_dialect.algebra.formula import FALSE, Formula, Literal, all_of, conjuncts, ge
from choreo_dialect.algebra.poly import ZERO, Atom, Poly, Symbol, product, symbols_of
from choreo_dialect.algebra.prover import proves

from ...passes.analysis.paths import Counter

_MOST_STEPS = 2500


class _NoClosedForm(Exception):
    pass


def total(counters: Sequence[Counter], factors: Sequence[Poly], guard: Formula) -> Poly | None:
    """The sum of the product of `factors` over the iterations that satisfy `guard`."""
    try:
        return _Summation().over(*_telescoped(counters, factors, guard), guard)
    except _NoClosedForm:
        return None


def tightened(counter: Counter, guard: Formula, inner: set[Symbol]) -> tuple[Counter, Formula]:
    """Turn the linear conditions on a counter into its bounds. Also gives the other conditions."""
    symbol, low, end, step = counter
    left: list[Formula] = []
    for part in conjuncts(guard):
        line = part.poly.split(symbol) if isinstance(part, Literal) else None
        slope = line and line[0].constant
        if not (line and slope) or not line[1].symbols.isdisjoint({symbol, *inner}):
            left.append(part)
            continue
        assert isinstance(part, Literal)
        sides = [(slope, line[1]), *([(-slope, -line[1])] if part.is_equation else [])]
        if step != 1 and any(slope > 0 for slope, _ in sides):
            left.append(part)
            continue
        for slope, rest in sides:
            if slope > 0:
                low = maximum(low, ceiling_quotient(-rest, slope))
            else:
                limit = floor_quotient(rest, -slope) + 1
                end = limit if end is None else minimum(end, limit)
    return Counter(symbol, low, end, step), all_of(left)


def _bounds(counter: Counter) -> list[Poly]:
    return [counter.low] if counter.end is None else [counter.low, counter.end]


def _telescoped(
    counters: Sequence[Counter], factors: Sequence[Poly], guard: Formula
) -> tuple[list[Counter], list[Poly]]:
    """Sum out ragged tilings: `min(64, N - 64 * t)` over all tiles is N, whatever N is."""
    counters, factors = list(counters), list(factors)
    for counter in reversed(counters.copy()):
        others = [other for other in counters if other is not counter]
        tied = guard.symbols | symbols_of(bound for other in others for bound in _bounds(other))
        using = [factor for factor in factors if counter.symbol in factor.symbols]
        if counter.end is None or counter.symbol in tied or len(using) > 1:
            continue
        facts = [other.covers(other.symbol.poly) for other in others]
        if using:
            summed = _ragged_sum(counter, using[0], facts)
        else:
            trips = counter.end - counter.low
            summed = trips if counter.step == 1 and proves(facts, ge(trips, 0)) else None
        if summed is not None:
            counters, factors = others, [*(f for f in factors if f not in using), summed]
    return counters, factors


def _ragged_sum(counter: Counter, factor: Poly, facts: list[Formula]) -> Poly | None:
    symbol = counter.symbol
    if not isinstance(factor.atom, Minimum):
        return None
    size, room = sorted(factor.atom.arguments, key=lambda poly: symbol in poly.symbols)
    line = room.split(symbol)
    if line is None or line[0] * counter.step != -size or symbol in symbols_of(line):
        return None
    whole, available = size * counter.trips, room.substitute({symbol: counter.low})
    starts_inside = proves([*facts, counter.covers(symbol.poly)], ge(room, 0))
    if not (starts_inside and proves(facts, ge(available, 0) & ge(size, 0))):
        return None
    return available if proves(facts, ge(whole, available)) else minimum(whole, available)


def _tied_to_first(counters: Sequence[Counter], terms: Sequence[Poly | Formula]) -> set[Symbol]:
    """The counters whose sum cannot be taken apart from that of the first."""
    every = {counter.symbol for counter in counters}
    links = [every & term.symbols for term in terms]
    links += [every & (symbols_of(_bounds(c)) | {c.symbol}) for c in counters]
    tied = {counters[0].symbol}
    while more := [link for link in links if link & tied and link - tied]:
        tied = tied.union(*more)
    return tied


class _Summation:
    def __init__(self) -> None:
        self.steps = 0

    def over(self, counters: Sequence[Counter], factors: Sequence[Poly], guard: Formula) -> Poly:
        self.steps += 1
        if self.steps > _MOST_STEPS:
            raise _NoClosedForm
        if guard is FALSE:
            return ZERO
        if not counters:
            return choice(guard, product(factors), ZERO)
        tied = _tied_to_first(counters, [*factors, *conjuncts(guard)])

        def part(inside: bool) -> tuple[list[Counter], list[Poly], Formula]:
            return (
                [c for c in counters if (c.symbol in tied) == inside],
                [f for f in factors if tied.isdisjoint(f.symbols) != inside],
                all_of(f for f in conjuncts(guard) if tied.isdisjoint(f.symbols) != inside),
            )

        return self._outermost(*part(True)) * self.over(*part(False))

    def _outermost(self, counters: list[Counter], factors: list[Poly], guard: Formula) -> Poly:
        inner = counters[1:]
        first, guard = tightened(counters[0], guard, {counter.symbol for counter in inner})
        if first.end is None:
            raise _NoClosedForm
        if first.trips == 0:
            return ZERO
        if first.symbol not in guard.symbols and (
            series := self._series(first, inner, factors, guard)
        ):
            return series
        low, trips = first.low.constant, first.trips.constant
        if low is None or trips is None:
            raise _NoClosedForm
        # In a narrower range, conditions and the minima of ragged tiles fold away.
        half, result = trips // 2, ZERO
        for skipped, count in ((0, half), (half, trips - half)):
            if count:
                begin = low + skipped * first.step
                last = begin + (count - 1) * first.step
                symbol = Symbol(first.symbol.name, (begin, last))
                values: dict[Atom, Poly] = {
                    first.symbol: symbol.poly if count > 1 else Poly.of(begin)
                }
                narrowed = Counter(symbol, Poly.of(begin), Poly.of(last + 1), first.step)
                result += self.over(
                    [*([narrowed] if count > 1 else []), *(_substituted(c, values) for c in inner)],
                    [factor.substitute(values) for factor in factors],
                    guard.substitute(values),
                )
        return result

    def _series(
        self, first: Counter, inner: list[Counter], factors: list[Poly], guard: Formula
    ) -> Poly | None:
        """The sum, if each iteration of `first` adds an amount that is linear in it."""
        if any(first.symbol in a.symbols and a.operands() for f in factors for a in f.atoms()):
            return None
        try:
            line = self.over(inner, factors, guard).split(first.symbol)
        except _NoClosedForm:
            return None
        if line is None or first.symbol in symbols_of(line):
            return None
        slope, rest = line
        return quotient(first.trips * slope * (first.low + first.last), 2) + first.trips * rest


def _substituted(counter: Counter, values: dict[Atom, Poly]) -> Counter:
    return counter._replace(
        low=counter.low.substitute(values), end=counter.end and counter.end.substitute(values)
    )
