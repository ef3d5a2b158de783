from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import word
from choreo_dialect.builder import UNIT, Builder
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.ops.parallel import implied_level
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import (
    ancestors,
    enclosing,
    erase,
    find,
    move_before,
    move_to_end,
    users,
)

from .analysis.dependence import BIT, Dependence, levels_around, union
from .analysis.effects import accesses_by_root
from .analysis.futures import Pool, declared_futures
from .analysis.structure import Structure
from .base import FunctionPass
from .lower_shapes import lower_shapes

_INNER = BIT["group"] | BIT["thread"]


class MapLevels(FunctionPass):
    """State the level of each region, and what its instances share.

    A `shared` buffer that is not private gets `per`. A collective DMA or fill moves into a
    `choreo.once`, with its barriers. Barriers that do nothing go.
    """

    name = "choreo-map-levels"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        map_levels(function, diagnostics)


def map_levels(function: ops.FuncOp, diagnostics: Diagnostics) -> None:
    if MAPPED in function.attributes:
        return
    function.attributes[MAPPED] = UNIT
    regions = find(function, ops.ParallelOp)
    outer = {enclosing(region, ops.ParallelOp) for region in regions}
    for region in regions:
        has_outer = enclosing(region, ops.ParallelOp) is not None
        region.level = region.level or word(implied_level(has_outer, region in outer))
    for barrier in find(function, ops.BarrierOp):
        if not levels_around(barrier) & _INNER:
            erase(barrier)
    if regions:
        _sink_futures(function)
        if any(levels_around(op) & _INNER for op in find(function, (ops.DmaOp, ops.AllocOp))):
            lower_shapes(function)  # the extent of a thread's own tile is the same for all
        _Mapper(function, diagnostics).run()


MAPPED = "choreo.levels_mapped"


def _sink_futures(function: ops.FuncOp) -> None:
    """A future that only one region uses is a future for each of its instances."""
    for future in find(function, ops.FutureOp):
        chains = [_regions_below(future, user) for user in users(future.result)]
        common = [level[0] for level in zip(*chains, strict=False) if len(set(level)) == 1]
        if common and (first := common[-1].block.first_op):
            move_before(future, first)


def _regions_below(declaration: Operation, user: Operation) -> list[ops.ParallelOp]:
    """The regions from the declaration's block down to `user`, as far as the first loop."""
    path: list[ops.ParallelOp] = []
    for parent in ancestors(user):
        if parent is declaration.parent_op():
            break
        if isinstance(parent, ops.LOOPS):
            path = []
        elif isinstance(parent, ops.ParallelOp):
            path.insert(0, parent)
    return path


def _once_per(levels: int, differs: int) -> str | None:
    """For how many of the instances of `levels` a thing is one, if it differs along `differs`."""
    innermost = BIT["thread"] if levels & BIT["thread"] else levels & BIT["group"]
    if not innermost or differs & innermost:
        return None
    return "group" if differs & levels & BIT["group"] else "block"


class _Mapper:
    def __init__(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        self.structure = Structure(function)
        self.aliases = self.structure.aliases
        self.diagnostics = diagnostics
        self.builder = Builder(function)
        self.dependence = self._classify_buffers()

    def _classify_buffers(self) -> Dependence:
        """A private buffer makes more values depend on the thread, so repeat until none changes."""
        allocs = [op for op in self.structure.program if isinstance(op, ops.AllocOp)]
        shared = [
            op
            for op in allocs
            if op.result.type.data.storage == "shared" and levels_around(op) & _INNER
        ]
        per: dict[SSAValue, str | None] = {op.result: "block" for op in shared}
        paired, indexed, sized = (dict.fromkeys(per, 0) for _ in range(3))
        accesses = accesses_by_root(self.structure.program, self.aliases) if shared else {}
        while True:
            dependence = Dependence(self.structure, per)
            private: dict[SSAValue, int] = {}
            for op in shared:
                buffer = op.result
                for access in accesses.get(buffer, ()):
                    indexed[buffer] |= dependence.of([access.view, *(access.indices or ())])
                    if isinstance(dma := access.op, ops.DmaOp):
                        paired[buffer] |= dependence.of([dma.source, dma.destination])
                sized[buffer] |= dependence.of(op.sizes)
                private[buffer] = (paired[buffer] & ~indexed[buffer]) | sized[buffer]
            for pool in self._pools():  # the buffers of one pool trade places
                owned = [c.destination for c in pool.copies if c.destination in private]
                private.update(dict.fromkeys(owned, union(private[buffer] for buffer in owned)))
            updated: dict[SSAValue, str | None] = {
                op.result: _once_per(levels_around(op), private[op.result]) for op in shared
            }
            if updated == per:
                break
            per = updated
        for op in shared:
            op.per = word(level) if (level := per[op.result]) else None
        return dependence

    def _pools(self) -> list[Pool]:
        return list(dict.fromkeys(self.aliases.pools.values()))

    def _collective_level(self, op: Operation, views: list[SSAValue]) -> str | None:
        dependence = self.dependence
        differs = dependence.of(op.operands) | dependence.control.get(op, 0)
        differs |= union(dependence.owners(r) for view in views for r in self.aliases.roots(view))
        return _once_per(levels_around(op), differs)

    def run(self) -> None:
        waits: list[tuple[Operation, SSAValue]] = []
        collective: dict[Pool, list[ops.OnceOp]] = {}
        for op in self.structure.program:
            if isinstance(op, ops.DmaOp):
                if per := self._collective_level(op, [op.source, op.destination]):
                    once = self._once(op, per, before=True, after=not op.asynchronous)
                    if op.asynchronous and op.future:
                        collective.setdefault(self.aliases.pools[op.future], []).append(once)
                else:
                    waits += [(op, future) for future in op.after]
            elif isinstance(op, ops.FillOp):
                if isinstance(alloc := op.view.owner, ops.AllocOp) and alloc.per:
                    repeats = any(isinstance(parent, ops.LOOPS) for parent in ancestors(op))
                    self._once(op, alloc.per.data, before=repeats, after=True)
            elif isinstance(op, ops.BarrierOp):
                op.per = word(self._barrier_level(op, op.per.data))
            elif isinstance(op, ops.RotateOp):
                self._rotation(op)
            elif isinstance(op, ops.WaitOp):
                waits.append((op, op.future))
        self._end_collectives(waits, collective)

    def _end_collectives(
        self, waits: list[tuple[Operation, SSAValue]], copies: dict[Pool, list[ops.OnceOp]]
    ) -> None:
        """A barrier goes with each wait or `after`, or with the copy if threads wait apart."""
        levels = {pool: min(once.per.data for once in found) for pool, found in copies.items()}
        for op, future in waits:
            pools = [self.aliases.pools[named] for named in declared_futures(future)]
            if not (pools := [pool for pool in pools if pool in levels]):
                continue
            differs = self.dependence.control.get(op, 0) | self.dependence.of([future])
            if _once_per(levels_around(op), differs):
                place = self.builder.after if isinstance(op, ops.WaitOp) else self.builder.before
                self._barrier(
                    place(op), self._barrier_level(op, min(map(levels.__getitem__, pools)))
                )
            elif levels_around(op) & _INNER:
                for once in (once for pool in pools for once in copies.pop(pool, ())):
                    self._barrier(self.builder.after(once), once.per.data)

    def _barrier_level(self, op: Operation, per: str) -> str:
        """Threads that only some groups run can still wait for the others of their group."""
        differs = self.dependence.control.get(op, 0) & BIT["group"]
        return "group" if differs and levels_around(op) & _INNER == _INNER else per

    def _rotation(self, op: ops.RotateOp) -> None:
        first, *others = (future.owner for future in op.futures)
        for other in others:
            assert isinstance(first, Operation) and isinstance(other, Operation)
            if enclosing(first, ops.ParallelOp) is not enclosing(other, ops.ParallelOp):
                notes = [Note(location_of(f), "one is declared here") for f in (first, other)]
                message = (
                    "futures that are declared in different parallel regions cannot be exchanged"
                )
                self.diagnostics.error(location_of(op), "misplaced", message, notes)
        if per := self._collective_level(op, list(op.futures)):
            self._once(op, per, before=True, after=True)

    def _once(self, op: Operation, per: str, *, before: bool, after: bool) -> ops.OnceOp:
        builder = self.builder.before(op)
        if before:
            self._barrier(builder, per)
        once = builder.add(ops.OnceOp, bodies=[()], per=word(per))
        if after:
            self._barrier(builder, per)
        move_to_end(op, once.block)
        return once

    @staticmethod
    def _barrier(builder: Builder, per: str) -> None:
        builder.add(ops.BarrierOp, per=word(per), implied=UNIT)
