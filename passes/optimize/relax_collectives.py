from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.traversal import enclosing, erase, find, inline_before

from ..analysis.accesses import accesses_of, is_parameter
from ..analysis.alias import touching
from ..analysis.cost import guess
from ..analysis.races import Races
from ..analysis.uniformity import Dependence
from ..analysis.values import ValueFlow
from ..base import FunctionPass

_LARGEST_OWN_COPY = 256


class RelaxCollectives(FunctionPass):
    """Free a region of the barriers of its collective copies, if its threads share nothing else.

    Each thread then makes its own copy of a small tile, and runs from start to end undisturbed.
    """

    name = "choreo-relax-collectives"
    reaches = ops.Stage.OPTIMIZED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        shared: dict[ops.ParallelOp, list[Operation]] = {}
        for op in find(function, (ops.BarrierOp, ops.OnceOp)):
            if region := enclosing(op, ops.ParallelOp):
                shared.setdefault(region, []).append(op)
        if not shared:
            return
        flow = ValueFlow(function, distinct_arguments=False)
        dependence = Dependence(flow.structure)
        verdicts = [
            (r, found, _obstacle(flow, dependence, r, found)) for r, found in shared.items()
        ]
        for region, found, obstacle in verdicts:
            if obstacle:
                self.remark(diagnostics, region, f"its barriers stay: {obstacle}")
                continue
            for op in found:
                if isinstance(op, ops.OnceOp):
                    for access in accesses_of(op.block.ops):
                        if access.writes and isinstance(alloc := access.view.owner, ops.AllocOp):
                            alloc.per = None
                    inline_before(op.block, op)
                erase(op)
            self.remark(diagnostics, region, "its threads need no barriers")


def _obstacle(
    flow: ValueFlow, dependence: Dependence, region: ops.ParallelOp, found: list[Operation]
) -> str | None:
    if any(isinstance(op, ops.BarrierOp) and not op.implied for op in found):
        return "the program has barriers of its own"
    if find(region, (ops.TeamOp, ops.SignalOp)):
        return "it has teams or events"
    outer = enclosing(region, ops.ParallelOp)
    if len(find(region, ops.ParallelOp)) > 1 or (outer and outer.at_level is Level.GROUP):
        return "it is one of three levels"
    inside = flow.structure.inside(region)
    writes = [access for access in accesses_of(inside) if access.writes]
    for copy in (op.block.first_op for op in found if isinstance(op, ops.OnceOp)):
        alloc = copy.destination.owner if isinstance(copy, ops.DmaOp) else None
        if not (isinstance(copy, ops.DmaOp) and isinstance(alloc, ops.AllocOp) and alloc.per):
            return "a collective statement writes memory that is not the region's own"
        if copy.future and not flow.structure.contains(
            region, flow.aliases.pools[copy.future].home
        ):
            return "a collective copy assigns a future that outlives the region"
        others = [access for access in writes if access.op is not copy]
        if touching(flow, copy.source, others, copy) or (
            not alloc.owned and touching(flow, copy.destination, others, copy)
        ):
            return "something else writes a side of a collective copy"
        if alloc.owned and touching(
            flow,
            copy.destination,
            (a for a in others if not isinstance(a.op.parent_op(), ops.OnceOp)),
            copy,
        ):
            return "something else writes a side of a collective copy"
        if guess(flow.layout(copy.destination).count) > _LARGEST_OWN_COPY:
            return "a tile is too large for each thread to copy"
    for write in writes:
        others = (
            a
            for a in accesses_of(inside)
            if flow.aliases.roots(a.view) != flow.aliases.roots(write.view)
        )
        if any(map(is_parameter, flow.aliases.roots(write.view))) and touching(
            flow, write.view, others, region
        ):
            return "its arguments may overlap"
    if any(Races(flow, dependence, region, with_calls=True, ignored=found).conflicts()):
        return "they order accesses of different threads"
    return None
