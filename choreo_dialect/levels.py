"""The levels of parallel regions."""

from __future__ import annotations

from enum import IntEnum

from .attributes import Word, word

WARP = 32
WARPGROUP = 128
MOST_THREADS = 1024
"""The thread limit of any GPU block, and of any block that uses products or events."""


class Level(IntEnum):
    """Inner levels compare greater. Each is one bit, so an int is a set of levels."""

    BLOCK = 1
    GROUP = 2
    THREAD = 4

    def __str__(self) -> str:
        return self.name.lower()

    def __format__(self, specification: str) -> str:
        return format(str(self), specification)

    @property
    def word(self) -> Word:
        """As the IR spells it."""
        return word(str(self))

    @staticmethod
    def named(name: Word | str) -> Level:
        return _BY_NAME[name if isinstance(name, str) else name.data]

    @property
    def and_outer(self) -> int:
        """The set of this level and those around it."""
        return 2 * self - 1


_BY_NAME = {str(level): level for level in Level}
LEVEL_NAMES = tuple(_BY_NAME)
INNER_LEVELS = Level.GROUP | Level.THREAD
