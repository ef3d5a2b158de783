"""How element accesses move through memory as a loop advances."""

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.traversal import walk

from .flow import Flow
from .paths import Counter

Element = ops.LoadOp | ops.StoreOp
WIDEST_PIXEL = 4
"""Up to this stride, the C++ compiler loads whole vectors and shuffles them."""


def elements(root: Operation) -> list[Element]:
    return [op for op in walk(root) if isinstance(op, Element)]


def is_variable(access: Element) -> bool:
    return not access.indices and isinstance(access.view.owner, ops.AllocOp)


def address(flow: Flow, access: Element) -> Poly:
    """The offset from the base view's first element. A `select` may start inside its buffer."""
    layout = flow.layout(access.view)
    return layout.address(flow.polys(access.indices)) - flow.layout(layout.base).start


def stride_along(flow: Flow, access: Element, counter: Counter, loop: Operation) -> Poly | None:
    """The stride of `access` per step of `counter`, or None if it varies within `loop`."""
    parts = address(flow, access).split(counter.symbol)
    if parts is None or any(counter.symbol in part.symbols for part in parts):
        return None
    is_inside = flow.structure.is_inside
    if any(s not in flow.counters and is_inside(s, loop) for s in parts[1].symbols):
        return None
    return parts[0] * counter.step


def stride_in(flow: Flow, access: Element, loop: ops.ForOp) -> Poly | None:
    return stride_along(flow, access, flow.loops[loop].counters[0], loop)


def is_scattered(stride: Poly | None) -> bool:
    """Whether the stride is unknown, or unsuitable for vector loads and stores."""
    return stride is None or stride.constant not in (-1, 0, 1, 2)


def is_rolled(op: Operation) -> bool:
    """Whether `op` is still a loop after the C++ compiler has applied its unroll hint."""
    if not isinstance(op, ops.ForOp):
        return False
    trips = op.constant_trips
    return op.unroll is None or trips is None or op.unroll.value < trips


def innermost_loops(root: Operation) -> list[ops.ForOp]:
    """The rolled loops with no other inside them."""
    rolled = [op for op in walk(root) if isinstance(op, ops.ForOp) and is_rolled(op)]
    outer: set[Operation] = set()
    for loop in rolled:
        parent = loop.parent_op()
        while parent is not None and parent not in outer:
            outer.add(parent)
            parent = parent.parent_op()
    return [loop for loop in rolled if loop not in outer]


def perfect_nest(inner: ops.ForOp) -> list[ops.ForOp]:
    """`inner` and the loops perfectly nested around it, as long as each counts from 0 by 1."""
    nest: list[ops.ForOp] = []
    loop: Operation | None = inner
    while isinstance(loop, ops.ForOp) and loop.step == 1 and ops.constant_of(loop.low) == 0:
        others = (op for op in loop.block.ops if nest and op is not nest[-1])
        if not all(isinstance(op, ops.PureOp) and op.is_speculatable for op in others):
            break
        nest.append(loop)
        loop = loop.parent_op()
    return nest
