from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import enclosing, find
from choreo_dialect.types import element_type

from ..analysis.flow import Flow
from ..base import FunctionPass


class GpuStageOverlaps(FunctionPass):
    """Send each copy of a kernel whose sides may overlap through a temporary buffer.

    The threads that share a copy keep no order among its elements.
    """

    name = "choreo-gpu-stage-overlaps"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        copies = [
            op for op in find(function, ops.DmaOp) if op.may_alias and enclosing(op, ops.ParallelOp)
        ]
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
