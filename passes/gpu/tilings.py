"""When a thread region gains from moving its data through shared memory, and in which tiles."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import Block, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, Formula, all_of, ge, lt
from choreo_dialect.algebra.poly import ZERO, Poly, product
from choreo_dialect.levels import WARP
from choreo_dialect.traversal import find, is_defined_in
from choreo_dialect.types import BOOL, element_type, size_in_bytes

from ..analysis.accesses import accesses_of
from ..analysis.alias import touching
from ..analysis.flow import Flow
from ..analysis.paths import Counter
from ..analysis.strides import Element, is_variable
from ..context import tuning
from .coalescing import stride_of
from .loop_nests import counter_of
from .plain import by_address, is_buffer, is_known_before
from .rows import rows_of

_MOST_STAGED_BYTES = 32 << 10


class Staged(NamedTuple):
    """The accesses to one address in a region or in one of its loops, which a tile will serve.

    `strides` has the tile's dimensions: the counters that move the address, and how far.
    """

    base: SSAValue
    address: Poly
    accesses: list[Element]
    loop: ops.ForOp | None
    strides: dict[Counter, Poly]


class Tiling(NamedTuple):
    """Some of the `axes` are cut into `sizes`, and the `loops` into strips of `depth`.

    With `may_overrun`, the instances past a ragged edge can run the loops too, to no effect.
    """

    axes: Sequence[Counter]
    sizes: dict[Counter, int]
    staged: list[Staged]
    pays: Formula
    reason: str
    loops: dict[ops.ForOp, Counter] = {}
    depth: int = 1
    may_overrun: bool = False


def tiling_for(flow: Flow, region: ops.ParallelOp, fast_math: bool) -> Tiling | None:
    planner = _Planner(flow, region)
    tilings = planner.with_loops(fast_math) if find(region, ops.ForOp) else planner.transposes()
    return next((tiling for tiling in tilings if tiling.pays is not FALSE), None)


def _tile(counter: Counter, most: int) -> int:
    """No larger than a short axis needs."""
    return int(min(most, -(-max(counter.trips.interval[1], 1) // 8) * 8))


def _are_long(*counters: Counter) -> Formula:
    return all_of(ge(counter.trips, tuning().shortest_tiled_axis) for counter in counters)


def _is_scattered(stride: Poly) -> bool:
    return stride.constant is None or stride.constant > 2


class _Planner:
    def __init__(self, flow: Flow, region: ops.ParallelOp) -> None:
        self.flow, self.region = flow, region
        self.axes = flow.loops[region].counters
        self.lanes = self.axes[-1]
        self.loops = {
            op: counter
            for op in region.block.ops
            if isinstance(op, ops.ForOp) and op.step == 1
            if is_known_before(flow, region, (counter := counter_of(flow, op)).low, counter.trips)
        }

    def transposes(self) -> Iterator[Tiling]:
        for rows in self.axes[:-1]:
            staged = [
                each
                for each in self._stageable(None, [rows, self.lanes])
                if _is_scattered(each.strides.get(self.lanes, ZERO))
            ]
            if staged and (side := self._side(staged)):
                sizes = {axis: _tile(axis, side) for axis in (rows, self.lanes)}
                yield Tiling(self.axes, sizes, staged, _are_long(*sizes), "to transpose it")

    def _side(self, staged: list[Staged]) -> int:
        sides = (tuning().staged_tile >> halvings for halvings in range(3))
        return next((n for n in sides if n * n * _bytes(staged) <= _MOST_STAGED_BYTES), 0)

    def with_loops(self, fast_math: bool) -> Iterator[Tiling]:
        yield from self._products()
        staged = [each for loop in self.loops for each in self._stageable(loop, [self.lanes])]
        staged = [each for each in staged if each.loop and self.loops[each.loop] in each.strides]
        if not staged or self._suits_teams(fast_math):
            return
        loops = {each.loop: self.loops[each.loop] for each in staged if each.loop}
        longest = max(loops.values(), key=lambda counter: counter.trips.interval[1])
        width = WARP * (4 if longest.trips.interval[1] <= tuning().staged_tile else 1)
        most = _MOST_STAGED_BYTES // (
            width * _bytes([s for s in staged if self.lanes in s.strides])
        )
        depth = _tile(longest, min(4 * tuning().staged_tile, most // 8 * 8))
        if any(_is_scattered(each.strides.get(self.lanes, ZERO)) for each in staged):
            pays, reason = _are_long(self.lanes, longest), "so that its rows are read in order"
        else:
            is_few = lt(product(axis.trips for axis in self.axes), tuning().enough_threads)
            pays = is_few & _are_long(self.lanes) & ge(longest.trips, 4 * tuning().staged_tile)
            reason = "as it has too few threads to keep memory busy"
        if depth and any(self.lanes in each.strides for each in staged):
            sizes = {self.lanes: _tile(self.lanes, width)}
            yield Tiling(self.axes, sizes, staged, pays, reason, loops, depth)

    def _suits_teams(self, fast_math: bool) -> bool:
        """A team adds an ordered sum in one thread, which only pays beside other work."""
        if not (rows := rows_of(self.flow, self.region, fast_math)):
            return False
        first, *others = rows.nests
        return bool(others or not first.ordered or find(first.top, ops.MathOp))

    def _products(self) -> Iterator[Tiling]:
        side = tuning().staged_tile
        for rows in reversed(self.axes[:-1]):
            for loop, counter in self.loops.items():
                staged = self._stageable(loop, [rows, self.lanes])
                shapes = {tuple(each.strides) for each in staged}
                operands = {(counter, rows), (counter, self.lanes)}
                most = _MOST_STAGED_BYTES // (side * _bytes(staged)) // 8 * 8
                is_product = operands <= shapes <= {*operands, (counter,)}
                if is_product and most and self._may_overrun(loop, staged):
                    sizes = {axis: _tile(axis, side) for axis in (rows, self.lanes)}
                    pays, reason = _are_long(counter, *sizes), "where its threads share them"
                    loops, depth = {loop: counter}, _tile(counter, min(side // 2, most))
                    yield Tiling(self.axes, sizes, staged, pays, reason, loops, depth, True)

    def _may_overrun(self, loop: ops.ForOp, staged: list[Staged]) -> bool:
        if any(element_type(each.accesses[0].view) == BOOL for each in staged):
            return False  # C++ may not read the rest of a tile, where a byte is neither 0 nor 1.
        loads = {op for each in staged for op in each.accesses if isinstance(op, ops.LoadOp)}
        for op in self.flow.structure.inside(loop):
            if isinstance(op, Element):
                is_own = is_variable(op) and (op.results or is_defined_in(op.view, self.region))
                if not (is_own or op in loads):
                    return False
            elif isinstance(op, ops.ForOp) or (
                isinstance(op, ops.PureOp) and not op.is_speculatable
            ):
                return False
        return True

    def _may_always_run(self, accesses: Sequence[Element], body: Block) -> bool:
        """Whether one of them does, or is a load that would be in bounds without its condition."""
        flow, first = self.flow, accesses[0]
        if any(op.parent is body for op in accesses):
            return True
        exists = all_of(obligation.condition for obligation in first.obligations(flow))
        is_direct = isinstance(first, ops.LoadOp) and is_buffer(first.view)
        return is_direct and body.first_op is not None and flow.proves(body.first_op, exists)

    def _stageable(self, loop: ops.ForOp | None, axes: Sequence[Counter]) -> list[Staged]:
        """The accesses that every instance makes in each iteration, or without a loop once."""
        flow, scope = self.flow, loop or self.region
        counters = [self.loops[loop], *axes] if loop else axes
        found: list[Staged] = []
        for (base, place), accesses in by_address(flow, scope).items():
            stores = [op for op in accesses if isinstance(op, ops.StoreOp)]
            moves = {c: stride_of(flow, accesses[0].accesses()[0], c) for c in counters}
            strides = {
                c: stride for c, stride in moves.items() if stride is not None and stride != 0
            }
            everything = accesses_of(flow.structure.inside(scope))
            others = (a for a in everything if a.op not in accesses and (stores or a.writes))
            if (
                is_buffer(base)
                and any(stride == 1 for stride in strides.values())
                and all(stride is not None and stride.interval[0] >= 0 for stride in moves.values())
                and is_known_before(flow, self.region, place, given=[*self.axes, *counters])
                and is_known_before(flow, self.region, *strides.values())
                and self._may_always_run(stores or accesses, scope.block)
                and not (stores and any(strides.get(c, ZERO).interval[0] < 1 for c in counters))
                and not touching(flow, base, others, scope)
            ):
                found.append(Staged(base, place, accesses, loop, strides))
        return found


def _bytes(staged: Sequence[Staged]) -> int:
    """Of one element of each."""
    return max(sum(size_in_bytes(element_type(each.base)) for each in staged), 1)
