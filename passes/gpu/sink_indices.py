from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.traversal import erase, find, users, walk
from choreo_dialect.types import is_integer, scalar

from ..base import FunctionPass
from .teams import block_of


class GpuSinkIndices(FunctionPass):
    """Let regions read from device memory an integer element that the host only loads for them.

    It is for a `stream_ordered` function, and runs before the checks, so that those which depend
    on the element arise in the kernels. The element is first saved, as a region may overwrite it.
    """

    name = "choreo-gpu-sink-indices"

    def needs_for(self, function: ops.FuncOp) -> Sequence[str]:
        return ["resolve-with", "promote-variables"] if _applies_to(function) else []

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        builder = Builder(function)
        for load in find(function, ops.LoadOp) if _applies_to(function) else ():
            is_index = level_at(load) is None and load.indices and is_integer(load.result.type)
            if is_index and (computed := _only_for_regions(load)):
                self.remark(diagnostics, load, "the regions read this from device memory")
                _sink(load, [op for op in walk(function) if op in computed], builder)


def _applies_to(function: ops.FuncOp) -> bool:
    return function.stream_ordered is not None and function.reached is ops.Stage.UNCHECKED


def _only_for_regions(load: ops.LoadOp) -> set[Operation]:
    """The load and the host's arithmetic on it; empty if the host, or a launch, needs the value."""
    reached, pending, has_region = set[Operation](), list[Operation]([load]), False
    while pending:
        reached.add(op := pending.pop())
        for user in (user for user in users(op.results[0]) if user not in reached):
            is_on_host = level_at(user) is None
            has_region |= not is_on_host
            if isinstance(user, ops.PureOp) and (not is_on_host or _is_number(user.results[0])):
                pending.append(user)
            elif is_on_host or isinstance(user, ops.ParallelOp | ops.AllocOp):
                return set()
    return {op for op in reached if has_region and level_at(op) is None}


def _is_number(value: SSAValue) -> bool:
    return scalar(value.type) is not None


def _sink(load: ops.LoadOp, computed: Sequence[Operation], builder: Builder) -> None:
    """`computed` starts with `load`, and is in program order."""
    readers = (user for op in computed for user in users(op.results[0]) if user not in computed)
    regions, first = dict.fromkeys(map(block_of, readers)), [builder.index(0)]
    cell = builder.after(load).alloc(load.result.type, [builder.index(1)], "global")
    cell.name_hint = load.result.name_hint
    builder.store(cell, first, load.result)
    for region in regions:
        inside = walk(region)
        copies: dict[SSAValue, SSAValue] = {
            load.result: builder.at_start(region.block).load(cell, first)
        }
        copies[load.result].name_hint = load.result.name_hint
        for op in computed[1:]:
            builder.insert(op.clone(copies))
        for op in inside:
            op.operands = [copies.get(value, value) for value in op.operands]
    for op in reversed(computed[1:]):
        erase(op)
