"""Regions, teams, barriers, and the statements that a party runs once between its threads."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from math import prod
from typing import Any, TypeVar

from xdsl.interpreter import PythonValues
from xdsl.ir import Block, Operation

from .. import ops
from ..effects import Executor, executor
from ..levels import MOST_THREADS, Level
from ..traversal import find
from . import futures, membership
from .accesses import AccessFunctions
from .clocks import Clock, Fork
from .cohorts import cohorts, lowest
from .elementwise import run_passes
from .events import Events
from .faults import require
from .forecast import Evaluator, Forecast
from .futures import Future, Issued
from .history import Transfer
from .memory import Buffer, Indices, View, every_index, unravel
from .products import BlockFragment, Products
from .scheduler import Barrier, Scheduler
from .sharing import shared_ops
from .signals import group_width
from .strands import Exit, Run, Steps, Strand, Team, thread_range

T = TypeVar("T")
BlockRunner = Callable[[Block, Strand, Sequence[Any]], Steps[Exit | None]]


class Cooperation:
    """Before `choreo-map-levels`, it finds the parties and adds their barriers itself."""

    def __init__(
        self,
        function: ops.FuncOp,
        block: BlockRunner,
        evaluate: Evaluator,
        memory: AccessFunctions,
        scheduler: Scheduler,
    ) -> None:
        self._block, self._evaluate = block, evaluate
        self._memory, self._scheduler = memory, scheduler
        self._is_mapped = memory.is_checked
        self._per = {} if self._is_mapped else shared_ops(function, evaluate)
        self._numbers_threads = bool(find(function, (ops.EventOp, ops.FragmentOp)))
        self.events = Events(scheduler, memory, evaluate, self._is_mapped)
        self._products = Products(memory)

    def parallel(self, op: ops.ParallelOp, counts: PythonValues, parent: Strand) -> Steps[None]:
        level = op.at_level
        if level is Level.BLOCK:
            return self._in_turn(op.block, list(every_index(counts)), parent)
        total = prod(max(count, 0) for count in counts)
        members = [(n, parent.threads) for n in range(total)]
        if self._numbers_threads and total and find(op, (ops.SignalOp, ops.GroupOp)):
            members = self._numbered(op, counts, parent)
        run, fork = Run(parent), Fork(parent.clock)
        scopes = {
            "block": run,
            **({"group": run} if level is Level.THREAD else {}),
            **parent.scopes,
        }
        for number, threads in members:
            strand = self._spawn(run, fork.child(), op.block, unravel(number, counts))
            strand.scopes, strand.threads = scopes, threads
            strand.group = number if level is Level.GROUP else parent.group or 0
        return self._together(run, fork)

    def _numbered(
        self, op: ops.ParallelOp, counts: Sequence[int], parent: Strand
    ) -> list[tuple[int, int]]:
        """The instances that run, each with the threads that it stands for."""
        is_group = op.at_level is Level.GROUP
        width = group_width(op, Forecast(self._evaluate, parent.values.get)) if is_group else 1
        first = 0 if is_group else lowest(parent.threads)
        fits = first + prod(counts) * width <= MOST_THREADS
        require(
            fits, "limit", f"with products or events, a block has at most {MOST_THREADS} threads"
        )
        if is_group:
            return [(n, thread_range(n * width, width)) for n in range(prod(counts))]
        distinctions = (threads >> first for threads in self.events.distinctions())
        alike = cohorts(op, counts, parent, self._evaluate, distinctions)
        return [(lowest(rows), rows << first) for rows in alike]

    def concurrent(self, op: ops.ConcurrentOp, args: PythonValues, parent: Strand) -> Steps[None]:
        run, fork = Run(parent), Fork(parent.clock)
        for number in range(args[0]):
            self._spawn(run, fork.child(), op.block, [number])
        return self._together(run, fork)

    def distribute(self, op: ops.DistributeOp, args: PythonValues, parent: Strand) -> Steps[None]:
        """Three uneven parts, the last one first."""
        cuts = sorted({0, args[0] // 4, args[0] * 2 // 3, args[0]}, reverse=True)
        parts = list(zip(cuts[1:], cuts, strict=False)) if args[0] > 0 else []
        return self._in_turn(op.block, parts, parent)

    def _spawn(self, run: Run, clock: Clock, block: Block, args: Sequence[int]) -> Strand:
        parent = run.parent
        strand = Strand(dict(parent.values), clock, run, parent.scopes, parent.threads)
        strand.group, strand.team, strand.trips = parent.group, parent.team, parent.trips
        strand.values.update(zip(block.args, args, strict=True))  # Barriers may ask before it runs.
        strand.steps = self._block(block, strand, args)
        run.strands.append(strand)
        return strand

    def _together(self, run: Run, fork: Fork) -> Steps[None]:
        yield from self._scheduler.fork(run)
        fork.join()
        for action in run.at_end:
            action()

    def _in_turn(self, block: Block, indices: Sequence[Indices], parent: Strand) -> Steps[None]:
        """For instances that cannot wait for each other."""
        fork = Fork(parent.clock)
        for at in indices:
            self._spawn(run := Run(parent), fork.child(), block, at)
            yield from self._scheduler.fork(run)
        fork.join()

    def team(self, op: ops.TeamOp, args: PythonValues, strand: Strand) -> Steps[Exit | None]:
        outer = strand.team
        if strand.scopes:
            team = strand.once(op, "block", lambda: Team(op, outer, dict(strand.values)))
            membership.decide(strand, team, bool(args[0]))
            strand.team = team
        exit = (yield from self._block(op.block, strand, ())) if args[0] else None
        strand.team = outer
        return exit

    def barrier(self, op: ops.BarrierOp, args: PythonValues, strand: Strand) -> Steps[None]:
        if scope := strand.scopes.get(op.per.data):
            team = strand.team if op.is_for_team else None
            barrier = Barrier(op, scope, team, is_implied=op.implied is not None)
            yield from self._scheduler.meet(strand, barrier)

    def _meet(self, op: Operation, per: str | None, strand: Strand) -> Steps[int]:
        """A party's own barrier. Gives its threads."""
        if per is None or (scope := strand.scopes.get(per)) is None:
            return strand.threads
        barrier = Barrier(op, scope, strand.team, is_implied=True)
        return (yield from self._scheduler.meet(strand, barrier))

    def once(self, op: ops.OnceOp, args: PythonValues, strand: Strand) -> Steps[None]:
        """Each thread's future must learn of a transfer, so with one all go through the body."""
        is_first = strand.once(op, op.per.data, lambda: strand) is strand
        if is_first or _assigns_future(op):
            yield from self._block(op.block, strand, ())

    def per(self, op: Operation) -> str | None:
        """For how many instances `op` is one object, or one statement."""
        if (level := ops.shared_per(op)) is not None:
            return str(level)
        once = op.parent_op()
        if isinstance(once, ops.OnceOp) and _assigns_future(once):
            return once.per.data if executor(op) is not Executor.THREAD else None
        return self._per.get(op)

    def collectively(self, op: Operation, strand: Strand, action: Callable[[], T]) -> Steps[T]:
        """Act once for the party. An asynchronous op has its second barrier at its wait."""
        per = self._per.get(op)
        party = yield from self._meet(op, per, strand)
        if isinstance(op, ops.GroupOp) and not self._is_mapped:
            run = strand.scopes.get("group")
            is_whole = not run or (per and party == sum(each.threads for each in run.strands))
            require(is_whole, "misplaced", "this depends on the thread, but a group runs it")
        result = strand.once(op, self.per(op), action)
        if isinstance(result, Issued):
            result.transfer.party |= party
        if not (isinstance(op, ops.AsyncOp) and op.asynchronous):
            yield from self._meet(op, per, strand)
        return result

    def rotate(self, op: ops.RotateOp, args: PythonValues, strand: Strand) -> Steps[None]:
        return self.collectively(op, strand, lambda: futures.rotate(args))

    def dma(self, op: ops.DmaOp, args: PythonValues, strand: Strand) -> Steps[None]:
        after = [copy for future in op.after for copy in strand.values[future].chain()]
        for earlier in after if op not in self._per else ():  # `after` counts as the wait
            yield from self._meet(op, self._per.get(earlier.op), strand)
        yield from self._issue(op, strand, lambda: futures.issue(op, args, after, self._memory))

    def product(self, op: ops.GroupOp, args: PythonValues, strand: Strand) -> Steps[None]:
        return self._issue(op, strand, lambda: self._products.run(op, args))

    def apply(self, op: ops.ApplyOp, args: PythonValues, strand: Strand) -> Steps[None]:
        def run() -> None:
            groups = self._products.begin(op, tuple(strand.values[v] for v in op.captured))
            run_passes(op, strand, groups, self._block)

        return self.collectively(op, strand, run)

    def _issue(
        self, op: Operation, strand: Strand, start: Callable[[], Issued | None]
    ) -> Steps[None]:
        name = op.future if isinstance(op, ops.AsyncOp) else None
        future: Future | None = name and strand.values[name]

        def issue() -> Issued | None:
            if future:
                future.holding.require_waited()
            issued = start()
            if future and issued:
                future.assign(issued)
            return issued

        issued = yield from self.collectively(op, strand, issue)
        if future and issued:
            future.assign(issued)

    def wait(self, op: ops.WaitOp, args: PythonValues, strand: Strand) -> Steps[None]:
        transfer: Transfer | None = args[0].wait(strand)
        if transfer:
            levels = self._per.get(transfer.op), self._per.get(op)
            if None not in levels:
                yield from self._meet(op, "group" if "group" in levels else "block", strand)
            transfer.land()
            transfer.end_at(strand.clock, strand.clock.tick)

    def trigger(self, op: ops.TriggerOp, args: PythonValues, strand: Strand) -> Steps[None]:
        self._products.note_trigger(op, strand.threads)
        return self.events.trigger(op, args, strand)

    def event(self, op: ops.EventOp, args: PythonValues, strand: Strand) -> Steps[None]:
        def declare() -> object:
            event = self.events.declare(op)
            if scope := strand.scopes.get("block"):
                scope.at_end.append(lambda: self.events.close(event))
            return event

        strand.values[op.result] = strand.once(op, "block", declare)
        yield from self._meet(op, self._per.get(op), strand)

    def fragment(self, op: ops.FragmentOp, args: PythonValues, strand: Strand) -> View:
        make = BlockFragment if strand.group is None else Buffer.undefined
        return strand.once(op, "group", lambda: View.dense(make(prod(op.dims)), op.dims))


def _assigns_future(once: ops.OnceOp) -> bool:
    return any(isinstance(op, ops.AsyncOp) and op.future for op in once.block.ops)
