"""Shows types and shapes: on hover, and as inlay hints where the source does not spell them."""

import re
from collections.abc import Iterator

from lsprotocol import types as lsp

from choreo_dialect.diagnostics import Location, SourceRange

from ...frontend import syntax
from ...frontend.elaborate.spelling import children
from .index import Entity, Index
from .positions import Positions

_MOST_HINTED_TYPES = 2
_SHAPE = re.compile(r"[\[{](.*)[\]}]$")


def hover(index: Index, positions: Positions, place: Location) -> lsp.Hover | None:
    if not (word := index.word_at(place)):
        return None
    if entity := index.named.get(word.at):
        code, span, kind = summary(index, entity), word.range, entity.kind
    elif view := index.views.get(word.at):
        code, span, kind = "\n".join(view.types), view.node.range, "view"
    else:
        return None
    text = lsp.MarkupContent(lsp.MarkupKind.Markdown, f"```choreo\n{code}\n```\n{kind}")
    return lsp.Hover(text, positions.range(span))


def summary(index: Index, entity: Entity) -> str:
    """A line for each of its types, or failing those the text that declares it."""
    if entity.types:
        separator = " " if entity.kind == "bounded" else ": "
        return "\n".join(f"{entity.name}{separator}{type}" for type in entity.types)
    if function := entity.function:
        end = function.body.at if function.body else function.range.end
        return " ".join(index.text_of(SourceRange(function.at, end)).split())
    at = entity.declaration.start
    return index.lines[at.file][at.line - 1].partition("{")[0].strip()


def inlay_hints(index: Index, positions: Positions, wanted: lsp.Range) -> list[lsp.InlayHint]:
    first, last = positions.place(wanted.start), positions.place(wanted.end)
    return [
        lsp.InlayHint(
            positions.position(at), label, lsp.InlayHintKind.Type, padding_left=label[0] != ":"
        )
        for at, label in sorted([*_name_hints(index), *_view_hints(index)])
        if first <= at <= last
    ]


def _name_hints(index: Index) -> Iterator[tuple[Location, str]]:
    for entity in index.entities.values():
        local, types = entity.local, entity.types
        is_written = index.named.get(entity.declaration.start) is entity  # and not by a macro
        if not (local and types and is_written):
            continue
        at, owner = entity.declaration.end, local.owner
        match owner:
            case syntax.Binding():
                if not _is_spelled(index, types, owner.bounds):
                    bounds = (type.removeprefix("in ") for type in types)
                    yield at, "< " + _either([b if "," in b else b[1:-1] for b in bounds])
            case syntax.Assign() | syntax.Dma() | syntax.Mma() | syntax.EmptyFuture():
                yield at, f": {_either(types)}"
            case _ if not _is_array(owner, local.name) and not _is_spelled(index, types, owner):
                yield at, f": {_either([_shape_of(type) for type in types])}"
            case _:
                pass


def _is_array(owner: syntax.Node, name: syntax.Name) -> bool:
    """A hint between its name and its `[2]` would only confuse."""
    declarators = (each for each in children(owner) if isinstance(each, syntax.Declarator))
    return any(each.name is name and each.array for each in declarators)


def _view_hints(index: Index) -> Iterator[tuple[Location, str]]:
    locals = filter(None, (entity.local for entity in index.entities.values()))
    named = {each.owner.value for each in locals if isinstance(each.owner, syntax.Assign)}
    for at, (node, types) in index.views.items():
        word = index.word_at(at)
        is_written = at == node.at and word and word.text == node.name  # and not by a macro
        if is_written and node not in named and not _is_spelled(index, types, node):
            yield node.range.end, f": {_either([_shape_of(type) for type in types])}"


def _shape_of(type: str) -> str:
    return shape[0] if (shape := _SHAPE.search(type)) else ""


def _is_spelled(index: Index, types: list[str], node: syntax.Node) -> bool:
    """Whether `node` has the extents of each type, in order. A scalar has none to show."""
    text = re.sub(r"\s", "", index.text_of(node.range))
    extents = (re.sub(r"\s", "", _shape_of(type)[1:-1]) for type in types)
    return all(
        not each or re.search(rf"(^|[\[{{(,]){re.escape(each)}($|[\]}}),:])", text)
        for each in extents
    )


def _either(types: list[str]) -> str:
    types = list(dict.fromkeys(types))
    return " | ".join(types[:_MOST_HINTED_TYPES] + [".."] * (len(types) > _MOST_HINTED_TYPES))
