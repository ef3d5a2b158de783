"""Copies and fills that move whole boxes of elements, which passes can take apart or join."""

from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, eq, ge
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.effects import accesses
from choreo_dialect.layout import Polys

from .flow import Flow

Transfer = ops.DmaOp | ops.FillOp


class Box(NamedTuple):
    """Elements of `base`, the first of them `offset` elements on from its own."""

    base: SSAValue
    offset: Poly
    sizes: Polys
    strides: Polys


def boxes_of(flow: Flow, op: Transfer) -> list[Box]:
    """The source, if any, and the destination, both in the order of the latter's dimensions.

    There are none if the op pads, or a side may be ragged or share memory with the other.
    """
    views = [access.view for access in accesses(op)]
    layouts = list(map(flow.layout, views))
    holds = [layout.fits & all_of(ge(at, 0) for at in layout.origin) for layout in layouts]
    for view, layout in zip(views, layouts, strict=True):
        if isinstance(reshape := view.owner, ops.SpanAsOp):
            holds.append(flow.layout(reshape.source).reshape(layout.sizes)[1])
    boxes = [Box(v.base, v.start - flow.layout(v.base).start, v.sizes, v.strides) for v in layouts]
    if isinstance(op, ops.DmaOp):
        if op.amounts or op.may_alias or op.future or op.after:
            return []
        holds += map(eq, flow.transferred(op), boxes[1].sizes)
        strides = tuple(boxes[0].strides[axis] for axis in op.order)
        boxes[0] = boxes[0]._replace(sizes=boxes[1].sizes, strides=strides)
    return boxes if flow.proves(op, all_of(holds)) else []
