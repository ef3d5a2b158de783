"""The axes of a contraction: the loops around its update, each counting from 0 by 1."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Minimum, Quotient, Remainder, quotient, remainder
from choreo_dialect.algebra.formula import eq, ge
from choreo_dialect.algebra.poly import ONE, ZERO, Atom, Poly, Symbol, product
from choreo_dialect.layout import Polys
from choreo_dialect.materialize import huge_symbols, source_of

from ...analysis.paths import Counter
from .nest import Declined, Nest

_TYPICAL_SIZE = Poly.of(1 << 12)


class Axis(NamedTuple):
    """`value` is its index in terms of the program's counter.

    If `unit` is given, a range of the axis is a range of that counter, so many times as long.
    """

    symbol: Symbol
    extent: Poly
    loop: Operation
    counter: Symbol
    value: Poly
    unit: Poly | None

    @property
    def variable(self) -> BlockArgument:
        """That of the counter."""
        return next(each for each in self.loop.regions[0].block.args if each is self.counter.origin)


def coefficient(poly: Poly, axis: Axis) -> Poly:
    parts = poly.split(axis.symbol)
    assert parts is not None
    return parts[0]


def at_origin(poly: Poly, axes: Iterable[Axis]) -> Poly:
    return poly.replace({axis.symbol: ZERO for axis in axes})


def greatest(poly: Poly, axes: Iterable[Axis]) -> Poly | None:
    """The maximum of a linear form over the axes, if its coefficients have known signs."""
    corner: dict[Atom, Poly] = {}
    for axis in axes:
        low, high = coefficient(poly, axis).interval
        if low < 0 < high:
            return None
        corner[axis.symbol] = axis.extent - 1 if high > 0 else ZERO
    return poly.replace(corner)


def used_by(polys: Iterable[Poly], axes: Iterable[Axis]) -> list[Axis]:
    symbols = {symbol for poly in polys for symbol in poly.symbols}
    return [axis for axis in axes if axis.symbol in symbols]


def volume(axes: Iterable[Axis]) -> Poly:
    return product(axis.extent for axis in axes)


def magnitude(poly: Poly) -> int:
    """For ordering strides."""
    return abs(poly.substitute(dict.fromkeys(poly.symbols, _TYPICAL_SIZE)).offset)


def outermost_first(axes: Iterable[Axis], offset: Poly) -> list[Axis]:
    return sorted(axes, key=lambda axis: -magnitude(coefficient(offset, axis)))


class Space:
    def __init__(self, nest: Nest, op: Operation) -> None:
        self.nest = nest
        self.axes: list[Axis] = []
        self.bounds: dict[Poly, Operation] = {}
        """For each loop whose end varies: what is not negative while it runs."""
        self._steps: list[dict[Atom, Poly]] = [{}]
        for loop in nest.loops(op):
            for counter in loop.counters:
                self._add(counter, loop.op)

    def _add(self, counter: Counter, loop: Operation) -> None:
        assert counter.end is not None
        if isinstance(least := counter.end.atom, Minimum) and not self.is_fixed(counter.end):
            fixed, varying = sorted(least.arguments, key=self.is_fixed, reverse=True)
            self.bounds[varying - 1 - counter.symbol.poly] = loop
            counter = counter._replace(end=fixed)
        elif isinstance(loop, ops.ForOp) and (longest := self._longest(counter.end)) is not None:
            self.bounds[counter.end - 1 - counter.symbol.poly] = loop
            counter = counter._replace(end=longest)
        symbol, low, end, step = counter
        assert end is not None
        if not (self.is_fixed(low) and self.is_fixed(end)):
            raise Declined(f"the range of `{symbol}` varies")
        is_count = step == 1 and (isinstance(loop, ops.ParallelOp) or self.is_at_least(end, low))
        extent = end - low if is_count else counter.trips
        if extent == 1:
            self._steps[0][symbol] = low
        elif low == 0 and step == 1:
            self.axes.append(Axis(symbol, extent, loop, symbol, symbol.poly, ONE))
        else:
            own = _counter(symbol.name, extent)
            self._steps[0][symbol] = low + own.poly * step
            self.axes.append(Axis(own, extent, loop, symbol, counter.done, None))

    def _longest(self, end: Poly) -> Poly | None:
        """The greatest value of an end that moves with the outer loops, as in a triangle."""
        if self.is_fixed(end):
            return None
        try:
            return greatest(self.linear(end), self.axes)
        except Declined:
            return None

    def is_fixed(self, poly: Poly) -> bool:
        """Whether it can be computed before the nest."""
        is_known = all(map(source_of, poly.symbols)) and not huge_symbols(poly)
        return is_known and not self.nest.flow.varies([poly], self.nest.root)

    def is_at_least(self, poly: Poly, least: Poly | int) -> bool:
        return self.nest.flow.proves(self.nest.root, ge(poly, least))

    def rewritten(self, poly: Poly) -> Poly:
        """In terms of the axes, instead of the program's counters."""
        for step in self._steps:
            poly = poly.substitute(step)
        return poly

    def linear(self, poly: Poly) -> Poly:
        poly = self.rewritten(poly)
        symbols = {axis.symbol for axis in self.axes}
        for monomial in poly.terms:
            others = [atom for atom in monomial if atom not in symbols]
            if len(monomial) > len(others) + 1 or not all(self.is_fixed(a.poly) for a in others):
                raise Declined("an index or a condition is not linear in the loop variables")
        return poly

    def unflatten(self, polys: Sequence[Poly]) -> None:
        """Make two axes of each that the program takes apart with `/` and `%`."""
        while divisions := [d for poly in polys for d in self._divisions(self.rewritten(poly))]:
            axis, divisor = max(divisions, key=lambda division: magnitude(division[1]))
            symbol, extent, loop, counter, value, unit = axis
            divides = eq(remainder(extent, divisor), 0) & ge(divisor, 1)
            if not self.nest.flow.proves(self.nest.root, divides):
                raise Declined(f"`{symbol}` is divided by what may not divide its bound")
            parts = quotient(extent, divisor)
            high, low = _counter(symbol.name, parts), _counter(symbol.name, divisor)
            meanings = {
                quotient(symbol.poly, divisor).atom: high.poly,
                remainder(symbol.poly, divisor).atom: low.poly,
                symbol: high.poly * divisor + low.poly,
            }
            self._steps.append({atom: poly for atom, poly in meanings.items() if atom})
            place = self.axes.index(axis)
            self.axes[place : place + 1] = [
                Axis(high, parts, loop, counter, quotient(value, divisor), unit and unit * divisor),
                Axis(low, divisor, loop, counter, remainder(value, divisor), None),
            ]

    def _divisions(self, poly: Poly) -> list[tuple[Axis, Poly]]:
        found: list[tuple[Axis, Poly]] = []
        for atom in poly.atoms():
            if isinstance(atom, Quotient | Remainder) and self.is_fixed(atom.arguments[1]):
                dividend, divisor = atom.arguments
                found += [(axis, divisor) for axis in self.axes if axis.symbol is dividend.atom]
                found += self._divisions(dividend)
        return found

    def tells_apart(self, coordinates: Polys, axes: Sequence[Axis]) -> bool:
        """Whether different indices give different coordinates: each axis is a digit of one."""
        unsettled = set(axes)
        for coordinate in coordinates:
            digits, reach = outermost_first(used_by([coordinate], axes), coordinate), ZERO
            for axis in reversed(digits):
                weight = coefficient(coordinate, axis)
                weight = -weight if weight.interval[1] < 0 else weight
                if not self.is_at_least(weight, reach + 1) and (reach == 0 or weight != reach + 1):
                    break
                reach += weight * (axis.extent - 1)
            else:
                unsettled.difference_update(digits)
        return not unsettled

    def spans(self, coordinates: Polys, axes: Sequence[Axis], sizes: Polys, exactly: bool) -> bool:
        """Whether the axes stay inside a buffer; or `exactly` reach its ends, and have its size."""
        test: Callable[[Poly], bool] = (
            (lambda slack: slack == 0) if exactly else lambda slack: self.is_at_least(slack, 0)
        )
        ends: dict[Atom, Poly] = {axis.symbol: axis.extent - 1 for axis in axes}
        for coordinate, size in zip(coordinates, sizes, strict=True):
            if any(coefficient(coordinate, axis).interval[0] < 0 for axis in axes):
                return False
            if not (
                test(at_origin(coordinate, axes)) and test(size - 1 - coordinate.replace(ends))
            ):
                return False
        return not exactly or volume(axes) == product(sizes)


def _counter(name: str, extent: Poly) -> Symbol:
    return Symbol(name, (0, max(extent.interval[1] - 1, 0)))
