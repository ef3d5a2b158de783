from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import prod

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import UNIT, Builder, flag
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import (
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

from .analysis.cost import Cost
from .analysis.flow import Flow
from .base import FunctionPass
from .split_barriers import SplitBarriers

ENOUGH_INSTANCES = 128
"""With this many to share out, inner levels need not help to fill the cores."""
LEAST_WORK = 20_000
"""Scalar operations below which starting threads costs more than it saves."""


class MapThreads(FunctionPass):
    """Map regions onto CPU threads: `choreo.distribute` over collapsed levels, and plain loops.

    Directly nested levels count as one, so that one block of eight threads fills eight cores.
    A region that is known to be small stays serial.
    """

    name = "choreo-map-threads"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        SplitBarriers().run(function, diagnostics)
        builder = Builder(function)
        for region in reversed(find(function, ops.ParallelOp)):
            _absorb_inner_region(region, builder)
        regions = find(function, ops.ParallelOp)
        if not regions:
            return
        cost = Cost(Flow(function))
        work: dict[ops.ParallelOp, SSAValue | None] = {}
        for region in regions:
            outer = enclosing(region, ops.ParallelOp)
            work[region] = None
            if outer and (
                (work[outer] is None and _instances(outer.counts) != 1)
                or _instances(outer.counts) >= ENOUGH_INSTANCES
            ):
                continue
            estimate = cost.emit(region, builder.before(region))
            if _instances(region.counts) == 1:
                continue
            if (
                0
                <= (known if (known := ops.constant_of(estimate)) is not None else -1)
                < LEAST_WORK
            ):
                self.remark(
                    diagnostics, region, "this region is too small for threads, and stays serial"
                )
            else:
                work[region] = estimate
        for region in regions:
            shares_inside = any(work[inner] for inner in find(region, ops.ParallelOp)[1:])
            _lower(region, work[region], shares_inside, builder.before(region))


def _instances(counts: Sequence[SSAValue]) -> float:
    """The product of the counts, or 0 unless all are constant."""
    return prod(ops.constant_of(count) or 0 for count in counts)


def _absorb_inner_region(region: ops.ParallelOp, builder: Builder) -> None:
    inner = region.block.last_op
    others = list(region.block.ops)[:-1]
    if not isinstance(inner, ops.ParallelOp) or not all(
        isinstance(op, ops.PureOp) for op in others
    ):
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


def _lower(
    region: ops.ParallelOp, work: SSAValue | None, shares_inside: bool, builder: Builder
) -> None:
    axes = list(zip(region.block.args, region.counts, strict=True))
    inside = walk(region)[1:]
    yields = [op for op in inside if isinstance(op, ops.YieldOp) and op.target is region]
    leaves_loops = any(enclosing(op, (*ops.LOOPS, ops.ParallelOp)) is not region for op in yields)
    loop: ops.ForOp | None = None
    if work is not None:
        shared = next(
            (n for n in range(1, len(axes)) if _instances(region.counts[:n]) >= ENOUGH_INSTANCES),
            len(axes),
        )
        is_flat = not any(isinstance(op, (*ops.LOOPS, ops.ParallelOp)) for op in inside)
        loop = _distribute(
            axes[:shared], work, shares_inside, is_flat and shared == len(axes), builder
        )
        axes = axes[shared:]
    for variable, count in axes:
        loop = _enter_loop(builder.index(0), count, builder)
        variable.replace_all_uses_with(loop.variable)
    assert loop is not None
    if leaves_loops:  # only a region can be left from inside a loop
        builder.at_end(builder.add(ops.ParallelOp, [builder.index(1)], bodies=[[INDEX]]).block)
    elif all(map(_suits_vector_lanes, inside)):
        loop.independent = UNIT
    for op in list(region.block.ops):
        move_to_end(op, builder.block)
    for op in () if leaves_loops else yields:
        builder.before(op).add(ops.ContinueOp)
        erase(op)
    erase(region)


def _suits_vector_lanes(op: Operation) -> bool:
    """Instances are independent, unless lanes would share what each declares for itself."""
    if isinstance(op, ops.AllocOp):
        return not op.sizes
    return isinstance(
        op, ops.PureOp | ops.LoadOp | ops.StoreOp | ops.IfOp | ops.ResultOp | ops.YieldOp
    )


def _enter_loop(low: SSAValue, high: SSAValue, builder: Builder) -> ops.ForOp:
    loop = builder.loop(low, high)
    builder.at_end(loop.block)
    return loop


def _distribute(
    axes: Sequence[tuple[SSAValue, SSAValue]],
    work: SSAValue,
    outer: bool,
    keep_last_loop: bool,
    builder: Builder,
) -> ops.ForOp:
    """With `keep_last_loop`, the last axis stays a loop of its own, so that it can be vectorized."""
    binary = builder.binary
    total = reduce(lambda a, b: binary("mul", a, b), (count for _, count in axes))
    op = builder.add(ops.DistributeOp, (total, work), bodies=[[INDEX, INDEX]], outer=flag(outer))
    begin, end = op.block.args
    begin.name_hint, end.name_hint = "begin", "end"
    builder.at_end(op.block)
    if not keep_last_loop or len(axes) == 1:
        loop = _enter_loop(begin, end, builder)
        _decode(loop.variable, axes, builder)
        return loop
    variable, width = axes[-1]
    row = _enter_loop(binary("div", begin, width), binary("cdiv", end, width), builder).variable
    _decode(row, axes[:-1], builder)
    start = binary("mul", row, width)
    low = binary("max", binary("sub", begin, start), builder.index(0))
    loop = _enter_loop(low, binary("min", binary("sub", end, start), width), builder)
    variable.replace_all_uses_with(loop.variable)
    return loop


def _decode(number: SSAValue, axes: Sequence[tuple[SSAValue, SSAValue]], builder: Builder) -> None:
    if len(axes) > 1:
        number.name_hint = "instance"
    for variable, count in reversed(axes[1:]):
        variable.replace_all_uses_with(builder.binary("rem", number, count))
        number = builder.binary("div", number, count)
    axes[0][0].replace_all_uses_with(number)
