"""Shapes, tuples and bounded integers."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, SSAValue
from xdsl.rewriter import Rewriter

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.attributes import word
from choreo_dialect.ops.shapes import rank_of
from choreo_dialect.types import INDEX, INT, BoundedType, Dim, ItupleType, MdspanType, scalar

from .. import syntax
from ..source import HIGHEST_RANK
from .context import Part
from .scalars import ARITHMETIC, Scalars, promoted
from .spelling import count, spell
from .values import Bounded, Scalar, Tuple, Value, WithVariable


def static_dims(polys: Sequence[Poly]) -> tuple[Dim, ...]:
    return tuple(poly.constant for poly in polys)


def is_whole(node: syntax.Expr) -> bool:
    return isinstance(node, syntax.Word) and node.text == "_"


@dataclass(eq=False, repr=False)
class Shapes(Part):
    scalars: Scalars
    derived_from: tuple[Tuple | Bounded, syntax.Expr] | None = None
    """Inside `s [..]`, the `s` whose components `(0)`, `(1)` and so on name."""

    def typed(
        self,
        kind: type[ops.ChoreoOp],
        operands: Sequence[SSAValue],
        type_of: Callable[[tuple[Poly, ...]], Attribute],
        /,
        **properties: Attribute | None,
    ) -> SSAValue:
        """The result of a new op, with a type that states its constant components."""
        result = self.ir.add(kind, operands, INDEX, bodies=(), **properties).results[0]
        return Rewriter.replace_value_with_new_type(
            result, type_of(self.meaning.components(result))
        )

    def make_tuple(self, components: Sequence[SSAValue], is_shape: bool) -> Tuple:
        dims = static_dims(self.meaning.polys(components))
        kind, type = (ops.MdspanOp, MdspanType) if is_shape else (ops.ItupleOp, ItupleType)
        return Tuple(self.ir.value(kind, components, type(dims)), is_shape)

    def make_bounded(self, value: SSAValue, bound: SSAValue) -> SSAValue:
        type = BoundedType(self.meaning.poly(bound).constant)
        return self.ir.value(ops.BoundedOp, (value, bound), type)

    def bound_of(self, bounded: SSAValue) -> SSAValue:
        return self.ir.value(ops.BoundOp, (bounded,), INDEX)

    def current(self, variable: WithVariable) -> Bounded:
        """The value that a `with` variable has here."""
        values: list[SSAValue] = []
        for component in variable.components:
            runner, value = component.twins.running or (component, component.declared)
            if runner is not component:
                value = self.make_bounded(
                    self.scalars.value_of(value), self.bound_of(component.declared)
                )
            values.append(value)
        return Bounded(tuple(values))

    def components(self, value: Value, node: syntax.Expr) -> list[SSAValue]:
        """An integer, or each component of a shape or tuple, as indices."""
        match value:
            case Tuple(ssa):
                return [self.ir.component(ssa, axis) for axis in range(rank_of(ssa))]
            case Bounded():
                return [self.scalars.value_of(component) for component in value.components]
            case Scalar():
                return [self.scalars.as_index(value, node)]
            case _:
                self.errors.expected("an integer, a shape or a tuple", value, node)

    def spliced(self, nodes: Sequence[syntax.Expr]) -> list[SSAValue]:
        values = [self.context.value(node) for node in nodes]
        return [c for v, node in zip(values, nodes, strict=True) for c in self.components(v, node)]

    def require_rank(self, node: syntax.Node, rank: int) -> None:
        if rank > HIGHEST_RANK:
            self.errors.reject(
                node, "limit", f"this has rank {rank}, and the limit is {HIGHEST_RANK}"
            )
        if rank < 1:
            self.errors.reject(
                node, "rank-mismatch", "a shape or tuple needs at least one component"
            )

    def literal(self, node: syntax.Brackets | syntax.Braces, base: Value | None) -> Value:
        if base is not None and not isinstance(base, Tuple | Bounded):
            self.errors.expected("a shape or a tuple", base, node.base or node)
        outer = self.derived_from
        self.derived_from = (base, node.base or node) if base else outer
        try:
            values = [self.context.value(item) for item in node.items]
        finally:
            self.derived_from = outer
        self.context.locate(node)
        is_shape = isinstance(node, syntax.Brackets)
        bounded = [c for value in values if isinstance(value, Bounded) for c in value.components]
        if not is_shape and len(bounded) > 1 and all(isinstance(v, Bounded) for v in values):
            self.require_rank(node, len(bounded))
            return Bounded(tuple(bounded))
        items = zip(values, node.items, strict=True)
        components = [c for value, item in items for c in self.components(value, item)]
        self.require_rank(node, len(components))
        return self.make_tuple(components, is_shape)

    def component(self, value: Tuple | Bounded, base: syntax.Expr, node: syntax.Expr) -> Value:
        rank = rank_of(value.ssa) if isinstance(value, Tuple) else len(value.components)
        axis = self.scalars.constant(node, "the number of a component", "rank-mismatch")
        if not 0 <= axis < rank:
            message = f"{spell(base)} has {count(rank, 'component')}, so none is number {axis}"
            self.errors.reject(node, "rank-mismatch", message)
        if isinstance(value, Bounded):
            return Bounded((value.components[axis],))
        return Scalar(self.ir.cast(self.ir.component(value.ssa, axis), INT, exact=True))

    def apply(self, value: Value, node: syntax.Apply) -> Value:
        """`s(0)`, `idx(1)` and `a(-1)`."""
        if not isinstance(value, Tuple | Bounded):
            self.errors.expected("a shape, a tuple or a bounded integer", value, node.base)
        if len(node.arguments) != 1:
            self.errors.reject(
                node, "rank-mismatch", f"{spell(node.base)} takes one number in parentheses"
            )
        (argument,) = node.arguments
        if isinstance(value, Tuple) or len(value.components) > 1:
            return self.component(value, node.base, argument)
        bound = self.bound_of(self.as_bounded(value, node.base)[0])
        ir, position = self.ir, self.scalars.index(argument)
        from_end = ir.binary("add", bound, position)
        if not (isinstance(argument, syntax.Unary) and argument.operator == "-"):
            from_end = ir.choose(ir.compare("lt", position, ir.index(0)), from_end, position)
        return Bounded((self.make_bounded(from_end, bound),))

    def as_bounded(self, value: Value, node: syntax.Expr) -> tuple[SSAValue, ...]:
        if not isinstance(value, Bounded):
            code = "not-bounded" if isinstance(value, Scalar | Tuple) else "type-mismatch"
            self.errors.expected("a bounded integer, such as a loop's variable", value, node, code)
        return value.components

    def bounds(self, value: Value, node: syntax.Expr) -> Value:
        """`#a`."""
        bounds = [self.bound_of(component) for component in self.as_bounded(value, node)]
        if len(bounds) > 1:
            return self.make_tuple(bounds, is_shape=False)
        return Scalar(self.ir.cast(bounds[0], INT, exact=True))

    def paired(
        self, node: syntax.Node, left: Sequence[SSAValue], right: Sequence[SSAValue]
    ) -> list[tuple[SSAValue, SSAValue]]:
        """Components side by side; a single one goes with each of the other side's."""
        if len(left) != len(right) and 1 not in (len(left), len(right)):
            self._reject_ranks(node, len(left), len(right))
        rank = max(len(left), len(right))
        return [(left[axis % len(left)], right[axis % len(right)]) for axis in range(rank)]

    def _reject_ranks(self, node: syntax.Node, left: int, right: int) -> None:
        message = f"the left side has {count(left, 'component')} and the right side {right}"
        self.errors.reject(node, "rank-mismatch", message)

    def compose(self, node: syntax.Binary, left: Value, right: Value) -> Bounded:
        """`a # b`, `a #+ k` and `a #- k`."""
        outer = self.as_bounded(left, node.left)
        if node.operator == "#":
            pairs = self.paired(node, outer, self.as_bounded(right, node.right))
            composed = (
                self.typed(ops.ComposeOp, pair, lambda c: BoundedType(c[1].constant))
                for pair in pairs
            )
            return Bounded(tuple(composed))
        kind = ARITHMETIC[node.operator[1]]
        widened = (
            self.make_bounded(self.scalars.value_of(a), self.ir.binary(kind, self.bound_of(a), k))
            for a, k in self.paired(node, outer, self.components(right, node.right))
        )
        return Bounded(tuple(widened))

    def shifted(self, node: syntax.Binary, left: Value, right: Value) -> Bounded | None:
        """Arithmetic between a bounded value and a fixed integer, which keeps the bound."""
        flipped = not isinstance(left, Bounded) and node.operator in "+-*"
        bounded, other = (right, left) if flipped else (left, right)
        if not isinstance(bounded, Bounded) or not isinstance(other, Scalar | Tuple):
            return None
        type = promoted(other.ssa.type) if isinstance(other, Scalar) else INT
        info = scalar(type)
        if info is None or info.is_float or info.is_unsigned:
            return None
        amounts = self.components(other, node.left if flipped else node.right)
        if len(amounts) > len(bounded.components):
            return None
        results: list[SSAValue] = []
        for component, amount in self.paired(node, bounded.components, amounts):
            operands = [self.scalars.value_of(component), amount][:: -1 if flipped else 1]
            value = self.ir.binary(ARITHMETIC[node.operator], *operands)
            results.append(self.make_bounded(value, self.bound_of(component)))
        return Bounded(tuple(results), INDEX if INDEX in (type, bounded.type) else INT)

    def componentwise(
        self, node: syntax.Node, kind: str, *sides: tuple[Value, syntax.Expr]
    ) -> Tuple:
        lists = [self.components(value, side) for value, side in sides]
        tuples = [value if isinstance(value, Tuple) else None for value, _ in sides]
        if all(tuples) and len(lists[0]) != len(lists[1]):
            shapes = [value for value in tuples if value and value.is_shape]
            if any(rank_of(shape.ssa) == 1 for shape in shapes):
                self._reject_ranks(node, *map(len, lists))
        columns = list(zip(*self.paired(node, *lists), strict=True))
        operands = [
            known.ssa if known and len(own) == len(column) else self.make_tuple(column, False).ssa
            for known, own, column in zip(tuples, lists, columns, strict=True)
        ]
        shapes = sum(bool(value and value.is_shape) for value in tuples)
        is_shape = shapes == 1 or (shapes == 2 and kind in ("add", "sub", "mul"))
        type = MdspanType if is_shape else ItupleType
        result = self.typed(ops.ZipOp, operands, lambda c: type(static_dims(c)), kind=word(kind))
        return Tuple(result, is_shape)


def rank(value: Value) -> int:
    """The number of components; 1 for a scalar."""
    if isinstance(value, Tuple):
        return rank_of(value.ssa)
    return len(value.components) if isinstance(value, Bounded) else 1
