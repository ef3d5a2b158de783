from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Atom, Poly
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.layout import dense_strides
from choreo_dialect.levels import WARP, Level
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.parallel import hand_over_launch, level_at
from choreo_dialect.provenance import view_name
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import enclosing, erase, find, move_to_end, walk
from choreo_dialect.types import BOOL, element_type

from ..analysis.cache import flow_of
from ..analysis.loop_dependence import is_computation
from ..analysis.paths import Counter
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..context import tuning
from ..legalize.split_barriers import Splitter
from .axes import add_axis, guard_rest
from .plain import free_regions, only_if, redirect
from .teams import new_region, regions_at
from .tilings import Staged, Tiling, tiling_for

_UNROLLED_STEPS = 8


@dataclass(frozen=True)
class GpuTileThreads(FunctionPass):
    """Cut an outermost thread region into tiles, and move their data through shared memory.

    That is done for a transpose, for a product whose operands many instances read, for a loop that
    must run along each row in order, and for long loops in too few threads to hide their latency.
    Where only the arguments tell whether it pays, the region stays as a second version.
    """

    name = "choreo-gpu-tile-threads"
    needs = ("map-levels",)
    reaches = ops.Stage.LOWERED
    fast_math: bool = False

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        regions = [
            op
            for op in free_regions(function)
            if level_at(op) is None and all(map(is_computation, walk(op)[1:]))
        ]
        plans = [(op, tiling_for(flow_of(function), op, self.fast_math)) for op in regions]
        for region, tiling in plans:
            if tiling:
                shape = " x ".join(map(str, tiling.sizes.values()))
                names = ", ".join(dict.fromkeys(view_name(each.base) for each in tiling.staged))
                message = f"cut into tiles of {shape} that take {names} through shared memory"
                self.remark(diagnostics, region, f"{message}, {tiling.reason}")
                _Tiler(region, tiling).run()
        if any(tiling for _, tiling in plans):
            canonicalize(function)


class _Tiler:
    def __init__(self, region: ops.ParallelOp, tiling: Tiling) -> None:
        self.region, self.tiling = region, tiling
        self.builder = Builder.around(region)
        self.firsts: dict[Counter, SSAValue] = {}
        """Each counter's first value in the tile."""
        self.extents: dict[Counter, SSAValue] = {}
        """How many of its values in the tile exist."""
        self.positions: dict[Counter, SSAValue] = {}

    def run(self) -> None:
        tiling, builder = self.tiling, self.builder
        only_if(tiling.pays, self.region, builder)
        block, threads = self._split_axes()
        strips = {loop: self._split_loop(loop, threads) for loop in tiling.loops}
        buffers = [self._redirect(staged, threads) for staged in tiling.staged]
        Splitter(threads).run()
        for phase in regions_at(block, Level.BLOCK):
            if not (tiling.may_overrun and enclosing(phase, ops.ForOp) in strips.values()):
                self._skip_overhang(phase)
        for staged, buffer in zip(tiling.staged, buffers, strict=True):
            body = strips[staged.loop].block if staged.loop else block.block
            work = [op for op in body.ops if find(op, ops.ParallelOp)]
            if any(isinstance(op, ops.LoadOp) for op in staged.accesses):
                builder.before(work[0], like=staged.accesses[0]).dma(*self._sides(staged, buffer))
            if any(isinstance(op, ops.StoreOp) for op in staged.accesses):
                builder.after(work[-1])
                in_memory, in_buffer = self._sides(staged, buffer)
                builder.dma(in_buffer, in_memory)

    def _split_axes(self) -> tuple[ops.ParallelOp, ops.ParallelOp]:
        """A block for each tile, and in it a thread for each instance."""
        region, builder, sizes = self.region, self.builder, self.tiling.sizes
        block = new_region(builder.before(region), Level.BLOCK, [])
        hand_over_launch(region, block)
        if not self.tiling.may_overrun:  # A product's register tiles will decide.
            block.threads = Number.of(max(tuning().usual_threads, WARP))
        threads = new_region(builder.at_end(block.block), Level.THREAD, [])
        axes = zip(self.tiling.axes, region.block.args, region.counts, strict=True)
        for counter, variable, count in axes:
            size = builder.index(sizes.get(counter, 1))
            tile = add_axis(block, builder.before(block).binary("cdiv", count, size), variable)
            value = self.firsts[counter] = builder.before(threads).binary("mul", tile, size)
            if counter in sizes:
                self.extents[counter] = self._extent(count, value, size)
                self.positions[counter] = add_axis(threads, size, variable)
                value = builder.at_end(threads.block).binary("add", value, self.positions[counter])
            variable.replace_all_uses_with(value)
        for op in list(region.block.ops):
            move_to_end(op, threads.block)
        erase(region)
        return block, threads

    def _extent(self, end: SSAValue, first: SSAValue, size: SSAValue) -> SSAValue:
        total, each = ops.constant_of(end), ops.constant_of(size)
        if total is not None and each and total % each == 0:
            return size
        return self.builder.binary("min", self.builder.binary("sub", end, first), size)

    def _split_loop(self, loop: ops.ForOp, threads: ops.ParallelOp) -> ops.ForOp:
        """Returns the loop over the strips. Its barrier will move it out of the region."""
        builder, counter, depth = self.builder, self.tiling.loops[loop], self.tiling.depth
        trips = Materializer(builder.before(threads)).value(counter.trips)
        strips = builder.before(loop).loop(builder.index(0), trips, depth)
        strips.variable.name_hint = "strip"
        builder.at_end(strips.block).add(ops.BarrierOp, per=Level.BLOCK.word, implied=UNIT)
        self.extents[counter] = self._extent(trips, strips.variable, builder.index(depth))
        steps = builder.loop(builder.index(0), self.extents[counter])
        steps.variable.name_hint, steps.unroll = loop.variable.name_hint, Number.of(_UNROLLED_STEPS)
        self.firsts[counter], self.positions[counter] = strips.variable, steps.variable
        step = builder.at_end(steps.block).binary("add", strips.variable, steps.variable)
        loop.variable.replace_all_uses_with(builder.binary("add", loop.low, step))
        for op in list(loop.block.ops):
            move_to_end(op, steps.block)
        erase(loop)
        return strips

    def _shape(self, staged: Staged) -> list[SSAValue]:
        sizes, depth = self.tiling.sizes, self.tiling.depth
        return [self.builder.index(sizes.get(counter, depth)) for counter in staged.strides]

    def _redirect(self, staged: Staged, threads: ops.ParallelOp) -> SSAValue:
        builder = self.builder.before(threads, like=staged.accesses[0])
        buffer = builder.alloc(element_type(staged.base), self._shape(staged), "shared")
        buffer.name_hint = f"{staged.base.name_hint or 'the'}_tile"
        indices = [self.positions[counter] for counter in staged.strides]
        for op in staged.accesses:
            redirect(op, buffer, *indices)
        return buffer

    def _skip_overhang(self, phase: ops.ParallelOp) -> None:
        builder = self.builder.at_start(phase.block)
        exists = builder.constant(1, BOOL)
        for counter, variable, size in zip(
            self.tiling.sizes, phase.block.args, phase.counts, strict=True
        ):
            if self.extents[counter] is not size:
                inside = builder.compare("lt", variable, self.extents[counter])
                exists = builder.binary("and", exists, inside)
        guard_rest(exists, builder)

    def _sides(self, staged: Staged, buffer: SSAValue) -> tuple[SSAValue, SSAValue]:
        """The elements of the tile that exist, in global memory and in its buffer."""
        builder, meaning, make = self.builder, Symbolic(), Materializer(self.builder)
        counters = (*self.tiling.axes, *([self.tiling.loops[staged.loop]] if staged.loop else ()))
        corner: dict[Atom, Poly] = {
            c.symbol: c.low + meaning.poly(self.firsts[c]) for c in counters
        }
        extents = [self.extents[counter] for counter in staged.strides]
        start, strides = make.value(staged.address.substitute(corner)), staged.strides.values()
        pitches = make.values(dense_strides(meaning.polys(self._shape(staged))))
        return (
            builder.strided(staged.base, start, extents, make.values(strides)),
            builder.strided(buffer, builder.index(0), extents, pitches),
        )
