"""The middle iterations of a loop, in which its clamps and border tests all go one way."""

from __future__ import annotations

from itertools import product

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.extremes import Holds, trend
from choreo_dialect.algebra.formula import (
    FALSE,
    TRUE,
    Formula,
    Junction,
    Literal,
    all_of,
    any_of,
    ge,
    gt,
    lt,
)
from choreo_dialect.algebra.poly import Atom, Poly, Symbol, symbols_of
from choreo_dialect.materialize import HUGE, source_of
from choreo_dialect.symbolic import Extent
from choreo_dialect.traversal import blocks, find, users
from choreo_dialect.types import BOOL, is_integer

from .flow import Flow
from .iteration_ranges import narrowed
from .strides import elements, is_variable

# Samples of unknown sizes. They only choose which way a test is expected to go.
_LOOP_EXTENT, _OTHER_EXTENT, _SMALL = 1 << 12, 1 << 16, 1


class Interior:
    """From `low` to `end`, if `invariants` hold, each op in `outcomes` goes as that says.

    For a comparison, a branch or a check, the outcome is its condition. For `min`, `max` and `abs`
    it is whether the first operand is the result, and for a remainder it is the quotient.
    """

    def __init__(self, flow: Flow, loop: ops.ForOp) -> None:
        self.flow, self.loop = flow, loop
        counter = flow.loops[loop].counters[0]
        assert counter.end is not None
        self.symbol, self.low, self.end = counter.symbol, counter.low, counter.end
        self.invariants: dict[Formula, None] = {}
        self.outcomes: dict[Operation, int] = {}
        self._values: dict[Atom, Poly] = {}
        """What the atoms of decided ops, and the loads of variables, come to."""
        self._samples = list(self._sample_points())
        self._visit(loop.block, {})

    # Sampling

    def _sample_points(self) -> list[dict[Atom, Poly]]:
        """This loop and those around it, each a quarter and three quarters of the way through."""
        flow = self.flow
        outer = [c for loop in flow.points[self.loop].loops for c in loop.counters if c.end]
        counters = [*outer, flow.loops[self.loop].counters[0]]
        nested = (flow.loops[op].counters[0] for op in find(self.loop, ops.ForOp)[1:])
        sizes: dict[Atom, Poly] = {}
        for group, size in ((nested, _SMALL), (counters, _LOOP_EXTENT)):
            bounds = symbols_of(counter.trips for counter in group) - flow.counters.keys()
            is_long = size == _LOOP_EXTENT
            own = (s for s in bounds if is_long or s not in counters[-1].trips.symbols)
            sizes = dict.fromkeys(own, Poly.of(size)) | sizes
        points: list[dict[Atom, Poly]] = []
        for around, own in product((1, 3), repeat=2):
            point = dict(sizes)
            for counter in counters:
                quarters = own if counter is counters[-1] else around
                low, trips = self._at(counter.low, point), self._at(counter.trips, point)
                point[counter.symbol] = Poly.of(low + trips * quarters // 4 * counter.step)
            points.append(point)
        return points

    def _at(self, poly: Poly, point: dict[Atom, Poly]) -> int:
        for symbol in poly.symbols - point.keys():
            if counter := self.flow.counters.get(symbol):
                point[symbol] = Poly.of(self._at(counter.low.substitute(self._values), point))
            else:
                point[symbol] = Poly.of(
                    _OTHER_EXTENT if isinstance(symbol.origin, Extent) else _SMALL
                )
        return poly.substitute(point).offset

    def _usual(self, formula: Formula) -> bool:
        return all(
            formula.holds(lambda poly, p=point: self._at(poly, p)) for point in self._samples
        )

    # Narrowing

    def _require(self, *polys: Poly) -> bool:
        """Narrow the interior to where none of the values is negative, if that is most of it."""
        low, end, assumed = self.low, self.end, list[Formula]()

        def assume(formula: Formula) -> bool:
            holds = formula is TRUE or (self._is_invariant(formula) and self._usual(formula))
            assumed.extend([formula] * holds)
            return holds

        for poly in polys:
            least = self._least(poly, assume)
            if least is None or not self._is_invariant(least, self.symbol):
                return False
            if max(map(abs, least.interval)) > 2 * HUGE or not self._usual(test := ge(least, 0)):
                return False
            if self.symbol not in test.symbols:
                assumed.append(test)
                continue
            if (bounds := narrowed(low, end, test, self.symbol, assume)) is None:
                return False
            low, end = bounds
        self.low, self.end = low, end
        self.invariants |= dict.fromkeys(each for each in assumed if each is not TRUE)
        return True

    def _least(self, poly: Poly, assume: Holds) -> Poly | None:
        """Its least value over the loops inside this one."""
        while inner := [s for s in poly.symbols & self.flow.counters.keys() if self._is_nested(s)]:
            counter = self.flow.counters[max(inner, key=self.flow.structure.definition)]
            direction = trend(poly, counter.symbol, assume)
            if direction is None or counter.end is None:
                return None
            extreme = counter.low if direction >= 0 else counter.end - 1
            poly = poly.substitute({counter.symbol: extreme.substitute(self._values)})
        return poly

    def _is_nested(self, symbol: Symbol) -> bool:
        return symbol is not self.symbol and self.flow.structure.is_inside(symbol, self.loop)

    def _is_invariant(self, item: Poly | Formula, *others: Symbol) -> bool:
        is_inside = self.flow.structure.is_inside
        symbols = item.symbols.difference(others)
        return all(source_of(symbol) and not is_inside(symbol, self.loop) for symbol in symbols)

    def _decide(self, formula: Formula, also_invariant: bool = False) -> Formula:
        """What is left of a condition in the interior."""
        if isinstance(formula, Junction):
            join = all_of if formula.is_conjunction else any_of
            return join([self._decide(part, also_invariant) for part in formula.parts])
        assert isinstance(formula, Literal)
        poly, symbols = formula.poly, formula.symbols
        if self.symbol not in symbols and not (
            also_invariant and symbols & self.flow.counters.keys()
        ):
            return formula
        if self._require(poly - int(formula.is_equation)):
            return FALSE if formula.is_equation else TRUE
        return FALSE if self._require(-poly - 1) else formula

    # The walk

    def _poly(self, value: SSAValue) -> Poly:
        return self.flow.poly(value).substitute(self._values)

    def _holds(self, formula: Formula, also_invariant: bool = False) -> bool | None:
        left = self._decide(formula.substitute(self._values), also_invariant)
        return True if left is TRUE else False if left is FALSE else None

    def _define(self, value: SSAValue, known: Poly | None) -> None:
        """`value` comes to `known`, if the flow has an atom for it alone."""
        atom = self.flow.poly(value).atom if known is not None else None
        operands = value.owner.operands if isinstance(value.owner, Operation) else ()
        if (
            atom
            and known is not None
            and not any(is_integer(o.type) and atom in self.flow.poly(o).atoms() for o in operands)
        ):
            self._values[atom] = known

    def _visit(self, block: Block, variables: dict[SSAValue, Poly]) -> None:
        """`variables` has what the integer variables are known to hold."""
        for op in block.ops:
            if op.regions:
                self._visit_regions(op, variables)
            elif isinstance(op, ops.StoreOp) and _is_tracked(op):
                variables[op.view] = self._poly(op.value)
            elif isinstance(op, ops.LoadOp) and op.view in variables:
                self._define(op.result, variables[op.view])
            elif isinstance(op, ops.CheckOp):
                if self._holds(self.flow.formula(op.condition), also_invariant=True):
                    self.outcomes[op] = True
            elif op.results and all(
                is_integer(value.type) for value in (*op.operands, *op.results)
            ):
                self._visit_value(op)

    def _visit_regions(self, op: Operation, variables: dict[SSAValue, Poly]) -> None:
        if isinstance(op, ops.IfOp):
            guards_memory = not all(map(is_variable, elements(op)))
            taken = self._holds(self.flow.formula(op.condition), guards_memory)
            if taken is not None:
                self.outcomes[op] = taken
                self._visit(blocks(op)[not taken], variables)
                if op.result and is_integer(op.result.type):
                    self._define(op.result, self._poly(op.outcomes[not taken]))
                return
        for store in find(op, ops.StoreOp):
            variables.pop(store.view, None)
        for block in blocks(op):
            self._visit(block, dict(variables))

    def _visit_value(self, op: Operation) -> None:
        (result,), polys = op.results, [self._poly(value) for value in op.operands]
        kind = op.kind.data if isinstance(op, ops.BinaryOp | ops.MathOp) else ""
        if isinstance(op, ops.ChooseOp):
            if (taken := self._holds(self.flow.formula(op.condition))) is not None:
                self._define(result, polys[2 - taken])
        elif not any(self.symbol in poly.symbols for poly in polys):
            return
        elif isinstance(op, ops.CompareOp):
            if (holds := self._holds(self.flow.formula(result))) is not None:
                self.outcomes[op] = holds
        elif kind in ("min", "max", "abs") and result.type != BOOL:
            first, second = polys[0], polys[-1] if kind != "abs" else -polys[0]
            lead = second - first if kind == "min" else first - second
            if (is_first := self._require(lead)) or (kind != "abs" and self._require(-lead)):
                self.outcomes[op] = is_first
                self._define(result, first if is_first else second)
        elif kind == "rem":
            self._visit_wrap(op, *polys)

    def _visit_wrap(self, op: Operation, dividend: Poly, divisor: Poly) -> None:
        """As in `(x + W - 1) % W`."""
        for turns in (0, 1):
            rest = dividend - divisor * turns
            if self._usual(gt(divisor, 0) & ge(rest, 0) & lt(rest, divisor)) and self._require(
                rest, divisor - 1 - rest
            ):
                self.outcomes[op] = turns
                self._define(op.results[0], rest)


def _is_tracked(store: ops.StoreOp) -> bool:
    """Whether it is to an integer variable that nothing but loads and stores can reach."""
    is_private = all(isinstance(op, ops.LoadOp | ops.StoreOp) for op in users(store.view))
    return is_variable(store) and is_integer(store.value.type) and is_private
