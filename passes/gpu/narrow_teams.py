from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.hopper import TensorCopyOp
from choreo_dialect.traversal import find, move_to_end, walk

from ..analysis.cache import flow_of
from ..analysis.roles import Roles, inner_regions, signals_of
from ..analysis.uniformity import VOLATILE, Dependence, union
from ..base import FunctionPass
from ..common.teams import instance_number
from .rings import only_issues
from .teams import nests_in, new_region


class GpuNarrowTeams(FunctionPass):
    """Let one thread of each group stand for a team that only waits, triggers and starts copies.

    The others would only poll beside it, and take issue slots from the teams that compute.
    """

    name = "choreo-gpu-narrow-teams"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        teams = [team for top in nests_in(function) for team in find(top, ops.TeamOp)]
        teams = [t for t in teams if find(t, TensorCopyOp) and only_issues(t, (TensorCopyOp,))]
        if not teams:
            return
        flow = flow_of(function)
        roles, dependence = Roles(flow), Dependence(flow.structure)
        for team in [team for team in teams if _may_narrow(team, roles, dependence)]:
            self.remark(diagnostics, team, "one thread of each group does the work of this team")
            _narrow(team)


def _may_narrow(team: ops.TeamOp, roles: Roles, dependence: Dependence) -> bool:
    inside, signals = walk(team)[1:], find(team, ops.SignalOp)
    varying = dependence.selection(team) | union(dependence.control[op] for op in inside)
    varying |= dependence.of(value for op in inside for value in op.operands)
    if varying & (Level.THREAD | VOLATILE) or not roles.knows(inside[0]):
        return False
    members = roles.reaching(inside[0])
    for signal in signals:
        others = (op for op in signals_of(signal.event, type(signal)) if op not in signals)
        # Block code acts for everybody, and so for those who would no longer count.
        if signal.event.threshold or any(
            not roles.knows(op) or roles.reaching(op) & members for op in others
        ):
            return False
    return True


def _narrow(team: ops.TeamOp) -> None:
    """Barriers around it keep what the other threads did before, and do after, in order with it."""
    body, region = list(team.block.ops), inner_regions(team)[-1]
    builder, per = Builder.around(team).at_end(team.block), Level.GROUP.word
    if region.at_level is Level.THREAD:
        builder.add(ops.BarrierOp, per=per, implied=UNIT)
        is_first = builder.compare("eq", instance_number(region, builder), builder.index(0))
        inner = builder.insert(ops.TeamOp(is_first)).block
        builder.add(ops.BarrierOp, per=per, implied=UNIT)
    else:
        leader = new_region(builder, Level.THREAD, [builder.index(1)])
        leader.resident, leader.block.args[0].name_hint, inner = (
            Number.of(1),
            "leader",
            leader.block,
        )
    for op in body:
        move_to_end(op, inner)
