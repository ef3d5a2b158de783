"""Chains of views, built backwards: from the shape that is wanted to a parameter that holds it."""

from math import prod
from typing import NamedTuple

from .draft import Draft, Index, Shape, Size, grouped, listed, plus, times


class Step(NamedTuple):
    text: str
    parent: Shape


def place(
    draft: Draft,
    shape: Shape,
    *,
    own: bool = False,
    by_dma: bool = False,
    is_cut: bool = False,
    indices: list[Index] | None = None,
) -> str:
    """A view of a new parameter. An `own` view has elements that no other instance's has.

    If only a DMA touches it, it may be ragged, or a reshape that strides cannot express.
    `is_cut` says that tiles of stated sizes will be taken from it.
    """
    if indices is None:
        indices = [i for i in draft.indices if (own and i.is_parallel) or draft.chance(0.8)]
    chain = _Chain(draft, own, by_dma)
    chain.states_sizes = is_cut and draft.is_symbolic
    return chain.build(list(shape), indices)


def _is_constant(shape: Shape) -> bool:
    return all(isinstance(size, int) for size in shape)


class _Chain:
    def __init__(self, draft: Draft, own: bool, by_dma: bool) -> None:
        self.draft, self.own, self.by_dma = draft, own, by_dma
        self.text = ""
        self.must_be_whole = not by_dma
        self.states_sizes = False
        """Whether a later step states its sizes. If this one then took them from an unknown
        extent, some arguments would make the instances' views meet."""
        self.is_sure = not draft.is_symbolic or draft.chance(0.3)

    def build(self, shape: Shape, indices: list[Index]) -> str:
        draft, pending = self.draft, self.draft.shuffled(indices)
        steps = draft.between(0, 1 if draft.is_small else 2)
        while pending or steps > 0:
            steps -= 1
            if not pending and draft.chance(0.25):
                shape = self._add(self._new_frame(shape))
                break
            if draft.chance(0.2) and (step := self._reshape(shape)):
                shape = self._add(step)
            count = draft.between(1, min(len(shape), len(pending))) if pending else 0
            taken, pending = pending[:count], pending[count:]
            chosen = draft.shuffled([*taken, *[None] * (len(shape) - count)])
            shape = self._add(self._tile(shape, chosen, is_first=not pending and steps <= 0))
        return draft.parameter(shape, hidden=not self.is_sure) + self.text

    def _add(self, step: Step) -> Shape:
        self.text = step.text + self.text
        return step.parent

    def _tile(self, shape: Shape, indices: list[Index | None], is_first: bool) -> Step:
        forms = [self._subspan, self._subspan, self._window]
        if not (self.own and self.states_sizes):
            forms += [self._chunkat, self._chunkat, self._chunk]
            forms += [self._modspan] if _is_constant(shape) and not any(indices) else []
        return self.draft.pick(forms)(shape, indices, is_first)

    def _position(self, index: Index | None, may_leave: bool) -> tuple[str, Size]:
        """A tile's number, and how many tiles there are."""
        draft = self.draft
        if index is None:
            count = draft.pick([1, 1, 2])
            return str(draft.between(0, count - 1)), count
        if may_leave and not self.own and draft.seeds("out-of-bounds", 0.15):
            return f"({index.name} - 1)", index.bound
        if draft.chance(0.15):
            return f"(#{index.name} - 1 - {index.name})", index.bound
        return index.name, index.bound

    def _chunkat(self, shape: Shape, indices: list[Index | None], is_first: bool) -> Step:
        parent = [times(d, i.bound) if i else d for d, i in zip(shape, indices, strict=True)]
        return Step(f".chunkat({listed([i.name if i else '_' for i in indices])})", parent)

    def _chunk(self, shape: Shape, indices: list[Index | None], is_first: bool) -> Step:
        at, counts = zip(*(self._position(index, is_first) for index in indices), strict=True)
        rests = [int(isinstance(n, int) and n > 1 and self.draft.chance(0.2)) for n in counts]
        parent = list(map(plus, map(times, shape, counts), rests))
        return Step(f".chunk({listed(counts)}).at({listed(at)})", parent)

    def _subspan(self, shape: Shape, indices: list[Index | None], is_first: bool) -> Step:
        draft, self.states_sizes = self.draft, True
        at, counts = zip(*(self._position(index, is_first) for index in indices), strict=True)
        steps, text = shape, f".subspan({listed(shape)})"
        if draft.chance(0.3):
            steps = [
                plus(d, draft.between(0, 1)) if self.own else draft.between(1, 3) for d in shape
            ]
            text += f".step({listed(steps)})"
        parent = [
            plus(times(t, plus(n, -1)), d) for t, n, d in zip(steps, counts, shape, strict=True)
        ]
        axis = draft.between(0, len(shape) - 1)
        ragged = is_first and not self.must_be_whole and self.text.count(".") == 0
        if ragged and isinstance(size := shape[axis], int) and size > 1 and draft.chance(0.6):
            parent[axis] = plus(parent[axis], -draft.between(1, size - 1))
        return Step(f"{text}.at({listed(at)})", parent)

    def _window(self, shape: Shape, indices: list[Index | None], is_first: bool) -> Step:
        draft, self.states_sizes = self.draft, True
        origin, parent = [], []
        for size, index in zip(shape, indices, strict=True):
            before = draft.pick([0, 0, 1])
            step = size if self.own else draft.pick([size, 1])
            origin.append(plus(f"{index.name} * {grouped(step)}", before) if index else before)
            reach = times(step, plus(index.bound, -1)) if index else 0
            parent.append(plus(plus(reach, size), before + draft.pick([0, 0, 1])))
        if is_first and not self.text and draft.seeds("out-of-bounds", 0.1):
            origin[0] = plus(origin[0], parent[0])
        return Step(f".view({listed(shape)}).from({listed(origin)})", parent)

    def _modspan(self, shape: Shape, indices: list[Index | None], is_first: bool) -> Step:
        tiles = [self.draft.pick([plus(size, 1), "_"]) for size in shape]
        parent = [d if t == "_" else plus(t, d) for d, t in zip(shape, tiles, strict=True)]
        return Step(f".modspan({listed(tiles)})", parent)

    def _reshape(self, shape: Shape) -> Step | None:
        """A step that keeps the elements, whatever the strides of its parent."""
        draft, axis = self.draft, self.draft.between(0, len(shape) - 1)
        if self.by_dma and not self.text and _is_constant(shape) and draft.chance(0.6):
            parent = self._factors(shape)
        elif len(shape) > 1 and draft.chance(0.4):
            axis = min(axis, len(shape) - 2)
            parent = [*shape[:axis], times(shape[axis], shape[axis + 1]), *shape[axis + 2 :]]
        elif len(shape) < 3:
            parent = [*shape[:axis], 1, *shape[axis:]]
            if not draft.is_symbolic and 1 not in shape:
                return Step(".sqz()", parent)
        else:
            return None
        self.must_be_whole = self.states_sizes = True
        return Step(f".span_as({listed(shape)})", parent)

    def _factors(self, shape: Shape) -> Shape:
        count = prod(shape)
        first = self.draft.pick([n for n in range(1, count + 1) if count % n == 0])
        return self.draft.pick([[count], [first, count // first]])

    def _new_frame(self, shape: Shape) -> Step:
        """A step that needs a contiguous parent."""
        draft = self.draft
        if _is_constant(shape) and draft.chance(0.5):
            parent = self._factors(shape)
            if draft.seeds("shape-mismatch", 0.2):
                parent[0] = plus(parent[0], 1)
            return Step(f".span_as({listed(shape)})", parent)
        strides: Shape = [0] * len(shape)
        reach: Size = 1
        for axis in draft.shuffled(range(len(shape))):
            strides[axis] = plus(reach, draft.pick([0, 0, 1])) if self.own else draft.between(0, 3)
            reach = plus(reach, times(strides[axis], plus(shape[axis], -1)))
        start = draft.between(0, 1)
        origin = [start, *[0] * (len(shape) - 1)]
        count = plus(reach, times(start, strides[0]))
        if isinstance(count, int) and count > 1 and draft.seeds("out-of-bounds", 0.2):
            count -= 1
        return Step(f".view({listed(shape)} : {listed(strides)}).from({listed(origin)})", [count])
