from __future__ import annotations

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, ge, le
from choreo_dialect.algebra.poly import ZERO, dot
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.layout import Polys
from choreo_dialect.traversal import erase, find, move_to_end
from choreo_dialect.types import BOOL, SLOTS, spanned

from ..analysis.boxes import Box
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.pointers import Pointers
from ..base import FunctionPass
from ..legalize.pieces import Pieces
from .transfers import Dimension, Side, Transfer


class DmaDescribe(FunctionPass):
    """Turn each DMA into a `choreo.transfer`, as for an engine without limits.

    A transpose becomes a transfer with permuted strides. The zeros of a ragged tile or the border
    of a `pad` become the transfer's padding. If a DMA has both, or interior padding, the core fills
    the rest. A synchronous DMA is followed at once by its wait. If the arguments overlap at run
    time, the core does the copy.
    """

    name = "choreo-dma-describe"
    needs = ("dma-plan-scratchpads", "legalize-views")
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        copies = find(function, ops.DmaOp)
        if not copies:
            return
        flow, builder, pointers = flow_of(function), Builder(function), Pointers(function)
        for op in copies:
            builder.before(op)
            is_in_flight = isinstance(op.parent_op(), ops.DeferOp)
            if op.may_alias:
                branch = builder.branch(builder.value(ops.OverlapOp, op.operands[:2], BOOL))
                move_to_end(op, branch.then.block)
                builder.at_end(branch.otherwise.block)
                self.remark(diagnostics, op, "copied by the core if the arguments overlap")
            if not is_in_flight:
                slot = builder.value(ops.SlotsOp, [builder.index(1)], SLOTS), builder.index(0)
                deferred = builder.add(ops.DeferOp, slot, bodies=[()])
                builder.add(ops.CompleteOp, slot)
                builder.at_end(deferred.block)
            if _Describer(flow, op, builder, pointers).run():
                self.remark(diagnostics, op, "the core fills a part of its destination")
            if not op.may_alias:
                erase(op)


class _Describer(Pieces):
    def __init__(self, flow: Flow, op: ops.DmaOp, builder: Builder, pointers: Pointers) -> None:
        super().__init__(flow, op, builder)
        self.op = op
        self.storages = [
            {spanned(root).storage for root in pointers.roots(side)} or {"global"}
            for side in op.operands[:2]
        ]
        self.found: Transfer | None = None
        self.fills = False

    def run(self) -> bool:
        """Emit the core's fills, then the transfer, so they cannot race. True if the core fills."""
        self.transfer(self.op, may_alias=False)
        assert self.found is not None
        self.found.start(self.builder)
        return self.fills

    def copy(self, source: Box, destination: Box, may_alias: bool) -> None:
        boxes = zip((source, destination), self.storages, strict=True)
        read, written = (Side(box.base, box.offset, min(storages)) for box, storages in boxes)
        dimensions = list(map(Dimension, source.sizes, source.strides, destination.strides))
        anywhere = any(len(storages) > 1 for storages in self.storages)
        self.found = Transfer(read, written, dimensions, None, anywhere, self.op.attributes)

    def fill(self, box: Box, value: SSAValue) -> None:
        self.fills = True
        super().fill(box, value)

    def fill_border(self, box: Box, value: SSAValue, sizes: Polys, origin: Polys) -> None:
        found = self.found
        assert found is not None
        hole = list(map(Dimension, sizes, (d.source for d in found.dimensions), box.strides))
        start = box.offset + dot(origin, box.strides)
        ends = list(zip(origin, sizes, box.sizes, strict=True))
        is_inside = self.holds(all_of(ge(size, 1) & le(low + size, n) for low, size, n in ends))
        if hole != found.dimensions or start != found.destination.offset or not is_inside:
            self.fills = True
            return super().fill_border(box, value, sizes, origin)
        dimensions = [
            dimension._replace(before=low, after=whole - low - size)
            for dimension, (low, size, whole) in zip(hole, ends, strict=True)
        ]
        padded = found.moved(ZERO, box.offset - start)
        self.found = padded._replace(dimensions=dimensions, padding=value)
