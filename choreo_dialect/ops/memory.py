"""Buffers and their elements."""

from __future__ import annotations

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import SSAValue
from xdsl.irdl import (
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from ..attributes import Number, Word
from ..types import BOOL, INDEX, PointerType, SpannedType, element_type, is_float, spanned
from .base import ChoreoOp, PureOp, require, require_word

ATOMIC_KINDS = ("add", "sub", "exch", "min", "max", "and", "or", "xor", "cas")
PLACES = ("stack", "scratch", "heap")


@irdl_op_definition
class AllocOp(ChoreoOp):
    """A dense buffer, or with rank 0 an assignable scalar, which lives until its block ends.

    `owned`: it is a `=> local` destination that belongs to a future which is assigned again or
    swapped. `per LEVEL`: the instances of the regions inside that level share it. `on` says where
    the planner has put it.
    """

    name = "choreo.alloc"
    sizes = var_operand_def(INDEX)
    owned = opt_prop_def(UnitAttr)
    per = opt_prop_def(Word)
    place = opt_prop_def(Word)
    result = result_def(SpannedType)
    assembly_format = (
        "` ` `[` $sizes `]` (`owned` $owned^)? (`per` $per^)? (`on` $place^)?"
        " attr-dict `:` type($result)"
    )

    def verify_(self) -> None:
        require(self.result.type.data.rank == len(self.sizes), "the type has another rank")
        require_word(self.per, ("block", "group"))
        require_word(self.place, PLACES)


@irdl_op_definition
class PlaceOp(ChoreoOp):
    """A dense buffer that the planner has put at a byte offset inside an arena."""

    name = "choreo.place"
    arena = operand_def(SpannedType)
    sizes = var_operand_def(INDEX)
    offset = prop_def(Number)
    result = result_def(SpannedType)
    assembly_format = "` ` `[` $sizes `]` `in` $arena `at` $offset attr-dict `:` type($result)"

    def verify_(self) -> None:
        require(self.result.type.data.rank == len(self.sizes), "the type has another rank")
        require(isinstance(self.offset.value, int) and self.offset.value >= 0, "bad offset")


class ElementOp(ChoreoOp):
    view = operand_def(SpannedType)
    indices = var_operand_def(INDEX)

    def require_element(self, *values: SSAValue) -> None:
        view = spanned(self.view)
        require(len(self.indices) == view.rank, f"expected {view.rank} indices")
        require(all(v.type == view.element for v in values), f"expected a {view.element} value")


@irdl_op_definition
class LoadOp(ElementOp):
    """Read an element."""

    name = "choreo.load"
    result = result_def()
    assembly_format = "$view `[` $indices `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_element(self.result)


@irdl_op_definition
class StoreOp(ElementOp):
    """Write an element."""

    name = "choreo.store"
    view = operand_def(SpannedType)  # again, as xDSL puts inherited operands last
    indices = var_operand_def(INDEX)
    value = operand_def()
    assembly_format = "$view `[` $indices `]` `=` $value attr-dict"

    def verify_(self) -> None:
        self.require_element(self.value)


@irdl_op_definition
class AddressOp(ElementOp, PureOp):
    """`&x.at(..)`."""

    name = "choreo.address"
    result = result_def(PointerType)
    assembly_format = "$view `[` $indices `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_element()
        require(element_type(self.result) == element_type(self.view), "wrong element type")


@irdl_op_definition
class NullOp(PureOp):
    """A pointer to nothing: the data of an empty future."""

    name = "choreo.null"
    result = result_def(PointerType)
    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class PrefetchOp(ChoreoOp):
    """Ask the cache for `count` elements from an address on. It has no other effect."""

    name = "choreo.prefetch"
    address = operand_def(PointerType)
    count = operand_def(INDEX)
    assembly_format = "$address `for` $count attr-dict"


@irdl_op_definition
class AtomicOp(ChoreoOp):
    """Update an element atomically and give its previous value. `cas` takes the old and the new."""

    name = "choreo.atomic"
    kind = prop_def(Word)
    address = operand_def(PointerType)
    values = var_operand_def()
    result = result_def()
    assembly_format = "$kind $address `(` $values `)` attr-dict `:` type($result)"

    def verify_(self) -> None:
        element = element_type(self.address)
        require_word(self.kind, ATOMIC_KINDS)
        require(isinstance(self.address.owner, AddressOp), "expected a choreo.address")
        require(len(self.values) == 1 + (self.kind.data == "cas"), "wrong number of values")
        require(all(v.type == element for v in (*self.values, self.result)), "wrong element type")
        require(
            not (is_float(element) and self.kind.data in ("and", "or", "xor")), "needs integers"
        )


@irdl_op_definition
class FillOp(ChoreoOp):
    """Set every element of a view."""

    name = "choreo.fill"
    view = operand_def(SpannedType)
    value = operand_def()
    assembly_format = "$view `=` $value attr-dict"

    def verify_(self) -> None:
        require(self.value.type == element_type(self.view), "wrong element type")


@irdl_op_definition
class FillOutsideOp(ChoreoOp):
    """Set the elements of a view that lie outside a box: the border of a pad or a ragged tile."""

    name = "choreo.fill_outside"
    view = operand_def(SpannedType)
    value = operand_def()
    sizes = var_operand_def(INDEX)
    origin = var_operand_def(INDEX)
    irdl_options = (SameVariadicOperandSize(),)
    assembly_format = "$view `=` $value `box` `[` $sizes `]` `from` `[` $origin `]` attr-dict"

    def verify_(self) -> None:
        require(self.value.type == element_type(self.view), "wrong element type")
        require(len(self.sizes) == spanned(self.view).rank, "the box has another rank")


@irdl_op_definition
class CopyOp(ChoreoOp):
    """A legalized DMA: copy between views of one shape. With `may_alias` they can overlap.

    `streaming` gives the size of the buffer that is being written; if it is large, the copy
    bypasses the cache.
    """

    name = "choreo.copy"
    source = operand_def(SpannedType)
    destination = operand_def(SpannedType)
    streaming = opt_operand_def(INDEX)
    may_alias = opt_prop_def(UnitAttr)
    assembly_format = (
        "$source `to` $destination (`streaming` $streaming^)? (`may_alias` $may_alias^)? attr-dict"
    )

    def verify_(self) -> None:
        source, destination = spanned(self.source), spanned(self.destination)
        require(source.element == destination.element, "the element types differ")
        require(source.rank == destination.rank, "the ranks differ")


@irdl_op_definition
class OverlapOp(PureOp):
    """Whether two views share an element, or, for one view, two of its elements coincide."""

    name = "choreo.overlap"
    views = var_operand_def(SpannedType)
    result = result_def(BOOL)
    assembly_format = "$views attr-dict"

    def verify_(self) -> None:
        require(len(self.views) in (1, 2), "expected one or two views")
        require(len({element_type(view) for view in self.views}) == 1, "the element types differ")


@irdl_op_definition
class DisjointOp(PureOp):
    """Whether two dense buffers, such as two arguments, share no memory."""

    name = "choreo.disjoint"
    first = operand_def(SpannedType)
    first_count = operand_def(INDEX)
    second = operand_def(SpannedType)
    second_count = operand_def(INDEX)
    result = result_def(BOOL)
    assembly_format = "$first `[` $first_count `]` `,` $second `[` $second_count `]` attr-dict"
