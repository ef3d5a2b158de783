from functools import cache, reduce

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import ceiling_quotient, maximum, minimum, quotient
from choreo_dialect.algebra.formula import le
from choreo_dialect.algebra.poly import ONE, Poly
from choreo_dialect.attributes import Integers, Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.effects import accesses
from choreo_dialect.levels import MOST_THREADS, WARP, Level
from choreo_dialect.materialize import Materializer, huge_symbols, insert_check, source_of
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
from ..common.teams import product_of
from ..context import tuning
from .real_threads import block_threads, is_row_major, stated_threads
from .teams import is_transfer, nests_in, new_region, regions_at

_ELEMENTS_PER_THREAD = 4
_INSTANCES_PER_THREAD = 8


class GpuLaunch(FunctionPass):
    """Put each block region into a `choreo.launch`, and give every region a single count.

    A block has a thread for each instance of its widest region, and enough threads for its copies.
    If a row length is an argument, the block size is computed at launch. When there is one block,
    and its threads or warps share nothing, they are spread over the whole grid. If a callee can see
    the hardware's threads, a block has exactly the threads that the source states.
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
            wanted = _threads(region, meaning) if dictated is None else dictated
            threads, size = wanted.interval[1], None
            if wanted.constant is None:
                size = Materializer(builder.before(region)).value(wanted)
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
    """Whether the host calls C++, which could read memory before an async kernel writes it."""
    return any(level_at(call) is None for call in find(function, ops.CallOp))


def _require_whole_block(
    region: ops.ParallelOp, size: Poly | None, meaning: Symbolic, diagnostics: Diagnostics
) -> None:
    """Reject idle threads where a callee synchronises the block or reads the block's size."""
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
    """Hoist reads of extents and of unmodified host scalars, to become kernel arguments."""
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
        and not threads.resident
        and all(isinstance(op, ops.PureOp) for op in before)
    ):
        return False
    calls, is_group = calls_seeing_threads(threads), threads.at_level is Level.GROUP
    usual = max(tuning().usual_threads // (WARP if is_group else 1), 1)
    if (ops.constant_of(threads.counts[0]) or usual + 1) <= usual:
        return False
    if any(call.sees_block or is_group for call in calls):
        return False
    if calls and (ops.constant_of(threads.counts[0]) or MOST_THREADS + 1) <= MOST_THREADS:
        return False
    block.block.args[0].replace_all_uses_with(builder.index(0))
    for op in before:
        assert op is not None
        move_before(op, block)
    count, width = threads.counts[0], builder.index(MOST_THREADS if calls else usual)
    block.operands = [builder.before(block).binary("cdiv", count, width)]
    part = new_region(builder.before(threads), threads.at_level, [width])
    block.block.args[0].name_hint, part.block.args[0].name_hint = (
        "block",
        threads.at_level.word.data,
    )
    first = builder.at_end(part.block).binary("mul", block.block.args[0], width)
    instance = builder.binary("add", first, part.block.args[0])
    instance.name_hint = threads.block.args[0].name_hint
    threads.block.args[0].replace_all_uses_with(instance)
    exists = builder.branch(builder.compare("lt", instance, count))
    for op in list(threads.block.ops):
        move_to_end(op, exists.then.block)
    erase(threads)
    return True


def _threads(block: ops.ParallelOp, meaning: Symbolic) -> Poly:
    if block.threads:
        return Poly.of(int(block.threads.value))
    fixed, varying = [ONE], list[Poly]()
    for op in (op for op in walk(block)[1:] if level_at(op) is Level.BLOCK):
        if isinstance(op, ops.ParallelOp):
            count = meaning.poly(op.counts[0])
            count *= 1 if op.at_level is Level.THREAD else op.width if op.resident else WARP
            is_whole = count.interval[1] <= MOST_THREADS
        elif is_transfer(op) and not isinstance(op, TensorCopyOp | FinishStoresOp):
            count = ceiling_quotient(
                meaning.layout(accesses(op)[-1].view).count, _ELEMENTS_PER_THREAD
            )
            is_whole = count.interval[1] <= tuning().usual_threads
        else:
            continue
        most = Poly.of(int(count.interval[1]) if is_whole else tuning().usual_threads)
        if count.constant is not None:
            fixed.append(most)
        else:
            varying.append(most if is_whole or not _is_for_host(count, block) else count)
    lengths = [count for count in varying if count.constant is None]
    if lengths and not _has_groups_or_tensors(block):
        wanted = map(_for_length, lengths)
    else:
        wanted = (n if n.constant is not None else Poly.of(tuning().usual_threads) for n in varying)
    return ceiling_quotient(reduce(maximum, dict.fromkeys((*fixed, *wanted))), WARP) * WARP


def _is_for_host(count: Poly, block: ops.ParallelOp) -> bool:
    sources = map(source_of, count.symbols)
    return not huge_symbols(count) and all(v and not is_defined_in(v, block) for v in sources)


def _has_groups_or_tensors(block: ops.ParallelOp) -> bool:
    groups = (op for op in find(block, ops.ParallelOp) if op.at_level is Level.GROUP or op.resident)
    return any(groups) or bool(
        find(block, (TensorCopyOp, ops.EventOp)) or calls_seeing_threads(block)
    )


def _for_length(count: Poly) -> Poly:
    """The block size for rows of `count` elements: small for short rows, large for long ones."""
    usual = Poly.of(tuning().usual_threads)
    wanted = maximum(minimum(count, quotient(usual, 2)), quotient(count, _INSTANCES_PER_THREAD))
    return minimum(wanted, 2 * usual)
