"""A flow that also follows values through memory and floats, for the sharpest proofs."""

from __future__ import annotations

import math
import struct
from collections.abc import Sequence
from functools import cache, partial

from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from choreo_dialect import arithmetic, ops
from choreo_dialect.algebra import atoms
from choreo_dialect.algebra.formula import Formula, le, ne
from choreo_dialect.algebra.poly import ZERO, Interval, Poly, Role, Symbol, symbols_of
from choreo_dialect.effects import Access, Kind
from choreo_dialect.layout import Layout
from choreo_dialect.symbolic import RELATIONS, is_manageable
from choreo_dialect.types import (
    BOOL,
    INDEX,
    INT_MAX,
    SCALARS,
    element_type,
    is_float,
    is_integer,
    scalar,
)

from .accesses import accesses_by_root, buffer_name, is_parameter
from .structure import Structure
from .variables import VariableFlow, is_plain_variable

_MOST_SHIFTS = 64
_CLAMPS = (("min", INT_MAX), ("max", -INT_MAX - 1))


def _ordinal(number: float) -> int:
    """Floats are modelled by integers in the same order, with NaN above them all."""
    (bits,) = struct.unpack("q", struct.pack("d", abs(number)))
    return -bits if number < 0 else bits


def nearest_floats(ordinal: int, type_name: str) -> list[int]:
    """The values of a float type on either side of the double that `ordinal` models."""
    (magnitude,) = struct.unpack("d", struct.pack("q", abs(ordinal)))
    number = math.copysign(magnitude, ordinal)
    if math.isnan(number) or (nearest := arithmetic.round_float(number, type_name)) == number:
        return [ordinal]
    distance, other = math.copysign(math.ulp(number), number - nearest), nearest
    while other == nearest and math.isfinite(distance):
        other, distance = arithmetic.round_float(number + distance, type_name), 2 * distance
    return [_ordinal(nearest), _ordinal(other)]


_INFINITY = _ordinal(math.inf)
FLOATS = (-_INFINITY, _INFINITY + 1)


@cache
def _function(kind: str, type_name: str) -> atoms.Function:
    info = SCALARS[type_name]

    def evaluate(*numbers: int) -> int:
        compute = partial(arithmetic.apply_binary, kind, *numbers) if kind != "wrap" else None
        return int((compute(info) if compute else arithmetic.convert(numbers[0], info)) or 0)

    return atoms.Function(kind, evaluate)


class ValueFlow(VariableFlow):
    """With `distinct_arguments`, writing one argument is taken to leave the others as they are,
    and an index that is clamped to an `int` to have fitted.

    Diagnostics may assume that; the proofs that remove run-time checks may not.
    """

    def __init__(
        self, function: ops.FuncOp, structure: Structure | None = None, *, distinct_arguments: bool
    ) -> None:
        self.distinct_arguments = distinct_arguments
        self._tables: dict[object, Symbol] = {}
        self.element_types: dict[Symbol, Attribute] = {}
        """For the table that stands for an input."""
        self._from_outside: dict[tuple[SSAValue, bool], bool] = {}
        super().__init__(function, structure)

    def prepare(self) -> None:
        super().prepare()
        self.accesses = accesses_by_root(self.structure.program, self.aliases)
        self.writes = {root: [a for a in all if a.writes] for root, all in self.accesses.items()}
        written = (root for root, writes in self.writes.items() if writes)
        self._inputs_may_change = not self.distinct_arguments and any(map(is_parameter, written))

    def follows(self, variable: SSAValue) -> bool:
        return is_plain_variable(variable)

    def range_of(self, variable: SSAValue) -> Interval:
        return FLOATS if is_float(element_type(variable)) else super().range_of(variable)

    def readers(self, root: SSAValue) -> list[Access]:
        return [access for access in self.accesses[root] if access.kind is not Kind.WRITE]

    def future_data(self, op: ops.FutureDataOp) -> Layout:
        if (copy := self.structure.latest_copies.get(op)) is None:
            return super().future_data(op)
        return self.layout(copy.destination)._replace(base=op.result, offset=ZERO, grid=None)

    # Numbers

    def number(self, value: SSAValue) -> Poly:
        """An integer's polynomial, or the integer that models a float."""
        if is_integer(value.type):
            return self.poly(value)
        if value not in self._polys:
            self._polys[value] = self._float(value)
        return self._polys[value]

    def unbounded(self, op: Operation) -> Poly | None:
        if self.distinct_arguments and _is_clamp(op) and op.results[0].type == INDEX:
            return self.poly(op.operands[0])
        return super().unbounded(op)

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
        elif isinstance(op, ops.BranchOp | ops.ChooseOp) and all(
            scalar(o.type) for o in _choices(op)
        ):
            result = atoms.choice(self.formula(op.condition), *map(self.number, _choices(op)))
        elif isinstance(op, ops.BinaryOp | ops.CastOp | ops.UnaryOp | ops.MathOp | ops.CompareOp):
            operands = [self.number(operand) for operand in op.operands]
            kind = "wrap" if isinstance(op, ops.CastOp) else op.kind.data
            integers = all(is_integer(v.type) for v in (value, *op.operands))
            if info and integers and isinstance(op, ops.BinaryOp | ops.CastOp):
                result = _function(kind, info.name)(operands, interval)
                result = _tabulated(result) if kind in ("shl", "shr") else result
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
        layout = self.layout(load.view)
        root = layout.base
        if is_parameter(root) and not self.writes[root] and not self._inputs_may_change:
            table = self._table(root, buffer_name(root), interval, Role.ARGUMENT)
            self.element_types[table] = element_type(root)
            return atoms.lookup(table, [layout.address(self.polys(load.indices))]), Role.ARGUMENT
        from_outside = self.holds_inputs(load.view, or_from_calls=True)
        return None, Role.EXTERNAL if from_outside else Role.UNKNOWN

    def holds_inputs(self, view: SSAValue, *, or_from_calls: bool = False) -> bool:
        """Whether `view` only ever holds inputs and copies of them."""

        def brings_inputs(write: Access) -> bool:
            if isinstance(op := write.op, ops.DmaOp) and not (op.amounts or op.zfill):
                return self.holds_inputs(op.source, or_from_calls=or_from_calls)
            return or_from_calls and isinstance(op, ops.CallOp)

        for root in self.aliases.roots(view):
            if (key := (root, or_from_calls)) not in self._from_outside:
                self._from_outside[key] = False  # for copies that go round in a circle
                self._from_outside[key] = all(map(brings_inputs, self.writes[root]))
            if not self._from_outside[key]:
                return False
        return True

    def _condition(self, op: Operation) -> Formula | None:
        if isinstance(op, ops.BranchOp) and all(outcome.type == BOOL for outcome in op.outcomes):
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


def _is_clamp(op: Operation) -> bool:
    return isinstance(op, ops.BinaryOp) and (op.kind.data, ops.constant_of(op.rhs)) in _CLAMPS


def _choices(op: ops.BranchOp | ops.ChooseOp) -> Sequence[SSAValue]:
    return op.outcomes if isinstance(op, ops.BranchOp) else op.operands[1:]


def _tabulated(poly: Poly) -> Poly:
    """`128 >> level` as the list of its values, if one counter with a short range decides it."""
    symbols = list(poly.symbols)
    if len(symbols) != 1 or symbols[0].role is not Role.COUNTER:
        return poly
    low, high = symbols[0].interval
    if high - low >= _MOST_SHIFTS:
        return poly
    numbers = map(Poly.of, range(int(low), int(high) + 1))
    values = [poly.substitute({symbols[0]: number}).offset for number in numbers]
    return atoms.entry(values, symbols[0].poly - int(low))
