"""`--shape`: the analysis of a function with some of its sizes fixed."""

import re
from collections.abc import Mapping, Sequence

from xdsl.ir import BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import Formula
from choreo_dialect.algebra.poly import Poly, Symbol

from ...passes.analysis.values import ValueFlow
from ..errors import ToolError


def parse_shapes(shapes: Sequence[str]) -> dict[str, int]:
    fixed: dict[str, int] = {}
    for item in (item for shape in shapes for item in shape.split(",")):
        match = re.fullmatch(r"\s*([^=\s]+)\s*=\s*(-?[0-9]{1,20})\s*", item)
        if not match:
            raise ToolError(f"--shape takes a name and a whole number, as in N=4096, not '{item}'")
        if fixed.setdefault(match[1], int(match[2])) != int(match[2]):
            raise ToolError(f"--shape gives {match[1]} two values")
    return fixed


class SizedFlow(ValueFlow):
    """Sizes are the extents of buffer parameters, and integer parameters.

    Arguments are taken to match the signature.
    """

    def __init__(self, function: ops.FuncOp, fixed: Mapping[str, int]) -> None:
        self.function = function
        self._wanted = fixed
        self.fixed: dict[str, int] = {}
        self.free: dict[Symbol, None] = {}
        """The other sizes, in the order of the signature."""
        super().__init__(function, distinct_arguments=True)

    def extent(self, parameter: SSAValue, axis: int, kind: str = "checked") -> Poly:
        return self._sized(super().extent(parameter, axis))

    def _argument(self, argument: BlockArgument) -> Poly:
        poly = super()._argument(argument)
        return self._sized(poly) if argument.block is self.function.block else poly

    def _sized(self, poly: Poly) -> Poly:
        if not isinstance(symbol := poly.atom, Symbol):
            return poly
        if (value := self._wanted.get(symbol.name)) is None:
            self.free[symbol] = None
            return poly
        low, high = symbol.interval
        if not low <= value <= high:
            raise ToolError(f"--shape {symbol}={value}: {symbol} must be from {low} to {high}")
        self.fixed[symbol.name] = value
        return Poly.of(value)

    def is_static(self, item: Poly | Formula, at: Operation | None = None) -> bool:
        """Whether the sizes decide `item`, with the variables of the loops around `at`."""
        loops = self.points[at].loops if at else ()
        counters = {counter.symbol for loop in loops for counter in loop.counters}
        return all(symbol in self.free or symbol in counters for symbol in item.symbols)
