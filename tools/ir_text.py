"""Reading and writing IR as text."""

import re
from bisect import bisect_right
from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, Builtin, ModuleOp
from xdsl.ir import Operation
from xdsl.utils.exceptions import MultipleSpansParseError, ParseError, VerifyException

from choreo_dialect.diagnostics import Diagnostics, Location
from choreo_dialect.migration import migrate
from choreo_dialect.module import CURRENT_VERSION, VERSION, new_module, reason_of, verify
from choreo_dialect.ops import Choreo
from choreo_dialect.provenance import location_attribute, place_in

from .errors import ToolError
from .location_aliases import LocationParser, LocationPrinter
from .options import Options
from .plugins.faults import place_in_plugin

# The module's attributes are on its first line, or in the generic form on its last.
_VERSION = re.compile(
    rf"^(?:builtin\.module|module|}}\)) .*\b{re.escape(VERSION)} *= *#choreo<number (\d{{1,9}})>",
    re.MULTILINE,
)
_BLANK = re.compile(r"(?:\s+|//[^\n]*)*+")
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


def context_for(options: Options) -> Context:
    """The dialects of xDSL and of the plug-ins are imported when the IR first names them."""
    context = new_context()
    context.allow_unregistered = options.allow_unregistered_dialect
    loaded = {dialect.name for dialect in context.loaded_dialects}
    for name, load in options.catalog.dialects.makers.items():
        if name not in loaded:
            context.register_dialect(name, load)
    return context


class _LocatingParser(LocationParser):
    """Gives each op that states no location the place of its own text."""

    def __init__(self, context: Context, text: str, name: str, diagnostics: Diagnostics) -> None:
        self.name, self.in_ir = name, diagnostics.in_ir
        self.line_starts = [0, *(match.end() for match in re.finditer("\n", text))]
        super().__init__(context, text, name)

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
        written = self.locate(start)
        try:
            op = super().parse_operation()
        except VerifyException as error:
            self.raise_error(reason_of(error), start, start)
        except ParseError as error:
            if error.msg.endswith("is not registered"):  # xDSL blames the token after the name
                self.raise_error(self._unknown(error.msg), start, start)
            raise
        self.in_ir[op] = written
        if stated := place_in(op.location):
            self.in_ir[stated] = written  # Of the ops that share it, the last is the statement.
        for subject in (op, *(a for region in op.regions for b in region.blocks for a in b.args)):
            if subject.location == UNKNOWN_LOC:
                subject.location = location_attribute(written)
        return op

    def _unknown(self, message: str) -> str:
        dialect = re.match(r"\w+ (\w+)\.", message)
        is_missing = dialect and not self.ctx.get_optional_dialect(dialect[1])
        hint = "; load its dialect with --load-plugin, or use --allow-unregistered-dialect"
        return message.replace("is not registered", "is unknown") + hint * bool(is_missing)


def _fault_before_parsing(text: str) -> tuple[int, str] | None:
    """A newer format may not parse, and xDSL's lexer takes exponential time on a bad string."""
    if (stated := _VERSION.search(text)) and int(stated[1]) > CURRENT_VERSION:
        known = f"this release reads up to version {CURRENT_VERSION}, so upgrade Choreo"
        return stated.start(), f"this IR has format version {stated[1]}; {known}"
    if bad := _BAD_STRING.match(text):
        return bad.end() - 1, "this string is not closed, or has an unknown escape"
    return None


def parse_ir(
    data: bytes, name: str, diagnostics: Diagnostics, context: Context | None = None
) -> ModuleOp:
    """After an error, the module is empty."""
    text = diagnostics.sources[name] = data.decode("utf-8-sig", errors="replace")
    if fault := _fault_before_parsing(text):
        position, message = fault
        line, column = text.count("\n", 0, position), position - text.rfind("\n", 0, position)
        diagnostics.error(Location(name, line + 1, column), "invalid-ir", message)
        return new_module([])
    parser: _LocatingParser | None = None
    try:
        parser = _LocatingParser(context or new_context(), text, name, diagnostics)
        module = new_module([]) if _BLANK.fullmatch(text) else parser.parse_module()
        if module.location == UNKNOWN_LOC:
            module.location = location_attribute(Location(name, 1, 1))
        migrate(module)
        verify(module, diagnostics)
        if not diagnostics.has_errors:
            return module
    except ToolError:  # a dialect that does not load
        raise
    except Exception as error:  # xDSL raises many kinds for malformed text
        parsing = isinstance(error, ParseError | MultipleSpansParseError)
        position = error.span.start if parsing else parser.pos if parser else 0
        message = error.msg if parsing else reason_of(error)
        if not parsing and place_in_plugin(error):
            raise
        diagnostics.error(
            parser.locate(position) if parser else Location(name, 1, 1), "invalid-ir", message
        )
    return new_module([])


class _Printer(LocationPrinter):
    """Spells the test directives of C++ comments in hex, or each would match itself."""

    def print_bytes_literal(self, bytestring: bytes) -> None:
        self.print_string(f'"{_ESCAPED.sub(_escaped, bytestring).decode()}"')


def _escaped(found: re.Match[bytes]) -> bytes:
    return b"\\\\" if found[0] == b"\\" else b"".join(b"\\%02X" % byte for byte in found[0])


def print_ir(
    module: ModuleOp, *, locations: bool = True, aliases: bool = False, generic: bool = False
) -> str:
    """With `aliases`, the locations follow the module."""
    text = StringIO()
    printer = _Printer(text, print_generic_format=generic, print_debuginfo=locations)
    printer.aliases = {} if aliases else None
    printer.print_op(module)
    printer.print_aliases()
    printer.print_metadata([Builtin])
    return text.getvalue() + "\n"
