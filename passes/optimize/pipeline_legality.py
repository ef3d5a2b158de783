"""Which loads of a loop may be issued some iterations early."""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE, all_of, ge, le
from choreo_dialect.algebra.poly import ZERO
from choreo_dialect.algebra.prover import impossible
from choreo_dialect.effects import Access, accesses
from choreo_dialect.levels import Level
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import ancestors, enclosing, is_defined_in, users
from choreo_dialect.types import spanned

from ..analysis.accesses import accesses_by_root, buffer_name, is_parameter
from ..analysis.flow import Flow
from ..analysis.footprints import footprints
from ..analysis.future_pools import futures_of
from ..analysis.liveness import Lifetime
from ..analysis.scratchpad import Buffer, scratch_buffers, storage_of

_LARGEST_BODY = 2000
_STORAGES = ("global", "shared", "local")


class Declined(Exception):
    """Its text says why."""


class Load(NamedTuple):
    """A DMA that overwrites the whole of `tile` in every iteration."""

    dma: ops.DmaOp
    tile: ops.AllocOp
    apart: list[tuple[SSAValue, SSAValue]]
    """The pairs of arguments that must not overlap."""


def is_load(op: ops.DmaOp) -> bool:
    """Whether it moves data towards the threads: from global to shared or local, or on to local."""
    source, destination = (_STORAGES.index(spanned(side).storage) for side in op.operands[:2])
    return source < destination and not op.tma


def inputs_of(dma: ops.DmaOp) -> list[SSAValue]:
    return [dma.source, *dma.pad_operands]


def computation_of(values: Sequence[SSAValue], loop: Operation) -> list[Operation]:
    """The ops of `loop` that `values` come from, each after those that it needs."""
    found: dict[Operation, None] = {}

    def visit(value: SSAValue) -> None:
        op = value.owner
        if isinstance(op, Operation) and op not in found and is_defined_in(value, loop):
            for operand in op.operands:
                visit(operand)
            found[op] = None

    for value in values:
        visit(value)
    return list(found)


def informs_proofs(check: ops.CheckOp, later: Operation) -> bool:
    """An assertion is known to hold after any statement around it; other checks, after a scope."""
    parent = next(op for op in ancestors(check) if not isinstance(op, ops.ScopeOp))
    return check.code.data == "assertion" or parent in ancestors(later)


class Scratchpads:
    """The buffers of a function, as pipelining makes them grow. A capacity of 0 is no limit."""

    def __init__(self, flow: Flow, capacities: dict[str, int]) -> None:
        self.flow, self.capacities = flow, capacities
        self.buffers = {s: scratch_buffers(flow, s) for s, limit in capacities.items() if limit}

    def multiply(self, tile: ops.AllocOp, loop: ops.ForOp, stages: int) -> None:
        storage, structure = storage_of(tile), self.flow.structure
        if storage not in self.buffers:
            return
        old = next(buffer for buffer in self.buffers[storage] if buffer.op is tile)
        first = min(old.lifetime.first, structure.position[loop])
        last = max(old.lifetime.last, structure.end[loop] - 1)
        ring = Buffer(tile, old.bytes * stages, Lifetime(first, last))
        buffers = [ring if buffer is old else buffer for buffer in self.buffers[storage]]
        beside = [buffer for buffer in buffers if buffer.lifetime.overlaps(ring.lifetime)]
        capacity = self.capacities[storage]
        for moment in sorted({max(first, buffer.lifetime.first) for buffer in beside}):
            live = (b.bytes for b in beside if b.lifetime.overlaps(Lifetime(moment, moment)))
            total = sum(live, ZERO)
            if not self.flow.proves(loop, le(total, capacity)):
                raise Declined(
                    f"there is no room in the scratchpad: {total} bytes of {storage} memory would"
                    f" be live, and --{storage}-bytes is {capacity}"
                )
        self.buffers[storage] = buffers


class Legality:
    """For one loop, which has `length` ops once its inner loops are done. Raises Declined."""

    def __init__(self, flow: Flow, loop: Operation, stages: int, length: int) -> None:
        self.flow, self.structure, self.stages = flow, flow.structure, stages
        if not isinstance(loop, ops.ForOp):
            raise Declined("a `while` loop does not say which iterations will run")
        self.loop, self.body = loop, self.structure.inside(loop)
        (self.counter,) = flow.loops[loop].counters
        if self.structure.leaves_early(loop):
            raise Declined("the loop has an exit, so a later iteration may never run")
        if flow.proves(loop, le(self.counter.trips, 1)):
            raise Declined("the loop runs at most once")
        if length > _LARGEST_BODY:
            raise Declined("the loop is too long to repeat in an epilogue")
        if any(isinstance(op, ops.CheckOp) and op.is_warning for op in self.body):
            raise Declined("an epilogue would repeat the loop's run-time warning")
        self.accesses = accesses_by_root(self.body, flow.aliases)

        regions = (op for op in ancestors(loop) if isinstance(op, ops.ParallelOp))
        inner = [region for region in regions if region.at_level > Level.BLOCK]
        barriers = [op for op in self.body if isinstance(op, ops.BarrierOp)] if inner else []
        self.team: Operation = inner[-1] if barriers else loop
        """Around all that the loop's barriers may order with its loads."""
        widest = min((Level.named(op.per) for op in barriers), default=None)
        usable = (op for op in barriers if op.shared_per is widest and self._always_runs(op))
        self.barrier = next(usable, None)
        """One that may be repeated before the prologue, and there orders as much as any."""

    def load(self, dma: ops.DmaOp) -> Load:
        if not self._always_runs(dma):
            raise Declined("it does not run in every iteration")
        self._require_own_future(dma)
        self._require_known_address(dma)
        tile = self._tile(dma)
        return Load(dma, tile, self._require_unchanged_source(dma))

    def _always_runs(self, op: Operation) -> bool:
        point = self.flow.points[op]
        guards = point.guards_since(self.flow.points[self.loop])
        return point.loops[-1].op is self.loop and guards is TRUE

    def _is_earlier(self, op: Operation, dma: ops.DmaOp) -> bool:
        return self.structure.position[op] < self.structure.position[dma]

    def _outlives_iteration(self, future: SSAValue) -> bool:
        return not self.structure.contains(self.loop, self.flow.aliases.pools[future].home)

    def _require_own_future(self, dma: ops.DmaOp) -> None:
        others = [op for op in users(dma.future) if op is not dma] if dma.future else []
        is_plain = len(others) == bool(dma.asynchronous) and all(
            isinstance(op, ops.WaitOp) and self._always_runs(op) for op in others
        )
        if dma.after or (dma.future and (self._outlives_iteration(dma.future) or not is_plain)):
            raise Declined("the program orders it by hand, with `after`, `swap` or its own waits")

    def _require_known_address(self, dma: ops.DmaOp) -> None:
        for op in computation_of(inputs_of(dma), self.loop):
            if isinstance(op, ops.AllocOp | ops.FutureDataOp):
                raise Declined("its source is made inside the loop")
            if not isinstance(op, ops.PureOp):
                raise Declined(f"its address depends on data, from line {location_of(op).line}")
        for op in (op for op in self.body if isinstance(op, ops.CheckOp)):
            if self._is_earlier(op, dma) and informs_proofs(op, dma):
                line = location_of(op).line
                raise Declined(f"its address may rely on the run-time check on line {line}")

    def _tile(self, dma: ops.DmaOp) -> ops.AllocOp:
        tile, loop = dma.destination.owner, self.loop
        if not isinstance(tile, ops.AllocOp) or tile.owned:
            raise Declined("its destination is not a whole buffer")
        name, is_inside = f"`{buffer_name(tile.result)}`", self.structure.contains(loop, tile)
        if is_inside and not (
            all(isinstance(op, ops.PureOp) for op in computation_of(tile.sizes, loop))
            and not self.flow.varies(self.flow.polys(tile.sizes), loop)
        ):
            raise Declined(f"the shape of {name} may change from one iteration to the next")
        regions = {enclosing(op, ops.ParallelOp) for op in (tile, dma)}
        if (tile.per or len(regions) > 1) and not isinstance(dma.parent_op(), ops.OnceOp):
            raise Declined(f"other threads see {name}, and the copy is not collective")
        outside = (op for op in users(tile.result) if not self.structure.contains(loop, op))
        if not all(isinstance(op, ops.FillOp | ops.SpanOp) for op in outside):
            raise Declined(f"{name} is also used outside the loop")
        for op in (access.op for access in self.accesses[tile.result]):
            held = isinstance(op, ops.DmaOp) and op.future and self._outlives_iteration(op.future)
            if held or self._is_earlier(op, dma):
                line = location_of(op).line
                raise Declined(f"there is a dependence between iterations: line {line} uses {name}")
        return tile

    def _require_unchanged_source(self, dma: ops.DmaOp) -> list[tuple[SSAValue, SSAValue]]:
        """Returns the pairs of arguments through which it could change all the same."""
        apart: list[tuple[SSAValue, SSAValue]] = []
        for write in self._writes_passed():
            for written in self.flow.aliases.roots(write.view):
                for read in self.flow.aliases.roots(dma.source):
                    if read is not written and is_parameter(read) and is_parameter(written):
                        apart.append((read, written))
                    elif read is written and not self._misses(write, dma):
                        raise Declined(
                            f"there may be a dependence between iterations: line"
                            f" {location_of(write.op).line} writes `{buffer_name(read)}`"
                        )
        return apart

    def _writes_passed(self) -> list[Access]:
        """Those that may be complete at a load, but not yet where it would be issued."""
        pools = self.flow.aliases.pools
        scope = self.loop if self.barrier else self.team
        writers = list(self.structure.inside(scope))
        futures = [future for op in self.body for future in futures_of(op)]
        for pool in (seen := list(dict.fromkeys(pools[future] for future in futures))):
            for copy in pool.copies:  # a wait in the loop completes a copy, and all that it follows
                writers.append(copy)
                seen += {pools[f] for f in futures_of(copy)}.difference(seen)
        return [a for op in dict.fromkeys(writers) for a in accesses(op) if a.writes]

    def _misses(self, write: Access, dma: ops.DmaOp) -> bool:
        """Whether a write touches nothing that has been loaded early when it happens."""
        flow, op = self.flow, write.op
        lingers = any(map(self._outlives_iteration, futures_of(op)))
        if lingers or not write.is_certain or not self.structure.contains(self.loop, op):
            return False
        now, _, _, step = self.counter
        for read in footprints(flow, accesses(dma)[0]):
            for written in (f for f in footprints(flow, write) if f.root is read.root):
                path = all_of(flow.facts(flow.points[dma], read.symbols))
                symbols = read.symbols | path.symbols | {now}
                twins = flow.twins(s for s in symbols if self.structure.is_inside(s, self.team))
                distance = twins[now] - now.poly
                early = ge(distance, 0 if self._is_earlier(op, dma) else step)
                if self.team is self.loop:
                    early &= le(distance, (self.stages - 1) * step)
                facts = [path.substitute(twins), *flow.facts(flow.points[op], written.symbols)]
                if not impossible([written.meets(read.substitute(twins)), early, *facts]):
                    return False
        return True
