"""Kernels whose callees see the hardware's threads, which must then be those of the source."""

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly, product
from choreo_dialect.builder import Builder
from choreo_dialect.levels import INNER_LEVELS, MOST_THREADS, WARP, Level
from choreo_dialect.materialize import source_of
from choreo_dialect.ops.base import shared_per
from choreo_dialect.ops.parallel import hand_over_launch, level_at
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import erase, find, is_defined_in, move_to_end, walk

from ..analysis.roles import Nest, calls_seeing_threads, constant_count, inner_regions
from ..analysis.structure import Structure
from ..analysis.uniformity import VOLATILE, Dependence
from .teams import may_fail, nests_in, new_region, regions_at


def _merge_group(group: ops.ParallelOp, builder: Builder) -> None:
    """Make one thread region of a group region that is nothing but its threads."""
    *before, threads = group.block.ops
    needs_groups = any(
        shared_per(op) is Level.GROUP or isinstance(op, ops.GroupOp | ops.SignalOp | ops.EventOp)
        for op in walk(group)
    )
    if (
        needs_groups
        or not isinstance(threads, ops.ParallelOp)
        or not all(isinstance(op, ops.PureOp) for op in before)
        or any(is_defined_in(count, group) for count in threads.counts)
    ):
        return
    merged = new_region(builder.before(group), Level.THREAD, [*group.counts, *threads.counts])
    hand_over_launch(group, merged)
    variables = (*group.block.args, *threads.block.args)
    for old, new in zip(variables, merged.block.args, strict=True):
        new.name_hint = old.name_hint
        old.replace_all_uses_with(new)
    for op in (*before, *threads.block.ops):
        move_to_end(op, merged.block)
    erase(group)


def nest_for_callees(top: ops.ParallelOp, meaning: Symbolic) -> Nest | None:
    """The groups of a region, if its callees need more threads in each than a warp has."""
    if top.at_level is not Level.GROUP or top.resident:
        return None
    regions = {inner_regions(call)[-1] for call in calls_seeing_threads(top)} - {top}
    most = max((constant_count(meaning, region) or 0 for region in regions), default=0)
    nest = Nest(constant_count(meaning, top) or 0, -(-most // WARP) * WARP)
    return nest if most > WARP and 0 < nest.size <= MOST_THREADS else None


def meet_before_calls(function: ops.FuncOp, top: ops.ParallelOp) -> None:
    """In a resident region, threads must learn of a failed check before a callee waits for them."""
    calls = [call for call in calls_seeing_threads(top) if level_at(call) is Level.THREAD]
    if not calls or not any(map(may_fail, walk(top))):
        return
    dependence, builder = Dependence(Structure(function)), Builder(function)
    for call in calls:
        per = Level.BLOCK if call.sees_block or top.at_level is Level.THREAD else Level.GROUP
        differs = dependence.control[call] | dependence.selection(call)
        if not differs & (VOLATILE | (INNER_LEVELS if per is Level.BLOCK else Level.THREAD)):
            builder.before(call).add(ops.BarrierOp, per=per.word)


def stated_threads(call: Operation, meaning: Symbolic) -> Poly:
    """How many threads the source gives the block where the call stands."""
    return product(n for region in inner_regions(call) for n in meaning.polys(region.counts))


def is_row_major(call: Operation, meaning: Symbolic) -> bool:
    """Whether no hardware thread is idle between the threads of two groups."""
    if level_at(call) is not Level.THREAD:
        return level_at(call) is Level.BLOCK
    *groups, threads = inner_regions(call)
    widths = (group.width if group.resident else WARP for group in groups)
    return all(product(meaning.polys(threads.counts)).constant == width for width in widths)


def block_threads(block: ops.ParallelOp, meaning: Symbolic) -> Poly | None:
    """The size that callees dictate for the block, if they do. The host can compute it."""
    calls = calls_seeing_threads(block)
    wanted = {stated_threads(call, meaning) for call in calls if is_row_major(call, meaning)}
    wanted = {count for count in wanted if count.interval[0] <= MOST_THREADS}
    if not wanted:
        return None
    tops = regions_at(block, Level.BLOCK)
    needs_warps = bool(nests_in(block)) or any(top.at_level is Level.GROUP for top in tops)
    if any(count.constant is None for count in wanted):
        count, *others = wanted
        sources = map(source_of, count.symbols)
        is_known = not any(value is None or is_defined_in(value, block) for value in sources)
        return count if is_known and not (others or needs_warps) else Poly.of(MOST_THREADS)
    resident = (product(meaning.polys(top.counts)) * top.width for top in nests_in(block))
    most = max(1, *(count.offset for count in (*wanted, *resident)))
    return Poly.of(-(-most // WARP) * WARP if needs_warps else most)


def merge_groups_of_callees(function: ops.FuncOp, builder: Builder) -> None:
    for region in find(function, ops.ParallelOp):
        if region.at_level is Level.GROUP and calls_seeing_threads(region):
            _merge_group(region, builder)
