"""Elements with their histories, and views as plain maps from indices to elements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import product
from math import prod
from typing import Any, Literal, NamedTuple

from xdsl.ir import Operation

from .faults import UNINITIALIZED, Fault, require

Indices = tuple[int, ...]
Kind = Literal["read", "write", "atomic"]


@dataclass(eq=False)
class Team:
    """One run of a region: its instances, as far as they share anything."""

    level: str
    barriers: int = 0
    done: dict[tuple[Operation, int], Any] = field(default_factory=dict[tuple[Operation, int], Any])
    """What the n-th collective run of an op gave."""


Moment = tuple[tuple[Team, int, int], ...]
"""When something happens. For each region around it, outermost first: the run of the region,
the instance, and how many barriers that run has passed."""


def are_unordered(first: Moment, second: Moment) -> bool:
    for (run, instance, barriers), other in zip(first, second, strict=False):
        if run is not other[0] or barriers != other[2]:
            return False
        if instance != other[1]:
            return True
    return False


@dataclass(eq=False)
class Copy:
    """A DMA. Its data moves when it is issued, since nothing may look until it is complete."""

    op: Operation
    destination: View
    after: list[Copy]
    is_async: bool
    touched: list[tuple[Cell, Kind]] = field(default_factory=list[tuple["Cell", Kind]])
    """The elements that it holds while it is in flight."""
    is_behind_barrier: bool = False
    """Whether an `after` has already ordered this collective copy before all threads."""

    def follows(self, other: Copy) -> bool:
        return self is other or any(copy.follows(other) for copy in self.after)


class Access(NamedTuple):
    op: Operation
    moment: Moment
    copy: Copy | None = None


class Cell:
    """One element."""

    __slots__ = ("history", "in_flight", "value")

    def __init__(self, value: Any = UNINITIALIZED) -> None:
        self.value = value
        self.in_flight: dict[Copy, Kind] = {}
        self.history: dict[Kind, dict[Moment, tuple[Operation, Any]]] = {}

    def touch(self, kind: Kind, access: Access) -> None:
        """Check and record an access. A write has set `value` already."""
        for copy, held in self.in_flight.items():
            if access.copy and access.copy.follows(copy):
                continue
            if held == "write":
                raise Fault("use-before-wait", "a copy to this element is in flight", copy.op)
            if kind != "read":
                raise Fault("source-clobbered", "a copy from this element is in flight", copy.op)
        if not access.moment:
            self.history.clear()
            return
        for other, accesses in self.history.items():
            if other == kind != "write":
                continue
            for moment, (op, value) in accesses.items():
                equal_writes = other == kind and (value is self.value or value == self.value)
                if not equal_writes and are_unordered(moment, access.moment):
                    raise Fault("data-race", f"nothing orders this {kind} and a {other}", op)
        self.history.setdefault(kind, {})[access.moment] = access.op, self.value


class Buffer:
    """An allocation or an argument. Arguments that overlap have cells in common."""

    def __init__(self, cells: list[Cell]) -> None:
        self.cells = cells
        self.is_live = True
        self.tenants: dict[Operation, tuple[Buffer, int, int]] = {}
        """Of an arena: the buffers placed in it, with their byte offsets and element sizes."""
        self.overlaid: dict[int, list[Cell]] = {}
        """Of a tenant: for an element, those of other tenants that are in the same bytes."""

    @staticmethod
    def of(values: Iterable[Any]) -> Buffer:
        return Buffer([Cell(value) for value in values])

    @staticmethod
    def undefined(count: int) -> Buffer:
        return Buffer([Cell() for _ in range(count)])

    def part(self, start: int, count: int) -> Buffer:
        """Another argument, in the same memory."""
        return Buffer(self.cells[start : start + count])

    def cell(self, address: int) -> Cell:
        if not (self.is_live and 0 <= address < len(self.cells)):
            state = f"has {len(self.cells)} elements" if self.is_live else "has been freed"
            raise Fault("out-of-bounds", f"this touches element {address} of a buffer that {state}")
        return self.cells[address]

    def read(self, address: int, access: Access) -> Any:
        cell = self.cell(address)
        cell.touch("read", access)
        return cell.value

    def write(self, address: int, value: Any, access: Access, kind: Kind = "write") -> None:
        cell = self.cell(address)
        cell.value = value
        cell.touch(kind, access)
        for other in self.overlaid.get(address, ()):
            other.value = UNINITIALIZED


class Pointer(NamedTuple):
    buffer: Buffer
    address: int


class Elements(NamedTuple):
    """A `T*`, as the stand-in for a C++ function sees it."""

    start: Pointer
    access: Access

    def read(self, offset: int) -> Any:
        return self.start.buffer.read(self.start.address + offset, self.access)

    def write(self, offset: int, value: Any) -> None:
        self.start.buffer.write(self.start.address + offset, value, self.access)


def ravel(indices: Sequence[int], shape: Sequence[int]) -> int:
    number = 0
    for index, extent in zip(indices, shape, strict=True):
        number = number * extent + index
    return number


def unravel(number: int, shape: Sequence[int]) -> Indices:
    indices: list[int] = []
    for extent in reversed(shape):
        number, index = divmod(number, extent)
        indices.insert(0, index)
    return tuple(indices)


def dot(first: Sequence[int], second: Sequence[int]) -> int:
    return sum(a * b for a, b in zip(first, second, strict=True))


def every_index(shape: Sequence[int]) -> Iterable[Indices]:
    return product(*map(range, shape))


class View(NamedTuple):
    """A box of `shape` at `origin` in a `frame`, whose positions `locate` finds in the buffer."""

    buffer: Buffer
    locate: Callable[[Sequence[int]], int]
    frame: Indices
    origin: Indices
    shape: Indices

    @staticmethod
    def whole(buffer: Buffer, shape: Sequence[int], locate: Callable[[Sequence[int]], int]) -> View:
        return View(buffer, locate, tuple(shape), (0,) * len(shape), tuple(shape))

    @staticmethod
    def dense(buffer: Buffer, shape: Sequence[int]) -> View:
        return View.whole(buffer, shape, lambda position: ravel(position, shape))

    @property
    def size(self) -> int:
        return prod(self.shape)

    @property
    def present(self) -> Indices:
        """The shape, less what overhangs the frame."""
        axes = zip(self.shape, self.origin, self.frame, strict=True)
        return tuple(min(extent, end - start) for extent, start, end in axes)

    def address(self, indices: Sequence[int]) -> int:
        return self.locate([a + b for a, b in zip(self.origin, indices, strict=True)])

    def addresses(self) -> dict[Indices, int]:
        """Of the elements that exist, in row-major order."""
        return {indices: self.address(indices) for indices in every_index(self.present)}

    @property
    def start(self) -> Pointer:
        return Pointer(self.buffer, self.locate(self.origin))

    @property
    def strides(self) -> Indices:
        """How far the first step along each dimension goes."""
        axes = range(len(self.shape))
        first = self.locate([0 for _ in axes])
        return tuple(self.locate([int(a == axis) for a in axes]) - first for axis in axes)

    def require_whole(self) -> None:
        require(self.present == self.shape, "out-of-bounds", "this view overhangs its frame")

    def element(self, indices: Sequence[int]) -> int:
        for index, extent in zip(indices, self.present, strict=True):
            if not 0 <= index < extent:
                message = f"{list(indices)} is outside {list(self.present)}"
                raise Fault("out-of-bounds", message)
        return self.address(indices)

    def window(self, shape: Sequence[int], offsets: Sequence[int]) -> View:
        require_extents(shape)
        origin = tuple(a + b for a, b in zip(self.origin, offsets, strict=True))
        inside = all(0 <= start < end for start, end in zip(origin, self.frame, strict=True))
        require(inside, "out-of-bounds", f"a view starts at {origin}, outside {self.frame}")
        return self._replace(origin=origin, shape=tuple(shape))

    def keep(self, axes: Sequence[int]) -> View:
        """Drop the other dimensions, each fixed at the origin."""

        def locate(position: Sequence[int]) -> int:
            moved = dict(zip(axes, position, strict=True))
            return self.locate([moved.get(axis, start) for axis, start in enumerate(self.origin)])

        kept = (tuple(values[a] for a in axes) for values in (self.frame, self.origin, self.shape))
        return View(self.buffer, locate, *kept)


def require_extents(shape: Sequence[int]) -> None:
    if not all(1 <= extent < 2**31 for extent in shape):
        raise Fault("invalid-shape", f"{list(shape)} is not a shape")
