from math import prod

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra import atoms
from choreo_dialect.algebra.poly import ZERO, Atom, Monomial, Poly, Symbol, by_order, product
from choreo_dialect.attributes import word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer, huge_symbols
from choreo_dialect.strides import MOST_ELEMENTS
from choreo_dialect.symbolic import Extent
from choreo_dialect.traversal import ancestor_in, ancestors, find
from choreo_dialect.types import INDEX, SCALARS, is_spanned, spanned

from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..base import FunctionPass

_F64 = SCALARS["f64"].type
_LIMIT = 2**63
_SAFE = 0.99 * _LIMIT
"""Leaves room for the rounding of the estimate."""
_SMALL = 256
_MESSAGE = "the sizes and indices that this multiplies are too large for 64 bits"


class BoundProducts(FunctionPass):
    """Check that 64 bits hold the products of three or more `int`s in indices and in other checks.

    The check estimates the largest value in floating point, before the loops if it can.
    """

    name = "choreo-bound-products"
    needs = ("resolve-with",)

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not any(map(_may_multiply, find(function, (ops.BinaryOp, *ops.SHAPE_QUERIES)))):
            return
        if any(op.texts.data == (_MESSAGE.encode(),) for op in find(function, ops.CheckOp)):
            return
        flow, builder = flow_of(function), Builder(function)
        wanted: dict[Poly, list[tuple[Operation, Operation]]] = {}
        for op in filter(_may_multiply, flow.structure.program):
            if (bound := _doubtful_bound(flow, op)) is not None:
                earlier = wanted.setdefault(bound, [])
                if not any(at.parent and ancestor_in(at.parent, op) for at, _ in earlier):
                    earlier.append((_outermost_place(flow, op, bound), op))
        for bound, places in wanted.items():
            for at, op in places:
                estimate = _estimate(bound, builder.before(at, like=op))
                is_small = builder.compare("lt", estimate, builder.constant(_SAFE, _F64))
                builder.check(is_small, "invalid-value", [_MESSAGE])


def _may_multiply(op: Operation) -> bool:
    if isinstance(op, ops.BinaryOp):
        return op.result.type == INDEX and op.can_overflow and not op.wraps
    return isinstance(op, ops.SHAPE_QUERIES)


def _doubtful_bound(flow: Flow, op: Operation) -> Poly | None:
    """A sum of products of magnitudes that the result is below, unless it plainly fits."""
    value = flow.unbounded(op)
    if value is None or max(map(abs, value.interval)) < _LIMIT or huge_symbols(value):
        return None
    bound = _magnitude(flow, value)
    return None if sum(c * _most(flow, m) for m, c in bound.terms.items()) < _LIMIT else bound


def _magnitude(flow: Flow, poly: Poly) -> Poly:
    """In the result, a symbol stands for its absolute value."""
    return sum((_product_below(flow, m) * abs(c) for m, c in poly.terms.items()), ZERO)


def _product_below(flow: Flow, factors: Monomial) -> Poly:
    """Counters give way to their ends first, so that `i * (N / n)` with `i < n` becomes `N`."""
    counters = (a for a in factors if isinstance(a, Symbol) and a in flow.counters)
    ending = [a for a in counters if flow.counters[a].end is not None]
    atom = max(ending or [a for a in factors if a.operands()], key=by_order, default=None)
    if atom is None:
        return product(factor.poly for factor in factors)
    rest = list(factors)
    rest.remove(atom)
    if (most := max(map(abs, atom.interval))) < _SMALL:
        options = [Poly.of(int(most))]
    elif isinstance(atom, Symbol):
        options = [flow.counters[atom].low, flow.counters[atom].end or ZERO]
    elif isinstance(atom, atoms.Quotient):
        dividend, divisor = atom.arguments
        while isinstance(safe := divisor.atom, atoms.Choice) and safe.arguments[0] == 1:
            divisor = safe.arguments[1]  # 1 stands in for a divisor of 0
        for factor in divisor.atoms() if len(divisor.terms) == 1 else ():
            if factor in rest and factor.interval[0] >= 0:
                rest.remove(factor)
        options = [dividend]
    else:
        options = atom.operands()[isinstance(atom, atoms.Remainder) : 2]
    terms: dict[Monomial, int] = {}
    for option in options:
        for monomial, c in _magnitude(flow, option * product(a.poly for a in rest)).terms.items():
            terms[monomial] = max(c, terms.get(monomial, 0))
    return Poly(terms)


def _most(flow: Flow, factors: Monomial) -> float:
    """The extents of one argument multiply to no more than its size."""
    most = prod(max(map(abs, atom.interval)) for atom in factors)
    for parameter in (a for a in flow.structure.function.block.args if is_spanned(a.type)):
        own = {a for a in factors if _is_extent_of(a, parameter)}
        rest = [a for n, a in enumerate(factors) if a not in own or a in factors[:n]]
        most = min(most, MOST_ELEMENTS * prod(max(map(abs, a.interval)) for a in rest))
    return most


def _is_extent_of(atom: Atom, parameter: SSAValue) -> bool:
    origin = atom.origin if isinstance(atom, Symbol) else None
    if not isinstance(origin, Extent):
        return False
    name = spanned(origin.parameter).dims[origin.axis]
    return origin.parameter is parameter or (name is not None and name in spanned(parameter).dims)


def _outermost_place(flow: Flow, op: Operation, bound: Poly) -> Operation:
    place = op
    for parent in ancestors(op):
        if flow.varies([bound], parent):
            break
        if parent in flow.loops:
            place = parent
    return place


def _estimate(bound: Poly, builder: Builder) -> SSAValue:
    make, total = Materializer(builder), builder.constant(0, _F64)
    for monomial, coefficient in bound.sorted_terms():
        term = builder.constant(coefficient, _F64)
        for atom in monomial:
            term = builder.binary("mul", term, builder.cast(make.value(atom.poly), _F64))
        total = builder.binary(
            "add", total, builder.value(ops.MathOp, [term], _F64, kind=word("abs"))
        )
    return total
