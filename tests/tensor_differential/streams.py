"""Rings without products: threads pass bands of a matrix through shared memory."""

import numpy

from .copies import Copy, hints
from .draft import Draft, size_of
from .protocols import Ring, passes

_ROWS = 2


class Stream:
    """Each block reads its bands, and writes them mirrored and scaled, and their sums."""

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.element = draft.choose("streamed", ["f32", "s32", "f16", "s8", "f8_e4m3"])
        self.has_groups = draft.chance(0.5)
        self.consumers = draft.pick([32, 64] if self.has_groups else [4, 16, 24, 32, 48, 64])
        self.producers = 32 if self.has_groups else draft.pick([1, 8, 32])
        self.columns = self.consumers * draft.pick([1, 2, 4] if self.consumers < 32 else [1, 2])
        self.blocks, self.trips = draft.pick([1, 2]), draft.random.randint(1, 7)
        is_box = self.columns * size_of(self.element) % 16 == 0
        self.filler = draft.choose("a stream filled by", ["dma", "stores", *["tma"] * 2 * is_box])
        self.ring = Ring(draft, ["landed"], "spent", most_stages=5)
        self.counting = draft.pick(["k", "k", "a variable"])
        self.height = self.trips * _ROWS - (self.filler != "stores" and draft.chance(0.4))

    def write(self) -> None:
        draft, producers, consumers = self.draft, self.producers, self.consumers
        if self.has_groups:
            region = f"parallel g by {1 + consumers // 32} : group, t by 32 : thread"
            teams = ("g == 0", "t"), ("g > 0", "(g - 1) * 32 + t")
        elif draft.chance(0.5):
            region = f"parallel t by {producers + consumers} : thread"
            teams = (f"t < {producers}", "t"), (f"t >= {producers}", f"t - {producers}")
        else:
            region = f"parallel t by {producers + consumers} : thread"
            teams = (f"t >= {consumers}", f"t - {consumers}"), (f"t < {consumers}", "t")
        with draft.block("parallel b by B : block"):
            self.ring.declare(consumers)
            draft.line(
                f"shared {self.element} [1, {_ROWS}, {self.columns}] band[{self.ring.stages}];"
            )
            with draft.block(region):
                for (condition, number), body in zip(
                    teams, (self._produce, self._consume), strict=True
                ):
                    with draft.block(f"inthreads.async ({condition})"):
                        draft.line(f"int me = {number};")
                        body()
        self._expect()

    def _passes(self):
        return passes(self.draft, [self.ring], f"cdiv(H, {_ROWS})", self.counting)

    def _produce(self) -> None:
        draft, ring, columns = self.draft, self.ring, self.columns
        with self._passes():
            ring.wait_spent()
            stage, copies = f"band[{ring.stage}]", []
            if self.filler == "stores":
                with draft.block(f"foreach {{r, e}} in [{_ROWS}, {-(-columns // self.producers)}]"):
                    draft.line(f"int column = e * {self.producers} + me;")
                    element = f"x.at(b, k * {_ROWS} + r, column)"
                    draft.line(f"if (column < {columns}) {stage}.at(0, r, column) = {element};")
            else:
                source = f"x.subspan(1, {_ROWS}, {columns}).at(b, k, 0)"
                copies = [Copy(f"{self.filler}.copy", hints(draft), source, stage)]
            ring.deliver("landed", copies)

    def _consume(self) -> None:
        draft, ring, columns = self.draft, self.ring, self.columns
        if ring.priming == "consumers":
            ring.prime()
        draft.line("f32 total = 0;")
        with self._passes():
            ring.wait_landed()
            with draft.block(f"foreach {{r, e}} in [{_ROWS}, {columns // self.consumers}]"):
                draft.line(f"int row = k * {_ROWS} + r, column = e * {self.consumers} + me;")
                draft.line(f"f32 value = band[{ring.stage}].at(0, r, {columns - 1} - column);")
                draft.line("total += value;")
                draft.line("if (row < H) y.at(b, row, column) = 2 * value + k;")
            ring.release()
        draft.line("totals.at(b, me) = total;")

    def _expect(self) -> None:
        draft, dims = self.draft, ("B", "H", self.columns)
        x = draft.small_numbers((self.blocks, self.height, self.columns), self.element)
        mirrored, trip = x[:, :, ::-1], numpy.arange(self.height)[:, None] // _ROWS
        totals = mirrored.reshape(self.blocks, -1, self.consumers).sum(axis=1)
        draft.buffer("x", self.element, dims, x)
        draft.buffer("y", "f32", dims, x * 0, 2 * mirrored + trip)
        draft.buffer("totals", "f32", ("B", self.consumers), totals * 0 - 99, totals)
