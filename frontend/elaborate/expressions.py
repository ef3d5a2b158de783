"""Expressions: which kind of operation each piece of syntax stands for."""

from __future__ import annotations

import math
from dataclasses import dataclass

from xdsl.ir import Attribute, SSAValue

from choreo_dialect import ops
from choreo_dialect.diagnostics import Note
from choreo_dialect.types import (
    BOOL,
    F32,
    INDEX,
    INT,
    SCALARS,
    element_type,
    is_float,
    scalar,
    size_in_bytes,
)

from .. import syntax
from .calls import Calls
from .context import Part
from .literals import parse_literal
from .saturation import saturated
from .scalars import ARITHMETIC, BITWISE, Scalars, promoted
from .shapes import Shapes, rank
from .symbols import Symbol
from .values import (
    Bounded,
    Fragment,
    Future,
    Scalar,
    Tuple,
    Value,
    Variable,
    View,
    WithVariable,
    describe,
    named_type,
)
from .views import Views, is_element


@dataclass(eq=False, repr=False)
class Expressions(Part):
    scalars: Scalars
    shapes: Shapes
    views: Views
    calls: Calls

    def value(self, node: syntax.Expr) -> Value:
        match node:
            case syntax.Name():
                return self._name(node)
            case syntax.Number():
                return self._number(node)
            case syntax.Constant(number=(value, type)):
                return Scalar(self.ir.constant(value, SCALARS[type].type))
            case syntax.Use():
                return self.context.expanded(node)
            case syntax.Binary():
                return self._binary(node)
            case syntax.Member() if is_element(node):
                self.context.reads += 1
                return Scalar(self.ir.load(*self.views.place(node)))
            case syntax.Member():
                return self.views.member(node)
            case syntax.Paren(inner=syntax.Number()) if self.shapes.derived_from:
                return self.shapes.component(*self.shapes.derived_from, node.inner)
            case syntax.Paren():
                return self.value(node.inner)
            case syntax.Unary():
                return self._unary(node)
            case syntax.Brackets() | syntax.Braces():
                base = node.base and self.value(node.base)
                if isinstance(base, View | Fragment) and isinstance(node, syntax.Brackets):
                    return self.views.pick(base, node)
                return self.shapes.literal(node, base)
            case syntax.Apply(base=syntax.Name() as name) if self.calls.is_builtin(name.text):
                return self.calls.builtin(name, node)
            case syntax.Apply():
                return self.shapes.apply(self.value(node.base), node)
            case syntax.Count():
                return self._count(node)
            case syntax.Conditional():
                condition = self.scalars.condition(node.condition)
                branches = (
                    lambda: self.scalars.scalar(node.then),
                    lambda: self.scalars.scalar(node.otherwise),
                )
                return Scalar(self.scalars.lazily(node, condition, *branches))
            case syntax.Increment():
                self.require_assignable(node.target)
                return self._increment(node)
            case syntax.Chained():
                self.require_assignable(node.target)
                return Scalar(self.assign(node.target, self.value(node.value), node.value))
            case syntax.Call():
                return Scalar(self.calls.call(node, for_value=True).results[0])
            case syntax.Convert(target=syntax.String() as target):
                return Scalar(self.calls.host_cast(self.scalars.scalar(node.operand), target))
            case syntax.Convert(target=syntax.TypeName() as target, saturates=True):
                return self._saturate(node, self.scalar_type(target))
            case syntax.Convert(target=syntax.TypeName() as target):
                return Scalar(
                    self.ir.cast(self.scalars.scalar(node.operand), self.scalar_type(target))
                )
            case syntax.Word(text="true" | "false"):
                return Scalar(self.ir.constant(node.text == "true", BOOL))
            case syntax.Word(text="inf"):
                return Scalar(self.ir.constant(math.inf, F32))
            case syntax.Word(text="_"):
                self.errors.reject(
                    node, "misplaced", "`_` only stands for a whole dimension of a view"
                )
            case syntax.TypeName():
                self.errors.reject(
                    node, "type-mismatch", f"expected a value, but `{node.text}` is a type"
                )
            case _:
                what = "a string" if isinstance(node, syntax.String) else "`nullptr`"
                self.errors.reject(
                    node, "type-mismatch", f"{what} can only be printed or passed to `call`"
                )

    def scalar_type(self, node: syntax.TypeName) -> Attribute:
        if node.text == "stream":
            self.errors.reject(node, "type-mismatch", "only a parameter can be a `stream`")
        type = named_type(node.text)
        if type is None:
            self.errors.reject(
                node, "type-mismatch", f"expected a scalar or element type, not `{node.text}`"
            )
        return type

    def _saturate(self, node: syntax.Convert, type: Attribute) -> Scalar:
        number = self.scalars.scalar(node.operand)
        if not scalar(number.type):
            message = "only C++ knows the type of this value; state it with `__to<..>` first"
            self.errors.reject(node.operand, "type-mismatch", message)
        return Scalar(saturated(self.context.locate(node), number, type))

    def _name(self, node: syntax.Name) -> Value:
        value = self.names.lookup(node)
        if isinstance(value, Variable):
            self.context.reads += 1
            return Scalar(self.context.locate(node).load(value.buffer))
        return self.shapes.current(value) if isinstance(value, WithVariable) else value

    def _number(self, node: syntax.Number) -> Scalar:
        try:
            value, type = parse_literal(node.text)
        except ValueError as error:
            self.errors.reject(node, "syntax", str(error))
        return Scalar(self.ir.constant(value, type.type))

    def _count(self, node: syntax.Count) -> Scalar:
        if isinstance(node.operand, syntax.TypeName):
            return Scalar(self.ir.constant(size_in_bytes(self.scalar_type(node.operand)), INT))
        value = self.value(node.operand)
        if isinstance(value, View | Future | Fragment):
            value = self.views.span_of(value, node.operand)
        if not isinstance(value, Tuple):
            self.errors.expected("a shape or a buffer", value, node.operand)
        return Scalar(self.context.locate(node).value(ops.CountOp, (value.ssa,), INDEX))

    def _unary(self, node: syntax.Unary) -> Value:
        if node.operator == "&":
            self.errors.reject(node, "misplaced", "`&` only makes an argument of `call`")
        value = self.value(node.operand)
        self.context.locate(node)
        if node.operator == "#":
            return self.shapes.bounds(value, node.operand)
        if node.operator == "-" and rank(value) > 1:
            zero = Scalar(self.ir.index(0))
            return self.shapes.componentwise(node, "sub", (zero, node), (value, node.operand))
        return Scalar(self.scalars.operate_on(node, self.scalars.as_scalar(value, node.operand)))

    def _increment(self, node: syntax.Increment) -> Scalar:
        view, indices = self.views.place(node.target)
        self.context.reads += 1
        old = self.ir.load(view, indices)
        new = self.scalars.operate(node, node.operator[0], old, self.ir.constant(1, INT))
        new = self.ir.cast(new, old.type)
        self.ir.store(view, indices, new)
        return Scalar(new if node.prefix else old)

    def assign(
        self, target: syntax.Expr, value: Value, source: syntax.Expr, operator: str = ""
    ) -> SSAValue:
        """`target = value`, or with an operator `target += value`. Gives what is stored."""
        view, indices = self.views.place(target)
        number = self.scalars.as_scalar(value, source)
        if operator:
            number = self.scalars.operate(target, operator, self.ir.load(view, indices), number)
        stored = self.ir.cast(number, element_type(view))
        self.ir.store(view, indices, stored)
        self.context.reads += 1
        return stored

    def require_assignable(self, name: syntax.Expr) -> None:
        earlier = self.names.find(name.text) if isinstance(name, syntax.Name) else None
        if earlier and isinstance(earlier.value, Scalar | Bounded | WithVariable):
            assert isinstance(name, syntax.Name)
            self.errors.reject(name, "redefinition", *why_fixed(name, earlier))

    def _binary(self, node: syntax.Binary) -> Value:
        self._check_precedence(node)
        operator = node.operator
        if operator in ("&&", "||"):
            return Scalar(self.scalars.logical(node))
        reads = self.context.reads
        left, right = self.value(node.left), self.value(node.right)
        self.context.locate(node)
        if operator.startswith("#"):
            return self.shapes.compose(node, left, right)
        if operator in ARITHMETIC:
            if reads == self.context.reads and (bounded := self.shapes.shifted(node, left, right)):
                return bounded
            sides = (left, node.left), (right, node.right)
            numbers = all(rank(v) == 1 for v, _ in sides) and any(_is_real(v) for v, _ in sides)
            if not numbers and any(isinstance(v, Tuple) or rank(v) > 1 for v, _ in sides):
                return self.shapes.componentwise(node, ARITHMETIC[operator], *sides)
        if operator in ("==", "!=") and max(rank(left), rank(right)) > 1:
            lists = (
                self.shapes.components(left, node.left),
                self.shapes.components(right, node.right),
            )
            equal = self.scalars.all_of(
                [self.ir.compare("eq", *p) for p in self.shapes.paired(node, *lists)]
            )
            return Scalar(equal if operator == "==" else self.ir.negate(equal))
        numbers = self.scalars.as_scalar(left, node.left), self.scalars.as_scalar(right, node.right)
        return Scalar(self.scalars.operate(node, operator, *numbers))

    def _check_precedence(self, node: syntax.Binary) -> None:
        for side in (node.left, node.right):
            if isinstance(side, syntax.Binary) and side.operator != node.operator:
                inner, outer = side.operator, node.operator
                if inner in BITWISE or outer in BITWISE:
                    message = f"`{inner}` is applied before `{outer}` here, as in C++"
                    advice = "Choreo compilers disagree on this, so add parentheses"
                    self.errors.warn(node, "precedence", f"{message}; {advice}")


def _is_real(value: Value) -> bool:
    """Whether arithmetic with `value` gives something that no tuple can hold."""
    return isinstance(value, Scalar) and promoted(value.ssa.type) != INT


def why_fixed(name: syntax.Name, earlier: Symbol) -> tuple[str, Note]:
    if not isinstance(earlier.value, Scalar):
        message = f"`{name.text}` is {describe(earlier.value)}, and cannot be assigned"
        return message, Note(earlier.at, "it was declared here")
    example = "f32" if is_float(earlier.value.ssa.type) else "mutable int"
    advice = f"to assign it, declare it as in `{example} {name.text} = ..`"
    return f"`{name.text}` is fixed, and cannot be assigned", Note(earlier.at, advice)
