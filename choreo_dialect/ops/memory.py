"""Buffers and their elements."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from math import prod
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, SSAValue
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

from ..algebra.formula import all_of, eq
from ..attributes import Integers, Number, Word, Words
from ..effects import Access, Effect, Executor, Kind
from ..obligations import Obligation, element_exists, listed, valid_extents
from ..provenance import view_name
from ..tiling import Tiling
from ..types import (
    BOOL,
    INDEX,
    INT,
    PointerType,
    SpannedType,
    element_type,
    is_float,
    is_spanned,
    scalar,
    spanned,
)
from .base import ChoreoOp, PureOp, Shareable, require, require_same, require_word
from .scalars import constant_of, require_dims

if TYPE_CHECKING:
    from ..symbolic import Symbolic


ATOMIC_KINDS = ("add", "sub", "exch", "min", "max", "and", "or", "xor", "cas")
COPY_METHODS = {"elements", "vectors", "squares", "async", "check_source", "check_destination"}
PLACES = ("stack", "scratch", "heap", "device", "local", "shared")


def _require_tiling(tiling: Integers | None) -> None:
    require(not tiling or (len(tiling.data) == 3 and Tiling(*tiling.data).is_valid), "bad tiling")


@irdl_op_definition
class AllocOp(Shareable):
    """A dense buffer, or with rank 0 an assignable scalar, which lives until its block ends.

    `owned`: the buffer is the `=> local` destination of a future that is assigned again or swapped.
    `per LEVEL`: the instances of the regions inside that level share the buffer. `on` says where
    the planner has put it; `device` is the GPU memory of a `stream_ordered` function's caller.
    `tiling [row bytes, rows, width]`: it is in a GPU's shared memory, laid out as
    `choreo_dialect.tiling` says. `reach`: an upper bound on the scalar's magnitude. `per_instance`:
    the first index selects an instance, whose data is kept across a barrier.
    """

    name = "choreo.alloc"
    sizes = var_operand_def(INDEX)
    owned = opt_prop_def(UnitAttr)
    per = opt_prop_def(Word)
    place = opt_prop_def(Word)
    tiling = opt_prop_def(Integers)
    reach = opt_prop_def(Number)
    per_instance = opt_prop_def(UnitAttr)
    result = result_def(SpannedType)
    assembly_format = (
        "` ` `[` $sizes `]` (`owned` $owned^)? (`per` $per^)? (`on` $place^)?"
        " (`tiling` $tiling^)? (`reach` $reach^)? (`per_instance` $per_instance^)?"
        " attr-dict `:` type($result)"
    )
    EFFECTS: ClassVar[Effect] = Effect.DECLARES

    @property
    def constant_count(self) -> int | None:
        """The number of elements, if each extent is a `choreo.constant`."""
        extents = [int(n) for n in map(constant_of, self.sizes) if n is not None]
        return prod(extents) if len(extents) == len(self.sizes) else None

    def verify_(self) -> None:
        require_dims(self.result.type.data.dims, self.sizes)
        self.require_level()
        require_word(self.place, PLACES)
        _require_tiling(self.tiling)
        is_on_stack = self.place is not None and self.place.data == "stack"
        require(
            not is_on_stack or self.constant_count is not None, "a stack needs constant extents"
        )
        is_count = not self.sizes and element_type(self.result) == INDEX
        require(not self.reach or is_count, "only a 64-bit scalar has a reach")

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return valid_extents(meaning, self.sizes, view_name(self.result))


@irdl_op_definition
class PlaceOp(ChoreoOp):
    """A dense buffer that the planner has put at a byte offset inside an arena.

    `tiling` is as on `choreo.alloc`.
    """

    name = "choreo.place"
    arena = operand_def(SpannedType)
    sizes = var_operand_def(INDEX)
    offset = prop_def(Number)
    tiling = opt_prop_def(Integers)
    result = result_def(SpannedType)
    assembly_format = (
        "` ` `[` $sizes `]` `in` $arena `at` $offset (`tiling` $tiling^)?"
        " attr-dict `:` type($result)"
    )
    EFFECTS: ClassVar[Effect] = Effect.DECLARES

    def verify_(self) -> None:
        require_dims(self.result.type.data.dims, self.sizes)
        require(isinstance(self.offset.value, int) and self.offset.value >= 0, "bad offset")
        _require_tiling(self.tiling)

    def accesses(self) -> Sequence[Access]:
        return ()


def tiling_of(buffer: SSAValue) -> Tiling | None:
    op = buffer.owner
    return Tiling(*op.tiling.data) if isinstance(op, AllocOp | PlaceOp) and op.tiling else None


class ElementOp(ChoreoOp):
    view = operand_def(SpannedType)
    indices = var_operand_def(INDEX)
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def require_element(self, *values: SSAValue) -> None:
        view = spanned(self.view)
        require(len(self.indices) == view.rank, f"expected {view.rank} indices")
        require(
            all(v.type == view.element for v in values), f"expected a {view.element} value", *values
        )

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        indices = meaning.polys(self.indices)
        return element_exists(meaning.layout(self.view), indices, view_name(self.view))


@irdl_op_definition
class LoadOp(ElementOp):
    """Read an element."""

    name = "choreo.load"
    result = result_def()
    assembly_format = "$view `[` $indices `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_element(self.result)

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.READ, self.view, self.indices)]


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

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.WRITE, self.view, self.indices)]


@irdl_op_definition
class AddressOp(ElementOp, PureOp):
    """`&x.at(..)`."""

    name = "choreo.address"
    result = result_def(PointerType)
    assembly_format = "$view `[` $indices `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_element()
        require_same(element_type(self.result), element_type(self.view), "wrong element type")

    @property
    def parent_view(self) -> SSAValue:
        return self.view


@irdl_op_definition
class AlignedOp(PureOp):
    """Whether an address is a multiple of `multiple` bytes."""

    name = "choreo.aligned"
    address = operand_def(PointerType)
    multiple = prop_def(Number)
    result = result_def(BOOL)
    assembly_format = "$address `to` $multiple attr-dict"

    def __init__(self, address: SSAValue, multiple: int) -> None:
        properties = {"multiple": Number.of(multiple)}
        super().__init__(operands=[address], result_types=[BOOL], properties=properties)

    def verify_(self) -> None:
        require(self.multiple.value in [1 << n for n in range(32)], "expected a power of two")


@irdl_op_definition
class NullOp(PureOp):
    """A pointer to nothing: the data of an empty future."""

    name = "choreo.null"
    result = result_def(PointerType)
    assembly_format = "attr-dict `:` type($result)"


@irdl_op_definition
class PrefetchOp(ChoreoOp):
    """Prefetch `count` elements, starting at an address. It has no other effect.

    With `ahead`, the prefetch starts that many elements further on, which may be out of bounds.
    """

    name = "choreo.prefetch"
    address = operand_def(PointerType)
    count = operand_def(INDEX)
    ahead = opt_operand_def(INDEX)
    assembly_format = "$address `for` $count (`ahead` $ahead^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def accesses(self) -> Sequence[Access]:
        return ()


@irdl_op_definition
class AtomicOp(ChoreoOp):
    """Update an element atomically, giving its old value. `cas` takes expected and new values."""

    name = "choreo.atomic"
    kind = prop_def(Word)
    address = operand_def(PointerType)
    values = var_operand_def()
    result = result_def()
    assembly_format = "$kind $address `(` $values `)` attr-dict `:` type($result)"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def verify_(self) -> None:
        element = element_type(self.address)
        require_word(self.kind, ATOMIC_KINDS)
        require(isinstance(self.address.owner, AddressOp), "expected a choreo.address")
        require(len(self.values) == 1 + (self.kind.data == "cas"), "wrong number of values")
        require(
            all(v.type == element for v in (*self.values, self.result)),
            "wrong element type",
            element,
            *self.values,
            self.result,
        )
        require(
            not (is_float(element) and self.kind.data in ("and", "or", "xor")), "needs integers"
        )

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.ATOMIC, self.address)]


@irdl_op_definition
class FillOp(ChoreoOp):
    """Set every element of a view."""

    name = "choreo.fill"
    view = operand_def(SpannedType)
    value = operand_def()
    assembly_format = "$view `=` $value attr-dict"
    TAKES_RAGGED_VIEWS: ClassVar[bool] = True
    EFFECTS: ClassVar[Effect] = Effect.NONE
    EXECUTOR: ClassVar[Executor] = Executor.PARTY

    def verify_(self) -> None:
        require_same(self.value.type, element_type(self.view), "wrong element type")

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.WRITE, self.view)]

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return ()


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
    EFFECTS: ClassVar[Effect] = Effect.NONE
    EXECUTOR: ClassVar[Executor] = Executor.PARTY

    def verify_(self) -> None:
        require_same(self.value.type, element_type(self.view), "wrong element type")
        require(len(self.sizes) == spanned(self.view).rank, "the box has another rank")

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.WRITE, self.view)]


@irdl_op_definition
class CopyOp(ChoreoOp):
    """A legalized DMA: copy between views of one shape. With `may_alias` they can overlap.

    `streaming` gives the size of the buffer being written; if that is large, the copy bypasses the
    cache. On a GPU, `by` says how the data moves, and `most` gives a constant upper bound on each
    dimension, over which the threads are distributed.
    """

    name = "choreo.copy"
    source = operand_def(SpannedType)
    destination = operand_def(SpannedType)
    streaming = opt_operand_def(INDEX)
    may_alias = opt_prop_def(UnitAttr)
    method = opt_prop_def(Words)
    most = opt_prop_def(Integers)
    assembly_format = (
        "$source `to` $destination (`streaming` $streaming^)? (`may_alias` $may_alias^)?"
        " (`by` $method^)? (`most` $most^)? attr-dict"
    )
    EFFECTS: ClassVar[Effect] = Effect.NONE
    EXECUTOR: ClassVar[Executor] = Executor.PARTY

    def verify_(self) -> None:
        source, destination = spanned(self.source), spanned(self.destination)
        require_same(source.element, destination.element, "the element types differ")
        require(source.rank == destination.rank, "the ranks differ", *self.operands[:2])
        require(set(self.method.data if self.method else ()) <= COPY_METHODS, "unknown method")
        require(not self.most or len(self.most.data) == source.rank, "`most` has another rank")

    def accesses(self) -> Sequence[Access]:
        return [Access(self, Kind.READ, self.source), Access(self, Kind.WRITE, self.destination)]

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        yield from super().obligations(meaning)
        read, written = (meaning.layout(side).sizes for side in (self.source, self.destination))
        message = ["this copies the shape ", *listed(read), " to ", *listed(written)]
        yield Obligation(all_of(map(eq, read, written)), "shape-mismatch", message)


class RowOp(ChoreoOp):
    """Fills `destination` from other rows. All have rank 1 and stride 1, and do not overlap."""

    EFFECTS: ClassVar[Effect] = Effect.NONE

    @property
    def rows(self) -> list[SSAValue]:
        """The destination comes last."""
        return [value for value in self.operands if is_spanned(value.type)]

    def require_rows(self) -> None:
        require(all(spanned(row).rank == 1 for row in self.rows), "expected views of rank 1")

    def accesses(self) -> Sequence[Access]:
        *sources, destination = self.rows
        reads = (Access(self, Kind.READ, source) for source in sources)
        return [*reads, Access(self, Kind.WRITE, destination)]


@irdl_op_definition
class ConvertOp(RowOp):
    """Cast each element of a row, from f32 to a 16-bit float or back."""

    name = "choreo.convert"
    source = operand_def(SpannedType)
    destination = operand_def(SpannedType)
    assembly_format = "$source `to` $destination attr-dict"

    def verify_(self) -> None:
        self.require_rows()
        names = {info and info.name for info in map(scalar, map(element_type, self.rows))}
        require(names in ({"f32", "f16"}, {"f32", "bf16"}), "expected f32 and a 16-bit float")


@irdl_op_definition
class GatherOp(RowOp):
    """`destination[i] = source[offset + scale * indices[i]]`. Narrow integers become `si32`."""

    name = "choreo.gather"
    source = operand_def(SpannedType)
    offset = operand_def(INDEX)
    indices = operand_def(SpannedType)
    destination = operand_def(SpannedType)
    scale = prop_def(Number)
    assembly_format = "$source `[` $offset `+` $scale `*` $indices `]` `to` $destination attr-dict"

    @staticmethod
    def lane_type(element: Attribute) -> Attribute | None:
        """The result type for gathering `element`, or None if that type cannot be gathered."""
        info = scalar(element)
        if info is None or info.bytes > 4 or element == BOOL:
            return None
        return element if info.bytes == 4 else None if info.is_float else INT

    def verify_(self) -> None:
        self.require_rows()
        require_same(element_type(self.indices), INT, "expected si32 indices")
        lanes = self.lane_type(element_type(self.source))
        require_same(lanes, element_type(self.destination), "wrong element type")
        require(isinstance(self.scale.value, int) and self.scale.value > 0, "bad scale")


@irdl_op_definition
class OverlapOp(PureOp):
    """Whether two views share an element, or, for one view, two of its elements coincide."""

    name = "choreo.overlap"
    views = var_operand_def(SpannedType)
    result = result_def(BOOL)
    assembly_format = "$views attr-dict"
    TAKES_RAGGED_VIEWS: ClassVar[bool] = True

    def verify_(self) -> None:
        require(len(self.views) in (1, 2), "expected one or two views")
        require(
            len({element_type(view) for view in self.views}) == 1,
            "the element types differ",
            *self.views,
        )


@irdl_op_definition
class DisjointOp(PureOp):
    """Whether two buffers, such as two arguments, share no memory.

    Each buffer covers `count` elements from its first one on, or before it if `count` is negative.

    `more` lists further buffers, each followed by its count. The test is then that none of the
    first `written` buffers overlaps any other. With `or_same`, two buffers that start at the same
    address also pass.
    """

    name = "choreo.disjoint"
    first = operand_def(SpannedType)
    first_count = operand_def(INDEX)
    second = operand_def(SpannedType)
    second_count = operand_def(INDEX)
    more = var_operand_def()
    written = opt_prop_def(Number)
    or_same = opt_prop_def(UnitAttr)
    result = result_def(BOOL)
    assembly_format = (
        "$first `[` $first_count `]` `,` $second `[` $second_count `]` (`more` `[` $more^ `]`)?"
        " (`written` $written^)? (`or_same` $or_same^)? attr-dict"
    )

    @property
    def written_count(self) -> int:
        return int(self.written.value) if self.written else 1

    def verify_(self) -> None:
        buffers, counts = self.more[::2], self.more[1::2]
        paired = len(buffers) == len(counts) and all(count.type == INDEX for count in counts)
        require(paired and all(is_spanned(b.type) for b in buffers), "expected buffers and counts")
        require(0 < self.written_count <= 2 + len(buffers), "there are not so many buffers")
