from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import MOST_THREADS, Level
from choreo_dialect.ops.base import UNIT
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import replace, walk
from choreo_dialect.types import INDEX, INT, INT_MAX

from ..base import FunctionPass
from .plain import plain_kernels

_ARITHMETIC = ("add", "sub", "mul", "div", "cdiv", "rem", "min", "max")


class GpuNarrowIndices(FunctionPass):
    """Count and compute a plain kernel's indices in 32 bits, where their ranges allow it.

    A GPU has no 64-bit arithmetic, and takes two registers and two or more instructions for it.
    """

    name = "choreo-gpu-narrow-indices"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        meaning, builder = Symbolic(), Builder(function)

        def fit(*values: SSAValue, margin: int = 0) -> bool:
            if any(value.type != INDEX for value in values):
                return False
            intervals = (meaning.poly(value).interval for value in values)
            return all(low >= -INT_MAX and high + margin <= INT_MAX for low, high in intervals)

        narrowed: list[ops.BinaryOp | ops.CompareOp] = []
        for op in (op for kernel in plain_kernels(function) for op in walk(kernel)):
            if isinstance(op, ops.ForOp) and fit(*op.operands, margin=op.step - 1):
                op.narrow = UNIT
            elif isinstance(op, ops.ParallelOp) and op.at_level is not Level.BLOCK:
                op.narrow = UNIT if fit(*op.counts, margin=MOST_THREADS) else None
            elif isinstance(op, ops.CompareOp) and fit(*op.operands):
                narrowed.append(op)
            elif isinstance(op, ops.BinaryOp) and op.kind.data in _ARITHMETIC:
                narrowed += [op] * fit(*op.operands, op.result)
        for op in narrowed:
            sides = [builder.before(op).cast(value, INT, exact=True) for value in op.operands]
            if isinstance(op, ops.CompareOp):
                result = builder.compare(op.kind.data, *sides)
            else:
                result = builder.binary(op.kind.data, *sides)
            result.name_hint, op.result.name_hint = result.name_hint or op.result.name_hint, None
            replace(op, builder.cast(result, op.result.type))
