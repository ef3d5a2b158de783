from __future__ import annotations

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.base import UNIT
from choreo_dialect.provenance import location_of, name_of, set_name
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import (
    ancestors,
    enclosing,
    erase,
    find,
    is_defined_in,
    move_to_end,
    replace,
    users,
    walk,
)
from choreo_dialect.types import FUTURE, spanned

from ...targets.tuning import STAGES
from ..analysis.flow import Flow
from ..analysis.structure import statement_of
from ..base import FunctionPass
from ..common.versioning import are_apart
from .pipeline_legality import (
    Declined,
    Legality,
    Load,
    Scratchpads,
    computation_of,
    inputs_of,
    is_load,
)


@dataclass(frozen=True)
class PipelineDma(FunctionPass):
    """Issue the loads of a loop `stages - 1` iterations early, each into a ring of buffers.

    A prologue starts the first loads, and an epilogue runs the iterations that have nothing left
    to load. If arguments overlap so that the loop might write a source, the original loop runs.
    The rings must fit in `local_bytes` and `shared_bytes`, of which 0 is no limit.
    """

    name = "choreo-pipeline-dma"
    needs = ("resolve-with", "map-levels")
    reaches = ops.Stage.OPTIMIZED
    stages: int = 2
    local_bytes: int = 0
    shared_bytes: int = 0

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if self.stages not in STAGES:
            message = f"stages is {self.stages}, but must be {STAGES[0]} to {STAGES[-1]}"
            return diagnostics.error(location_of(function), "invalid-value", message)
        candidates: dict[Operation, list[ops.DmaOp]] = {}
        for dma in filter(is_load, find(function, ops.DmaOp)):
            loop = enclosing(dma, (*ops.LOOPS, ops.ParallelOp))
            if isinstance(loop, ops.LOOPS) and not find(
                loop, ops.SignalOp
            ):  # A ring is ahead already.
                candidates.setdefault(loop, []).append(dma)
        if not candidates:
            return
        _spell_out_spans(function)
        flow = Flow(function)
        room = Scratchpads(flow, {"local": self.local_bytes, "shared": self.shared_bytes})
        plans: list[_Pipeline] = []
        # Inner loops go first: they gain the most from the room, and outer ones clone them.
        end, position = flow.structure.end, flow.structure.position
        growth: Counter[Operation] = Counter()
        for loop in sorted(candidates, key=lambda op: (end[op], -position[op])):
            length = end[loop] - position[loop] + growth[loop]
            try:
                legality = Legality(flow, loop, self.stages, length)
            except Declined as reason:
                self.remark(diagnostics, loop, f"this loop is not pipelined: {reason}")
                continue
            if loads := self._choose(legality, room, candidates[loop], diagnostics):
                plans.append(_Pipeline(legality.loop, loads, self.stages, legality.barrier))
                # The epilogue is one more loop, and so is the version for overlapping arguments.
                growth.update(dict.fromkeys(ancestors(loop), 2 * length))
        for plan in plans:
            plan.apply()

    def _choose(
        self,
        legality: Legality,
        room: Scratchpads,
        copies: list[ops.DmaOp],
        diagnostics: Diagnostics,
    ) -> list[Load]:
        loads: list[Load] = []
        for dma in copies:
            try:
                load = legality.load(dma)
                room.multiply(load.tile, legality.loop, self.stages)
            except Declined as reason:
                self.remark(diagnostics, dma, f"this load is not pipelined: {reason}")
                continue
            loads.append(load)
            pairs = dict.fromkeys(f"`{name_of(a)}` overlaps `{name_of(b)}`" for a, b in load.apart)
            unless = f", unless {' or '.join(pairs)}" if pairs else ""
            self.remark(diagnostics, dma, f"this load has {self.stages} buffers{unless}")
        return loads


def _spell_out_spans(function: ops.FuncOp) -> None:
    """An address that uses the shape of a tile then does not depend on the tile itself."""
    builder = Builder(function)
    for op in find(function, ops.SpanOp):
        if isinstance(alloc := op.source.owner, ops.AllocOp):
            replace(op, builder.before(op).value(ops.MdspanOp, alloc.sizes, op.result.type))


class _Pipeline:
    """Iteration k reads buffer k % stages. The first future of a load is always the next due."""

    def __init__(
        self, loop: ops.ForOp, loads: list[Load], stages: int, barrier: ops.BarrierOp | None
    ) -> None:
        self.loop, self.loads, self.stages, self.barrier = loop, loads, stages, barrier
        self.builder = Builder.around(loop)
        self.rings: dict[ops.DmaOp, SSAValue] = {}
        self.futures: dict[ops.DmaOp, Sequence[SSAValue]] = {}

    def apply(self) -> None:
        loop, builder = self.loop, self.builder
        for dma, tile, _ in self.loads:
            if not is_defined_in(tile.result, loop):  # the ring is then shared as the tile was
                builder.before(tile)
                self._make_ring(dma, tile, tile.sizes)
                replace(tile, self._buffer(dma, builder.index(0)))
        self._enter_guard()
        for dma, tile, _ in self.loads:
            if dma not in self.rings:
                self._make_ring(dma, tile, self._recompute(tile.sizes, loop.low))
            self._declare_futures(dma)
        self._prologue()
        self._read_from_rings()
        epilogue = builder.after(loop).insert(loop.clone())
        twin = dict(zip(walk(loop), walk(epilogue), strict=True))
        for dma, _, _ in self.loads:
            builder.before(statement_of(dma))
            ahead = self._plus(loop.variable, (self.stages - 1) * loop.step)
            self._issue(dma, ahead, self._slot(self.stages - 1), self.futures[dma][-1])
        for dma, _, _ in self.loads:
            for copy in (dma, twin[dma]):
                assert isinstance(copy, ops.DmaOp)
                self._wait_instead(copy, self.futures[dma])
        self._divide_iterations(epilogue)

    def _enter_guard(self) -> None:
        """Leaves the builder before the loop, which now runs at least once and alone."""
        loop, builder, meaning = self.loop, self.builder.before(self.loop), Symbolic()
        pairs = list(dict.fromkeys(pair for load in self.loads for pair in load.apart))
        is_entered = builder.compare("lt", loop.low, loop.high)
        condition = builder.binary("and", is_entered, are_apart(pairs, builder))
        if meaning.formula(condition) is TRUE:
            block = builder.add(ops.ScopeOp, bodies=[()]).block
        else:
            guard = builder.branch(condition)
            block = guard.then.block
            if pairs:
                guard.otherwise.block.add_op(loop.clone())
        move_to_end(loop, block)
        loop.independent = None
        builder.before(loop)

    def _make_ring(self, dma: ops.DmaOp, tile: ops.AllocOp, sizes: Sequence[SSAValue]) -> None:
        element, _, storage = spanned(tile.result)
        ring = self.builder.alloc(
            element, [self.builder.index(self.stages), *sizes], storage, tile.per
        )
        set_name(ring, f"{name_of(tile.result) or 'tile'}.ring")
        self.rings[dma] = ring

    def _declare_futures(self, dma: ops.DmaOp) -> None:
        futures = [self.builder.add(ops.FutureOp, (), FUTURE).result for _ in range(self.stages)]
        for stage, future in enumerate(futures):
            set_name(future, f"{name_of(dma.destination) or 'tile'}.stage{stage}")
        self.futures[dma] = futures

    def _buffer(self, dma: ops.DmaOp, slot: SSAValue) -> SSAValue:
        view = self.builder.value(ops.PickOp, (self.rings[dma], slot), dma.destination.type)
        view.name_hint = dma.destination.name_hint
        return view

    def _plus(self, value: SSAValue, amount: int) -> SSAValue:
        return self.builder.binary("add", value, self.builder.index(amount))

    def _slot(self, ahead: int) -> SSAValue:
        builder, loop = self.builder, self.loop
        offset = builder.binary("sub", loop.variable, loop.low)
        number = self._plus(builder.binary("div", offset, builder.index(loop.step)), ahead)
        return builder.binary("rem", number, builder.index(self.stages))

    def _recompute(self, values: Sequence[SSAValue], counter: SSAValue) -> list[SSAValue]:
        """What `values` are in the iteration `counter`."""
        mapping: dict[SSAValue, SSAValue] = {self.loop.variable: counter}
        for op in computation_of(values, self.loop):
            self.builder.insert(op.clone(mapping))
        return [mapping.get(value, value) for value in values]

    def _issue(self, dma: ops.DmaOp, counter: SSAValue, slot: SSAValue, future: SSAValue) -> None:
        builder = self.builder
        builder.location = dma.location
        source, *padding = self._recompute(inputs_of(dma), counter)
        buffer, parent = self._buffer(dma, slot), dma.parent_op()
        once = (
            builder.add(ops.OnceOp, bodies=[()], per=parent.per)
            if isinstance(parent, ops.OnceOp)
            else None
        )
        properties = {"permutation": dma.permutation, "zfill": dma.zfill}
        copy = builder.dma(
            source, buffer, padding, future, (), asynchronous=UNIT, in_flight=UNIT, **properties
        )
        copy.attributes.update(dma.attributes)
        if once:
            move_to_end(copy, once.block)

    def _prologue(self) -> None:
        loop, builder = self.loop, self.builder
        if self.barrier:
            builder.add(ops.BarrierOp, per=self.barrier.per, implied=UNIT)
        for stage in range(self.stages - 1):
            counter = self._plus(loop.low, stage * loop.step)
            runs = builder.compare("lt", counter, loop.high) if stage else None
            if runs and ops.constant_of(runs) == 0:
                break
            if runs and ops.constant_of(runs) is None:  # the later stages nest in this one
                builder.at_end(builder.branch(runs).then.block)
            for dma, _, _ in self.loads:
                self._issue(dma, counter, builder.index(stage), self.futures[dma][stage])

    def _read_from_rings(self) -> None:
        loop = self.loop
        self.builder.at_start(loop.block)
        slot = self._slot(0)
        unused: list[Operation] = []
        for dma, tile, _ in self.loads:
            old = dma.destination
            old.replace_uses_with_if(
                self._buffer(dma, slot), lambda use: loop.is_ancestor(use.operation)
            )
            unused += [tile] if old.owner is tile else []
        for tile in unused:
            erase(tile)

    def _wait_instead(self, dma: ops.DmaOp, futures: Sequence[SSAValue]) -> None:
        """Nothing can tell if the wait of an async load comes earlier, so it also moves here."""
        statement, future = statement_of(dma), dma.future
        builder = self.builder.before(statement)
        wait = builder.add(ops.WaitOp, futures[:1])
        erase(statement)
        if future:
            assert isinstance(future.owner, Operation)
            for op in (*users(future), future.owner):
                erase(op)
        last: Operation = wait
        if isinstance(statement, ops.OnceOp):
            following = wait.next_op
            if isinstance(following, ops.BarrierOp) and following.per == statement.per:
                last = following
            else:
                last = builder.after(wait).add(ops.BarrierOp, per=statement.per, implied=UNIT)
        builder.after(last).add(ops.RotateOp, futures)

    def _divide_iterations(self, epilogue: ops.ForOp) -> None:
        loop, builder = self.loop, self.builder.before(self.loop)
        step = builder.index(loop.step)
        end = builder.binary("sub", loop.high, builder.index((self.stages - 1) * loop.step))
        length = builder.binary("max", builder.binary("sub", end, loop.low), builder.index(0))
        whole_steps = builder.binary("alignup", length, step) if loop.step > 1 else length
        epilogue.operands[0] = builder.binary("add", loop.low, whole_steps)
        loop.operands[1] = end
