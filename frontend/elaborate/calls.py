"""Calls to C++, and the builtins."""

from __future__ import annotations

from dataclasses import dataclass

from xdsl.dialects.builtin import ArrayAttr, StringAttr
from xdsl.ir import Attribute, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Integers, Number, Text, Word, word
from choreo_dialect.ops.base import flag
from choreo_dialect.ops.memory import ATOMIC_KINDS
from choreo_dialect.ops.scalars import MATH_ARITY
from choreo_dialect.types import (
    BOOL,
    F32,
    SCALARS,
    PointerType,
    element_type,
    is_integer,
    is_spanned,
    scalar,
)

from .. import syntax
from ..callees import Callee, CallSite, resolve
from ..habits import choreo_word, maths_builtins
from .context import Part
from .errors import Rejected, suggestion
from .scalars import Scalars
from .shapes import Shapes, rank
from .spelling import count, spell, unparenthesized
from .values import Bounded, Scalar, Stream, Tuple, Value, Variable, View, named_type
from .views import Views, is_element

MATHS = maths_builtins()
PAIRWISE = {"cdiv": "cdiv", **{f"__{k}": k for k in ("min", "max", "alignup", "aligndown")}}
ATOMICS = {f"__atomic_{kind}": kind for kind in ATOMIC_KINDS}
_UNRESERVED = ("min", "max")
_REGISTER_HINTS = {
    f"{space}::cuda::setreg_{change}" for space in ("croq", "choreo") for change in ("inc", "dec")
}


def _pointee(argument: SSAValue) -> str | None:
    is_pointer = is_spanned(argument.type) or isinstance(argument.type, PointerType)
    info = scalar(element_type(argument)) if is_pointer else None
    return info.name if info else None


@dataclass(eq=False, repr=False)
class Calls(Part):
    scalars: Scalars
    shapes: Shapes
    views: Views
    caller: syntax.Function

    def is_builtin(self, name: str) -> bool:
        if name in _UNRESERVED:
            return not self.names.find(name)
        return name.startswith("__") or name in ("cdiv", "select")

    def call_statement(self, node: syntax.Call) -> None:
        if node.callee.removeprefix("::") not in _REGISTER_HINTS:
            self.call(node, for_value=False)
            return
        for argument in node.arguments:  # the compiler chooses register counts itself
            self.scalars.index(argument)

    def call(self, node: syntax.Call, *, for_value: bool) -> ops.CallOp:
        *qualifiers, name = node.callee.removeprefix("::").split("::")
        declared = self.context.file.host_functions.get(name)
        scopes = self.context.choreo_functions.get(name)
        is_choreo = scopes is not None and scopes.issuperset(qualifiers)
        if is_choreo and not declared and not node.template_arguments:
            message = f"`{name}` is a Choreo function, and `call` only reaches C++"
            advice = f"mark it `__co_inline__`, and write `{name}(..)`"
            self.errors.reject(node, "co-call", f"{message}; {advice}")
        if name in self.context.file.helpers and not declared:
            self.errors.reject(node, "co-call", f"`{name}` is a helper; use it without `call`")
        template = [self._template_argument(argument) for argument in node.template_arguments]
        lent = tuple(
            position
            for position, argument in enumerate(node.arguments)
            if declared and position in declared.by_reference and self._is_place(argument)
        )
        arguments = [
            self.views.address(argument) if position in lent else self._argument(argument)
            for position, argument in enumerate(node.arguments)
        ]
        elements = [_pointee(argument) for argument in arguments]
        callee = resolve(CallSite(node.callee, self.caller, elements), self.context.file)
        constant = tuple(p for p in range(len(arguments)) if p in callee.read_only)
        throws = "never" if not callee.may_throw else "seen" if callee.is_seen_to_throw else None
        sees = self.context.file.thread_uses.get(name)
        self.context.reads += 1
        return self.context.locate(node).add(
            ops.CallOp,
            arguments,
            self._result_type(callee) if for_value else None,
            callee=StringAttr(node.callee),
            template=ArrayAttr(template) if template else None,
            read_only=Integers(constant) if constant else None,
            by_reference=Integers(lent) if lent else None,
            host_only=flag(callee.host_only),
            throws=word(throws) if throws else None,
            sees=word(sees) if sees else None,
        )

    def _result_type(self, callee: Callee) -> Attribute:
        if callee.result and self.context.typed_calls:
            return SCALARS[callee.result].type
        return self.context.foreign_type()

    def _is_place(self, node: syntax.Expr) -> bool:
        node = unparenthesized(node)
        found = self.names.find(node.text) if isinstance(node, syntax.Name) else None
        return isinstance(found.value, Variable) if found else is_element(node)

    def _template_argument(self, node: syntax.Expr) -> Attribute:
        if isinstance(node, syntax.TypeName):
            return named_type(node.text) or Word(node.text)
        if isinstance(node, syntax.String):  # what only C++ can read, such as `unsigned int`
            return Text(node.value)
        if isinstance(node, syntax.Name) and not self.names.find(node.text):
            return Text(node.text.encode(errors="replace"))
        number = self.scalars.scalar(node)
        if not is_integer(number.type) or (value := self.meaning.poly(number).constant) is None:
            message = (
                f"a template argument must be a type or an integer constant, not {spell(node)}"
            )
            self.errors.reject(node, "type-mismatch", message)
        return word("true" if value else "false") if number.type == BOOL else Number.of(value)

    def _argument(self, node: syntax.Expr) -> SSAValue:
        match node := unparenthesized(node):
            case syntax.Unary(operator="&"):
                return self.views.address(node.operand)
            case syntax.Word(text="nullptr"):
                return self.ir.value(ops.HostLiteralOp, (), self.context.foreign_type())
            case syntax.String():
                string = Text(node.value)
                return self.ir.value(
                    ops.HostLiteralOp, (), self.context.foreign_type(), string=string
                )
            case syntax.Convert(target=syntax.String() as target):
                return self.host_cast(self._argument(node.operand), target)
            case _:
                value = self.context.value(node)
                if isinstance(value, View | Stream):
                    return value[0]
                if not isinstance(value, Scalar | Tuple | Bounded) or rank(value) > 1:
                    self.errors.expected("a buffer, a view or a scalar", value, node)
                return self.scalars.as_scalar(value, node)

    def host_cast(self, value: SSAValue, target: syntax.String) -> SSAValue:
        return self.ir.value(
            ops.HostCastOp, (value,), self.context.foreign_type(), cpp_type=Text(target.value)
        )

    def builtin(self, name: syntax.Name, node: syntax.Apply) -> Value:
        if name.text == "select":
            return self.views.select(node)
        if name.text in ATOMICS:
            return Scalar(self._atomic(ATOMICS[name.text], name, node))
        if name.text in _UNRESERVED:
            return self._pairwise(name.text, name, node)
        if name.text in ("__bar_sync", "__bar_arrive"):
            self.errors.unsupported(name, f"`{name.text}`")
            raise Rejected
        if name.text in PAIRWISE:
            return self._pairwise(PAIRWISE[name.text], name, node)
        if name.text not in MATHS:
            hint = suggestion(name.text.removesuffix("f"), [*MATHS, *PAIRWISE, *ATOMICS])
            if usual := choreo_word(name.text.removeprefix("__")):
                hint = f"; did you mean `{usual}`?"
            self.errors.reject(name, "undefined-name", f"there is no builtin `{name.text}`{hint}")
        kind = MATHS[name.text]
        self._require_arguments(name, node, MATH_ARITY[kind])
        numbers = [self.scalars.scalar(argument) for argument in node.arguments]
        self.context.locate(node)
        if kind not in ("abs", "sign"):
            numbers = [self.ir.cast(n, F32) if is_integer(n.type) else n for n in numbers]
        operands, type = self.scalars.unified(*numbers)
        type = BOOL if kind == "isfinite" else type
        return Scalar(self.ir.value(ops.MathOp, operands, type, kind=word(kind)))

    def _require_arguments(self, name: syntax.Name, node: syntax.Apply, wanted: int) -> None:
        if (given := len(node.arguments)) != wanted:
            message = f"`{name.text}` takes {count(wanted, 'argument')}, but is given {given}"
            self.errors.reject(node, "type-mismatch", message)

    def _pairwise(self, kind: str, name: syntax.Name, node: syntax.Apply) -> Value:
        self._require_arguments(name, node, 2)
        sides = [(self.context.value(argument), argument) for argument in node.arguments]
        self.context.locate(node)
        if kind == "cdiv" and any(isinstance(v, Tuple) or rank(v) > 1 for v, _ in sides):
            return self.shapes.componentwise(node, kind, *sides)
        numbers = [self.scalars.as_scalar(*side) for side in sides]
        if kind not in ("min", "max"):
            self.scalars.require_integers(node, f"`{name.text}`", *numbers)
        operands, type = self.scalars.unified(*numbers)
        return Scalar(self.ir.value(ops.BinaryOp, operands, type, kind=word(kind)))

    def _atomic(self, kind: str, name: syntax.Name, node: syntax.Apply) -> SSAValue:
        self._require_arguments(name, node, 3 if kind == "cas" else 2)
        target, *others = node.arguments
        if isinstance(target, syntax.Unary) and target.operator == "&":
            target = target.operand
        address = self.views.address(target)
        element = element_type(address)
        if element == BOOL and is_element(unparenthesized(target)):
            message = f"`{name.text}` needs a buffer of numbers, such as `u8`, not of `bool`"
            self.errors.reject(node, "type-mismatch", message)
        values = [self.ir.cast(self.scalars.scalar(other), element) for other in others]
        if kind in ("and", "or", "xor"):
            self.scalars.require_integers(node, f"`{name.text}`", *values)
        self.context.reads += 1
        return self.context.locate(node).value(
            ops.AtomicOp, (address, *values), element, kind=word(kind)
        )
