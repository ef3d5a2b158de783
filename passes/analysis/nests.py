"""Loops and regions as the axes of one nest, and the axes that together walk a run of memory."""

from collections.abc import Iterable, Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Minimum, minimum
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.traversal import find, walk

from .flow import Flow
from .loop_dependence import carried_dependence, only_touches_memory
from .paths import Counter
from .strides import WIDEST_PIXEL, Element, address

Nest = ops.ForOp | ops.ParallelOp


class Axis(NamedTuple):
    """An induction variable of a loop with step 1, or a variable of a parallel region."""

    op: Nest
    counter: Counter

    @property
    def variable(self) -> BlockArgument:
        return next(each for each in self.op.block.args if each is self.counter.symbol.origin)

    @property
    def count(self) -> Poly:  # pyright: ignore[reportIncompatibleMethodOverride]
        """The trip count; negative if the loop's end is below its start."""
        assert self.counter.end is not None
        return self.counter.end - self.counter.low


def axes_of(flow: Flow, op: Operation) -> list[Axis]:
    """The axes of a loop or region, innermost first."""
    if not isinstance(op, Nest):
        return []
    return [Axis(op, counter) for counter in reversed(flow.loops[op].counters) if counter.step == 1]


def sole_statement(op: Nest) -> Operation | None:
    """The body's only op apart from speculatable pure ops, or None."""
    rest = [o for o in op.block.ops if not (isinstance(o, ops.PureOp) and o.is_speculatable)]
    return rest[0] if len(rest) == 1 else None


def whole_nest(op: Nest) -> list[Nest]:
    """`op` with the loops and regions that are perfectly nested around it and in it."""
    nest = [op]
    while isinstance(outer := nest[0].parent_op(), Nest) and sole_statement(outer) is nest[0]:
        nest.insert(0, outer)
    while isinstance(inner := sole_statement(nest[-1]), Nest):
        nest.append(inner)
    return nest


def is_independent(flow: Flow, op: Nest) -> bool:
    """Whether the iterations of `op` may run in any order, or in lockstep."""

    def allowed(inner: Operation) -> bool:
        return only_touches_memory(inner) or isinstance(inner, ops.ParallelOp)

    if isinstance(op, ops.ParallelOp):
        return all(map(allowed, flow.structure.inside(op)))
    return not carried_dependence(flow, op, allowed=allowed)


def slope(flow: Flow, place: Poly, axis: Axis) -> Poly | None:
    """The stride of the address `place` along `axis`, or None if it varies."""
    symbol, parts = axis.counter.symbol, place.split(axis.counter.symbol)
    if parts is None or any(symbol in part.symbols for part in parts):
        return None
    computed = (other for other in parts[1].symbols if other not in flow.counters)
    if any(flow.structure.is_inside(other, axis.op) for other in computed):
        return None
    return parts[0]


def writes_a_row(flow: Flow, axis: Axis) -> bool:
    """Whether some store has a stride of one element or one pixel along `axis`."""
    strides = (slope(flow, address(flow, op), axis) for op in find(axis.op, ops.StoreOp))
    return any(stride in range(1, WIDEST_PIXEL + 1) for stride in strides)


def joined_count(
    flow: Flow, inner: Axis, count: Poly, outer: Axis, addresses: Iterable[Poly]
) -> Poly | None:
    """The trip count of `inner` and `outer` collapsed into one loop, or None if they cannot be.

    Each address must continue along `outer` where `count` steps of `inner` end. The last inner loop
    may be shorter, as in `foreach i in [min(64, N - 64 * t)]`.
    """
    width, total, symbol = count, count * outer.count, outer.counter.symbol
    if symbol in count.symbols:
        if not isinstance(clipped := count.atom, Minimum) or outer.counter.low != 0:
            return None
        width, rest = sorted(clipped.arguments, key=lambda poly: symbol in poly.symbols)
        total = minimum(width * outer.count, rest + width * symbol.poly)
    if min(width.interval[0], outer.count.interval[0]) < 0 or symbol in total.symbols:
        return None
    for place in addresses:
        near = slope(flow, place, inner)
        if near is None or symbol in near.symbols or slope(flow, place, outer) != near * width:
            return None
    return total


def other_than_addresses(op: Operation) -> Sequence[SSAValue]:
    if isinstance(op, ops.DmaOp | ops.FillOp):
        return op.operands[1 + isinstance(op, ops.DmaOp) :]
    return op.operands[1 + len(op.indices) :] if isinstance(op, Element) else op.operands


def derived_from(variables: Iterable[SSAValue], root: Operation) -> set[SSAValue]:
    """The variables, and what `root` computes from them without going through memory."""
    derived = set(variables)
    for op in walk(root):
        if isinstance(op, ops.PureOp) and not derived.isdisjoint(op.operands):
            derived.add(op.results[0])
    return derived


def only_address(axes: Sequence[Axis], root: Operation) -> bool:
    """Whether the axes' variables are used only in addresses and in each other's bounds."""
    derived, own = derived_from((a.variable for a in axes), root), {axis.op for axis in axes}
    statements = (op for op in walk(root) if not isinstance(op, ops.PureOp) and op not in own)
    return all(derived.isdisjoint(other_than_addresses(op)) for op in statements)
