"""The extents of a function's results, as formulas in its arguments."""

from xdsl.ir import BlockArgument

from choreo_dialect import ops
from choreo_dialect.algebra import atoms
from choreo_dialect.algebra.formula import Formula, Junction, Literal
from choreo_dialect.algebra.poly import Atom, Poly, Symbol
from choreo_dialect.symbolic import Extent, Symbolic
from choreo_dialect.traversal import find
from choreo_dialect.types import is_spanned

from ..passes.analysis.flow import Flow
from .signatures import Term

_OPERATIONS = {
    atoms.Quotient: "div",
    atoms.Remainder: "rem",
    atoms.Minimum: "min",
    atoms.Maximum: "max",
}


class _NotInSignature(Exception):
    """The value depends on data, or on C++."""


def result_extents(function: ops.FuncOp) -> tuple[Term | None, ...]:
    """None for an extent that the arguments' shapes and numbers do not decide."""
    buffers = (type for type in function.returned_types if is_spanned(type))
    dims = [dim for buffer in buffers for dim in buffer.data.dims]
    found = _returned(function, Symbolic(), len(dims))
    if None in found and function.reached is not ops.Stage.LOWERED:
        found = _returned(function, Flow(function), len(dims))  # It follows futures and variables.
    stated = (_stated(function, dim) for dim in dims)
    return tuple(first or second for first, second in zip(stated, found, strict=True))


def _stated(function: ops.FuncOp, dim: int | str | None) -> Term | None:
    if not isinstance(dim, str):
        return dim
    for argument in function.block.args:
        if is_spanned(argument.type) and dim in (dims := argument.type.data.dims):
            return ["extent", argument.index, dims.index(dim)]
    return None


def _returned(function: ops.FuncOp, meaning: Symbolic, count: int) -> list[Term | None]:
    shapes = [
        [size for v in op.values if is_spanned(v.type) for size in meaning.layout(v).sizes]
        for op in find(function, ops.ReturnOp)
    ]
    found: list[Term | None] = []
    for options in ({shape[axis] for shape in shapes} for axis in range(count)):
        try:
            found.append(_sum(options.pop()) if len(options) == 1 else None)
        except _NotInSignature:
            found.append(None)
    return found


def _sum(poly: Poly) -> Term:
    terms = poly.terms.items()
    return ["add", 0, *(["mul", factor, *map(_atom, monomial)] for monomial, factor in terms)]


def _atom(atom: Atom) -> Term:
    match atom:
        case Symbol(origin=Extent(parameter=BlockArgument() as parameter, axis=axis)):
            return ["extent", parameter.index, axis]
        case Symbol(origin=BlockArgument() as n) if isinstance(n.block.parent_op(), ops.FuncOp):
            return ["number", n.index]
        case atoms.Choice():
            return ["choose", _condition(atom.condition), *map(_sum, atom.arguments[:2])]
        case atoms.Quotient() | atoms.Remainder() | atoms.Minimum() | atoms.Maximum():
            return [_OPERATIONS[type(atom)], *map(_sum, atom.arguments)]
        case _:
            raise _NotInSignature


def _condition(formula: Formula) -> Term:
    if isinstance(formula, Junction):
        return ["all" if formula.is_conjunction else "any", *map(_condition, formula.parts)]
    assert isinstance(formula, Literal)
    return ["eq" if formula.is_equation else "ge", _sum(formula.poly), 0]
