"""What all ops share: the base class, and the pieces of their assembly formats."""

from __future__ import annotations

import re
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, ClassVar

from xdsl.ir import Attribute, Block, IRNode, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.irdl.declarative_assembly_format import (
    CustomDirective,
    ParsingState,
    PrintingState,
    TypeDirective,
    VariableDirective,
    irdl_custom_directive,
)
from xdsl.parser import Parser, UnresolvedOperand
from xdsl.printer import Printer
from xdsl.utils.exceptions import VerifyException

from ..attributes import Word

if TYPE_CHECKING:
    from ..builder import Builder


def _defined_value(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined here", operand.span)
    return values[operand.index]


def parse_value(parser: Parser) -> SSAValue:
    return _defined_value(parser, parser.parse_unresolved_operand())


@irdl_custom_directive
class OperandTypes(CustomDirective):
    """Operand types go unwritten: without branches, every value is defined above its uses."""

    types: TypeDirective

    def parse(self, parser: Parser, state: ParsingState) -> None:
        variable = self.types.inner
        assert isinstance(variable, VariableDirective)
        operands = state.operands[variable.index] or ()
        state.operand_types[variable.index] = [_defined_value(parser, o).type for o in operands]

    def print(self, printer: Printer, state: PrintingState, op: IRDLOperation) -> None:
        pass


class ChoreoOp(IRDLOperation):
    """An `assembly_format` of a subclass leaves out the types of the operands."""

    custom_directives = (OperandTypes,)

    PURE: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        syntax = vars(cls).get("assembly_format")
        if syntax and "OperandTypes" not in syntax:
            fields = {
                name: getattr(cls, name)
                for name in re.findall(r"\$(\w+)", syntax)
                if hasattr(cls, name)
            }
            operands = (name for name, field in fields.items() if "Operand" in type(field).__name__)
            spaced = re.sub(r"(?<=\w`) `\[`", " ` ` `[`", syntax)  # `at [%i]`, not `at[%i]`
            cls.assembly_format = spaced + "".join(
                f" custom<OperandTypes>(type(${name}))" for name in operands
            )

    def is_ancestor(self, op: IRNode) -> bool:
        """xDSL asks at every insertion, and would climb a whole chain of `else if` to answer."""
        if op is self or any(block.first_op for region in self.regions for block in region.blocks):
            return super().is_ancestor(op)
        return not isinstance(op, Operation) and op.parent_op() is self

    @property
    def is_speculatable(self) -> bool:
        """Whether the op may also run where the program would not have run it."""
        return self.PURE

    def fold(self, builder: Builder) -> SSAValue | None:
        """A simpler value equal to the result. `builder` inserts before the op."""
        return None


class PureOp(ChoreoOp):
    """Only computes its result from its operands: it may be merged, or dropped if unused."""

    PURE: ClassVar[bool] = True


def require(condition: object, message: str) -> None:
    if not condition:
        raise VerifyException(message)


def require_word(word: Word | None, allowed: Collection[str]) -> None:
    if word is not None:
        require(word.data in allowed, f"'{word.data}' is not one of {', '.join(allowed)}")


def region_with(arguments: Sequence[Attribute] = ()) -> Region:
    return Region(Block(arg_types=arguments))


def print_body(printer: Printer, region: Region) -> None:
    printer.print_string(" ")
    printer.print_region(region, print_entry_block_args=False, print_empty_block=False)


def parse_body(parser: Parser, arguments: Sequence[Parser.Argument] = ()) -> Region:
    region = parser.parse_region(arguments or None)
    if not region.blocks:
        region.add_block(Block())
    return region
