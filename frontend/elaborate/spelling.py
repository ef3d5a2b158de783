"""Looking at syntax trees: the source text of an expression, and what a statement holds."""

from collections.abc import Iterator
from typing import cast

from .. import syntax

_LONGEST_SPELLING = 40


def spell(node: syntax.Expr) -> str:
    """`node` in backquotes for a message, or "this" if it is too long to help."""
    text = _text(node, 6)
    return f"`{text}`" if len(text) <= _LONGEST_SPELLING else "this"


def _text(node: syntax.Expr, depth: int) -> str:
    def text(*parts: syntax.Expr | None) -> str:
        return ", ".join(_text(part, depth - 1) if depth else ".." for part in parts if part)

    match node:
        case (
            syntax.Name() | syntax.Word() | syntax.Number() | syntax.TypeName() | syntax.Constant()
        ):
            return node.text
        case syntax.Paren():
            return f"({text(node.inner)})"
        case syntax.Unary():
            return node.operator + text(node.operand)
        case syntax.Binary():
            return f"{text(node.left)} {node.operator} {text(node.right)}"
        case syntax.Count():
            return f"|{text(node.operand)}|"
        case syntax.Brackets():
            return f"{text(node.base)}[{text(*node.items)}]"
        case syntax.Braces():
            return f"{text(node.base)}{{{text(*node.items)}}}"
        case syntax.Apply():
            return f"{text(node.base)}({text(*node.arguments)})"
        case syntax.Member():
            arguments = "" if node.arguments is None else f"({text(*node.arguments)})"
            return f"{text(node.base)}.{node.name}{arguments}"
        case syntax.Use():
            return f"{node.helper}({text(*node.arguments)})"
        case syntax.Call():
            return f"call {node.callee}(..)"
        case _:
            return " " * (_LONGEST_SPELLING + 1)


def descendants(root: syntax.Node, kind: type[syntax.Node] = syntax.Node) -> Iterator[syntax.Node]:
    """`root`, and the nodes inside it that are reached through nodes of `kind`."""
    pending: list[object] = [root]
    while pending:
        item = pending.pop()
        if item is root or isinstance(item, kind):
            yield cast(syntax.Node, item)
            pending += vars(item).values()
        elif type(item) in (list, tuple):
            pending += cast(list[object], item)


def children(node: syntax.Node) -> Iterator[syntax.Node]:
    pending: list[object] = list(vars(node).values())
    while pending:
        if isinstance(item := pending.pop(), syntax.Node):
            yield item
        elif type(item) in (list, tuple):
            pending += cast(list[object], item)


def names_in(root: syntax.Node) -> list[str]:
    return [node.text for node in descendants(root) if isinstance(node, syntax.Name)]


def unparenthesized(node: syntax.Expr) -> syntax.Expr:
    while isinstance(node, syntax.Paren):
        node = node.inner
    return node


def count(number: int, noun: str, plural: str = "") -> str:
    return f"{number} {noun if number == 1 else plural or noun + 's'}"
