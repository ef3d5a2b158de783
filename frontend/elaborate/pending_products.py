"""Which products an `mma.scale` concerns, and what sees them while they wait for it."""

from __future__ import annotations

from collections.abc import Container
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.builder import Builder
from choreo_dialect.dataflow import ForwardFacts
from choreo_dialect.materialize import source_of
from choreo_dialect.ops.products import fragment_of, is_fragment
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import find, is_defined_in
from choreo_dialect.types import SpannedType, element_type, spanned

from .elementwise import for_each_element

_READ_OPERANDS: dict[type[Operation], tuple[int, ...]] = {
    ops.MmaOp: (1, 2),
    ops.MmaLoadOp: (0,),
    ops.MmaStoreOp: (0,),
    ops.ReduceOp: (1,),
}


def clear(fragment: SSAValue, builder: Builder) -> None:
    builder.insert(ops.MmaFillOp(fragment, builder.constant(0, element_type(fragment))))


def same_part_of(other: SSAValue, view: SSAValue, builder: Builder) -> SSAValue:
    """Take the picks and views that lead to `view` again, from a fragment of the same shape."""
    if spanned(view).dims == spanned(other).dims or not isinstance(op := view.owner, ops.ViewOp):
        return other
    operands = same_part_of(other, op.parent_view, builder), *op.operands[1:]
    type_ = SpannedType(spanned(view)._replace(element=element_type(other)))
    return builder.value(type(op), operands, type_, **op.properties)


class _Pending(NamedTuple):
    product: ops.MmaOp
    offset: Poly | None
    """Which of an array of accumulators it has added to, if that is known."""


@dataclass
class Hidden:
    """The second accumulator of one that `mma.scale` names. The program sees their sum."""

    visible: ops.FragmentOp
    fragment: SSAValue
    drains: dict[Operation, SSAValue] = field(default_factory=dict[Operation, SSAValue])
    """The `apply` of each `mma.scale`, and its accumulator."""
    _meaning: Symbolic = field(default_factory=Symbolic)

    def redirect(self, function: ops.FuncOp, additions: Container[Operation]) -> None:
        """`additions` only add to their accumulator, so they need not see what is pending."""
        before = ForwardFacts(function.block, self._step).before
        scaled = {
            each.product
            for drain, sums in self.drains.items()
            for each in before.get(drain, ())
            if self._may_be_in(each, sums)
        }
        builder = Builder(function)
        for op, pending in before.items():
            if not isinstance(op, ops.GroupOp) or op in additions:
                continue
            pending = [each for each in pending if each.product in scaled]
            if any(self._may_be_in(each, view) for each in pending for view in self._views(op)):
                self._include_pending(op, builder.before(op))
            if op in scaled:
                op.operands[0] = same_part_of(self.fragment, op.operands[0], builder.before(op))

    def _is_own(self, value: SSAValue) -> bool:
        return is_fragment(value) and fragment_of(value) is self.visible

    def _views(self, statement: Operation) -> list[SSAValue]:
        inner = (op.view for op in find(statement, ops.ElementOp))
        return list(filter(self._is_own, (*statement.operands, *inner)))

    def _may_be_in(self, pending: _Pending, view: SSAValue) -> bool:
        if pending.offset is None or spanned(view).rank > 2:
            return True
        return not (pending.offset - self._meaning.layout(view).offset).constant

    def _overwritten(self, op: Operation) -> SSAValue | None:
        if isinstance(op, ops.MmaFillOp | ops.MmaLoadOp):
            return op.fragment if self._is_own(op.fragment) else None
        match [user for user in find(op, ops.ElementOp) if self._is_own(user.view)]:
            case [ops.StoreOp() as store] if store.parent_op() is op:
                return None if is_defined_in(store.view, op) else store.view
            case _:
                return None

    def _step(self, op: Operation, pending: frozenset[_Pending]) -> frozenset[_Pending]:
        if isinstance(op, ops.LOOPS):
            return frozenset(_as_seen_later(each, op) for each in pending)
        if op is self.visible:
            return frozenset()
        if isinstance(op, ops.MmaOp) and self._is_own(op.sums):
            return pending | {_Pending(op, self._meaning.layout(op.sums).offset)}
        if not (view := self.drains.get(op) or self._overwritten(op)):
            return pending
        if view is self.visible.result:
            return frozenset()
        offset = self._meaning.layout(view).offset
        return frozenset(each for each in pending if each.offset is None or each.offset != offset)

    def _include_pending(self, op: ops.GroupOp, builder: Builder) -> None:
        if isinstance(op, ops.MmaUpdateOp):
            if op.kind.data in ("mul", "div"):
                hidden = same_part_of(self.fragment, op.fragment, builder)
                builder.insert(ops.MmaUpdateOp(op.kind.data, hidden, op.value))
            return
        for position in _READ_OPERANDS.get(type(op), ()):
            if self._is_own(op.operands[position]):
                op.operands[position] = self._total(op.operands[position], builder)
        if overwritten := self._overwritten(op):
            clear(same_part_of(self.fragment, overwritten, builder), builder)
            return
        for inner in (inner for inner in find(op, ops.ElementOp) if self._is_own(inner.view)):
            if isinstance(inner, ops.StoreOp):
                rest = self._combine("sub", inner.value, inner, builder.before(inner))
                inner.operands = [inner.view, *inner.indices, rest]
            else:
                uses = list(inner.results[0].uses)
                total = self._combine("add", inner.results[0], inner, builder.after(inner))
                for use in uses:
                    use.operation.operands[use.index] = total

    def _combine(self, kind: str, value: SSAValue, at: ops.ElementOp, ir: Builder) -> SSAValue:
        pending = ir.load(same_part_of(self.fragment, at.view, ir), at.indices)
        return ir.cast(ir.binary(kind, ir.cast(value, pending.type), pending), value.type)

    def _total(self, view: SSAValue, ir: Builder) -> SSAValue:
        """A copy of `view` as the program sees it."""
        whole = view
        while isinstance(op := whole.owner, ops.ViewOp) and not isinstance(op, ops.PickOp):
            whole = op.parent_view
        total = ir.insert(ops.FragmentOp(element_type(whole), self.visible.shape)).result
        total.name_hint = self.visible.result.name_hint
        with for_each_element(ir, total) as at:
            held = ir.add(ops.LoadOp, (whole, *at), element_type(whole))
            ir.store(total, at, self._combine("add", held.result, held, ir))
        return same_part_of(total, view, ir)


def _as_seen_later(pending: _Pending, loop: Operation) -> _Pending:
    """An index that a loop computes is another one in its next iteration."""
    sources = map(source_of, pending.offset.symbols if pending.offset is not None else ())
    is_stale = any(value and is_defined_in(value, loop) for value in sources)
    return pending._replace(offset=None) if is_stale else pending
