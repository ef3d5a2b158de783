from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer, source_of
from choreo_dialect.traversal import erase, replace, users
from choreo_dialect.types import F32, INT, element_type, scalar, spanned

from ..analysis.accesses import accesses_of
from ..analysis.alias import is_opaque, touching
from ..analysis.cache import flow_of
from ..analysis.cost import guessed_trips
from ..analysis.flow import Flow
from ..analysis.strides import Element, address, elements, innermost_loops, stride_in
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..context import tuning
from .unrolling import may_write_out, write_out_loops


class Run(NamedTuple):
    """Iteration `i` of a loop is at element `start + i` of `base`."""

    base: SSAValue
    start: Poly


class Gather(NamedTuple):
    """A loop loads element `offset + scale * index` of `base`, for each of a run of indices."""

    base: SSAValue
    offset: Poly
    scale: int
    indices: Run


class StageLanes(FunctionPass):
    """Let the run time do, for a few vectors at a time, the accesses that C++ compilers do badly.

    These are conversions between 16-bit floats and f32, for which the processor may have
    instructions, and loads through a table of indices, which it may do as shuffles.
    """

    name = "choreo-stage-lanes"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [
            loop
            for loop in innermost_loops(function)
            if loop.independent and loop.step == 1
            if any(_converts(op) or _is_looked_up(op) for op in elements(loop))
        ]
        if not loops:
            return
        if sum(write_out_loops(loop) for loop in loops if may_write_out(loop)):
            canonicalize(function)
        flow, builder = flow_of(function), Builder(function)
        long = [
            loop
            for loop in loops
            if loop in flow.loops and guessed_trips(flow, loop) >= tuning().fewest_lanes
        ]
        for loop, staged in [(loop, _staged(flow, loop)) for loop in long]:
            if staged:
                self.remark(diagnostics, loop, "conversions and table look-ups work on vectors")
                _stage(flow, loop, staged, builder)
        canonicalize(function)


def _converts(op: Element) -> bool:
    """Whether it is to a 16-bit float that the loop only knows as f32."""
    if (info := scalar(element_type(op.view))) is None or info.name not in ("f16", "bf16"):
        return False
    if isinstance(op, ops.StoreOp):
        return isinstance(cast := op.value.owner, ops.CastOp) and cast.input.type == F32
    return all(isinstance(use, ops.CastOp) and use.result.type == F32 for use in users(op.result))


def _is_looked_up(op: Element) -> bool:
    return isinstance(op, ops.LoadOp) and any(map(_comes_from_a_table, op.indices))


def _comes_from_a_table(index: SSAValue, depth: int = 4) -> bool:
    if isinstance(op := index.owner, ops.LoadOp):
        return bool(op.indices) and spanned(op.view).storage != "global"
    operands = op.operands if isinstance(op, ops.PureOp) and depth else ()
    return any(_comes_from_a_table(value, depth - 1) for value in operands)


def _staged(flow: Flow, loop: ops.ForOp) -> dict[Element, Run | Gather]:
    """Loads move to the start of a few iterations, and stores to their end."""
    inside = accesses_of(flow.structure.inside(loop))
    position = {access.op: number for number, access in enumerate(inside)}

    def is_movable(op: Element) -> bool:
        if op.parent is not loop.block:
            return False
        earlier = (access for access in inside[: position[op]] if access.writes)
        crossed = inside[position[op] + 1 :] if isinstance(op, ops.StoreOp) else earlier
        base = flow.layout(op.view).base
        is_outside = not flow.structure.is_inside(base, loop)
        return is_outside and not touching(flow, op.view, crossed, loop)

    def run_of(op: Element) -> Run | None:
        start = address(flow, op) - flow.poly(loop.variable)
        is_run = stride_in(flow, op, loop) == 1 and not flow.varies([start], loop)
        return Run(flow.layout(op.view).base, start) if is_run and is_movable(op) else None

    def gather_of(op: ops.LoadOp) -> Gather | None:
        base, place = flow.layout(op.view).base, address(flow, op)
        match [symbol for symbol in place.symbols if flow.structure.is_inside(symbol, loop)]:
            case [symbol] if (index := source_of(symbol)) and (parts := place.split(symbol)):
                scale, offset = parts[0].constant or 0, parts[1]
            case _:
                return None
        if not isinstance(index.owner, ops.LoadOp) or index.type != INT or is_opaque(base):
            return None
        if flow.layout(base).before != 0:
            return None
        indices = scale > 0 and not flow.varies([offset], loop) and run_of(index.owner)
        fits = ops.GatherOp.lane_type(op.result.type) and is_movable(op)
        return Gather(base, offset, scale, indices) if indices and fits else None

    found: dict[Element, Run | Gather | None] = {}
    for op in elements(loop):
        if _converts(op):
            found[op] = run_of(op)
        elif isinstance(op, ops.LoadOp) and _is_looked_up(op):
            found[op] = gather_of(op)
    return {op: how for op, how in found.items() if how}


def _stage(
    flow: Flow, loop: ops.ForOp, staged: dict[Element, Run | Gather], builder: Builder
) -> None:
    binary, width = builder.before(loop).binary, tuning().lane_bytes // 4
    trips = binary("max", binary("sub", loop.high, loop.low), builder.index(0))
    rest = binary("rem", trips, builder.index(width))
    end = binary("add", loop.low, binary("sub", trips, rest))
    whole = builder.loop(loop.low, end, width)
    whole.variable.name_hint = "strip"
    last = builder.branch(builder.compare("lt", end, loop.high))
    _Strip(flow, builder.at_end(whole.block), whole.variable, builder.index(width)).add(
        loop, staged
    )
    _Strip(flow, builder.at_end(last.then.block), end, rest).add(loop, staged)
    erase(loop)


class _Strip:
    """Builds `count` iterations from `first` on."""

    def __init__(self, flow: Flow, builder: Builder, first: SSAValue, count: SSAValue) -> None:
        self.flow, self.builder, self.first, self.count = flow, builder, first, count

    def view(self, base: SSAValue, offset: SSAValue, size: SSAValue) -> SSAValue:
        return self.builder.strided(base, offset, [size], [self.builder.index(1)])

    def part_of(self, run: Run) -> SSAValue:
        start = self.builder.binary("add", Materializer(self.builder).value(run.start), self.first)
        return self.view(run.base, start, self.count)

    def add(self, loop: ops.ForOp, staged: dict[Element, Run | Gather]) -> None:
        builder, block, rows = self.builder, self.builder.block, dict[Element, SSAValue]()
        for op, how in staged.items():
            type = F32 if isinstance(how, Run) else ops.GatherOp.lane_type(element_type(op.view))
            assert type is not None
            buffer = builder.alloc(type, [builder.index(tuning().lane_bytes // 4)], "local")
            buffer.name_hint = "lanes"
            rows[op] = self.view(buffer, builder.index(0), self.count)
            if isinstance(how, Gather):
                self.gather(how, rows[op])
            elif isinstance(op, ops.LoadOp):
                builder.add(ops.ConvertOp, (self.part_of(how), rows[op]))

        lanes = builder.loop(builder.index(0), self.count)
        lanes.independent, lanes.variable.name_hint = loop.independent, "lane"
        position = builder.at_end(lanes.block).binary("add", self.first, lanes.variable)
        copies: dict[SSAValue, SSAValue] = {loop.variable: position}
        for op, copy in [(op, builder.insert(op.clone(copies))) for op in loop.block.ops]:
            if isinstance(op, Element) and op in rows:
                _use_row(copy, rows[op], lanes.variable, builder.before(copy))

        builder.at_end(block)
        for op, how in staged.items():
            if isinstance(op, ops.StoreOp) and isinstance(how, Run):
                builder.add(ops.ConvertOp, (rows[op], self.part_of(how)))

    def gather(self, how: Gather, row: SSAValue) -> None:
        builder = self.builder
        total, offset = Materializer(builder).values([self.flow.layout(how.base).reach, how.offset])
        source = self.view(how.base, builder.index(0), total)
        operands = source, offset, self.part_of(how.indices), row
        builder.add(ops.GatherOp, operands, scale=Number.of(how.scale))


def _use_row(op: Operation, row: SSAValue, lane: SSAValue, builder: Builder) -> None:
    if isinstance(op, ops.StoreOp):
        assert isinstance(op.value.owner, ops.CastOp)
        op.operands = [row, lane, op.value.owner.input]
        return
    (old,), value = op.results, builder.load(row, [lane])
    for cast in [user for user in users(old) if isinstance(user, ops.CastOp)]:
        replace(cast, builder.cast(value, cast.result.type))
    replace(op, builder.cast(value, old.type))
