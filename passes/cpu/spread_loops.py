from math import prod

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import ancestors, enclosing, find, move_to_end
from choreo_dialect.types import INDEX

from ..analysis.alias import arguments_may_overlap
from ..analysis.cache import flow_of
from ..analysis.cost import Cost, guessed_trips
from ..analysis.flow import Flow
from ..analysis.nests import is_independent, sole_statement
from ..analysis.strides import is_rolled
from ..base import FunctionPass
from ..context import tuning
from .cores import MANY_CORES, counts_around, fill_the_cores

_FEWEST_INSTANCES = 8
_ELEMENTS_PER_PART = 16384


class SpreadLoops(FunctionPass):
    """Parallelise long loops over the cores, unless an enclosing region already fills the cores.

    Their iterations must be proved independent, so the result is that of the serial loops.
    """

    name = "choreo-spread-loops"
    needs = ("serialize-regions",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [loop for loop in find(function, ops.ForOp) if _leaves_cores_idle(loop)]
        if not loops:
            return
        flow, builder = flow_of(function), Builder(function)
        chosen: dict[Operation, list[ops.ForOp]] = {}
        for loop in loops:
            if not chosen.keys().isdisjoint(ancestors(loop)):
                continue
            if Cost(flow).most(loop) < tuning().least_spread_work:
                continue
            if not _has_loops(flow, loop) and enclosing(loop, ops.LOOPS):
                continue
            nest = _independent_nest(flow, loop)
            if prod(guessed_trips(flow, each) for each in nest) >= _FEWEST_INSTANCES:
                self.remark(diagnostics, loop, "independent loops are shared out")
                chosen[loop] = nest
        for nest in chosen.values():
            if _has_loops(flow, nest[0]):
                _spread_nest(flow, nest, builder)
            else:
                _spread_elements(nest[0], builder)


def _leaves_cores_idle(loop: ops.ForOp) -> bool:
    counts = (ops.constant_of(count) or MANY_CORES for count in counts_around(loop))
    return (
        is_rolled(loop)
        and not enclosing(loop, ops.ConcurrentOp)
        and prod(counts) < MANY_CORES
        and not arguments_may_overlap(loop)
    )


def _has_loops(flow: Flow, loop: ops.ForOp) -> bool:
    return any(
        is_rolled(op) or isinstance(op, ops.ParallelOp) for op in flow.structure.inside(loop)
    )


def _independent_nest(flow: Flow, outer: ops.ForOp) -> list[ops.ForOp]:
    """Independent loops from `outer` inwards, until the cores are full or only a row is left."""
    nest: list[ops.ForOp] = []
    loop, counts = outer, counts_around(outer)
    while not flow.varies(flow.polys(loop.operands), outer) and is_independent(flow, loop):
        nest.append(loop)
        counts.append(loop.high)
        inner = sole_statement(loop)
        if (
            fill_the_cores(counts)
            or not isinstance(inner, ops.ForOp)
            or not _has_loops(flow, inner)
        ):
            break
        loop = inner
    return nest


def _spread_nest(flow: Flow, nest: list[ops.ForOp], builder: Builder) -> None:
    """Wrap the nest in a parallel region, with one axis in place of each loop's iterations."""
    counters = [flow.loops[loop].counters[0] for loop in nest]
    make = Materializer(builder.before(nest[0]))
    counts, lows = make.values(c.trips for c in counters), make.values(c.low for c in counters)
    region = builder.add(ops.ParallelOp, counts, bodies=[[INDEX] * len(nest)])
    builder.at_end(region.block)
    for loop, low, number in zip(nest, lows, region.block.args, strict=True):
        number.name_hint = loop.variable.name_hint
        offset = builder.binary("mul", number, builder.index(loop.step))
        loop.variable.replace_all_uses_with(builder.binary("add", low, offset))
        loop.operands = [builder.index(0), builder.index(1)]
    move_to_end(nest[0], region.block)


def _spread_elements(loop: ops.ForOp, builder: Builder) -> None:
    binary, span = builder.before(loop).binary, builder.index(_ELEMENTS_PER_PART * loop.step)
    length = binary("max", binary("sub", loop.high, loop.low), builder.index(0))
    region = builder.add(ops.ParallelOp, [binary("cdiv", length, span)], bodies=[[INDEX]])
    region.block.args[0].name_hint = "part"
    builder.at_end(region.block)
    first = binary("add", loop.low, binary("mul", region.block.args[0], span))
    loop.operands = [first, binary("min", binary("add", first, span), loop.high)]
    move_to_end(loop, region.block)
