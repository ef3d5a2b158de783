"""What all product programs share: the grid of blocks, and the NumPy reference."""

from collections.abc import Iterator
from contextlib import contextmanager

import numpy

from .draft import Draft, Index
from .outputs import Output
from .problems import Problem

LANES = 32
"""How many threads touch single elements of a stage."""


class Grid:
    """One block for each tile of the result, or a few persistent ones."""

    def __init__(self, draft: Draft, problem: Problem, persistence: float) -> None:
        self.draft, self.problem = draft, problem
        self.is_persistent = draft.maybe("persistent blocks", persistence)
        self.has_table = self.is_persistent and draft.maybe("tiles from a table", 0.2)
        count = problem.m.tiles * problem.n.tiles
        self.workers = draft.pick([1, 2, 2, 3]) if count > 2 else draft.pick([1, 1, 3])
        if self.has_table:
            order = draft.data.permutation(count)
            table = numpy.stack(numpy.divmod(order, problem.n.tiles), axis=1)
            draft.buffer("order", "s32", ("T", 2), table)

    @contextmanager
    def blocks(self) -> Iterator[None]:
        draft, m, n = self.draft, self.problem.m, self.problem.n
        if not self.is_persistent:
            header = f"parallel {{i, j}} by [{m.count}, {n.count}] : block"
            if draft.seed % 3 == 0:
                draft.features.add("clusters")
                header = f"parallel member by [{2 + draft.seed % 4 // 3}] : cluster {header}"
        else:
            draft.line(f"int across = {n.count}, tiles = {m.count} * across;")
            header = f"parallel worker by {self.workers} : block"
        with draft.block(header):
            yield

    @contextmanager
    def tiles(self, here: bool = True) -> Iterator[tuple[Index, Index]]:
        """The loop of a persistent block, if it is to stand `here`. Gives the tile."""
        draft = self.draft
        if not self.is_persistent:
            yield "i", "j"
        elif not here:
            yield "ti", "tj"
        else:
            with draft.block(f"foreach round in [cdiv(tiles, {self.workers})]"):
                draft.line("tile = round # worker;")
                with draft.block("if (tile < tiles)"):
                    if self.has_table:
                        draft.line("int ti = order.at(tile, 0), tj = order.at(tile, 1);")
                    else:
                        draft.line("int ti = tile / across, tj = tile % across;")
                    yield "ti", "tj"


class Reference:
    """Declares the operands, and computes what the program must leave in its results."""

    def __init__(self, draft: Draft, problem: Problem) -> None:
        self.draft, self.problem = draft, problem
        self._padded = {}
        """Each operand as [rows, K], with the zeros that ragged tiles read."""
        for side in (problem.a, problem.b):
            values = draft.small_numbers((side.outer.size, side.depth.size), side.element)
            dims = (axis.extent for axis in side.axes)
            draft.buffer(
                side.name, side.element, dims, values if side.layout == "row" else values.T
            )
            padding = [(0, -axis.size % axis.tile) for axis in (side.outer, side.depth)]
            self._padded[side.name] = numpy.pad(values, padding)

    def _positions(self, lane):
        """Where in a tile of `a` a lane looks. No two lanes share an element."""
        return lane % 8 * (self.problem.m.tile // 8), lane // 8 * (self.problem.k.tile // 4)

    def element(self, tile: str, lane: str) -> str:
        m, k = self.problem.m, self.problem.k
        at = self.problem.a.oriented(f"{lane} % 8 * {m.tile // 8}", f"{lane} / 8 * {k.tile // 4}")
        return f"{tile}.at({at[0]}, {at[1]})"

    def _elements(self) -> tuple[numpy.ndarray, numpy.ndarray]:
        """Indices into the padded `a`, by tile of M, tile of K and lane."""
        m, k = self.problem.m, self.problem.k
        down, along, lane = numpy.indices((m.tiles, k.tiles, LANES))
        row, depth = self._positions(lane)
        return down * m.tile + row, along * k.tile + depth

    def skip_steps(self, skipped: numpy.ndarray) -> None:
        """Which tiles of K add nothing."""
        self._padded["a"][:, numpy.repeat(skipped, self.problem.k.tile)] = 0

    def overwrite_elements(self, value: int) -> None:
        self._padded["a"][self._elements()] = value

    def expect_elements(self) -> None:
        """`seen` gets what each lane finds, in each tile of the result and each stage."""
        found = self._padded["a"][self._elements()]
        after = numpy.repeat(found[:, None], self.problem.n.tiles, axis=1)
        self.draft.buffer("seen", "f32", ("?", "?", "?", LANES), after * 0 - 9, after)

    def expect(self, output: Output) -> None:
        product = self._padded["a"] @ self._padded["b"].T
        output.expect(output.sums.initial() + product[: self.problem.m.size, : self.problem.n.size])
