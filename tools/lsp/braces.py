"""Closes the braces of a half-written function, without moving any of its tokens."""

from collections.abc import Iterable

from choreo_dialect.diagnostics import Diagnostic, Location

from ...frontend.indentation import UNCLOSED_FUNCTION
from .words import words_of


def with_brace_closed(text: str, name: str, reported: Iterable[Diagnostic]) -> str | None:
    """`text` with one more `}`, where the indentation ends the block; None if it lacks none."""
    own = (each for each in reported if each.location.file == name)
    if not (error := next((each for each in own if each.message == UNCLOSED_FUNCTION), None)):
        return None
    lines, opener = text.split("\n"), error.notes[0].location
    indent = _indent_of_statement(lines, opener)
    last, next_line = opener._replace(column=opener.column + 1), len(lines) + 1
    for word in words_of(text, name):
        if word.at <= opener or lines[word.at.line - 1].lstrip().startswith("#"):
            continue
        if word.at.line > last.line and word.at.column <= indent + 1:
            next_line = word.at.line
            break
        last = word.range.end
    if lines[next_line - 2].strip():
        line = lines[last.line - 1]
        end = len(line) - len(line[last.column - 1 :].lstrip())  # before a comment, if any
        lines[last.line - 1] = line[:end] + "}" + line[end:]
    else:  # The cursor is likely on a blank line, which must stay inside the block.
        lines[next_line - 2] = lines[next_line - 2].ljust(indent) + "}"
    return "\n".join(lines)


def _indent_of_statement(lines: list[str], opener: Location) -> int:
    """A signature or a loop's header may have begun on an earlier line than its `{`."""
    open_brackets, line = 0, ""
    for line in reversed([*lines[: opener.line - 1], lines[opener.line - 1][: opener.column]]):
        open_brackets += sum(map(line.count, ")]")) - sum(map(line.count, "(["))
        if open_brackets <= 0:
            break
    return len(line) - len(line.lstrip())
