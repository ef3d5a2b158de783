"""Numbers, shapes and tuples. A shape or tuple is a tuple, and a bounded integer (value, bound)."""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls
from xdsl.ir import SSAValue

from .. import arithmetic, ops
from ..obligations import LOWEST_BY_MINUS_ONE
from ..types import SCALARS, Scalar, scalar
from .faults import UNDEFINED_BEHAVIOUR, Fault, Undefined, require


def _odd_infinity(x: float) -> float:
    return math.copysign(math.inf, x)


def divide(a: float, b: float) -> float:
    return a / b if b else a * _odd_infinity(b)


def _exp(x: float) -> float:
    return math.inf if x > 709.782712893384 else math.exp(x)


def _pow(x: float, y: float) -> float:
    try:
        return math.pow(x, y)
    except (OverflowError, ValueError):
        if x < 0 and y % 1:
            return math.nan
        return _odd_infinity(x) if y % 2 == 1 else math.inf


def _integral(rounding: Callable[[float], float]) -> Callable[[float], float]:
    return lambda x: math.copysign(rounding(x), x) if math.isfinite(x) else x


def _fma(x: float, y: float, z: float) -> float:
    return x * y + z


_UNARY: dict[str, Callable[[float], float]] = {
    **{name: getattr(math, name) for name in ("exp2", "expm1", "sqrt", "isfinite")},
    **{name: getattr(math, name) for name in ("sin", "cos", "tan", "asin", "acos", "atan")},
    **{name: getattr(math, name) for name in ("sinh", "cosh", "tanh", "erf")},
    "exp": _exp,
    "abs": abs,
    "log": lambda x: math.log(x) if x else -math.inf,
    "log2": lambda x: math.log2(x) if x else -math.inf,
    "log1p": lambda x: math.log1p(x) if x != -1 else -math.inf,
    "rsqrt": lambda x: divide(1, math.sqrt(x)),
    "rcp": lambda x: divide(1, x),
    "ceil": _integral(math.ceil),
    "floor": _integral(math.floor),
    "round": _integral(lambda x: math.floor(abs(x)) + (abs(x) % 1 >= 0.5)),
    "sign": lambda x: (x > 0) - (x < 0),
    "sigmoid": lambda x: 1 / (1 + _exp(-x)),
    "softplus": lambda x: max(x, 0) + math.log1p(_exp(-abs(x))),
    "gelu": lambda x: 0.5 * x * math.erfc(-x / math.sqrt(2)) if x != -math.inf else -0.0,
}
_MATHS: dict[str, Callable[..., float]] = {**_UNARY, "pow": _pow, "atan2": math.atan2, "fma": _fma}


def type_of(value: SSAValue) -> Scalar:
    info = scalar(value.type)
    if info is None:
        raise Fault("unsupported", "only C++ knows the type of this value")
    return info


def convert(value: float, type: Scalar) -> float | Undefined:
    converted = arithmetic.convert(value, type)
    if converted is None:
        return Undefined(UNDEFINED_BEHAVIOUR, f"{value} does not fit in {type.name}")
    return converted


def _computed(value: int, type: Scalar, wraps: object) -> float | Undefined:
    """The result of integer arithmetic. What is unsigned or smaller than an int always wraps."""
    assert type.limits is not None
    if type.limits[0] <= value <= type.limits[1]:
        return value
    if wraps or type.is_unsigned or type.bytes < 4:
        return convert(value, type)
    return Undefined(UNDEFINED_BEHAVIOUR, f"{value} overflows {type.name}")


def binary(kind: str, a: Any, b: Any, type: Scalar, wraps: object = True) -> float | Undefined:
    operation = arithmetic.INTEGER_OPERATIONS[kind]
    if type.is_float:
        if kind in ("min", "max") and math.isnan(a):
            return b
        return convert(divide(a, b) if kind == "div" else operation(a, b), type)
    require(b or kind not in arithmetic.DIVISIONS, "invalid-value", "this divides by 0")
    traps = arithmetic.divides_lowest_by_minus_one(kind, a, b, type)
    require(not traps, "invalid-value", LOWEST_BY_MINUS_ONE)
    return _computed(arithmetic.unbounded_result(kind, a, b, type), type, wraps or kind == "shl")


def _packed(components: PythonValues) -> PythonValues:
    fit = all(-(2**31) <= component < 2**31 for component in components)
    require(fit, "invalid-shape", f"{components} does not fit in ints")
    return (components,)


@register_impls
class ScalarFunctions(InterpreterFunctions):
    @impl(ops.ProcessorsOp)
    def processors(self, _: Interpreter, op: ops.ProcessorsOp, args: PythonValues) -> PythonValues:
        return (2,)  # Few, so that a persistent block gets several tiles.

    @impl(ops.ConstantOp)
    def constant(self, _: Interpreter, op: ops.ConstantOp, args: PythonValues) -> PythonValues:
        return (op.value.value,)

    @impl(ops.BinaryOp)
    def binary(self, _: Interpreter, op: ops.BinaryOp, args: PythonValues) -> PythonValues:
        return (binary(op.kind.data, args[0], args[1], type_of(op.result), op.wraps),)

    @impl(ops.UnaryOp)
    def unary(self, _: Interpreter, op: ops.UnaryOp, args: PythonValues) -> PythonValues:
        (value,), type = args, type_of(op.result)
        if op.kind.data == "neg":
            return (-value if type.is_float else _computed(-value, type, op.wraps),)
        return (convert(not value if type.name == "bool" else ~value, type),)

    @impl(ops.CompareOp)
    def compare(self, _: Interpreter, op: ops.CompareOp, args: PythonValues) -> PythonValues:
        return (int(arithmetic.COMPARISONS[op.kind.data](*args)),)

    @impl(ops.CastOp)
    def cast(self, _: Interpreter, op: ops.CastOp, args: PythonValues) -> PythonValues:
        result = convert(args[0], type_of(op.result))
        if op.exact and result != args[0]:
            return (Undefined(UNDEFINED_BEHAVIOUR, f"an exact cast changes {args[0]}"),)
        return (result,)

    @impl(ops.ChooseOp)
    def choose(self, _: Interpreter, op: ops.ChooseOp, args: PythonValues) -> PythonValues:
        return (args[1] if args[0] else args[2],)

    @impl(ops.MathOp)
    def maths(self, _: Interpreter, op: ops.MathOp, args: PythonValues) -> PythonValues:
        try:
            result = _MATHS[op.kind.data](*args)
        except ValueError:
            result = math.nan
        except OverflowError:
            result = _odd_infinity(args[0]) if op.kind.data == "sinh" else math.inf
        return (convert(result, type_of(op.result)),)

    @impl(ops.ShareOp)
    def share(self, _: Interpreter, op: ops.ShareOp, args: PythonValues) -> PythonValues:
        return (max((args[0] + 1) // 2, 1),)  # as on two cores

    @impl(ops.MdspanOp)
    def mdspan(self, _: Interpreter, op: ops.MdspanOp, args: PythonValues) -> PythonValues:
        return _packed(args)

    @impl(ops.ItupleOp)
    def ituple(self, _: Interpreter, op: ops.ItupleOp, args: PythonValues) -> PythonValues:
        return _packed(args)

    @impl(ops.ZipOp)
    def zip(self, _: Interpreter, op: ops.ZipOp, args: PythonValues) -> PythonValues:
        pairs = zip(*args, strict=True)
        return (tuple(binary(op.kind.data, a, b, SCALARS["s64"]) for a, b in pairs),)

    @impl(ops.ComponentOp)
    def component(self, _: Interpreter, op: ops.ComponentOp, args: PythonValues) -> PythonValues:
        return (args[0][op.axis],)

    @impl(ops.CountOp)
    def count(self, _: Interpreter, op: ops.CountOp, args: PythonValues) -> PythonValues:
        return (math.prod(args[0]),)

    @impl(ops.BoundedOp)
    def bounded(self, _: Interpreter, op: ops.BoundedOp, args: PythonValues) -> PythonValues:
        return (args,)

    @impl(ops.ValueOp)
    def value(self, _: Interpreter, op: ops.ValueOp, args: PythonValues) -> PythonValues:
        return (args[0][0],)

    @impl(ops.BoundOp)
    def bound(self, _: Interpreter, op: ops.BoundOp, args: PythonValues) -> PythonValues:
        return (args[0][1],)

    @impl(ops.ComposeOp)
    def compose(self, _: Interpreter, op: ops.ComposeOp, args: PythonValues) -> PythonValues:
        (a, a_bound), (b, b_bound) = args
        return ((a * b_bound + b, a_bound * b_bound),)
