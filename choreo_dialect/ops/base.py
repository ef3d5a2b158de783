"""What all ops share: the base class, and the pieces of their assembly formats."""

from __future__ import annotations

from abc import ABCMeta
from collections.abc import Collection, Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from xdsl.ir import Attribute, Block, IRNode, Operation, Region, SSAValue
from xdsl.irdl import IRDLOperation
from xdsl.utils.exceptions import VerifyException

from ..attributes import Word

if TYPE_CHECKING:
    from xdsl.parser import Parser, UnresolvedOperand
    from xdsl.printer import Printer

    from ..builder import Builder


def defined_value(parser: Parser, operand: UnresolvedOperand) -> SSAValue:
    values = parser.ssa_values.get(operand.operand_name, ())
    if operand.index >= len(values):
        parser.raise_error(f"%{operand.operand_name} is not defined here", operand.span)
    return values[operand.index]


def parse_value(parser: Parser) -> SSAValue:
    return defined_value(parser, parser.parse_unresolved_operand())


class _OpClass(ABCMeta):
    # Passes ask `isinstance` all the time, and no op is a virtual subclass.
    __instancecheck__ = type.__instancecheck__  # pyright: ignore[reportAssignmentType]


class ChoreoOp(IRDLOperation, metaclass=_OpClass):
    """An `assembly_format` of a subclass leaves out the types of the operands."""

    PURE: ClassVar[bool] = False

    def __init_subclass__(cls) -> None:
        if syntax := vars(cls).get("assembly_format"):
            cls.assembly_format = None  # or xDSL would compile it now
            cls.syntax = staticmethod(lambda: syntax)

    @staticmethod
    def syntax() -> str:
        """The `assembly_format` as it is written; empty if the op has `parse` and `print`."""
        return ""

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        from .formats import compiled_format

        return compiled_format(cls, cls.syntax()).parse(parser, cls)

    def print(self, printer: Printer) -> None:
        from .formats import compiled_format

        compiled_format(type(self), self.syntax()).print(printer, self)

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
