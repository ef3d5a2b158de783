"""Scalar arithmetic and conversions. No op says `nsw`, so an overflow is never poison."""

from xdsl.ir import Attribute

from choreo_dialect.arithmetic import COMPARISONS
from choreo_dialect.types import BOOL, F32, F64, Scalar, scalar

from .code import Code
from .types import Type, Value, computed_type, info_of, stored_type

SINGLE, DOUBLE = info_of(F32), info_of(F64)
_FLOAT_OPS = {"min": "minnumf", "max": "maxnumf"}
_SIGNLESS_OPS = {kind: f"{kind}i" for kind in ("add", "sub", "mul", "and", "or", "xor", "shl")}


def is_narrow_float(type: Scalar) -> bool:
    return type.is_float and type.bytes < 4


def _sign(type: Scalar) -> str:
    return "u" if type.is_unsigned else "s"


def binary(code: Code, kind: str, a: Value, b: Value, type: Scalar) -> Value:
    if is_narrow_float(type):
        a, b = (cast(code, side, type, SINGLE) for side in (a, b))
        return cast(code, binary(code, kind, a, b, SINGLE), SINGLE, type)
    if type.is_float:
        return code.apply(f"arith.{_FLOAT_OPS.get(kind, f'{kind}f')}", a, b)
    if type.type == BOOL and kind in ("and", "or"):
        return code.all_of([a, b]) if kind == "and" else code.any_of([a, b])
    if kind in ("cdiv", "alignup", "aligndown"):
        quotient = _rounded_quotient(code, a, b, type, up=kind != "aligndown")
        return quotient if kind == "cdiv" else code.apply("arith.muli", quotient, b)
    if kind in ("shl", "shr"):
        b = code.apply("arith.andi", b, code.constant(8 * type.bytes - 1, b.type))
    return code.apply(f"arith.{_SIGNLESS_OPS.get(kind) or f'{kind}{_sign(type)}i'}", a, b)


def _rounded_quotient(code: Code, a: Value, b: Value, type: Scalar, *, up: bool) -> Value:
    """`arith.ceildivsi` and `floordivsi` would need a lowering pass of their own."""
    quotient, zero = binary(code, "div", a, b, type), code.zero(a.type)
    if type.is_unsigned and not up:
        return quotient
    rest = binary(code, "rem", a, b, type)
    adjusts = code.compare("ne", rest, zero)
    if not type.is_unsigned:
        signs = code.apply("arith.xori", rest, b)
        adjusts = code.all_of([adjusts, code.compare("sge" if up else "slt", signs, zero)])
    adjusted = code.apply("arith.addi", quotient, code.constant(1 if up else -1, a.type))
    return code.select(adjusts, adjusted, quotient)


def unary(code: Code, kind: str, value: Value, type: Scalar) -> Value:
    if kind == "not":
        return code.apply("arith.xori", value, code.constant(-1, value.type))
    if is_narrow_float(type):
        return cast(code, unary(code, kind, cast(code, value, type, SINGLE), SINGLE), SINGLE, type)
    if type.is_float:
        return code.apply("arith.negf", value)
    return code.apply("arith.subi", code.zero(value.type), value)


def compare(code: Code, kind: str, a: Value, b: Value, type: Scalar) -> Value:
    if is_narrow_float(type):
        a, b = (cast(code, side, type, SINGLE) for side in (a, b))
    if a == b and not type.is_float:  # as in the entry check of a static extent
        return code.constant(COMPARISONS[kind](0, 0), "i1")
    if type.is_float:
        return code.compare("une" if kind == "ne" else f"o{kind}", a, b)
    return code.compare(kind if kind in ("eq", "ne") else _sign(type) + kind, a, b)


def cast(code: Code, value: Value, source: Scalar, target: Scalar) -> Value:
    """A C++ conversion."""
    wanted = computed_type(target.type)
    if source is target:
        return value
    if target.type == BOOL:
        return compare(code, "ne", value, code.zero(value.type), source)
    if is_narrow_float(source):
        return cast(code, code.convert("arith.extf", value, "f32"), SINGLE, target)
    if target.name == "bf16":
        return code.result_of("choreo_round_to_bf16", wanted, _odd_single(code, value, source))
    if source.is_float and target.is_float:
        return code.convert(f"arith.{_resize(source, target)}f", value, wanted)
    if source.is_float:
        return _float_to_integer(code, value, target)
    if target.is_float:
        integer = as_stored(code, value, stored_type(source.type))
        return code.convert(f"arith.{_sign(source)}itofp", integer, wanted)
    if "index" in (value.type, wanted):
        return code.convert("arith.index_cast" + "ui" * source.is_unsigned, value, wanted)
    widens = source.type == BOOL or _resize(source, target) == "ext"
    return code.convert(f"arith.ext{_sign(source)}i" if widens else "arith.trunci", value, wanted)


def _resize(source: Scalar, target: Scalar) -> str:
    return "ext" if source.bytes < target.bytes else "trunc"


def _odd_single(code: Code, value: Value, source: Scalar) -> Value:
    """An f32 that rounds to the same bf16 as `value` does."""
    if source is SINGLE or source.bytes < 4:
        return cast(code, value, source, SINGLE)
    if source.bytes == 8 and not source.is_float:
        is_signed = code.constant(not source.is_unsigned, "i1")
        value = as_stored(code, value, "i64")
        double = code.result_of("choreo_i64_to_odd_f64", "f64", value, is_signed)
    else:
        double = cast(code, value, source, DOUBLE)
    return code.result_of("choreo_f64_to_odd_f32", "f32", double)


def _float_to_integer(code: Code, value: Value, target: Scalar) -> Value:
    """Out of range it gives 0. MLIR would give poison, which could defeat a bounds check."""
    assert target.limits is not None
    low, high = target.limits
    wanted = computed_type(target.type)
    converted = code.convert(f"arith.fpto{_sign(target)}i", value, f"i{8 * target.bytes}")
    has_fractions_at_low = -low < 1 << (24 if value.type == "f32" else 53)
    relation, bound = ("ogt", low - 1) if has_fractions_at_low else ("oge", low)
    fits = [
        code.compare(relation, value, code.constant(float(bound), value.type)),
        code.compare("olt", value, code.constant(float(high + 1), value.type)),
    ]
    result = code.select(code.all_of(fits), converted, code.zero(converted.type))
    return code.convert("arith.index_cast", result, wanted)


def as_stored(code: Code, value: Value, type: Type) -> Value:
    """The value with the `type` that memory and signatures have for it."""
    if type != "bf16":
        return code.convert("arith.index_cast", value, type)
    bits = code.convert("arith.bitcast", value, "i32")
    high = code.convert(
        "arith.trunci", code.apply("arith.shrui", bits, code.constant(16, "i32")), "i16"
    )
    return code.convert("arith.bitcast", high, type)


def as_computed(code: Code, value: Value, type: Attribute) -> Value:
    """The way back, for a value that has `type` in Choreo."""
    if not scalar(type):
        return value
    if value.type != "bf16":
        return code.convert("arith.index_cast", value, computed_type(type))
    # After an `arith.extf`, LLVM would narrow what follows to bf16 again.
    bits = code.convert("arith.extui", code.convert("arith.bitcast", value, "i16"), "i32")
    high = code.apply("arith.shli", bits, code.constant(16, "i32"))
    return code.convert("arith.bitcast", high, "f32")
