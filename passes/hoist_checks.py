from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.extremes import first_solution
from choreo_dialect.algebra.formula import FALSE, Formula, Junction, conjuncts
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol, symbols_of
from choreo_dialect.algebra.prover import proves
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import source_of
from choreo_dialect.traversal import ancestors, erase
from choreo_dialect.types import is_integer

from .analysis.flow import Flow
from .analysis.obligations import Obligation
from .analysis.paths import Counter, Loop, Point
from .analysis.statistics import first_after_entry
from .base import FunctionPass
from .resolve_with import resolve_with

_MOST_PARTS = 8


class HoistChecks(FunctionPass):
    """Move checks out of loops, and to the entry if only arguments decide them; merge duplicates.

    A moved check fails exactly when the original would have: it keeps its guards, and tests the
    first iteration that could fail.
    """

    name = "choreo-hoist-checks"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        resolve_with(function)
        flow = Flow(function)
        checks = [op for op in flow.structure.program if isinstance(op, ops.CheckOp)]
        entry = first_after_entry(function)
        builder = Builder(function)
        moves = (
            [
                (check, _Hoist(flow, check, entry))
                for check in checks
                if flow.structure.position[check] > flow.structure.position.get(entry, 1 << 60)
            ]
            if entry
            else []
        )
        made: set[object] = set()
        for check, hoist in moves:
            if hoist.anchor is check:
                if flow.points[check].loops:
                    self.remark(
                        diagnostics, check, f"this check stays in its loop: {hoist.obstacle}"
                    )
                continue
            for fault in hoist.faults:
                key = (hoist.anchor, fault.condition, check.is_warning and check)
                if key not in made:
                    made.add(key)
                    hoist.emit(fault, builder.before(hoist.anchor, like=check))
        for check, hoist in moves:
            if hoist.anchor is not check:
                erase(check)
        if made:
            _merge_implied(function)


def _merge_implied(function: ops.FuncOp) -> None:
    flow = Flow(function)
    for op in flow.structure.program:
        if isinstance(op, ops.CheckOp) and flow.proves(op, flow.formula(op.condition)):
            erase(op)


class Fault(NamedTuple):
    """When a check fails, and the values in its message."""

    condition: Formula
    values: tuple[Poly, ...]

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of((self.condition, *self.values))

    def substitute(self, case: dict[Atom, Poly], condition: Formula) -> Fault:
        return Fault(condition, tuple(value.substitute(case) for value in self.values))


class _Hoist:
    """Finds the op furthest out, `anchor`, before which `faults` say if the check would fail."""

    def __init__(self, flow: Flow, check: ops.CheckOp, entry: Operation) -> None:
        self.flow = flow
        self.check = check
        self.anchor: Operation = check
        self.faults: list[Fault] = []
        self.scanned: ops.ForOp | None = None
        """A loop that gets a copy with nothing in it but the check."""
        self.obstacle = "it depends on data"
        if all(is_integer(value.type) for value in check.values):
            self._climb(entry)

    def _climb(self, entry: Operation) -> None:
        flow, check = self.flow, self.check
        failure, values = ~flow.formula(check.condition), flow.polys(check.values)
        splits = (
            isinstance(failure, Junction) and not failure.is_conjunction and not check.is_warning
        )
        parts = failure.parts if splits and 0 < len(failure.parts) <= _MOST_PARTS else (failure,)
        faults = [Fault(part, values) for part in parts]
        here: Operation = check
        for parent in ancestors(check):
            guards = flow.points[here].guards_since(flow.points[parent])
            faults = [fault._replace(condition=fault.condition & guards) for fault in faults]
            if any(
                source_of(s) is None and s.role is not Role.COUNTER
                for f in faults
                for s in f.symbols
            ):
                self.obstacle = "an earlier loop may leave before it"
                return
            if isinstance(parent, ops.FuncOp):
                if all(s.role is Role.ARGUMENT for fault in faults for s in fault.symbols):
                    self.anchor, self.faults = entry, faults
                return
            loop = flow.loops.get(parent)
            counters = {counter.symbol for counter in loop.counters} if loop else set[Symbol]()
            symbols = frozenset[Symbol]().union(*(fault.symbols for fault in faults))
            if any(flow.structure.is_inside(symbol, parent) for symbol in symbols - counters):
                return
            if loop:
                if symbols & counters and flow.structure.leaves_early(parent):
                    self.obstacle = "the loop may end before the iteration that would fail"
                    return
                outside = [self._without(loop, fault) for fault in faults]
                if None in outside:
                    if self.anchor is check and isinstance(parent, ops.ForOp):
                        self.anchor, self.faults, self.scanned = parent, faults, parent
                    return
                faults = [fault for fault in outside if fault and fault.condition is not FALSE]
                self.anchor, self.faults = parent, faults
            here = parent

    def _without(self, loop: Loop, fault: Fault) -> Fault | None:
        """The fault in some iteration, stated without the loop's counters."""
        point = self.flow.points[loop.op]
        for counter in reversed(loop.counters):
            if counter.end is None:
                continue
            if (eliminated := self._eliminate(point, counter, fault)) is None:
                return None
            fault = eliminated
        return fault

    def _eliminate(self, point: Point, counter: Counter, fault: Fault) -> Fault | None:
        assert counter.end is not None

        def holds(goal: Formula) -> bool:
            return proves(
                [*self.flow.facts(point, goal.symbols), *_invariant(fault, counter)], goal
            )

        symbol, case = counter.symbol, dict[Atom, Poly]()
        low, end = counter.low, counter.end
        if counter.step != 1:  # count the iterations instead
            symbol = Symbol(symbol.name, (0, symbol.interval[1] - symbol.interval[0]))
            case = {counter.symbol: low + symbol.poly * counter.step}
            fault, low, end = (
                fault.substitute(case, fault.condition.substitute(case)),
                Poly.of(0),
                counter.trips,
            )
        found = first_solution(fault.condition, symbol, low, end - 1, holds)
        return found and fault.substitute({symbol: found[1]}, found[0])

    def emit(self, fault: Fault, builder: Builder) -> None:
        condition, values = ~fault.condition, fault.values
        if loop := self.scanned:
            scan = builder.loop(loop.low, loop.high, loop.step)
            scan.variable.name_hint = loop.variable.name_hint
            old = self.flow.loops[loop].counters[0].symbol
            case: dict[Atom, Poly] = {
                old: Symbol(old.name, old.interval, origin=scan.variable).poly
            }
            condition, values = condition.substitute(case), [v.substitute(case) for v in values]
            builder.at_end(scan.block)
        message = [
            p.decode(errors="surrogateescape") if isinstance(p, bytes) else p
            for p in self.check.pieces(values)
        ]
        Obligation(condition, self.check.code.data, message).insert_check(builder)


def _invariant(fault: Fault, counter: Counter) -> Sequence[Formula]:
    return [part for part in conjuncts(fault.condition) if counter.symbol not in part.symbols]
