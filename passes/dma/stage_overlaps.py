from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import find

from ..analysis.future_pools import is_owned
from ..base import FunctionPass
from ..common.relayout import through_temporaries


class DmaStageOverlaps(FunctionPass):
    """Stage a copy through a temporary if it may read the future's buffer that it writes."""

    name = "choreo-dma-stage-overlaps"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        copies = [
            op for op in find(function, ops.DmaOp) if op.may_alias and is_owned(op.destination)
        ]
        for op in copies:
            self.remark(diagnostics, op, "it may overwrite its source, so it takes two transfers")
        through_temporaries(function, copies)
