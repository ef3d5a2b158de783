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
    """The compiler for the printed code. The environment variable `variable`, such as CXX,
    overrides it, and the same name plus FLAGS adds flags.
    """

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
    """A back end. Keep it cheap to import: a cached run needs its toolchain but no passes."""

    name: ClassVar[str]
    title: ClassVar[str]
    """The target's name in messages."""
    flag: ClassVar[str]
    """The mode of `choreo-translate` that prints for it."""
    optimizations: ClassVar[tuple[str, ...]]
    """The passes that follow the checks, unless `-O0`."""
    tunings: ClassVar[tuple[str, ...]] = ()
    """The optimisations that also start lowering. They run after `optimizations`."""
    lowerings: ClassVar[tuple[str, ...]]
    keeps_copies_in_flight: ClassVar[bool] = False
    needs_call_types: ClassVar[bool] = False
    """Whether a `call` result gets its declared type in the IR, instead of a foreign type."""
    can_build: ClassVar[bool] = True
    """Whether the toolchain compiles what it prints."""

    tuning = Tuning()
    processor = Processor()
    """The processor that host code is tuned for."""
    shared_bytes = 0
    """The shared memory of a block, or 0 where it is ordinary memory."""
    assured_shared_bytes = 0
    """The shared memory of a block that every device able to run the code guarantees."""
    capacities: Mapping[str, int] = {}
    """The bytes of the `local` and `shared` scratchpads that all buffers must fit."""
    has_copy_engine = False
    """Whether one thread can start a `tma` that then runs asynchronously."""

    def registers(self, busy: int, idle: int) -> float:
        """The register limit for each of `busy` threads, when `idle` other threads need few."""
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
