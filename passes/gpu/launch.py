from functools import cache
from math import prod

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import le
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.attributes import Integers, Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.effects import accesses
from choreo_dialect.levels import MOST_THREADS, WARP, Level
from choreo_dialect.materialize import Materializer, insert_check
from choreo_dialect.obligations import Obligation
from choreo_dialect.ops.gpu import ARENA, BlockSizeOp, LaunchOp
from choreo_dialect.ops.hopper import FinishStoresOp, TensorCopyOp
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.provenance import location_of
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import (
    enclosing,
    erase,
    find,
    is_defined_in,
    move_before,
    move_to_end,
    users,
    walk,
)

from ..analysis.roles import calls_seeing_threads
from ..base import FunctionPass
from ..context import tuning
from .real_threads import block_threads, is_row_major, stated_threads
from .teams import is_transfer, nests_in, new_region, product_of, regions_at

_ELEMENTS_PER_THREAD = 4


class GpuLaunch(FunctionPass):
    """Put each block region into a `choreo.launch`, and give every region a single count.

    A block has a thread for each instance of its widest region, and enough for its copies. The
    threads of a single block that share nothing are dealt out to the whole grid. Where callees see
    the hardware's threads, a block has exactly those that the source states.
    """

    name = "choreo-gpu-launch"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        builder = Builder(function)
        for region in regions_at(function, None):
            if enclosing(region, LaunchOp):
                continue
            _refuse_host_calls(region, diagnostics)
            for inner in find(region, ops.ParallelOp):
                _flatten(inner, builder)
            _read_host_values_before(region)
            if not find(region, TensorCopyOp) and _spread_over_grid(region, builder):
                self.remark(diagnostics, region, "its threads are dealt out to the whole grid")
            meaning = Symbolic()
            dictated = block_threads(region, meaning)
            _require_whole_block(region, dictated, meaning, diagnostics)
            threads = _threads(region) if dictated is None else dictated.interval[1]
            if dictated is not None and dictated.constant is None:
                size = Materializer(builder.before(region)).value(dictated)
            else:
                size = None
            if _has_host_calls(function):
                region.asynchronous = None
            launch = builder.before(region).add(
                LaunchOp,
                region.counts,
                bodies=[[ARENA]],
                threads=Number.of(int(max(min(threads, MOST_THREADS), 1))),
                shared=Number.of(0),
                limit=Number.of(0),
                near=Integers(()),
            )
            launch.block.args[0].name_hint = "shared"
            if size:
                builder.at_end(launch.block).insert(BlockSizeOp(size))
            move_to_end(region, launch.block)


def _has_host_calls(function: ops.FuncOp) -> bool:
    """A callee could look at what a kernel has not written yet."""
    return any(level_at(call) is None for call in find(function, ops.CallOp))


def _require_whole_block(
    region: ops.ParallelOp, size: Poly | None, meaning: Symbolic, diagnostics: Diagnostics
) -> None:
    """A callee that waits for its block, or reads its size, cannot have idle threads beside it."""
    calls = [call for call in calls_seeing_threads(region) if call.sees_block]
    for call in calls:
        if stated_threads(call, meaning) != size or not is_row_major(call, meaning):
            message = (
                f"`{call.callee.data}` uses its whole block, so this region must have all the "
                f"kernel's threads, and at most {MOST_THREADS}; any other is not supported"
            )
            diagnostics.error(location_of(call), "unsupported", message)
    if calls and size is not None and size.interval[1] > MOST_THREADS:
        message = ["this region has ", size, f" threads, and at most {MOST_THREADS} fit"]
        insert_check(Obligation(le(size, MOST_THREADS), "limit", message), Builder.around(region))


def _refuse_host_calls(region: ops.ParallelOp, diagnostics: Diagnostics) -> None:
    for call in find(region, ops.CallOp):
        if call.host_only:
            diagnostics.error(
                location_of(call),
                "misplaced",
                f"`{call.callee.data}` is host code, which a GPU cannot run; "
                "declare it `__co_device__`, or `__co_any__` if the host calls it too",
                [Note(location_of(region), "this region is a kernel")],
            )


def _flatten(region: ops.ParallelOp, builder: Builder) -> None:
    counts, variables = list(region.counts), list(region.block.args)
    if len(counts) == 1:
        return
    if region.at_level is Level.BLOCK and nests_in(region):
        # Authors order their tiles for the L2 cache as CUDA does: x runs fastest.
        counts, variables = counts[::-1], variables[::-1]
    builder.before(region)
    inner = [product_of(builder, counts[axis + 1 :]) for axis in range(len(counts))]
    region.operands = [builder.binary("mul", counts[0], inner[0])]
    instance = region.block.insert_arg(variables[0].type, len(variables))
    instance.name_hint = "instance"
    builder.at_start(region.block)
    for variable, count, below in zip(variables, counts, inner, strict=True):
        value = builder.binary("div", instance, below)
        value = builder.binary("rem", value, count) if variable is not variables[0] else value
        value.name_hint = value.name_hint if value is instance else variable.name_hint
        variable.replace_all_uses_with(value)
    for variable in variables:
        region.block.erase_arg(variable)


def _read_host_values_before(region: ops.ParallelOp) -> None:
    """Extents, and the host's scalars that the region leaves alone, become its arguments."""
    inside = walk(region)
    members = set(inside)

    @cache
    def is_only_read(variable: SSAValue) -> bool:
        return all(
            isinstance(user, ops.LoadOp) or (isinstance(user, ops.StoreOp) and user not in members)
            for user in users(variable)
        )

    for op in inside:
        if isinstance(op, ops.ExtentOp) or (
            isinstance(op, ops.LoadOp)
            and isinstance(op.view.owner, ops.AllocOp)
            and not is_defined_in(op.view, region)
            and is_only_read(op.view)
        ):
            move_before(op, region)


def _spread_over_grid(block: ops.ParallelOp, builder: Builder) -> bool:
    *before, threads = block.block.ops or (None,)
    if not (
        ops.constant_of(block.counts[0]) == 1
        and isinstance(threads, ops.ParallelOp)
        and threads.at_level is Level.THREAD
        and not threads.resident
        and all(isinstance(op, ops.PureOp) for op in before)
        and (ops.constant_of(threads.counts[0]) or tuning().usual_threads + 1)
        > tuning().usual_threads
    ):
        return False
    calls = calls_seeing_threads(threads)
    if any(call.sees_block for call in calls):
        return False
    if calls and (ops.constant_of(threads.counts[0]) or MOST_THREADS + 1) <= MOST_THREADS:
        return False
    block.block.args[0].replace_all_uses_with(builder.index(0))
    for op in before:
        assert op is not None
        move_before(op, block)
    count, width = (
        threads.counts[0],
        builder.index(MOST_THREADS if calls else tuning().usual_threads),
    )
    block.operands = [builder.before(block).binary("cdiv", count, width)]
    part = new_region(builder.before(threads), Level.THREAD, [width])
    block.block.args[0].name_hint, part.block.args[0].name_hint = "block", "thread"
    first = builder.at_end(part.block).binary("mul", block.block.args[0], width)
    instance = builder.binary("add", first, part.block.args[0])
    instance.name_hint = threads.block.args[0].name_hint
    threads.block.args[0].replace_all_uses_with(instance)
    exists = builder.branch(builder.compare("lt", instance, count))
    for op in list(threads.block.ops):
        move_to_end(op, exists.then.block)
    erase(threads)
    return True


def _threads(block: ops.ParallelOp) -> int:
    meaning, wanted = Symbolic(), [float(WARP)]
    for op in walk(block)[1:]:
        if isinstance(op, ops.ParallelOp) and level_at(op) is Level.BLOCK:
            count = meaning.poly(op.counts[0]).interval[1]
            count *= 1 if op.at_level is Level.THREAD else op.width if op.resident else WARP
            wanted.append(count if count <= MOST_THREADS else tuning().usual_threads)
        elif (
            is_transfer(op)
            and level_at(op) is Level.BLOCK
            and not isinstance(op, TensorCopyOp | FinishStoresOp)
        ):
            sizes = meaning.layout(accesses(op)[-1].view).sizes
            elements = prod(max(size.interval[1], 1) for size in sizes)
            wanted.append(min(elements / _ELEMENTS_PER_THREAD, tuning().usual_threads))
    return int(-(-max(wanted) // WARP) * WARP)
