"""What a DMA writes, and the life of a copy from its statement to its wait."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from .. import ops
from ..types import is_float, spanned
from .accesses import AccessFunctions
from .faults import Fault, require
from .memory import Access, Buffer, Copy, Indices, Kind, Moment, View, every_index


@dataclass
class Holding:
    """What a future holds; `swap` and `rotate` move all of it."""

    copy: Copy | None = None
    storage: Buffer | None = None
    """The destination that was allocated for it, which its next copy reuses."""
    waiters: list[object] = field(default_factory=list[object])
    is_chained: bool = False
    """Whether an `after` has counted as the wait."""

    def require_waited(self) -> None:
        if self.copy and self.copy.is_async and not (self.waiters or self.is_chained):
            raise Fault("missing-wait", "this copy is never waited for").at(self.copy.op)


@dataclass(eq=False)
class Future:
    holding: Holding = field(default_factory=Holding)

    def assign(self, copy: Copy) -> None:
        if self.holding.copy is not copy:  # the threads of a collective copy may share a future
            self.holding.require_waited()
            owned = _is_owned(copy.op)
            self.holding = Holding(copy, copy.destination.buffer if owned else self.holding.storage)

    def chain(self) -> list[Copy]:
        self.holding.is_chained = True
        return [self.holding.copy] if self.holding.copy else []

    def wait(self, waiter: object) -> Copy | None:
        """The copy that is to be completed."""
        if copy := self.holding.copy:
            if not copy.is_async:
                raise Fault("wait-on-sync", "this copy is not asynchronous", copy.op)
            if waiter in self.holding.waiters:
                raise Fault("double-wait", "this copy has been waited for", copy.op)
            self.holding.waiters.append(waiter)
        return copy


def rotate(futures: Sequence[Future]) -> None:
    holdings = [future.holding for future in futures]
    shapes = {holding.copy.destination.shape for holding in holdings if holding.copy}
    require(len(shapes) < 2, "shape-mismatch", "these futures have different shapes")
    for future, holding in zip(futures, holdings[1:] + holdings[:1], strict=True):
        future.holding = holding


def _is_owned(op: object) -> bool:
    alloc = op.destination.owner if isinstance(op, ops.DmaOp) else None
    return isinstance(alloc, ops.AllocOp) and alloc.owned is not None


def _produced(
    op: ops.DmaOp, shape: Indices, values: dict[Indices, Any], parameters: Sequence[Any], zero: Any
) -> tuple[Indices, dict[Indices, Any]]:
    """The shape and elements of a DMA's result. A ragged source lacks some of `values`."""
    values = {at: values.get(at, zero) for at in every_index(shape)}
    if op.padding is None:
        order = op.order
        moved = {tuple(at[axis] for axis in order): value for at, value in values.items()}
        return tuple(shape[axis] for axis in order), moved
    rank = len(shape)
    require(min(parameters[: 3 * rank]) >= 0, "invalid-value", "an amount of padding is negative")
    pads = [parameters[axis : 3 * rank : rank] for axis in range(rank)]
    shape = tuple(lo + d + (d - 1) * mid + hi for d, (lo, hi, mid) in zip(shape, pads, strict=True))
    padded = dict.fromkeys(every_index(shape), parameters[3 * rank])
    for at, value in values.items():
        padded[tuple(lo + i * (mid + 1) for i, (lo, _, mid) in zip(at, pads, strict=True))] = value
    return shape, padded


def issue(op: ops.DmaOp, args: Sequence[Any], after: list[Copy], memory: AccessFunctions) -> Copy:
    source: View = args[0]
    destination: View = args[1]
    if op.future and _is_owned(op) and (old := args[op.operands.index(op.future)].holding.storage):
        cells = destination.buffer.cells
        cells[: len(old.cells)] = old.cells[: len(cells)]
    copy = Copy(op, destination, after, op.asynchronous is not None)
    access = Access(op, memory.moment, copy)
    zero = 0.0 if is_float(spanned(op.source).element) else 0
    shape, values = _produced(op, source.shape, memory.read_all(source, access), args[2:], zero)
    pairs = zip(shape, destination.shape, strict=True)
    matches = all(a <= b if op.zfill else a == b for a, b in pairs)
    require(matches, "shape-mismatch", f"this copies {shape} to {destination.shape}")

    read, written = set(source.addresses().values()), destination.addresses()
    distinct = len(set(written.values())) == len(written)
    require(distinct, "dma-overlap", "elements of the destination coincide")
    apart = source.buffer is not destination.buffer or read.isdisjoint(written.values())
    require(apart, "dma-overlap", "the source and the destination share elements")
    for at, address in written.items():
        destination.buffer.write(address, values.get(at, zero), access)

    if copy.is_async:
        sides: list[tuple[View, Any, Kind]] = [
            (source, read, "read"),
            (destination, written.values(), "write"),
        ]
        copy.touched = [(v.buffer.cell(n), kind) for v, addresses, kind in sides for n in addresses]
        for cell, kind in copy.touched:
            cell.in_flight[copy] = kind
    else:
        complete(copy, memory.moment)
    return copy


def complete(copy: Copy, moment: Moment) -> None:
    """A copy may have happened as late as this, so its accesses count again."""
    for earlier in copy.after:
        complete(earlier, moment)
    for cell, kind in copy.touched:
        cell.in_flight.pop(copy, None)
        if moment and not copy.is_behind_barrier:
            cell.history.setdefault(kind, {})[moment] = copy.op, cell.value
    copy.touched, copy.after = [], []
