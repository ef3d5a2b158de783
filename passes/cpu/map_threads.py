from __future__ import annotations

from collections.abc import Sequence
from functools import reduce

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.base import flag
from choreo_dialect.traversal import find, walk
from choreo_dialect.types import INDEX

from ..analysis.cache import flow_of
from ..analysis.cost import Cost
from ..base import FunctionPass
from ..common.teams import decode_instance
from .serialize_regions import Axis, is_one_instance, move_instance, suits_lanes

_COPYING = (ops.CopyOp, ops.PureOp, ops.IfOp)


class MapThreads(FunctionPass):
    """Map regions onto CPU threads: a `choreo.distribute` over all instances, with a loop inside.

    The op carries an estimate of the work, from which the runtime decides whether to use threads.
    """

    name = "choreo-map-threads"
    needs = ("serialize-regions",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        regions = [op for op in find(function, ops.ParallelOp) if not is_one_instance(op)]
        if not regions:
            return
        cost, builder = Cost(flow_of(function)), Builder(function)
        work = {region: cost.emit(region, builder.before(region)) for region in regions}
        for region in regions:
            inside = walk(region)[1:]
            is_flat = not any(isinstance(o, (*ops.LOOPS, ops.ParallelOp)) for o in inside)
            # A large copy can use the cores by itself.
            only_copies = is_flat and all(isinstance(o, _COPYING) for o in inside)
            op = builder.before(region).add(
                ops.DistributeOp,
                (reduce(lambda a, b: builder.binary("mul", a, b), region.counts), work[region]),
                bodies=[[INDEX, INDEX]],
                outer=flag(
                    only_copies or any(o in work or type(o) is ops.ContractOp for o in inside)
                ),
            )
            axes = list(map(Axis, region.block.args, region.counts))
            loop = _enter_part(op, axes, is_flat, builder.at_end(op.block))
            loop.independent = flag(is_flat and suits_lanes(inside))
            move_instance(region, True, builder)


def _enter_loop(low: SSAValue, high: SSAValue, builder: Builder) -> ops.ForOp:
    loop = builder.loop(low, high)
    builder.at_end(loop.block)
    return loop


def _enter_part(
    op: ops.DistributeOp, axes: Sequence[Axis], keep_last_loop: bool, builder: Builder
) -> ops.ForOp:
    """With `keep_last_loop`, the last axis stays a loop of its own, which can be vectorized."""
    binary = builder.binary
    begin, end = op.block.args
    begin.name_hint, end.name_hint = "begin", "end"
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


def _decode(number: SSAValue, axes: Sequence[Axis], builder: Builder) -> None:
    if len(axes) > 1:
        number.name_hint = "instance"
    decode_instance(
        [axis.variable for axis in axes], [axis.extent for axis in axes], number, builder
    )
