"""The operands of a product whose A is 2:4 sparse."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Attribute, SSAValue

from choreo_dialect.ops.products import METADATA_TYPES, SPARSE_TYPES, metadata_width
from choreo_dialect.types import spanned

from .. import syntax
from .context import Part
from .fragments import Fragments
from .spelling import spell
from .values import Fragment, type_name
from .views import Views


@dataclass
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
        """As many columns as the bits need, whatever the view's own width."""
        value = self.context.value(node)
        view = self.fragments.operand(value, node)
        element, (height, width), _ = spanned(view)
        if element not in METADATA_TYPES:
            message = f"metadata is u8 or u32, but {spell(node)} holds {type_name(element)}"
            self.errors.reject(node, "type-mismatch", message)
        needed = metadata_width(depth, element)
        if isinstance(value, Fragment) and not value.is_part:
            known = value.facts.metadata_width
            value.facts.metadata_width = max(known, needed)  # the next attempt loads more
            self.context.inference.assume(lambda: known >= needed)
        is_short = isinstance(value, Fragment) and not value.is_part and int(width or 0) < needed
        if is_short or (isinstance(height, int) and height != rows):
            message = f"this product needs metadata of [{rows}, {needed}]"
            message += f", but {spell(node)} is {self.views.shape_of(view)}"
            self.errors.reject(node, "shape-mismatch", message)
        if not isinstance(height, int):
            given = self.views.extent(view, 0)
            text = ["the metadata has ", given, f" rows, but the product has {rows}"]
            same = self.ir.compare("eq", given, self.ir.index(rows))
            self.context.locate(node).check(same, "shape-mismatch", text)
        if (height, width) == (rows, needed):
            return view
        return self.views.corner(view, [self.ir.index(rows), self.ir.index(needed)])
