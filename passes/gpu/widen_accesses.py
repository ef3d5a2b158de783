from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple, cast

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE, Formula, Literal, conjuncts, lt
from choreo_dialect.algebra.poly import ZERO, Atom, Poly, Symbol, product
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import MOST_THREADS
from choreo_dialect.materialize import Materializer, huge_symbols
from choreo_dialect.ops.lanes import VECTOR_BYTES, MoveVectorOp
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import blocks, erase, is_defined_in, move_to_end, walk
from choreo_dialect.types import BOOL, element_type, scalar, size_in_bytes

from ..analysis.alias import touching
from ..analysis.cache import flow_of
from ..analysis.cost import guess
from ..analysis.flow import Flow
from ..analysis.loop_dependence import is_computation
from ..analysis.strides import Element, address, elements, is_variable
from ..base import FunctionPass
from ..context import tuning
from .axes import guard_of
from .coalescing import stride_of
from .plain import free_regions, is_global, is_known_before, redirect
from .teams import unrolled_loop


class Stream(NamedTuple):
    """The elements of `base` from `start` on, one for each value of a region's last variable."""

    base: SSAValue
    start: Poly


class Plan(NamedTuple):
    region: ops.ParallelOp
    lane: Symbol
    width: int
    streams: dict[Stream, list[Element]]
    guard: Formula


class GpuWidenAccesses(FunctionPass):
    """Let a thread run several neighbouring instances, with one 16-byte access for each buffer.

    That needs a region without loops whose accesses are all contiguous or the same for all lanes.
    Alignment is tested for each row. The threads of a misaligned row take single elements, in an
    order that still coalesces.
    """

    name = "choreo-gpu-widen-accesses"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        regions = [
            op
            for op in free_regions(function)
            if all(is_computation(o) and not isinstance(o, ops.ForOp) for o in walk(op)[1:])
        ]
        builder = Builder(function)
        for plan in [plan for op in regions if (plan := _plan(flow_of(function), op))]:
            self.remark(diagnostics, plan.region, f"a thread takes {plan.width} elements at a time")
            _widen(plan, builder)


def _plan(flow: Flow, region: ops.ParallelOp) -> Plan | None:
    counters, guard = flow.loops[region].counters, guard_of(region)
    lane = counters[-1]

    def is_known_on_entry(item: Poly | Formula) -> bool:
        return is_known_before(flow, region, item, given=counters)

    streams: dict[Stream, list[Element]] = {}
    for access in elements(region):
        stride = ZERO if is_variable(access) else stride_of(flow, access.accesses()[0], lane)
        base, start = flow.layout(access.view).base, address(flow, access) - lane.symbol.poly
        if stride == 1 and is_known_on_entry(start) and not is_defined_in(base, region):
            streams.setdefault(Stream(base, start), []).append(access)
        elif stride != 0:
            return None
    condition = flow.formula(guard.condition) if guard else TRUE
    if not (is_known_on_entry(condition) and _is_convex(condition, lane.symbol)):
        guard, condition = None, TRUE
    if not streams or not all(scalar(element_type(base)) for base, _ in streams):
        return None
    width = VECTOR_BYTES // max(size_in_bytes(element_type(base)) for base, _ in streams)
    instances = guess(product(counter.trips for counter in counters))
    body = guard.then.block if guard else region.block
    if (
        guess(lane.trips) < max(width, tuning().fewest_widened_instances)
        or not (instances >= MOST_THREADS or any(is_global(flow, b, region) for b, _ in streams))
        or any(start.offset % width for _, start in streams)
        or not all(_is_always_made(accesses, body) for accesses in streams.values())
        or _is_reordered(flow, region, streams)
    ):
        return None
    return Plan(region, lane.symbol, width, streams, condition)


def _is_convex(condition: Formula, lane: Symbol) -> bool:
    """Whether `condition`, if true for two lanes, is true for all lanes between them."""

    def is_linear(part: Formula) -> bool:
        split = part.poly.split(lane) if isinstance(part, Literal) else None
        return split is not None and not any(lane in poly.symbols for poly in split)

    parts = (part for part in conjuncts(condition) if lane in part.symbols)
    return not huge_symbols(condition) and all(map(is_linear, parts))


def _is_always_made(accesses: Sequence[Element], block: Block) -> bool:
    """Whether every path through `block` has one of the stores, or loads if there are none."""
    needed = [op for op in accesses if isinstance(op, ops.StoreOp)] or accesses
    return any(
        op in needed or (op.regions and all(_is_always_made(needed, b) for b in blocks(op)))
        for op in block.ops
    )


def _is_reordered(flow: Flow, region: ops.ParallelOp, streams: dict[Stream, list[Element]]) -> bool:
    """Whether an instance could notice that the streams are loaded first and stored last."""
    stream_of = {op: stream for stream, accesses in streams.items() for op in accesses}
    program = [op for op in elements(region) if not is_variable(op)]
    for position, store in enumerate(program):
        own = stream_of.get(store)
        later = (op for op in program[position + 1 :] if stream_of.get(op) != own)
        accesses = (op.accesses()[0] for op in later)
        if isinstance(store, ops.StoreOp) and touching(flow, store.view, accesses, store):
            return True
    return False


def _widen(plan: Plan, builder: Builder) -> None:
    region, width = plan.region, builder.index(plan.width)
    variable, count, body = region.block.args[-1], region.counts[-1], list(region.block.ops)
    threads = region.operands[len(region.counts) - 1] = builder.before(region).binary(
        "cdiv", count, width
    )
    instance = builder.at_start(region.block).add(ops.ScopeOp, bodies=[[variable.type]])
    for op in body:
        move_to_end(op, instance.block)
    variable.replace_all_uses_with(instance.block.args[0])
    guard = body[-1] if plan.guard is not TRUE else None

    meaning, make = Symbolic(), Materializer(builder.before(instance))
    first = builder.binary("mul", variable, width)
    is_aligned = builder.constant(1, BOOL)
    views: dict[Stream, SSAValue] = {}
    for stream in plan.streams:
        view = builder.strided(stream.base, make.value(stream.start), [count], [builder.index(1)])
        size = plan.width * size_in_bytes(element_type(view))
        test = builder.insert(ops.AlignedOp(builder.address(view, [builder.index(0)]), size))
        views[stream], is_aligned = view, builder.binary("and", is_aligned, test.result)
    low, high = meaning.poly(first), meaning.poly(first) + plan.width - 1
    exist = lt(high, meaning.poly(count))
    for end in (low, high):
        lanes: dict[Atom, Poly] = {plan.lane: end}
        exist &= plan.guard.substitute(lanes)
    branch = builder.branch(builder.binary("and", is_aligned, make.condition(exist)))

    builder.at_end(branch.then.block)
    vectors = {stream: _vector(stream, width, builder) for stream in plan.streams}
    ends = {
        stream: (
            builder.address(views[stream], [first]),
            builder.address(vector, [builder.index(0)]),
        )
        for stream, vector in vectors.items()
    }
    for stream, accesses in plan.streams.items():
        if any(isinstance(op, ops.LoadOp) for op in accesses):
            builder.insert(MoveVectorOp(*ends[stream], plan.width, stores=False))
    loop = unrolled_loop(builder, width)
    for stream, accesses in plan.streams.items():
        if any(isinstance(op, ops.StoreOp) for op in accesses):
            in_memory, own = ends[stream]
            builder.insert(MoveVectorOp(own, in_memory, plan.width, stores=True))
    position = builder.at_end(loop.block).binary("add", first, loop.variable)
    twins = _copy_body(instance, position, builder)
    if guard:
        twins[guard].operands[0] = builder.constant(1, BOOL)
    for stream, accesses in plan.streams.items():
        for access in accesses:
            redirect(cast(Element, twins[access]), vectors[stream], loop.variable)

    loop = builder.at_end(branch.otherwise.block).loop(builder.index(0), width)
    loop.unroll = Number.of(1)  # The rare path stays small.
    builder.at_end(loop.block)
    apart = builder.binary("add", variable, builder.binary("mul", loop.variable, threads))
    position = builder.choose(is_aligned, builder.binary("add", first, loop.variable), apart)
    builder.at_end(builder.branch(builder.compare("lt", position, count)).then.block)
    _copy_body(instance, position, builder)
    erase(instance)


def _vector(stream: Stream, width: SSAValue, builder: Builder) -> SSAValue:
    vector = builder.alloc(element_type(stream.base), [width], "local")
    vector.name_hint = f"{stream.base.name_hint or 'row'}_vector"
    return vector


def _copy_body(
    instance: ops.ScopeOp, position: SSAValue, builder: Builder
) -> dict[Operation, Operation]:
    """Emit the body for one instance. Returns the copy of each op."""
    values: dict[SSAValue, SSAValue] = {instance.block.args[0]: position}
    copies = [builder.insert(op.clone(values)) for op in instance.block.ops]
    return dict(zip(walk(instance)[1:], (op for copy in copies for op in walk(copy)), strict=True))
