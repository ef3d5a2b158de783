from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.provenance import location_of, name_of
from choreo_dialect.traversal import find, move_to_end
from choreo_dialect.types import BOOL

from ...targets.tuning import CHOSEN, STAGES
from .. import registry
from ..analysis.flow import Flow
from ..analysis.rings import rings_of
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..common.versioning import are_apart
from ..context import current_target, tuning
from .pipeline_legality import Declined
from .ring_consumers import gather_consumers, is_whole_kernel
from .ring_epilogue import overlap_store
from .ring_legality import Legality, feeds_products, loop_of
from .ring_resources import choose_producers, choose_stages, footprint
from .ring_stages import RingWriter
from .tile_order import Axes, Order, axes_of, reorder

_CHECKS = ("check-futures", "check-barriers", "check-races")


@dataclass(frozen=True)
class BuildRings(FunctionPass):
    """Give the loads of a loop of products to a producer team, which fills a ring of stages.

    The result must pass the checks again, with its ring proved, or the kernel stays as it was.
    There are `stages` stages if they fit the target and `shared_bytes`; 0 leaves that to the pass.
    `persistent` blocks on each multiprocessor loop over the tiles, which are numbered down bands
    of `band` rows. For both, 0 is none and -1 the pass's choice. With `multicast`, blocks that
    load an operand alike form clusters.
    """

    name = "choreo-build-rings"
    needs = ("resolve-with", "map-levels")
    stages: int = 0
    persistent: int = CHOSEN
    band: int = CHOSEN
    multicast: bool = False
    shared_bytes: int = 0

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if self.stages not in (0, *STAGES):
            message = f"stages is {self.stages}, but must be 0, or {STAGES[0]} to {STAGES[-1]}"
            return diagnostics.error(location_of(function), "invalid-value", message)
        if function.reached is not ops.Stage.CHECKED:
            return
        # Backwards, as a kernel may become two versions.
        for number in reversed(range(len(_kernels(function)))):
            for kernel in _kernels(function)[number : number + 1]:  # Dead ones may have gone.
                if not find(kernel, ops.EventOp) and _candidates(kernel):
                    self._build(function, number, diagnostics)

    def _build(self, function: ops.FuncOp, number: int, diagnostics: Diagnostics) -> None:
        for may_persist in (True, False):
            trial = _Trial(self, function, number)
            try:
                trial.build(may_persist=may_persist)
            except Declined as reason:
                if trial.order.persistent:
                    continue
                trial.remarks = trial.refusals or {trial.loop: f"this loop gets no ring: {reason}"}
            else:
                trial.replace(function)
            for op, message in trial.remarks.items():
                self.remark(diagnostics, op, message)
            return


def _kernels(function: ops.FuncOp) -> list[ops.ParallelOp]:
    return [op for op in find(function, ops.ParallelOp) if level_at(op) is None]


def _candidates(kernel: ops.ParallelOp) -> list[ops.DmaOp]:
    return list(filter(feeds_products, find(kernel, ops.DmaOp)))


class _Trial:
    """Rewrites one kernel in a copy of its function."""

    def __init__(self, options: BuildRings, function: ops.FuncOp, number: int) -> None:
        self.options, self.function, self.order = options, function.clone(), Order()
        self.kernel = _kernels(self.function)[number]
        self.loop = loop_of(_candidates(self.kernel)[0])
        self.refusals: dict[Operation, str] = {}
        """Why there is no ring at all, if that is for reasons of single loads and loops."""
        self.remarks: dict[Operation, str] = {}

    def build(self, *, may_persist: bool) -> None:
        """Raises Declined."""
        function, kernel, options = self.function, self.kernel, self.options
        registry.load("lower-shapes")().run(function, Diagnostics())
        canonicalize(function)
        if not (function.is_ancestor(kernel) and (copies := _candidates(kernel))):
            raise Declined("it runs at most once")
        guard = self._keep_original()
        nest = gather_consumers(kernel, list(map(loop_of, copies)))
        legality = Legality(Flow(function), nest, copies)
        if not legality.passes:
            self.refusals = legality.refusals
            raise Declined
        used = footprint(kernel, legality)
        blocks = max(options.persistent, int(kernel.min_blocks.value) if kernel.min_blocks else 1)
        stages = choose_stages(legality, used, options.stages, options.shared_bytes, blocks)
        producers = choose_producers(legality)
        loads = [load for each in legality.passes for load in each.loads]
        axes = axes_of(legality.flow, kernel, [load.dma for load in loads])
        obstacle = _obstacle_to_persistence(nest, is_proved=may_persist)
        self.order = self._order(legality, axes, used.of(stages), may_persist=not obstacle)
        apart = list(dict.fromkeys(pair for load in loads for pair in load.slice.apart))
        self._describe(legality, stages, apart, obstacle)
        teams = RingWriter(legality, stages).write(producers)
        guard.operands[0] = are_apart(apart, Builder.around(guard))
        if self.order.persistent:
            overlap_store(function, reorder(kernel, teams, axes, self.order)[0])
        canonicalize(function)
        self._check()
        # This only renumbers the blocks, and its divisions would make the proof harder.
        if not self.order.persistent and self.order != Order():
            reorder(kernel, teams, axes, self.order)

    def _keep_original(self) -> ops.IfOp:
        """It runs when arguments overlap so that a producer could read too early."""
        builder = Builder.around(self.kernel)
        guard = builder.branch(builder.constant(1, BOOL))
        guard.otherwise.block.add_op(self.kernel.clone())
        move_to_end(self.kernel, guard.then.block)
        return guard

    def _order(
        self, legality: Legality, axes: Axes | None, used: int, *, may_persist: bool
    ) -> Order:
        options = self.options
        band = tuning().band if options.band < 0 else options.band
        persistent = options.persistent
        if persistent < 0:
            # Where two blocks fit, each runs during the other's epilogue anyway.
            is_alone = 0 < current_target().shared_bytes < 2 * used
            persistent = int(is_alone and _tiles_are_alike(self.kernel, legality))
        cluster = tuning().cluster if options.multicast else 1
        if self.kernel.cluster:
            cluster = int(self.kernel.cluster.value)
        return Order(
            band if axes and axes.across is not None else 0,
            persistent * may_persist,
            cluster if axes else 1,
        )

    def _describe(
        self,
        legality: Legality,
        stages: int,
        apart: list[tuple[SSAValue, SSAValue]],
        obstacle: str | None,
    ) -> None:
        options, order = self.options, self.order
        pairs = dict.fromkeys(f"`{name_of(a)}` overlaps `{name_of(b)}`" for a, b in apart)
        message = f"a producer fills a ring of {stages} stages for this loop"
        message += f" ({options.stages} do not fit)" * (stages < options.stages)
        message += f", unless {' or '.join(pairs)}" * bool(pairs)
        self.remarks = legality.refusals | {each.loop: message for each in legality.passes}
        is_asked = options.persistent > 0 and obstacle
        parts = [
            *["blocks are persistent"] * bool(order.persistent),
            *[f"blocks are not persistent, as {obstacle}"] * bool(is_asked),
            *[f"tiles go in bands of {order.band} rows"] * bool(order.band),
            *[f"clusters have {order.cluster} blocks"] * (order.cluster > 1),
            *["no two blocks load a tile alike"] * (options.multicast and order.cluster == 1),
        ]
        if parts:
            self.remarks[self.kernel] = "; ".join(parts)

    def _check(self) -> None:
        found = Diagnostics()
        for op in find(self.kernel, ops.AsyncOp):
            op.in_flight = None  # The check of futures proves it anew.
        for name in _CHECKS:
            registry.load(name)().run(self.function, found)
        if error := next((each for each in found.reported if each.severity == "error"), None):
            raise Declined(f"it would fail the check [{error.code}] on line {error.location.line}")
        (ring,) = (ring for ring in rings_of(self.function) if ring.block is self.kernel)
        if ring.obstacle:
            raise Declined(f"it could not be proved, as {ring.obstacle}")

    def replace(self, function: ops.FuncOp) -> None:
        old = function.block
        for new, argument in zip(self.function.block.args, old.args, strict=True):
            new.replace_all_uses_with(argument)
        for op in reversed(list(old.ops)):
            old.erase_op(op)
        for op in list(self.function.block.ops):
            move_to_end(op, old)


def _obstacle_to_persistence(nest: ops.ParallelOp, *, is_proved: bool) -> str | None:
    if not is_whole_kernel(nest):
        return "some of their code stands outside the groups that multiply"
    return None if is_proved else "their ring could not be proved"


def _tiles_are_alike(kernel: ops.ParallelOp, legality: Legality) -> bool:
    """Otherwise the hardware, which starts a block whenever one ends, balances the work better."""
    flow, start = legality.flow, legality.flow.points[legality.nest]
    points = [flow.points[each.statements[0]] for each in legality.passes]
    counters = [c for point in points for loop in point.loops[1:] for c in loop.counters]
    if any(counter.end is None for counter in counters):
        return False
    bounds = (bound for counter in counters for bound in (counter.low, counter.end) if bound)
    return not flow.varies(bounds, kernel) and all(p.guards_since(start) is TRUE for p in points)
