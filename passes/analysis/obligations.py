"""What must hold for each op to be right: shapes, bounds and divisors."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import remainder
from choreo_dialect.algebra.formula import TRUE, Formula, all_of, eq, ge, le, lt, ne, within
from choreo_dialect.algebra.poly import ZERO, Poly, dot, product
from choreo_dialect.builder import Builder
from choreo_dialect.layout import Layout
from choreo_dialect.materialize import Materializer
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import users
from choreo_dialect.types import INDEX, INT_MAX, is_integer, is_spanned, scalar

from .effects import passed_memory, view_name

Message = Sequence[str | Poly]


class Obligation(NamedTuple):
    condition: Formula
    code: str
    message: Message

    def insert_check(self, builder: Builder) -> ops.CheckOp:
        make = Materializer(builder)
        pieces = [
            p if isinstance(p, str) else str(p) if p.constant is not None else make.value(p)
            for p in self.message
        ]
        return builder.check(make.condition(self.condition), self.code, pieces)


MOOT = Obligation(TRUE, "", ())
"""Holds the place of an obligation that does not arise, so that two evaluators number an op's
obligations alike."""


def listed(polys: Sequence[Poly]) -> Message:
    """`[6, N]`, for a message."""
    return ["[", *[piece for poly in polys for piece in (", ", poly)][1:], "]"]


def _may_be_wide(value: SSAValue) -> bool:
    """Whether the program computes this index in a type that is wider than `int`."""
    pending = [value]
    for value in pending:
        op = value.owner
        if isinstance(op, ops.CastOp):
            info = scalar(op.input.type)
            if info is None or info.limits is None or info.limits[1] > INT_MAX:
                return True
        elif isinstance(op, ops.BinaryOp | ops.ChooseOp | ops.UnaryOp) and len(pending) < 100:
            pending += [operand for operand in op.operands if operand.type == INDEX]
        elif isinstance(op, ops.ConstantOp):
            if abs(op.value.value) > INT_MAX:
                return True
        elif isinstance(op, Block):
            if isinstance(op.parent_op(), ops.FuncOp):
                return True
        elif not isinstance(op, ops.ComponentOp | ops.ValueOp | ops.BoundOp | ops.ExtentOp):
            return True
    return False


def fit_an_int(meaning: Symbolic, values: Sequence[SSAValue], code: str) -> Iterator[Obligation]:
    for value in filter(_may_be_wide, values):
        poly = meaning.poly(value)
        fits = ge(poly, -INT_MAX - 1) & le(poly, INT_MAX)
        yield MOOT if fits is TRUE else Obligation(fits, code, [poly, " does not fit in an int"])


def bound_obligations(
    meaning: Symbolic, bounds: Sequence[SSAValue], what: str
) -> Iterator[Obligation]:
    """A bound or count may be 0 at run time, but not as a constant."""
    yield from fit_an_int(meaning, bounds, "invalid-shape")
    for value, bound in zip(bounds, meaning.polys(bounds), strict=True):
        least = int(ops.constant_of(value) is not None)
        yield Obligation(
            ge(bound, least), "invalid-shape", [f"{what} is ", bound, f", below {least}"]
        )


def obligations(meaning: Symbolic, op: Operation) -> Iterator[Obligation]:
    """In an order in which each may assume the ones before it."""
    match op:
        case ops.BinaryOp():
            if op.divides_integers and is_integer(op.rhs.type):
                yield _nonzero(meaning.poly(op.rhs))
        case ops.ElementOp():
            yield from _element(
                meaning.layout(op.view), meaning.polys(op.indices), view_name(op.view)
            )
        case ops.ViewOp():
            yield from _view(meaning, op)
        case ops.DmaOp():
            yield from _transfer(meaning, op)
        case ops.AllocOp():
            yield from _extents(meaning, op.sizes, view_name(op.result))
        case ops.PackOp():
            yield from fit_an_int(meaning, op.components, "invalid-shape")
        case ops.ZipOp() if op.kind.data in ("div", "rem", "cdiv"):
            yield from map(_nonzero, meaning.components(op.rhs))
        case ops.ParallelOp():
            yield from bound_obligations(meaning, op.counts, "the number of instances")
        case ops.ForOp():
            yield from fit_an_int(meaning, op.operands[:1], "invalid-value")
        case ops.SelectOp():
            yield from _selection(meaning, op)
        case ops.CallOp():
            for view in map(passed_memory, op.arguments):
                if view is not None and is_spanned(view.type):
                    yield _whole(meaning.layout(view), view_name(view), "C++ would get all of it")
        case _:
            pass


def _nonzero(divisor: Poly) -> Obligation:
    return Obligation(ne(divisor, 0), "invalid-value", ["this divides by 0"])


def _extents(meaning: Symbolic, sizes: Sequence[SSAValue], name: str) -> Iterator[Obligation]:
    yield from fit_an_int(meaning, sizes, "invalid-shape")
    extents = meaning.polys(sizes)
    for extent in extents:
        message = [
            f"{name} has the shape ",
            *listed(extents),
            ", but each extent must be at least 1",
        ]
        yield Obligation(ge(extent, 1), "invalid-shape", message)


def _in_dimension(axis: int, layout: Layout) -> str:
    return f" in dimension {axis}" if len(layout.sizes) > 1 else ""


def _element(layout: Layout, indices: Sequence[Poly], name: str) -> Iterator[Obligation]:
    for axis, (index, size, room) in enumerate(
        zip(indices, layout.sizes, layout.room, strict=True)
    ):
        where = _in_dimension(axis, layout)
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


def _whole(layout: Layout, name: str, why: str) -> Obligation:
    message = [f"{name} with shape ", *listed(layout.sizes), " at ", *listed(layout.origin)]
    message += [" overhangs the edge of ", *listed(layout.frame), f", and {why}"]
    return Obligation(layout.fits, "out-of-bounds", message)


def _start(parent: Layout, origin: Sequence[Poly], name: str) -> Iterator[Obligation]:
    for axis, (start, old, end) in enumerate(zip(origin, parent.origin, parent.frame, strict=True)):
        if start == old:
            yield from (MOOT, MOOT)
        else:
            message = [f"this view of {name} starts at ", *listed(origin), ", outside "]
            message += [*listed(parent.frame), _in_dimension(axis, parent)]
            yield Obligation(ge(start, 0), "out-of-bounds", message)
            yield Obligation(lt(start, end), "out-of-bounds", message)


def _view(meaning: Symbolic, op: ops.ViewOp) -> Iterator[Obligation]:
    parent, name = (
        meaning.layout(op.parent_view),
        view_name(op.parent_view).removeprefix("a view of "),
    )
    layout = meaning.layout(op.result)
    if isinstance(op, ops.SubspanOp | ops.ModspanOp | ops.WindowOp | ops.RestrideOp | ops.SpanAsOp):
        yield from _extents(meaning, op.sizes, f"this view of {name}")
    if isinstance(op, ops.ChunkOp | ops.SubspanOp | ops.ModspanOp | ops.RestrideOp):
        # Products of these must not overflow; anything so large is out of bounds anyway.
        yield from fit_an_int(meaning, op.operands[1:], "out-of-bounds")
    match op:
        case ops.ChunkAtOp() | ops.ChunkOp():
            if isinstance(op, ops.ChunkOp):
                counts = meaning.polys(op.counts)
            else:
                counts = [meaning.components(chunk)[1] for chunk in op.chunks]
            yield from _chunks(parent, layout, counts, name)
            yield from _start(parent, layout.origin, name)
        case ops.SubspanOp() | ops.ModspanOp() | ops.WindowOp():
            yield from _start(parent, layout.origin, name)
        case ops.PickOp():
            index, end = meaning.poly(op.index), parent.sizes[0]
            message = ["there is no buffer ", index, f" in {name}, which has ", end]
            yield Obligation(within(index, end), "out-of-bounds", message)
        case ops.SpanAsOp():
            yield from _reshape(op, parent, layout, name)
        case ops.RestrideOp():
            yield from _restride(parent, layout, name)
        case _:
            pass


def _chunks(
    parent: Layout, chunk: Layout, counts: Sequence[Poly], name: str
) -> Iterator[Obligation]:
    shape = listed(parent.sizes)
    for axis, (count, extent) in enumerate(zip(counts, parent.sizes, strict=True)):
        if count == 1:
            yield MOOT
        else:
            message = [f"{name} with shape ", *shape, " cannot be cut into ", count, " chunks"]
            message.append(_in_dimension(axis, parent))
            yield Obligation(ge(count, 1) & le(count, extent), "invalid-shape", message)
    rests = list(map(remainder, parent.sizes, counts))
    lost = parent.count - chunk.count * product(counts)
    message = [*listed(counts), " chunks of ", *listed(chunk.sizes), " leave ", *listed(rests)]
    message += [f" of {name} ", *shape, " over: ", lost, " elements are never visited"]
    yield Obligation(all_of(eq(rest, 0) for rest in rests), "chunk-remainder", message)


def is_only_copied(view: SSAValue) -> bool:
    """Whether only DMAs move the view's elements, so that it needs no strides."""
    for user in users(view):
        if isinstance(user, ops.DmaOp):
            handle = user.future if user.destination is view else None
            if handle and any(
                isinstance(u, ops.FutureDataOp | ops.RotateOp) for u in users(handle)
            ):
                return False
        elif not isinstance(user, ops.SpanOp | ops.OverlapOp | ops.InvalidOp):
            return False
    return True


def _reshape(op: ops.SpanAsOp, parent: Layout, layout: Layout, name: str) -> Iterator[Obligation]:
    old, new = listed(parent.sizes), listed(layout.sizes)
    message = [*old, " has ", parent.count, " elements, but ", *new, " has ", layout.count]
    yield Obligation(eq(parent.count, layout.count), "shape-mismatch", message)
    yield _whole(parent, f"this view of {name}", "`span_as` needs all of it")
    if not is_only_copied(op.result):
        message = [f"this view of {name} with shape ", *old, " is strided, and no strides make it "]
        message += [*new, "; copy it with a DMA first"]
        yield Obligation(parent.reshape(layout.sizes)[1], "invalid-shape", message)


def _restride(parent: Layout, layout: Layout, name: str) -> Iterator[Obligation]:
    message = [f"explicit strides need contiguous data, and this view of {name} with shape "]
    yield Obligation(
        parent.is_contiguous, "invalid-shape", [*message, *listed(parent.sizes), " is strided"]
    )
    yield _whole(parent, f"this view of {name}", "a strided view needs all of it")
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


def _transfer(meaning: Symbolic, op: ops.DmaOp) -> Iterator[Obligation]:
    yield from fit_an_int(meaning, op.amounts, "invalid-value")
    for amount in meaning.polys(op.amounts):
        yield Obligation(
            ge(amount, 0), "invalid-value", ["an amount of padding is ", amount, ", below 0"]
        )
    produced, room = meaning.transferred(op), meaning.layout(op.destination).sizes
    how = "padded " if op.amounts else "transposed " if op.permutation else ""
    message = [
        f"the {how}source has the shape ",
        *listed(produced),
        ", but the destination has ",
        *listed(room),
    ]
    for size, available in zip(produced, room, strict=True):
        yield Obligation((le if op.zfill else eq)(size, available), "shape-mismatch", message)


def _selection(meaning: Symbolic, op: ops.SelectOp) -> Iterator[Obligation]:
    index, number = meaning.poly(op.index), len(op.options)
    message = ["`select` has no choice ", index, f"; they are 0 to {number - 1}"]
    yield Obligation(within(index, number), "out-of-bounds", message)
    if is_spanned(op.result.type):
        first, *others = (meaning.layout(option).sizes for option in op.options)
        for sizes in others:
            message = ["the choices of `select` have different shapes, ", *listed(first), " and "]
            yield Obligation(
                all_of(map(eq, first, sizes)), "shape-mismatch", [*message, *listed(sizes)]
            )
