from collections.abc import Sequence
from math import isqrt

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import ancestors, enclosing, find, move_to_end
from choreo_dialect.types import element_type, scalar

from ..base import FunctionPass
from ..context import tuning
from .teams import dense_view, new_region

_TRANSFERS = (ops.CopyOp, ops.FillOp, ops.FillOutsideOp)


class GpuOffloadTransfers(FunctionPass):
    """Make a kernel of each copy and fill in the host code of a `stream_ordered` function.

    Each block moves one tile. A loop that has no kernel keeps its transfers on the host, with the
    statements that need their data there.
    """

    name = "choreo-gpu-offload-transfers"
    reaches = ops.Stage.LOWERED

    def needs_for(self, function: ops.FuncOp) -> Sequence[str]:
        return ["legalize-dma"] if function.stream_ordered and find(function, ops.DmaOp) else []

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not function.stream_ordered:
            return
        builder, meaning = Builder(function), Symbolic()
        for op in list(filter(_can_offload, find(function, _TRANSFERS))):
            if isinstance(op, ops.CopyOp) and op.may_alias:
                _deal_out(_stage(op, builder), meaning, builder)
            _deal_out(op, meaning, builder)


def _can_offload(op: Operation) -> bool:
    loops = (parent for parent in ancestors(op) if isinstance(parent, ops.LOOPS))
    return (
        level_at(op) is None
        and not enclosing(op, ops.DeferOp)
        and all(find(loop, ops.ParallelOp) for loop in loops)
        and all(isinstance(op.operands[position].owner, ops.StridedOp) for position in _views(op))
        and scalar(element_type(op.operands[0])) is not None
    )


def _views(op: Operation) -> range:
    """The positions of the operands that are views."""
    return range(2 if isinstance(op, ops.CopyOp) else 1)


def _strided(view: SSAValue) -> ops.StridedOp:
    assert isinstance(view.owner, ops.StridedOp)
    return view.owner


def _stage(op: ops.CopyOp, builder: Builder) -> ops.CopyOp:
    """Sends a copy through a new buffer, as blocks keep no order; returns the copy into that."""
    sizes = _strided(op.source).sizes
    buffer = builder.before(op).alloc(
        element_type(op.source), sizes or [builder.index(1)], "global"
    )
    buffer.name_hint = "staged"
    staged = dense_view(builder, buffer, sizes)
    first = builder.add(ops.CopyOp, (op.source, staged))
    op.operands[0], op.may_alias = staged, None
    return first


def _tile(op: Operation, meaning: Symbolic) -> list[int]:
    """Its sides. The axes along which the views are contiguous get theirs first."""
    layouts = [meaning.layout(op.operands[position]) for position in _views(op)]
    sizes = layouts[0].sizes
    axes = list(reversed(range(len(sizes))))
    across = [axis for axis in axes[1:] if any(side.strides[axis] == 1 for side in layouts)]
    room = tuning().offloaded_tile
    widest = room if len(axes) == 1 else isqrt(room) if across else tuning().usual_threads
    sides = [1] * len(sizes)
    for axis in dict.fromkeys([*axes[:1], *across, *axes]):
        sides[axis] = int(max(min(sizes[axis].interval[1], widest, room), 1))
        room = widest = room // sides[axis]
    return sides


def _deal_out(op: Operation, meaning: Symbolic, builder: Builder) -> None:
    binary, index = builder.before(op).binary, builder.index
    sides = list(map(index, _tile(op, meaning)))
    sizes = [binary("max", size, index(0)) for size in _strided(op.operands[0]).sizes]
    counts = [binary("cdiv", size, side) for size, side in zip(sizes, sides, strict=True)]
    region = new_region(builder, Level.BLOCK, counts or [index(1)])
    move_to_end(op, region.block)
    builder.before(op)
    starts = [
        binary("mul", tile, side) for tile, side in zip(region.block.args, sides, strict=False)
    ]
    rests = (binary("sub", size, start) for size, start in zip(sizes, starts, strict=True))
    extents = [binary("min", rest, side) for rest, side in zip(rests, sides, strict=True)]
    for position in _views(op):
        whole = _strided(op.operands[position])
        offset = whole.offset
        for start, stride in zip(starts, whole.strides, strict=True):
            offset = binary("add", offset, binary("mul", start, stride))
        op.operands[position] = builder.strided(whole.source, offset, extents, whole.strides)
    if isinstance(op, ops.FillOutsideOp):
        origin = [binary("sub", low, start) for low, start in zip(op.origin, starts, strict=True)]
        op.operands = [op.view, op.value, *op.sizes, *origin]
