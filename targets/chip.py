"""The limits of a DMA machine. The defaults stand for the keys that its file leaves out."""

from typing import NamedTuple

MOST_DIMENSIONS = 8


class Chip(NamedTuple):
    max_rank: int = MOST_DIMENSIONS
    max_extent: int = 2**32 - 1
    """Elements in one dimension of a descriptor, its padding included."""
    alignment: int = 1
    """Bytes: of both addresses, and of all strides but the one along which a side is contiguous."""
    channels: int = 4
    transpose: bool = False
    pad: bool = False
    local_bytes: int = 64 << 20
    shared_bytes: int = 64 << 20
