from dataclasses import dataclass

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, le
from choreo_dialect.algebra.poly import ZERO
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.materialize import insert_check
from choreo_dialect.obligations import Obligation
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import find

from ..analysis.accesses import buffer_name
from ..analysis.flow import Flow
from ..analysis.run_time_checks import record
from ..analysis.scratchpad import Peak, candidates, is_for_tensor_cores
from ..base import FunctionPass
from ..context import current_target


@dataclass(frozen=True)
class CheckScratchpad(FunctionPass):
    """Hold the `local` bytes of a thread and the `shared` bytes of a block to a capacity.

    A buffer is live from its first use to its last, or to the wait of a copy that uses it. A
    capacity of 0 is no limit. What `tma` and warpgroups use must also fit the target.
    """

    name = "choreo-check-scratchpad"
    needs = ("resolve-with", "map-levels")
    local_bytes: int = 0
    shared_bytes: int = 0

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        uses_tensors = any(op.tma for op in find(function, ops.DmaOp)) or find(function, ops.MmaOp)
        on_chip = current_target().shared_bytes if uses_tensors else 0
        if not (self.local_bytes or self.shared_bytes or on_chip):
            return
        flow = Flow(function)
        capacities = {"local": self.local_bytes, "shared": self.shared_bytes}
        peaks = [
            (peak, capacity, f"{storage} memory are live here, and --{storage}-bytes is")
            for storage, capacity in capacities.items()
            for peak in (candidates(flow, storage) if capacity else ())
        ]
        if on_chip and not 0 < self.shared_bytes <= on_chip:
            what = "shared memory for `tma` and products are live here, and a block has"
            peaks += [(p, on_chip, what) for p in candidates(flow, "shared", is_for_tensor_cores)]
        for peak, capacity, what in peaks:
            _hold(flow, peak, capacity, f" bytes of {what} {capacity}", diagnostics)


def _hold(flow: Flow, peak: Peak, capacity: int, limit: str, diagnostics: Diagnostics) -> None:
    structure = flow.structure
    last = max((buffer.op for buffer in peak.buffers), key=structure.position.__getitem__)
    fits = le(peak.bytes, capacity)
    if flow.proves(last, fits):
        record(structure.function, 1)
    elif fits is FALSE:
        notes = [
            Note(location_of(b.op), f"`{buffer_name(b.op.result)}` takes {b.bytes} bytes")
            for b in peak.buffers
        ]
        diagnostics.error(location_of(last), "scratchpad-overflow", f"{peak.bytes}{limit}", notes)
    else:
        sized = [
            b
            for b in peak.buffers
            if all(structure.definition(s) < structure.position[last] for s in b.bytes.symbols)
        ]
        total = sum((buffer.bytes for buffer in sized), ZERO)
        names = ", ".join(f"`{buffer_name(buffer.op.result)}`" for buffer in sized)
        obligation = Obligation(
            le(total, capacity), "scratchpad-overflow", [total, f"{limit}: {names}"]
        )
        insert_check(obligation, Builder.around(last))
