"""Making two versions of some code, for the passes that specialise it."""

from collections.abc import Sequence
from functools import reduce
from itertools import product

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.materialize import Materializer
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import move_to_end
from choreo_dialect.types import BOOL

_MOST_SINGLE_TESTS = 10
_Range = tuple[SSAValue, Poly]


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
    """Emit a test that no pair of arguments overlaps. The second of each pair is written.

    With many pairs, one op tests each written argument against all others, to keep the code small.
    """
    meaning, make = Symbolic(), Materializer(builder)

    def ranges(*arguments: SSAValue) -> list[_Range]:
        """A reversed argument has memory on both sides of its first element."""
        layouts = map(meaning.layout, arguments)
        return [(each.base, n) for each in layouts for n in (each.reach, -each.before) if n != 0]

    def test(tested: Sequence[_Range], written: Number | None = None) -> SSAValue:
        operands = [v for argument, count in tested for v in (argument, make.value(count))]
        return builder.value(ops.DisjointOp, operands, BOOL, written=written)

    if len(pairs) <= _MOST_SINGLE_TESTS:
        tests = [test(both) for a, b in pairs for both in product(ranges(a), ranges(b))]
        return reduce(
            lambda a, b: builder.binary("and", a, b), tests or [builder.constant(1, BOOL)]
        )
    written = dict.fromkeys(second for _, second in pairs)
    everyone = written | dict.fromkeys(first for first, _ in pairs)
    return test(ranges(*everyone), Number.of(len(ranges(*written))))
