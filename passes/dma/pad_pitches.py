from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly, product
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Access
from choreo_dialect.ops.engine import SCRATCHPADS
from choreo_dialect.provenance import view_name
from choreo_dialect.traversal import find
from choreo_dialect.types import element_type, size_in_bytes

from ..analysis.accesses import accesses_by_root
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.scratchpad import peak, storage_of
from ..base import FunctionPass
from ..common.relayout import may_be_strided, rearrange
from .transfers import chip


class DmaPadPitches(FunctionPass):
    """Pad the rows of a scratchpad buffer to the engine's alignment, if a transfer needs that.

    The buffer stays dense if a callee or a reshape sees it, or if the scratchpad has no room.
    """

    name = "choreo-dma-pad-pitches"
    needs = ("map-levels",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        tiles = [op for op in find(function, ops.AllocOp) if _has_misaligned_rows(op)]
        if not tiles:
            return
        flow, builder = flow_of(function), Builder(function)
        by_root = accesses_by_root(flow.structure.program, flow.aliases)
        tiles = [
            op for op in tiles if any(_needs_rows(flow, a) for a in by_root.get(op.result, ()))
        ]
        room = {"local": chip().local_bytes, "shared": chip().shared_bytes}
        for storage in {storage_of(op) for op in tiles}:
            room[storage] -= int(live.bytes.interval[0]) if (live := peak(flow, storage)) else 0
        for op in tiles:
            *outer, row = sizes = flow.layout(op.result).sizes
            element, name = size_in_bytes(element_type(op.result)), view_name(op.result)
            extra = -row.offset % (chip().alignment // element)
            growth = int(product(outer).interval[0]) * extra * element
            is_direct = all(flow.layout(a.view).base is op.result for a in by_root[op.result])
            if not (is_direct and may_be_strided(op.result)):
                self.remark(
                    diagnostics, op, f"{name} stays dense, as a call, a reshape or a future needs"
                )
            elif growth > room[storage_of(op)]:
                self.remark(diagnostics, op, f"{name} stays dense, as the scratchpad has no room")
            else:
                room[storage_of(op)] -= growth
                pitch = (row.offset + extra) * element
                self.remark(diagnostics, op, f"the rows of {name} are {pitch} bytes apart")
                rearrange(op, list(range(len(sizes))), [*outer, row + extra], builder)


def _has_misaligned_rows(op: ops.AllocOp) -> bool:
    if len(op.sizes) < 2 or storage_of(op) not in SCRATCHPADS:
        return False
    row, outer = ops.constant_of(op.sizes[-1]), map(ops.constant_of, op.sizes[:-1])
    is_misaligned = (row or 0) * size_in_bytes(element_type(op.result)) % chip().alignment != 0
    return is_misaligned and any(size != 1 for size in outer)


def _needs_rows(flow: Flow, access: Access) -> bool:
    """Whether `access` is a DMA that goes row by row, and whose other side may be aligned."""
    op = access.op
    if not isinstance(op, ops.DmaOp):
        return False
    own, other = flow.layout(access.view), flow.layout(op.operands[not access.writes])
    is_one_run = op.is_plain and flow.proves(
        op, other.is_contiguous & own.is_contiguous & other.fits
    )
    unit = chip().alignment // size_in_bytes(element_type(access.view))
    steps: list[Poly] = [
        s for n, s in zip(other.sizes, other.strides, strict=True) if n != 1 and s != 1
    ]
    return not (is_one_run and own.start == 0) and not any(
        (step.constant or 0) % unit for step in steps
    )
