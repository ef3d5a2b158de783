"""Products without events: every group multiplies, and copies are collective."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager

from .copies import Loader, Stages, tile_of
from .draft import Draft, Index
from .kernels import LANES, Grid, Reference
from .outputs import Output
from .problems import Limits, draw_problem
from .sums import Place, Sums

_PLACEMENTS = [*["group code", "thread code", "block code"] * 3, "no groups", "only threads"]


class Staged:
    limits = Limits(trips=5)
    stagings = ("none", "tiles", "tiles", "futures", "swaps", "guarded swaps")

    def __init__(self, draft: Draft) -> None:
        self.draft = draft
        self.placement = draft.choose("sums and loop in", _PLACEMENTS)
        is_warpgroup = self.placement == "no groups" or draft.chance(0.45)
        groups = draft.pick([1, 1, 2, 3] if is_warpgroup else [1, 2, 4, 6])
        groups = 1 if self.placement in ("no groups", "only threads") else groups
        self.problem = problem = draw_problem(draft, is_warpgroup, groups, 0, self.limits)
        self.sides = problem.a, problem.b
        self.in_block_code = self.placement in ("block code", "no groups")
        # Loaded values live in registers, unless products can read them from shared memory.
        widest = max(problem.m.unit, problem.n.unit) * problem.k.unit // problem.width
        stagings = [each for each in self.stagings if each != "none" or widest <= 16]
        self.staging = draft.choose("staging", stagings)
        self.grid, self.reference = Grid(draft, problem, 0.15), Reference(draft, problem)
        self.sums = Sums(draft, problem, may_load=self.placement != "block code")
        routes = ["global", "global", "block tile", "block tile", "group tile", "private tile"]
        self.output = Output(draft, self.sums, routes)
        in_one_piece = self.staging != "tiles"
        self.loaders = [Loader(draft, side, in_one_piece=in_one_piece) for side in self.sides]
        self.stages = [Stages(draft, side, 1) for side in self.sides]
        self.overwrites = self.staging in ("tiles", "futures") and self.in_block_code
        self.overwrites = self.overwrites and draft.maybe("elements of a stage written", 0.5)

    def write(self) -> None:
        draft, output = self.draft, self.output
        with self.grid.blocks():
            for stages in self.stages if self.staging == "tiles" else ():
                draft.line(stages.declaration())
            output.declare()
            with self.grid.tiles() as tile:
                output.before_groups(Place(tile))
                if self.in_block_code:
                    self._in_block_code(tile)
                else:
                    with self._groups(tile) as place:
                        self.sums.declare(place)
                        self._loop(tile, lambda tiles: self._multiply(tiles, place))
                        output.store(place)
                output.after_groups(Place(tile))
        if self.overwrites:
            self.reference.overwrite_elements(1)
        self.reference.expect(output)

    @contextmanager
    def _groups(self, tile: tuple[Index, Index]) -> Iterator[Place]:
        problem = self.problem
        threads = f"t by {problem.width} : thread"
        groups = f"{{gi, gj}} by [{problem.m.groups}, {problem.n.groups}] : {problem.level}"
        header = {
            "no groups": None,
            "only threads": f"parallel {threads}",
            "thread code": f"parallel {groups}, {threads}",
        }.get(self.placement, f"parallel {groups}")
        row, column = ("gi" if problem.m.groups > 1 else 0), ("gj" if problem.n.groups > 1 else 0)
        with self.draft.block(header):
            yield Place(tile, (row, column))

    def _in_block_code(self, tile: tuple[Index, Index]) -> None:
        def multiply(tiles: tuple[str, str]) -> None:
            if self.overwrites:
                with self.draft.block(f"parallel lane by {LANES} : thread"):
                    self.draft.line(f"{self.reference.element(tiles[0], 'lane')} = 1;")
            with self._groups(tile) as place:
                self._multiply(tiles, place)

        self.sums.declare(Place(tile))
        self._loop(tile, multiply)
        if self.problem.groups == 1 and self.draft.maybe("sums stored by block code", 0.6):
            self.output.store(Place(tile))
        else:
            with self._groups(tile) as place:
                self.output.store(place)

    def _multiply(self, tiles: tuple[str, str], place: Place) -> None:
        self.sums.multiply(tiles, place, is_global=self.staging == "none")
        if self.draft.chance(0.3):
            self.draft.line(self.draft.pick(["mma.commit;", "mma.wait<0>;", "sync.shared;"]))

    def _iterations(self) -> AbstractContextManager[None]:
        return self.draft.block(f"foreach k in [{self.problem.k.count}]")

    def _loop(self, tile: tuple[Index, Index], multiply: Callable[[tuple[str, str]], None]) -> None:
        draft = self.draft
        if "swaps" in self.staging:
            self._double_buffered(tile, multiply)
            return
        with self._iterations():
            if self.staging == "none":
                sides = zip(self.sides, tile, strict=True)
                a, b = (tile_of(draft, s.name, s.tile, s.oriented(at, "k")) for s, at in sides)
                multiply((a, b))
            elif self.staging == "futures":
                self._start(tile, "k", "f")
                draft.line("wait fa, fb;")
                multiply(("fa.data", draft.pick(["fb.data", "fb"])))
            else:
                self._fill_tiles(tile)
                multiply(("sa", "sb"))

    def _fill_tiles(self, tile: tuple[Index, Index]) -> None:
        draft, futures = self.draft, []
        for loader, at, stages in zip(self.loaders, tile, self.stages, strict=True):
            for copy in loader.copies(at, "k", stages.at(0)):
                if draft.chance(0.7):
                    draft.line(copy.text())
                else:
                    futures.append(draft.fresh("f"))
                    draft.line(f"{futures[-1]} = {copy.text('.async')}")
        if futures:
            draft.line(f"wait {', '.join(futures)};")

    def _start(self, tile: tuple[Index, Index], step: Index, prefix: str) -> None:
        for loader, at in zip(self.loaders, tile, strict=True):
            (copy,) = loader.copies(at, step, "shared")
            self.draft.line(f"{prefix}{loader.operand.name} = {copy.text('.async')}")

    def _double_buffered(
        self, tile: tuple[Index, Index], multiply: Callable[[tuple[str, str]], None]
    ) -> None:
        draft, is_guarded = self.draft, self.staging == "guarded swaps"

        def use() -> None:
            draft.line("wait fa, fb;")
            multiply(("fa.data", "fb.data"))

        with draft.block(f"with k in [{self.problem.k.count}]"):
            self._start(tile, 0, "f")
            draft.line(f"na = {draft.pick(['dma', 'tma'])}.any;")
            draft.line("nb = dma.any;")
            with draft.block("foreach k" if is_guarded else "foreach k(1:)"):
                with draft.block("if (k + 1 < #k)" if is_guarded else None):
                    self._start(tile, "k + 1" if is_guarded else "k", "n")
                use()
                draft.line("swap(fa, na);")
                draft.line("swap(fb, nb);")
            if not is_guarded:
                use()
