"""What the checks have proved and what they have left, for `choreo check --stats`."""

from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.traversal import enclosing, walk


def proved(function: ops.FuncOp) -> int:
    return int(function.proved.value) if function.proved else 0


def record(function: ops.FuncOp, more: int) -> None:
    function.proved = Number.of(proved(function) + more)


def first_after_entry(function: ops.FuncOp) -> Operation | None:
    """The op after the checks at the top of the function, before which nothing has happened."""
    first = function.block.first_op
    for op in function.block.ops:
        if isinstance(op, ops.CheckOp):
            first = op.next_op
        elif not (isinstance(op, ops.PureOp) and op.is_speculatable):
            break
    return first


class RunTimeCheck(NamedTuple):
    op: ops.CheckOp
    place: str
    """"argument" for a test of an argument's extent against the signature."""


def left_to_run_time(function: ops.FuncOp) -> list[RunTimeCheck]:
    found: list[RunTimeCheck] = []
    entry_end, on_entry = first_after_entry(function), True
    for op in walk(function):
        on_entry &= op is not entry_end
        if isinstance(op, ops.CheckOp):
            sources = (value.owner for value in op.values)
            if any(isinstance(s, ops.ExtentOp) and s.kind.data == "given" for s in sources):
                place = "argument"
            elif enclosing(op, (*ops.LOOPS, ops.ParallelOp)):
                place = "in a loop"
            else:
                place = "on entry" if on_entry else "once"
            found.append(RunTimeCheck(op, place))
    return found
