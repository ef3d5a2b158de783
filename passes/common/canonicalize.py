from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, effects
from choreo_dialect.traversal import blocks, erase, inline_before, move_to_end, replace, users, walk

from ..base import FunctionPass


class Canonicalize(FunctionPass):
    """Fold ops, resolve constant branches, flatten needless scopes and delete what is unused.

    Run it after the checks: it deletes an unused view or load even if that is out of bounds.
    """

    name = "choreo-canonicalize"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        canonicalize(function)


def canonicalize(function: ops.FuncOp) -> None:
    builder = Builder(function)
    for op in walk(function)[1:]:
        if isinstance(op, ops.PureOp) and (folded := op.fold(builder.before(op))) is not None:
            replace(op, folded)
    _simplify(function.block, builder)


def _simplify(block: Block, builder: Builder) -> None:
    """Simplify backwards, so that a value's dead users are erased before the value is visited."""
    op = block.last_op
    while op is not None:
        for inner in blocks(op):
            _simplify(inner, builder)
        previous = op.prev_op
        if _is_dead(op):
            for user in (u for result in op.results for u in users(result)):
                erase(user)
            erase(op)
        elif op.regions:
            _simplify_control(op, builder)
        op = previous


def _is_dead(op: Operation) -> bool:
    if op.regions:
        if isinstance(op, ops.ForOp) and op.constant_trips == 0:
            return True
        inside = (inner for block in blocks(op) for inner in block.ops)
        idle = all(isinstance(inner, ops.ResultOp) for inner in inside)
        ends = not isinstance(op, ops.LoopOp) and effects(op) is not Effect.UNKNOWN
        return idle and ends and not any(r.uses for r in op.results)
    if not op.results:
        return isinstance(op, ops.CheckOp) and ops.constant_of(op.condition) == 1
    result = op.results[0]
    if result.first_use is None:
        return isinstance(op, ops.PureOp | ops.LoadOp) or effects(op) is Effect.DECLARES
    return type(op) is ops.AllocOp and all(_only_writes(u, result) for u in users(result))


def _only_writes(op: Operation, buffer: SSAValue) -> bool:
    return isinstance(op, ops.StoreOp | ops.FillOp) and op.view is buffer


def _simplify_control(op: Operation, builder: Builder) -> None:
    if isinstance(op, ops.BranchOp) and (condition := ops.constant_of(op.condition)) is not None:
        taken = op.regions[0 if condition else 1].block
        if isinstance(end := taken.last_op, ops.ResultOp):
            if end.value.type == op.results[0].type:
                value = end.value
                erase(end)
                inline_before(taken, op)
                replace(op, value)
            return
        _unwrap(op, taken, builder)
    elif isinstance(op, ops.ForOp) and op.constant_trips == 1 and not _has_own_exits(op):
        op.variable.replace_all_uses_with(op.low)
        _unwrap(op, op.block, builder)
    elif isinstance(op, ops.ScopeOp) and not _needs_scope(op.block):
        _unwrap(op, op.block, builder)


def _has_own_exits(loop: ops.ForOp) -> bool:
    return any(isinstance(op, ops.ExitOp) and op.target is loop for op in walk(loop))


def _needs_scope(block: Block) -> bool:
    declares = any(Effect.DECLARES in effects(op) for op in block.ops)
    return declares or isinstance(block.last_op, ops.ExitOp)


def _unwrap(op: Operation, block: Block, builder: Builder) -> None:
    """Replace `op` by the contents of one of its blocks."""
    if _needs_scope(block):
        scope = builder.before(op).add(ops.ScopeOp, bodies=[()])
        for inner in list(block.ops):
            move_to_end(inner, scope.block)
    else:
        inline_before(block, op)
    erase(op)
