"""Making two versions of some code, for the passes that specialise it."""

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.traversal import move_to_end


def version(first: Operation, condition: SSAValue, builder: Builder) -> ops.IfOp:
    """Put the ops from `first` to the end of its block into both branches of a new `choreo.if`."""
    branch = builder.branch(condition)
    copies: dict[SSAValue, SSAValue] = {}
    op: Operation | None = first
    while op is not None:
        following = op.next_op
        branch.otherwise.block.add_op(op.clone(copies))
        move_to_end(op, branch.then.block)
        op = following
    return branch
