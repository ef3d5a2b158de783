from __future__ import annotations

from dataclasses import dataclass
from math import prod

from xdsl.ir import Block, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import (
    blocks,
    erase,
    find,
    inline_before,
    move_before,
    move_to_end,
)
from choreo_dialect.types import element_type, is_float

from ..analysis.accesses import buffer_name
from ..analysis.cost import guess
from ..analysis.flow import Flow
from ..analysis.loop_dependence import carried_dependence
from ..analysis.reductions import Reduction, may_reorder, reductions_of
from ..base import FunctionPass
from ..context import tuning
from .teams import is_team_code, new_region, regions_at

_FAN_IN = 16


@dataclass(frozen=True)
class GpuSpreadLoops(FunctionPass):
    """Turn the independent loops of a block or warp into thread regions.

    A reduction gets a partial result for each thread. Float sums are reordered only under the
    `vectorize` hint or `fast_math`.
    """

    name = "choreo-gpu-spread-loops"
    reaches = ops.Stage.LOWERED
    fast_math: bool = False

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [loop for loop in find(function, ops.ForOp) if is_team_code(loop)]
        if not loops:
            return
        for loop in loops:
            _read_futures_before(loop)
        planner = _Planner(Flow(function), self.fast_math)
        for region in regions_at(function, None):
            planner.visit(region.block)
        for loop, verdict in planner.verdicts:
            self.remark(diagnostics, loop, verdict)
        builder = Builder(function)
        for nest in planner.nests:
            _spread(nest, builder)
        for loop, reductions in planner.reductions:
            _spread_reductions(loop, reductions, builder)


def _read_futures_before(loop: ops.ForOp) -> None:
    if not find(loop, (ops.DmaOp, ops.RotateOp, ops.WaitLikeOp, ops.FutureOp, ops.ParallelOp)):
        for op in find(loop, ops.FutureDataOp):
            move_before(op, loop)


class _Planner:
    def __init__(self, flow: Flow, fast_math: bool) -> None:
        self.flow, self.fast_math = flow, fast_math
        self.nests: list[list[ops.ForOp]] = []
        self.reductions: list[tuple[ops.ForOp, list[Reduction]]] = []
        self.verdicts: list[tuple[ops.ForOp, str]] = []

    def visit(self, block: Block) -> None:
        for op in block.ops:
            is_thread = isinstance(op, ops.ParallelOp) and op.at_level is Level.THREAD
            if not (is_thread or (isinstance(op, ops.ForOp) and self.take(op))):
                for inner in blocks(op):
                    self.visit(inner)

    def trips(self, loop: ops.ForOp) -> float:
        return guess(self.flow.loops[loop].counters[0].trips)

    def take(self, loop: ops.ForOp) -> bool:
        if find(loop, (ops.ParallelOp, ops.DmaOp)):
            return False
        reductions = reductions_of(loop)
        obstacle = carried_dependence(self.flow, loop, [r.variable for r in reductions])
        for variable, kind in () if obstacle or self.fast_math else reductions:
            if (
                kind == "add"
                and is_float(element_type(variable))
                and not may_reorder(loop, variable)
            ):
                obstacle = f"the sum `{buffer_name(variable)}` keeps its order; add `: vectorize`"
        nest = [loop] if obstacle or reductions else self.nest(loop)
        if prod(map(self.trips, nest)) < (
            tuning().fewest_reduced_trips if reductions else tuning().fewest_spread_trips
        ):
            return False
        self.verdicts.append(
            (loop, f"not spread: {obstacle}" if obstacle else "spread over threads")
        )
        if not obstacle:
            self.reductions.append((loop, reductions)) if reductions else self.nests.append(nest)
        return not obstacle

    def nest(self, loop: ops.ForOp) -> list[ops.ForOp]:
        """`loop`, and the independent loops that are each the whole body of the one before."""
        nest = [loop]
        while True:
            *others, inner = nest[-1].block.ops or (None,)
            if not (
                isinstance(inner, ops.ForOp)
                and all(isinstance(op, ops.PureOp) for op in others)
                and not any(self.flow.structure.is_inside(bound, loop) for bound in inner.operands)
                and not carried_dependence(self.flow, inner)
            ):
                return nest
            nest.append(inner)


def _spread(nest: list[ops.ForOp], builder: Builder) -> None:
    def trips(loop: ops.ForOp) -> SSAValue:
        length = builder.binary("max", builder.binary("sub", loop.high, loop.low), builder.index(0))
        return builder.binary("cdiv", length, builder.index(loop.step))

    builder.before(nest[0])
    region = new_region(builder, Level.THREAD, [trips(loop) for loop in nest])
    builder.at_end(region.block)
    for loop, instance in zip(nest, region.block.args, strict=True):
        instance.name_hint = loop.variable.name_hint
        advance = builder.binary("mul", instance, builder.index(loop.step))
        loop.variable.replace_all_uses_with(builder.binary("add", loop.low, advance))
    move_to_end(nest[0], region.block)
    for loop in nest:
        inline_before(loop.block, loop)
        erase(loop)


def _spread_reductions(loop: ops.ForOp, reductions: list[Reduction], builder: Builder) -> None:
    lanes = tuning().usual_threads if level_at(loop) is Level.BLOCK else 2 * _FAN_IN
    index, binary = builder.before(loop).index, builder.binary
    partials = [
        builder.alloc(element_type(r.variable), [index(lanes)], "shared") for r in reductions
    ]
    gathering = new_region(builder, Level.THREAD, [index(lanes)])
    folding = new_region(builder, Level.THREAD, [index(_FAN_IN)])
    finish = builder.loop(index(0), index(_FAN_IN))
    lane, head = gathering.block.args[0], folding.block.args[0]
    lane.name_hint = head.name_hint = "lane"

    first = builder.at_end(gathering.block).binary("mul", lane, index(loop.step))
    loop.operands[0] = binary("add", loop.low, first)
    loop.stride = Number.of(loop.step * lanes)
    move_to_end(loop, gathering.block)
    for (variable, kind), partial in zip(reductions, partials, strict=True):
        partial.name_hint, type = variable.name_hint, element_type(variable)
        builder.before(loop)
        own = builder.variable(
            builder.constant(-0.0, type) if kind == "add" else builder.load(variable)
        )
        own.name_hint = variable.name_hint
        for op in find(loop, (ops.LoadOp, ops.StoreOp)):
            op.operands[0] = own if op.view is variable else op.view
        builder.after(loop).store(partial, [lane], builder.load(own))

        folded = builder.at_end(folding.block).load(partial, [head])
        for start in range(_FAN_IN, lanes, _FAN_IN):
            folded = builder.combine(
                kind, folded, builder.load(partial, [binary("add", head, index(start))])
            )
        builder.store(partial, [head], folded)

        part = builder.at_end(finish.block).load(partial, [finish.variable])
        builder.store(variable, (), builder.combine(kind, builder.load(variable), part))
