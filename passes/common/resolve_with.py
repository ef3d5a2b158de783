from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE, eq
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import insert_check
from choreo_dialect.obligations import Obligation
from choreo_dialect.ops.shapes import bound_obligations
from choreo_dialect.provenance import name_of
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import erase, find, move_to_end
from choreo_dialect.types import INDEX

from ..base import FunctionPass


class ResolveWith(FunctionPass):
    """Turn `with` into a scope and `foreach` into `for`, with checks on bounds and on `where`."""

    name = "choreo-resolve-with"

    def is_due(self, function: ops.FuncOp) -> bool:
        return bool(find(function, (ops.WithOp, ops.ForeachOp)))

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        builder, meaning = Builder(function), Symbolic()
        for op in find(function, (ops.WithOp, ops.ForeachOp)):
            builder.before(op)
            if isinstance(op, ops.WithOp):
                replacement = builder.add(ops.ScopeOp, bodies=[()])
                _check_bounds(op, builder.at_end(replacement.block), meaning)
                for variable, bound in zip(op.block.args, op.bounds, strict=True):
                    _bind(variable, builder.index(0), bound, builder)
            else:
                bound = builder.value(ops.BoundOp, (op.over,), INDEX)
                replacement = builder.loop(op.low, builder.binary("add", bound, op.high))
                replacement.properties.update(op.properties)
                replacement.variable.name_hint = op.variable.name_hint
                _bind(op.variable, replacement.variable, bound, builder.at_end(replacement.block))
            for inner in list(op.block.ops):
                move_to_end(inner, replacement.block)
            erase(op)


def _bind(variable: SSAValue, value: SSAValue, bound: SSAValue, builder: Builder) -> None:
    variable.replace_all_uses_with(builder.value(ops.BoundedOp, (value, bound), variable.type))


def _check_bounds(op: ops.WithOp, builder: Builder, meaning: Symbolic) -> None:
    needed: list[Obligation] = []
    for variable, bound in zip(op.block.args, op.bounds, strict=True):
        needed += bound_obligations(meaning, [bound], f"the bound of `{name_of(variable)}`")
    for a, b in op.twins:
        x, y = (meaning.poly(op.bounds[twin.index]) for twin in (a, b))
        message = [
            f"`where` joins `{name_of(a)}`, which runs to ",
            x,
            f", and `{name_of(b)}`, which runs to ",
            y,
        ]
        needed.append(Obligation(eq(x, y), "shape-mismatch", message))
    for obligation in needed:
        if obligation.condition is not TRUE:
            insert_check(obligation, builder)
