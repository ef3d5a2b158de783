"""Plain loops of loads and products, each of which `--pipeline` must turn into a ring."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

import numpy

from .copies import is_box, tile_of
from .draft import Draft, Index, listed, within
from .problems import Limits
from .staged import Staged


class Plain(Staged):
    """The trip count is an argument's, from 0 on, or a table says which iterations do anything."""

    limits = Limits(trips=6, rows=(2, 2, 3, 4, 4), columns=(1, 2, 2), stage_bytes=10 << 10)
    stagings = ("tiles", "tiles", "futures")

    def __init__(self, draft: Draft) -> None:
        super().__init__(draft)
        problem, tiles = self.problem, self.problem.k.tiles
        forms = ["whole"] * (tiles > 1 or problem.k.is_symbolic) * 2
        forms += ["from an argument", "from an argument", "if", "continue"] * problem.k.is_symbolic
        self.form = draft.choose("loop", forms or ["once"])
        self.runs = numpy.ones(tiles, int)
        if self.form == "from an argument":
            draft.numbers["first"] = tiles - draft.pick([*range(min(tiles, 2) + 1), tiles])
            self.runs[: draft.numbers["first"]] = 0
        elif self.form in ("if", "continue"):
            self.runs = draft.data.integers(0, 3, tiles)
            draft.buffer("runs", "s32", (problem.k.count,), self.runs)
        draft.features.add(f"trips: {min(numpy.count_nonzero(self.runs), 4)}")
        self.reference.skip_steps(self.runs == 0)
        self.overwrites &= self.form in ("whole", "once")
        self.overwrites &= self.staging == "futures" or self.loaders[0].cut == (1, 1)
        issuers = ["all"] * 3
        if self.staging == "tiles" and self.placement in ("group code", "thread code"):
            share = problem.a.oriented(problem.m.share, problem.k.tile)
            issuers += ["one group"] + ["one thread"] * (self.placement == "thread code")
            if problem.n.groups == 1 and is_box(share, problem.a.axes[1], problem.a.element):
                issuers += ["each group its rows"] * 3
        self.issuers = draft.choose("loads by", issuers)

    @contextmanager
    def _iterations(self) -> Iterator[None]:
        draft, header = self.draft, f"foreach k in [{self.problem.k.count}]"
        if self.form == "from an argument":
            header = f"with k in [{self.problem.k.count}] foreach k(__max(first, 0):)"
        with draft.block(header), draft.block("if (runs.at(k) > 0)" if self.form == "if" else None):
            if self.form == "continue":
                draft.line("if (runs.at(k) == 0) continue;")
            yield

    def _loop(self, tile: tuple[Index, Index], multiply: Callable[[tuple[str, str]], None]) -> None:
        def multiply_and_meet(tiles: tuple[str, str]) -> None:
            multiply(tiles)
            self.draft.line("sync.shared;")

        super()._loop(tile, multiply if self.issuers == "all" else multiply_and_meet)

    def _fill_tiles(self, tile: tuple[Index, Index]) -> None:
        draft, a, m = self.draft, self.problem.a, self.problem.m
        if self.issuers == "all":
            return super()._fill_tiles(tile)
        if self.issuers == "each group its rows":
            share = a.oriented(m.share, self.problem.k.tile)
            source = tile_of(draft, "a", share, a.oriented(within(tile[0], m.groups, "gi"), "k"))
            part = f"sa.subspan({listed(share)}).at({listed(a.oriented('gi', 0))})"
            draft.line(f"tma.copy {source} => {part};")
            for copy in self.loaders[1].copies(tile[1], "k", "sb"):
                draft.line(copy.text())
        else:
            team = "gi == 0 && gj == 0" + " && t == 0" * (self.issuers == "one thread")
            with draft.block(f"inthreads ({team})"):
                super()._fill_tiles(tile)
        draft.line("sync.shared;")
