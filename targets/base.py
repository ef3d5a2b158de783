"""What the compiler needs to know of a kind of machine."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Mapping
from math import inf
from typing import TYPE_CHECKING, ClassVar, NamedTuple, Protocol, Self

from .chip import Chip
from .processor import Processor
from .tuning import Tuning

if TYPE_CHECKING:
    from xdsl.dialects.builtin import ModuleOp

    from choreo_dialect.ops import FuncOp


class Toolchain(NamedTuple):
    """The compiler for the printed code. `variable` overrides it, and with FLAGS adds to it."""

    language: str
    variable: str
    package: str
    usual_programs: tuple[str, ...]


class Choices(Protocol):
    """The options of a compilation that describe its machine."""

    @property
    def arch(self) -> str: ...
    @property
    def chip(self) -> Chip: ...
    @property
    def local_bytes(self) -> int: ...
    @property
    def shared_bytes(self) -> int: ...

    @property
    def whole_copies(self) -> bool: ...


class Target(ABC):
    """Importing one is cheap: a cached run needs its toolchain, and nothing of the compiler."""

    name: ClassVar[str]
    title: ClassVar[str]
    """What a message calls it."""
    flag: ClassVar[str]
    """The mode of `choreo-translate` that prints for it."""
    optimizations: ClassVar[tuple[str, ...]]
    """The passes that follow the checks, unless `-O0`."""
    tunings: ClassVar[tuple[str, ...]] = ()
    """The optimisations that begin to lower."""
    lowerings: ClassVar[tuple[str, ...]]
    keeps_copies_in_flight: ClassVar[bool] = False
    needs_call_types: ClassVar[bool] = False
    """Whether the result of a `call` takes the type that the file declares, and not C++'s."""
    can_build: ClassVar[bool] = True
    """Whether the toolchain compiles what it prints."""

    tuning = Tuning()
    processor = Processor()
    """What runs the CPU's code."""
    shared_bytes = 0
    """The shared memory of a block, or 0 where it is ordinary memory."""
    assured_shared_bytes = 0
    """What a block has of it on every device that runs the code."""
    capacities: Mapping[str, int] = {}
    """The bytes of the `local` and `shared` scratchpads that all buffers must fit."""
    has_copy_engine = False
    """Whether one thread can start a `tma` that goes on without it."""

    def registers(self, busy: int, idle: int) -> float:
        """The most that each of `busy` threads can have, in a block with `idle` that need few."""
        return inf

    @classmethod
    def chosen_by(cls, options: Choices) -> Self:
        return cls()

    @property
    @abstractmethod
    def toolchain(self) -> Toolchain: ...

    @abstractmethod
    def has_lowered(self, function: FuncOp) -> bool:
        """Whether `function` has ops that only this back end makes."""

    def remaining_lowerings(self, function: FuncOp) -> tuple[str, ...]:
        return self.lowerings

    @abstractmethod
    def print(self, module: ModuleOp) -> bytes:
        """Raises NotLegalized unless the module has been through `lowerings`."""
