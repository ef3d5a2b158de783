"""Recognises the features of other Choreo compilers that are not part of this language yet.

Their words are not reserved, so they are looked for only in statements that have no other reading.
"""

from choreo_dialect.diagnostics import Location

from . import syntax
from .source import ReadError
from .tokens import END, NOWHERE, WORD_KINDS, Token

_UNITS = ("mma", "tma", "frag")
_OBJECTS = ("event", "stream", "frag")
_MEMBERS = (
    *("span", "data", "at", "chunkat", "chunk", "subspan", "modspan", "step", "view", "from"),
    *("span_as", "sqz"),
)
_END = Token(END, "", NOWHERE)


def _error(at: Location, feature: str) -> ReadError:
    return ReadError(at, f"{feature} is not supported", code="unsupported")


def _is_type(word: str) -> bool:
    return word in ("tf32", "f8", "u4", "s4") or word.startswith(("f8_", "f6_", "f4_"))


def check_type(word: str, at: Location) -> None:
    if _is_type(word):
        raise _error(at, f"the type '{word}'")


def check_member(member: syntax.Member) -> None:
    base = member.base
    if isinstance(base, syntax.Name) and base.text in _UNITS and member.name not in _MEMBERS:
        raise _error(base.at, f"'{base.text}'")
    if member.name == "swiz":
        raise _error(member.at, "'.swiz'")


def find_unsupported(statement: list[Token], *, in_signature: bool) -> list[ReadError]:
    """The features in a statement that failed to parse: the first on each line."""
    padded = [_END, _END, *statement, _END, _END, _END]
    found: dict[int, ReadError] = {}
    for index, token in enumerate(statement, 2):
        if token.kind in WORD_KINDS and (feature := _feature(padded, index, in_signature)):
            found.setdefault(token.at.line, _error(token.at, feature))
    return list(found.values())


def _feature(tokens: list[Token], index: int, in_signature: bool) -> str | None:
    earlier, before, token, after, later = tokens[index - 2 : index + 3]
    word = token.text
    if before.kind == ".":
        return "'.swiz'" if word in ("swiz", "swizzle") else None
    if word in ("__cpp__", "__asm__"):
        return f"'{word}'"
    if word in _UNITS and after.kind == "." and later.text not in _MEMBERS:
        return f"'{word}'"
    if word in ("print", "println") and after.kind == "!":
        return f"'{word}!'"
    if word == "parallel" and after.kind == "." and later.text == "async":
        return "'parallel.async'"
    if word == "parallel" and after.kind == "(" and tokens[index + 3].kind == ")":
        return f"the stream in 'parallel({later.text})'"
    starts_statement = before.kind in (END, ")", "]", "else", "NUMBER")
    if word == "trigger" and starts_statement and after.kind in ("NAME", "(", "."):
        return None if later.text in _MEMBERS and after.kind == "." else "'trigger'"
    head = tokens[2].kind
    if before.kind == ":" and head in ("parallel", "sync"):
        if word == "device":
            return "the level ': device'"
        if word == "group" and after.kind == "-" and later.kind == "NUMBER":
            return f"the level ': group-{later.text}'"
        if word == "block" and after.kind == "<":
            return f"the level ': block<{later.text}>'"
    is_item = head == "foreach" and before.kind in ("foreach", ",")
    if is_item and after.kind == "=" and later.kind == "NAME":
        return f"'foreach {word} = {later.text}(..)'"
    if _is_type(word) or word in _OBJECTS:
        is_target = earlier.kind == "__to" and before.kind == "<"
        if is_target or _declares(tokens, index, in_signature):
            return f"the type '{word}'" if _is_type(word) else f"'{word}'"
    return None


def _declares(tokens: list[Token], index: int, in_signature: bool) -> bool:
    """Whether the word at `index` stands where the type of a declaration does."""
    before, after = tokens[index - 1].kind, tokens[index + 1].kind
    if before == "STORAGE":
        return True
    if in_signature:
        return before == END or (before in ("(", ",") and after in ("NAME", "[", "&", "mdspan"))
    if before not in (END, "mutable"):
        return False
    if after != "[":
        return after in ("NAME", "TYPE", "mdspan") or (
            after == "<" and tokens[index].text in _OBJECTS
        )
    depth = 0
    for position in range(index + 1, len(tokens) - 1):
        depth += (tokens[position].kind == "[") - (tokens[position].kind == "]")
        if not depth:
            return tokens[position + 1].kind == "NAME"
    return False
