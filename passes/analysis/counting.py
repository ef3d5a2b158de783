"""Variables that only count, and how far they can get."""

from math import inf
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import ancestors, is_defined_in, users
from choreo_dialect.types import INDEX, INT, INT_MAX, element_type

from .variables import is_plain_variable

_MOST_STEPS = 2**48
"""No run lives to change one variable so often."""
_LONGEST_TEST = 32


class Count(NamedTuple):
    """A variable that is only set to an `int`, or has one added. `reach` bounds its magnitude."""

    updates: list[ops.BinaryOp]
    reach: float


def step_of(update: ops.BinaryOp, variable: SSAValue) -> SSAValue | None:
    """The `d` of `variable + d` or `variable - d`."""
    a, b = update.operands
    for old, step in {"add": [(a, b), (b, a)], "sub": [(a, b)]}.get(update.kind.data, []):
        load = old.owner
        if isinstance(load, ops.LoadOp) and load.view is variable and load.parent is update.parent:
            return step
    return None


def count_of(variable: SSAValue, cautious: Symbolic) -> Count | None:
    """`cautious` must not assume that arithmetic stays within its type."""
    if element_type(variable) not in (INT, INDEX) or not is_plain_variable(variable):
        return None
    updates: list[ops.BinaryOp] = []
    start = growth = 0
    for store in (user for user in users(variable) if isinstance(user, ops.StoreOp)):
        op = store.value.owner
        if isinstance(op, ops.BinaryOp) and (step := step_of(op, variable)):
            updates.append(op)
            growth += _magnitude(step) * _runs(store, variable, cautious)
        else:
            start = max(start, _magnitude(store.value))
    return Count(updates, start + growth) if updates else None


def _magnitude(value: SSAValue) -> float:
    if (constant := ops.constant_of(value)) is not None:
        return abs(constant)
    op = value.owner
    is_int = value.type == INT or (isinstance(op, ops.CastOp) and op.input.type == INT)
    return INT_MAX + 1 if is_int else inf


def _runs(op: Operation, variable: SSAValue, cautious: Symbolic) -> float:
    runs = 1
    for loop in ancestors(op):
        if is_defined_in(variable, loop):
            break
        if isinstance(loop, ops.LoopOp):
            return INT_MAX if _ends_at_limit(loop, variable) else _MOST_STEPS
        if isinstance(loop, ops.ForOp):
            runs *= max((cautious.poly(loop.high) - cautious.poly(loop.low)).interval[1], 1)
        for count in loop.counts if isinstance(loop, ops.ParallelOp) else ():
            runs *= max(cautious.poly(count).interval[1], 1)
    return min(runs, _MOST_STEPS)


def _ends_at_limit(loop: ops.LoopOp, variable: SSAValue) -> bool:
    """Whether it begins `while (variable < n)` or the like, which bounds a count towards `n`."""
    test = next((op for op in loop.block.ops if not isinstance(op, ops.PureOp | ops.LoadOp)), None)
    if not isinstance(test, ops.IfOp) or not isinstance(test.then.block.first_op, ops.BreakOp):
        return False
    pending = [test.condition]
    for op in (value.owner for value in pending):
        if isinstance(op, ops.LoadOp) and op.view is variable:
            return True
        if isinstance(op, ops.PureOp) and len(pending) < _LONGEST_TEST:
            is_equation = isinstance(op, ops.CompareOp) and op.kind.data in ("eq", "ne")
            pending += () if is_equation else op.operands
    return False
