"""Splits a file into C++ text, which passes through, and Choreo functions, which are parsed."""

import re
from collections.abc import Iterator, Mapping
from typing import NamedTuple

from choreo_dialect.diagnostics import Diagnostics, Location, Note

from . import syntax
from .declared_names import symbolic_extents
from .host_facts import HostFunction
from .host_functions import add_overloads, choreo_function_mark, find_host_functions
from .indentation import ends_early
from .macro_guards import Guard, guard_text, split_at
from .macro_origins import Reach
from .macros import Expander, Macro
from .parser import parse_function
from .preprocessor import Environment, Preprocessor
from .source import ReadError, Source, encode
from .thread_use import find_thread_uses
from .token_buffer import TokenBuffer
from .tokens import END, scan

_BRACE = re.compile(r"[{}]|\b(?:namespace|struct|class)\s+([\w:]+)")
_WIDEST_MARGIN = 200


class ForeignUse(NamedTuple):
    """A function with words that are macros of the compiler or a header, and were not expanded."""

    start: int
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
        self._depth = 0
        # By depth of braces, the name of the namespace or class that was last begun there.
        self._scope_names: dict[int, str] = {}
        self._ended_early: syntax.Function | None = None

    def split(self) -> syntax.File:
        text = self._source.text
        for kind, start, end in self._preprocessor.host_text():
            if kind == "__co__":
                self._function(start)
            elif kind == "__cok__":
                self._open_wrapper(start, end)
            elif kind == "macro":
                self._blank(start, end)
            elif kind == "literal":
                self._code.append('""')
            elif not self._preprocessor.in_alternative:
                self._code.append(text[start:end])
                self._match_braces(start, end)
            elif text.count("{", start, end) == text.count("}", start, end):
                self._code.append(text[start:end])
        self._preprocessor.finish()
        for start, _ in self._wrappers:
            message = "this '__cok__' block lacks its closing '}'"
            self._diagnostics.error(self._source.locate(start), "syntax", message)
        self._end_piece(len(text))
        macros = frozenset(self._preprocessor.macros.ever_defined)
        host_functions = find_host_functions(" ".join(self._code), macros)
        called = {n: f for n, f in host_functions.items() if f.is_relied_on and n in self._words}
        if called and self._preprocessor.origins.headers:
            self.needs_compiler = True
            add_overloads(called, self._preprocessor.header_texts(), macros)
        pieces = list(self._with_guarded_choices(host_functions))
        self.calls_beside_headers = "call" in self._words and self._preprocessor.origins.headers > 0
        headers = self._preprocessor.device_header_texts() if self.calls_beside_headers else ()
        uses = find_thread_uses([text, " ".join(self._code), *headers])
        return syntax.File(self._with_guards_spelled(pieces), host_functions, macros, uses)

    def _with_guarded_choices(
        self, host_functions: Mapping[str, HostFunction]
    ) -> Iterator[syntax.HostText | syntax.Function | Guard]:
        """A choice matters if it holds a function, or a fact about a callee."""
        readers = (name for name, found in host_functions.items() if found.is_relied_on)
        called = (rf"\b{name}\s*\(" for name in readers if name in self._words)
        matters = re.compile("|".join(("__co__", *called)))
        guards: dict[Location, list[Guard]] = {
            choice.at: choice.guards
            for choice in sorted(self._preprocessor.choices, key=lambda choice: -choice.start)
            if matters.search(self._source.text, choice.start, choice.end)
        }
        pending = list(guards)
        for piece in self._pieces:
            if not pending or not isinstance(piece, syntax.HostText):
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

    def _blank(self, start: int, end: int) -> None:
        text = self._source.text
        self._piece += (text[self._copied : start], re.sub(r"[^\r\n]", " ", text[start:end]))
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

    def _function(self, start: int) -> None:
        preprocessor = self._preprocessor
        at = self._source.locate(start)
        if doubt := preprocessor.doubt:
            message = "this function stands under a condition that has no one answer"
            self._diagnostics.error(at, "unsupported", message, [doubt])
        line_start = start + 1 - at.column
        line = self._source.text[line_start : line_start + _WIDEST_MARGIN]
        margin = len(line) - len(line.lstrip()) + 1
        errors: list[ReadError] = []
        preprocessor.enter_function(errors, start)
        expander = Expander(preprocessor.macros, preprocessor.next_token, errors.append)
        tokens = TokenBuffer(expander.next, expander.expand_all)
        first = 0
        while tokens[first].text in ("static", "inline"):
            first += 1
        self._end_piece(start, "".join(f"{tokens[index].text} " for index in range(first)))
        try:
            function = parse_function(tokens, first, margin, errors)
        finally:
            for error in errors:
                error.report(self._diagnostics)
        if function and not doubt:
            function.at = at
            names = (self._scope_names.get(depth, "") for depth in range(self._depth))
            function.scopes = tuple(part for name in names for part in name.split("::"))
            self._pieces.append(function)
            if ends_early(tokens, margin):
                self._ended_early = function
        balance = preprocessor.leave_function(closed=tokens.read[-1].kind != END)
        words = {token.text for token in tokens.read}
        self._words |= words
        self._pieces += preprocessor.function_guards(at, words)
        # The names of the standard library are free for extents, so only other headers count.
        extents = symbolic_extents(function) if function and preprocessor.origins.headers else []
        self.needs_compiler |= bool(extents)
        if passed_over := preprocessor.macros.passed_over:
            self.foreign_uses.append(ForeignUse(start, function, not errors, passed_over, extents))
        self._copied = preprocessor.position
        self._piece_start = self._source.locate(self._copied)
        self._code.append(choreo_function_mark(at.line))
        if balance:
            self._pieces.append(syntax.HostText(self._piece_start, encode(f"\n{balance}")))
