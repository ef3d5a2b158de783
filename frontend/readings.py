"""Chooses, from the context, between the readings of ambiguous tokens."""

from .automaton import Automaton
from .inline_cpp import replace_inline_cpp
from .keywords import opens_attributes
from .token_buffer import HEADER_WORDS, TokenBuffer
from .tokens import WORD_KINDS, Token, spell, tokenize

AMBIGUOUS = frozenset(("{", "(", "[", "|", "||", "|=", ">", "++", "--", *WORD_KINDS - {"NAME"}))
_LONGEST_CPP_TYPE = 64


def reading(tokens: TokenBuffer, index: int, automaton: Automaton) -> str:
    """The terminal that the token at `index` stands for. It may be split in two first."""
    kind = tokens[index].kind
    if kind == "__cpp__" and automaton.accepts("_BODY"):
        replace_inline_cpp(tokens, index)
        kind = tokens[index].kind
    if kind == "[":
        return "_ATTRIBUTES" if opens_attributes(tokens, index, automaton) else kind
    if kind == "(":
        return kind if kind in automaton.actions else "_PLACE"
    if kind == "{":
        is_body = automaton.accepts("_BODY") or _is_misplaced_body(tokens, index, automaton)
        return "_BODY" if is_body else kind
    if kind == ">":
        return "_CLOSE_ANGLE" if automaton.accepts("_CLOSE_ANGLE") else kind
    if kind in ("|", "||", "|="):
        closes = automaton.accepts("_CLOSE_BAR")
        if kind != "|" and (closes or (kind == "||" and automaton.accepts("NUMBER"))):
            _split(tokens, index)
        return "_CLOSE_BAR" if closes else tokens[index].kind
    if kind in ("++", "--"):
        # After the bounds of a loop, a name that follows makes this the start of the body.
        starts_statement = automaton.accepts("STEP") and (
            not automaton.accepts(kind) or tokens[index + 1].kind in ("NAME", "BUILTIN", "(")
        )
        return "STEP" if starts_statement else kind
    if index and tokens[index - 1].kind in (".", "::", "call") and not automaton.accepts(kind):
        return "NAME"
    return "_CHAIN" if kind == "else" and tokens[index + 1].kind == "if" else kind


def _is_misplaced_body(tokens: TokenBuffer, index: int, automaton: Automaton) -> bool:
    """In `if (a { .. }` the error is at the brace, and not inside a derivation from `a`."""
    height = automaton.statement_height()
    in_header = height is None or (
        height < len(automaton.firsts) and tokens[automaton.firsts[height]].kind in HEADER_WORDS
    )
    return (in_header or tokens.starts_line(index)) and tokens.opens_statements(index)


def _split(tokens: TokenBuffer, index: int) -> None:
    """Take the first character off a token; the rest may join the next one, as in `|x|==4`."""
    token, following = tokens[index], tokens[index + 1]
    joins = not following.spaced and following.kind in ("=", "|", "||", "|=")
    rest_at = token.at if token.use_end else token.at._replace(column=token.at.column + 1)
    rest = list(tokenize(token.text[1:] + following.text * joins, rest_at))
    for piece in rest:
        piece.use_end = token.use_end
    first = Token(token.text[0], token.text[0], token.at, token.spaced)
    first.use_end = token.use_end
    tokens.read[index : index + 1 + joins] = [first, *rest]


def join_cpp_type(tokens: TokenBuffer, index: int) -> None:
    """Make one token of the template argument at `index`, if it is C++ and not Choreo."""
    depth = 0
    is_cpp = False
    for end in range(index, index + _LONGEST_CPP_TYPE):
        kind = tokens[end].kind
        if kind == ">>" and depth == 1:
            _split(tokens, end)
            kind = ">"
        previous = tokens[end - 1].kind
        if kind in (",", ">") and not depth:
            if end > index and (is_cpp or previous in ("*", "&")):
                text = spell(tokens.read[index:end])
                tokens.read[index:end] = [Token("CPP_TYPE", text, tokens[index].at)]
            return
        if kind in ("<", ">") or (kind == ">>" and depth):
            depth += 1 if kind == "<" else -len(kind)
            is_cpp = True
        elif kind == "::" or (kind in WORD_KINDS and previous in WORD_KINDS):
            is_cpp = True
        elif kind not in WORD_KINDS and kind not in ("*", "&", ",", "NUMBER"):
            return
