"""Reading and writing IR as text."""

import re
from bisect import bisect_right
from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, Builtin, ModuleOp
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import MultipleSpansParseError, ParseError, VerifyException

from choreo_dialect.diagnostics import Diagnostics, Location
from choreo_dialect.migration import migrate
from choreo_dialect.module import CURRENT_VERSION, VERSION, new_module, verify
from choreo_dialect.ops import Choreo
from choreo_dialect.provenance import location_attribute

# The module's attributes are on its first line, or in the generic form on its last.
_VERSION = re.compile(
    rf"^(?:builtin\.module|module|}}\)) .*\b{re.escape(VERSION)} *= *#choreo<number (\d{{1,9}})>",
    re.MULTILINE,
)
_BAD_STRING = re.compile(
    r'(?:[^"/]++|//[^\n]*+|/|"(?:[^"\\\n\v\f]++|\\(?:["nt\\]|[0-9A-Fa-f]{2}))*+")*+"'
)
# FileCheck's `PREFIX:` at the start of a comment, or in capitals anywhere; what MLIR escapes.
_ESCAPED = re.compile(
    rb"(?:(?<=/[/*])[ \t]*+[\w-]++|(?<![\w-])[A-Z][A-Z0-9_-]++)(?:\{LITERAL\})?:(?!:)[^\n]*"
    rb'|["\\]|[^ -~]'
)


def new_context() -> Context:
    context = Context()
    context.load_dialect(Builtin)
    context.load_dialect(Choreo)
    return context


class _LocatingParser(Parser):
    """Gives each op that states no location the place of its own text."""

    def __init__(self, text: str, name: str) -> None:
        self.name = name
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        super().__init__(new_context(), text, name)

    def locate(self, position: int) -> Location:
        line = bisect_right(self.line_starts, position)
        return Location(self.name, line, position - self.line_starts[line - 1] + 1)

    def parse_optional_str_literal(self) -> str | None:
        """xDSL escapes letters outside ASCII when it prints, and then reads them as bytes."""
        text = super().parse_optional_str_literal()
        if text is None and (data := self.parse_optional_bytes_literal()) is not None:
            return data.decode(errors="replace")
        return text

    def parse_operation(self) -> Operation:
        start = self.pos
        at = location_attribute(self.locate(start))
        try:
            op = super().parse_operation()
        except VerifyException as error:
            self.raise_error(str(error).strip().splitlines()[-1], start, start)
        except ParseError as error:
            if error.msg.endswith("is not registered"):  # xDSL blames the token after the name
                self.raise_error(error.msg.replace("is not registered", "is unknown"), start, start)
            raise
        for subject in (op, *(a for region in op.regions for b in region.blocks for a in b.args)):
            if subject.location == UNKNOWN_LOC:
                subject.location = at
        return op


def _fault_before_parsing(text: str) -> tuple[int, str] | None:
    """A newer format may not parse, and xDSL's lexer takes exponential time on a bad string."""
    if (stated := _VERSION.search(text)) and int(stated[1]) > CURRENT_VERSION:
        known = f"this release reads up to version {CURRENT_VERSION}, so upgrade Choreo"
        return stated.start(), f"this IR has format version {stated[1]}; {known}"
    if bad := _BAD_STRING.match(text):
        return bad.end() - 1, "this string is not closed, or has an unknown escape"
    return None


def parse_ir(data: bytes, name: str, diagnostics: Diagnostics) -> ModuleOp:
    """After an error, the module is empty."""
    text = diagnostics.sources[name] = data.decode("utf-8-sig", errors="replace")
    if fault := _fault_before_parsing(text):
        position, message = fault
        line, column = text.count("\n", 0, position), position - text.rfind("\n", 0, position)
        diagnostics.error(Location(name, line + 1, column), "invalid-ir", message)
        return new_module([])
    parser: _LocatingParser | None = None
    try:
        parser = _LocatingParser(text, name)
        module = parser.parse_module()
        migrate(module)
        verify(module, diagnostics)
        if not diagnostics.has_errors:
            return module
    except Exception as error:  # xDSL raises many kinds for malformed text
        parsing = isinstance(error, ParseError | MultipleSpansParseError)
        position = error.span.start if parsing else parser.pos if parser else 0
        message = error.msg if parsing else (str(error).strip() or "malformed IR").splitlines()[-1]
        diagnostics.error(
            parser.locate(position) if parser else Location(name, 1, 1), "invalid-ir", message
        )
    return new_module([])


class _Printer(Printer):
    """Spells the test directives of C++ comments in hex, or each would match itself."""

    def print_bytes_literal(self, bytestring: bytes) -> None:
        self.print_string(f'"{_ESCAPED.sub(_escaped, bytestring).decode()}"')


def _escaped(found: re.Match[bytes]) -> bytes:
    return b"\\\\" if found[0] == b"\\" else b"".join(b"\\%02X" % byte for byte in found[0])


def print_ir(module: ModuleOp, *, locations: bool = True, generic: bool = False) -> str:
    text = StringIO()
    _Printer(text, print_generic_format=generic, print_debuginfo=locations).print_op(module)
    return text.getvalue() + "\n"
