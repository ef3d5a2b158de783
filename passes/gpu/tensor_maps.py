"""The tensor that the host describes to TMA, for the global side of a copy."""

from __future__ import annotations

from collections.abc import Sequence
from math import gcd, lcm
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import ceiling_quotient, minimum, quotient, remainder
from choreo_dialect.algebra.formula import eq, ge, le
from choreo_dialect.algebra.poly import ZERO, Poly, symbols_of
from choreo_dialect.layout import Layout, Polys
from choreo_dialect.materialize import source_of
from choreo_dialect.obligations import BOX_ALIGNMENT, BOX_RANK
from choreo_dialect.traversal import is_defined_in
from choreo_dialect.types import INT_MAX, element_type, size_in_bytes

from ..analysis.accesses import is_parameter
from ..analysis.flow import Flow
from .teams import block_of


class Tensor(NamedTuple):
    """The host knows all but `origin`. The view's dimension `d` runs along `axes[d]`."""

    buffer: SSAValue
    offset: Poly
    extents: Polys
    strides: Polys
    origin: Polys
    axes: Sequence[int]


def tensor_of(flow: Flow, view: SSAValue, op: ops.DmaOp) -> Tensor | None:
    """None if TMA would not clip the view exactly where its frame ends, or the host cannot know."""
    layout, kernel = flow.layout(view), block_of(op)
    buffer, each = layout.base, size_in_bytes(element_type(view))
    is_buffer = is_parameter(buffer) or isinstance(buffer.owner, ops.AllocOp)
    if not is_buffer or is_defined_in(buffer, kernel):
        return None
    if isinstance(reshape := view.owner, ops.SpanAsOp) and not flow.proves(
        op, flow.layout(reshape.source).reshape(layout.sizes)[1]
    ):
        return None
    tensor = _whole_buffer(flow, layout) or _frame(flow, layout, kernel, each)
    if len(tensor.extents) > BOX_RANK:
        return None
    described = (tensor.offset, *tensor.extents, *tensor.strides)
    if flow.varies(described, kernel) or not all(map(source_of, symbols_of(described))):
        return None
    if flow.layout(buffer).before != 0 or not all(
        flow.proves(op, ge(stride, 1)) for stride in tensor.strides
    ):
        return None
    # A store writes whole pieces, and would overrun a row that ends inside one.
    ends_evenly = eq(remainder(tensor.extents[-1] * each, BOX_ALIGNMENT), 0)
    is_checked = tensor.extents[-1] in layout.strides[:-1]
    stays_inside = le(layout.sizes[-1], layout.room[-1])
    if view is op.destination and not (is_checked or flow.proves(op, ends_evenly | stays_inside)):
        return None
    return tensor


def _whole_buffer(flow: Flow, layout: Layout) -> Tensor | None:
    """For a frame that is its buffer, less dimensions that `sqz` has dropped."""
    root, grid = flow.layout(layout.base), layout.grid
    if not grid or grid.space != () or len(root.sizes) > BOX_RANK:
        return None
    axes = [axis for axis in grid.axes if axis is not None]
    if len(axes) < len(grid.axes) or axes[-1] != len(root.sizes) - 1:
        return None
    if any(
        grid.corner[axis] != 0 or root.sizes[axis] != n
        for axis, n in zip(axes, layout.frame, strict=True)
    ):
        return None
    # The box's checks cover the strides of its own dimensions, and so their multiples.
    each, checked = size_in_bytes(element_type(layout.base)), [root.strides[a] for a in axes[:-1]]
    for stride in (stride for axis, stride in enumerate(root.strides) if axis not in axes):
        is_multiple = any(remainder(stride, other) == 0 for other in checked)
        if not is_multiple and remainder(stride * each, BOX_ALIGNMENT) != 0:
            return None
    return Tensor(layout.base, ZERO, root.sizes, root.strides, grid.at(layout.origin), axes)


def _frame(flow: Flow, layout: Layout, kernel: Operation, each: int) -> Tensor:
    """A frame that moves inside the kernel gets a further dimension, along which it does."""
    rank, offset = len(layout.sizes), layout.offset
    if not flow.varies([offset], kernel):
        return Tensor(layout.base, offset, layout.frame, layout.strides, layout.origin, range(rank))
    # The box's checks make the offset a multiple of this.
    step = lcm(gcd(*offset.terms.values()), BOX_ALIGNMENT // each)
    extent = minimum(ceiling_quotient(flow.layout(layout.base).reach, step), Poly.of(INT_MAX))
    extents, strides = (extent, *layout.frame), (Poly.of(step), *layout.strides)
    origin = (quotient(offset, step), *layout.origin)
    return Tensor(layout.base, ZERO, extents, strides, origin, range(1, rank + 1))
