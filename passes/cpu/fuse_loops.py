from choreo_dialect import ops
from choreo_dialect.algebra.poly import ZERO, Atom, Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import find, walk

from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.loop_dependence import carried_dependence, is_computation
from ..analysis.nests import axes_of, derived_from, only_address, other_than_addresses
from ..analysis.strides import (
    Element,
    address,
    elements,
    is_rolled,
    is_variable,
    perfect_nest,
    stride_in,
)
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from .cores import note_independence

_LONG_ENOUGH = 1024
_MOST_LEVELS = 4


class FuseLoops(FunctionPass):
    """Collapse a short inner loop with an outer loop that continues its accesses in memory.

    Tiles of a few elements then fill whole vectors, and memory is walked in order. Loops nested
    between the two move outwards, if the outer loop's iterations are independent.
    """

    name = "choreo-fuse-loops"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for loop in fuse_loops(function):
            self.remark(diagnostics, loop, "a short loop is fused with a loop around it")


def fuse_loops(function: ops.FuncOp) -> list[ops.ForOp]:
    """Collapse the function's loops, and return the inner loops that became longer."""
    fused: list[ops.ForOp] = []
    for _ in range(_MOST_LEVELS):
        nests = [nest for loop in find(function, ops.ForOp) if len(nest := _nest(loop)) > 1]
        flow = flow_of(function) if nests else None
        fusable = [part for nest in nests if flow and (part := _fusable_part(flow, nest))]
        if not (flow and fusable):
            break
        for nest in fusable:
            note_independence(flow, nest[-1])
        for nest in fusable:
            _fuse(flow, Builder(function), nest[-1], nest[0])
            fused.append(nest[0])
        canonicalize(function)
    return fused


def _nest(inner: ops.ForOp) -> list[ops.ForOp]:
    """A short innermost loop and the loops perfectly nested around it, innermost first."""
    if not 0 < (ops.constant_of(inner.high) or 1) < _LONG_ENOUGH:
        return []
    if not all(is_computation(op) and not is_rolled(op) for op in walk(inner)[1:]):
        return []
    return perfect_nest(inner)


def _fusable_part(flow: Flow, nest: list[ops.ForOp]) -> list[ops.ForOp]:
    for depth, outer in enumerate(nest[1:], 1):
        if _continues(flow, outer, nest[0]):
            in_order = depth == 1 or not carried_dependence(flow, outer)
            return nest[: depth + 1] if in_order else []
    return []


def _indexed(loop: ops.ForOp) -> list[Element]:
    return [op for op in elements(loop) if not is_variable(op)]


def _continues(flow: Flow, outer: ops.ForOp, inner: ops.ForOp) -> bool:
    width = flow.poly(inner.high)
    if flow.varies([width], outer) or width.interval[0] < 0:
        return False
    for op in _indexed(inner):
        near, far = stride_in(flow, op, inner), stride_in(flow, op, outer)
        if (
            near is None
            or far != near * width
            or flow.varies([near], outer)
            or flow.structure.is_inside(flow.layout(op.view).base, outer)
        ):
            return False
    return only_address([axis for op in (outer, inner) for axis in axes_of(flow, op)], outer)


def _fuse(flow: Flow, builder: Builder, outer: ops.ForOp, inner: ops.ForOp) -> None:
    """Give `inner` the iterations of `outer`, which is left with a single iteration."""
    binary, zero = builder.binary, builder.index(0)
    make = Materializer(builder.before(inner))
    start: dict[Atom, Poly] = {flow.loops[loop].counters[0].symbol: ZERO for loop in (outer, inner)}
    count = binary("mul", binary("max", outer.high, zero), make.value(flow.poly(inner.high)))
    derived = derived_from([outer.variable, inner.variable], outer)
    for op in (op for op in _indexed(inner) if not derived.isdisjoint(op.operands)):
        base, stride = flow.layout(op.view).base, stride_in(flow, op, inner)
        assert stride is not None
        offset = address(flow, op).substitute(start)
        make = Materializer(builder.before(op if op.parent is not inner.block else inner))
        run = builder.strided(base, make.value(offset), [count], [make.value(stride)])
        run.name_hint = op.view.name_hint
        op.operands = [run, inner.variable, *other_than_addresses(op)]
    inner.operands[1], inner.unroll = count, None
    inner.independent = inner.independent and outer.independent
    inner.vectorize = inner.vectorize and outer.vectorize
    outer.operands[1] = builder.index(1)
