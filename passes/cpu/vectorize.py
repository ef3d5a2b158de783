from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.base import UNIT
from choreo_dialect.traversal import erase
from choreo_dialect.types import element_type, is_float, size_in_bytes

from ..analysis.cache import flow_of
from ..analysis.cost import guessed_trips
from ..analysis.loop_dependence import carried_dependence
from ..analysis.reductions import Reduction, may_reorder, reductions_of
from ..analysis.strides import innermost_loops
from ..base import FunctionPass
from ..context import tuning


@dataclass(frozen=True)
class Vectorize(FunctionPass):
    """Mark innermost loops whose iterations are independent, and split float reductions into lanes.

    `min` and `max` are always split; sums only under the `vectorize` hint or `fast_math`.
    """

    name = "choreo-vectorize"
    reaches = ops.Stage.LOWERED
    fast_math: bool = False

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [loop for loop in innermost_loops(function) if not loop.independent]
        if not loops:
            return
        flow = flow_of(function)
        splits: list[tuple[ops.ForOp, list[Reduction], float]] = []
        for loop in loops:
            reductions = reductions_of(loop)
            obstacle = carried_dependence(
                flow, loop, [reduction.variable for reduction in reductions]
            )
            floats = [r for r in reductions if is_float(element_type(r.variable))]
            sums = [
                r
                for r in floats
                if r.kind == "add" and not (self.fast_math or may_reorder(loop, r.variable))
            ]
            trips = guessed_trips(flow, loop)
            if obstacle or sums:
                continue
            if not floats:
                loop.independent = UNIT
            elif trips >= tuning().fewest_vectorized_trips and loop.step == 1:
                splits.append((loop, floats, trips))
                self.remark(diagnostics, loop, "reductions are split into lanes")
        for loop, reductions, trips in splits:
            lanes = tuning().lane_bytes // max(
                size_in_bytes(element_type(r.variable)) for r in reductions
            )
            while lanes > trips:
                lanes //= 2
            _split(loop, reductions, lanes)


def _split(loop: ops.ForOp, reductions: list[Reduction], width: int) -> None:
    builder = Builder.around(loop)
    binary, index = builder.binary, builder.index
    builder.at_end(builder.add(ops.ScopeOp, bodies=[()]).block)
    partials: list[SSAValue] = []
    for variable, kind in reductions:
        type = element_type(variable)
        partials.append(builder.alloc(type, [index(width)], "local"))
        partials[-1].name_hint = variable.name_hint
        start = builder.constant(-0.0, type) if kind == "add" else builder.load(variable)
        builder.add(ops.FillOp, (partials[-1], start))

    def lanes(count: SSAValue) -> ops.ForOp:
        op = builder.loop(index(0), count)
        op.independent, op.variable.name_hint = UNIT, "lane"
        return op

    def strip(first: SSAValue, count: SSAValue) -> None:
        each = lanes(count)
        with builder.inside(each.block):
            copies: dict[SSAValue, SSAValue] = {loop.variable: binary("add", first, each.variable)}
            for reduction, partial in zip(reductions, partials, strict=True):
                copies[reduction.variable] = builder.pick(partial, each.variable)
            for op in loop.block.ops:
                builder.insert(op.clone(copies))

    trips = binary("max", binary("sub", loop.high, loop.low), index(0))
    rest = binary("rem", trips, index(width))
    end = binary("add", loop.low, binary("sub", trips, rest))
    strips = builder.loop(loop.low, end, width)
    with builder.inside(strips.block):
        strip(strips.variable, index(width))
    strip(end, rest)
    for (variable, kind), partial in zip(reductions, partials, strict=True):
        half = width
        while (half := half // 2) >= 1:
            fold = lanes(index(half))
            with builder.inside(fold.block):
                pair = (
                    builder.load(partial, [i])
                    for i in (fold.variable, binary("add", fold.variable, index(half)))
                )
                builder.store(partial, [fold.variable], builder.combine(kind, *pair))
        parts = builder.load(variable), builder.load(partial, [index(0)])
        builder.store(variable, (), builder.combine(kind, *parts))
    erase(loop)
