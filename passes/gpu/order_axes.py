from __future__ import annotations

from itertools import permutations
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import maximum, minimum
from choreo_dialect.algebra.formula import Literal, conjuncts
from choreo_dialect.algebra.poly import ZERO, Atom, Poly, Symbol
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer, huge_symbols
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import erase, inline_before
from choreo_dialect.types import BOOL, is_integer

from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.strides import Element, address
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from .axes import add_axis, guard_of, replace_axis
from .coalescing import best_for_lanes
from .plain import free_regions, is_buffer, is_known_before, redirect


class GpuOrderAxes(FunctionPass):
    """Put the axis that walks contiguous memory last in each thread region, on neighbouring lanes.

    Before that, two axes that only ever appear as `a # b` are merged, and a bounds test on an
    outermost region's variable is folded into the region's count.
    """

    name = "choreo-gpu-order-axes"
    needs = ("map-levels",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        regions, builder = free_regions(function), Builder(function)
        for region in regions:
            for variable, count in zip(region.block.args, list(region.counts), strict=True):
                if ops.constant_of(count) == 1 and len(region.counts) > 1:
                    replace_axis(region, variable, builder.index(0))
        while joins := [join for op in regions if (join := _find_join(function, op))]:
            for join in joins:
                _join(join, builder)
            canonicalize(function)
            regions = free_regions(function)
        guarded = [op for op in regions if level_at(op) is None and guard_of(op)]
        for region, counts in [(op, _clipped(flow_of(function), op)) for op in guarded]:
            if counts and (guard := guard_of(region)):
                region.operands = Materializer(builder.before(region)).values(counts)
                inline_before(guard.then.block, guard)
                erase(guard)
        chosen = [(op, _lane_axis(flow_of(function), op)) for op in regions if len(op.counts) > 1]
        for region, axis in chosen:
            variable = region.block.args[axis]
            if variable is not region.block.args[-1]:
                name = f"`{variable.name_hint}`" if variable.name_hint else "the contiguous index"
                self.remark(diagnostics, region, f"neighbouring threads take {name}")
                replace_axis(region, variable, add_axis(region, region.counts[axis], variable))


def _lane_axis(flow: Flow, region: ops.ParallelOp) -> int:
    counters = flow.loops[region].counters
    return counters.index(best_for_lanes(flow, region, counters))


def _clipped(flow: Flow, region: ops.ParallelOp) -> list[Poly] | None:
    """The region's counts, reduced to the instances that pass its guard; None if impossible."""
    guard, counts = guard_of(region), list(flow.polys(region.counts))
    assert guard is not None
    axes = [counter.symbol for counter in flow.loops[region].counters]
    for part in conjuncts(flow.formula(guard.condition)):
        if not isinstance(part, Literal) or part.is_equation or huge_symbols(part):
            return None
        limits = [part.poly + axis.poly + 1 for axis in axes]
        axis = next((n for n, end in enumerate(limits) if is_known_before(flow, region, end)), None)
        if axis is None:
            return None
        counts[axis] = minimum(counts[axis], maximum(limits[axis], ZERO))
    return counts


class Join(NamedTuple):
    """The uses of two axes, rewritten in terms of the merged index `outer * count + inner`."""

    region: ops.ParallelOp
    outer: int
    inner: int
    number: Symbol
    operands: list[tuple[Operation, int, Poly]]
    elements: list[tuple[Element, SSAValue, Poly, Poly]]
    """Each with its buffer, that buffer's size, and the offset into it."""


def _find_join(function: ops.FuncOp, region: ops.ParallelOp) -> Join | None:
    pairs = permutations(range(len(region.counts)), 2)
    flow = flow_of(function) if len(region.counts) > 1 else None
    return next(filter(None, (flow and _try_join(flow, region, *pair) for pair in pairs)), None)


def _try_join(flow: Flow, region: ops.ParallelOp, outer: int, inner: int) -> Join | None:
    high, low = (flow.loops[region].counters[axis] for axis in (outer, inner))
    whole = high.symbol.poly * flow.poly(region.counts[inner]) + low.symbol.poly
    number = Symbol("number", (0, max(whole.interval[1], 0)))
    join = Join(region, outer, inner, number, [], [])

    def joined(poly: Poly) -> Poly | None:
        result = poly.substitute({high.symbol: ZERO, low.symbol: number.poly})
        is_same = result.substitute({number: whole}) == poly
        return result if is_same and not huge_symbols(poly) else None

    derived: set[SSAValue] = {region.block.args[outer], region.block.args[inner]}
    for op in flow.structure.inside(region):
        if derived.isdisjoint(op.operands):
            continue
        if isinstance(op, ops.ViewOp) or _is_index_arithmetic(flow, op):
            derived.update(op.results)
            continue
        found = {
            position: joined(flow.poly(value)) if is_integer(value.type) else None
            for position, value in enumerate(op.operands)
            if value in derived
        }
        if isinstance(op, Element) and any(
            found.get(n, ZERO) is None for n in range(len(op.indices) + 1)
        ):
            base, offset = flow.layout(op.view).base, joined(address(flow, op))
            if offset is None or not is_buffer(base) or flow.layout(base).before != 0:
                return None
            join.elements.append((op, base, flow.layout(base).reach, offset))
            found = {
                position: poly for position, poly in found.items() if position > len(op.indices)
            }
        for position, poly in found.items():
            if poly is None:
                return None
            join.operands.append((op, position, poly))
    return join


def _is_index_arithmetic(flow: Flow, op: Operation) -> bool:
    """Whether the op's result is an integer that its polynomial describes exactly."""
    if not isinstance(op, ops.PureOp) or not is_integer(op.results[0].type):
        return False
    result = op.results[0]
    return result.type != BOOL and all(s.origin is not result for s in flow.poly(result).symbols)


def _join(join: Join, builder: Builder) -> None:
    region = join.region
    outer, inner = region.block.args[join.outer], region.block.args[join.inner]
    count = builder.before(region).binary("mul", *(region.counts[v.index] for v in (outer, inner)))
    region.operands[inner.index] = count
    number: dict[Atom, Poly] = {join.number: Symbolic().poly(inner)}
    for op, position, poly in join.operands:
        value = Materializer(builder.before(op)).value(poly.substitute(number))
        op.operands[position] = builder.cast(value, op.operands[position].type, exact=True)
    for op, base, size, offset in join.elements:
        total, index = Materializer(builder.before(op)).values([size, offset.substitute(number)])
        whole = builder.strided(base, builder.index(0), [total], [builder.index(1)])
        redirect(op, whole, index)
    replace_axis(region, outer, builder.index(0))
