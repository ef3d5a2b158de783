from xdsl.ir import BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import maximum
from choreo_dialect.algebra.formula import ge, le
from choreo_dialect.algebra.poly import ZERO, Poly
from choreo_dialect.attributes import word
from choreo_dialect.builder import Builder, view_type
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.hopper import TensorMapOp
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import erase, find
from choreo_dialect.types import is_spanned, spanned

from ..analysis.cache import flow_of
from ..base import FunctionPass


class LegalizeViews(FunctionPass):
    """Turn each chain of views into one `choreo.strided`: a buffer, an offset, sizes and strides.

    A reshape that strides cannot express goes through a temporary buffer. A result is copied unless
    it is a global buffer that the function allocated and can pass to its caller.
    """

    name = "choreo-legalize-views"
    needs = ("lower-shapes",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        _copy_results(function)
        stage_reshapes(function)
        _Legalizer(function).run()


def _copy_results(function: ops.FuncOp) -> None:
    builder = Builder(function)
    for op in find(function, ops.ReturnOp):
        for position, value in enumerate(op.values):
            if not is_spanned(value.type):
                continue
            alloc = value.owner
            if not (
                isinstance(alloc, ops.AllocOp)
                and spanned(value).storage == "global"
                and not alloc.owned
                and value not in op.values[:position]
            ):
                sizes = Materializer(builder.before(op)).values(Symbolic().layout(value).sizes)
                alloc = builder.add(
                    ops.AllocOp, sizes, view_type(spanned(value).element, sizes, "global")
                )
                alloc.result.name_hint = "result"
                builder.dma(value, alloc.result)
                op.operands[position] = alloc.result
            alloc.place = word("heap")


def stage_reshapes(function: ops.FuncOp) -> None:
    """Remove from DMA operands the reshapes that strides cannot express."""

    def reshapes(op: ops.DmaOp) -> list[tuple[int, ops.SpanAsOp]]:
        sides = enumerate(side.owner for side in op.operands[:2])
        return [(side, owner) for side, owner in sides if isinstance(owner, ops.SpanAsOp)]

    copies = [op for op in find(function, ops.DmaOp) if reshapes(op)]
    if not copies:
        return
    flow, builder = flow_of(function), Builder(function)
    for op in copies:
        for side, reshape in reshapes(op):
            parent = flow.layout(reshape.source)
            if flow.proves(op, parent.reshape(flow.polys(reshape.sizes))[1]):
                continue
            sizes = Materializer(builder.before(op)).values(parent.sizes)
            other = op.operands[1 - side]
            if (
                op.is_plain
                and not isinstance(other.owner, ops.SpanAsOp)
                and flow.proves(op, flow.layout(other).is_contiguous & flow.layout(other).fits)
            ):
                op.operands[side], op.operands[1 - side] = (
                    reshape.source,
                    _reshaped(builder, other, sizes),
                )
                continue
            temporary = builder.alloc(spanned(other).element, sizes, "local")
            op.operands[side] = _reshaped(builder, temporary, list(reshape.sizes))
            if side == 0:
                builder.dma(reshape.source, temporary)
            else:
                builder.after(op).dma(temporary, reshape.source)


def _reshaped(builder: Builder, view: SSAValue, sizes: list[SSAValue]) -> SSAValue:
    element, _, storage = spanned(view)
    return builder.value(ops.SpanAsOp, (view, *sizes), view_type(element, sizes, storage))


class _Legalizer:
    def __init__(self, function: ops.FuncOp) -> None:
        self.flow = flow_of(function)
        self.builder = Builder(function)
        self.legal: dict[SSAValue, SSAValue] = {}

    def run(self) -> None:
        program = self.flow.structure.program
        changes = [
            (op, position, self.operand(op, operand))
            for op in program
            if not isinstance(
                op,
                ops.ViewOp
                | ops.SpanOp
                | ops.ExtentOp
                | ops.DisjointOp
                | ops.ReturnOp
                | ops.GeometryOp
                | ops.PlaceOp
                | TensorMapOp,
            )
            for position, operand in enumerate(op.operands)
            if is_spanned(operand.type) and not is_fragment(operand)
        ]
        for op, position, view in changes:
            op.operands[position] = view
        for op in reversed(program):
            if isinstance(op, ops.PureOp) and not op.results[0].uses:
                erase(op)

    def operand(self, user: Operation, view: SSAValue) -> SSAValue:
        layout, builder = self.flow.layout(view), self.builder
        if not layout.sizes and isinstance(view.owner, ops.AllocOp | ops.PlaceOp):
            return view
        if isinstance(user, ops.SelectOp):  # the select stands for its frame, not for its view
            make = Materializer(builder.before(user))
            geometry = map(make.values, (layout.frame, layout.strides))
            return builder.strided(layout.base, make.value(layout.offset), *geometry)
        if isinstance(user, ops.ChoreoOp) and user.TAKES_RAGGED_VIEWS:
            pairs = zip(layout.sizes, layout.room, layout.valid, strict=True)
            valid = [
                n if self.flow.proves(user, le(n, room)) else least for n, room, least in pairs
            ]
            if user.may_pass_edge(view):
                valid = [n if self.flow.proves(user, ge(n, 0)) else maximum(n, ZERO) for n in valid]
            builder.before(user)
            return self.strided(view, valid)
        if view not in self.legal:
            if isinstance(view, BlockArgument):
                builder.at_entry().location = view.location
            else:
                assert isinstance(view.owner, Operation)
                builder.after(view.owner)
            self.legal[view] = self.strided(view, list(layout.sizes))
            self.legal[view].name_hint = view.name_hint
        return self.legal[view]

    def strided(self, view: SSAValue, valid: list[Poly]) -> SSAValue:
        layout, make = self.flow.layout(view), Materializer(self.builder)
        geometry = map(make.values, (layout.sizes, layout.strides, valid))
        storage = None if is_spanned(layout.base.type) else spanned(view).storage
        return self.builder.strided(
            layout.base, make.value(layout.start), *geometry, storage=storage
        )
