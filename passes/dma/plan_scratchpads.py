from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number, word
from choreo_dialect.builder import Builder, view_type
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.effects import accesses
from choreo_dialect.ops.engine import SCRATCHPADS, ReuseOp, ScratchpadOp
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import find, replace
from choreo_dialect.types import element_type, scalar, size_in_bytes

from ..analysis.accesses import buffer_name
from ..analysis.coverage import writes_each_once
from ..analysis.flow import Flow
from ..analysis.liveness import Lifetime, lifetimes
from ..analysis.pointers import Pointers
from ..base import FunctionPass
from ..legalize.packing import extent_of, pack
from .instances import evict
from .reserves import allocate_reserves
from .transfers import chip

_UNUSED = Lifetime(0, -1)
_SMALL_SHARE = 8
"""A dynamic buffer is planned at its largest size if that is at most capacity / this."""


@dataclass(frozen=True)
class DmaPlanScratchpads(FunctionPass):
    """Give each buffer an offset in its scratchpad, reusing memory across disjoint live ranges.

    Buffers of run-time size come after the others, and are checked where they are declared. If
    every thread of a region keeps a buffer across a barrier and they do not all fit, the buffers of
    waiting threads are spilled to global memory.
    """

    name = "choreo-dma-plan-scratchpads"
    needs = ("dma-assign-scratchpads", "split-barriers")
    reaches = ops.Stage.LOWERED
    runs_once = True
    keep: str = "all"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for op in allocate_reserves(function):
            self.remark(
                diagnostics, op, "its size varies, so it gets a fixed share of the scratchpad"
            )
        for op in find(function, ops.AllocOp):
            if op.per_instance and len(op.sizes) == 1 and scalar(element_type(op.result)):
                op.place = word("local")
        for storage in SCRATCHPADS:
            while _buffers_on(function, storage):
                plan = _Plan(function, storage)
                if evicted := next(filter(evict, plan.rather_elsewhere()), None):
                    name = f"`{buffer_name(evicted.result)}`"
                    self.remark(
                        diagnostics, evicted, f"the threads keep their {name} in global memory"
                    )
                elif plan.extent > plan.capacity:
                    return plan.refuse(diagnostics)
                else:
                    for op, where in plan.apply(checks=self.keep != "none"):
                        self.remark(diagnostics, op, where)
        _keep_off_the_stack(function)


def _buffers_on(function: ops.FuncOp, storage: str) -> list[ops.AllocOp]:
    return [op for op in find(function, ops.AllocOp) if op.place == word(storage)]


def _keep_off_the_stack(function: ops.FuncOp) -> None:
    """Keep DMA operands off the core's stack, which an engine can seldom access."""
    pointers = Pointers(function)
    sides = (access.view for op in find(function, ops.DmaOp) for access in accesses(op))
    for root in (root for side in sides for root in pointers.roots(side)):
        if isinstance(op := root.owner, ops.AllocOp) and not op.place:
            op.place = word("scratch")


class _Plan:
    def __init__(self, function: ops.FuncOp, storage: str) -> None:
        self.function, self.storage = function, storage
        self.capacity = chip().local_bytes if storage == "local" else chip().shared_bytes
        self.flow = flow = Flow(function)
        self.buffers = _buffers_on(function, storage)
        live = lifetimes(flow.structure, partial(writes_each_once, flow), Pointers(function))
        self.live = {op: live.get(op, _UNUSED) for op in self.buffers}
        self.fixed = {op: (n, self.live[op]) for op in self.buffers if (n := self._most_bytes(op))}
        self.offsets = pack(self.fixed, self._alignment_of, self.capacity)
        self.extent = extent_of(self.fixed, self.offsets)

    @staticmethod
    def _alignment_of(op: ops.AllocOp) -> int:
        return max(chip().alignment, _element_bytes(op))

    def _most_bytes(self, op: ops.AllocOp) -> int | None:
        size = self.flow.layout(op.result).count * _element_bytes(op)
        is_small = size.constant is not None or size.interval[1] <= self.capacity // _SMALL_SHARE
        return max(int(size.interval[1]), 1) if is_small else None

    def rather_elsewhere(self) -> Iterable[ops.AllocOp]:
        """The candidates for spilling: per-instance arrays of unknown size, then the largest."""
        arrays = [op for op in self.buffers if op.per_instance]
        yield from (op for op in arrays if op not in self.fixed)
        if self.extent > self.capacity:
            yield from sorted(
                (op for op in arrays if op in self.fixed), key=self.fixed.__getitem__, reverse=True
            )

    def _range(self, op: ops.AllocOp) -> str:
        first = self.offsets[op]
        return f"`{buffer_name(op.result)}` has bytes {first} to {first + self.fixed[op][0]}"

    def refuse(self, diagnostics: Diagnostics) -> None:
        in_order = sorted(self.fixed, key=self.offsets.__getitem__)
        notes = [Note(location_of(op), self._range(op)) for op in in_order]
        message = (
            f"the best layout that was found takes {self.extent} bytes of the {self.storage} "
            f"scratchpad, which has {self.capacity}"
        )
        diagnostics.error(location_of(in_order[-1]), "scratchpad-overflow", message, notes)

    def apply(self, *, checks: bool) -> Iterable[tuple[ops.AllocOp, str]]:
        """Replaces the buffers, and says where each has gone."""
        builder, program = Builder(self.function).at_entry(), self.flow.structure.program
        scratchpad = builder.insert(ScratchpadOp(self.storage, self.capacity)).result
        scratchpad.name_hint = self.storage
        if len({element_type(op.result) for op in self.buffers}) > 1:
            for first in {span.first for span in self.live.values() if span != _UNUSED}:
                builder.before(program[first]).add(ReuseOp)
        ends: dict[ops.AllocOp, SSAValue] = {}
        for op in self.buffers:
            arena = scratchpad
            builder.before(op)
            if op in self.fixed:
                yield op, f"{self._range(op)} of the {self.storage} scratchpad"
            else:
                start = self._first_free_byte(op, ends, builder)
                ends[op] = self._end(op, start, builder, checks)
                arena = builder.strided(arena, start, [builder.index(1)], [builder.index(1)])
                name = f"`{buffer_name(op.result)}`"
                yield op, f"{name} is placed in the {self.storage} scratchpad at run time"
            type = view_type(element_type(op.result), op.sizes, self.storage)
            offset = Number.of(self.offsets.get(op, 0))
            replace(op, builder.value(ops.PlaceOp, (arena, *op.sizes), type, offset=offset))

    def _first_free_byte(
        self, op: ops.AllocOp, ends: dict[ops.AllocOp, SSAValue], builder: Builder
    ) -> SSAValue:
        """The first aligned offset after the placed buffers whose live ranges overlap `op`'s."""
        rivals = [other for other in self.buffers if self.live[other].overlaps(self.live[op])]
        fixed = {other: self.fixed[other] for other in rivals if other in self.fixed}
        start = builder.index(extent_of(fixed, self.offsets))
        for other in (other for other in rivals if other in ends):
            start = builder.binary("max", start, ends[other])
        return builder.binary("alignup", start, builder.index(self._alignment_of(op)))

    def _end(self, op: ops.AllocOp, start: SSAValue, builder: Builder, checks: bool) -> SSAValue:
        size, too_many = builder.index(_element_bytes(op)), builder.index(self.capacity + 1)
        for extent in op.sizes:  # A factor is clamped, so that no product overflows.
            most = builder.binary("cdiv", too_many, builder.binary("max", size, builder.index(1)))
            size = builder.binary("mul", size, builder.binary("min", extent, most))
        end = builder.binary("add", start, size)
        if checks:
            name, limit = (
                f"`{buffer_name(op.result)}`",
                f"{self.storage} scratchpad, which has {self.capacity}",
            )
            message = [f"{name} would have bytes ", start, " to at least ", end, f" of the {limit}"]
            builder.check(builder.compare("lt", end, too_many), "scratchpad-overflow", message)
        return end


def _element_bytes(op: ops.AllocOp) -> int:
    return size_in_bytes(element_type(op.result))
