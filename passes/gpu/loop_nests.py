"""Which loops of a nest can run as threads, and how they become the axes of a region."""

from collections.abc import Callable, Collection, Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly, product
from choreo_dialect.builder import Builder
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import enclosing, erase, inline_before
from choreo_dialect.types import element_type, is_float

from ..analysis.accesses import accesses_of, buffer_name
from ..analysis.alias import touching
from ..analysis.flow import Flow
from ..analysis.loop_dependence import carried_dependence, is_computation
from ..analysis.paths import Counter
from ..analysis.reductions import Reduction, may_reorder, reductions_of
from .axes import add_axis
from .plain import is_known_before


class TeamNest(NamedTuple):
    """The `loops` of a nest that a team's threads can share.

    The `unordered` reductions may combine their terms in any order, and the `ordered` ones not.
    """

    top: ops.ForOp
    loops: list[ops.ForOp]
    unordered: list[Reduction]
    ordered: list[Reduction]


def counter_of(flow: Flow, loop: ops.ForOp) -> Counter:
    return flow.loops[loop].counters[0]


def iterations(flow: Flow, loops: Sequence[ops.ForOp]) -> Poly:
    return product(counter_of(flow, loop).trips for loop in loops)


def _perfect_nest(flow: Flow, top: ops.ForOp) -> list[ops.ForOp]:
    """`top`, and the loops that each end the one before, after ops that may be repeated."""
    writes = [access for access in accesses_of(flow.structure.inside(top)) if access.writes]
    nest = [top]
    while True:
        *others, inner = nest[-1].block.ops or (None,)
        if not isinstance(inner, ops.ForOp) or not all(
            isinstance(op, ops.PureOp)
            or (isinstance(op, ops.LoadOp) and not touching(flow, op.view, writes, op))
            for op in others
        ):
            return nest
        nest.append(inner)


def independent_loops(
    flow: Flow,
    top: ops.ForOp,
    scope: Operation,
    ignored: Collection[SSAValue] = (),
    allowed: Callable[[Operation], bool] = is_computation,
) -> list[ops.ForOp]:
    """The loops of the nest from `top` on that can move out of the others, and out of `scope`."""
    found: list[ops.ForOp] = []
    serial: ops.ForOp | None = None
    for loop in _perfect_nest(flow, top):
        is_fixed = is_known_before(flow, scope, counter_of(flow, loop).trips)
        if is_fixed and not carried_dependence(flow, loop, ignored, allowed, across=serial):
            found.append(loop)
        else:
            serial = serial or loop
    return found


def team_nest(
    flow: Flow, top: ops.ForOp, keeps_order: Callable[[Reduction], bool]
) -> TeamNest | str:
    """How a team can share the loop, or why it cannot."""
    reductions = reductions_of(top)
    variables = [reduction.variable for reduction in reductions]
    ordered = list(filter(keeps_order, reductions))
    loops = independent_loops(flow, top, top, variables)
    if ordered:  # Each iteration leaves one term, and the terms are combined afterwards.
        loops = [loop for loop in loops if loop is top]
    if not loops:
        return carried_dependence(flow, top, variables) or "its bounds cannot be computed first"
    for variable, _ in ordered:
        if enclosing(update_of(variable, flow.structure.inside(top)), ops.ForOp) is not top:
            return f"the sum `{buffer_name(variable)}` keeps its order; add `: vectorize`"
    return TeamNest(top, loops, [r for r in reductions if r not in ordered], ordered)


def is_ordered_sum(reduction: Reduction, loop: ops.ForOp) -> bool:
    variable, kind = reduction
    return kind == "add" and is_float(element_type(variable)) and not may_reorder(loop, variable)


def update_of(variable: SSAValue, program: Sequence[Operation]) -> ops.StoreOp:
    """The one store to a reduction's variable in the ops of its loop."""
    return next(op for op in program if isinstance(op, ops.StoreOp) and op.view is variable)


def turn_into_axis(loop: ops.ForOp, trips: Poly, region: ops.ParallelOp, builder: Builder) -> None:
    """Give each iteration of a loop inside `region` an instance of its own."""
    axis = add_axis(region, Materializer(builder.before(region)).value(trips), loop.variable)
    advance = builder.before(loop).binary("mul", axis, builder.index(loop.step))
    loop.variable.replace_all_uses_with(builder.binary("add", loop.low, advance))
    inline_before(loop.block, loop)
    erase(loop)
