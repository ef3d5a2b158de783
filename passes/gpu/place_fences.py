from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, effects
from choreo_dialect.ops.gpu import LaunchOp
from choreo_dialect.ops.hopper import FinishStoresOp, MeetOp, ProxyFenceOp, TensorCopyOp
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.traversal import ancestors, find, users, walk

from ..analysis.roles import inner_regions
from ..base import FunctionPass
from .pointers import Pointers, Touch, overlap
from .teams import in_nest


class GpuPlaceFences(FunctionPass):
    """Put a proxy fence after ordinary accesses to memory that TMA or `wgmma` also touches.

    It follows the largest statement that holds the access and nothing that orders threads.
    """

    name = "choreo-gpu-place-fences"
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        launches = [op for op in find(function, LaunchOp) if any(map(_is_proxy, walk(op)))]
        pointers, builder = Pointers(function), Builder(function)
        for launch in launches:
            program = walk(launch.region)[1:]
            proxied = [
                t for t in pointers.touches(filter(_is_proxy, program)) if not _is_signal(t.root)
            ]
            last = max(
                n for n, op in enumerate(program) if _is_proxy(op) or isinstance(op, ops.SignalOp)
            )
            fenced: dict[Operation, bool] = {}
            for position, op in enumerate(program):
                if position > last and not _may_precede_others(op):
                    continue
                touched = [
                    a.root
                    for a in _ordinary_touches(op, pointers)
                    for b in proxied
                    if (a.writes or b.writes) and overlap(a.root, b.root)
                ]
                if touched:
                    statement = _statement(op, launch)
                    is_global = any(not isinstance(root.owner, ops.PlaceOp) for root in touched)
                    fenced[statement] = fenced.get(statement, False) or is_global
            for statement, is_global in fenced.items():
                builder.after(statement).insert(ProxyFenceOp(all=is_global))


def _is_proxy(op: Operation) -> bool:
    return isinstance(op, TensorCopyOp) or (isinstance(op, ops.MmaOp) and op.is_wgmma)


def _is_signal(root: SSAValue) -> bool:
    return is_fragment(root) or any(isinstance(user, ops.EventOp) for user in users(root))


def _may_precede_others(op: Operation) -> bool:
    """Whether a loop, or a barrier with a team beside it, may bring an earlier op after it."""
    loops = (loop for loop in ancestors(op) if isinstance(loop, ops.LOOPS) and level_at(loop))
    if any(find(loop, (TensorCopyOp, ops.MmaOp, ops.SignalOp)) for loop in loops):
        return True
    nest = walk(inner_regions(op)[0]) if in_nest(op) else [op]
    return any(isinstance(later, MeetOp) for later in nest[nest.index(op) :])


def _ordinary_touches(op: Operation, pointers: Pointers) -> list[Touch]:
    if _is_proxy(op) or isinstance(op, FinishStoresOp):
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
