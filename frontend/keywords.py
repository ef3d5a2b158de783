"""The accelerator language reserves no word: this tells its keywords from names by their context.

A word is read as a keyword only where no program could have meant a name.
"""

from .automaton import Automaton
from .token_buffer import TokenBuffer
from .tokens import UNRESERVED_TYPES, VIEW_MEMBERS, WORD_KINDS

CONTEXTUAL = frozenset(
    ("mma", "tma", "event", "trigger", "frag", "apply", "stream", *UNRESERVED_TYPES)
)
ATTRIBUTES = ("launch_bounds", "maxnreg", "schedule")
_LONGEST_SHAPE = 1000


def name_reading(tokens: TokenBuffer, index: int, automaton: Automaton) -> str:
    """The terminal that the unreserved word at `index` stands for."""
    word = tokens[index].text
    if word in tokens.helpers and automaton.accepts("HELPER"):
        after = tokens[index + 1].kind
        if after == "(" or (after == "<" and not automaton.tree.has_met(word)):
            return "HELPER"
    kind = _keyword_reading(tokens, index, automaton) if word in CONTEXTUAL else "NAME"
    if kind == "NAME" and tokens.is_type_word(word):
        if index > 1 and (tokens[index - 2].text, tokens[index - 1].kind) == ("fill", "."):
            tokens[index].kind = "TYPE"  # To the grammar, every modifier is a name.
        return "TYPE" if _is_type(tokens, index, automaton) else "NAME"
    return kind


def _keyword_reading(tokens: TokenBuffer, index: int, automaton: Automaton) -> str:
    """The terminal that the word at `index`, one of `CONTEXTUAL`, stands for."""
    word, after = tokens[index].text, tokens[index + 1].kind
    if word == "stream" or word in UNRESERVED_TYPES:
        return "TYPE" if _is_type(tokens, index, automaton) else "NAME"
    member = tokens[index + 2] if after == "." else None
    if word in ("mma", "tma"):
        is_unit = member and member.kind in WORD_KINDS and member.text not in VIEW_MEMBERS
        return f"_{word.upper()}" if is_unit and tokens[index - 1].kind != "." else "NAME"
    if word == "event":
        fits = after in ("NAME", "<") or tokens[index - 1].kind == "STORAGE"
    elif word == "trigger":
        fits = member.text == "cluster" if member else after in ("NAME", "(")
    elif word == "frag":
        is_typed = member and (
            member.kind == "TYPE"
            or member.text in UNRESERVED_TYPES
            or tokens.is_type_word(member.text)
        )
        fits = is_typed or after in ("NAME", "TYPE")
    else:
        fits = after in ("NAME", "{")
    keyword = f"_{word.upper()}"
    return keyword if fits and automaton.accepts(keyword) else "NAME"


def opens_attributes(tokens: TokenBuffer, index: int, automaton: Automaton) -> bool:
    """Whether the `[` at `index` begins `[[..]]`. After a loop's bounds it may derive a shape."""
    if tokens[index + 1].kind != "[" or not automaton.accepts("_ATTRIBUTES"):
        return False
    is_known = tokens[index + 2].text in ATTRIBUTES and not automaton.tree.has_met(
        tokens[index + 2].text
    )
    return is_known or not automaton.accepts("[")


def _is_type(tokens: TokenBuffer, index: int, automaton: Automaton) -> bool:
    if not automaton.accepts("TYPE"):
        return False
    if not automaton.accepts("NAME"):
        return True
    if not automaton.accepts("NUMBER"):
        return _is_declaration(tokens, index)
    # In an expression, a word that the function has not yet used cannot be a variable.
    word, before, after = tokens[index].text, tokens[index - 1].kind, tokens[index + 1].kind
    if word == "stream" or automaton.tree.has_met(word):
        return False
    is_template_argument = "CPP_TYPE" in automaton.actions and after in (",", ">")
    is_enclosed = (before, after[0]) in (("(", ")"), ("|", "|"))
    return after == "(" or is_template_argument or is_enclosed


def _is_declaration(tokens: TokenBuffer, index: int) -> bool:
    """Whether a name follows the word at `index`, perhaps after a shape."""
    if tokens[index + 1].kind != "[":
        return tokens[index + 1].kind in ("NAME", "mdspan")
    depth = 0
    for position in range(index + 1, index + _LONGEST_SHAPE):
        kind = tokens[position].kind
        depth += (kind == "[") - (kind == "]")
        if not depth or kind == ";":
            return kind == "]" and tokens[position + 1].kind == "NAME"
    return False
