"""Which block of a kernel takes which tile, and when: bands, persistent blocks and clusters."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import UNIT
from choreo_dialect.traversal import move_to_end
from choreo_dialect.types import INDEX

from ..analysis.flow import Flow
from ..common.teams import product_of


class Axes(NamedTuple):
    """Positions among a kernel's variables. Tiles in one column load an operand alike."""

    down: int
    across: int | None


class Order(NamedTuple):
    """`band` counts rows of tiles, and `persistent` the blocks of a multiprocessor; 0 is none."""

    band: int = 0
    persistent: int = 0
    cluster: int = 1


def axes_of(flow: Flow, kernel: ops.ParallelOp, loads: Sequence[ops.DmaOp]) -> Axes | None:
    """A step down changes the fewest loaded elements. A step across changes only other loads."""
    changed = {
        axis: {op for op in loads if counter.symbol in flow.layout(op.source).symbols}
        for axis, counter in enumerate(flow.loops[kernel].counters)
        if counter.trips != 1
    }

    def elements(axis: int) -> int:
        return sum(flow.layout(op.destination).count.offset for op in changed[axis])

    shared = [axis for axis in changed if len(changed[axis]) < len(loads)]
    if not shared:
        return None
    down = min(shared, key=elements)
    others = (a for a in shared if changed[down] and changed[a] and not changed[a] & changed[down])
    return Axes(down, next(others, None))


def reorder(
    kernel: ops.ParallelOp, teams: Sequence[ops.TeamOp], axes: Axes | None, order: Order
) -> list[Block]:
    """Replace the kernel's variables by a block's rank in its cluster, and the cluster's number.

    For persistent blocks, only the teams may use the old ones. Gives each team's code for a tile.
    """
    builder, old = Builder.around(kernel), list(kernel.block.args)
    tiles = _Tiles(builder, list(kernel.counts), axes or Axes(0, None), order)
    workers, binary = tiles.count, builder.binary
    if order.persistent:
        processors = builder.value(ops.ProcessorsOp, (), INDEX)
        room = binary("mul", processors, builder.index(order.persistent))
        room = binary("max", binary("div", room, tiles.cluster), builder.index(1))
        workers = binary("min", tiles.count, room)
    worker = kernel.block.insert_arg(INDEX, len(old))
    rank, kernel.operands = builder.index(0), [workers]
    worker.name_hint = "worker"
    if order.cluster > 1:
        rank, kernel.operands = kernel.block.insert_arg(INDEX, len(old)), [tiles.cluster, workers]
        rank.name_hint, kernel.cluster = "rank", Number.of(order.cluster)
    rounds = binary("cdiv", tiles.count, binary("max", workers, builder.index(1)))
    bodies: list[Block] = []
    for scope in teams if order.persistent else [kernel]:
        body, number = list(scope.block.ops), worker
        builder.at_start(scope.block)
        if order.persistent:
            loop = builder.loop(builder.index(0), rounds)
            loop.variable.name_hint, loop.unroll = "round", Number.of(1)
            done = builder.at_end(loop.block).binary("mul", loop.variable, workers)
            number = binary("add", done, worker)
            exists = builder.branch(builder.compare("lt", number, tiles.count)).then.block
            for op in body:
                move_to_end(op, exists)
            # What one tile has left in shared memory, the next overwrites.
            builder.at_end(exists).add(ops.BarrierOp, per=Level.BLOCK.word, implied=UNIT)
            builder.at_start(exists)
            bodies.append(exists)
        for variable, value in zip(old, tiles.place(number, rank), strict=True):
            variable.replace_uses_with_if(value, lambda use, s=scope: s.is_ancestor(use.operation))
    for variable in old:
        kernel.block.erase_arg(variable)
    return bodies


class _Tiles:
    """A cluster takes neighbours in one column, which count as one tile here."""

    def __init__(self, builder: Builder, counts: list[SSAValue], axes: Axes, order: Order) -> None:
        self.builder, self.axes, self.band = builder, axes, -(-order.band // order.cluster)
        self.cluster, self.limits = builder.index(1), counts
        zero = builder.index(0)
        self.counts = [builder.binary("max", count, zero) for count in counts]
        if order.cluster > 1:
            rows, size = self.counts[axes.down], builder.index(order.cluster)
            divides = builder.compare("eq", builder.binary("rem", rows, size), zero)
            self.cluster = builder.choose(divides, size, self.cluster)
            self.counts[axes.down] = builder.binary("div", rows, self.cluster)
        self.count = product_of(builder, self.counts)

    def place(self, number: SSAValue, rank: SSAValue) -> list[SSAValue]:
        """The kernel's old variables for a tile. Down runs fastest."""
        binary, index, (down, across) = self.builder.binary, self.builder.index, self.axes
        found: dict[int, SSAValue] = {}
        others = [axis for axis in range(len(self.counts)) if axis != down]
        rows = self.counts[down]
        if self.band and across is not None:
            others.remove(across)
            columns, band = self.counts[across], index(self.band)
            number, within = self._divide(number, binary("mul", rows, columns), others)
            bands, within = self._divide(within, binary("mul", band, columns))
            top = binary("mul", bands, band)
            height = binary("max", binary("min", binary("sub", rows, top), band), index(1))
            found[across], row = self._divide(within, height)
            row = binary("add", top, row)
        else:
            number, row = self._divide(number, rows, others)
        found[down] = binary("add", binary("mul", row, self.cluster), rank)
        for n, axis in enumerate(others, 1):
            number, found[axis] = self._divide(number, self.counts[axis], others[n:])
        return [self._held(found[axis], limit) for axis, limit in enumerate(self.limits)]

    def _divide(
        self, number: SSAValue, divisor: SSAValue, slower: Sequence[int] | None = None
    ) -> tuple[SSAValue, SSAValue]:
        """The quotient is known to be 0 if it would go to `slower` axes, and there are none."""
        binary = self.builder.binary
        if slower is not None and not slower:
            return self.builder.index(0), number
        return binary("div", number, divisor), binary("rem", number, divisor)

    def _held(self, value: SSAValue, limit: SSAValue) -> SSAValue:
        """Through a variable, or every view would repeat the divisions, in the innermost loop.

        The clamp never applies, but keeps true all that was proved of the kernel's variable.
        """
        builder = self.builder
        last = builder.binary("sub", limit, builder.index(1))
        clamped = builder.binary("min", builder.load(builder.variable(value)), last)
        return builder.binary("max", clamped, builder.index(0))
