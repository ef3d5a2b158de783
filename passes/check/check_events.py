from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import find

from ..analysis.rings import rings_of
from ..analysis.run_time_checks import record
from ..base import FunctionPass


class CheckEvents(FunctionPass):
    """Check that teams never wait for ever, and that their events order all that they share.

    A block is proved for all sizes, or shown to fail by a run of its waits, triggers and accesses.
    Where neither succeeds, its unordered accesses are a `possible-race`.
    """

    name = "choreo-check-events"
    needs = ("resolve-with", "map-levels")

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for ring in rings_of(function):
            barriers = map(location_of, find(ring.block, ops.BarrierOp))
            if any(diagnostics.has_error(at, "divergent-barrier") for at in barriers):
                continue  # what it would order is not known
            if ring.obstacle:
                from .ring_reports import report_faults, warn_of_doubts

                (report_faults if ring.faults else warn_of_doubts)(ring, diagnostics)
            else:
                record(function, len(ring.events))
