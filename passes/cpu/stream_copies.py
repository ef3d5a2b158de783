from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.base import UNIT
from choreo_dialect.traversal import find, users
from choreo_dialect.types import spanned

from ..analysis.accesses import accesses_by_root
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.streaming import streams
from ..analysis.structure import constant_bytes
from ..base import FunctionPass
from ..context import tuning


class StreamCopies(FunctionPass):
    """Mark the DMAs that write tiles of a large global buffer which the function never reads.

    Those bypass the cache, and so spare memory the reads that ordinary stores cause.
    """

    name = "choreo-stream-copies"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        copies = [
            op for op in find(function, ops.DmaOp) if spanned(op.destination).storage == "global"
        ]
        if copies:
            flow = flow_of(function)
            accesses = accesses_by_root(flow.structure.program, flow.aliases)
            for op in copies:
                if streams(flow, accesses, op) and not _leaves_registers(flow, op):
                    op.streaming = UNIT


def _leaves_registers(flow: Flow, op: ops.DmaOp) -> bool:
    """Streaming a small tile of sums would keep it in memory while it is computed."""
    alloc = op.source.owner
    size = constant_bytes(alloc, flow) if isinstance(alloc, ops.AllocOp) else None
    is_computed = any(isinstance(user, ops.StoreOp) for user in users(op.source))
    return size is not None and size <= tuning().register_bytes and is_computed
