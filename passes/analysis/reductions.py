"""Finds a loop's reduction variables: sums, minima and maxima."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.traversal import ancestors, find, is_defined_in, users, walk
from choreo_dialect.types import scalar


class Reduction(NamedTuple):
    """`variable = variable KIND value` is all that a loop does with the variable."""

    variable: SSAValue
    kind: str


def reductions_of(loop: ops.ForOp) -> list[Reduction]:
    inside = set(walk(loop))
    found: list[Reduction] = []
    for store in find(loop, ops.StoreOp):
        variable, update = store.view, store.value.owner
        if not isinstance(variable.owner, ops.AllocOp) or store.indices or variable.owner in inside:
            continue
        if not scalar(store.value.type):  # only C++ knows whether its sums may be reordered
            continue
        others = [user for user in users(variable) if user in inside and user is not store]
        if (
            len(others) != 1
            or not isinstance(load := others[0], ops.LoadOp)
            or not isinstance(update, ops.BinaryOp)
        ):
            continue
        kind = (
            "add" if update.kind.data == "sub" and update.lhs is load.result else update.kind.data
        )
        alone = (
            load.result.has_one_use()
            and update.result.has_one_use()
            and load.result in update.operands
        )
        if alone and kind in ("add", "min", "max") and load.parent is store.parent:
            found.append(Reduction(variable, kind))
    return found


def may_reorder(loop: ops.ForOp, variable: SSAValue) -> bool:
    """Whether a `vectorize` hint is on `loop`, or on an outer loop that the sum spans."""
    outer = (
        op
        for op in ancestors(loop)
        if isinstance(op, ops.ForOp) and not is_defined_in(variable, op)
    )
    return any(op.vectorize for op in (loop, *outer))
