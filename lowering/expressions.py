"""C++ expressions for the values of legalized IR. Every back end shares this."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Sequence
from textwrap import dedent
from typing import NamedTuple, cast

from xdsl.ir import Attribute, Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.arithmetic import round_float
from choreo_dialect.attributes import Number, Text, Word
from choreo_dialect.extension import Printable, is_printable
from choreo_dialect.provenance import op_name
from choreo_dialect.scalar_table import ROWS
from choreo_dialect.traversal import walk
from choreo_dialect.types import (
    BOOL,
    INDEX,
    INT,
    INT_MAX,
    STREAM,
    ForeignType,
    PointerType,
    is_float,
    is_integer,
    is_opaque,
    is_spanned,
    scalar,
    size_in_bytes,
)

from .extensions import Operands
from .inlining import Inlining, untiled
from .names import IDENTIFIER, Names, quoted

ATOM, UNARY, PRODUCT, SUM, SHIFT, COMPARISON, BITWISE, LOGICAL, CONDITIONAL = range(9)
STREAM_TYPE = "::choreo::detail::stream"
_OPERATORS = {
    **{"mul": ("*", PRODUCT), "div": ("/", PRODUCT), "rem": ("%", PRODUCT)},
    **{"add": ("+", SUM), "sub": ("-", SUM), "shl": ("<<", SHIFT), "shr": (">>", SHIFT)},
    **{"and": ("&", BITWISE), "or": ("|", BITWISE), "xor": ("^", BITWISE)},
}
_RELATIONS = {"eq": "==", "ne": "!=", "lt": "<", "le": "<=", "gt": ">", "ge": ">="}
_OPPOSITES = {"eq": "ne", "ne": "eq", "lt": "ge", "ge": "lt", "le": "gt", "gt": "le"}
_BUILTIN_TYPES = {name: row.cpp for name, row in ROWS.items() if row.cpp}


class NotLegalized(Exception):
    def __init__(self, op: Operation, problem: str = "") -> None:
        is_own = op.dialect_name() == "choreo"
        fix = "run the lowering passes" if is_own else "lower it in a pass, or give it `to_cpp`"
        problem = problem or f"is not in a form that can be printed; {fix}"
        super().__init__(f"{op_name(op)} {problem}")
        self.op = op


class Expr(NamedTuple):
    """`narrow` is the same number as an `int`, for where C++ would widen it anyway."""

    text: str
    looseness: int = ATOM
    narrow: Expr | None = None

    def within(self, looseness: int) -> str:
        return self.text if self.looseness <= looseness else f"({self.text})"

    @property
    def atom(self) -> str:
        return self.within(ATOM)

    @property
    def plain(self) -> Expr:
        return self.narrow or self


def call(function: str, arguments: Iterable[str]) -> Expr:
    return Expr(f"{function}({', '.join(arguments)})")


def is_narrow_counter(value: SSAValue) -> bool:
    loop = value.owner.parent_op() if isinstance(value.owner, Block) else None
    return isinstance(loop, ops.ForOp | ops.ParallelOp) and loop.narrow is not None


def cpp_bool(value: object) -> str:
    return "true" if value else "false"


def infix(left: Expr, operator: str, right: Expr, looseness: int) -> Expr:
    """Past `+`, parentheses are kept wherever compilers warn of their lack."""
    if left.narrow is None:
        right = right.plain
    elif right.narrow is None and looseness != SHIFT:
        left = left.plain
    tighter = min(
        looseness - 1,
        {LOGICAL: COMPARISON, COMPARISON: SUM}.get(looseness, UNARY if looseness > SUM else SUM),
    )
    chains = looseness in (PRODUCT, SUM) and left.looseness == looseness
    negation = looseness == COMPARISON and left.text.startswith("!")
    first = left.text if chains else left.within(ATOM if negation else tighter)
    return Expr(f"{first} {operator} {right.within(tighter)}", looseness)


class Expressions:
    IS_DEVICE = False
    """Whether it prints the code of a kernel."""

    def __init__(self, function: ops.FuncOp, macros: Iterable[str]) -> None:
        self.program = walk(function)
        self.host_names = {function.sym_name.data}
        """Identifiers that the user's C++ gives their meaning."""
        self._definitions: dict[Attribute, Operation] = {}
        for op in self.program:
            if isinstance(op, ops.CallOp):
                texts = [a.data for a in op.template or () if isinstance(a, Text)]
                self._note_host_names(op.callee.data.encode(), *texts)
            elif isinstance(op, ops.HostCastOp):
                self._note_host_names(op.cpp_type.data)
            if op.results and isinstance(op.results[0].type, ForeignType):
                self._definitions.setdefault(op.results[0].type, op)
        self.names = Names([*macros, *self.host_names])
        self.plan = Inlining(function)
        self._narrow_extremes: dict[SSAValue, Attribute] = {}
        self.aliases: dict[str, str] = {}
        """The `using` declarations that the function needs, by the name that each declares."""
        self._unevaluated = False

    def _note_host_names(self, *texts: bytes) -> None:
        for text in texts:
            self.host_names.update(IDENTIFIER.findall(text.decode(errors="replace")))

    def type(self, type: Attribute) -> str:
        if is_spanned(type):
            element = type.data.element
            return (self._kept(element) if is_opaque(element) else self.type(element)) + "*"
        if isinstance(type, PointerType):
            return self.type(type.data) + "*"
        if isinstance(type, ForeignType):
            return self._foreign(type)
        if type == STREAM:
            return STREAM_TYPE
        info = scalar(type)
        if info is None:
            return self._opaque(type)
        if info.name not in _BUILTIN_TYPES:
            self.aliases.setdefault(info.name, f"using ::choreo::{info.name};")
        return _BUILTIN_TYPES.get(info.name, info.name)

    def _opaque(self, type: Attribute) -> str:
        if not (spelled := getattr(type, "CPP_TYPE", "")):
            op = next(op for op in self.program if type in op.result_types)
            raise NotLegalized(op, f"gives a {type} that must be stored, and has no `CPP_TYPE`")
        return spelled

    def _kept(self, type: Attribute) -> str:
        """The passes have planned a buffer of this type, which holds values across a barrier."""
        spelled, most = self._opaque(type), size_in_bytes(type)
        name = "co_kept_" + re.sub(r"\W+", "_", spelled).strip("_")
        message = quoted(f"a {type} that outlives a barrier may have {most} bytes".encode())
        test = f"static_assert(sizeof({name}) <= {most}, {message});"
        self.aliases[name] = f"using {name} = {spelled}; {test}"
        return name

    def _foreign(self, type: ForeignType) -> str:
        """Ask C++ for the type of the op that defines it, applied to stand-ins."""
        name = f"co_type{type.data}"
        if name not in self.aliases:
            outer, self._unevaluated = self._unevaluated, True
            expression = self.compute(self._definitions[type]).text
            self._unevaluated = outer
            self.aliases[name] = f"using {name} = ::std::decay_t<decltype({expression})>;"
        return name

    def value(self, value: SSAValue) -> Expr:
        op = value.owner
        if self._unevaluated and not isinstance(op, ops.ConstantOp):
            return Expr(f"::std::declval<{self.type(value.type)}>()")
        if (isinstance(op, Operation) and op in self.plan.inlined) or isinstance(
            op, ops.ConstantOp
        ):
            return self.compute(op)
        if isinstance(op, ops.AllocOp) and not op.sizes:
            return Expr(f"&{self.names.of(value)}", UNARY)
        name = Expr(self.names.of(value))
        return (
            call(self.type(INDEX), [name.text])._replace(narrow=name)
            if is_narrow_counter(value)
            else name
        )

    def texts(self, values: Iterable[SSAValue]) -> list[str]:
        return [self.value(value).text for value in values]

    def index(self, value: SSAValue) -> str:
        """For a place that converts to a 64-bit integer by itself."""
        return self.value(value).plain.text

    def compute(self, op: Operation) -> Expr:
        value = self.value
        match op:
            case ops.ConstantOp():
                return self._constant(op.value.value, op.result.type)
            case ops.BinaryOp():
                return self._binary(op)
            case ops.LoadOp():
                return self.element(op)
            case ops.CastOp():
                source = value(op.input)
                if op.result.type == INT and source.narrow:
                    return source.narrow
                if all(
                    is_float(v.type) and size_in_bytes(v.type) == 1 for v in (op.input, op.result)
                ):
                    source = call("float", [source.text])  # CUDA has no direct conversion
                converted = call(self.type(op.result.type), [source.text])
                if op.result.type == INDEX and op.input.type == INT:
                    return converted._replace(narrow=source)
                return converted
            case ops.StridedOp():
                is_alias = ops.constant_of(op.offset) == 0
                return (
                    value(op.source)
                    if is_alias
                    else infix(value(op.source), "+", value(op.offset), SUM)
                )
            case ops.CompareOp():
                left, right = self._sides(op)
                return infix(left, _RELATIONS[op.kind.data], right, COMPARISON)
            case ops.UnaryOp():
                if op.result.type == BOOL:
                    return self.negation(op.input)
                if op.wraps:
                    return call("co_neg", [value(op.input).text])
                return Expr(
                    ("-" if op.kind.data == "neg" else "~") + value(op.input).within(ATOM), UNARY
                )
            case ops.ChooseOp():
                return self._conditional(*op.operands)
            case ops.BranchOp():
                return self._conditional(op.condition, *op.outcomes)
            case ops.MathOp():
                keeps_integers = op.kind.data in ("abs", "sign")
                inputs = [
                    f"co_real({value(v).text})"
                    if isinstance(v.type, ForeignType) and not keeps_integers
                    else value(v).text
                    for v in op.inputs
                ]
                return call(f"co_{op.kind.data}", inputs)
            case ops.AddressOp():
                return Expr("&" + self.element(op).text, UNARY)
            case ops.SelectOp():
                index, result = value(op.index).plain.within(SUM), value(op.options[-1]).within(SUM)
                for position in reversed(range(len(op.options) - 1)):
                    option = value(op.options[position]).within(SUM)
                    result = f"{index} == {position} ? {option} : {result}"
                return Expr(result, CONDITIONAL)
            case ops.AtomicOp():
                return call(f"co_atomic_{op.kind.data}", self.texts(op.operands))
            case ops.CallOp():
                template = ", ".join(map(self._template_argument, op.template or ()))
                arguments = list(self.texts(op.arguments))
                for position in op.references:
                    pointer = value(op.arguments[position]).within(UNARY)
                    arguments[position] = f"*{pointer}".removeprefix("*&")
                return call(op.callee.data + (f"<{template}>" if template else ""), arguments)
            case ops.HostCastOp():
                cpp_type = op.cpp_type.data.decode(errors="surrogateescape")
                return Expr(f"({cpp_type})({value(op.input).text})", UNARY)
            case ops.DivisibleOp():
                return call("co_divisible", self.texts(op.operands))
            case ops.HostLiteralOp():
                return Expr(quoted(op.string.data) if op.string else "nullptr")
            case ops.AlignedOp():
                return call(f"co_aligned<{op.multiple.data}>", self.texts(op.operands))
            case ops.NullOp():
                return Expr("nullptr")
            case ops.OverlapOp():
                axes = [
                    f"{{{', '.join(self.records('co_axis', v, 'valid', 'strides'))}}}"
                    for v in op.views
                ]
                if len(axes) == 1:
                    return call("co_coincide", axes)
                return call(
                    "co_overlap",
                    [
                        text
                        for pair in zip(self.texts(op.views), axes, strict=True)
                        for text in pair
                    ],
                )
            case ops.DisjointOp() if op.more:
                texts = self.texts(op.operands)
                ranges = map("co_range({}, {})".format, texts[::2], texts[1::2])
                return call("co_all_disjoint", (str(op.written_count), f"{{{', '.join(ranges)}}}"))
            case ops.DisjointOp():
                apart = call("co_disjoint", self.texts(op.operands))
                same = infix(value(op.first), "==", value(op.second), COMPARISON)
                return infix(same, "||", apart, LOGICAL) if op.or_same else apart
            case _ if (text := self.own_text(op)) is not None:
                type = op.results[0].type
                return call(self.type(type), [text]) if scalar(type) else Expr(f"({text})")
            case _:
                return self.target_value(op)

    def own_text(self, op: Operation) -> str | None:
        """What an op of another dialect prints itself as."""
        if not is_printable(op):
            return None
        text = cast(Printable, op).to_cpp(operands := Operands(self))
        if not isinstance(text, str):  # pyright: ignore[reportUnnecessaryIsInstance]
            raise NotLegalized(op, f"has a `to_cpp` that returns {text!r}, and not a string")
        # The other names may be the user's macros, which must stay visible.
        self.host_names.update(set(IDENTIFIER.findall(text)) - operands.names)
        return dedent(text).strip()

    def target_value(self, op: Operation) -> Expr:
        """The values whose spelling depends on the back end."""
        raise NotLegalized(op)

    def _template_argument(self, argument: Attribute) -> str:
        if isinstance(argument, Text):
            return argument.data.decode(errors="surrogateescape")
        return argument.data if isinstance(argument, Number | Word) else self.type(argument)

    def _constant(self, number: float, type: Attribute) -> Expr:
        info = scalar(type)
        assert info is not None
        if info.name == "bool":
            return Expr("true" if number else "false")
        if info.is_float:
            literal = _float_literal(number, info.name == "f64")
        elif number in (-INT_MAX - 1, -(2**63)):
            literal = Expr(f"{number + 1} - 1", SUM)
        else:
            suffix = "u" if info.name == "u32" or number >= 2**63 else ""
            literal = Expr(f"{number}{suffix}", UNARY if number < 0 else ATOM)
        if info.name in _BUILTIN_TYPES:
            return literal
        if info.name == "s64":  # it needs its alias only if the wide spelling gets used
            return Expr(f"s64({literal.text})", narrow=literal)
        return call(self.type(type), [literal.text])

    def _sides(self, op: ops.BinaryOp | ops.CompareOp) -> list[Expr]:
        """Beside a value whose type only C++ knows, the other side's width matters."""
        sides = [self.value(operand) for operand in op.operands]
        is_foreign = any(isinstance(operand.type, ForeignType) for operand in op.operands)
        return [side._replace(narrow=None) for side in sides] if is_foreign else sides

    def _binary(self, op: ops.BinaryOp) -> Expr:
        kind, (left, right) = op.kind.data, self._sides(op)
        narrow = self._narrow_type(op.lhs) if kind in ("min", "max") else None
        if narrow and narrow == self._narrow_type(op.rhs):
            self._narrow_extremes[op.result] = narrow
            # Compared in a wider type, each lane of a vector would be widened.
            whole, part = self.type(op.result.type), self.type(narrow)
            extreme = call(f"co_{kind}<{whole}, {whole}, {part}>", (left.text, right.text))
            return call(whole, (extreme.text,))
        if kind not in _OPERATORS or op.wraps or _is_undefined_in_cpp(op):
            return call(f"co_{kind}", (left.text, right.text))
        if op.result.type == BOOL and kind in ("and", "or"):
            return infix(left, "&&" if kind == "and" else "||", right, LOGICAL)
        operator, looseness = _OPERATORS[kind]
        return infix(left, operator, right, looseness)

    def _narrow_type(self, value: SSAValue) -> Attribute | None:
        """The integer type of 8 or 16 bits that an `int` was widened from."""
        if isinstance(op := value.owner, ops.CastOp) and value.type == INT:
            info = scalar(op.input.type)
            is_narrow = info and info.bytes < 4 and is_integer(op.input.type)
            return op.input.type if is_narrow and op.input.type != BOOL else None
        return self._narrow_extremes.get(value)

    def _conditional(self, condition: SSAValue, then: SSAValue, otherwise: SSAValue) -> Expr:
        test, a, b = self.value(condition), self.value(then), self.value(otherwise)
        if then.type == otherwise.type == BOOL:
            if ops.constant_of(otherwise) == 0:
                return infix(test, "&&", a, LOGICAL)
            if ops.constant_of(then) == 1:
                return infix(test, "||", b, LOGICAL)
        return Expr(
            f"{test.within(COMPARISON)} ? {a.within(LOGICAL)} : {b.within(CONDITIONAL)}",
            CONDITIONAL,
        )

    def negation(self, condition: SSAValue) -> Expr:
        op = condition.owner
        if isinstance(op, ops.UnaryOp) and op in self.plan.inlined:
            return self.value(op.input)
        if (
            isinstance(op, ops.CompareOp)
            and op in self.plan.inlined
            and all(is_integer(o.type) for o in op.operands)
        ):
            return infix(
                self.value(op.lhs),
                _RELATIONS[_OPPOSITES[op.kind.data]],
                self.value(op.rhs),
                COMPARISON,
            )
        return Expr("!" + self.value(condition).within(ATOM), UNARY)

    def geometry(self, view: SSAValue, field: str) -> Sequence[SSAValue]:
        op = untiled(view).owner
        if not isinstance(op, ops.StridedOp):
            raise NotLegalized(next(iter(view.uses)).operation)
        return getattr(op, field)

    def records(self, name: str, view: SSAValue, *columns: str | Sequence[SSAValue]) -> list[str]:
        """`name{..}` for each dimension. A column is a field of `view`, or its values."""
        lists = [self.geometry(view, c) if isinstance(c, str) else c for c in columns]
        return [f"{name}{{{', '.join(map(self.index, row))}}}" for row in zip(*lists, strict=True)]

    def element(self, op: ops.ElementOp) -> Expr:
        if isinstance(alloc := op.view.owner, ops.AllocOp) and not alloc.sizes:
            return Expr(self.names.of(op.view))
        offset: Expr | None = None
        for index, stride in zip(op.indices, self.geometry(op.view, "strides"), strict=True):
            if ops.constant_of(index) != 0:
                term = self.value(index)
                if ops.constant_of(stride) != 1:
                    term = infix(term, "*", self.value(stride), PRODUCT)
                offset = term if offset is None else infix(offset, "+", term, SUM)
        return Expr(f"{self.value(op.view).within(ATOM)}[{offset.plain.text if offset else 0}]")


def _is_undefined_in_cpp(op: ops.BinaryOp) -> bool:
    """Whether this is a shift that C++17 may not define."""
    if op.kind.data not in ("shl", "shr"):
        return False
    info, count = scalar(op.result.type), ops.constant_of(op.rhs)
    if info is None or count is None or not 0 <= count < 8 * info.bytes:
        return True
    return op.kind.data == "shl" and not info.is_unsigned


def _float_literal(number: float, is_double: bool) -> Expr:
    """The shortest decimal that gives the same bits."""
    suffix = "" if is_double else "f"
    if math.isnan(number):
        return Expr(f'__builtin_nan{suffix}("")')
    if math.isinf(number):
        text = f"{'-' if number < 0 else ''}__builtin_inf{suffix}()"
    else:
        candidates = (float(f"{number:.{digits}g}") for digits in range(1, 18))
        text = (
            repr(
                number
                if is_double
                else next(c for c in candidates if round_float(c, "f32") == number)
            )
            + suffix
        )
    return Expr(text, UNARY if text.startswith("-") else ATOM)
