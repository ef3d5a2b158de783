"""A flow that follows values through assignable scalars, also round loops."""

from __future__ import annotations

from collections.abc import Callable, Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra import atoms
from choreo_dialect.algebra.formula import Formula, eq
from choreo_dialect.algebra.poly import Interval, Poly, Role, Symbol
from choreo_dialect.symbolic import Symbolic, is_manageable, limits_of
from choreo_dialect.traversal import ancestors, users
from choreo_dialect.types import element_type, is_integer, scalar

from .accesses import buffer_name
from .flow import Flow
from .paths import Carried, Loop, Point
from .structure import Structure

ClosedForm = Callable[[Poly], Poly]
"""A variable's value after so many iterations."""

_LONGEST_RING = 8
_LONGEST_SEQUENCE = 66


class VariableFlow(Flow):
    """A variable that changes regularly, as in `i += 4` or `side ^= 1`, is a function of its loop's
    counter. Any other that a loop changes is a new symbol, which has no SSA value.
    """

    def __init__(self, function: ops.FuncOp, structure: Structure | None = None) -> None:
        self.pins: dict[Symbol, Formula] = {}
        """For a variable that a loop changes, a case in which its value is known."""
        self.variable_of: dict[Symbol, SSAValue] = {}
        self._variables: dict[SSAValue, Poly] = {}
        self._contested: set[SSAValue] = set()
        """Those that another instance may store to at any time."""
        self._ranges: dict[SSAValue, Interval] = {}
        self._stores: dict[SSAValue, list[ops.StoreOp]] = {}
        self._assigned: dict[Operation, dict[SSAValue, None]] = {}
        """For each op, the variables from outside it that it stores to."""
        super().__init__(function, structure)

    def prepare(self) -> None:
        program = self.structure.program
        self._spare_ops = 8 * len(program) + 4000  # each loop of a nest may double the walk
        for op in program:
            if type(op) is ops.AllocOp and not op.sizes and self.follows(op.result):
                self._stores[op.result] = []
            elif type(op) is ops.StoreOp and op.view in self._stores:
                self._stores[op.view].append(op)
                for parent in ancestors(op):
                    known = op.view in self._assigned.get(parent, ())
                    if known or self.structure.is_inside(op.view, parent):
                        break
                    self._assigned.setdefault(parent, {})[op.view] = None

    def follows(self, variable: SSAValue) -> bool:
        return is_integer(element_type(variable)) and is_plain_variable(variable)

    def number(self, value: SSAValue) -> Poly:
        return self.poly(value)

    def range_of(self, variable: SSAValue) -> Interval:
        if variable not in self._ranges:
            self._ranges[variable] = inferred_range(variable, self._stores[variable])
        return self._ranges[variable]

    def visit(self, op: Operation) -> None:
        if type(op) is ops.LoadOp:
            if (known := self._variables.get(op.view)) is not None:
                self._polys[op.result] = known
        elif type(op) is ops.StoreOp and op.view in self._stores and op.view not in self._contested:
            self._variables[op.view] = self.number(op.value)

    def _before(self, op: Operation) -> dict[SSAValue, Poly]:
        """The values of the variables that `op` may change."""
        assigned = self._assigned.get(op, ())
        return {v: self._variables[v] for v in assigned if v in self._variables}

    def _after(self, op: Operation, values: dict[SSAValue, Poly]) -> None:
        for variable in self._assigned.get(op, ()):
            self._variables.pop(variable, None)
        self._variables.update(values)

    def _unknown(self, variable: SSAValue, interval: Interval, position: float) -> Symbol:
        symbol = self.fresh(buffer_name(variable), interval, Role.UNKNOWN, position)
        self.variable_of[symbol] = variable
        return symbol

    def walk_branches(
        self, op: ops.BranchOp, condition: Formula, point: Point
    ) -> tuple[Formula, Formula]:
        before = self._before(op)
        then = self.walk(op.then.block, point.guarded(condition))
        values = {variable: self._variables[variable] for variable in before}
        self._after(op, before)
        otherwise = self.walk(op.otherwise.block, point.guarded(~condition))
        for variable, value in values.items():
            other = self._variables[variable]
            if op.then.block not in self.ends:
                values[variable] = other
            elif op.otherwise.block in self.ends:
                merged = values[variable] = atoms.choice(condition, value, other)
                if not is_manageable(merged):
                    end = self.structure.end[op] - 0.25
                    values[variable] = self._unknown(variable, merged.interval, end).poly
        self._after(op, values)
        return then, otherwise

    def walk_loop(self, loop: Loop, point: Point) -> Formula:
        op, counter, structure = loop.op, loop.counters[0], self.structure
        initial, exits = self._before(op), structure.exits.get(op, ())
        if not isinstance(op, ops.LOOPS):
            return self._walk_region(loop, point)
        has_next = not any(isinstance(exit, ops.ContinueOp) for exit in exits)
        top, end = structure.position[op] + 0.5, structure.end[op] - 0.25
        forms: dict[SSAValue, ClosedForm] = {}
        while True:  # walk the body again for as long as that teaches closed forms
            symbols = {
                v: self._unknown(v, self.range_of(v), top) for v in initial if v not in forms
            }
            self._after(op, {variable: symbol.poly for variable, symbol in symbols.items()})
            self._variables.update((v, form(counter.done)) for v, form in forms.items())
            falls = super().walk_loop(loop, point)
            found = {
                variable: form
                for variable, symbol in (symbols.items() if has_next else ())
                if (form := self._closed_form(op, variable, symbol, initial[variable]))
            }
            if not found or self._spare_ops < end - top:
                break
            self._spare_ops -= int(end - top)
            forms |= found
            self.forget(structure.inside(op))
        finals: dict[SSAValue, Poly] = {}
        for variable, value in initial.items():
            final = self._unknown(variable, self.range_of(variable), end)
            finals[variable] = final.poly
            if variable in forms and counter.end is not None and not exits:
                if is_manageable(last := forms[variable](counter.trips)):
                    finals[variable] = last
            elif symbol := symbols.get(variable):
                symbol.role = Role.PINNED
                self.pins[symbol] = eq(symbol.poly, value) & eq(counter.symbol.poly, counter.low)
                following = self._variables[variable] if has_next else None
                loop.carried.append(Carried(symbol, value, following, final))
        self._after(op, finals)
        return falls

    def _walk_region(self, loop: Loop, point: Point) -> Formula:
        contested, end = self._before(loop.op), self.structure.end[loop.op] - 0.25
        if any(counter.end != 1 for counter in loop.counters):
            self._after(loop.op, {})
            self._contested.update(contested)
        falls = super().walk_loop(loop, point)
        self._contested.difference_update(contested)
        self._after(loop.op, {v: self._unknown(v, self.range_of(v), end).poly for v in contested})
        return falls

    def _closed_form(
        self, loop: Operation, variable: SSAValue, symbol: Symbol, initial: Poly
    ) -> ClosedForm | None:
        """An iteration has turned `symbol` into the variable's present value."""
        following = self._variables[variable]
        if not is_integer(element_type(variable)) or not is_manageable(initial + following):
            return None
        if not self.varies([increment := following - symbol.poly], loop):
            return lambda done: initial + increment * done
        if not self.varies([following], loop):
            return lambda done: atoms.choice(eq(done, 0), initial, following)
        if list(following.symbols) != [symbol]:
            return None

        def after(value: int) -> int:
            return following.substitute({symbol: Poly.of(value)}).offset

        low, high = symbol.interval
        if low == 0 and high < _LONGEST_RING:
            period, shift = int(high) + 1, after(0)
            if all(after(value) == (value + shift) % period for value in range(period)):
                return lambda done: atoms.remainder(initial + done * shift, period)
        if initial.constant is None:
            return None
        values = [initial.constant]
        while len(values) < _LONGEST_SEQUENCE:
            value = after(values[-1])
            if value == values[-1] or not low <= value <= high:  # it settles, or it overflows
                return lambda done: atoms.entry(values, done)
            if value == values[0]:
                return lambda done: atoms.entry(values, atoms.remainder(done, len(values)))
            values.append(value)
        return None


def is_plain_variable(variable: SSAValue) -> bool:
    """Whether only loads and stores touch this scalar."""
    accessed = all(isinstance(user, ops.LoadOp | ops.StoreOp) for user in users(variable))
    return accessed and scalar(element_type(variable)) is not None


class _Supposing(Symbolic):
    """Evaluates as if a variable were known to lie in a range."""

    def __init__(self, variable: SSAValue, interval: Interval) -> None:
        super().__init__()
        self.variable, self.interval = variable, interval

    def interval_of(self, value: SSAValue) -> Interval:
        is_read = isinstance(op := value.owner, ops.LoadOp) and op.view is self.variable
        return self.interval if is_read else super().interval_of(value)


def inferred_range(variable: SSAValue, stores: Sequence[ops.StoreOp]) -> Interval:
    """A range that the first store enters and that no store leaves."""
    least, most = limits = limits_of(stores[0].value)
    if isinstance(alloc := variable.owner, ops.AllocOp) and alloc.reach:
        least, most = limits = -alloc.reach.value, alloc.reach.value
    first = Symbolic().poly(stores[0].value).interval
    for low, high in ((0, 1), (0, first[1]), (0, _LONGEST_RING - 1), (1, most), (0, most)):
        supposing = _Supposing(variable, (low, high))
        stored = [supposing.poly(store.value).interval for store in stores]
        hull = max(min(a for a, _ in stored), least), min(max(b for _, b in stored), most)
        if low <= hull[0] <= hull[1] <= high:
            return hull
    return limits
