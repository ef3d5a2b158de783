from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.fragments import statements_on
from choreo_dialect.ops.hopper import DrainOp
from choreo_dialect.traversal import erase, find

from ..base import FunctionPass
from .control_flow import ControlFlow
from .teams import nests_in


class GpuSkipZeros(FunctionPass):
    """Let a `wgmma` overwrite sums that are always zero before it, and drop the fills.

    That spares a register move for each sum in every pass of attention or of a scaled product.
    """

    name = "choreo-gpu-skip-zeros"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for top in nests_in(function):
            for fragment in find(top, ops.FragmentOp):
                if len(fragment.dims) == 2:
                    _skip(fragment, top)


def _is_zero_fill(op: Operation) -> bool:
    return isinstance(op, ops.MmaFillOp) and ops.constant_of(op.value) == 0


def _skip(fragment: ops.FragmentOp, top: ops.ParallelOp) -> None:
    uses = [op for op, _ in statements_on(fragment) if not isinstance(op, DrainOp)]
    graph = ControlFlow(top, {fragment, *uses})
    fresh = [
        op
        for op in uses
        if isinstance(op, ops.MmaOp)
        and op.is_wgmma
        and op.sums is fragment.result
        and all(map(_is_zero_fill, graph.nearest(op, forwards=False)))
    ]
    for op in fresh:
        op.overwrites = UNIT
    for fill in filter(_is_zero_fill, uses):
        if all(op is fragment or op in fresh for op in graph.nearest(fill, forwards=True)):
            erase(fill)
