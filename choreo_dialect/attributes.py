"""Small attributes that read as plain words, numbers and strings inside an op's syntax."""

from __future__ import annotations

from functools import cache, lru_cache
from typing import TYPE_CHECKING

from xdsl.ir import Data, SpacedOpaqueSyntaxAttribute
from xdsl.irdl import irdl_attr_definition

if TYPE_CHECKING:
    from xdsl.parser import AttrParser
    from xdsl.printer import Printer


@irdl_attr_definition
class Word(Data[str], SpacedOpaqueSyntaxAttribute):
    """A keyword, such as `add` or `thread`."""

    name = "choreo.word"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        return parser.parse_identifier()

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


word = cache(Word)


@irdl_attr_definition
class Words(Data[tuple[str, ...]], SpacedOpaqueSyntaxAttribute):
    """A list of keywords: `[vectors, async]`."""

    name = "choreo.words"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[str, ...]:
        return tuple(
            parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_identifier)
        )

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(f"[{', '.join(self.data)}]")


@lru_cache(4096)
def _parsed_number(text: str) -> int | float:
    return int(text) if text.lstrip("-").isdigit() else float(text)


@irdl_attr_definition
class Number(Data[str], SpacedOpaqueSyntaxAttribute):
    """A constant, held as its shortest exact spelling so that 0.0 and -0.0 stay apart."""

    name = "choreo.number"

    @staticmethod
    def of(value: float) -> Number:
        text = repr(value)
        return Number(text.replace("e", ".0e") if "e" in text and "." not in text else text)

    @property
    def value(self) -> int | float:
        return _parsed_number(self.data)

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> str:
        sign = -1 if parser.parse_optional_punctuation("-") else 1
        special = parser.parse_optional_keyword_in(("inf", "nan"))
        return Number.of(sign * (float(special) if special else parser.parse_number())).data

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(self.data)


@irdl_attr_definition
class Integers(Data[tuple[int, ...]], SpacedOpaqueSyntaxAttribute):
    """A list of integers: `[1, 0]`."""

    name = "choreo.integers"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[int, ...]:
        return tuple(
            parser.parse_comma_separated_list(parser.Delimiter.SQUARE, parser.parse_integer)
        )

    def print_parameter(self, printer: Printer) -> None:
        printer.print_string(str(list(self.data)))


def _parse_bytes(parser: AttrParser) -> bytes:
    data = parser.parse_optional_bytes_literal()
    return parser.parse_str_literal().encode() if data is None else data


@irdl_attr_definition
class Text(Data[bytes], SpacedOpaqueSyntaxAttribute):
    """A string of any bytes."""

    name = "choreo.text"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> bytes:
        return _parse_bytes(parser)

    def print_parameter(self, printer: Printer) -> None:
        printer.print_bytes_literal(self.data)


@irdl_attr_definition
class Texts(Data[tuple[bytes, ...]], SpacedOpaqueSyntaxAttribute):
    """The strings before, between and after the values of a message."""

    name = "choreo.texts"

    @classmethod
    def parse_parameter(cls, parser: AttrParser) -> tuple[bytes, ...]:
        return tuple(
            parser.parse_comma_separated_list(parser.Delimiter.SQUARE, lambda: _parse_bytes(parser))
        )

    def print_parameter(self, printer: Printer) -> None:
        with printer.in_square_brackets():
            printer.print_list(self.data, printer.print_bytes_literal)


ATTRIBUTES = (Word, Words, Number, Integers, Text, Texts)
