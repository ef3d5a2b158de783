"""The statement `sum += a * b`, in all its spellings."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Attribute, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.ops.products import computed_in
from choreo_dialect.scalar_table import ROWS
from choreo_dialect.traversal import walk
from choreo_dialect.types import BOOL, INT, Scalar, is_float, is_integer, scalar


class Update(NamedTuple):
    store: ops.StoreOp
    old: ops.LoadOp
    factors: tuple[SSAValue, SSAValue]
    is_fused: bool
    is_subtracted: bool = False

    @property
    def type(self) -> Attribute:
        """That of the sum."""
        return self.store.value.type

    def converts_alike(self, source: Attribute, through: Attribute) -> bool:
        """Whether a factor is the same if it skips this conversion."""
        before, after = scalar(source), scalar(through)
        if not (before and after) or BOOL in (source, through):
            return False
        if before.is_float and (is_integer(through) or is_integer(self.type)):
            return False
        return _computes(through, self.type) or _holds_all(after, before)


def update_of(store: ops.StoreOp) -> Update | None:
    """The caller must see that `old` reads the element that `store` writes."""
    type, value = store.value.type, store.value
    if not scalar(type) or type == BOOL or not value.has_one_use():
        return None
    if isinstance(narrowing := value.owner, ops.CastOp):
        value = narrowing.input
    if not value.has_one_use() or not _computes(value.type, type):
        return None
    match op := value.owner:
        case ops.MathOp() if op.kind.data == "fma" and (old := _old_sum(op.inputs[2], store)):
            return Update(store, old, (op.inputs[0], op.inputs[1]), is_fused=True)
        case ops.BinaryOp() if op.kind.data == "add":
            for first, second in ((op.lhs, op.rhs), (op.rhs, op.lhs)):
                if (old := _old_sum(first, store)) and (product := _product(second, type)):
                    return Update(store, old, (product.lhs, product.rhs), is_fused=False)
            return None
        case ops.BinaryOp() if op.kind.data == "sub" and is_float(type):
            if (old := _old_sum(op.lhs, store)) and (product := _product(op.rhs, type)):
                return Update(store, old, (product.lhs, product.rhs), False, is_subtracted=True)
            return None
        case _:
            return None


def _old_sum(value: SSAValue, store: ops.StoreOp) -> ops.LoadOp | None:
    if isinstance(cast := value.owner, ops.CastOp) and value.has_one_use():
        value = cast.input
    if not isinstance(load := value.owner, ops.LoadOp) or load.parent is not store.parent:
        return None
    return load if value.has_one_use() and load.view is store.view else None


def _product(value: SSAValue, sums: Attribute) -> ops.BinaryOp | None:
    if isinstance(cast := value.owner, ops.CastOp):
        value = cast.input
    op = value.owner
    if not isinstance(op, ops.BinaryOp) or op.kind.data != "mul":
        return None
    never_wraps = value.type == INT and not op.wraps and is_integer(sums)
    return op if never_wraps or _computes(value.type, sums) else None


def _computes(type: Attribute, sums: Attribute) -> bool:
    """Whether arithmetic in `type` gives what the contraction's own would."""
    own, total = scalar(type), scalar(sums)
    if not (own and total) or total.is_float:
        return type == computed_in(sums)
    return not own.is_float and own.bytes >= total.bytes and type != BOOL


def _holds_all(wide: Scalar, narrow: Scalar) -> bool:
    if wide.limits and narrow.limits:
        return wide.limits[0] <= narrow.limits[0] and narrow.limits[1] <= wide.limits[1]
    format = ROWS[wide.name].format
    if narrow.limits:
        return format is not None and 8 * narrow.bytes <= format.precision
    return wide.bytes >= 4 and wide.bytes >= narrow.bytes


def inputs_of(value: SSAValue) -> set[SSAValue]:
    """All that it is computed from, without looking into memory."""
    found, pending = {value}, [value]
    for each in pending:
        inside = walk(each.owner) if isinstance(each.owner, Operation) else ()
        fresh = {operand for op in inside for operand in op.operands} - found
        found |= fresh
        pending += fresh
    return found
