"""The ops that only the CUDA back end makes.

Inside a `choreo.launch`, each instance of the block region is a block. Those of a group region are
dealt out to its warps, and those of a thread region to the threads of the block or
warp. Everything outside the thread regions is run by every thread of that block or warp.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from ..attributes import Integers, Number, Word
from ..effects import Access, Effect
from ..levels import LEVEL_NAMES, MOST_THREADS, WARP, Level
from ..traversal import enclosing, find
from ..types import BOOL, INDEX, SCALARS, PointerType, Spanned, SpannedType, element_type
from .base import ChoreoOp, PureOp, parse_value, require, require_same, require_word
from .hopper import HOPPER_OPS
from .lanes import LANE_OPS
from .parallel import ParallelOp, level_at
from .regions import Header, RegionOp

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

ARENA = SpannedType(Spanned(SCALARS["u8"].type, (None,), "shared"))
SIDES = ("host", "device")


@irdl_op_definition
class LaunchOp(RegionOp):
    """Run the body as a kernel, and wait for it unless its region is `async`.

    The first block argument is the planned `shared` bytes of shared memory. Each further one is
    the block's part of a workspace, whose size in bytes is an operand. Workspaces are global
    memory, but those listed as `near` join the shared memory while it stays within `limit`.
    """

    name = "choreo.launch"
    SYNTAX: ClassVar[str] = (
        "%shared_memory `blocks` $blocks (`,` %memory `of` $workspaces)* `threads` $threads "
        "`shared` $shared `limit` $limit (`near` $near)?"
    )
    blocks = operand_def(INDEX)
    workspaces = var_operand_def(INDEX)
    threads = prop_def(Number)
    shared = prop_def(Number)
    limit = prop_def(Number)
    near = prop_def(Integers)
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    @property
    def region(self) -> ParallelOp:
        """The block region, which ends the body."""
        region = self.block.last_op
        assert isinstance(region, ParallelOp)
        return region

    @property
    def block_size(self) -> int:
        return int(self.threads.value)

    @property
    def run_time_size(self) -> SSAValue | None:
        """If there is one, `block_size` is only the most that it may be."""
        return next((op.count for op in self.block.ops if isinstance(op, BlockSizeOp)), None)

    def print_header(self, printer: Printer) -> None:
        for position, (memory, size) in enumerate(zip(self.block.args, self.operands, strict=True)):
            printer.print_string(", " if position else " ")
            printer.print_ssa_value(memory)
            printer.print_string(" of " if position else " blocks ")
            printer.print_ssa_value(size)
        for name in ("threads", "shared", "limit"):
            printer.print_string(f" {name} {getattr(self, name).data}")
        printer.print_string(f" near {list(self.near.data)}" if self.near.data else "")

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        arguments, operands = list["Parser.Argument"](), list[SSAValue]()
        while not arguments or parser.parse_optional_punctuation(","):
            arguments.append(parser.parse_argument(expect_type=False).resolve(ARENA))
            parser.parse_keyword("of" if operands else "blocks")
            operands.append(parse_value(parser))
        numbers = {
            parser.parse_keyword(name): Number.of(parser.parse_integer())
            for name in ("threads", "shared", "limit")
        }
        near = Integers.parse_parameter(parser) if parser.parse_optional_keyword("near") else ()
        return operands, arguments, {**numbers, "near": Integers(near)}

    def verify_(self) -> None:
        self.require_arguments([ARENA] * len(self.operands))
        require(0 < self.threads.value <= MOST_THREADS, f"expected 1 to {MOST_THREADS} threads")
        has_groups = any(r.at_level is Level.GROUP for r in find(self, ParallelOp))
        require(not (has_groups and self.block_size % WARP), "groups need whole warps")
        require(isinstance(self.block.last_op, ParallelOp), "must end in a parallel region")
        require(list(self.region.counts) == [self.blocks], "expected a block for each instance")
        require(not enclosing(self, (LaunchOp, ParallelOp)), "must stand in host code")


@irdl_op_definition
class BlockSizeOp(ChoreoOp):
    """The blocks of its launch have `count` threads, as far as that is from 1 to `threads`."""

    name = "choreo.block_size"
    count = operand_def(INDEX)
    assembly_format = "$count attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, count: SSAValue) -> None:
        super().__init__(operands=[count])

    def verify_(self) -> None:
        require(isinstance(self.parent_op(), LaunchOp), "must stand directly in a launch")


@irdl_op_definition
class PositionOp(PureOp):
    """The number, within its block, of the hardware thread, or of the `group` that runs it."""

    name = "choreo.position"
    level = prop_def(Word)
    result = result_def(INDEX)
    assembly_format = "$level attr-dict"

    def verify_(self) -> None:
        require_word(self.level, LEVEL_NAMES[1:])
        require(enclosing(self, LaunchOp), "must stand in a kernel")


@irdl_op_definition
class SyncOp(ChoreoOp):
    """A hardware barrier for the block or warp that runs it.

    With `votes`, all its threads give up there if a check has failed in one.
    """

    name = "choreo.sync"
    votes = opt_prop_def(UnitAttr)
    assembly_format = "(`votes` $votes^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def verify_(self) -> None:
        is_team = enclosing(self, LaunchOp) and level_at(self) in (Level.BLOCK, Level.GROUP)
        require(is_team, "must stand in the block or group code of a kernel")


@irdl_op_definition
class TakeOp(ChoreoOp):
    """Memory for `count` elements that both sides reach, until its release or the function's end.

    It fails like a check if the heap is full. `unless` is a value of the host: where it is true,
    the op is not reached, and the launch needs no heap for it.
    """

    name = "choreo.take"
    count = operand_def(INDEX)
    unless = opt_operand_def(BOOL)
    result = result_def(PointerType)
    assembly_format = "$count (`unless` $unless^)? attr-dict `:` type($result)"
    EFFECTS: ClassVar[Effect] = Effect.MAY_STOP

    def __init__(self, count: SSAValue, pointer: Attribute, unless: SSAValue | None) -> None:
        super().__init__(operands=[count, unless], result_types=[pointer])


@irdl_op_definition
class ReleaseOp(ChoreoOp):
    """Give back what a `choreo.take` gave. For any other pointer it does nothing."""

    name = "choreo.release"
    pointer = operand_def(PointerType)
    assembly_format = "$pointer attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def __init__(self, pointer: SSAValue) -> None:
        super().__init__(operands=[pointer])


@irdl_op_definition
class MirrorOp(ChoreoOp):
    """Until its block ends, a buffer of `count` elements has a copy on each side.

    It is `fresh`, or an `argument`, or a `global` argument, whose own memory is the device's.
    Of a reversed argument's elements, some lie `before` its first.
    """

    name = "choreo.mirror"
    origin = prop_def(Word)
    buffer = operand_def(SpannedType)
    count = operand_def(INDEX)
    before = opt_operand_def(INDEX)
    assembly_format = "$origin $buffer `[` $count `]` (`before` $before^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def verify_(self) -> None:
        require_word(self.origin, ("fresh", "argument", "global"))

    def accesses(self) -> Sequence[Access]:
        return ()


@irdl_op_definition
class MigrateOp(ChoreoOp):
    """Bring one side of a mirrored buffer up to date. With `writes`, the other goes stale.

    `home` is the side that the caller gave.
    """

    name = "choreo.migrate"
    buffer = operand_def(SpannedType)
    side = prop_def(Word)
    writes = opt_prop_def(UnitAttr)
    assembly_format = "$buffer `to` $side (`writes` $writes^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def verify_(self) -> None:
        require_word(self.side, (*SIDES, "home"))
        mirrored = any(isinstance(use.operation, MirrorOp) for use in self.buffer.uses)
        require(mirrored, "the buffer has no choreo.mirror")

    def accesses(self) -> Sequence[Access]:
        return ()


@irdl_op_definition
class RelocateOp(ChoreoOp):
    """Where a mirrored buffer, or an element of one, is on one side."""

    name = "choreo.relocate"
    source = operand_def(SpannedType | PointerType)
    side = prop_def(Word)
    result = result_def(PointerType)
    assembly_format = "$source `to` $side attr-dict `:` type($result)"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def verify_(self) -> None:
        require_word(self.side, SIDES)
        require_same(element_type(self.source), element_type(self.result), "wrong element type")

    def accesses(self) -> Sequence[Access]:
        return ()


GPU_OPS: tuple[type[ChoreoOp], ...] = (
    *(LaunchOp, BlockSizeOp, PositionOp, SyncOp, TakeOp, ReleaseOp),
    *(MirrorOp, MigrateOp, RelocateOp),
    *HOPPER_OPS,
    *LANE_OPS,
)
