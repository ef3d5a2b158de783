"""A generated program, and the calls that test it."""

from math import prod
from typing import NamedTuple


class Memory(NamedTuple):
    element: str
    values: list[float]


class Span(NamedTuple):
    """A buffer argument: `shape`, from element `start` of one of the call's memories."""

    memory: int
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...] = ()
    """In elements, unless it is dense."""

    @property
    def offsets(self) -> range:
        """Where its memory lies, from its first element."""
        if not self.strides:
            return range(prod(self.shape))
        ends = [(n - 1) * stride for n, stride in zip(self.shape, self.strides, strict=True)]
        return range(sum(min(end, 0) for end in ends), sum(max(end, 0) for end in ends) + 1)


class Call(NamedTuple):
    kind: str
    memories: list[Memory]
    arguments: list[Span | int]

    @property
    def is_suitable(self) -> bool:
        """A `misfit`, `overlapping` or `extreme` call may fail although the program is right."""
        return self.kind in ("main", "resized")


class Program(NamedTuple):
    """`source` defines the function `kernel`. `fault` is the code of its seeded fault, if any."""

    source: str
    calls: list[Call]
    fault: str | None
    is_eager: bool = False
    """Whether to optimise it as if it were large."""

    def __repr__(self) -> str:
        calls = "".join(f"// {call.kind}: {call.arguments}\n" for call in self.calls)
        return f"\n{self.source}{calls}// seeded fault: {self.fault}, eager: {self.is_eager}\n"
