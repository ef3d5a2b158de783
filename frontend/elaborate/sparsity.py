"""The operands of a product whose A is 2:4 sparse."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Attribute, SSAValue

from choreo_dialect.ops.products import METADATA_TYPES, SPARSE_TYPES, metadata_width
from choreo_dialect.types import spanned

from .. import syntax
from .accumulators import Accumulator
from .context import Part
from .fragments import Fragments
from .spelling import spell
from .values import Fragment, type_name
from .views import Views


@dataclass(eq=False, repr=False)
class Sparsity(Part):
    views: Views
    fragments: Fragments

    def check_operands(self, node: syntax.Mma, element: Attribute, kept: int, depth: int) -> None:
        if not node.operation.startswith("row"):
            message = f"a sparse product is `row.row` or `row.col`, not `{node.operation}`"
            self.errors.reject(node, "mma-shape", message)
        if element not in SPARSE_TYPES:
            message = f"a sparse product takes f16, bf16 or 8-bit floats, not {type_name(element)}"
            self.errors.reject(node, "type-mismatch", message)
        if 2 * kept != depth:
            a, b = map(spell, node.operands[1:3])
            message = f"K is {depth} in {b}, so {a} keeps half as many columns, not {kept}"
            self.errors.reject(node, "shape-mismatch", message)

    def metadata(self, node: syntax.Expr, rows: int, depth: int) -> SSAValue:
        value = self.context.value(node)
        view = self.fragments.operand(value, node)
        element, (height, width), _ = spanned(view)
        if element not in METADATA_TYPES:
            message = f"metadata is u8 or u32, but {spell(node)} holds {type_name(element)}"
            self.errors.reject(node, "type-mismatch", message)
        needed = metadata_width(depth, element)
        is_whole = isinstance(value, Fragment) and not value.is_part
        if isinstance(value, Fragment) and is_whole:
            self._load_at_least(value.facts, (rows, needed))
        if (is_whole and int(width or 0) < needed) or (isinstance(height, int) and height != rows):
            message = f"this product needs metadata of [{rows}, {needed}]"
            message += f", but {spell(node)} is {self.views.shape_of(view)}"
            self.errors.reject(node, "shape-mismatch", message)
        return self.fragments.fit_metadata(node, view, rows, needed)

    def _load_at_least(self, facts: Accumulator, shape: tuple[int, int]) -> None:
        """The load stands above its product, so it learns this for the next attempt."""
        known = facts.as_metadata or (0, 0)
        grown = facts.as_metadata = max(known[0], shape[0]), max(known[1], shape[1])
        self.context.inference.assume(lambda: known == grown)
