"""Symbolic values together with the path to each op: the facts that the prover works from."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from math import inf

from xdsl.ir import Block, Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import (
    FALSE,
    TRUE,
    Formula,
    Junction,
    Literal,
    all_of,
    any_of,
    conjuncts,
    eq,
    ge,
    le,
    ne,
)
from choreo_dialect.algebra.poly import (
    ZERO,
    Atom,
    Interval,
    Poly,
    Role,
    Symbol,
    by_order,
    symbols_of,
)
from choreo_dialect.algebra.prover import impossible, proves
from choreo_dialect.layout import Layout
from choreo_dialect.materialize import source_of
from choreo_dialect.ops.transfers import GEOMETRY_FIELDS
from choreo_dialect.symbolic import Extent, Symbolic
from choreo_dialect.traversal import blocks
from choreo_dialect.types import is_integer, is_spanned, spanned

from .future_pools import Pool
from .paths import Counter, Loop, Point, newest_first
from .structure import Structure

# A proof uses only this many of the nearest conditions, so time is linear in function length.
_NEAREST_GUARDS = 32
_NEAREST_ALTERNATIVES = 6
_NEAREST_ASSUMPTIONS = 200
_MOST_ASSUMPTIONS = 16
_MOST_TRIED_ITERATIONS = 66


def _with_few_cases(guards: Iterable[Formula]) -> Iterator[Formula]:
    """Keep only the nearest disjunctions: each `!=` or `||` may double the work of a proof."""
    left = _NEAREST_ALTERNATIVES
    for part in (part for guard in guards for part in conjuncts(guard)):
        is_alternative = isinstance(part, Junction) and part is not FALSE
        left -= is_alternative
        if left >= 0 or not is_alternative:
            yield part


class Flow(Symbolic):
    """Symbolic values and path conditions for one function. Each load is its own symbol, so every
    polynomial can be turned back into ops.
    """

    def __init__(self, function: ops.FuncOp, structure: Structure | None = None) -> None:
        super().__init__()
        self.structure = structure or Structure(function)
        self.aliases = self.structure.aliases
        self.points: dict[Operation, Point] = {function: Point()}
        self.loops: dict[Operation, Loop] = {}
        self.ends: dict[Block, Point] = {}
        """The point at the end of each block, if control can reach it."""
        self.counters: dict[Symbol, Counter] = {}
        self.asserted: dict[Operation | Block, Formula] = {}
        """What the assertions inside an op or a block guarantee after it."""
        self.passed_loops: dict[Symbol, Formula] = {}
        """Maps a loop's "ended normally" symbol to the condition that one iteration does so."""
        self._common: dict[Pool, dict[tuple[str, int], Poly | str]] = {}
        # Older symbols are chosen first in a witness, and stand first in generated sums.
        for argument in function.block.args:
            if is_spanned(argument.type):
                self.layout(argument)
            elif is_integer(argument.type):
                self.poly(argument)
        self.prepare()
        self.walk(function.block, Point())

    def prepare(self) -> None:
        """A hook for subclasses, called before the walk."""

    # Queries

    def facts(self, point: Point, about: frozenset[Symbol]) -> list[Formula]:
        """What is known at `point`, leaving out checked conditions with no bearing on `about`."""
        facts = [formula for loop in point.loops for formula in (loop.range, loop.survived)]
        facts += _with_few_cases(islice(newest_first(point.guards), _NEAREST_GUARDS))
        if point.assumed is not None:
            about |= symbols_of(f for f in facts if not about.isdisjoint(f.symbols))
            newest = islice(newest_first(point.assumed), _MOST_ASSUMPTIONS)
            about |= symbols_of(f for f in newest if not about.isdisjoint(f.symbols))
            assumed = islice(newest_first(point.assumed), _NEAREST_ASSUMPTIONS)
            relevant = (f for f in assumed if not about.isdisjoint(f.symbols))
            facts += islice(relevant, _MOST_ASSUMPTIONS)
        return facts

    def proves(self, at: Operation | Point, goal: Formula) -> bool:
        if goal is TRUE:
            return True
        point = at if isinstance(at, Point) else self.points[at]
        about = goal.symbols
        if goal is FALSE:  # provable only in unreachable code
            facts = self.facts(point, about)
            return impossible(self.facts(point, symbols_of(facts)))
        return proves(self.facts(point, about), goal)

    def fresh(self, name: str, interval: Interval, role: Role, position: float) -> Symbol:
        symbol = Symbol(name, interval, role)
        self.structure.symbol_positions[symbol] = position
        return symbol

    def any_index(self, size: Poly, position: float) -> Poly:
        """A new counter for the elements of a dimension."""
        if size == 1:
            return ZERO
        symbol = self.fresh("element", (0, max(size.interval[1] - 1, 0)), Role.COUNTER, position)
        self.counters[symbol] = Counter(symbol, ZERO, size)
        return symbol.poly

    def twins(self, symbols: Iterable[Symbol]) -> dict[Atom, Poly]:
        """Fresh copies of `symbols`, for their values in another thread or iteration."""
        return {symbol: symbol.twin().poly for symbol in sorted(symbols, key=by_order)}

    def unknown_after(self, op: Operation) -> Formula:
        """A condition that the analysis cannot follow."""
        position = self.structure.after(op) - 0.25
        return ge(self.fresh("an earlier exit", (0, 1), Role.UNKNOWN, position).poly, 1)

    # The walk

    def walk(self, block: Block, point: Point) -> Formula:
        """Record each op's point, and return the condition for reaching the end of the block."""
        start = point
        self.asserted.pop(block, None)
        for op in block.ops:
            self.points[op] = point
            kind = type(op)
            if op.regions:
                falls = self._enter(op, point)
                self._note_assertion(block, self.asserted.get(op, TRUE), point, start)
                if kind is ops.ScopeOp:
                    point = point._replace(assumed=self.ends.get(blocks(op)[0], point).assumed)
                else:
                    point = point.assuming(self.asserted.get(op, TRUE))
                point = point.guarded(falls)
            elif kind is ops.CheckOp:
                assert isinstance(op, ops.CheckOp)
                condition = TRUE if op.is_warning else self.formula(op.condition)
                if op.code.data == "assertion":
                    self._note_assertion(block, condition, point, start)
                point = point.assuming(condition)
            elif op.next_op is None and isinstance(op, ops.ExitOp):
                return FALSE
            elif kind is ops.InvalidOp and "exits" in op.properties:
                point = point.guarded(self.unknown_after(op))
            else:
                self.visit(op)
        self.ends[block] = point
        return point.guards_since(start)

    def _note_assertion(self, block: Block, holds: Formula, point: Point, start: Point) -> None:
        if holds is not TRUE:
            known = self.asserted.get(block, TRUE)
            both = known & (~point.guards_since(start) | holds)
            self.asserted[block] = self.bounded_size(both) or known

    def forget(self, program: Sequence[Operation]) -> None:
        super().forget(program)
        for future in (op.result for op in program if type(op) is ops.FutureOp):
            self._common.pop(self.aliases.pools[future], None)

    def visit(self, op: Operation) -> None:
        """A hook, called in program order for each op that does not affect control flow."""

    def _enter(self, op: Operation, point: Point) -> Formula:
        if isinstance(op, ops.BranchOp):
            condition = self.formula(op.condition)
            then, otherwise = self.walk_branches(op, condition, point)
            a, b = (self.asserted.get(block, TRUE) for block in blocks(op))
            if a is not TRUE or b is not TRUE:
                self.asserted[op] = (~condition | a) & (condition | b)
            if then is otherwise is TRUE:
                return TRUE
            if then is TRUE or otherwise is TRUE:
                falls = (otherwise | condition) if then is TRUE else (then | ~condition)
            else:
                falls = (condition & then) | (~condition & otherwise)
            return self.bounded_size(falls) or self.unknown_after(op)
        assert isinstance(op, ops.RegionOp)
        counters = self._counters(op)
        if not counters:
            falls = self.walk(op.block, point)
            self.asserted[op] = self.asserted.get(op.block, TRUE)
            return falls
        loop = self.loops[op] = Loop(op, counters)
        self.counters.update((counter.symbol, counter) for counter in counters)
        falls = self.walk_loop(loop, point._replace(loops=(*point.loops, loop)))
        if op.block in self.asserted:
            parts = conjuncts(self.asserted[op.block])
            invariant = all_of(part for part in parts if not self.varies([part], op))
            self.asserted[op] = ~loop.is_entered | invariant
        exits = self.structure.exits.get(op, ())
        if self.structure.leaves_early(op):
            self._note_exits(loop, falls)
        if isinstance(op, ops.LoopOp) and (falls is TRUE or not exits):
            return FALSE
        if not self.structure.escapes(op):
            return TRUE
        passed = self.unknown_after(op)
        self.passed_loops.update(dict.fromkeys(passed.symbols, falls))
        return passed

    def walk_branches(
        self, op: ops.BranchOp, condition: Formula, point: Point
    ) -> tuple[Formula, Formula]:
        then = self.walk(op.then.block, point.guarded(condition))
        return then, self.walk(op.otherwise.block, point.guarded(~condition))

    def walk_loop(self, loop: Loop, point: Point) -> Formula:
        return self.walk(loop.op.regions[0].block, point)

    def _counters(self, op: ops.RegionOp) -> list[Counter]:
        def symbol(value: Poly) -> Symbol:
            assert isinstance(value.atom, Symbol)
            return value.atom

        match op:
            case ops.ForOp():
                low, end = self.polys(op.operands)
                return [Counter(symbol(self.poly(op.variable)), low, end, op.step)]
            case ops.ForeachOp():
                value, bound = self.components(op.variable)
                return [
                    Counter(symbol(value), self.poly(op.low), bound + self.poly(op.high), op.step)
                ]
            case ops.ParallelOp() | ops.ConcurrentOp():
                pairs = zip(self.polys(op.block.args), self.polys(op.operands), strict=True)
                return [Counter(symbol(variable), ZERO, count) for variable, count in pairs]
            case ops.ApplyOp():
                pairs = zip(self.polys(op.block.args), map(Poly.of, op.shape), strict=True)
                return [Counter(symbol(variable), ZERO, extent) for variable, extent in pairs]
            case ops.DistributeOp():
                end = self.poly(op.count) + 1
                return [Counter(symbol(v), ZERO, end) for v in self.polys(op.block.args)]
            case ops.LoopOp():
                position = self.structure.position[op] + 0.5
                return [
                    Counter(self.fresh("iteration", (0, inf), Role.COUNTER, position), ZERO, None)
                ]
            case _:
                return []

    def _note_exits(self, loop: Loop, falls: Formula) -> None:
        """Record which iterations run. `falls` is the condition for going on to the next one."""
        symbol, low, _, step = loop.counters[0]

        def at_both_ends(formula: Formula) -> Formula:
            return all_of(formula.substitute({symbol: end}) for end in (low, symbol.poly - step))

        def throughout(formula: Formula) -> Formula:
            """A linear condition that holds in two iterations holds between them."""
            if isinstance(formula, Junction):
                join = all_of if formula.is_conjunction else any_of
                return join(map(throughout, formula.parts))
            assert isinstance(formula, Literal)
            parts = formula.poly.split(symbol)
            return FALSE if parts is None or self.varies(parts, loop.op) else at_both_ends(formula)

        def consequence(formula: Formula) -> Formula:
            if any(self.structure.is_inside(s, loop.op) for s in formula.symbols - {symbol}):
                return TRUE
            poly = next(formula.polys(), ZERO)
            slope, rest = poly.split(symbol) or (ZERO, ZERO)
            counts_up_to_it = step == 1 and slope in (1, -1) and symbol not in rest.symbols
            if counts_up_to_it and formula == ne(poly + 1, 0):  # it cannot step over the value
                return throughout(formula)
            return at_both_ends(formula)

        is_first = eq(symbol.poly, low)
        loop.reached = is_first | all_of(map(throughout, conjuncts(falls)))
        if any(isinstance(exit, ops.ContinueOp) for exit in self.structure.exits[loop.op]):
            return
        loop.survived = is_first | all_of(map(consequence, conjuncts(falls)))
        if loop.reached != loop.survived and list(falls.symbols) == [symbol]:
            for value in (low + done * step for done in range(_MOST_TRIED_ITERATIONS)):
                if (goes_on := falls.substitute({symbol: value})) is FALSE:
                    loop.reached = loop.survived = le(symbol.poly, value)
                if goes_on is not TRUE:
                    break

    def varies(self, items: Iterable[Poly | Formula], op: Operation) -> bool:
        """Whether any of `items` has a symbol that is defined inside `op`."""
        return any(self.structure.is_inside(symbol, op) for symbol in symbols_of(items))

    # The data of futures

    def future_data(self, op: ops.FutureDataOp) -> Layout:
        """The layout of a future's data: the geometry that all its possible destinations share."""
        layout = super().future_data(op)
        pool = self.aliases.pools[op.future]
        if pool not in self._common:
            self._common[pool] = self._common_geometry(pool)
        common = self._common[pool]
        fields: dict[str, list[Poly]] = {
            field: list(polys)
            for field, polys in zip(GEOMETRY_FIELDS, layout.geometry, strict=True)
        }
        for (field, axis), known in common.items():
            fields[field][axis] = fields[known][axis] if isinstance(known, str) else known
        frame, strides, origin, sizes = map(tuple, fields.values())
        return Layout(op.result, ZERO, frame, strides, origin, sizes, None)

    def _common_geometry(self, pool: Pool) -> dict[tuple[str, int], Poly | str]:
        """For a field and a dimension: its value, or another field that it always equals."""
        plain = Symbolic()  # a destination may be defined later than the walk has reached
        own = {read.result for read in pool.reads}
        layouts = [plain.layout(c.destination) for c in pool.copies if c.destination not in own]
        common: dict[tuple[str, int], Poly | str] = {}
        home = self.structure.position[pool.home]
        for axis in range(spanned(pool.reads[0].result).rank if layouts else 0):
            for index, field in reversed(list(enumerate(GEOMETRY_FIELDS))):
                value, *others = {layout.geometry[index][axis] for layout in layouts}
                translation = self._translation(value, home)
                if not others and translation is not None:
                    common[field, axis] = value.substitute(translation)
                elif field == "frame" and all(v.frame[axis] == v.sizes[axis] for v in layouts):
                    common[field, axis] = "sizes"
        return common

    def _translation(self, foreign: Poly, before: int) -> dict[Atom, Poly] | None:
        """Map another evaluator's symbols to ours; None unless all are defined before `before`."""
        values: dict[Atom, Poly] = {}
        for symbol in sorted(foreign.symbols, key=lambda symbol: symbol.order):
            value = source_of(symbol)
            if isinstance(symbol.origin, Extent):
                values[symbol] = self.extent(*symbol.origin)
            elif value and value is symbol.origin and self.structure.definition(value) < before:
                is_plain = is_integer(value.type)
                values[symbol] = self.poly(value) if is_plain else self.components(value)[0]
            else:
                return None
        return values
