from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import choice, maximum
from choreo_dialect.algebra.formula import all_of, eq, gt
from choreo_dialect.algebra.poly import Atom, Poly, symbols_of
from choreo_dialect.attributes import Word
from choreo_dialect.builder import Builder, view_type
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.layout import Layout, Polys
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import UNIT
from choreo_dialect.traversal import ancestors, blocks, erase, find, replace, users
from choreo_dialect.types import spanned

from ..analysis.accesses import accesses_by_root, is_parameter
from ..analysis.alias import arguments_may_overlap, touching
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.future_pools import Pool, assigned_futures, is_owned
from ..analysis.paths import Point
from ..base import FunctionPass


@dataclass(frozen=True)
class UnpipelineLoads(FunctionPass):
    """Copy each tile of a double-buffered loop where it is waited for, with no futures to swap.

    A CPU's copy is done when it is issued, so nothing is lost. The tile then follows from the
    loop's variable, and its copy can be elided. It must be part of an argument that nothing writes.
    """

    name = "choreo-unpipeline-loads"
    needs = ("lower-shapes",)
    reaches = ops.Stage.OPTIMIZED
    sanitize: bool = False
    stages: int = 0
    """Pipelining that `--pipeline` has asked for is left alone."""

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if self.sanitize or self.stages or not find(function, ops.RotateOp):
            return
        flow, builder = flow_of(function), Builder(function)
        accesses = accesses_by_root(flow.structure.program, flow.aliases)
        writes = [a for root in function.block.args for a in accesses.get(root, ()) if a.writes]
        plans: list[tuple[Pool, Layout, dict[ops.FutureDataOp, _Arrival]]] = []
        for pool in dict.fromkeys(flow.aliases.pools.values()):
            if (
                len(pool.futures) > 1
                and (tile := _common_tile(flow, pool))
                and not any(
                    access.writes and access.op not in pool.copies
                    for copy in pool.copies
                    for access in accesses[copy.destination]
                )
                and not touching(flow, tile.base, writes, pool.home)
                and (arrivals := _History(flow, pool).arrivals())
            ):
                plans.append((pool, tile, arrivals))
        for pool, tile, arrivals in plans:
            for copy in pool.copies:
                self.remark(diagnostics, copy, "this tile is now copied where it is waited for")
            _copy_at_waits(pool, tile, arrivals, builder)


def _common_tile(flow: Flow, pool: Pool) -> Layout | None:
    """If the copies differ only in where they start in one argument, the layout of the first."""
    if not pool.copies or arguments_may_overlap(pool.home):
        return None
    tile = flow.layout(pool.copies[0].source)
    root, known = flow.layout(tile.base), flow.structure.position[pool.home]
    for copy in pool.copies:
        source, buffer = flow.layout(copy.source), copy.destination
        if not (is_owned(buffer) and copy.is_plain and users(buffer) == [copy]) or copy.tma:
            return None
        if copy.after or _collective_level(copy) != _collective_level(pool.copies[0]):
            return None
        if source._replace(origin=root.origin) != root._replace(sizes=tile.sizes):
            return None
    kinds = ops.DmaOp | ops.WaitOp | ops.RotateOp | ops.FutureDataOp
    is_plain = all(isinstance(op, kinds) for future in pool.futures for op in users(future))
    follows = any(
        op not in pool.copies for f in pool.futures for op in users(f) if isinstance(op, ops.DmaOp)
    )
    asks = any(isinstance(op, ops.GeometryOp) for read in pool.reads for op in users(read.result))
    is_fixed = all(flow.structure.definition(s) < known for s in symbols_of(tile.sizes))
    return (
        tile
        if is_parameter(tile.base) and is_plain and is_fixed and not (follows or asks)
        else None
    )


def _collective_level(copy: ops.DmaOp) -> Word | None:
    return once.per if isinstance(once := copy.parent_op(), ops.OnceOp) else None


class _Arrival(NamedTuple):
    wait: ops.WaitOp
    origin: Polys


class _Moment(NamedTuple):
    """A time before a wait: the loop variables then, and what is known of them at the wait."""

    values: dict[Atom, Poly]
    known: Point
    turns: int = 0
    """How many iterations back it lies."""


class _History:
    """Follows a future back through swaps, branches and earlier iterations to its copy."""

    def __init__(self, flow: Flow, pool: Pool) -> None:
        self.flow, self.pool = flow, pool
        self.changes = {future: set[Operation]() for future in pool.futures}
        """The ops that give each future another tile, and the ops around those."""
        for future, changes in self.changes.items():
            for op in (op for op in users(future) if future in assigned_futures(op)):
                changes.update((op, *ancestors(op)))

    def arrivals(self) -> dict[ops.FutureDataOp, _Arrival] | None:
        loops = (op for each in self.changes.values() for op in each if isinstance(op, ops.LOOPS))
        if any(loop in self.flow.structure.exits for loop in loops):
            return None
        found: dict[ops.FutureDataOp, _Arrival] = {}
        origins: dict[ops.WaitOp, Polys | None] = {}
        for read in self.pool.reads:
            if (wait := self._wait_before(read)) is None:
                return None
            if wait not in origins:
                origins[wait] = self._before(wait, read.future, _Moment({}, self.flow.points[wait]))
            if (origin := origins[wait]) is None:
                return None
            found[read] = _Arrival(wait, origin)
        return found

    def _wait_before(self, read: ops.FutureDataOp) -> ops.WaitOp | None:
        """The wait that always comes before the read, with no change of the future between."""
        changes = self.changes[read.future]
        for outer in (read, *ancestors(read)):
            if outer in changes and not isinstance(outer, ops.IfOp | ops.ScopeOp):
                return None
            op = outer.prev_op
            while op is not None:
                if isinstance(op, ops.WaitOp) and read.future in op.operands:
                    return op
                if op in changes:
                    return None
                op = op.prev_op
        return None

    def _before(self, op: Operation, future: SSAValue, moment: _Moment) -> Polys | None:
        assert op.parent is not None
        return self._after(op.prev_op, op.parent, future, moment)

    def _after(
        self, op: Operation | None, block: Block, future: SSAValue, moment: _Moment
    ) -> Polys | None:
        """Where the future's tile starts after `op`, or without one at the start of `block`."""
        while op is not None and op not in self.changes[future]:
            if op is future.owner:
                return None
            op = op.prev_op
        if op is None:
            parent = block.parent_op()
            if isinstance(parent, ops.ForOp) and parent in self.changes[future]:
                counter = self.flow.poly(parent.variable).substitute(moment.values)
                return self._entering(parent, counter, future, moment)
            is_plain = isinstance(parent, ops.IfOp | ops.ScopeOp | ops.ForOp)
            return self._before(parent, future, moment) if parent and is_plain else None
        match op:
            case ops.DmaOp():
                origin = self.flow.layout(op.source).origin
                return self._as_of(origin, moment) if self._is_known(origin) else None
            case ops.RotateOp():
                following = op.futures[(op.futures.index(future) + 1) % len(op.futures)]
                return self._before(op, following, moment)
            case ops.ForOp():
                end = maximum(*self._as_of(self.flow.polys(op.operands), moment))
                return self._entering(op, end, future, moment)
            case ops.OnceOp():
                return self._after(op.block.last_op, op.block, future, moment)
            case _:
                taken = self._block_taken(op, moment)
                return taken and self._after(taken.last_op, taken, future, moment)

    def _block_taken(self, op: Operation, moment: _Moment) -> Block | None:
        if isinstance(op, ops.ScopeOp):
            return op.block
        if isinstance(op, ops.IfOp) and self._is_known(
            tuple(self.flow.formula(op.condition).polys())
        ):
            condition = self.flow.formula(op.condition).substitute(moment.values)
            for block, holds in zip(blocks(op), (condition, ~condition), strict=True):
                if self.flow.proves(moment.known, holds):
                    return block
        return None

    def _entering(
        self, loop: ops.ForOp, counter: Poly, future: SSAValue, moment: _Moment
    ) -> Polys | None:
        """At the start of iteration `counter`, which may be the one after the last."""
        if (
            loop.step != 1
            or moment.turns > len(self.pool.futures)
            or not self._is_known(self.flow.polys(loop.operands))
        ):
            return None
        (low,), symbol = (
            self._as_of((self.flow.poly(loop.low),), moment),
            self.flow.loops[loop].counters[0].symbol,
        )
        is_first, is_later = (
            moment.known.guarded(eq(counter, low)),
            moment.known.guarded(gt(counter, low)),
        )
        earlier = _Moment(moment.values | {symbol: counter - 1}, is_later, moment.turns + 1)
        carried = self._after(loop.block.last_op, loop.block, future, earlier)
        initial = self._before(loop, future, moment._replace(known=is_first))
        if carried is None or initial is None:
            return None
        if self.flow.proves(is_first, all_of(map(eq, initial, carried))):
            return carried
        return tuple(choice(eq(counter, low), a, b) for a, b in zip(initial, carried, strict=True))

    def _as_of(self, polys: Polys, moment: _Moment) -> Polys:
        return tuple(poly.substitute(moment.values) for poly in polys)

    def _is_known(self, polys: Polys) -> bool:
        """Whether they only depend on loop variables, and on what precedes the futures."""
        structure = self.flow.structure
        others = symbols_of(polys) - self.flow.counters.keys()
        return all(structure.definition(s) < structure.position[self.pool.home] for s in others)


def _copy_at_waits(
    pool: Pool, tile: Layout, arrivals: dict[ops.FutureDataOp, _Arrival], builder: Builder
) -> None:
    model, per = pool.copies[0], _collective_level(pool.copies[0])
    element, _, storage = spanned(model.destination)
    buffers: dict[ops.WaitOp, SSAValue] = {}
    for read, (wait, origin) in arrivals.items():
        if wait not in buffers:
            make = Materializer(builder.before(wait, like=model))
            sizes = make.values(tile.sizes)
            type = view_type(element, sizes, spanned(tile.base).storage)
            source = builder.value(ops.WindowOp, (tile.base, *sizes, *make.values(origin)), type)
            buffers[wait] = builder.alloc(element, sizes, storage, per)
            buffers[wait].name_hint = read.future.name_hint
            if per:
                builder.after(wait).add(ops.BarrierOp, per=per, implied=UNIT)
                builder.before(wait, like=model).add(ops.BarrierOp, per=per, implied=UNIT)
                builder.at_end(builder.add(ops.OnceOp, bodies=[()], per=per).block)
            builder.dma(source, buffers[wait])
        replace(read, buffers[wait])
    owners = [value.owner for value in (*(c.destination for c in pool.copies), *pool.futures)]
    for op in (*dict.fromkeys(op for future in pool.futures for op in users(future)), *owners):
        assert isinstance(op, Operation)
        erase(op)
