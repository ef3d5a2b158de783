from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

from xdsl.ir import Block, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number, word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import MOST_THREADS, WARP, Level
from choreo_dialect.ops.base import flag
from choreo_dialect.ops.lanes import ReduceTeamOp
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import blocks, erase, find, move_before, move_to_end, walk
from choreo_dialect.types import element_type, is_float

from ..analysis.accesses import buffer_name
from ..analysis.cache import flow_of
from ..analysis.cost import guess
from ..analysis.flow import Flow
from ..analysis.reductions import Reduction
from ..analysis.roles import calls_seeing_threads
from ..base import FunctionPass
from ..context import tuning
from .loop_nests import (
    TeamNest,
    counter_of,
    is_ordered_sum,
    iterations,
    team_nest,
    turn_into_axis,
    update_of,
)
from .plain import uses_tensor_cores
from .teams import block_of, is_team_code, new_region, regions_at

_TERMS_PER_THREAD = 4
_UNROLLED_TERMS = 16


@dataclass(frozen=True)
class GpuSpreadLoops(FunctionPass):
    """Turn the independent loops of a block or warp into thread regions.

    For a reduction, each thread keeps a partial result, and shuffles combine them. A float sum is
    reordered only under the `vectorize` hint or `fast_math`. Otherwise the threads compute its
    terms, a strip at a time, and one thread adds them in order.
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
        flow, builder = flow_of(function), Builder(function)
        kernels = regions_at(function, None)
        for nest in [n for op in kernels for n in self._nests(flow, op.block, diagnostics)]:
            _spread(flow, nest, builder)

    def _nests(self, flow: Flow, block: Block, diagnostics: Diagnostics) -> Iterator[TeamNest]:
        for op in block.ops:
            if isinstance(op, ops.ForOp) and (nest := self._nest(flow, op, diagnostics)):
                yield nest
            else:
                for inner in blocks(op):
                    yield from self._nests(flow, inner, diagnostics)

    def _nest(self, flow: Flow, loop: ops.ForOp, diagnostics: Diagnostics) -> TeamNest | None:
        if not is_team_code(loop) or find(loop, (ops.ParallelOp, ops.DmaOp)):
            return None

        def keeps_order(reduction: Reduction) -> bool:
            return (is_ordered_sum(reduction, loop) and not self.fast_math) or not _may_shuffle(
                loop
            )

        nest = team_nest(flow, loop, keeps_order)
        trips = guess(iterations(flow, [loop] if isinstance(nest, str) else nest.loops))
        if trips < tuning().fewest_spread_trips:
            return None
        if isinstance(nest, str):
            return self.remark(diagnostics, loop, f"not spread: {nest}")
        if (nest.ordered or nest.unordered) and trips < tuning().shortest_row:
            return None
        verdict = "spread over threads"
        for variable, _ in nest.unordered:
            verdict += f"; shuffles reduce `{buffer_name(variable)}`"
        for reduction in nest.ordered:
            verdict += f"; one thread reduces `{buffer_name(reduction.variable)}` in order"
        if nest.ordered and _may_shuffle(loop):
            verdict += ", which `: vectorize` would avoid"
        self.remark(diagnostics, loop, verdict)
        return nest


def _may_shuffle(loop: ops.ForOp) -> bool:
    """Whether the loop's team is certain to be one warp, or a block of whole warps."""
    kernel = block_of(loop)
    is_warpgroup = level_at(loop) is Level.GROUP and uses_tensor_cores(kernel)
    return not (is_warpgroup or calls_seeing_threads(kernel))


def _read_futures_before(loop: ops.ForOp) -> None:
    if not find(loop, (ops.DmaOp, ops.RotateOp, ops.WaitLikeOp, ops.FutureOp, ops.ParallelOp)):
        for op in find(loop, ops.FutureDataOp):
            move_before(op, loop)


def _spread(flow: Flow, nest: TeamNest, builder: Builder) -> None:
    top = nest.top
    for reduction in nest.unordered:
        _reduce_by_shuffles(reduction, top, builder)
    if nest.ordered:
        return _spread_terms(top, nest.ordered, builder)
    region = new_region(builder.before(top), Level.THREAD, [])
    move_to_end(top, region.block)
    for loop in nest.loops:
        turn_into_axis(loop, counter_of(flow, loop).trips, region, builder)


def _neutral(reduction: Reduction, builder: Builder) -> SSAValue:
    """A term that changes nothing. Adding 0.0 would change the sign of -0.0."""
    variable, kind = reduction
    return (
        builder.constant(-0.0, element_type(variable)) if kind == "add" else builder.load(variable)
    )


def _reduce_by_shuffles(reduction: Reduction, loop: ops.ForOp, builder: Builder) -> None:
    variable, kind = reduction
    own = builder.before(loop).variable(_neutral(reduction, builder))
    assert isinstance(own.owner, ops.AllocOp)
    own.owner.place, own.name_hint = word("stack"), variable.name_hint
    for op in find(loop, (ops.LoadOp, ops.StoreOp)):
        op.operands[0] = own if op.view is variable else op.view
    partials = None
    builder.after(loop)
    if level_at(loop) is Level.BLOCK:
        partials = builder.alloc(element_type(own), [builder.index(MOST_THREADS // WARP)], "shared")
        partials.name_hint = "partials"
    builder.insert(ReduceTeamOp(kind, own, partials))
    builder.store(variable, (), builder.combine(kind, builder.load(variable), builder.load(own)))


def _spread_terms(loop: ops.ForOp, reductions: list[Reduction], builder: Builder) -> None:
    threads = tuning().usual_threads if level_at(loop) is Level.BLOCK else WARP
    index, binary, length = builder.before(loop).index, builder.binary, threads * _TERMS_PER_THREAD
    buffers = [
        builder.alloc(element_type(r.variable), [index(length)], "shared") for r in reductions
    ]
    strips = builder.loop(loop.low, loop.high, length * loop.step)
    strips.variable.name_hint = "strip"
    builder.at_end(strips.block)
    left = binary("cdiv", binary("sub", loop.high, strips.variable), index(loop.step))
    count = binary("min", binary("max", left, index(0)), index(length))
    gathering = new_region(builder, Level.THREAD, [count])
    leader = new_region(builder, Level.THREAD, [index(1)])
    lane = gathering.block.args[0]
    lane.name_hint, leader.block.args[0].name_hint = loop.variable.name_hint, "leader"
    advance = builder.at_end(gathering.block).binary("mul", lane, index(loop.step))
    loop.variable.replace_all_uses_with(binary("add", strips.variable, advance))

    for reduction, terms in zip(reductions, buffers, strict=True):
        variable, store = reduction.variable, update_of(reduction.variable, walk(loop))
        terms.name_hint = "terms"
        if store.parent is not loop.block:
            builder.at_end(gathering.block).store(terms, [lane], _neutral(reduction, builder))
        builder.before(store).store(terms, [lane], _take_term(store, builder))

        total = builder.at_end(leader.block).variable(builder.load(variable))
        total.name_hint = variable.name_hint
        in_order = builder.loop(index(0), count)
        in_order.unroll = Number.of(_UNROLLED_TERMS)
        builder.store(variable, (), builder.load(total))
        term = builder.at_end(in_order.block).load(terms, [in_order.variable])
        builder.store(total, (), builder.combine(reduction.kind, builder.load(total), term))
        erase(store)
    for op in list(loop.block.ops):
        move_to_end(op, gathering.block)
    erase(loop)


def _take_term(store: ops.StoreOp, builder: Builder) -> SSAValue:
    """What a reduction's update combines with its variable."""
    update = store.value.owner
    assert isinstance(update, ops.BinaryOp)
    is_first = isinstance(load := update.lhs.owner, ops.LoadOp) and load.view is store.view
    term = update.rhs if is_first else update.lhs
    if update.kind.data != "sub":
        return term
    wraps = flag(not is_float(term.type))
    return builder.value(ops.UnaryOp, (term,), term.type, kind=word("neg"), wraps=wraps)
