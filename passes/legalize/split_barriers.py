from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import reduce

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import shared_per
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import (
    ancestor_in,
    ancestors,
    blocks,
    enclosing,
    erase,
    find,
    move_before,
    move_to_end,
    walk,
)
from choreo_dialect.types import BOOL, INDEX, INT

from ..analysis.structure import Structure
from ..analysis.uniformity import VOLATILE, Dependence
from ..base import FunctionPass
from ..common.map_levels import MapLevels
from ..common.teams import dissolve
from .phases import Phases

# An instance that takes an exit waits at the exit's target, which its state encodes: 2d for a
# `break` from the loop at depth d, and 2d + 1 for a `continue`. A `yield` is a `break` at depth 0.
_RUNNING = 1 << 20


class SplitBarriers(FunctionPass):
    """Cut each region at its barriers into phases: regions with no barrier, run one after another.

    Loops and branches that hold a barrier move out of the region. A value that one phase makes
    and another uses is computed again, or kept in an array with an element for each instance.
    """

    name = "choreo-split-barriers"
    reaches = ops.Stage.LOWERED

    def is_due(self, function: ops.FuncOp) -> bool:
        has_work = any(shared_per(op) or isinstance(op, ops.TeamOp) for op in walk(function))
        return has_work or MapLevels().is_due(function)

    def needs_for(self, function: ops.FuncOp) -> Iterable[str]:
        yield "map-levels"
        if self.is_due(function):
            yield from ("lower-futures", "lower-shapes")

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for level in (Level.THREAD, Level.GROUP) if self.is_due(function) else ():
            structure = Structure(function)
            shared = (op for op in structure.program if shared_per(op))
            regions = dict.fromkeys(enclosing(op, ops.ParallelOp) for op in shared)
            regions = [r for r in regions if r and r.at_level is level and not r.resident]
            dependence = Dependence(structure) if regions else None
            for region in regions:
                Splitter(region, dependence).run()
        for team in find(function, ops.TeamOp):
            if not _is_resident(team):
                dissolve(team)


def _is_resident(op: Operation) -> bool:
    region = enclosing(op, ops.ParallelOp)
    return bool(region and region.resident)


class Splitter:
    """Splits one region. Without `dependence`, no bound or condition is known to be uniform."""

    def __init__(self, region: ops.ParallelOp, dependence: Dependence | None = None) -> None:
        self.region = region
        self.dependence = dependence
        self.builder = Builder.around(region)
        self.phases = Phases(region, self.builder)
        self.in_group = region.level == Level.THREAD.word and level_at(region) is Level.GROUP
        self.outer: set[Operation] = set()
        """The ops that move out of the region: shared ops and their ancestors."""
        self.depths: dict[Operation, int] = {region: 0}
        self.state: SSAValue | None = None
        self.targets: dict[ops.ExitOp, Operation] = {}
        """The exits that leave a phase."""
        self.final: set[ops.ExitOp] = set()

    def run(self) -> None:
        builder, region = self.builder, self.region
        inside = walk(region)[1:]
        targets = {op: op.target for op in inside if isinstance(op, ops.ExitOp)}
        counts = [builder.compare("gt", count, builder.index(0)) for count in region.counts]
        any_instance = reduce(lambda a, b: builder.binary("and", a, b), counts)
        # A loop of at most one iteration, so that it can be left when all instances have yielded.
        whole = builder.loop(builder.index(0), builder.cast(any_instance, INDEX))
        builder.at_end(whole.block)
        for op in inside:
            if shared_per(op) and enclosing(op, ops.ParallelOp) is region:
                if op.results and self._hoist(op):
                    continue
                for parent in (op, *ancestors(op)):
                    if parent is region:
                        break
                    self.outer.add(parent)
        for team in [op for op in inside if isinstance(op, ops.TeamOp) and op in self.outer]:
            if not self.dependence or self.dependence.of(team.operands) & self._varying:
                targets.update([self._mask(team)])
        builder.at_end(whole.block)
        self.targets = {e: t for e, t in targets.items() if t is region or t in self.outer}
        self.final = {e for e, target in self.targets.items() if self._ends_last_phase(e, target)}
        if len(self.final) < len(self.targets):
            self.state = builder.alloc(INT, [self.phases.count], "local")
            self.state.name_hint = "waits_at"
            builder.add(ops.FillOp, (self.state, self._code(_RUNNING)))
        self._split(region.block, whole.block, 0)
        self.phases.connect()
        erase(region)

    @property
    def _varying(self) -> int:
        return self.region.at_level | VOLATILE

    def _mask(self, team: ops.TeamOp) -> tuple[ops.ExitOp, Operation]:
        """Turn `team` into a loop of one iteration, which non-members break out of at once."""
        builder = self.builder.before(team)
        loop = builder.loop(builder.index(0), builder.index(1))
        outsider = builder.at_end(loop.block).branch(builder.negate(team.condition))
        for op in list(team.block.ops):
            move_to_end(op, loop.block)
        erase(team)
        self.outer.add(loop)
        return builder.at_end(outsider.then.block).add(ops.BreakOp), loop

    def _first_running(self) -> SSAValue:
        builder = self.builder
        if not self.state:
            return builder.index(0)
        first = builder.variable(self.phases.count)

        def lower(instance: SSAValue, state: SSAValue) -> None:
            runs, known = builder.compare("eq", state, self._code(_RUNNING)), builder.load(first)
            builder.store(
                first, (), builder.choose(runs, builder.binary("min", instance, known), known)
            )

        self._over_states(lower)
        return builder.load(first)

    def _code(self, number: int) -> SSAValue:
        return self.builder.constant(number, INT)

    def _hoist(self, declaration: Operation) -> bool:
        """Hoist a shared buffer whose size is invariant, so that no loop must be split at it."""
        needed = self.phases.invariant_ops(declaration.operands)
        if needed is None:
            return False
        for op in (*needed, declaration):
            move_to_end(op, self.builder.block)
        self._leave_level(declaration)
        return True

    def _leave_level(self, op: Operation) -> bool:
        """Whether the enclosing group level shares `op` too. If not, drop its `per`."""
        if self.in_group and shared_per(op) is Level.BLOCK:
            return True
        del op.properties["per"]
        return False

    def _ends_last_phase(self, exit: ops.ExitOp, target: Operation) -> bool:
        """Whether ending the phase is all that the exit has to do."""
        top = ancestor_in(target.regions[0].block, exit)
        while top is not None and top not in self.outer:
            top = top.next_op
        return top is None and not isinstance(exit, ops.BreakOp)

    def _split(self, source: Block, into: Block, depth: int) -> None:
        builder, phases = self.builder, self.phases
        phase: ops.ParallelOp | None = None
        exited = False

        def end_phase() -> None:
            nonlocal phase, exited
            phase = None
            builder.at_end(into)
            if exited:
                self._leave_if_all_have(depth)
            exited = False

        body = list(source.ops)
        last_outer = max((n for n, op in enumerate(body) if op in self.outer), default=-1)
        for op in body:
            op.detach()
        for position, op in enumerate(body):
            builder.location = op.location
            if op in self.outer:
                end_phase()
                self._outer_op(op, depth)
            elif (
                isinstance(op, ops.PureOp)
                and op.is_speculatable
                and phases.are_outside(op.operands)
            ):
                move_before(op, phase) if phase else into.add_op(op)
            else:
                if (
                    isinstance(op, ops.AllocOp)
                    and position < last_outer
                    and not phases.are_outside(op.sizes)
                ):
                    end_phase()  # the instances' sizes must be known before their array is made
                if phase is None:
                    builder.at_end(into)
                    phase = self._new_phase()
                phase.block.add_op(op)
                for exit in [e for e in walk(op) if e in self.targets]:
                    assert isinstance(exit, ops.ExitOp)
                    exited |= exit not in self.final
                    self._end_phase_at(exit, phase)
        end_phase()

    def _new_phase(self) -> ops.ParallelOp:
        builder, phase = self.builder, self.phases.add()
        if self.state:
            with builder.inside(phase.block):
                state = builder.load(self.state, [self.phases.instance(phase)])
                waiting = builder.compare("ne", state, self._code(_RUNNING))
                with builder.inside(builder.branch(waiting).then.block):
                    builder.add(ops.YieldOp)
        return phase

    def _end_phase_at(self, exit: ops.ExitOp, phase: ops.ParallelOp) -> None:
        builder = self.builder.before(exit)
        if exit not in self.final:
            assert self.state is not None
            code = 2 * self.depths[self.targets[exit]] + isinstance(exit, ops.ContinueOp)
            builder.store(self.state, [self.phases.instance(phase)], self._code(code))
        builder.add(ops.YieldOp)
        erase(exit)

    def _outer_op(self, op: Operation, depth: int) -> None:
        builder = self.builder
        into = builder.block
        if isinstance(op, ops.BarrierOp):
            self._require_all_running(op)
            if self._leave_level(op):
                into.add_op(op)
        elif shared_per(op):
            instance = self._first_running()
            into.add_op(op)
            self.phases.run_once(op, instance)
            if not self._leave_level(op) and isinstance(op, ops.OnceOp):
                scope = builder.before(op).add(ops.ScopeOp, bodies=[()])
                for inner in list(op.block.ops):
                    move_to_end(inner, scope.block)
                erase(op)
        else:
            op.operands = [self._agreed(value, op) for value in op.operands]
            into.add_op(op)
            is_loop = isinstance(op, ops.LOOPS)
            inner = self.depths[op] = depth + is_loop
            exits = {type(exit) for exit, target in self.targets.items() if target is op}
            for block in blocks(op):
                self._split(block, block, inner)
                if ops.ContinueOp in exits:
                    self._resume(builder.at_start(block), 2 * inner + 1)
            builder.at_end(into)
            if is_loop and self.state:
                self._resume(builder, 2 * inner, 2 * inner + 1)
                self._leave_if_all_have(depth)
        builder.at_end(into)

    def _over_states(self, body: Callable[[SSAValue, SSAValue], None]) -> None:
        builder = self.builder
        assert self.state is not None
        loop = builder.loop(builder.index(0), self.phases.count)
        with builder.inside(loop.block):
            body(loop.variable, builder.load(self.state, [loop.variable]))

    def _extreme_state(self, kind: str, initial: int) -> SSAValue:
        builder = self.builder
        result = builder.variable(self._code(initial))
        self._over_states(
            lambda _, s: builder.store(result, (), builder.binary(kind, builder.load(result), s))
        )
        return builder.load(result)

    def _resume(self, builder: Builder, *codes: int) -> None:
        def resume(instance: SSAValue, state: SSAValue) -> None:
            assert self.state is not None
            arrived = builder.compare("ge", state, self._code(min(codes)))
            builder.store(
                self.state, [instance], builder.choose(arrived, self._code(_RUNNING), state)
            )

        if self.state:
            self._over_states(resume)

    def _leave_if_all_have(self, depth: int) -> None:
        builder = self.builder
        nearest = self._extreme_state("max", 0)
        for exit, code in ((ops.BreakOp, 2 * depth), (ops.ContinueOp, 2 * depth + 1))[: depth + 1]:
            with builder.inside(
                builder.branch(builder.compare("le", nearest, self._code(code))).then.block
            ):
                builder.add(exit)

    def _require_all_running(self, barrier: ops.BarrierOp) -> None:
        if self.state and not barrier.is_for_team:
            running = self.builder.compare(
                "eq", self._extreme_state("min", _RUNNING), self._code(_RUNNING)
            )
            self.builder.check(
                running, "divergent-barrier", ["only some threads reach this barrier"]
            )

    def _agreed(self, value: SSAValue, user: Operation) -> SSAValue:
        """The value that all running instances have for a bound or a condition."""
        builder, phases = self.builder, self.phases
        if phases.are_outside([value]):
            return value
        if self.dependence and not self.state and not self.dependence.of([value]) & self._varying:
            return phases.value_for(value, builder.index(0))
        agreed, known = (
            builder.variable(builder.constant(0, value.type)),
            builder.variable(builder.constant(0, BOOL)),
        )
        loop = builder.loop(builder.index(0), phases.count)
        with builder.inside(loop.block):
            if self.state:
                running = builder.compare(
                    "eq", builder.load(self.state, [loop.variable]), self._code(_RUNNING)
                )
                builder.at_end(builder.branch(running).then.block)
            own = phases.value_for(value, loop.variable)
            same = builder.compare("eq", own, builder.load(agreed))
            message = ["threads disagree here, so only some would reach the barrier inside"]
            builder.check(
                builder.binary("or", builder.negate(builder.load(known)), same),
                "divergent-barrier",
                message,
            )
            builder.store(agreed, (), own)
            builder.store(known, (), builder.constant(1, BOOL))
        return builder.load(agreed)
