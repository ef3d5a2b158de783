from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.types import BOOL

from .analysis.independence import GUARD, RELIED_ON
from .base import FunctionPass


class PruneGuard(FunctionPass):
    """Drop the second version of a body if no pass has made use of disjoint arguments."""

    name = "choreo-prune-guard"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for op in function.block.ops:
            if GUARD in op.attributes and RELIED_ON not in op.attributes:
                op.operands[0] = Builder(function).constant(1, BOOL)
