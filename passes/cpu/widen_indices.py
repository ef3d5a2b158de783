from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import find, replace
from choreo_dialect.types import INDEX, INT

from ..base import FunctionPass


class WidenIndices(FunctionPass):
    """Compute indices such as `2 * h + i` in 64 bits from the start.

    Loops count in 64 bits, and a C++ compiler loses track of an induction variable that passes
    through `int`. Values do not change: arithmetic not marked `wraps` has been shown to fit.
    """

    name = "choreo-widen-indices"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        widen_indices(function)


def widen_indices(function: ops.FuncOp) -> None:
    builder = Builder(function)
    wide: dict[SSAValue, SSAValue | None] = {}

    def widened(value: SSAValue) -> SSAValue | None:
        """`value` computed in 64 bits, or None if that would remove no narrowing cast."""
        op = value.owner
        if isinstance(op, ops.CastOp) and op.keeps_value and op.input.type == INDEX:
            return op.input
        if not (isinstance(op, ops.BinaryOp) and op.kind.data in ("add", "sub", "mul")):
            return None
        if op.wraps:
            return None
        if value not in wide:
            operands = [widened(operand) for operand in op.operands]
            wide[value] = None
            if any(operands):
                builder.before(op)
                pairs = zip(operands, op.operands, strict=True)
                both = [known or builder.cast(narrow, INDEX) for known, narrow in pairs]
                result = wide[value] = builder.binary(op.kind.data, *both)
                result.name_hint = result.name_hint or value.name_hint
        return wide[value]

    for cast in find(function, ops.CastOp):
        widens = cast.input.type == INT and cast.result.type == INDEX
        if widens and (result := widened(cast.input)):
            replace(cast, result)
