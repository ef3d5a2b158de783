"""Making two versions of some code, for the passes that specialise it."""

from collections.abc import Sequence
from functools import reduce

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.materialize import Materializer
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import move_to_end
from choreo_dialect.types import BOOL

_MOST_SINGLE_TESTS = 10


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


def are_apart(pairs: Sequence[tuple[SSAValue, SSAValue]], builder: Builder) -> SSAValue:
    """Whether no pair of arguments overlaps. The second of each is one that is written.

    Many pairs make one test, of each written argument against all others, so the code stays linear.
    """
    meaning, make = Symbolic(), Materializer(builder)

    def test(arguments: Sequence[SSAValue], written: Number | None = None) -> SSAValue:
        operands = [v for a in arguments for v in (a, make.value(meaning.layout(a).count))]
        return builder.value(ops.DisjointOp, operands, BOOL, written=written)

    if len(pairs) <= _MOST_SINGLE_TESTS:
        tests = [test(pair) for pair in pairs] or [builder.constant(1, BOOL)]
        return reduce(lambda a, b: builder.binary("and", a, b), tests)
    written = dict.fromkeys(second for _, second in pairs)
    return test([*written | dict.fromkeys(first for first, _ in pairs)], Number.of(len(written)))
