"""Scaled products: they add to a hidden accumulator, which an `apply` drains with the factors."""

from __future__ import annotations

from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.ops.products import computed_in, fragment_of, vector_axis
from choreo_dialect.types import F32, F64, element_type, spanned

from .. import syntax
from .context import Part
from .elementwise import for_each_element
from .fragments import Fragments, has_written_run_time_extent
from .groups import Groups
from .pending_products import Hidden, clear, same_part_of
from .scalars import Scalars
from .spelling import spell
from .values import Fragment, type_name
from .views import Views


@dataclass(eq=False, repr=False)
class Scales(Part):
    scalars: Scalars
    views: Views
    groups: Groups
    fragments: Fragments
    _hidden: dict[ops.FragmentOp, Hidden] = field(default_factory=dict[ops.FragmentOp, Hidden])
    _additions: set[ops.ApplyOp] = field(default_factory=set[ops.ApplyOp])

    def scale(self, node: syntax.Mma) -> None:
        """`mma.scale`. `finish` finds the products that it concerns."""
        self.groups.running(node)
        target, rows, factor = node.operands
        accumulator = self.fragments.accumulator(target)
        self.fragments.require_rank(accumulator, target, 2, "`mma.scale`")
        factors = self.factors(node, accumulator, rows, factor)
        declaration, ir = fragment_of(accumulator.ssa), self.context.locate(node)
        if declaration not in self._hidden:
            beside = Builder(ir.function).after(declaration)
            self._hidden[declaration] = Hidden(declaration, zeros_like(declaration.result, beside))
        hidden = self._hidden[declaration]
        products = same_part_of(hidden.fragment, accumulator.ssa, ir)
        hidden.drains[self.add_scaled(accumulator.ssa, products, *factors)] = accumulator.ssa
        clear(products, ir)

    def factors(
        self, node: syntax.Mma, accumulator: Fragment, rows: syntax.Expr, factor: syntax.Expr
    ) -> tuple[SSAValue, SSAValue]:
        """The factors of the rows as a fragment, and the one that all rows have."""
        height, value = accumulator.facts.shape.value[0], self.context.value(rows)
        is_vector = isinstance(value, Fragment) and len(value.facts.shape.value) == 1
        if is_vector:
            view = self.fragments.whole(value, rows).ssa
        else:
            view = self.views.as_buffer(value, rows, or_future=True)
        self._require_factors(view, height, rows)
        common = self.ir.cast(self.scalars.scalar(factor), F32)
        if is_vector:
            return view, common
        ir = self.context.locate(node)
        loaded = ir.insert(ops.FragmentOp(F32, [height], rank=1)).result
        loaded.name_hint = "scales"
        ir.insert(ops.MmaLoadOp(view, loaded, corner=has_written_run_time_extent(view)))
        return loaded, common

    def _require_factors(self, view: SSAValue, height: int, node: syntax.Expr) -> None:
        """Compare the constant extents. The load has obligations for the others."""
        element, dims, _ = spanned(view)
        if element != F32:
            message = f"scales are f32, but {spell(node)} holds {type_name(element)}"
            self.errors.reject(node, "type-mismatch", message)
        axis = vector_axis(dims, height)
        wanted = [height if each == axis else 1 for each in range(len(dims))]
        pairs = zip(dims, wanted, strict=True)
        if len(dims) > 2 or any(isinstance(dim, int) and dim != size for dim, size in pairs):
            message = f"the scales of {height} rows are [{height}, 1] or [1, {height}]"
            message += f", but {spell(node)} is {self.views.shape_of(view)}"
            code = "rank-mismatch" if len(dims) > 2 else "shape-mismatch"
            self.errors.reject(node, code, message)

    def add_scaled(
        self, sums: SSAValue, products: SSAValue, rows: SSAValue, common: SSAValue
    ) -> ops.ApplyOp:
        ir, element = self.ir, element_type(sums)
        wide = F64 if element == F64 else F32
        with for_each_element(ir, sums) as at:
            factor = ir.cast(ir.binary("mul", ir.load(rows, at[:1]), common), wide)
            term = ir.binary("mul", ir.cast(ir.load(products, at), wide), factor)
            total = ir.binary("add", ir.cast(ir.load(sums, at), wide), term)
            ir.store(sums, at, ir.cast(total, element))
            op = ir.block.parent_op()
        assert isinstance(op, ops.ApplyOp)
        self._additions.add(op)
        return op

    def finish(self) -> None:
        for hidden in self._hidden.values():
            hidden.redirect(self.ir.function, self._additions)


def zeros_like(fragment: SSAValue, builder: Builder) -> SSAValue:
    """A new accumulator. It is never f16, whose range unscaled sums may exceed."""
    declaration, rank = fragment_of(fragment), spanned(fragment).rank
    element = computed_in(element_type(fragment))
    zeros = builder.insert(ops.FragmentOp(element, declaration.dims[-rank:])).result
    zeros.name_hint = declaration.result.name_hint
    clear(zeros, builder)
    return zeros
