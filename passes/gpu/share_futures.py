from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import (
    ancestors,
    enclosing,
    find,
    is_defined_in,
    move_before,
    move_to_end,
    users,
)

from ..analysis.future_pools import Pool
from ..analysis.structure import Structure
from ..analysis.uniformity import VOLATILE, Dependence
from ..base import FunctionPass
from ..legalize.phases import Phases
from .teams import in_nest, is_team_code


class GpuShareFutures(FunctionPass):
    """Give the futures of collective copies to the block, instead of one to each thread.

    Only the copies of a team's own futures stay in flight; all others are done when issued.
    """

    name = "choreo-gpu-share-futures"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not find(function, ops.FutureOp):
            return
        structure = Structure(function)
        dependence, builder = Dependence(structure), Builder(function)
        for pool in dict.fromkeys(structure.aliases.pools.values()):
            region = enclosing(pool.home, ops.ParallelOp)
            mentions = _mentions(pool)
            if in_nest(pool.home):
                continue  # its threads each keep the future, and no barrier is cut
            stays = is_team_code(pool.home) and all(
                enclosing(op, ops.ParallelOp) is region for op in mentions
            )
            in_block = region and (region.at_level, level_at(region)) == (Level.THREAD, Level.BLOCK)
            if region and in_block and _is_collective(pool, mentions, dependence):
                stays = _share(pool, mentions, region, structure, builder)
            for copy in () if stays else pool.copies:
                copy.in_flight = None


def _mentions(pool: Pool) -> list[Operation]:
    """The statements that assign, exchange or wait for the futures, through `select` too."""
    found = [user for future in pool.futures for user in users(future)]
    for op in found:
        if isinstance(op, ops.SelectOp):
            found += users(op.result)
    return [op for op in dict.fromkeys(found) if not isinstance(op, ops.FutureDataOp)]


def _is_collective(pool: Pool, mentions: list[Operation], dependence: Dependence) -> bool:
    def is_uniform(op: Operation) -> bool:
        if isinstance(op, ops.DmaOp | ops.SelectOp):
            return isinstance(op.parent_op(), ops.OnceOp)
        return not dependence.control.get(op, 0) & (Level.THREAD | VOLATILE)

    # Declaring a future again empties it, which its check may rely on.
    is_checked = any(
        isinstance(user, ops.GeometryOp) and user.field.data == "filled"
        for read in pool.reads
        for user in users(read.result)
    )
    in_loop = any(
        isinstance(op, ops.LOOPS) for f in pool.futures for op in ancestors(_declaration(f))
    )
    pays = pool.reads or any(copy.in_flight for copy in pool.copies)
    return bool(pays) and not (is_checked and in_loop) and all(map(is_uniform, mentions))


def _share(
    pool: Pool,
    mentions: list[Operation],
    region: ops.ParallelOp,
    structure: Structure,
    builder: Builder,
) -> bool:
    """Named destinations leave the region with the futures, or nothing does."""
    roots = dict.fromkeys(r for c in pool.copies for r in structure.aliases.roots(c.destination))
    named = [
        op
        for root in roots
        if isinstance(op := root.owner, ops.AllocOp)
        and not op.owned
        and is_defined_in(root, region)
    ]
    sizes = [size for op in named for size in op.sizes]
    needed = Phases(region, builder.before(region)).invariant_ops(sizes)
    if needed is None:
        return False
    for op in (*needed, *named, *map(_declaration, pool.futures)):
        move_before(op, region)
        op.properties.pop("per", None)
    for copy in pool.copies:  # its slot is then looked up once too, not by each thread
        buffer = copy.destination.owner
        if isinstance(buffer, ops.AllocOp) and buffer.owned and buffer.result.has_one_use():
            move_before(buffer, copy)
            buffer.per = None
    for op in mentions:
        if not isinstance(op.parent_op(), ops.OnceOp):
            once = builder.before(op).add(ops.OnceOp, bodies=[()], per=Level.BLOCK.word)
            move_to_end(op, once.block)
    return True


def _declaration(future: SSAValue) -> Operation:
    assert isinstance(future.owner, ops.FutureOp)
    return future.owner
