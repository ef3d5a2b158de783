"""The compiler's diagnostics as the protocol's. Notes, and so witnesses, are part of the text."""

import os
import re

from lsprotocol import types as lsp

from choreo_dialect.diagnostics import Diagnostic, Location, Note, SourceRange

from .positions import Positions
from .revision import Revision

_SEVERITIES = {
    "error": lsp.DiagnosticSeverity.Error,
    "warning": lsp.DiagnosticSeverity.Warning,
    "remark": lsp.DiagnosticSeverity.Information,
}
_INCLUDE = re.compile(r'^[ \t]*#[ \t]*include[ \t]*["<](.*\.co)[">]', re.MULTILINE)


def diagnostics(revision: Revision, positions: Positions) -> list[lsp.Diagnostic]:
    return [_converted(each, revision, positions) for each in revision.check()]


def failure(message: str) -> lsp.Diagnostic:
    """For a file that could not be checked, which must not look free of errors."""
    start = lsp.Range(lsp.Position(0, 0), lsp.Position(1, 0))
    return lsp.Diagnostic(start, message, lsp.DiagnosticSeverity.Error, source="choreo")


def _converted(found: Diagnostic, revision: Revision, positions: Positions) -> lsp.Diagnostic:
    at, message, notes = found.location, found.message, found.notes
    lines = [f"{_where(note.location, at)}{note.message}" for note in notes]
    if at.file != revision.name:
        message = f"{os.path.basename(at.file)}:{at.line}: {message}"
        notes = (Note(at, found.message), *notes)
        at = _cause_in(revision, notes)
    related = [
        lsp.DiagnosticRelatedInformation(positions.location(_span(revision, place)), text)
        for place, text in notes
    ]
    return lsp.Diagnostic(
        positions.range(_span(revision, at)),
        "\n".join((message, *lines)),
        _SEVERITIES[found.severity],
        found.code,
        source="choreo",
        related_information=related or None,
    )


def _where(note: Location, error: Location) -> str:
    if note.file != error.file:
        return f"{os.path.basename(note.file)}:{note.line}: "
    return "" if note.line == error.line else f"line {note.line}: "


def _cause_in(revision: Revision, notes: tuple[Note, ...]) -> Location:
    """For a fault in an included file: the use that led to it, or else the `#include`."""
    if use := next((at for at, _ in notes if at.file == revision.name), None):
        return use
    name = os.path.basename(notes[0].location.file)
    includes = list(_INCLUDE.finditer(revision.text))
    direct = [each for each in includes if os.path.basename(each[1]) == name]
    offset = next((each.start(1) for each in direct + includes), 0)
    line_start = revision.text.rfind("\n", 0, offset) + 1
    return Location(
        revision.name, revision.text.count("\n", 0, offset) + 1, offset - line_start + 1
    )


def _span(revision: Revision, at: Location) -> SourceRange:
    """What the command line underlines: a loop's first line, and not all its body."""
    span = revision.compilation.diagnostics.ranges.get(at)
    lines = revision.sources.get(at.file, "").split("\n")
    line = lines[at.line - 1] if 0 < at.line <= len(lines) else ""
    if span and span.contains(at):
        return SourceRange(span.start, min(span.end, at._replace(column=len(line) + 1)))
    word = re.match(r"[\w./]*", line[at.column - 1 :])
    return SourceRange(at, at._replace(column=at.column + max(word.end() if word else 0, 1)))
