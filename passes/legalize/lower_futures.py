from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass
from functools import reduce

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import maximum
from choreo_dialect.algebra.poly import ONE, Poly
from choreo_dialect.attributes import Word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.transfers import GEOMETRY_FIELDS
from choreo_dialect.provenance import name_of, set_name
from choreo_dialect.symbolic import Extent, Geometry
from choreo_dialect.traversal import ancestors, enclosing, erase, find, move_to_end, replace, users
from choreo_dialect.types import FUTURE, SLOTS, PointerType, element_type, spanned

from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.future_pools import Pool
from ..analysis.structure import statement_of
from ..base import FunctionPass

_KEPT_PROPERTIES = ("permutation", "tma", "zfill", "may_alias", "streaming", "read_only")


@dataclass(frozen=True)
class LowerFutures(FunctionPass):
    """Replace futures by variables that point at their data, so that `swap` exchanges pointers.

    Every copy then completes when issued. With `defer`, a copy that is proved safe in flight
    becomes a `choreo.defer` instead, and its wait a `choreo.complete`.
    """

    name = "choreo-lower-futures"
    needs = ("resolve-with",)
    reaches = ops.Stage.LOWERED
    defer: bool = False

    def is_due(self, function: ops.FuncOp) -> bool:
        return bool(find(function, ops.FutureOp))

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if self.is_due(function):
            lower_futures(flow_of(function), defer=self.defer)


def lower_futures(flow: Flow, *, defer: bool = False, borrowed: Collection[Pool] = ()) -> None:
    """Lower all futures. Those of a `borrowed` pool point at their sources, and copy nothing."""
    builder = Builder(flow.structure.function)
    pools = dict.fromkeys(flow.aliases.pools.values())
    lowered = {pool: _LoweredPool(pool, flow, builder, defer, pool in borrowed) for pool in pools}
    of = {future: lowered[pool] for future, pool in flow.aliases.pools.items()}

    def complete(future: SSAValue, *event_slot: SSAValue) -> None:
        if not isinstance(select := future.owner, ops.SelectOp):
            return of[future].complete(future, *event_slot)
        for position, option in enumerate(select.options):
            chosen = builder.compare("eq", select.index, builder.index(position))
            with builder.inside(builder.branch(chosen).then.block):
                complete(option)

    replacements: list[tuple[SSAValue, SSAValue]] = []
    obsolete: list[Operation] = []
    for op in flow.structure.program:
        if isinstance(op, ops.FutureDataOp):
            replacements.append((op.result, of[op.future].read(op)))
        elif isinstance(op, ops.FutureOp):
            of[op.result].declare(op)
        elif isinstance(op, ops.RotateOp):
            of[op.futures[0]].rotate(op)
        elif isinstance(op, ops.WaitLikeOp):
            builder.before(op)
            complete(*op.operands)
        elif isinstance(op, ops.DmaOp) and (op.future or op.after):
            builder.before(statement_of(op))
            for future in op.after:
                complete(future)
            if op.future:
                of[op.future].assign(op)
            else:
                _copy_now(op, builder.before(op))
        elif isinstance(op, ops.AsyncOp):
            builder.before(statement_of(op))
            for future in op.awaited:
                complete(future)
            op.make_synchronous()
            continue
        elif not (isinstance(op, ops.SelectOp) and op.result.type == FUTURE):
            continue
        obsolete.append(op)
    for pool in lowered.values():
        replacements += pool.rehomed
        obsolete += [
            buffer.owner for buffer, _ in pool.rehomed if isinstance(buffer.owner, Operation)
        ]
        pool.resolve_geometry()
    for old, new in replacements:
        old.replace_all_uses_with(new)
    for op in sorted(obsolete, key=flow.structure.position.__getitem__, reverse=True):
        erase(op)


def _copy_now(op: ops.DmaOp, builder: Builder) -> ops.DmaOp:
    properties = {name: op.properties.get(name) for name in _KEPT_PROPERTIES}
    copy = builder.dma(op.source, op.destination, op.pad_operands, None, (), **properties)
    copy.attributes.update(op.attributes)
    return copy


class _LoweredPool:
    """Each future has a variable for each field of its state, declared at the pool's home."""

    def __init__(
        self, pool: Pool, flow: Flow, builder: Builder, defer: bool, borrows: bool
    ) -> None:
        self.pool, self.flow, self.builder, self.borrows = pool, flow, builder, borrows
        self.fields: dict[SSAValue, dict[tuple[str, int], SSAValue]] = {f: {} for f in pool.futures}
        self.rehomed: list[tuple[SSAValue, SSAValue]] = []
        """Buffers whose memory has moved to the pool's home, each with its new view."""
        self.loaded: dict[tuple[SSAValue, str, int], SSAValue] = {}
        self.pending: SSAValue | None = None

        builder.before(pool.home)
        roots = dict.fromkeys(r for c in pool.copies for r in flow.aliases.roots(c.destination))
        allocs = [op for root in roots if isinstance(op := root.owner, ops.AllocOp)]
        owned = [
            op for op in allocs if op.owned and any(c.destination is op.result for c in pool.copies)
        ]
        if borrows:
            self._borrow()
            allocs, owned = [], []
        if defer and any(copy.in_flight for copy in pool.copies):
            self.pending = builder.value(ops.SlotsOp, [builder.index(len(pool.futures))], SLOTS)
        if self.pending or owned:
            for slot, future in enumerate(pool.futures):
                self._add_field(future, "slot", 0, builder.index(slot))
        if pool.reads:
            self._add_data_fields()
        for element in dict.fromkeys(element_type(op.result) for op in owned):
            self._rehome(
                [op for op in owned if element_type(op.result) == element], len(pool.futures)
            )
        for op in allocs if pool.reads or self.pending else ():
            # The future must not outlive a named buffer that it points at.
            owner = op.parent_op()
            outlives = op.parent is pool.home.parent or (
                not isinstance(owner, ops.BranchOp | None) and owner in ancestors(pool.home)
            )
            if (
                not op.owned
                and not outlives
                and flow.structure.position[op] > flow.structure.position[pool.home]
            ):
                self._rehome([op], 1)

    def _borrow(self) -> None:
        for copy in self.pool.copies:
            alloc = copy.destination.owner
            assert isinstance(alloc, ops.AllocOp)
            builder = self.builder.before(alloc)
            strides = Materializer(builder).values(self.flow.layout(alloc.result).strides)
            view = builder.strided(copy.source, builder.index(0), alloc.sizes, strides)
            self.rehomed.append((alloc.result, view))
        self.builder.before(self.pool.home)

    def _add_field(self, future: SSAValue, field: str, axis: int, initial: SSAValue) -> None:
        variable = self.fields[future][field, axis] = self.builder.variable(initial)
        set_name(variable, f"{name_of(future) or 'copy'}.{field}")

    def _add_data_fields(self) -> None:
        data = self.pool.reads[0].result
        layout, builder = self.flow.layout(data), self.builder
        origins = [s.origin for polys in layout.geometry for poly in polys for s in poly.symbols]
        wanted = {(o.field, o.axis) for o in origins if isinstance(o, Geometry) and o.data is data}
        for op in (user for read in self.pool.reads for user in users(read.result)):
            if isinstance(op, ops.GeometryOp):
                wanted.add((op.field.data, int(op.position.value)))
        null = builder.value(ops.NullOp, (), PointerType(element_type(data)))
        for future in self.pool.futures:
            self._add_field(future, "data", 0, null)
            for field, axis in sorted(wanted):
                self._add_field(future, field, axis, builder.index(int(field != "filled")))

    def _rehome(self, allocs: list[ops.AllocOp], slots: int) -> None:
        """Give `allocs` one piece of memory for each slot, which lasts as long as the futures."""
        builder, home, first = self.builder.before(self.pool.home), self.pool.home, allocs[0]
        layouts = [self.flow.layout(op.result) for op in allocs]
        element, _, storage = spanned(first.result)
        per: Word | None = (
            first.per
            if enclosing(first, ops.ParallelOp) is enclosing(home, ops.ParallelOp)
            else None
        )
        largest = reduce(maximum, (layout.count for layout in layouts), ONE)
        known_early = all(isinstance(symbol.origin, Extent) for symbol in largest.symbols)
        if known_early:
            memory = builder.alloc(
                element, Materializer(builder).values([Poly.of(slots), largest]), storage, per
            )
            memory.name_hint = first.result.name_hint
        else:
            memory = builder.value(ops.SlotsOp, [builder.index(slots)], SLOTS, per=per)
        for op, layout in zip(allocs, layouts, strict=True):
            make = Materializer(builder.before(op))
            copies = (c for c in self.pool.copies if c.destination is op.result and op.owned)
            slot = next(
                (self._slot(copy.future) for copy in copies if copy.future), builder.index(0)
            )
            if known_early:
                base = builder.pick(memory, slot)
            else:
                operands = (memory, slot, make.value(layout.count))
                if op.per:  # growing it is collective; the others then only look it up
                    with builder.inside(builder.add(ops.OnceOp, bodies=[()], per=op.per).block):
                        builder.add(ops.ReserveOp, operands, PointerType(element))
                base = builder.value(ops.ReserveOp, operands, PointerType(element))
            strides = make.values(layout.strides)
            view = builder.strided(base, builder.index(0), op.sizes, strides, storage=storage)
            self.rehomed.append((op.result, view))

    def _slot(self, future: SSAValue) -> SSAValue:
        return self.builder.load(self.fields[future]["slot", 0])

    def declare(self, op: ops.FutureOp) -> None:
        if filled := self.fields[op.result].get(("filled", 0)):
            self.builder.before(op).store(filled, (), self.builder.index(0))

    def complete(self, future: SSAValue, *event_slot: SSAValue) -> None:
        if self.pending:
            self.builder.add(ops.CompleteOp, (self.pending, self._slot(future), *event_slot))

    def assign(self, op: ops.DmaOp) -> None:
        assert op.future is not None
        builder = self.builder.before(op)
        if self.pending and op.in_flight:
            deferred = builder.add(ops.DeferOp, (self.pending, self._slot(op.future)), bodies=[()])
            move_to_end(_copy_now(op, builder), deferred.block)
        elif not self.borrows:
            _copy_now(op, builder)
        # Each thread records a collective copy in its own future; a shared future is updated once.
        if enclosing(op, ops.ParallelOp) is enclosing(self.pool.home, ops.ParallelOp):
            builder.after(statement_of(op))
        layout, make = self.flow.layout(op.destination), Materializer(builder)
        for (field, axis), variable in self.fields[op.future].items():
            if field == "data":
                value = builder.address(op.destination, [builder.index(0)] * len(layout.sizes))
            elif field in GEOMETRY_FIELDS:
                value = make.value(layout.geometry[GEOMETRY_FIELDS.index(field)][axis])
            elif field == "filled":
                value = builder.index(1)
            else:
                continue
            builder.store(variable, (), value)

    def rotate(self, op: ops.RotateOp) -> None:
        builder = self.builder.before(op)
        for key in self.fields[op.futures[0]]:
            variables = [self.fields[future][key] for future in op.futures]
            values = [builder.load(variable) for variable in variables]
            for variable, value in zip(variables, values[1:] + values[:1], strict=True):
                builder.store(variable, (), value)

    def read(self, op: ops.FutureDataOp) -> SSAValue:
        builder, layout = self.builder.after(op), self.flow.layout(op.result)
        for (field, axis), variable in self.fields[op.future].items():
            self.loaded[op.result, field, axis] = builder.load(variable)
        make = Materializer(builder)
        geometry = map(make.values, (layout.sizes, layout.strides, layout.room))
        data, storage = self.loaded[op.result, "data", 0], spanned(op.result).storage
        return builder.strided(data, builder.index(0), *geometry, storage=storage)

    def resolve_geometry(self) -> None:
        for read in self.pool.reads:
            for op in users(read.result):
                if isinstance(op, ops.GeometryOp):
                    replace(op, self.loaded[read.result, op.field.data, int(op.position.value)])
