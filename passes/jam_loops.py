from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number, word
from choreo_dialect.builder import UNIT, Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import ancestors, erase, find, is_defined_in, move_to_end, walk
from choreo_dialect.types import INDEX, element_type, is_float, size_in_bytes

from .analysis.cost import guess
from .analysis.flow import Flow
from .analysis.independence import carried_dependence, stride_in
from .base import CpuPass
from .canonicalize import canonicalize
from .hoist_invariants import HoistInvariants
from .split_barriers import Splitter

_LANE_BYTES = 256
"""Four 512-bit vectors: enough independent sums to keep the arithmetic units busy."""
_ROWS = 4
_FEWEST_LANES = 8
_LARGEST_NEST = 250


class JamLoops(CpuPass):
    """Interchange loops, so that the one that walks contiguous memory is innermost.

    A strip of that loop's iterations runs in step through the loops inside it, each with its own
    copy of the scalars; so sums vectorize across the strip and keep their order. If an outer
    loop reuses what the strip loads, four of its iterations run in step too.
    """

    name = "choreo-jam-loops"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        innermost = [op for op in find(function, ops.ForOp) if len(find(op, ops.ForOp)) == 1]
        nested = [
            loop for loop in innermost if any(isinstance(op, ops.ForOp) for op in ancestors(loop))
        ]
        if not nested:
            return
        flow = Flow(function)
        plans: dict[ops.ForOp, tuple[int, ops.ForOp | None]] = {}
        claimed: set[Operation] = set()
        for inner in nested:
            if (loop := self._contiguous_loop(flow, inner, diagnostics)) is None:
                continue
            rows = _reusing_loop(flow, inner, loop)
            whole = rows or loop
            if whole not in claimed and claimed.isdisjoint(flow.structure.inside(whole)):
                claimed.update((whole, *flow.structure.inside(whole)))
                widest = max(size_in_bytes(element_type(op.view)) for op in _elements(inner))
                plans[loop] = _LANE_BYTES // widest, rows
        for loop, (lanes, rows) in plans.items():
            self.remark(
                diagnostics,
                loop,
                f"moved innermost, in strips of {lanes}" + (f" by {_ROWS}" if rows else ""),
            )
            _jam(loop, lanes, is_vector=True)
            if rows:
                _jam(rows, _ROWS, is_vector=False)
        if plans:
            canonicalize(function)
            HoistInvariants().run(function, diagnostics)

    def _contiguous_loop(
        self, flow: Flow, inner: ops.ForOp, diagnostics: Diagnostics
    ) -> ops.ForOp | None:
        """The loop around `inner` that would vectorize better than it does."""
        reduces = any(
            isinstance(op, ops.StoreOp)
            and stride_in(flow, op, inner) == 0
            and not is_defined_in(op.view, inner)
            for op in _elements(inner)
        )
        trips = guess(flow.loops[inner].counters[0].trips)
        own = _scattered(flow, inner, inner)
        if (
            not own
            and not (reduces and not inner.vectorize and _sums_floats(inner))
            and not (reduces and trips < _FEWEST_LANES)
        ):
            return None
        for loop in (op for op in ancestors(inner) if isinstance(op, ops.ForOp)):
            strides = [stride_in(flow, op, loop) for op in _elements(inner)]
            if not any(s is not None and s.constant in (1, 2) for s in strides) or _scattered(
                flow, inner, loop
            ) >= max(own, 1):
                continue
            if guess(flow.loops[loop].counters[0].trips) < _FEWEST_LANES:
                continue
            if reason := _obstacle(flow, loop):
                self.remark(diagnostics, loop, f"not moved innermost: {reason}")
                return None
            return loop
        return None


def _elements(loop: Operation) -> list[ops.LoadOp | ops.StoreOp]:
    return [op for op in walk(loop) if isinstance(op, ops.LoadOp | ops.StoreOp)]


def _sums_floats(loop: ops.ForOp) -> bool:
    stored = (op.value.owner for op in _elements(loop) if isinstance(op, ops.StoreOp))
    return any(
        isinstance(op, ops.BinaryOp)
        and is_float(op.result.type)
        and op.kind.data not in ("min", "max")
        for op in stored
    )


def _scattered(flow: Flow, inner: ops.ForOp, loop: ops.ForOp) -> int:
    """How many of the accesses in `inner` could not be vector loads and stores along `loop`."""
    strides = (stride_in(flow, op, loop) for op in _elements(inner))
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
        for op in _elements(inner)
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


def _jam(loop: ops.ForOp, width: int, *, is_vector: bool) -> None:
    """Whole strips have a constant width, so that their scalars can stay in registers."""
    builder = Builder.around(loop)
    binary, lanes = builder.binary, builder.index(width)
    trips = binary("max", binary("sub", loop.high, loop.low), builder.index(0))
    rest = binary("rem", trips, lanes)
    end = binary("add", loop.low, binary("sub", trips, rest))
    strips = builder.loop(loop.low, end, width)
    strips.variable.name_hint = "strip"
    _run_in_step(loop, strips.variable, lanes, builder.at_end(strips.block), is_vector)
    if is_vector and ops.constant_of(rest) != 0:
        _run_in_step(loop, end, rest, builder.before(loop), is_vector)
    if is_vector:
        erase(loop)
    else:
        loop.operands[0] = end


def _run_in_step(
    loop: ops.ForOp, first: SSAValue, count: SSAValue, builder: Builder, is_vector: bool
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
        if not inner.independent:
            builder.at_start(inner.block).add(ops.BarrierOp, per=word("block"), implied=UNIT)
    Splitter(region).run()
    for phase in find(scope, ops.ParallelOp):
        lanes = builder.before(phase).loop(builder.index(0), phase.counts[0])
        if is_vector:
            lanes.independent = UNIT
        else:
            lanes.unroll = Number.of(_ROWS)
        phase.block.args[0].replace_all_uses_with(lanes.variable)
        for op in list(phase.block.ops):
            move_to_end(op, lanes.block)
        erase(phase)
