from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, effects
from choreo_dialect.levels import MOST_THREADS, Level
from choreo_dialect.ops.gpu import LaunchOp, SyncOp
from choreo_dialect.ops.hopper import (
    ClusterSyncOp,
    FinishStoresOp,
    MeetOp,
    PartyOp,
    ProxyFenceOp,
    TensorCopyOp,
)
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.traversal import ancestors, enclosing, find, users, walk

from ..analysis.cache import flow_of
from ..analysis.pointers import Pointers, Touch, overlap
from ..analysis.roles import Roles, inner_regions, signals_of
from ..base import FunctionPass
from .teams import in_nest


class GpuPlaceFences(FunctionPass):
    """Put a proxy fence between ordinary accesses to memory and those of TMA or `wgmma`.

    It follows the largest statement that holds the access and nothing that orders threads. A fence
    for global memory is slow and loads stand in main loops, so theirs precedes the tensor store.
    """

    name = "choreo-gpu-place-fences"
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        launches = [op for op in find(function, LaunchOp) if any(map(_is_proxy, walk(op)))]
        if not launches:
            return
        pointers, roles, builder = Pointers(function), Roles(flow_of(function)), Builder(function)
        fenced: dict[Operation, bool] = {}
        stores: dict[Operation, None] = {}
        for launch in launches:
            program = walk(launch.region)[1:]
            proxied = [
                (op, touch)
                for op in filter(_is_proxy, program)
                for touch in pointers.touches([op])
                if not _is_signal(touch.root)
                if touch.writes or not (isinstance(op, TensorCopyOp) and op.read_only)
            ]
            for op in program:
                conflicts = [
                    (own, proxy)
                    for own in _ordinary_touches(op, pointers)
                    for proxy, other in proxied
                    if (own.writes or other.writes) and overlap(own.root, other.root)
                ]
                for own, proxy in (
                    conflicts if conflicts and _may_precede(op, program, roles) else ()
                ):
                    is_global = not isinstance(own.root.owner, ops.PlaceOp)
                    if is_global and not own.writes:
                        stores[proxy] = None
                    elif isinstance(op, ops.CompleteOp) and op.event_slot:
                        # The copy lands later, so those who wait for it fence.
                        for wait in signals_of(ops.slot_of(op.event_slot).declaration, ops.AwaitOp):
                            fenced[wait] = fenced.get(wait, False) or is_global
                    else:
                        statement = _statement(op, launch)
                        fenced[statement] = fenced.get(statement, False) or is_global
        for statement, is_global in fenced.items():
            builder.after(statement).insert(ProxyFenceOp(all=is_global))
        for store in stores:
            builder.before(store)
            if level_at(store) is Level.BLOCK:
                leader = PartyOp(MOST_THREADS, range(1))
                builder.at_end(builder.insert(leader).block)
            builder.insert(ProxyFenceOp(all=True))


def _is_proxy(op: Operation) -> bool:
    return isinstance(op, TensorCopyOp) or (isinstance(op, ops.MmaOp) and op.is_wgmma)


def _is_signal(root: SSAValue) -> bool:
    return is_fragment(root) or any(isinstance(user, ops.EventOp) for user in users(root))


def _may_precede(op: Operation, program: list[Operation], roles: Roles) -> bool:
    """Whether a thread that runs `op` goes on to use a proxy, or to let others do so."""
    loops = [loop for loop in ancestors(op) if isinstance(loop, ops.LOOPS) and level_at(loop)]
    following = program[program.index(loops[-1] if loops else op) :]
    return any(
        not (_are_in_one_nest(op, later, roles) and not roles.reaching(op) & roles.reaching(later))
        for later in following
        if _is_proxy(later) or isinstance(later, ops.TriggerOp | MeetOp | SyncOp | ClusterSyncOp)
    )


def _are_in_one_nest(first: Operation, second: Operation, roles: Roles) -> bool:
    both = first, second
    if not all(in_nest(op) and roles.knows(op) for op in both):
        return False
    return inner_regions(first)[0] is inner_regions(second)[0]


def _ordinary_touches(op: Operation, pointers: Pointers) -> list[Touch]:
    """Those of a copy in flight count at its completion."""
    if _is_proxy(op) or isinstance(op, FinishStoresOp) or enclosing(op, ops.DeferOp):
        return []
    if isinstance(op, ops.CompleteOp):
        return pointers.touches(inner for user in users(op.slots) for inner in walk(user))
    return pointers.touches([op])


def _statement(op: Operation, launch: LaunchOp) -> Operation:
    """The fence must follow on every path, so no exit may leave the statement either."""
    for parent in ancestors(op):
        inside = walk(parent)
        orders = any(
            Effect.SYNCHRONIZES in effects(o) and not isinstance(o, ops.AtomicOp | ops.DeferOp)
            for o in inside
        )
        leaves = any(isinstance(o, ops.ExitOp) and o.target not in inside for o in inside)
        if parent is launch.region or orders or leaves or any(map(_is_proxy, inside)):
            break
        op = parent
    return op
