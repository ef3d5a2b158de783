"""Tells from the indentation which brace is at fault when those of a function do not balance.

`margin` is the column at which the line with the function's `__co__` starts.
"""

from choreo_dialect.diagnostics import Note

from .source import ReadError
from .token_buffer import TokenBuffer
from .tokens import WORD_KINDS, Token

UNCLOSED_FUNCTION = "expected '}' to end the function"


def blame_unclosed_brace(
    tokens: TokenBuffer, margin: int, errors: list[ReadError], *, ran_out: bool
) -> list[ReadError]:
    """Replace the errors that come from reading on into C++ by one about the missing `}`."""
    if any(token.kind == "UNCLOSED" and token.text.startswith("/*") for token in tokens.read):
        return errors
    last, suspect, is_misaligned = _intended_end(tokens, margin)
    own = [error for error in errors if error.at <= last.at]
    if not ran_out and not (is_misaligned and len(own) < len(errors)):
        return errors
    note = Note(suspect.at, "this '{' is probably the one that is not closed")
    return [*own, ReadError(last.end, UNCLOSED_FUNCTION, [note])]


def _intended_end(tokens: TokenBuffer, margin: int) -> tuple[Token, Token, bool]:
    """The function's last token, the unclosed brace, and whether a misaligned `}` points to it."""
    openers: list[tuple[Token, int]] = []
    suspect = None
    indent = margin
    last = tokens.read[max(len(tokens.read) - 2, 0)]
    for index, token in enumerate(tokens.read):
        starts_line = bool(openers) and tokens.starts_line(index)
        if starts_line and token.at.column <= margin < indent and token.kind in WORD_KINDS:
            last = tokens.read[index - 1]
            break
        if starts_line:
            indent = token.at.column
        if token.kind == "{":
            openers.append((token, indent))
        elif token.kind == "}" and openers:
            opener, opener_indent = openers.pop()
            if starts_line and indent < opener_indent:
                suspect = suspect or opener
            if starts_line and indent <= margin:
                last = token
                break
    return last, suspect or (openers[-1][0] if openers else last), suspect is not None


def ends_early(tokens: TokenBuffer, margin: int) -> bool:
    """Whether the function's closing brace is indented like that of an inner block."""
    index = len(tokens.read) - 1
    brace = tokens[index]
    return brace.kind == "}" and tokens.starts_line(index) and brace.at.column > margin
