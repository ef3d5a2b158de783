from dataclasses import dataclass

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Integers, Number, word
from choreo_dialect.builder import Builder, view_type
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.levels import Level
from choreo_dialect.ops.gpu import ARENA, LaunchOp, PositionOp
from choreo_dialect.ops.hopper import AbortFlagOp
from choreo_dialect.ops.lanes import VECTOR_BYTES
from choreo_dialect.ops.memory import tiling_of
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import ancestors, find, replace, users
from choreo_dialect.types import INDEX, INT_MAX, element_type, size_in_bytes, spanned

from ...targets.cuda import ARCHITECTURES, MOST_STATIC_BYTES, Architecture
from ..analysis.accesses import buffer_name
from ..analysis.liveness import Lifetime, lifetimes
from ..analysis.pointers import Pointers
from ..analysis.structure import Structure
from ..base import FunctionPass
from ..context import tuning
from ..legalize.packing import pack
from ..legalize.plan_buffers import ALIGNMENT
from .teams import dense_view, group_width, is_private


@dataclass(frozen=True)
class GpuPlanMemory(FunctionPass):
    """Say where each buffer of a kernel goes.

    A thread's small buffers stay in registers or local memory. All others go in the block's shared
    memory, with a part for each warp or thread, and are packed by live range. What does not fit
    spills to global memory. For a run-time size, or a size that only some devices hold, the launch
    decides.
    """

    name = "choreo-gpu-plan-memory"
    reaches = ops.Stage.LOWERED
    arch: str = "sm_80"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        launches = [launch for launch in find(function, LaunchOp) if not launch.limit.value]
        if not launches:
            return
        if self.arch not in ARCHITECTURES:
            message = f"arch is {self.arch}, but must be one of {', '.join(ARCHITECTURES)}"
            return diagnostics.error(location_of(function), "invalid-value", message)
        builder, pointers = Builder(function), Pointers(function)
        buffers = {launch: _give_to_block(launch, pointers, builder) for launch in launches}
        architecture = ARCHITECTURES[self.arch]
        limit = min(architecture.shared_bytes, tuning().most_shared_bytes)
        live = lifetimes(Structure(function))
        for op in (op for allocs in buffers.values() for op in allocs if _is_for_signals(op)):
            live[op] = Lifetime(0, INT_MAX)  # an aborting kernel reads them at the end
        for launch, allocs in buffers.items():
            launch.limit = Number.of(limit)
            offsets = _fit(allocs, live, min(limit, _assured(launch, architecture)))
            if any(_stays_on_chip(op) and op not in offsets for op in allocs):
                offsets = _fit(allocs, live, limit)
            if unplaced := [op for op in allocs if _stays_on_chip(op) and op not in offsets]:
                return _refuse(allocs, unplaced[0], limit, diagnostics)
            ends = (offset + (_bytes(op) or 0) for op, offset in offsets.items())
            launch.shared = Number.of(-(-max(ends, default=0) // VECTOR_BYTES) * VECTOR_BYTES)
            for op in allocs:
                arena = launch.block.args[0] if op in offsets else _workspace(launch, op, builder)
                if op not in offsets and (size := _bytes(op)):
                    message = f"`{buffer_name(op.result)}` spills to global memory"
                    if _may_be_near(op, launch):
                        message += f" unless the device has room for its {size} bytes"
                    else:
                        message += f": its {size} bytes do not fit on chip in {self.arch}"
                    self.remark(diagnostics, op, message)
                _place(op, arena, offsets.get(op, 0), builder)


def _assured(launch: LaunchOp, architecture: Architecture) -> int:
    """The shared memory that every device has, whatever the callees declare for themselves."""
    declares = any(call.sees for call in find(launch, ops.CallOp))
    return architecture.least_shared_bytes - MOST_STATIC_BYTES * declares


def _may_be_near(op: ops.AllocOp, launch: LaunchOp) -> bool:
    return (_bytes(op) or 0) <= launch.limit.value - launch.shared.value


def _bytes(op: ops.AllocOp) -> int | None:
    if tiling := tiling_of(op.result):
        return tiling.size
    count = ops.constant_of(op.sizes[0]) if op.sizes else 1
    return None if count is None else max(int(count), 1) * size_in_bytes(element_type(op.result))


def _give_to_block(launch: LaunchOp, pointers: Pointers, builder: Builder) -> list[ops.AllocOp]:
    """Keep small buffers with their threads, and return those that need the block's memory."""
    allocs = find(launch, ops.AllocOp)
    own = [
        op
        for op in allocs
        if level_at(op) is Level.THREAD and op.result not in pointers.atomic_roots
    ]
    room = tuning().local_per_kernel - sum(_bytes(op) or 0 for op in allocs if op.place)
    # The smallest come first, as they are the likeliest to end up in registers.
    for op in sorted(
        (op for op in own if op.sizes and not op.place), key=lambda op: _bytes(op) or 0
    ):
        if (size := _bytes(op)) and size <= min(room, tuning().largest_local):
            op.place, room = word("stack"), room - size
    scalars = {op for op in own if not op.sizes}
    return [
        op if level_at(op) is Level.BLOCK else _sliced(op, launch, builder)
        for op in allocs
        if not (op.place or op in scalars or is_private(op.result))
    ]


def _sliced(op: ops.AllocOp, launch: LaunchOp, builder: Builder) -> ops.AllocOp:
    """A buffer of the block with an aligned part for each warp or thread that can declare `op`."""
    level, (element, _, storage) = level_at(op), spanned(op.result)
    outermost = [r for r in ancestors(op) if isinstance(r, ops.ParallelOp)][-2]
    parts = launch.block_size // (group_width(op) if level is Level.GROUP else 1)
    if outermost.at_level == level:
        parts = max(min(parts, int(ops.constant_of(outermost.counts[0]) or parts)), 1)
    builder.before(launch, like=op)
    each = builder.index(VECTOR_BYTES // size_in_bytes(element))
    count = op.sizes[0] if op.sizes else builder.index(1)
    pitch = builder.binary("mul", builder.binary("cdiv", count, each), each)
    total = builder.binary("mul", pitch, builder.index(parts))
    whole = builder.before(outermost, like=op).alloc(element, [total], storage)
    whole.name_hint = op.result.name_hint
    position = builder.before(op).value(PositionOp, (), INDEX, level=level and level.word)
    replace(op, dense_view(builder, whole, op.sizes, builder.binary("mul", position, pitch)))
    assert isinstance(whole.owner, ops.AllocOp)
    return whole.owner


def _is_for_signals(op: ops.AllocOp) -> bool:
    return any(isinstance(user, ops.EventOp | AbortFlagOp) for user in users(op.result))


def _stays_on_chip(op: ops.AllocOp) -> bool:
    return op.tiling is not None or _is_for_signals(op)


def _alignment(op: ops.AllocOp) -> int:
    tiling = tiling_of(op.result)
    return tiling.alignment if tiling else VECTOR_BYTES if _is_for_signals(op) else ALIGNMENT


def _fit(
    allocs: list[ops.AllocOp], live: dict[ops.AllocOp, Lifetime], limit: int
) -> dict[ops.AllocOp, int]:
    """Shared-memory offsets for constant-sized buffers, dropping the largest until they fit."""
    sizes = {op: size for op in allocs if (size := _bytes(op)) and size <= limit}
    while True:
        offsets = pack(
            {op: (size, live.get(op, Lifetime(0, -1))) for op, size in sizes.items()},
            _alignment,
            limit,
        )
        if all(offsets[op] + size <= limit for op, size in sizes.items()):
            return offsets
        del sizes[max(sizes, key=lambda op: (not _stays_on_chip(op), sizes[op]))]


def _refuse(
    allocs: list[ops.AllocOp], unplaced: ops.AllocOp, limit: int, diagnostics: Diagnostics
) -> None:
    needed = [op for op in allocs if _stays_on_chip(op)]
    notes = [
        Note(location_of(op), f"`{buffer_name(op.result)}` takes {_bytes(op)} bytes")
        for op in needed
    ]
    message = f"this kernel's tiles and events need more than a block's {limit} bytes"
    diagnostics.error(location_of(unplaced), "scratchpad-overflow", message, notes)


def _workspace(launch: LaunchOp, op: ops.AllocOp, builder: Builder) -> SSAValue:
    if _may_be_near(op, launch):
        launch.near = Integers((*launch.near.data, len(launch.workspaces)))
    each = builder.before(launch, like=op).index(size_in_bytes(element_type(op.result)))
    size = builder.binary("mul", op.sizes[0], each) if op.sizes else each
    launch.operands = [*launch.operands, size]
    arena = launch.block.insert_arg(ARENA, len(launch.block.args))
    arena.name_hint = "workspace"
    return arena


def _place(op: ops.AllocOp, arena: SSAValue, offset: int, builder: Builder) -> None:
    element, _, storage = spanned(op.result)
    sizes = op.sizes or [builder.index(1)]
    placed = builder.before(op).value(
        ops.PlaceOp, (arena, *sizes), view_type(element, sizes, storage), offset=Number.of(offset)
    )
    placed.name_hint = op.result.name_hint
    assert isinstance(placed.owner, ops.PlaceOp)
    placed.owner.tiling = op.tiling
    replace(op, placed if op.sizes else dense_view(builder, placed, ()))
