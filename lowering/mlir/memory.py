"""Buffers, views and their elements."""

from __future__ import annotations

import re
from collections.abc import Sequence
from typing import NamedTuple

from .code import Code, Index, listed
from .types import Memref, Static, Type, Value


class View(NamedTuple):
    """A memref, with its geometry as values."""

    value: Value
    sizes: Sequence[Index]
    strides: Sequence[Index]

    @property
    def element_bytes(self) -> int:
        return max(int(re.sub(r"\D", "", str(self.value.memref.element))) // 8, 1)  # 1 for `i1`


def _static(number: Index, least: int) -> Static:
    """A type cannot state a number below `least`, such as a stride of 0."""
    return number if isinstance(number, int) and number >= least else None


def allocate(
    code: Code, element: Type, sizes: Sequence[Index], space: int = 0, hint: str | None = None
) -> Value:
    type = Memref(element, tuple(_static(size, 1) for size in sizes), space)
    dynamic = (code.index(n) for n, known in zip(sizes, type.shape, strict=True) if not known)
    return code.value(f"memref.alloc({listed(dynamic)}) : {type}", type, hint)


def allocate_dense(code: Code, element: Type, sizes: Sequence[Index], hint: str) -> View:
    strides: list[Index] = [1] * len(sizes)
    for axis in reversed(range(1, len(sizes))):
        strides[axis - 1] = code.multiply(strides[axis], sizes[axis])
    return View(allocate(code, element, sizes, hint=hint), sizes, strides)


def free(code: Code, buffer: Value) -> None:
    """MLIR 19 only lowers a `memref.dealloc` in the default memory space."""
    buffer = in_space(code, buffer, 0)
    code.do(f"memref.dealloc {buffer} : {buffer.type}")


def in_space(code: Code, memref: Value, space: int) -> Value:
    return code.convert("memref.memory_space_cast", memref, memref.memref._replace(space=space))


def cast(code: Code, memref: Value, type: Memref) -> Value:
    return code.convert("memref.cast", in_space(code, memref, type.space), type)


def offset_of(code: Code, memref: Value) -> Index:
    type = memref.memref
    if type.offset is not None:
        return type.offset
    if memref.offset:
        return memref.offset
    base, rank = Memref(type.element, (), type.space), len(type.shape)
    parts, types = code.fresh(base), listed([base, *["index"] * (1 + 2 * rank)])
    code.do(
        f"{parts}:{2 + 2 * rank} = memref.extract_strided_metadata {memref} : {type} -> {types}"
    )
    return Value(f"{parts}#1", "index")


def start_address(code: Code, memref: Value) -> Value:
    """That of the whole buffer."""
    text = f"memref.extract_aligned_pointer_as_index {memref} : {memref.type} -> index"
    return code.value(text, "index")


def reinterpret(
    code: Code, source: Value, offset: Index, sizes: Sequence[Index], strides: Sequence[Index]
) -> Value:
    """Another view of the buffer that `source` looks into. `offset` counts from its start."""
    shape, steps = (tuple(_static(n, 1) for n in numbers) for numbers in (sizes, strides))
    type = Memref(source.memref.element, shape, source.memref.space, steps, _static(offset, 0))

    def spelled(numbers: Sequence[Index], least: int) -> str:
        return listed(code.index(n) if _static(n, least) is None else n for n in numbers)

    text = (
        f"memref.reinterpret_cast {source} to offset: [{spelled([offset], 0)}],"
        f" sizes: [{spelled(sizes, 1)}], strides: [{spelled(strides, 1)}]"
        f" : {source.type} to {type.simplified()}"
    )
    view = code.value(text, type.simplified())
    return view._replace(offset=offset) if isinstance(offset, Value) else view


def pointer(code: Code, source: Value, offset: Index, space: int) -> Value:
    """A memref of rank 0, whose type does not depend on where it points."""
    element = reinterpret(code, source, offset, (), ())
    return cast(code, element, Memref.any_view(element.memref.element, 0, space))


def placeholder(code: Code, type: Type) -> Value:
    """A value that nothing reads, for a variable that has not been assigned yet."""
    if not isinstance(type, Memref):
        return code.zero(type)
    single, sizes = Memref(type.element, (), type.space), [size or 1 for size in type.shape]
    strides = [stride or 1 for stride in type._replace(shape=tuple(sizes)).all_strides]
    with code.at_top():
        nothing = code.value(f"memref.alloca() : {single}", single, "nothing")
        return cast(code, reinterpret(code, nothing, 0, sizes, strides) if sizes else nothing, type)


def element(code: Code, memref: Value, indices: Sequence[Index]) -> str:
    return f"{memref}[{listed(map(code.index, indices))}]"


def load(code: Code, memref: Value, indices: Sequence[Index]) -> Value:
    text = f"memref.load {element(code, memref, indices)} : {memref.type}"
    return code.value(text, memref.memref.element)


def store(code: Code, memref: Value, indices: Sequence[Index], value: Value) -> None:
    code.do(f"memref.store {value}, {element(code, memref, indices)} : {memref.type}")


def extent(code: Code, memref: Value, axis: int) -> Value:
    if known := memref.memref.shape[axis]:
        return code.index(known)
    return code.value(f"memref.dim {memref}, {code.index(axis)} : {memref.type}", "index")


def new_slots(code: Code, element: Type, space: int, count: Index) -> Value:
    """For futures whose size changes: a buffer for each, which is empty at first."""
    slots = allocate(code, Memref(element, (None,), space), [count], hint="slots")
    with code.loops([count]) as slot:
        store(code, slots, slot, allocate(code, element, [0], space))
    return slots


def reserve(code: Code, slots: Value, slot: Index, count: Index) -> Value:
    """The buffer of a slot, replaced if it has fewer than `count` elements."""
    old, count = load(code, slots, [slot]), code.index(count)
    with code.region(f"scf.if {code.compare('slt', extent(code, old, 0), count)}"):
        free(code, old)
        store(code, slots, [slot], allocate(code, old.memref.element, [count], old.memref.space))
    return load(code, slots, [slot])


def free_slots(code: Code, slots: Value) -> None:
    with code.loops([extent(code, slots, 0)]) as slot:
        free(code, load(code, slots, slot))
    free(code, slots)
