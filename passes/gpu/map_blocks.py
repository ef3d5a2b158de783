from math import prod

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import accesses
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import shared_per
from choreo_dialect.ops.parallel import hand_over_launch, level_at
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import find, move_to_end, walk

from ..analysis.cost import guess
from ..analysis.roles import calls_seeing_threads
from ..base import FunctionPass
from ..context import tuning
from .real_threads import merge_groups_of_callees
from .teams import is_transfer, new_region, regions_at


class GpuMapBlocks(FunctionPass):
    """Make each outermost region a block region, to become a kernel.

    A thread that shares nothing with its siblings and moves large tiles becomes a whole block, or a
    warp if it is inside a block, so that its copies coalesce and its loops can be spread. A thread
    whose callees see the hardware's threads is left as it is.
    """

    name = "choreo-gpu-map-blocks"
    needs = ("map-levels",)
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        builder, meaning = Builder(function), Symbolic()
        merge_groups_of_callees(function, builder)
        for region in regions_at(function, None, Level.BLOCK):
            is_outermost = level_at(region) is None
            if region.at_level is Level.THREAD and _deserves_team(region, meaning):
                region.level = (Level.BLOCK if is_outermost else Level.GROUP).word
                team = "block" if is_outermost else "warp"
                self.remark(diagnostics, region, f"each of its threads is run by a whole {team}")
            if is_outermost and region.at_level is not Level.BLOCK:
                block = new_region(builder.before(region), Level.BLOCK, [builder.index(1)])
                move_to_end(region, block.block)
                hand_over_launch(region, block)


def _deserves_team(region: ops.ParallelOp, meaning: Symbolic) -> bool:
    inside = walk(region)
    cooperates = any(shared_per(op) or isinstance(op, ops.SignalOp) for op in inside)
    if cooperates or calls_seeing_threads(region):
        return False
    transfers = (op for op in inside if is_transfer(op))
    tiles = [access.view for op in transfers for access in accesses(op)]
    tiles += [op.result for op in inside if isinstance(op, ops.AllocOp)]
    if any(guess(meaning.layout(tile).count) >= tuning().team_tile for tile in tiles):
        return True
    instances = prod(count.interval[1] for count in meaning.polys(region.counts))
    trips = (guess(meaning.poly(loop.high)) for loop in find(region, ops.ForOp))
    is_alone = level_at(region) is None and instances <= tuning().few_blocks
    return is_alone and any(count >= tuning().team_tile for count in trips)
