from __future__ import annotations

from collections.abc import Iterable, Sequence
from itertools import takewhile

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, accesses, effects
from choreo_dialect.levels import Level
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import (
    ancestor_in,
    ancestors,
    blocks,
    erase,
    find,
    inline_before,
    is_defined_in,
    move_to_end,
    replace,
    users,
    walk,
)
from choreo_dialect.types import element_type, is_float, is_spanned

from ..analysis.flow import Flow
from ..analysis.loop_dependence import carried_dependence, only_touches_memory
from ..base import FunctionPass
from .teams import new_region


class GpuOffloadStatements(FunctionPass):
    """Make kernels of the host statements that touch elements in a `stream_ordered` function.

    An independent loop becomes a thread region, and any other run of statements the code of one
    block. A float that a run computes reaches later kernels through device memory. A run stays on
    the host if it calls C++ or prints, or if the host or a check needs one of its values.
    """

    name = "choreo-gpu-offload-statements"
    reaches = ops.Stage.LOWERED

    def needs_for(self, function: ops.FuncOp) -> Sequence[str]:
        return ["lower-shapes"] if function.stream_ordered else []

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not function.stream_ordered:
            return
        offloader = _Offloader(function)
        offloader.visit(function.block)
        for op, verdict in offloader.verdicts:
            self.remark(diagnostics, op, verdict)


def _is_variable(value: SSAValue) -> bool:
    return isinstance(value.owner, ops.AllocOp) and not value.owner.sizes


def _touches_elements(statement: Operation) -> bool:
    views = (access.view for op in walk(statement) for access in accesses(op))
    return not isinstance(statement, ops.ReturnOp) and not all(map(_is_variable, views))


def _inputs(statement: Operation) -> list[SSAValue]:
    used = (value for op in walk(statement) for value in op.operands)
    return [value for value in dict.fromkeys(used) if not is_defined_in(value, statement)]


def _assigned(statement: Operation) -> list[SSAValue]:
    """The outer variables that it stores to."""
    views = dict.fromkeys(op.view for op in find(statement, ops.StoreOp))
    return [view for view in views if _is_variable(view) and not is_defined_in(view, statement)]


def _can_move(statement: Operation) -> bool:
    """Whether a kernel can run it. Transfers are left to `choreo-gpu-offload-transfers`."""
    inside = walk(statement)
    is_scalar_code = isinstance(statement, ops.PureOp | ops.LoadOp | ops.StoreOp | ops.AtomicOp)
    if not (is_scalar_code or statement.regions) or any(
        is_spanned(r.type) for r in statement.results
    ):
        return False
    if any(isinstance(value.owner, ops.FutureOp) for value in _inputs(statement)):
        return False
    return not any(_needs_host(op, statement) for op in inside)


def _needs_host(op: Operation, statement: Operation) -> bool:
    around = list(takewhile(lambda parent: parent is not statement.parent_op(), ancestors(op)))
    if isinstance(op, ops.CheckOp):
        # A kernel's failure does not stop later kernels, which may rely on a check outside loops.
        return not any(isinstance(parent, ops.LOOPS) for parent in around)
    if isinstance(op, ops.ExitOp):
        return op.target not in around
    is_seen = not op.regions and Effect.EXTERNAL in effects(op)
    return is_seen or isinstance(op, ops.ParallelOp | ops.CallOp)


def _may_run_in_any_order(op: Operation) -> bool:
    return only_touches_memory(op) or isinstance(op, ops.CheckOp | ops.FutureOp | ops.WaitOp)


class _Run:
    """Statements of one block that become one kernel, at the place of the last."""

    def __init__(self, first: Operation) -> None:
        assert first.parent is not None
        self.block = first.parent
        self.members: dict[Operation, None] = {}
        self.inputs: set[SSAValue] = set()
        self.outputs: dict[SSAValue, None] = {}
        """The values that it computes, and the variables that it assigns."""
        self.has_loop = False
        self.add(first)

    def add(self, statement: Operation) -> None:
        self.members[statement] = None
        self.last = statement
        self.inputs.update(_inputs(statement))
        self.outputs.update(dict.fromkeys([*statement.results, *_assigned(statement)]))
        self.has_loop |= bool(find(statement, ops.LOOPS))

    def extend(self) -> None:
        """A loop gets a kernel of its own where it can, so that it can have the whole grid."""
        op = self.last
        while op := op.next_op:
            depends = not self.outputs.keys().isdisjoint(_inputs(op))
            if not depends and self._can_stay_before(op):
                continue
            if not _can_move(op):
                return
            if (find(op, ops.LOOPS) or (self.has_loop and not depends)) and self.is_closed():
                return
            self.add(op)

    def _can_stay_before(self, op: Operation) -> bool:
        if isinstance(op, ops.StoreOp):
            return _is_variable(op.view) and op.view not in self.inputs
        is_declaration = isinstance(op, ops.PureOp | ops.AllocOp | ops.CheckOp)
        return is_declaration or (isinstance(op, ops.LoadOp) and _is_variable(op.view))

    def later_users(self, output: SSAValue) -> list[Operation]:
        following: set[Operation | None] = set()
        op = self.last
        while op := op.next_op:
            following.add(op)
        return [user for user in users(output) if ancestor_in(self.block, user) in following]

    def is_closed(self) -> bool:
        """Whether all that follows can take the run's outputs from device memory."""
        return all(map(self._can_export, self.outputs))

    def _can_export(self, output: SSAValue) -> bool:
        later = self.later_users(output)
        if not _is_variable(output):
            return not later or (is_float(output.type) and all(map(_runs_on_device, later)))
        if output.owner.parent is not self.block:
            return False
        readers = (reader for load in later for result in load.results for reader in users(result))
        return not later or (
            is_float(element_type(output))
            and all(isinstance(user, ops.LoadOp) for user in later)
            and all(map(_runs_on_device, readers))
        )


def _runs_on_device(op: Operation) -> bool:
    return level_at(op) is not None or _can_move(op)


class _Offloader:
    def __init__(self, function: ops.FuncOp) -> None:
        self.builder = Builder(function)
        self.verdicts: list[tuple[Operation, str]] = []
        loops = [op for op in find(function, ops.ForOp) if level_at(op) is None and _can_move(op)]
        flow = Flow(function) if loops else None
        self.independent = {
            loop
            for loop in loops
            if flow and not carried_dependence(flow, loop, allowed=_may_run_in_any_order)
        }

    def visit(self, block: Block) -> None:
        op = block.first_op
        while op:
            if self._is_opened(op):
                for inner in blocks(op):
                    self.visit(inner)
            elif _touches_elements(op) and _can_move(op):
                op = self._offload(op)
            elif op.regions and _touches_elements(op) and not isinstance(op, ops.ParallelOp):
                self._decline(op)
            op = op.next_op

    @staticmethod
    def _is_opened(op: Operation) -> bool:
        """Whether the host runs `op` itself, and decides for each statement inside it."""
        if not op.regions or isinstance(op, ops.ParallelOp) or op.results:
            return False
        if isinstance(op, ops.LOOPS):
            return bool(find(op, ops.ParallelOp))
        return not (_assigned(op) and _can_move(op))

    def _decline(self, op: Operation) -> None:
        self.verdicts.append((op, "this stays on the host, which must wait for the device"))

    def _offload(self, first: Operation) -> Operation:
        """Returns the last statement that it has dealt with."""
        run = _Run(first)
        run.extend()
        if not run.is_closed():
            self._decline(first)
            return run.last
        if isinstance(first, ops.ForOp) and first in self.independent and not run.outputs:
            self.verdicts.append((first, "this loop is a kernel, with a thread for each iteration"))
            return _as_threads(first, self.builder)
        self.verdicts.append((first, "this runs on the device, in one block"))
        return _as_block(run, self.builder)


def _as_threads(loop: ops.ForOp, builder: Builder) -> ops.ParallelOp:
    binary, step = builder.before(loop).binary, builder.index(loop.step)
    length = binary("max", binary("sub", loop.high, loop.low), builder.index(0))
    region = new_region(builder, Level.THREAD, [binary("cdiv", length, step)])
    instance = region.block.args[0]
    instance.name_hint = loop.variable.name_hint
    move_to_end(loop, region.block)
    builder.before(loop)
    loop.variable.replace_all_uses_with(binary("add", loop.low, binary("mul", instance, step)))
    inline_before(loop.block, loop)
    erase(loop)
    return region


def _as_block(run: _Run, builder: Builder) -> ops.ParallelOp:
    later = {output: run.later_users(output) for output in run.outputs}
    region = new_region(builder.after(run.last), Level.BLOCK, [builder.index(1)])
    region.location = next(iter(run.members)).location
    own: dict[SSAValue, SSAValue] = {}
    for variable in filter(_is_variable, run.outputs):
        initial = builder.before(region).load(variable)
        own[variable] = builder.at_end(region.block).variable(initial)
        own[variable].name_hint = variable.name_hint
    for member in run.members:
        move_to_end(member, region.block)
    for op in walk(region):
        op.operands = [own.get(value, value) for value in op.operands]
    for output in (output for output in run.outputs if later[output]):
        value = builder.at_end(region.block).load(own[output]) if output in own else output
        _export(value, output, later[output], region, builder)
    return region


def _export(
    value: SSAValue,
    output: SSAValue,
    later: Iterable[Operation],
    region: Operation,
    builder: Builder,
) -> None:
    """Makes the users of `output` read `value` from a buffer that `region` ends by writing."""
    first = [builder.index(0)]
    cell = builder.before(region).alloc(value.type, [builder.index(1)], "global")
    cell.name_hint = output.name_hint
    builder.at_end(blocks(region)[0]).store(cell, first, value)
    for user in later:
        kernels = [parent for parent in ancestors(user) if isinstance(parent, ops.ParallelOp)]
        builder.at_start(kernels[-1].block) if kernels else builder.before(user)
        loaded = builder.load(cell, first)
        if _is_variable(output):
            replace(user, loaded)
        else:
            user.operands = [loaded if each is output else each for each in user.operands]
