"""Who runs an op in a kernel: one thread, or a team, which is a whole block or warp.

Every thread of a team runs the team's code, and all have the same values there.
"""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.effects import Effect, Executor, accesses, effects, executor
from choreo_dialect.levels import WARP, Level
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import ancestors, enclosing, find, users
from choreo_dialect.types import INDEX, spanned

from ...targets.cuda import Architecture, Cuda
from ..analysis.roles import inner_regions
from ..common.teams import product_of
from ..context import current_target


def is_transfer(op: Operation) -> bool:
    """Whether the threads of a team share out the elements of `op`."""
    return executor(op) is Executor.PARTY and bool(accesses(op))


def may_fail(op: Operation) -> bool:
    is_harmless = isinstance(op, ops.ExitOp) or (isinstance(op, ops.CheckOp) and op.is_warning)
    return Effect.MAY_STOP in effects(op) and not is_harmless and not isinstance(op, ops.CallOp)


def is_team_code(op: Operation) -> bool:
    return level_at(op) in (Level.BLOCK, Level.GROUP)


def regions_at(root: Operation, *levels: Level | None) -> list[ops.ParallelOp]:
    """The regions that stand in the code of one of the levels; None is the host's."""
    return [region for region in find(root, ops.ParallelOp) if level_at(region) in levels]


def new_region(builder: Builder, level: Level, counts: Sequence[SSAValue]) -> ops.ParallelOp:
    return builder.add(ops.ParallelOp, counts, bodies=[[INDEX] * len(counts)], level=level.word)


def is_private(root: SSAValue) -> bool:
    """Whether each thread has a buffer or scalar of its own, although a team declares it.

    A scalar is so if only the team's own code assigns it: each thread then keeps it up to date.
    """
    alloc = root.owner
    if not isinstance(alloc, ops.AllocOp) or not is_team_code(alloc):
        return False
    homes = ops.ParallelOp, ops.ApplyOp
    home = enclosing(alloc, homes)
    return alloc.place is not None or (
        not spanned(root).rank
        and all(
            isinstance(user, ops.LoadOp)
            or (isinstance(user, ops.StoreOp) and enclosing(user, homes) is home)
            for user in users(root)
        )
    )


def dense_view(
    builder: Builder, base: SSAValue, sizes: Sequence[SSAValue], offset: SSAValue | None = None
) -> SSAValue:
    strides = [product_of(builder, sizes[axis + 1 :]) for axis in range(len(sizes))]
    return builder.strided(base, offset or builder.index(0), sizes, strides)


def architecture() -> Architecture:
    """That of the target; a GPU pass that is run by itself takes the default."""
    target = current_target()
    return (target if isinstance(target, Cuda) else Cuda()).architecture


def nests_in(root: Operation) -> list[ops.ParallelOp]:
    """The regions in block code whose instances have hardware threads of their own."""
    return [region for region in regions_at(root, Level.BLOCK) if region.resident]


def in_nest(op: Operation) -> bool:
    return any(region.resident for region in inner_regions(op))


def group_width(op: Operation) -> int:
    """The hardware threads of the group whose code `op` is."""
    group = inner_regions(op)[0]
    return group.width if group.resident else WARP


def block_of(op: Operation) -> ops.ParallelOp:
    """The region that becomes the kernel of `op`, which may be that region itself."""
    return [region for region in (op, *ancestors(op)) if isinstance(region, ops.ParallelOp)][-1]


def unrolled_loop(builder: Builder, count: SSAValue) -> ops.ForOp:
    loop = builder.loop(builder.index(0), count)
    loop.unroll = Number.of(0)
    return loop


def finishes_copy(op: Operation) -> bool:
    """Whether `op` fills what the copy just before it, as part of one DMA, has left alone."""
    earlier = op.prev_op if isinstance(op, ops.FillOutsideOp) else None
    while isinstance(earlier, ops.PureOp):
        earlier = earlier.prev_op
    return isinstance(earlier, ops.CopyOp | ops.FillOutsideOp)
