from math import prod
from typing import NamedTuple

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, gt
from choreo_dialect.algebra.poly import ZERO, Atom, Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import erase, find

from ..analysis.accesses import accesses_of
from ..analysis.alias import touching
from ..analysis.cache import flow_of
from ..analysis.cost import guess
from ..analysis.flow import Flow
from ..analysis.loop_dependence import carried_dependence
from ..analysis.strides import Element, address, perfect_nest, stride_in
from ..base import FunctionPass
from ..context import tuning

_MOST_DIMENSIONS = 8


class Dimension(NamedTuple):
    loop: ops.ForOp
    size: Poly
    strides: list[Poly]
    """Of the source and of the destination."""


class RecognizeCopies(FunctionPass):
    """Replace a nest of loops that transposes element by element with one DMA.

    The run time does that in blocks, which suit the cache and the vector registers.
    """

    name = "choreo-recognize-copies"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        loops = [(loop, sides) for loop in find(function, ops.ForOp) if (sides := _sides(loop))]
        if not loops:
            return
        flow, builder = flow_of(function), Builder(function)
        found = [(sides, _dimensions(flow, perfect_nest(loop), sides)) for loop, sides in loops]
        for sides, dimensions in (copy for copy in found if _transposes(copy[1])):
            outer = dimensions[-1].loop
            self.remark(diagnostics, outer, "these loops are one transposing copy")
            start: dict[Atom, Poly] = {
                flow.loops[d.loop].counters[0].symbol: ZERO for d in dimensions
            }
            dimensions.reverse()
            dimensions.sort(key=lambda d: d.strides[1] == 1)
            make = Materializer(builder.before(outer, like=sides[1]))
            any_element = make.condition(all_of(gt(d.size, 0) for d in dimensions))
            builder.at_end(builder.branch(any_element).then.block)
            source, destination = (
                builder.strided(
                    flow.layout(op.view).base,
                    make.value(address(flow, op).substitute(start)),
                    make.values(d.size for d in dimensions),
                    make.values(d.strides[side] for d in dimensions),
                )
                for side, op in enumerate(sides)
            )
            builder.dma(source, destination)
            erase(outer)


def _sides(loop: ops.ForOp) -> tuple[Element, Element] | None:
    """The load and the store of a loop that only moves an element."""
    match [op for op in loop.block.ops if not isinstance(op, ops.PureOp)]:
        case [ops.LoadOp() as load, ops.StoreOp() as store] if store.value is load.result:
            return load, store
        case _:
            return None


def _dimensions(
    flow: Flow, nest: list[ops.ForOp], sides: tuple[Element, Element]
) -> list[Dimension]:
    """From the inside out, for as long as the loops move distinct elements of a box."""
    found: list[Dimension] = []
    load, store = sides
    for loop in nest[:_MOST_DIMENSIONS]:
        strides = [s for op in sides if (s := stride_in(flow, op, loop)) and s.interval[0] > 0]
        box = [*found, Dimension(loop, flow.poly(loop.high), strides)]
        if (
            len(strides) < 2
            or flow.varies((poly for d in box for poly in (d.size, *d.strides)), loop)
            or any(flow.structure.is_inside(flow.layout(op.view).base, loop) for op in sides)
            or touching(flow, load.view, accesses_of([store]), loop)
            or carried_dependence(flow, loop)
        ):
            break
        found = box
    return found


def _transposes(dimensions: list[Dimension]) -> bool:
    rows = [{d.loop for d in dimensions if d.strides[side] == 1} for side in (0, 1)]
    is_large = prod(guess(d.size) for d in dimensions) >= tuning().fewest_copied_elements
    return is_large and all(rows) and rows[0].isdisjoint(rows[1])
