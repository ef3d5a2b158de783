from collections.abc import Callable
from functools import cache

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import enclosing, find, is_defined_in, walk

from ..analysis.alias import Aliases, may_alias
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.loop_dependence import is_computation
from ..analysis.strides import Element, address, elements, is_rolled, is_variable
from ..base import FunctionPass
from ..context import tuning

_MOST_ACCESSES = 200
_UNROLLED_EARLY = 16


class ScreenHints(FunctionPass):
    """Keep `independent` only on the loops where it is safe to tell the C++ compiler.

    That lets iterations share the buffers declared inside them, and may reorder the accesses of
    one iteration or lose updates of a variable. A short loop also gets an `unroll` limit:
    g++ would otherwise unroll it fully before it tries to vectorize.
    """

    name = "choreo-screen-hints"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [loop for loop in find(function, ops.ForOp) if loop.independent]
        aliases = Aliases(function) if loops else None
        flow = cache(lambda: flow_of(function))  # Few loops need it, and hints do not change it.
        for loop in loops:
            is_flat = all(is_computation(op) and not is_rolled(op) for op in walk(loop)[1:])
            if (
                not (aliases and is_flat)
                or _order_matters(flow, loop, aliases)
                or _carries_a_variable(loop)
            ):
                loop.independent = loop.streaming = None
            elif (
                not loop.unroll
                and tuning().fewest_lanes <= (loop.constant_trips or 0) <= _UNROLLED_EARLY
            ):
                loop.unroll = Number.of(4)


def _order_matters(flow: Callable[[], Flow], loop: ops.ForOp, aliases: Aliases) -> bool:
    accesses = elements(loop)
    if len(accesses) > _MOST_ACCESSES:
        return True
    for position, store in enumerate(accesses):
        if isinstance(store, ops.StoreOp):
            repeats = enclosing(store, ops.ForOp) is not loop
            later = accesses if repeats else accesses[position + 1 :]
            # clang++ merges a load with an earlier one of a neighbour, even across a store.
            is_followed = any(_may_meet(store, other, aliases, loop) for other in later)
            others = (other for other in accesses if not _is_same_element(store, other))
            met = (other for other in others if _may_meet(store, other, aliases, loop))
            if is_followed and not all(_are_stores_apart(flow, store, op, loop) for op in met):
                return True
    return False


def _are_stores_apart(flow: Callable[[], Flow], a: Element, b: Element, loop: ops.ForOp) -> bool:
    """Whether one iteration writes two different elements, such as the channels of a pixel."""
    if not all(isinstance(op, ops.StoreOp) and enclosing(op, ops.ForOp) is loop for op in (a, b)):
        return False
    return a.view is b.view and bool((address(flow(), a) - address(flow(), b)).constant)


def _carries_a_variable(loop: ops.ForOp) -> bool:
    """If C++ keeps that in memory, as it may a captured one, the hint would lose updates."""
    stored = {op.view for op in find(loop, ops.StoreOp) if is_variable(op)}
    read = (op.view for op in find(loop, ops.LoadOp))
    return any(view in stored and not is_defined_in(view, loop) for view in read)


def _is_same_element(a: Element, b: Element) -> bool:
    return a.view is b.view and tuple(a.indices) == tuple(b.indices)


def _may_meet(a: Element, b: Element, aliases: Aliases, at: Operation) -> bool:
    return any(may_alias(x, y, at) for x in aliases.roots(a.view) for y in aliases.roots(b.view))
