"""One version of an open file, compiled when something is first asked of it."""

from collections.abc import Generator
from contextlib import contextmanager, suppress
from functools import cached_property
from typing import NamedTuple

from choreo_dialect.diagnostics import CompileError, Diagnostic

from ...frontend import syntax
from ..driver import Compilation, is_ir
from ..errors import ToolError
from ..options import Options
from .braces import with_brace_closed
from .index import Index
from .inferred import Inferred

_MOST_MISSING_BRACES = 12


class Superseded(Exception):
    """The file has changed, so nobody wants this version's diagnostics."""


class _Reading(NamedTuple):
    compilation: Compilation
    """Of the text with its missing braces added."""
    syntax_errors: list[Diagnostic]
    """Of the text as it is."""
    inferred: Inferred
    file: syntax.File


class Revision:
    """Use it from one thread at a time, inside `with_deep_stack`."""

    def __init__(self, name: str, text: str, options: Options) -> None:
        self.name = name
        self.text = text.replace("\r\n", "\n").replace("\r", "\n")
        self.is_superseded = False
        self._options = options

    def _compile(self, text: str) -> Compilation:
        if is_ir(data := text.encode(errors="replace"), self.name):
            raise ToolError("the language server reads Choreo source, and this file holds IR")
        return Compilation(data, self.name, self._options)

    @cached_property
    def _reading(self) -> _Reading:
        """The frontend drops a function that is not closed, and that is the one being written."""
        text = self.text
        compilation = self._compile(text)
        errors = [each for each in compilation.diagnostics.reported if each.code == "syntax"]
        for _ in range(_MOST_MISSING_BRACES):
            if not (closed := with_brace_closed(text, self.name, compilation.diagnostics.reported)):
                break
            text, compilation = closed, self._compile(closed)
        imported = compilation.imported
        assert imported is not None
        return _Reading(compilation, errors, Inferred(imported.symbol_tables), imported.file)

    @property
    def compilation(self) -> Compilation:
        return self._reading.compilation

    @property
    def sources(self) -> dict[str, str]:
        """The text of this file, and of those that it includes."""
        return self.compilation.diagnostics.sources | {self.name: self.text}

    @cached_property
    def index(self) -> Index:
        return Index(self.sources, self._reading.file, self._reading.inferred)

    def check(self) -> list[Diagnostic]:
        """Stops between two passes, with Superseded, if the file changes meanwhile."""
        compilation = self.compilation
        compilation.instrumentation = self._unless_superseded
        with suppress(CompileError):
            compilation.check()
        others = [each for each in compilation.diagnostics.reported if each.code != "syntax"]
        return sorted(self._reading.syntax_errors + others, key=lambda each: each.location)

    @contextmanager
    def _unless_superseded(self, _: object) -> Generator[None]:
        if self.is_superseded:
            raise Superseded
        yield
