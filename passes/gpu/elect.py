from functools import cache

from xdsl.ir import Block, Operation

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, Executor, accesses, effects, executor
from choreo_dialect.levels import Level
from choreo_dialect.ops.gpu import LaunchOp, TakeOp
from choreo_dialect.ops.hopper import FinishStoresOp, TensorCopyOp
from choreo_dialect.ops.lanes import ReduceTeamOp
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import ancestor_in, blocks, find, move_to_end, users, walk

from ..base import FunctionPass
from ..context import tuning
from .teams import is_private, is_transfer, new_region

_FOR_TEAMS = (
    *(ops.ParallelOp, ops.DeferOp, ops.CompleteOp, ops.OnceOp, ops.BarrierOp),
    *(ops.EventOp, ops.SignalOp, ops.ResetOp, TensorCopyOp, FinishStoresOp, ReduceTeamOp),
)
_SHARE_OUT_THEMSELVES = (ops.DeferOp, ops.OnceOp, ops.ApplyOp)


class GpuElect(FunctionPass):
    """Move what a team must do only once into a region of one thread.

    This applies to each store to memory, call, atomic and print in block or warp code. A value that
    the elected thread computes reaches the rest of the team through a shared variable.
    """

    name = "choreo-gpu-elect"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        builder = Builder(function)
        for launch in find(function, LaunchOp):
            # A scalar that an elected thread assigns becomes shared, so its other stores need
            # electing too.
            while _Elector(builder).visit(launch.block):
                pass


class _Elector:
    def __init__(self, builder: Builder) -> None:
        self.builder = builder
        self.meaning = Symbolic()
        self.is_private = cache(is_private)

    def is_for_team(self, op: Operation) -> bool:
        if isinstance(op, _FOR_TEAMS) or executor(op) is Executor.GROUP:
            return True
        if is_transfer(op):
            count = self.meaning.layout(accesses(op)[-1].view).count
            return count.interval[1] >= tuning().smallest_team_copy
        return False

    def needs_leader(self, statement: Operation) -> bool:
        inside = walk(statement)
        members = set(inside)
        if any(
            self.is_for_team(op) or (isinstance(op, ops.ExitOp) and op.target not in members)
            for op in inside
        ):
            return False
        return any(map(self.must_not_repeat, inside))

    def must_not_repeat(self, op: Operation) -> bool:
        if isinstance(op, ops.StoreOp):
            return not self.is_private(op.view)
        is_seen = Effect.EXTERNAL in effects(op) or isinstance(op, TakeOp)
        return is_seen or any(access.writes for access in accesses(op))

    def visit(self, block: Block) -> bool:
        """Visit backwards, so that a run of elected statements absorbs the ops only it uses."""
        changed = False
        run: dict[Operation, None] = {}
        for op in reversed(list(block.ops)):
            if self.needs_leader(op) or (run and _only_feeds(op, run)):
                run[op] = None
            elif not self.can_stay_before_run(op):
                changed |= self.elect(run)
                run = {}
                is_thread = isinstance(op, ops.ParallelOp) and op.at_level is Level.THREAD
                for inner in (
                    () if is_thread or isinstance(op, _SHARE_OUT_THEMSELVES) else blocks(op)
                ):
                    changed |= self.visit(inner)
        return self.elect(run) or changed

    def can_stay_before_run(self, op: Operation) -> bool:
        """Whether earlier statements may move past `op`, to join a run."""
        if not (isinstance(op, ops.PureOp) and op.is_speculatable):
            return False
        makers = (value.owner for value in op.operands)
        return not any(
            isinstance(maker, Operation) and self.needs_leader(maker) for maker in makers
        )

    def elect(self, run: dict[Operation, None]) -> bool:
        if not run:
            return False
        builder = self.builder.before(next(iter(run)))
        region = new_region(builder, Level.THREAD, [builder.index(1)])
        region.block.args[0].name_hint = "leader"
        for op in reversed(run):
            move_to_end(op, region.block)
        for result in (result for op in run for result in op.results):
            outside = [u for u in result.uses if not ancestor_in(region.block, u.operation)]
            if outside:
                variable = builder.before(region).alloc(result.type, (), "shared")
                builder.at_end(region.block).store(variable, (), result)
                shared = builder.after(region).load(variable)
                for use in outside:
                    use.operation.operands[use.index] = shared
        return True


def _only_feeds(op: Operation, run: dict[Operation, None]) -> bool:
    block = op.parent
    assert block is not None
    return isinstance(op, ops.PureOp | ops.LoadOp) and all(
        ancestor_in(block, user) in run for user in users(op.results[0])
    )
