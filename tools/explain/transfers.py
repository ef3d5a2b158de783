"""What one DMA moves."""

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import minimum
from choreo_dialect.algebra.formula import le
from choreo_dialect.algebra.poly import ONE, Poly, product
from choreo_dialect.effects import Access, Kind
from choreo_dialect.layout import Layout, Polys, shape_text
from choreo_dialect.provenance import name_of
from choreo_dialect.traversal import users
from choreo_dialect.types import element_type, size_in_bytes, spanned

from ...passes.analysis.footprints import elements_view
from ...passes.analysis.scratchpad import storage_of
from .amounts import Amount, bytes_text
from .executions import Executions
from .lines import line_of
from .names import buffer_label, element_name
from .sizes import SizedFlow


class Side(NamedTuple):
    storage: str
    buffer: str
    shape: str
    strides: str
    run: str
    traffic: Amount


class Transfer(NamedTuple):
    line: int
    operation: str
    tile: str
    source: Side
    destination: Side
    times: str
    variables: str
    runner: str
    elided: bool
    remark: str
    """How the optimiser does without it, or why it keeps it."""
    events: str
    """Those that it is bound to."""


def contiguous_run(layout: Layout) -> tuple[Poly, int]:
    """How many elements lie side by side in memory, and the first axis that they span."""
    run, first = ONE, len(layout.sizes)
    while first and (layout.sizes[first - 1] == 1 or layout.strides[first - 1] == run):
        first -= 1
        run *= layout.sizes[first]
    return run, first


def _elements(flow: SizedFlow, op: ops.DmaOp, view: SSAValue) -> Layout:
    """The operand's layout, or where strides cannot express a reshape, that of what it reshapes."""
    reshape = view.owner
    if isinstance(reshape, ops.SpanAsOp):
        _, expressible = flow.layout(reshape.source).reshape(flow.polys(reshape.sizes))
        if not flow.proves(op, expressible):
            return flow.layout(elements_view(Access(op, Kind.READ, view)))
    return flow.layout(view)


def _valid(flow: SizedFlow, op: ops.DmaOp, layout: Layout) -> Polys:
    return tuple(
        size if flow.proves(op, le(size, room)) else minimum(size, room)
        for size, room in zip(layout.sizes, layout.room, strict=True)
    )


def _buffer(flow: SizedFlow, view: SSAValue) -> str:
    base = flow.layout(view).base
    if isinstance(base.owner, ops.FutureDataOp):
        return f"{name_of(base.owner.future)}.data"
    return " or ".join(dict.fromkeys(map(buffer_label, flow.aliases.roots(view))))


def _storage(flow: SizedFlow, view: SSAValue) -> str:
    allocs = (root.owner for root in flow.aliases.roots(view))
    storages = (storage_of(op) for op in allocs if isinstance(op, ops.AllocOp))
    return next(storages, spanned(view).storage)


def _operation(op: ops.DmaOp) -> str:
    order = ", ".join(map(str, op.order))
    kind = f"transp<{order}>" if op.permutation else "pad" if op.amounts else "copy"
    return (
        f"{'tma' if op.tma else 'dma'}.{kind}"
        + ".async" * bool(op.asynchronous)
        + ".zfill" * bool(op.zfill)
    )


def describe_transfer(flow: SizedFlow, op: ops.DmaOp, remark: str) -> Transfer:
    executions = Executions(flow, op)
    width = size_in_bytes(element_type(op.source))

    def side(view: SSAValue, moved: Sequence[Poly]) -> Side:
        layout, elements = flow.layout(view), _elements(flow, op, view)
        if tuple(moved) == layout.sizes and flow.is_static(layout.count):
            traffic = executions.count.times(layout.count)
        else:
            traffic = executions.sum(moved, layout.sizes)
        storage = _storage(flow, view)
        reshaped = "" if elements.sizes == layout.sizes else f" of {shape_text(elements.sizes)}"
        return Side(
            storage,
            _buffer(flow, view)
            + ("" if storage == spanned(view).storage else " (private `shared`)"),
            shape_text(layout.sizes),
            shape_text(elements.strides) + reshaped,
            bytes_text(contiguous_run(elements)[0] * width),
            traffic.times(width),
        )

    source, destination = flow.layout(op.source), flow.layout(op.destination)
    read, written = list(_valid(flow, op, source)), _valid(flow, op, destination)
    for axis, origin in enumerate(() if op.amounts else op.order):
        if written[axis] != destination.sizes[axis]:  # what is not written is not read either
            whole = read[origin] == source.sizes[origin] == destination.sizes[axis]
            read[origin] = written[axis] if whole else minimum(read[origin], written[axis])
    decision, _, reason = remark.partition(": ")
    if decision == "elided" and not flow.proves(op, source.fits & destination.fits):
        reason += "; ragged tiles are copied"
    binds = (
        each for each in (users(op.future) if op.future else ()) if isinstance(each, ops.BindOp)
    )
    events = (ops.slot_of(bind.slot).event for bind in binds)
    tile = f"{element_name(op.source)} {shape_text(source.sizes)}"
    return Transfer(
        line_of(op),
        _operation(op),
        f"{tile}, {bytes_text(product(source.sizes) * width)}",
        side(op.source, read),
        side(op.destination, written),
        executions.count.text(),
        executions.variables(),
        executions.runner(),
        decision == "elided",
        reason,
        ", ".join(dict.fromkeys(map(buffer_label, events))),
    )
