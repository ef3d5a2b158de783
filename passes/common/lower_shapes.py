from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import erase, find

from ..analysis.cache import flow_of
from ..base import FunctionPass


class LowerShapes(FunctionPass):
    """Compute the components of shapes, tuples and bounded integers with scalar arithmetic."""

    name = "choreo-lower-shapes"
    needs = ("resolve-with",)

    def is_due(self, function: ops.FuncOp) -> bool:
        return any(op.results[0].uses for op in find(function, ops.SHAPE_QUERIES))

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not self.is_due(function):
            return
        flow, builder = flow_of(function), Builder(function)
        queries = [
            op
            for op in flow.structure.program
            if type(op) in ops.SHAPE_QUERIES and op.results[0].uses
        ]
        values = [
            Materializer(builder.before(op)).value(flow.poly(op.results[0])) for op in queries
        ]
        for op, value in zip(queries, values, strict=True):
            op.results[0].replace_all_uses_with(value)
        for op in queries:
            erase(op)
