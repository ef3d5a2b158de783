"""What a DMA writes, and the life of a future from its statement to its wait."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .. import ops
from ..types import element_type, is_float, size_in_bytes, spanned
from .accesses import AccessFunctions
from .faults import Fault, require
from .history import Transfer
from .memory import Buffer, Indices, View, every_index, ravel, refitted
from .views import has_strides

_BOX_RANK, _BOX_EXTENT, _BOX_ALIGNMENT = 5, 256, 16


class Issued(NamedTuple):
    """A copy with its destination, or a product."""

    transfer: Transfer
    destination: View | None = None


@dataclass
class Holding:
    """What a future holds; `swap` and `rotate` move all of it."""

    transfer: Transfer | None = None
    destination: View | None = None
    storage: Buffer | None = None
    """The destination that was allocated for it, which its next copy reuses."""
    waiters: set[object] = field(default_factory=set[object])
    is_chained: bool = False
    """Whether an `after` has counted as the wait."""

    def require_waited(self) -> None:
        op = self.transfer and self.transfer.op
        if op and op.asynchronous and not (self.waiters or self.is_chained):
            raise Fault("missing-wait", f"this {op.NOUN} is never waited for").at(op)


@dataclass(eq=False)
class Future:
    holding: Holding = field(default_factory=Holding)

    def assign(self, issued: Issued) -> None:
        transfer, destination = issued
        if self.holding.transfer is not transfer:  # the threads of a party may share a future
            self.holding.require_waited()
            owned = destination.buffer if destination and _is_owned(transfer.op) else None
            self.holding = Holding(transfer, destination, owned or self.holding.storage)

    def chain(self) -> list[Transfer]:
        self.holding.is_chained = True
        return [self.holding.transfer] if self.holding.transfer else []

    def wait(self, waiter: object) -> Transfer | None:
        """What is to be completed."""
        if transfer := self.holding.transfer:
            op = transfer.op
            if not op.asynchronous:
                raise Fault("wait-on-sync", f"this {op.NOUN} is not asynchronous", op)
            if waiter in self.holding.waiters:
                raise Fault("double-wait", f"this {op.NOUN} has been waited for", op)
            self.holding.waiters.add(waiter)
        return transfer


def rotate(futures: Sequence[Future]) -> None:
    holdings = [future.holding for future in futures]
    shapes = {holding.destination.shape for holding in holdings if holding.destination}
    require(len(shapes) < 2, "shape-mismatch", "these futures have different shapes")
    for future, holding in zip(futures, holdings[1:] + holdings[:1], strict=True):
        future.holding = holding


def _is_owned(op: object) -> bool:
    alloc = op.destination.owner if isinstance(op, ops.DmaOp) else None
    return isinstance(alloc, ops.AllocOp) and alloc.owned is not None


def _produced(
    op: ops.DmaOp, shape: Indices, values: list[Any], parameters: Sequence[Any]
) -> tuple[Indices, list[Any]]:
    """The shape and elements of a DMA's result."""
    if op.permutation:
        numbered = View.dense(Buffer([]), shape).keep(op.order)
        return numbered.shape, [values[n] for n in numbered.addresses()]
    if op.padding is None:
        return shape, values
    rank = len(shape)
    require(min(parameters[: 3 * rank]) >= 0, "invalid-value", "an amount of padding is negative")
    pads = [parameters[axis : 3 * rank : rank] for axis in range(rank)]
    wider = tuple(lo + d + (d - 1) * mid + hi for d, (lo, hi, mid) in zip(shape, pads, strict=True))
    padded = refitted([], (0,) * rank, wider, parameters[3 * rank])
    for at, value in zip(every_index(shape), values, strict=True):
        moved = [lo + i * (mid + 1) for i, (lo, _, mid) in zip(at, pads, strict=True)]
        padded[ravel(moved, wider)] = value
    return wider, padded


def _require_box(box: View, element_bytes: int) -> None:
    fits = len(box.shape) <= _BOX_RANK and max(box.shape) <= _BOX_EXTENT
    require(fits, "tma-box", f"a box cannot have the shape {list(box.shape)}")
    *outer, last = box.strides
    require(has_strides(box) and last == 1, "tma-box", "the rows of this box are not contiguous")
    for what, counts in (
        ("its row", [box.shape[-1]]),
        ("a stride", outer),
        ("its start", [box.origin[-1], box.start.address]),
    ):
        aligned = all(count * element_bytes % _BOX_ALIGNMENT == 0 for count in counts)
        require(aligned, "tma-box", f"{what} is no multiple of {_BOX_ALIGNMENT} bytes")


def issue(
    op: ops.DmaOp, args: Sequence[Any], after: list[Transfer], memory: AccessFunctions
) -> Issued:
    """The source is read now, as nothing may write it. The data arrives when the copy lands."""
    source: View = args[0]
    destination: View = args[1]
    if op.future and _is_owned(op) and (old := args[op.operands.index(op.future)].holding.storage):
        cells = destination.buffer.cells
        cells[: len(old.cells)] = old.cells[: len(cells)]
    clock = memory.strand.clock
    copy = Transfer(op, clock, after if op.asynchronous else [])
    for earlier in after:
        earlier.land()
        if not op.asynchronous:
            earlier.end_at(clock, clock.tick)
    access = memory.access(op, copy if op.asynchronous else None)
    zero = 0.0 if is_float(element_type(op.source)) else 0

    if op.zfill and op.padding is None:  # only the common corner is read
        source = source.corner(
            [n for _, n in sorted(zip(op.order, destination.shape, strict=True))]
        )
    shape, values = _produced(op, source.shape, read := source.read(access, zero), args[2:])
    matches = op.zfill or shape == destination.shape
    require(matches, "shape-mismatch", f"this copies {shape} to {destination.shape}")
    values = refitted(values, shape, destination.present, zero)
    memory.note_reading(op, values if op.tma else read)
    if op.tma and not memory.is_checked:
        box, tile = args[:2] if spanned(op.source).storage == "global" else args[1::-1]
        tile.require_whole()
        _require_box(box, size_in_bytes(element_type(op.source)))

    written = destination.addresses()
    require(len(set(written)) == len(written), "dma-overlap", "the destination's elements coincide")
    apart = source.buffer is not destination.buffer or set(written).isdisjoint(source.addresses())
    require(apart, "dma-overlap", "the source and the destination share elements")
    destination.buffer.write_tile(written, values, access)
    return Issued(copy, destination)
