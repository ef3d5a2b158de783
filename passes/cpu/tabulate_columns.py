from collections.abc import Iterator
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import minimum
from choreo_dialect.algebra.formula import FALSE, Formula, all_of, ge, gt, le
from choreo_dialect.algebra.poly import Poly, product
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import ancestors, find, is_defined_in, move_to_end, users, walk
from choreo_dialect.types import INDEX, INT, is_float, is_integer, scalar

from ..analysis.alias import arguments_may_overlap
from ..analysis.cache import flow_of
from ..analysis.cost import guess
from ..analysis.flow import Flow
from ..analysis.loop_dependence import only_touches_memory
from ..analysis.nests import Axis, Nest, axes_of, derived_from, writes_a_row
from ..analysis.strides import Element
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..common.cse import merge_equal_ops
from ..common.promote_variables import promote_variables
from ..context import tuning
from .unrolling import may_write_out, write_out_loops

_FEWEST_ROWS = 4
_MOST_TABLES = 24


class Tables(NamedTuple):
    """While `condition` holds, `values` are worth computing once before `nest`, by `steps`."""

    axis: Axis
    nest: Nest
    condition: Formula
    steps: list[Operation]
    values: list[SSAValue]


class TabulateColumns(FunctionPass):
    """Compute what depends only on the column once, into tables, instead of again in each row.

    These are the indices and weights of a resampler, or a costly function of the position.
    Sizes that are only known at run time are tested there, so that the tables stay in the cache.
    """

    name = "choreo-tabulate-columns"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        rows = [op for op in find(function, (ops.ForOp, ops.ParallelOp)) if _may_pay(op)]
        if not rows:
            return
        found = list(_plans(flow_of(function), rows))
        if sum(write_out_loops(tables.axis.op) for tables in found):
            promote_variables(function)
            canonicalize(function)
            merge_equal_ops(function.block, {})
            found = list(_plans(flow_of(function), [tables.axis.op for tables in found]))
        for tables in found:
            self.remark(
                diagnostics, tables.axis.op, "what depends on the column alone is tabulated"
            )
            _tabulate(tables, Builder(function))
        if found:
            canonicalize(function)


def _is_costly(op: Operation) -> bool:
    if isinstance(op, ops.CastOp):
        return is_float(op.input.type) and is_integer(op.result.type)
    if isinstance(op, ops.MathOp):
        return op.kind.data not in ("abs", "sign", "fma")
    return isinstance(op, ops.BinaryOp) and op.kind.data == "div"


def _may_pay(op: Nest) -> bool:
    if not any(map(_is_costly, inside := walk(op))) or not may_write_out(op):
        return False
    derived = derived_from(op.block.args, op)
    derived.update(loop.variable for loop in find(op, ops.ForOp))
    from_data = derived_from((load.result for load in find(op, ops.LoadOp) if load.indices), op)
    costly = (each.results[0] for each in inside if _is_costly(each))
    return any(v in derived and v not in from_data for v in costly) and not arguments_may_overlap(
        op
    )


def _plans(flow: Flow, rows: list[Nest]) -> Iterator[Tables]:
    taken: set[Operation] = set()
    for op in rows:
        for axis in axes_of(flow, op):
            is_long = guess(axis.count) >= tuning().fewest_vectorized_trips
            if not (is_long and writes_a_row(flow, axis)):
                continue
            options = (_tables(flow, axis, nest) for nest in reversed(_nests_around(flow, op)))
            if (tables := next(filter(None, options), None)) and taken.isdisjoint(
                walk(tables.nest)
            ):
                taken.update(walk(tables.nest))
                yield tables


def _nests_around(flow: Flow, op: Nest) -> list[Nest]:
    """From `op` outwards, those that always run all of it."""
    nests: list[Nest] = []
    for outer in (op, *ancestors(op)):
        if isinstance(outer, ops.ScopeOp):
            continue
        if not isinstance(outer, Nest) or not all(
            only_touches_memory(o) or isinstance(o, Nest) for o in flow.structure.inside(outer)
        ):
            break
        if flow.varies(flow.polys([bound for each in nests for bound in each.operands]), outer):
            break
        nests.append(outer)
    return nests


def _tables(flow: Flow, axis: Axis, nest: Nest) -> Tables | None:
    path = [op for op in (axis.op, *ancestors(axis.op)) if op is nest or nest in ancestors(op)]
    counters = [c for op in path if op in flow.loops for c in flow.loops[op].counters]
    repeats = [counter.trips for counter in counters if counter is not axis.counter]
    condition = all_of(gt(count, 0) for count in repeats) & gt(axis.count, 0)
    condition &= le(axis.count, tuning().most_tabulated_columns)
    condition &= ge(product(minimum(n, Poly.of(_FEWEST_ROWS)) for n in repeats), _FEWEST_ROWS)
    if condition is FALSE:
        return None

    known: dict[SSAValue, Operation | None] = {axis.variable: None}
    by_column: set[SSAValue] = {axis.variable}
    costly: set[SSAValue] = set()
    for op in flow.structure.inside(nest):
        if not isinstance(op, ops.PureOp) or not _always_runs(op, path):
            continue
        (result,) = op.results
        if scalar(result.type) and all(
            v in known or not is_defined_in(v, nest) for v in op.operands
        ):
            known[result] = op
            if not by_column.isdisjoint(op.operands):
                by_column.add(result)
                if _is_costly(op) or not costly.isdisjoint(op.operands):
                    costly.add(result)
    # A table of the narrower type is enough.
    widened = {v for v in costly if _narrower(v) in costly}
    inner = {op for value, op in known.items() if value not in widened}
    values = [v for v in known if v in costly - widened and not inner.issuperset(users(v))]
    if not 0 < len(values) <= _MOST_TABLES:
        return None
    return Tables(axis, nest, condition, list(filter(None, known.values())), values)


def _narrower(value: SSAValue) -> SSAValue | None:
    op = value.owner
    return (
        op.input if isinstance(op, ops.CastOp) and value.type == INDEX and op.keeps_value else None
    )


def _always_runs(op: Operation, path: list[Operation]) -> bool:
    """Whether nothing but scopes and loops of a fixed size stand between it and `path`."""
    outer = op.parent_op()
    while outer not in path:
        if not (
            isinstance(outer, ops.ScopeOp)
            or (isinstance(outer, ops.ForOp) and outer.constant_trips)
        ):
            return False
        outer = outer.parent_op()
    return True


def _tabulate(tables: Tables, builder: Builder) -> None:
    axis, nest, condition, steps, values = tables
    make = Materializer(builder.before(nest))
    low, count = make.values([axis.counter.low, axis.count])
    branch = builder.branch(make.condition(condition))
    builder.at_end(branch.otherwise.block).insert(nest.clone())

    builder.at_end(branch.then.block)
    path = [axis.op, *ancestors(axis.op)]
    types = [INT if _is_index(value, path) else value.type for value in values]
    buffers = [builder.alloc(type, [count], "local") for type in types]
    loop = builder.loop(builder.index(0), count)
    move_to_end(nest, branch.then.block)
    copies: dict[SSAValue, SSAValue] = {
        axis.variable: builder.at_end(loop.block).binary("add", low, loop.variable)
    }
    for op in steps:
        builder.insert(op.clone(copies))
    for value, type, buffer in zip(values, types, buffers, strict=True):
        buffer.name_hint = value.name_hint or "table"
        entry = builder.cast(copies[value], type, exact=type != value.type)
        builder.store(buffer, [loop.variable], entry)
    for value, buffer in zip(values, buffers, strict=True):
        assert isinstance(value.owner, Operation)
        column = builder.before(value.owner).binary("sub", axis.variable, low)
        value.replace_all_uses_with(builder.cast(builder.load(buffer, [column]), value.type))


def _is_index(value: SSAValue, path: list[Operation]) -> bool:
    """Whether an access always uses it as one, so that it fits an `int`."""
    accesses = (op for op in users(value) if isinstance(op, Element) and value in op.indices)
    return any(_always_runs(op, path) for op in accesses)
