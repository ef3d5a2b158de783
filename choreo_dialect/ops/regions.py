"""Ops with one body, and the pieces of their syntax. Blocks need no terminator."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING, ClassVar, Self

from xdsl.ir import Attribute, Block, SSAValue
from xdsl.irdl import (
    irdl_op_definition,
    region_def,
    traits_def,
)
from xdsl.traits import NoTerminator

from ..effects import Effect
from .base import (
    ChoreoOp,
    parse_body,
    parse_value,
    print_body,
    require,
)

if TYPE_CHECKING:
    from xdsl.parser import Parser
    from xdsl.printer import Printer


class RegionOp(ChoreoOp):
    """An op with one body, written `HEADER [attributes {..}] { BODY }`."""

    body = region_def("single_block")
    traits = traits_def(NoTerminator())

    @property
    def block(self) -> Block:
        return self.regions[0].block

    def print_header(self, printer: Printer) -> None:
        pass

    @classmethod
    def parse_header(cls, parser: Parser) -> Header:
        return (), (), {}

    def print(self, printer: Printer) -> None:
        self.print_header(printer)
        printer.print_op_attributes(self.attributes, print_keyword=True)
        print_body(printer, self.body)

    @classmethod
    def parse(cls, parser: Parser) -> Self:
        operands, arguments, properties = cls.parse_header(parser)
        attributes = parser.parse_optional_attr_dict_with_keyword()
        return cls.create(
            operands=operands,
            properties={name: value for name, value in properties.items() if value is not None},
            attributes=attributes.data if attributes else {},
            regions=[parse_body(parser, arguments)],
        )

    def require_arguments(self, types: Sequence[Attribute]) -> None:
        found = self.block.arg_types
        require(len(found) == len(types), "wrong block arguments")
        for type, wanted in zip(found, types, strict=True):
            if type != wanted:
                require(False, f"expected a block argument of type {wanted}", type)


Header = tuple[Sequence[SSAValue], Sequence["Parser.Argument"], dict[str, Attribute | None]]


def write(printer: Printer, *items: str | SSAValue | None) -> None:
    for item in items:
        if isinstance(item, SSAValue):
            printer.print_ssa_value(item)
        elif item:
            printer.print_string(item)


def value_after(parser: Parser, keyword: str) -> SSAValue:
    parser.parse_characters(keyword)
    return parse_value(parser)


def print_bindings(printer: Printer, op: RegionOp, keyword: str) -> None:
    for position, (variable, bound) in enumerate(zip(op.block.args, op.operands, strict=True)):
        write(printer, ", " if position else " ", variable, f" {keyword} ", bound)


def parse_bindings(
    parser: Parser, keyword: str
) -> list[tuple[Parser.UnresolvedArgument, SSAValue]]:
    return parser.parse_comma_separated_list(
        parser.Delimiter.NONE,
        lambda: (parser.parse_argument(expect_type=False), value_after(parser, keyword)),
    )


@irdl_op_definition
class ScopeOp(RegionOp):
    """A block whose only effect is to end the lifetime of what it declares."""

    name = "choreo.scope"
    EFFECTS: ClassVar[Effect] = Effect.NONE

    def verify_(self) -> None:
        self.require_arguments(())
