"""The maths builtins, from ops that both `convert-math-to-libm` and `-to-llvm` lower accurately."""

import math
from collections.abc import Sequence

from choreo_dialect.types import Scalar

from .arithmetic import DOUBLE, SINGLE, cast, compare, is_narrow_float, unary
from .code import Code
from .types import Value

_RENAMED = {"abs": "absf", "pow": "powf"}


def builtin(code: Code, kind: str, inputs: Sequence[Value], type: Scalar) -> Value:
    """`type` is that of the inputs."""
    if is_narrow_float(type):
        result = builtin(code, kind, [cast(code, x, type, SINGLE) for x in inputs], SINGLE)
        return result if kind == "isfinite" else cast(code, result, SINGLE, type)
    x = inputs[0]

    def number(value: float) -> Value:
        return code.constant(float(value) if type.is_float else int(value), x.type)

    def of(kind: str, argument: Value) -> Value:
        return builtin(code, kind, [argument], type)

    def has_sign(relation: str) -> Value:
        return compare(code, relation, x, number(0), type)

    def decay() -> Value:
        """exp(-|x|), which never overflows."""
        return of("exp", unary(code, "neg", of("abs", x), type))

    match kind:
        case "sign":
            positive = code.select(has_sign("gt"), number(1), number(0))
            return code.select(has_sign("lt"), number(-1), positive)
        case "abs" if not type.is_float:
            return code.select(has_sign("lt"), unary(code, "neg", x, type), x)
        case "isfinite":
            return code.compare("olt", of("abs", x), number(math.inf))
        case "rcp":
            return code.apply("arith.divf", number(1), x)
        case "rsqrt":
            return of("rcp", of("sqrt", x))
        # MLIR lowers its own to exp(x) - 1 and log(1 + x), and its `erf` only to libm.
        case "expm1" | "log1p" | "erf":
            return code.result_of(kind + "f" * (type is SINGLE), x.type, x)
        case "sigmoid":
            small = decay()
            numerator = code.select(has_sign("lt"), small, number(1))
            return code.apply("arith.divf", numerator, code.apply("arith.addf", number(1), small))
        case "softplus":
            ramp = code.apply("arith.maxnumf", x, number(0))
            return code.apply("arith.addf", ramp, of("log1p", decay()))
        case "gelu":
            wide = code.result_of("choreo_gelu", "f64", cast(code, x, type, DOUBLE))
            return cast(code, wide, DOUBLE, type)
        case _:
            return code.apply(f"math.{_RENAMED.get(kind, kind)}", *inputs)
