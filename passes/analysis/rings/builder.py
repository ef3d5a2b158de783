"""Turns a block into the instructions of one agent."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile

from xdsl.ir import Block, Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, all_of, any_of, conjuncts, ge, le
from choreo_dialect.algebra.poly import ZERO, Atom, Interval, Poly, Symbol
from choreo_dialect.effects import Access
from choreo_dialect.levels import Level
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import ancestors, blocks, enclosing, find, walk

from ..footprints import Footprint
from ..future_pools import futures_of
from ..ordering import follows_a_bind
from ..roles import Threads, first_of, first_run, inner_regions, span
from ..uniformity import teams_around
from .clocks import Clocks
from .induction import induction_of
from .instructions import (
    Action,
    Assign,
    Branch,
    Clock,
    Do,
    Enumerate,
    Instruction,
    Jump,
    Label,
    OnMemory,
    OnSlot,
    Phase,
    Program,
    Tick,
    Verb,
    polys_read,
)
from .naming import Names
from .sites import Touch, Toucher
from .slicing import BLOCK_CODE, EVENT_OPS, Slice


class AgentBuilder:
    """Every agent follows the control flow of the block's code, and of its group's."""

    def __init__(self, part: Slice, clocks: Clocks, agent: int) -> None:
        self.part, self.flow, self.clocks, self.agent = part, part.flow, clocks, agent
        self.threads = part.agents[agent]
        self.names = Names(part, agent)
        self.items: list[tuple[Instruction | Label, tuple[Clock, ...]]] = []
        self.exits: dict[Operation, tuple[Label, Label]] = {}
        """Where `continue` goes, and where any other exit does."""
        self.counters: dict[Symbol, Poly] = {}
        self.replaced: set[Operation] = set()
        """The tests of `while` loops for which a clock stands in."""
        self.group: tuple[int, ...] = ()
        self.members: Formula = TRUE
        self.thread_ranges: dict[Atom, Interval] = {}

    def build(self) -> Program:
        self._body_with_exit(self.part.block)
        items = self.items
        copies = set(self.names.copies.values()) | set(self.names.variables.values())
        while unread := copies - self._symbols_read():
            copies -= unread
            items[:] = [(i, c) for i, c in items if not (type(i) is Assign and i.symbol in unread)]
        code, clocks = list[Instruction](), list[tuple[Clock, ...]]()
        for item, around in items:
            if isinstance(item, Label):
                item.pc = len(code)
            else:
                code.append(item)
                clocks.append(around)
        return Program(code, [*clocks, ()], self.counters)

    def _symbols_read(self) -> set[Symbol]:
        return {
            symbol
            for item, _ in self.items
            if not isinstance(item, Label)
            for poly in polys_read(item)
            for symbol in poly.symbols
            if not (type(item) is Assign and item.symbol is symbol)
        }

    def emit(self, *items: Instruction | Label | None) -> None:
        around = tuple(pace.clock for _, pace in self.names.loops)
        self.items += [(item, around) for item in items if item is not None]

    def meet(self, op: Operation, party: tuple[int, ...], verb: Verb = Verb.MEET) -> None:
        last = self.items[-1][0] if self.items else None
        has_met = type(last) is Do and last.action.verb is Verb.MEET and last.action.party == party
        is_alone = len(party) == 1
        if party and not (is_alone and (has_met or self.threads.bit_count() <= 1)):
            self.emit(Do(Action(Verb.MEET if is_alone else verb, op, party)))

    # Control

    def _body(self, block: Block) -> None:
        for op in (op for op in block.ops if op not in self.replaced):
            if op not in self.part.control:
                self._summarise(op)
            elif isinstance(op, ops.ParallelOp):
                self._region(op)
            elif isinstance(op, ops.BranchOp):
                self._branch(op)
            elif isinstance(op, ops.LOOPS):
                self._loop(op)
            elif isinstance(op, ops.ExitOp):
                self.emit(Jump(self.exits[op.target][not isinstance(op, ops.ContinueOp)]))
            elif not op.regions:
                self._statement(op)
            elif not isinstance(op, ops.OnceOp) or self._leads(self.part.party(op, self.agent)):
                for inner in blocks(op):
                    self._body(inner)

    def _body_with_exit(self, region: ops.ParallelOp) -> None:
        end = Label()
        self.exits[region] = end, end
        self._body(region.block)
        self.emit(end)

    def _region(self, op: ops.ParallelOp) -> None:
        part, names = self.part, self.names
        if op not in part.regions:
            return self._summarise(op)
        is_top = level_at(op) is Level.BLOCK
        party = tuple(range(len(part.agents))) if is_top else self.group
        if is_top:
            self.meet(op, party)
        if self.threads & part.roles.everyone(op):
            nest = part.roles.nest(op)
            group, thread = divmod(first_of(self.threads), nest.width)
            self.group = part.among(nest.group(group))
            is_group = op.at_level is Level.GROUP
            number = group if is_group else thread
            for counter in reversed(self.flow.loops[op].counters):
                number, index = divmod(number, counter.trips.offset)
                (names.uniform if is_group else names.own_thread)[counter.symbol] = Poly.of(index)
            if not is_group:
                self._note_members(op, self.threads >> group * nest.width)
            names.outdate(op)
            self._body_with_exit(op)
            names.outdate(op)
            self.members, self.thread_ranges = TRUE, {}
        self.meet(op, party, Verb.END)

    def _note_members(self, region: ops.ParallelOp, threads: int) -> None:
        counters = self.flow.loops[region].counters
        if threads.bit_count() == 1:
            self.names.uniform.update((c.symbol, self.names.own_thread[c.symbol]) for c in counters)
            return
        number, runs = ZERO, list[range]()
        for counter in counters:
            number = number * counter.trips + counter.symbol.poly
        while threads:
            runs.append(run := first_run(threads))
            threads &= ~span(run.start, len(run))
        self.members = any_of(ge(number, run[0]) & le(number, run[-1]) for run in runs)
        self.thread_ranges = {c.symbol: c.symbol.interval for c in counters}
        if len(counters) == 1:
            self.thread_ranges[counters[0].symbol] = runs[0][0], runs[-1][-1]

    def _branch(self, op: ops.BranchOp) -> None:
        names = self.names
        condition = names.formula(self.flow.formula(op.condition))
        if condition is TRUE or condition is FALSE:
            return self._body((op.then if condition is TRUE else op.otherwise).block)
        otherwise, end = Label(), Label()
        unknown = Label() if self._may_be_skipped(op) else None
        self.emit(Branch(op, condition, otherwise, unknown))
        for block, following in ((op.then.block, otherwise), (op.otherwise.block, unknown)):
            names.outdate(op)
            self._body(block)
            self.emit(Jump(end), following)
        names.outdate(op)
        if unknown:
            self.emit(*(Assign(variable, None) for variable in names.stored_in(op)))
            self.meet(op, (self.agent,))
        self.emit(end)

    def _may_be_skipped(self, op: Operation) -> bool:
        """Whether other agents cannot tell if `op` has run."""
        part = self.part
        for inner in (each for each in walk(op) if each in part.control):
            is_barrier = isinstance(inner, ops.BarrierOp)
            if isinstance(inner, EVENT_OPS) or futures_of(inner) or inner in part.regions:
                return False
            if is_barrier and inner not in part.hidden and len(part.party(inner, self.agent)) > 1:
                return False
        return not self.flow.structure.escapes(op)

    def _loop(self, op: Operation) -> None:
        names, loop = self.names, self.flow.loops[op]
        if self._only_orders_itself(op):
            start, end = Label(), Label()
            if (is_entered := names.formula(loop.is_entered)) is not TRUE:
                self.emit(Branch(op, is_entered, end, start), start)
            self.meet(op, (self.agent,))
            self.emit(None if is_entered is TRUE else end)
            return self._summarise(op)
        induction = induction_of(self.part, op) if isinstance(op, ops.LoopOp) else None
        start = induction and names.value_of(induction.variable)
        names.outdate(op)
        symbol, low, limit, step = loop.counters[0]
        around = [pace.clock for _, pace in names.loops]
        if induction and start:
            pace = self.clocks.pace(around, start, names.poly(induction.end), induction.step)
            names.hold(induction.variable, pace.counter)
            self.replaced.add(induction.test)
        else:
            pace = self.clocks.pace(around, names.poly(low), limit and names.poly(limit), step)
        if (length := pace.clock.length) and length.symbols and not pace.clock.is_long:
            self.emit(Enumerate(length))
        pace.clock.signals |= bool(find(op, ops.SignalOp))
        head, following, leave, after = Label(), Label(), Label(), Label()
        self.exits[op] = following, leave
        names.uniform[symbol] = self.counters[symbol] = pace.counter
        self.emit(Tick(Phase.ENTER, pace.clock, head))
        names.loops.append((op, pace))
        self.emit(head)
        for condition, target in ((pace.goes_on, leave), (pace.is_due, following)):
            if condition is not TRUE:
                self.emit(Branch(op, condition, target))
        self._body(op.regions[0].block)
        self.emit(following, Tick(Phase.NEXT, pace.clock, head))
        self.emit(leave, Tick(Phase.LEAVE, pace.clock, after))
        names.loops.pop()
        names.outdate(op)
        self.emit(after)

    def _only_orders_itself(self, loop: Operation) -> bool:
        """A loop of products, whose barriers are among this agent alone, is as good as one step."""
        if loop in self.part.essential or not self._may_be_skipped(loop):
            return False
        return not (self.thread_ranges and self._touches_apart(loop))

    # Statements

    def _acts(self, op: Operation) -> bool:
        return (self.agent == BLOCK_CODE) == (level_at(op) is Level.BLOCK)

    def _leads(self, party: Sequence[int]) -> bool:
        """A triggerer runs what the party runs once, as it is the one that a copy is bound by."""
        return bool(party) and self.agent == max(party, key=self.part.binders.count)

    def _statement(self, op: Operation) -> None:
        part, names = self.part, self.names
        if isinstance(op, ops.StoreOp):
            self._summarise(op)
            return self.emit(names.store(op))
        if not self._acts(op):
            return
        futures = tuple(futures_of(op))
        if isinstance(op, ops.SignalOp | ops.BindOp):
            slot = ops.slot_of(op.slot)
            verb = Verb.WAIT if isinstance(op, ops.AwaitOp) else Verb.TRIGGER
            team = part.among(self._team(op)) if futures and self.threads else ()
            action = Action(Verb.BIND if futures else verb, op, team, futures)
            ordinal = self.flow.poly(slot.index) if slot.ring and verb is Verb.WAIT else None
            position = names.poly(slot.position(self.flow))
            self.emit(OnSlot(action, slot.declaration, position, ordinal and names.poly(ordinal)))
        elif isinstance(op, ops.EventOp):
            is_repeated = any(isinstance(parent, ops.LOOPS) for parent in part.around(op))
            if is_repeated and (not self.threads or self._leads(part.party(op, self.agent))):
                self.emit(OnSlot(Action(Verb.RESET, op), op, ZERO))
        elif isinstance(op, ops.BarrierOp):
            return None if follows_a_bind(op) else self.meet(op, part.party(op, self.agent))
        elif isinstance(op, ops.AsyncOp):
            self.emit(*(Do(Action(Verb.FINISH, op, (), (f,))) for f in op.awaited))
            self.emit(*([Do(Action(Verb.ISSUE, op, (), (op.future,)))] if op.future else []))
            return self._summarise(op)
        elif isinstance(op, ops.WaitLikeOp | ops.RotateOp):
            verb = Verb.ROTATE if isinstance(op, ops.RotateOp) else Verb.FINISH
            self.emit(Do(Action(verb, op, (), futures)))
        if level_at(op) is Level.GROUP:
            self.meet(op, self.group)

    def _summarise(self, top: Operation) -> None:
        """All the accesses of an op that does not synchronise are made at one point."""
        for op in walk(top) if top.regions else [top]:
            if isinstance(op, ops.LoadOp):
                self.emit(self.names.load(op))
            for access, footprint in self.part.touches.get(op, ()):
                self._touch(top, access, footprint)
        if level_at(top) is Level.GROUP and len(self.group) > 1 and self._touches_apart(top):
            self.meet(top, self.group)

    def _touches_apart(self, top: Operation) -> bool:
        """Whether it has an access that is not collective."""
        return any(op in self.part.touches and not enclosing(op, ops.OnceOp) for op in walk(top))

    def _team(self, op: Operation) -> Threads:
        teams = teams_around(op)
        conditions = [self.flow.formula(team.condition) for team in teams]
        return self.part.roles.satisfying(teams[0] if teams else inner_regions(op)[0], conditions)

    def _toucher(self, op: Operation, root_owners: int) -> Toucher | None:
        part = self.part
        while op in part.hidden:
            op = next(ancestors(op))
        around = [r for r in inner_regions(op) if r in part.regions]
        if not around:
            return None if self.threads else Toucher(BLOCK_CODE, -1, (BLOCK_CODE,), 0, {})
        party, threads = (self.agent,), self.thread_ranges
        if once := enclosing(op, ops.OnceOp):
            party, threads = part.party(once, self.agent), {}
        elif around[-1].at_level is Level.GROUP:
            party = self.group
        if not self.threads or not self._leads(party):
            return None
        owner = self.group[0] if root_owners & Level.GROUP else 0
        return Toucher(self.agent, self._team(op), party, owner, threads)

    def _touch(self, top: Operation, access: Access, footprint: Footprint) -> None:
        op, flow, names = access.op, self.flow, self.names
        if not (by := self._toucher(op, self.part.dependence.owners(footprint.root))):
            return
        point, outside = flow.points[op], flow.points[top]
        path = list(conjuncts(point.since(outside).substitute(names.uniform)))
        if FALSE in path:
            return
        tests = [
            each for each in path if each.symbols and not any(map(names.is_inner, each.symbols))
        ]
        rest = all_of(each for each in path if each not in tests)
        footprint = footprint.substitute(names.uniform)
        footprint = footprint._replace(
            condition=footprint.condition & rest & (self.members if by.threads else TRUE),
            exact=footprint.exact and not any(self._may_skip(op, top)),
        )
        free = frozenset(filter(names.is_inner, footprint.symbols))
        end, ticks = Label(), [pace.clock.done for _, pace in names.loops]
        if tests:
            self.emit(Branch(op, names.from_the_end(all_of(tests)), end, end))
        future = op.future if isinstance(op, ops.AsyncOp) and op.asynchronous else None
        action = Action(
            Verb.TOUCH, op, (), (future,) if future and future in self.part.futures else ()
        )
        self.emit(
            OnMemory(action, Touch(access, footprint, by, free, ticks)), end if tests else None
        )

    def _may_skip(self, op: Operation, top: Operation) -> Iterator[bool]:
        """For each loop from `op` out to `top`, whether it may end before its bound."""
        around = takewhile(lambda each: each is not top.parent_op(), ancestors(op))
        return (self.flow.structure.leaves_early(e) for e in around if isinstance(e, ops.LOOPS))
