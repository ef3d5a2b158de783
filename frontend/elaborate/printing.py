"""`print` and `println`, and the messages of `assert`."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE
from choreo_dialect.types import spanned

from .. import syntax
from .context import Part
from .scalars import Scalars
from .shapes import Shapes, rank
from .values import Bounded, Future, Tuple, Value, View
from .views import Views

Pieces = list[str | bytes | SSAValue]

_MOST_AT_ONCE = 64
"""Elements of a tile in one `choreo.print`. Each is an argument of a C++ call."""


@dataclass(eq=False, repr=False)
class Printing(Part):
    scalars: Scalars
    shapes: Shapes
    views: Views

    def message(self, nodes: Sequence[syntax.Expr]) -> Pieces:
        return [piece for node in nodes for piece in self._pieces(self._value(node), node)]

    def print(self, node: syntax.Command) -> None:
        """All arguments are evaluated before anything is written."""
        parts: list[Pieces | View] = []
        for argument in node.arguments:
            value = self._value(argument)
            if isinstance(value, View | Future):
                parts.append(self._tile(value, argument))
            else:
                parts.append(self._pieces(value, argument))
        self.context.locate(node)
        pending: Pieces = []
        for part in parts:
            pending = pending + part if isinstance(part, list) else self._write(pending, part.ssa)
        self.ir.print([*pending, "\n" if node.word == "println" else ""])

    def _value(self, node: syntax.Expr) -> Value | bytes:
        return node.value if isinstance(node, syntax.String) else self.context.value(node)

    def _pieces(self, value: Value | bytes, node: syntax.Expr) -> Pieces:
        if isinstance(value, bytes):
            return [value]
        if isinstance(value, Tuple) or (isinstance(value, Bounded) and rank(value) > 1):
            brackets = "[]" if isinstance(value, Tuple) and value.is_shape else "{}"
            return _listed([[c] for c in self.shapes.components(value, node)], brackets)
        return [self.scalars.as_scalar(value, node)]

    def _tile(self, value: View | Future, node: syntax.Expr) -> Pieces | View:
        """The elements of a small tile, or else a view from which they can be loaded."""
        view = value.ssa if isinstance(value, View) else self.views.data_of(value, node)
        self.context.locate(node)
        if self.meaning.layout(view).fits is not TRUE or isinstance(view.owner, ops.SpanAsOp):
            # Only a DMA can read a ragged tile, or a reshape that has no strides.
            sizes = [self.views.extent(view, axis) for axis in range(spanned(view).rank)]
            source, view = view, self.ir.alloc(spanned(view).element, sizes, "local")
            self.ir.dma(source, view)
        return self._elements(view, ()) or View(view)

    def _elements(self, view: SSAValue, indices: Sequence[SSAValue]) -> Pieces | None:
        """All whose leading indices are `indices`, if they are few and their number is constant."""
        dims = spanned(view).dims[len(indices) :]
        extents = [dim for dim in dims if isinstance(dim, int) and dim > 0]
        if len(extents) < len(dims) or math.prod(extents) > _MOST_AT_ONCE:
            return None
        if not dims:
            return [self.ir.load(view, indices)]
        rows = (self._elements(view, (*indices, self.ir.index(n))) for n in range(extents[0]))
        return _listed([row or [] for row in rows], "[]")

    def _write(self, pending: Pieces, view: SSAValue, indices: Sequence[SSAValue] = ()) -> Pieces:
        """Prints `pending`, and then the elements in loops. Gives what is still to be printed."""
        if elements := self._elements(view, indices):
            return pending + elements
        ir = self.ir
        ir.print([*pending, "["])
        loop = ir.loop(ir.index(0), self.views.extent(view, len(indices)))
        with ir.inside(loop.block):
            with ir.inside(ir.branch(ir.compare("gt", loop.variable, ir.index(0))).then.block):
                ir.print([", "])
            ir.print(self._write([], view, (*indices, loop.variable)))
        return ["]"]


def _listed(items: Sequence[Pieces], brackets: str) -> Pieces:
    separated = [piece for item in items for piece in (", ", *item)]
    return [brackets[0], *separated[1:], brackets[1]]
