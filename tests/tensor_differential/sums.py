"""A group's accumulators: how they start, are multiplied into, and are scaled."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy

from .copies import part_of, tile_of
from .draft import Draft, Index, listed, within
from .problems import Operand, Problem

_DEFAULT_SUMS = {"f16": "f16", "f64": "f64", "s8": "s32", "u8": "s32"}


class Place(NamedTuple):
    """A block's tile, and a group's share of it, each by row and column."""

    tile: tuple[Index, Index]
    group: tuple[Index, Index] = (0, 0)


class Sums:
    def __init__(self, draft: Draft, problem: Problem, *, may_load: bool) -> None:
        self.draft, self.problem = draft, problem
        self.repeats = problem.m.repeats, problem.n.repeats
        self.is_array = self.repeats != (1, 1) and draft.maybe("an array of accumulators", 0.6)
        self.is_loaded = may_load and not self.is_array and draft.maybe("loaded sums", 0.12)
        self.start = draft.pick([0, 0, 0, 1, -3])
        self.updates = draft.pick(
            [[]] * 5 + [[("+", 2)], [("-", 1), ("*", 2)], [("*", -2), ("/", 2)], [("*", -1)]]
        )
        if self.updates:
            draft.features.add("scaled sums")

    def initial(self) -> numpy.ndarray:
        """What they start from. This declares the argument, if there is one."""
        m, n = self.problem.m, self.problem.n
        if not self.is_loaded:
            return numpy.full((m.size, n.size), float(self.start))
        values = self.draft.small_numbers((m.size, n.size), self.problem.sums)
        self.draft.buffer("start", self.problem.sums, (m.extent, n.extent), values)
        return values

    def scaled(self, values: numpy.ndarray) -> numpy.ndarray:
        operations = {"+": numpy.add, "-": numpy.subtract, "*": numpy.multiply, "/": numpy.divide}
        for operator, operand in self.updates:
            values = operations[operator](values, operand)
        return values

    def _indices(self, variable: str, count: int) -> Iterator[Index]:
        if self.is_array:
            with self.draft.loop(variable, count) as index:
                yield index
        else:
            yield from range(count)

    def _name(self, row: Index, column: Index) -> str:
        if self.is_array:
            return f"acc[{row}][{column}]"
        return "acc" if self.repeats == (1, 1) else f"acc{row}{column}"

    def each(self) -> Iterator[tuple[str, tuple[Index, Index]]]:
        """What is written meanwhile is written for each accumulator, or in a loop over them."""
        for row in self._indices("u", self.repeats[0]):
            for column in self._indices("v", self.repeats[1]):
                yield self._name(row, column), (row, column)

    def in_block(self, place: Place, own: tuple[Index, Index]) -> list[Index]:
        """An accumulator's position in the block's tile, counted in accumulators."""
        return list(map(within, place.group, self.repeats, own))

    def in_matrix(self, place: Place, own: tuple[Index, Index]) -> list[Index]:
        counts = (axis.tile // axis.unit for axis in (self.problem.m, self.problem.n))
        return list(map(within, place.tile, counts, self.in_block(place, own)))

    def declare(self, place: Place) -> None:
        draft, problem = self.draft, self.problem
        is_default = _DEFAULT_SUMS.get(problem.a.element, "f32") == problem.sums
        type = "" if is_default and draft.chance(0.3) else f".{problem.sums}"
        value = draft.pick([f"{self.start}", f"{self.start}.0", f"{self.start}.0f"])
        twice = not self.is_loaded and draft.maybe("sums filled twice", 0.12)
        if self.is_array:
            lengths = "".join(f"[{count}]" for count in self.repeats)
            draft.line(f"frag{type} acc{lengths} {{{9 if twice else value}}};")
        for name, own in () if self.is_array else self.each():
            if self.is_loaded:
                unit = problem.m.unit, problem.n.unit
                view = tile_of(draft, "start", unit, self.in_matrix(place, own))
                draft.line(f"{name} = mma.load {view};")
            else:
                draft.line(f"{name} = mma.fill{type} {9 if twice else value};")
        for name, _ in self.each() if twice else ():
            again = draft.chance(0.5) and not self.is_array
            draft.line(
                f"{name} = mma.fill{type} {value};" if again else f"mma.fill {name}, {value};"
            )

    def scale(self) -> None:
        for operator, operand in self.updates:
            for name, _ in self.each():
                self.draft.line(f"{name} {operator}= {operand};")

    def multiply(self, tiles: tuple[str, str], place: Place, *, is_global: bool = False) -> None:
        """Adds a stage's product. Global tiles may end past the edge, so they are loaded."""
        draft, problem = self.draft, self.problem
        is_loaded = {"older": (1, 1), "newer": (0, 0), "a loaded": (1, 0), "b loaded": (0, 1)}[
            "older" if is_global else draft.choose("spelling", _SPELLINGS)
        ]
        timing = draft.choose("products", ["plain"] * 4 + ["async", "async together"])
        layouts, pending = f"mma.{problem.a.layout}.{problem.b.layout}", []

        def operand(side: int, own: Index, step: Index) -> str:
            matrix = (problem.a, problem.b)[side]
            at = within(place.group[side], matrix.outer.repeats, own)
            view = self._slice(matrix, tiles[side], at, step)
            if not is_loaded[side]:
                return view
            hint = draft.pick(["", "", ".swiz<128>", ".swiz<64>", ".frag"])
            draft.line(f"{(name := draft.fresh('xy'[side]))} = mma.load{hint} {view};")
            return name

        def wait() -> None:
            if pending:
                draft.line(f"wait {listed(draft.random.sample(pending, len(pending)))};")
            pending.clear()

        is_unrolled = timing == "async together" and problem.k.repeats <= 4
        for step in self._steps(is_unrolled):
            for row in self._indices("u", self.repeats[0]):
                a = operand(0, row, step)
                for column in self._indices("v", self.repeats[1]):
                    operands = f"{self._name(row, column)}, {a}, {operand(1, column, step)}"
                    if timing == "plain":
                        draft.line(f"{layouts} {operands};")
                        continue
                    pending.append(draft.fresh("p"))
                    draft.line(f"{pending[-1]} = {layouts}.async {operands};")
                    if timing == "async" or self.is_array:
                        wait()
            if not is_unrolled:
                wait()
            if draft.chance(0.08):
                draft.line("mma.commit;")
        wait()

    def _steps(self, is_unrolled: bool) -> Iterator[Index]:
        if is_unrolled:
            yield from range(self.problem.k.repeats)
        else:
            with self.draft.loop("q", self.problem.k.repeats) as step:
                yield step

    def _slice(self, matrix: Operand, tile: str, at: Index, step: Index) -> str:
        draft, unit = self.draft, matrix.outer.unit
        if step == "q" and draft.chance(0.5):
            band = matrix.oriented(unit, matrix.depth.tile)
            rows = part_of(draft, tile, matrix.tile, band, matrix.oriented(at, 0))
            return f"{rows}.chunkat({listed(matrix.oriented('_', 'q'))})"
        shape = matrix.oriented(unit, matrix.depth.unit)
        return part_of(draft, tile, matrix.tile, shape, matrix.oriented(at, step))


_SPELLINGS = ["older"] * 4 + ["newer"] * 3 + ["a loaded", "b loaded"]
