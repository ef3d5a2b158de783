from __future__ import annotations

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Access
from choreo_dialect.layout import dense_strides
from choreo_dialect.levels import Level
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.provenance import view_name
from choreo_dialect.traversal import enclosing, find
from choreo_dialect.types import element_type, size_in_bytes

from ..analysis.accesses import accesses_by_root
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..base import FunctionPass
from ..common.relayout import may_be_strided, rearrange
from ..context import tuning
from .coalescing import stride_of
from .plain import plain_kernels

_BANK_BYTES = 4


class GpuArrangeTiles(FunctionPass):
    """Lay out a buffer in shared memory so that a warp's accesses have no bank conflicts.

    If the lanes only ever run down its columns, it is stored transposed. If they run along its rows
    too, or a copy into it must stay in flight, each row is padded by one bank.
    """

    name = "choreo-gpu-arrange-tiles"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        tiles = [
            op
            for kernel in plain_kernels(function)
            for op in find(kernel, ops.AllocOp)
            if len(op.sizes) > 1 and (op.constant_count or 0) >= tuning().team_tile
            if (op.per or level_at(op) is not Level.THREAD) and may_be_strided(op.result)
        ]
        if not tiles:
            return
        flow, builder = flow_of(function), Builder(function)
        by_root = accesses_by_root(flow.structure.program, flow.aliases)
        for tile in tiles:
            accesses, sizes = by_root.get(tile.result, []), flow.layout(tile.result).sizes
            if any(flow.layout(access.view).base is not tile.result for access in accesses):
                continue
            walked = _walked_dimensions(flow, sizes, accesses)
            element = size_in_bytes(element_type(tile.result))
            pitches = (dense_strides(sizes)[axis].offset * element for axis in walked)
            if not any(pitch % (2 * _BANK_BYTES) == 0 and pitch > element for pitch in pitches):
                continue
            order, padded = list(range(len(sizes))), list(sizes)
            in_flight = any(isinstance(a.op, ops.DmaOp) and a.op.asynchronous for a in accesses)
            if len(walked) == 1 and not in_flight:
                order.append(order.pop(*walked))
                verdict = "is stored transposed"
            else:
                padded[-1] += max(_BANK_BYTES // element, 1)
                verdict = "has padded rows"
            message = f"{view_name(tile.result)} {verdict}, to avoid bank conflicts"
            self.remark(diagnostics, tile, message)
            rearrange(tile, order, padded, builder)


def _walked_dimensions(flow: Flow, sizes: tuple[Poly, ...], accesses: list[Access]) -> set[int]:
    """The dimensions along which neighbouring lanes access neighbouring indices."""
    found: set[int] = set()
    for access in accesses:
        region = enclosing(access.op, ops.ParallelOp)
        if access.indices is not None and region and region.at_level is Level.THREAD:
            stride = stride_of(flow, access, flow.loops[region].counters[-1])
            steps = enumerate(zip(sizes, dense_strides(sizes), strict=True))
            found.update(axis for axis, (size, step) in steps if size != 1 and step == stride)
    return found
