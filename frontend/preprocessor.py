"""One pass over a file: its directives, its live C++ text and the tokens of its functions."""

import re
from collections.abc import Generator, Mapping

from choreo_dialect.diagnostics import Diagnostics, Location, Note

from .conditions import evaluate, is_defined
from .macros import Macro, Macros
from .source import DEEPEST_NESTING, ReadError, Source, too_deep
from .tokens import BLOCK_COMMENT, CHARACTER, END, RAW_STRING, SPLICE, STRING, UNCLOSED, Token, scan

_LINE_COMMENT = rf"//(?:[^\\\n]++|{SPLICE}|\\)*+"
_LANDMARK = re.compile(r"""["'#]|/[/*]|__cok?__""")
_OPAQUE = re.compile(f"{_LINE_COMMENT}|{BLOCK_COMMENT}|{STRING}|{CHARACTER}|{UNCLOSED}")
_DIRECTIVE_PART = re.compile(r"[^\n\\/\"']++|[\\/]")
_DIRECTIVE_NAME = re.compile(r"\s*(\w*)\s*")
_DEFINITION = re.compile(r"([^\W\d]\w*+)(\([^()]*\)?)?")
_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif")
# In a Choreo function any other `#name` is an operator, as are these when an operator follows.
_CHOREO_DIRECTIVE = re.compile(
    rf"""(?:[ \t]|{SPLICE}|{BLOCK_COMMENT})*+
    (?:(?:{"|".join(_CONDITIONALS)}|define|undef|pragma)\b|line[ \t]+[0-9]|include[ \t]*["<]
      |(?:error|warning)\b(?![ \t]*[-+*/%;,)\]]))""",
    re.VERBOSE,
)


class _Conditional:
    """An open `#if`. Under a `doubt`, every branch that may be the chosen one counts as live."""

    def __init__(self, at: Location, enclosing: "_Conditional | None") -> None:
        self.at = at
        self.live = False
        self.settled = enclosing is not None and not enclosing.live
        self.doubt: Note | None = enclosing.doubt if enclosing else None
        self.is_alternative: bool = enclosing is not None and enclosing.is_alternative
        self.has_been_live = False
        self.has_else = False


class Preprocessor:
    """Reads on from `position`, as C++ (`host_text`) or as Choreo (`next_token`)."""

    def __init__(
        self, source: Source, defines: Mapping[str, str], diagnostics: Diagnostics
    ) -> None:
        self.position = 0
        self.macros = Macros()
        self._source = source
        self._diagnostics = diagnostics
        self._conditionals: list[_Conditional] = []
        self._function_errors: list[ReadError] | None = None
        self._open_at_entry = self._fewest_open = 0
        self._last_defined: Macro | None = None
        for name, text in defines.items():
            try:
                self._define(f"{name} {text}", Location(source.name, 1, 1))
            except ReadError as error:
                diagnostics.error(error.at, error.code, f"in '-D{name}': {error.message}")

    @property
    def doubt(self) -> Note | None:
        """Why the text at `position` may or may not be compiled."""
        return self._conditionals[-1].doubt if self._conditionals else None

    @property
    def in_alternative(self) -> bool:
        """Whether an earlier branch of an undecided conditional was read as live too."""
        return bool(self._conditionals) and self._conditionals[-1].is_alternative

    @property
    def _in_function(self) -> bool:
        return self._function_errors is not None

    @property
    def _live(self) -> bool:
        return not self._conditionals or self._conditionals[-1].live

    def host_text(self) -> Generator[tuple[str, int, int]]:
        """The live C++ as (kind, start, end): "code", "literal", "__co__" or "__cok__".

        A "macro" is a definition that only Choreo can read. The caller may move `position` on
        after a marker.
        """
        text = self._source.text
        at_line_start = self.position == 0
        while self.position < len(text):
            code_start = self.position
            landmark = _LANDMARK.search(text, code_start)
            start = landmark.start() if landmark else len(text)
            if start > code_start:
                line_start = text.rfind("\n", code_start, start) + 1
                indent = text[max(line_start, code_start) : start]
                at_line_start = (at_line_start or line_start > 0) and not indent.strip()
                if self._live:
                    yield "code", code_start, start
            self.position = landmark.end() if landmark else start
            if not landmark:
                return
            mark = landmark[0]
            if mark == "#" and at_line_start:
                was_live, self._last_defined = self._live, None
                self._directive(start)
                if self._live and not was_live and self._in_function:
                    return
                if self._last_defined and self._last_defined.is_choreo_only:
                    yield "macro", start, self.position
            elif mark[0] in "/\"'":
                self.position = _opaque_end(text, start)
                if mark[0] == "/":
                    continue
                if self._live:
                    yield "literal", start, self.position
            elif self._live:
                neighbours = text[max(start - 1, 0) : start]
                neighbours += text[self.position : self.position + 1]
                is_marker = mark != "#" and not any(c.isalnum() or c in "_$" for c in neighbours)
                yield mark if is_marker else "code", start, self.position
            at_line_start = False

    def finish(self) -> None:
        if self._conditionals:
            self._diagnostics.error(self._conditionals[-1].at, "syntax", "this has no '#endif'")

    def enter_function(self, errors: list[ReadError]) -> None:
        self._function_errors = errors
        self._open_at_entry = self._fewest_open = len(self._conditionals)
        self.macros.enter_function()

    def leave_function(self, *, closed: bool) -> str:
        """Gives the directives that stand in for the halves of conditionals in the function.

        One that was not `closed` has run on through C++ text, whose macros stay defined.
        """
        self._function_errors = None
        self.macros.leave_function(restore=closed)
        ended = self._open_at_entry - self._fewest_open
        begun = len(self._conditionals) - self._fewest_open
        return "#endif\n" * ended + "#if 1\n" * begun

    def next_token(self) -> Token:
        """The next live token of a Choreo function. The next function's marker is an END."""
        text = self._source.text
        while True:
            before = self.position
            kind, start, end = scan(text, before)
            spelling = text[start:end]
            if spelling == "__co__" or kind == END:
                return Token(END, "", self._source.locate(before))
            self.position = end
            is_directive = (
                kind == "#"
                and text.find("\n", before, start) >= 0
                and _CHOREO_DIRECTIVE.match(text, end)
            )
            if not is_directive:
                return Token(kind, spelling, self._source.locate(start), start > before)
            self._directive(start)
            if not self._live:
                # Dead text yields nothing, and inside a function the scan ends with it.
                next(self.host_text(), None)

    def _directive(self, start: int) -> None:
        line = self._rest_of_line()
        head = _DIRECTIVE_NAME.match(line)
        assert head
        name, rest = head[1], line[head.end() :].rstrip()
        at = self._source.locate(start)
        try:
            if name in _CONDITIONALS:
                self._conditional(name, rest, at)
            elif self._live:
                self._command(name, rest, at)
        except ReadError as error:
            if self._function_errors is None:
                error.report(self._diagnostics)
            else:
                self._function_errors.append(error)

    def _rest_of_line(self) -> str:
        """Consume a directive, and give it without its comments and line breaks."""
        text = self._source.text
        parts: list[str] = []
        while self.position < len(text) and text[self.position] != "\n":
            start = self.position
            if text[start] == "\\" and (splice := re.compile(SPLICE).match(text, start)):
                self.position = splice.end()
            elif text.startswith(("//", "/*", '"', "'"), start):
                self.position = _opaque_end(text, start)
                literal = text[start : self.position]
                parts.append(" " if literal[0] == "/" else re.sub(SPLICE, "", literal))
            else:
                part = _DIRECTIVE_PART.match(text, start)
                assert part
                self.position = part.end()
                parts.append(part[0])
        return "".join(parts)

    def _command(self, name: str, rest: str, at: Location) -> None:
        if name in ("define", "undef"):
            try:
                (self._define if name == "define" else self._undefine)(rest, at)
            except ReadError:
                # In C++ text the C++ compiler will say so.
                if self._in_function:
                    raise
        elif name == "pragma" and re.match(r"croq\b", rest):
            raise ReadError(at, "'#pragma croq' is not supported", code="unsupported")
        elif name == "error" and self._in_function:
            raise ReadError(at, f"#error {rest}".rstrip())
        elif name == "include" and self._in_function:
            message = "'#include' inside a Choreo function is not supported: files are not read"
            raise ReadError(at, message, code="unsupported")

    def _define(self, text: str, at: Location) -> None:
        head = _DEFINITION.match(text)
        if not head or head[1] == "defined":
            raise ReadError(at, "'#define' needs the name of a macro")
        parameters, variadic = _parameters(head[2], at) if head[2] else (None, False)
        self._last_defined = Macro(head[1], text[head.end() :], parameters, variadic, self.doubt)
        self.macros.define(self._last_defined)

    def _undefine(self, text: str, at: Location) -> None:
        name = _macro_name(text, "undef", at)
        if not self.doubt:
            self.macros.undefine(name)
        elif name in self.macros.table:
            self.macros.define(Macro(name, "", doubt=self.doubt))

    def _conditional(self, name: str, rest: str, at: Location) -> None:
        conditionals = self._conditionals
        if name.startswith("if"):
            if len(conditionals) == DEEPEST_NESTING:
                raise too_deep(at, "conditionals")
            conditionals.append(_Conditional(at, conditionals[-1] if conditionals else None))
        elif not conditionals:
            raise ReadError(at, f"'#{name}' has no '#if' before it")
        if name == "endif":
            conditionals.pop()
            self._fewest_open = min(self._fewest_open, len(conditionals))
            return
        current = conditionals[-1]
        current.live = False
        if current.has_else:
            raise ReadError(at, f"'#{name}' cannot follow '#else'")
        current.has_else = name == "else"
        if current.settled:
            return
        truth = self._truth(name, rest, at)
        if isinstance(truth, Note) and self._in_function:
            message = "this condition needs the C++ compiler, but Choreo text depends on it"
            raise ReadError(at, message, [truth], "unsupported")
        current.live = truth is not False
        current.settled = truth is True
        current.is_alternative |= current.has_been_live
        current.has_been_live |= current.live
        if isinstance(truth, Note):
            current.doubt = truth

    def _truth(self, name: str, rest: str, at: Location) -> bool | Note:
        try:
            if name in ("if", "elif"):
                return evaluate(rest, at, self.macros)
            if name == "else":
                return True
            defined = is_defined(_macro_name(rest, name, at), self.macros)
        except ReadError as error:
            if self._in_function:
                raise
            # Macros from a header may make sense of it.
            return Note(error.at, error.message)
        return defined if isinstance(defined, Note) else defined != name.endswith("ndef")


def _macro_name(text: str, directive: str, at: Location) -> str:
    if head := _DEFINITION.match(text):
        return head[1]
    raise ReadError(at, f"'#{directive}' needs the name of a macro")


def _parameters(text: str, at: Location) -> tuple[list[str], bool]:
    """The names in `(a, b, ...)`, and whether the last takes all remaining arguments."""
    names = [name.strip() for name in text[1:-1].split(",")] if text[1:-1].strip() else []
    variadic = bool(names) and names[-1].endswith("...")
    if variadic:
        names[-1] = names[-1].removesuffix("...").strip() or "__VA_ARGS__"
    if text[-1] != ")" or len(set(names)) < len(names) or not all(map(str.isidentifier, names)):
        raise ReadError(at, "the parameters of a macro are distinct names, such as '(a, b)'")
    return names, variadic


def _opaque_end(text: str, start: int) -> int:
    """The end of the comment or literal that begins at `start`."""
    if text[start] != "/" and text[start - 1 : start].isalnum():
        before = text[max(start - 80, 0) : start]
        if text[start] == "'":
            if re.search(r"(?<![\w'])[0-9][\w.']*\Z", before):
                return start + 1
        elif re.search(r"(?<!\w)(?:u8|[uUL])?R\Z", before[-4:]) and (
            raw := re.compile(RAW_STRING).match(text, start)
        ):
            return raw.end()
    opaque = _OPAQUE.match(text, start)
    assert opaque
    return opaque.end()
