"""Views: windows on a buffer that never copy. `choreo_dialect.layout` has their geometry."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

from xdsl.ir import SSAValue
from xdsl.irdl import (
    AttrSizedOperandSegments,
    SameVariadicOperandSize,
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from ..attributes import Integers
from ..types import (
    FUTURE,
    INDEX,
    BoundedType,
    PointerType,
    SpannedType,
    element_type,
    is_spanned,
    spanned,
)
from .base import PureOp, require
from .scalars import constant_of

if TYPE_CHECKING:
    from ..builder import Builder


class ViewOp(PureOp):
    """Its first operand is the buffer or view that it looks into."""

    result = result_def(SpannedType)

    @property
    def parent_view(self) -> SSAValue:
        return self.operands[0]

    def require_shape(self, rank: int, *lists: Sequence[SSAValue]) -> None:
        require(self.result.type.data.rank == rank, f"the result must have rank {rank}")
        require(all(len(items) == rank for items in lists), f"expected lists of {rank} values")
        same = element_type(self.result) == element_type(self.parent_view)
        require(same, "a view keeps the element type")


@irdl_op_definition
class ChunkAtOp(ViewOp):
    """`x.chunkat(v, ..)`: chunk `v` of `#v` in each dimension."""

    name = "choreo.chunkat"
    source = operand_def(SpannedType)
    chunks = var_operand_def(BoundedType)
    assembly_format = "$source `[` $chunks `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_shape(spanned(self.source).rank, self.chunks)


@irdl_op_definition
class ChunkOp(ViewOp):
    """`x.chunk(counts).at(indices)`."""

    name = "choreo.chunk"
    source = operand_def(SpannedType)
    counts = var_operand_def(INDEX)
    indices = var_operand_def(INDEX)
    irdl_options = (SameVariadicOperandSize(),)
    assembly_format = "$source `[` $counts `]` `at` `[` $indices `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_shape(spanned(self.source).rank, self.counts)


@irdl_op_definition
class SubspanOp(ViewOp):
    """`x.subspan(sizes).step(steps).at(indices)`."""

    name = "choreo.subspan"
    source = operand_def(SpannedType)
    sizes = var_operand_def(INDEX)
    steps = var_operand_def(INDEX)
    indices = var_operand_def(INDEX)
    irdl_options = (SameVariadicOperandSize(),)
    assembly_format = (
        "$source `[` $sizes `]` `step` `[` $steps `]` `at` `[` $indices `]`"
        " attr-dict `:` type($result)"
    )

    def verify_(self) -> None:
        self.require_shape(spanned(self.source).rank, self.sizes)


@irdl_op_definition
class ModspanOp(ViewOp):
    """`x.modspan(sizes)[.at(indices)]`. The dimensions in `whole` were written `_`."""

    name = "choreo.modspan"
    source = operand_def(SpannedType)
    sizes = var_operand_def(INDEX)
    indices = var_operand_def(INDEX)
    whole = opt_prop_def(Integers)
    irdl_options = (AttrSizedOperandSegments(as_property=True),)
    assembly_format = (
        "$source `[` $sizes `]` (`at` `[` $indices^ `]`)? (`whole` $whole^)?"
        " attr-dict `:` type($result)"
    )

    def verify_(self) -> None:
        self.require_shape(spanned(self.source).rank, self.sizes, self.indices or self.sizes)


@irdl_op_definition
class WindowOp(ViewOp):
    """`x.view(sizes).from(origin)`."""

    name = "choreo.window"
    source = operand_def(SpannedType)
    sizes = var_operand_def(INDEX)
    origin = var_operand_def(INDEX)
    irdl_options = (SameVariadicOperandSize(),)
    assembly_format = "$source `[` $sizes `]` `from` `[` $origin `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_shape(spanned(self.source).rank, self.sizes)


@irdl_op_definition
class RestrideOp(ViewOp):
    """`x.view(sizes : strides).from(origin)` on contiguous data. It starts a new frame."""

    name = "choreo.restride"
    source = operand_def(SpannedType)
    sizes = var_operand_def(INDEX)
    strides = var_operand_def(INDEX)
    origin = var_operand_def(INDEX)
    irdl_options = (SameVariadicOperandSize(),)
    assembly_format = (
        "$source `[` $sizes `]` `strides` `[` $strides `]` `from` `[` $origin `]`"
        " attr-dict `:` type($result)"
    )

    def verify_(self) -> None:
        self.require_shape(len(self.sizes))


@irdl_op_definition
class SpanAsOp(ViewOp):
    """`x.span_as(sizes)`: the same elements in row-major order. It starts a new frame."""

    name = "choreo.span_as"
    source = operand_def(SpannedType)
    sizes = var_operand_def(INDEX)
    assembly_format = "$source `[` $sizes `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_shape(len(self.sizes))


@irdl_op_definition
class SqueezeOp(ViewOp):
    """`x.sqz()`: keeps the listed dimensions and drops the others, whose extent is 1."""

    name = "choreo.sqz"
    source = operand_def(SpannedType)
    kept = prop_def(Integers)
    assembly_format = "$source `keep` $kept attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_shape(len(self.kept.data))
        axes = [axis for axis in range(spanned(self.source).rank) if axis in self.kept.data]
        require(tuple(axes) == self.kept.data, "expected dimensions of the source, in order")


@irdl_op_definition
class PickOp(ViewOp):
    """`t[k]`: one of an array of buffers, which is a buffer with a leading dimension."""

    name = "choreo.pick"
    source = operand_def(SpannedType)
    index = operand_def(INDEX)
    assembly_format = "$source `[` $index `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_shape(spanned(self.source).rank - 1)


@irdl_op_definition
class StridedOp(ViewOp):
    """The one view of legalized IR: an offset from the start of `source`, sizes and strides.

    `valid` says how many elements of each dimension exist: in a ragged tile, fewer than `sizes`.
    """

    name = "choreo.strided"
    source = operand_def(SpannedType | PointerType)
    offset = operand_def(INDEX)
    sizes = var_operand_def(INDEX)
    strides = var_operand_def(INDEX)
    valid = var_operand_def(INDEX)
    irdl_options = (SameVariadicOperandSize(),)
    assembly_format = (
        "$source `offset` $offset `sizes` `[` $sizes `]` `strides` `[` $strides `]`"
        " `valid` `[` $valid `]` attr-dict `:` type($result)"
    )

    def verify_(self) -> None:
        self.require_shape(len(self.sizes))


@irdl_op_definition
class SelectOp(PureOp):
    """`select(index, x0, x1, ..)`: another name for one of several views, or futures."""

    name = "choreo.select"
    index = operand_def(INDEX)
    options = var_operand_def()
    result = result_def()
    assembly_format = "$index `[` $options `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        kinds = {
            (type.data.element, type.data.rank) if is_spanned(type) else type == FUTURE
            for type in (*self.options.types, self.result.type)
        }
        require(self.options and len(kinds) == 1 and all(kinds), "expected like views, or futures")

    def fold(self, builder: Builder) -> SSAValue | None:
        index, options = constant_of(self.index), self.options
        if index in range(len(options)) and all(o.type == self.result.type for o in options):
            dims = self.result.type.data.dims if is_spanned(self.result.type) else ()
            return None if None in dims else options[int(index or 0)]
        return None
