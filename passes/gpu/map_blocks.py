from math import prod

from choreo_dialect import ops
from choreo_dialect.attributes import word
from choreo_dialect.builder import UNIT, Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import find, move_to_end, walk

from ..analysis.cost import guess
from ..analysis.effects import accesses
from ..base import FunctionPass
from ..map_levels import map_levels
from .teams import level_at, level_of, new_region, regions_at

_TEAM_TILE = 64
"""From this many elements on, a team moves a tile faster than a thread."""
_FEW_INSTANCES = 256


class GpuMapBlocks(FunctionPass):
    """Make each outermost region a block region, to become a kernel.

    A thread that shares nothing with its siblings and moves large tiles becomes a whole block, or
    inside a block a warp, so that its copies are coalesced and its loops can be spread.
    """

    name = "choreo-gpu-map-blocks"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        map_levels(function, diagnostics)
        if _MAPPED in function.attributes:
            return
        function.attributes[_MAPPED] = UNIT
        builder, meaning = Builder(function), Symbolic()
        for region in regions_at(function, "host", "block"):
            is_outermost = level_at(region) == "host"
            if level_of(region) == "thread" and _deserves_team(region, meaning):
                region.level = word("block" if is_outermost else "group")
                team = "block" if is_outermost else "warp"
                self.remark(diagnostics, region, f"each of its threads is run by a whole {team}")
            if is_outermost and level_of(region) != "block":
                block = new_region(builder.before(region), "block", [builder.index(1)])
                move_to_end(region, block.block)


_MAPPED = "gpu.blocks_mapped"


def _deserves_team(region: ops.ParallelOp, meaning: Symbolic) -> bool:
    inside = walk(region)
    if any("per" in op.properties for op in inside):
        return False
    transfers = (op for op in inside if isinstance(op, ops.DmaOp | ops.FillOp))
    tiles = [access.view for op in transfers for access in accesses(op)]
    tiles += [op.result for op in inside if isinstance(op, ops.AllocOp)]
    if any(guess(meaning.layout(tile).count) >= _TEAM_TILE for tile in tiles):
        return True
    instances = prod(count.interval[1] for count in meaning.polys(region.counts))
    trips = (guess(meaning.poly(loop.high)) for loop in find(region, ops.ForOp))
    is_alone = level_at(region) == "host" and instances <= _FEW_INSTANCES
    return is_alone and any(count >= _TEAM_TILE for count in trips)
