from math import prod

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Access
from choreo_dialect.layout import dense_strides
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import erase, find, users
from choreo_dialect.types import is_float, spanned

from ..analysis.accesses import accesses_by_root, buffer_name
from ..analysis.cache import flow_of
from ..analysis.cost import guess, visits_per_element
from ..analysis.flow import Flow
from ..analysis.paths import Loop
from ..analysis.strides import elements, stride_along, stride_in
from ..base import FunctionPass
from ..context import tuning


class TransposeTiles(FunctionPass):
    """Lay a staged tile out transposed, if many float sums each run along one of its rows.

    That is the second operand of `c.at(i, j) += a.at(i, k) * b.at(j, k)`. A sum keeps its order, so
    vector lanes must take a sum each, and their terms must lie side by side.
    """

    name = "choreo-transpose-tiles"
    reaches = ops.Stage.OPTIMIZED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        copies = [op for op in find(function, ops.DmaOp) if _loads_a_tile(op)]
        if not copies:
            return
        flow, builder = flow_of(function), Builder(function)
        accesses = accesses_by_root(flow.structure.program, flow.aliases)
        axes = [(op, _lane_axis(flow, op, accesses[op.destination])) for op in copies]
        for op, axis in axes:
            if axis is None:
                continue
            tile, alloc = op.destination, op.destination.owner
            assert isinstance(alloc, ops.AllocOp)
            self.remark(diagnostics, op, f"`{buffer_name(tile)}` is laid out transposed")
            order = sorted(range(len(alloc.sizes)), key=lambda other: other == axis)
            sizes = [alloc.sizes[other] for other in order]
            strides = dict(zip(order, dense_strides(flow.polys(sizes)), strict=True))
            element, _, storage = spanned(tile)
            memory = builder.before(alloc).alloc(element, sizes, storage, alloc.per)
            memory.name_hint = tile.name_hint
            in_order = Materializer(builder).values(strides[other] for other in sorted(order))
            tile.replace_all_uses_with(
                builder.strided(memory, builder.index(0), alloc.sizes, in_order)
            )
            erase(alloc)


def _loads_a_tile(op: ops.DmaOp) -> bool:
    """A tile that nothing else writes, and whose layout nothing can observe."""
    alloc = op.destination.owner
    if not isinstance(alloc, ops.AllocOp) or alloc.owned or len(alloc.sizes) < 2:
        return False
    others = [user for user in users(alloc.result) if user is not op]
    is_read = bool(others) and all(isinstance(user, ops.LoadOp) for user in others)
    return is_read and is_float(spanned(alloc.result).element)


def _lane_axis(flow: Flow, copy: ops.DmaOp, accesses: list[Access]) -> int | None:
    loads = [access for access in accesses if access.op is not copy]
    if any(access.view is not copy.destination for access in loads):
        return None  # through the data of a future, which could show the layout
    load = max((access.op for access in loads), key=lambda op: len(flow.points[op].loops))
    *outer, inner = flow.points[load].loops or (None,)
    if not (isinstance(load, ops.LoadOp) and inner and isinstance(inner.op, ops.ForOp)):
        return None
    stores = [op for op in elements(inner.op) if isinstance(op, ops.StoreOp)]
    if inner.op.vectorize or stride_in(flow, load, inner.op) != 1 or len(stores) != 1:
        return None
    if stride_in(flow, stores[0], inner.op) != 0:
        return None
    alloc = copy.destination.owner
    assert isinstance(alloc, ops.AllocOp)
    # The threads of a region that shares the tile use it together.
    copied = flow.points[copy].loops
    sharing = [loop for loop in copied if isinstance(loop.op, ops.ParallelOp) and alloc.per][-1:]
    using = [*sharing, *(loop for loop in outer if loop not in copied)]
    threads = prod(guess(counter.trips) for loop in sharing for counter in loop.counters)
    if (
        threads * visits_per_element(flow, copy.destination, loads, copy)
        < tuning().fewest_transposed_visits
    ):
        return None
    choices = [choice for loop in using for choice in _choices(flow, load, inner.op, loop)]
    return choices[-1] if choices else None


def _choices(flow: Flow, load: ops.LoadOp, inner: ops.ForOp, loop: Loop) -> list[int]:
    """The axes of the tile along which a counter of `loop` could take lanes."""
    others = [op for op in elements(inner) if op is not load]
    store = next(op for op in others if isinstance(op, ops.StoreOp))
    found: list[int] = []
    for counter in loop.counters:
        if counter.end is None or guess(counter.trips) < tuning().fewest_lanes:
            continue
        is_last = counter is loop.counters[-1] and _innermost_choice(flow, loop, inner)
        own_sum = stride_along(flow, store, counter, loop.op) == 1 or (
            not store.indices and is_last
        )
        if own_sum and all(stride_along(flow, op, counter, loop.op) in (0, 1) for op in others):
            slopes = [index.split(counter.symbol) for index in flow.polys(load.indices)]
            moving = [axis for axis, parts in enumerate(slopes) if not parts or parts[0] != 0]
            if len(moving) == 1 and (parts := slopes[moving[0]]) and parts[0] == 1:
                found += moving
    return found


def _innermost_choice(flow: Flow, loop: Loop, inner: ops.ForOp) -> bool:
    """Of the two operands of a product that is summed in a variable, only one is transposed."""
    between = flow.points[inner].loops
    variable: SSAValue = next(op.view for op in elements(inner) if isinstance(op, ops.StoreOp))
    around = [each for each in between if flow.structure.is_inside(variable, each.op)]
    return bool(around) and around[-1] is loop
