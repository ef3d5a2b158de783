"""Finds declarations and their scopes from the syntax alone.

That also works where the frontend builds nothing: in a rejected statement, or an unused template.
"""

from bisect import bisect_left
from collections.abc import Iterator, Sequence
from itertools import pairwise
from typing import NamedTuple

from choreo_dialect.diagnostics import Location

from ...frontend import syntax
from ...frontend.elaborate.spelling import children
from ...frontend.tokens import Token
from .words import Word


class Local(NamedTuple):
    name: syntax.Name
    kind: str
    owner: syntax.Node
    """The statement, parameter or binding that declares it."""
    scope_end: Location
    is_implicit: bool
    """Whether it may also be a use of an earlier name, as the `a` of `a = 1`."""


def written_functions(file: syntax.File) -> list[syntax.Function]:
    """The functions, helpers and templates, without the instances that are copies of those."""
    pieces = (piece for piece in file.pieces if isinstance(piece, syntax.Function))
    helpers = (helper for helper in file.helpers.values() if not helper.is_broken)
    return list({each.at: each for each in (*pieces, *helpers, *file.templates)}.values())


def template_parameters(function: syntax.Function, words: Sequence[Word]) -> Iterator[Local]:
    """The syntax tree has no places for them, so they are looked for among `words`."""
    head = words[: bisect_left(words, function.at, key=lambda word: word.at)]
    for parameter in function.template:
        if word := next((each for each in reversed(head) if each.text == parameter.name), None):
            name = syntax.Name(word.at, word.text)
            name.first_token = name.last_token = Token(word.kind, word.text, word.at)
            kind = "constant" if parameter.type else "type"
            yield Local(name, kind, function, function.range.end, is_implicit=False)


def locals_of(function: syntax.Function) -> list[Local]:
    """In source order."""
    found: list[Local] = []
    pending: list[tuple[syntax.Node, Location]] = [(function, function.range.end)]
    while pending:
        node, end = pending.pop()
        match node:
            case syntax.Block():
                end = node.end
            case syntax.Foreach() | syntax.With() | syntax.Parallel() | syntax.Elementwise():
                end = node.body.end
            case _:
                found += (
                    Local(name, kind, node, end, is_implicit)
                    for name, kind, is_implicit in _declared_by(node)
                    if isinstance(name, syntax.Name) and name.text != "_"
                )
        pending += ((child, end) for child in children(node))
    return sorted(found, key=lambda local: local.name.at)


def _declared_by(node: syntax.Node) -> list[tuple[syntax.Expr | None, str, bool]]:
    match node:
        case syntax.Parameter():
            extents = [(dim, "constant", True) for dim in node.type.dims or ()]
            return [*extents, (node.name, _kind_of(node.type), False)]
        case syntax.Declare():
            return [(each.name, _kind_of(node.type), False) for each in node.declarators]
        case syntax.DeclareEvents():
            return [(each.name, "event", False) for each in node.declarators]
        case syntax.DeclareFragments():
            return [(each.name, "fragment", False) for each in node.declarators]
        case syntax.Binding():
            return [(name, "bounded", False) for name in (node.name, *(node.components or ()))]
        case syntax.DefineShape():
            return [(node.name, "shape", False)]
        case syntax.DefineTuple():
            return [(node.name, "tuple", False)]
        case syntax.EmptyFuture():
            return [(node.name, "future", False)]
        case syntax.Dma():
            return [(node.future, "future", True)]
        case syntax.Mma():
            return [(node.result, "fragment", True)]
        case syntax.Assign(operator="=") | syntax.Chained():
            return [(node.target, "variable", True)]
        case _:
            return []


def _kind_of(type: syntax.Type | None) -> str:
    return "buffer" if type and (type.dims or type.rank) else "variable"


def host_declarations(words: Sequence[Word], callees: set[str]) -> Iterator[tuple[Word, str]]:
    """The macros, constants, aliases and `callees` that C++ text declares, each with its kind."""
    is_constexpr, depth = False, 0
    for word, after in pairwise(words):
        is_constexpr = word.text == "constexpr" or (is_constexpr and word.text != ";")
        depth += (word.text == "(") - (word.text == ")")
        if word.kind != "NAME":
            continue
        if word.before == "define":
            yield word, "macro"
        elif word.before == "using" and after.text == "=":
            yield word, "type"
        elif is_constexpr and after.text == "=" and not depth:
            yield word, "constant"
        elif word.text in callees and after.text == "(":
            callees = callees - {word.text}  # C++ declares a function before it calls it
            yield word, "function"
