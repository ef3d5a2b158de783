"""Parallel regions, what their instances share, and work that runs elsewhere or later."""

from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, ClassVar

from xdsl.dialects.builtin import UnitAttr
from xdsl.ir import Attribute, Operation, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    result_def,
    var_operand_def,
)

from ..attributes import Number, Word, word
from ..effects import Effect
from ..levels import LEVEL_NAMES, WARP, WARPGROUP, Level
from ..obligations import Obligation
from ..traversal import ancestors, enclosing, find
from ..types import INDEX, SLOTS
from .base import (
    PureOp,
    Shareable,
    flag,
    parse_value,
    region_with,
    require,
    require_word,
)
from .regions import Header, RegionOp, parse_bindings, print_bindings, value_after, write
from .scalars import require_scalars
from .shapes import bound_obligations

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

    from ..symbolic import Symbolic


_REGION_FLAGS = {"warpgroup": "warpgroup", "async": "asynchronous", "narrow": "narrow"}
_REGION_NUMBERS = ("resident", "min_blocks", "threads", "cluster", "stream")
LAUNCH_PROPERTIES = ("asynchronous", "min_blocks", "cluster", "stream")
"""The properties that only an outermost region has."""


@irdl_op_definition
class ParallelOp(RegionOp):
    """One level of `parallel`: run the body for every index, in any order or at once.

    A group has 32 threads, or as a `warpgroup` 128. `min_blocks` is a hint: how many blocks should
    fit on one multiprocessor of a GPU. There, each instance of a `resident N` region has N hardware
    threads of its own, so its barriers stay in place. `threads` is the size of a kernel's blocks,
    if a pass has chosen it, and a `narrow` region counts its instances in 32 bits.

    An outermost region is launched on the `stream` parameter at that position. With the hint
    `async`, the function may return before the region ends. With the hint `cluster N`, each N
    blocks that differ only in the first variable may share the loads that they make alike.
    """

    name = "choreo.parallel"
    SYNTAX: ClassVar[str] = (
        "(%variable `by` $counts),* (`:` $level)? `warpgroup`? `async`? `narrow`? (`resident` "
        "$resident)? (`min_blocks` $min_blocks)? (`threads` $threads)? (`cluster` $cluster)? "
        "(`stream` $stream)?"
    )
    counts = var_operand_def(INDEX)
    level = opt_prop_def(Word)
    warpgroup = opt_prop_def(UnitAttr)
    narrow = opt_prop_def(UnitAttr)
    resident = opt_prop_def(Number)
    asynchronous = opt_prop_def(UnitAttr)
    min_blocks = opt_prop_def(Number)
    threads = opt_prop_def(Number)
    cluster = opt_prop_def(Number)
    stream = opt_prop_def(Number)
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def print_header(self, printer: Printer) -> None:
        print_bindings(printer, self, "by")
        write(printer, f" : {self.level.data}" if self.level else None)
        write(
            printer, *(f" {key}" for key, name in _REGION_FLAGS.items() if name in self.properties)
        )
        for name in _REGION_NUMBERS:
            if isinstance(number := self.properties.get(name), Number):
                write(printer, f" {name} {number.data}")

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        bindings = parse_bindings(parser, "by")
        stated = parser.parse_optional_punctuation(":")
        level = word(parser.parse_keyword_in(LEVEL_NAMES)) if stated else None
        arguments = [variable.resolve(INDEX) for variable, _ in bindings]
        properties: dict[str, Attribute | None] = {"level": level}
        for keyword, name in _REGION_FLAGS.items():
            properties[name] = flag(parser.parse_optional_keyword(keyword))
        for name in _REGION_NUMBERS:
            if parser.parse_optional_keyword(name):
                properties[name] = Number.of(parser.parse_integer())
        return [count for _, count in bindings], arguments, properties

    def verify_(self) -> None:
        require(self.counts, "expected a count")
        self.require_arguments(self.counts.types)
        require_word(self.level, LEVEL_NAMES)
        require(not self.warpgroup or self.level == Level.GROUP.word, "only a group is a warpgroup")
        outer = enclosing(self, ParallelOp)
        if outer and outer.level and self.level:
            require(outer.at_level < self.at_level, "levels go from block to thread")

    def obligations(self, meaning: Symbolic) -> Iterable[Obligation]:
        return bound_obligations(meaning, self.counts, "the number of instances")

    @property
    def width(self) -> int:
        """The threads of each instance of a group region, where no thread region says otherwise."""
        if self.resident:
            return int(self.resident.value)
        return WARPGROUP if self.warpgroup else WARP

    @property
    def at_level(self) -> Level:
        """The region's stated level, or else the level that its place in the nest implies."""
        if self.level:
            return Level.named(self.level)
        return implied_level(bool(enclosing(self, ParallelOp)), len(find(self, ParallelOp)) > 1)


@irdl_op_definition
class ProcessorsOp(PureOp):
    """How many multiprocessors or cores run blocks side by side. No result may depend on it."""

    name = "choreo.processors"
    result = result_def(INDEX)
    assembly_format = "attr-dict"
    MOST: ClassVar[int] = 1 << 16

    def verify_(self) -> None:
        require(not enclosing(self, ParallelOp), "must stand outside the regions")


def implied_level(has_outer: bool, has_inner: bool) -> Level:
    """The level of a region that does not state one."""
    return Level.THREAD if not has_inner else Level.GROUP if has_outer else Level.BLOCK


def hand_over_launch(old: Operation, new: ParallelOp) -> None:
    """Move the launch properties to `new`, which replaces `old` as the outermost region."""
    for name in (name for name in LAUNCH_PROPERTIES if name in old.properties):
        new.properties[name] = old.properties.pop(name)


def level_at(op: Operation) -> Level | None:
    """The level of the innermost region around `op`; None outside all regions."""
    region = enclosing(op, ParallelOp)
    return region and region.at_level


def levels_around(op: Operation) -> int:
    """The set of the levels of the regions around `op`."""
    levels = 0
    for parent in ancestors(op):
        if isinstance(parent, ParallelOp):
            levels |= parent.at_level
    return levels


@irdl_op_definition
class OnceOp(RegionOp, Shareable):
    """A collective statement: the instances inside `per` run the body once between them."""

    name = "choreo.once"
    SYNTAX: ClassVar[str] = "`per` $per"
    per = prop_def(Word)
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def print_header(self, printer: Printer) -> None:
        write(printer, f" per {self.per.data}")

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        parser.parse_keyword("per")
        return (), (), {"per": word(parser.parse_identifier())}

    def verify_(self) -> None:
        self.require_arguments(())
        self.require_level()


@irdl_op_definition
class BarrierOp(Shareable):
    """The instances inside `per` wait for each other. `implied`: the program did not write it.

    A barrier marked `implied` or `team` involves only the threads that the enclosing teams select.
    """

    name = "choreo.barrier"
    per = prop_def(Word)
    implied = opt_prop_def(UnitAttr)
    team = opt_prop_def(UnitAttr)
    assembly_format = "`per` $per (`implied` $implied^)? (`team` $team^)? attr-dict"
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def verify_(self) -> None:
        self.require_level()

    @property
    def is_for_team(self) -> bool:
        return self.implied is not None or self.team is not None


@irdl_op_definition
class DistributeOp(RegionOp):
    """Share the range `[0, count)` out over the cores; the body runs one part of it.

    `work` estimates the whole range in scalar operations, and is negative if unknown. An `outer` op
    that cannot fill the cores leaves them to the `choreo.distribute` ops nested in it.
    """

    name = "choreo.distribute"
    SYNTAX: ClassVar[str] = "%begin `to` %end `of` $count `work` $work `outer`?"
    count = operand_def(INDEX)
    work = operand_def()
    outer = opt_prop_def(UnitAttr)
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def print_header(self, printer: Printer) -> None:
        begin, end = self.block.args
        write(printer, " ", begin, " to ", end, " of ", self.count, " work ", self.work)
        write(printer, " outer" if self.outer else None)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        begin = parser.parse_argument(expect_type=False).resolve(INDEX)
        parser.parse_keyword("to")
        end = parser.parse_argument(expect_type=False).resolve(INDEX)
        operands = [value_after(parser, "of"), value_after(parser, "work")]
        outer = UnitAttr() if parser.parse_optional_keyword("outer") else None
        return operands, [begin, end], {"outer": outer}

    def verify_(self) -> None:
        self.require_arguments([INDEX, INDEX])
        require_scalars(self.work)


@irdl_op_definition
class ShareOp(PureOp):
    """How many of `count` iterations each free core would take, and at least 1.

    `work` is as on `choreo.distribute`; with too little work, one core takes every iteration. Only
    speed may depend on the result.
    """

    name = "choreo.share"
    count = operand_def(INDEX)
    work = operand_def()
    result = result_def(INDEX)
    assembly_format = "$count `work` $work attr-dict"

    @property
    def is_speculatable(self) -> bool:
        """It must not be hoisted, as the number of free cores differs further out."""
        return False

    def verify_(self) -> None:
        require_scalars(self.work)


@irdl_op_definition
class DeferOp(RegionOp):
    """A copy in flight: the body runs at some time up to the slot's `choreo.complete`."""

    name = "choreo.defer"
    SYNTAX: ClassVar[str] = "$slots `[` $slot `]`"
    slots = operand_def(SLOTS)
    slot = operand_def(INDEX)
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def print_header(self, printer: Printer) -> None:
        write(printer, " ", self.slots, "[", self.slot, "]")

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        operands = [parse_value(parser), value_after(parser, "[")]
        parser.parse_punctuation("]")
        return operands, (), {}

    def verify_(self) -> None:
        self.require_arguments(())


@irdl_op_definition
class ConcurrentOp(RegionOp):
    """Run the body for every index as a fiber, which yields to the others whenever it must wait."""

    name = "choreo.concurrent"
    SYNTAX: ClassVar[str] = "%member `by` $count"
    count = operand_def(INDEX)
    EFFECTS: ClassVar[Effect] = Effect.SYNCHRONIZES

    def __init__(self, count: SSAValue) -> None:
        super().__init__(operands=[count], regions=[region_with([INDEX])])

    def print_header(self, printer: Printer) -> None:
        print_bindings(printer, self, "by")

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        variable = parser.parse_argument(expect_type=False).resolve(INDEX)
        return [value_after(parser, "by")], [variable], {}

    def verify_(self) -> None:
        self.require_arguments([INDEX])
