from __future__ import annotations

from functools import cache
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import conjuncts
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, effects
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import UNIT, shared_per
from choreo_dialect.ops.hopper import FinishStoresOp, TensorCopyOp
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.traversal import ancestors, blocks, enclosing, erase, find, users, walk

from ..analysis.accesses import is_parameter
from ..analysis.cache import flow_of
from ..analysis.pointers import Pointers
from ..analysis.roles import Roles, Threads, inner_regions
from ..analysis.uniformity import VOLATILE, Dependence
from ..base import FunctionPass
from .control_flow import ControlFlow
from .teams import finishes_copy, is_private, may_fail, nests_in

_STATEMENTS = (ops.ParallelOp, ops.OnceOp, ops.DeferOp, ops.ApplyOp)
_OUTSIDE = "the world outside"


class Step(NamedTuple):
    """What some of `threads` do. Those in `signalling` certainly all trigger, or all wait."""

    threads: Threads
    reads: frozenset[object] = frozenset()
    writes: frozenset[object] = frozenset()
    publishes: bool = False
    acquires: bool = False
    signalling: Threads = 0
    lands_on_event: bool = False
    """A wait for the event, and not a barrier, orders its accesses before later ones."""


class GpuPruneBarriers(FunctionPass):
    """In resident regions, keep only the implied barriers that order something.

    One is needed between conflicting accesses of different threads, and where some threads trigger
    or wait on behalf of others. The statements of group code first get a barrier each.
    """

    name = "choreo-gpu-prune-barriers"
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        tops = nests_in(function)
        if not tops:
            return
        memory = _Memory(function)
        for top in (top for top in tops if top.at_level is Level.GROUP):
            _separate_statements(top, memory)
        flow = flow_of(function)
        roles, dependence = Roles(flow), Dependence(flow.structure)
        needless = [op for top in tops for op in _Pruner(top, roles, dependence, memory).needless()]
        for op in needless:
            erase(op)


class _Memory:
    """Names what an op touches, as far as another thread could."""

    def __init__(self, function: ops.FuncOp) -> None:
        self.pointers, self.is_private = Pointers(function), cache(is_private)
        writers = [op for top in nests_in(function) for op in walk(top)]
        # What block code has started may still land while a region runs.
        writers += [
            op for start in find(function, (TensorCopyOp, ops.DeferOp)) for op in walk(start)
        ]
        touches = self.pointers.touches(writers)
        self.written = {self._name(touch.root) for touch in touches if touch.writes}

    @staticmethod
    def _name(root: SSAValue) -> object:
        return "the arguments" if is_parameter(root) else root

    def _is_own(self, root: SSAValue) -> bool:
        is_threads = isinstance(op := root.owner, ops.AllocOp) and level_at(op) is Level.THREAD
        return is_threads or is_fragment(root) or self.is_private(root)

    def of(self, op: Operation) -> tuple[frozenset[object], frozenset[object]]:
        """What it reads, and what it writes."""
        program = [op]
        if isinstance(op, ops.CompleteOp):
            program = [o for user in users(op.slots) for o in walk(user)]
        touches = [t for t in self.pointers.touches(program) if not self._is_own(t.root)]
        reads = {self._name(touch.root) for touch in touches} & self.written
        writes = {self._name(touch.root) for touch in touches if touch.writes}
        if Effect.EXTERNAL in effects(op):
            writes.add(_OUTSIDE)
        # No thread may miss a phase of an mbarrier, or use one while it is made anew.
        if isinstance(op, ops.SignalOp):
            reads.add(op.event)
        elif isinstance(op, ops.ResetOp):
            writes.add(op.event.owner)
        elif isinstance(op, TensorCopyOp) and op.slot:
            (writes if op.arrives else reads).add(ops.slot_of(op.slot).declaration)
        return frozenset(reads), frozenset(writes)


def _separate_statements(top: ops.ParallelOp, memory: _Memory) -> None:
    builder = Builder.around(top)

    def is_statement(op: Operation) -> bool:
        return isinstance(op, ops.GroupOp) or any(any(memory.of(inner)) for inner in walk(op))

    def visit(block: Block) -> None:
        for op in list(block.ops):
            if op.regions and not isinstance(op, _STATEMENTS):
                for inner in blocks(op):
                    visit(inner)
            elif is_statement(op) and not (finishes_copy(op) or isinstance(op, ops.CompleteOp)):
                builder.before(op).add(ops.BarrierOp, per=Level.GROUP.word, implied=UNIT)

    visit(top.block)


class _Pruner:
    def __init__(
        self, top: ops.ParallelOp, roles: Roles, dependence: Dependence, memory: _Memory
    ) -> None:
        self.top, self.roles, self.dependence = top, roles, dependence
        inside = walk(top)[1:]
        self.barriers = {op: self._parties(op) for op in inside if isinstance(op, ops.BarrierOp)}
        self.steps = {op: step for op in inside if (step := self._step(op, memory))}
        self.graph = ControlFlow(top, {*self.barriers, *self.steps})
        self.can_fail = any(map(may_fail, inside))

    def _parties(self, op: Operation) -> list[Threads]:
        return self.roles.parties(op, shared_per(op) or Level.BLOCK)

    def _step(self, op: Operation, memory: _Memory) -> Step | None:
        reads, writes = memory.of(op)
        if not (reads or writes):
            return None
        roles, at = self.roles, op if self.roles.knows(op) else inner_regions(op)[-1].prev_op
        threads = roles.reaching(at) if at and roles.knows(at) else roles.everyone(self.top)
        if isinstance(op, ops.SignalOp):
            is_certain = not self.dependence.control[op] & VOLATILE and self._is_static(op)
            triggers = isinstance(op, ops.TriggerOp)
            return Step(threads, reads, writes, triggers, not triggers, threads * is_certain)
        once = enclosing(op, ops.OnceOp)
        is_started_by_one = isinstance(op, TensorCopyOp) or (
            isinstance(op, FinishStoresOp) and once
        )
        if is_started_by_one and (once or level_at(op) is Level.GROUP) and self._is_static(op):
            parties = self._parties(once) if once else roles.parties(op, Level.GROUP)
            threads = sum(party & -party for party in parties)
        return Step(
            threads, reads, writes, lands_on_event=isinstance(op, TensorCopyOp) and bool(op.slot)
        )

    def _is_static(self, op: Operation) -> bool:
        """Whether the threads of a group that may run `op` do so together."""
        roles, dependence = self.roles, self.dependence
        if isinstance(op, ops.SignalOp) and dependence.of([op.slot]) & Level.THREAD:
            return False
        if not (dependence.control[op] | dependence.selection(op)) & Level.THREAD:
            return True
        parts = (part for condition in roles.conditions(op) for part in conjuncts(condition))
        rests = (rest for part in parts for rest in roles.cases(op, part))
        return not any(
            roles.dependence_of(rest.symbols, dependence) & Level.THREAD for rest in rests
        )

    def needless(self) -> list[ops.BarrierOp]:
        """Those in inner loops go first, so that one outside stays in their place if it can."""

        def depth(op: Operation) -> int:
            return sum(isinstance(parent, ops.LOOPS) for parent in ancestors(op))

        found: list[ops.BarrierOp] = []
        for op in sorted(self.barriers, key=depth, reverse=True):
            is_alone = all(party.bit_count() < 2 for party in self.barriers[op])
            if is_alone or (op.implied and not self._is_needed(op)):
                found.append(op)
                del self.barriers[op]
        return found

    def _is_needed(self, op: ops.BarrierOp) -> bool:
        if self.can_fail and _guards_a_group_statement(op):
            return True
        for party in self.barriers[op]:

            def covers(other: Operation, party: Threads = party) -> bool:
                parties = self.barriers.get(other, ()) if isinstance(other, ops.BarrierOp) else ()
                return any(party & ~wider == 0 for wider in parties)

            before, after = (
                {
                    step
                    for other in self.graph.reach(op, covers, forwards=forwards)
                    for step in self._steps(other, party)
                }
                for forwards in (False, True)
            )
            if any(_conflict(party, a, b) for a in before for b in after):
                return True
        return False

    def _steps(self, op: Operation, party: Threads) -> list[Step]:
        """To the members of `party`, a barrier with outsiders is a trigger and a wait."""
        if not isinstance(op, ops.BarrierOp):
            return [self.steps[op]]
        wider = (other for other in self.barriers.get(op, ()) if other & ~party)
        return [Step(other, publishes=True, acquires=True, signalling=other) for other in wider]


def _guards_a_group_statement(barrier: ops.BarrierOp) -> bool:
    """A matrix instruction needs all its threads, so they must first agree that none has failed."""

    def neighbour(direction: str) -> Operation | None:
        op = getattr(barrier, direction)
        while isinstance(op, ops.PureOp | ops.FragmentOp) or (
            isinstance(op, ops.BarrierOp) and direction == "prev_op"
        ):
            op = getattr(op, direction)
        return op

    earlier = neighbour("prev_op")
    have_agreed = isinstance(earlier, ops.GroupOp) and not any(map(may_fail, walk(earlier)))
    return isinstance(neighbour("next_op"), ops.GroupOp) and not have_agreed


def _conflict(party: Threads, first: Step, second: Step) -> bool:
    earlier, later = first.threads & party, second.threads & party
    if not (earlier and later) or (earlier == later and earlier.bit_count() == 1):
        return False
    is_trigger = first.publishes and not first.acquires
    is_wait = second.acquires and not second.publishes
    if second.publishes and not is_trigger and earlier & ~second.signalling:
        return True
    if first.acquires and not is_wait and later & ~first.signalling:
        return True
    touched = second.reads | second.writes
    return not first.lands_on_event and bool(first.writes & touched or first.reads & second.writes)
