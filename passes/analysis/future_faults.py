"""What each statement does to a group of futures, and the faults that it may be."""

from __future__ import annotations

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import product
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, Junction, Literal, any_of, eq
from choreo_dialect.effects import Access, Kind, accesses
from choreo_dialect.layout import Layout
from choreo_dialect.traversal import users
from choreo_dialect.types import FUTURE

from .footprints import Placement, Resolver, element_of, elements_view, footprints, placements
from .future_dataflow import FuturePaths
from .future_lattice import Copy, Holding, Slot, State, Status
from .future_pools import futures_of, is_used, partition
from .structure import Structure
from .values import ValueFlow
from .witness import is_data

# With thousands of copies in flight, not each can be compared with each.
_SPARE_COMPARISONS = 2000
_COMPARISONS_FOR_A_MENTION = 1


def needs_checking(op: Operation) -> bool:
    return isinstance(op, ops.WaitLikeOp | ops.FutureDataOp) or (
        isinstance(op, ops.AsyncOp) and op.asynchronous is not None
    )


def follow_futures(flow: ValueFlow) -> Iterator[FutureRules]:
    """Follow each group of futures that could be misused."""
    spare = _SPARE_COMPARISONS
    for futures, mentions in _groups(flow.structure):
        if any(map(needs_checking, mentions)):
            spare += _COMPARISONS_FOR_A_MENTION * len(mentions)
            rules = FutureRules(flow, futures, mentions, spare)
            rules.follow()
            spare = rules.comparisons
            yield rules


def chosen_when(read: ops.FutureDataOp, structure: Structure) -> list[tuple[SSAValue, int]]:
    """If only `select` takes this data: the values of the indices that choose it."""
    selects = [op for op in users(read.result) if isinstance(op, ops.SelectOp)]
    known = (structure.definition(op.index) < structure.position[read] for op in selects)
    if len(selects) < len(users(read.result)) or not all(known):
        return []
    return [
        (op.index, number)
        for op in selects
        for number, option in enumerate(op.options)
        if option is read.result
    ]


def _groups(structure: Structure) -> list[tuple[list[SSAValue], list[Operation]]]:
    """Futures whose states bear on each other, each group with the ops that mention it."""
    pools, roots = structure.aliases.pools, structure.aliases.roots
    named = [
        (op, list(op.results) if type(op) is ops.FutureOp else futures_of(op))
        for op in structure.program
    ]
    named = [(op, futures) for op, futures in named if futures]
    links = [futures for op, futures in named if type(op) is not ops.InvalidOp]
    holders: dict[SSAValue, list[SSAValue]] = {}
    for pool in dict.fromkeys(pools.values()):
        for root in roots(pool.reads[0].result) if pool.reads else ():
            holders.setdefault(root, []).append(pool.futures[0])
    for op, _ in named:
        if isinstance(op, ops.AsyncOp) and op.future and op.asynchronous:
            touched = [root for access in accesses(op) for root in roots(access.view)]
            links.append([op.future, *(f for root in touched for f in holders.get(root, ()))])
            holders.update((root, holders[root][:1]) for root in touched if root in holders)
    groups = [(group, list[Operation]()) for group in partition(list(pools), links)]
    mentions = {future: ops for group, ops in groups for future in group}
    for op, futures in named:
        for found in (mentions[future] for future in futures):
            found += [] if found and found[-1] is op else [op]
    return groups


def _compares_data(meets: Formula) -> bool:
    """Whether loaded indices decide if two places meet, so that the right data keeps them apart."""
    if isinstance(meets, Junction):
        return any(map(_compares_data, meets.parts))
    assert isinstance(meets, Literal)
    return meets.is_equation and any(map(is_data, meets.poly.atoms()))


class Finding(NamedTuple):
    """A kind of fault at one place. `copy` started what is in flight; `future` names it."""

    code: str
    copy: ops.AsyncOp | None
    future: SSAValue | None = None
    is_warning: bool = False


class Visit(NamedTuple):
    """One state at one place: when each fault happens, and when it provably does."""

    state: State
    possible: dict[Finding, Formula]
    certain: dict[Finding, Formula]


class FutureRules(FuturePaths):
    def __init__(
        self, flow: ValueFlow, futures: list[SSAValue], mentions: list[Operation], comparisons: int
    ) -> None:
        super().__init__(flow, futures, mentions)
        self.comparisons = comparisons
        self.visits: dict[tuple[Operation | Block, bool], list[Visit]] = {}
        """By place, and by whether it is futures leaving scope there."""
        self.completions: list[tuple[Operation, Copy, State]] = []
        """The copies that are in flight up to each wait."""
        self.passed_from: dict[Operation, Operation] = {}
        """For an op in a stretch that was passed over, the first op of that stretch."""
        self.saw_unknown = False

    def visit(self, at: Operation | Block, state: State, *, leaving: bool = False) -> Visit:
        self.visits.setdefault((at, leaving), []).append(visit := Visit(state, {}, {}))
        return visit

    @staticmethod
    def note(visit: Visit, finding: Finding, when: Formula = TRUE, *, exact: bool = True) -> None:
        for table in (visit.possible, visit.certain)[: 1 + exact]:
            table[finding] = table.get(finding, FALSE) | when

    # What statements do

    def leave(self, futures: list[SSAValue], at: Operation | Block, state: State) -> None:
        visit = self.visit(at, state, leaving=True) if futures else None
        for future in futures:
            slot = state.holding.slots[self.index[future]]
            if visit and slot.status is Status.IN_FLIGHT and slot.copy:
                self.note(visit, Finding("missing-wait", slot.copy.op, future))

    def pass_over(self, first: Operation, end: int, state: State) -> None:
        flow, flying = self.flow, state.holding.in_flight
        lists: list[list[Access]] = []
        for copy in flying:
            for access in sorted(accesses(copy.op), key=lambda access: not access.writes):
                conflicting = flow.accesses if access.writes else flow.writes
                lists += [conflicting[root] for root in self.roots(access.view)]

        def position(access: Access) -> int:
            return self.structure.position[access.op]

        touching: dict[Operation, None] = {}
        for each in {id(each): each for each in lists}.values():
            start = bisect_left(each, self.structure.position[first], key=position)
            stop = bisect_left(each, end, key=position)
            if stop - start > self.comparisons:
                stop, self.saw_unknown = start + self.comparisons, True
            self.comparisons -= stop - start
            touching.update(dict.fromkeys(access.op for access in each[start:stop]))
        resolve = self.resolver(state.holding)
        for op in touching:
            self.passed_from[op] = first
            self.conflicts(self.visit(op, state), accesses(op), flying, resolve)

    def roots(self, view: SSAValue) -> list[SSAValue]:
        return self.flow.aliases.roots(view)

    def resolver(self, holding: Holding, owner: Slot | None = None) -> Resolver:
        data = dict(holding.data)

        def resolve(view: SSAValue) -> Sequence[Placement] | None:
            if owner and isinstance(view.owner, ops.AllocOp) and view.owner.owned:
                return [Placement(Layout.dense(owner.storage, self.flow.layout(view).sizes))]
            return data.get(view)

        return resolve

    def conflicts(
        self, visit: Visit, touching: Sequence[Access], flying: list[Copy], resolve: Resolver
    ) -> None:
        flow = self.flow
        for access in touching if flying else ():
            position = self.structure.position[access.op]
            for here, copy in product(footprints(flow, access, resolve), flying):
                if isinstance(access.op, ops.AsyncOp) and access.op.may_follow(copy.op):
                    continue
                sides = list(zip(copy.op.CONFLICTS, (copy.destination, copy.source), strict=True))
                for code, places in sides[: 1 + access.writes]:
                    warning = code == "source-clobbered" and access.kind is Kind.MAY_WRITE
                    finding = Finding(code, copy.op, self.holder(visit, copy), warning)
                    for place in (p for p in places if p.layout.base is here.root):
                        if self.is_whole(place.layout):  # whatever the index is
                            meets = here.condition & place.condition
                        else:
                            meets = here.meets(element_of(flow, place, position))
                        exact = here.exact and not _compares_data(meets)
                        exact = exact and place.exact and type(access.op) is not ops.InvalidOp
                        self.note(visit, finding, meets, exact=exact)

    def is_whole(self, layout: Layout) -> bool:
        if layout.base.type == FUTURE:
            return layout == Layout.dense(layout.base, layout.sizes)
        return layout == self.flow.layout(layout.base)

    def holder(self, visit: Visit, copy: Copy) -> SSAValue | None:
        slots = zip(self.futures, visit.state.holding.slots, strict=True)
        return next((future for future, slot in slots if slot.copy == copy), None)

    def step(self, op: Operation, state: State) -> list[State]:
        holding, index = state.holding, self.index
        match op:
            case ops.WaitLikeOp():
                options = self.options(op, op.future, state)
                return [
                    s._replace(holding=self.wait(op, self.visit(op, s), future))
                    for future, s in options
                ]
            case ops.AsyncOp():
                ways: list[tuple[list[SSAValue], State]] = [([], state)]
                for future in op.awaited:
                    ways = [
                        ([*after, f], s)
                        for after, old in ways
                        for f, s in self.options(op, future, old)
                    ]
                return [
                    s._replace(holding=self.issue(op, self.visit(op, s), after))
                    for after, s in ways
                ]
            case ops.RotateOp():
                slots = [holding.slots[index[future]] for future in op.futures]
                for future, slot in zip(op.futures, slots[1:] + slots[:1], strict=True):
                    holding = holding.with_slot(index[future], slot)
            case ops.FutureDataOp():
                slot, visit = holding.slots[index[op.future]], self.visit(op, state)
                if slot.status is Status.EMPTY and is_used(op.result):
                    choices = chosen_when(op, self.structure)
                    chosen = any_of(eq(self.flow.poly(i), number) for i, number in choices)
                    finding = Finding("empty-future", None, op.future)
                    self.note(visit, finding, chosen if choices else TRUE)
                if slot.status is not Status.UNKNOWN:
                    places = slot.copy.destination if slot.copy else ()
                    holding = holding._replace(data=(*holding.data, (op.result, places)))
                self.saw_unknown |= slot.status is Status.UNKNOWN
            case ops.InvalidOp():
                for future in (f for f in futures_of(op) if f in index):
                    holding = holding.with_slot(index[future], Slot(Status.UNKNOWN, future))
            case _:
                pass
        return [state._replace(holding=holding)]

    def options(
        self, op: Operation, future: SSAValue, state: State
    ) -> list[tuple[SSAValue, State]]:
        """Each future that `future` may name, with the state in which it does."""
        if not isinstance(select := future.owner, ops.SelectOp):
            return [(future, state)]
        chosen = self.flow.poly(select.index)
        return [
            found
            for position, option in enumerate(select.options)
            for narrowed in self.feasible(op, [state], eq(chosen, position))
            for found in self.options(op, option, narrowed)
        ]

    def finished(self, future: SSAValue, slot: Slot, status: Status) -> Slot:
        """Keep no more of a complete copy than matters, so that equal states are found equal."""
        pool = self.flow.aliases.pools[future]
        copy = slot.copy and slot.copy._replace(source=())
        if copy and not pool.reads:
            copy = copy._replace(destination=(), age=0)
        return Slot(status, slot.storage, copy)

    def wait(self, op: ops.WaitLikeOp, visit: Visit, future: SSAValue) -> Holding:
        holding = visit.state.holding
        slot = holding.slots[self.index[future]]
        if slot.copy and slot.status in (Status.WAITED, Status.SYNCHRONOUS):
            code = "double-wait" if slot.status is Status.WAITED else "wait-on-sync"
            self.note(visit, Finding(code, slot.copy.op, future))
        if slot.status not in (Status.IN_FLIGHT, Status.FOLLOWED):
            return holding
        self.completions += [(op, c, visit.state) for c in slot.copies if c in holding.in_flight]
        return holding.with_slot(
            self.index[future], self.finished(future, slot, Status.WAITED)
        ).without(slot.copies)

    def issue(self, op: ops.AsyncOp, visit: Visit, after: list[SSAValue]) -> Holding:
        holding = visit.state.holding
        flying = holding.in_flight
        behind: dict[Copy, None] = {}
        for index in map(self.index.__getitem__, after):
            slot = holding.slots[index]
            behind.update(dict.fromkeys(copy for copy in slot.copies if copy in flying))
            if slot.status is Status.IN_FLIGHT:
                holding = holding.with_slot(index, slot._replace(status=Status.FOLLOWED))
        own = holding.slots[self.index[op.future]] if op.future else None
        if own and own.status is Status.IN_FLIGHT and own.copy:
            self.note(visit, Finding("missing-wait", own.copy.op, op.future))
            flying = [copy for copy in flying if copy not in own.copies]
        resolve = self.resolver(holding, own)
        self.conflicts(
            visit, accesses(op), [copy for copy in flying if copy not in behind], resolve
        )
        if op.future and own:
            read = (elements_view(access) for access in accesses(op) if not access.writes)
            written = (access.view for access in accesses(op) if access.writes)
            source, destination = (
                tuple(place for view in views for place in placements(self.flow, view, resolve))
                for views in (read, written)
            )
            copy = Copy(op, source, destination)
            slot = Slot(Status.IN_FLIGHT, own.storage, copy, tuple(behind))
            if not op.asynchronous:
                slot = self.finished(op.future, slot, Status.SYNCHRONOUS)
            holding = holding.with_slot(self.index[op.future], slot)
        return holding if op.asynchronous else holding.without(behind)
