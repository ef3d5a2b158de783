"""Numbers, with C++'s promotions and conversions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import reduce

from xdsl.ir import Attribute, Block, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import word
from choreo_dialect.types import BOOL, F32, INDEX, INT, DimsType, is_float, is_integer, scalar

from .. import syntax
from .context import Part
from .errors import Rejected
from .spelling import spell
from .values import Bounded, Scalar, Tuple, Value, type_name

ARITHMETIC = {"+": "add", "-": "sub", "*": "mul", "/": "div", "%": "rem"}
BITWISE = {"&": "and", "|": "or", "^": "xor"}
SHIFTS = {"<<": "shl", ">>": "shr"}
COMPARISONS = {"==": "eq", "!=": "ne", "<": "lt", "<=": "le", ">": "gt", ">=": "ge"}


def promoted(type: Attribute) -> Attribute:
    info = scalar(type)
    return type if info is None or info.bytes >= 4 else F32 if info.is_float else INT


def common_type(*types: Attribute) -> Attribute | None:
    """C++'s usual arithmetic conversions. None if only C++ can tell."""
    known = [info for type in types if (info := scalar(promoted(type)))]
    if len(known) < len(types):
        return None
    return max(known, key=lambda info: (info.is_float, info.bytes, info.is_unsigned)).type


@dataclass(eq=False, repr=False)
class Scalars(Part):
    def as_scalar(self, value: Value, node: syntax.Expr) -> SSAValue:
        match value:
            case Scalar():
                return value.ssa
            case Bounded((only,)):
                return self.ir.cast(self.value_of(only), value.type, exact=True)
            case Tuple(ssa) if isinstance(ssa.type, DimsType) and len(ssa.type.data) == 1:
                return self.ir.cast(self.ir.component(ssa, 0), INT, exact=True)
            case _:
                self.errors.expected("a number", value, node)

    def scalar(self, node: syntax.Expr) -> SSAValue:
        return self.as_scalar(self.context.value(node), node)

    def value_of(self, bounded: SSAValue) -> SSAValue:
        return self.ir.value(ops.ValueOp, (bounded,), INDEX)

    def as_index(self, value: Value, node: syntax.Expr) -> SSAValue:
        if isinstance(value, Bounded) and len(value.components) == 1:
            return self.value_of(value.components[0])
        number = self.as_scalar(value, node)
        if is_float(number.type):
            message = f"expected an integer, but {spell(node)} is {type_name(number.type)}"
            self.errors.reject(node, "type-mismatch", f"{message}; convert it with `__to<s32>(..)`")
        return self.ir.cast(number, INDEX)

    def index(self, node: syntax.Expr) -> SSAValue:
        return self.as_index(self.context.value(node), node)

    def constant(self, node: syntax.Expr, what: str, code: str = "invalid-value") -> int:
        value = self.meaning.poly(self.index(node)).constant
        if value is None:
            self.errors.reject(node, code, f"{what} must be a constant, and {spell(node)} is not")
        return value

    def condition(self, node: syntax.Expr) -> SSAValue:
        return self.ir.cast(self.scalar(node), BOOL)

    def unified(self, *values: SSAValue) -> tuple[list[SSAValue], Attribute]:
        """The operands of an arithmetic operator, converted, and its type."""
        type = common_type(*(value.type for value in values))
        converted = [self.ir.cast(value, type or promoted(value.type)) for value in values]
        return converted, type or self.context.foreign_type()

    def promote(self, value: SSAValue) -> SSAValue:
        """Unary `+`. A product with 1 makes C++ promote a type that only it knows."""
        if scalar(value.type):
            return self.ir.cast(value, promoted(value.type))
        operands, type = self.unified(value, self.ir.constant(1, INT))
        return self.ir.value(ops.BinaryOp, operands, type, kind=word("mul"))

    def operate(
        self, node: syntax.Node, operator: str, left: SSAValue, right: SSAValue
    ) -> SSAValue:
        if operator in SHIFTS and is_integer(left.type) and not is_float(right.type):
            right = self.ir.cast(right, promoted(left.type))
        operands, type = self.unified(left, right)
        if operator in COMPARISONS:
            return self.ir.compare(COMPARISONS[operator], *operands)
        if operator not in "+-*/":
            self.require_integers(node, f"`{operator}`", left, right)
        kind = ARITHMETIC.get(operator) or BITWISE.get(operator) or SHIFTS[operator]
        return self.ir.value(ops.BinaryOp, operands, type, kind=word(kind))

    def require_integers(self, node: syntax.Node, what: str, *values: SSAValue) -> None:
        for value in values:
            if is_float(value.type):
                message = f"{what} needs integers, but is given {type_name(value.type)}"
                self.errors.reject(node, "type-mismatch", message)

    def operate_on(self, node: syntax.Unary, operand: SSAValue) -> SSAValue:
        if node.operator == "!":
            return self.ir.negate(self.ir.cast(operand, BOOL))
        if node.operator == "+":
            return self.promote(operand)
        if node.operator == "~":
            self.require_integers(node, "`~`", operand)
        operands, type = self.unified(operand)
        kind = word("neg" if node.operator == "-" else "not")
        return self.ir.value(ops.UnaryOp, operands, type, kind=kind)

    def all_of(self, conditions: list[SSAValue]) -> SSAValue:
        true = self.ir.constant(1, BOOL)
        return reduce(lambda a, b: self.ir.binary("and", a, b), conditions, true)

    def logical(self, node: syntax.Binary) -> SSAValue:
        left = self.condition(node.left)
        settled = self.ir.constant(node.operator == "||", BOOL)
        branches = [lambda: self.condition(node.right), lambda: settled]
        then, otherwise = branches if node.operator == "&&" else reversed(branches)
        result = self.lazily(node, left, then, otherwise)
        choice = result.owner
        if isinstance(choice, ops.ChooseOp) and not result.uses and choice.condition is left:
            right = choice.then if node.operator == "&&" else choice.otherwise
            choice.detach()
            choice.erase()
            return self.ir.binary("and" if node.operator == "&&" else "or", left, right)
        return result

    def lazily(
        self,
        node: syntax.Expr,
        condition: SSAValue,
        then: Callable[[], SSAValue],
        otherwise: Callable[[], SSAValue],
    ) -> SSAValue:
        """`condition ? then() : otherwise()`, evaluating both only where that cannot be seen."""
        blocks = Block(), Block()
        results: list[SSAValue] = []
        try:
            for block, evaluate in zip(blocks, (then, otherwise), strict=True):
                with self.ir.inside(block):
                    results.append(evaluate())
        except Rejected:
            for block in blocks:  # or their ops would stay users of the function's values
                block.drop_all_references()
            raise
        a, b = (result.type for result in results)
        common = a if a == b else common_type(a, b)
        self.context.locate(node)
        for position, block in enumerate(blocks):
            with self.ir.inside(block):
                result = results[position]
                if common:
                    results[position] = self.ir.cast(result, common)
                elif scalar(a) or scalar(b):  # C++ cannot choose between an f16 and a float
                    results[position] = self.promote(result)
        type = common or self.context.foreign_type()

        known = ops.constant_of(condition) if common else None
        if known is not None:
            blocks[bool(known)].drop_all_references()
            self._append(blocks[not known])
            return results[not known]
        if all(_is_harmless(op) for block in blocks for op in block.ops):
            self._append(blocks[0])
            self._append(blocks[1])
            return self.ir.value(ops.ChooseOp, (condition, *results), type)
        branch = self.ir.branch(condition, type)
        for region, block, result in zip(branch.regions, blocks, results, strict=True):
            with self.ir.inside(region.block):
                self._append(block)
                self.ir.add(ops.ResultOp, (result,))
        return branch.results[0]

    def _append(self, block: Block) -> None:
        for op in list(block.ops):
            op.detach()
            self.ir.insert(op)


def _is_harmless(op: object) -> bool:
    """Whether the op can run anywhere, and carries no obligation that a guard could discharge."""
    guarded = ops.ViewOp | ops.SelectOp | ops.ZipOp | ops.PackOp | ops.AddressOp
    if isinstance(op, ops.CastOp) and is_float(op.input.type) and is_integer(op.result.type):
        return False  # undefined out of range
    return isinstance(op, ops.ChoreoOp) and op.is_speculatable and not isinstance(op, guarded)
