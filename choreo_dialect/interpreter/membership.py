"""Who belongs to a team. Its barriers cannot wait until all others have declined to join."""

from __future__ import annotations

from math import prod
from typing import Any

from xdsl.ir import BlockArgument, Operation, SSAValue

from .. import ops
from ..levels import MOST_THREADS, Level
from ..traversal import ancestors, defining_block
from .forecast import Evaluator, Forecast, inner_regions
from .strands import Strand, Team


def is_member(strand: Strand, team: Team | None, evaluate: Evaluator) -> bool | None:
    """Of `team` and of those around it. None if only running on can tell."""
    verdict: bool | None = True
    while team:
        own = _decided(strand, team)
        if own is None and (own := team.expected.get(strand)) is None:
            own = _foreseen(strand, team, evaluate)
        if own is False:
            return False
        verdict, team = verdict and own, team.outer
    return verdict


def decide(strand: Strand, team: Team, joins: bool) -> None:
    team.decided[strand] = joins
    run = strand.run
    if run and all(team.decided.get(other) is False for other in reversed(run.strands)):
        team.expected[run.parent] = False


def _decided(strand: Strand, team: Team) -> bool | None:
    while strand not in team.decided and strand.run:
        strand = strand.run.parent
    return team.decided.get(strand)


def _foreseen(strand: Strand, team: Team, evaluate: Evaluator) -> bool | None:
    """For a strand that stands for several threads: whether any is a member."""
    regions = inner_regions(team.op)
    around = list(ancestors(team.op))
    loops = [op for op in around[: around.index(regions[0])] if isinstance(op, ops.LOOPS)]

    def lookup(value: SSAValue) -> Any:
        """The strand may be in another iteration, so its values from inside loops do not count."""
        holder = defining_block(value).parent_op()
        if holder is None or not any(loop.is_ancestor(holder) for loop in loops):
            return strand.values.get(value)
        if not isinstance(value, BlockArgument):
            return None
        if isinstance(holder, ops.ForOp | ops.ForeachOp):
            return team.values[value] if ops.constant_of(holder.low) is not None else None
        return strand.values.get(value) if isinstance(holder, ops.ParallelOp) else None

    plain = Forecast(evaluate, lookup)
    ahead = [(r, plain.counts(r)) for r in regions if r.block.args[0] not in strand.values]
    forecast = Forecast(evaluate, lookup, [(r, counts) for r, counts in ahead if counts])
    if forecast.where(team.op.condition, None) and not forecast.where(team.op.condition, True):
        return None
    team.expected[strand] = bool(forecast.where(team.op.condition, True))
    return team.expected[strand]


def levels_split_by(team: ops.TeamOp, op: Operation, evaluate: Evaluator) -> set[str] | None:
    """The levels along which those who run `op` differ in being members. None if unknown."""
    regions, plain = inner_regions(op), Forecast(evaluate)
    nest = [(region, counts) for region in regions if (counts := plain.counts(region))]
    if not nest or len(nest) < len(regions) or prod(prod(n) for _, n in nest) > MOST_THREADS:
        return None
    forecast = Forecast(evaluate, regions=nest)
    runners = members = forecast.all_rows
    for outer in (outer for outer in ancestors(op) if isinstance(outer, ops.TeamOp)):
        runners &= ~forecast.where(outer.condition, False)
    teams = [outer for outer in (team, *ancestors(team)) if isinstance(outer, ops.TeamOp)]
    for outer in teams:
        members &= ~forecast.where(outer.condition, False)
    if any(forecast.where(outer.condition, None) & members & runners for outer in teams):
        return None
    width = prod(nest[-1][1]) if regions[-1].at_level is Level.THREAD else 1
    groups = [((1 << width) - 1) << first & runners for first in range(0, forecast.rows, width)]
    levels = {"thread"} if any(members & rows not in (0, rows) for rows in groups) else set[str]()
    if len({bool(members & rows) for rows in groups if rows}) > 1:
        levels.add("group")
    return levels
