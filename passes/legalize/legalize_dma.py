from __future__ import annotations

from collections.abc import Iterable

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import erase, find
from choreo_dialect.types import spanned

from ..analysis.cache import flow_of
from ..analysis.future_pools import futures_of
from ..base import FunctionPass
from .pieces import Pieces


class LegalizeDma(FunctionPass):
    """Turn each DMA into a `choreo.copy` with merged dimensions, and fills for what is left.

    A transpose is a copy with permuted strides. A pad fills its border; a ragged tile is clipped,
    and what its source lacks is zeroed.
    """

    name = "choreo-legalize-dma"
    reaches = ops.Stage.LOWERED

    def needs_for(self, function: ops.FuncOp) -> Iterable[str]:
        transfers = find(function, (ops.DmaOp, ops.FillOp))
        if any(map(futures_of, transfers)):
            yield "lower-futures"
        views = (op.operands[0] for op in transfers)
        if any(spanned(view).rank and not isinstance(view.owner, ops.StridedOp) for view in views):
            yield "legalize-views"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        flow, builder = flow_of(function), Builder(function)
        for op in find(function, (ops.DmaOp, ops.FillOp)):
            pieces = Pieces(flow, op, builder.before(op))
            if isinstance(op, ops.DmaOp):
                pieces.transfer(op, may_alias=op.may_alias is not None)
            elif spanned(op.view).rank:
                pieces.fill(pieces.box(op.view), op.value)
            else:
                builder.store(op.view, (), op.value)
            erase(op)
