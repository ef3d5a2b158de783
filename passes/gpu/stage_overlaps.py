from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import enclosing, find

from ..base import FunctionPass
from ..common.relayout import through_temporaries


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
        through_temporaries(function, copies)
