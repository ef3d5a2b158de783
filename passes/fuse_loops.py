from choreo_dialect import ops
from choreo_dialect.algebra.poly import ZERO
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import erase, find, inline_before

from .analysis.flow import Flow
from .analysis.independence import stride_in
from .base import CpuPass
from .canonicalize import canonicalize

_LONG_ENOUGH = 64
_MOST_LEVELS = 4


class FuseLoops(CpuPass):
    """Make one loop of two nested ones, if the inner is short and the outer continues its accesses.

    That gives tiles of a few elements whole vectors to work on. The order stays as it was.
    """

    name = "choreo-fuse-loops"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for _ in range(_MOST_LEVELS):
            nests = [(o, i) for i in find(function, ops.ForOp) if (o := _perfect_parent(i))]
            if not nests:
                return
            flow = Flow(function)
            fusable = [(outer, inner) for outer, inner in nests if _continues(flow, outer, inner)]
            if not fusable:
                return
            builder = Builder(function)
            for outer, inner in fusable:
                self.remark(diagnostics, inner, "fused with the loop around it")
                _fuse(flow, builder, outer, inner)
            canonicalize(function)


def _perfect_parent(inner: ops.ForOp) -> ops.ForOp | None:
    outer = inner.parent_op()
    if (
        not isinstance(outer, ops.ForOp)
        or not 0 < (ops.constant_of(inner.high) or 1) < _LONG_ENOUGH
    ):
        return None
    plain = all(isinstance(op, ops.PureOp | ops.LoadOp | ops.StoreOp) for op in inner.block.ops)
    alone = all(op is inner or isinstance(op, ops.PureOp) for op in outer.block.ops)
    from_zero = all(loop.step == 1 and ops.constant_of(loop.low) == 0 for loop in (outer, inner))
    return outer if plain and alone and from_zero else None


def _elements(loop: ops.ForOp) -> list[ops.LoadOp | ops.StoreOp]:
    return [op for op in loop.block.ops if isinstance(op, ops.LoadOp | ops.StoreOp)]


def _continues(flow: Flow, outer: ops.ForOp, inner: ops.ForOp) -> bool:
    width = flow.poly(inner.high)
    if flow.varies([width], outer) or width.interval[0] < 0:
        return False
    for op in _elements(inner):
        near, far = stride_in(flow, op, inner), stride_in(flow, op, outer)
        if (
            near is None
            or far != near * width
            or flow.varies([near], outer)
            or flow.structure.is_inside(flow.layout(op.view).base, outer)
        ):
            return False
    # The variables may serve for nothing but addresses.
    derived = {outer.variable, inner.variable}
    for op in flow.structure.inside(outer):
        if isinstance(op, ops.PureOp) and not derived.isdisjoint(op.operands):
            derived.add(op.results[0])
        elif isinstance(op, ops.StoreOp) and op.value in derived:
            return False
    return True


def _fuse(flow: Flow, builder: Builder, outer: ops.ForOp, inner: ops.ForOp) -> None:
    make = Materializer(builder.before(outer))
    start = {flow.loops[loop].counters[0].symbol: ZERO for loop in (outer, inner)}
    count = builder.binary(
        "mul",
        builder.binary("max", outer.high, builder.index(0)),
        make.value(flow.poly(inner.high)),
    )
    for op in _elements(inner):
        layout, stride = flow.layout(op.view), stride_in(flow, op, inner)
        assert stride is not None
        if isinstance(op.view.owner, ops.AllocOp) and not op.indices:
            continue
        offset = (
            layout.address(flow.polys(op.indices)).substitute(start)
            - flow.layout(layout.base).start
        )
        run = builder.strided(layout.base, make.value(offset), [count], [make.value(stride)])
        run.name_hint = op.view.name_hint
        op.operands = [run, outer.variable, *op.operands[1 + len(op.indices) :]]
    outer.operands[1] = count
    outer.vectorize = outer.vectorize and inner.vectorize
    inner.variable.replace_all_uses_with(outer.variable)
    inline_before(inner.block, inner)
    erase(inner)
