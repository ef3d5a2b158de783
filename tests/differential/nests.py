"""Loop nests with affine accesses, long enough to be interchanged, fused and vectorized.

Nothing here avoids a dependence: the optimiser has to find those that there are.
"""

from typing import NamedTuple

from .computations import expression
from .draft import Draft, Shape, Size, grouped, listed, plus, times
from .places import place
from .transfers import named, storage, store


class Loop(NamedTuple):
    name: str
    extent: Size


class Array(NamedTuple):
    """Each dimension follows a loop, with `slack` more elements. A flat one has them in a row."""

    text: str
    loops: list[Loop]
    scale: int
    slack: int
    is_flat: bool = False

    @property
    def extents(self) -> Shape:
        extents = [loop.extent for loop in self.loops]
        return [*extents[:-1], plus(times(extents[-1], self.scale), self.slack)]

    @property
    def shape(self) -> Shape:
        return [times(*self.extents)] if self.is_flat else self.extents


def nest(draft: Draft) -> None:
    _Nest(draft).write()


class _Nest:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.loops = draft, self._loops(draft)
        self.copied_out: list[Array] = []
        self.inputs = [self._array(written=False) for _ in range(draft.between(1, 2))]
        self.outputs = [self._array(written=True) for _ in range(draft.pick([1, 1, 1, 2]))]

    @staticmethod
    def _loops(draft: Draft) -> list[Loop]:
        """One long loop and some short ones. The longest fill a strip of vector lanes."""
        strip = 256 * 8 // int(draft.element.lstrip("bfsu"))
        if strip <= 64 and not draft.indices and draft.chance(0.2):
            extents = [draft.size(strip - 1, strip + 3), *[2] * draft.between(0, 1)]
        elif not draft.indices and draft.chance(0.06):
            extents = [draft.size(128, 170)]  # enough for whole cache lines to be streamed
        else:
            extents = [draft.size(8, 9) if draft.chance(0.7) else draft.size(16, 19)]
            extents += [draft.size(2, 3) for _ in range(draft.pick([0, 1, 1, 1]))]
            if len(extents) == 2 and not draft.indices and draft.chance(0.3):
                extents = [draft.size(8, 9), draft.size(4, 5), 2]
        return [Loop(draft.name("e"), extent) for extent in draft.shuffled(extents)]

    def _array(self, written: bool) -> Array:
        draft = self.draft
        loops = [loop for loop in self.loops if draft.chance(0.75)] or [draft.pick(self.loops)]
        loops = draft.shuffled(loops) if draft.chance(0.4) else loops
        scale, slack = 1 + draft.chance(0.1), draft.pick([0, 0, 0, 1, 2])
        array = Array("", loops, scale, slack, len(loops) == 2 and draft.chance(0.15))
        if draft.indices or draft.chance(0.2):
            text = named(draft, place(draft, array.shape, own=written))
        else:
            text = draft.parameter(array.shape)
        if draft.chance(0.15):
            future = draft.name("g")
            draft.line(f"{future} = dma.copy {text} => {storage(draft)};")
            text = f"{future}.data"
            self.copied_out += [array._replace(text=text)] * written
        return array._replace(text=text)

    def write(self) -> None:
        self._level([], [])
        for array in self.copied_out:
            store(self.draft, array.text, array.shape)

    def _element(self, array: Array, running: list[Loop]) -> str:
        draft, indices = self.draft, []
        for loop in array.loops:
            name = loop.name
            if loop not in running:
                indices.append("0")
            elif draft.chance(0.06):
                indices.append(draft.pick([f"(#{name} - 1 - {name})", "0", f"({name} / 2)"]))
            else:
                indices.append(name)
        indices[-1] = plus(times(indices[-1], array.scale), draft.between(0, array.slack))
        if array.is_flat:
            indices = [f"{indices[0]} * {grouped(array.extents[1])} + {indices[1]}"]
        return f"{array.text}.at({listed(indices)})"

    def _value(self, running: list[Loop], scalars: list[str]) -> str:
        draft = self.draft
        reads = [self._element(array, running) for array in self.inputs]
        reads = [" * ".join(reads)] if draft.chance(0.4) else reads
        if draft.chance(0.25):
            reads.append(self._element(draft.pick(self.outputs), running))
        if scalars and draft.chance(0.25):
            reads.append(draft.pick(scalars))
        if running and draft.chance(0.1):
            reads.append(draft.pick(running).name)
        return expression(draft, draft.shuffled(reads))

    def _update(self, target: str, value: str) -> None:
        forms = [
            "{0} = {1};",
            "{0} += {1};",
            "{0} += {1};",
            "{0} -= {1};",
            "{0} = __max({0}, {1});",
        ]
        self.draft.line(self.draft.pick([*forms, "{0} = __min({1}, {0});"]).format(target, value))

    def _guard(self, running: list[Loop]) -> str:
        draft, loop, other = self.draft, running[-1], self.draft.pick(running)
        limit = draft.size(0, 9)
        tests = [
            *(f"{loop.name} {relation} {limit}" for relation in ("<", ">=", "<=", ">", "!=")),
            f"{other.name} # {loop.name} < {plus(limit, 7)}",
            f"{loop.name} * 2 - {other.name} + 1 < {limit}",
            f"{limit} - {loop.name} * 3 > {other.name} - 9",
            f"{loop.name} + {other.name} >= 2 && {loop.name} < #{loop.name} - 1",
            f"{self._element(self.inputs[0], running)} > 10",
        ]
        return draft.pick(tests)

    def _level(self, running: list[Loop], scalars: list[str]) -> None:
        draft = self.draft
        if len(running) == len(self.loops):
            return self._innermost(running, scalars)
        loop, total = self.loops[len(running)], ""
        if draft.chance(0.35 if len(running) == len(self.loops) - 1 else 0.12):
            total = draft.name("a")
            start = self._value(running, scalars) if draft.chance(0.2) else draft.between(0, 3)
            draft.line(f"{draft.element} {total} = {start};")
        elif running and draft.chance(0.1):
            self._update(self._element(self.outputs[0], running), self._value(running, scalars))
        header = f"foreach {loop.name} in [{loop.extent}]"
        if draft.chance(0.12):
            limits = draft.pick(["1:", ":-1", "::2", "1:-1:3"])
            header = f"with {loop.name} in [{loop.extent}] foreach {loop.name}({limits})"
        with draft.body(header):
            self._level([*running, loop], [*scalars, total] if total else scalars)
        if total:
            self._update(self._element(self.outputs[-1], running), total)
        return None

    def _innermost(self, running: list[Loop], scalars: list[str]) -> None:
        draft = self.draft
        if draft.chance(0.05):
            draft.line(f"if ({self._guard(running)}) {draft.pick(['continue', 'break'])};")
        targets = [*scalars]
        if not scalars or draft.chance(0.2):
            targets += [self._element(array, running) for array in self.outputs]
        with draft.body(f"if ({self._guard(running)})", when=draft.chance(0.25)):
            for target in draft.shuffled(targets):
                self._update(target, self._value(running, scalars))
