"""What a ring takes of a multiprocessor: shared memory for stages, and threads for a producer."""

from __future__ import annotations

from math import inf, prod
from typing import NamedTuple

from choreo_dialect import ops
from choreo_dialect.levels import MOST_THREADS, WARPGROUP
from choreo_dialect.ops.fragments import is_only_loaded, is_summed_into
from choreo_dialect.ops.products import computed_in, fragment_of, is_fragment
from choreo_dialect.traversal import find
from choreo_dialect.types import element_type, size_in_bytes, spanned

from ..context import current_target, tuning
from .pipeline_legality import Declined
from .ring_legality import Legality
from .ring_stages import shape_of

_FEWEST_STAGES = 2
_ALIGNMENT = 1024
"""That of a swizzled tile. Events and the scalars that threads share get as much."""


class Footprint(NamedTuple):
    """In bytes of shared memory."""

    stage: int
    rest: int

    def of(self, stages: int) -> int:
        return self.rest + stages * self.stage


def footprint(kernel: ops.ParallelOp, legality: Legality) -> Footprint:
    """Teams run side by side, so no buffer is counted on to share its place with another."""
    flow, groups = legality.flow, int(ops.constant_of(legality.nest.counts[0]) or 0)

    def size(op: ops.AllocOp) -> int:
        most = flow.layout(op.result).count.interval[1] * size_in_bytes(element_type(op.result))
        is_bounded = most <= tuning().largest_bounded_extent << 2  # Any other is global memory.
        return int(most * is_bounded) * (groups if legality.is_per_group(op) else 1)

    rings = {shape_of(each, legality): each.tiles for each in legality.passes}
    loaded = {load.dma for each in legality.passes for load in each.loads}
    staying = (op for op in legality.copies if op not in loaded)
    gone = {tile.result for each in legality.passes for tile in each.tiles}
    gone -= {root for op in staying for root in flow.aliases.roots(op.destination)}
    buffers = [
        size(op)
        for op in find(kernel, ops.AllocOp)
        if spanned(op.result).storage == "shared" and op.result not in gone
    ]
    buffers += [groups * _bytes(fragment) for fragment in _staged_operands(kernel)]
    stages = [size(tile) for tiles in rings.values() for tile in tiles]
    padding = _ALIGNMENT * (1 + sum(n % _ALIGNMENT > 0 for n in (*buffers, *stages)))
    return Footprint(sum(stages), sum(buffers) + padding)


def _staged_operands(kernel: ops.ParallelOp) -> set[ops.FragmentOp]:
    """Tensor cores take no computed operand from registers, but a 16-bit A."""
    return {
        fragment_of(view)
        for op in find(kernel, ops.MmaOp)
        for view in op.inputs
        if is_fragment(view) and not is_only_loaded(view)
        if view is not op.a or size_in_bytes(element_type(view)) != 2
    }


def _bytes(fragment: ops.FragmentOp) -> int:
    return prod(fragment.dims) * size_in_bytes(element_type(fragment.result))


def choose_stages(legality: Legality, used: Footprint, wanted: int, capacity: int) -> int:
    """The most that fit, up to `wanted`. If that is 0, they fit every device that runs the code."""
    target = current_target()
    limits = (capacity, target.shared_bytes if wanted else target.assured_shared_bytes)
    room = min(filter(None, limits), default=inf)
    if used.of(_FEWEST_STAGES) > room:
        raise Declined(
            f"{_FEWEST_STAGES} stages would take {used.of(_FEWEST_STAGES)} bytes of shared memory"
            f" with the other buffers, and a block can count on {room}"
        )
    counters = [legality.flow.loops[each.loop].counters[0] for each in legality.passes]
    trips = max(inf if counter.end is None else counter.trips.interval[1] for counter in counters)
    most = wanted or min(tuning().ring_stages, trips)
    return max(n for n in range(_FEWEST_STAGES, max(int(most), 2) + 1) if used.of(n) <= room)


def choose_producers(legality: Legality) -> int:
    """One group can start all tensor copies. Copies by threads get up to a warpgroup."""
    nest, target = legality.nest, current_target()
    busy = int(ops.constant_of(nest.counts[0]) or 0) * nest.width
    loads = (load.dma for each in legality.passes for load in each.loads)
    only_issues = target.has_copy_engine and all(op.tma for op in loads)
    threads = min(WARPGROUP, busy // 2, MOST_THREADS - busy)
    groups = 1 if only_issues else max(threads // nest.width, 1)
    if busy + groups * nest.width > MOST_THREADS:
        raise Declined(f"with a producer, the block would have more than {MOST_THREADS} threads")
    accumulators = filter(is_summed_into, find(nest, ops.FragmentOp))
    sums = sum(
        prod(op.dims) * size_in_bytes(computed_in(element_type(op.result))) for op in accumulators
    )
    needed = sums // (4 * nest.width) + tuning().other_registers
    if target.registers(busy, groups * nest.width) < needed <= target.registers(busy, 0):
        raise Declined("a producer would take registers that the accumulators need")
    return groups
