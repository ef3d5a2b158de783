"""One pass over a file: its directives, its live C++ text and the tokens of its functions."""

import re
from collections.abc import Generator, Mapping, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from choreo_dialect.diagnostics import Diagnostics, Location, Note

from .conditions import evaluate, is_defined
from .includes import Includes, choreo_file_in
from .macro_guards import Guard, branch_guard, macro_guard
from .macro_origins import Origin, Origins
from .macros import DEFINITION, Macro, Macros, located, parse_definition
from .outside_macros import HostCompiler, OutsideMacros, is_built_in
from .source import DEEPEST_NESTING, ReadError, Source, too_deep
from .tokens import (
    BLOCK_COMMENT,
    CHARACTER,
    END,
    NOWHERE,
    RAW_STRING,
    SPLICE,
    STRING,
    UNCLOSED,
    Token,
    scan,
)

_LINE_COMMENT = rf"//(?:[^\\\n]++|{SPLICE}|\\)*+"
_LANDMARK = re.compile(r"""["'#]|/[/*]|__co(?:k|_inline)?__""")
_OPAQUE = re.compile(f"{_LINE_COMMENT}|{BLOCK_COMMENT}|{STRING}|{CHARACTER}|{UNCLOSED}")
_DIRECTIVE_PART = re.compile(r"[^\n\\/\"']++|[\\/]")
_DIRECTIVE_NAME = re.compile(r"\s*(\w*)\s*")
_MACRO_STACK = re.compile(r'(push|pop)_macro\s*\(\s*"(\w+)"')
_INCLUDES = ("include", "include_next", "import")
_CONDITIONALS = ("if", "ifdef", "ifndef", "elif", "elifdef", "elifndef", "else", "endif")
# In a Choreo function any other `#name` is an operator, as are these when an operator follows.
_CHOREO_DIRECTIVE = re.compile(
    rf"""(?:[ \t]|{SPLICE}|{BLOCK_COMMENT})*+
    (?:(?:{"|".join(_CONDITIONALS)}|define|undef|pragma)\b|line[ \t]+[0-9]|include[ \t]*["<]
      |(?:error|warning)\b(?![ \t]*[-+*/%;,)\]]))""",
    re.VERBOSE,
)


class Environment(NamedTuple):
    """The context in which a file is read: macros, compiler and include folders."""

    defines: Mapping[str, str]
    forces_headers: bool = False
    compiler: HostCompiler | None = None
    withheld: Mapping[Location, frozenset[str]] = {}
    """By function location, the foreign macros not to expand. The default is all of them."""
    folders: Sequence[str] = ()
    """Where included `.co` files are sought."""


class Choice(NamedTuple):
    """An `#if` in C++ text for which another build might take a different branch."""

    at: Location
    source: Source
    start: int
    end: int
    guards: list[Guard]


class _Conditional:
    """An open `#if`. If it is undecided (`doubt`), every branch that may be taken is live."""

    def __init__(self, at: Location, start: int, enclosing: "_Conditional | None") -> None:
        self.at = at
        self.start = start
        self.origin: Origin = enclosing.origin if enclosing else Origin()
        self.guards: list[Guard] = []
        self.live = False
        self.settled = enclosing is not None and not enclosing.live
        self.doubt: Note | None = enclosing.doubt if enclosing else None
        self.is_alternative: bool = enclosing is not None and enclosing.is_alternative
        self.has_been_live = False
        self.has_else = False


class Preprocessor:
    """Reads on from `position`, as C++ (`host_text`) or as Choreo (`next_token`)."""

    def __init__(self, source: Source, environment: Environment, diagnostics: Diagnostics) -> None:
        self.position = 0
        self.macros = Macros()
        self.origins = Origins(forced_headers=environment.forces_headers)
        self.choices: list[Choice] = []
        self.directives: list[str] = []
        """The directives in the C++ text, including those in dead branches."""
        self._function_guards: list[Guard] = []
        self._function_names: set[str] = set()
        self._outside = OutsideMacros(self.macros, environment.compiler)
        self._withheld = environment.withheld
        self._pushed: dict[str, list[tuple[Macro | None, Origin]]] = {}
        self.includes = Includes(source, environment.folders)
        self.included: Source | None = None
        self.replacement: str | None = None
        """For the directive that was just read: the file that it names, and its text for C++."""
        self._diagnostics = diagnostics
        self._conditionals: list[_Conditional] = []
        self._function_errors: list[ReadError] | None = None
        self._open_at_entry = self._fewest_open = 0
        for name, text in environment.defines.items():
            try:
                macro = parse_definition(f"{name} {text}", Location(source.name, 1, 1))
                self.macros.define(macro)
                self.origins.give(macro.name)
            except ReadError as error:
                diagnostics.error(error.at, error.code, f"in '-D{name}': {error.message}")

    @property
    def _source(self) -> Source:
        return self.includes.open[-1]

    @contextmanager
    def reading(self, source: Source) -> Generator[None]:
        """Reads an included file, and then goes on after the directive."""
        position, depth = self.position, len(self._conditionals)
        self.includes.open.append(source)
        self.position = 0
        yield
        if len(self._conditionals) != depth:
            self._diagnostics.error(source.locate(0), "syntax", "its '#if's and '#endif's differ")
            del self._conditionals[depth:]
        self.includes.open.pop()
        self.position = position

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
    def _origin(self) -> Origin:
        """What decides whether the text at `position` is live."""
        return self._conditionals[-1].origin if self._conditionals else Origin()

    @property
    def _live(self) -> bool:
        return not self._conditionals or self._conditionals[-1].live

    def host_text(self) -> Generator[tuple[str, int, int]]:
        """The live C++ as (kind, start, end): "code", "literal", "directive", or a marker.

        Only the directives that have a `replacement` are given. The caller may move `position` on
        after a marker, such as "__co__".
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
                was_live, self.replacement, self.included = self._live, None, None
                self._directive(start)
                if self._live and not was_live and self._in_function:
                    return
                if self.replacement is not None:
                    yield "directive", start, self.position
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

    def header_texts(self) -> Sequence[str]:
        return self._outside.headers()

    def device_header_texts(self) -> Sequence[str]:
        return self._outside.device_headers()

    def learn_foreign_macros(self) -> None:
        self._outside.update()

    def finish(self) -> None:
        if self._conditionals:
            self._diagnostics.error(self._conditionals[-1].at, "syntax", "this has no '#endif'")

    def enter_function(self, errors: list[ReadError], at: Location = NOWHERE) -> None:
        self._outside.update()
        self._function_guards, self._function_names = [], set()
        self._function_errors = errors
        self._open_at_entry = self._fewest_open = len(self._conditionals)
        self.macros.enter_function(self._withheld.get(at))

    def leave_function(self, *, closed: bool) -> str:
        """Return directives that rebalance the `#if`s which cross the function's boundary.

        A function that was not `closed` has run on into C++ text, so its macros stay defined.
        """
        self._function_errors = None
        self.macros.leave_function(restore=closed)
        ended = self._open_at_entry - self._fewest_open
        begun = len(self._conditionals) - self._fewest_open
        return "#endif\n" * ended + "#if 1\n" * begun

    def function_guards(self, at: Location, words: set[str]) -> list[Guard]:
        """The macro guards for the function just read, whose expanded text contains `words`."""
        absent = (words & self.origins.conditional).difference(self.macros.table)
        guards = list(self._function_guards)
        for name in sorted(self.macros.consulted | self._function_names | absent):
            origin = self.origins.of(name)
            if origin.reach and (guard := macro_guard(at, name, origin, self.macros)):
                guards.append(guard)
        return guards

    def next_token(self) -> Token:
        """The next live token of a Choreo function. The next function's marker is an END."""
        text = self._source.text
        while True:
            before = self.position
            kind, start, end = scan(text, before)
            spelling = text[start:end]
            if spelling in ("__co__", "__co_inline__") or kind == END:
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
        if not self._in_function:
            self.directives.append(rest)
        try:
            if name in _CONDITIONALS:
                self._conditional(name, rest, at, start)
            elif self._live:
                self._command(name, rest, at)
            elif self._origin.reach and not self._in_function:
                self._skipped_command(name, rest)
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
            message = "'#include' inside a Choreo function is not supported"
            raise ReadError(at, message, code="unsupported")
        elif name in _INCLUDES and (library := choreo_file_in(rest)):
            self.replacement = ""
            self.included = self.includes.read(library, at)
        elif name in _INCLUDES:
            header = self.includes.relocated(rest)
            self.replacement = None if header == rest else f"#{name} {header}"
            self.origins.include(header)
            if not self.doubt:
                self._outside.include(f"#include {header}")
        elif name == "pragma" and rest == "once":
            self.includes.mark_once()
            self.replacement = ""
        elif name == "pragma" and not self._in_function and (found := _MACRO_STACK.match(rest)):
            (self._push if found[1] == "push" else self._pop)(found[2])

    def _skipped_command(self, name: str, rest: str) -> None:
        """Record a directive that is dead here, but may be live in another build."""
        if name in _INCLUDES and not choreo_file_in(rest):
            self.origins.include(rest)
        elif name in ("define", "undef") and (head := DEFINITION.match(rest)):
            self.origins.state(head[1], self._origin, live=False)
            if name == "define":
                self.macros.claim(head[1])

    def _define(self, text: str, at: Location) -> None:
        macro = parse_definition(text, at, self.doubt)
        self.replacement = "" if macro.is_choreo_only else None
        self.macros.define(macro)
        self._changed(macro.name, "" if macro.is_choreo_only else f"#define {text}")

    def _undefine(self, text: str, at: Location) -> None:
        name = _macro_name(text, "undef", at)
        if not self.doubt:
            self.macros.undefine(name)
        elif name in self.macros.table:
            self.macros.define(Macro(name, "", doubt=self.doubt))
        self._changed(name, f"#undef {name}")

    def _push(self, name: str) -> None:
        self._outside.update()
        saved = self.macros.table.get(name), self.origins.of(name).joined(self._origin)
        self._pushed.setdefault(name, []).append(saved)
        self._outside.change(name, f'#pragma push_macro("{name}")')

    def _pop(self, name: str) -> None:
        if not self._pushed.get(name):
            return
        macro, origin = self._pushed[name].pop()
        self.macros.undefine(name)
        if macro := Macro(name, "", doubt=self.doubt) if self.doubt else macro:
            self.macros.table[name] = macro
        self.origins.state(name, origin.joined(self._origin), live=True)
        self._outside.change(name, f'#pragma pop_macro("{name}")')

    def _changed(self, name: str, directive: str) -> None:
        if not self._in_function:
            self.origins.state(name, self._origin, live=True)
            if not self.doubt:
                self._outside.change(name, directive)

    def _conditional(self, name: str, rest: str, at: Location, start: int) -> None:
        conditionals = self._conditionals
        if name.startswith("if"):
            if len(conditionals) == DEEPEST_NESTING:
                raise too_deep(at, "conditionals")
            conditionals.append(_Conditional(at, start, conditionals[-1] if conditionals else None))
        elif not conditionals:
            raise ReadError(at, f"'#{name}' has no '#if' before it")
        if name == "endif":
            if (ended := conditionals.pop()).guards:
                self.choices.append(
                    Choice(ended.at, self._source, ended.start, start, ended.guards)
                )
            self._fewest_open = min(self._fewest_open, len(conditionals))
            return
        current = conditionals[-1]
        current.live = False
        if current.has_else:
            raise ReadError(at, f"'#{name}' cannot follow '#else'")
        current.has_else = name == "else"
        if current.settled:
            return
        truth = name == "else" or self._decide(current, name, rest, at)
        if isinstance(truth, Note) and self._in_function:
            message = "this condition has no one answer, but Choreo text depends on it"
            raise ReadError(at, message, [truth], "unsupported")
        current.live = truth is not False
        current.settled = truth is True
        current.is_alternative |= current.has_been_live
        current.has_been_live |= current.live
        if isinstance(truth, Note):
            current.doubt = truth

    def _decide(self, current: _Conditional, name: str, rest: str, at: Location) -> bool | Note:
        macros = self.macros
        self._outside.update()
        with macros.watching() as names:
            truth = self._truth(name, rest, at)
        origin = self.origins.of_all(names)
        current.origin = current.origin.joined(origin)
        if macros.consulted_own:  # C++ cannot re-test the function's own macros.
            self._function_names |= names
            return truth
        condition = rest
        if name.endswith("def") and (head := DEFINITION.match(rest)):
            condition = f"{'!' * name.endswith('ndef')}defined({head[1]})"
        known = [macros.table[each] for each in names if each in macros.table]
        if any(macro.doubt or macro.is_choreo_only for macro in known):
            return located(truth, at) if isinstance(truth, Note) else truth
        if isinstance(truth, Note) or any(map(is_built_in, names)):
            answer = self._outside.decide(condition) if names else None
            truth = truth if answer is None else answer
        if origin.reach and not isinstance(truth, Note):
            uncertain = (each for each in names if self.origins.of(each).reach)
            guard = branch_guard(at, condition, uncertain, origin, holds=truth)
            (self._function_guards if self._in_function else current.guards).append(guard)
        return truth

    def _truth(self, name: str, rest: str, at: Location) -> bool | Note:
        try:
            if name in ("if", "elif"):
                return evaluate(rest, at, self.macros)
            defined = is_defined(_macro_name(rest, name, at), self.macros)
        except ReadError as error:
            if self._in_function:
                raise
            # The condition may be valid once a header's macros are known.
            return Note(error.at, error.message)
        return defined if isinstance(defined, Note) else defined != name.endswith("ndef")


def _macro_name(text: str, directive: str, at: Location) -> str:
    if head := DEFINITION.match(text):
        return head[1]
    raise ReadError(at, f"'#{directive}' needs the name of a macro")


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
