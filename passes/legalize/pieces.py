"""Takes a DMA apart into one copy between boxes of a shape, and fills for what that leaves."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Minimum, ceiling_quotient, maximum, minimum
from choreo_dialect.algebra.formula import FALSE, Formula, all_of, eq, le
from choreo_dialect.algebra.poly import ZERO, Poly, Symbol, dot
from choreo_dialect.algebra.prover import surprisingly_proves
from choreo_dialect.builder import Builder
from choreo_dialect.layout import Polys, dense_strides
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import flag
from choreo_dialect.types import element_type

from ..analysis.boxes import Box
from ..analysis.flow import Flow


class Pieces:
    """Emits `choreo.copy` and fills. A subclass may take the pieces elsewhere."""

    def __init__(self, flow: Flow, op: ops.DmaOp | ops.FillOp, builder: Builder) -> None:
        self.flow, self.point, self.builder = flow, flow.points[op], builder
        self.make, self.attributes = Materializer(builder), op.attributes
        self.streams = isinstance(op, ops.DmaOp) and op.streaming

    def holds(self, goal: Formula) -> bool:
        return self.flow.proves(self.point, goal)

    def continues(self, goal: Formula) -> bool:
        """Only a checked equality, such as of two arguments' widths, could make this true."""
        plain = all(isinstance(atom, Symbol) for poly in goal.polys() for atom in poly.atoms())
        facts = self.flow.facts(self.point, goal.symbols)
        return goal is not FALSE and plain and surprisingly_proves(facts, goal)

    def least(self, first: Sequence[Poly], second: Sequence[Poly]) -> Polys:
        def smaller(a: Poly, b: Poly) -> Poly:
            for clipped, whole in ((a, b), (b, a)):  # what legalizing the views has left open
                if isinstance(atom := clipped.atom, Minimum) and whole in atom.arguments:
                    return clipped
            if self.holds(le(a, b)):
                return b if b.constant is not None and self.holds(le(b, a)) else a
            return b if self.holds(le(b, a)) else minimum(a, b)

        return tuple(map(smaller, first, second))

    def box(self, view: SSAValue) -> Box:
        """The elements of a view that exist."""
        layout = self.flow.layout(view)
        return Box(layout.base, layout.start, self.least(layout.sizes, layout.room), layout.strides)

    def view(self, box: Box) -> SSAValue:
        geometry = map(self.make.values, (box.sizes, box.strides))
        return self.builder.strided(box.base, self.make.value(box.offset), *geometry)

    def transfer(self, op: ops.DmaOp, *, may_alias: bool) -> None:
        source, destination = self.box(op.source), self.box(op.destination)
        sizes, strides = (tuple(polys[axis] for axis in op.order) for polys in source[2:])
        source = source._replace(sizes=sizes, strides=strides)
        zero = self.builder.constant(0, element_type(op.source))
        if op.padding is None:
            self.copy_and_zero(source, destination, zero, may_alias)
            return

        lows, _, gaps = zip(*map(self.flow.polys, op.pads), strict=True)
        steps, extents = [gap + 1 for gap in gaps], self.flow.layout(op.source).sizes
        padded = destination._replace(
            sizes=self.least(self.flow.transferred(op), destination.sizes)
        )
        room = [
            maximum(ceiling_quotient(n - low, step), ZERO)
            for n, low, step in zip(padded.sizes, lows, steps, strict=True)
        ]
        inner = Box(
            destination.base,
            destination.offset + dot(lows, destination.strides),
            extents if padded.sizes == self.flow.transferred(op) else self.least(extents, room),
            tuple(map(Poly.__mul__, destination.strides, steps)),
        )
        if all(gap == 0 for gap in gaps):
            self.copy_and_zero(source, inner, zero, may_alias)
            self.fill_outside(padded, op.padding, extents, lows)
        else:
            source = self.snapshot(source) if may_alias else source
            self.fill(padded, op.padding)
            self.copy_and_zero(source, inner, zero, False)
        self.fill_outside(destination, zero, padded.sizes)

    def snapshot(self, source: Box) -> Box:
        buffer = self.builder.alloc(
            element_type(source.base), self.make.values(source.sizes), "local"
        )
        copy = Box(buffer, ZERO, source.sizes, dense_strides(source.sizes))
        self.copy(source, copy, False)
        return copy

    def copy_and_zero(self, source: Box, destination: Box, zero: SSAValue, may_alias: bool) -> None:
        common = self.least(source.sizes, destination.sizes)
        self.copy(source._replace(sizes=common), destination._replace(sizes=common), may_alias)
        self.fill_outside(destination, zero, common)

    def copy(self, source: Box, destination: Box, may_alias: bool) -> None:
        views = list(map(self.view, self.merged(source, destination)))
        if self.streams and not may_alias:
            views.append(self.make.value(self.flow.layout(destination.base).count))
        copy = self.builder.add(ops.CopyOp, views, may_alias=flag(may_alias))
        copy.attributes.update(self.attributes)

    def fill(self, box: Box, value: SSAValue) -> None:
        self.builder.add(ops.FillOp, (self.view(self.merged(box)[0]), value))

    def fill_outside(
        self, box: Box, value: SSAValue, sizes: Polys, origin: Polys | None = None
    ) -> None:
        origin = origin or (ZERO,) * len(sizes)
        covered = [
            eq(low, 0) & le(n, size) for n, size, low in zip(box.sizes, sizes, origin, strict=True)
        ]
        if not self.holds(all_of(covered)):
            self.fill_border(box, value, sizes, origin)

    def fill_border(self, box: Box, value: SSAValue, sizes: Polys, origin: Polys) -> None:
        operands = (self.view(box), value, *self.make.values(sizes), *self.make.values(origin))
        self.builder.add(ops.FillOutsideOp, operands)

    def merged(self, *boxes: Box) -> list[Box]:
        """Boxes of one shape, less its 1s, with the dimensions that continue each other joined."""
        sizes: list[Poly] = []
        columns: list[Sequence[Poly]] = []
        for axis, size in enumerate(boxes[0].sizes):
            if size == 1:
                continue
            strides = [box.strides[axis] for box in boxes]
            if sizes and self.continues(
                all_of(eq(a, b * size) for a, b in zip(columns[-1], strides, strict=True))
            ):
                size *= sizes.pop()
                columns.pop()
            sizes.append(size)
            columns.append(strides)
        return [
            box._replace(sizes=tuple(sizes), strides=tuple(column[side] for column in columns))
            for side, box in enumerate(boxes)
        ]
