"""A program as it is written: its text, its arguments, and the choices that were made."""

from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from random import Random
from typing import NamedTuple, TypeVar

import ml_dtypes  # noqa: F401  (it teaches NumPy the narrow floats)
import numpy

from choreo_dialect.scalar_table import ROWS

T = TypeVar("T")


def size_of(element: str) -> int:
    return ROWS[element].bytes


def converted(values: numpy.ndarray, element: str) -> numpy.ndarray:
    """Whole numbers, as an assignment converts them."""
    row = ROWS[element]
    if row.format is None:
        return values.astype(numpy.int64).astype(row.numpy)
    limit = row.format.largest if row.format.saturates else numpy.inf
    return values.astype(numpy.float64).clip(-limit, limit).astype(row.numpy)


class Argument(NamedTuple):
    name: str
    element: str
    dims: str
    before: numpy.ndarray
    after: numpy.ndarray


class Program(NamedTuple):
    """`source` defines `kernel`, which takes the buffers and then the numbers."""

    seed: int
    source: str
    buffers: list[Argument]
    numbers: dict[str, int]
    features: frozenset[str]

    def __str__(self) -> str:
        given = [f"{b.name} {list(b.before.shape)}" for b in self.buffers]
        given += [f"{name} = {value}" for name, value in self.numbers.items()]
        return f"// seed {self.seed}: {', '.join(given)}\n{self.source}"


class Draft:
    def __init__(self, seed: int) -> None:
        self.seed, self.random, self.data = seed, Random(seed), numpy.random.default_rng(seed)
        self.buffers: dict[str, Argument] = {}
        self.numbers: dict[str, int] = {}
        self.features: set[str] = set()
        self._lines: list[str] = []
        self._depth = 1
        self._names = 0

    def pick(self, options: Iterable[T]) -> T:
        return self.random.choice(list(options))

    def chance(self, probability: float) -> bool:
        return self.random.random() < probability

    def choose(self, what: str, options: Iterable[T]) -> T:
        """A choice that the run counts."""
        self.features.add(f"{what}: {(chosen := self.pick(options))}")
        return chosen

    def maybe(self, feature: str, probability: float) -> bool:
        if happens := self.chance(probability):
            self.features.add(feature)
        return happens

    def fresh(self, stem: str) -> str:
        self._names += 1
        return f"{stem}{self._names}"

    def line(self, text: str) -> None:
        self._lines.append("  " * self._depth + text)

    @contextmanager
    def block(self, header: str | None) -> Iterator[None]:
        """Without a header, the body is written as it is."""
        if header is None:
            yield
            return
        self.line(f"{header} {{")
        self._depth += 1
        yield
        self._depth -= 1
        self.line("}")

    @contextmanager
    def loop(self, variable: str, count: int) -> Iterator[str | int]:
        """Gives the index. A single pass needs no loop."""
        with self.block(f"foreach {variable} in [{count}]" if count > 1 else None):
            yield variable if count > 1 else 0

    def small_numbers(self, shape: tuple[int, ...], element: str) -> numpy.ndarray:
        """Every sum of products of these is exact in every accumulator."""
        low = 0 if element.startswith("u") else -2
        return self.data.integers(low, low + 5, shape).astype(numpy.float64)

    def buffer(
        self,
        name: str,
        element: str,
        dims: Iterable[object],
        before: numpy.ndarray,
        after: numpy.ndarray | None = None,
    ) -> None:
        values = (converted(each, element) for each in (before, before if after is None else after))
        self.buffers[name] = Argument(name, element, ", ".join(map(str, dims)), *values)

    def finish(self) -> Program:
        buffers = list(self.buffers.values())
        parameters = [f"{b.element} [{b.dims}] {b.name}" for b in buffers]
        parameters += [f"int {name}" for name in self.numbers]
        source = "\n".join([f"__co__ void kernel({', '.join(parameters)}) {{", *self._lines, "}\n"])
        return Program(self.seed, source, buffers, self.numbers, frozenset(self.features))


Index = str | int


def times(index: Index, factor: int) -> Index:
    if isinstance(index, int):
        return index * factor
    return index if factor == 1 else f"{index if index.isidentifier() else f'({index})'} * {factor}"


def plus(first: Index, second: Index) -> Index:
    if isinstance(first, int) and isinstance(second, int):
        return first + second
    return second if first == 0 else first if second == 0 else f"{first} + {second}"


def within(outer: Index, count: int, inner: Index) -> Index:
    """The number of part `inner` of `count`, in tile `outer`."""
    return plus(times(outer, count), inner)


def listed(items: Iterable[object]) -> str:
    return ", ".join(map(str, items))
