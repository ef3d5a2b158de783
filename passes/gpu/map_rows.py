from dataclasses import dataclass

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE, ge
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import find, walk

from ..analysis.cache import flow_of
from ..base import FunctionPass
from ..context import tuning
from .plain import free_regions, is_known_before, only_if
from .rows import rows_of
from .teams import is_transfer


@dataclass(frozen=True)
class GpuMapRows(FunctionPass):
    """Give a warp or a block to each thread whose loops run along contiguous rows.

    Short rows go to warps. Where only the arguments tell the length, a row gets a block of a size
    to match, and very short ones stay with their threads.
    """

    name = "choreo-gpu-map-rows"
    needs = ("map-levels",)
    reaches = ops.Stage.LOWERED
    fast_math: bool = False

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        regions = [
            op
            for op in free_regions(function)
            if level_at(op) is not Level.GROUP
            and find(op, ops.ForOp)
            and not any(map(is_transfer, walk(op)))
        ]
        if not regions:
            return
        flow, builder = flow_of(function), Builder(function)
        plans = [(op, rows) for op in regions if (rows := rows_of(flow, op, self.fast_math))]
        for region, (_, length) in plans:
            is_kernel, is_long = level_at(region) is None, TRUE
            if is_kernel and is_known_before(flow, region, length):
                is_long = ge(length, tuning().shortest_row)
            only_if(is_long, region, builder)
            is_block = is_kernel and length.interval[1] > tuning().longest_warp_row
            region.level = (Level.BLOCK if is_block else Level.GROUP).word
            team = "block" if is_block else "warp"
            self.remark(diagnostics, region, f"each row is run by a whole {team}")
