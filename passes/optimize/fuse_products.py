from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import symbols_of
from choreo_dialect.builder import Builder, view_type
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, effects
from choreo_dialect.levels import Level
from choreo_dialect.ops.products import fragment_of, is_fragment, is_whole_fragment, matrix_shape
from choreo_dialect.traversal import ancestor_in, erase, find, replace, users, walk
from choreo_dialect.types import element_type, size_in_bytes, spanned

from ..analysis.accesses import accesses_of
from ..analysis.alias import touching
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.roles import inner_regions
from ..analysis.structure import statement_of
from ..base import FunctionPass
from ..common.canonicalize import canonicalize

_DEEPEST_PRODUCT = 256
"""A GPU unrolls a product along K."""


class FuseProducts(FunctionPass):
    """Let products read their operands in place, and make one of a loop of products along K.

    Every product becomes synchronous: a back end keeps them in flight by itself.
    """

    name = "choreo-fuse-products"
    needs = ("map-levels", "lower-shapes", "merge-scales")
    reaches = ops.Stage.OPTIMIZED

    def needs_for(self, function: ops.FuncOp) -> Iterable[str]:
        return self.needs if find(function, ops.MmaOp) else ()

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        products = find(function, ops.MmaOp)
        if not products or any(op.method for op in products):
            return
        for op in products:
            _complete(op)
        flow = flow_of(function)
        for load in [op for op in find(function, ops.MmaLoadOp) if _can_wait(flow, op)]:
            fragment, view = fragment_of(load.fragment), load.view
            erase_statement(load)
            replace(fragment, view)
        for loop in reversed(find(function, ops.ForOp)):
            if _only_multiplies(loop) and _deepen(flow_of(function), loop):
                self.remark(diagnostics, loop, "its products are one along K")
        canonicalize(function)


def _complete(op: ops.MmaOp) -> None:
    future = op.future
    op.make_synchronous()
    if future and all(isinstance(user, ops.WaitOp) for user in users(future)):
        for wait in users(future):
            erase(wait)


def erase_statement(op: Operation) -> None:
    """The barrier before it stays, for what it may have ordered."""
    statement = statement_of(op)
    barrier = statement.next_op if statement is not op else None
    if isinstance(barrier, ops.BarrierOp) and barrier.implied and barrier.shared_per is Level.GROUP:
        erase(barrier)
    erase(statement)


def _can_wait(flow: Flow, load: ops.MmaLoadOp) -> bool:
    """Whether the view still holds the same elements at each product that uses the loaded value."""
    structure, statement = flow.structure, statement_of(load)
    products = [op for op in users(load.fragment) if op is not load]
    if not (
        isinstance(load.fragment.owner, ops.FragmentOp)
        and statement.parent
        and spanned(load.view)[:2] == spanned(load.fragment)[:2]
        and all(isinstance(op, ops.MmaOp) and op.sums is not load.fragment for op in products)
    ):
        return False
    uses = [ancestor_in(statement.parent, op) for op in products]
    if not uses or not all(u and structure.position[u] > structure.position[load] for u in uses):
        return False
    # A warp keeps an operand in registers, so it should load it only once.
    is_reused = len(products) > 1 or flow.points[products[0]].loops != flow.points[load].loops
    if is_reused and not inner_regions(load)[0].warpgroup:
        return False
    span = structure.between(statement, max(filter(None, uses), key=structure.position.__getitem__))
    writes = (access for access in accesses_of(span) if access.writes)
    is_part = is_fragment(load.view)
    return (
        not any(map(_lets_others_write, span))
        and not touching(
            flow, load.view, (a for a in writes if is_fragment(a.view) == is_part), load
        )
        and flow.proves(load, flow.layout(load.view).fits)
    )


def _lets_others_write(op: Operation) -> bool:
    is_own = isinstance(op, ops.BarrierOp) and op.shared_per is Level.GROUP
    return Effect.SYNCHRONIZES in effects(op) and not (is_own or isinstance(op, ops.AwaitOp))


def _only_multiplies(loop: ops.ForOp) -> bool:
    kinds = ops.PureOp | ops.MmaOp | ops.OnceOp | ops.ScopeOp | ops.ParallelOp | ops.ForOp
    inside = walk(loop)[1:]
    return any(isinstance(op, ops.MmaOp) for op in inside) and all(
        isinstance(op, kinds) or (isinstance(op, ops.BarrierOp) and op.implied) for op in inside
    )


def _is_steady_part(view: SSAValue, products: list[ops.MmaOp]) -> bool:
    written = (fragment_of(op.sums) for op in products)
    return not is_whole_fragment(view) and fragment_of(view) not in written


def _deepen(flow: Flow, loop: ops.ForOp) -> bool:
    """Widen the operands of the first iteration to those of all, and drop the others."""
    counter, products = flow.loops[loop].counters[0], find(loop, ops.MmaOp)
    trips, symbol = counter.trips.constant or 0, counter.symbol
    inner = find(loop, (ops.ForOp, ops.ParallelOp))[1:]
    if trips < 2 or symbol in symbols_of(flow.poly(v) for op in inner for v in op.operands):
        return False

    def advances(view: SSAValue, axis: int | None) -> bool:
        layout = flow.layout(view)
        if axis is not None:
            origin = list(layout.origin)
            origin[axis] = origin[axis] * counter.step - symbol.poly * layout.sizes[axis]
            layout = layout._replace(origin=tuple(origin))
        is_known = all(
            s in flow.counters or not flow.varies([s.poly], loop) for s in layout.symbols
        )
        is_view = axis is None or not is_fragment(view) or _is_steady_part(view, products)
        is_fixed = not flow.structure.is_inside(layout.base, loop) and symbol not in layout.symbols
        return is_known and is_view and is_fixed

    for op in products:
        if op.metadata and op.shape[2] % (8 * size_in_bytes(element_type(op.metadata))):
            return False  # the bits of two iterations are not adjacent
        sides = zip((op.sums, *op.inputs), (None, *op.depth_axes, 1), strict=False)
        if op.shape[2] * trips > _DEEPEST_PRODUCT or not all(advances(*side) for side in sides):
            return False
    builder = Builder.around(loop)
    loop.operands[1] = builder.binary("add", loop.low, builder.index(1))
    for op in products:
        for position, axis in enumerate((*op.depth_axes, 1)[: len(op.inputs)], 1):
            view, shape = op.operands[position], list(matrix_shape(op.operands[position]))
            shape[axis] *= trips
            sizes, zero = list(map(builder.before(op).index, shape)), builder.index(0)
            type = view_type(element_type(view), sizes, spanned(view).storage)
            op.operands[position] = builder.value(ops.WindowOp, (view, *sizes, zero, zero), type)
    return True
