"""Frees scratchpad space by spilling the buffers of waiting instances to global memory."""

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.effects import accesses
from choreo_dialect.traversal import (
    ancestors,
    enclosing,
    erase,
    find,
    inline_before,
    replace,
    users,
    walk,
)
from choreo_dialect.types import element_type, spanned

from ..analysis.pointers import Pointers
from ..common.teams import instance_number


def evict(array: ops.AllocOp) -> bool:
    """Spill a per-instance array from its scratchpad, and return whether that was possible.

    One instance's buffer stays in the scratchpad. Each instance loads its part into that buffer at
    the start of a phase that uses it, and stores the part back at the end.
    """
    if len(array.sizes) == 1:  # It holds scalars, which no callee and no transfer sees.
        array.place = None
        return True
    function = enclosing(array, ops.FuncOp)
    assert function is not None
    pointers, picks = Pointers(function), users(array.result)
    touching = [
        op
        for op in walk(function)
        if any(array.result in pointers.roots(access.view) for access in accesses(op))
    ]
    phases = dict.fromkeys(_phase_of(op, array) for op in (*touching, *picks))
    if None in phases or not all(isinstance(op, ops.PickOp) for op in picks):
        return False
    for deferred in {op.parent_op() for op in touching}:
        if isinstance(deferred, ops.DeferOp):  # Finish it before the buffer is reused.
            inline_before(deferred.block, deferred)
            erase(deferred)
    builder, element = Builder.around(array), element_type(array.result)
    saved = builder.alloc(element, array.sizes, "global")
    own = builder.alloc(element, array.sizes[1:], spanned(array.result).storage)
    assert isinstance(own.owner, ops.AllocOp)
    own.owner.place, own.name_hint, saved.name_hint = array.place, array.result.name_hint, "saved"
    for pick in picks:
        replace(pick, own)
    for phase in filter(None, phases):
        part = builder.at_start(phase.block).pick(saved, instance_number(phase, builder))
        builder.dma(part, own)
        for exit in (op for op in find(phase, ops.YieldOp) if op.target is phase):
            builder.before(exit, like=array).dma(own, part)
        if not isinstance(phase.block.last_op, ops.YieldOp):
            builder.at_end(phase.block).dma(own, part)
    array.place = None
    return True


def _phase_of(op: Operation, array: ops.AllocOp) -> ops.ParallelOp | None:
    """The outermost region around `op` that is not also around the array."""
    outside = set(ancestors(array))
    regions = [r for r in ancestors(op) if isinstance(r, ops.ParallelOp) and r not in outside]
    return regions[-1] if regions else None
