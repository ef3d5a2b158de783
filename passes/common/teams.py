"""Edits that both back ends make to regions with teams."""

from collections.abc import Sequence
from functools import reduce

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.traversal import erase, move_to_end
from choreo_dialect.types import INDEX, SpannedType, is_integer, size_in_bytes, spanned


def dissolve(team: ops.TeamOp) -> ops.IfOp:
    """Make it the plain branch that it is to a single thread."""
    branch = Builder.around(team).branch(team.condition)
    for op in list(team.block.ops):
        move_to_end(op, branch.then.block)
    erase(team)
    return branch


def product_of(builder: Builder, values: Sequence[SSAValue]) -> SSAValue:
    return reduce(lambda a, b: builder.binary("mul", a, b), values, builder.index(1))


def instance_number(region: ops.ParallelOp, builder: Builder) -> SSAValue:
    """Which instance of `region` this is, counted row-major."""
    number, *variables = region.block.args
    for variable, count in zip(variables, region.counts[1:], strict=True):
        number = builder.binary("add", builder.binary("mul", number, count), variable)
    return number


def decode_instance(
    variables: Sequence[SSAValue], counts: Sequence[SSAValue], number: SSAValue, builder: Builder
) -> None:
    """Replace the variables of a region by those of the instance with this number."""
    for variable, count in zip(variables[:0:-1], counts[:0:-1], strict=True):
        variable.replace_all_uses_with(builder.binary("rem", number, count))
        number = builder.binary("div", number, count)
    variables[0].replace_all_uses_with(number)


def table_entry(values: Sequence[int], index: SSAValue, builder: Builder) -> SSAValue:
    """`values[index]`, by arithmetic if they are evenly spaced."""
    step = values[1] - values[0] if len(values) > 1 else 0
    if all(value == values[0] + n * step for n, value in enumerate(values)):
        advance = builder.binary("mul", index, builder.index(step))
        return builder.binary("add", advance, builder.index(values[0]))
    entry = builder.index(values[-1])
    for n in reversed([n for n in range(len(values) - 1) if values[n] != values[n + 1]]):
        is_below = builder.compare("le", index, builder.index(n))
        entry = builder.choose(is_below, builder.index(values[n]), entry)
    return entry


def wrapping(kind: str, sum: SSAValue, value: SSAValue, builder: Builder) -> SSAValue:
    """Integer sums wrap, which signed arithmetic may not."""
    if not is_integer(sum.type) or size_in_bytes(sum.type) == 8:
        return builder.binary(kind, sum, value)
    wide = builder.binary(kind, builder.cast(sum, INDEX), builder.cast(value, INDEX))
    return builder.cast(wide, sum.type)


def rebased(builder: Builder, view: SSAValue, old: SSAValue, new: SSAValue) -> SSAValue:
    """The view of `new` that `view` is of `old`."""
    if view is old:
        return new
    op = view.owner
    assert isinstance(op, ops.ViewOp)
    parent = rebased(builder, op.parent_view, old, new)
    kept = SpannedType(spanned(parent)._replace(dims=spanned(view).dims))
    return builder.value(type(op), (parent, *op.operands[1:]), kept, **op.properties)
