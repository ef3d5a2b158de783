from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import minimum
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, all_of, eq, ge
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import accesses
from choreo_dialect.levels import Level
from choreo_dialect.materialize import Materializer
from choreo_dialect.obligations import BOX_EXTENT
from choreo_dialect.ops.base import shared_per
from choreo_dialect.ops.hopper import FinishStoresOp, TensorCopyOp, TensorMapOp
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.tiling import PIECE, Tiling
from choreo_dialect.traversal import (
    ancestors,
    enclosing,
    erase,
    find,
    move_before,
    move_to_end,
    users,
    walk,
)
from choreo_dialect.types import INT_MAX

from ..analysis.accesses import buffer_name
from ..analysis.pointers import Pointers
from ..analysis.roles import Roles, inner_regions
from ..analysis.structure import statement_of
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..common.teams import instance_number
from ..legalize.events import new_gate
from .teams import architecture, block_of, in_nest
from .tensor_maps import Tensor, tensor_of
from .tiles import Tiles, tiling_at

_MOST_SLOTS = 62
"""Of one pool of futures, which has a bit for each copy in flight."""


class Plan(NamedTuple):
    """TMA makes the copy whenever `applies`. `issuers` is 1, or the groups that each issue it."""

    op: ops.DmaOp
    tensor: Tensor
    box: list[int]
    tiling: Tiling
    panels: int
    applies: Formula
    issuers: int

    @property
    def is_load(self) -> bool:
        return self.op.global_and_shared[0] is self.op.source


class GpuSelectCopies(FunctionPass):
    """Make each `tma` a bulk tensor copy, if a tensor map and the tile's layout can express it.

    Any other stays a copy by threads. A load that is bound to no event gets one of its own, and
    neighbouring loads are in flight together.
    """

    name = "choreo-gpu-select-copies"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        copies = [op for op in find(function, ops.DmaOp) if op.tma]
        if not copies or not architecture().has_tma:
            return
        planner, plans = _Planner(function), list[Plan]()
        for op in copies:
            if isinstance(plan := planner.plan(op), Plan):
                plans.append(plan)
            else:
                self.remark(diagnostics, op, f"threads make this copy, which is slower: {plan}")
        rewriter = _Rewriter(function, planner.tiles.pointers)
        for plan in plans:
            rewriter.rewrite(plan)
        rewriter.finish()
        canonicalize(function)
        for wait in reversed(rewriter.own_waits):
            _sink(wait, planner.tiles.pointers)


def _binding(op: ops.DmaOp) -> ops.CompleteOp | None:
    """The bind that is all that ever happens to the future of `op`, later in the same block."""
    defer = op.parent_op()
    if not isinstance(defer, ops.DeferOp):
        return None
    others = [user for user in users(defer.slots) if user is not defer]
    if len(others) != 1 or not isinstance(bind := others[0], ops.CompleteOp) or not bind.event_slot:
        return None
    following = statement_of(defer)
    while following and following is not bind and not isinstance(following, ops.ExitOp):
        following = following.next_op
    return bind if following is bind else None


class _Planner:
    def __init__(self, function: ops.FuncOp) -> None:
        self.tiles = Tiles(function)
        self.flow = self.tiles.flow
        self.roles = Roles(self.flow)

    def plan(self, op: ops.DmaOp) -> Plan | str:
        view, shared = op.global_and_shared
        tile = self.tiles.of(shared, op)
        if not (tile and (tiling := tiling_at(tile)) and self.tiles.suits_tma(tile, tiling)):
            return "its shared side is not a tile of constant shape from a multiple of 8 rows on"
        if (tensor := tensor_of(self.flow, view, op)) is None:
            return "no tensor map that the host could make describes its global side"
        sizes = [size.offset for size in self.flow.layout(shared).sizes]
        panels = 1 if tiling.is_linear else tile.row_bytes // tiling.width
        box = [1] * len(tensor.extents)
        for axis, size in zip(tensor.axes, (*sizes[:-1], sizes[-1] // panels), strict=True):
            box[axis] = size
        applies = self.fills_tile(op, sizes)
        is_bound = view is op.source and _binding(op)
        is_steady = applies is TRUE or is_bound or not isinstance(op.parent_op(), ops.DeferOp)
        if applies is FALSE or not is_steady or max(box) > BOX_EXTENT or tile.row_bytes % PIECE:
            return "its two sides have different shapes"
        issuers = 1 if is_bound or view is op.destination else self.issuers(op)
        defer = op.parent_op()
        if not issuers or (isinstance(defer, ops.DeferOp) and _slots(defer) > _MOST_SLOTS):
            return "too many threads would each need an mbarrier"
        return Plan(op, tensor, box, tiling, panels, applies, issuers)

    def fills_tile(self, op: ops.DmaOp, sizes: list[int]) -> Formula:
        """When a box of the tile's shape moves what the copy does. Past the frame, it has zeros."""
        if not op.zfill:
            return TRUE
        view = op.global_and_shared[0]
        layout, parts = self.flow.layout(view), list[Formula]()
        for size, given, room in zip(sizes, layout.sizes, layout.room, strict=True):
            if view is op.source:
                part = ge(given, size) | (FALSE if given.constant else ge(given, room))
            else:
                part = eq(given, size)
            parts.append(TRUE if self.flow.proves(op, part) else part)
        return all_of(parts)

    def issuers(self, op: ops.DmaOp) -> int:
        """How many may have the copy in flight at once, if that is one or one to each group."""
        once = enclosing(op, ops.OnceOp)
        if level_at(op) is Level.BLOCK or (once and once.shared_per is Level.BLOCK):
            return 1
        regions = inner_regions(op)
        if not self.roles.knows(op) or (regions[0].at_level is Level.GROUP and not in_nest(op)):
            return 0
        nest, threads = self.roles.nest(op), self.roles.reaching(op)
        parts = (threads & nest.group(number) for number in range(nest.groups))
        is_collective = once or level_at(op) is Level.GROUP
        return nest.groups if is_collective or all(part.bit_count() <= 1 for part in parts) else 0


def _slots(defer: ops.DeferOp) -> int:
    assert isinstance(defer.slots.owner, ops.SlotsOp)
    return int(ops.constant_of(defer.slots.owner.count) or _MOST_SLOTS + 1)


class _Rewriter:
    def __init__(self, function: ops.FuncOp, pointers: Pointers) -> None:
        self.function, self.pointers, self.builder = function, pointers, Builder(function)
        self.maps: dict[object, TensorMapOp] = {}
        self.own_waits: list[ops.AwaitOp] = []
        self.loading: dict[SSAValue, list[tuple[ops.EventOp, SSAValue, Plan]]] = {}
        self.storing: dict[SSAValue, list[SSAValue]] = {}
        """By pool of futures, what their completion must wait for."""

    def rewrite(self, plan: Plan) -> None:
        op, builder = plan.op, self.builder
        defer = parent if isinstance(parent := op.parent_op(), ops.DeferOp) else None
        bind = _binding(op) if plan.is_load else None
        if defer:
            statement, slots, slot = statement_of(defer), defer.slots, defer.slot
            move_before(op, defer)
            erase(defer)
            if bind:  # a copy may start late
                move_before(op if statement is defer else statement, bind)
                event_slot = bind.event_slot
                erase(bind)
                self.issue(self.when_it_applies(plan), event_slot)
            elif plan.is_load:
                self.defer_load(plan, slots, slot)
            else:
                self.storing.setdefault(slots, []).extend(self.sides(plan))
                self.issue(plan)
            return
        plan = self.when_it_applies(plan)
        statement = statement_of(plan.op)
        if plan.is_load:
            slot = self.own_slot(plan, self.new_event(plan, 1), builder.before(statement).index(0))
            self.own_waits.append(builder.after(statement).insert(ops.AwaitOp(slot)))
            self.issue(plan, slot, arrives=True)
        else:
            sides = [plan.op.source, plan.tensor.buffer]
            builder.after(plan.op).insert(FinishStoresOp(sides, reads=_ends_kernel(plan.op)))
            self.issue(plan)

    def when_it_applies(self, plan: Plan) -> Plan:
        """Leave the copy to the threads in the other cases."""
        if plan.applies is not TRUE:
            statement = statement_of(plan.op)
            builder = self.builder.before(statement)
            branch = builder.branch(Materializer(builder).condition(plan.applies))
            branch.otherwise.block.add_op(statement.clone())
            move_to_end(statement, branch.then.block)
        return plan

    def issue(self, plan: Plan, slot: SSAValue | None = None, *, arrives: bool = False) -> None:
        op, tensor, kernel = plan.op, plan.tensor, block_of(plan.op)
        key = (kernel, *tensor[:4], *plan.box, plan.tiling.width)
        if key not in self.maps:
            make = Materializer(self.builder.before(kernel, like=op))
            geometry = (
                make.value(tensor.offset),
                make.values(tensor.extents),
                make.values(tensor.strides),
            )
            self.maps[key] = TensorMapOp(tensor.buffer, *geometry, plan.box, plan.tiling.width)
            self.builder.insert(
                self.maps[key]
            ).result.name_hint = f"{buffer_name(tensor.buffer)}.map"
        # Coordinates have 32 bits, and all that lie past the edge mean the same.
        origin = (
            at if at.interval[1] <= INT_MAX else minimum(at, Poly.of(INT_MAX - BOX_EXTENT))
            for at in tensor.origin
        )
        at = Materializer(self.builder.before(op)).values(origin)
        tile = op.global_and_shared[1]
        copy = TensorCopyOp(self.maps[key], tile, at, plan.panels, slot, arrives=arrives)
        self.builder.insert(copy).read_only = op.read_only
        erase(op)

    def new_event(self, plan: Plan, slots: int) -> ops.EventOp:
        event = new_gate(block_of(plan.op), [1] * (slots * plan.issuers))
        event.result.name_hint = "landed"
        return event

    def own_slot(self, plan: Plan, event: ops.EventOp, index: SSAValue) -> SSAValue:
        """The slot of the group that the builder is in."""
        builder = self.builder
        if plan.issuers > 1:
            here = builder.anchor or builder.block.parent_op()
            assert here is not None
            group = instance_number(inner_regions(here)[0], builder)
            each = builder.index(event.length // plan.issuers)
            index = builder.binary("add", builder.binary("mul", group, each), index)
        return builder.insert(ops.EventSlotOp(event.result, index)).result

    def defer_load(self, plan: Plan, slots: SSAValue, slot: SSAValue) -> None:
        builder, statement, pool = self.builder, statement_of(plan.op), slots.owner
        assert isinstance(pool, ops.SlotsOp)
        known = self.loading.setdefault(slots, [])
        if not (alike := [entry for entry in known if entry[2].issuers == plan.issuers]):
            event = self.new_event(plan, int(ops.constant_of(pool.count) or 0))
            pending = builder.before(pool).variable(builder.index(0))
            pending.name_hint = "in_flight"
            known.append((event, pending, plan))
        event, pending, _ = (alike or known)[-1]
        if isinstance(load := slot.owner, Operation) and load.parent_op() is statement:
            move_before(load, statement)
        bit = builder.before(statement).binary("shl", builder.index(1), slot)
        builder.store(pending, (), builder.binary("or", builder.load(pending), bit))
        self.issue(plan, self.own_slot(plan, event, slot), arrives=True)

    def sides(self, plan: Plan) -> list[SSAValue]:
        """The buffers of a store, declared where any wait for it can name them."""
        (root,) = self.pointers.roots(plan.op.source)
        alloc = root.owner
        assert isinstance(alloc, ops.AllocOp)
        builder = self.builder.at_start(block_of(plan.op).block)
        alloc.operands = Materializer(builder).values(Symbolic().polys(alloc.sizes))
        if builder.anchor is not alloc:
            alloc.detach()
            builder.insert(alloc)
        return [root, plan.tensor.buffer]

    def finish(self) -> None:
        builder = self.builder
        for op in find(self.function, ops.CompleteOp):
            for event, pending, plan in self.loading.get(op.slots, ()):
                bit, bits = (
                    builder.before(op).binary("shl", builder.index(1), op.slot),
                    builder.load(pending),
                )
                is_pending = builder.compare(
                    "ne", builder.binary("and", bits, bit), builder.index(0)
                )
                builder.at_end(builder.branch(is_pending).then.block)
                builder.insert(ops.AwaitOp(self.own_slot(plan, event, op.slot)))
                builder.store(pending, (), builder.binary("xor", bits, bit))
            if sides := self.storing.get(op.slots):
                builder.before(op).insert(FinishStoresOp(sides))
            if not any(isinstance(user, ops.DeferOp) for user in users(op.slots)):
                erase(op)


def _ends_kernel(op: Operation) -> bool:
    """Whether nothing in the kernel can come after `op` and look at what it has stored."""
    kernel = block_of(op)
    program = walk(kernel)
    is_repeated = any(isinstance(loop, ops.LOOPS) and loop in program for loop in ancestors(op))
    later = program[program.index(op) + 1 :]
    return not is_repeated and not any(accesses(o) or isinstance(o, ops.SignalOp) for o in later)


def _sink(wait: ops.AwaitOp, pointers: Pointers) -> None:
    """Move the wait for a load past the following loads, which fill other buffers."""
    (load,) = (op for op in users(wait.slot) if isinstance(op, TensorCopyOp))
    op, last = wait.next_op, None
    while op is not None:
        inside = [o for o in walk(op) if not isinstance(o, ops.PureOp | ops.OnceOp | ops.AllocOp)]
        if all(isinstance(o, TensorCopyOp) and o.arrives for o in inside) and inside:
            if any(
                pointers.roots(accesses(o)[-1].view) == pointers.roots(load.tile) for o in inside
            ):
                break
            last = op
        elif inside and not (isinstance(op, ops.BarrierOp) and op.implied):
            break
        op = op.next_op
    # Where a barrier publishes the tile to others, the one after the last load does so now.
    if last and shared_per(last) == shared_per(statement_of(load)):
        wait.detach()
        Builder.around(last).after(last).insert(wait)
