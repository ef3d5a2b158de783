from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly, product
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer, source_of
from choreo_dialect.ops.gpu import LaunchOp, TakeOp
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import (
    ancestors,
    erase,
    find,
    is_defined_in,
    replace,
    users,
)
from choreo_dialect.types import INDEX, PointerType, element_type, spanned

from ..analysis.accesses import buffer_name
from ..base import FunctionPass
from ..context import tuning
from .teams import dense_view, product_of


class GpuSizeBuffers(FunctionPass):
    """Give each buffer of a kernel one extent that the host can compute before the launch.

    An extent that varies inside the kernel counts as its largest value. Without one, the buffer
    is taken from the heap, and taken again when it must grow; so is the storage of slots.
    """

    name = "choreo-gpu-size-buffers"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        launches, builder = find(function, LaunchOp), Builder(function)
        for slots in find(function, ops.SlotsOp) if launches else ():
            if reserves := [op for op in users(slots.result) if isinstance(op, ops.ReserveOp)]:
                _lower_slots(slots, reserves, builder)
        meaning = Symbolic()
        for launch in launches:
            for op in find(launch, ops.AllocOp):
                if op.place or not op.sizes:
                    continue
                bounds = [_bound(size, launch) for size in meaning.polys(op.sizes)]
                known = [bound for bound in bounds if bound is not None]
                if len(known) < len(bounds):
                    message = f"the size of `{buffer_name(op.result)}` is not known at the launch"
                    self.remark(diagnostics, op, f"{message}, so it is taken from the heap")
                    replace(op, _from_heap(op, builder))
                    continue
                count = Materializer(builder.before(launch)).value(product(known))
                element, _, storage = spanned(op.result)
                flat = builder.before(op).alloc(element, [count], storage)
                flat.name_hint = op.result.name_hint
                assert isinstance(flat.owner, ops.AllocOp)
                flat.owner.tiling = op.tiling
                replace(op, flat)


def _bound(size: Poly, launch: LaunchOp) -> Poly | None:
    if not any((v := source_of(s)) is None or is_defined_in(v, launch) for s in size.symbols):
        return size
    most = size.interval[1]
    return Poly.of(max(int(most), 1)) if most <= tuning().largest_bounded_extent else None


def _outside_loops(op: Operation, *needed: SSAValue) -> Operation:
    """The outermost op around `op`, within its region, before which `needed` are defined."""
    for parent in ancestors(op):
        stops = isinstance(parent, ops.ParallelOp | ops.FuncOp)
        if stops or any(is_defined_in(value, parent) for value in needed):
            break
        op = parent
    return op


def _grown(
    builder: Builder, pointer: SSAValue, room: SSAValue, at: list[SSAValue], count: SSAValue
) -> SSAValue:
    """The pointer at some indices, made to have room for `count` elements."""
    had = builder.load(room, at)
    with builder.inside(builder.branch(builder.compare("lt", had, count)).then.block):
        wanted = builder.binary("max", count, builder.binary("add", had, had))
        builder.store(pointer, at, builder.value(TakeOp, [wanted], element_type(pointer)))
        builder.store(room, at, wanted)
    return builder.load(pointer, at)


def _from_heap(op: ops.AllocOp, builder: Builder) -> SSAValue:
    builder.before(_outside_loops(op), like=op)
    pointer = builder.variable(builder.value(ops.NullOp, (), PointerType(element_type(op.result))))
    room = builder.variable(builder.index(0))
    pointer.name_hint, room.name_hint = op.result.name_hint, "room"
    count = product_of(builder.before(op), op.sizes)
    return dense_view(builder, _grown(builder, pointer, room, [], count), op.sizes)


def _lower_slots(op: ops.SlotsOp, reserves: list[ops.ReserveOp], builder: Builder) -> None:
    builder.before(_outside_loops(op, op.count), like=op)
    pointers, room = (
        dense_view(builder, builder.alloc(type, [op.count], "local"), [op.count])
        for type in (reserves[0].result.type, INDEX)
    )
    builder.add(ops.FillOp, (room, builder.index(0)))
    for reserve in reserves:
        builder.before(reserve)
        replace(reserve, _grown(builder, pointers, room, [reserve.slot], reserve.count))
    erase(op)
