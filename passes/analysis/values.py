"""A flow that also follows values through variables and memory, for sharper proofs."""

from __future__ import annotations

import math
import struct
from collections.abc import Iterable, Sequence
from functools import cache, partial

from xdsl.ir import BlockArgument, Operation, SSAValue

from choreo_dialect import arithmetic, ops
from choreo_dialect.algebra import atoms
from choreo_dialect.algebra.formula import Formula, eq, le, ne
from choreo_dialect.algebra.poly import Atom, Interval, Poly, Role, Symbol, by_order, symbols_of
from choreo_dialect.symbolic import RELATIONS, is_manageable, limits_of
from choreo_dialect.traversal import ancestors, users
from choreo_dialect.types import BOOL, INT_MAX, SCALARS, element_type, is_float, is_integer, scalar

from .effects import Access, Kind, accesses_by_root, buffer_name, is_parameter
from .flow import Flow
from .paths import Carried, Loop, Point, newest_first
from .structure import Structure

_LONGEST_PATH = 100


def _ordinal(number: float) -> int:
    """Floats are modelled by integers in the same order, with NaN above them all."""
    (bits,) = struct.unpack("q", struct.pack("d", abs(number)))
    return -bits if number < 0 else bits


_INFINITY = _ordinal(math.inf)
FLOATS = (-_INFINITY, _INFINITY + 1)


@cache
def _function(kind: str, type_name: str) -> atoms.Function:
    info = SCALARS[type_name]

    def evaluate(*numbers: int) -> int:
        compute = partial(arithmetic.apply_binary, kind, *numbers) if kind != "wrap" else None
        return int((compute(info) if compute else arithmetic.convert(numbers[0], info)) or 0)

    return atoms.Function(kind, evaluate)


class ValueFlow(Flow):
    """With `distinct_arguments`, writing one argument is taken to leave the others as they are.

    Diagnostics may assume that; the proofs that remove run-time checks may not.
    """

    def __init__(
        self, function: ops.FuncOp, structure: Structure | None = None, *, distinct_arguments: bool
    ) -> None:
        self.distinct_arguments = distinct_arguments
        self.pins: dict[Symbol, Formula] = {}
        """For a variable that a loop changes, a case in which its value is known."""
        self.variable_of: dict[Symbol, SSAValue] = {}
        self._variables: dict[SSAValue, Poly] = {}
        self._tables: dict[object, Symbol] = {}
        super().__init__(function, structure)

    def prepare(self) -> None:
        self.accesses = accesses_by_root(self.structure.program, self.aliases)
        written = [root for root, all in self.accesses.items() if any(a.writes for a in all)]
        self._written = set(written)
        self._inputs_may_change = not self.distinct_arguments and any(map(is_parameter, written))
        self._stores: dict[Operation, dict[SSAValue, list[ops.StoreOp]]] = {}
        """For each op, the stores inside it to the variables that are declared outside it."""
        self._tracked = set(filter(_is_plain_variable, self.accesses))
        for op in self.structure.program:
            if type(op) is ops.StoreOp and op.view in self._tracked:
                for parent in ancestors(op):
                    if self.structure.is_inside(op.view, parent):
                        break
                    self._stores.setdefault(parent, {}).setdefault(op.view, []).append(op)

    # Counterexamples

    def sufficient(self, point: Point, since: Point = Point()) -> list[Formula] | None:  # noqa: B008
        """Conditions under which control certainly gets to `point`, unless a check fails."""
        if point.guards is not None and point.guards.length > _LONGEST_PATH:
            return None
        loops = point.loops[len(since.loops) :]
        conditions = [formula for loop in loops for formula in (loop.range, loop.reached)]
        return conditions + list(newest_first(point.guards, since.guards))

    def pinned(
        self, formulas: Iterable[Formula], free: Iterable[Symbol] = (), also: Iterable[Symbol] = ()
    ) -> list[Formula]:
        """`formulas`, with the cases that fix the loop-carried variables in them and in `also`."""
        found, seen = list(formulas), set(free)
        pending = symbols_of(found).union(also)
        while pending := pending - seen:
            seen |= pending
            pins = [self.pins[s] for s in sorted(pending, key=by_order) if s in self.pins]
            found, pending = found + pins, symbols_of(pins)
        return found

    def assumptions(self, point: Point, about: Sequence[Formula | Poly]) -> list[Formula]:
        """The checked conditions that a counterexample must respect."""
        relevant = self.facts(Point(assumed=point.assumed), symbols_of(about))
        return [formula for formula in relevant if is_choosable([formula])]

    # Numbers

    def number(self, value: SSAValue) -> Poly:
        """An integer's polynomial, or the integer that models a float."""
        if is_integer(value.type):
            return self.poly(value)
        if value not in self._polys:
            self._polys[value] = self._float(value)
        return self._polys[value]

    def _float(self, value: SSAValue) -> Poly:
        match op := value.owner:
            case ops.ConstantOp():
                return Poly.of(
                    FLOATS[1] if math.isnan(op.value.value) else _ordinal(op.value.value)
                )
            case ops.CastOp() if (narrow := scalar(op.input.type)) and narrow.is_float:
                if (wide := scalar(value.type)) and wide.bytes > narrow.bytes:
                    return self.number(op.input)
            case _:
                pass
        return self.opaque(value)

    def opaque(self, value: SSAValue) -> Poly:
        interval = self.interval_of(value) if is_integer(value.type) else FLOATS
        op, info = value.owner, scalar(value.type)
        role = Role.ARGUMENT if isinstance(value, BlockArgument) else Role.UNKNOWN
        result: Poly | None = None
        if isinstance(op, ops.LoadOp):
            result, role = self._element(op, interval)
        elif isinstance(op, ops.CallOp):
            role = Role.EXTERNAL
        elif isinstance(op, ops.IfOp | ops.ChooseOp) and all(scalar(o.type) for o in _choices(op)):
            result = atoms.choice(self.formula(op.condition), *map(self.number, _choices(op)))
        elif isinstance(op, ops.BinaryOp | ops.CastOp | ops.UnaryOp | ops.MathOp | ops.CompareOp):
            operands = [self.number(operand) for operand in op.operands]
            kind = "wrap" if isinstance(op, ops.CastOp) else op.kind.data
            integers = all(is_integer(v.type) for v in (value, *op.operands))
            if info and integers and isinstance(op, ops.BinaryOp | ops.CastOp):
                result = _function(kind, info.name)(operands, interval)
            elif any(s.role in (Role.ARGUMENT, Role.EXTERNAL) for s in symbols_of(operands)):
                table = self._table(
                    (op.name, kind, value.type), "a computed value", interval, Role.EXTERNAL
                )
                result = atoms.lookup(table, operands)
        if result is not None and is_manageable(result):
            return result
        return self.symbol(value, interval, role).poly

    def _table(self, key: object, name: str, interval: Interval, role: Role) -> Symbol:
        key = (key, interval)
        if key not in self._tables:
            self._tables[key] = Symbol(name, interval, role)
        return self._tables[key]

    def _element(self, load: ops.LoadOp, interval: Interval) -> tuple[Poly | None, Role]:
        root, *others = self.aliases.roots(load.view) or [load.view]
        layout = self.layout(load.view)
        if (
            is_parameter(root)
            and layout.base is root
            and root not in self._written
            and not self._inputs_may_change
        ):
            table = self._table(root, buffer_name(root), interval, Role.ARGUMENT)
            return atoms.lookup(table, [layout.address(self.polys(load.indices))]), Role.ARGUMENT
        from_outside = all(self._comes_from_outside(r, set()) for r in (root, *others))
        return None, Role.EXTERNAL if from_outside else Role.UNKNOWN

    def _comes_from_outside(self, root: SSAValue, seen: set[SSAValue]) -> bool:
        """Whether `root` only ever holds inputs, or what C++ has put there."""
        if root in seen:
            return True
        seen.add(root)

        def brings_inputs(access: Access) -> bool:
            op = access.op
            if isinstance(op, ops.DmaOp) and not (op.amounts or op.zfill):
                return all(self._comes_from_outside(r, seen) for r in self.aliases.roots(op.source))
            return access.kind is Kind.MAY_WRITE and isinstance(op, ops.CallOp)

        return all(brings_inputs(a) for a in self.accesses.get(root, ()) if a.writes)

    def _condition(self, op: Operation) -> Formula | None:
        if isinstance(op, ops.IfOp) and all(outcome.type == BOOL for outcome in op.outcomes):
            test, a, b = map(self.formula, (op.condition, *op.outcomes))
            return self.bounded_size((test & a) | (~test & b))
        if isinstance(op, ops.CompareOp) and all(is_float(o.type) for o in op.operands):
            a, b = map(self.number, op.operands)
            ordered = le(a, _INFINITY) & le(b, _INFINITY)
            relation = RELATIONS[op.kind.data](a, b)
            return relation | ~ordered if op.kind.data == "ne" else relation & ordered
        if isinstance(op, ops.CastOp) and is_float(op.input.type):
            return ne(self.number(op.input), 0)
        return super()._condition(op) if op.operands or type(op) is ops.ConstantOp else None

    # Variables

    def visit(self, op: Operation) -> None:
        if type(op) is ops.LoadOp:
            if (known := self._variables.get(op.view)) is not None:
                self._polys[op.result] = known
        elif type(op) is ops.StoreOp and op.view in self._tracked:
            self._variables[op.view] = self.number(op.value)

    def _changed(self, op: Operation) -> dict[SSAValue, list[ops.StoreOp]]:
        return {v: stores for v, stores in self._stores.get(op, {}).items() if v in self._variables}

    def _unknown(
        self, variable: SSAValue, position: float, interval: Interval | None = None
    ) -> Symbol:
        element = scalar(element_type(variable))
        interval = interval or (element and element.limits) or FLOATS
        symbol = self.fresh(buffer_name(variable), interval, Role.UNKNOWN, position)
        self.variable_of[symbol] = variable
        return symbol

    def walk_branches(
        self, op: ops.IfOp, condition: Formula, point: Point
    ) -> tuple[Formula, Formula]:
        before = {variable: self._variables[variable] for variable in self._changed(op)}
        then = self.walk(op.then.block, point.guarded(condition))
        after_then = {variable: self._variables[variable] for variable in before}
        self._variables.update(before)
        otherwise = self.walk(op.otherwise.block, point.guarded(~condition))
        for variable in self._stores.get(op, {}).keys() - before.keys():
            self._variables.pop(variable, None)
        for variable, value in after_then.items():
            merged = atoms.choice(condition, value, self._variables[variable])
            if not is_manageable(merged):
                merged = self._unknown(
                    variable, self.structure.end[op] - 0.25, merged.interval
                ).poly
            self._variables[variable] = merged
        return then, otherwise

    def walk_loop(self, loop: Loop, point: Point) -> Formula:
        op, counter, structure = loop.op, loop.counters[0], self.structure
        serial = isinstance(op, ops.LOOPS)
        exits = structure.exits.get(op, ())
        skips = any(isinstance(exit, ops.ContinueOp) for exit in exits)
        carried: dict[SSAValue, Carried] = {}
        finals: dict[SSAValue, Poly] = {}
        for variable, stores in self._changed(op).items():
            initial = self._variables[variable]
            interval = self._monotone_range(variable, initial, stores)
            final = self._unknown(variable, structure.end[op] - 0.25, interval)
            finals[variable] = final.poly
            increment = self._increment(op, variable, stores) if serial and not skips else None
            if increment is not None and is_manageable(initial + increment):
                done = atoms.quotient(counter.symbol.poly - counter.low, counter.step)
                self._variables[variable] = initial + increment * done
                if counter.end is not None and not exits:
                    finals[variable] = initial + increment * counter.trips
                continue
            symbol = self._unknown(variable, structure.position[op] + 0.5, interval)
            self._variables[variable] = symbol.poly
            if serial:
                symbol.role = Role.PINNED
                self.pins[symbol] = eq(symbol.poly, initial) & eq(counter.symbol.poly, counter.low)
                carried[variable] = Carried(symbol, initial, None, final)
        falls = super().walk_loop(loop, point)
        loop.carried = [
            c._replace(next=None if skips else self._variables[v]) for v, c in carried.items()
        ]
        for variable in self._stores.get(op, {}).keys() - finals.keys():
            self._variables.pop(variable, None)
        self._variables.update(finals)
        return falls

    def _update(self, variable: SSAValue, store: ops.StoreOp) -> tuple[str, SSAValue] | None:
        """`(kind, operand)` if the store is `variable = variable KIND operand` in a signed type."""
        op = store.value.owner
        if (
            isinstance(op, ops.BinaryOp)
            and is_integer(op.result.type)
            and limits_of(op.result)[0] < -INT_MAX
        ):
            load = op.lhs.owner
            if (
                isinstance(load, ops.LoadOp)
                and load.view is variable
                and load.parent is store.parent
            ):
                return op.kind.data, op.rhs
        return None

    def _increment(
        self, loop: Operation, variable: SSAValue, stores: list[ops.StoreOp]
    ) -> Poly | None:
        """What each iteration adds to `variable`, if that is always the same."""
        update = (
            len(stores) == 1 and stores[0].parent_op() is loop and self._update(variable, stores[0])
        )
        if not update or update[0] not in ("add", "sub") or not self._is_invariant(update[1], loop):
            return None
        return self.poly(update[1]) * (1 if update[0] == "add" else -1)

    def _is_invariant(self, value: SSAValue, loop: Operation) -> bool:
        if not self.structure.is_inside(value, loop):
            return True
        op = value.owner
        return isinstance(op, ops.PureOp) and all(self._is_invariant(o, loop) for o in op.operands)

    def _monotone_range(
        self, variable: SSAValue, initial: Poly, stores: list[ops.StoreOp]
    ) -> Interval | None:
        """The range of a natural number that only shrinks, as in `gap /= 2`, or only grows."""
        updates = [self._update(variable, store) for store in stores]
        low, high = initial.interval
        if low < 0 or not all(u and (ops.constant_of(u[1]) or 0) > 0 for u in updates):
            return None
        kinds = {update[0] for update in updates if update}
        if kinds <= {"div", "shr"}:
            return 0, high
        return (low, limits_of(stores[0].value)[1]) if kinds <= {"add"} else None


def _choices(op: ops.IfOp | ops.ChooseOp) -> Sequence[SSAValue]:
    return op.outcomes if isinstance(op, ops.IfOp) else op.operands[1:]


def _is_plain_variable(root: SSAValue) -> bool:
    """Whether only loads and stores of one thread's own touch this scalar."""
    op = root.owner
    if not isinstance(op, ops.AllocOp) or op.sizes or not scalar(element_type(root)):
        return False
    return all(isinstance(user, ops.LoadOp | ops.StoreOp) for user in users(root))


def is_choosable(formulas: Iterable[Formula | Poly], external: int = 0) -> bool:
    """Whether every choice of values for the symbols can really happen.

    Values from outside could be tied to each other, so at most `external` of them may appear.
    """
    items = list(formulas)
    symbols = symbols_of(items)
    if any(symbol.role is Role.UNKNOWN for symbol in symbols):
        return False
    outside = sum(symbol.role is Role.EXTERNAL for symbol in symbols)
    if outside and external:
        polys = (p for item in items for p in ([item] if isinstance(item, Poly) else item.polys()))
        data = {atom for poly in polys for atom in poly.atoms() if is_data(atom)}
        return len(data) <= external
    return not outside


def is_data(atom: Atom) -> bool:
    return any(
        symbol.role is Role.EXTERNAL or (symbol.role is Role.ARGUMENT and symbol.origin is None)
        for symbol in atom.symbols
    )
