from xdsl.ir import Block, SSAValue

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import blocks, replace
from choreo_dialect.types import ForeignType

from ..base import FunctionPass


class Cse(FunctionPass):
    """Merge equal pure ops, and equal loads with no side effect between them."""

    name = "choreo-cse"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        merge_equal_ops(function.block, {})


def merge_equal_ops(block: Block, known: dict[object, SSAValue]) -> None:
    added: list[object] = []
    loads: dict[object, SSAValue] = {}
    for op in list(block.ops):
        if type(op) is ops.LoadOp:
            first = loads.setdefault(tuple(op.operands), op.result)
            if first is not op.result:
                replace(op, first)
        elif isinstance(op, ops.PureOp):
            result = op.results[0]
            if isinstance(result.type, ForeignType):
                continue
            key = (op.name, *op.operands, result.type, *op.properties.items())
            first = known.setdefault(key, result)
            if first is result:
                added.append(key)
            else:
                replace(op, first)
        elif type(op) is not ops.CheckOp:
            loads.clear()
            for inner in blocks(op):
                merge_equal_ops(inner, known)
    for key in added:
        del known[key]
