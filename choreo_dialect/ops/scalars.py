"""Scalar computation. Conversions are explicit, so the operands of an op have one type."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from .. import arithmetic
from ..attributes import Number, Word
from ..obligations import Obligation, nonzero, quotient_fits
from ..types import BOOL, Dim, ForeignType, is_float, is_integer, scalar
from .base import Folder, PureOp, require, require_word

if TYPE_CHECKING:
    from ..symbolic import Symbolic

MATH_ARITY = {
    **dict.fromkeys(("exp", "exp2", "expm1", "log", "log1p", "sqrt", "rsqrt", "rcp"), 1),
    **dict.fromkeys(("sin", "cos", "tan", "asin", "acos", "atan", "sinh", "cosh", "tanh"), 1),
    **dict.fromkeys(("ceil", "floor", "round", "isfinite", "sigmoid", "softplus", "gelu"), 1),
    **{"log2": 1, "erf": 1, "abs": 1, "sign": 1, "pow": 2, "atan2": 2, "fma": 3},
}


def constant_of(value: SSAValue) -> float | None:
    return owner.value.value if type(owner := value.owner) is ConstantOp else None


def require_dims(dims: Sequence[Dim], sizes: Sequence[SSAValue]) -> None:
    """Check that a type states the extents that the op's constant operands give it."""
    require(len(dims) == len(sizes), "the type has another rank")
    for dim, size in zip(dims, map(constant_of, sizes), strict=True):
        require(None in (dim, size) or dim == size, f"the type says {dim} for an extent of {size}")


def require_scalars(*values: SSAValue) -> bool:
    """Require one scalar type of all the values, unless some are foreign. True if none is."""
    known = [value.type for value in values if not isinstance(value.type, ForeignType)]
    require(all(map(scalar, known)), "expected scalars", *known)
    if len(known) < len(values):
        return False
    require(all(type == known[0] for type in known), "expected values of one type", *known)
    return True


def _holds(wide: Attribute, narrow: Attribute) -> bool:
    """Whether every value of the integer type `narrow` is one of the integer type `wide`."""
    a, b = scalar(wide), scalar(narrow)
    if not (a and b and a.limits and b.limits):
        return False
    return a.limits[0] <= b.limits[0] and b.limits[1] <= a.limits[1]


@irdl_op_definition
class ConstantOp(PureOp):
    """A number. A bool is 0 or 1."""

    name = "choreo.constant"
    value = prop_def(Number)
    result = result_def()
    assembly_format = "$value attr-dict `:` type($result)"

    def verify_(self) -> None:
        info, value = scalar(self.result.type), self.value.value
        exact = info and Number.of(arithmetic.convert(value, info) or value) == self.value
        require(exact and is_float(self.result.type) == isinstance(value, float), "bad constant")


@irdl_op_definition
class BinaryOp(PureOp):
    """C++'s `add sub mul div rem and or xor shl shr`, and `min max cdiv alignup aligndown`.

    Both operands are evaluated. A shift takes its count modulo the width, and `shl` wraps. Other
    signed arithmetic wraps if it says `wraps`; if not, in a checked function, its result fits.
    """

    name = "choreo.binary"
    kind = prop_def(Word)
    wraps = opt_prop_def(UnitAttr)
    lhs = operand_def()
    rhs = operand_def()
    result = result_def()
    assembly_format = "$kind (`wraps` $wraps^)? $lhs `,` $rhs attr-dict `:` type($result)"

    @property
    def can_overflow(self) -> bool:
        return self.kind.data in ("add", "sub", "mul", "alignup", "aligndown")

    @property
    def divides_integers(self) -> bool:
        return self.kind.data in arithmetic.DIVISIONS and not is_float(self.result.type)

    @property
    def is_speculatable(self) -> bool:
        return not self.divides_integers or (constant_of(self.rhs) or 0) > 0

    def verify_(self) -> None:
        require_word(self.kind, arithmetic.INTEGER_OPERATIONS)
        if require_scalars(self.lhs, self.rhs, self.result) and is_float(self.result.type):
            require_word(self.kind, arithmetic.FLOAT_OPERATIONS)

    def fold(self, builder: Folder) -> SSAValue | None:
        kind, (lhs, rhs), type = self.kind.data, self.operands, self.result.type
        a, b, info = constant_of(lhs), constant_of(rhs), scalar(type)
        if info is None or (a is None and b is None):
            return None
        if a is not None and b is not None:
            value = arithmetic.apply_binary(kind, a, b, info)
            return None if value is None else builder.constant(value, type)
        if info.is_float:
            return None
        if a is not None and kind in ("add", "mul", "and", "or", "xor"):
            lhs, rhs, b = rhs, lhs, a
        if b == 0 and kind in ("add", "sub", "or", "xor", "shl", "shr"):
            return lhs
        if b == 1 and (kind in ("mul", "div", "cdiv") or (kind == "and" and type == BOOL)):
            return lhs
        if (b == 0 and kind in ("mul", "and")) or (b == 1 and kind == "or" and type == BOOL):
            return rhs
        return None

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        if self.divides_integers and is_integer(self.rhs.type):
            yield nonzero(meaning.poly(self.rhs))
            info = scalar(self.result.type)
            if info and info.limits and not info.is_unsigned:
                yield quotient_fits(meaning.poly(self.lhs), meaning.poly(self.rhs), info.limits[0])


@irdl_op_definition
class UnaryOp(PureOp):
    """`neg`, or `not`, which is logical on a bool and bitwise on an integer."""

    name = "choreo.unary"
    kind = prop_def(Word)
    wraps = opt_prop_def(UnitAttr)
    input = operand_def()
    result = result_def()
    assembly_format = "$kind (`wraps` $wraps^)? $input attr-dict `:` type($result)"

    @property
    def can_overflow(self) -> bool:
        return self.kind.data == "neg"

    def verify_(self) -> None:
        require_scalars(self.input, self.result)
        require_word(self.kind, ("neg",) if is_float(self.result.type) else ("neg", "not"))

    def fold(self, builder: Folder) -> SSAValue | None:
        value, type = constant_of(self.input), self.result.type
        if value is None or scalar(type) is None:
            return None
        if self.kind.data == "neg":
            return builder.constant(-value, type)
        return builder.constant(not value if type == BOOL else ~int(value), type)


@irdl_op_definition
class CompareOp(PureOp):
    """`eq ne lt le gt ge`."""

    name = "choreo.compare"
    kind = prop_def(Word)
    lhs = operand_def()
    rhs = operand_def()
    result = result_def(BOOL)
    assembly_format = "$kind $lhs `,` $rhs attr-dict"

    def verify_(self) -> None:
        require_word(self.kind, arithmetic.COMPARISONS)
        require_scalars(self.lhs, self.rhs)

    def fold(self, builder: Folder) -> SSAValue | None:
        a, b = constant_of(self.lhs), constant_of(self.rhs)
        if a is None or b is None:
            return None
        return builder.constant(arithmetic.COMPARISONS[self.kind.data](a, b), BOOL)


@irdl_op_definition
class CastOp(PureOp):
    """A C++ conversion. `exact` promises that an integer fits its new type."""

    name = "choreo.cast"
    exact = opt_prop_def(UnitAttr)
    input = operand_def()
    result = result_def()
    assembly_format = "(`exact` $exact^)? $input attr-dict `:` type($result)"

    @property
    def keeps_value(self) -> bool:
        """Whether this converts an integer to an integer of equal value."""
        return self.exact is not None or _holds(self.result.type, self.input.type)

    def verify_(self) -> None:
        require_scalars(self.input)
        require_scalars(self.result)
        integers = is_integer(self.input.type) and is_integer(self.result.type)
        require(integers or self.exact is None, "only a cast between integers can be exact")

    def fold(self, builder: Folder) -> SSAValue | None:
        source, type = self.input, self.result.type
        if source.type == type:
            return source
        if (value := constant_of(source)) is not None and (info := scalar(type)):
            converted = arithmetic.convert(value, info)
            return None if converted is None else builder.constant(converted, type)
        if isinstance(inner := source.owner, CastOp) and inner.keeps_value and is_integer(type):
            return builder.cast(inner.input, type, exact=self.keeps_value)
        return None


@irdl_op_definition
class ChooseOp(PureOp):
    """`condition ? then : otherwise`, where both have been evaluated."""

    name = "choreo.choose"
    condition = operand_def(BOOL)
    then = operand_def()
    otherwise = operand_def()
    result = result_def()
    assembly_format = "$condition `,` $then `,` $otherwise attr-dict `:` type($result)"

    def verify_(self) -> None:
        require_scalars(self.then, self.otherwise, self.result)

    def fold(self, builder: Folder) -> SSAValue | None:
        if (condition := constant_of(self.condition)) is None or not scalar(self.result.type):
            return None
        return self.then if condition else self.otherwise


@irdl_op_definition
class MathOp(PureOp):
    """A maths builtin, such as `exp`, `pow` or `gelu`. `isfinite` gives a bool."""

    name = "choreo.math"
    kind = prop_def(Word)
    inputs = var_operand_def()
    result = result_def()
    assembly_format = "$kind `(` $inputs `)` attr-dict `:` type($result)"

    def verify_(self) -> None:
        require_word(self.kind, MATH_ARITY)
        require(len(self.inputs) == MATH_ARITY[self.kind.data], "wrong number of operands")
        require_scalars(*self.inputs, *(() if self.kind.data == "isfinite" else self.results))

    def fold(self, builder: Folder) -> SSAValue | None:
        value, kind = constant_of(self.inputs[0]), self.kind.data
        if not isinstance(value, int) or kind not in ("abs", "sign"):
            return None
        result = abs(value) if kind == "abs" else (value > 0) - (value < 0)
        return builder.constant(result, self.result.type)
