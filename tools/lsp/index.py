"""What each name in a file, and in those that it includes, stands for."""

import os
from bisect import bisect_right
from collections import defaultdict
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from typing import NamedTuple

from choreo_dialect.diagnostics import Location, SourceRange

from ...frontend import syntax
from ...frontend.elaborate.spelling import descendants
from ...frontend.elaborate.views import is_element
from ...frontend.tokens import WORD_KINDS
from .declarations import (
    Local,
    host_declarations,
    locals_of,
    template_parameters,
    written_functions,
)
from .inferred import Inferred, Key
from .words import Word, words_of

LEVELS = ("block", "group", "thread")


def canonical(at: Location) -> Location:
    return Location(os.path.realpath(at.file), at.line, at.column)


@dataclass(eq=False)
class Entity:
    name: str
    kind: str
    declaration: SourceRange
    local: Local | None = None
    """None for what is declared outside Choreo functions."""
    function: syntax.Function | None = None
    """If it is a Choreo function."""
    types: list[str] = field(default_factory=list[str])
    mentions: list[SourceRange] = field(default_factory=list[SourceRange])
    """The declaration is one of them."""

    @property
    def identity(self) -> tuple[str, Location]:
        """The same in the index of each file that includes its own, by whatever path."""
        return self.name, canonical(self.declaration.start)

    def is_visible(self, place: Location) -> bool:
        return not self.local or self.declaration.start <= place <= self.local.scope_end


class View(NamedTuple):
    node: syntax.Member
    types: list[str]


class Index:
    """The frontend's word counts. A name that it never looked up is resolved by scope."""

    def __init__(self, sources: Mapping[str, str], file: syntax.File, inferred: Inferred) -> None:
        self.lines = {name: text.split("\n") for name, text in sources.items()}
        self.words = {name: list(words_of(text, name)) for name, text in sources.items()}
        self.functions = written_functions(file)
        self.entities: dict[Key, Entity] = {}
        self.named: dict[Location, Entity] = {}
        self.views: dict[Location, View] = {}
        """By the place of each member that helps to make it."""
        self._by_name: dict[str, list[Entity]] = defaultdict(list)
        self._inferred = inferred
        self._add_host_names(set(file.host_functions))
        for function in sorted(self.functions, key=lambda each: each.body is not None):
            self._add(Entity(function.name.text, "function", function.name.range, None, function))
        for function in self.functions:
            self._add_locals(function)
            self._add_views(function)
        for words in self.words.values():
            for word in words:
                if word.kind == "NAME" and (entity := self._resolve(word)):
                    self.named[word.at] = entity
                    entity.mentions.append(word.range)

    def _add(self, entity: Entity) -> None:
        self.entities[entity.declaration.start, entity.name] = entity
        self._by_name[entity.name].append(entity)

    def _add_host_names(self, callees: set[str]) -> None:
        for words in self.words.values():
            outside = [word for word in words if not self._is_in_choreo_text(word)]
            for word, kind in host_declarations(outside, callees):
                self._add(Entity(word.text, kind, word.range))

    def _is_in_choreo_text(self, word: Word) -> bool:
        is_directive = self.lines[word.at.file][word.at.line - 1].lstrip().startswith("#")
        return not is_directive and self.function_at(word.at) is not None

    def _add_locals(self, function: syntax.Function) -> None:
        inferred, words = self._inferred, self.words[function.at.file]
        for local in (*template_parameters(function, words), *locals_of(function)):
            key = at, name = local.name.at, local.name.text
            if key not in inferred.kinds and local.is_implicit and self._visible(name, at):
                continue
            kind, types = inferred.kinds.get(key, local.kind), inferred.types.get(key, [])
            self._add(Entity(name, kind, local.name.range, local, types=types))

    def _add_views(self, function: syntax.Function) -> None:
        for node in descendants(function):
            if isinstance(node, syntax.Member) and node.at not in self.views:
                places = [member.at for member in _members_of_view(node)]
                if types := [t for at in places for t in self._inferred.views.get(at, ())]:
                    self.views |= dict.fromkeys(places, View(node, types))

    def _visible(self, name: str, place: Location) -> Entity | None:
        """The innermost local, or else the latest of the file's names, such as a macro's."""
        known = [each for each in self._by_name.get(name, ()) if each.is_visible(place)]

        def rank(entity: Entity) -> tuple[bool, bool]:
            at = entity.declaration.start
            is_defined = entity.function is not None and entity.function.body is not None
            return entity.local is not None, is_defined or at.file != place.file or at <= place

        return max(reversed(known), key=rank, default=None)

    def _resolve(self, word: Word) -> Entity | None:
        key = word.at, word.text
        if entity := self.entities.get(self._inferred.declarations.get(key, key)):
            # A prototype is a mention of the function that is defined later.
            is_prototype = entity.function and not entity.function.body
            return self._visible(word.text, word.at) if is_prototype else entity
        if word.before in (".", "->") or (word.before == ":" and word.text in LEVELS):
            return None
        if word.before == "call":
            return next((e for e in self._by_name.get(word.text, ()) if not e.local), None)
        return self._visible(word.text, word.at)

    def function_at(self, place: Location) -> syntax.Function | None:
        return next((f for f in self.functions if f.at <= place < f.range.end), None)

    def word_at(self, place: Location) -> Word | None:
        """The name or keyword that the cursor is in, or just after."""
        words = self.words[place.file]
        after = bisect_right(words, place, key=lambda word: word.at)
        near = reversed(words[max(after - 2, 0) : after])
        return next((w for w in near if w.kind in WORD_KINDS and place <= w.range.end), None)

    def entity_at(self, place: Location) -> Entity | None:
        word = self.word_at(place)
        return self.named.get(word.at) if word else None

    def visible_at(self, place: Location) -> Iterator[Entity]:
        return filter(None, (self._visible(name, place) for name in self._by_name))

    def text_of(self, span: SourceRange) -> str:
        lines = self.lines[span.start.file][span.start.line - 1 : span.end.line]
        cut = (line[: span.end.column - 1] for line in lines[-1:])
        return "\n".join((*lines[:-1], *cut))[span.start.column - 1 :]


def _members_of_view(last: syntax.Member) -> Iterator[syntax.Member]:
    """`subspan(..).step(..).at(..)` and `view(..).from(..)` are each one view."""
    yield last
    continues = last.name in ("at", "step", "from") and not is_element(last)
    if continues and isinstance(last.base, syntax.Member):
        yield from _members_of_view(last.base)
