from dataclasses import dataclass

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, le
from choreo_dialect.algebra.poly import ZERO
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.materialize import insert_check
from choreo_dialect.obligations import Obligation
from choreo_dialect.provenance import location_of

from ..analysis.accesses import buffer_name
from ..analysis.flow import Flow
from ..analysis.run_time_checks import record
from ..analysis.scratchpad import Peak, candidates
from ..base import FunctionPass


@dataclass(frozen=True)
class CheckScratchpad(FunctionPass):
    """Hold the `local` bytes of a thread and the `shared` bytes of a block to a capacity.

    A buffer is live from its first use to its last, or to the wait of a copy that uses it. A
    capacity of 0 is no limit.
    """

    name = "choreo-check-scratchpad"
    needs = ("resolve-with", "map-levels")
    local_bytes: int = 0
    shared_bytes: int = 0

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not (self.local_bytes or self.shared_bytes):
            return
        flow = Flow(function)
        capacities = {"local": self.local_bytes, "shared": self.shared_bytes}
        peaks = [
            (p, s) for s, capacity in capacities.items() if capacity for p in candidates(flow, s)
        ]
        for peak, storage in peaks:
            _hold(flow, peak, storage, capacities[storage], diagnostics)


def _hold(flow: Flow, peak: Peak, storage: str, capacity: int, diagnostics: Diagnostics) -> None:
    structure = flow.structure
    last = max((buffer.op for buffer in peak.buffers), key=structure.position.__getitem__)
    fits = le(peak.bytes, capacity)
    limit = f" bytes of {storage} memory are live here, and --{storage}-bytes is {capacity}"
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
