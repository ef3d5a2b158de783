from __future__ import annotations

from collections.abc import Sequence
from functools import reduce
from math import inf, prod
from typing import NamedTuple

from xdsl.ir import Block

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, TRUE
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import WARP, WARPGROUP
from choreo_dialect.ops.fragments import fragments_in, is_summed_into
from choreo_dialect.ops.gpu import LaunchOp
from choreo_dialect.ops.hopper import MeetOp, RegistersOp
from choreo_dialect.ops.products import computed_in
from choreo_dialect.traversal import find, is_defined_in, move_to_end, walk
from choreo_dialect.types import element_type, size_in_bytes, spanned

from ...targets.cuda import FEWEST_REGISTERS, MOST_MOVED_REGISTERS, registers_for
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..analysis.roles import Nest, Roles, Threads, span
from ..analysis.structure import constant_bytes
from ..base import FunctionPass
from ..context import tuning
from .teams import architecture, may_fail, nests_in
from .tiles import gathers

_LEAST_TO_COPY = 72
_RESERVED_BYTES = 1024
"""The shared memory that the driver takes for a second block."""
_PANEL_COLUMNS = 64
"""B can be cut at these in any layout."""
_ADDRESSES = 48
"""A guess at the registers that a thread needs to gather an operand."""


class GpuBalanceRegisters(FunctionPass):
    """Move registers to the warpgroups that hold fragments from those that do not, if need be.

    They take them at the start of their team and give them back at its end.
    """

    name = "choreo-gpu-balance-registers"
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        launches = list(filter(nests_in, find(function, LaunchOp)))
        plans = [_plan(launch, Roles(flow_of(function))) for launch in launches]
        for launch, (blocks, moves) in zip(launches, plans, strict=True):
            # Also if it is 1, or ptxas would spill a little to make room for another block.
            launch.region.min_blocks = Number.of(blocks)
            usual = registers_for(launch.block_size * blocks)
            _narrow_products(launch, usual)
            for top, shares in moves.items():
                _move_registers(top, usual, shares)
                message = f"warpgroups with fragments take {shares.most(usual)} registers a thread"
                self.remark(diagnostics, top, message)


class _Shares(NamedTuple):
    """The branches that end a region, each with the groups that take it."""

    heavy: list[ops.IfOp]
    light: list[tuple[ops.IfOp, Threads]]
    idle: list[int]
    nest: Nest
    heavy_groups: int

    def most(self, usual: int) -> int:
        """What each thread of a heavy group can have, if all start with `usual`."""
        copies = any(find(branch, ops.CopyOp) for branch, _ in self.light)
        least = _LEAST_TO_COPY if copies else FEWEST_REGISTERS
        spare = usual * self.nest.groups - least * (self.nest.groups - self.heavy_groups)
        return min(spare // self.heavy_groups // 8 * 8, MOST_MOVED_REGISTERS)

    def rest(self, usual: int) -> int:
        """What that leaves for each thread of the other groups."""
        left = usual * self.nest.groups - self.most(usual) * self.heavy_groups
        return min(left // (self.nest.groups - self.heavy_groups) // 8 * 8, usual)


def _plan(launch: LaunchOp, roles: Roles) -> tuple[int, dict[ops.ParallelOp, _Shares]]:
    """How many blocks are to share a multiprocessor, and the regions that move registers."""
    needs = {top: _wanted(top) for top in nests_in(launch)}

    def moves(blocks: int) -> dict[ops.ParallelOp, _Shares]:
        usual = registers_for(launch.block_size * blocks)
        short = (top for top in needs if architecture().has_wgmma and needs[top] > usual)
        found = ((top, _shares(top, launch, roles)) for top in short)
        return {top: shares for top, shares in found if shares and shares.most(usual) > usual}

    hint = launch.region.min_blocks
    blocks = int(hint.value) if hint else 2 if _leaves_room_for_another(launch, roles.flow) else 1
    usual, moved = registers_for(launch.block_size * blocks), moves(blocks)
    fits = all(needs[top] <= (moved[top].most(usual) if top in moved else usual) for top in needs)
    fits &= usual >= tuning().other_registers + _PANEL_COLUMNS // 2
    return (blocks, moved) if fits and (hint or moved) else (1, moves(1))


def _narrow_products(launch: LaunchOp, usual: int) -> None:
    """ptxas refuses an instruction that exceeds the registers which a thread starts with."""
    widest = 2 * (usual - tuning().other_registers) // _PANEL_COLUMNS * _PANEL_COLUMNS
    for op in find(launch, ops.MmaOp):
        if op.is_wgmma and op.shape[1] > 2 * (usual - tuning().other_registers):
            op.widest = Number.of(min(widest, 2 * _PANEL_COLUMNS))


def _leaves_room_for_another(launch: LaunchOp, flow: Flow) -> bool:
    allocs = (op for op in find(launch, ops.AllocOp) if spanned(op.result).storage == "shared")
    used = sum(constant_bytes(op, flow) or inf for op in allocs)
    return 2 * used + _RESERVED_BYTES <= architecture().shared_bytes


def _wanted(top: ops.ParallelOp) -> int:
    """The registers of the branch of the region that holds most."""
    parts = [op for op in _body(top).ops if fragments_in(op)]
    is_split = all(isinstance(op, ops.IfOp) for op in parts)
    sets = map(fragments_in, parts if is_split else [top])
    others = tuning().other_registers + _ADDRESSES * any(map(gathers, find(top, ops.MmaOp)))
    return others + max((sum(map(_words, each)) for each in sets), default=0)


def _words(fragment: ops.FragmentOp) -> int:
    element, holds = element_type(fragment.result), fragment.holds.data if fragment.holds else ""
    kept = computed_in(element) if is_summed_into(fragment) else element
    warps = int(fragment.warps.value) if fragment.warps else 1
    holders = {"rows": 8 * warps, "columns": 4, "b": WARP, "b_transposed": WARP}
    return prod(fragment.dims) * size_in_bytes(kept) // (4 * holders.get(holds, WARP * warps))


def _body(top: ops.ParallelOp) -> Block:
    last = top.block.last_op
    is_all = all(isinstance(op, ops.PureOp) for op in top.block.ops if op is not last)
    return (
        last.block if isinstance(last, ops.ParallelOp) and last.resident and is_all else top.block
    )


def _shares(top: ops.ParallelOp, launch: LaunchOp, roles: Roles) -> _Shares | None:
    """None unless each warpgroup ends the region in one branch at most, and only its own."""
    nest, body = roles.nest(top), list(_body(top).ops)
    if not top.warpgroup or nest.size != launch.block_size or any(map(may_fail, walk(top))):
        return None
    branches = [
        op for op in body if isinstance(op, ops.IfOp) and op.then.block.first_op and not op.results
    ]
    rest = body[body.index(branches[0]) :] if branches else body
    if not all(op in branches or isinstance(op, ops.PureOp) for op in rest) or find(
        top, ops.YieldOp
    ):
        return None
    heavy, light, taken = list[ops.IfOp](), list[tuple[ops.IfOp, Threads]](), 0
    for op in branches:
        cases = roles.cases(op, roles.flow.formula(op.condition))
        threads = cases.get(TRUE, 0)
        groups = sum(nest.group(n) for n in range(nest.groups) if nest.group(n) & threads)
        if set(cases) - {TRUE, FALSE} or op.otherwise.block.first_op or groups & taken:
            return None
        if (
            fragments_in(op)
            and groups == threads
            and all(is_defined_in(f.result, op) for f in fragments_in(op))
        ):
            heavy.append(op)
        elif fragments_in(op):
            return None
        else:
            light.append((op, groups))
        taken |= groups
    others = sum(groups for _, groups in light)
    idle = [n for n in range(nest.groups) if not nest.group(n) & taken]
    count = (taken & ~others).bit_count() // WARPGROUP
    is_whole = roles.everyone(rest[0]) == span(0, nest.size)
    return (
        _Shares(heavy, light, idle, nest, count) if is_whole and 0 < count < nest.groups else None
    )


def _move_registers(top: ops.ParallelOp, usual: int, shares: _Shares) -> None:
    """Registers go back between two barriers.

    Before the first, the others may not have taken theirs yet. After the second, a later region
    may take them again.
    """
    builder, nest, group = Builder.around(top), shares.nest, top.block.args[0]

    def meet() -> None:
        builder.insert(MeetOp(builder.index(0), nest.size))

    def lend(branch: ops.IfOp) -> None:
        builder.at_start(branch.then.block).insert(RegistersOp(shares.rest(usual), grows=False))
        builder.at_end(branch.then.block)
        meet()
        builder.insert(RegistersOp(usual, grows=True))
        meet()

    def only(groups: Sequence[int]) -> ops.IfOp:
        tests = [builder.compare("eq", group, builder.index(number)) for number in groups]
        return builder.branch(reduce(lambda a, b: builder.binary("or", a, b), tests))

    for op in shares.heavy:
        builder.at_start(op.then.block).insert(RegistersOp(shares.most(usual), grows=True))
        builder.at_end(op.then.block).insert(RegistersOp(usual, grows=False))
        meet()
        meet()
    for op, threads in shares.light:
        builder.before(op)
        wrapper = only([n for n in range(nest.groups) if nest.group(n) & threads])
        move_to_end(op, wrapper.then.block)
        lend(wrapper)
    if shares.idle:
        builder.at_end(_body(top))
        lend(only(shares.idle))
