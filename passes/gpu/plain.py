"""Plain kernels: those in which the compiler may choose which thread does what."""

from collections.abc import Iterable

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import Formula
from choreo_dialect.algebra.poly import Poly, symbols_of
from choreo_dialect.builder import Builder
from choreo_dialect.levels import Level
from choreo_dialect.materialize import Materializer, source_of
from choreo_dialect.ops.base import shared_per
from choreo_dialect.traversal import find, is_defined_in, move_to_end, walk

from ..analysis.accesses import is_parameter
from ..analysis.alias import arguments_may_overlap
from ..analysis.flow import Flow
from ..analysis.paths import Counter
from ..analysis.roles import calls_seeing_threads
from ..analysis.strides import Element, address, elements, is_variable
from .teams import block_of, regions_at


def uses_tensor_cores(kernel: ops.ParallelOp) -> bool:
    """Whether it has products, events or `tma`, whose groups and threads are the hardware's."""
    kinds = ops.GroupOp | ops.FragmentOp | ops.EventOp | ops.SignalOp
    return any(
        isinstance(op, kinds) or (isinstance(op, ops.DmaOp) and op.tma) for op in walk(kernel)
    )


def plain_kernels(function: ops.FuncOp) -> list[ops.ParallelOp]:
    """Not those for arguments that overlap, which are rare and not worth their build time."""
    return [
        op
        for op in regions_at(function, None)
        if not (arguments_may_overlap(op) or uses_tensor_cores(op) or calls_seeing_threads(op))
    ]


def cooperates(region: ops.ParallelOp) -> bool:
    """Whether its instances share a buffer, a copy or a barrier."""
    kinds = ops.SignalOp | ops.TeamOp
    return any(shared_per(op) or isinstance(op, kinds) for op in walk(region))


def free_regions(function: ops.FuncOp) -> list[ops.ParallelOp]:
    """The thread regions of plain kernels whose instances may be regrouped at will."""
    regions = (op for kernel in plain_kernels(function) for op in find(kernel, ops.ParallelOp))
    return [op for op in regions if op.at_level is Level.THREAD and not cooperates(op)]


def is_global(flow: Flow, view: SSAValue, at: Operation) -> bool:
    """Whether the view may lie outside the buffers that the kernel around `at` declares."""
    kernel = block_of(at)
    return not all(is_defined_in(root, kernel) for root in flow.aliases.roots(view))


def is_known_before(
    flow: Flow, op: Operation, *items: Poly | Formula, given: Iterable[Counter] = ()
) -> bool:
    """Whether ops just before `op` can compute the items, for any values of the given counters."""
    structure = flow.structure
    return all(
        source_of(symbol) and structure.definition(symbol) < structure.position[op]
        for symbol in symbols_of(items) - {counter.symbol for counter in given}
    )


def is_buffer(base: SSAValue) -> bool:
    """Rather than a `select` or the data of a future."""
    return is_parameter(base) or isinstance(base.owner, ops.AllocOp)


def redirect(access: Element, view: SSAValue, *indices: SSAValue) -> None:
    access.operands = [view, *indices, *access.operands[1 + len(access.indices) :]]


def by_address(flow: Flow, scope: Operation) -> dict[tuple[SSAValue, Poly], list[Element]]:
    """The accesses to elements inside `scope`, for each base and offset into it."""
    groups: dict[tuple[SSAValue, Poly], list[Element]] = {}
    for op in elements(scope):
        if not is_variable(op):
            groups.setdefault((flow.layout(op.view).base, address(flow, op)), []).append(op)
    return groups


def only_if(condition: Formula, region: ops.ParallelOp, builder: Builder) -> None:
    """Keep `region` for when the condition holds, and run a copy of it when it does not."""
    holds = Materializer(builder.before(region)).condition(condition)
    if ops.constant_of(holds) is None:
        branch = builder.branch(holds)
        branch.otherwise.block.add_op(region.clone())
        move_to_end(region, branch.then.block)
