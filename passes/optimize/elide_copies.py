from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, eq, ge, le, within
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Access, Effect, Kind, effects
from choreo_dialect.layout import Layout
from choreo_dialect.levels import Level
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import ancestor_in, enclosing, erase, find, users

from ..analysis.accesses import accesses_by_root, accesses_of, buffer_name, is_parameter
from ..analysis.alias import touching
from ..analysis.cache import flow_of
from ..analysis.cost import visits_per_element
from ..analysis.coverage import writes_each_once
from ..analysis.future_pools import futures_of
from ..analysis.loop_dependence import only_touches_memory
from ..analysis.races import Races
from ..analysis.streaming import streams
from ..analysis.structure import statement_of
from ..analysis.uniformity import Dependence
from ..analysis.values import ValueFlow
from ..base import FunctionPass

_ROUNDS = 3
_PACKING_PAYS = 6
"""Visits to each element above which a dense copy of strided rows is worth making."""
_FEW_ROWS = 4
"""So few rows stay in the cache together, however far apart they lie."""
_LONGEST_RANGE = 4000


class Kept(Exception):
    """Why a copy stays."""


@dataclass(frozen=True)
class ElideCopies(FunctionPass):
    """Work on a tile where it lies, instead of staging it in or out, where that cannot be seen.

    A copy stays if it packs a strided tile that is used many times, or takes a tile of sums out.
    """

    name = "choreo-elide-copies"
    needs = ("map-levels",)
    reaches = ops.Stage.OPTIMIZED
    sanitize: bool = False

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if self.sanitize:
            return
        reasons: dict[ops.DmaOp, str] = {}
        for inward in (True, False):
            for _ in range(_ROUNDS):
                staging = [op for op in find(function, ops.DmaOp) if _staged(op, inward)]
                if not staging or not self._round(
                    _Elider(function), staging, inward, reasons, diagnostics
                ):
                    break
        for op, reason in reasons.items():
            if op.parent is not None:
                self.remark(diagnostics, op, f"kept: {reason}")

    def _round(
        self,
        elider: _Elider,
        staging: list[ops.DmaOp],
        inward: bool,
        reasons: dict[ops.DmaOp, str],
        diagnostics: Diagnostics,
    ) -> bool:
        """Whether another round may find more: a chain of copies loses one link in each."""
        chosen: list[tuple[ops.DmaOp, Operation]] = []
        gone: set[SSAValue] = set()
        targets: set[SSAValue] = set()
        postponed = False
        for op in staging:
            buffer, other = (op.destination, op.source) if inward else (op.source, op.destination)
            roots = elider.flow.aliases.roots(other)
            if buffer in targets or not gone.isdisjoint((buffer, *roots)):
                postponed = True
                continue
            try:
                chosen.append((op, elider.plan_in(op) if inward else elider.plan_out(op)))
            except Kept as reason:
                reasons.setdefault(op, str(reason))
                continue
            gone.add(buffer)
            targets.update(roots)
        views = [elider.view_for(op, anchor, inward) for op, anchor in chosen]
        for (op, _), view in zip(chosen, views, strict=True):
            self.remark(
                diagnostics, op, f"elided: `{buffer_name(op.operands[inward])}` is used in place"
            )
            elider.replace(op, op.operands[inward], view)
        return postponed


def _staged(op: ops.DmaOp, inward: bool) -> bool:
    alloc = (op.destination if inward else op.source).owner
    return isinstance(alloc, ops.AllocOp) and not alloc.owned and op.is_plain


def _orders_threads(op: Operation) -> bool:
    """Waiting for one's own copy, or an atomic update, lets no other thread's plain store in."""
    own = isinstance(op, ops.AtomicOp) or bool(futures_of(op))
    return Effect.SYNCHRONIZES in effects(op) and not own


def _may_fail(op: Operation) -> bool:
    return Effect.MAY_STOP in effects(op) and not isinstance(op, ops.ExitOp)


class _Elider:
    def __init__(self, function: ops.FuncOp) -> None:
        self.flow = flow_of(function)
        self.structure = self.flow.structure
        self.accesses = accesses_by_root(self.structure.program, self.flow.aliases)
        self.builder = Builder(function)
        self._contested: dict[Operation, set[SSAValue]] = {}

    def between(self, first: Operation, last: Operation) -> list[Operation]:
        if self.structure.position[last] - self.structure.position[first] > _LONGEST_RANGE:
            raise Kept("the tile is in use for too long to analyse")
        return self.structure.between(first, last)

    def other_accesses(
        self, op: ops.DmaOp, buffer: SSAValue
    ) -> tuple[list[Access], list[Operation]]:
        """The buffer's other accesses, and their statements in the copy's block."""
        if (
            op.future
            and (pool := self.flow.aliases.pools[op.future])
            and (pool.reads or len(pool.futures) > 1)
        ):
            raise Kept("its future is swapped or assigned again")
        if any(not isinstance(f.owner, ops.FutureOp) or len(users(f)) > 2 for f in op.after):
            raise Kept("it follows a copy that is also waited for")
        others = [access for access in self.accesses[buffer] if access.op is not op]
        if any(self.flow.layout(access.view).base is not buffer for access in others):
            raise Kept("the tile is reached through a `select` or a future")
        if any(isinstance(access.op, ops.ReturnOp) for access in others):
            raise Kept("the tile is returned")
        block = statement_of(op).parent
        assert block is not None
        statements = [ancestor_in(block, access.op) for access in others]
        if None in statements or not others:
            raise Kept("the tile is used outside the block of this copy")
        return others, [statement for statement in statements if statement]

    def require_usable(
        self, op: ops.DmaOp, buffer: SSAValue, view: SSAValue, others: list[Access], at: Operation
    ) -> None:
        """`view` can stand for `buffer` from `at` on, and is as quick to work on."""
        flow, layout = self.flow, self.flow.layout(view)
        if isinstance(reshape := view.owner, ops.SpanAsOp) and not flow.proves(
            at, flow.layout(reshape.source).reshape(layout.sizes)[1]
        ):
            raise Kept("no strides describe its reshaped side")
        inside = all_of(ge(start, 0) for start in layout.origin) & layout.fits
        if not flow.proves(at, inside & all_of(map(eq, layout.sizes, flow.layout(buffer).sizes))):
            raise Kept("the tile may be ragged")
        if flow.proves(at, layout.is_contiguous):
            return
        if any(not access.is_certain for access in others) or _is_reshaped(buffer):
            raise Kept("the tile must be contiguous, and the other side is strided")
        rows = [
            stride for size, stride in zip(layout.sizes, layout.strides, strict=True) if size != 1
        ]
        if flow.proves(at, le(layout.count, layout.run * _FEW_ROWS)) and rows[-1] == 1:
            return
        visits = visits_per_element(flow, buffer, others, op)
        if visits > (_PACKING_PAYS if rows[-1] == 1 or self.is_column(op, layout) else 1):
            raise Kept(
                f"it packs a strided tile whose elements are each used about {visits:.0f} times"
            )

    def is_column(self, op: ops.DmaOp, layout: Layout) -> bool:
        """Whether another iteration's tile is one element on, so that lanes can take one each."""
        loops = self.flow.points[op].loops
        if not loops or not isinstance(loops[-1].op, ops.ForOp | ops.ParallelOp):
            return False
        plain = (ops.FutureOp, ops.WaitOp, ops.ParallelOp)
        inside = self.structure.inside(loops[-1].op)
        return all(only_touches_memory(o) or isinstance(o, plain) for o in inside) and any(
            parts[0] == 1 and counter.trips != 1
            for loop in loops
            for counter in loop.counters
            if (parts := layout.start.split(counter.symbol))
        )

    def plan_in(self, op: ops.DmaOp) -> Operation:
        """The op before which the source can take the buffer's place."""
        buffer, statement, position = op.destination, statement_of(op), self.structure.position
        others, statements = self.other_accesses(op, buffer)
        if any(access.writes for access in others):
            passed = all(a.kind is Kind.MAY_WRITE for a in others if a.writes)
            raise Kept(
                "a call may write the tile; its parameter is not `const`"
                if passed
                else "the tile is written"
            )
        if any(position[other] <= position[statement] for other in statements):
            raise Kept("the tile is read before this copy")
        if isinstance(
            self.flow.layout(op.source).base.owner, ops.FutureDataOp
        ) or buffer in self.flow.aliases.roots(op.source):
            raise Kept("its source is the data of a future that is assigned again")
        span = self.between(statement, statements[-1])
        region = enclosing(op, ops.ParallelOp)
        if region and any(_orders_threads(o) for o in span):
            # Past a barrier, the other instances are free to write the source.
            outer = enclosing(region, ops.ParallelOp)
            span = self.structure.inside(
                outer if outer and outer.at_level is Level.GROUP else region
            )
        writes = (access for access in accesses_of(span) if access.writes and access.op is not op)
        if touching(self.flow, op.source, writes, op):
            raise Kept("its source may be written while the tile is in use")
        self.require_usable(op, buffer, op.source, others, op)
        self.require_views_below(buffer, statement)
        return statement

    def require_views_below(self, buffer: SSAValue, first: Operation) -> None:
        """Its replacement is made at `first`, so the buffer's users must follow in that block."""
        position, block = self.structure.position, first.parent
        assert block is not None
        for user in users(buffer):
            if position[user] < position[first] or ancestor_in(block, user) is None:
                raise Kept("a view of the tile is made above its first use")

    def plan_out(self, op: ops.DmaOp) -> Operation:
        """The op before which the destination can take the buffer's place."""
        flow, structure = self.flow, self.structure
        buffer, statement, destination = op.source, statement_of(op), flow.layout(op.destination)
        others, statements = self.other_accesses(op, buffer)
        if any(structure.position[other] >= structure.position[statement] for other in statements):
            raise Kept("the tile is used after this copy")
        alloc = buffer.owner
        assert isinstance(alloc, ops.AllocOp)
        first = statements[0]
        if alloc.parent is not statement.parent and not self.overwrites(first, buffer, others):
            raise Kept("the tile may hold values from an earlier iteration")
        self.require_views_below(buffer, first)
        if destination.grid is None or any(
            structure.definition(s) >= structure.position[first]
            for s in (destination.base, *destination.symbols)
        ):
            raise Kept("its destination is not known before the tile is written")
        span = self.between(first, statement)
        if any(isinstance(o, ops.ExitOp) and o.target not in span for o in span):
            raise Kept("an exit may skip this copy")
        if any(_may_fail(o) for o in span):
            if is_parameter(destination.base):
                raise Kept("a check or a call may fail, and leave the caller's buffer half written")
            if not self.exists_before(op.destination, first):
                raise Kept("its destination is only checked after the tile is written")
        regions = [loop.op for loop in flow.points[op].loops if isinstance(loop.op, ops.ParallelOp)]
        ordered = any(_orders_threads(o) and enclosing(o, ops.ParallelOp) in regions for o in span)
        if ordered or alloc.per:
            span = structure.inside(regions[-2] if len(regions) > 2 else regions[-1])
        if touching(flow, op.destination, (a for a in accesses_of(span) if a.op is not op), op):
            raise Kept("its destination may be in use while the tile is computed")
        if any(c.asynchronous for c in self._copies(destination.base) if c is not op):
            raise Kept("another copy of its destination may be in flight")
        self.require_usable(op, buffer, op.destination, others, first)
        visits = visits_per_element(flow, buffer, others, op)
        if visits > _PACKING_PAYS and all(access.is_certain for access in others):
            raise Kept("the tile accumulates, which is quicker in a buffer of its own")
        is_padded = any(copy.amounts for copy in self._copies(buffer))
        if is_padded and streams(flow, self.accesses, op):
            raise Kept("it writes the padded rows past the cache, as whole lines")
        if any(destination.base in self.contested(region) for region in regions):
            raise Kept("several instances may write the same destination")
        return first

    def exists_before(self, view: SSAValue, at: Operation) -> bool:
        """Whether the views that `view` is made from are known to be valid at `at` already."""
        flow, op = self.flow, view.owner
        if (
            not isinstance(op, ops.ViewOp)
            or self.structure.position[op] < self.structure.position[at]
        ):
            return True
        layout, parent = flow.layout(view), flow.layout(op.operands[0])
        valid = all_of(map(within, parent.origin, parent.frame))
        if isinstance(op, ops.SpanAsOp):
            valid &= parent.fits & eq(layout.count, parent.count)
        elif isinstance(op, ops.PickOp):
            valid &= within(flow.poly(op.index), parent.sizes[0])
        return flow.proves(at, valid) and self.exists_before(op.operands[0], at)

    def _copies(self, root: SSAValue) -> list[ops.DmaOp]:
        return [access.op for access in self.accesses[root] if isinstance(access.op, ops.DmaOp)]

    def overwrites(self, statement: Operation, buffer: SSAValue, others: list[Access]) -> bool:
        """Whether the statement writes all of the buffer, and does nothing else with it."""
        inside = [
            a for a in others if a.op is statement or self.structure.contains(statement, a.op)
        ]
        return len(inside) == 1 and writes_each_once(self.flow, statement, inside[0], buffer)

    @cached_property
    def _values(self) -> tuple[ValueFlow, Dependence]:
        return ValueFlow(
            self.structure.function, self.structure, distinct_arguments=False
        ), Dependence(self.structure)

    def contested(self, region: Operation) -> set[SSAValue]:
        """Equal writes by several instances are no race, but the steps towards them would be."""
        if region not in self._contested:
            assert isinstance(region, ops.ParallelOp)
            races = Races(*self._values, region, with_calls=True)
            self._contested[region] = {
                conflict.first.footprint.root for conflict in races.conflicts()
            }
        return self._contested[region]

    def view_for(self, op: ops.DmaOp, anchor: Operation, inward: bool) -> SSAValue:
        """The other side of the copy, as a frame of its own like the buffer's."""
        builder = self.builder.before(anchor, like=op)
        make, other = Materializer(builder), op.operands[not inward]
        layout, sizes = self.flow.layout(other), self.flow.layout(op.operands[inward]).sizes
        if not inward:  # its own ops stand further down
            root = self.flow.layout(layout.base)
            if layout.strides == root.strides and layout.frame == root.frame and layout.offset == 0:
                operands = (layout.base, *make.values(sizes), *make.values(layout.origin))
                other = builder.value(ops.WindowOp, operands, other.type)
            else:
                return builder.strided(
                    layout.base,
                    make.value(layout.start),
                    make.values(sizes),
                    make.values(layout.strides),
                )
        return builder.strided(
            other, builder.index(0), make.values(sizes), make.values(layout.strides)
        )

    def replace(self, op: ops.DmaOp, buffer: SSAValue, view: SSAValue) -> None:
        statement = statement_of(op)
        for future in op.after:
            self.builder.before(statement, like=op).add(ops.WaitOp, (future,))
        erase(statement)
        for access in self.accesses[buffer]:
            if isinstance(other := access.op, ops.DmaOp) and other is not op:
                other.in_flight = None  # it was proved safe for the buffer, not for the view
        buffer.replace_all_uses_with(view)
        assert isinstance(buffer.owner, Operation)
        erase(buffer.owner)


def _is_reshaped(view: SSAValue) -> bool:
    return any(
        isinstance(user, ops.SpanAsOp | ops.RestrideOp | ops.StridedOp)
        or (isinstance(user, ops.ViewOp) and _is_reshaped(user.result))
        for user in users(view)
    )
