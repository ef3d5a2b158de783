"""Views: windows on a buffer that never copy. `choreo_dialect.layout` has their geometry."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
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

from ..algebra.formula import all_of, any_of, eq, ge, le, lt, within
from ..algebra.poly import ZERO, Poly, dot
from ..attributes import Integers
from ..obligations import (
    Obligation,
    even_chunks,
    fit_an_int,
    listed,
    starts_inside,
    valid_extents,
    whole,
)
from ..provenance import view_name
from ..traversal import users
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
from .base import ChoreoOp, Folder, PureOp, require
from .host import InvalidOp
from .memory import OverlapOp
from .scalars import constant_of
from .shapes import SpanOp
from .transfers import DmaOp, FutureDataOp, RotateOp

if TYPE_CHECKING:
    from ..symbolic import Symbolic


class ViewOp(PureOp):
    """A view of its first operand, which is a buffer or another view."""

    result = result_def(SpannedType)

    @property
    def parent_view(self) -> SSAValue:
        return self.operands[0]

    def require_shape(self, rank: int, *lists: Sequence[SSAValue]) -> None:
        require(
            self.result.type.data.rank == rank, f"the result must have rank {rank}", self.result
        )
        require(all(len(items) == rank for items in lists), f"expected lists of {rank} values")
        same = element_type(self.result) == element_type(self.parent_view)
        require(same, "a view keeps the element type", self.parent_view, self.result)

    @property
    def parent_name(self) -> str:
        return view_name(self.parent_view).removeprefix("a view of ")

    def start_obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        parent, origin = meaning.layout(self.parent_view), meaning.layout(self.result).origin
        return starts_inside(parent, origin, self.parent_name, _axes_past_edge(self.result))

    def extent_obligations(
        self, meaning: Symbolic, sizes: Sequence[SSAValue]
    ) -> Iterable[Obligation]:
        return valid_extents(meaning, sizes, f"this view of {self.parent_name}")

    def operand_obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        """Products of the operands must not overflow; anything so large is out of bounds anyway."""
        return fit_an_int(meaning, self.operands[1:], "out-of-bounds")

    def chunk_obligations(self, meaning: Symbolic, counts: Sequence[Poly]) -> Iterable[Obligation]:
        parent, chunk = meaning.layout(self.parent_view), meaning.layout(self.result)
        yield from even_chunks(parent, chunk, counts, self.parent_name)
        yield from self.start_obligations(meaning)


@irdl_op_definition
class ChunkAtOp(ViewOp):
    """`x.chunkat(v, ..)`: chunk `v` of `#v` in each dimension."""

    name = "choreo.chunkat"
    source = operand_def(SpannedType)
    chunks = var_operand_def(BoundedType)
    assembly_format = "$source `[` $chunks `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_shape(spanned(self.source).rank, self.chunks)

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return self.chunk_obligations(meaning, [meaning.components(c)[1] for c in self.chunks])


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

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        yield from self.operand_obligations(meaning)
        yield from self.chunk_obligations(meaning, meaning.polys(self.counts))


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

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        yield from self.extent_obligations(meaning, self.sizes)
        yield from self.operand_obligations(meaning)
        yield from self.start_obligations(meaning)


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

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        yield from self.extent_obligations(meaning, self.sizes)
        yield from self.operand_obligations(meaning)
        yield from self.start_obligations(meaning)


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

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        yield from self.extent_obligations(meaning, self.sizes)
        yield from self.start_obligations(meaning)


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

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        yield from self.extent_obligations(meaning, self.sizes)
        yield from self.operand_obligations(meaning)
        parent, layout = meaning.layout(self.source), meaning.layout(self.result)
        name = self.parent_name
        message: list[str | Poly] = [
            f"explicit strides need contiguous data, and this view of {name} with shape "
        ]
        message += [*listed(parent.sizes), " is strided"]
        needs = "a view with explicit strides needs contiguous data"
        yield Obligation(parent.is_contiguous, "invalid-shape", message, needs_of_strides=needs)
        yield whole(parent, f"this view of {name}", "a strided view needs all of it")
        for stride in layout.strides:
            yield Obligation(ge(stride, 0), "invalid-shape", ["a stride is ", stride, ", below 0"])
        first = layout.start - parent.start
        last = first + dot((size - 1 for size in layout.sizes), layout.strides)
        message = [
            "this view covers elements ",
            first,
            " to ",
            last,
            f" of {name}, which has ",
            parent.count,
        ]
        yield Obligation(ge(first, ZERO), "out-of-bounds", message)
        yield Obligation(lt(last, parent.count), "out-of-bounds", message)


@irdl_op_definition
class SpanAsOp(ViewOp):
    """`x.span_as(sizes)`: the same elements in row-major order. It starts a new frame."""

    name = "choreo.span_as"
    source = operand_def(SpannedType)
    sizes = var_operand_def(INDEX)
    assembly_format = "$source `[` $sizes `]` attr-dict `:` type($result)"

    def verify_(self) -> None:
        self.require_shape(len(self.sizes))

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        yield from self.extent_obligations(meaning, self.sizes)
        parent, layout = meaning.layout(self.source), meaning.layout(self.result)
        name = self.parent_name
        old, new = listed(parent.sizes), listed(layout.sizes)
        message = [*old, " has ", parent.count, " elements, but ", *new, " has ", layout.count]
        yield Obligation(eq(parent.count, layout.count), "shape-mismatch", message)
        yield whole(parent, f"this view of {name}", "`span_as` needs all of it")
        if not _is_only_copied(self.result):
            message = [
                f"this view of {name} with shape ",
                *old,
                " is strided, and no strides make it ",
            ]
            message += [*new, "; copy it with a DMA first"]
            condition = parent.reshape(layout.sizes)[1]
            needs = "`span_as` joins dimensions that are not adjacent in memory"
            yield Obligation(condition, "invalid-shape", message, needs_of_strides=needs)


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

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        index, end = meaning.poly(self.index), meaning.layout(self.source).sizes[0]
        message = ["there is no buffer ", index, f" in {self.parent_name}, which has ", end]
        yield Obligation(within(index, end), "out-of-bounds", message)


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

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        layout = meaning.layout(self.result)
        count, first = meaning.layout(layout.base).reach, layout.start
        last = first + dot((size - 1 for size in layout.frame), layout.strides)
        forwards = all_of(ge(stride, 0) for stride in layout.strides)
        is_empty = any_of(le(size, 0) for size in layout.frame)
        message = ["this view covers elements ", first, " to ", last, " of a buffer of ", count]
        inside = forwards & ge(first, 0) & lt(last, count)
        yield Obligation(is_empty | inside, "out-of-bounds", message)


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
        require(
            self.options and len(kinds) == 1 and all(kinds),
            "expected like views, or futures",
            *self.options,
            self.result,
        )

    def fold(self, builder: Folder) -> SSAValue | None:
        index, options = constant_of(self.index), self.options
        if index in range(len(options)) and all(o.type == self.result.type for o in options):
            dims = self.result.type.data.dims if is_spanned(self.result.type) else ()
            return None if None in dims else options[int(index or 0)]
        return None

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        index, number = meaning.poly(self.index), len(self.options)
        message = ["`select` has no choice ", index, f"; they are 0 to {number - 1}"]
        yield Obligation(within(index, number), "out-of-bounds", message)
        if is_spanned(self.result.type):
            first, *others = (meaning.layout(option).sizes for option in self.options)
            for sizes in others:
                message = [
                    "the choices of `select` have different shapes, ",
                    *listed(first),
                    " and ",
                ]
                yield Obligation(
                    all_of(map(eq, first, sizes)), "shape-mismatch", [*message, *listed(sizes)]
                )


def _is_only_copied(view: SSAValue) -> bool:
    """Whether only DMAs move the view's elements, so that it needs no strides."""
    for user in users(view):
        if isinstance(user, DmaOp):
            handle = user.future if user.destination is view else None
            if handle and any(isinstance(u, FutureDataOp | RotateOp) for u in users(handle)):
                return False
        elif not isinstance(user, SpanOp | OverlapOp | InvalidOp):
            return False
    return True


def _axes_past_edge(view: SSAValue) -> set[int]:
    """The dimensions in which every user allows a global view to lie wholly past the far edge."""
    rank = spanned(view).rank
    axes = set(range(rank)) if spanned(view).storage == "global" else set[int]()
    is_accessed = False
    for user in (user for user in users(view) if axes and not isinstance(user, SpanOp)):
        is_accessed = True
        if isinstance(user, ChunkAtOp | ChunkOp | SubspanOp | ModspanOp | WindowOp):
            axes &= _axes_past_edge(user.result)
        elif isinstance(user, SqueezeOp):
            axes &= {user.kept.data[axis] for axis in _axes_past_edge(user.result)}
        elif not (isinstance(user, ChoreoOp) and user.may_pass_edge(view)):
            return set()
    return axes if is_accessed else set()
