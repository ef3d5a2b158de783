from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Quotient, Remainder, quotient
from choreo_dialect.algebra.poly import Atom, Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer, huge_symbols
from choreo_dialect.traversal import find

from ..analysis.cache import flow_of
from ..analysis.strides import address, elements
from ..base import FunctionPass


class FlattenIndices(FunctionPass):
    """Replace an access such as `x.at(i / W, i % W)` by one at the flat index `i`.

    That saves the divisions, and shows that the accesses are contiguous.
    """

    name = "choreo-flatten-indices"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if not any(op.divides_integers for op in find(function, ops.BinaryOp)):
            return
        flow, builder = flow_of(function), Builder(function)

        def divides(poly: Poly) -> bool:
            divisions = (atom for atom in poly.atoms() if isinstance(atom, Quotient | Remainder))
            return any(symbol in flow.counters for atom in divisions for symbol in atom.symbols)

        for op in elements(function):
            base, offset = flow.layout(op.view).base, address(flow, op)
            is_buffer = base in function.block.args or isinstance(base.owner, ops.AllocOp)
            if not is_buffer or huge_symbols(offset) or flow.layout(base).before != 0:
                continue
            if not divides(offset) or divides(offset := _recombined(offset)):
                continue
            self.remark(diagnostics, op, "the parts of an index are one again")
            make = Materializer(builder.before(op))
            count, index = make.values([flow.layout(base).reach, offset])
            whole = builder.strided(base, builder.index(0), [count], [builder.index(1)])
            op.operands = [whole, index, *op.operands[1 + len(op.indices) :]]


def _recombined(poly: Poly) -> Poly:
    """`poly` with remainders rewritten in terms of quotients, and nested quotients merged."""
    values: dict[Atom, Poly] = {}
    for atom in poly.atoms():
        if isinstance(atom, Quotient | Remainder) and atom.arguments[1].interval[0] > 0:
            a, b = atom.arguments
            whole = _quotient(a, b)
            values[atom] = whole if isinstance(atom, Quotient) else _recombined(a) - b * whole
    return poly.replace(values)


def _quotient(a: Poly, b: Poly) -> Poly:
    for inner in a.atoms():
        if isinstance(inner, Quotient) and (parts := a.split(inner)) and parts[0] == 1:
            dividend, divisor = inner.arguments
            if min(parts[1].interval[0], dividend.interval[0], divisor.interval[0] - 1) >= 0:
                return _quotient(parts[1] * divisor + dividend, divisor * b)
    return quotient(a, b)
