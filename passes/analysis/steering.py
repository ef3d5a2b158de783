"""Which integers steer a function: they become indices, extents, loop bounds or guards of those.

The rest is data. The answer decides what overflow does to a value, and either is right.
"""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.traversal import users
from choreo_dialect.types import INDEX, INT

from .counting import step_of
from .variables import is_plain_variable

_BITWISE = ("and", "or", "xor", "shl", "shr")
_TAKE_DATA = (
    *(ops.BinaryOp, ops.UnaryOp, ops.CastOp, ops.ChooseOp, ops.MathOp, ops.CompareOp),
    *(ops.CallOp, ops.HostCastOp, ops.AtomicOp, ops.FillOp, ops.PrintOp, ops.CheckOp),
    *(ops.ReturnOp, ops.ResultOp),
)


def is_signed_word(value: SSAValue) -> bool:
    return value.type == INT or value.type == INDEX


def terms_of(op: object) -> Sequence[SSAValue]:
    """The operands, if the op means the same in a wider type."""
    match op:
        case ops.BinaryOp() if op.kind.data not in _BITWISE:
            terms = op.operands
        case ops.BinaryOp() if op.kind.data == "and" and (ops.constant_of(op.rhs) or 0) > 0:
            terms = op.operands
        case ops.UnaryOp() | ops.CastOp() | ops.MathOp():
            terms = op.operands
        case ops.ChooseOp():
            terms = op.operands[1:]
        case _:
            return ()
    return terms if all(map(is_signed_word, (*terms, *op.results))) else ()


def _variable_read(value: SSAValue) -> SSAValue | None:
    load = value.owner
    if not isinstance(load, ops.LoadOp) or not isinstance(load.view.owner, ops.AllocOp):
        return None
    return None if load.indices else load.view


def _multiples_of_variables(program: Sequence[Operation]) -> set[SSAValue]:
    derived, multiples = set[SSAValue](), set[SSAValue]()
    for op in (op for op in program if op.results):
        terms, result = terms_of(op), op.results[0]
        if _variable_read(result) or not derived.isdisjoint(terms):
            derived.add(result)
            multiplies = isinstance(op, ops.BinaryOp) and op.kind.data == "mul"
            if multiplies or not multiples.isdisjoint(terms):
                multiples.add(result)
    return multiples


class Steering:
    """`values` has the integers, and the variables that hold them."""

    def __init__(self, program: Sequence[Operation]) -> None:
        self.values: set[SSAValue] = set()
        self._multiples = _multiples_of_variables(program)
        for op in program:
            if not isinstance(op, _TAKE_DATA):
                operands = op.indices if isinstance(op, ops.StoreOp) else op.operands
                self._add([operand for operand in operands if operand.type == INDEX])
        data = self._data(program)
        for op in program:
            if isinstance(op, ops.CompareOp) and data.isdisjoint(op.operands):
                self._add(list(filter(is_signed_word, op.operands)))
            elif isinstance(op, ops.BinaryOp) and op.divides_integers and op.rhs not in data:
                self._add([op.rhs] if is_signed_word(op.rhs) else [])  # it is compared with 0

    def _add(self, pending: list[SSAValue]) -> None:
        for value in pending:
            if value in self.values:
                continue
            self.values.add(value)
            pending += terms_of(value.owner)
            if isinstance(value.owner, ops.IfOp):
                pending += filter(is_signed_word, value.owner.outcomes)
            variable = _variable_read(value)
            if variable and variable not in self.values:
                self.values.add(variable)
                pending += self._steering_stores(variable)

    def _steering_stores(self, variable: SSAValue) -> list[SSAValue]:
        """A recurrence that multiplies, such as a hash, is data."""
        stored = (user.value for user in users(variable) if isinstance(user, ops.StoreOp))
        parts = (
            (isinstance(op := value.owner, ops.BinaryOp) and step_of(op, variable)) or value
            for value in stored
        )
        return [part for part in parts if is_signed_word(part) and part not in self._multiples]

    def _data(self, program: Sequence[Operation]) -> set[SSAValue]:
        """What does not steer so far, and comes from memory or is computed to be handed on."""
        data: set[SSAValue] = set()
        for op in program:
            if isinstance(op, ops.StoreOp) and op.value in data:
                data.add(op.view)
            for value in (result for result in op.results if result not in self.values):
                if variable := _variable_read(value):
                    is_data = variable in data or not is_plain_variable(variable)
                elif terms := terms_of(op):
                    is_computed = not isinstance(op, ops.CastOp)
                    is_data = not data.isdisjoint(terms) or (is_computed and _is_handed_on(value))
                else:
                    is_data = isinstance(op, ops.LoadOp | ops.AtomicOp)
                if is_data:
                    data.add(value)
        return data


def _is_handed_on(value: SSAValue) -> bool:
    return not all(
        terms_of(user)
        or isinstance(user, ops.CompareOp)
        or (isinstance(user, ops.StoreOp) and not user.indices)
        for user in users(value)
    )
