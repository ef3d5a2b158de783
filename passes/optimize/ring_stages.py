"""Turns passes into rings: buffers with stages, their events, and a team that fills them."""

from __future__ import annotations

from collections.abc import Generator
from contextlib import contextmanager
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import UNIT, flag
from choreo_dialect.provenance import set_name
from choreo_dialect.traversal import enclosing, erase, find, move_to_end, users, walk
from choreo_dialect.types import FUTURE, element_type, is_spanned, spanned

from ..analysis.accesses import buffer_name
from ..analysis.structure import statement_of
from ..common.teams import rebased
from .ring_consumers import is_whole_kernel
from .ring_legality import Legality, Pass
from .ring_producer import Mapping, Replay, copy_slice

Shape = tuple[object, ...]


class _Ring(NamedTuple):
    full: SSAValue
    empty: SSAValue
    buffers: list[SSAValue]


def shape_of(each: Pass, legality: Legality) -> Shape:
    """Passes of one shape take turns at one ring."""
    layout = legality.flow.layout
    return tuple(
        (element_type(op.result), layout(op.result).sizes, legality.is_per_group(op))
        for op in each.tiles
    )


class RingWriter:
    """Every run of a loop starts at the first stage. Threads count their waits slot by slot."""

    def __init__(self, legality: Legality, stages: int) -> None:
        self.legality, self.nest, self.stages = legality, legality.nest, stages
        self.builder, self.passes = Builder.around(self.nest), legality.passes
        self.consumers = int(ops.constant_of(self.nest.counts[0]) or 0)
        self._read_only = flag(is_whole_kernel(self.nest))
        """Otherwise block code before the region could have written a source."""
        self.replays: dict[Operation, Replay] = {}
        self.kept: set[Operation] = set()
        for load in (load for each in self.passes for load in each.loads):
            self.kept |= load.slice.kept
            self.replays[load.dma] = Replay(load.dma, load.slice.computation, load.groups)
            for check, computation in load.slice.checks.items():
                groups = legality.groups_for(check, computation)
                self.replays[check] = Replay(check, computation, groups)
        self._filled: dict[Operation, SSAValue] = {}
        """By the first statement of a pass, the stage that the producer fills in it."""
        self.pass_of: dict[Operation, Pass] = {
            load.dma: each for each in self.passes for load in each.loads
        }
        shapes = {each.statements[0]: shape_of(each, legality) for each in self.passes}
        models = {shapes[each.statements[0]]: each for each in reversed(self.passes)}
        rings = {shape: self._declare(each) for shape, each in models.items()}
        self._rings = {first: rings[shape] for first, shape in shapes.items()}

    def write(self, producers: int) -> list[ops.TeamOp]:
        """Gives the two teams, which are all that the region then holds."""
        nest, builder, group = self.nest, self.builder, self.nest.block.args[0]
        body, count = list(nest.block.ops), builder.index(self.consumers)
        builder.before(nest).at_end(nest.block)
        consumers, producer = (
            builder.insert(ops.TeamOp(builder.compare(kind, group, count))) for kind in ("lt", "ge")
        )
        for op in body:
            move_to_end(op, consumers.block)
        nest.operands = [builder.index(self.consumers + producers)]
        copy_slice(consumers.block, self.kept, builder.at_end(producer.block), {}, self._produce)
        for each in self.passes:
            self._consume(each)
        for barrier in find(consumers, ops.BarrierOp):  # The producer takes no part in them.
            barrier.implied, barrier.team = UNIT, None
        return [consumers, producer]

    def _ring(self, each: Pass) -> _Ring:
        return self._rings[each.statements[0]]

    def _declare(self, each: Pass) -> _Ring:
        builder, buffers = self.builder.before(self.nest, like=each.loop), list[SSAValue]()
        full, empty = (
            builder.insert(ops.EventOp(self.stages, ready=ready)).result for ready in (False, True)
        )
        full.name_hint, empty.name_hint = "full", "empty"
        for tile in each.tiles:
            parts = [self.consumers] * self.legality.is_per_group(tile)
            sizes = [size.offset for size in self.legality.flow.layout(tile.result).sizes]
            builder.location = tile.location
            extents = list(map(builder.index, (self.stages, *parts, *sizes)))
            buffers.append(builder.alloc(element_type(tile.result), extents, "shared"))
            set_name(buffers[-1], f"{buffer_name(tile.result)}.ring")
        return _Ring(full, empty, buffers)

    def _next_stage(self, each: Pass, mapping: Mapping) -> SSAValue:
        """The loop's variable gives it, unless iterations may go by without a pass."""
        builder, loop, stages = self.builder, each.loop, self.builder.index(self.stages)
        if isinstance(loop, ops.ForOp) and each.always_runs:
            variable, low = (mapping.get(value, value) for value in (loop.variable, loop.low))
            done = builder.binary("sub", variable, low)
            done = builder.binary("div", done, builder.index(loop.step))
            return builder.binary("rem", done, stages)
        here = builder.block.parent_op()
        own = here if isinstance(here, ops.LOOPS) else here and enclosing(here, ops.LOOPS)
        assert own is not None
        counter = Builder.around(own).variable(builder.index(0))
        counter.name_hint, stage = "stage", builder.load(counter)
        following = builder.binary("add", stage, builder.index(1))
        builder.store(counter, (), builder.binary("rem", following, stages))
        return builder.binary("rem", stage, stages)  # so that its range is plain

    def _slot(self, event: SSAValue, stage: SSAValue) -> SSAValue:
        return self.builder.insert(ops.EventSlotOp(event, stage)).result

    def _tiles(self, each: Pass, stage: SSAValue, group: SSAValue) -> Mapping:
        """What takes the place of each tile."""
        found: Mapping = {}
        for tile, buffer in zip(each.tiles, self._ring(each).buffers, strict=True):
            view = self.builder.pick(buffer, stage)
            is_split = spanned(view).rank > spanned(tile.result).rank
            found[tile.result] = self.builder.pick(view, group) if is_split else view
        return found

    # The producer

    @contextmanager
    def _produce(self, op: Operation, mapping: Mapping) -> Generator[None]:
        builder = self.builder
        for each in (each for each in self.passes if op is each.statements[0]):
            builder.location = each.loop.location
            stage = self._filled[op] = self._next_stage(each, mapping)
            builder.insert(ops.AwaitOp(self._slot(self._ring(each).empty, stage)))
        if replay := self.replays.get(op):
            self._replay(replay, mapping)
        yield
        for each in (each for each in self.passes if op is each.statements[-1]):
            builder.location, stage = each.loop.location, self._filled[each.statements[0]]
            builder.insert(ops.TriggerOp(self._slot(self._ring(each).full, stage)))

    def _replay(self, replay: Replay, mapping: Mapping) -> None:
        builder, op = self.builder, replay.op
        builder.location = op.location
        for group in map(builder.index, replay.groups):
            own, slot = mapping | {self.nest.block.args[0]: group}, None
            if each := self.pass_of.get(op):
                stage = self._filled[each.statements[0]]
                own |= self._tiles(each, stage, group)
                slot = self._slot(self._ring(each).full, stage)
            for step in replay.computation:
                builder.insert(step.clone(own))
            if slot and isinstance(op, ops.DmaOp):
                self._issue(op, own, slot)
            else:
                builder.insert(op.clone(own))

    def _issue(self, dma: ops.DmaOp, mapping: Mapping, slot: SSAValue) -> None:
        builder, per = self.builder, Level.BLOCK.word
        source, destination, *padding = (
            mapping.get(value, value) for value in (dma.source, dma.destination, *dma.pad_operands)
        )
        future = builder.add(ops.FutureOp, (), FUTURE).result
        builder.add(ops.BarrierOp, per=per, implied=UNIT)
        with builder.inside(builder.add(ops.OnceOp, bodies=[()], per=per).block):
            kind = {"permutation": dma.permutation, "zfill": dma.zfill, "tma": dma.tma}
            copy = builder.dma(source, destination, padding, future, (), asynchronous=UNIT, **kind)
            copy.read_only = self._read_only
        builder.insert(ops.BindOp(future, slot))
        builder.add(ops.BarrierOp, per=per, implied=UNIT)

    # The consumers

    def _consume(self, each: Pass) -> None:
        builder, ring = self.builder.before(each.statements[0]), self._ring(each)
        stage, body = self._next_stage(each, {}), builder.block
        wait = builder.insert(ops.AwaitOp(self._slot(ring.full, stage)))
        tiles = self._tiles(each, stage, self.nest.block.args[0])
        builder.after(each.statements[-1]).insert(ops.TriggerOp(self._slot(ring.empty, stage)))
        for dma in (load.dma for load in each.loads):
            waits = [op for op in users(dma.future) if op is not dma] if dma.future else []
            for op in (statement_of(dma), *waits):
                erase(op)
        statements = list(body.ops)
        for op in (op for top in statements[statements.index(wait) :] for op in walk(top)):
            if not isinstance(op, ops.ViewOp):
                op.operands = [self._in_stage(value, tiles, op) for value in op.operands]

    def _in_stage(self, value: SSAValue, tiles: Mapping, user: Operation) -> SSAValue:
        root = value
        while is_spanned(root.type) and isinstance(root.owner, ops.ViewOp):
            root = root.owner.parent_view
        if root not in tiles:
            return value
        return rebased(self.builder.before(statement_of(user)), value, root, tiles[root])
