from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, all_of, any_of, eq
from choreo_dialect.algebra.prover import Witness, find_witness, proves
from choreo_dialect.attributes import Number, word
from choreo_dialect.builder import UNIT, Builder
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.layout import Layout
from choreo_dialect.provenance import location_of, name_of
from choreo_dialect.traversal import enclosing, find
from choreo_dialect.types import INDEX

from .analysis.certainty import describe_witness
from .analysis.effects import Access, Kind, accesses
from .analysis.footprints import (
    Placement,
    Resolver,
    element_of,
    elements_view,
    footprints,
    placements,
)
from .analysis.future_paths import FuturePaths
from .analysis.future_states import Copy, Holding, Places, Slot, State, Status
from .analysis.futures import futures_of, is_used, partition
from .analysis.paths import Point
from .analysis.statistics import record
from .analysis.structure import Structure
from .analysis.values import ValueFlow, is_choosable
from .base import FunctionPass
from .map_levels import map_levels
from .resolve_with import resolve_with

_MOST_ATTEMPTS = 6


class CheckFutures(FunctionPass):
    """Check every path for missing and repeated waits, and for uses of memory that is in flight.

    A copy that nothing can disturb before its wait is marked `in_flight`. Data that may come
    from an empty future gets a run-time check.
    """

    name = "choreo-check-futures"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        resolve_with(function)
        map_levels(function, diagnostics)
        if not any(map(_needs_checking, find(function, (ops.DmaOp, ops.WaitOp, ops.FutureDataOp)))):
            return
        flow = ValueFlow(function, distinct_arguments=True)
        unfilled: list[ops.FutureDataOp] = []
        for futures, mentions in _groups(flow.structure):
            if any(map(_needs_checking, mentions)):
                checker = _Checker(flow, futures, mentions)
                checker.follow()
                unfilled += checker.conclude(diagnostics)
        builder = Builder(function)
        for op in unfilled:
            filled = builder.after(op).value(
                ops.GeometryOp, op.results, INDEX, field=word("filled"), position=Number.of(0)
            )
            builder.check(
                builder.compare("ne", filled, builder.index(0)),
                "empty-future",
                [_EMPTY.format(_name(op.future))],
            )


_EMPTY = "{} has not been assigned, so it has no data"


def _needs_checking(op: Operation) -> bool:
    return isinstance(op, ops.WaitOp | ops.FutureDataOp) or "asynchronous" in op.properties


def _name(future: SSAValue | None) -> str:
    return f"`{name}`" if future and (name := name_of(future)) else "the copy"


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
    for future, pool in pools.items():
        for root in roots(pool.reads[0].result) if pool.reads else ():
            holders.setdefault(root, []).append(future)
    for op, _ in named:
        if isinstance(op, ops.DmaOp) and op.future and op.asynchronous:
            touched = roots(op.source) + roots(op.destination)
            links.append([op.future, *(f for root in touched for f in holders.get(root, ()))])
    groups = [(group, list[Operation]()) for group in partition(list(pools), links)]
    mentions = {future: ops for group, ops in groups for future in group}
    for op, futures in named:
        for found in (mentions[future] for future in futures):
            found += [] if found and found[-1] is op else [op]
    return groups


class Finding(NamedTuple):
    """A kind of fault at one place. `copy` started what is in flight; `future` names it."""

    code: str
    copy: ops.DmaOp | None
    future: SSAValue | None = None
    is_warning: bool = False


class Visit(NamedTuple):
    """One state at one place: when each fault happens, and when it provably does."""

    state: State
    possible: dict[Finding, Formula]
    certain: dict[Finding, Formula]


class _Checker(FuturePaths):
    def __init__(self, flow: ValueFlow, futures: list[SSAValue], mentions: list[Operation]) -> None:
        super().__init__(flow, futures, mentions)
        self.ordered_mentions = mentions
        self.visits: dict[tuple[Operation | Block, bool], list[Visit]] = {}
        """By place, and by whether it is futures leaving scope there."""
        self.entered: dict[Operation, Operation] = {}
        """For an op in a region that was passed over, that region's op."""
        self.roots = {
            r
            for op in mentions
            if isinstance(op, ops.DmaOp)
            for a in accesses(op)
            for r in flow.aliases.roots(a.view)
        }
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

    def pass_over(self, op: Operation, state: State) -> None:
        roots = self.flow.aliases.roots
        for inner in (op, *self.structure.inside(op)):
            touching = [a for a in accesses(inner) if not self.roots.isdisjoint(roots(a.view))]
            if touching:
                self.entered[inner] = op
                self.conflicts(
                    self.visit(inner, state),
                    touching,
                    state.holding.in_flight,
                    self.resolver(state.holding),
                )

    def resolver(self, holding: Holding, owner: Slot | None = None) -> Resolver:
        data = dict(holding.data)

        def resolve(view: SSAValue) -> Sequence[Placement] | None:
            if owner and isinstance(view.owner, ops.AllocOp) and view.owner.owned:
                return [Placement(Layout.dense(owner.storage, self.flow.layout(view).sizes))]
            return data.get(view)

        return resolve

    def conflicts(
        self, visit: Visit, touching: list[Access], flying: list[Copy], resolve: Resolver
    ) -> None:
        flow = self.flow
        for access in touching if flying else ():
            position = self.structure.position[access.op]
            for here in footprints(flow, access, resolve):
                for copy in flying:
                    sides = [
                        ("use-before-wait", copy.destination),
                        ("source-clobbered", copy.source),
                    ]
                    for code, places in sides[: 1 + access.writes]:
                        warning = code == "source-clobbered" and access.kind is Kind.MAY_WRITE
                        for place in (p for p in places if p.layout.base is here.root):
                            meets = here.meets(element_of(flow, place, position))
                            exact = (
                                here.exact
                                and place.exact
                                and not isinstance(access.op, ops.InvalidOp)
                            )
                            self.note(
                                visit,
                                Finding(code, copy.op, self.holder(visit, copy), warning),
                                meets,
                                exact=exact,
                            )

    def holder(self, visit: Visit, copy: Copy) -> SSAValue | None:
        slots = zip(self.futures, visit.state.holding.slots, strict=True)
        return next((future for future, slot in slots if slot.copy == copy), None)

    def step(self, op: Operation, state: State) -> list[State]:
        holding, index = state.holding, self.index
        match op:
            case ops.WaitOp():
                options = self.options(op, op.future, state)
                return [
                    s._replace(holding=self.wait(self.visit(op, s), future))
                    for future, s in options
                ]
            case ops.DmaOp():
                choices: list[tuple[list[SSAValue], State]] = [([], state)]
                for future in op.after:
                    choices = [
                        ([*after, f], s)
                        for after, old in choices
                        for f, s in self.options(op, future, old)
                    ]
                return [
                    s._replace(holding=self.issue(op, self.visit(op, s), after))
                    for after, s in choices
                ]
            case ops.RotateOp():
                slots = [holding.slots[index[future]] for future in op.futures]
                for future, slot in zip(op.futures, slots[1:] + slots[:1], strict=True):
                    holding = holding.with_slot(index[future], slot)
            case ops.FutureDataOp():
                slot, visit = holding.slots[index[op.future]], self.visit(op, state)
                if slot.status is Status.EMPTY and is_used(op.result):
                    self.note(visit, Finding("empty-future", None, op.future))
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

    def wait(self, visit: Visit, future: SSAValue) -> Holding:
        holding = visit.state.holding
        slot = holding.slots[self.index[future]]
        if slot.copy and slot.status in (Status.WAITED, Status.SYNCHRONOUS):
            code = "double-wait" if slot.status is Status.WAITED else "wait-on-sync"
            self.note(visit, Finding(code, slot.copy.op, future))
        if slot.status not in (Status.IN_FLIGHT, Status.FOLLOWED):
            return holding
        return holding.with_slot(
            self.index[future], self.finished(future, slot, Status.WAITED)
        ).without(slot.copies)

    def issue(self, op: ops.DmaOp, visit: Visit, after: list[SSAValue]) -> Holding:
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
            source: Places = tuple(placements(self.flow, elements_view(accesses(op)[0]), resolve))
            copy = Copy(op, source, tuple(placements(self.flow, op.destination, resolve)))
            slot = Slot(Status.IN_FLIGHT, own.storage, copy, tuple(behind))
            if not op.asynchronous:
                slot = self.finished(op.future, slot, Status.SYNCHRONOUS)
            holding = holding.with_slot(self.index[op.future], slot)
        return holding if op.asynchronous else holding.without(behind)

    # Verdicts

    def point_of(self, at: Operation | Block) -> Point:
        return self.flow.ends[at] if isinstance(at, Block) else self.flow.points[at]

    def conclude(self, diagnostics: Diagnostics) -> list[ops.FutureDataOp]:
        """Report what is certain, and return the reads that need a run-time check."""
        undecided: set[Operation | Block] = set()
        for (at, _), visits in self.visits.items():
            point = self.point_of(at)
            findings = dict.fromkeys(finding for visit in visits for finding in visit.possible)
            for finding in findings:
                faulty = [
                    v
                    for v in visits
                    if finding in v.possible and not self.is_ruled_out(point, v, finding)
                ]
                if not faulty:
                    continue
                if witness := self.counterexample(at, finding, faulty, visits):
                    self.report(diagnostics, at, finding, describe_witness(witness, point))
                if not finding.is_warning:
                    undecided.add(at)
        record(self.structure.function, sum(at not in undecided for at, _ in self.visits))
        sure = self.is_complete and not self.saw_unknown
        if sure and all(isinstance(at, ops.FutureDataOp) for at in undecided) and self.is_uniform():
            for op in self.ordered_mentions:
                if isinstance(op, ops.DmaOp) and op.asynchronous:
                    op.in_flight = UNIT
        reads = (op for op in self.ordered_mentions if isinstance(op, ops.FutureDataOp))
        return [op for op in reads if op in undecided or (not sure and is_used(op.result))]

    def is_uniform(self) -> bool:
        """Whether the same instances issue and wait, so that completing a copy is one's own job."""
        mentions = [op for op in self.ordered_mentions if not isinstance(op, ops.FutureDataOp)]
        regions = {enclosing(op, ops.ParallelOp) for op in mentions}
        copies = {
            isinstance(op.parent_op(), ops.OnceOp) for op in mentions if isinstance(op, ops.DmaOp)
        }
        ordered = all(
            isinstance(op.next_op, ops.BarrierOp) for op in mentions if isinstance(op, ops.WaitOp)
        )
        return len(regions) == 1 and (copies == {False} or (copies == {True} and ordered))

    def is_ruled_out(self, point: Point, visit: Visit, finding: Finding) -> bool:
        fault = visit.possible[finding] & visit.state.needs
        return fault is FALSE or (
            fault is not TRUE and proves(self.flow.facts(point, fault.symbols), ~fault)
        )

    def counterexample(
        self, at: Operation | Block, finding: Finding, faulty: list[Visit], visits: list[Visit]
    ) -> Witness | None:
        flow, point = self.flow, self.point_of(at)
        to_home = flow.sufficient(flow.points[self.home])
        region = self.entered.get(at) if isinstance(at, Operation) else None
        rest_of_way = flow.sufficient(point, flow.points[region]) if region else []
        whole_way = flow.sufficient(point)
        if to_home is None or rest_of_way is None or whole_way is None:
            return None
        followed = {
            c.symbol
            for loop in flow.loops.values()
            if self.is_followed(loop.op, region, at)
            for c in loop.carried
        }
        # Either one path to here is known in full, or the fault is in every state there can be.
        attempts = [
            flow.pinned([*to_home, *rest_of_way, v.state.suffices, v.certain[finding]], followed)
            for v in faulty
            if finding in v.certain and v.state.suffices is not FALSE
        ][:_MOST_ATTEMPTS]
        if self.is_complete:
            faults = [v.certain.get(finding, FALSE) for v in visits]
            faults = [fault if self.past.isdisjoint(fault.symbols) else FALSE for fault in faults]
            # Other states may have the same fault for another copy.
            others = [
                any_of(
                    f for other, f in v.certain.items() if other.code == finding.code and f is TRUE
                )
                for v in visits
            ]
            always = all_of(
                ~v.state.needs | a | b for v, a, b in zip(visits, faults, others, strict=True)
            )
            sometimes = any_of(
                v.state.needs & fault for v, fault in zip(visits, faults, strict=True)
            )
            hint = (
                sometimes
                if is_choosable([sometimes], external=1)
                else TRUE
                if sometimes is not FALSE
                else FALSE
            )
            attempts.append(flow.pinned([*whole_way, always, hint]))
        for formulas in attempts:
            if is_choosable(formulas, external=1):
                if witness := find_witness([*formulas, *flow.assumptions(point, formulas)]):
                    return witness
        return None

    def is_followed(self, loop: Operation, region: Operation | None, at: Operation | Block) -> bool:
        """Whether the states, not the first iteration's pins, say what the loop's variables are."""
        structure = self.structure
        inside_skipped = region is not None and (loop is region or structure.contains(region, loop))
        return structure.position[loop] > structure.position[self.home] and not inside_skipped

    def report(
        self, diagnostics: Diagnostics, at: Operation | Block, finding: Finding, when: str
    ) -> None:
        code, copy, future = finding[:3]
        here = location_of(at if isinstance(at, Operation) else at.last_op or self.home)
        name = _name(future or (copy and copy.future))
        if copy is None:
            note = Note(location_of(self.home), "it begins empty here")
            return diagnostics.error(here, code, _EMPTY.format(name) + f" here{when}", [note])
        started = Note(location_of(copy), "the copy starts here")
        if code == "missing-wait":
            if isinstance(at, ops.DmaOp) and at.future is future and (at, True) not in self.visits:
                message, note = (
                    f"{name} is assigned again while it is in flight{when}",
                    Note(here, "it is assigned again here"),
                )
            else:
                message = (
                    f"{name} is never waited for{when}"
                    if future and name_of(future)
                    else "an `.async` copy with no name can never be waited for"
                )
                note = Note(here, "this leaves its scope") if isinstance(at, ops.ExitOp) else None
            return diagnostics.error(started.location, code, message, [note] if note else [])
        message = {
            "double-wait": f"{name} has already been waited for{when}",
            "wait-on-sync": f"{name} is a copy without `.async`, so there is nothing to wait for",
            "use-before-wait": f"{name} is still in flight here{when}, and this touches its destination",
            "source-clobbered": f"{name} is still in flight here{when}, and this "
            + ("call may write" if finding.is_warning else "writes")
            + " its source",
        }[code]
        notes = [started]
        if code == "double-wait":
            waits = (
                op for op in self.ordered_mentions if isinstance(op, ops.WaitOp) and op is not at
            )
            notes += [
                Note(location_of(op), "it may be waited for here")
                for op in waits
                if future in futures_of(op)
            ][:3]
        (diagnostics.warning if finding.is_warning else diagnostics.error)(
            here, code, message, notes
        )
