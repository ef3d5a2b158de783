from choreo_dialect import ops
from choreo_dialect.attributes import word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.types import BOOL

from ..base import FunctionPass


class PruneGuard(FunctionPass):
    """Drop the second version of a body if no pass has made use of disjoint arguments."""

    name = "choreo-prune-guard"
    reaches = ops.Stage.OPTIMIZED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for op in function.block.ops:
            if isinstance(op, ops.IfOp) and op.guard == word("unused"):
                op.operands[0] = Builder(function).constant(1, BOOL)
