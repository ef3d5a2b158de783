"""The names that a function declares, as far as its syntax shows."""

from collections.abc import Iterator

from . import syntax
from .elaborate.spelling import descendants, unparenthesized


def declared_names(function: syntax.Function) -> set[str]:
    names = (*assigned_names(function), *symbolic_extents(function))
    return {name.text for name in names} | {parameter.name for parameter in function.template}


def assigned_names(function: syntax.Function) -> Iterator[syntax.Name]:
    """Those that it declares or assigns, other than extents."""
    declared = (name for node in descendants(function) for name in _declared_by(node))
    return (name for name in declared if isinstance(name, syntax.Name))


def changed_names(function: syntax.Function) -> set[str]:
    """The scalars that it may change: by assignment, or through their address or a reference."""
    targets: list[syntax.Expr] = []
    for node in descendants(function):
        if isinstance(node, syntax.Assign | syntax.Chained | syntax.Increment):
            targets.append(node.target)
        elif isinstance(node, syntax.Unary) and node.operator == "&":
            targets.append(node.operand)
        elif isinstance(node, syntax.Call):
            targets += node.arguments
    return {name.text for name in map(unparenthesized, targets) if isinstance(name, syntax.Name)}


def symbolic_extents(function: syntax.Function) -> list[syntax.Name]:
    """The first mention of each name that the extent of a parameter declares."""
    seen = {parameter.name for parameter in function.template}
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
