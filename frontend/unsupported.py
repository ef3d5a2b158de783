"""Recognises the features of other Choreo compilers that are not part of this language yet.

Their words are not reserved, so they are looked for only in statements that have no other reading.
"""

from choreo_dialect.diagnostics import Location

from . import syntax
from .source import ReadError
from .tokens import END, NOWHERE, VIEW_MEMBERS, WORD_KINDS, Token

_END = Token(END, "", NOWHERE)


def unsupported(at: Location, feature: str) -> ReadError:
    return ReadError(at, f"{feature} is not supported", code="unsupported")


def _is_type(word: str) -> bool:
    return word in ("u4", "s4", "f8_ue4m3", "f8_ue8m0") or word.startswith(("f6_", "f4_"))


def check_type(word: str, at: Location) -> None:
    if _is_type(word):
        raise unsupported(at, f"the type '{word}'")


def check_member(member: syntax.Member) -> None:
    base = member.base
    if isinstance(base, syntax.Name) and base.text == "frag" and member.name not in VIEW_MEMBERS:
        raise unsupported(base.at, f"'frag.{member.name}'")
    if member.name == "mdata":
        raise unsupported(member.at, "'.mdata'")


def find_unsupported(statement: list[Token], *, in_signature: bool) -> list[ReadError]:
    """The features in a statement that failed to parse: the first on each line."""
    padded = [_END, _END, *statement, _END, _END, _END]
    found: dict[int, ReadError] = {}
    for index, token in enumerate(statement, 2):
        if token.kind in WORD_KINDS and (feature := _feature(padded, index, in_signature)):
            found.setdefault(token.at.line, unsupported(token.at, feature))
    return list(found.values())


def _feature(tokens: list[Token], index: int, in_signature: bool) -> str | None:
    earlier, before, token, after, later = tokens[index - 2 : index + 3]
    word = token.text
    if before.kind == ".":
        return None
    if word in ("__cpp__", "__asm__"):
        return f"'{word}'"
    if word in ("print", "println") and after.kind == "!":
        return f"'{word}!'"
    if word == "parallel" and after.kind == "(" and tokens[index + 3].kind == ")":
        return f"the stream in 'parallel({later.text})'"
    head = tokens[2].kind
    if before.kind == ":" and head in ("parallel", "sync"):
        if word == "device":
            return "the level ': device'"
        if word == "group" and after.kind == "-" and later.kind == "NUMBER" and later.text != "4":
            return f"the level ': group-{later.text}'"
        if word == "block" and after.kind == "<":
            return f"the level ': block<{later.text}>'"
    is_item = head == "foreach" and before.kind in ("foreach", ",")
    if is_item and after.kind == "=" and later.kind == "NAME":
        return f"'foreach {word} = {later.text}(..)'"
    is_target = earlier.kind in ("__to", "__to_sat") and before.kind == "<"
    if _is_type(word) and (is_target or _declares(tokens, index, in_signature)):
        return f"the type '{word}'"
    return None


def _declares(tokens: list[Token], index: int, in_signature: bool) -> bool:
    """Whether the word at `index` stands where the type of a declaration does."""
    before, after = tokens[index - 1].kind, tokens[index + 1].kind
    if before == "STORAGE":
        return True
    if in_signature:
        return before == END or (before in ("(", ",") and after in ("NAME", "[", "&", "mdspan"))
    if before not in (END, "mutable") and tokens[index - 1].text != "frag":
        return False
    if after != "[":
        return after in ("NAME", "TYPE", "mdspan")
    depth = 0
    for position in range(index + 1, len(tokens) - 1):
        depth += (tokens[position].kind == "[") - (tokens[position].kind == "]")
        if not depth:
            return tokens[position + 1].kind == "NAME"
    return False
