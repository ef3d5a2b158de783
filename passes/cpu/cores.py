"""Keeping all cores fed when a pass gathers iterations into strips."""

from collections.abc import Iterable, Sequence
from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import ZERO, Poly
from choreo_dialect.builder import Builder
from choreo_dialect.ops.base import UNIT, flag
from choreo_dialect.traversal import ancestors, enclosing
from choreo_dialect.types import INDEX, element_type, size_in_bytes

from ..analysis.cost import Cost
from ..analysis.flow import Flow
from ..analysis.nests import Axis, is_independent
from ..analysis.strides import is_rolled
from ..context import processor, tuning

MANY_CORES = 64
_RUN_TIME_COUNT = 12
"""One run-time count may well be a batch of 1; two together seldom are small."""


def fill_the_cores(counts: Sequence[SSAValue]) -> bool:
    instances = prod(ops.constant_of(count) or _RUN_TIME_COUNT for count in counts)
    return instances >= tuning().enough_instances


def counts_around(op: Operation) -> list[SSAValue]:
    regions = (outer for outer in ancestors(op) if isinstance(outer, ops.ParallelOp))
    return [count for region in regions for count in region.counts]


def note_independence(flow: Flow, op: Operation) -> None:
    """Mark the loops around `op`, before flat addresses hide their independence from the prover."""
    for loop in ancestors(op):
        if isinstance(loop, ops.ForOp) and is_rolled(loop) and is_independent(flow, loop):
            loop.independent = UNIT


def run_once(axis: Axis, builder: Builder) -> None:
    """Leave the axis with only its first iteration."""
    op, one = axis.op, builder.index(1)
    if isinstance(op, ops.ParallelOp):
        op.operands[axis.variable.index] = one
    else:
        op.operands[1] = builder.before(op).binary("add", op.low, one)


def most_tiles(tile_bytes: SSAValue, most: int, builder: Builder) -> SSAValue:
    """Up to `most`, as many as fit in half of the second cache, and at least one."""
    binary, index = builder.binary, builder.index
    if ops.constant_of(tile_bytes) == 0:
        return index(most)
    half, lanes = index(processor().second_cache_bytes // 2), index(processor().vector_bytes // 4)
    room = binary("max", binary("div", half, binary("max", tile_bytes, index(1))), index(1))
    whole_vectors = binary("max", binary("aligndown", room, lanes), binary("min", room, lanes))
    return binary("min", whole_vectors, index(most))


def tiles_in(flow: Flow, nest: Operation) -> list[SSAValue]:
    inside = flow.structure.inside(nest)
    return [op.result for op in inside if isinstance(op, ops.AllocOp) and op.sizes]


def bytes_of(flow: Flow, tiles: Iterable[SSAValue]) -> Poly:
    return sum((flow.layout(t).count * size_in_bytes(element_type(t)) for t in tiles), ZERO)


class Strip(NamedTuple):
    first: SSAValue
    size: SSAValue


def enter_strips(
    flow: Flow,
    builder: Builder,
    nest: Operation,
    total: SSAValue,
    least: int,
    most: SSAValue,
    *,
    in_order: bool = False,
) -> Strip:
    """Cut `total` iterations into strips, and go on building inside one.

    Strips take `most` iterations, or a multiple of `least` if that would leave cores idle.
    `nest` is the loop or region that did their work, as `flow` knows it. Unless they must
    run `in_order`, the iterations are independent.
    """
    binary, owner = builder.binary, builder.block.parent_op()
    assert owner is not None
    around = [owner, *ancestors(owner)]
    counts = [count for op in around if isinstance(op, ops.ParallelOp) for count in op.counts]
    counts += [op.high for op in around if isinstance(op, ops.ForOp) and op.independent]
    count, widest = ops.constant_of(total), ops.constant_of(most)
    shares = (
        not (in_order or fill_the_cores(counts) or enclosing(nest, ops.ConcurrentOp))
        and (count is None or count > least)
        and Cost(flow).most(nest) >= tuning().least_spread_work
    )
    width = most
    if shares:
        share = builder.value(ops.ShareOp, (total, Cost(flow).emit(nest, builder)), INDEX)
        grain, slack = builder.index(least), builder.index(least - 1)
        width = binary(
            "min", binary("mul", binary("div", binary("add", share, slack), grain), grain), most
        )
        strips = builder.add(ops.ParallelOp, [binary("cdiv", total, width)], bodies=[[INDEX]])
    elif count is not None and widest and count <= widest:
        return Strip(builder.index(0), total)
    else:
        strips = builder.loop(builder.index(0), binary("cdiv", total, width))
        strips.independent = flag(not in_order)
    (number,) = strips.block.args
    number.name_hint = "strip"
    first = builder.at_end(strips.block).binary("mul", number, width)
    is_whole = not shares and count and widest and count % widest == 0
    return Strip(first, width if is_whole else binary("min", width, binary("sub", total, first)))
