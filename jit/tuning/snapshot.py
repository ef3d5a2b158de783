"""A copy of a call's arguments. Candidates run on such copies, and never on the user's arrays."""

from collections.abc import Iterable, Mapping
from typing import Any, NamedTuple

import numpy

from ..errors import ArgumentError
from ..native import HOST
from .devices import Memory, bytes_at, device_for
from .layouts import Array, Layout, layout_of

Slot = int | str
"""An argument's position, or its keyword."""
_ALIGNMENT = 4096
"""Copies keep their place within a page, on which the speed of vectors and caches depends."""


def split(arguments: Mapping[Slot, Any]) -> tuple[list[Any], dict[str, Any]]:
    """Those that go by position, and those that go by name."""
    named = {slot: given for slot, given in arguments.items() if isinstance(slot, str)}
    return [given for slot, given in arguments.items() if slot not in named], named


def on_host(given: Any) -> Array:
    """A NumPy copy of a number, or of an array on any device."""
    if getattr(given, "requires_grad", False):  # as from a reference with weights of its own
        given = given.detach()
    if not (layout := layout_of(given)):
        return numpy.array(given.item() if hasattr(given, "item") else given)
    return layout.view_of(bytes_at(layout.device, *layout.span), layout.span[0])


class Outline(NamedTuple):
    """The arguments, without the elements of their arrays."""

    values: dict[Slot, object]
    """A `Layout` for an array, a number, or None for a stream."""
    device: int

    @classmethod
    def of(cls, function: str, arguments: Mapping[Slot, Any]) -> "Outline":
        values: dict[Slot, object] = {}
        for slot, given in arguments.items():
            try:
                values[slot] = layout_of(given) or _number(given)
            except BufferError as error:
                label = f"`{slot}`" if isinstance(slot, str) else f"argument {slot + 1}"
                raise ArgumentError(f"{function}(): {label} cannot be passed: {error}") from None
        devices = {each.device for each in values.values() if isinstance(each, Layout)}
        if len(devices) > 1:
            raise ArgumentError(f"{function}(): all arrays must be on one device")
        return cls(values, devices.pop() if devices else HOST)

    @property
    def layouts(self) -> dict[Slot, Layout]:
        return {slot: each for slot, each in self.values.items() if isinstance(each, Layout)}

    def blocks(self) -> dict[int, int]:
        """The start and the end of each run of memory. Arrays that overlap are in one."""
        merged: list[tuple[int, int]] = []
        for start, end in sorted(layout.span for layout in self.layouts.values()):
            if merged and (start < merged[-1][1] or start == merged[-1][0]):
                merged[-1] = merged[-1][0], max(merged[-1][1], end)
            else:
                merged.append((start, end))
        return dict(merged)


def _number(given: Any) -> object:
    if hasattr(given, "__cuda_stream__") or hasattr(given, "cuda_stream") or hasattr(given, "ptr"):
        return None
    is_tensor = hasattr(given, "item") and not issubclass(given.__class__, numpy.generic)
    return given.item() if is_tensor else given


class Snapshot(NamedTuple):
    outline: Outline
    blocks: dict[int, Array]
    """The bytes that were at each address."""

    @classmethod
    def of(cls, outline: Outline) -> "Snapshot":
        """The arrays that `outline` describes must still be alive."""
        blocks = outline.blocks().items()
        return cls(outline, {start: bytes_at(outline.device, start, end) for start, end in blocks})

    def start_of(self, slot: Slot) -> int:
        """The address of the block that holds an array."""
        return max(start for start in self.blocks if start <= self.outline.layouts[slot].span[0])

    def array(self, slot: Slot) -> Array:
        start = self.start_of(slot)
        return self.outline.layouts[slot].view_of(self.blocks[start], start)

    def with_values(self, slot: Slot, values: object) -> "Snapshot":
        start = self.start_of(slot)
        changed = self._replace(blocks=self.blocks | {start: self.blocks[start].copy()})
        changed.array(slot)[...] = values
        return changed


class Arguments:
    """A snapshot as arrays on a device, with the strides and overlaps of the originals."""

    def __init__(self, snapshot: Snapshot, device: int) -> None:
        self._snapshot, self._device = snapshot, device_for(device)
        self._places: dict[int, tuple[Memory, int]] = {}
        for start, block in snapshot.blocks.items():
            memory = self._device.allocate(block.size + _ALIGNMENT)
            self._places[start] = memory, memory.address + (start - memory.address) % _ALIGNMENT
        self.values = dict(snapshot.outline.values)
        for slot, layout in snapshot.outline.layouts.items():
            start = snapshot.start_of(slot)
            memory, address = self._places[start]
            moved = layout._replace(address=layout.address - start + address, device=device)
            self.values[slot] = self._device.array(moved, memory)

    def restore(self, slots: Iterable[Slot]) -> None:
        """Gives these arrays the snapshot's elements. Until then, theirs are undefined."""
        for start in set(map(self._snapshot.start_of, slots)):
            block = self._snapshot.blocks[start]
            self._device.copy(self._places[start][1], block.ctypes.data, block.size)
