"""Summing rows in order: their terms go into a block, whose columns are then added."""

from math import nan
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Integers
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import UNIT
from choreo_dialect.traversal import ancestors, erase, move_to_end, users
from choreo_dialect.types import element_type, size_in_bytes

from ..context import tuning
from .strips import Strips

FEWEST_ROWS = 4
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


class SumBlocks:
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
            if not self.rows.constant_trips and half >= FEWEST_ROWS:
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
