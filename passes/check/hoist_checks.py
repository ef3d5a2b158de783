from __future__ import annotations

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Entry
from choreo_dialect.algebra.extremes import first_solution
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, Junction, conjuncts
from choreo_dialect.algebra.poly import Atom, Poly, Role, Symbol, symbols_of
from choreo_dialect.algebra.prover import plainly_proves, proves
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.materialize import huge_symbols, insert_check, source_of
from choreo_dialect.obligations import Obligation
from choreo_dialect.traversal import ancestor_in, ancestors, defining_block, erase
from choreo_dialect.types import INT_MAX, is_integer

from ..analysis.flow import Flow
from ..analysis.paths import Counter, Loop, Point
from ..analysis.run_time_checks import first_after_entry
from ..analysis.structure import Structure
from ..analysis.variables import VariableFlow
from ..base import FunctionPass

_MOST_PARTS = 8
_MOST_GUARDS = 16


class HoistChecks(FunctionPass):
    """Move checks out of loops, and to the entry if only arguments decide them; merge duplicates.

    A moved check fails exactly when the original would have: it keeps its guards, and tests the
    first iteration that could fail.
    """

    name = "choreo-hoist-checks"
    needs = ("resolve-with",)

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        entry, structure = first_after_entry(function), Structure(function)
        later = structure.program[structure.position[entry] :] if entry else []
        checks = [op for op in later if isinstance(op, ops.CheckOp)]
        if any(type(op) is ops.PrintOp for op in later):  # the output explains a failed assertion
            checks = [op for op in checks if op.code.data != "assertion"]
        if not entry or not checks:
            return
        flow, builder = Flow(function, structure), Builder(function)
        # Following variables finds more, but a loop of them may hide a value that a load has.
        has_variables = any(type(op) is ops.AllocOp and not op.sizes for op in later)
        flows = [flow, VariableFlow(function, structure)] if has_variables else [flow]
        moves = [
            (check, min((_Hoist(each, check, entry) for each in flows), key=_Hoist.cost))
            for check in checks
        ]
        made: set[object] = set()
        for check, hoist in moves:
            if hoist.anchor is check:
                if flow.points[check].loops:
                    message = f"this check stays in its loop: {hoist.obstacle}"
                    self.remark(diagnostics, check, message)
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
        if isinstance(op, ops.CheckOp):
            condition = flow.formula(op.condition)
            if plainly_proves(flow.facts(flow.points[op], condition.symbols), condition):
                erase(op)


class Fault(NamedTuple):
    """When a check fails, and the values in its message."""

    condition: Formula
    values: tuple[Poly, ...]

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of((self.condition, *self.values))

    def substitute(self, case: Mapping[Atom, Poly], condition: Formula) -> Fault:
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

    def cost(self) -> tuple[int, bool]:
        return self.flow.structure.position[self.anchor], self.scanned is not None

    def _climb(self, entry: Operation) -> None:
        flow, check = self.flow, self.check
        failure, values = ~flow.formula(check.condition), flow.polys(check.values)
        faults: list[Fault] = self._split([Fault(failure, values)], TRUE)
        here: Operation = check
        for parent in ancestors(check):
            inner, outer = flow.points[here], flow.points[parent]
            if flow.points[check].guard_count - outer.guard_count > _MOST_GUARDS:
                self.obstacle = "too many conditions guard it"
                return
            guards = inner.guards_since(outer)
            faults = [fault._replace(condition=fault.condition & guards) for fault in faults]
            symbols = frozenset[Symbol]().union(*(fault.symbols for fault in faults))
            if any(source_of(s) is None and s.role is not Role.COUNTER for s in symbols):
                self.obstacle = "an earlier loop may leave before it"
                return
            if isinstance(parent, ops.FuncOp):
                if all(symbol.role is Role.ARGUMENT for symbol in symbols):
                    self._settle(entry, faults)
                return
            loop = flow.loops.get(parent)
            counters = {counter.symbol for counter in loop.counters} if loop else set[Symbol]()
            if any(flow.structure.is_inside(symbol, parent) for symbol in symbols - counters):
                return
            if loop:
                if symbols & counters and not self._is_reached(loop, faults):
                    if loop.reached != loop.survived or len(faults) > _MOST_PARTS:
                        self.obstacle = "the loop may end before the iteration that would fail"
                        return
                    faults = self._split(faults, loop.reached)
                if (outside := self._without(loop, faults)) is None:
                    if self.anchor is check and isinstance(parent, ops.ForOp):
                        self._settle(parent, faults, scanned=parent)
                    return
                faults = outside
                self._settle(parent, faults)
            here = parent

    def _split(self, faults: list[Fault], also: Formula) -> list[Fault]:
        """Add a condition. A counter is easier to remove from each of its alternatives."""

        def alternatives(formula: Formula) -> Sequence[Formula]:
            if isinstance(formula, Junction) and not (
                formula.is_conjunction or self.check.is_warning
            ):
                return formula.parts if 0 < len(formula.parts) <= _MOST_PARTS else [formula]
            return [formula]

        return [
            fault._replace(condition=a & b)
            for fault in faults
            for a in alternatives(fault.condition)
            for b in alternatives(also)
        ]

    def _is_reached(self, loop: Loop, faults: list[Fault]) -> bool:
        """Whether no exit can come before an iteration with one of the faults."""
        facts = [*self.flow.facts(self.flow.points[loop.op], loop.reached.symbols), loop.range]
        return all(proves([*facts, fault.condition], loop.reached) for fault in faults)

    def _settle(
        self, anchor: Operation, faults: list[Fault], scanned: ops.ForOp | None = None
    ) -> None:
        """Take this place if the faults can be computed there."""
        place = scanned.block.first_op if scanned else anchor
        polys = [poly for fault in faults for poly in (*fault.condition.polys(), *fault.values)]
        if self._passes_a_throw(anchor):
            self.obstacle = "a call before it may throw"
        elif any(huge_symbols(fault.condition) for fault in faults):
            self.obstacle = "moving it would compute with a 64-bit value that may overflow"
        elif (
            place
            and _is_arithmetic(polys)
            and all(_is_visible(s, place) for s in symbols_of(polys))
        ):
            self.anchor, self.faults, self.scanned = anchor, faults, scanned

    def _passes_a_throw(self, anchor: Operation) -> bool:
        """A callee that is seen to throw is an exit, which may be what keeps the check true."""
        structure = self.flow.structure
        start = structure.position[anchor]
        loops = (loop.op for loop in self.flow.points[self.check].loops)
        end = structure.after(
            next((op for op in loops if structure.position[op] >= start), self.check)
        )
        return bisect_left(structure.throws, start) < bisect_left(structure.throws, end)

    def _without(self, loop: Loop, faults: list[Fault]) -> list[Fault] | None:
        """The faults in some iteration, stated without the loop's counters."""
        point = self.flow.points[loop.op]
        for counter in reversed(loop.counters):
            outside: list[Fault] = []
            for fault in faults:
                if counter.end is None and counter.symbol not in fault.symbols:
                    outside.append(fault)
                    continue
                bounded = counter._replace(end=Poly.of(INT_MAX)) if counter.end is None else counter
                eliminated = self._eliminate(point, bounded, fault)
                cases = [eliminated] if eliminated else self._for_each_group(loop, counter, fault)
                if cases is None:
                    return None
                outside += cases
            faults = [fault for fault in outside if fault.condition is not FALSE]
        return faults

    def _for_each_group(self, loop: Loop, counter: Counter, fault: Fault) -> list[Fault] | None:
        """A guard such as `g != 2` has no trend, but there are few groups to try."""
        is_groups = isinstance(loop.op, ops.ParallelOp) and loop.op.at_level is Level.GROUP
        count = counter.trips.constant if is_groups and not self.check.is_warning else None
        if count is None or count > _MOST_PARTS:
            return None
        cases: list[dict[Atom, Poly]] = [{counter.symbol: Poly.of(n)} for n in range(count)]
        return [fault.substitute(case, fault.condition.substitute(case)) for case in cases]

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
            case[counter.symbol] = low + symbol.poly * counter.step
            fault, low, end = (
                fault.substitute(case, fault.condition.substitute(case)),
                Poly.of(0),
                counter.trips,
            )
        found = first_solution(fault.condition, symbol, low, end - 1, holds)
        if found is None:
            return None
        first: dict[Atom, Poly] = {symbol: found[1]}
        return fault.substitute(first, found[0])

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
        insert_check(Obligation(condition, self.check.code.data, message), builder)


def _is_arithmetic(polys: Sequence[Poly]) -> bool:
    atoms = (atom for poly in polys for atom in poly.atoms())
    return all(not isinstance(atom, Entry) and _is_arithmetic(atom.operands()) for atom in atoms)


def _is_visible(symbol: Symbol, at: Operation) -> bool:
    value = source_of(symbol)
    return value is not None and ancestor_in(defining_block(value), at) is not None


def _invariant(fault: Fault, counter: Counter) -> Sequence[Formula]:
    return [part for part in conjuncts(fault.condition) if counter.symbol not in part.symbols]
