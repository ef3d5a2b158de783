from collections.abc import Iterator
from dataclasses import dataclass
from itertools import takewhile
from math import nan
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.attributes import Integers
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import UNIT
from choreo_dialect.traversal import ancestors, enclosing, erase, find, move_to_end, users
from choreo_dialect.types import element_type, is_float, size_in_bytes, spanned

from ..analysis.alias import arguments_may_overlap
from ..analysis.cache import flow_of
from ..analysis.cost import guess, guessed_trips, typical
from ..analysis.flow import Flow
from ..analysis.nests import Axis, axes_of, is_independent, slope
from ..analysis.reductions import may_reorder, reductions_of
from ..analysis.strides import address, elements, innermost_loops, stride_in
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..context import processor, tuning
from ..optimize.hoist_invariants import hoist_invariants
from .cores import enter_strips, note_independence, run_once
from .strips import Strips

_FEWEST_ROWS = 4
_LARGEST_BODY = 400
_NEUTRAL = {"add": -0.0, "sub": 0.0, "min": nan, "max": nan}
"""The terms that leave every value as it is, NaN and the sign of a zero included."""


class Sum(NamedTuple):
    """`store` combines the variable with a term, which is all that a loop does with it."""

    variable: SSAValue
    kind: str
    position: int
    """Which operand the variable is."""
    store: ops.StoreOp


class Run(NamedTuple):
    """Iteration `i` loads element `start + i` of `base`. The row's next run is `onward` further."""

    base: SSAValue
    start: SSAValue
    onward: SSAValue


@dataclass(frozen=True)
class InterleaveSums(FunctionPass):
    """Give each vector lane the float sum of one row, where sums along rows must keep their order.

    A stretch of each row's terms is computed in vectors, into a block. The block is transposed in
    registers, and its columns are added one after another. For a short row that is also quicker
    than folding the lanes of a vector, so there `min`, `max` and sums in any order go the same way.
    """

    name = "choreo-interleave-sums"
    needs = ("serialize-regions",)
    reaches = ops.Stage.LOWERED
    fast_math: bool = False

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = innermost_loops(function)
        sums = {loop: found for loop in loops if (found := _sums_of(loop, self.fast_math))}
        if not sums:
            return
        flow = flow_of(function)
        by_rows: dict[Axis, dict[ops.ForOp, list[Sum]]] = {}
        for loop, found in sums.items():
            is_long = guessed_trips(flow, loop) >= tuning().fewest_interleaved_terms
            if is_long and (rows := _rows_around(flow, loop)):
                by_rows.setdefault(rows, {})[loop] = found
        nests = {rows.op for rows in by_rows}
        chosen = {r: loops for r, loops in by_rows.items() if nests.isdisjoint(ancestors(r.op))}
        for rows in chosen:
            note_independence(flow, rows.op)
        strips = Strips(function)
        for rows, loops in chosen.items():
            for loop in loops:
                self.remark(diagnostics, loop, "each lane reduces one row, in order")
            _interleave(flow, rows, loops, strips)
        if chosen:
            strips.finish()
            canonicalize(function)
            hoist_invariants(function)  # a row's other reductions get their variables back


def _sums_of(loop: ops.ForOp, fast_math: bool) -> list[Sum]:
    """All its float reductions, if one must keep its order or the loop is short."""
    floats = [each for each in reductions_of(loop) if is_float(element_type(each.variable))]
    is_short = 0 < (loop.constant_trips or 0) <= 2 * tuning().interleaved_terms
    is_ordered = not fast_math and any(
        kind == "add" and not may_reorder(loop, variable) for variable, kind in floats
    )
    if not (is_short or is_ordered) or loop.step != 1 or arguments_may_overlap(loop):
        return []
    found: list[Sum] = []
    for variable, _ in floats:
        own = (op for op in users(variable) if loop in ancestors(op))
        store = next(op for op in own if isinstance(op, ops.StoreOp))
        update = store.value.owner
        assert isinstance(update, ops.BinaryOp)
        loads = [
            isinstance(op := v.owner, ops.LoadOp) and op.view is variable for v in update.operands
        ]
        found.append(Sum(variable, update.kind.data, loads.index(True), store))
    return found if all(enclosing(each.store, ops.ForOp) is loop for each in found) else []


def _path_below(outer: Operation, loop: ops.ForOp) -> list[Operation]:
    return list(takewhile(lambda op: op is not outer, (loop, *ancestors(loop))))


def _rows_around(flow: Flow, loop: ops.ForOp) -> Axis | None:
    """The nearest axis whose iterations are independent, and all run `loop` alike."""
    for outer in ancestors(loop):
        if not isinstance(outer, ops.ForOp | ops.ParallelOp):
            continue
        if len(flow.structure.inside(outer)) > _LARGEST_BODY or not _runs_alike(flow, loop, outer):
            return None
        long = [axis for axis in axes_of(flow, outer) if guess(axis.count) >= _FEWEST_ROWS]
        if long and is_independent(flow, outer):
            return None if _holds_regions(flow, outer) else long[0]
    return None


def _runs_alike(flow: Flow, loop: ops.ForOp, outer: Operation) -> bool:
    """Whether each iteration of `outer` takes the same path to `loop` and through it."""
    path = [op for op in _path_below(outer, loop) if not isinstance(op, ops.ScopeOp)]
    if not all(isinstance(op, ops.ForOp | ops.IfOp) and not op.results for op in path):
        return False
    return not flow.varies(flow.polys([value for op in path for value in op.operands]), outer)


def _loops_past_rows(flow: Flow, rows: Axis) -> Iterator[ops.ForOp]:
    """Those that take longer steps through memory than the rows do, and so belong outside them."""
    for loop in find(rows.op, ops.ForOp):
        if (
            loop is not rows.op
            and len(find(loop, ops.ForOp)) > 1
            and _runs_alike(flow, loop, rows.op)
        ):
            for op in elements(loop):
                own, across = stride_in(flow, op, loop), slope(flow, address(flow, op), rows)
                if own and across and typical(own) > typical(across) > 0:
                    yield loop


def _holds_regions(flow: Flow, op: Operation) -> bool:
    return any(isinstance(inner, ops.ParallelOp) for inner in flow.structure.inside(op))


def _runs(flow: Flow, loop: ops.ForOp, rows: Axis, height: int) -> Iterator[Run]:
    """What `loop` reads of global memory, made into values before it."""
    builder, (along,) = Builder.around(loop), axes_of(flow, loop)
    outer = next(op for op in ancestors(loop) if isinstance(op, ops.ForOp | ops.ParallelOp))
    repeats = outer if outer is not rows.op and isinstance(outer, ops.ForOp) else None
    starts: set[tuple[SSAValue, Poly]] = set()
    for op in loop.block.ops:
        if not isinstance(op, ops.LoadOp) or spanned(op.view).storage != "global":
            continue
        base, place = flow.layout(op.view).base, address(flow, op)
        start, across = place - along.counter.symbol.poly, slope(flow, place, rows)
        if not across or across == 0 or flow.varies([start], loop) or (base, start) in starts:
            continue
        onward = stride_in(flow, op, repeats) if repeats else across * height
        if onward and not flow.structure.is_inside(base, loop):
            starts.add((base, start))
            yield Run(base, *Materializer(builder).values([start, onward]))


def _interleave(flow: Flow, rows: Axis, loops: dict[ops.ForOp, list[Sum]], strips: Strips) -> None:
    builder, variables = strips.builder, [s.variable for found in loops.values() for s in found]
    height = processor().vector_bytes // max(size_in_bytes(element_type(v)) for v in variables)
    while height >= 2 * (rows.count.constant or height):
        height //= 2
    make = Materializer(builder.before(rows.op))
    low, total = make.value(rows.counter.low), make.value(rows.counter.trips)
    in_step = [*loops, *_loops_past_rows(flow, rows)]
    for op in dict.fromkeys(op for loop in in_step for op in _path_below(rows.op, loop)):
        if isinstance(op, ops.ForOp):
            op.operands = make.values(flow.polys(op.operands))
            strips.keep_in_step(op)
        elif isinstance(op, ops.IfOp):
            op.operands = [make.condition(flow.formula(op.condition))]

    runs = {loop: list(_runs(flow, loop, rows, height)) for loop in loops}
    body = list(rows.op.block.ops)
    run_once(rows, builder)
    builder.at_end(rows.op.block)
    strip = enter_strips(flow, builder, rows.op, total, 1, builder.index(height))
    each = builder.loop(builder.index(0), strip.size)
    each.variable.name_hint = "row"
    row = builder.at_end(each.block).binary("add", strip.first, each.variable)
    rows.variable.replace_all_uses_with(builder.binary("add", low, row))
    for op in body:
        move_to_end(op, each.block)
    for loop, found in loops.items():
        blocks = _Blocks(loop, each, height, strips)
        for run in runs[loop]:
            blocks.prefetch(run)
        blocks.add_up(found)
    strips.all_rows(each)


class _Blocks:
    """Rewrites one loop of sums, inside the loop `rows` over a strip of at most `height` rows."""

    def __init__(self, loop: ops.ForOp, rows: ops.ForOp, height: int, strips: Strips) -> None:
        self.loop, self.rows, self.height, self.builder = loop, rows, height, strips.builder
        builder, trips = self.builder, loop.constant_trips
        width = -(-tuning().interleaved_terms // height) * height
        width = min(trips or width, width)
        self.pitch = -(-width // height) * height
        self.is_full = rows.constant_trips == height and bool(trips) and width == self.pitch

        self.stretches = builder.before(loop).loop(loop.low, loop.high, width)
        strips.keep_in_step(self.stretches)
        first = self.stretches.variable
        first.name_hint, self.count = "stretch", builder.index(width)
        builder.at_end(self.stretches.block)
        if not trips or trips % width:
            self.count = builder.binary("min", self.count, builder.binary("sub", loop.high, first))
        self.terms = builder.loop(builder.index(0), self.count)
        self.terms.independent, self.terms.variable.name_hint = loop.independent, "term"
        position = builder.at_end(self.terms.block).binary("add", first, self.terms.variable)
        loop.variable.replace_all_uses_with(position)
        for op in list(loop.block.ops):
            move_to_end(op, self.terms.block)
        erase(loop)

    def prefetch(self, run: Run) -> None:
        """Hardware prefetch falls behind when so many rows take turns."""
        builder, (low, high) = self.builder.before(self.terms), self.stretches.operands
        binary, first, one = builder.binary, self.stretches.variable, builder.index(1)
        length = binary("sub", high, low)
        reach = builder.index(tuning().prefetched_bytes // size_in_bytes(element_type(run.base)))
        ahead = binary("min", reach, length)
        is_within = builder.compare("lt", binary("add", first, ahead), high)
        skip = builder.choose(is_within, builder.index(0), binary("sub", run.onward, length))
        here = builder.strided(run.base, binary("add", run.start, first), [one], [one])
        operands = builder.address(here, [builder.index(0)]), builder.index(self.stretches.step)
        builder.add(ops.PrefetchOp, (*operands, binary("add", ahead, skip)))

    def add_up(self, sums: list[Sum]) -> None:
        builder, buffers = self.builder, [self._buffers(each.variable) for each in sums]
        for each, (block, _) in zip(sums, buffers, strict=True):
            self._store_terms(each, block)
        if ops.constant_of(self.count) is None:  # a whole stretch gets a loop of constant length
            width = builder.before(self.terms).index(self.stretches.step)
            branch = builder.branch(builder.compare("eq", self.count, width))
            builder.at_end(branch.then.block).insert(self.terms.clone()).operands[1] = width
            move_to_end(self.terms, branch.otherwise.block)
        for each, (block, totals) in zip(sums, buffers, strict=True):
            self._pad(each, block)
            self._hold(each.variable, totals)
            once = builder.at_end(self.stretches.block).add(
                ops.OnceOp, bodies=[()], per=Level.BLOCK.word
            )
            builder.at_end(once.block)
            half = self.height // 2
            if not self.rows.constant_trips and half >= _FEWEST_ROWS:
                few = builder.compare("le", self.rows.high, builder.index(half))
                branch = builder.branch(few)
                builder.at_end(branch.then.block)
                self._add_columns(block, totals, each, half)
                builder.at_end(branch.otherwise.block)
            self._add_columns(block, totals, each, self.height)

    def _buffers(self, variable: SSAValue) -> tuple[SSAValue, SSAValue]:
        """Idle lanes add zeros."""
        builder, type = self.builder.before(self.rows, like=self.terms), element_type(variable)
        height, pitch = builder.index(self.height), builder.index(self.pitch)
        block, totals = (builder.alloc(type, s, "local") for s in ([height, pitch], [height]))
        block.name_hint, totals.name_hint = "terms", variable.name_hint
        for buffer in () if self.is_full else (block, totals):
            builder.add(ops.FillOp, (buffer, builder.constant(0, type)))
        return block, totals

    def _store_terms(self, each: Sum, block: SSAValue) -> None:
        builder, place = self.builder, [self.rows.variable, self.terms.variable]
        if each.store.parent is not self.terms.block:  # an iteration may skip the addition
            builder.at_start(self.terms.block).store(block, place, self._neutral(each))
        update = each.store.value.owner
        assert isinstance(update, Operation)
        builder.before(each.store).store(block, place, update.operands[1 - each.position])
        old = update.operands[each.position].owner
        for op in (each.store, update, old):
            assert isinstance(op, Operation)
            erase(op)

    def _neutral(self, each: Sum) -> SSAValue:
        return self.builder.constant(_NEUTRAL[each.kind], element_type(each.variable))

    def _pad(self, each: Sum, block: SSAValue) -> None:
        """Make the last square of a stretch whole."""
        if (ops.constant_of(self.count) or 1) % self.height == 0:
            return
        builder = self.builder.before(self.terms)
        side, last = builder.index(self.height), builder.binary("sub", self.count, builder.index(1))
        first = builder.binary("mul", builder.binary("div", last, side), side)
        lanes = builder.loop(builder.index(0), side)
        term = builder.at_end(lanes.block).binary("add", first, lanes.variable)
        builder.store(block, [self.rows.variable, term], self._neutral(each))

    def _hold(self, variable: SSAValue, totals: SSAValue) -> None:
        """Keep the variable in its lane for as long as nothing else uses it."""
        builder, row, span = self.builder, [self.rows.variable], self.stretches
        busy = {outer for op in (variable.owner, *users(variable)) for outer in _around(op)}
        while isinstance(outer := span.parent_op(), ops.ForOp) and outer not in busy:
            span = outer
        builder.before(span).store(totals, row, builder.load(variable))
        builder.after(span).store(variable, (), builder.load(totals, row))

    def _add_columns(self, block: SSAValue, totals: SSAValue, each: Sum, height: int) -> None:
        builder, zero, one = self.builder, self.builder.index(0), self.builder.index(1)
        side = builder.index(height)
        squares = builder.loop(zero, self.count, height)
        builder.at_end(squares.block)
        square = builder.strided(
            block, squares.variable, [side, side], [builder.index(self.pitch), one]
        )
        turned = builder.alloc(element_type(block), [side, side], "local")
        turned.name_hint = "turned"
        builder.dma(square, turned, permutation=Integers((1, 0)))
        columns = builder.loop(zero, side)
        lanes = builder.at_end(columns.block).loop(zero, side)
        lanes.independent, lanes.variable.name_hint = UNIT, "lane"
        total = builder.at_end(lanes.block).load(totals, [lanes.variable])
        term = builder.load(turned, [columns.variable, lanes.variable])
        pair = (term, total) if each.position else (total, term)
        builder.store(totals, [lanes.variable], builder.binary(each.kind, *pair))


def _around(op: object) -> list[Operation]:
    return list(ancestors(op)) if isinstance(op, Operation) else []
