from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import within
from choreo_dialect.attributes import Number, word
from choreo_dialect.builder import Builder, view_type
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import HUGE, huge_symbols
from choreo_dialect.obligations import LOWEST_BY_MINUS_ONE
from choreo_dialect.ops.base import UNIT
from choreo_dialect.symbolic import Symbolic, fits, limits_of
from choreo_dialect.traversal import erase, find, replace, users, walk
from choreo_dialect.types import (
    BOOL,
    INDEX,
    INT,
    INT_MAX,
    ForeignType,
    element_type,
    is_float,
    spanned,
)

from ..analysis.counting import count_of
from ..analysis.shifts import factor_of_index_shift
from ..analysis.steering import Steering, is_signed_word, terms_of
from ..analysis.variables import VariableFlow
from ..base import FunctionPass

_NO_QUOTIENT = "this divides by 0, or the lowest value of its type by -1"


class SettleOverflow(FunctionPass):
    """Give a meaning to the signed arithmetic that may overflow, so that proofs can rely on it.

    What becomes an index, an extent, a bound or a guard of one is computed in 64 bits, and so is
    a variable that counts towards one. All else is marked `wraps`.
    """

    name = "choreo-settle-overflow"
    needs = ("resolve-with",)
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for variable in () if function.stage else find(function, ops.AllocOp):
            variable.reach = None
        builder = Builder(function)
        for op in find(function, ops.BinaryOp):
            if factor := factor_of_index_shift(op):
                op.kind, op.operands[1] = word("mul"), builder.constant(factor, INT)
        settler = _Settler(function)
        settler.run()
        if settler.doubtful:
            _acquit(function, settler.doubtful)


class _Cautious(Symbolic):
    """For before overflow is settled: nothing is known of a result that may not fit."""

    def may_wrap(self, value: SSAValue) -> bool:
        return True


class _Settler:
    def __init__(self, function: ops.FuncOp) -> None:
        self.program, self.builder = walk(function), Builder(function)
        self.meaning = Symbolic()
        self.steering = Steering(self.program).values
        self.wide: dict[SSAValue, SSAValue] = {}
        """For an `int` that may not fit its type, the true value."""
        self.counting: set[Operation] = set()
        """The updates of variables that have room for all of them."""
        self.doubtful: list[ops.BinaryOp] = []
        """Steering ops that wrap, unless the guards around them show that they need not."""

    def run(self) -> None:
        cautious = _Cautious()
        variables = [op for op in self.program if isinstance(op, ops.AllocOp) and not op.sizes]
        for op, count in [(op, count_of(op.result, cautious)) for op in variables]:
            if count is None:
                continue
            is_int = element_type(op.result) == INT
            if op.reach or (is_int and count.reach <= INT_MAX):
                self.counting.update(count.updates)
            elif count.reach <= HUGE and op.result in self.steering:
                self.counting.update(count.updates)
                self.steering.update(update.result for update in count.updates)
                self.widen_variable(op, int(count.reach))
        for op in self.program:
            if op.parent is not None:
                self.visit(op)
        for narrow in reversed(self.wide):
            if isinstance(narrow.owner, Operation) and not narrow.uses:
                erase(narrow.owner)

    def widen_variable(self, op: ops.AllocOp, reach: int) -> None:
        op.reach = Number.of(reach)
        if element_type(op.result) == INDEX:
            return
        builder, accesses = self.builder, users(op.result)
        type = view_type(INDEX, (), spanned(op.result).storage)
        variable = builder.before(op).add(ops.AllocOp, (), type, per=op.per, reach=op.reach).result
        variable.name_hint = op.result.name_hint
        for load in (access for access in accesses if isinstance(access, ops.LoadOp)):
            value = builder.before(load).load(variable)
            narrow = builder.cast(value, INT)
            self.wide[narrow] = value
            replace(load, narrow)
        self.steering.add(variable)
        replace(op, variable)

    def visit(self, op: Operation) -> None:
        self.builder.before(op)
        if op in self.counting:
            self.update(op)
        elif isinstance(op, ops.StoreOp):
            self.store(op)
        elif isinstance(op, ops.CompareOp):
            self.compare(op)
        elif isinstance(op, ops.CastOp):
            self.cast(op)
        elif isinstance(op, ops.BinaryOp | ops.UnaryOp | ops.ChooseOp | ops.MathOp):
            self.arithmetic(op)
        else:
            self.narrow_operands(op, clamps=isinstance(op, ops.ResultOp))

    # The two widths of a value

    def widened(self, value: SSAValue) -> SSAValue:
        return self.wide.get(value) or self.builder.cast(value, INDEX)

    def narrowed(self, value: SSAValue, *, clamps: bool = False) -> SSAValue:
        """One that is compared is clamped, so that the comparison also holds for the `int`."""
        if (wide := self.wide.get(value)) is None:
            return value
        builder = self.builder
        if not clamps and not any(isinstance(u, ops.CompareOp) for u in users(value) + users(wide)):
            return builder.cast(wide, INT)
        low, high = self.meaning.poly(wide).interval
        if high > INT_MAX:
            wide = builder.binary("min", wide, builder.index(INT_MAX))
        if low < -INT_MAX - 1:
            wide = builder.binary("max", wide, builder.index(-INT_MAX - 1))
        return builder.cast(wide, INT, exact=True)

    def narrow_operands(self, op: Operation, *, clamps: bool = False) -> None:
        if not self.wide.keys().isdisjoint(op.operands):
            op.operands = [self.narrowed(operand, clamps=clamps) for operand in op.operands]

    def stands_for(self, narrow: SSAValue, wide: SSAValue) -> None:
        wide.name_hint = wide.name_hint or narrow.name_hint
        assert isinstance(narrow.owner, Operation)
        if fits(self.meaning.poly(wide), narrow):
            fitting = self.builder.cast(wide, INT, exact=True)
            if narrow in self.steering:
                self.steering.add(fitting)
            replace(narrow.owner, fitting)
        else:
            self.wide[narrow] = wide

    # The ops

    def update(self, op: Operation) -> None:
        assert isinstance(op, ops.BinaryOp)
        old = [value for value in op.operands if self.is_counted(value, op)][:1]
        if not old:
            return self.narrow_operands(op, clamps=True)
        operands = [
            self.wide[v] if v in old else self.builder.cast(self.narrowed(v, clamps=True), INDEX)
            for v in op.operands
        ]
        self.wide[op.result] = self.builder.binary(op.kind.data, *operands)

    def is_counted(self, value: SSAValue, update: ops.BinaryOp) -> bool:
        """Whether `value` is read from a widened variable that `update` is stored in."""
        load = self.wide[value].owner if value in self.wide else None
        stores = (user for user in users(update.result) if isinstance(user, ops.StoreOp))
        return isinstance(load, ops.LoadOp) and any(store.view is load.view for store in stores)

    def store(self, op: ops.StoreOp) -> None:
        value, is_widened = op.value, op.value.type == INT and element_type(op.view) == INDEX
        if is_widened and value.owner in self.counting:
            value = self.widened(value)
        else:
            value = self.narrowed(value, clamps=op.view in self.steering)
        if value is not op.value or is_widened:
            op.operands = [op.view, *op.indices, self.builder.cast(value, element_type(op.view))]

    def compare(self, op: ops.CompareOp) -> None:
        if all(v.type == INT for v in op.operands) and any(v in self.wide for v in op.operands):
            op.operands = [self.widened(operand) for operand in op.operands]
        else:
            self.narrow_operands(op)

    def cast(self, op: ops.CastOp) -> None:
        if op.exact and op.input.type == INDEX and op.result.type == INT:
            if not fits(self.meaning.poly(op.input), op.result):
                self.wide[op.result] = op.input
        elif op.exact and not fits(self.meaning.poly(op.input), op.result):
            self.narrow_operands(op)
            op.exact = None
        elif op.input in self.wide and op.result.type == INDEX and self.passes_wide(op):
            replace(op, self.wide[op.input])
        else:
            self.narrow_operands(op)

    def passes_wide(self, op: ops.CastOp) -> bool:
        """A variable that counts in 64 bits has room for `int`s only."""
        feeds_count = any(
            user in self.counting or (isinstance(user, ops.StoreOp) and user.value is op.result)
            for user in users(op.result)
        )
        return op.result in self.steering and not feeds_count

    def arithmetic(self, op: ops.BinaryOp | ops.UnaryOp | ops.ChooseOp | ops.MathOp) -> None:
        result, terms = op.result, terms_of(op)
        steers = result in self.steering
        is_marked = "wraps" in op.properties
        if steers and not is_marked and any(term in self.wide for term in terms):
            return self.widen(op)
        if isinstance(op, ops.BinaryOp) and op.divides_integers and op.rhs in self.wide and terms:
            op.operands = [self.narrowed(op.lhs), op.rhs]
            return self.widen(op)
        self.narrow_operands(op)
        if isinstance(result.type, ForeignType) and _can_overflow(op):
            op.properties["wraps"] = UNIT
        if isinstance(op, ops.BinaryOp) and _may_trap_in_cpp(op):
            valid = self.builder.value(ops.DivisibleOp, op.operands, BOOL)
            self.builder.check(valid, "invalid-value", [_NO_QUOTIENT])
        is_shift = isinstance(op, ops.BinaryOp) and op.kind.data == "shl"
        if not is_signed_word(result) or not (_can_overflow(op) or is_shift):
            return None
        exact = self.meaning.unbounded(op)
        if exact is not None and fits(exact, result):
            return None
        if steers and terms and result.type == INT:
            return self.widen(op)
        if steers and terms and exact is not None and not huge_symbols(exact):
            return None  # choreo-bound-products sees to it
        if not is_shift and not isinstance(op, ops.MathOp):
            op.properties["wraps"] = UNIT
        if isinstance(op, ops.BinaryOp) and exact is not None:
            self.doubtful += [op] if steers or self.feeds_steering(result) else []
        return None

    def feeds_steering(self, value: SSAValue) -> bool:
        """Whether it becomes a steering value in one step, as in `s *= 2` or `(a + b) >> 1`."""
        return any(
            user.view in self.steering
            if isinstance(user, ops.StoreOp)
            else not self.steering.isdisjoint(user.results)
            for user in users(value)
        )

    def widen(self, op: ops.BinaryOp | ops.UnaryOp | ops.ChooseOp | ops.MathOp) -> None:
        builder = self.builder
        operands = [self.widened(v) if v.type == INT else v for v in op.operands]
        if isinstance(op, ops.BinaryOp) and op.divides_integers:
            a, b = operands
            if self.meaning.poly(b).interval[0] < 0:
                not_lowest = builder.compare("ne", a, builder.index(-INT_MAX - 1))
                valid = builder.binary(
                    "or", not_lowest, builder.compare("ne", b, builder.index(-1))
                )
                builder.check(valid, "invalid-value", [LOWEST_BY_MINUS_ONE])
        wide = builder.value(type(op), operands, INDEX, **op.properties)
        self.stands_for(op.result, wide)


def _may_trap_in_cpp(op: ops.BinaryOp) -> bool:
    """Whether this may divide integers of a type that only C++ knows, and has no check yet."""
    if not (op.divides_integers and isinstance(op.result.type, ForeignType)):
        return False
    is_safe = any(is_float(v.type) for v in op.operands) or ops.constant_of(op.rhs) not in (
        None,
        -1,
    )
    earlier = op.prev_op
    is_checked = isinstance(earlier, ops.CheckOp) and earlier.texts.data == (_NO_QUOTIENT.encode(),)
    return not (is_safe or is_checked)


def _can_overflow(op: Operation) -> bool:
    if isinstance(op, ops.MathOp):
        return op.kind.data == "abs"
    return isinstance(op, ops.BinaryOp | ops.UnaryOp) and op.can_overflow and not op.wraps


def _acquit(function: ops.FuncOp, doubtful: list[ops.BinaryOp]) -> None:
    """Let the ops that provably fit be polynomials again."""
    flow, builder = VariableFlow(function), Builder(function)
    present = set(find(function, ops.BinaryOp))
    for op in (op for op in doubtful if op in present):
        exact, (low, high) = flow.unbounded(op), limits_of(op.result)
        if exact is None or not flow.proves(op, within(exact - int(low), int(high - low) + 1)):
            continue
        op.wraps = None
        if op.kind.data == "shl":
            factor = 2 ** int(flow.poly(op.rhs).offset)
            if factor <= high:
                op.kind, op.operands[1] = word("mul"), builder.constant(factor, op.result.type)
