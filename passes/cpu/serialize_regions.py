from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import ONE, Poly, symbols_of
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.base import flag
from choreo_dialect.traversal import (
    ancestors,
    enclosing,
    erase,
    find,
    inline_before,
    is_defined_in,
    move_before,
    move_to_end,
    walk,
)
from choreo_dialect.types import INDEX

from ..analysis.cache import flow_of
from ..analysis.cost import Cost, guess
from ..analysis.flow import Flow
from ..analysis.loop_dependence import is_computation, only_touches_memory
from ..analysis.strides import WIDEST_PIXEL, elements, stride_along
from ..base import FunctionPass
from ..context import tuning
from .cores import fill_the_cores


class Axis(NamedTuple):
    variable: BlockArgument
    extent: SSAValue


class Plan(NamedTuple):
    """With `strip`, each instance of the last shared axis runs that many original instances."""

    shared: Sequence[Axis]
    serial: Sequence[Axis]
    strip: int = 0


class SerializeRegions(FunctionPass):
    """Leave in each region only the instances that the cores share, and make loops of the rest.

    Directly nested levels count as one, so that one block of eight threads fills eight cores. A
    region that is known to be small becomes loops. The variable that walks contiguous memory goes
    innermost, where it can fill vector lanes.
    """

    name = "choreo-serialize-regions"
    needs = ("lower-fragments", "interleave-teams", "split-barriers")
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        builder = Builder(function)
        for region in reversed(find(function, ops.ParallelOp)):
            _absorb_inner_region(region, builder)
        regions = find(function, ops.ParallelOp)
        if not regions:
            return
        flow = flow_of(function)
        plans: dict[ops.ParallelOp, Plan] = {}
        occupied: set[Operation] = set()
        """Regions inside which no more threads should start."""
        for region in regions:
            axes = list(map(Axis, region.block.args, region.counts))
            channels: list[Axis] = []
            if lanes := _lane_axis(flow, region, axes):
                channels = _channels_of(flow, region, lanes, axes)
                axes = [*(a for a in axes if a is not lanes and a not in channels), lanes]
            plans[region] = Plan([], [*axes, *channels])
            if is_one_instance(region) or enclosing(region, ops.ConcurrentOp):
                continue
            if not occupied.isdisjoint(ancestors(region)):
                continue
            if Cost(flow).most(region) < tuning().least_threaded_work:
                self.remark(
                    diagnostics, region, "a region is too small for threads, and stays serial"
                )
                occupied.add(region)
                continue
            if _fill_the_cores(axes):
                occupied.add(region)
            shared = next((n for n in range(1, len(axes)) if _fill_the_cores(axes[:n])), len(axes))
            strip = _strip_for(region) if lanes and shared == len(axes) else 0
            plans[region] = Plan(axes[:shared], [*axes[shared:], *channels], strip)
        for region, plan in reversed(plans.items()):
            _rebuild(region, plan, builder.before(region))


def is_one_instance(region: ops.ParallelOp) -> bool:
    return all(ops.constant_of(count) == 1 for count in region.counts)


def _fill_the_cores(axes: Sequence[Axis]) -> bool:
    return fill_the_cores([axis.extent for axis in axes])


def _absorb_inner_region(region: ops.ParallelOp, builder: Builder) -> None:
    *others, inner = region.block.ops or (None,)
    if not isinstance(inner, ops.ParallelOp) or not all(isinstance(o, ops.PureOp) for o in others):
        return
    for op in others:
        assert isinstance(op, ops.PureOp)
        if op.is_speculatable and not any(is_defined_in(value, region) for value in op.operands):
            move_before(op, region)
    if any(is_defined_in(count, region) for count in inner.counts):
        return
    region.operands = [*region.counts, *inner.counts]
    for variable in inner.block.args:
        variable.replace_all_uses_with(region.block.insert_arg(INDEX, len(region.block.args)))
    inline_before(inner.block, inner)
    erase(inner)


def _lane_axis(flow: Flow, region: ops.ParallelOp, axes: Sequence[Axis]) -> Axis | None:
    """The axis whose neighbouring instances touch the most neighbouring elements, if any do."""
    inside = flow.structure.inside(region)
    if not all(is_computation(op) or isinstance(op, ops.YieldOp | ops.CheckOp) for op in inside):
        return None
    accesses = elements(region)
    deepest = max((len(flow.points[op].loops) for op in accesses), default=0)
    hot = [op for op in accesses if len(flow.points[op].loops) == deepest]
    bounds = symbols_of(flow.poly(bound) for op in find(region, ops.ForOp) for bound in op.operands)
    best, most = None, (0, 0)
    for axis, counter in zip(axes, flow.loops[region].counters, strict=True):
        strides = [stride_along(flow, op, counter, region) for op in hot]
        near = sum(stride in range(1, WIDEST_PIXEL + 1) for stride in strides)
        in_step = counter.symbol not in bounds and guess(counter.trips) >= tuning().fewest_lanes
        if in_step and near and (strides.count(ONE), near) >= most:
            best, most = axis, (strides.count(ONE), near)
    return best


def _channels_of(
    flow: Flow, region: ops.ParallelOp, lanes: Axis, axes: Sequence[Axis]
) -> list[Axis]:
    """A short last axis that is interleaved with `lanes` in memory, like a pixel's channels."""
    count, counter = (
        ops.constant_of(axes[-1].extent),
        flow.loops[region].counters[axes.index(lanes)],
    )
    strides = (stride_along(flow, op, counter, region) for op in find(region, ops.StoreOp))
    is_pixel = axes[-1] is not lanes and count and count > 1 and Poly.of(int(count)) in strides
    return [axes[-1]] if is_pixel else []


def _strip_for(region: ops.ParallelOp) -> int:
    """The strip length: shorter if the instances have long loops, as each does more work."""
    trips = (loop.constant_trips for loop in find(region, ops.ForOp))
    is_light = all(count and count < tuning().fewest_lanes for count in trips)
    return tuning().light_strip if is_light else tuning().strip


def _rebuild(region: ops.ParallelOp, plan: Plan, builder: Builder) -> None:
    independent = flag(suits_lanes(walk(region)[1:]))

    def enter_loop(count: SSAValue) -> SSAValue:
        loop = builder.loop(builder.index(0), count)
        loop.independent = independent
        builder.at_end(loop.block)
        return loop.variable

    if plan.shared:
        counts, strip = [axis.extent for axis in plan.shared], builder.index(plan.strip)
        if plan.strip:
            counts[-1] = builder.binary("cdiv", counts[-1], strip)
        new = builder.add(
            ops.ParallelOp, counts, bodies=[[INDEX] * len(counts)], level=region.level
        )
        builder.at_end(new.block)
        values = list[SSAValue](new.block.args)
        if plan.strip:
            first = builder.binary("mul", values[-1], strip)
            lane = enter_loop(_strip_width(plan.shared[-1].extent, first, plan.strip, builder))
            values[-1] = builder.binary("add", first, lane)
        for axis, value in zip(plan.shared, values, strict=True):
            axis.variable.replace_all_uses_with(value)
    for variable, extent in plan.serial:
        variable.replace_all_uses_with(enter_loop(extent))
    move_instance(region, bool(plan.serial or plan.strip), builder)


def _strip_width(extent: SSAValue, first: SSAValue, strip: int, builder: Builder) -> SSAValue:
    known = ops.constant_of(extent)
    if known is not None and (known <= strip or known % strip == 0):
        return builder.index(min(int(known), strip))
    return builder.binary("min", builder.binary("sub", extent, first), builder.index(strip))


def suits_lanes(inside: Sequence[Operation]) -> bool:
    """Whether all that the instances share is memory, on which they do not race."""
    return all(only_touches_memory(op) or isinstance(op, ops.ExitOp) for op in inside)


def move_instance(region: ops.ParallelOp, into_loop: bool, builder: Builder) -> None:
    """Replace `region` by its body, put at the end of the builder's block."""
    yields = [op for op in find(region, ops.YieldOp) if op.target is region and into_loop]
    if any(enclosing(op, (*ops.LOOPS, ops.ParallelOp)) is not region for op in yields):
        # Only a region can be left from inside a loop.
        builder.at_end(builder.add(ops.ParallelOp, [builder.index(1)], bodies=[[INDEX]]).block)
        yields = []
    for op in list(region.block.ops):
        move_to_end(op, builder.block)
    for op in yields:
        builder.before(op).add(ops.ContinueOp)
        erase(op)
    erase(region)
