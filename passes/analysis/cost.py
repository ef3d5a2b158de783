"""A rough estimate of the work in a region, to tell whether threads would pay."""

from __future__ import annotations

from collections.abc import Iterable
from math import inf, prod

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import maximum, quotient
from choreo_dialect.algebra.extremes import trend
from choreo_dialect.algebra.formula import TRUE
from choreo_dialect.algebra.poly import ONE, ZERO, Poly, product
from choreo_dialect.builder import Builder
from choreo_dialect.effects import Access, Executor, accesses, executor
from choreo_dialect.materialize import Materializer, source_of
from choreo_dialect.traversal import blocks
from choreo_dialect.types import F64

from ..context import tuning
from .flow import Flow

_GUESSED_TRIPS = 64
_WIDEST_TELLING_RANGE = 1 << 20
_PRODUCTS_PER_OPERATION = 8
_WEIGHTS: dict[type[Operation], int] = {
    ops.MathOp: 10,
    ops.AtomicOp: 20,
    ops.LoadOp: 1,
    ops.StoreOp: 1,
}


class Cost:
    def __init__(self, flow: Flow) -> None:
        self.flow = flow

    def _is_hidden(self, region: Operation) -> bool:
        inside = self.flow.structure.inside(region)
        is_opaque = any(isinstance(op, ops.CallOp | ops.LoopOp) for op in inside)
        return is_opaque or not tuning().trusts_work_estimates

    def most(self, region: Operation) -> float:
        """An upper limit on the estimate."""
        return inf if self._is_hidden(region) else self._work(region, region).interval[1]

    def emit(self, region: Operation, builder: Builder) -> SSAValue:
        """Emit the operation count as an f64, which cannot overflow; -1 if it is unknown."""
        if self._is_hidden(region):
            return builder.constant(-1, F64)
        make, total = Materializer(builder), builder.constant(0, F64)
        for monomial, coefficient in self._work(region, region).sorted_terms():
            term = builder.constant(min(max(coefficient, -1e300), 1e300), F64)
            for atom in monomial:
                term = builder.binary("mul", term, builder.cast(make.value(atom.poly), F64))
            total = term if ops.constant_of(total) == 0 else builder.binary("add", total, term)
        return total

    def _known_outside(self, count: Poly, region: Operation) -> Poly:
        for each in (count, self._as_one_strip(count)):
            if not self.flow.varies([each], region) and all(map(source_of, each.symbols)):
                return each
        # A range this wide comes from the limits of an `int`, and says nothing.
        likely = guess(count)
        return Poly.of(int(likely) if likely < _WIDEST_TELLING_RANGE else _GUESSED_TRIPS)

    def _as_one_strip(self, count: Poly) -> Poly:
        """`count` for a single strip. The total work does not depend on how strips are cut."""
        for symbol in count.symbols:
            if (value := source_of(symbol)) and isinstance(share := value.owner, ops.ShareOp):
                count = count.substitute({symbol: maximum(self.flow.poly(share.count), ONE)})
        for symbol in count.symbols & self.flow.counters.keys():
            if trend(count, symbol, lambda goal: goal is TRUE) == -1:
                count = count.substitute({symbol: self.flow.counters[symbol].low})
        return count

    def _work_in(self, block: Block, region: Operation) -> Poly:
        counted = (op for op in block.ops if not isinstance(op, ops.PureOp) or type(op) in _WEIGHTS)
        return sum((self._work(op, region) for op in counted), ZERO)

    def _work(self, op: Operation, region: Operation) -> Poly:
        if isinstance(op, ops.MmaOp):
            return Poly.of(prod(op.shape) // _PRODUCTS_PER_OPERATION)
        if isinstance(op, ops.ContractOp):
            extents = (self._known_outside(n, region) for n in self.flow.polys(op.extents))
            return quotient(product(extents), _PRODUCTS_PER_OPERATION)
        if (
            executor(op) is not Executor.THREAD
            and accesses(op)
            and not isinstance(op, ops.FillOutsideOp)
        ):
            sizes = self.flow.layout(accesses(op)[-1].view).sizes
            return product(self._known_outside(size, region) for size in sizes) * 2 + 4
        work = Poly.of(_WEIGHTS.get(type(op), 0))
        branches = (self._work_in(block, region) for block in blocks(op))
        work += max(branches, key=lambda each: each.interval[1], default=ZERO)
        if len(work.terms) > 16:
            work = Poly(dict(sorted(work.terms.items(), key=lambda term: -len(term[0]))[:16]))
        for counter in loop.counters if (loop := self.flow.loops.get(op)) else ():
            assert counter.end is not None
            work *= self._known_outside(quotient(counter.end - counter.low, counter.step), region)
        return work


def guess(count: Poly) -> float:
    """A likely value, for choices that only affect speed."""
    most = count.interval[1]
    return max(most, 1) if most < 1 << 24 or count.constant is not None else _GUESSED_TRIPS


def typical(poly: Poly) -> float:
    """The value of `poly` with each atom replaced by its `guess`."""
    return sum(c * prod(guess(atom.poly) for atom in atoms) for atoms, c in poly.terms.items())


def guessed_trips(flow: Flow, loop: ops.ForOp) -> float:
    return guess(flow.loops[loop].counters[0].trips)


def visits_per_element(
    flow: Flow, buffer: SSAValue, made: Iterable[Access], since: Operation
) -> float:
    """About how often the accesses touch each element, in one pass through `since`'s block."""
    outer = flow.points[since].loops
    elements = prod(map(guess, flow.layout(buffer).sizes))
    visits = 0.0
    for access in made:
        counters = (
            c for loop in flow.points[access.op].loops if loop not in outer for c in loop.counters
        )
        times = prod(_GUESSED_TRIPS if c.end is None else guess(c.trips) for c in counters)
        visits += times * (
            1 if access.indices is not None else prod(map(guess, flow.layout(access.view).sizes))
        )
    return visits / elements
