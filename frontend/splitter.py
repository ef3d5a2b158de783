"""Splits a file into C++ text, which passes through, and Choreo functions, which are parsed."""

import re
from collections.abc import Mapping

from choreo_dialect.diagnostics import Diagnostics, Note

from . import syntax
from .host_functions import find_host_functions
from .indentation import ends_early
from .macros import Expander
from .parser import parse_function
from .preprocessor import Preprocessor
from .source import ReadError, Source, encode
from .token_buffer import TokenBuffer
from .tokens import END, scan

_BRACE = re.compile(r"[{}]|\b(?:namespace|struct|class)\s+([\w:]+)")
_WIDEST_MARGIN = 200


class Splitter:
    def __init__(
        self, source: Source, defines: Mapping[str, str], diagnostics: Diagnostics
    ) -> None:
        self._source = source
        self._diagnostics = diagnostics
        self._preprocessor = Preprocessor(source, defines, diagnostics)
        self._pieces: list[syntax.HostText | syntax.Function] = []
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
        return syntax.File(self._pieces, find_host_functions(" ".join(self._code), macros), macros)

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
            message = "this function stands under a condition that needs the C++ compiler"
            self._diagnostics.error(at, "unsupported", message, [doubt])
        line_start = start + 1 - at.column
        line = self._source.text[line_start : line_start + _WIDEST_MARGIN]
        margin = len(line) - len(line.lstrip()) + 1
        errors: list[ReadError] = []
        preprocessor.enter_function(errors)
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
        self._copied = preprocessor.position
        self._piece_start = self._source.locate(self._copied)
        self._code.append(";")
        if balance:
            self._pieces.append(syntax.HostText(self._piece_start, encode(f"\n{balance}")))
