from math import prod

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import ancestors, enclosing, find, move_to_end, walk
from choreo_dialect.types import INDEX

from ..analysis.alias import arguments_may_overlap
from ..analysis.cache import flow_of
from ..analysis.cost import Cost, guessed_trips
from ..analysis.loop_dependence import carried_dependence, only_touches_memory
from ..analysis.strides import is_rolled
from ..base import FunctionPass
from ..context import tuning

_FEWEST_INSTANCES = 8
_ELEMENTS_PER_PART = 16384


class SpreadLoops(FunctionPass):
    """Share a long loop out over the cores, if no region around it fills them.

    Its iterations must be proved independent, so the result is that of the serial loop.
    """

    name = "choreo-spread-loops"
    needs = ("serialize-regions",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [loop for loop in find(function, ops.ForOp) if _leaves_cores_idle(loop)]
        if not loops:
            return
        flow = flow_of(function)
        chosen: dict[ops.ForOp, int] = {}
        for loop in loops:
            has_loops = any(map(is_rolled, flow.structure.inside(loop)))
            trips = guessed_trips(flow, loop)
            if trips < _FEWEST_INSTANCES or any(op in chosen for op in ancestors(loop)):
                continue
            if Cost(flow).most(loop) < tuning().least_spread_work or (
                not has_loops and _is_repeated(loop)
            ):
                continue
            if not carried_dependence(flow, loop, allowed=only_touches_memory):
                self.remark(diagnostics, loop, "its iterations are independent, and use all cores")
                chosen[loop] = 1 if has_loops else _ELEMENTS_PER_PART
        for loop, iterations in chosen.items():
            _spread(loop, iterations)


def _leaves_cores_idle(loop: ops.ForOp) -> bool:
    regions = (op for op in ancestors(loop) if isinstance(op, ops.ParallelOp))
    counts = (ops.constant_of(count) for region in regions for count in region.counts)
    return (
        is_rolled(loop)
        and not enclosing(loop, ops.ConcurrentOp)
        and prod(count or _FEWEST_INSTANCES for count in counts) < _FEWEST_INSTANCES
        and not arguments_may_overlap(loop)
        and all(map(only_touches_memory, walk(loop)))
    )


def _is_repeated(op: Operation) -> bool:
    return any(isinstance(parent, ops.LOOPS) for parent in ancestors(op))


def _spread(loop: ops.ForOp, iterations: int) -> None:
    builder = Builder.around(loop)
    binary, span = builder.binary, builder.index(iterations * loop.step)
    parts = binary(
        "cdiv", binary("max", binary("sub", loop.high, loop.low), builder.index(0)), span
    )
    region = builder.add(ops.ParallelOp, [parts], bodies=[[INDEX]])
    region.block.args[0].name_hint = "part"
    builder.at_end(region.block)
    first = binary("add", loop.low, binary("mul", region.block.args[0], span))
    if iterations == 1:
        loop.variable.replace_all_uses_with(first)
        loop.operands = [builder.index(0), builder.index(1)]
    else:
        loop.operands = [first, binary("min", binary("add", first, span), loop.high)]
    move_to_end(loop, region.block)
