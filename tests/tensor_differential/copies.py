"""Views and copies, in their several spellings."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from .draft import Draft, Index, listed, size_of, times, within
from .problems import Axis, Operand

Shape = tuple[int, int]
_LONGEST_BOX = 256


def tile_of(draft: Draft, view: str, shape: Shape, at: Sequence[Index]) -> str:
    match draft.pick(["subspan"] * 4 + ["step", "view"]):
        case "view":
            return f"{view}.view({listed(shape)}).from({listed(map(times, at, shape))})"
        case "step":
            return f"{view}.subspan({listed(shape)}).step({listed(shape)}).at({listed(at)})"
        case _:
            return f"{view}.subspan({listed(shape)}).at({listed(at)})"


def part_of(draft: Draft, view: str, whole: Shape, shape: Shape, at: Sequence[Index]) -> str:
    """Of a view whose shape is known."""
    if shape == whole:
        return view
    if draft.chance(0.15):
        counts = (all // part for all, part in zip(whole, shape, strict=True))
        return f"{view}.chunk({listed(counts)}).at({listed(at)})"
    return tile_of(draft, view, shape, at)


def is_box(shape: Shape, row: Axis, element: str) -> bool:
    """Whether `tma` can move such tiles of a matrix whose rows run along `row`."""
    is_aligned = all(count * size_of(element) % 16 == 0 for count in (shape[1], row.size))
    return is_aligned and max(shape) <= _LONGEST_BOX


def hints(draft: Draft) -> str:
    """Modifiers that change nothing where the extents agree."""
    swizzle = draft.pick(["", "", ".swiz<128>", ".swiz<128>", ".swiz<64>", ".swizzle<32>", ".swiz"])
    return swizzle + ".zfill" * draft.chance(0.15)


class Copy(NamedTuple):
    engine: str
    hints: str
    source: str
    destination: str

    def text(self, timing: str = "") -> str:
        return f"{self.engine}{timing}{self.hints} {self.source} => {self.destination};"


class Loader:
    """Brings a block's tiles of one operand into shared memory."""

    def __init__(self, draft: Draft, operand: Operand, *, in_one_piece: bool = False) -> None:
        self.draft, self.operand = draft, operand
        tile, element = operand.tile, operand.element
        cuts = [(1, 1)] * 5 + ([] if in_one_piece else [(2, 1), (1, 2), (2, 2), (3, 1), (1, 4)])
        boxes = [
            cut
            for cut in cuts
            if all(extent % count == 0 for extent, count in zip(tile, cut, strict=True))
            and is_box((tile[0] // cut[0], tile[1] // cut[1]), operand.axes[1], element)
        ]
        self.is_tma = bool(boxes) and draft.chance(0.8)
        if self.is_tma:
            self.cut = draft.pick(boxes)
        else:  # only a `tma` may start past the edge
            whole = not any(axis.is_ragged for axis in operand.axes)
            self.cut = draft.pick([(1, 1), (1, 1), (2, 1), (1, 2)]) if whole else (1, 1)
            self.cut = (1, 1) if in_one_piece else self.cut
        draft.features.add("loads: tma" if self.is_tma else "loads: dma")
        if self.cut != (1, 1):
            draft.features.add("a tile filled by several copies")
        self.may_shrink = not in_one_piece
        self.loaded_rows = operand.outer.tile
        """The others stay stale."""

    def leave_stale_rows(self) -> bool:
        """Only rows that are past the edge, and so are never stored."""
        outer = self.operand.outer
        if self.cut == (1, 1) and outer.size <= outer.tile - 16:
            self.loaded_rows = outer.tile - 16
        return self.loaded_rows < outer.tile

    def copies(self, outer: Index, depth: Index, stage: str) -> Iterator[Copy]:
        draft, operand = self.draft, self.operand
        engine = draft.pick(["tma.copy", "tma.load"]) if self.is_tma else "dma.copy"
        at, tile = operand.oriented(outer, depth), operand.tile
        origin = listed(map(times, at, tile))
        if self.loaded_rows < operand.outer.tile:
            shape = listed(operand.oriented(self.loaded_rows, operand.depth.tile))
            source = f"{operand.name}.view({shape}).from({origin})"
            yield Copy(engine, hints(draft), source, f"{stage}.subspan({shape})")
        elif self.cut != (1, 1):
            shape = tile[0] // self.cut[0], tile[1] // self.cut[1]
            for piece in ((y, x) for y in range(self.cut[0]) for x in range(self.cut[1])):
                source = tile_of(draft, operand.name, shape, list(map(within, at, self.cut, piece)))
                yield Copy(engine, hints(draft), source, part_of(draft, stage, tile, shape, piece))
        elif self.may_shrink and not self.is_tma and draft.maybe("zfill of a shorter source", 0.3):
            k = operand.depth
            rest = f"__min({k.tile}, {k.extent} - ({times(depth, k.tile)}))"
            shape = listed(operand.oriented(operand.outer.tile, rest))
            yield Copy(engine, ".zfill", f"{operand.name}.view({shape}).from({origin})", stage)
        else:
            yield Copy(engine, hints(draft), self._whole_tile(at), stage)

    def _whole_tile(self, at: Sequence[Index]) -> str:
        draft, operand = self.draft, self.operand
        are_bounded = all(index in ("i", "j", "k") for index in at)
        divides = not any(axis.is_ragged for axis in operand.axes)
        if self.may_shrink and are_bounded and divides and draft.maybe("chunkat", 0.3):
            return f"{operand.name}.chunkat({listed(at)})"
        return tile_of(draft, operand.name, operand.tile, at)


class Stages:
    """The shared buffers of a ring, or with one stage a plain tile."""

    def __init__(self, draft: Draft, operand: Operand, count: int) -> None:
        self.operand, self.count, self.name = operand, count, f"s{operand.name}"
        self.form = draft.choose("stages", ["array", "rows"]) if count > 1 else "tile"

    def declaration(self) -> str:
        rows, columns = self.operand.tile
        rows *= self.count if self.form == "rows" else 1
        length = f"[{self.count}]" * (self.form == "array")
        return f"shared {self.operand.element} [{rows}, {columns}] {self.name}{length};"

    def at(self, slot: Index) -> str:
        if self.form == "rows":
            return f"{self.name}.subspan({listed(self.operand.tile)}).at({slot}, 0)"
        return f"{self.name}[{slot}]" if self.form == "array" else self.name
