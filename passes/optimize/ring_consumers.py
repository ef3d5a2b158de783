"""Gathers the code of a kernel into one group region, whose groups will be a ring's consumers."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import UNIT, shared_per
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.provenance import location_of
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import (
    ancestor_in,
    ancestors,
    erase,
    find,
    inline_before,
    move_before,
    move_to_end,
    users,
    walk,
)
from choreo_dialect.types import FUTURE, INDEX, spanned

from ..analysis.roles import calls_seeing_threads, constant_count
from ..analysis.structure import Structure
from ..analysis.uniformity import Dependence
from ..analysis.variables import is_plain_variable
from ..common.teams import decode_instance, product_of
from .pipeline_legality import Declined

_COLLECTIVE = (ops.DmaOp, ops.FillOp)
_REPEATED_BY_EACH_GROUP = (
    *(ops.PureOp, ops.LoadOp, ops.FragmentOp, ops.FutureOp, ops.WaitOp, ops.CheckOp),
    *(ops.ForOp, ops.LoopOp, ops.IfOp, ops.ResultOp, ops.ScopeOp),
)


def gather_consumers(kernel: ops.ParallelOp, loops: Sequence[Operation]) -> ops.ParallelOp:
    """A region of one variable that holds the loops and all products. Raises Declined.

    It is the whole body of the kernel, unless some statement can only run as block code.
    """
    if any(call.sees_block for call in find(kernel, ops.CallOp)):
        raise Declined("a callee uses the whole block, which a producer would join")
    _nest_after_yields(kernel)
    regions = filter(_is_block_code, find(kernel, ops.ParallelOp))
    models = [region for region in regions if find(region, ops.GroupOp)]
    if (count := constant_count(Symbolic(), models[0])) is None:
        raise Declined("the number of groups is only known at run time")
    statements = list(kernel.block.ops)
    if _first_obstacle(statements, models[0]):
        fragments = (op for op in find(kernel, ops.FragmentOp) if level_at(op) is Level.BLOCK)
        statements = _hoist_from(_statements_around([*models, *loops, *fragments]))
        if obstacle := _first_obstacle(statements, models[0]):
            line = location_of(obstacle).line
            raise Declined(f"the groups that multiply cannot run line {line} among themselves")
    block_code = [op for top in statements for op in walk(top) if _is_block_code(op)]
    builder = Builder.around(statements[0]).before(statements[0], like=models[0])
    nest = builder.add(
        ops.ParallelOp, [builder.index(count)], bodies=[[INDEX]], level=Level.GROUP.word
    )
    nest.warpgroup, nest.block.args[0].name_hint = models[0].warpgroup, "group"
    for op in statements:
        move_to_end(op, nest.block)
    for op in block_code:
        _give_to_groups(op, nest, builder)
    return nest


def _nest_after_yields(kernel: ops.ParallelOp) -> None:
    """Turn `if (c) yield; rest`, where a whole block agrees on `c`, into `if (c) {} else rest`."""
    dependence = Dependence(Structure(Builder.around(kernel).function))
    for region in find(kernel, ops.ParallelOp):
        statements = list(region.block.ops)
        for n, op in enumerate(statements, 1):
            if not (isinstance(op, ops.IfOp) and isinstance(op.then.block.last_op, ops.YieldOp)):
                continue
            if dependence.of([op.condition]) & ~Level.BLOCK or op.otherwise.block.first_op:
                break
            erase(op.then.block.last_op)
            for later in statements[n:]:
                move_to_end(later, op.otherwise.block)


def is_whole_kernel(nest: ops.ParallelOp) -> bool:
    return isinstance(nest.parent_op(), ops.ParallelOp) and not (nest.prev_op or nest.next_op)


def _is_block_code(op: Operation) -> bool:
    return level_at(op) is Level.BLOCK


def _statements_around(needed: Sequence[Operation]) -> list[Operation]:
    """The shortest run of statements of block code that holds all of these."""
    homes = (op.parent for op in (needed[0], *ancestors(needed[0])) if op.parent)
    home = next(block for block in homes if all(ancestor_in(block, op) for op in needed))
    body, tops = list(home.ops), {ancestor_in(home, op) for op in needed}
    positions = [n for n, op in enumerate(body) if op in tops]
    return body[positions[0] : positions[-1] + 1]


def _hoist_from(statements: list[Operation]) -> list[Operation]:
    """Buffers and values that need nothing of the run go before it, where later code sees them."""
    left = [statements[0]]
    for op in statements[1:]:
        is_movable = op.is_speculatable if isinstance(op, ops.PureOp) else _is_buffer(op)
        if is_movable and not any(value.owner in left for value in op.operands):
            move_before(op, left[0])
        else:
            left.append(op)
    return left


def _is_buffer(op: Operation) -> bool:
    return isinstance(op, ops.AllocOp) and bool(op.sizes) and not op.owned


def _is_block_variable(value: SSAValue) -> bool:
    """Whether only block code assigns this scalar, so that each group can keep its own copy."""
    stores = (op for op in users(value) if isinstance(op, ops.StoreOp))
    is_scalar = isinstance(value.owner, ops.AllocOp) and not spanned(value).rank
    return is_scalar and is_plain_variable(value) and all(map(_is_block_code, stores))


def _first_obstacle(statements: Sequence[Operation], model: ops.ParallelOp) -> Operation | None:
    inside, meaning = {op for top in statements for op in walk(top)}, Symbolic()

    def can_move(op: Operation) -> bool:
        match op:
            case ops.ParallelOp():
                if any(exit.target is op for exit in find(op, ops.YieldOp)):
                    return False
                if op.at_level is Level.THREAD:
                    return not (any(map(shared_per, walk(op))) or calls_seeing_threads(op))
                counts = {constant_count(meaning, region) for region in (op, model)}
                return len(counts) == 1 and op.warpgroup == model.warpgroup
            case ops.AllocOp():
                is_shared = _is_buffer(op) and spanned(op.result).storage == "shared"
                return is_shared or _is_block_variable(op.result)
            case ops.StoreOp():
                return op.view.owner in inside and _is_block_variable(op.view)
            case ops.ExitOp():
                return op.target in inside
            case _:
                return isinstance(op, (*_COLLECTIVE, *_REPEATED_BY_EACH_GROUP))

    def is_tied_outside(op: Operation) -> bool:
        futures = (value.owner for value in op.operands if value.type == FUTURE)
        later = (user for result in op.results for user in users(result))
        return not inside.issuperset([*futures, *later])

    program = (op for top in statements for op in walk(top))
    found = (o for o in program if is_tied_outside(o) or (_is_block_code(o) and not can_move(o)))
    return next(found, None)


def _give_to_groups(op: Operation, nest: ops.ParallelOp, builder: Builder) -> None:
    """Whatever may write memory stands between barriers, so block code stays in order."""
    if _is_buffer(op):
        op.properties["per"] = Level.BLOCK.word
    if not isinstance(op, (ops.ParallelOp, ops.WaitOp, *_COLLECTIVE)):
        return
    for neighbour, place in ((op.prev_op, builder.before), (op.next_op, builder.after)):
        if not (isinstance(neighbour, ops.BarrierOp) and neighbour.shared_per is Level.BLOCK):
            place(op).add(ops.BarrierOp, per=Level.BLOCK.word, implied=UNIT)
    builder.before(op)
    if isinstance(op, _COLLECTIVE):
        move_to_end(op, builder.add(ops.OnceOp, bodies=[()], per=Level.BLOCK.word).block)
    elif isinstance(op, ops.ParallelOp):
        group = nest.block.args[0] if ops.constant_of(nest.counts[0]) != 1 else builder.index(0)
        number = group if op.at_level is Level.GROUP else _deal_out(op, nest, group, builder)
        decode_instance(op.block.args, op.counts, number, builder.before(op))
        inline_before(op.block, op)
        erase(op)


def _deal_out(
    region: ops.ParallelOp, nest: ops.ParallelOp, group: SSAValue, builder: Builder
) -> SSAValue:
    """Put a thread region into a loop that the threads of all groups share. Gives its variable."""
    width, step = builder.index(nest.width), nest.width * int(ops.constant_of(nest.counts[0]) or 0)
    count = product_of(builder, region.counts)
    threads = builder.add(ops.ParallelOp, [width], bodies=[[INDEX]], level=Level.THREAD.word)
    first = builder.at_end(threads.block).binary("mul", group, width)
    loop = builder.loop(builder.binary("add", first, threads.block.args[0]), count, step)
    move_to_end(region, loop.block)
    return loop.variable
