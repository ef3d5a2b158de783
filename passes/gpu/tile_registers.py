from __future__ import annotations

from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import within
from choreo_dialect.algebra.poly import Atom, Poly, Symbol
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import MOST_THREADS, WARP, Level
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.provenance import view_name
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import ancestors, enclosing, erase, find, move_to_end, walk
from choreo_dialect.types import INDEX, element_type

from ..analysis.accesses import accesses_of
from ..analysis.alias import touching
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.loop_dependence import is_computation
from ..analysis.strides import Element, is_variable
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..common.teams import instance_number
from ..context import tuning
from ..legalize.split_barriers import Splitter
from .coalescing import stride_of
from .plain import by_address, free_regions, is_buffer, is_global, is_known_before, redirect
from .teams import block_of, new_region, unrolled_loop

_SHAPES = ((8, 4, 2), (4, 4, 1), (2, 4, 1), (2, 2, 1))
"""Rows and columns, best first, and how many times the fewest threads each must leave."""
_MERGED_LOADS = 64
"""nvcc merges neighbouring loads into vectors only among so many."""


class Held(NamedTuple):
    """An element that only its instance touches, for as long as `around` runs."""

    base: SSAValue
    size: Poly
    address: Poly
    accesses: list[Element]
    around: Operation


class Plan(NamedTuple):
    """`factors` says how many instances a thread takes along each axis.

    They are neighbours, for vector loads, unless `interleaved` says that the lanes' loads are not.
    """

    region: ops.ParallelOp
    axes: list[Symbol]
    factors: list[int]
    interleaved: bool
    bounds: dict[ops.ForOp, tuple[Poly, ...]]
    held: list[Held]


class GpuTileRegisters(FunctionPass):
    """Let each thread of a product run a small tile of instances in step, to share their loads.

    Sums in a buffer of the block stay in registers through the loops around the region. The block
    gets as many threads as the tiles need.
    """

    name = "choreo-gpu-tile-registers"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        regions = [
            op
            for op in free_regions(function)
            if level_at(op) is Level.BLOCK and len(op.counts) > 1 and find(op, ops.ForOp)
            if all(map(is_computation, walk(op)[1:]))
        ]
        plans = [plan for op in regions if (plan := _plan(flow_of(function), op))]
        builder = Builder(function)
        for plan in plans:
            shape = " x ".join(str(factor) for factor in plan.factors if factor > 1)
            kept = "".join(f", and keeps {view_name(h.base)} in registers" for h in plan.held)
            self.remark(diagnostics, plan.region, f"a thread takes {shape} instances{kept}")
            *_, kernel = (op for op in ancestors(plan.region) if isinstance(op, ops.ParallelOp))
            # Without this launch bound, ptxas may spill a tile to make room for one more block.
            kernel.min_blocks = kernel.min_blocks or Number.of(1)
            _tile(plan, builder)
        if plans:
            canonicalize(function)


def _plan(flow: Flow, region: ops.ParallelOp) -> Plan | None:
    counters, loops = flow.loops[region].counters, find(region, ops.ForOp)
    counts = [counter.trips.constant or 0 for counter in counters]
    bounds = {loop: flow.polys(loop.operands) for loop in loops}
    in_step = all(
        isinstance(loop.parent_op(), ops.ParallelOp | ops.ForOp)
        and is_known_before(flow, region, *each)
        for loop, each in bounds.items()
    )
    loads = {op for loop in loops for op in find(loop, ops.LoadOp) if not is_variable(op)}
    strides = [[stride_of(flow, op.accesses()[0], c) for c in counters] for op in loads]
    moves = {tuple(stride != 0 for stride in each) for each in strides}
    rows = [
        axis
        for axis in range(len(counters) - 1)
        if {(True, False), (False, True)} <= {(each[axis], each[-1]) for each in moves}
    ]
    if not (in_step and rows and all(counts)):
        return None
    tallest = max(rows, key=counts.__getitem__)
    for height, width, spare in _SHAPES:
        threads = prod(counts) // (height * width)
        divides = counts[tallest] % height == counts[-1] % width == 0
        if divides and threads >= spare * tuning().fewest_tile_threads:
            factors = [1] * len(counts)
            factors[tallest], factors[-1] = height, width
            held = _held(flow, region) if threads <= MOST_THREADS else []
            interleaved = any(each[-1] not in (0, 1) for each in strides)
            return Plan(region, [c.symbol for c in counters], factors, interleaved, bounds, held)
    return None


def _held(flow: Flow, region: ops.ParallelOp) -> list[Held]:
    axes = flow.loops[region].counters
    found: list[Held] = []
    for (base, place), accesses in by_address(flow, region).items():
        if (
            not is_buffer(base)
            or is_global(flow, base, region)
            or not any(isinstance(op, ops.StoreOp) and op.parent is region.block for op in accesses)
        ):
            continue
        around: Operation | None = None
        for loop in ancestors(region):
            inside = flow.structure.inside(loop)
            others = (access for access in accesses_of(inside) if access.op not in accesses)
            if (
                not isinstance(loop, ops.ForOp)
                or flow.structure.is_inside(base, loop)
                or not is_known_before(flow, loop, place, given=axes)
                or any(isinstance(op, ops.ExitOp | ops.CheckOp) for op in inside)
                or touching(flow, base, others, region)
                or not flow.proves(loop, within(place, flow.layout(base).reach))
            ):
                break
            around = loop
        if around:
            found.append(Held(base, flow.layout(base).reach, place, accesses, around))
    return found


def _tile(plan: Plan, builder: Builder) -> None:
    region, counts = plan.region, list(plan.region.counts)
    for loop, bounds in plan.bounds.items():
        loop.operands = Materializer(builder.before(region)).values(bounds)
        if not find(loop, ops.ForOp)[1:]:
            per_step = sum(factor for factor in plan.factors if factor > 1)
            loop.unroll = Number.of(min(_MERGED_LOADS // per_step // 4 * 4, 8))
    tile, _ = _split_axes(region, plan, builder)
    threads = int(prod(ops.constant_of(count) or 0 for count in region.counts))
    for held in plan.held:
        sizes = [builder.index(threads), builder.index(prod(plan.factors))]
        registers = builder.before(held.around).alloc(element_type(held.base), sizes, "local")
        registers.name_hint = held.base.name_hint
        for op in held.accesses:
            redirect(op, registers, *_own_element(region, tile, builder.before(op)))
        _exchange(plan, held, counts, registers, builder.before(held.around), inward=True)
        _exchange(plan, held, counts, registers, builder.after(held.around), inward=False)
    _run_in_step(tile, builder)
    kernel = block_of(region)
    wanted = min(-(-threads // WARP) * WARP, MOST_THREADS)
    kernel.threads = Number.of(max(wanted, int(kernel.threads.value) if kernel.threads else 0))


def _own_element(region: ops.ParallelOp, tile: ops.ParallelOp, builder: Builder) -> list[SSAValue]:
    return [instance_number(region, builder), instance_number(tile, builder)]


def _exchange(
    plan: Plan,
    held: Held,
    counts: list[SSAValue],
    registers: SSAValue,
    builder: Builder,
    *,
    inward: bool,
) -> None:
    """A region that moves the held elements into the registers, or back."""
    region = new_region(builder, Level.THREAD, counts)
    tile, variables = _split_axes(region, plan, builder)
    axes: dict[Atom, Poly] = dict(zip(plan.axes, Symbolic().polys(variables), strict=True))
    make = Materializer(builder)
    size, index = make.values([held.size, held.address.substitute(axes)])
    buffer = builder.strided(held.base, builder.index(0), [size], [builder.index(1)])
    own = _own_element(region, tile, builder)
    if inward:
        builder.store(registers, own, builder.load(buffer, [index]))
    else:
        builder.store(buffer, [index], builder.load(registers, own))
    _run_in_step(tile, builder)


def _split_axes(
    region: ops.ParallelOp, plan: Plan, builder: Builder
) -> tuple[ops.ParallelOp, list[SSAValue]]:
    """Move the body into a new region, for one thread's instances. Also gives the old variables."""
    body, sizes = list(region.block.ops), list(map(builder.index, plan.factors))
    region.operands = [
        builder.binary("div", *pair) for pair in zip(region.counts, sizes, strict=True)
    ]
    tile = builder.at_end(region.block).add(ops.ParallelOp, sizes, bodies=[[INDEX] * len(sizes)])
    builder.at_end(tile.block)
    values: list[SSAValue] = []
    for variable, size, position in zip(region.block.args, sizes, tile.block.args, strict=True):
        uses = list(variable.uses)
        major, pitch, minor = variable, size, position
        if plan.interleaved and variable is region.block.args[-1]:
            major, pitch, minor = position, region.counts[-1], variable
        values.append(builder.binary("add", builder.binary("mul", major, pitch), minor))
        for use in uses:
            use.operation.operands[use.index] = values[-1]
    for op in body:
        move_to_end(op, tile.block)
    return tile, values


def _run_in_step(tile: ops.ParallelOp, builder: Builder) -> None:
    """Barriers move the loops out of the tile, and what stands between them is unrolled."""
    region = enclosing(tile, ops.ParallelOp)
    assert region is not None
    for loop in find(tile, ops.ForOp):
        builder.at_start(loop.block).add(ops.BarrierOp, per=Level.BLOCK.word, implied=UNIT)
    Splitter(tile).run()
    for phase in find(region, ops.ParallelOp)[1:]:
        builder.before(phase)
        for variable, count in zip(phase.block.args, phase.counts, strict=True):
            loop = unrolled_loop(builder, count)
            variable.replace_all_uses_with(loop.variable)
            builder.at_end(loop.block)
        for op in list(phase.block.ops):
            move_to_end(op, builder.block)
        erase(phase)
