"""Whole kernels as people write them: tiles of tiles, staged on the way down and back up."""

from dataclasses import dataclass, field, replace

from .callees import call
from .computations import expression, inside
from .draft import Draft, Index, listed, times


@dataclass(frozen=True)
class Operand:
    """A buffer, and the indices that have cut it along each axis since it was last staged."""

    buffer: str
    follows: dict[str, int]
    """For each index that cuts it, the axis."""
    cuts: list[str] = field(default_factory=list)
    is_staged: bool = False
    is_private: bool = False
    is_filled: bool = True

    @property
    def is_dense(self) -> bool:
        return self.is_staged and not self.cuts

    def view(self, rank: int, spelled: dict[str, str]) -> str:
        axes = [[spelled.get(i, i) for i in self.cuts if self.follows[i] == a] for a in range(rank)]
        chunks = listed([" # ".join(names) or "_" for names in axes])
        return f"{self.buffer}.chunkat({chunks})" if self.cuts else self.buffer


def hierarchy(draft: Draft) -> None:
    _Hierarchy(draft).write()


class _Hierarchy:
    def __init__(self, draft: Draft) -> None:
        self.draft, self.rank = draft, draft.pick([1, 2, 2])
        kinds = [draft.chance(0.45) for _ in range(draft.between(2, 4))]
        kinds[-1] &= kinds != [True] * 4
        self.levels = [
            Index(draft.name("p" if parallel else "i"), draft.pick([2, 2, 2, 1, 3]), parallel)
            for parallel in kinds
        ]
        self.tile = [draft.between(1, 2) for _ in range(self.rank)]
        if len(kinds) < 4 and draft.chance(0.25):  # an element or two for each of many instances
            self.levels[-1] = self.levels[-1]._replace(bound=draft.pick([8, 9, 16]))
            self.tile = [1] * (self.rank - 1) + [draft.pick([1, 1, 2])]
        else:
            self.tile[-1] = draft.pick([self.tile[-1], 3, {2: 32, 3: 8, 4: 2}[len(kinds)]])
        self.regions = [index for index in self.levels if index.is_parallel]
        self.twins: dict[str, str] = {}
        """Other names for loop variables, which `where` binds, and which the output uses."""
        self.opened: list[Index] = []

    def _operand(self, is_output: bool) -> Operand:
        draft, shape, follows = self.draft, list(self.tile), {}
        for index in self.levels:
            if (is_output and index.is_parallel) or draft.chance(0.75):
                axis = follows[index.name] = draft.between(0, self.rank - 1)
                shape[axis] = times(shape[axis], index.bound)
        return Operand(draft.parameter(shape, hidden=draft.is_symbolic), follows)

    def write(self) -> None:
        inputs = [self._operand(False) for _ in range(self.draft.between(1, 2))]
        self._level(self.levels, inputs, self._operand(True))

    def _header(self, index: Index) -> str:
        draft = self.draft
        if not index.is_parallel:
            if draft.chance(0.15):
                twin = self.twins[index.name] = draft.name("j")
                ranges = f"{index.name} in [{index.bound}], {twin} in [{index.bound}]"
                return f"with {ranges} where {index.name} <-> {twin} foreach {index.name}"
            return f"foreach {index.name} in [{index.bound}]"
        if index in self.opened:
            return ""
        together = [index]
        # Threads that start early make the copies before their own cut collective.
        if len(self.regions) == 2 and index == self.regions[0] and draft.chance(0.6):
            together = self.regions
        self.opened += together
        return "parallel " + listed([f"{i.name} by {i.bound}" for i in together])

    def _level(self, levels: list[Index], inputs: list[Operand], output: Operand) -> None:
        if not levels:
            return self._compute(inputs, output)
        draft, (index, *rest) = self.draft, levels

        def cut(operand: Operand) -> Operand:
            return replace(
                operand, cuts=operand.cuts + [index.name] * (index.name in operand.follows)
            )

        share = 0.4 if rest else 0.8
        header = self._header(index)
        with draft.body(header, when=bool(header)):
            inputs, output = list(map(cut, inputs)), cut(output)
            inputs = [self._load(i, self._storage(i)) if draft.chance(share) else i for i in inputs]
            if not draft.chance(share):
                return self._level(rest, inputs, output)
            view, staged = output.view(self.rank, self.twins), self._stage_output(output, rest)
            self._level(rest, inputs, staged)
            future = draft.name("g")
            store = f"{staged.buffer} => {view};"
            draft.line(
                draft.pick(
                    [f"dma.copy {store}", f"{future} = dma.copy.async {store} wait {future};"]
                )
            )
        return None

    @property
    def _is_below_block(self) -> bool:
        return len(self.opened) > (len(self.regions) > 1)

    def _is_cut_for_instance(self, operand: Operand) -> bool:
        return self._is_below_block and self.opened[-1].name in operand.cuts

    def _storage(self, operand: Operand) -> str:
        collective = len(self.regions) < 3 and not operand.is_private
        may_share = not self._is_below_block or self._is_cut_for_instance(operand) or collective
        return self.draft.pick(["local", "shared"]) if may_share else "local"

    def _staged(self, operand: Operand, buffer: str, storage: str) -> Operand:
        own = self._is_cut_for_instance(operand) or (self._is_below_block and storage == "local")
        return Operand(buffer, operand.follows, is_staged=True, is_private=own)

    def _load(self, operand: Operand, storage: str) -> Operand:
        future, is_async = self.draft.name("g"), self.draft.chance(0.3)
        copy = (
            f"{future} = dma.copy{'.async' * is_async} {operand.view(self.rank, {})} => {storage};"
        )
        self.draft.line(copy + f" wait {future};" * is_async)
        return self._staged(operand, f"{future}.data", storage)

    def _stage_output(self, output: Operand, rest: list[Index]) -> Operand:
        draft, name = self.draft, self.draft.name("t")
        for_all_threads = self.opened and self.opened[-1] in rest
        storage = "shared" if for_all_threads else self._storage(output)
        if output.is_filled and draft.chance(0.25):
            return self._load(output, storage)
        fill = draft.pick(["", " {0}", " {2}"])
        draft.line(f"{storage} {draft.element} [{output.view(self.rank, {})}.span] {name}{fill};")
        return replace(self._staged(output, name, storage), is_filled=bool(fill))

    def _compute(self, inputs: list[Operand], output: Operand) -> None:
        draft, target = self.draft, output.view(self.rank, self.twins)
        views = [operand.view(self.rank, {}) for operand in inputs]
        if inputs[0].is_dense and output.is_dense and draft.chance(0.5):
            # A group's own tile is shared by the threads of a third level.
            may_write = (inputs[0].is_private and len(self.regions) < 3) or not self.regions
            return call(draft, views[0], target, may_write, output.is_filled)
        if draft.chance(0.1):
            return draft.line(f"dma.copy {views[0]} => {target};")
        names = [draft.name("e") for _ in self.tile]
        reads = [f"{view}.at({listed(inside(draft, names))})" for view in views]
        reads = [" * ".join(reads)] if draft.chance(0.3) else reads
        assignment = draft.pick(["=", "+="]) if output.is_filled else "="
        statement = f"{target}.at({listed(names)}) {assignment} {expression(draft, reads)};"
        return draft.line(f"foreach {{{listed(names)}}} in [{target}.span] {statement}")
