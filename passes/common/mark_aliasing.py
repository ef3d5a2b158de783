from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.base import flag
from choreo_dialect.traversal import find

from ..analysis.alias import Aliases, may_alias
from ..base import FunctionPass


class MarkAliasing(FunctionPass):
    """Mark each DMA whose sides may overlap although no check can say so.

    That is a copy from one argument to another, or from a future's data to its own buffer.
    """

    name = "choreo-mark-aliasing"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        aliases = Aliases(function)
        for op in find(function, ops.DmaOp):
            sources, destinations = aliases.roots(op.source), aliases.roots(op.destination)
            pairs = [(a, b) for a in sources for b in destinations]
            between_arguments = any(a is not b and may_alias(a, b, op) for a, b in pairs)
            reused = any(
                a is b and isinstance(a.owner, ops.AllocOp) and a.owner.owned for a, b in pairs
            )
            op.may_alias = flag(between_arguments or reused)
