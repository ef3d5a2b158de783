"""Lets the `tma` store of a persistent block's tile go on while the block multiplies the next."""

from xdsl.ir import Block, Operation

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.ops.base import UNIT
from choreo_dialect.traversal import ancestor_in, enclosing, erase, move_before, users
from choreo_dialect.types import FUTURE, spanned

from ..analysis.accesses import accesses_by_root
from ..analysis.structure import Structure


def overlap_store(function: ops.FuncOp, body: Block) -> None:
    """`body` is what the consumers do for one tile. Only its last statement may stay in flight."""
    work = [op for op in body.ops if not isinstance(op, ops.PureOp | ops.BarrierOp)]
    store = work[-1].block.last_op if isinstance(work[-1], ops.OnceOp) else work[-1]
    if not (isinstance(store, ops.DmaOp) and store.tma) or _is_used(store):
        return
    structure, rounds = Structure(function), enclosing(store, ops.ForOp)
    tiles, results = map(structure.aliases.roots, (store.source, store.destination))
    alloc = tiles[0].owner
    if not (rounds and len(tiles) == len(results) == 1 and isinstance(alloc, ops.AllocOp)):
        return
    by_root = accesses_by_root(structure.inside(rounds), structure.aliases)
    writers = [ancestor_in(body, access.op) for access in by_root[tiles[0]] if access.writes]
    is_alone = all(access.op is store for access in by_root[results[0]])
    is_fixed = alloc.parent is body and alloc.constant_count is not None
    if is_alone and is_fixed and spanned(alloc.result).storage == "shared" and writers:
        move_before(alloc, rounds)
        _leave_in_flight(store, writers[0] or work[0], rounds)


def _is_used(store: ops.DmaOp) -> bool:
    return bool(store.after) or (store.future is not None and len(users(store.future)) > 1)


def _leave_in_flight(store: ops.DmaOp, first_writer: Operation, rounds: ops.ForOp) -> None:
    """The first tile waits for an empty future, which is no wait."""
    builder, once = Builder.around(rounds).before(rounds, like=store), store.parent_op()
    future = builder.add(ops.FutureOp, (), FUTURE).result
    future.name_hint = "stored"
    for place in (lambda: builder.before(first_writer), lambda: builder.after(rounds)):
        place().add(ops.WaitOp, [future])
        if isinstance(once, ops.OnceOp):
            builder.add(ops.BarrierOp, per=once.per, implied=UNIT)
    builder.before(store).dma(
        store.source,
        store.destination,
        (),
        future,
        (),
        asynchronous=UNIT,
        tma=UNIT,
        zfill=store.zfill,
    )
    erase(store)
