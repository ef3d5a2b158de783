"""When no barrier stands between what two instances of a region do."""

from __future__ import annotations

from bisect import bisect_right
from collections.abc import Collection, Iterable, Iterator
from itertools import pairwise
from typing import NamedTuple

from xdsl.ir import Block, Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, eq, ge, gt
from choreo_dialect.algebra.poly import Atom, Poly, Symbol
from choreo_dialect.levels import Level
from choreo_dialect.materialize import source_of
from choreo_dialect.traversal import ancestors, enclosing

from .paths import Loop
from .uniformity import VOLATILE, Dependence, union
from .values import ValueFlow


class Meeting(NamedTuple):
    """One way for two ops to be unordered: `first` holds for one instance, `second` for the other.

    Both are in the same iteration of the `shared` loops; of `apart`, the other is in a later one
    if `second_is_later`, and else in an earlier one.
    """

    shared: tuple[Loop, ...]
    first: Formula
    second: Formula
    apart: Loop | None = None
    second_is_later: bool = True


def team_of(barrier: ops.BarrierOp, region: Operation) -> ops.TeamOp | None:
    """The team inside `region` whose members alone wait at `barrier`."""
    team = enclosing(barrier, ops.TeamOp) if barrier.is_for_team else None
    return team if team and region in ancestors(team) else None


def follows_a_bind(barrier: Operation) -> bool:
    """`choreo-map-levels` puts a barrier there, which the language does not promise."""
    is_implied = isinstance(barrier, ops.BarrierOp) and barrier.implied is not None
    return is_implied and isinstance(barrier.prev_op, ops.BindOp)


class Ordering:
    def __init__(
        self,
        flow: ValueFlow,
        dependence: Dependence,
        region: ops.ParallelOp | ops.ApplyOp,
        ignored: Collection[Operation] = (),
        joined: Collection[Operation] = (),
    ) -> None:
        """Both instances are members of the `joined` teams. Other teams' barriers order nothing."""
        self.joined = joined
        self.flow, self.dependence, self.region = flow, dependence, region
        self.level = region.at_level if isinstance(region, ops.ParallelOp) else Level.THREAD
        self.outer_loops = len(flow.points[region].loops) + 1
        self.barriers = {
            op for op in flow.structure.inside(region) if self.orders(op) and op not in ignored
        }
        self.holders = {
            parent for barrier in self.barriers for parent in (barrier, *ancestors(barrier))
        }
        self._in_block: dict[Block, list[Operation]] = {}
        for op in flow.structure.inside(region) if self.barriers else ():
            if op in self.holders and op.parent:
                self._in_block.setdefault(op.parent, []).append(op)
        self.phases: dict[Operation, Operation] = {}
        """For an op between two barriers that nothing can skip, the first of the innermost two."""
        for holders in self._in_block.values():
            for first, second in pairwise(op for op in holders if op in self.barriers):
                if flow.points[first].guards is flow.points[second].guards:
                    start, end = (flow.structure.position[op] for op in (first, second))
                    self.phases.update(dict.fromkeys(flow.structure.program[start:end], first))

    def orders(self, op: Operation) -> bool:
        if not (isinstance(op, ops.BarrierOp) and self.is_shared_by(Level.named(op.per))):
            return False
        return (team := team_of(op, self.region)) is None or team in self.joined

    def is_shared_by(self, per: Level) -> bool:
        """Whether the region's instances have in common what there is one of `per` that level."""
        return per < self.level

    def twins(
        self, symbols: Iterable[Symbol], op: Operation, shared: Collection[Loop]
    ) -> dict[Atom, Poly]:
        """New names for what may differ in another instance, which is at `op`."""
        structure = self.flow.structure
        loops = self.flow.points[op].loops[self.outer_loops :]
        serial = (self.region, *(loop.op for loop in loops if loop not in shared))
        own_loop = next((op for op in serial if isinstance(op, (*ops.LOOPS, ops.ApplyOp))), None)
        varying = VOLATILE | union(level for level in Level if level >= self.level)

        def may_differ(symbol: Symbol) -> bool:
            if own_loop and structure.is_inside(symbol, own_loop):
                return True
            if variable := self.flow.variable_of.get(symbol):
                return bool(self.dependence.contents(variable) & varying)
            if (value := source_of(symbol)) is None:
                return not any(symbol is loop.counters[0].symbol for loop in shared)
            return bool(self.dependence.of([value]) & varying)

        return self.flow.twins(
            s for s in symbols if structure.is_inside(s, self.region) and may_differ(s)
        )

    def meetings(self, a: Operation, b: Operation) -> Iterator[Meeting]:
        """`a` does not come after `b` in the text."""
        if not self.barriers:
            yield Meeting((), TRUE, TRUE)
            return
        pairs = zip(
            *(self.flow.points[op].loops[self.outer_loops :] for op in (a, b)), strict=False
        )
        common = tuple(
            x for x, y in pairs if x is y and x.op in self.holders and isinstance(x.op, ops.LOOPS)
        )
        first, second = self._same_iteration(a, b)
        if first is not FALSE and second is not FALSE:
            yield Meeting(common, first, second)
        for depth, loop in enumerate(common):
            for later in (True, False) if a is not b else (True,):
                first, second = (
                    self._side(a, loop.op, after=later),
                    self._side(b, loop.op, after=not later),
                )
                if first is not FALSE and second is not FALSE:
                    yield Meeting(common[:depth], first, second, loop, later)

    def iterations(self, meeting: Meeting, twins: dict[Atom, Poly]) -> Formula:
        """How the two instances' counters of the loop `apart` are related."""
        if meeting.apart is None:
            return TRUE
        counter = meeting.apart.counters[0]
        earlier, later = (counter.symbol.poly, counter.symbol.poly.substitute(twins))[
            :: 1 if meeting.second_is_later else -1
        ]
        return eq(later, earlier + counter.step) | (
            gt(later, earlier) & self._may_skip(meeting.apart.op)
        )

    def _same_iteration(self, a: Operation, b: Operation) -> tuple[Formula, Formula]:
        around_b = {b, *ancestors(b)}
        parent = next(op for op in (a, *ancestors(a)) if op in around_b)
        if parent is a or parent not in self.holders:
            return TRUE, TRUE
        x, y = (
            next(op for op in (inner, *ancestors(inner)) if op.parent_op() is parent)
            for inner in (a, b)
        )
        if x.parent is not y.parent:  # the two branches of an `if`
            return self._side(a, parent, after=False), self._side(b, parent, after=False)
        first = self._side(a, x, after=True) & self._outside(x, a, after=True) & self._between(x, y)
        return first, self._side(b, y, after=False) & self._outside(y, b, after=False)

    def _side(self, op: Operation, top: Operation, *, after: bool) -> Formula:
        """No barrier runs between `op` and the end, or the start, of one pass through `top`."""
        quiet: Formula = TRUE
        start = op
        while op is not top and quiet is not FALSE:
            parent = op.parent_op()
            assert parent is not None
            if op is not start:
                quiet &= self._outside(op, start, after=after)
            quiet &= self._between(op, None) if after else self._between(None, op)
            op = parent
        return quiet

    def _outside(self, op: Operation, inner: Operation, *, after: bool) -> Formula:
        """If `op` is a loop around `inner`: no other iteration on that side runs a barrier."""
        if op is inner or op not in self.holders or not isinstance(op, ops.LOOPS):
            return TRUE
        counter = self.flow.loops[op].counters[0]
        if not after:
            return eq(counter.symbol.poly, counter.low) | self._may_skip(op)
        is_last = (
            FALSE if counter.end is None else ge(counter.symbol.poly + counter.step, counter.end)
        )
        return is_last | (
            self._unknown() if self.flow.structure.leaves_early(op) else self._may_skip(op)
        )

    def _between(
        self, low: Operation | None, high: Operation | None, block: Block | None = None
    ) -> Formula:
        """No barrier runs in the ops between two of one block; None is the block's start or end."""
        position, points = self.flow.structure.position, self.flow.points
        block = block or (low or high).parent  # pyright: ignore[reportOptionalMemberAccess]
        assert block is not None
        quiet: Formula = TRUE
        holders = self._in_block.get(block, [])
        start = bisect_right(holders, position[low], key=position.__getitem__) if low else 0
        for op in map(holders.__getitem__, range(start, len(holders))):
            if quiet is FALSE or (high and position[high] <= position[op]):
                break
            assert block.first_op is not None
            # Who gets to `high` has passed the exits before it.
            skipped = FALSE if high else ~points[op].guards_since(points[low or block.first_op])
            quiet &= skipped | self._whole(op)
        return quiet

    def _whole(self, op: Operation) -> Formula:
        """All of `op`, which holds a barrier, runs without one."""
        if op in self.barriers:
            return FALSE
        if isinstance(op, ops.BranchOp) and op not in self.joined:
            if self.dependence.of(op.operands) & self.level:
                return self._unknown()
            taken = self.flow.formula(op.condition)
            then, otherwise = (self._between(None, None, region.block) for region in op.regions)
            return (taken & then) | (~taken & otherwise)
        if loop := self.flow.loops.get(op):
            return ~loop.is_entered | self._may_skip(op)
        return self._between(None, None, op.regions[0].block)

    def _may_skip(self, loop: Operation) -> Formula:
        """An iteration may pass without a barrier."""
        quiet = self._between(None, None, loop.regions[0].block)
        return quiet if not self.flow.varies([quiet], loop) else self._unknown()

    def _unknown(self) -> Formula:
        return self.flow.unknown_after(self.region)
