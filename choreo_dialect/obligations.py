"""What must hold for an op to be right, and the conditions that several ops have in common."""

from __future__ import annotations

from collections.abc import Container, Iterable, Iterator, Sequence
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Operation, SSAValue

from .algebra.atoms import remainder
from .algebra.formula import FALSE, TRUE, Formula, all_of, eq, ge, le, lt, ne
from .algebra.poly import Poly, product
from .effects import accesses
from .layout import Layout
from .provenance import view_name
from .types import INT_MAX, is_spanned

if TYPE_CHECKING:
    from .symbolic import Symbolic

Message = Sequence[str | Poly]


class Obligation(NamedTuple):
    condition: Formula
    code: str
    message: Message
    is_lenient: bool = False
    """If set, only a condition that always fails is an error, and there is no run-time check."""
    needs_of_strides: str = ""
    """What the condition requires of strides, in words, for a caller with a strided argument."""


MOOT = Obligation(TRUE, "", ())
"""A placeholder for an obligation that does not apply, so that different evaluators give an op's
obligations the same numbers.
"""


def listed(polys: Sequence[Poly]) -> Message:
    """`[6, N]`, for a message."""
    return ["[", *[piece for poly in polys for piece in (", ", poly)][1:], "]"]


def fit_an_int(meaning: Symbolic, values: Sequence[SSAValue], code: str) -> Iterator[Obligation]:
    for value in values:
        poly = meaning.poly(value)
        fits = ge(poly, -INT_MAX - 1) & le(poly, INT_MAX)
        yield MOOT if fits is TRUE else Obligation(fits, code, [poly, " does not fit in an int"])


def obligations(meaning: Symbolic, op: Operation) -> Iterable[Obligation]:
    """The obligations of `op`, ordered so that each may assume the earlier ones."""
    own = getattr(op, "obligations", None)
    return own(meaning) if own else whole_views(meaning, op, f"{op.name} would get all of it")


def whole_views(meaning: Symbolic, op: Operation, why: str) -> Iterator[Obligation]:
    """Require that no view which `op` accesses overhangs its frame."""
    for view in (access.view for access in accesses(op)):
        if is_spanned(view.type):
            yield whole(meaning.layout(view), view_name(view), why)


def nonzero(divisor: Poly) -> Obligation:
    return Obligation(ne(divisor, 0), "invalid-value", ["this divides by 0"])


LOWEST_BY_MINUS_ONE = "this divides the lowest value of its type by -1"


def quotient_fits(dividend: Poly, divisor: Poly, lowest: int) -> Obligation:
    condition = ge(dividend, lowest + 1) | ne(divisor, -1)
    return (
        MOOT if condition is TRUE else Obligation(condition, "invalid-value", [LOWEST_BY_MINUS_ONE])
    )


def valid_extents(meaning: Symbolic, sizes: Sequence[SSAValue], name: str) -> Iterator[Obligation]:
    yield from fit_an_int(meaning, sizes, "invalid-shape")
    extents = meaning.polys(sizes)
    for extent in extents:
        message = [
            f"{name} has the shape ",
            *listed(extents),
            ", but each extent must be at least 1",
        ]
        yield Obligation(ge(extent, 1), "invalid-shape", message)


def in_dimension(axis: int, layout: Layout) -> str:
    return f" in dimension {axis}" if len(layout.sizes) > 1 else ""


def whole(layout: Layout, name: str, why: str) -> Obligation:
    message = [f"{name} with shape ", *listed(layout.sizes), " at ", *listed(layout.origin)]
    message += [" overhangs the edge of ", *listed(layout.frame), f", and {why}"]
    return Obligation(layout.fits, "out-of-bounds", message)


def element_exists(layout: Layout, indices: Sequence[Poly], name: str) -> Iterator[Obligation]:
    for axis, (index, size, room) in enumerate(
        zip(indices, layout.sizes, layout.room, strict=True)
    ):
        where = in_dimension(axis, layout)
        message = [
            "index ",
            index,
            f"{where} is outside {name}, whose shape is ",
            *listed(layout.sizes),
        ]
        yield Obligation(ge(index, 0), "out-of-bounds", message)
        yield Obligation(lt(index, size), "out-of-bounds", message)
        if room == size:
            yield MOOT
        else:
            message = [
                "index ",
                index,
                f"{where} of {name} is past the edge of its buffer, which leaves it ",
            ]
            yield Obligation(lt(index, room), "out-of-bounds", [*message, room, " elements there"])


def starts_inside(
    parent: Layout, origin: Sequence[Poly], name: str, lenient: Container[int] = ()
) -> Iterator[Obligation]:
    """Require a view to start inside its frame. In `lenient` axes the upper bound is lenient."""
    for axis, (start, old, end) in enumerate(zip(origin, parent.origin, parent.frame, strict=True)):
        if start == old:
            yield from (MOOT, MOOT)
        else:
            message = [f"this view of {name} starts at ", *listed(origin), ", outside "]
            message += [*listed(parent.frame), in_dimension(axis, parent)]
            yield Obligation(ge(start, 0), "out-of-bounds", message)
            yield Obligation(lt(start, end), "out-of-bounds", message, axis in lenient)


def even_chunks(
    parent: Layout, chunk: Layout, counts: Sequence[Poly], name: str
) -> Iterator[Obligation]:
    shape = listed(parent.sizes)
    for axis, (count, extent) in enumerate(zip(counts, parent.sizes, strict=True)):
        if count == 1:
            yield MOOT
        else:
            message = [f"{name} with shape ", *shape, " cannot be cut into ", count, " chunks"]
            message.append(in_dimension(axis, parent))
            yield Obligation(ge(count, 1) & le(count, extent), "invalid-shape", message)
    rests = list(map(remainder, parent.sizes, counts))
    lost = parent.count - chunk.count * product(counts)
    message = [*listed(counts), " chunks of ", *listed(chunk.sizes), " leave ", *listed(rests)]
    message += [f" of {name} ", *shape, " over: ", lost, " elements are never visited"]
    yield Obligation(all_of(eq(rest, 0) for rest in rests), "chunk-remainder", message)


BOX_RANK, BOX_EXTENT, BOX_ALIGNMENT = 5, 256, 16


def legal_box(box: Layout, element_bytes: int) -> Iterator[Obligation]:
    """The requirements of a tensor map on the global side of a `tma`."""

    def aligned(elements: Poly, what: str, needs: str = "") -> Obligation:
        bytes = elements * element_bytes
        message = [f"{what} ", bytes, f" bytes, but a `tma` needs a multiple of {BOX_ALIGNMENT}"]
        condition = eq(remainder(elements, BOX_ALIGNMENT // element_bytes), 0)
        return Obligation(condition, "tma-box", message, needs_of_strides=needs)

    rows = f"a `tma` needs contiguous rows that are a multiple of {BOX_ALIGNMENT} bytes apart"
    shape = ["this box has the shape ", *listed(box.sizes)]
    message = [*shape, f", but a `tma` has at most {BOX_RANK} dimensions"]
    yield Obligation(TRUE if len(box.sizes) <= BOX_RANK else FALSE, "tma-box", message)
    for size in box.sizes:
        message = [*shape, f", but no extent of a `tma` may be above {BOX_EXTENT}"]
        yield Obligation(le(size, BOX_EXTENT), "tma-box", message)
    message = ["the elements of this box's rows are ", box.strides[-1], " apart, not contiguous"]
    yield Obligation(eq(box.strides[-1], 1), "tma-box", message, needs_of_strides=rows)
    yield aligned(box.sizes[-1], "a row of this box has")
    for axis, stride in enumerate(box.strides[:-1]):
        yield aligned(stride, f"dimension {axis} of this box has a stride of", rows)
    yield aligned(box.origin[-1], "the rows of this box start at")
    yield aligned(box.offset, "the frame of this box starts at", rows)
