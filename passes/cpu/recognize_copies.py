from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, gt
from choreo_dialect.algebra.poly import ZERO, Atom, Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import erase, find

from ..analysis.accesses import accesses_of
from ..analysis.alias import touching
from ..analysis.boxes import Box, boxes_of
from ..analysis.cache import flow_of
from ..analysis.cost import guess, typical
from ..analysis.flow import Flow
from ..analysis.nests import Axis, is_independent, slope
from ..analysis.strides import address, perfect_nest
from ..base import FunctionPass
from ..context import tuning
from .cores import note_independence

_MOST_DIMENSIONS = 8


class Dimension(NamedTuple):
    size: Poly
    strides: list[Poly]
    """Of the source and of the destination."""


class Copy(NamedTuple):
    """The copy that `statement`, which moves `boxes`, makes over `loops` (innermost first)."""

    statement: Operation
    boxes: list[Box]
    loops: list[ops.ForOp]
    dimensions: list[Dimension]


class RecognizeCopies(FunctionPass):
    """Replace a loop nest that transposes, or copies one strided tile at a time, by one DMA.

    The runtime then copies along rows, or in blocks that suit the cache and the vector registers.
    """

    name = "choreo-recognize-copies"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [(loop, moves) for loop in find(function, ops.ForOp) if (moves := _moves(loop))]
        if not loops:
            return
        flow, builder = flow_of(function), Builder(function)
        copies = [c for loop, moves in loops if (c := _copy(flow, loop, moves)) and _pays(c)]
        for copy in copies:
            note_independence(flow, copy.loops[-1])
        for statement, boxes, nest, dimensions in copies:
            self.remark(diagnostics, nest[-1], "loops that move data are one copy")
            start: dict[Atom, Poly] = {flow.loops[loop].counters[0].symbol: ZERO for loop in nest}
            dimensions.sort(key=lambda d: (d.strides[1] == 1, -typical(d.strides[1])))
            make = Materializer(builder.before(nest[-1], like=statement))
            any_element = make.condition(all_of(gt(d.size, 0) for d in dimensions))
            builder.at_end(builder.branch(any_element).then.block)
            source, destination = (
                builder.strided(
                    box.base,
                    make.value(box.offset.substitute(start)),
                    make.values(d.size for d in dimensions),
                    make.values(d.strides[side] for d in dimensions),
                )
                for side, box in enumerate(boxes)
            )
            builder.dma(source, destination)
            erase(nest[-1])


def _moves(loop: ops.ForOp) -> list[Operation]:
    """The statements of a loop that only moves an element or a tile."""
    match statements := [op for op in loop.block.ops if not isinstance(op, ops.PureOp)]:
        case [ops.LoadOp() as load, ops.StoreOp() as store] if store.value is load.result:
            return statements
        case [ops.DmaOp()]:
            return statements
        case _:
            return []


def _copy(flow: Flow, inner: ops.ForOp, moves: list[Operation]) -> Copy | None:
    """Grow a copy over enclosing loops, as long as they move distinct elements of a box."""
    read, write = accesses_of(moves)
    if isinstance(read.op, ops.DmaOp):
        boxes = boxes_of(flow, read.op)
    else:
        elements = (op for op in moves if isinstance(op, ops.LoadOp | ops.StoreOp))
        boxes = [Box(flow.layout(op.view).base, address(flow, op), (), ()) for op in elements]
    if not boxes:
        return None
    own = zip(boxes[1].sizes, boxes[0].strides, boxes[1].strides, strict=True)
    copy = Copy(write.op, boxes, [], [Dimension(n, [a, b]) for n, a, b in own if n != 1])
    bases: list[SSAValue] = [box.base for box in boxes]
    for loop in perfect_nest(inner)[: _MOST_DIMENSIONS - len(copy.dimensions)]:
        axis = Axis(loop, flow.loops[loop].counters[0])
        strides = [s for box in boxes if (s := slope(flow, box.offset, axis)) and s.interval[0] > 0]
        dimensions = [Dimension(axis.count, strides), *copy.dimensions]
        if (
            len(strides) < 2
            or flow.varies((poly for d in dimensions for poly in (d.size, *d.strides)), loop)
            or any(flow.structure.is_inside(base, loop) for base in bases)
            or touching(flow, read.view, [write], loop)
            or not is_independent(flow, loop)
        ):
            break
        copy = Copy(write.op, boxes, [*copy.loops, loop], dimensions)
    return copy


def _pays(copy: Copy) -> bool:
    """Whether both sides have a unit-stride dimension that the statement alone misses."""
    dimensions, loops = copy.dimensions, len(copy.loops)
    rows = [{n for n, d in enumerate(dimensions) if d.strides[side] == 1} for side in (0, 1)]
    if not all(rows) or prod(guess(d.size) for d in dimensions) < tuning().fewest_copied_elements:
        return False
    if isinstance(copy.statement, ops.DmaOp):
        return any(max(side) < loops for side in rows)
    return rows[0].isdisjoint(rows[1])
