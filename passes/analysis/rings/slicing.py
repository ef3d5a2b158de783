"""The part of a block that bears on its events, and the classes of threads that run it alike."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from itertools import takewhile

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, Formula, all_of, conjuncts
from choreo_dialect.algebra.poly import Interval, Poly, Symbol
from choreo_dialect.effects import Access, accesses
from choreo_dialect.levels import Level
from choreo_dialect.materialize import source_of
from choreo_dialect.ops.parallel import level_at, levels_around
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.traversal import ancestors, enclosing, find, users
from choreo_dialect.types import element_type, is_integer

from ..footprints import Footprint, footprints
from ..future_pools import futures_of
from ..roles import Roles, Threads, first_of, inner_regions, signals_of
from ..uniformity import VOLATILE, Dependence, union
from ..values import ValueFlow
from ..variables import inferred_range, is_plain_variable

EVENT_OPS = (ops.SignalOp, ops.BindOp, ops.EventOp)
BLOCK_CODE = 0
"""The number of the agent that runs the block's own code. It has no threads."""

_MOST_AGENTS = 72


class Unfollowable(Exception):
    """The block cannot be reduced to a skeleton. The text says why."""


class LoopFreeFlow(ValueFlow):
    """Leaves the variables that loops or regions change to the skeleton, which runs the stores."""

    def follows(self, variable: SSAValue) -> bool:
        repeated_by, home = self.structure.repeated_by, variable.owner
        assert isinstance(home, Operation)
        stores = (op for op in users(variable) if isinstance(op, ops.StoreOp))
        is_repeated = any(repeated_by.get(op) is not repeated_by.get(home) for op in stores)
        return not is_repeated and super().follows(variable)

    def interval_of(self, value: SSAValue) -> Interval:
        if not (isinstance(load := value.owner, ops.LoadOp) and _is_variable(load.view)):
            return super().interval_of(value)
        if load.view not in self._ranges:
            stores = [op for op in users(load.view) if isinstance(op, ops.StoreOp)]
            stores.sort(key=self.structure.position.__getitem__)
            self._ranges[load.view] = inferred_range(load.view, stores) if stores else (0, 0)
        return self._ranges[load.view]


def _is_variable(buffer: SSAValue) -> bool:
    is_scalar = isinstance(alloc := buffer.owner, ops.AllocOp) and not alloc.sizes
    return is_scalar and is_integer(element_type(buffer)) and is_plain_variable(buffer)


class Slice:
    """An agent is a set of threads in one group that take the same path through `control`."""

    def __init__(self, roles: Roles, dependence: Dependence, block: ops.ParallelOp) -> None:
        self.roles, self.dependence, self.block = roles, dependence, block
        self.flow = flow = roles.flow
        self.program = flow.structure.inside(block)
        self.events = [op for op in self.program if isinstance(op, ops.EventOp)]
        if any(isinstance(op, ops.InvalidOp) for op in self.program):
            raise Unfollowable("it has errors")
        regions = find(block, ops.ParallelOp)[1:]
        self.regions = list(filter(self._is_entered, regions))
        """The regions whose threads are followed. Any other is one step of the code around it."""
        if not all(map(roles.knows, self.regions)):
            raise Unfollowable("the number of its threads is only known at run time")
        inside = flow.structure.inside
        self.hidden = {op for r in regions if r not in self.regions for op in inside(r)}
        self.touches = self._find_touches()
        self.futures = {future for op in self.touches for future in self._pool_in_flight(op)}
        self.variables: dict[SSAValue, list[ops.StoreOp]] = {}
        self.essential: set[Operation] = set()
        """The ops that are steps of the skeleton whatever their barriers are, and all around."""
        self.control: set[Operation] = set()
        """Those, and the barriers with all around them."""
        self._decisive: list[tuple[Operation, Formula | Poly]] = []
        self._find_control()
        self.agents = self._partition()
        bound = (ops.slot_of(op.slot) for op in self.program if isinstance(op, ops.BindOp))
        events = dict.fromkeys(slot.declaration for slot in bound)
        self.binders = [agent for e in events for agents in self.triggerers(e) for agent in agents]
        """Each agent once for each slot with bound copies that it triggers."""

    def _is_entered(self, op: ops.ParallelOp) -> bool:
        top, barriers = inner_regions(op)[0], find(op, ops.BarrierOp)
        reaches_out = op is not top and any(b.shared_per is Level.BLOCK for b in barriers)
        return bool(find(top if reaches_out else op, EVENT_OPS))

    def _find_touches(self) -> dict[Operation, list[tuple[Access, Footprint]]]:
        """The accesses to whatever the block writes, and several of its threads may touch."""
        roots = self.flow.aliases.roots
        made = [access for op in self.program for access in accesses(op) if access.is_certain]
        written = {root for access in made if access.writes for root in roots(access.view)}
        shared = {
            root
            for access in made
            if not written.isdisjoint(roots(access.view)) and self._is_concurrent(access.op)
            for root in roots(access.view)
            if root in written and not is_fragment(root) and not self._is_private(root)
        }
        found: dict[Operation, list[tuple[Access, Footprint]]] = {}
        for access in (a for a in made if not shared.isdisjoint(roots(a.view))):
            places = (f for f in footprints(self.flow, access) if f.root in shared)
            found.setdefault(access.op, []).extend((access, place) for place in places)
        return found

    def _is_concurrent(self, op: Operation) -> bool:
        return is_bound(op) or any(r in self.regions for r in inner_regions(op))

    def _is_private(self, root: SSAValue) -> bool:
        return bool(self.dependence.owners(root) & Level.THREAD)

    def _pool_in_flight(self, op: Operation) -> list[SSAValue]:
        """The futures that may hold `op`, unless nothing can synchronise while it is in flight."""
        if not (isinstance(op, ops.AsyncOp) and op.asynchronous and op.future):
            return []
        pool = self.flow.aliases.pools[op.future]
        scope = self.flow.structure.inside(pool.home.parent_op() or self.block)
        synchronises = any(
            isinstance(each, EVENT_OPS) or (isinstance(each, ops.BarrierOp) and not each.implied)
            for each in scope
        )
        is_waited_for_by_issuers = is_bound(op) or _stays_in_its_party(op, pool.futures)
        is_followed = synchronises and is_waited_for_by_issuers and op not in self.hidden
        return list(pool.futures) if is_followed else []

    # Control

    def _find_control(self) -> None:
        for op in (op for op in self.program if op not in self.hidden):
            if isinstance(op, ops.SignalOp | ops.BindOp):
                self._depend_on(op, self.flow.poly(ops.slot_of(op.slot).index))
            if isinstance(op, EVENT_OPS) or not self.futures.isdisjoint(futures_of(op)):
                self._require(op, self.essential)
            elif isinstance(op, ops.BarrierOp):
                self._require(op, self.control)
        for symbol in (s for each in self.touches.values() for _, f in each for s in f.symbols):
            variable = self.variable_read_by(symbol)
            if variable and not self.dependence.contents(variable) & (Level.THREAD | VOLATILE):
                self._follow(variable)
        exits = [op for op in self.program if isinstance(op, ops.ExitOp) and op not in self.hidden]
        while due := [op for op in exits if op not in self.essential and self._matters(op)]:
            for op in due:
                self._require(op, self.essential)

    def _matters(self, exit: ops.ExitOp) -> bool:
        return exit.target in self.control or exit.target is self.block

    def around(self, op: Operation) -> Iterator[Operation]:
        return takewhile(lambda parent: parent is not self.block, ancestors(op))

    def _require(self, op: Operation, among: set[Operation]) -> None:
        flow = self.flow
        for each in takewhile(lambda each: each not in among, (op, *self.around(op))):
            is_new = each not in self.control
            among.add(each)
            self.control.add(each)
            if is_new and isinstance(each, ops.BranchOp):
                self._depend_on(each, flow.formula(each.condition))
            elif is_new and isinstance(each, ops.LOOPS):
                for bound in flow.loops[each].counters[0][1:3]:
                    if isinstance(bound, Poly):
                        self._depend_on(each, bound)

    def _depend_on(self, op: Operation, item: Formula | Poly) -> None:
        self._decisive.append((op, item))
        for variable in filter(None, map(self.variable_read_by, item.symbols)):
            self._follow(variable)

    def variable_read_by(self, symbol: Symbol) -> SSAValue | None:
        """The integer variable of the block that `symbol` was loaded from."""
        load = value.owner if (value := source_of(symbol)) else None
        if not (isinstance(load, ops.LoadOp) and _is_variable(load.view)):
            return None
        return load.view if self.flow.structure.is_inside(load.view, self.block) else None

    def _follow(self, variable: SSAValue) -> None:
        stores = [op for op in users(variable) if isinstance(op, ops.StoreOp)]
        if variable in self.variables or not self.hidden.isdisjoint(stores):
            return
        self.variables[variable] = stores
        for store in stores:
            self._require(store, self.essential)
            self._depend_on(store, self.flow.poly(store.value))

    # Agents

    def _partition(self) -> list[Threads]:
        roles, cuts = self.roles, list[Threads]()
        for region in self.regions:
            nest = roles.nest(region)
            cuts += [roles.everyone(region), *map(nest.group, range(nest.groups))]
        agents = [each] if (each := union(cuts)) else []
        for op, item in self._decisive:
            cuts += self._cases(op, item) if inner_regions(op) else ()
        for cut in dict.fromkeys(cuts):
            agents = [part for each in agents for part in (each & cut, each & ~cut) if part]
            if len(agents) > _MOST_AGENTS:
                raise Unfollowable("too many of its threads take paths of their own")
        return [0, *sorted(agents, key=first_of)]

    def _cases(self, op: Operation, item: Formula | Poly) -> list[Threads]:
        """Threads that do not get to `op`, or that all fail its condition, are not told apart."""
        roles, live = self.roles, self.roles.reaching(op)
        if isinstance(item, Poly):
            return [threads & live for threads in roles.cases(op, item).values()]
        live &= roles.satisfying(op, [item])
        cases = (each for part in conjuncts(item) for each in roles.cases(op, part).values())
        return [live, *(threads & live for threads in cases)]

    def among(self, threads: Threads) -> tuple[int, ...]:
        return tuple(number for number, agent in enumerate(self.agents) if agent & threads)

    def party(self, op: ops.BarrierOp | ops.OnceOp | ops.EventOp, agent: int) -> tuple[int, ...]:
        per = op.shared_per or Level.BLOCK
        if not self.roles.has_fixed_parties(op, per, self.dependence):
            raise Unfollowable("a barrier is among threads that are chosen at run time")
        parties = self.roles.parties(op, per)
        return self.among(next((each for each in parties if each & self.agents[agent]), 0))

    def triggerers(self, event: ops.EventOp) -> list[tuple[int, ...]]:
        slots = self.roles.triggerers(signals_of(event, ops.TriggerOp), event.length)
        return list(map(self.among, slots))

    def has_own_copy(self, variable: SSAValue, agent: int) -> bool:
        """Whether the stores that an agent runs are all that its loads of `variable` can see."""
        roles, owners, own = self.roles, self.dependence.owners(variable), self.agents[agent]
        for store in (op for op in self.variables[variable] if levels_around(op) & ~owners):
            nest = roles.nest(store)
            scope = nest.group(first_of(own) // nest.width) if own and owners & Level.GROUP else -1
            cases = roles.cases(store, all_of(roles.conditions(store)))
            ways = [each & scope for case, each in cases.items() if case is not FALSE]
            ways = list(filter(None, ways))
            if not ways:
                continue
            instances = ways[0].bit_count() // (
                1 if level_at(store) is Level.THREAD else nest.width
            )
            is_constant = self.flow.poly(store.value).constant is not None
            if len(ways) > 1 or not ways[0] & own or (instances > 1 and not is_constant):
                return False
        return True


def _stays_in_its_party(op: ops.AsyncOp, futures: Sequence[SSAValue]) -> bool:
    """If others wait for it, or the party's threads wait apart, it is done when it is issued."""
    waits = [each for f in futures for each in users(f) if isinstance(each, ops.WaitLikeOp)]
    if any(enclosing(wait, ops.TeamOp) is not enclosing(op, ops.TeamOp) for wait in waits):
        return False
    is_collective = isinstance(op, ops.DmaOp) and isinstance(op.parent_op(), ops.OnceOp)
    return not is_collective or all(isinstance(wait.next_op, ops.BarrierOp) for wait in waits)


def is_bound(op: Operation) -> bool:
    """Whether `op` is a copy that an event, and not a wait of its own, completes."""
    future = op.future if isinstance(op, ops.AsyncOp) and op.asynchronous else None
    return future is not None and any(isinstance(user, ops.BindOp) for user in users(future))
