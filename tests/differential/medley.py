"""Copies, loops and branches in any order over a few tiles of one shape.

These are the hazards for the passes that move or remove copies: a source that changes, a tile that
is carried round a loop, an exit between a computation and its store.
"""

from typing import NamedTuple

from .callees import call
from .computations import expression, inside, loops_over
from .draft import Draft, Index, listed, plus, times
from .places import place
from .transfers import named, storage, store


class Row(NamedTuple):
    """A view of a parameter, with several tiles along one axis."""

    name: str
    axis: int
    is_writable: bool
    is_ragged: bool = False
    """Only DMA may touch the tiles then."""
    has_dense_tiles: bool = False


class Tile(NamedTuple):
    text: str
    root: str
    is_dense: bool = True


def medley(draft: Draft) -> None:
    _Medley(draft).write(looped=draft.chance(0.6))


class _Medley:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.tiles = draft, draft.between(2, 5 if not draft.indices else 3)
        self.shape = [draft.size(1, 4 - rank) for rank in range(draft.between(1, 2))]
        self.rows = [self._row(is_writable=n > 0) for n in range(draft.pick([0, 0, 1]), 2)]
        if draft.chance(0.3):
            self.rows.append(self._row(is_writable=True))
        self.filled: list[Tile] = []
        self.blank: list[Tile] = []
        self.unreadable: list[str] = []
        self.unwritable: list[str] = []
        """The roots that copies in flight hold."""
        self.counters: list[Index] = []

    def _row(self, is_writable: bool) -> Row:
        draft, axis = self.draft, self.draft.between(0, len(self.shape) - 1)
        shape = [times(d, self.tiles) if n == axis else d for n, d in enumerate(self.shape)]
        if draft.indices or draft.chance(0.2):
            view = place(draft, shape, own=is_writable, is_cut=True)
            return Row(named(draft, view), axis, is_writable)
        is_ragged = not draft.is_symbolic and self.shape[axis] > 1 and draft.chance(0.25)
        shape[axis] = plus(shape[axis], -is_ragged)
        return Row(
            draft.parameter(shape), axis, is_writable, is_ragged, not (axis or draft.is_symbolic)
        )

    def write(self, looped: bool) -> None:
        if self.draft.chance(0.5):
            self._declare()
        if looped:
            self._loop()
        else:
            self._block()
        for tile in self.filled:
            if self.draft.chance(0.4):
                store(self.draft, tile.text, self.shape)

    def _block(self) -> None:
        """Mostly load, compute, store, with anything in between."""
        draft = self.draft
        for statement in (self._load, self._declare, self._compute, self._store):
            if draft.chance(0.8):
                statement()
            if draft.chance(0.3 if draft.depth < 4 else 0.1):
                simple = [self._load, self._copy, self._copy, self._compute, self._poke, self._poke]
                nested = [self._loop, self._branch, self._in_flight, self._exit]
                draft.pick([*simple, *(nested if draft.depth < 5 else ())])()

    def _scope(self, header: str) -> None:
        filled, blank = list(self.filled), list(self.blank)
        with self.draft.body(header):
            self._block()
        self.filled, self.blank = filled, blank

    def _loop(self) -> None:
        draft, k = self.draft, self.draft.name("k")
        count = draft.between(2, self.tiles)
        if draft.is_symbolic and draft.chance(0.6):
            count = draft.integer(count, draft.between(0, self.tiles))
            if draft.parallel_indices:  # further tiles would be those of another instance
                count = f"__min({count}, {self.tiles})"
        header = f"foreach {k} in [{count}]"
        if draft.chance(0.15):
            header = f"with {k} in [{count}] foreach {k}({draft.pick(['1:', '::2', '1::2'])})"
        self.counters.append(Index(k, count))
        self._scope(header)
        self.counters.pop()

    def _condition(self) -> str:
        draft = self.draft
        if self.counters and draft.chance(0.7):
            return f"{self.counters[-1].name} {draft.pick(['> 0', '% 2 == 0', '== 1'])}"
        tile = self._readable(by_element=True)
        return f"{self._first(tile)} > 10" if tile else "true"

    def _branch(self) -> None:
        self._scope(f"if ({self._condition()})")

    def _exit(self) -> None:
        if self.counters and not self.unwritable:
            self.draft.line(f"if ({self._condition()}) {self.draft.pick(['break', 'continue'])};")

    def _of_row(self, row: Row) -> Tile:
        draft, position = self.draft, self.draft.between(0, self.tiles - 1)
        if self.counters and draft.chance(0.85):
            k = draft.pick(self.counters[-2:] + self.counters[-1:])
            has_room = isinstance(k.bound, int) and k.bound < self.tiles
            following = f"{k.name} + 1" if has_room else f"({k.name} + 1) % {self.tiles}"
            position = draft.pick([*[k.name] * 4, following, f"{self.tiles - 1} - {k.name}"])
        at = [position if n == row.axis else 0 for n in range(len(self.shape))]
        text = f"{row.name}.subspan({listed(self.shape)}).at({listed(at)})"
        return Tile(text, row.name, row.has_dense_tiles)

    def _choose(
        self, buffers: list[Tile], rows: list[Row], excluded: list[str], by_element: bool
    ) -> Tile | None:
        buffers = [tile for tile in buffers if tile.root not in excluded]
        rows = [r for r in rows if r.name not in excluded and not (by_element and r.is_ragged)]
        if buffers and (not rows or self.draft.chance(0.7)):
            return self.draft.pick([*buffers, buffers[-1]])
        return self._of_row(self.draft.pick(rows)) if rows else None

    def _readable(self, by_element: bool = False) -> Tile | None:
        return self._choose(self.filled, self.rows, self.unreadable, by_element)

    def _writable(self, buffers: list[Tile], *others: str, by_element: bool = False) -> Tile | None:
        rows = [row for row in self.rows if row.is_writable]
        return self._choose(buffers, rows, [*self.unwritable, *others], by_element)

    def _written(self, tile: Tile) -> None:
        if tile in self.blank:
            self.blank.remove(tile)
            self.filled.append(tile)

    def _first(self, tile: Tile) -> str:
        return f"{tile.text}.at({listed([0] * len(self.shape))})"

    def _declare(self) -> None:
        draft, name, fill = self.draft, self.draft.name("t"), self.draft.pick(["", "", " {1}"])
        draft.line(f"{storage(draft)} {draft.element} [{listed(self.shape)}] {name}{fill};")
        (self.filled if fill else self.blank).append(Tile(name, name))

    def _load(self) -> None:
        draft, future = self.draft, self.draft.name("g")
        if not (source := self._choose([], self.rows, self.unreadable, False)):
            return
        buffer = self._choose(self.blank, [], self.unwritable, False) if draft.chance(0.4) else None
        destination, is_async = buffer.text if buffer else storage(draft), draft.chance(0.3)
        draft.line(f"{future} = dma.copy{'.async' * is_async} {source.text} => {destination};")
        if is_async:
            draft.line(f"wait {future};")
        if buffer:
            self._written(buffer)
        else:
            self.filled.append(Tile(f"{future}.data", future))

    def _transfer(self, buffers: list[Tile]) -> None:
        source = self._readable()
        if source and (destination := self._writable(buffers, source.root)):
            self.draft.line(f"dma.copy {source.text} => {destination.text};")
            self._written(destination)

    def _copy(self) -> None:
        self._transfer([*self.filled, *self.blank])

    def _store(self) -> None:
        self._transfer([])

    def _in_flight(self) -> None:
        draft, future, source = self.draft, self.draft.name("g"), self._readable()
        if source and (destination := self._writable(self.blank, source.root)):
            draft.line(f"{future} = dma.copy.async {source.text} => {destination.text};")
            self.unreadable.append(destination.root)
            self.unwritable += [source.root, destination.root]
            draft.pick([self._compute, self._copy, self._poke, self._load])()
            del self.unreadable[-1:], self.unwritable[-2:]
            draft.line(f"wait {future};")
            self._written(destination)

    def _compute(self) -> None:
        draft = self.draft
        target = self._writable([*self.filled, *self.blank], by_element=True)
        sources = [self._readable(by_element=True) for _ in range(draft.between(1, 2))]
        if not (target and all(sources)):
            return
        if target.is_dense and sources[0].is_dense and draft.chance(0.35):
            may_write = self._may_write(sources[0])
            call(draft, sources[0].text, target.text, may_write, target not in self.blank)
        else:
            header, names = loops_over(draft, self.shape)
            reads = [f"{tile.text}.at({listed(inside(draft, names))})" for tile in sources]
            assignment = "=" if target in self.blank else draft.pick(["=", "+="])
            element = f"{target.text}.at({listed(names)})"
            draft.line(f"{header} {element} {assignment} {expression(draft, reads)};")
        self._written(target)

    def _may_write(self, tile: Tile) -> bool:
        read_only = [row.name for row in self.rows if not row.is_writable]
        return tile.root not in (*read_only, *self.unwritable)

    def _poke(self) -> None:
        target = self._writable(self.filled, by_element=True)
        source = self._readable(by_element=True)
        if target and source:
            value = self.draft.pick([self._first(source), "5"])
            self.draft.line(f"{self._first(target)} {self.draft.pick(['=', '+='])} {value};")
