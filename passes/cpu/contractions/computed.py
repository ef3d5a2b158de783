"""Factors that are expressions. A block of each is computed into scratch memory, and multiplied."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace

from xdsl.ir import Attribute, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import maximum, minimum, quotient
from choreo_dialect.algebra.formula import TRUE, all_of, ge, gt
from choreo_dialect.algebra.poly import ONE, ZERO, Atom, Poly, Role, Symbol, dot
from choreo_dialect.attributes import word
from choreo_dialect.builder import Builder
from choreo_dialect.layout import dense_strides
from choreo_dialect.materialize import Materializer
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import enclosing
from choreo_dialect.types import SCALARS, element_type, is_integer

from .blocks import Blocks, side_of
from .factors import Element, Expression, Negation, Operand
from .plan import Plan, sums_in_a_block
from .product import Product
from .space import Axis, outermost_first, used_by

_SHORT = SCALARS["s16"]


def emit_in_blocks(plan: Plan, product: Product, sums: SSAValue, builder: Builder) -> None:
    meaning = plan.nest.flow
    product = product.with_extents({a: maximum(a.extent, ZERO) for a in product.axes})
    blocks = _blocks(product, sums_in_a_block(plan.update), builder)
    blocks.enter(product.outputs, in_parallel=not enclosing(plan.nest.root, ops.ParallelOp))
    stages = [_Stage(meaning, product, side, blocks) for side in (product.left, product.right)]

    def multiply(part: Product) -> None:
        left, right = stages[0].operand(part.left), stages[1].operand(part.right)
        replace(part, left=left, right=right).emit(builder, meaning, sums, plan.update.is_fused)

    if product.initial and any(axis in blocks.sizes for axis in product.depth):
        multiply(blocks.part_of(product).with_extents(dict.fromkeys(product.depth, ZERO)))
        product = replace(product, initial=None)
    blocks.enter(product.depth, in_parallel=False)
    part = blocks.part_of(product)
    stages[0].fill(part, part.left, part.right)
    stages[1].fill(part, part.right, part.left)
    multiply(part)


def _blocks(product: Product, most: int, builder: Builder) -> Blocks:
    """Each has at most `most` elements of a computed factor."""
    blocks, terms = Blocks(builder, product.axes), side_of(most)
    depth = blocks.share_out(product.depth, Poly.of(terms))

    def share_out(group: list[Axis], factor: Operand) -> Poly:
        """A factor that needs no scratch memory is only cut to make work for all cores."""
        is_stored = isinstance(factor.source, Element)
        return blocks.share_out(group, Poly.of(most // terms * (4 if is_stored else 1)))

    rows, columns = share_out(product.rows, product.left), share_out(product.columns, product.right)
    blocks.share_out(product.batch, quotient(Poly.of(most // 4), maximum(rows, columns) * depth))
    return blocks


class _Stage:
    """The scratch memory of one operand. An operand that is an element needs none."""

    def __init__(self, meaning: Symbolic, whole: Product, operand: Operand, blocks: Blocks) -> None:
        self.meaning, self.builder = meaning, blocks.builder
        self.tile: Element | None = None
        if isinstance(operand.source, Element):
            return
        axes = outermost_first(used_by(operand.forms, whole.axes), operand.offset)
        self.symbols = [axis.symbol for axis in axes]
        sizes = [maximum(minimum(a.extent, blocks.sizes.get(a, a.extent)), ONE) for a in axes]
        sizes = [blocks.named(size, "size", 1) for size in sizes]
        shape = Materializer(self.builder).values(sizes)
        buffer = self.builder.alloc(self._narrowest_type(operand), shape, "local")
        buffer.name_hint = "factors"
        self.tile = Element(buffer, dot(dense_strides(sizes), (s.poly for s in self.symbols)))

    def _narrowest_type(self, operand: Operand) -> Attribute:
        """Integers of 16 bits are multiplied in pairs."""
        source, limits = operand.source, _SHORT.limits
        if isinstance(source, Expression) and is_integer(operand.type) and limits:
            low, high = self.meaning.poly(source.value).interval
            if limits[0] <= low and high <= limits[1]:
                return _SHORT.type
        return operand.type

    def operand(self, original: Operand) -> Operand:
        return Operand(self.tile, guards=original.guards) if self.tile else original

    def fill(self, part: Product, operand: Operand, other: Operand) -> None:
        if self.tile is None:
            return
        builder, axes = self.builder, {a.symbol: a for a in part.axes}
        # The program reads nothing for a term that it skips, so those may lie outside a buffer.
        may_stray = bool(other.guards or other.conditions)
        is_used = all_of(gt(axis.extent, 0) for axis in axes.values())
        branch = builder.branch(Materializer(builder).condition(is_used))
        with builder.inside(branch.then.block):
            counters: dict[Atom, Poly] = {s: self._enter_loop(axes[s]) for s in self.symbols}
            here = operand.changed(lambda poly: poly.replace(counters))
            value = builder.cast(self._value(here, may_stray), element_type(self.tile.buffer))
            builder.store(self.tile.buffer, Materializer(builder).values(counters.values()), value)

    def _enter_loop(self, axis: Axis) -> Poly:
        builder = self.builder
        loop = builder.loop(builder.index(0), Materializer(builder).value(axis.extent))
        builder.at_end(loop.block)
        return Symbol("", (0, axis.extent.interval[1]), Role.COUNTER, loop.variable).poly

    def _value(self, operand: Operand, may_stray: bool) -> SSAValue:
        source, bounds = operand.source, [*operand.guards, *operand.conditions]
        if may_stray and isinstance(source, Element):
            bounds += [source.offset, self.meaning.layout(source.buffer).reach - 1 - source.offset]
        return self._or_zero(bounds, operand.type, lambda: self._computed(operand, may_stray))

    def _computed(self, operand: Operand, may_stray: bool) -> SSAValue:
        builder = self.builder
        match operand.source:
            case Element(buffer, offset):
                reach = self.meaning.layout(buffer).reach
                size, index = Materializer(builder).values([reach, offset])
                flat = builder.strided(buffer, builder.index(0), [size], [builder.index(1)])
                return builder.load(flat, [index])
            case Negation(type, (input,)):
                value = builder.cast(self._value(input, may_stray), type)
                return builder.value(ops.UnaryOp, [value], type, kind=word("neg"))
            case Expression(value, inputs):
                op, values = value.owner, [self._value(each, may_stray) for each in inputs]
                assert isinstance(op, Operation)
                copy = op.clone(dict(zip(op.operands, values, strict=True)))
                return builder.insert(copy).results[0]
            case outside:
                assert isinstance(outside, SSAValue)
                return outside

    def _or_zero(
        self, bounds: Sequence[Poly], type: Attribute, compute: Callable[[], SSAValue]
    ) -> SSAValue:
        builder, holds = self.builder, all_of(ge(bound, 0) for bound in bounds)
        if holds is TRUE:
            return compute()
        choice = builder.branch(Materializer(builder).condition(holds), type)
        with builder.inside(choice.then.block):
            builder.add(ops.ResultOp, [compute()])
        with builder.inside(choice.otherwise.block):
            builder.add(ops.ResultOp, [builder.constant(0, type)])
        return choice.results[0]
