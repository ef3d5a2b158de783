"""Copies and fills of views, and tests of whether views overlap."""

from collections.abc import Sequence

from . import memory
from .arithmetic import as_stored
from .code import Code, Index, listed
from .memory import View
from .types import Memref, Value

_DMA = "{dma}"
"""The attribute of a loop nest that is one copy."""


def copy(code: Code, source: View, destination: View, *, whole: bool) -> None:
    """MLIR lowers a `memref.copy` that it cannot see to be contiguous to a call of its own runtime
    library. Unless the copy is to stay `whole`, such a one goes by rows or by elements instead.
    """
    views, sizes = (source.value, destination.value), destination.sizes
    if whole or all(view.memref.is_one_block for view in views):
        _copy_op(code, *views)
    elif len(sizes) > 1 and all(_row_type(view).is_one_block for view in views):
        with code.loops(sizes[:-1], _DMA) as row:
            _copy_op(code, *(_row(code, view, row) for view in views))
    else:
        with code.loops(sizes, _DMA) as at:
            memory.store(code, destination.value, at, memory.load(code, source.value, at))


def _copy_op(code: Code, source: Value, destination: Value) -> None:
    code.do(f"memref.copy {source}, {destination} : {source.type} to {destination.type}")


def _row_type(view: Value) -> Memref:
    type = view.memref
    return type._replace(shape=type.shape[-1:], strides=type.all_strides[-1:], offset=None)


def _row(code: Code, view: Value, row: Sequence[Value]) -> Value:
    type, ones = _row_type(view), [1] * len(row)
    window = "".join(f"[{listed(x)}]" for x in ([*row, 0], [*ones, *type.shape], [*ones, 1]))
    return code.value(f"memref.subview {view}{window} : {view.type} to {type}", type)


def move(code: Code, source: View, destination: View, *, whole: bool) -> None:
    """A copy between views that may overlap. If they do, it goes through a buffer."""
    meet = _meet(code, _footprint(code, source), _footprint(code, destination))
    with code.nested() as staged:
        buffer = memory.allocate_dense(code, source.value.memref.element, source.sizes, "staged")
        copy(code, source, buffer, whole=whole)
        copy(code, buffer, destination, whole=whole)
        memory.free(code, buffer.value)
    code.line(f"scf.if {meet} {{")
    code.paste(staged)
    with code.region("} else"):
        copy(code, source, destination, whole=whole)


def _address(code: Code, view: View) -> Value:
    start, offset = memory.start_address(code, view.value), memory.offset_of(code, view.value)
    return code.index(code.dot([offset], [view.element_bytes], start))


def _footprint(code: Code, view: View) -> tuple[Value, Value]:
    """The addresses of its first element, and past its last."""
    first, count = (
        _address(code, view),
        code.dot(_lasts(code, view), view.strides, 1),
    )
    return first, code.index(code.dot([count], [view.element_bytes], first))


def _meet(code: Code, a: tuple[Value, Value], b: tuple[Value, Value]) -> Value:
    return code.all_of([code.compare("ult", a[0], b[1]), code.compare("ult", b[0], a[1])])


def disjoint(code: Code, views: Sequence[View], written: int, *, or_same: bool) -> Value:
    """Whether each of the first `written` views is apart from all the others."""
    ranges, clashes = [_footprint(code, view) for view in views], list[Value]()
    for position, a in enumerate(ranges[:written], 1):
        for b in ranges[position:]:
            differ = [code.compare("ne", a[0], b[0])] if or_same else []
            clashes.append(code.all_of([_meet(code, a, b), *differ]))
    return code.negate(code.any_of(clashes))


def _lasts(code: Code, view: View) -> list[Index]:
    return [code.add(size, -1) for size in view.sizes]


def _set(code: Code, view: Value, at: Sequence[Index], value: Value) -> None:
    """Converts beside the store, so that no bf16 value crosses blocks."""
    memory.store(code, view, at, as_stored(code, value, view.memref.element))


def fill(code: Code, view: View, value: Value) -> None:
    with code.loops(view.sizes) as at:
        _set(code, view.value, at, value)


def fill_outside(
    code: Code, view: View, value: Value, sizes: Sequence[Index], origin: Sequence[Index]
) -> None:
    """Fill the elements that lie outside a box."""
    ends = list(map(code.add, origin, sizes))
    with code.loops(view.sizes) as at:
        outside: list[Value] = []
        for index, low, end, size in zip(at, origin, ends, view.sizes, strict=True):
            if low != 0:
                outside.append(code.compare("slt", index, code.index(low)))
            if end != size:
                outside.append(code.compare("sge", index, code.index(end)))
        with code.region(f"scf.if {code.any_of(outside)}"):
            _set(code, view.value, at, value)


def overlap(code: Code, a: View, b: View) -> Value:
    """Whether two views share an element. Counted from its far end, `b` has positive strides."""
    addresses = [_address(code, view) for view in (b, a)]
    distance = code.apply("arith.subi", *addresses)
    distance = code.apply("arith.divsi", distance, code.index(a.element_bytes))
    a_lasts, b_lasts = _lasts(code, a), _lasts(code, b)
    total = code.dot(b_lasts, b.strides, distance)
    return _reaches(code, [*a.strides, *b.strides], [*a_lasts, *b_lasts], total)


def coincide(code: Code, view: View) -> Value:
    """Whether two indices reach one element: some difference of indices moves by nothing.

    Its first part that is not 0 runs from 1 to the last index, and each later one from minus to
    plus the last index.
    """
    lasts, cases = _lasts(code, view), list[Value]()
    for lead, stride in enumerate(view.strides):
        later, strides = lasts[lead + 1 :], view.strides[lead + 1 :]
        ranges = [code.add(lasts[lead], -1), *(code.multiply(last, 2) for last in later)]
        total = code.dot(later, strides, code.multiply(stride, -1))
        earlier = lasts[:lead]  # They move nothing, but one that is empty leaves no elements.
        cases.append(_reaches(code, [*[0] * lead, stride, *strides], [*earlier, *ranges], total))
    return code.any_of(cases)


def _reaches(code: Code, strides: Sequence[Index], lasts: Sequence[Index], total: Index) -> Value:
    """Whether `total` is a sum of stride * index, with each index from 0 to its last."""
    terms = memory.allocate(code, "index", [code.index(len(strides)), 2], hint="terms")
    for row, term in enumerate(zip(strides, lasts, strict=True)):
        for column, number in enumerate(term):
            memory.store(code, terms, [row, column], code.index(number))
    exist = [code.compare("sge", code.index(last), code.index(0)) for last in lasts]
    total = code.select(code.all_of(exist), code.index(total), code.index(-1))
    found = code.result_of("choreo_reaches", "i1", terms, total)
    memory.free(code, terms)
    return found
