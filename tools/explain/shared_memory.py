"""What fills the shared memory of a block that uses tensor copies or products."""

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly

from ...passes.analysis.scratchpad import is_for_tensor_cores, peak
from ...targets.cuda import ARCHITECTURES
from .amounts import bytes_text
from .names import buffer_label
from .sizes import SizedFlow

_BYTES_OF_A_SLOT = 8  # an mbarrier
_ARCHITECTURE = "sm_90"


def shared_memory(flow: SizedFlow) -> list[tuple[str, str]]:
    largest = peak(flow, "shared")
    if not (largest and any(is_for_tensor_cores(buffer.op) for buffer in largest.buffers)):
        return []
    rows = [(buffer_label(each.op.result), bytes_text(each.bytes)) for each in largest.buffers]
    slots = sum(op.length for op in flow.structure.program if isinstance(op, ops.EventOp))
    if slots:
        rows.append(("events", bytes_text(Poly.of(slots * _BYTES_OF_A_SLOT))))
    total = largest.bytes + slots * _BYTES_OF_A_SLOT
    text, capacity = bytes_text(total), ARCHITECTURES[_ARCHITECTURE].shared_bytes
    if total.constant is not None:
        text += f", {total.constant / capacity:.0%} of what a block may have on {_ARCHITECTURE}"
    return [*rows, ("in all", text)]
