from dataclasses import dataclass

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.attributes import Number, word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import enclosing, replace
from choreo_dialect.types import SCALARS, ForeignType, element_type

from ..analysis.accesses import accesses_by_root
from ..analysis.liveness import Lifetime, lifetimes
from ..analysis.structure import Structure, constant_bytes
from ..base import FunctionPass
from ..context import tuning
from .packing import pack

ALIGNMENT = 64


@dataclass(frozen=True)
class PlanBuffers(FunctionPass):
    """Say where each buffer goes on a CPU.

    Small buffers go on the stack, up to 32 KiB per function, where the C++ compiler can keep them
    in registers. Other constant-sized buffers share a per-thread arena by live range. The rest come
    from per-thread scratch memory. `separate` uses no stack or arena, for the sanitizers.
    """

    name = "choreo-plan-buffers"
    reaches = ops.Stage.LOWERED
    separate: bool = False
    local_bytes: int = 0

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        structure, meaning, builder = Structure(function), Symbolic(), Builder(function)
        stack = tuning().stack_per_function
        arenas: dict[Operation, dict[ops.AllocOp, int]] = {}
        for op in structure.program:
            if not isinstance(op, ops.AllocOp) or op.place or not op.sizes:
                continue
            size = constant_bytes(op, meaning)
            owner = enclosing(op, (ops.DistributeOp, ops.ConcurrentOp, ops.DeferOp, ops.FuncOp))
            assert owner is not None
            op.place = word("scratch")
            if (
                op.result.type.data.storage == "global"
                and owner is function
                and not enclosing(op, ops.LOOPS)
                and (size is None or size > tuning().largest_on_stack)
            ):
                op.place = word("heap")
            elif (
                self.separate
                or size is None
                or not 0 < size < 1 << 40
                or isinstance(element_type(op.result), ForeignType)
            ):
                continue
            elif size <= min(stack, tuning().largest_on_stack):
                op.place, stack = word("stack"), stack - size
                op.operands = [builder.index(extent.offset) for extent in meaning.polys(op.sizes)]
            else:
                arenas.setdefault(owner, {})[op] = size
        if not arenas:
            return
        live = lifetimes(structure)
        for root, accesses in accesses_by_root(structure.program, structure.aliases).items():
            # C++ may keep a pointer for as long as the buffer is in scope.
            if isinstance(op := root.owner, ops.AllocOp) and any(
                isinstance(a.op, ops.CallOp) for a in accesses
            ):
                live[op] = Lifetime(live[op].first, structure.end[op.parent_op() or function])
        for owner, sizes in arenas.items():
            needs = {op: (size, live.get(op, Lifetime(0, -1))) for op, size in sizes.items()}
            offsets = pack(needs, lambda _: ALIGNMENT, self.local_bytes or None)
            builder.at_entry() if owner is function else builder.at_start(owner.regions[0].block)
            builder.location = owner.location
            total = builder.index(max(offsets[op] + size for op, size in sizes.items()))
            arena = builder.alloc(SCALARS["u8"].type, [total], "local")
            arena.name_hint = "arena"
            assert isinstance(arena.owner, ops.AllocOp)
            arena.owner.place = word("scratch")
            for op, offset in offsets.items():
                operands = (arena, *op.sizes)
                replace(
                    op,
                    builder.before(op).value(
                        ops.PlaceOp, operands, op.result.type, offset=Number.of(offset)
                    ),
                )
