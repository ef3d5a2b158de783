"""Copies of a function's tree, with values for its template parameters and the file's constants."""

from collections.abc import Mapping
from copy import copy
from typing import cast

from choreo_dialect.diagnostics import Note, expanded_at

from . import syntax

Arguments = Mapping[str, str | syntax.Integer]
"""By name, an element type or a number."""


def substituted(
    function: syntax.Function, arguments: Arguments, uses: tuple[Note, ...] = ()
) -> syntax.Function:
    """No node is shared with `function`. Whatever is said of the copy gets `uses` as notes."""

    def copied(item: object) -> object:
        if type(item) in (list, tuple):
            parts = map(copied, cast(list[object], item))
            return list(parts) if isinstance(item, list) else tuple(parts)
        if not isinstance(item, syntax.Node):
            return item
        node = copy(item)
        vars(node).update({field: copied(value) for field, value in vars(item).items()})
        node.at = expanded_at(item.at, uses) if uses else item.at
        match node:
            case syntax.TypeName() if isinstance(type_name := arguments.get(node.text), str):
                node.text = type_name
            case syntax.Name() if isinstance(number := arguments.get(node.text), syntax.Integer):
                constant = syntax.Constant(node.at, node.text, number)
                constant.first_token, constant.last_token = node.first_token, node.last_token
                return constant
            case _:
                pass
        return node

    return cast(syntax.Function, copied(function))
