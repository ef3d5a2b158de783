"""Scaled and sparse products, followed by statements on fragments."""

from collections.abc import Iterator
from contextlib import contextmanager
from itertools import combinations

import numpy

from .copies import tile_of
from .draft import Draft, size_of
from .epilogues import Epilogue

_PLACEMENTS = ["group code", "thread code", "block code", "a ring"]
_PAIRS = numpy.array(list(combinations(range(4), 2)))


class Weighted:
    """Blocks and groups split M, which may be ragged. Each trip of K has scales of its own."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.placement = draft.choose("fragments in", _PLACEMENTS)
        self.is_warpgroup = draft.chance(0.5)
        self.groups = draft.pick([1, 2] if self.is_warpgroup else [1, 2, 3])
        self.unit = 64 if self.is_warpgroup else draft.pick([16, 16, 8, 32])
        self.columns = draft.pick([8, 16, 16, 32])
        self.element = draft.choose("weighted", ["f16", "bf16", "f8_e4m3", "f8_e5m2"])
        self.is_sparse = draft.maybe("a sparse product", 0.45)
        self.scaling = draft.choose("scales", ["none", "mma.scale", "mma.scale", ".scale"])
        self.step = (64 if self.is_sparse else 32) // size_of(self.element)
        if self.is_sparse and not self.is_warpgroup and size_of(self.element) == 2:
            self.step = draft.pick([16, 32])
        self.steps, self.trips = draft.pick([1, 2, 4]), draft.pick([1, 2, 3])
        self.tile, self.depth = self.groups * self.unit, self.steps * self.step
        self.padded = self.tile * draft.pick([1, 2] if self.tile < 128 else [1])
        self.rows = self.padded - draft.pick([0, 0, 3, self.unit + 1]) % self.tile
        self.kept = self.depth // 2 if self.is_sparse else self.depth
        self.b_layout = draft.pick(["row", "row", "col"])
        self.scales_across = draft.maybe("scales along a row", 0.3)
        self.scale_period = draft.pick([1, 1, 2]) if self.scaling == "mma.scale" else 1
        self.word = draft.pick(["u8", "u32"])
        self.word_bits = min(8 * size_of(self.word), self.step)

    def write(self) -> None:
        draft = self.draft
        epilogue = Epilogue(draft, self._reference(), self.unit, self.rows, self.is_warpgroup)
        with draft.block(f"parallel bi by cdiv(M, {self.tile}) : block"):
            stages = 2 if self.placement == "a ring" else 1
            b_shape = [self.columns, self.depth][:: 1 if self.b_layout == "row" else -1]
            draft.line(f"shared {self.element} [{self.tile}, {self.kept}] sa[{stages}];")
            draft.line(f"shared {self.element} {b_shape} sb[{stages}];")
            with self._consumers():
                draft.line("acc = mma.fill.f32 1;")
                with draft.block(f"foreach k in [{self.trips}]"):
                    self._trip()
                epilogue.write(self._group)

    @property
    def _level(self) -> str:
        return "group-4" if self.is_warpgroup else "group"

    @contextmanager
    def _consumers(self) -> Iterator[None]:
        draft, threads = self.draft, f", t by {128 if self.is_warpgroup else 32} : thread"
        if self.placement != "a ring":
            header = f"parallel g by {self.groups} : {self._level}"
            header += threads * (self.placement == "thread code")
            with draft.block(None if self.placement == "block code" else header):
                yield
            return
        draft.line("shared event loaded[2], vacant[2] = ready;")
        with draft.block(f"parallel role by {self.groups + 1} : {self._level}{threads}"):
            with draft.block(f"inthreads.async (role == 0) foreach k in [{self.trips}]"):
                draft.line("wait vacant.at(k);")
                self._load("k % 2")
                draft.line("trigger loaded.at(k);")
            with draft.block("inthreads.async (role > 0)"):
                draft.line("g = role - 1;")
                yield

    @contextmanager
    def _group(self) -> Iterator[str]:
        """Code that knows its group. Gives the number of the group's rows, counted in units."""
        header = f"parallel g by {self.groups} : {self._level}"
        with self.draft.block(header if self.placement == "block code" else None):
            yield f"(bi * {self.groups} + g)"

    def _load(self, slot: str) -> None:
        a = tile_of(self.draft, "a", (self.tile, self.kept), ("bi", "k"))
        b = "b.chunkat(_, k)" if self.b_layout == "row" else "b.chunkat(k, _)"
        self.draft.line(f"dma.copy {a} => sa[{slot}];")
        self.draft.line(f"dma.copy {b} => sb[{slot}];")

    def _trip(self) -> None:
        draft, is_ring = self.draft, self.placement == "a ring"
        slot = "k % 2" if is_ring else "0"
        if is_ring:
            draft.line("wait loaded.at(k);")
        else:
            self._load(slot)
        with draft.block(f"foreach q in [{self.steps}]"), self._group() as unit:
            self._product(slot, unit)
        if self.scaling == "mma.scale":
            due = "if (k % 2 == 1)" if self.scale_period == 2 else None
            with draft.block(due), self._group() as unit:
                draft.line(f"mma.scale acc, {self._factors(unit)};")
        if is_ring:
            draft.line("trigger vacant.at(k);")

    def _loaded(self, view: str, probability: float) -> str:
        if not self.draft.chance(probability):
            return view
        self.draft.line(f"{(name := self.draft.fresh('x'))} = mma.load {view};")
        return name

    def _product(self, slot: str, unit: str) -> None:
        draft, name = self.draft, f"mma.row.{self.b_layout}"
        a = tile_of(draft, f"sa[{slot}]", (self.unit, self.kept // self.steps), ("g", "q"))
        b = f"sb[{slot}].chunkat({'_, q' if self.b_layout == 'row' else 'q, _'})"
        operands = ["acc", self._loaded(a, 0.5), self._loaded(b, 0.5)]
        if self.is_sparse:
            width = self.step // self.word_bits
            start = f"{unit} * {self.unit}, (k * {self.steps} + q) * {width}"
            view = f"e.view({self.unit}, {draft.pick([1, width, width + 1])}).from({start})"
            # Only a load may start past the edge.
            is_inside = self.rows > self.padded - self.unit
            name, operands = f"{name}.sp", [*operands, self._loaded(view, 0.6 if is_inside else 1)]
        if self.scaling == ".scale":
            name, operands = f"{name}.scale", [*operands, self._factors(unit)]
        draft.line(f"{name} {', '.join(operands)};")

    def _factors(self, unit: str) -> str:
        order = -1 if self.scales_across else 1
        rows = tile_of(self.draft, "scales", (self.unit, 1)[::order], (unit, "k")[::order])
        return f"{rows}, factors.at(k)"

    def _matrix(self, name: str, element: str, values: numpy.ndarray) -> numpy.ndarray:
        """Declares an argument of M rows. Gives it with the zeros that ragged tiles read."""
        self.draft.buffer(name, element, ("M", values.shape[1]), values)
        return numpy.pad(values, [(0, self.padded - self.rows), (0, 0)])

    def _dense_a(self) -> numpy.ndarray:
        draft, shape = self.draft, (self.rows, self.kept * self.trips)
        kept = self._matrix("a", self.element, draft.small_numbers(shape, self.element))
        if not self.is_sparse:
            return kept
        pairs = _PAIRS[draft.data.integers(0, len(_PAIRS), (self.padded, shape[1] // 2))]
        dense = numpy.zeros((*pairs.shape[:2], 4))
        numpy.put_along_axis(dense, pairs, kept.reshape(pairs.shape), axis=2)
        codes = pairs[: self.rows].reshape(self.rows, -1, self.word_bits // 2)
        self._matrix("e", self.word, (codes << 2 * numpy.arange(codes.shape[2])).sum(axis=2))
        return dense.reshape(self.padded, -1)

    def _reference(self) -> numpy.ndarray:
        """Declares the operands, and gives the sums as the program sees them after the loop."""
        draft, a = self.draft, self._dense_a()
        b = draft.small_numbers((self.columns, a.shape[1]), self.element)
        stored = b if self.b_layout == "row" else b.T
        draft.buffer("b", self.element, stored.shape, stored)
        scales = self._matrix("scales", "f32", draft.small_numbers((self.rows, self.trips), "f32"))
        if self.scales_across:
            draft.buffer("scales", "f32", (self.trips, "M"), scales[: self.rows].T)
        draft.buffer(
            "factors", "f32", [self.trips], factors := draft.data.integers(1, 3, self.trips)
        )
        sums, pending = numpy.ones((self.padded, self.columns)), 0
        for k in range(self.trips):
            trip = slice(k * self.depth, (k + 1) * self.depth)
            pending = pending + a[:, trip] @ b[:, trip].T
            if self.scaling != "none" and (k + 1) % self.scale_period == 0:
                sums, pending = sums + pending * scales[:, k : k + 1] * factors[k], 0
        return sums + pending
