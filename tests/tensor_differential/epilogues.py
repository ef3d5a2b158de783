"""Statements on the fragment `acc`, each with its effect on the NumPy reference."""

from collections.abc import Callable
from contextlib import AbstractContextManager

import numpy

from .copies import tile_of
from .draft import Draft

InGroup = Callable[[], AbstractContextManager[str]]
_CLAMPED = "__min(__max(acc.at(i, j), -4), 4)"


class Epilogue:
    """`sums` has the accumulators of all groups, `unit` rows each, one above the other."""

    def __init__(
        self, draft: Draft, sums: numpy.ndarray, unit: int, rows: int, is_warpgroup: bool
    ) -> None:
        self.draft, self.sums, self.unit, self.rows = draft, sums, unit, rows
        self.columns = sums.shape[1]
        self.can_multiply = not is_warpgroup or self.columns % 16 == 0

    def write(self, in_group: InGroup) -> None:
        draft, self._in_group = self.draft, in_group
        steps = [self._bias, self._mask, self._reduce, self._reduce, self._partial_sums]
        steps += [self._second_product] * self.can_multiply
        for step in draft.random.sample(steps, draft.pick([0, 1, 2, 2, 3])):
            draft.features.add(f"epilogue: {step.__name__.strip('_').replace('_', ' ')}")
            step()
        with in_group() as unit:
            if draft.maybe("stored by apply", 0.25):
                row = f"{unit} * {self.unit} + i"
                self._apply(f"if ({row} < M) c.at({row}, j) = acc.at(i, j);")
            else:
                view = tile_of(draft, "c", (self.unit, self.columns), (unit, 0))
                draft.line(f"mma.store acc, {view};")
        after = self.sums[: self.rows]
        draft.buffer("c", "f32", ("M", self.columns), after * 0 - 9, after)

    def _apply(self, body: str) -> None:
        self.draft.line(f"apply {{i, j}} in acc.span {{ {body} }}")

    def _vector(self, length: int, fill: str = "") -> str:
        self.draft.line(f"frag f32 [{length}] {(name := self.draft.fresh('v'))}{fill};")
        return name

    def _bias(self) -> None:
        bias = self.draft.small_numbers((self.columns,), "f32")
        self.draft.buffer("bias", "f32", bias.shape, bias)
        self._apply("acc.at(i, j) = __max(acc.at(i, j) + bias.at(j), -3.0f);")
        self.sums = numpy.maximum(self.sums + bias, -3)

    def _mask(self) -> None:
        with self._in_group() as unit:
            self._apply(f"if (({unit} * {self.unit} + i) % 11 < j) acc.at(i, j) = 5;")
        row, column = numpy.indices(self.sums.shape)
        self.sums = numpy.where(row % 11 < column, 5, self.sums)

    def _clamp(self) -> None:
        """Keeps sums of sums exact."""
        self._apply(f"acc.at(i, j) = {_CLAMPED};")
        self.sums = self.sums.clip(-4, 4)

    def _reduce(self) -> None:
        draft = self.draft
        kind, axis = draft.pick(["max", "sum"]), draft.pick([0, 1, 1])
        if kind == "sum":
            self._clamp()
        vector = self._vector((self.columns, self.unit)[axis])
        draft.line(f"reduce_{kind}({vector}, acc, {axis});")
        if draft.chance(0.4):
            first, vector = vector, self._vector((self.columns, self.unit)[axis])
            draft.line(f"copy({vector}, {first});")
        self._apply(f"acc.at(i, j) -= {vector}.at({'ji'[axis]});")
        tiles = self.sums.reshape(-1, self.unit, self.columns)
        reduced = getattr(tiles, kind)(axis=1 + axis, keepdims=True)
        self.sums = (tiles - reduced).reshape(self.sums.shape)

    def _partial_sums(self) -> None:
        draft, total = self.draft, self._vector(self.unit, " {0}")
        at = f"{total}.at(i)"
        addition = draft.pick([f"{at} += {_CLAMPED};", f"{at} = {_CLAMPED} + {at};"])
        with draft.block("foreach turn in [2]"):
            draft.line(draft.pick([f"{total} *= 3;", f"apply i in {total}.span {at} *= 3;"]))
            self._apply(f"if (j != turn) {addition}")
        draft.line(f"all_reduce_sum({total});")
        self._apply(f"acc.at(i, j) += {at};")
        terms = self.sums.clip(-4, 4)
        whole = terms.sum(axis=1, keepdims=True)
        self.sums = self.sums + 3 * (whole - terms[:, :1]) + whole - terms[:, 1:2]

    def _second_product(self) -> None:
        draft, n = self.draft, self.columns
        element = draft.pick(["f16", "bf16"])
        weights = draft.small_numbers((n, n), element)
        draft.buffer("weights", element, weights.shape, weights)
        draft.line(f"frag {element} [acc.span] hidden;")
        if draft.chance(0.5):
            self._clamp()
            draft.line("copy(hidden, acc);")
        else:
            self._apply(f"hidden.at(i, j) = {_CLAMPED};")
        draft.line("staged = dma.copy weights => shared;")
        if n % 16 or draft.chance(0.4):
            draft.line("mma.row.col acc, hidden, staged;")
        else:
            with draft.block(f"foreach part in [{n // 16}]"):
                a = "hidden.chunkat(_, part)"
                if draft.maybe("a load from a fragment", 0.4):
                    draft.line(f"piece = mma.load {a};")
                    a = "piece"
                draft.line(f"mma.row.col acc, {a}, staged.chunkat(part, _);")
        self.sums = self.sums + self.sums.clip(-4, 4) @ weights
