"""Atomic updates. MLIR 19 lowers only some of those on floats."""

from collections.abc import Sequence

from choreo_dialect import ops
from choreo_dialect.types import Scalar

from . import memory
from .arithmetic import as_computed, as_stored, binary, unary
from .code import Code, Index
from .types import Value, info_of, stored_type


def stays_atomic(op: ops.AtomicOp) -> bool:
    """If not, it becomes a load and a store, so the regions around it must become loops."""
    type, kind = info_of(op.result.type), op.kind.data
    return not type.is_float or (type.name != "bf16" and kind in ("add", "sub", "exch"))


def update(
    code: Code, op: ops.AtomicOp, view: Value, indices: Sequence[Index], values: Sequence[Value]
) -> Value:
    """Gives the previous value, as memory had it."""
    type, kind, stored = info_of(op.result.type), op.kind.data, stored_type(op.result.type)
    place = memory.element(code, view, indices)
    if not stays_atomic(op):
        old = memory.load(code, view, indices)
        memory.store(code, view, indices, _updated(code, kind, old, values, type))
        return old
    if kind in ("xor", "cas"):
        result, old = code.fresh(stored), code.fresh(stored, "old")
        with code.region(f"{result} = memref.generic_atomic_rmw {place} : {view.type}"):
            code.line(f"^bb0({old}: {stored}):")
            code.finish("memref.atomic_yield", [_updated(code, kind, old, values, type)])
        return result
    operand = unary(code, "neg", values[0], type) if kind == "sub" else values[0]
    add, sign = "addf" if type.is_float else "addi", "u" if type.is_unsigned else "s"
    kinds = {"add": add, "sub": add, "exch": "assign", "and": "andi", "or": "ori"}
    operand = as_stored(code, operand, stored)
    text = f"memref.atomic_rmw {kinds.get(kind, kind + sign)} {operand}, {place}"
    return code.value(f"{text} : ({stored}, {view.type}) -> {stored}", stored)


def _updated(code: Code, kind: str, old: Value, values: Sequence[Value], type: Scalar) -> Value:
    old, new = as_computed(code, old, type.type), values[-1]
    if kind == "cas":
        bits = [_bits(code, side, type) for side in (old, values[0])]
        new = code.select(code.compare("eq", *bits), new, old)
    elif kind != "exch":
        new = binary(code, kind, old, new, type)
    return as_stored(code, new, stored_type(type.type))


def _bits(code: Code, value: Value, type: Scalar) -> Value:
    return (
        code.convert("arith.bitcast", value, f"i{str(value.type)[1:]}") if type.is_float else value
    )
