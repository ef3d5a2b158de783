"""Left shifts of an induction variable that can safely be treated as multiplications."""

from itertools import takewhile

from xdsl.ir import BlockArgument, SSAValue

from choreo_dialect import ops
from choreo_dialect.traversal import ancestors, find, is_defined_in, users
from choreo_dialect.types import INDEX, INT

_LARGEST_OFFSET = 1 << 16


def factor_of_index_shift(op: ops.BinaryOp) -> int | None:
    """`2 ** k` for the `i << k` of `foreach i in [N] x.at(i << k)`.

    As `i` counts up from 0, the first shift to wrap is negative and fails its bounds check. The
    product fails the check in the same iteration.
    """
    count, cast = ops.constant_of(op.rhs), op.lhs.owner
    if op.kind.data != "shl" or op.result.type != INT or count not in range(31):
        return None
    counter = cast.input if isinstance(cast, ops.CastOp) else None
    if counter and isinstance(query := counter.owner, ops.ValueOp):
        counter = (
            query.source.owner.value if isinstance(query.source.owner, ops.BoundedOp) else None
        )
    loop = counter.block.parent_op() if isinstance(counter, BlockArgument) else None
    is_plain = isinstance(loop, ops.ForOp) and ops.constant_of(loop.low) == 0 and loop.step == 1
    if not isinstance(loop, ops.ForOp | ops.ParallelOp) or find(loop, ops.ExitOp):
        return None
    if (is_plain or isinstance(loop, ops.ParallelOp)) and _always_indexes(op.result, loop):
        return 1 << int(count or 0)
    return None


def _always_indexes(value: SSAValue, loop: ops.ForOp | ops.ParallelOp) -> bool:
    """Whether `value` is used only as an index, perhaps plus a small constant, and either in every
    iteration of `loop` or in none.
    """
    for user in users(value):
        if isinstance(user, ops.ElementOp):
            between = takewhile(lambda op: op is not loop, ancestors(user))
            holds = value not in user.operands[1 + len(user.indices) :] and all(
                isinstance(op, ops.ForOp) and not any(is_defined_in(v, loop) for v in op.operands)
                for op in between
            )
        elif isinstance(user, ops.BinaryOp) and user.kind.data == "add":
            is_small = 0 < (ops.constant_of(user.rhs) or 0) < _LARGEST_OFFSET
            holds = is_small and _always_indexes(user.result, loop)
        else:
            widens = isinstance(user, ops.CastOp) and user.result.type == INDEX
            holds = widens and _always_indexes(user.results[0], loop)
        if not holds:
            return False
    return True
