from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Quotient
from choreo_dialect.algebra.formula import ge
from choreo_dialect.algebra.poly import ONE, Atom, Poly
from choreo_dialect.builder import Builder, view_type
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import find, replace
from choreo_dialect.types import is_integer, spanned

from ..analysis.cache import flow_of
from ..base import FunctionPass


class SettleChunks(FunctionPass):
    """Give the extent 1 to a chunk whose count is the run-time extent, rounded down.

    In `foreach b in [B / #p]`, `x.chunkat(p # b)` has `B / (#p * (B / #p))` elements. That is 1
    whenever the loop runs, and the later passes need to know it.
    """

    name = "choreo-settle-chunks"
    needs = ("lower-shapes",)
    reaches = ops.Stage.OPTIMIZED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        chunks = find(function, (ops.ChunkAtOp, ops.ChunkOp))
        if not (chunks := [op for op in chunks if None in spanned(op.result).dims]):
            return
        flow, builder = flow_of(function), Builder(function)
        counts: dict[Atom, Poly] = {}
        for op in chunks:
            given = op.chunks if isinstance(op, ops.ChunkAtOp) else op.counts
            extents, sizes = flow.layout(op.parent_view).sizes, flow.layout(op.result).sizes
            for value, extent, size in zip(given, extents, sizes, strict=True):
                is_bounded = isinstance(op, ops.ChunkAtOp)
                count = flow.components(value)[1] if is_bounded else flow.poly(value)
                if size.atom and _is_rounded_down(count, extent):
                    counts[size.atom] = count

        def ones_at(op: ops.PureOp, *polys: Poly) -> dict[Atom, Poly]:
            atoms = (poly.atom for poly in polys)
            return {
                a: ONE for a in atoms if a and a in counts and flow.proves(op, ge(counts[a], 1))
            }

        views = [(op, ones_at(op, *flow.layout(op.result).sizes)) for op in chunks if counts]
        extents = [
            op
            for op in find(function, ops.BinaryOp)
            if counts and op.kind.data == "div" and is_integer(op.result.type)
            if ones_at(op, flow.poly(op.result))
        ]
        changes: list[tuple[ops.PureOp, SSAValue]] = [
            (op, builder.constant(1, op.result.type)) for op in extents
        ]
        if views := [(op, ones) for op, ones in views if ones]:
            self.remark(diagnostics, views[0][0], "such chunks are known to have an extent of 1")
        for op, ones in views:
            parent, chunk = flow.layout(op.parent_view), flow.layout(op.result)
            origin = map(Poly.__sub__, chunk.origin, parent.origin)
            make = Materializer(builder.before(op))
            geometry = make.values(poly.substitute(ones) for poly in (*chunk.sizes, *origin))
            element, dims, storage = spanned(op.result)
            type = view_type(element, geometry[: len(dims)], storage)
            changes.append((op, builder.value(ops.WindowOp, (op.parent_view, *geometry), type)))
        for op, value in changes:
            replace(op, value)


def _is_rounded_down(count: Poly, extent: Poly) -> bool:
    """Whether `count` is `k * (extent / k)`, perhaps divided in several steps."""
    for atom in count.atoms():
        dividend, divisor = atom.poly, ONE
        while isinstance(step := dividend.atom, Quotient) and step.arguments[1].interval[0] >= 0:
            dividend, divisor = step.arguments[0], divisor * step.arguments[1]
            if dividend == extent and count == atom.poly * divisor:
                return True
    return False
