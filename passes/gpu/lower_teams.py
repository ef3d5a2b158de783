from __future__ import annotations

from math import gcd

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Integers
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import WARP, Level
from choreo_dialect.ops.base import flag
from choreo_dialect.ops.gpu import LaunchOp, PositionOp
from choreo_dialect.ops.hopper import AbortFlagOp, MeetOp, PartyOp, TensorCopyOp
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import erase, find, move_to_end, users, walk
from choreo_dialect.types import INDEX, SCALARS

from ..analysis.roles import Roles, Threads, first_of, first_run, inner_regions, signals_of, span
from ..analysis.uniformity import VOLATILE, Dependence
from ..analysis.values import ValueFlow
from ..base import FunctionPass
from ..common.teams import dissolve, table_entry
from ..legalize.events import count_arrivals, new_gate, parties_of
from .teams import finishes_copy, in_nest, may_fail, nests_in

_BARRIER_NUMBERS = 16
_ABORT_WORDS = 17
"""Room for the flag, and for 32 bits for each group."""
_U64 = SCALARS["u64"].type


class GpuLowerTeams(FunctionPass):
    """Turn events into mbarriers, and the parties of resident regions into ranges of threads.

    A barrier of whole warps is a named barrier, and any other an event. A warp whose threads
    trigger together arrives once. Where a check can fail, waits give up and groups vote.
    """

    name = "choreo-gpu-lower-teams"
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        launches = [op for op in find(function, LaunchOp) if nests_in(op) or find(op, ops.EventOp)]
        if not launches:
            return
        flow = ValueFlow(function, distinct_arguments=False)
        roles, dependence = Roles(flow), Dependence(flow.structure)
        kernels = [_Kernel(launch, roles, dependence, diagnostics) for launch in launches]
        for kernel in () if diagnostics.has_errors else kernels:
            kernel.lower()


class _Kernel:
    """Plans on the analyses first, as lowering outdates them."""

    def __init__(
        self, launch: LaunchOp, roles: Roles, dependence: Dependence, diagnostics: Diagnostics
    ) -> None:
        self.launch, self.roles, self.dependence = launch, roles, dependence
        self.builder, self.block = Builder.around(launch), launch.region
        tops = nests_in(launch)
        self.nests = {top: roles.nest(top) for top in tops}
        self.failing = {top for top in tops if any(map(may_fail, walk(top)))}
        self.parties = {
            op: parties_of(roles, dependence, op, diagnostics)
            for top in tops
            for op in find(top, (ops.BarrierOp, ops.OnceOp, ops.ResetOp))
        }
        self.by_warp = {op for op in find(launch, ops.TriggerOp) if self._is_by_warp(op)}
        self.units: dict[ops.EventOp, int] = {}
        """For each event, how many threads one arrival stands for."""
        self.can_fail = any(map(may_fail, walk(launch)))
        for event in find(launch, ops.EventOp):
            self._plan_event(event)
        self.members = {
            team: roles.reaching(first)
            for top in tops
            for team in find(top, ops.TeamOp)
            if (first := team.block.first_op) and roles.knows(first)
        }
        self.numbers: dict[Threads, int] = {}
        self.gates: dict[tuple[Threads, ...], ops.EventOp] = {}
        # Each group's vote has a number of its own.
        voting = (self.nests[top] for top in self.failing if top.at_level is Level.GROUP)
        self.first_number = 1 + max((n.groups for n in voting if n.width > WARP), default=0)

    def _is_by_warp(self, op: ops.TriggerOp) -> bool:
        if not in_nest(op) or inner_regions(op)[0] in self.failing:
            return False
        dependence = self.dependence
        varying = dependence.control[op] | dependence.selection(op) | dependence.of([op.slot])
        is_together = level_at(op) is Level.GROUP or not varying & (Level.THREAD | VOLATILE)
        return is_together and _is_whole_warps(self.roles.everyone(op))

    def _plan_event(self, event: ops.EventOp) -> None:
        if not event.arrivals:
            count_arrivals(self.roles, event)
        assert event.arrivals is not None
        inner = list(filter(inner_regions, signals_of(event, ops.TriggerOp)))
        unit = gcd(*event.arrivals.data, WARP) if inner and self.by_warp.issuperset(inner) else 1
        self.units[event] = unit
        event.arrivals = Integers(tuple(count // unit for count in event.arrivals.data))
        slots = (op for op in users(event.result) if isinstance(op, ops.EventSlotOp))
        has_copies = any(
            isinstance(op, TensorCopyOp) for slot in slots for op in users(slot.result)
        )
        may_skip = any(map(self._may_skip_ahead, signals_of(event, ops.AwaitOp)))
        event.counted = flag(may_skip or (self.can_fail and has_copies))

    def _may_skip_ahead(self, wait: ops.AwaitOp) -> bool:
        """Unless the thread has waited for each smaller ordinal in an earlier pass of its loop."""
        flow, slot = self.roles.flow, ops.slot_of(wait.slot)
        ordinal, loop = flow.poly(slot.index), wait.parent_op()
        if not slot.ring or ordinal.interval[1] < wait.event.length:
            return False
        if not isinstance(loop, ops.ForOp) or loop in flow.structure.exits:
            return True
        counter = flow.loops[loop].counters[0]
        return (counter.low, counter.step) != (0, 1) or ordinal != counter.symbol.poly

    def lower(self) -> None:
        builder = self.builder
        for op in find(self.launch, ops.CompleteOp):
            if self.can_fail or not in_nest(op):  # It waits for its copy instead of binding it.
                op.operands = op.operands[:2]
            elif op.event_slot:  # It binds all the thread's copies, so it need not know which.
                op.operands[1] = builder.index(0)
        for team in filter(lambda team: find(team, ops.MmaOp), self.members):
            self._put_first(team)
        for op in find(self.launch, ops.TriggerOp):
            self._trigger(op)
        for op in find(self.launch, ops.ResetOp):
            leader = first_of(sum(self.parties.get(op, [1])))
            op.operands[1] = builder.before(op).compare("eq", self._thread(), builder.index(leader))
        for op, parties in self.parties.items():
            if isinstance(op, ops.BarrierOp):
                self._barrier(op, parties)
            elif isinstance(op, ops.OnceOp):
                self._once(op, parties)
        for top in self.nests:
            for team in find(top, ops.TeamOp):
                dissolve(team)
        for top in (top for top in self.failing if top.at_level is Level.GROUP):
            self._vote(top, builder.after(top))
        for event in find(self.launch, ops.EventOp):
            words = event.length + (-(-event.length // 2) if event.counted else 0)
            event.operands = [self._memory(words, builder.before(event), event.result.name_hint)]
        if self.failing:
            builder.at_start(self.block.block).location = self.block.location
            builder.insert(AbortFlagOp(self._memory(_ABORT_WORDS, builder, "abort")))

    def _put_first(self, team: ops.TeamOp) -> None:
        """After a branch that splits a warp, ptxas keeps descriptors out of uniform registers."""
        op, passed = team.prev_op, self.members[team]
        while isinstance(op, ops.PureOp | ops.TeamOp):
            earlier = op.prev_op
            if isinstance(op, ops.TeamOp):
                if op not in self.members or self.members[op] & passed:
                    return
                if find(op, ops.MmaOp):
                    passed |= self.members[op]
                else:
                    op.detach()
                    self.builder.after(team).insert(op)
            op = earlier

    @staticmethod
    def _memory(words: int, builder: Builder, name: str | None) -> SSAValue:
        memory = builder.alloc(_U64, [builder.index(words)], "shared")
        memory.name_hint = f"{name or 'event'}.memory"
        return memory

    def _thread(self) -> SSAValue:
        return self.builder.value(PositionOp, (), INDEX, level=Level.THREAD.word)

    def _trigger(self, op: ops.TriggerOp) -> None:
        builder, slot, event = self.builder.before(op), ops.slot_of(op.slot), op.event
        assert event.arrivals is not None
        weight, leaders = builder.index(1), None
        if op in self.by_warp:
            builder.insert(MeetOp(builder.index(0), WARP))
            weight, leaders = builder.index(WARP // self.units[event]), PartyOp(WARP, range(1))
        elif level_at(op) is Level.BLOCK:
            position = builder.binary("rem", slot.index, builder.index(event.length))
            weight = table_entry(event.arrivals.data, position, builder)
            leaders = PartyOp(self.launch.block_size, range(1))
        op.operands = [op.slot, builder.index(0), weight]
        if leaders:
            move_to_end(op, builder.insert(leaders).block)

    def _group(self, op: Operation) -> SSAValue:
        top = inner_regions(op)[0]
        return top.block.args[0] if top.at_level is Level.GROUP else self.builder.index(0)

    def _by_group(self, op: Operation, parties: list[Threads]) -> list[Threads]:
        nest = self.nests[inner_regions(op)[0]]
        return [next((p for p in parties if p & nest.group(n)), 0) for n in range(nest.groups)]

    def _barrier(self, op: ops.BarrierOp, parties: list[Threads]) -> None:
        builder, top = self.builder.before(op), inner_regions(op)[0]
        nest, by_group = self.nests[top], self._by_group(op, parties)
        sizes = {party.bit_count() for party in parties}
        is_groups = all(party in (0, nest.group(n)) for n, party in enumerate(by_group))
        if top in self.failing and top.at_level is Level.GROUP and is_groups:
            self._vote(top, builder, self._group(op))
        elif top not in self.failing and len(sizes) == 1 and self._can_name(parties):
            known = [self.numbers.get(party, 0) for party in by_group]
            builder.insert(
                MeetOp(table_entry(_filled(known), self._group(op), builder), sizes.pop())
            )
        elif parties:
            slots = tuple(by_group if len(parties) > 1 else parties)
            if slots not in self.gates:
                self.gates[slots] = new_gate(self.block, [party.bit_count() for party in slots])
            number = self._group(op) if len(slots) > 1 else builder.index(0)
            slot = builder.insert(ops.EventSlotOp(self.gates[slots].result, number)).result
            builder.insert(ops.TriggerOp(slot, [builder.index(0), builder.index(1)]))
            builder.insert(ops.AwaitOp(slot))
        erase(op)

    def _can_name(self, parties: list[Threads]) -> bool:
        """Gives numbers to the parties, if they are whole warps and enough numbers are left."""
        new = [p for p in parties if p not in self.numbers and p.bit_count() > WARP]
        first = self.first_number + len(self.numbers)
        if not all(map(_is_whole_warps, parties)) or first + len(new) > _BARRIER_NUMBERS:
            return False
        self.numbers.update((party, first + n) for n, party in enumerate(new))
        return True

    def _vote(self, top: ops.ParallelOp, builder: Builder, group: SSAValue | None = None) -> None:
        """Without `group`, the one after the region, which is where a thread goes that gives up."""
        nest = self.nests[top]
        if group is None:
            builder.at_end(builder.insert(PartyOp(self.launch.block_size, range(nest.size))).block)
            group = builder.binary("div", self._thread(), builder.index(nest.width))
        builder.insert(
            MeetOp(builder.binary("add", group, builder.index(1)), nest.width, votes=True)
        )

    def _once(self, op: ops.OnceOp, parties: list[Threads]) -> None:
        """The first run of each party's threads does the work, or its first thread alone."""
        builder, width = self.builder.before(op), self.nests[inner_regions(op)[0]].width
        runs = [first_run(party)[: None if _can_share(op) else 1] for party in parties]
        inside = {range(run.start % width, run.start % width + len(run)) for run in runs}
        teams = [PartyOp(self.launch.block_size, run) for run in runs]
        if len(runs) > 1 and len(inside) == 1:
            teams = [PartyOp(width, inside.pop())]
        for team in teams:
            copies: dict[SSAValue, SSAValue] = {}
            builder.insert(team).block.add_ops([inner.clone(copies) for inner in op.block.ops])
        erase(op)


def _is_whole_warps(threads: Threads) -> bool:
    warps = (threads >> first & span(0, WARP) for first in range(0, threads.bit_length(), WARP))
    return all(warp in (0, span(0, WARP)) for warp in warps)


def _filled(numbers: list[int]) -> list[int]:
    """Zeros stand for groups that never ask, and take what keeps the numbers evenly spaced."""
    known = [(group, number) for group, number in enumerate(numbers) if number]
    if not known:
        return numbers
    step = (known[-1][1] - known[0][1]) // max(known[-1][0] - known[0][0], 1)
    return [n or known[0][1] + (group - known[0][0]) * step for group, n in enumerate(numbers)]


def _can_share(once: ops.OnceOp) -> bool:
    """Whether its body is one copy or fill, whose elements need no order among them."""
    work = [
        op for op in walk(once)[1:] if not isinstance(op, ops.PureOp | ops.LoadOp | ops.DeferOp)
    ]
    kinds = ops.CopyOp | ops.FillOp | ops.FillOutsideOp
    return all(isinstance(op, kinds) for op in work) and all(map(finishes_copy, work[1:]))
