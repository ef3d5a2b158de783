from math import prod

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import MOST_THREADS, Level
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import erase, find, is_defined_in, walk

from ..analysis.cache import flow_of
from ..analysis.cost import guessed_trips
from ..analysis.flow import Flow
from ..analysis.future_pools import futures_of
from ..analysis.loop_dependence import is_computation, only_touches_memory
from ..base import FunctionPass
from ..context import tuning
from .axes import absorb_region, guard_rest
from .coalescing import best_for_lanes
from .loop_nests import counter_of, independent_loops, iterations, turn_into_axis
from .plain import cooperates, free_regions, is_known_before, plain_kernels
from .teams import is_transfer


class GpuCollapseLoops(FunctionPass):
    """Turn the independent loops that make up a region's body into axes of the region.

    An independent loop is interchanged with a dependent loop around it, as a product's column loop
    is with its depth loop. Nested regions whose instances share nothing merge into one thread
    region. A block region also becomes one if it holds only loops, or has too few blocks to fill a
    GPU.
    """

    name = "choreo-gpu-collapse-loops"
    needs = ("map-levels",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        builder = Builder(function)
        for region in free_regions(function):
            _yield_as_guard(region, builder)
        for _ in Level:  # Loops and levels may alternate.
            for kernel in plain_kernels(function):
                self._merge_levels(function, kernel, builder, diagnostics)
            blocks = [op for op in plain_kernels(function) if _may_get_more_blocks(op)]
            if not self._collapse(function, blocks, builder, diagnostics):
                break
        self._collapse(function, free_regions(function), builder, diagnostics)

    def _merge_levels(
        self,
        function: ops.FuncOp,
        kernel: ops.ParallelOp,
        builder: Builder,
        diagnostics: Diagnostics,
    ) -> None:
        *others, inner = kernel.block.ops or (None,)
        if not isinstance(inner, ops.ParallelOp) or cooperates(kernel) or kernel.min_blocks:
            return
        has_tiles = any(map(is_transfer, walk(kernel)))
        if (has_tiles and not _has_few_blocks(kernel)) or not all(
            isinstance(op, ops.PureOp) for op in others
        ):
            return
        *inner_others, threads = inner.block.ops or (None,)
        if inner.at_level is not Level.THREAD and not (
            isinstance(threads, ops.ParallelOp)
            and all(isinstance(op, ops.PureOp) for op in inner_others)
        ):
            return
        flow = flow_of(function)
        regions = find(kernel, ops.ParallelOp)[1:]
        counts = [flow.polys(region.counts) for region in regions]
        if all(is_known_before(flow, kernel, *each) for each in counts):
            self.remark(diagnostics, inner, "its levels share nothing, and are mapped as one")
            for region, each in zip(regions, counts, strict=True):
                region.operands = Materializer(builder.before(kernel)).values(each)
                absorb_region(kernel, region)

    def _collapse(
        self,
        function: ops.FuncOp,
        regions: list[ops.ParallelOp],
        builder: Builder,
        diagnostics: Diagnostics,
    ) -> bool:
        regions = [op for op in regions if isinstance(op.block.last_op, ops.ForOp)]
        if not regions:
            return False
        flow = flow_of(function)
        plans = [(region, loops) for region in regions if (loops := _collapsible(flow, region))]
        for region, loops in plans:
            self.remark(diagnostics, loops[0], "its iterations are instances of the region")
            for loop in loops:
                turn_into_axis(loop, counter_of(flow, loop).trips, region, builder)
            if len(find(region, ops.ParallelOp)) == 1:
                region.level = Level.THREAD.word
        return bool(plans)


def _yield_as_guard(region: ops.ParallelOp, builder: Builder) -> None:
    """Turn a leading `if (c) yield;` into `if (!c)` around the rest."""
    first = next((op for op in region.block.ops if not isinstance(op, ops.PureOp)), None)
    if isinstance(first, ops.IfOp) and [type(op) for op in walk(first)[1:]] == [ops.YieldOp]:
        is_then = bool(first.then.block.ops)
        builder.after(first)
        guard_rest(builder.negate(first.condition) if is_then else first.condition, builder)
        erase(first)


def _has_few_blocks(kernel: ops.ParallelOp) -> bool:
    counts = [ops.constant_of(count) for count in kernel.counts]
    is_few = None not in counts and prod(filter(None, counts)) <= tuning().few_blocks
    return kernel.at_level is Level.BLOCK and is_few


def _may_get_more_blocks(kernel: ops.ParallelOp) -> bool:
    is_only_loops = all(map(is_computation, walk(kernel)[1:]))
    return _has_few_blocks(kernel) or (kernel.at_level is Level.BLOCK and is_only_loops)


def _collapsible(flow: Flow, region: ops.ParallelOp) -> list[ops.ForOp]:
    *others, top = region.block.ops
    assert isinstance(top, ops.ForOp)
    if not all(isinstance(op, ops.PureOp) for op in others):
        return []

    def is_self_contained(op: Operation) -> bool:
        if isinstance(op, ops.DmaOp | ops.WaitOp):
            return all(is_defined_in(future, top) for future in futures_of(op))
        kinds = ops.FutureOp | ops.ParallelOp | ops.OnceOp | ops.BarrierOp
        return only_touches_memory(op) or isinstance(op, kinds)

    loops = independent_loops(flow, top, region, allowed=is_self_contained)
    if region.at_level is Level.BLOCK:
        work = (op for op in walk(top) if op not in loops)
        is_heavy = any(is_transfer(op) or isinstance(op, ops.ParallelOp | ops.ForOp) for op in work)
        return loops if is_heavy or iterations(flow, loops).interval[1] > MOST_THREADS else []
    if level_at(region) is not None and any(map(is_transfer, walk(top))):
        return []
    counters = [*flow.loops[region].counters, *(counter_of(flow, loop) for loop in loops)]
    lanes = best_for_lanes(flow, region, counters)
    return [
        loop
        for loop in loops
        if not loop.unroll
        and (
            guessed_trips(flow, loop) >= tuning().fewest_spread_trips
            or counter_of(flow, loop) == lanes
            or loop is not loops[-1]
        )
    ]
