"""Elements with their histories, and views as plain maps from indices to elements."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from itertools import product
from math import prod
from typing import Any, NamedTuple

from xdsl.ir import Operation

from .faults import UNINITIALIZED, Fault, require
from .history import UNTOUCHED, Access, History, Transfer

Indices = tuple[int, ...]


class Cell:
    """One element."""

    __slots__ = ("history", "value")

    def __init__(self, value: Any = UNINITIALIZED) -> None:
        self.value = value
        self.history = UNTOUCHED


def _are_equal(first: Any, second: Any) -> bool:
    return first is second or first == second


class Buffer:
    """An allocation or an argument. Arguments that overlap have cells in common."""

    def __init__(self, cells: list[Cell]) -> None:
        self.cells = cells
        self.is_live = True
        self.is_shared = False
        self.tenants: dict[Operation, tuple[Buffer, int, int]] = {}
        """Of an arena: the buffers placed in it, with their byte offsets and element sizes."""
        self.overlaid: dict[int, list[Cell]] = {}
        """Of a tenant: for an element, those of other tenants that are in the same bytes."""

    @staticmethod
    def of(values: Iterable[Any]) -> Buffer:
        return Buffer([Cell(value) for value in values])

    @staticmethod
    def undefined(count: int, storage: str = "") -> Buffer:
        buffer = Buffer([Cell() for _ in range(count)])
        buffer.is_shared = storage == "shared"
        return buffer

    def part(self, start: int, count: int) -> Buffer:
        """Another argument, in the same memory."""
        return Buffer(self.cells[start : start + count])

    def cell(self, address: int) -> Cell:
        if not (self.is_live and 0 <= address < len(self.cells)):
            state = f"has {len(self.cells)} elements" if self.is_live else "has been freed"
            raise Fault("out-of-bounds", f"this touches element {address} of a buffer that {state}")
        return self.cells[address]

    def cells_at(self, addresses: Sequence[int]) -> list[Cell]:
        if addresses:
            self.cell(min(addresses))
            self.cell(max(addresses))
        return list(map(self.cells.__getitem__, addresses))

    def read(self, address: int, access: Access) -> Any:
        cell = self.cell(address)
        cell.history = cell.history.after_read(access, self.is_shared)
        return cell.value

    def write(self, address: int, value: Any, access: Access) -> None:
        cell = self.cell(address)
        cell.history = cell.history.after_write(access, self.is_shared)
        if len(cell.history.writes) > 1:
            cell.history.judge_writes(_are_equal(cell.value, value), self.is_shared)
        cell.value = value
        self._spoil_overlaid((address,))

    def read_tile(self, addresses: Sequence[int], access: Access) -> list[Any]:
        cells = self.cells_at(addresses)
        self._record(cells, History.after_read, access)
        return [cell.value for cell in cells]

    def write_tile(self, addresses: Sequence[int], values: Sequence[Any], access: Access) -> None:
        cells = self.cells_at(addresses)
        if any(len(new.writes) > 1 for new in self._record(cells, History.after_write, access)):
            pairs = zip(cells, values, strict=True)
            for history, are_equal in dict.fromkeys(
                (cell.history, _are_equal(cell.value, value)) for cell, value in pairs
            ):
                history.judge_writes(are_equal, self.is_shared)
        self._deliver(addresses, cells, values, access)

    def update_tile(self, addresses: Sequence[int], values: Sequence[Any], access: Access) -> None:
        """A write that conflicts with no other update: an atomic, or a product into its sums."""
        cells = self.cells_at(addresses)
        self._record(cells, History.after_atomic, access)
        self._deliver(addresses, cells, values, access)

    def _record(
        self, cells: list[Cell], step: Callable[[History, Access, bool], History], access: Access
    ) -> Iterable[History]:
        histories = [cell.history for cell in cells]
        successors = {old: step(old, access, self.is_shared) for old in dict.fromkeys(histories)}
        for cell, old in zip(cells, histories, strict=True):
            cell.history = successors[old]
        return successors.values()

    def _deliver(
        self, addresses: Sequence[int], cells: list[Cell], values: Sequence[Any], access: Access
    ) -> None:
        def deliver() -> None:
            for cell, value in zip(cells, values, strict=True):
                cell.value = value
            self._spoil_overlaid(addresses)

        if isinstance(access.agent, Transfer):
            access.agent.deliveries.append(deliver)
        else:
            deliver()

    def _spoil_overlaid(self, addresses: Sequence[int]) -> None:
        for address in addresses if self.overlaid else ():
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
    is_linear: bool = True
    """Whether `locate` is known to have strides."""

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
        return tuple(max(min(extent, end - start), 0) for extent, start, end in axes)

    def address(self, indices: Sequence[int]) -> int:
        return self.locate([a + b for a, b in zip(self.origin, indices, strict=True)])

    def addresses(self) -> list[int]:
        """Of the elements that exist, in row-major order."""
        present = self.present
        if not self.is_linear or 0 in present:
            return list(map(self.address, every_index(present)))
        found = [self.start.address]
        for extent, stride in zip(present, self.strides, strict=True):
            steps = [n * stride for n in range(extent)]
            found = [address + step for address in found for step in steps]
        return found

    def corner(self, limits: Sequence[int]) -> View:
        """Its elements whose indices are below the limits."""
        return self._replace(shape=tuple(map(min, self.shape, limits)))

    def read(self, access: Access, zero: Any) -> list[Any]:
        """All its elements in row-major order, those past the edge as zeros."""
        values = self.buffer.read_tile(self.addresses(), access)
        return refitted(values, self.present, self.shape, zero)

    def write(self, values: list[Any], access: Access) -> None:
        """`values` has its full shape. Those past the edge are dropped."""
        kept = refitted(values, self.shape, self.present, None)
        self.buffer.write_tile(self.addresses(), kept, access)

    def fill(self, value: Any, access: Access) -> None:
        addresses = self.addresses()
        self.buffer.write_tile(addresses, [value] * len(addresses), access)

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

    def window(self, shape: Sequence[int], offsets: Sequence[int], may_pass_edge: bool) -> View:
        require_extents(shape)
        origin = tuple(a + b for a, b in zip(self.origin, offsets, strict=True))
        axes = zip(origin, self.frame, strict=True)
        inside = all(start >= 0 and (start < end or may_pass_edge) for start, end in axes)
        require(inside, "out-of-bounds", f"a view starts at {origin}, outside {self.frame}")
        return self._replace(origin=origin, shape=tuple(shape))

    def keep(self, axes: Sequence[int]) -> View:
        """Drop the other dimensions, each fixed at the origin."""

        def locate(position: Sequence[int]) -> int:
            moved = dict(zip(axes, position, strict=True))
            return self.locate([moved.get(axis, start) for axis, start in enumerate(self.origin)])

        ends = self.frame if 0 not in self.present else [0 for _ in self.frame]
        frame, origin, shape = (tuple(v[a] for a in axes) for v in (ends, self.origin, self.shape))
        return View(self.buffer, locate, frame, origin, shape, self.is_linear)


def refitted(values: list[Any], shape: Indices, wanted: Indices, zero: Any) -> list[Any]:
    """The common corner of two shapes keeps its values, and the rest of `wanted` is zeros."""
    if shape == wanted:
        return values
    row, common = prod(shape[1:]), min(shape[0], wanted[0])
    if shape[1:] == wanted[1:]:
        result = values[: common * row]
    else:
        rows = (values[n * row : (n + 1) * row] for n in range(common))
        result = [value for each in rows for value in refitted(each, shape[1:], wanted[1:], zero)]
    return result + [zero] * (prod(wanted) - len(result))


def require_extents(shape: Sequence[int]) -> None:
    if not all(1 <= extent < 2**31 for extent in shape):
        raise Fault("invalid-shape", f"{list(shape)} is not a shape")
