"""Splits a file into C++ text, which passes through, and Choreo functions, which are parsed."""

import re
from collections import deque
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from choreo_dialect.diagnostics import Diagnostics, Location, Note

from . import syntax
from .declared_names import symbolic_extents
from .host_constants import HostConstants
from .host_facts import HostFunction
from .host_functions import add_overloads, choreo_function_mark, find_host_functions
from .indentation import ends_early
from .macro_guards import Guard, guard_text, split_at
from .macro_origins import Reach
from .macros import Expander, Macro
from .parser import parse_function
from .preprocessor import Environment, Preprocessor
from .shared_code import SharedCode
from .source import ReadError, Source, encode
from .templates import read_parameters
from .thread_use import find_thread_uses
from .token_buffer import TokenBuffer
from .tokens import END, scan

_BRACE = re.compile(r"[{}]|\b(?:namespace|struct|class)\s+([\w:]+)")
_WIDEST_MARGIN = 200
_LONGEST_HEAD = 2000
_TEMPLATE_HEAD = re.compile(r"(?:\btemplate\s*<([^<>;{}]*)>)?(?:\s*\b(?:static|inline)\b)*\s*\Z")


class ForeignUse(NamedTuple):
    """A function with words that are macros of the compiler or a header, and were not expanded."""

    at: Location
    function: syntax.Function | None
    is_whole: bool
    macros: Mapping[str, Macro]
    extents: list[syntax.Name]


class Splitter:
    def __init__(self, source: Source, environment: Environment, diagnostics: Diagnostics) -> None:
        self.needs_compiler = False
        self.calls_beside_headers = False
        self.foreign_uses: list[ForeignUse] = []
        self._words: set[str] = set()
        self._source = source
        self._diagnostics = diagnostics
        self._preprocessor = Preprocessor(source, environment, diagnostics)
        self._pieces: list[syntax.HostText | syntax.Function | Guard] = []
        self._piece_start = source.locate(0)
        self._piece: list[str] = []
        self._copied = 0
        self._code: list[str] = []
        # For each open `__cok__`, its offset and the depth of braces outside it.
        self._wrappers: list[tuple[int, int]] = []
        self._depth = self._functions = 0
        self._spans: deque[tuple[int, int]] = deque(maxlen=_LONGEST_HEAD)
        """The spans of C++ code since the last Choreo function."""
        constants = HostConstants(self._code, self._preprocessor.macros)
        self._shared = SharedCode(constants, diagnostics)
        # By depth of braces, the name of the namespace or class that was last begun there.
        self._scope_names: dict[int, str] = {}
        self._ended_early: syntax.Function | None = None

    def split(self) -> syntax.File:
        self._read_text()
        self._preprocessor.finish()
        for start, _ in self._wrappers:
            message = "this '__cok__' block lacks its closing '}'"
            self._diagnostics.error(self._source.locate(start), "syntax", message)
        macros = frozenset(self._preprocessor.macros.ever_defined)
        host_functions = find_host_functions(" ".join(self._code), macros)
        called = {n: f for n, f in host_functions.items() if f.is_relied_on and n in self._words}
        if called and self._preprocessor.origins.headers:
            self.needs_compiler = True
            add_overloads(called, self._preprocessor.header_texts(), macros)
        pieces = list(self._with_guarded_choices(host_functions))
        self.calls_beside_headers = "call" in self._words and self._preprocessor.origins.headers > 0
        headers = self._preprocessor.device_header_texts() if self.calls_beside_headers else ()
        sources, shared = self._preprocessor.includes.sources, self._shared
        uses = find_thread_uses([*(each.text for each in sources), " ".join(self._code), *headers])
        whole = self._with_guards_spelled(pieces)
        if shared.templates:
            code = ";".join((" ".join(self._code), *self._preprocessor.directives))
            self._preprocessor.learn_foreign_macros()
            whole = list(shared.with_instances(whole, code, sources))
            self.needs_compiler |= (
                shared.lacks_an_instance and self._preprocessor.origins.headers > 0
            )
        return syntax.File(whole, host_functions, macros, uses, shared.helpers, shared.templates)

    def _read_text(self) -> None:
        text = self._source.text
        for kind, start, end in self._preprocessor.host_text():
            if kind in ("__co__", "__co_inline__"):
                self._function(start, is_helper=kind != "__co__")
            elif kind == "__cok__":
                self._open_wrapper(start, end)
            elif kind == "directive":
                self._replace_directive(start, end)
            elif kind == "literal":
                self._code.append('""')
            elif not self._preprocessor.in_alternative:
                self._code.append(text[start:end])
                self._spans.append((start, end))
                self._match_braces(start, end)
            elif text.count("{", start, end) == text.count("}", start, end):
                self._code.append(text[start:end])
        self._end_piece(len(text))

    def _replace_directive(self, start: int, end: int) -> None:
        self._blank(start, end, self._preprocessor.replacement or "")
        if included := self._preprocessor.included:
            outer = self._source
            self._end_piece(end)
            self._diagnostics.sources[included.name] = included.text
            with self._preprocessor.reading(included):
                self._go_on_in(included, 0)
                self._read_text()
            self._go_on_in(outer, end)

    def _go_on_in(self, source: Source, offset: int) -> None:
        self._source, self._copied, self._piece_start = source, offset, source.locate(offset)
        self._spans.clear()

    def _with_guarded_choices(
        self, host_functions: Mapping[str, HostFunction]
    ) -> Iterator[syntax.HostText | syntax.Function | Guard]:
        """The pieces, with guards at each `#if` that holds Choreo code or a callee we rely on."""
        readers = (name for name, found in host_functions.items() if found.is_relied_on)
        called = (rf"\b{name}\s*\(" for name in readers if name in self._words)
        matters = re.compile("|".join(("__co__", "__co_inline__", r"\.co\b", *called)))
        guards: dict[Location, list[Guard]] = {
            choice.at: choice.guards
            for choice in sorted(self._preprocessor.choices, key=lambda choice: -choice.start)
            if matters.search(choice.source.text, choice.start, choice.end)
        }
        by_file: dict[str, list[Location]] = {}
        for place in guards:
            by_file.setdefault(place.file, []).append(place)
        for piece in self._pieces:
            if not (pending := by_file.get(piece.at.file)) or not isinstance(
                piece, syntax.HostText
            ):
                yield piece
                continue
            places: list[Location] = []
            end = piece.at.line + piece.text.count(b"\n")
            while pending and pending[-1].line <= end:
                if (place := pending.pop()) >= piece.at:
                    places.append(place)
            for part in split_at(piece, places):
                yield from guards.get(part.at, ())
                yield part

    def _with_guards_spelled(
        self, pieces: list[syntax.HostText | syntax.Function | Guard]
    ) -> list[syntax.HostText | syntax.Function]:
        preprocessor = self._preprocessor
        origins = [piece.origin for piece in pieces if isinstance(piece, Guard)]
        self.needs_compiler |= any(origin.reach is Reach.OUTSIDE for origin in origins)
        unseen = {name for origin in origins for name in origin.causes}
        if preprocessor.origins.headers:
            unseen.clear()
        elif unseen:
            cpp = " ".join((*self._code, *preprocessor.directives))
            unseen.difference_update(re.findall(r"\w+", cpp))
        return [guard_text(each, unseen) if isinstance(each, Guard) else each for each in pieces]

    def _blank(self, start: int, end: int, replacement: str = "") -> None:
        text = self._source.text
        blanks = re.sub(r"[^\r\n]", " ", text[start:end])
        self._piece += (text[self._copied : start], replacement, blanks)
        self._copied = end

    def _end_piece(self, end: int, suffix: str = "") -> None:
        text = "".join((*self._piece, self._source.text[self._copied : end], suffix))
        if text:
            self._pieces.append(syntax.HostText(self._piece_start, encode(text)))
        self._piece = []

    def _open_wrapper(self, start: int, end: int) -> None:
        kind, brace, after = scan(self._source.text, end)
        if kind != "{":
            return
        self._blank(start, end)
        self._blank(brace, after)
        self._preprocessor.position = after
        self._code.append("namespace {")
        self._wrappers.append((start, self._depth))
        self._depth += 1

    def _match_braces(self, start: int, end: int) -> None:
        for brace in _BRACE.finditer(self._source.text, start, end):
            if brace[1]:
                self._scope_names[self._depth] = brace[1]
                continue
            self._depth += 1 if brace[0] == "{" else -1
            if self._wrappers and self._depth == self._wrappers[-1][1]:
                self._wrappers.pop()
                self._blank(*brace.span())
            elif self._depth < 0 and (function := self._ended_early) and function.body:
                message = (
                    f"this '}}' ends '{function.name.text}' early; a '{{' is missing before it"
                )
                note = Note(self._source.locate(brace.start()), "so this '}' closes nothing")
                self._diagnostics.error(function.body.end, "syntax", message, [note])
                function.body = None

    def _take_head(self, at: Location, *, is_helper: bool) -> tuple[syntax.TemplateParameter, ...]:
        """Remove `template <..>` and `static` from the C++, and return the template parameters."""
        spans = [(max(a, b - _LONGEST_HEAD, self._copied), b) for a, b in self._spans]
        code = "".join(self._source.text[a:b] for a, b in spans)[-_LONGEST_HEAD:]
        head = _TEMPLATE_HEAD.search(code) if is_helper or "template" in code else None
        if not head or (head[1] is None and not is_helper):
            return ()
        unplaced, taken = len(head[0]), list[tuple[int, int]]()
        for start, end in reversed(spans):
            if unplaced > 0 and start < end:
                taken.append((max(start, end - unplaced), end))
                unplaced -= end - start
        for span in reversed(taken):
            self._blank(*span)
        return () if head[1] is None else read_parameters(head[1], at, self._shared.constants)

    def _function(self, start: int, *, is_helper: bool) -> None:
        preprocessor, shared = self._preprocessor, self._shared
        at = self._source.locate(start)
        self._functions += 1
        shared.constants.catch_up()
        try:
            template = self._take_head(at, is_helper=is_helper)
        except ReadError as error:
            return error.report(self._diagnostics)
        if doubt := preprocessor.doubt:
            message = "this function stands under a condition that has no one answer"
            self._diagnostics.error(at, "unsupported", message, [doubt])
        line_start = start + 1 - at.column
        line = self._source.text[line_start : line_start + _WIDEST_MARGIN]
        margin = len(line) - len(line.lstrip()) + 1
        errors: list[ReadError] = []
        preprocessor.enter_function(errors, at)
        expander = Expander(preprocessor.macros, preprocessor.next_token, errors.append)
        tokens = TokenBuffer(expander.next, expander.expand_all)
        first = 0
        while tokens[first].text in ("static", "inline"):
            first += 1
        linkage = "".join(f"{tokens[index].text} " for index in range(first))
        self._end_piece(start, "" if is_helper or template else linkage)
        is_type = {parameter.name: not parameter.type for parameter in template}
        tokens.is_type_word = lambda word: is_type.get(word, word in shared.constants)
        tokens.helpers = shared.helpers
        try:
            if is_helper:
                shared.declare_helper(tokens)
            function = parse_function(tokens, first, margin, errors)
        finally:
            for error in errors:
                error.report(self._diagnostics)
        balance = preprocessor.leave_function(closed=tokens.read[-1].kind != END)
        words = {token.text for token in tokens.read}
        self._words |= words
        guards = preprocessor.function_guards(at, words)
        if function and not doubt:
            function.at, function.ordinal, function.template = at, self._functions, template
            names = (self._scope_names.get(depth, "") for depth in range(self._depth))
            function.scopes = tuple(part for name in names for part in name.split("::"))
            self._pieces += shared.admit(function, is_helper=is_helper)
            if ends_early(tokens, margin):
                self._ended_early = function
        self._pieces += guards
        # Extents may reuse names of the standard library's macros, so only other headers matter.
        extents = symbolic_extents(function) if function and preprocessor.origins.headers else []
        self.needs_compiler |= bool(extents)
        if passed_over := preprocessor.macros.passed_over:
            self.foreign_uses.append(ForeignUse(at, function, not errors, passed_over, extents))
        self._go_on_in(self._source, preprocessor.position)
        self._code.append(choreo_function_mark(self._functions))
        if balance:
            self._pieces.append(syntax.HostText(self._piece_start, encode(f"\n{balance}")))
