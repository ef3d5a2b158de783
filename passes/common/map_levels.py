from collections.abc import Iterable
from functools import cached_property

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.effects import Executor, accesses, executor
from choreo_dialect.levels import INNER_LEVELS, Level
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.parallel import level_at, levels_around
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import (
    ancestors,
    enclosing,
    erase,
    find,
    move_before,
    move_to_end,
    users,
    walk,
)

from ..analysis.accesses import accesses_by_root, accesses_of
from ..analysis.flow import Flow
from ..analysis.future_pools import Pool, declared_futures
from ..analysis.roles import Roles
from ..analysis.structure import Structure
from ..analysis.uniformity import Dependence, union
from ..base import FunctionPass
from .teams import dissolve


class MapLevels(FunctionPass):
    """State the level of each region, and what its instances share.

    A `shared` buffer that is not private gets `per`, as do events and the fragments of threads. A
    collective DMA or fill, or a product statement of threads, moves into a `choreo.once`, with the
    barriers of its party. Barriers that do nothing go.
    """

    name = "choreo-map-levels"
    runs_once = True

    def needs_for(self, function: ops.FuncOp) -> Iterable[str]:
        """The extent of a thread's own tile is the same for all, which only scalars show."""
        if self.is_due(function):
            yield "form-groups"
        shareable = (
            op for op in walk(function) if isinstance(op, ops.AllocOp) or _is_collective(op)
        )
        if self.is_due(function) and any(levels_around(op) & INNER_LEVELS for op in shareable):
            yield "lower-shapes"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        regions = find(function, ops.ParallelOp)
        for region in regions:
            region.level = region.at_level.word
        for barrier in find(function, ops.BarrierOp):
            if not levels_around(barrier) & INNER_LEVELS:
                erase(barrier)
        for team in find(function, ops.TeamOp):
            if not levels_around(team) & INNER_LEVELS:
                dissolve(team)
        if regions:
            _sink_futures(function)
            _Mapper(function, diagnostics).run()


def _is_collective(op: Operation) -> bool:
    """Whether threads may run `op` once between them. A fill goes with its buffer."""
    return executor(op) is not Executor.THREAD and not isinstance(op, ops.FillOp)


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


def _once_per(levels: int, differs: int) -> Level | None:
    """For how many of the instances of `levels` a thing is one, if it differs along `differs`."""
    innermost = Level.THREAD if levels & Level.THREAD else levels & Level.GROUP
    if not innermost or differs & innermost:
        return None
    return Level.GROUP if differs & levels & Level.GROUP else Level.BLOCK


class _Mapper:
    def __init__(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        self.structure = Structure(function)
        self.aliases = self.structure.aliases
        self.diagnostics = diagnostics
        self.builder = Builder(function)
        self.dependence = self._classify_buffers()
        self.loners = self._teams_of_one()

    def _classify_buffers(self) -> Dependence:
        """A private buffer makes more values depend on the thread, so repeat until none changes."""
        allocs = [op for op in self.structure.program if isinstance(op, ops.AllocOp)]
        shared = [
            op
            for op in allocs
            if op.result.type.data.storage == "shared" and levels_around(op) & INNER_LEVELS
        ]
        per: dict[SSAValue, Level | None] = {op.result: Level.BLOCK for op in shared}
        paired, indexed, sized = (dict.fromkeys(per, 0) for _ in range(3))
        by_root = accesses_by_root(self.structure.program, self.aliases) if shared else {}
        while True:
            dependence = Dependence(self.structure, per)
            private: dict[SSAValue, int] = {}
            for op in shared:
                buffer = op.result
                for access in by_root.get(buffer, ()):
                    if isinstance(access.op, ops.DmaOp) and access.op.patch:
                        continue
                    indexed[buffer] |= dependence.of([access.view, *(access.indices or ())])
                    if executor(access.op) is Executor.PARTY and _is_collective(access.op):
                        paired[buffer] |= dependence.of(a.view for a in accesses(access.op))
                sized[buffer] |= dependence.of(op.sizes)
                private[buffer] = (paired[buffer] & ~indexed[buffer]) | sized[buffer]
            for pool in self._pools():  # the buffers of one pool trade places
                owned = [c.destination for c in pool.copies if c.destination in private]
                private.update(dict.fromkeys(owned, union(private[buffer] for buffer in owned)))
            updated: dict[SSAValue, Level | None] = {
                op.result: _once_per(levels_around(op), private[op.result]) for op in shared
            }
            if updated == per:
                break
            per = updated
        for op in shared:
            op.per = level.word if (level := per[op.result]) else None
        return dependence

    @cached_property
    def _roles(self) -> Roles:
        return Roles(Flow(self.structure.function, self.structure))

    def _teams_of_one(self) -> set[ops.TeamOp]:
        """Nothing is collective in a team of one thread."""
        teams = [op for op in self.structure.program if isinstance(op, ops.TeamOp)]
        if not teams:
            return set()
        roles = self._roles
        return {
            team
            for team in teams
            if (first := team.block.first_op)
            and level_at(team) is Level.THREAD
            and roles.knows(first)
            and all(p.bit_count() == 1 for p in roles.parties(first, Level.BLOCK))
        }

    def _is_alone(self, op: Operation) -> bool:
        return not self.loners.isdisjoint(ancestors(op))

    def _pools(self) -> list[Pool]:
        return list(dict.fromkeys(self.aliases.pools.values()))

    def _collective_level(self, op: Operation, views: list[SSAValue]) -> Level | None:
        dependence = self.dependence
        differs = dependence.of(op.operands) | dependence.control.get(op, 0)
        differs |= union(dependence.owners(r) for view in views for r in self.aliases.roots(view))
        return None if self._is_alone(op) else _once_per(levels_around(op), differs)

    def _for_each_group(self, op: Operation) -> None:
        if level_at(op) is not Level.THREAD:
            return
        dependence = self.dependence
        roots = (r for access in accesses_of(walk(op)) for r in self.aliases.roots(access.view))
        owners = union(dependence.owners(r) for r in roots if not self.structure.is_inside(r, op))
        if (
            dependence.of(op.captured if isinstance(op, ops.ApplyOp) else op.operands)
            & Level.THREAD
        ):
            why = "its operands depend on the thread"
        elif owners & Level.THREAD:
            why = "each thread has its own buffer"
        elif self._splits_a_group(op):
            why = "it depends on the thread whether it runs"
        else:
            self._once(op, Level.GROUP, before=True, after=True)
            return
        message = f"a group runs this statement together, but {why}"
        self.diagnostics.error(location_of(op), "misplaced", message)
        self._once(op, Level.GROUP, before=False, after=False)  # or its threads would seem to race

    def _splits_a_group(self, op: Operation) -> bool:
        dependence = self.dependence
        if dependence.control.get(op, 0) & Level.THREAD:
            return True
        if not dependence.selection(op) & Level.THREAD:
            return False
        roles = self._roles
        if not (roles.knows(op) and roles.has_fixed_parties(op, Level.GROUP, dependence)):
            return True
        return any(p.bit_count() < roles.nest(op).width for p in roles.parties(op, Level.GROUP))

    def _declare_event(self, op: ops.EventOp) -> None:
        op.per = Level.BLOCK.word
        if any(isinstance(parent, ops.LOOPS) for parent in ancestors(op)):
            self._barrier(self.builder.before(op), Level.BLOCK)
        self._barrier(self.builder.after(op), Level.BLOCK)

    def run(self) -> None:
        waits: list[tuple[Operation, SSAValue]] = []
        collective: dict[Pool, list[ops.OnceOp]] = {}
        for op in self.structure.program:
            if isinstance(op.parent_op(), ops.OnceOp):
                continue
            if executor(op) is Executor.GROUP:
                self._for_each_group(op)
            elif isinstance(op, ops.FragmentOp) and level_at(op) is Level.THREAD:
                op.per = Level.GROUP.word
            elif isinstance(op, ops.EventOp) and levels_around(op) & INNER_LEVELS and not op.per:
                self._declare_event(op)
            elif _is_collective(op):
                starts = op if isinstance(op, ops.AsyncOp) else None
                future = starts.future if starts and starts.asynchronous else None
                if per := self._collective_level(op, [access.view for access in accesses(op)]):
                    once = self._once(op, per, before=True, after=not future)
                    if future:
                        collective.setdefault(self.aliases.pools[future], []).append(once)
                elif starts:
                    waits += [(op, earlier) for earlier in starts.awaited]
            elif isinstance(op, ops.FillOp):
                if isinstance(alloc := op.view.owner, ops.AllocOp) and (per := alloc.shared_per):
                    repeats = any(isinstance(parent, ops.LOOPS) for parent in ancestors(op))
                    self._once(op, per, before=repeats, after=True)
            elif isinstance(op, ops.BarrierOp):
                op.per = self._barrier_level(op, Level.named(op.per)).word
            elif isinstance(op, ops.RotateOp):
                self._rotation(op)
            elif isinstance(op, ops.WaitLikeOp):
                waits.append((op, op.future))
        self._end_collectives(waits, collective)

    def _end_collectives(
        self, waits: list[tuple[Operation, SSAValue]], copies: dict[Pool, list[ops.OnceOp]]
    ) -> None:
        """A barrier goes with each wait or `after`, or with the copy if threads wait apart."""
        levels = {
            pool: min(Level.named(once.per) for once in found) for pool, found in copies.items()
        }
        for op, future in waits:
            pools = [self.aliases.pools[named] for named in declared_futures(future)]
            if not (pools := [pool for pool in pools if pool in levels]):
                continue
            differs = self.dependence.control.get(op, 0) | self.dependence.of([future])
            issuers = {enclosing(c, ops.TeamOp) for pool in pools for c in pool.copies}
            if _once_per(levels_around(op), differs) and issuers == {enclosing(op, ops.TeamOp)}:
                place = (
                    self.builder.after if isinstance(op, ops.WaitLikeOp) else self.builder.before
                )
                self._barrier(
                    place(op), self._barrier_level(op, min(map(levels.__getitem__, pools)))
                )
            elif levels_around(op) & INNER_LEVELS:
                for once in (once for pool in pools for once in copies.pop(pool, ())):
                    self._barrier(self.builder.after(once), Level.named(once.per))

    def _barrier_level(self, op: Operation, per: Level) -> Level:
        """Threads that only some groups run can still wait for the others of their group."""
        differs = self.dependence.control.get(op, 0)
        if isinstance(op, ops.BarrierOp) and not op.is_for_team:
            differs |= self.dependence.selection(op)
        differs &= Level.GROUP
        return Level.GROUP if differs and levels_around(op) & INNER_LEVELS == INNER_LEVELS else per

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

    def _once(self, op: Operation, per: Level, *, before: bool, after: bool) -> ops.OnceOp:
        builder = self.builder.before(op)
        if before:
            self._barrier(builder, per)
        once = builder.add(ops.OnceOp, bodies=[()], per=per.word)
        if after:
            self._barrier(builder, per)
        move_to_end(op, once.block)
        return once

    @staticmethod
    def _barrier(builder: Builder, per: Level) -> None:
        builder.add(ops.BarrierOp, per=per.word, implied=UNIT)
