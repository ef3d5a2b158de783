from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import UNIT
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import find
from choreo_dialect.types import element_type, size_in_bytes, spanned

from .analysis.effects import Access, accesses_by_root
from .analysis.flow import Flow
from .base import CpuPass

_LEAST_BUFFER = 4 << 20
_LEAST_ROW = 256


class StreamStores(CpuPass):
    """Mark the DMAs that write tiles of a large global buffer which the function never reads.

    Those bypass the cache, and so spare memory the reads that ordinary stores cause.
    """

    name = "choreo-stream-stores"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        copies = [
            op for op in find(function, ops.DmaOp) if spanned(op.destination).storage == "global"
        ]
        if copies:
            flow = Flow(function)
            accesses = accesses_by_root(flow.structure.program, flow.aliases)
            for op in copies:
                if streams(flow, accesses, op):
                    op.streaming = UNIT


def streams(flow: Flow, accesses: Mapping[SSAValue, Sequence[Access]], op: ops.DmaOp) -> bool:
    """Sizes that are only known at run time are tested there."""
    tile, element = flow.layout(op.destination), size_in_bytes(element_type(op.destination))
    if (
        tile.base not in accesses
        or spanned(tile.base).storage != "global"
        or op.amounts
        or op.zfill
    ):
        return False
    row = 1.0
    for size, stride in reversed(list(zip(tile.sizes, tile.strides, strict=True))):
        if size != 1 and stride.constant != row:
            break
        row *= size.interval[1]
    is_large = flow.layout(tile.base).count.interval[1] * element >= _LEAST_BUFFER
    only_copied_to = all(
        isinstance(a.op, ops.ReturnOp) or (a.writes and isinstance(a.op, ops.DmaOp))
        for a in accesses[tile.base]
    )
    return (
        is_large and row * element >= _LEAST_ROW and only_copied_to and bool(flow.points[op].loops)
    )
