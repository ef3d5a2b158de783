"""What a ring takes of a multiprocessor: shared memory for stages, and threads for a producer."""

from __future__ import annotations

from math import inf, prod
from typing import NamedTuple

from choreo_dialect import ops
from choreo_dialect.algebra.poly import ONE
from choreo_dialect.levels import MOST_THREADS, WARPGROUP
from choreo_dialect.obligations import BOX_EXTENT
from choreo_dialect.ops.fragments import is_only_loaded, is_summed_into
from choreo_dialect.ops.products import computed_in, fragment_of, is_fragment
from choreo_dialect.tiling import ATOM_ROWS
from choreo_dialect.traversal import find, walk
from choreo_dialect.types import element_type, size_in_bytes, spanned

from ...targets.cuda import MOST_STATIC_BYTES
from ..analysis.structure import constant_bytes
from ..context import current_target, tuning
from .pipeline_legality import Declined
from .ring_legality import Legality
from .ring_stages import shape_of

_FEWEST_STAGES = 2
_ALIGNMENT = 1024
"""That of a swizzled tile. Events and the scalars that threads share get as much."""
_WIDEST_PADDING = ATOM_ROWS * BOX_EXTENT * 8
"""A tile is rounded up to 8 rows, which are at most a box of the widest elements."""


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
        """A buffer of run-time size goes to global memory if need be."""
        return (constant_bytes(op, flow) or 0) * (groups if legality.is_per_group(op) else 1)

    def padding(op: ops.AllocOp) -> int:
        *outer, columns = (n.constant or 1 for n in (ONE, *flow.layout(op.result).sizes))
        rows = ATOM_ROWS * (prod(outer) % ATOM_ROWS > 0)
        added = rows * columns * size_in_bytes(element_type(op.result))
        return min(added, _WIDEST_PADDING) + _ALIGNMENT * (size(op) % _ALIGNMENT > 0)

    def is_replaced(op: ops.AllocOp) -> bool:
        passes = [each for each in legality.passes if op in each.tiles]
        inside = {o for each in passes for top in each.statements for o in walk(top)}
        users = (access.op for access in legality.accesses.get(op.result, ()))
        return bool(passes) and all(o in inside or isinstance(o, ops.FillOp) for o in users)

    rings = {shape_of(each, legality): each.tiles for each in legality.passes}
    tiles = [tile for each in rings.values() for tile in each]
    shared = (op for op in find(kernel, ops.AllocOp) if spanned(op.result).storage == "shared")
    others = [op for op in shared if not is_replaced(op)]
    rest = _ALIGNMENT + sum(map(size, others)) + sum(map(padding, (*tiles, *others)))
    rest += sum(groups * _bytes(fragment) + _ALIGNMENT for fragment in _staged_operands(kernel))
    rest += MOST_STATIC_BYTES * any(call.sees for call in find(kernel, ops.CallOp))
    return Footprint(sum(map(size, tiles)), rest)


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


def choose_stages(
    legality: Legality, used: Footprint, wanted: int, capacity: int, blocks: int
) -> int:
    """The most that fit, up to `wanted`.

    If that is 0, they fit every device that runs the code, and if possible that many `blocks`.
    """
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
    if not wanted and target.shared_bytes and blocks * used.of(_FEWEST_STAGES) <= room:
        room /= blocks
    counts = range(_FEWEST_STAGES, int(max(most, _FEWEST_STAGES)) + 1)
    return max(n for n in counts if used.of(n) <= room)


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
