"""Editing the axes of a parallel region: each is a variable with its count."""

from xdsl.ir import BlockArgument, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.traversal import erase, inline_before, move_to_end
from choreo_dialect.types import INDEX


def add_axis(region: ops.ParallelOp, count: SSAValue, like: SSAValue) -> BlockArgument:
    """A new last axis, named as `like` is."""
    variable = region.block.insert_arg(INDEX, len(region.block.args))
    variable.name_hint = like.name_hint
    region.operands = [*region.counts, count]
    return variable


def replace_axis(region: ops.ParallelOp, variable: BlockArgument, value: SSAValue) -> None:
    region.operands = [count for n, count in enumerate(region.counts) if n != variable.index]
    variable.replace_all_uses_with(value)
    region.block.erase_arg(variable)


def absorb_region(outer: ops.ParallelOp, inner: ops.ParallelOp) -> None:
    """Make one region, at the inner level, of two. The counts must be defined outside both."""
    for variable, count in zip(inner.block.args, inner.counts, strict=True):
        variable.replace_all_uses_with(add_axis(outer, count, variable))
    outer.level, outer.warpgroup = inner.level, inner.warpgroup
    inline_before(inner.block, inner)
    erase(inner)


def guard_rest(condition: SSAValue, builder: Builder) -> None:
    """Put what follows the builder's place in its block under a condition."""
    branch = builder.branch(condition)
    while branch.next_op:
        move_to_end(branch.next_op, branch.then.block)


def guard_of(region: ops.ParallelOp) -> ops.IfOp | None:
    """The `if` without an `else` that is all that the instances do."""
    *others, last = region.block.ops or (None,)
    if isinstance(last, ops.IfOp) and not last.otherwise.block.ops:
        return last if all(isinstance(op, ops.PureOp) for op in others) else None
    return None
