"""Locations as `mlir-opt` prints them: aliases, most of which are defined after the module."""

import re
from functools import cached_property

from xdsl.dialects.builtin import FusedLoc, LocationAttr, NoneAttr
from xdsl.ir import Attribute, Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.mlir_lexer import MLIRTokenKind

_DEFINITION = re.compile(r'"(?:[^"\\\n]|\\.)*+"|//[^\n]*+|(#[\w$.-]+)\s*=\s*(?=loc\s*\()')


class LocationParser(Parser):
    """xDSL knows only the aliases above their uses, and no metadata of a fused location."""

    @cached_property
    def _definitions(self) -> dict[str, int]:
        """Where the value of each alias starts."""
        found = _DEFINITION.finditer(self.lexer.input.content)
        return {each[1]: each.end() for each in found if each[1]}

    @cached_property
    def _resolved(self) -> dict[str, LocationAttr | None]:
        """None marks an alias whose definition is being read."""
        return {}

    def _parse_location(self) -> LocationAttr:
        token = self._current_token
        if token.kind is MLIRTokenKind.HASH_IDENT and token.text in self._definitions:
            return self._parse_alias(token.text)
        if not self.parse_optional_keyword("fused"):
            return super()._parse_location()
        metadata: Attribute = NoneAttr()
        if self._current_token.kind is MLIRTokenKind.LESS:
            with self.in_angle_brackets():
                metadata = self.parse_attribute()
        parts = self.parse_comma_separated_list(self.Delimiter.SQUARE, self._parse_location)
        return FusedLoc(tuple(parts), metadata)

    def _parse_alias(self, name: str) -> LocationAttr:
        use = self._consume_token().span
        if name not in self._resolved:
            self._resolved[name] = None
            self._resume_from(self._definitions[name])
            self._resolved[name] = self.parse_optional_location()
            self._resume_from(use.end)
        return self._resolved[name] or self.raise_error(f"{name} is defined by itself", use)


class LocationPrinter(Printer):
    aliases: dict[Attribute, str] | None = None
    """If it is set, the location of each op is printed as an alias, which is entered here."""
    _location: Attribute | None = None

    def print_op(self, op: Operation) -> None:
        outer, self._location = self._location, op.location
        super().print_op(op)
        self._location = outer

    def print_attribute(self, attribute: Attribute) -> None:
        if self.aliases is None or attribute is not self._location or self.printing_location:
            return super().print_attribute(attribute)
        name = self.aliases.setdefault(attribute, f"#loc{len(self.aliases) or ''}")
        self.print_string(f"loc({name})")

    def print_aliases(self) -> None:
        for location, name in (self.aliases or {}).items():
            self.print_string(f"\n{name} = ")
            self.print_attribute(location)
