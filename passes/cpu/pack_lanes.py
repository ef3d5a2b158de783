from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import find
from choreo_dialect.types import element_type, size_in_bytes

from ..analysis.accesses import accesses_of
from ..analysis.alias import touching
from ..analysis.cache import flow_of
from ..analysis.strides import address, stride_in
from ..base import FunctionPass
from ..context import tuning


class PackLanes(FunctionPass):
    """Before a loop of a few vectors, copy the every-other elements that it loads into a row.

    The copy is a shuffle in registers. Left to itself, a C++ compiler would fear reading past the
    last element, and run the loop's last vector an element at a time.
    """

    name = "choreo-pack-lanes"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loads = [
            (loop, op)
            for loop in find(function, ops.ForOp)
            if loop.independent and ops.constant_of(loop.low) == 0 and loop.step == 1
            for op in loop.block.ops
            if isinstance(op, ops.LoadOp) and _fills_few_vectors(loop, op)
        ]
        if not loads:
            return
        flow, builder = flow_of(function), Builder(function)
        for loop, load in loads:
            base, inside = flow.layout(load.view).base, flow.structure.inside(loop)
            start = address(flow, load) - flow.poly(loop.variable) * 2
            if (
                stride_in(flow, load, loop) != 2
                or flow.varies([start], loop)
                or flow.structure.is_inside(base, loop)
                or any(isinstance(op, ops.ExitOp | ops.CheckOp) for op in inside)
                or touching(flow, load.view, (a for a in accesses_of(inside) if a.writes), loop)
            ):
                continue
            offset = Materializer(builder.before(loop, like=load)).value(start)
            row = builder.alloc(element_type(base), [loop.high], "local")
            row.name_hint = "packed"
            builder.dma(builder.strided(base, offset, [loop.high], [builder.index(2)]), row)
            load.operands = [row, loop.variable]


def _fills_few_vectors(loop: ops.ForOp, load: ops.LoadOp) -> bool:
    trips = loop.constant_trips
    if not (trips and trips % tuning().fewest_lanes == 0 and load.indices):
        return False
    return trips * size_in_bytes(load.result.type) <= tuning().lane_bytes
