from __future__ import annotations

from collections.abc import Iterable

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Integers, Number
from choreo_dialect.builder import Builder, view_type
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.hopper import ClusterSyncOp, TensorCopyOp, TensorMapOp
from choreo_dialect.tiling import ATOM_ROWS
from choreo_dialect.traversal import ancestor_in, blocks, enclosing, erase, find, users, walk
from choreo_dialect.types import element_type, spanned

from ..analysis.roles import Roles, inner_regions, signals_of
from ..analysis.variables import is_plain_variable
from ..base import FunctionPass
from .teams import architecture, in_nest, may_fail, regions_at
from .tiles import Tiles


class GpuFormClusters(FunctionPass):
    """Let the blocks of a `cluster` share the tensor loads of a ring that they all make alike.

    Each block sends its part of the box to all, so a consumer releases a stage in every block. The
    blocks meet before and after the ring. A grid that the size does not divide has no clusters.
    """

    name = "choreo-gpu-form-clusters"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for kernel in regions_at(function, None):
            size = int(kernel.cluster.value) if kernel.cluster else 1
            if size == 1 or not architecture().has_multicast or find(kernel, ClusterSyncOp):
                continue
            planner = _Planner(kernel, size, Tiles(function))
            bound = (op for op in find(kernel, TensorCopyOp) if op.slot and not op.arrives)
            teams = (enclosing(op, ops.TeamOp) for op in bound)
            plans = {team: planner.plan(team) for team in teams if team}
            for team, plan in plans.items():
                if isinstance(plan, str):
                    self.remark(diagnostics, team, f"no load of this team is multicast: {plan}")
            shared = [op for plan in plans.values() if isinstance(plan, list) for op in plan]
            for nest in dict.fromkeys(inner_regions(op)[0] for op in shared):
                _meet_around(nest, kernel, size)
            for op in shared:
                self.remark(diagnostics, op, f"{size} blocks share this load by multicast")
                _multicast(op, size)


class _Planner:
    def __init__(self, kernel: ops.ParallelOp, size: int, tiles: Tiles) -> None:
        self.kernel, self.size, self.tiles = kernel, size, tiles
        self.structure, self.roles = tiles.flow.structure, Roles(tiles.flow)
        self.written = {t.root for t in tiles.pointers.touches(walk(kernel)) if t.writes}

    def plan(self, team: ops.TeamOp) -> list[TensorCopyOp] | str:
        has_heap = any(op.constant_count is None for op in find(self.kernel, ops.AllocOp))
        if has_heap or any(map(may_fail, walk(self.kernel))):
            return "a block that fails a check would leave its neighbours waiting"
        if not (in_nest(team) and (signals := self._signals_of_ring(team))):
            return "it is not the producer of one ring, which two events alone keep in order"
        if self._may_differ(signals):
            return "its waits and triggers may differ between the blocks of a cluster"
        alike = [op for op in find(team, TensorCopyOp) if self._can_share(op, team)]
        # A consumer then cannot get a generation ahead of a neighbour's producer.
        for trigger in find(team, ops.TriggerOp):
            if not any(self._always_precedes(op, trigger) for op in alike):
                return "no tile of each stage is the same for a cluster, and splits into 8 rows"
        return alike

    def _signals_of_ring(self, team: ops.TeamOp) -> list[ops.SignalOp]:
        """Empty unless all that the team's loads wait for is the release of a stage."""
        nest = inner_regions(team)[0]
        waited, filled = (
            {op.event for op in find(team, kind)} for kind in (ops.AwaitOp, ops.TriggerOp)
        )
        if len(waited) != 1 or len(filled) != 1 or waited == filled:
            return []
        (empty,), (full,) = waited, filled
        signals = [op for event in (empty, full) for op in signals_of(event, ops.SignalOp)]
        releases = [enclosing(op, ops.LOOPS) for op in signals_of(empty, ops.TriggerOp)]
        own = [*signals_of(empty, ops.AwaitOp), *signals_of(full, ops.TriggerOp)]
        if not all(nest.is_ancestor(op) and self.roles.knows(op) for op in signals):
            return []
        members = self.roles.satisfying(team, [self.tiles.flow.formula(team.condition)])
        barriers = (op for op in find(nest, ops.BarrierOp) if not team.is_ancestor(op))
        is_apart = all(
            self.roles.knows(op) and not self.roles.reaching(op) & members for op in barriers
        ) and all(op.is_for_team for op in find(team, ops.BarrierOp))
        is_plain = not (empty.threshold or full.threshold) and len(set(releases)) == len(releases)
        return signals if is_apart and is_plain and all(map(team.is_ancestor, own)) else []

    def _can_share(self, op: TensorCopyOp, team: ops.TeamOp) -> bool:
        tile, pointers = self.tiles.of(op.tile, op), self.tiles.pointers
        if not (op.slot and tile) or op.arrives or tile.rows % (self.size * ATOM_ROWS):
            return False
        others = (other for other in walk(team) if not isinstance(other, TensorCopyOp))
        is_touched = any(touch.root in tile.roots for touch in pointers.touches(others))
        divides = next(n for n in _map_of(op).box.data if n > 1) % self.size == 0
        return divides and not is_touched and not self._may_differ([op])

    def _always_precedes(self, copy: TensorCopyOp, trigger: ops.TriggerOp) -> bool:
        here, there = (self.tiles.flow.points[op] for op in (copy, trigger))
        position = self.structure.position
        return (
            bool(trigger.parent and ancestor_in(trigger.parent, copy))
            and position[copy] < position[trigger]
            and (here.loops, here.guards) == (there.loops, there.guards)
        )

    def _may_differ(self, statements: Iterable[Operation]) -> bool:
        """Whether the first block variable may decide their operands, or how often they run."""
        pending, kernel = list(statements), self.kernel
        seen = set(pending)
        for op in pending:
            sources = self._deciders(op)
            if sources is None or kernel.block.args[0] in op.operands:
                return True
            for other in (op.parent_op(), *map(_definer, op.operands), *sources):
                if other and other not in seen and kernel.is_ancestor(other):
                    seen.add(other)
                    pending.append(other)
        return False

    def _deciders(self, op: Operation) -> list[Operation] | None:
        """The ops besides its operands and its parent that bear on it. None if any might."""
        if op.regions:
            ends = (block.last_op for block in blocks(op))
            results = (end for end in ends if isinstance(end, ops.ResultOp))
            return [*results, *self.structure.exits.get(op, ())]
        if not isinstance(op, ops.LoadOp):
            return [] if not op.results or isinstance(op, _SAME_IN_EACH_BLOCK) else None
        if isinstance(op.view.owner, ops.AllocOp) and not op.indices and is_plain_variable(op.view):
            return [user for user in users(op.view) if isinstance(user, ops.StoreOp)]
        return [] if self.written.isdisjoint(self.tiles.pointers.roots(op.view)) else None


_SAME_IN_EACH_BLOCK = (ops.PureOp, ops.AllocOp, ops.EventOp)


def _definer(value: SSAValue) -> Operation | None:
    return owner.parent_op() if isinstance(owner := value.owner, Block) else owner


def _map_of(op: TensorCopyOp) -> TensorMapOp:
    assert isinstance(op.map.owner, TensorMapOp)
    return op.map.owner


def _meet_around(nest: ops.ParallelOp, kernel: ops.ParallelOp, size: int) -> None:
    """Before it, the neighbours' mbarriers are ready. After it, nobody uses their memory."""
    builder = Builder.around(kernel)
    most, zero = builder.index(size), builder.index(0)
    divides = builder.compare("eq", builder.binary("rem", kernel.counts[0], most), zero)
    blocks = builder.choose(divides, most, builder.index(1))
    for place in (builder.before, builder.after):
        place(nest).insert(ClusterSyncOp(blocks))


def _multicast(op: TensorCopyOp, size: int) -> None:
    builder, whole, team = Builder.around(op), _map_of(op), enclosing(op, ops.TeamOp)
    assert team is not None
    find(team, ops.AwaitOp)[0].event.cluster = Number.of(size)
    box, sizes = list(whole.box.data), [int(n or 0) for n in spanned(op.tile).dims]
    axis, dimension = (next(n for n, each in enumerate(of) if each > 1) for of in (box, sizes))
    box[axis] = sizes[dimension] = box[axis] // size
    part = builder.after(whole).insert(whole.clone())
    part.box, extents = Integers(tuple(box)), list(map(builder.before(op).index, sizes))
    for sender in range(size):
        skipped, corner = builder.index(sender * box[axis]), [builder.index(0)] * len(sizes)
        corner[dimension], origin = skipped, list(op.origin)
        origin[axis] = builder.binary("add", origin[axis], skipped)
        type = view_type(element_type(op.tile), extents, "shared")
        tile = builder.value(ops.WindowOp, (op.tile, *extents, *corner), type)
        copy = builder.insert(TensorCopyOp(part, tile, origin, int(op.panels.value), op.slot))
        copy.read_only, copy.sender = op.read_only, Number.of(sender)
    erase(op)
