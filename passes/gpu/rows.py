"""Whether a thread's loops run along rows, which a team would read with far fewer transactions."""

from typing import NamedTuple

from xdsl.ir import Block, Operation

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.effects import Access
from choreo_dialect.levels import WARP
from choreo_dialect.traversal import blocks

from ..analysis.cost import guess
from ..analysis.flow import Flow
from ..context import tuning
from .coalescing import frequency, shared_accesses, spacing
from .loop_nests import TeamNest, counter_of, is_ordered_sum, iterations, team_nest
from .plain import is_global


class Rows(NamedTuple):
    """The nests that a team would share, and the iterations of the longest."""

    nests: list[TeamNest]
    length: Poly


def rows_of(flow: Flow, region: ops.ParallelOp, fast_math: bool) -> Rows | None:
    """None if the region is better off with a thread for each instance."""
    lanes = flow.loops[region].counters[-1]
    accesses = [a for a in shared_accesses(flow, region) if is_global(flow, a.view, region)]
    weights = [frequency(flow, access, region) for access in accesses]
    alone = sum(w * spacing(flow, a, lanes) for a, w in zip(accesses, weights, strict=True))
    if alone <= 2 * sum(weights):
        return None
    nests = [
        nest
        for nest in _nests_in(flow, region.block, fast_math)
        if guess(iterations(flow, nest.loops)) >= tuning().shortest_row
    ]

    def in_team(access: Access) -> float:
        loops = (loop for nest in nests for loop in nest.loops)
        around = [loop for loop in loops if flow.structure.contains(loop, access.op)]
        found = (spacing(flow, access, counter_of(flow, loop)) for loop in around)
        return min(found, default=WARP)  # In team code, all lanes but one are wasted.

    together = sum(w * in_team(a) for a, w in zip(accesses, weights, strict=True))
    if not nests or 2 * together > alone:
        return None
    return Rows(nests, max((iterations(flow, nest.loops) for nest in nests), key=guess))


def _nests_in(flow: Flow, block: Block, fast_math: bool) -> list[TeamNest]:
    def nests(op: Operation) -> list[TeamNest]:
        if isinstance(op, ops.ForOp):
            nest = team_nest(flow, op, lambda r: not fast_math and is_ordered_sum(r, op))
            if isinstance(nest, TeamNest):
                return [nest]
        return [nest for inner in blocks(op) for nest in _nests_in(flow, inner, fast_math)]

    return [nest for op in block.ops for nest in nests(op)]
