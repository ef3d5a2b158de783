"""Writing out the short loops over a window, for passes that treat each of its taps apart."""

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.traversal import blocks, erase, find

from ..analysis.loop_dependence import is_computation

_MOST_TRIPS = 8
_MOST_OPS = 1500


def may_write_out(nest: Operation) -> bool:
    """Whether the body only computes, and is of a modest size without its loops."""

    def size(op: Operation) -> float:
        inside = sum(size(inner) for block in blocks(op) for inner in block.ops)
        if op is nest:
            return inside
        trips = op.constant_trips if isinstance(op, ops.ForOp) else 1
        is_plain = is_computation(op) and trips is not None and trips <= _MOST_TRIPS
        return 1 + (trips or 0) * inside if is_plain else float("inf")

    return size(nest) <= _MOST_OPS


def write_out_loops(nest: Operation) -> int:
    """Replace each loop inside by copies of its body, and say how many there were."""
    loops = [loop for loop in find(nest, ops.ForOp) if loop is not nest]
    for loop in reversed(loops):
        builder, low = Builder.around(loop), int(ops.constant_of(loop.low) or 0)
        for trip in range(loop.constant_trips or 0):
            copies: dict[SSAValue, SSAValue] = {
                loop.variable: builder.index(low + trip * loop.step)
            }
            for op in loop.block.ops:
                builder.insert(op.clone(copies))
        erase(loop)
    return len(loops)
