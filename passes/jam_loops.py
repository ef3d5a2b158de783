from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number, word
from choreo_dialect.builder import UNIT, Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import (
    ancestors,
    erase,
    find,
    is_defined_in,
    move_to_end,
    replace,
)
from choreo_dialect.types import INDEX, element_type, is_float, size_in_bytes, spanned

from .analysis.cost import guess
from .analysis.flow import Flow
from .analysis.independence import accesses_of, arguments_may_overlap, carried_dependence, touching
from .analysis.strides import (
    FEWEST_LANES,
    LANE_BYTES,
    elements,
    innermost_loops,
    stride_in,
)
from .base import CpuPass
from .canonicalize import canonicalize
from .hoist_invariants import HoistInvariants
from .split_barriers import Splitter

_LANES = "choreo.lanes"
"""Marks the loops over a strip while the pass runs."""
_ROWS = 4
_LARGEST_NEST = 250


class Plan(NamedTuple):
    """With `overlaps`, the last strip repeats some iterations, so that it is whole."""

    loop: ops.ForOp
    width: int
    rows: ops.ForOp | None = None
    overlaps: bool = False


class JamLoops(CpuPass):
    """Interchange loops, so that the one that walks contiguous memory is innermost.

    A strip of that loop's iterations runs in step through the loops inside it, each with its own
    copy of the scalars; so sums vectorize across the strip and keep their order. If an outer
    loop reuses what the strip loads, four of its iterations run in step too.
    """

    name = "choreo-jam-loops"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [
            op for op in innermost_loops(function) if elements(op) and not arguments_may_overlap(op)
        ]
        if not loops:
            return
        flow = Flow(function)
        plans: list[Plan] = []
        claimed: set[Operation] = set()
        for inner in loops:
            if plan := self._plan(flow, inner, diagnostics):
                whole = plan.rows or plan.loop
                if claimed.isdisjoint(nest := flow.structure.between(whole, whole)):
                    claimed.update(nest)
                    plans.append(plan)
        for loop, width, rows, overlaps in plans:
            by_rows = f" by {_ROWS}" if rows else ""
            self.remark(diagnostics, loop, f"moved innermost, in strips of {width}{by_rows}")
            if overlaps:
                _jam_overlapping(loop, width)
            else:
                _jam(loop, width, is_vector=True)
            if rows:
                _jam(rows, _ROWS, is_vector=False)
        if plans:
            for loop in find(function, ops.ForOp):
                loop.attributes.pop(_LANES, None)
            canonicalize(function)
            HoistInvariants().run(function, diagnostics)

    def _plan(self, flow: Flow, inner: ops.ForOp, diagnostics: Diagnostics) -> Plan | None:
        loop = self._contiguous_loop(flow, inner, diagnostics)
        lanes = LANE_BYTES // max(size_in_bytes(element_type(op.view)) for op in elements(inner))
        outer = loop or inner
        strides = (
            stride_in(flow, op, outer) for op in elements(inner) if isinstance(op, ops.LoadOp)
        )
        if (
            any(stride == 2 for stride in strides)
            and _may_overlap_strips(flow, outer, lanes // 4)
            and (loop or not (_scattered(flow, inner, inner) or _obstacle(flow, inner)))
        ):
            return Plan(outer, lanes // 4, overlaps=True)
        return loop and Plan(loop, lanes, _reusing_loop(flow, inner, loop))

    def _contiguous_loop(
        self, flow: Flow, inner: ops.ForOp, diagnostics: Diagnostics
    ) -> ops.ForOp | None:
        """The loop around `inner` that would vectorize better than it does."""
        reduces = any(
            isinstance(op, ops.StoreOp)
            and stride_in(flow, op, inner) == 0
            and not is_defined_in(op.view, inner)
            for op in elements(inner)
        )
        trips = guess(flow.loops[inner].counters[0].trips)
        own = _scattered(flow, inner, inner)
        if (
            not own
            and not (reduces and not inner.vectorize and _sums_floats(inner))
            and not (reduces and trips < FEWEST_LANES)
        ):
            return None
        for loop in (op for op in ancestors(inner) if isinstance(op, ops.ForOp)):
            strides = [stride_in(flow, op, loop) for op in elements(inner)]
            if not any(s is not None and s.constant in (1, 2) for s in strides) or _scattered(
                flow, inner, loop
            ) >= max(own, 1):
                continue
            if guess(flow.loops[loop].counters[0].trips) < FEWEST_LANES:
                continue
            if reason := _obstacle(flow, loop):
                self.remark(diagnostics, loop, f"not moved innermost: {reason}")
                return None
            return loop
        return None


def _sums_floats(loop: ops.ForOp) -> bool:
    stored = (op.value.owner for op in elements(loop) if isinstance(op, ops.StoreOp))
    return any(
        isinstance(op, ops.BinaryOp)
        and is_float(op.result.type)
        and op.kind.data not in ("min", "max")
        for op in stored
    )


def _scattered(flow: Flow, inner: ops.ForOp, loop: ops.ForOp) -> int:
    """How many of the accesses in `inner` could not be vector loads and stores along `loop`."""
    strides = (stride_in(flow, op, loop) for op in elements(inner))
    return sum(stride is None or stride.constant not in (-1, 0, 1, 2) for stride in strides)


def _obstacle(flow: Flow, loop: ops.ForOp) -> str | None:
    inside = flow.structure.inside(loop)
    if loop.step != 1 or len(inside) > _LARGEST_NEST:
        return "it has a step, or a long body"
    controls = [op for op in inside if op.regions and find(op, ops.ForOp)]
    if any(is_defined_in(value, loop) for op in controls for value in op.operands):
        return "the loops inside it vary with it"
    return carried_dependence(flow, loop)


def _reusing_loop(flow: Flow, inner: ops.ForOp, lanes: ops.ForOp) -> ops.ForOp | None:
    """A loop further out that leaves the strip's loads where they are, as matmul's rows do."""
    loads = [
        op
        for op in elements(inner)
        if isinstance(op, ops.LoadOp) and stride_in(flow, op, lanes) != 0
    ]
    if not _sums_floats(inner):
        return None
    for loop in (op for op in ancestors(lanes) if isinstance(op, ops.ForOp)):
        reused = all(stride_in(flow, op, loop) == 0 for op in loads)
        if (
            reused
            and guess(flow.loops[loop].counters[0].trips) >= _ROWS
            and not _obstacle(flow, loop)
        ):
            return loop
    return None


def _may_overlap_strips(flow: Flow, loop: ops.ForOp, width: int) -> bool:
    """Whether there may be a whole strip, and running an iteration twice changes nothing."""
    inside = accesses_of(flow.structure.inside(loop))
    shared = [
        a
        for a in inside
        if not (isinstance(a.view.owner, ops.AllocOp) and is_defined_in(a.view, loop))
    ]
    reads = [access for access in shared if not access.writes]
    return guess(flow.loops[loop].counters[0].trips) >= width and not any(
        touching(flow, access.view, reads, loop) for access in shared if access.writes
    )


def _jam_overlapping(loop: ops.ForOp, width: int) -> None:
    builder = Builder.around(loop)
    lanes = builder.index(width)
    last = builder.binary("sub", loop.high, lanes)
    branch = builder.branch(builder.compare("le", loop.low, last))
    strips = builder.at_end(branch.then.block).loop(loop.low, loop.high, width)
    strips.variable.name_hint = "strip"
    first = builder.at_end(strips.block).binary("min", strips.variable, last)
    _run_in_step(loop, first, lanes, width, builder, is_vector=True)
    move_to_end(loop, branch.otherwise.block)


def _jam(loop: ops.ForOp, width: int, *, is_vector: bool) -> None:
    """Whole strips have a constant width, so that their scalars can stay in registers."""
    builder = Builder.around(loop)
    binary, lanes = builder.binary, builder.index(width)
    trips = binary("max", binary("sub", loop.high, loop.low), builder.index(0))
    rest = binary("rem", trips, lanes)
    end = binary("add", loop.low, binary("sub", trips, rest))
    strips = builder.loop(loop.low, end, width)
    strips.variable.name_hint = "strip"
    _run_in_step(loop, strips.variable, lanes, width, builder.at_end(strips.block), is_vector)
    if is_vector and ops.constant_of(rest) != 0:
        _run_in_step(loop, end, rest, width, builder.before(loop), is_vector)
    if is_vector:
        erase(loop)
    else:
        loop.operands[0] = end


def _run_in_step(
    loop: ops.ForOp, first: SSAValue, count: SSAValue, width: int, builder: Builder, is_vector: bool
) -> None:
    """Make the iterations the instances of a region, and let barriers keep them in step."""
    scope = builder.add(ops.ScopeOp, bodies=[()])
    region = builder.at_end(scope.block).add(ops.ParallelOp, [count], bodies=[[INDEX]])
    region.block.args[0].name_hint = loop.variable.name_hint
    copies = {
        loop.variable: builder.at_end(region.block).binary("add", first, region.block.args[0])
    }
    for op in loop.block.ops:
        builder.insert(op.clone(copies))  # pyright: ignore[reportArgumentType]
    for inner in find(region, ops.ForOp):
        if _LANES not in inner.attributes:
            builder.at_start(inner.block).add(ops.BarrierOp, per=word("block"), implied=UNIT)
    Splitter(region).run()
    for array in find(scope, ops.AllocOp):
        if (
            tuple(array.sizes) == (count,) and ops.constant_of(count) is None
        ):  # keep it on the stack
            element, _, storage = spanned(array.result)
            replace(array, builder.before(array).alloc(element, [builder.index(width)], storage))
    for phase in find(scope, ops.ParallelOp):
        lanes = builder.before(phase).loop(builder.index(0), phase.counts[0])
        if is_vector:
            lanes.independent = lanes.attributes[_LANES] = UNIT
        else:
            lanes.unroll = Number.of(_ROWS)
        phase.block.args[0].replace_all_uses_with(lanes.variable)
        for op in list(phase.block.ops):
            move_to_end(op, lanes.block)
        erase(phase)
