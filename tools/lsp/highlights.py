"""Semantic tokens. They tell what a grammar cannot: `step` or `event` may be a name, or not."""

from lsprotocol import types as lsp

from ...frontend import syntax
from ...frontend.tokens import WORD_KINDS
from .completion import BUILTINS, KEYWORDS, TYPES
from .index import Entity, Index
from .positions import Positions
from .words import Word

_TYPES = ("keyword", "type", "function", "method", "macro", "parameter", "variable", "event")
_MODIFIERS = ("declaration", "readonly", "async", "defaultLibrary")
LEGEND = lsp.SemanticTokensLegend(_TYPES, _MODIFIERS)
_FIXED_KINDS = ("constant", "bounded", "shape", "tuple")
_MODIFIER_OF_KIND = {"future": "async", **dict.fromkeys(_FIXED_KINDS, "readonly")}


def semantic_tokens(index: Index, positions: Positions) -> lsp.SemanticTokens:
    data: list[int] = []
    previous, last_type = lsp.Position(0, 0), ""
    for word in (each for each in index.words[positions.file] if each.kind in WORD_KINDS):
        last_type, *modifiers = _classify(index, word, last_type) or ("",)
        if last_type:
            start, end = positions.position(word.at), positions.position(word.range.end)
            lines = start.line - previous.line
            data += (lines, start.character - (0 if lines else previous.character))
            data += (end.character - start.character, _TYPES.index(last_type))
            data.append(sum(1 << _MODIFIERS.index(each) for each in modifiers))
            previous = start
    return lsp.SemanticTokens(data)


def _classify(index: Index, word: Word, last_type: str) -> tuple[str, ...]:
    """Its type and its modifiers; nothing for a word that is left to the C++ highlighter."""
    if entity := index.named.get(word.at):
        return _of_entity(entity) + ("declaration",) * (entity.declaration.start == word.at)
    if not index.function_at(word.at):
        return ()
    if word.text in TYPES:
        return ("type",)
    if word.before == ".":
        return ("keyword",) if last_type == "keyword" else ("method",)
    if word.text in BUILTINS:
        return "function", "defaultLibrary"
    return ("keyword",) * (word.text in KEYWORDS or word.text.startswith("__co_"))


def _of_entity(entity: Entity) -> tuple[str, ...]:
    if entity.kind in ("function", "macro", "type", "event"):
        return (entity.kind,)
    is_parameter = entity.local and isinstance(entity.local.owner, syntax.Parameter)
    modifier = _MODIFIER_OF_KIND.get(entity.kind)
    return ("parameter" if is_parameter else "variable", *([modifier] if modifier else []))
