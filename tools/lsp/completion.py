"""What may be typed at the cursor. The editor filters it by what has been typed."""

import re
from collections.abc import Iterable

from lsprotocol import types as lsp

from choreo_dialect.diagnostics import Location

from ...frontend.elaborate.calls import ATOMICS, MATHS, PAIRWISE
from ...frontend.keywords import CONTEXTUAL
from ...frontend.modifiers import words_after
from ...frontend.tokens import RESERVED_WORDS, TYPE_NAMES, UNRESERVED_TYPES, VIEW_MEMBERS
from ...frontend.tree import FRAGMENT_COMMANDS, SYNC_KINDS
from .index import LEVELS, Entity, Index
from .shapes import summary

Kind = lsp.CompletionItemKind

TYPES = TYPE_NAMES | UNRESERVED_TYPES
_CONVERSIONS = ("__to", "__to_sat")
BUILTINS = frozenset((*MATHS, *PAIRWISE, *ATOMICS, *FRAGMENT_COMMANDS, *_CONVERSIONS, "select"))
KEYWORDS = (RESERVED_WORDS | CONTEXTUAL | {*LEVELS}) - TYPES - BUILTINS - {"_"}
_MARKERS = ("__co__", "__co_inline__", "__cok__")
_KINDS = {
    "function": Kind.Function,
    "type": Kind.TypeParameter,
    "macro": Kind.Constant,
    "constant": Kind.Constant,
}
_AFTER_KEYWORD = {"sync": SYNC_KINDS, "parallel": ("async",), "inthreads": ("async",)}
_LITERAL_OR_COMMENT = re.compile(r'"(?:\\.|[^"\\\n])*("?)|//.*|/\*[\s\S]*?(\*/|\Z)')
_DOTTED = re.compile(r"(?<![\w.])(\w+)((?:\.\w+(?:<[^<>]*>)?)*)\.$")


def completions(index: Index, place: Location) -> list[lsp.CompletionItem]:
    lines = index.lines[place.file]
    typed = lines[place.line - 1][: place.column - 1]
    if _is_in_prose("\n".join((*lines[: place.line - 1], typed))):
        return []
    before = re.sub(r"\b[^\W\d]\w*$", "", typed)
    is_in_choreo = index.function_at(place) is not None
    if before.endswith("."):
        return _members(index, before, place) if is_in_choreo else []
    visible = list(index.visible_at(place))
    if re.search(r"\bcall\s+$", before):
        callees = (each for each in visible if each.kind == "function" and not each.function)
        return [_item(index, each) for each in callees]
    names = [_item(index, each) for each in visible] + _items(TYPES, Kind.TypeParameter)
    if not is_in_choreo:
        return names + _items(_MARKERS, Kind.Keyword)
    keywords = (word for word in KEYWORDS if not word.startswith("__"))
    return names + _items(keywords, Kind.Keyword) + _items(BUILTINS, Kind.Function)


def _is_in_prose(text: str) -> bool:
    """Whether `text` ends inside a comment or a string."""
    tails = (found for found in _LITERAL_OR_COMMENT.finditer(text) if found.end() == len(text))
    return any(not (found[1] or found[2]) for found in tails)


def _members(index: Index, before: str, place: Location) -> list[lsp.CompletionItem]:
    dotted = _DOTTED.search(before)
    head, words = (dotted[1], re.findall(r"\.(\w+)", dotted[2])) if dotted else ("", [])
    entity = next((each for each in index.visible_at(place) if each.name == head), None)
    if head[:1].isdigit():
        return []
    if head in ("dma", "tma", "mma") and not entity:
        return _items(words_after(head, words), Kind.Keyword)
    if head in _AFTER_KEYWORD:
        return _items(_AFTER_KEYWORD[head], Kind.Keyword)
    is_future = entity is not None and entity.kind == "future" and not words
    if entity and entity.types and entity.kind not in ("buffer", "fragment", "future"):
        return []
    return _items((word for word in VIEW_MEMBERS if is_future or word != "data"), Kind.Method)


def _item(index: Index, entity: Entity) -> lsp.CompletionItem:
    order = f"{0 if entity.local else 1}{entity.name}"
    kind = _KINDS.get(entity.kind, Kind.Variable)
    detail = summary(index, entity).partition("\n")[0]
    return lsp.CompletionItem(entity.name, kind=kind, detail=detail, sort_text=order)


def _items(words: Iterable[str], kind: Kind) -> list[lsp.CompletionItem]:
    return [lsp.CompletionItem(word, kind=kind, sort_text=f"2{word}") for word in sorted(words)]
