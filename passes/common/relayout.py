"""Changing how a tile is stored, and sending copies through tiles of their own."""

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.builder import Builder
from choreo_dialect.layout import dense_strides
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import replace, users
from choreo_dialect.types import element_type, spanned

from ..analysis.flow import Flow

_WINDOWS = (ops.ChunkAtOp, ops.ChunkOp, ops.SubspanOp, ops.WindowOp, ops.SqueezeOp, ops.PickOp)


def may_be_strided(view: SSAValue) -> bool:
    """Whether its users take its strides from its layout, and keep no pointer."""
    if isinstance(view.owner, ops.AllocOp) and view.owner.owned:
        return False
    return all(
        isinstance(user, ops.LoadOp | ops.StoreOp | ops.DmaOp | ops.FillOp)
        or (isinstance(user, _WINDOWS) and may_be_strided(user.result))
        for user in users(view)
    )


def rearrange(tile: ops.AllocOp, order: list[int], padded: list[Poly], builder: Builder) -> None:
    """Store the tile's dimensions in this order, with room for the padded sizes."""
    make, (element, _, storage) = Materializer(builder.before(tile)), spanned(tile.result)
    stored = [padded[axis] for axis in order]
    buffer = builder.alloc(element, make.values(stored), storage, tile.per)
    buffer.name_hint = tile.result.name_hint
    strides = [dense_strides(stored)[order.index(axis)] for axis in range(len(order))]
    replace(tile, builder.strided(buffer, builder.index(0), tile.sizes, make.values(strides)))


def through_temporaries(function: ops.FuncOp, copies: list[ops.DmaOp]) -> None:
    """Make each copy read all of its source before it writes, as its sides may overlap."""
    if not copies:
        return
    flow, builder = Flow(function), Builder(function)
    for op in copies:
        sizes = Materializer(builder.before(op)).values(flow.layout(op.source).sizes)
        staged = builder.alloc(element_type(op.source), sizes, "local")
        staged.name_hint = "staged"
        builder.dma(op.source, staged, after=op.after)
        op.operands[0] = staged
        op.may_alias = op.in_flight = None
