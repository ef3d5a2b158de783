from collections.abc import Sequence
from math import prod

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE, Formula, all_of, conjuncts, gt, lt
from choreo_dialect.algebra.poly import Poly, product
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import accesses
from choreo_dialect.levels import WARP, Level
from choreo_dialect.materialize import Materializer, source_of
from choreo_dialect.ops.gpu import LaunchOp
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import (
    ancestor_in,
    ancestors,
    find,
    is_defined_in,
    replace,
    users,
    walk,
)
from choreo_dialect.types import element_type, size_in_bytes, spanned

from ..analysis.accesses import buffer_name
from ..analysis.pointers import Pointers
from ..base import FunctionPass
from ..common.teams import product_of
from ..context import tuning
from .heap import Reserve, from_heap, lower_slots


class GpuSizeBuffers(FunctionPass):
    """Give each buffer of a kernel one extent that the host can compute before the launch.

    It is 0 where the host can tell that the buffer is not used. An extent that varies inside the
    kernel counts as its largest value. A buffer that has none, or whose worst case is large and
    may not happen, is taken from the heap when it is declared; so is the storage of slots.
    """

    name = "choreo-gpu-size-buffers"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        launches, builder = find(function, LaunchOp), Builder(function)
        for slots in find(function, ops.SlotsOp) if launches else ():
            if reserves := [op for op in users(slots.result) if isinstance(op, ops.ReserveOp)]:
                lower_slots(slots, reserves, builder)
        for launch in launches:
            sizer = _Sizer(function, launch, builder)
            for op in [op for op in find(launch, ops.AllocOp) if op.sizes and not op.place]:
                name = f"`{buffer_name(op.result)}`"
                if (bounds := sizer.bounds(op)) is None:
                    message = f"the size of {name} is not known at the launch"
                    self.remark(diagnostics, op, f"{message}, so it is taken from the heap")
                    replace(op, from_heap(op, builder))
                elif sizer.is_small(op, bounds) or sizer.is_certain(op, bounds):
                    replace(op, sizer.planned(op, bounds))
                else:
                    message = f"{name} may not need its largest size"
                    self.remark(diagnostics, op, f"{message}; if that is large, it is on the heap")
                    replace(op, from_heap(op, builder, sizer.reserve(op, bounds)))


class _Sizer:
    def __init__(self, function: ops.FuncOp, launch: LaunchOp, builder: Builder) -> None:
        self.function, self.launch, self.builder = function, launch, builder
        self.meaning = Symbolic()

    def _is_for_host(self, item: Poly | Formula) -> bool:
        sources = map(source_of, item.symbols)
        return not any(value is None or is_defined_in(value, self.launch) for value in sources)

    def bounds(self, op: ops.AllocOp) -> list[Poly] | None:
        """For each extent, a value that the host knows and that it never exceeds."""
        found: list[Poly] = []
        for size in self.meaning.polys(op.sizes):
            if self._is_for_host(size):
                found.append(size)
            elif size.interval[1] <= tuning().largest_bounded_extent:
                found.append(Poly.of(max(int(size.interval[1]), 1)))
            else:
                return None
        return found

    def _most_reserved(self, op: ops.AllocOp) -> int:
        """In elements, for one of the block's owners of such a buffer."""
        threads, level = self.launch.block_size, level_at(op)
        owners = (
            threads if level is Level.THREAD else threads // WARP if level is Level.GROUP else 1
        )
        return tuning().most_reserved_bytes // (owners * size_in_bytes(element_type(op.result)))

    def is_small(self, op: ops.AllocOp, bounds: Sequence[Poly]) -> bool:
        most = prod(max(bound.interval[1], 1) for bound in bounds)
        return op.tiling is not None or most <= self._most_reserved(op)

    def is_certain(self, op: ops.AllocOp, bounds: Sequence[Poly]) -> bool:
        """Whether the host knows the size, and whether the declaration runs."""
        conditions = self._conditions(op)
        return bounds == list(self.meaning.polys(op.sizes)) and all(
            condition is not None and self._is_for_host(condition) for condition in conditions
        )

    def _conditions(self, op: Operation) -> list[Formula | None]:
        """What must hold for a block to get to `op`. None stands for what has no formula."""
        meaning, found = self.meaning, list[Formula | None]()
        for parent in ancestors(op):
            if parent is self.launch.region:
                break
            if isinstance(parent, ops.IfOp):
                condition = meaning.formula(parent.condition)
                found += conjuncts(condition if ancestor_in(parent.then.block, op) else ~condition)
            elif isinstance(parent, ops.ForOp):
                found.append(lt(meaning.poly(parent.low), meaning.poly(parent.high)))
            elif isinstance(parent, ops.ParallelOp):
                found += (gt(count, 0) for count in meaning.polys(parent.counts))
            elif not isinstance(parent, ops.ScopeOp):
                found.append(None)
        program = walk(self.launch)
        exits = (e for e in program[: program.index(op)] if isinstance(e, ops.ExitOp))
        return found + [None] * any(exit.target in ancestors(op) for exit in exits)

    def _may_be_used(self, op: ops.AllocOp) -> Formula:
        """By its accesses, as a shared buffer may have been moved out of its branch."""
        pointers = Pointers(self.function)
        using = [
            user
            for user in walk(self.launch)
            if any(op.result in pointers.roots(access.view) for access in accesses(user))
        ]
        first, *others = map(self._conditions, using or [op])
        common = (c for c in first if c is not None and all(c in other for other in others))
        return all_of(filter(self._is_for_host, common))

    def _extents(self, op: ops.AllocOp, bounds: Sequence[Poly]) -> list[SSAValue]:
        used = self._may_be_used(op)
        builder = self.builder.before(self.launch)
        make = Materializer(builder)
        if used is TRUE:
            return make.values(bounds)
        is_used = make.condition(used)
        return [builder.choose(is_used, value, builder.index(0)) for value in make.values(bounds)]

    def planned(self, op: ops.AllocOp, bounds: Sequence[Poly]) -> SSAValue:
        builder, (element, _, storage) = self.builder, spanned(op.result)
        if self.is_small(op, bounds):
            count = Materializer(builder.before(self.launch)).value(product(bounds))
        else:
            count = product_of(builder, self._extents(op, bounds))
        flat = builder.before(op).alloc(element, [count], storage)
        flat.name_hint = op.result.name_hint
        assert isinstance(flat.owner, ops.AllocOp)
        flat.owner.tiling = op.tiling
        return flat

    def reserve(self, op: ops.AllocOp, bounds: Sequence[Poly]) -> Reserve | None:
        """Room for the worst case, at the launches where that is small."""
        if product(bounds).constant is not None:
            return None
        builder, extents = self.builder, self._extents(op, bounds)
        zero, too_many = builder.index(0), builder.index(self._most_reserved(op) + 1)
        count = builder.index(1)
        for extent in extents:  # Each factor is clamped, so that no product overflows.
            factor = builder.binary("min", builder.binary("max", extent, zero), too_many)
            count = builder.binary("min", builder.binary("mul", count, factor), too_many)
        suffices = builder.compare("lt", count, too_many)
        return Reserve(builder.choose(suffices, count, zero), suffices)
