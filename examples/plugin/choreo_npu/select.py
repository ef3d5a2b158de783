"""Instruction selection."""

from dataclasses import dataclass

from choreo.passes.analysis.flow import Flow
from choreo.passes.base import FunctionPass
from xdsl.dialects.builtin import f32

from choreo_dialect import ops
from choreo_dialect.algebra.formula import eq
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import erase, find
from choreo_dialect.types import is_integer, is_spanned, spanned

from .dialect import ReluOp


@dataclass(frozen=True)
class Select(FunctionPass):
    """Turn `call relu(row, count)` into `npu.relu`, where it covers the whole row."""

    name = "npu-select"
    callee: str = "relu"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        flow = Flow(function)  # a snapshot, so all decisions come before any change
        calls = [op for op in find(function, ops.CallOp) if op.callee.data == self.callee]
        for call, covers in [(call, _covers_a_row(flow, call)) for call in calls]:
            if covers:
                Builder.around(call).add(ReluOp, call.arguments[:1])
                self.remark(diagnostics, call, "this runs on the vector unit")
                erase(call)
            else:
                self.remark(diagnostics, call, "this stays a call: it may not cover a row of f32")


def _covers_a_row(flow: Flow, call: ops.CallOp) -> bool:
    if call.result or len(call.arguments) != 2:
        return False
    row, count = call.arguments
    is_row = is_spanned(row.type) and (spanned(row).element, spanned(row).rank) == (f32, 1)
    if not (is_row and is_integer(count.type)):
        return False
    layout = flow.layout(row)
    return flow.proves(call, layout.is_contiguous & eq(flow.poly(count), layout.sizes[0]))
