from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Access
from choreo_dialect.traversal import ancestor_in, find, users

from ..analysis.accesses import accesses_by_root, buffer_name
from ..analysis.cache import flow_of
from ..analysis.coverage import writes_each_once
from ..analysis.flow import Flow
from ..analysis.streaming import streams
from ..base import FunctionPass


class SeparateUpdates(FunctionPass):
    """Give a tile that is updated in place a second buffer, so that more copies can be elided.

    If the first statement after the load replaces every element, it reads from the second buffer.
    If the last before a store to a large output does, it writes to the second buffer.
    """

    name = "choreo-separate-updates"
    reaches = ops.Stage.OPTIMIZED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for side in (1, 0):
            copies = [op for op in find(function, ops.DmaOp) if _is_updated(op, op.operands[side])]
            if not copies:
                continue
            flow, builder = flow_of(function), Builder(function)
            accesses = accesses_by_root(flow.structure.program, flow.aliases)
            for op, moved in [(op, _accesses_to_move(flow, accesses, op, side)) for op in copies]:
                if moved:
                    alloc = op.operands[side].owner
                    assert isinstance(alloc, ops.AllocOp)
                    self.remark(
                        diagnostics, op, f"`{buffer_name(alloc.result)}` is now two buffers"
                    )
                    second = builder.before(alloc).insert(alloc.clone()).result
                    op.operands[side] = second
                    for access in moved:
                        access.op.operands[0] = second


def _is_updated(op: ops.DmaOp, tile: SSAValue) -> bool:
    alloc = tile.owner
    if not isinstance(alloc, ops.AllocOp) or alloc.owned or alloc.per or not op.is_plain:
        return False
    kinds = {type(user) for user in users(tile)}
    return ops.LoadOp in kinds and ops.StoreOp in kinds and ops.SelectOp not in kinds


def _accesses_to_move(
    flow: Flow, by_root: dict[SSAValue, list[Access]], copy: ops.DmaOp, is_load: int
) -> list[Access]:
    """The loads that see what the copy brings in, or the store that makes what it takes out."""
    structure, block, tile = flow.structure, copy.parent, copy.operands[is_load]
    accesses = by_root[tile]
    if any(flow.layout(access.view).base is not tile for access in accesses):
        return []  # the data of a future would be the buffer with the old values
    end, neighbour = accesses[:2] if is_load else accesses[:-3:-1]
    assert block is not None
    statement = ancestor_in(block, neighbour.op)
    if end.op is not copy or statement is None or not statement.regions:
        return []
    span = structure.between(*((copy, statement) if is_load else (statement, copy)))
    *reads, write = (a for a in accesses if structure.contains(statement, a.op))
    if (
        any(isinstance(op, ops.ExitOp) for op in span)
        or write.indices is None
        or not writes_each_once(flow, statement, write, tile)
    ):
        return []
    for read in reads:
        if not isinstance(read.op, ops.LoadOp) or read.view is not tile:
            return []
        if flow.polys(read.op.indices) != flow.polys(write.indices):
            return []
    if is_load:
        return reads
    # A tile declared further out would have to keep the new values for the next iteration.
    is_fresh = tile.owner.parent is block
    return [write] if reads and is_fresh and streams(flow, by_root, copy) else []
