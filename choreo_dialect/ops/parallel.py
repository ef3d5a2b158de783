"""Parallel regions, what their instances share, and work that runs elsewhere or later."""

from __future__ import annotations

from typing import TYPE_CHECKING

from xdsl.dialects.builtin import UnitAttr
from xdsl.irdl import (
    irdl_op_definition,
    operand_def,
    opt_prop_def,
    prop_def,
    var_operand_def,
)

from ..attributes import Word, word
from ..traversal import enclosing
from ..types import INDEX, SLOTS
from .base import (
    ChoreoOp,
    parse_value,
    require,
    require_word,
)
from .regions import Header, RegionOp, parse_bindings, print_bindings, value_after, write
from .scalars import require_scalars

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer

LEVELS = ("block", "group", "thread")


@irdl_op_definition
class ParallelOp(RegionOp):
    """One level of `parallel`: run the body for every index, in any order or at once."""

    name = "choreo.parallel"
    counts = var_operand_def(INDEX)
    level = opt_prop_def(Word)

    def print_header(self, printer: Printer) -> None:
        print_bindings(printer, self, "by")
        write(printer, f" : {self.level.data}" if self.level else None)

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        bindings = parse_bindings(parser, "by")
        stated = parser.parse_optional_punctuation(":")
        level = word(parser.parse_keyword_in(LEVELS)) if stated else None
        arguments = [variable.resolve(INDEX) for variable, _ in bindings]
        return [count for _, count in bindings], arguments, {"level": level}

    def verify_(self) -> None:
        require(self.counts, "expected a count")
        self.require_arguments(self.counts.types)
        require_word(self.level, LEVELS)
        outer = enclosing(self, ParallelOp)
        if outer and outer.level and self.level:
            in_order = LEVELS.index(outer.level.data) < LEVELS.index(self.level.data)
            require(in_order, "levels go from block to thread")


def implied_level(has_outer: bool, has_inner: bool) -> str:
    """The level of a region that does not state one."""
    return "thread" if not has_inner else "group" if has_outer else "block"


@irdl_op_definition
class OnceOp(RegionOp):
    """A collective statement: the instances inside `per` run the body once between them."""

    name = "choreo.once"
    per = prop_def(Word)

    def print_header(self, printer: Printer) -> None:
        write(printer, f" per {self.per.data}")

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        parser.parse_keyword("per")
        return (), (), {"per": word(parser.parse_identifier())}

    def verify_(self) -> None:
        self.require_arguments(())
        require_word(self.per, LEVELS[:2])


@irdl_op_definition
class BarrierOp(ChoreoOp):
    """The instances inside `per` wait for each other. `implied`: the program did not write it."""

    name = "choreo.barrier"
    per = prop_def(Word)
    implied = opt_prop_def(UnitAttr)
    assembly_format = "`per` $per (`implied` $implied^)? attr-dict"

    def verify_(self) -> None:
        require_word(self.per, LEVELS[:2])


@irdl_op_definition
class DistributeOp(RegionOp):
    """Share the range `[0, count)` out over the cores; the body runs one part of it.

    `work` estimates all of it in scalar operations, and is negative if unknown. An `outer` op
    leaves the cores to the ones inside it when it cannot fill them.
    """

    name = "choreo.distribute"
    count = operand_def(INDEX)
    work = operand_def()
    outer = opt_prop_def(UnitAttr)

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
class DeferOp(RegionOp):
    """A copy in flight: the body runs at some time up to the slot's `choreo.complete`."""

    name = "choreo.defer"
    slots = operand_def(SLOTS)
    slot = operand_def(INDEX)

    def print_header(self, printer: Printer) -> None:
        write(printer, " ", self.slots, "[", self.slot, "]")

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        operands = [parse_value(parser), value_after(parser, "[")]
        parser.parse_punctuation("]")
        return operands, (), {}

    def verify_(self) -> None:
        self.require_arguments(())
