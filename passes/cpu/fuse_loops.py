from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import ZERO, Atom, Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import find, walk

from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.loop_dependence import carried_dependence, is_computation
from ..analysis.strides import Element, address, elements, is_variable, perfect_nest, stride_in
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from .cores import note_independence

_LONG_ENOUGH = 1024
_MOST_LEVELS = 4


class FuseLoops(FunctionPass):
    """Make one loop of a short inner loop and an outer one that continues its accesses.

    That gives tiles of a few elements whole vectors to work on, and walks memory in order. Loops
    that stand between the two move outwards if the outer one's iterations are independent.
    """

    name = "choreo-fuse-loops"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for _ in range(_MOST_LEVELS):
            nests = [nest for loop in find(function, ops.ForOp) if len(nest := _nest(loop)) > 1]
            if not nests:
                return
            flow = flow_of(function)
            fusable = [part for nest in nests if (part := _fusable_part(flow, nest))]
            if not fusable:
                return
            builder = Builder(function)
            for nest in fusable:
                note_independence(flow, nest[-1])
            for nest in fusable:
                self.remark(diagnostics, nest[0], "fused with a loop around it")
                _fuse(flow, builder, nest[-1], nest[0])
            canonicalize(function)


def _nest(inner: ops.ForOp) -> list[ops.ForOp]:
    """A short innermost loop, and the loops around it that do nothing else, from the inside out."""
    if not 0 < (ops.constant_of(inner.high) or 1) < _LONG_ENOUGH:
        return []
    if not all(is_computation(op) and not isinstance(op, ops.ForOp) for op in walk(inner)[1:]):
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
    # The two variables may serve for nothing but addresses.
    derived = _derived(outer, inner)
    statements = (op for op in flow.structure.inside(outer) if not isinstance(op, ops.PureOp))
    return all(derived.isdisjoint(_other_than_addresses(op)) for op in statements)


def _derived(outer: ops.ForOp, inner: ops.ForOp) -> set[SSAValue]:
    """The variables of the two loops, and what is computed from them."""
    derived: set[SSAValue] = {outer.variable, inner.variable}
    for op in walk(outer):
        if isinstance(op, ops.PureOp) and not derived.isdisjoint(op.operands):
            derived.add(op.results[0])
    return derived


def _other_than_addresses(op: Operation) -> Sequence[SSAValue]:
    return op.operands[1 + len(op.indices) :] if isinstance(op, Element) else op.operands


def _fuse(flow: Flow, builder: Builder, outer: ops.ForOp, inner: ops.ForOp) -> None:
    """`inner` takes over the iterations of `outer`, which is left with one."""
    binary, zero = builder.binary, builder.index(0)
    make = Materializer(builder.before(inner))
    start: dict[Atom, Poly] = {flow.loops[loop].counters[0].symbol: ZERO for loop in (outer, inner)}
    count = binary("mul", binary("max", outer.high, zero), make.value(flow.poly(inner.high)))
    derived = _derived(outer, inner)
    for op in (op for op in _indexed(inner) if not derived.isdisjoint(op.operands)):
        base, stride = flow.layout(op.view).base, stride_in(flow, op, inner)
        assert stride is not None
        offset = address(flow, op).substitute(start)
        run = builder.strided(base, make.value(offset), [count], [make.value(stride)])
        run.name_hint = op.view.name_hint
        op.operands = [run, inner.variable, *_other_than_addresses(op)]
    inner.operands[1] = count
    inner.independent = inner.independent and outer.independent
    inner.vectorize = inner.vectorize and outer.vectorize
    outer.operands[1] = builder.index(1)
