"""What each macro's state depends on: this file alone, a `-D`, or the compiler and the headers."""

import re
from collections.abc import Iterable
from enum import IntEnum
from typing import NamedTuple

# These define no name that a program would choose, and change none that it has defined.
_STANDARD_HEADER = re.compile(
    r"""<\w+>|[<"](?:choreo|choreo_cuda|cuda|cuda_\w+|device_launch_parameters|omp|\w*intrin
        |assert|ctype|errno|fcntl|float|inttypes|limits|math|pthread|signal|std\w+|string|time
        |unistd|sys/\w+)\.h[>"]""",
    re.VERBOSE,
)
_OWN_WORDS = frozenset(("__LINE__", "__FILE__", "true", "false"))


class Reach(IntEnum):
    FILE = 0
    """Every build agrees."""
    COMMAND_LINE = 1
    """The translation knows it, but a build may differ."""
    OUTSIDE = 2
    """Only the C++ compiler knows it."""


class Origin(NamedTuple):
    reach: Reach = Reach.FILE
    causes: frozenset[str] = frozenset()
    """The macros from beyond the file that decide it."""

    def joined(self, other: "Origin") -> "Origin":
        return Origin(max(self.reach, other.reach), self.causes | other.causes)


class Origins:
    def __init__(self, *, forced_headers: bool) -> None:
        self.headers = int(forced_headers)
        """How many have been included that might define anything."""
        self.conditional: set[str] = set()
        """The names that the file defines or undefines, in some builds only."""
        self._stated: dict[str, tuple[Origin, int]] = {}

    def of(self, name: str) -> Origin:
        if name in _OWN_WORDS:
            return Origin()
        origin, headers = self._stated.get(name, (Origin(), -1))
        if headers == self.headers:
            return origin
        return Origin(Reach.OUTSIDE, origin.causes | {name})

    def of_all(self, names: Iterable[str]) -> Origin:
        origin = Origin()
        for name in names:
            origin = origin.joined(self.of(name))
        return origin

    def give(self, name: str) -> None:
        self._stated[name] = Origin(Reach.COMMAND_LINE, frozenset((name,))), 0

    def state(self, name: str, condition: Origin, *, live: bool) -> None:
        """Notes a `#define` or an `#undef` under conditions of that origin."""
        if condition.reach:
            self.conditional.add(name)
        elif live:
            self.conditional.discard(name)
        else:
            return
        self._stated[name] = condition if live else condition.joined(self.of(name)), self.headers

    def include(self, header: str) -> None:
        self.headers += not _STANDARD_HEADER.fullmatch(header)
