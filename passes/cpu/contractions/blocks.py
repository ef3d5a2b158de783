"""Cuts the axes of a contraction into blocks, so that scratch memory for one stays in the cache."""

from __future__ import annotations

from collections.abc import Container
from math import isqrt

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import ceiling_quotient, maximum, minimum, quotient
from choreo_dialect.algebra.poly import ONE, Atom, Poly, Role, Symbol
from choreo_dialect.builder import Builder
from choreo_dialect.materialize import Materializer
from choreo_dialect.types import INDEX

from .product import Product
from .space import Axis, volume

_SIDE_MULTIPLE = 64


def side_of(elements: int) -> int:
    """The width of a block that is about square, and whose rows hold whole register tiles."""
    side = isqrt(elements)
    return side - side % _SIDE_MULTIPLE or side


class Blocks:
    """Sizes are constants where they can be, as later passes must reason about them."""

    def __init__(self, builder: Builder, cuttable: Container[Axis]) -> None:
        self.builder, self.cuttable = builder, cuttable
        self.sizes: dict[Axis, Poly] = {}
        """Of the axes that are cut."""
        self.firsts: dict[Axis, Poly] = {}
        """The first index of the current block."""
        self.counts: dict[Axis, Poly] = {}
        """How many indices the current block has."""

    def named(self, poly: Poly, name: str, least: int) -> Poly:
        """Computed once, here."""
        if poly.constant is not None:
            return poly
        value = Materializer(self.builder).value(poly)
        value.name_hint = value.name_hint or name
        return Symbol(name, (least, poly.interval[1]), Role.UNKNOWN, value).poly

    def uncut(self, group: list[Axis]) -> Poly:
        return maximum(volume(axis for axis in group if axis not in self.cuttable), ONE)

    def share_out(self, group: list[Axis], room: Poly) -> Poly:
        """Inner axes stay whole for as long as there is room. Returns how much is taken."""
        taken = self.uncut(group)
        for axis in (axis for axis in reversed(group) if axis in self.cuttable):
            size = maximum(quotient(room, taken), ONE)
            if minimum(axis.extent, size) != axis.extent:
                size = self.sizes[axis] = self.named(size, "block_size", 1)
            taken *= maximum(minimum(axis.extent, size), ONE)
        return taken

    def enter(self, axes: list[Axis], *, in_parallel: bool) -> None:
        """Insert loops over the blocks of these axes, and move the builder into them."""
        builder, sizes = self.builder, {a: self.sizes[a] for a in axes if a in self.sizes}
        totals = [ceiling_quotient(axis.extent, size) for axis, size in sizes.items()]
        ends, variables = Materializer(builder).values(totals), list[SSAValue]()
        if sizes and in_parallel:
            region = builder.add(ops.ParallelOp, ends, bodies=[[INDEX] * len(ends)])
            variables += region.block.args
            builder.at_end(region.block)
        else:
            builder.at_end(builder.add(ops.ScopeOp, bodies=[()]).block)
            for end in ends:
                variables.append((loop := builder.loop(builder.index(0), end)).variable)
                builder.at_end(loop.block)
        for (axis, size), total, variable in zip(sizes.items(), totals, variables, strict=True):
            block = Symbol("block", (0, total.interval[1]), Role.COUNTER, variable).poly
            first = self.firsts[axis] = self.named(block * size, "first", 0)
            count = size if total * size == axis.extent else minimum(size, axis.extent - first)
            self.counts[axis] = self.named(count, "count", 1)

    def shifted(self, poly: Poly) -> Poly:
        """With the axes counting from the start of the current block."""
        shifts: dict[Atom, Poly] = {a.symbol: a.symbol.poly + n for a, n in self.firsts.items()}
        return poly.replace(shifts)

    def part_of(self, product: Product) -> Product:
        return product.changed(self.shifted).with_extents({**self.counts})
