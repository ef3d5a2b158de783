from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import choice, maximum, minimum
from choreo_dialect.algebra.formula import all_of
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import ancestors, find, replace, walk
from choreo_dialect.types import BOOL, is_integer

from ..analysis.alias import arguments_may_overlap
from ..analysis.cache import flow_of
from ..analysis.cost import guessed_trips
from ..analysis.flow import Flow
from ..analysis.interiors import Interior
from ..analysis.loop_dependence import is_computation
from ..analysis.nests import axes_of, derived_from, writes_a_row
from ..analysis.strides import elements, is_rolled, is_variable, stride_in
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..common.promote_variables import promote_variables
from ..context import tuning
from .fuse_loops import fuse_loops
from .unrolling import may_write_out, write_out_loops
from .widen_indices import widen_indices

_LARGEST_BODY = 800
_MOST_MASKED = 2


class PeelBorders(FunctionPass):
    """Split a loop along a row into its two borders and an interior, which has no clamps or guards.

    In the interior, each `min`, `max`, `abs`, comparison, wrapping remainder and run-time check on
    the induction variable has a known outcome. Folding them makes the accesses contiguous.
    """

    name = "choreo-peel-borders"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = find(function, ops.ForOp)
        if not (tested := set(filter(_tests_its_position, loops))):
            return
        flow = flow_of(function)
        interiors: list[Interior] = []
        around_rows: set[Operation] = set()
        for loop in reversed(loops):
            if loop in around_rows or not _is_a_long_row(flow, loop):
                continue
            around_rows.update(ancestors(loop))
            if loop in tested and not _suits_masks(flow, loop):
                interior, (counter,) = Interior(flow, loop), flow.loops[loop].counters
                if (interior.low, interior.end) != (counter.low, counter.end):
                    interiors.append(interior)
        for interior in interiors:
            self.remark(
                diagnostics, interior.loop, "the interior of each row has no clamps or guards"
            )
            _peel(flow, interior, Builder(function))
        if interiors:
            canonicalize(function)
            promote_variables(function)
            widen_indices(function)
            fused = fuse_loops(function)  # a pixel's channels may now be contiguous with the next
            for loop in (*fused, *(interior.loop for interior in interiors)):
                if _chooses_in_a_window(loop) and may_write_out(loop):
                    write_out_loops(loop)  # so that the choice of each row can be hoisted
            canonicalize(function)


def _tests_its_position(loop: ops.ForOp) -> bool:
    inside = walk(loop)[1:]
    if not is_rolled(loop) or loop.step != 1 or len(inside) > _LARGEST_BODY:
        return False
    if not all(is_computation(op) or isinstance(op, ops.CheckOp) for op in inside):
        return False
    derived = derived_from([loop.variable], loop)
    derived.update(op.result for op in find(loop, ops.LoadOp) if not op.indices)
    tests = (op for op in inside if _is_test(op) and is_integer(op.operands[0].type))
    return any(op.results[0] in derived or derived & {*op.operands} for op in tests) and (
        not arguments_may_overlap(loop)
    )


def _is_test(op: Operation) -> bool:
    if isinstance(op, ops.BinaryOp | ops.MathOp):
        return op.kind.data in ("min", "max", "abs", "rem")
    return isinstance(op, ops.CompareOp)


def _chooses_in_a_window(loop: ops.ForOp) -> bool:
    windows = find(loop, ops.ForOp)[1:] if loop.parent else []
    return any(find(window, (ops.ChooseOp, ops.IfOp)) for window in windows)


def _is_a_long_row(flow: Flow, loop: ops.ForOp) -> bool:
    is_long = guessed_trips(flow, loop) >= tuning().fewest_vectorized_trips
    return is_long and any(writes_a_row(flow, axis) for axis in axes_of(flow, loop))


def _suits_masks(flow: Flow, loop: ops.ForOp) -> bool:
    """Whether the loop is so short that masking an access or two is cheaper than peeling."""
    accesses = [op for op in elements(loop) if not is_variable(op)]
    return (
        0 < (loop.constant_trips or 0) <= tuning().strip
        and len(find(loop, (ops.ForOp, ops.CheckOp))) == 1
        and sum(op.parent is not loop.block for op in accesses) <= _MOST_MASKED
        and all(stride_in(flow, op, loop) in (0, 1) for op in accesses)
    )


def _peel(flow: Flow, interior: Interior, builder: Builder) -> None:
    loop, (counter,) = interior.loop, flow.loops[interior.loop].counters
    assert counter.end is not None
    first = maximum(minimum(interior.low, counter.end), counter.low)
    end = choice(all_of(interior.invariants), maximum(interior.end, first), first)
    rest = counter.end - end
    if not interior.invariants and (counter.end - interior.end).constant is not None:
        rest = minimum(rest, counter.end - interior.end)  # shows later passes that it is short
    make = Materializer(builder.before(loop))
    low, high, inner, outer = make.values([first, end, end - first, rest])
    builder.insert(loop.clone()).operands[1] = low
    _count_from_zero(builder.after(loop).insert(loop.clone()), high, outer, builder)
    _count_from_zero(loop, low, inner, builder)
    for op, outcome in interior.outcomes.items():
        if isinstance(op, ops.IfOp | ops.CheckOp):
            op.operands[0] = builder.constant(outcome, BOOL)
        else:
            replace(op, _result(op, outcome, builder.before(op)))


def _count_from_zero(loop: ops.ForOp, first: SSAValue, count: SSAValue, builder: Builder) -> None:
    loop.operands = [builder.index(0), count]
    uses = list(loop.variable.uses)
    position = builder.at_start(loop.block).binary("add", first, loop.variable)
    for use in uses:
        use.operation.operands[use.index] = position


def _result(op: Operation, outcome: int, builder: Builder) -> SSAValue:
    if isinstance(op, ops.CompareOp):
        return builder.constant(outcome, BOOL)
    if isinstance(op, ops.BinaryOp) and op.kind.data == "rem":
        return builder.binary("sub", op.lhs, op.rhs) if outcome else op.lhs
    return op.operands[not outcome]
