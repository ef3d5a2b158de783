"""How the sums reach the result: each form of `mma.store`, directly or through a shared tile."""

from collections.abc import Sequence
from typing import TypeVar

import numpy

from .copies import Shape, hints, is_box, part_of, tile_of
from .draft import Draft, Index, converted, listed, size_of, times, within
from .sums import Place, Sums

T = TypeVar("T")

_LARGEST_TILE = 40 << 10


class Output:
    """`route` is `global`, `block tile`, `group tile`, `private tile` or `tile in turns`."""

    def __init__(self, draft: Draft, sums: Sums, routes: Sequence[str]) -> None:
        self.draft, self.sums = draft, sums
        problem = sums.problem
        self.axes = problem.m, problem.n
        others = ["f32", "f32", "f16", "bf16", "s32", "f8_e4m3", "f8_e5m2"]
        self.element = draft.choose("result", [problem.sums] * 7 + others)
        if problem.m.tile * problem.n.tile * size_of(self.element) > _LARGEST_TILE:
            routes = ["global"]
        self.route = draft.choose("stores", routes)
        forms = ["plain"] * 4 + ["transp", "mask"] + ["corner"] * (self.route == "global")
        if "order" in draft.buffers and self.route != "global":
            # A masked tile is read from the result first, and a table might name a tile twice.
            forms[forms.index("mask")] = "plain"
        self.form = draft.choose("store form", forms)
        self.is_touched = self.route == "block tile" and self.element in ("f32", "s32", "f64")
        self.is_touched = self.is_touched and draft.maybe("elements of the output tile", 0.5)
        self.limits = [axis.size for axis in self.axes]
        if self.form == "mask":
            self.limits[0] = draft.numbers["rows"] = draft.pick(
                [-2, *range(problem.m.size // 2, problem.m.size + 9)]
            )
            if draft.chance(0.6):
                self.limits[1] = draft.numbers["columns"] = draft.random.randint(1, problem.n.size)

    def oriented(self, pair: Sequence[T]) -> tuple[T, T]:
        return (pair[1], pair[0]) if self.form == "transp" else (pair[0], pair[1])

    def expect(self, product: numpy.ndarray) -> None:
        """Declares the result, given the sums."""
        before = self.draft.small_numbers(product.shape, self.element)
        after = before.copy()
        stored = tuple(slice(max(limit, 0)) for limit in self.limits)
        after[stored] = converted(self.sums.scaled(product), self.element)[stored]
        after += self.is_touched
        if self.form == "transp":
            before, after = before.T, after.T
        dims = self.oriented([axis.extent for axis in self.axes])
        self.draft.buffer("c", self.element, dims, before, after)

    @property
    def _unit(self) -> Shape:
        return self.oriented([axis.unit for axis in self.axes])

    @property
    def _share(self) -> Shape:
        return self.oriented([axis.share for axis in self.axes])

    @property
    def _tile(self) -> Shape:
        return self.oriented([axis.tile for axis in self.axes])

    def _declare(self, shape: Shape) -> None:
        self.draft.line(f"shared {self.element} [{listed(shape)}] sc;")

    def declare(self) -> None:
        """In block code, outside any loop over tiles."""
        if self.route == "block tile":
            self._declare(self._tile)
        elif self.route == "tile in turns":
            self._declare(self._share)

    def before_groups(self, place: Place) -> None:
        if self.route == "block tile" and self.form == "mask":
            self._copy("sc", self._tile, place.tile, outwards=False)

    def after_groups(self, place: Place) -> None:
        if self.route != "block tile":
            return
        rows, columns = self._tile
        if self.is_touched:
            with self.draft.block(
                f"parallel e by 32 : thread foreach r in [{rows * columns // 32}]"
            ):
                self.draft.line(f"sc.at((r # e) / {columns}, (r # e) % {columns}) += 1;")
        self._copy("sc", self._tile, place.tile, outwards=True)

    def store(self, place: Place) -> None:
        """In the code of the group that has the sums."""
        draft, sums = self.draft, self.sums
        sums.scale()
        if self.route in ("global", "block tile"):
            for name, own in sums.each():
                self._store(name, self._destination(place, own), sums.in_matrix(place, own))
            return
        tile = "sc"
        if self.route == "private tile":
            self._declare(self._share)
        elif self.route == "group tile":
            self._declare(self._tile)
            tile = part_of(draft, "sc", self._tile, self._share, self.oriented(place.group))
        at = list(map(within, place.tile, (axis.groups for axis in self.axes), place.group))
        if self.form == "mask":
            self._copy(tile, self._share, at, outwards=False)
        for name, own in sums.each():
            view = part_of(draft, tile, self._share, self._unit, self.oriented(own))
            self._store(name, view, sums.in_matrix(place, own))
        self._copy(tile, self._share, at, outwards=True)

    def _destination(self, place: Place, own: tuple[Index, Index]) -> str:
        if self.route == "global":
            return tile_of(
                self.draft, "c", self._unit, self.oriented(self.sums.in_matrix(place, own))
            )
        at = self.oriented(self.sums.in_block(place, own))
        return part_of(self.draft, "sc", self._tile, self._unit, at)

    def _store(self, name: str, view: str, at: Sequence[Index]) -> None:
        draft, m = self.draft, self.axes[0]
        starts = list(map(times, at, (axis.unit for axis in self.axes)))
        if self.form == "mask":
            limits = [limit for limit in ("rows", "columns") if limit in draft.numbers]
            rest = (f"{limit} - ({start})" for limit, start in zip(limits, starts, strict=False))
            draft.line(f"mma.store.mask {name}, {view}, {listed(rest)};")
        elif self.form == "corner" and m.is_symbolic:
            with draft.block(f"if ({starts[0]} < M)"):
                shape = f"__min({m.unit}, M - ({starts[0]})), {self.axes[1].unit}"
                draft.line(f"mma.store {name}, c.view({shape}).from({listed(starts)});")
        else:
            draft.line(f"mma.store{'.transp' * (self.form == 'transp')} {name}, {view};")

    def _copy(self, tile: str, shape: Shape, at: Sequence[Index], *, outwards: bool) -> None:
        draft, axes, at = self.draft, self.oriented(self.axes), self.oriented(at)
        is_tma = is_box(shape, axes[1], self.element) and draft.chance(0.75)
        draft.features.add(f"result copied by {'tma' if is_tma else 'dma'}")
        # Only a `tma` may start past the edge.
        tests = [
            f"{times(index, extent)} < {axis.extent}"
            for index, extent, axis in zip(at, shape, axes, strict=True)
            if not is_tma and axis.is_ragged and extent < axis.tile
        ]
        sides = [tile, tile_of(draft, "c", shape, at)][:: 1 if outwards else -1]
        engine, rest = "tma.copy" if is_tma else "dma.copy", f"{hints(draft)} {' => '.join(sides)};"
        with draft.block(f"if ({' && '.join(tests)})" if tests else None):
            if draft.maybe("an async copy of the result", 0.15):
                draft.line(f"{(future := draft.fresh('out'))} = {engine}.async{rest}")
                draft.line(f"wait {future};")
            else:
                draft.line(engine + rest)
