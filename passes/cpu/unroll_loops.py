from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.traversal import ancestors, blocks, find
from choreo_dialect.types import size_in_bytes

from ..analysis.loop_dependence import is_computation
from ..base import FunctionPass
from ..context import tuning


class UnrollLoops(FunctionPass):
    """Mark loops that are too short for a vector, such as a 3 x 3 window's, for full unrolling.

    A short loop over the rows of a tile that fits in the vector registers is marked too. Later
    passes, and the C++ compiler, then treat the enclosing loop as the innermost.
    """

    name = "choreo-unroll-loops"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        sizes: dict[Operation, float] = {}

        def size(op: Operation) -> float:
            """The accesses in `op` once it is unrolled."""
            if not is_computation(op):
                return float("inf")
            if isinstance(op, ops.ForOp):
                return sizes.get(op, float("inf"))
            return size_inside(op) + isinstance(op, ops.LoadOp | ops.StoreOp)

        def size_inside(op: Operation) -> float:
            return sum(size(inner) for block in blocks(op) for inner in block.ops)

        for loop in reversed(find(function, ops.ForOp)):
            trips = loop.constant_trips
            is_nested = any(isinstance(op, ops.ForOp | ops.ParallelOp) for op in ancestors(loop))
            if not (trips and trips < tuning().fewest_lanes and is_nested) or loop.vectorize:
                continue
            if _spans_registers(loop, trips):
                loop.unroll = Number.of(trips)
            elif (total := trips * size_inside(loop)) <= tuning().most_unrolled_accesses:
                sizes[loop] = total
                loop.unroll, loop.independent = Number.of(trips), None


def _spans_registers(loop: ops.ForOp, trips: int) -> bool:
    *others, row = loop.block.ops or (None,)
    if not isinstance(row, ops.ForOp) or not all(
        isinstance(o, ops.PureOp | ops.LoadOp) for o in others
    ):
        return False
    store, lanes = row.sole_store, row.constant_trips or 0
    if not (store and isinstance(store.view.owner, ops.AllocOp) and lanes >= tuning().fewest_lanes):
        return False
    return (
        len(find(row, ops.ForOp)) == 1
        and trips * lanes * size_in_bytes(store.value.type) <= tuning().register_bytes
    )
