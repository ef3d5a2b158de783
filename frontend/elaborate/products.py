"""Matrix products, and the types and shapes that they allow."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.ir import Attribute

from choreo_dialect import ops
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.products import sum_types
from choreo_dialect.types import size_in_bytes, spanned

from .. import syntax
from .accumulators import Accumulator, Weight
from .context import Part
from .fragments import Fragments, origin
from .groups import Groups
from .scalars import Scalars
from .scales import Scales, zeros_like
from .sparsity import Sparsity
from .spelling import spell
from .transfers import Transfers
from .values import Future, type_name

_WIDEST_WARPGROUP_PRODUCT = 256


@dataclass(eq=False, repr=False)
class Products(Part):
    scalars: Scalars
    transfers: Transfers
    groups: Groups
    fragments: Fragments
    scales: Scales
    sparsity: Sparsity

    def statement(self, node: syntax.Mma) -> None:
        match node.operation:
            case "fill":
                self.fragments.fill(node)
            case "load":
                self.fragments.load(node)
            case "store":
                self.fragments.store(node)
            case "commit" | "wait":
                self._hint(node)
            case "scale":
                self.scales.scale(node)
            case _ if node.result is None:
                self._product(node, None)
            case _:
                self._named_product(node, node.result)

    def _hint(self, node: syntax.Mma) -> None:
        for depth in (argument for modifier in node.modifiers for argument in modifier.arguments):
            if self.scalars.constant(depth, "the depth of `mma.wait`") < 0:
                self.errors.reject(depth, "invalid-value", "the depth of `mma.wait` is negative")

    def check_schedule(self, hint: syntax.Hint) -> None:
        match hint.arguments:
            case [syntax.Apply(base=syntax.Name(text="k_tiles"), arguments=[_, *_] as tiles)]:
                for tile in tiles:
                    if self.scalars.constant(tile, "the number of a tile") < 0:
                        self.errors.reject(tile, "invalid-value", "tiles are numbered from 0")
            case _:
                message = "a schedule is written `[[schedule(k_tiles(1, 0, ..))]]`"
                self.errors.reject(hint, "invalid-value", message)

    def _named_product(self, node: syntax.Mma, name: syntax.Expr) -> None:
        if not isinstance(name, syntax.Name):
            message = "the future of a product can only be given to a plain name"
            self.errors.reject(name, "syntax", message)

        def start(assigned: Future | None) -> Future | None:
            if assigned:
                message = f"`{name.text}` is a future for copies, and cannot hold a product"
                self.errors.reject(name, "type-mismatch", message)
            return self._product(node, name)

        self.transfers.assign_future(name, start)

    def _product(self, node: syntax.Mma, name: syntax.Name | None) -> Future | None:
        modifiers = [modifier.name for modifier in node.modifiers]
        groups, is_sparse = self.groups.running(node), "sp" in modifiers
        c, *sides = node.operands[:3]
        values = [self.context.value(side) for side in sides]
        accumulator = self.fragments.accumulator(c)
        self.fragments.require_rank(accumulator, c, 2, "`mma`")
        a, b = map(self.fragments.operand, values, sides)
        a_layout, b_layout = node.operation.split(".")
        m, a_k = self.fragments.constant_shape(a, sides[0])[:: 1 if a_layout == "row" else -1]
        n, k = self.fragments.constant_shape(b, sides[1])[:: 1 if b_layout == "row" else -1]
        facts, element = accumulator.facts, spanned(a).element
        if is_sparse:
            self.sparsity.check_operands(node, element, a_k, k)
        elif a_k != k:
            self._reject_depths(node, a_k, k)
        facts.shape.claim((m, n), Weight.PRODUCT, node)
        self._require_types(node, facts, element, spanned(b).element)
        metadata = self.sparsity.metadata(node.operands[3], m, k) if is_sparse else None
        if (m, n) != facts.shape.value:
            self.fragments.reject_shape(node, c, facts, f"this product is [{m}, {n}]")
        self.groups.check_when_known(
            facts,
            groups,
            lambda is_warpgroup: self._check_shape(node, is_warpgroup, (m, n, k), element),
        )
        self.context.locate(node)
        asynchronous, layouts = "async" in modifiers, (a_layout, b_layout)
        handle = self.transfers.new_future(name) if name or asynchronous else None
        if "scale" not in modifiers:
            self.ir.insert(
                ops.MmaOp(
                    accumulator.ssa,
                    a,
                    b,
                    layouts,
                    handle,
                    asynchronous=asynchronous,
                    metadata=metadata,
                )
            )
            return handle and Future(handle, None)
        if asynchronous and not name:
            message = "this product is `.async`, but has no future to wait for"
            self.errors.reject(node, "missing-wait", message)
        # The factors need the finished product, so an `.async` one leaves its future empty.
        factors = self.scales.factors(node, accumulator, *node.operands[-2:])
        sums, future = zeros_like(accumulator.ssa, self.ir), None if asynchronous else handle
        self.ir.insert(ops.MmaOp(sums, a, b, layouts, future, metadata=metadata))
        self.scales.add_scaled(accumulator.ssa, sums, *factors).scaling = UNIT
        return handle and Future(handle, None)

    def _reject_depths(self, node: syntax.Mma, a: int, b: int) -> None:
        a_layout, b_layout = node.operation.split(".")
        first = "[M, K]" if a_layout == "row" else "[K, M]"
        second = "[N, K]" if b_layout == "row" else "[K, N]"
        message = f"K is {a} in {spell(node.operands[1])} and {b} in {spell(node.operands[2])}"
        advice = f"`mma.{node.operation}` takes {first} and {second}"
        self.errors.reject(node, "shape-mismatch", f"{message}; {advice}")

    def _require_types(
        self, node: syntax.Mma, facts: Accumulator, a: Attribute, b: Attribute
    ) -> None:
        names = type_name(a), type_name(b)
        if not (sums := sum_types(a, b)):
            self.errors.reject(node, "type-mismatch", f"`mma` cannot multiply {' by '.join(names)}")
        facts.element.claim(sums[0], Weight.PRODUCT, node)
        if facts.element.value not in sums:
            held = type_name(facts.element.value)
            message = f"products of {names[0]} are summed in {' or '.join(map(type_name, sums))}"
            message += f", but {spell(node.operands[0])} holds {held}"
            notes = origin(facts.element.settled, "type")
            self.errors.reject(node, "type-mismatch", message, *notes)

    def _check_shape(
        self, node: syntax.Mma, is_warpgroup: bool, shape: tuple[int, int, int], type: Attribute
    ) -> None:
        width = size_in_bytes(type)
        multiples = (64, 8, 32 // width) if is_warpgroup else (8, 8, 16 if width == 1 else 4)
        if any(modifier.name == "sp" for modifier in node.modifiers):
            multiples = *multiples[:2], 64 // width if is_warpgroup or width == 1 else 16
        faults = [
            f"{letter} must be a multiple of {multiple}"
            for letter, extent, multiple in zip("MNK", shape, multiples, strict=True)
            if extent % multiple
        ]
        if is_warpgroup and shape[1] > _WIDEST_WARPGROUP_PRODUCT:
            faults.append(f"N must be at most {_WIDEST_WARPGROUP_PRODUCT}")
        if faults:
            m, n, k = shape
            level = "group-4" if is_warpgroup else "group"
            message = f"this product of {type_name(type)} has M = {m}, N = {n} and K = {k}"
            self.errors.error(
                node, "mma-shape", f"{message}; under `{level}`, {' and '.join(faults)}"
            )
