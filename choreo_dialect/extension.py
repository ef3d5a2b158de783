"""What an op of another dialect may add to say how it is printed and interpreted.

Any xDSL op can have these methods; it need not derive from anything here.
"""

from collections.abc import Iterator, Sequence
from typing import Protocol

from xdsl.ir import Attribute, Operation, SSAValue


class Code(Protocol):
    """The C++ of an op's operands. Each text can stand anywhere in an expression."""

    @property
    def is_device(self) -> bool:
        """Whether the op stands in a CUDA kernel."""
        ...

    def value(self, value: SSAValue) -> str:
        """A scalar, or the pointer to the first element of a view."""
        ...

    def sizes(self, view: SSAValue) -> list[str]: ...

    def strides(self, view: SSAValue) -> list[str]:
        """In elements."""
        ...

    def count(self, view: SSAValue) -> str:
        """The product of its sizes."""
        ...

    def type(self, type: Attribute) -> str: ...


class Printable(Protocol):
    """It may also have `CPP_PREAMBLE`, which is printed once, before the file's own C++."""

    def to_cpp(self, code: Code, /) -> str:
        """An expression if the op has results, and otherwise statements."""
        ...


class Tile(Protocol):
    """A view, as `interpret` gets it. Each access is checked as a load or a store is."""

    @property
    def shape(self) -> tuple[int, ...]: ...

    def indices(self) -> Iterator[tuple[int, ...]]:
        """Of all its elements, in row-major order."""
        ...

    def __getitem__(self, at: int | Sequence[int], /) -> float: ...

    def __setitem__(self, at: int | Sequence[int], value: float, /) -> None: ...


class Interpretable(Protocol):
    def interpret(self, *operands: float | Tile) -> object:
        """Returns the op's result, a tuple of several, or None."""
        ...


def is_printable(op: Operation) -> bool:
    return hasattr(op, "to_cpp")


def is_interpretable(op: Operation) -> bool:
    return hasattr(op, "interpret")
