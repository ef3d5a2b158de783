"""Declarations and assignments."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, SSAValue

from choreo_dialect import ops
from choreo_dialect.ops.base import flag
from choreo_dialect.types import Spanned, SpannedType

from .. import syntax
from .context import Part, named
from .errors import Rejected
from .expressions import Expressions, why_fixed
from .scalars import Scalars
from .shapes import Shapes, rank, static_dims
from .spelling import names_in, unparenthesized
from .symbols import Symbol
from .values import (
    POISON,
    Binding,
    Bounded,
    Future,
    Poison,
    Scalar,
    Tuple,
    Value,
    Variable,
    View,
    WithVariable,
)


@dataclass(eq=False, repr=False)
class Declarations(Part):
    scalars: Scalars
    shapes: Shapes
    expressions: Expressions

    def allocate(
        self, element: Attribute, sizes: Sequence[SSAValue], storage: str, *, owned: bool = False
    ) -> SSAValue:
        type = SpannedType(Spanned(element, static_dims(self.meaning.polys(sizes)), storage))
        return self.ir.add(ops.AllocOp, sizes, type, owned=flag(owned)).result

    def variable(self, name: syntax.Name, value: SSAValue) -> Variable:
        return Variable(named(self.context.locate(name).variable(value), name))

    def element_type(self, node: syntax.TypeName) -> Attribute:
        if node.text == "int":
            message = "`int` is not an element type; a buffer needs one such as `s32`"
            self.errors.reject(node, "type-mismatch", message)
        return self.expressions.scalar_type(node)

    def declaration(self, node: syntax.Declare) -> None:
        failed = False
        for declarator in node.declarators:
            try:
                is_buffer = node.type and (node.type.dims is not None or node.type.rank)
                make = self._buffer if is_buffer else self._scalar
                self.names.declare(declarator.name, make(node, declarator))
            except Rejected:
                self.names.declare(declarator.name, POISON)
                failed = True
        if failed:
            raise Rejected

    def _buffer(self, node: syntax.Declare, declarator: syntax.Declarator) -> Binding:
        assert node.type is not None
        element = self.element_type(node.type.name)
        if node.type.dims is None:
            self.errors.reject(
                node.type, "type-mismatch", "a buffer needs its extents, as in `f32 [6, 8]`"
            )
        sizes, counts = self.shapes.spliced(node.type.dims), self.shapes.spliced(declarator.array)
        self.shapes.require_rank(node.type, len(sizes))
        self.shapes.require_rank(declarator, len(counts) or 1)
        fill = declarator.value and self.ir.cast(self.scalars.scalar(declarator.value), element)
        self.context.locate(declarator)
        buffer = self.allocate(element, counts + sizes, node.type.storage or "global")
        if fill:
            self.ir.add(ops.FillOp, (buffer, fill))
        return View(named(buffer, declarator.name), len(counts))

    def _scalar(self, node: syntax.Declare, declarator: syntax.Declarator) -> Binding:
        name, initial = declarator.name, declarator.value
        if declarator.array:
            message = f"a buffer's shape goes before its name, as in `f32 [4] {name.text}`"
            self.errors.reject(declarator, "type-mismatch", message)
        if node.type is None or node.type.name.text == "auto":
            if initial is None:
                self.errors.reject(
                    name, "type-mismatch", f"`{name.text}` needs a type or an initial value"
                )
            return (
                self.variable(name, self.scalars.scalar(initial))
                if node.mutable
                else self._inferred(name, initial)
            )
        type = self.expressions.scalar_type(node.type.name)
        try:
            value = (
                self.ir.cast(self.scalars.scalar(initial), type)
                if initial
                else self.ir.constant(0, type)
            )
        except Rejected:
            self.context.mark_invalid(names_in(declarator))
            value = self.context.unknown(type)
        if node.type.storage == "shared":
            buffer = named(self.context.locate(name).alloc(type, (), "shared"), name)
            self.ir.add(ops.FillOp, (buffer, value))
            return Variable(buffer)
        if initial and not node.mutable and node.type.name.text in ("int", "bool"):
            return Scalar(named(value, name))
        return self.variable(name, value)

    def _inferred(self, name: syntax.Name, node: syntax.Expr) -> Binding:
        """What `name = node` declares."""
        reads = self.context.reads
        value = self.context.value(node)
        match value:
            case Scalar(ssa) if self.context.reads != reads:
                return self.variable(name, ssa)
            case Scalar(ssa) | Tuple(ssa) | View(ssa) | Future(ssa) | Bounded((ssa,)):
                named(ssa, name)
            case _:
                pass
        return value

    def definition(self, node: syntax.DefineShape | syntax.DefineTuple) -> None:
        is_shape = isinstance(node, syntax.DefineShape)
        try:
            value = self.context.value(node.value)
            if not (isinstance(value, Tuple) and value.is_shape == is_shape):
                value = self.shapes.make_tuple(self.shapes.components(value, node.value), is_shape)
            if node.rank and (stated := self.scalars.constant(node.rank, "a rank")) != rank(value):
                message = (
                    f"`{node.name.text}` is declared with rank {stated}, but has {rank(value)}"
                )
                self.errors.reject(node.rank, "rank-mismatch", message)
        except Rejected:
            self.names.declare(node.name, POISON)
            raise
        named(value.ssa, node.name)
        earlier = self.names.find(node.name.text)
        self.names.declare(
            node.name, value, again=bool(earlier and _are_tuples(earlier.value, value))
        )

    def assignment(self, node: syntax.Assign) -> None:
        target = unparenthesized(node.target)
        if isinstance(target, syntax.Name):
            earlier = self.names.find(target.text)
            if earlier and isinstance(earlier.value, Poison):
                self.context.value(node.value)
                raise Rejected
            if not (earlier and isinstance(earlier.value, Variable)):
                if node.operator == "=":
                    return self._redeclare(target, earlier, node.value)
                self.expressions.require_assignable(target)
        if isinstance(target, syntax.Name) and node.operator == "=":
            self.names.overwritten.add(target)
        self.expressions.assign(
            target, self.context.value(node.value), node.value, node.operator[:-1]
        )

    def _redeclare(self, name: syntax.Name, earlier: Symbol | None, node: syntax.Expr) -> None:
        try:
            value = self._inferred(name, node)
        except Rejected:
            if earlier is None:
                self.names.declare(name, POISON)
            raise
        if earlier and not isinstance(value, Poison) and not _are_tuples(earlier.value, value):
            # Parameters, in the first scope, count as declared in the body.
            nearest = (
                self.names.scopes[-1]
                if len(self.names.scopes) > 2
                else self.names.scopes[0] | self.names.scopes[-1]
            )
            if name.text in nearest:
                self.errors.reject(name, "redefinition", *why_fixed(name, earlier))
            if isinstance(earlier.value, Scalar | Bounded | WithVariable):
                self.names.shadowing[name] = earlier
        self.names.declare(name, value, again=True)
        if isinstance(value, Poison):
            raise Rejected


def _are_tuples(*values: Binding | Value) -> bool:
    return all(
        (isinstance(v, Tuple) and not v.is_shape) or (isinstance(v, Bounded) and rank(v) > 1)
        for v in values
    )
