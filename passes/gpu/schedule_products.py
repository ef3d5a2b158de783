from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.arithmetic import DIVISIONS
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, effects
from choreo_dialect.ops.fragments import fragments_in
from choreo_dialect.ops.hopper import DrainOp
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import blocks, erase, find, is_defined_in, move_to_end, walk
from choreo_dialect.types import INDEX, INT, is_float, size_in_bytes

from ..analysis.flow import Flow
from ..analysis.pointers import Pointers
from ..analysis.variables import VariableFlow
from ..base import FunctionPass
from .rings import may_delay_releases
from .teams import may_fail, nests_in
from .tiles import gathers

_FEWEST_STAGES = 3
"""A consumer that overlaps its passes holds two, and with fewer no load would run ahead."""


class GpuScheduleProducts(FunctionPass):
    """Keep each `wgmma` in flight until something uses its sums or may change its operands.

    In a ring, a pass's products also overlap the next pass's: the consumer then releases each
    stage one pass later, where that is proved not to deadlock.
    """

    name = "choreo-gpu-schedule-products"
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        tops = [top for top in nests_in(function) if _products(top)]
        if not tops:
            return
        flow, pointers = VariableFlow(function), Pointers(function)
        schedulers = [_Scheduler(top, flow, pointers) for top in tops]
        for scheduler in schedulers:
            for releases in scheduler.rings.values():
                self.remark(
                    diagnostics,
                    releases[0],
                    "this release waits for the next pass's products to start",
                )
            scheduler.finish(scheduler.top.block)


def _products(op: Operation) -> list[ops.MmaOp]:
    return [product for product in find(op, ops.MmaOp) if product.is_wgmma]


class _Scheduler:
    def __init__(self, top: ops.ParallelOp, flow: Flow, pointers: Pointers) -> None:
        self.top, self.pointers, self.builder = top, pointers, Builder.around(top)
        self.can_fail = any(map(may_fail, walk(top)))
        self.rings = {
            loop: releases
            for loop in find(top, ops.ForOp)
            if (releases := self._releases(loop))
            and all(release.event.length >= _FEWEST_STAGES for release in releases)
            and may_delay_releases(flow, loop)
        }

    def disturbs(self, op: Operation, flying: Sequence[ops.MmaOp]) -> bool:
        """Whether `op` itself must wait for these products. ptxas serialises them around a call."""
        if isinstance(op, ops.MmaOp) and op.is_wgmma:
            return False
        if isinstance(op, ops.AwaitOp):
            return self.can_fail
        if effects(op) & Effect.UNKNOWN or isinstance(op, ops.ParallelOp | ops.TeamOp | ops.OnceOp):
            return True
        if isinstance(op, ops.MmaLoadOp) and gathers(op) and any(is_fragment(p.a) for p in flying):
            return True  # Or the registers of many operands would be in use at once.
        if isinstance(op, ops.MathOp | ops.BinaryOp):
            return _may_call(op)
        own, used = self.pointers.touches([op]), self.pointers.touches(flying)
        return any(a.root is b.root and (a.writes or b.writes) for a in own for b in used)

    def _releases(self, loop: ops.ForOp) -> list[ops.TriggerOp]:
        """The triggers that end the loop's body, if nothing else in it waits for its products."""
        products, body = _products(loop), list(loop.block.ops)
        if not products or any(op.parent is not loop.block for op in products):
            return []
        after = body[body.index(products[-1]) :]
        releases = [op for op in after if isinstance(op, ops.TriggerOp)]
        others = (op for op in walk(loop)[1:] if op not in releases)
        is_late_wait = any(find(op, ops.AwaitOp) for op in after)
        if any(self._declares_fragment(loop, product) for product in products):
            return []
        return [] if is_late_wait or any(self.disturbs(op, products) for op in others) else releases

    def finish(self, block: Block) -> None:
        """Schedule a block that begins and ends with nothing in flight."""
        flying: list[ops.MmaOp] = []
        for op in list(block.ops):
            inside, products = walk(op), _products(op)
            if isinstance(op, ops.ForOp) and op in self.rings:
                self._drain(flying, self.builder.before(op))
                self._overlap_passes(op)
                continue
            if any(self.disturbs(inner, flying + products) for inner in inside):
                self._drain(flying, self.builder.before(op))
                for inner in blocks(op) if products else ():
                    self.finish(inner)
            elif any(self._declares_fragment(op, product) for product in products):
                self._drain(flying, self.builder.before(op))
                for inner in blocks(op):
                    self.finish(inner)
            else:
                flying += products
        if flying:
            self._drain(flying, self.builder.at_end(block))

    @staticmethod
    def _declares_fragment(op: Operation, product: ops.MmaOp) -> bool:
        return any(is_defined_in(fragment, op) for fragment in _fragments([product]))

    def _drain(self, flying: list[ops.MmaOp], builder: Builder) -> None:
        if flying:
            builder.insert(DrainOp(_fragments(flying)))
        flying.clear()

    def _overlap_passes(self, loop: ops.ForOp) -> None:
        builder, products, releases = self.builder, _products(loop), self.rings[loop]
        if not any(isinstance(op, ops.PickOp) and is_fragment(op.result) for op in walk(loop)):
            loop.unroll = loop.unroll or Number.of(1)  # Copies of the body would gain nothing.
        # ptxas serialises if loaded sums can bypass the loop to the drain.
        if not (loop.constant_trips or loop.is_always_entered(Symbolic())):
            runs = builder.before(loop).compare("lt", loop.low, loop.high)
            move_to_end(loop, builder.branch(runs).then.block)
        last = builder.after(loop).insert(DrainOp(_fragments(products)))
        builder.before(releases[0]).insert(DrainOp((), len(products)))
        for release in releases:
            slot = ops.slot_of(release.slot)
            held = builder.before(loop, like=release).variable(builder.constant(-1, INT))
            held.name_hint = "held_slot"
            for place in (release, last.next_op):
                builder.before(place, like=release) if place else builder.after(last)
                number = builder.load(held)
                is_held = builder.compare("ge", number, builder.constant(0, INT))
                builder.at_end(builder.branch(is_held).then.block)
                earlier = builder.insert(ops.EventSlotOp(slot.event, builder.cast(number, INDEX)))
                builder.insert(ops.TriggerOp(earlier.result))
            builder.before(release)
            position = slot.index
            if slot.ring:
                position = builder.binary("rem", position, builder.index(slot.declaration.length))
            builder.store(held, (), builder.cast(position, INT, exact=True))
            erase(release)


def _fragments(products: Sequence[ops.MmaOp]) -> list[SSAValue]:
    return list(dict.fromkeys(each.result for op in products for each in fragments_in(op)))


def _may_call(op: ops.MathOp | ops.BinaryOp) -> bool:
    """Divisions and most maths have a slow path that ptxas keeps in a function of its own."""
    if isinstance(op, ops.MathOp):
        return op.kind.data not in ("abs", "sign", "fma", "exp2", "ceil", "floor", "isfinite")
    is_wide = is_float(op.result.type) or size_in_bytes(op.result.type) > 4
    by_constant = ops.constant_of(op.rhs) is not None and not is_float(op.result.type)
    return op.kind.data in DIVISIONS and is_wide and not by_constant
