"""Running a strip of a loop's iterations in step, each with its own copy of the scalars."""

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import UNIT
from choreo_dialect.traversal import enclosing, erase, find, is_defined_in, move_to_end, walk
from choreo_dialect.types import INDEX, INT, scalar

from ..analysis.strides import Element, is_variable
from ..legalize.split_barriers import Splitter


class Strips:
    """Rewrites loops. A strip's iterations run in step through the loops marked for that."""

    _IN_STEP = "choreo.in_step"

    def __init__(self, function: ops.FuncOp) -> None:
        self.function = function
        self.builder = Builder(function)

    def keep_in_step(self, loop: ops.ForOp) -> None:
        loop.attributes[self._IN_STEP] = UNIT

    def finish(self) -> None:
        for loop in find(self.function, ops.ForOp):
            loop.attributes.pop(self._IN_STEP, None)

    def lanes(self, loop: ops.ForOp, width: int) -> None:
        """A last strip of run-time width is made whole by idle lanes, to stay in registers."""
        builder = self.builder
        end, rest = self._whole_strips(loop, width, is_vector=True)
        known = ops.constant_of(rest)
        if known is None:
            builder.at_end(builder.branch(builder.compare("lt", end, loop.high)).then.block)
        if known is None and _may_idle(loop):
            region = self._region(loop, end, builder.index(width))
            self._idle_from(region, rest)
            self._run_in_step(region, is_vector=True)
        elif known != 0:
            self._run_in_step(self._region(loop, end, rest), is_vector=True)
        erase(loop)

    def overlapping_lanes(self, loop: ops.ForOp, width: int) -> None:
        """The last strip repeats some iterations, so that it is whole."""
        builder = self.builder.before(loop)
        last = builder.binary("sub", loop.high, builder.index(width))
        branch = builder.branch(builder.compare("le", loop.low, last))
        strips = builder.at_end(branch.then.block).loop(loop.low, loop.high, width)
        strips.variable.name_hint = "strip"
        self.keep_in_step(strips)
        first = builder.at_end(strips.block).binary("min", strips.variable, last)
        self._run_in_step(self._region(loop, first, builder.index(width)), is_vector=True)
        move_to_end(loop, branch.otherwise.block)

    def all_lanes(self, loop: ops.ForOp) -> None:
        """All iterations of a loop that counts from 0 are one strip."""
        self.builder.before(loop)
        self._run_in_step(self._region(loop, loop.low, loop.high), is_vector=True)
        erase(loop)

    def all_rows(self, loop: ops.ForOp) -> None:
        """The same, where the vectors run along each iteration's own loops."""
        self.builder.before(loop)
        region = self._region(loop, loop.low, loop.high)
        self._run_in_step(region, is_vector=False, may_unroll=False)
        erase(loop)

    def rows(self, loop: ops.ForOp, count: int) -> None:
        loop.operands[0], _ = self._whole_strips(loop, count, is_vector=False)

    def _whole_strips(
        self, loop: ops.ForOp, width: int, *, is_vector: bool
    ) -> tuple[SSAValue, SSAValue]:
        """Where the strips end, and how many iterations are left."""
        builder = self.builder.before(loop)
        binary, lanes = builder.binary, builder.index(width)
        trips = binary("max", binary("sub", loop.high, loop.low), builder.index(0))
        rest = binary("rem", trips, lanes)
        end = binary("add", loop.low, binary("sub", trips, rest))
        strips = builder.loop(loop.low, end, width)
        strips.variable.name_hint = "strip"
        self.keep_in_step(strips)
        builder.at_end(strips.block)
        self._run_in_step(self._region(loop, strips.variable, lanes), is_vector=is_vector)
        builder.before(loop)
        return end, rest

    def _region(self, loop: ops.ForOp, first: SSAValue, count: SSAValue) -> ops.ParallelOp:
        """The iterations from `first` on, as the instances of a region."""
        builder = self.builder
        builder.at_end(builder.add(ops.ScopeOp, bodies=[()]).block)
        region = builder.add(ops.ParallelOp, [count], bodies=[[INDEX]])
        (lane,) = region.block.args
        lane.name_hint = loop.variable.name_hint or "lane"
        copies: dict[SSAValue, SSAValue] = {
            loop.variable: builder.at_end(region.block).binary("add", first, lane)
        }
        for op in loop.block.ops:
            builder.insert(op.clone(copies))
        for branch in find(region, ops.IfOp):
            _store_always(branch, region, builder)
        return region

    def _idle_from(self, region: ops.ParallelOp, count: SSAValue) -> None:
        """The instances from `count` on compute with zeros, and touch no memory but their own."""
        builder, (lane,) = self.builder, region.block.args
        varying: set[SSAValue] = {lane}
        for op in walk(region)[1:]:
            if isinstance(op, ops.AllocOp | ops.IfOp) or not varying.isdisjoint(op.operands):
                varying.update(op.results)
            if not isinstance(op, Element) or (is_variable(op) and op.results):
                continue
            if is_variable(op) and is_defined_in(op.view, region):
                continue
            branch = enclosing(op, (ops.IfOp, ops.ParallelOp))
            if op.results and op.results[0] not in varying and branch is region:
                continue
            lanes = (builder.before(op).cast(value, INT, exact=True) for value in (lane, count))
            varying.update(_only_if(builder.compare("lt", *lanes), op, builder).results)

    def _run_in_step(
        self, region: ops.ParallelOp, *, is_vector: bool, may_unroll: bool = True
    ) -> None:
        """Barriers keep the instances in step, and the phases between them become loops."""
        builder, scope, count = self.builder, region.parent_op(), region.counts[0]
        assert scope is not None
        for inner in find(region, ops.ForOp):
            if self._IN_STEP in inner.attributes:
                builder.at_start(inner.block).add(ops.BarrierOp, per=Level.BLOCK.word, implied=UNIT)
        Splitter(region).run()
        for phase in find(scope, ops.ParallelOp):
            loop = builder.before(phase).loop(builder.index(0), count)
            if is_vector:
                loop.independent = UNIT
            elif may_unroll and all(
                op.independent and op.constant_trips for op in find(phase, ops.ForOp)
            ):
                loop.unroll = Number.of(loop.constant_trips or 0)
            phase.block.args[0].replace_all_uses_with(loop.variable)
            for op in list(phase.block.ops):
                move_to_end(op, loop.block)
            erase(phase)


def _may_idle(loop: ops.ForOp) -> bool:
    """Whether a lane can run on zeros: nothing may trap, and what it loads must be numbers."""
    loads = (op for op in find(loop, ops.LoadOp) if not is_variable(op))
    return all(scalar(op.result.type) for op in loads) and all(
        op.is_speculatable for op in walk(loop) if isinstance(op, ops.PureOp)
    )


def _store_always(branch: ops.IfOp, region: ops.ParallelOp, builder: Builder) -> None:
    """Turn `if (c) v = e;` into `v = c ? e : v;`, as a masked store would keep `v` in memory."""
    *others, store = branch.then.block.ops or (None,)
    if not isinstance(store, ops.StoreOp) or branch.otherwise.block.ops or not is_variable(store):
        return
    is_own = is_defined_in(store.view, region) and not is_defined_in(store.view, branch)
    only_values = all(isinstance(op, ops.PureOp | ops.LoadOp) for op in others)
    if is_own and only_values and scalar(store.value.type):
        old = builder.before(branch).load(store.view)
        choice = builder.branch(branch.condition, old.type)
        builder.store(store.view, (), choice.results[0])
        for op in others:
            move_to_end(op, choice.then.block)
        builder.at_end(choice.then.block).add(ops.ResultOp, [store.value])
        builder.at_end(choice.otherwise.block).add(ops.ResultOp, [old])
        erase(branch)


def _only_if(condition: SSAValue, op: Element, builder: Builder) -> ops.IfOp:
    """A load that is skipped gives 0."""
    type = op.result.type if isinstance(op, ops.LoadOp) else None
    branch = builder.branch(condition, type)
    move_to_end(op, branch.then.block)
    if type is not None:
        op.results[0].replace_all_uses_with(branch.results[0])
        builder.at_end(branch.then.block).add(ops.ResultOp, op.results)
        builder.at_end(branch.otherwise.block).add(ops.ResultOp, [builder.constant(0, type)])
    return branch
