from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import ancestors, find, is_defined_in
from choreo_dialect.types import element_type, is_float, size_in_bytes

from ..analysis.accesses import accesses_of
from ..analysis.alias import arguments_may_overlap, touching
from ..analysis.cache import flow_of
from ..analysis.cost import guessed_trips
from ..analysis.flow import Flow
from ..analysis.loop_dependence import carried_dependence
from ..analysis.strides import elements, innermost_loops, is_scattered, stride_in
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..context import tuning
from ..optimize.hoist_invariants import hoist_invariants
from .strips import Strips

_FEWEST_ROWS, _MOST_ROWS = 4, 8
_LARGEST_NEST = 250


class Plan(NamedTuple):
    """With `overlaps`, the last strip repeats some iterations to reach the full width."""

    loop: ops.ForOp
    width: int
    rows: ops.ForOp | None = None
    height: int = 1
    overlaps: bool = False


class JamLoops(FunctionPass):
    """Interchange loops, so that the one that walks contiguous memory is innermost.

    The loop is strip-mined, and a strip's iterations run in lockstep through the inner loops, each
    with private scalars. Sums then vectorize across the strip and keep their order. If an outer
    loop reuses what the strip loads, a few of its iterations run in lockstep too (unroll and jam).
    """

    name = "choreo-jam-loops"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [
            op for op in innermost_loops(function) if elements(op) and not arguments_may_overlap(op)
        ]
        if not loops:
            return
        flow = flow_of(function)
        plans: list[Plan] = []
        claimed: set[Operation] = set()
        for inner in loops:
            if plan := self._plan(flow, inner, diagnostics):
                whole = plan.rows or plan.loop
                if claimed.isdisjoint(nest := flow.structure.between(whole, whole)):
                    claimed.update(nest)
                    plans.append(plan)
        strips = Strips(function)
        for loop, width, rows, height, overlaps in plans:
            self.remark(
                diagnostics, loop, f"a loop is moved innermost, in strips of {height} x {width}"
            )
            for inner in find(rows or loop, ops.ForOp):
                strips.keep_in_step(inner)
            (strips.overlapping_lanes if overlaps else strips.lanes)(loop, width)
            if rows:
                strips.rows(rows, height)
        if plans:
            strips.finish()
            canonicalize(function)
            for op, what in hoist_invariants(function):
                self.remark(diagnostics, op, what)

    def _plan(self, flow: Flow, inner: ops.ForOp, diagnostics: Diagnostics) -> Plan | None:
        loop = self._contiguous_loop(flow, inner, diagnostics)
        lanes = tuning().lane_bytes // max(
            size_in_bytes(element_type(op.view)) for op in elements(inner)
        )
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
        if loop is None or (rows := _reusing_loop(flow, inner, loop)) is None:
            return loop and Plan(loop, lanes)
        if _FEWEST_ROWS * tuning().lane_bytes > tuning().register_bytes:
            lanes //= 2
        is_narrow = guessed_trips(flow, loop) <= lanes // 2 and loop.constant_trips
        is_tall = is_narrow and guessed_trips(flow, rows) >= _MOST_ROWS
        return Plan(loop, lanes, rows, _MOST_ROWS if is_tall else _FEWEST_ROWS)

    def _contiguous_loop(
        self, flow: Flow, inner: ops.ForOp, diagnostics: Diagnostics
    ) -> ops.ForOp | None:
        """A loop around `inner` that would vectorize better than `inner`, if any."""
        reduces = any(
            isinstance(op, ops.StoreOp)
            and stride_in(flow, op, inner) == 0
            and not is_defined_in(op.view, inner)
            for op in elements(inner)
        )
        trips = guessed_trips(flow, inner)
        own = _scattered(flow, inner, inner)
        if (
            not own
            and not (reduces and not inner.vectorize and _sums_floats(inner))
            and not (reduces and trips < tuning().fewest_lanes)
        ):
            return None
        for loop in (op for op in ancestors(inner) if isinstance(op, ops.ForOp)):
            strides = [stride_in(flow, op, loop) for op in elements(inner)]
            if not any(s is not None and s.constant in (1, 2) for s in strides) or _scattered(
                flow, inner, loop
            ) >= max(own, 1):
                continue
            if guessed_trips(flow, loop) < tuning().fewest_lanes:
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
    return sum(map(is_scattered, strides))


def _obstacle(flow: Flow, loop: ops.ForOp) -> str | None:
    inside = flow.structure.inside(loop)
    if loop.step != 1 or len(inside) > _LARGEST_NEST:
        return "it has a step, or a long body"
    controls = [op for op in inside if op.regions and find(op, ops.ForOp)]
    if any(is_defined_in(value, loop) for op in controls for value in op.operands):
        return "the loops inside it vary with it"
    return carried_dependence(flow, loop)


def _reusing_loop(flow: Flow, inner: ops.ForOp, lanes: ops.ForOp) -> ops.ForOp | None:
    """An outer loop in which the strip's loads are invariant, like the row loop of a matmul."""
    loads = [
        op
        for op in elements(inner)
        if isinstance(op, ops.LoadOp) and stride_in(flow, op, lanes) != 0
    ]
    if not _sums_floats(inner):
        return None
    for loop in (op for op in ancestors(lanes) if isinstance(op, ops.ForOp)):
        reused = all(stride_in(flow, op, loop) == 0 for op in loads)
        if reused and guessed_trips(flow, loop) >= _FEWEST_ROWS and not _obstacle(flow, loop):
            return loop
    return None


def _may_overlap_strips(flow: Flow, loop: ops.ForOp, width: int) -> bool:
    """Whether the loop may fill a strip, and its iterations are idempotent."""
    inside = accesses_of(flow.structure.inside(loop))
    shared = [
        a
        for a in inside
        if not (isinstance(a.view.owner, ops.AllocOp) and is_defined_in(a.view, loop))
    ]
    reads = [access for access in shared if not access.writes]
    return guessed_trips(flow, loop) >= width and not any(
        touching(flow, access.view, reads, loop) for access in shared if access.writes
    )
