from __future__ import annotations

from functools import cache

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, effects
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.gpu import LaunchOp, SyncOp
from choreo_dialect.ops.hopper import FinishStoresOp, MeetOp, PartyOp, TensorCopyOp
from choreo_dialect.ops.lanes import ReduceTeamOp
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.traversal import blocks, find, is_defined_in, users, walk

from ..analysis.pointers import Pointers, Touch, overlap
from ..analysis.roles import inner_regions, signals_of
from ..base import FunctionPass
from .teams import finishes_copy, in_nest, is_private, is_transfer, may_fail, regions_at

Touched = Touch | None
"""None is the world outside the function's memory, which calls and prints change."""
Pending = frozenset[Touched]
"""What some thread of the team may have touched since its last barrier."""


class GpuPlaceBarriers(FunctionPass):
    """Put a `choreo.sync` between the statements of a team that touch the same memory.

    Any two calls or prints also count as conflicting. A sync marked `votes` follows each region in
    which a check can fail, unless the kernel ends there.
    """

    name = "choreo-gpu-place-barriers"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        pointers, builder = Pointers(function), Builder(function)
        for launch in find(function, LaunchOp):
            has_copies = bool(find(launch, TensorCopyOp))  # which must land before the block ends
            for region in regions_at(launch, Level.BLOCK, Level.GROUP):
                if not _can_fail(region) or (in_nest(region) and level_at(region) is Level.GROUP):
                    continue
                last = (
                    region.next_op
                    if isinstance(region.next_op, PartyOp)
                    and region.resident
                    and find(region.next_op, MeetOp)
                    else region
                )
                if not (
                    isinstance(last.next_op, SyncOp)
                    or (_ends(region) and not (has_copies or region.resident))
                ):
                    builder.after(last).add(SyncOp, votes=UNIT)
            _Team(pointers, builder).block(launch.region.block, frozenset())
            for region in regions_at(launch, Level.BLOCK):
                if region.at_level is Level.GROUP and not region.resident:
                    _Team(pointers, builder).repeat(region, frozenset())


def _ends(op: Operation) -> bool:
    """Whether the block has nothing left to do after `op`."""
    parent = op.parent_op()
    if op.next_op is None and isinstance(parent, ops.ScopeOp | ops.BranchOp):
        return _ends(parent)
    return (
        op.next_op is None and isinstance(parent, ops.ParallelOp) and parent.at_level is Level.BLOCK
    )


def _is_step(op: Operation) -> bool:
    """Whether the team's threads take part in `op` together, or `op` is an exit."""
    kinds = ops.ParallelOp | ops.CompleteOp | ops.SignalOp | ops.ResetOp | SyncOp | ops.ExitOp
    return is_transfer(op) or isinstance(op, kinds | ReduceTeamOp)


def _can_fail(region: ops.ParallelOp) -> bool:
    return any(may_fail(op) for op in walk(region))


class _Team:
    """Follows the code of one block or group region. Its inner regions are single statements."""

    def __init__(self, pointers: Pointers, builder: Builder) -> None:
        self.pointers, self.builder = pointers, builder
        self.is_private = cache(is_private)
        self.heads: dict[Operation, Pending] = {}
        self.ends: dict[Operation, Pending] = {}
        self.exits: dict[Operation, Pending] = {}

    def touches(self, statement: Operation) -> Pending:
        def is_own(root: SSAValue) -> bool:
            on_thread = isinstance(root.owner, ops.AllocOp) and is_defined_in(root, statement)
            return on_thread or is_fragment(root) or self.is_private(root)

        inside = walk(statement)
        outside = [None] * any(Effect.EXTERNAL in effects(op) for op in inside)
        return frozenset(
            (*(t for t in self.pointers.touches(inside) if not is_own(t.root)), *outside)
        )

    def repeat(self, loop: ops.RegionOp, pending: Pending) -> Pending:
        """Iterate to a fixed point. Barriers are only added, so earlier results stay valid."""
        while loop not in self.heads or not pending <= self.heads[loop]:
            head = self.heads[loop] = pending | self.heads.get(loop, frozenset())
            pending = self.block(loop.block, head) | self.exits.pop(loop, frozenset())
            self.ends[loop] = head | pending
            if isinstance(loop, ops.ParallelOp):  # the next instance only reuses the buffers
                pending = frozenset(
                    t for t in pending if t and isinstance(t.root.owner, ops.PlaceOp)
                )
        return self.ends[loop]

    def block(self, block: Block, pending: Pending) -> Pending:
        for op in list(block.ops):
            pending = self.statement(op, pending)
        return pending

    def statement(self, op: Operation, pending: Pending) -> Pending:
        if isinstance(op, SyncOp):
            return frozenset()
        if isinstance(op, ops.ExitOp):
            self.exits[op.target] = pending | self.exits.get(op.target, frozenset())
            return frozenset()
        if isinstance(op, ops.CompleteOp):
            copies = (user for user in users(op.slots) if isinstance(user, ops.DeferOp))
            return pending.union(*map(self.touches, copies))
        if isinstance(op, ops.DeferOp):
            after = self.block(op.block, pending)
            if len(find(op, ops.CopyOp)) > 1:
                return after
            # Nothing touches the destination before its wait, where the writes count.
            return frozenset(t for t in after if not (t and t.writes) or t in pending)
        if (
            op.regions
            and not isinstance(op, ops.ParallelOp | PartyOp)
            and any(map(_is_step, walk(op)))
        ):
            if isinstance(op, ops.ForOp | ops.LoopOp):
                return self.repeat(op, pending)
            return Pending().union(*(self.block(inner, pending) for inner in blocks(op)))
        touches = self.touches(op)
        if (
            not finishes_copy(op)
            and not isinstance(op, FinishStoresOp)
            and any(_conflict(a, b) for a in pending for b in touches)
        ):
            self.builder.before(op).add(SyncOp)
            pending = Pending()
        return pending if _is_ordered_by_event(op) else pending | touches


def _conflict(a: Touched, b: Touched) -> bool:
    if a is None or b is None:
        return a is b
    return (a.writes or b.writes) and overlap(a.root, b.root)


def _is_ordered_by_event(op: Operation) -> bool:
    """Whether an event already orders `op`: a tensor load, or a trigger in block code."""
    if isinstance(op, PartyOp):
        triggers = find(op, ops.TriggerOp)
        others = (
            other for trigger in triggers for other in signals_of(trigger.event, ops.TriggerOp)
        )
        return bool(triggers) and not any(map(inner_regions, others))
    return isinstance(op, TensorCopyOp) and op.slot is not None
