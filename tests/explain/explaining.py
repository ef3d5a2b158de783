"""Runs `choreo explain` in this process, and the interpreter to see what really moves."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from math import prod
from pathlib import Path
from random import Random
from typing import NamedTuple
from unittest import mock

from choreo.tools.driver import Compilation
from choreo.tools.explain.command import Explanation, explanation
from choreo.tools.options import Options
from differential.callees import STAND_INS
from differential.generator import generate
from differential.programs import Span

from choreo_dialect.interpreter import Buffer, View, futures, interpret
from choreo_dialect.module import functions
from choreo_dialect.provenance import location_of, name_of
from choreo_dialect.types import element_type, size_in_bytes


def explain(source: str, *shapes: str, name: str = "k.co", **options: object) -> Explanation:
    """`source` is text, or a file of this folder. The optimiser is off unless it is asked for."""
    if source.endswith(".co"):
        name, source = source, Path(__file__).with_name(source).read_text()
    settings = Options(**{"optimize": False, **options})
    data = source.encode(errors="surrogateescape")
    return explanation(data, name, settings, shapes, with_page=True)


class Observed(NamedTuple):
    source: str
    sizes: dict[str, int]
    copies: dict[int, Counter[str]]
    """For the line of each DMA that ran: `count`, and the bytes `read` and `written`."""
    touched: dict[tuple[str, bool], set[int]]
    """For a parameter, and whether written or read: the positions of the elements."""

    @property
    def shapes(self) -> list[str]:
        return [f"{name}={value}" for name, value in self.sizes.items()]


class _Watched(Buffer):
    def __init__(self, values: Iterable[float], read: set[int], written: set[int]) -> None:
        super().__init__(Buffer.of(values).cells)
        self._read, self._written = read, written

    def read(self, address: int, *rest: object) -> object:
        self._read.add(address)
        return super().read(address, *rest)

    def write(self, address: int, *rest: object) -> None:
        self._written.add(address)
        super().write(address, *rest)

    def read_tile(self, addresses: list[int], *rest: object) -> list[object]:
        self._read.update(addresses)
        return super().read_tile(addresses, *rest)

    def write_tile(self, addresses: list[int], *rest: object) -> None:
        self._written.update(addresses)
        super().write_tile(addresses, *rest)

    def update_tile(self, addresses: list[int], *rest: object) -> None:
        self._written.update(addresses)
        super().update_tile(addresses, *rest)


def observe_generated(seeds: Iterable[int]) -> Iterator[Observed]:
    for seed in seeds:
        program = generate(Random(seed), faulty=False)
        if seen := _observe(program.source, program.calls[0]):
            yield seen._replace(source=f"{program.source}// seed {seed}\n")


def _observe(source: str, call) -> Observed | None:
    (function,) = functions(Compilation(source.encode(), "k.co").module)
    seen, arguments = Observed(source, {}, defaultdict(Counter), defaultdict(set)), []
    for parameter, given in zip(function.block.args, call.arguments, strict=True):
        name = name_of(parameter)
        if isinstance(given, Span):
            for axis, dim in enumerate(parameter.type.data.dims):
                if not isinstance(dim, int):
                    seen.sizes[dim or f"{name}.span({axis})"] = given.shape[axis]
            element, values = call.memories[given.memory]
            values = map(float if "f" in element else int, values[given.start :])
            touched = seen.touched[name, False], seen.touched[name, True]
            buffer = _Watched(list(values)[: prod(given.shape)], *touched)
            given = View.dense(buffer, given.shape)
        else:
            seen.sizes[name] = given
        arguments.append(given)

    def issue(op, args, *rest, real=futures.issue):
        width = size_in_bytes(element_type(op.source))
        read, written = (prod(view.present) for view in args[:2])
        if not op.amounts:  # Nothing is fetched for the part of a destination that overhangs.
            sides = zip(op.order, args[1].present, strict=True)
            read = prod(min(args[0].present[axis], room) for axis, room in sides)
        seen.copies[location_of(op).line].update(
            count=1, read=read * width, written=written * width
        )
        return real(op, args, *rest)

    with mock.patch.object(futures, "issue", issue):
        return None if interpret(function, arguments, STAND_INS).fault else seen
