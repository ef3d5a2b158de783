from choreo_dialect import ops
from choreo_dialect.attributes import word
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.engine import SCRATCHPADS
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import erase, find, inline_before

from ..analysis.scratchpad import storage_of
from ..base import FunctionPass
from ..legalize.legalize_views import stage_reshapes


class DmaAssignScratchpads(FunctionPass):
    """Assign each buffer to a scratchpad. A `shared` buffer of one thread goes in the local one.

    It also rejects fragments and events, which a DMA machine does not support.
    """

    name = "choreo-dma-assign-scratchpads"
    needs = ("map-levels", "lower-futures")
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for op in find(function, (ops.FragmentOp, ops.EventOp))[:1]:
            what = "events" if isinstance(op, ops.EventOp) else "`mma` and fragments"
            message = f"{what} are not supported on a DMA machine; use --target=cpu or cuda"
            diagnostics.error(location_of(op), "unsupported", message)
        stage_reshapes(function)
        for op in find(function, ops.DeferOp):
            if find(op, ops.AllocOp):  # Its temporary would be freed before the wait.
                inline_before(op.block, op)
                erase(op)
        for op in find(function, ops.AllocOp):
            if op.sizes and not op.place and (storage := storage_of(op)) in SCRATCHPADS:
                op.place = word(storage)
