from __future__ import annotations

from functools import reduce

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, all_of, any_of
from choreo_dialect.algebra.prover import Witness, proves
from choreo_dialect.attributes import Number, word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.ops.base import UNIT
from choreo_dialect.provenance import declared_at, location_of, name_of
from choreo_dialect.traversal import enclosing, walk
from choreo_dialect.types import INDEX

from ..analysis.certainty import describe_witness
from ..analysis.future_faults import (
    Finding,
    FutureRules,
    Visit,
    chosen_when,
    follow_futures,
    needs_checking,
)
from ..analysis.future_pools import is_used
from ..analysis.paths import Point
from ..analysis.run_time_checks import record
from ..analysis.values import ValueFlow
from ..analysis.witness import Examples, is_choosable
from ..base import FunctionPass

_MOST_ATTEMPTS = 6
_CODES = (
    *("missing-wait", "double-wait", "wait-on-sync", "empty-future"),
    *("use-before-wait", "source-clobbered", "mma-in-flight"),
)
_EMPTY = "{} has not been assigned, so it has no data"

Place = Operation | Block


class CheckFutures(FunctionPass):
    """Check every path for missing and repeated waits, and for uses of memory that is in flight.

    A copy that nothing can disturb before its wait is marked `in_flight`. Data that may come
    from an empty future gets a run-time check.
    """

    name = "choreo-check-futures"
    needs = ("resolve-with", "map-levels")

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not any(map(needs_checking, walk(function))):
            return
        flow = ValueFlow(function, distinct_arguments=True)
        examples, builder = Examples(flow, _CODES), Builder(function)
        unfilled = [
            (op, chosen_when(op, flow.structure))
            for rules in follow_futures(flow)
            for op in _Verdicts(rules, examples, diagnostics).conclude()
        ]
        for op, choices in unfilled:
            _check_filled(op, choices, builder.after(op))


def _check_filled(
    op: ops.FutureDataOp, choices: list[tuple[SSAValue, int]], builder: Builder
) -> None:
    filled = builder.value(
        ops.GeometryOp, op.results, INDEX, field=word("filled"), position=Number.of(0)
    )
    condition = builder.compare("ne", filled, builder.index(0))
    if others := [builder.compare("ne", index, builder.index(n)) for index, n in choices]:
        is_unused = reduce(lambda a, b: builder.binary("and", a, b), others)
        condition = builder.binary("or", condition, is_unused)
    builder.check(condition, "empty-future", [_EMPTY.format(_name(op.future))])


def _name(future: SSAValue | None) -> str:
    return f"`{name}`" if future and (name := name_of(future)) else "the copy"


class _Verdicts:
    """Decides which of the faults that may happen in one group of futures certainly do."""

    def __init__(self, rules: FutureRules, examples: Examples, diagnostics: Diagnostics) -> None:
        self.rules, self.examples, self.diagnostics = rules, examples, diagnostics
        self.flow, self.structure = rules.flow, rules.structure

    def point_of(self, at: Place) -> Point:
        return self.flow.ends[at] if isinstance(at, Block) else self.flow.points[at]

    def conclude(self) -> list[ops.FutureDataOp]:
        """Report what is certain, and return the reads that need a run-time check."""
        rules = self.rules
        undecided: set[Place] = set()
        for (at, is_leaving), visits in rules.visits.items():
            point = self.point_of(at)
            for finding in dict.fromkeys(f for visit in visits for f in visit.possible):
                faulty = [v for v in visits if self.is_possible(point, v, finding)]
                if faulty and (witness := self.counterexample(at, finding, faulty, visits)):
                    self.report(at, is_leaving, finding, describe_witness(witness, point))
                if faulty and not finding.is_warning:
                    undecided.add(at)
        record(self.structure.function, sum(at not in undecided for at, _ in rules.visits))
        sure = rules.is_complete and not rules.saw_unknown
        if sure and all(isinstance(at, ops.FutureDataOp) for at in undecided) and self.is_uniform():
            for op in rules.mentions:
                if isinstance(op, ops.AsyncOp) and op.asynchronous:
                    op.in_flight = UNIT
        reads = (op for op in rules.mentions if isinstance(op, ops.FutureDataOp))
        assigned = self.structure.latest_copies
        return [
            op
            for op in reads
            if op in undecided or (not sure and op not in assigned and is_used(op.result))
        ]

    def is_uniform(self) -> bool:
        """Whether the same instances issue and wait, so that completing a copy is one's own job."""
        mentions = [op for op in self.rules.mentions if not isinstance(op, ops.FutureDataOp)]
        regions = {self.structure.regions.get(op.parent) for op in mentions}
        uses = (op for op in mentions if not isinstance(op, ops.FutureOp))
        if len({enclosing(op, ops.TeamOp) for op in uses}) > 1:
            return False
        copies = {
            isinstance(op.parent_op(), ops.OnceOp) for op in mentions if isinstance(op, ops.AsyncOp)
        }
        ordered = all(
            isinstance(op.next_op, ops.BarrierOp)
            for op in mentions
            if isinstance(op, ops.WaitLikeOp)
        )
        return len(regions) == 1 and (copies == {False} or (copies == {True} and ordered))

    def is_possible(self, point: Point, visit: Visit, finding: Finding) -> bool:
        fault = visit.possible.get(finding, FALSE) & visit.state.needs
        if fault is TRUE or fault is FALSE:
            return fault is TRUE
        return not proves(self.flow.facts(point, fault.symbols), ~fault)

    def counterexample(
        self, at: Place, finding: Finding, faulty: list[Visit], visits: list[Visit]
    ) -> Witness | None:
        """Either one path to here is known in full, or the fault is in every state there can be."""
        witness = self.along_one_path(at, finding, faulty)
        if witness is None and self.rules.is_complete:
            return self.in_every_state(self.point_of(at), finding, visits)
        return witness

    def along_one_path(self, at: Place, finding: Finding, faulty: list[Visit]) -> Witness | None:
        flow, examples = self.flow, self.examples
        home, point = self.rules.home, self.point_of(at)
        stretch = self.rules.passed_from.get(at) if isinstance(at, Operation) else None
        to_home = examples.path(flow.points[home])
        rest_of_way = examples.path(point, flow.points[stretch]) if stretch else []
        if to_home is None or rest_of_way is None:
            return None
        # The states, not the first iteration's pins, say what these variables are.
        followed = [c.symbol for loop in self.rules.followed_loops for c in loop.carried]
        known = [v for v in faulty if finding in v.certain and v.state.suffices is not FALSE]
        for visit in known[:_MOST_ATTEMPTS]:
            fault = [visit.state.suffices, visit.certain[finding]]
            path = examples.without_tests_of_data([*to_home, *rest_of_way], fault)
            formulas = examples.pinned([*path, *fault], followed)
            if is_choosable(formulas, external=1) and (witness := examples.find(formulas, point)):
                return witness
        return None

    def in_every_state(self, point: Point, finding: Finding, visits: list[Visit]) -> Witness | None:
        examples, past = self.examples, self.rules.past
        if (path := examples.path(point)) is None:
            return None
        always: list[Formula] = []
        sometimes: list[Formula] = []
        for visit in visits:
            fault = visit.certain.get(finding, FALSE)
            fault = fault if past.isdisjoint(fault.symbols) else FALSE
            # Another state may have the same fault for another copy.
            same = (f for other, f in visit.certain.items() if other.code == finding.code)
            if not any(f is TRUE for f in same):
                always.append(~visit.state.needs | fault)
            sometimes.append(visit.state.needs & fault)
        hint = any_of(sometimes)
        fault = [all_of(always), hint if is_choosable([hint], external=1) else TRUE]
        formulas = examples.pinned([*examples.without_tests_of_data(path, fault), *fault])
        if is_choosable(formulas, external=1) or examples.is_one_test_of_a_float(formulas):
            return examples.find(formulas, point)
        return None

    def report(self, at: Place, is_leaving: bool, finding: Finding, when: str) -> None:
        code, copy, future, is_warning = finding
        here = location_of(at if isinstance(at, Operation) else at.last_op or self.rules.home)
        name = _name(future or (copy and copy.future))
        if copy is None:
            note = Note(declared_at(future or self.rules.futures[0]), "it begins empty here")
            self.diagnostics.error(here, code, f"{_EMPTY.format(name)} here{when}", [note])
        elif code == "missing-wait":
            message, notes = f"{name} is never waited for{when}", list[Note]()
            if not is_leaving:
                message = f"{name} is assigned again while it is in flight{when}"
                notes = [Note(here, "it is assigned again here")]
            elif not (future and name_of(future)):
                message = f"an `.async` {copy.NOUN} with no name can never be waited for"
            elif isinstance(at, ops.ExitOp):
                notes = [Note(here, "this leaves its scope")]
            self.diagnostics.error(location_of(copy), code, message, notes)
        else:
            flying = f"{name} is still in flight here{when}, and this"
            writes = "call may write" if is_warning else "writes"
            message = {
                "double-wait": f"{name} has already been waited for{when}",
                "wait-on-sync": f"{name} is a {copy.NOUN} without `.async`, so it needs no wait",
                "use-before-wait": f"{flying} touches its destination",
                "source-clobbered": f"{flying} {writes} its source",
            }.get(code, f"{flying} uses its result or changes an operand")
            notes = [Note(location_of(copy), f"the {copy.NOUN} starts here")]
            if code == "double-wait":
                waits = (op for op, done, _ in self.rules.completions if done.op is copy)
                others = dict.fromkeys(op for op in waits if op is not at)
                notes += [Note(location_of(op), "it is waited for here") for op in others][:3]
            report = self.diagnostics.warning if is_warning else self.diagnostics.error
            report(here, code, message, notes)
