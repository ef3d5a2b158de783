"""The limits of a DMA machine. The defaults apply to keys that the machine file omits."""

from typing import NamedTuple

MOST_DIMENSIONS = 8


class Chip(NamedTuple):
    max_rank: int = MOST_DIMENSIONS
    max_extent: int = 2**32 - 1
    """Elements in one dimension of a descriptor, its padding included."""
    alignment: int = 1
    """In bytes. It applies to both addresses, and to every stride but the contiguous one."""
    channels: int = 4
    transpose: bool = False
    pad: bool = False
    local_bytes: int = 64 << 20
    shared_bytes: int = 64 << 20
