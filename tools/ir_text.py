"""Reading and writing IR as text."""

import re
from bisect import bisect_right
from io import StringIO

from xdsl.context import Context
from xdsl.dialects.builtin import UNKNOWN_LOC, Builtin, ModuleOp
from xdsl.ir import Operation
from xdsl.parser import Parser
from xdsl.printer import Printer
from xdsl.utils.exceptions import MultipleSpansParseError, ParseError

from choreo_dialect.diagnostics import Diagnostics, Location
from choreo_dialect.module import CURRENT_VERSION, VERSION, new_module, verify
from choreo_dialect.ops import Choreo
from choreo_dialect.provenance import location_attribute

_IR_START = re.compile(rb'(?:\s+|//[^\n]*)*+"?(builtin\.module|module\b|choreo\.(func|host)\b)')
# The module's attributes are on its first line, or in the generic form on its last.
_VERSION = re.compile(
    rf"^(?:builtin\.module|module|}}\)) .*\b{re.escape(VERSION)} *= *#choreo<number (\d{{1,9}})>",
    re.MULTILINE,
)


def is_ir(data: bytes, name: str) -> bool:
    return name.endswith(".mlir") or (not name.endswith(".co") and bool(_IR_START.match(data)))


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

    def parse_operation(self) -> Operation:
        at = location_attribute(self.locate(self.pos))
        op = super().parse_operation()
        for subject in (op, *(a for region in op.regions for b in region.blocks for a in b.args)):
            if subject.location == UNKNOWN_LOC:
                subject.location = at
        return op


def parse_ir(data: bytes, name: str, diagnostics: Diagnostics) -> ModuleOp:
    """After an error, the module is empty."""
    text = diagnostics.sources[name] = data.decode("utf-8-sig", errors="replace")
    # Looked for in the text, as a newer format may not parse.
    if (stated := _VERSION.search(text)) and int(stated[1]) > CURRENT_VERSION:
        at = Location(name, text.count("\n", 0, stated.start()) + 1, 1)
        known = f"this release reads up to version {CURRENT_VERSION}, so upgrade Choreo"
        diagnostics.error(at, "invalid-ir", f"this IR has format version {stated[1]}; {known}")
        return new_module([])
    parser: _LocatingParser | None = None
    try:
        parser = _LocatingParser(text, name)
        module = parser.parse_module()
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


def print_ir(module: ModuleOp, *, locations: bool = True, generic: bool = False) -> str:
    text = StringIO()
    Printer(text, print_generic_format=generic, print_debuginfo=locations).print_op(module)
    return text.getvalue() + "\n"
