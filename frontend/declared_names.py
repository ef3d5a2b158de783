"""The names that a function declares, as far as its syntax shows."""

from collections.abc import Iterator

from . import syntax
from .elaborate.spelling import descendants


def declared_names(function: syntax.Function) -> set[str]:
    declared = (name for node in descendants(function) for name in _declared_by(node))
    names = (*declared, *symbolic_extents(function))
    return {name.text for name in names if isinstance(name, syntax.Name)}


def symbolic_extents(function: syntax.Function) -> list[syntax.Name]:
    """The first mention of each name that the extent of a parameter declares."""
    seen: set[str] = set()
    extents: list[syntax.Name] = []
    for parameter in function.parameters:
        for dim in parameter.type.dims or ():
            if isinstance(dim, syntax.Name) and dim.text not in seen:
                seen.add(dim.text)
                extents.append(dim)
        if parameter.name:
            seen.add(parameter.name.text)
    return extents


def _declared_by(node: syntax.Node) -> Iterator[syntax.Expr | None]:
    match node:
        case syntax.Binding():
            yield from (node.name, *(node.components or ()))
        case syntax.Assign(operator="=") | syntax.Chained():
            yield node.target
        case syntax.Dma():
            yield node.future
        case syntax.Mma():
            yield node.result
        case (
            syntax.Function()
            | syntax.Parameter()
            | syntax.Declarator()
            | syntax.DefineShape()
            | syntax.DefineTuple()
            | syntax.EmptyFuture()
        ):
            yield node.name
        case _:
            pass
