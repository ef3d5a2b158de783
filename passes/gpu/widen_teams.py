from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, TRUE
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import WARP, Level
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import find, move_to_end, walk
from choreo_dialect.types import FUTURE, spanned

from ..analysis.cache import flow_of
from ..analysis.roles import Roles, Threads, first_of, inner_regions, signals_of, span
from ..analysis.uniformity import VOLATILE, Dependence
from ..base import FunctionPass
from ..common.teams import instance_number
from .rings import only_issues
from .teams import architecture

_COPYING = (ops.DmaOp, ops.FutureOp, ops.WaitLikeOp)


class GpuWidenTeams(FunctionPass):
    """Let the idle group or warp of a one-thread producer share the copies that threads make.

    One thread is enough to start TMA, but it would take a stage's time many times over to copy one.
    """

    name = "choreo-gpu-widen-teams"
    needs = ("map-levels",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        teams = list(filter(_copies_alone, find(function, ops.TeamOp)))
        if not teams:
            return
        flow = flow_of(function)
        roles, dependence = Roles(flow), Dependence(flow.structure)
        plans = [(team, _helpers(team, roles, dependence)) for team in teams]
        widths = {team: roles.nest(team).width for team, threads in plans if threads}
        for team, threads in ((team, threads) for team, threads in plans if threads):
            self.remark(diagnostics, team, f"{threads.bit_count()} threads share its copies")
            _widen(team, threads, widths[team])


def _copies_alone(team: ops.TeamOp) -> bool:
    copies = find(team, ops.DmaOp)
    sides = {spanned(side).storage for op in copies for side in (op.source, op.destination)}
    futures = (value for op in walk(team) for value in op.operands if value.type == FUTURE)
    return (
        level_at(team) is Level.THREAD
        and any(not (op.tma and architecture().has_tma) for op in copies)
        and bool(find(team, ops.SignalOp))
        and only_issues(team, _COPYING)
        and not ("local" in sides or find(team, ops.OnceOp) or any(op.after for op in copies))
        and all(isinstance(future.owner, ops.FutureOp) for future in futures)
    )


def _helpers(team: ops.TeamOp, roles: Roles, dependence: Dependence) -> Threads:
    """The team's group, or else its warp, if those threads do nothing that it does not."""
    inside, nest = walk(team)[1:], inner_regions(team)[0]
    if not roles.knows(team):
        return 0
    cases = roles.cases(team, roles.flow.formula(team.condition))
    member = cases.get(TRUE, 0)
    operands = [value for op in inside for value in op.operands]
    varying = dependence.of(operands) | dependence.control[team]
    if member.bit_count() != 1 or set(cases) - {TRUE, FALSE} or varying & (Level.THREAD | VOLATILE):
        return 0
    for event in {op.event for op in find(team, ops.SignalOp)}:
        if event.threshold or not all(map(nest.is_ancestor, signals_of(event, ops.SignalOp))):
            return 0
    buffers = (root for op in find(team, ops.DmaOp) for root in _roots(op, roles))
    if any(dependence.owners(root) & Level.THREAD for root in buffers):
        return 0
    futures = {value for value in operands if value.type == FUTURE}
    others = [op for op in walk(nest)[1:] if not team.is_ancestor(op)]
    if any(value in futures for op in others for value in op.operands):
        return 0
    busy = {roles.reaching(op) if roles.knows(op) else -1 for op in others if _does_work(op)}
    layout, first = roles.nest(team), first_of(member)
    group = layout.group(first // layout.width) & roles.everyone(team)
    for threads in (group, group & span(first // WARP * WARP, WARP)):
        if all(each & threads in (0, threads) for each in (*busy, roles.reaching(team))):
            return threads if threads != member else 0
    return 0


def _roots(op: ops.DmaOp, roles: Roles) -> list[SSAValue]:
    return [root for side in (op.source, op.destination) for root in roles.flow.aliases.roots(side)]


def _does_work(op: Operation) -> bool:
    return not (op.regions or isinstance(op, ops.PureOp | ops.ResultOp))


def _widen(team: ops.TeamOp, threads: Threads, width: int) -> None:
    """Its copies become collective, as `choreo-map-levels` would have made them."""
    builder, regions, per = Builder.around(team), inner_regions(team), Level.BLOCK.word
    group, lane = divmod(first_of(threads), width)
    condition = builder.constant(1, team.condition.type)
    for region in regions:
        number = instance_number(region, builder)
        if region.at_level is Level.GROUP:
            test = builder.compare("eq", number, builder.index(group))
        elif threads.bit_count() < width:
            warp = builder.binary("div", number, builder.index(WARP))
            test = builder.compare("eq", warp, builder.index(lane // WARP))
        else:
            continue
        condition = builder.binary("and", condition, test)
    team.operands[0] = condition
    for op in find(team, (ops.DmaOp, ops.WaitLikeOp)):
        if not (isinstance(op, ops.DmaOp) and op.in_flight):
            builder.after(op).add(ops.BarrierOp, per=per, implied=UNIT)
        if isinstance(op, ops.DmaOp):
            builder.before(op).add(ops.BarrierOp, per=per, implied=UNIT)
            move_to_end(op, builder.add(ops.OnceOp, bodies=[()], per=per).block)
