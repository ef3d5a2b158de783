"""Who runs an op in a kernel: one thread, or a team, which is a whole block or warp.

Every thread of a team runs the team's code, and all have the same values there.
"""

from collections.abc import Sequence
from functools import reduce

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import word
from choreo_dialect.builder import Builder
from choreo_dialect.traversal import enclosing, find, users
from choreo_dialect.types import INDEX, spanned

MOST_THREADS = 1024
USUAL_THREADS = 256
VECTOR_BYTES = 16
LARGEST_LOCAL = 2048
"""The most bytes of one buffer that a thread keeps in registers or local memory."""
TRANSFERS = (ops.CopyOp, ops.FillOp, ops.FillOutsideOp)


def level_of(region: ops.ParallelOp | None) -> str:
    return region.level.data if region and region.level else "host"


def level_at(op: Operation) -> str:
    """The level whose code `op` is, or "host"."""
    return level_of(enclosing(op, ops.ParallelOp))


def is_team_code(op: Operation) -> bool:
    return level_at(op) in ("block", "group")


def regions_at(root: Operation, *levels: str) -> list[ops.ParallelOp]:
    """The regions that stand in the code of one of the levels."""
    return [region for region in find(root, ops.ParallelOp) if level_at(region) in levels]


def new_region(builder: Builder, level: str, counts: Sequence[SSAValue]) -> ops.ParallelOp:
    return builder.add(ops.ParallelOp, counts, bodies=[[INDEX] * len(counts)], level=word(level))


def is_private(root: SSAValue) -> bool:
    """Whether each thread has a buffer or scalar of its own, although a team declares it.

    A scalar is so if only the team's own code assigns it: each thread then keeps it up to date.
    """
    alloc = root.owner
    if not isinstance(alloc, ops.AllocOp) or not is_team_code(alloc):
        return False
    home = enclosing(alloc, ops.ParallelOp)
    return alloc.place is not None or (
        not spanned(root).rank
        and all(
            isinstance(user, ops.LoadOp)
            or (isinstance(user, ops.StoreOp) and enclosing(user, ops.ParallelOp) is home)
            for user in users(root)
        )
    )


def product_of(builder: Builder, values: Sequence[SSAValue]) -> SSAValue:
    return reduce(lambda a, b: builder.binary("mul", a, b), values, builder.index(1))


def dense_view(
    builder: Builder, base: SSAValue, sizes: Sequence[SSAValue], offset: SSAValue | None = None
) -> SSAValue:
    strides = [product_of(builder, sizes[axis + 1 :]) for axis in range(len(sizes))]
    return builder.strided(base, offset or builder.index(0), sizes, strides)
