"""The instances of regions as they run. A set of threads is an int with a bit for each."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from xdsl.ir import Operation, SSAValue

from .. import ops
from ..levels import MOST_THREADS
from .clocks import Clock

T = TypeVar("T")

Steps = Generator[None, None, T]
"""Code that yields whenever it has told the scheduler what it waits for."""


def thread_range(first: int, count: int) -> int:
    return ((1 << count) - 1) << first


EVERYONE = thread_range(0, MOST_THREADS)


class Exit(NamedTuple):
    op: Operation
    value: Any = None


@dataclass(eq=False)
class Run:
    """One run of a region: its instances, as far as they share anything."""

    parent: Strand
    strands: list[Strand] = field(default_factory=list["Strand"])
    unfinished: int = 0
    shared: dict[tuple[Operation, tuple[int, ...]], Any] = field(
        default_factory=dict[tuple[Operation, tuple[int, ...]], Any]
    )
    """What an op has given the first instance to reach it, in each iteration of its loops."""
    at_end: list[Callable[[], None]] = field(default_factory=list[Callable[[], None]])

    def leaves(self) -> Iterator[Strand]:
        """The strands inside it that are not in a region of their own, finished ones too."""
        for strand in self.strands:
            if strand.inner:
                yield from strand.inner.leaves()
            else:
                yield strand


@dataclass(eq=False)
class Team:
    """One run of an `inthreads` body. `values` are those of the first strand to get there."""

    op: ops.TeamOp
    outer: Team | None
    values: dict[SSAValue, Any]
    decided: dict[Strand, bool] = field(default_factory=dict["Strand", bool])
    """For the strands that have reached the condition, whether they are members."""
    expected: dict[Strand, bool] = field(default_factory=dict["Strand", bool])
    """The same for strands that have not, where it can be foreseen."""


@dataclass(eq=False)
class Strand:
    """An instance of a region, or several threads that behave alike."""

    values: dict[SSAValue, Any]
    own_clock: Clock
    run: Run | None = None
    scopes: dict[str, Run] = field(default_factory=dict[str, Run])
    """For `block` and `group`, the outermost region whose instances all lie in its own."""
    threads: int = EVERYONE
    """Numbered only in functions with events or products."""
    group: int | None = None
    team: Team | None = None
    trips: tuple[int, ...] = ()
    """The iteration of each loop around it."""
    inner: Run | None = None
    steps: Steps[Exit | None] | None = None
    """None once it has finished."""

    def __post_init__(self) -> None:
        self.clock = self.own_clock
        """In an `independent` loop, that of the iteration."""

    def once(self, op: Operation, per: str | None, action: Callable[[], T]) -> T:
        """The first instance to get here acts for all."""
        if per is None or (scope := self.scopes.get(per)) is None:
            return action()
        if (key := (op, self.trips)) not in scope.shared:
            scope.shared[key] = action()
        return scope.shared[key]
