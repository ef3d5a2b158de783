"""A contraction as polynomials, and the `choreo.contract` that states it."""

from __future__ import annotations

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import pairwise, permutations

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import ceiling_quotient, minimum
from choreo_dialect.algebra.poly import ZERO, Poly
from choreo_dialect.attributes import Integers, Number
from choreo_dialect.builder import Builder
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import flag, segments
from choreo_dialect.ops.contractions import MOST_AXES, MOST_CONDITIONS
from choreo_dialect.symbolic import Symbolic

from ...context import tuning
from .factors import Element, Operand
from .nest import Declined
from .space import Axis, at_origin, coefficient, greatest, outermost_first, used_by


@dataclass
class Product:
    batch: list[Axis]
    rows: list[Axis]
    columns: list[Axis]
    depth: list[Axis]
    left: Operand
    right: Operand
    initial: SSAValue | None = None
    offset: Poly = ZERO
    """Of a sum."""
    limits: list[Poly] = field(default_factory=list[Poly])
    """Where one is negative, there is no sum."""
    wanted: list[Poly] = field(default_factory=list[Poly])
    """Where one is negative, the sum is not used, but may be computed."""
    is_unordered: bool = False

    @staticmethod
    def of(outputs: list[Axis], depth: list[Axis], left: Operand, right: Operand) -> Product:
        in_left, in_right = (used_by(operand.forms, outputs) for operand in (left, right))
        if unused := [axis for axis in outputs if axis not in in_left + in_right]:
            raise Declined(f"neither factor varies with `{unused[0].symbol}`")
        batch = [axis for axis in in_left if axis in in_right]
        rows, columns = ([a for a in own if a not in batch] for own in (in_left, in_right))
        return Product(batch, rows, columns, depth, left, right)

    @property
    def outputs(self) -> list[Axis]:
        return [*self.batch, *self.rows, *self.columns]

    @property
    def axes(self) -> list[Axis]:
        return [*self.outputs, *self.depth]

    @property
    def has_computed_factor(self) -> bool:
        return not all(isinstance(each.source, Element) for each in (self.left, self.right))

    def transposed(self) -> Product:
        return replace(self, rows=self.columns, columns=self.rows, left=self.right, right=self.left)

    def changed(self, change: Callable[[Poly], Poly]) -> Product:
        left, right = self.left.changed(change), self.right.changed(change)
        limits, wanted = list(map(change, self.limits)), list(map(change, self.wanted))
        offset = change(self.offset)
        return replace(self, left=left, right=right, offset=offset, limits=limits, wanted=wanted)

    def with_extents(self, extents: dict[Axis, Poly | None]) -> Product:
        """An axis with no extent is dropped."""
        batch, rows, columns, depth = (
            [a._replace(extent=n) for a in group if (n := extents.get(a, a.extent)) is not None]
            for group in (self.batch, self.rows, self.columns, self.depth)
        )
        return replace(self, batch=batch, rows=rows, columns=columns, depth=depth)

    def restricted(self, bound: Poly, *, skips: bool) -> Product:
        """Give the bound to the operand that has its axes: as a guard, or as a condition."""
        if used_by([bound], self.columns):
            if used_by([bound], self.rows):
                raise Declined("a condition ties rows to columns")
            return self.transposed().restricted(bound, skips=skips).transposed()
        if not used_by([bound], self.axes):
            raise Declined("a condition is the same for all terms")
        conditions, guards = tuple(c for c in self.left.conditions if c != bound), self.left.guards
        conditions, guards = (
            (conditions, (*guards, bound)) if skips else ((*conditions, bound), guards)
        )
        return replace(self, left=self.left._replace(conditions=conditions, guards=guards))

    def simplified(self) -> Product:
        """Join the axes that tiling has parted, and turn bounds on one axis into extents."""
        product = self._trimmed()
        product = replace(
            product,
            batch=outermost_first(product.batch, self.offset),
            rows=outermost_first(product.rows, self.offset),
            columns=outermost_first(product.columns, self.offset),
        )
        while pair := next(product._joinable(), None):
            outer, inner = pair
            product = product.with_extents({outer: None, inner: outer.extent * inner.extent})
            product = product.changed(lambda poly, gone=outer: at_origin(poly, [gone]))
        for bound in dict.fromkeys([*product.limits, *product._idle_terms()]):
            product = product._clipped(bound)
        if product.limits:
            raise Declined("the sums that are wanted do not form a box")
        conditions = max(len(o.guards + o.conditions) for o in (product.left, product.right))
        if len(product.axes) > MOST_AXES or conditions > MOST_CONDITIONS:
            raise Declined("it has too many loops or conditions")
        return product

    def _trimmed(self) -> Product:
        """Without the last rows or columns, if none of their sums is wanted."""
        product = replace(self, wanted=[])
        for bound in self.wanted:
            for axis in (axis for axis in product.outputs if coefficient(bound, axis) == -1):
                if (last := greatest(bound, product.outputs)) is not None:
                    product = product.with_extents({axis: minimum(axis.extent, last + 1)})
        return product

    def _joinable(self) -> Iterator[tuple[Axis, Axis]]:
        forms = [self.offset, *self.limits, *self.left.forms, *self.right.forms]
        groups = (self.batch, self.rows, self.columns)
        pairs = [pair for group in groups for pair in permutations(group, 2)]
        for outer, inner in (*pairs, *pairwise(self.depth)):
            if all(coefficient(f, outer) == coefficient(f, inner) * inner.extent for f in forms):
                yield outer, inner

    def _idle_terms(self) -> list[Poly]:
        """The bounds past which terms change no sum."""
        guards = [*self.left.guards, *self.right.guards]
        if self.initial is None:
            return guards
        # Where both factors are 0, a term could only turn -0 into 0.
        if repr(ops.constant_of(self.initial)) != "-0.0":
            guards += [bound for bound in self.left.conditions if bound in self.right.conditions]
        return [bound for bound in guards if not used_by([bound], self.outputs)]

    def _clipped(self, bound: Poly) -> Product:
        axes = used_by([bound], self.axes)
        if len(axes) != 1 or coefficient(bound, axes[0]) != -1:
            return self
        left, right = (
            operand._replace(
                conditions=tuple(each for each in operand.conditions if each != bound),
                guards=tuple(each for each in operand.guards if each != bound),
            )
            for operand in (self.left, self.right)
        )
        limits = [each for each in self.limits if each != bound]
        old, end = axes[0].extent, at_origin(bound, axes) + 1
        is_rounded_up = any(
            old == ceiling_quotient(end, n) * n for n in old.terms.values() if n > 0
        )
        extent = end if is_rounded_up else minimum(old, end)
        return replace(self, left=left, right=right, limits=limits).with_extents({axes[0]: extent})

    def emit(self, builder: Builder, meaning: Symbolic, sums: SSAValue, is_fused: bool) -> None:
        make, axes = Materializer(builder), self.axes

        def numbers(forms: Sequence[Poly]) -> list[SSAValue]:
            rows = ((at_origin(f, axes), *(coefficient(f, axis) for axis in axes)) for f in forms)
            return make.values(number for row in rows for number in row)

        groups = [[sums], numbers([self.offset])]
        for operand in (self.left, self.right):
            assert isinstance(operand.source, Element)
            buffer = operand.source.buffer
            size = make.value(meaning.layout(buffer).reach)
            if isinstance(read := buffer.owner, ops.FutureDataOp):
                buffer = builder.insert(read.clone()).result
            groups += [[buffer], [size], numbers(operand.forms)]
        groups += [
            make.values(axis.extent for axis in axes),
            [self.initial] if self.initial else [],
        ]
        guards = len(self.left.guards), len(self.right.guards)
        builder.add(
            ops.ContractOp,
            [value for group in groups for value in group],
            operandSegmentSizes=segments(*map(len, groups)),
            groups=Integers((len(self.batch), len(self.rows), len(self.columns))),
            guards=Integers(guards) if any(guards) else None,
            fused=flag(is_fused),
            unordered=flag(self.is_unordered),
            cache=Number.of(tuning().contraction_cache_bytes),
        )
