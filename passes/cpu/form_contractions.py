from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import takewhile
from math import prod

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.provenance import name_of, view_name
from choreo_dialect.traversal import ancestors, find, walk
from choreo_dialect.types import is_float

from ..analysis.alias import arguments_may_overlap
from ..analysis.cache import flow_of
from ..analysis.cost import guess
from ..analysis.flow import Flow
from ..base import FunctionPass
from ..context import tuning
from .contractions.nest import Declined, Nest
from .contractions.plan import Plan, Planner
from .contractions.product import Product
from .contractions.rewrite import remove_leftovers, rewrite
from .contractions.round_trips import add_in_place, round_trip
from .contractions.space import Axis
from .contractions.updates import Update, inputs_of, update_of

_MOST_ROUNDS = 16
_LARGEST_NEST = 2000


@dataclass(frozen=True)
class FormContractions(FunctionPass):
    """Replace the loops around `sum += a * b` by a `choreo.contract`, across tiles and threads.

    It takes as many loops as it can, and reads staged operands from their sources. Sums that are
    only copied go straight to their result. Otherwise blocks of them go through scratch memory,
    and the loops stay for what comes before and after. Blocks of a factor that is an expression
    go through scratch memory too. Each sum keeps the order of its terms.
    """

    name = "choreo-form-contractions"
    needs = ("map-levels", "lower-shapes")
    reaches = ops.Stage.OPTIMIZED
    sanitize: bool = False
    fast_math: bool = False

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        stores = [] if self.sanitize else find(function, ops.StoreOp)
        _shorten_round_trips(function, stores)
        for _ in range(_MOST_ROUNDS):
            updates = [u for op in stores if (u := update_of(op)) and _loops_around(op)]
            if not updates:
                return
            flow, plans, stores = flow_of(function), list[Plan](), list[ops.StoreOp]()
            claimed: set[Operation] = set()
            for update in updates:
                plan, remark = self._choose(flow, update)
                if plan and not claimed.isdisjoint(plan.nest.program):
                    stores.append(update.store)  # Its nest is about to change.
                    continue
                if plan:
                    plans.append(plan)
                    claimed.update(plan.nest.program)
                if remark and not arguments_may_overlap(update.store):
                    self.remark(diagnostics, update.store, remark)
            if not plans:
                return
            builder = Builder(function)
            nests = [nest for plan in plans for nest in rewrite(plan, builder)]
            remove_leftovers(function, nests)
            stores = list(filter(set(walk(function)).__contains__, stores))

    def _choose(self, flow: Flow, update: Update) -> tuple[Plan | None, str | None]:
        """The plan for the outermost loop that has one, and what to say about it."""
        if flow.polys(update.old.indices) != flow.polys(update.store.indices):
            return None, None
        name, left_out, reason = view_name(update.store.view), "", None
        for loop in reversed(_loops_around(update.store)):
            if len(flow.structure.inside(loop)) > _LARGEST_NEST:
                continue
            try:
                planner = Planner(Nest(flow, loop), update)
                product = planner.product
                if not product.depth or not (product.rows or product.columns):
                    break
                product.is_unordered = self._may_reorder(product, update)
                if needless := _why_loops_are_as_good(product):
                    reason = reason or needless
                    break
                plan = planner.plan()
            except Declined as declined:
                if variables := _listed(loop.regions[0].block.args):
                    left_out, reason = f"; the loop over {variables} stays: {declined}", declined
            else:
                return plan, f"{name} is {_described(product)}{left_out}"
        if reason and _shares_factors(update):
            return None, f"{name} is not made a matrix product: {reason}"
        return None, None

    def _may_reorder(self, product: Product, update: Update) -> bool:
        is_hinted = "vectorize" in product.depth[0].loop.properties  # It covers the inner loops.
        return not is_float(update.type) or self.fast_math or is_hinted


def _shorten_round_trips(function: ops.FuncOp, stores: list[ops.StoreOp]) -> None:
    updates = [u for op in stores if (u := update_of(op)) and op.indices and _shares_factors(u)]
    for update in updates:
        if trip := round_trip(flow := flow_of(function), update):
            add_in_place(trip, flow, Builder(function))


def _why_loops_are_as_good(product: Product) -> str | None:
    rows, columns, depth = map(_size, (product.rows, product.columns, product.depth))
    limits, work = tuning(), min(_size(product.batch), 8) * rows * columns * depth
    if min(rows, columns) < limits.fewest_contracted_rows:
        return "one factor is used too few times to repay packing"
    if depth < limits.fewest_contracted_terms or work < limits.least_contraction:
        return "it is too small to repay packing"
    return None


def _size(axes: Iterable[Axis]) -> float:
    return prod(guess(axis.extent) for axis in axes)


def _loops_around(op: Operation) -> list[Operation]:
    """Innermost first, as far as plain structure goes."""
    kinds = ops.ForOp | ops.ParallelOp | ops.ScopeOp | ops.IfOp
    plain = takewhile(lambda each: isinstance(each, kinds), ancestors(op))
    return [each for each in plain if isinstance(each, ops.ForOp | ops.ParallelOp)]


def _listed(variables: Iterable[SSAValue]) -> str:
    """Those that the program has named."""
    names = map(name_of, variables)
    return ", ".join(f"`{name}`" for name in dict.fromkeys(names) if name)


def _described(product: Product) -> str:
    groups = product.batch, product.rows, product.columns, product.depth
    names = (_listed(axis.variable for axis in axes) for axes in groups)
    roles = zip(("batch", "rows", "columns", "depth"), names, strict=True)
    parts = "; ".join(f"{role} {listed}" for role, listed in roles if listed)
    return f"a matrix product in register tiles ({parts})"


def _shares_factors(update: Update) -> bool:
    """Whether each factor varies with a loop that the other does not, as in a matrix product."""
    counters = {v for loop in _loops_around(update.store) for v in loop.regions[0].block.args}
    left, right = (inputs_of(factor) & counters for factor in update.factors)
    return bool(left - right and right - left and left & right)
