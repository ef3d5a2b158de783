"""What SSA values mean: integers as polynomials, bools as formulas and views as layouts.

This is the one place that gives the shape and view ops their meaning. The frontend infers types
with it, the checks prove things about it, and legalization turns it back into arithmetic.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, OpResult, SSAValue

from . import ops
from .algebra import atoms, formula
from .algebra.formula import FALSE, TRUE, Formula, eq, ge
from .algebra.poly import ONE, ZERO, Interval, Poly, Role, Symbol, dot, product
from .layout import Layout, Polys
from .ops.base import strides_of
from .ops.engine import ScratchpadOp
from .ops.hopper import TiledOp
from .ops.transfers import GEOMETRY_FIELDS
from .provenance import name_of
from .strides import MOST_ELEMENTS
from .traversal import blocks, enclosing
from .types import (
    BOOL,
    INT_MAX,
    DimsType,
    PointerType,
    is_integer,
    is_spanned,
    scalar,
    size_in_bytes,
    spanned,
)

# A value past these limits becomes an opaque symbol, so a long expression costs linear time.
_MOST_TERMS = 24
_DEEPEST_ATOM = 8

OPERATIONS: dict[str, Callable[[Poly, Poly], Poly]] = {
    "add": Poly.__add__,
    "sub": Poly.__sub__,
    "mul": Poly.__mul__,
    "div": atoms.quotient,
    "rem": atoms.remainder,
    "cdiv": atoms.ceiling_quotient,
    "min": atoms.minimum,
    "max": atoms.maximum,
    "alignup": lambda a, b: atoms.ceiling_quotient(a, b) * b,
    "aligndown": lambda a, b: atoms.floor_quotient(a, b) * b,
}
RELATIONS: dict[str, Callable[[Poly, Poly], Formula]] = {
    name: getattr(formula, name) for name in ("eq", "ne", "lt", "le", "gt", "ge")
}


class Extent(NamedTuple):
    """The origin of a symbol that `choreo.extent` reads."""

    parameter: SSAValue
    axis: int
    kind: str


class Geometry(NamedTuple):
    """The origin of a symbol that `choreo.geometry` reads."""

    data: SSAValue
    axis: int
    field: str


def limits_of(value: SSAValue) -> Interval:
    info = scalar(value.type)
    assert info is not None and info.limits is not None, value.type
    return info.limits


def fits(poly: Poly, value: SSAValue) -> bool:
    """Whether its range alone shows that `poly` is within the type of `value`."""
    low, high = limits_of(value)
    return low <= poly.interval[0] and poly.interval[1] <= high


def is_manageable(poly: Poly) -> bool:
    small = len(poly.terms) <= _MOST_TERMS and all(len(m) <= _DEEPEST_ATOM for m in poly.terms)
    return small and atoms.depth_of(poly) <= _DEEPEST_ATOM


class Symbolic:
    """Evaluates values lazily and caches them. An opaque value, such as a load, is a symbol."""

    def __init__(self) -> None:
        self._polys: dict[SSAValue, Poly] = {}
        self._formulas: dict[SSAValue, Formula] = {}
        self._tuples: dict[SSAValue, Polys] = {}
        self._layouts: dict[SSAValue, Layout] = {}
        self._symbols: dict[Extent | Geometry, Poly] = {}

    def forget(self, program: Sequence[Operation]) -> None:
        """Drop the cached meanings of the values that these ops define."""
        for op in program:
            for value in (*op.results, *(a for block in blocks(op) for a in block.args)):
                for known in (self._polys, self._formulas, self._tuples, self._layouts):
                    known.pop(value, None)

    # Integers

    def poly(self, value: SSAValue) -> Poly:
        known = self._polys.get(value)
        if known is None:
            known = self._polys[value] = self._integer(value)
        return known

    def polys(self, values: Sequence[SSAValue]) -> Polys:
        return tuple(map(self.poly, values))

    def _integer(self, value: SSAValue) -> Poly:
        if isinstance(value, BlockArgument):
            return self._argument(value)
        assert isinstance(value, OpResult)
        exact = self.unbounded(value.op)
        if exact is not None and isinstance(value.op, ops.SHAPE_QUERIES):
            return exact
        if exact is None or not is_manageable(exact):
            return self.opaque(value)
        return exact if not self.may_wrap(value) or fits(exact, value) else self.opaque(value)

    def may_wrap(self, value: SSAValue) -> bool:
        """Whether the op that gives `value` is allowed a result that does not fit its type."""
        match op := value.owner:
            case ops.CastOp():
                return not op.keeps_value
            case ops.BinaryOp() | ops.UnaryOp() if op.wraps or op.kind.data == "shl":
                return True
            case _:
                return isinstance(op, ops.MathOp) or limits_of(value)[0] > -INT_MAX

    def opaque(self, value: SSAValue) -> Poly:
        return self.symbol(value, self.interval_of(value), Role.UNKNOWN).poly

    def interval_of(self, value: SSAValue) -> Interval:
        """The range of a value that is not a polynomial."""
        op = value.owner
        if isinstance(op, ops.ProcessorsOp):
            return 1, op.MOST
        variable = op.view.owner if isinstance(op, ops.LoadOp) else None
        if isinstance(variable, ops.AllocOp) and variable.reach:
            return -variable.reach.value, variable.reach.value
        if isinstance(op, ops.ShareOp):
            return 1, max(self.poly(op.count).interval[1], 1)
        if isinstance(op, ops.BinaryOp) and is_integer(op.lhs.type) and is_integer(op.rhs.type):
            a, b = (self.poly(operand).interval for operand in op.operands)
            naturals = [high for low, high in (a, b) if low >= 0]
            if op.kind.data == "and" and naturals:
                return 0, min(naturals)
            if op.kind.data == "shr" and a[0] >= 0:
                return 0, a[1]
            if op.kind.data in ("or", "xor") and len(naturals) == 2:
                return 0, min(
                    (1 << int(min(max(naturals), 2**64)).bit_length()) - 1, limits_of(value)[1]
                )
        return limits_of(value)

    def symbol(self, value: SSAValue, interval: Interval, role: Role) -> Symbol:
        return Symbol(self.describe(value), interval, role, value)

    def describe(self, value: SSAValue) -> str:
        """What a message calls `value`."""
        if name := name_of(value):
            return name
        if isinstance(op := value.owner, ops.LoadOp):
            return (name_of(op.view) or "an element") + (".at(..)" if op.indices else "")
        return self.describe(op.input) if isinstance(op, ops.CastOp) else "a value"

    def _argument(self, argument: BlockArgument) -> Poly:
        match op := argument.block.parent_op():
            case ops.ForOp():
                return self._counter(argument, self.poly(op.low), self.poly(op.high))
            case ops.ParallelOp():
                return self._counter(argument, ZERO, self.poly(op.counts[argument.index]))
            case ops.ApplyOp():
                return self._counter(argument, ZERO, Poly.of(op.shape[argument.index]))
            case ops.ConcurrentOp():
                return self._counter(argument, ZERO, self.poly(op.count))
            case ops.DistributeOp():
                return self._counter(argument, ZERO, self.poly(op.count) + 1)
            case _:
                return self.symbol(argument, limits_of(argument), Role.ARGUMENT).poly

    def _counter(self, variable: SSAValue, low: Poly, end: Poly) -> Poly:
        first = low.interval[0]
        return self.symbol(variable, (first, max(first, end.interval[1] - 1)), Role.COUNTER).poly

    def unbounded(self, op: Operation) -> Poly | None:
        """The op's result in unbounded integers, if it is a polynomial."""
        if type(op) is ops.ConstantOp:
            return Poly.of(int(op.value.value))
        if op.results[0].type == BOOL:
            condition = self._condition(op)
            return None if condition is None else atoms.choice(condition, ONE, ZERO)
        match op:
            case ops.CastOp() if is_integer(op.input.type):
                return self.poly(op.input)
            case ops.BinaryOp() if is_integer(op.lhs.type) and is_integer(op.rhs.type):
                return _binary(op, self.poly(op.lhs), self.poly(op.rhs))
            case ops.ComponentOp():
                return self.components(op.source)[op.axis]
            case ops.ValueOp():
                return self.components(op.source)[0]
            case ops.BoundOp():
                return self.components(op.source)[1]
            case ops.CountOp():
                return product(self.components(op.source))
            case ops.UnaryOp() if is_integer(op.input.type):
                return -self.poly(op.input) - int(op.kind.data == "not")
            case ops.ChooseOp() if is_integer(op.then.type) and is_integer(op.otherwise.type):
                return atoms.choice(self.formula(op.condition), *self.polys(op.operands[1:]))
            case ops.MathOp() if op.kind.data == "abs" and is_integer(op.inputs[0].type):
                return atoms.maximum(self.poly(op.inputs[0]), -self.poly(op.inputs[0]))
            case ops.ExtentOp():
                return self.extent(op.source, op.axis, op.kind.data)
            case ops.GeometryOp():
                return self.geometry(op.data, int(op.position.value), op.field.data)
            case _:
                return None

    def extent(self, parameter: SSAValue, axis: int, kind: str = "checked") -> Poly:
        """A parameter's extent. Once checked, all extents with the same name share one symbol."""
        assert isinstance(parameter, BlockArgument)
        if kind == "stride":
            name, interval = f"{name_of(parameter)} stride({axis})", (1, MOST_ELEMENTS)
            return self._named(Extent(parameter, axis, kind), name, interval, Role.ARGUMENT)
        dim = spanned(parameter).dims[axis]
        name = f"{name_of(parameter)}.span({axis})"
        if kind == "checked" and isinstance(dim, int):
            return Poly.of(dim)
        if kind == "checked" and isinstance(dim, str):
            buffers = (a for a in parameter.block.args if is_spanned(a.type))
            parameter = next(a for a in buffers if dim in spanned(a).dims)
            axis, name = spanned(parameter).dims.index(dim), dim
        interval = (1, INT_MAX) if kind == "checked" else (-(2**63), 2**63 - 1)
        return self._named(Extent(parameter, axis, kind), name, interval, Role.ARGUMENT)

    def geometry(self, data: SSAValue, axis: int, field: str) -> Poly:
        least = int(field in ("frame", "sizes"))
        most = {"filled": 1, "strides": 2**62}.get(field, INT_MAX)
        if field == "strides" and _has_reversed_argument(data):
            least = -most
        name = (
            f"{name_of(data)} {field}({axis})"
            if field != "sizes"
            else f"{name_of(data)}.span({axis})"
        )
        return self._named(Geometry(data, axis, field), name, (least, most), Role.UNKNOWN)

    def _named(self, origin: Extent | Geometry, name: str, interval: Interval, role: Role) -> Poly:
        if origin not in self._symbols:
            self._symbols[origin] = Symbol(name, interval, role, origin).poly
        return self._symbols[origin]

    # Conditions

    def formula(self, value: SSAValue) -> Formula:
        known = self._formulas.get(value)
        if known is None:
            known = self._condition(value.op) if isinstance(value, OpResult) else None
            known = self._formulas[value] = known or ge(self.poly(value), 1)
        return known

    def _condition(self, op: Operation) -> Formula | None:
        if not all(is_integer(operand.type) for operand in op.operands):
            return None
        match op:
            case ops.ConstantOp():
                return TRUE if op.value.value else FALSE
            case ops.CompareOp():
                return RELATIONS[op.kind.data](self.poly(op.lhs), self.poly(op.rhs))
            case ops.CastOp():
                return formula.ne(self.poly(op.input), 0)
            case ops.UnaryOp() if op.kind.data == "not":
                return ~self.formula(op.input)
            case ops.BinaryOp() if op.kind.data in ("and", "or"):
                a, b = self.formula(op.lhs), self.formula(op.rhs)
                return self.bounded_size(a & b if op.kind.data == "and" else a | b)
            case ops.ChooseOp():
                test, a, b = map(self.formula, op.operands)
                return self.bounded_size((test & a) | (~test & b))
            case _:
                return None

    @staticmethod
    def bounded_size(condition: Formula) -> Formula | None:
        return condition if formula.is_small(condition, 2 * _MOST_TERMS) else None

    # Shapes, tuples and bounded integers

    def components(self, value: SSAValue) -> Polys:
        """The components of a shape or tuple, or the value and the bound of a bounded integer."""
        known = self._tuples.get(value)
        if known is None:
            known = self._tuples[value] = self._components(value)
        return known

    def _components(self, value: SSAValue) -> Polys:
        if isinstance(value, BlockArgument):
            op = value.block.parent_op()
            if isinstance(op, ops.WithOp):
                return ZERO, self.poly(op.bounds[value.index])
            assert isinstance(op, ops.ForeachOp)
            bound = self.components(op.over)[1]
            return self._counter(value, self.poly(op.low), bound + self.poly(op.high)), bound
        match op := value.owner:
            case ops.PackOp() | ops.BoundedOp():
                return self.polys(op.operands)
            case ops.SpanOp():
                return self.layout(op.source).sizes
            case ops.ZipOp():
                return tuple(map(OPERATIONS[op.kind.data], *map(self.components, op.operands)))
            case _:
                assert isinstance(op, ops.ComposeOp) and not isinstance(value.type, DimsType)
                (a, outer), (b, inner) = map(self.components, op.operands)
                return a * inner + b, outer * inner

    # Views

    def layout(self, value: SSAValue) -> Layout:
        """The layout of a buffer or view. A pointer's layout has rank 0."""
        known = self._layouts.get(value)
        if known is None:
            op = value.owner
            if isinstance(op, TiledOp):
                known = self.layout(op.view)
            elif isinstance(op, ops.ViewOp | ops.AddressOp):
                known = self.view_of(op, self.layout(op.operands[0]))
            else:
                known = self._base(value)
            self._layouts[value] = known
        return known

    def _base(self, value: SSAValue) -> Layout:
        op = value.owner
        if isinstance(value.type, PointerType):
            return Layout.dense(value, ())
        if isinstance(op, ops.AllocOp | ops.PlaceOp):
            return Layout.dense(value, self.polys(op.sizes))
        if isinstance(op, ops.FragmentOp):
            return Layout.dense(value, [Poly.of(dim) for dim in op.dims])
        if isinstance(op, ScratchpadOp):
            return Layout.dense(value, [Poly.of(op.capacity)])
        if isinstance(op, ops.SelectOp):
            index = self.poly(op.index)
            options = zip(*(self.layout(option).geometry for option in op.options), strict=True)
            frame, strides, origin, sizes = (
                tuple(atoms.chosen(index, axis) for axis in zip(*field, strict=True))
                for field in options
            )
            return Layout(value, ZERO, frame, strides, origin, sizes, None)
        if isinstance(op, ops.FutureDataOp):
            return self.future_data(op)
        return self._parameter(value)

    def _parameter(self, value: SSAValue) -> Layout:
        sizes = [self.extent(value, axis) for axis in range(spanned(value).rank)]
        dense, kinds = Layout.dense(value, sizes), strides_of(value)

        def stride(axis: int) -> Poly:
            factor, is_given, spans = kinds[axis]
            if spans is not None:
                return stride(spans) * sizes[spans]
            return (self.extent(value, axis, "stride") if is_given else ONE) * factor

        return dense._replace(strides=tuple(map(stride, range(len(kinds))))) if kinds else dense

    def future_data(self, op: ops.FutureDataOp) -> Layout:
        """Only the type is known here; `choreo.passes` knows what the future was assigned."""
        dims = spanned(op.result).dims
        frame, strides, origin, sizes = (
            tuple(self.geometry(op.result, axis, field) for axis in range(len(dims)))
            for field in GEOMETRY_FIELDS
        )
        sizes = tuple(
            Poly.of(dim) if isinstance(dim, int) else size
            for dim, size in zip(dims, sizes, strict=True)
        )
        return Layout(op.result, ZERO, frame, strides, origin, sizes, None)

    def view_of(self, op: ops.ViewOp | ops.AddressOp, parent: Layout) -> Layout:
        """The layout that `op` makes of `parent`."""
        polys = self.polys
        match op:
            case ops.ChunkAtOp():
                indices, counts = zip(*map(self.components, op.chunks), strict=True)
                return _chunk(parent, counts, indices)
            case ops.ChunkOp():
                return _chunk(parent, polys(op.counts), polys(op.indices))
            case ops.SubspanOp():
                origin = tuple(map(Poly.__mul__, polys(op.indices), polys(op.steps)))
                return parent.window(polys(op.sizes), origin)
            case ops.WindowOp():
                return parent.window(polys(op.sizes), polys(op.origin))
            case ops.ModspanOp():
                whole = op.whole.data if op.whole else ()
                return _leftover(parent, polys(op.sizes), polys(op.indices), whole)
            case ops.RestrideOp():
                strides = polys(op.strides)
                return parent.reframe(dot(polys(op.origin), strides), polys(op.sizes), strides)
            case ops.SpanAsOp():
                return parent.reshape(polys(op.sizes))[0]
            case ops.SqueezeOp():
                return parent.keep(op.kept.data)
            case ops.PickOp():
                origin = (self.poly(op.index), *(ZERO,) * (len(parent.sizes) - 1))
                return parent.window(parent.sizes, origin).keep(range(1, len(origin)))
            case ops.AddressOp():
                return parent.window(parent.sizes, polys(op.indices)).keep(())
            case _:
                assert isinstance(op, ops.StridedOp)
                offset, strides, grid = self.poly(op.offset), polys(op.strides), parent.grid
                if grid and offset == 0 and strides == parent.strides:
                    grid = grid._replace(corner=grid.at(parent.origin))
                else:
                    grid = None
                frame = parent.reframe(offset, polys(op.valid), strides, grid)
                return frame._replace(sizes=polys(op.sizes))

    def transferred(self, op: ops.DmaOp) -> Polys:
        """The shape that a DMA produces."""
        return transferred(
            self.layout(op.source).sizes, op.order, [self.polys(pad) for pad in op.pads]
        )


def _has_reversed_argument(data: SSAValue) -> bool:
    """Whether the function has an argument with a negative stride; no view op creates one."""
    function = enclosing(data.owner, ops.FuncOp) if isinstance(data.owner, Operation) else None
    parameters = function.block.args if function and function.strides else ()
    return any(stride.factor < 0 for each in parameters for stride in strides_of(each))


def transferred(sizes: Polys, order: Sequence[int], pads: Sequence[Polys]) -> Polys:
    if not pads:
        return tuple(sizes[axis] for axis in order)
    return tuple(
        low + size + (size - 1) * interior + high
        for size, (low, high, interior) in zip(sizes, pads, strict=True)
    )


def _binary(op: ops.BinaryOp, a: Poly, b: Poly) -> Poly | None:
    kind, width = op.kind.data, 8 * size_in_bytes(op.result.type)
    if kind in OPERATIONS:
        return OPERATIONS[kind](a, b)
    amount = b.constant
    if amount is None or amount < 0:
        return None
    if kind == "shl" and amount < width:
        return a * (1 << amount)
    if kind == "shr" and amount < min(width, 63) and a.interval[0] >= 0:
        return atoms.quotient(a, 1 << amount)
    if kind == "and" and amount < 2**62 and amount & (amount + 1) == 0 and a.interval[0] >= 0:
        return atoms.remainder(a, amount + 1)
    if kind == "xor" and amount == 1 and 0 <= a.interval[0] <= a.interval[1] <= 1:
        return 1 - a
    return None


def _chunk(parent: Layout, counts: Sequence[Poly], indices: Sequence[Poly]) -> Layout:
    sizes = tuple(map(atoms.quotient, parent.sizes, counts))
    return parent.window(sizes, tuple(map(Poly.__mul__, indices, sizes)))


def _leftover(parent: Layout, tile: Polys, indices: Polys, whole: Sequence[int]) -> Layout:
    sizes: list[Poly] = []
    origin: list[Poly] = []
    for axis, (extent, size) in enumerate(zip(parent.sizes, tile, strict=True)):
        rest = atoms.remainder(extent, size)
        sizes.append(extent if axis in whole else atoms.maximum(rest, ONE))
        last = atoms.choice(eq(rest, 0), ZERO, extent - rest)
        origin.append(indices[axis] * size if indices else last)
    return parent.window(sizes, origin)
