"""The symbols and signatures of a module's functions, and of the C++ that they call."""

from __future__ import annotations

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Attribute, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number, Text, Word
from choreo_dialect.module import functions
from choreo_dialect.traversal import find, users
from choreo_dialect.types import PointerType, element_type, is_spanned, scalar, spanned

from ..cpu.printer import public_type
from ..names import quoted
from .spaces import Spaces
from .types import Memref, Type, info_of, static_shape, stored_type
from .unit import module_symbols


class Passed(NamedTuple):
    """A parameter or a result. MLIR's type does not say whether `scalar` has a sign."""

    type: Type
    scalar: Attribute

    @property
    def attributes(self) -> str:
        """C expects narrow integers to be extended."""
        info = info_of(self.scalar)
        if isinstance(self.type, Memref) or info.is_float or info.bytes >= 4:
            return ""
        return " {llvm.zeroext}" if info.is_unsigned else " {llvm.signext}"

    def __str__(self) -> str:
        return f"{self.type}{self.attributes}"


class Signature(NamedTuple):
    symbol: str
    parameters: tuple[Passed, ...]
    results: tuple[Passed, ...]

    @property
    def arrow(self) -> str:
        if len(self.results) > 1:  # They are passed in a struct, where nothing is extended.
            return f" -> ({', '.join(str(result.type) for result in self.results)})"
        return "".join(f" -> ({r})" if r.attributes else f" -> {r}" for r in self.results)


class Interface:
    def __init__(self, module: ModuleOp) -> None:
        self.symbols = module_symbols()
        self.functions = {op: self._signature(op) for op in functions(module)}
        self.callees: dict[ops.CallOp, Signature] = {}
        self.first_calls: list[ops.CallOp] = []
        """One call of each external function."""
        known: dict[str, dict[object, Signature]] = {}
        for op in module.ops:
            if isinstance(op, ops.HostOp):
                known = {name: k for name, k in known.items() if _keeps_meaning(op, name)}
            elif isinstance(op, ops.FuncOp):
                spaces = Spaces(op)
                for call in find(op, ops.CallOp):
                    self._declare(call, spaces, known.setdefault(call.callee.data, {}))

    def _signature(self, function: ops.FuncOp) -> Signature:
        parameters = tuple(_passed(argument.type) for argument in function.block.args)
        results = tuple(_returned(function, n) for n in range(len(function.returned_types)))
        return Signature(self.symbols.fresh(function.sym_name.data), parameters, results)

    def _declare(self, call: ops.CallOp, spaces: Spaces, known: dict[object, Signature]) -> None:
        parameters = tuple(_argument(value, spaces) for value in passed_values(call))
        results = (result,) if (result := _result(call)) else ()
        key = spelled(call), parameters, results
        if key not in known:
            known[key] = Signature(self.symbols.fresh(call.callee.data), parameters, results)
            self.first_calls.append(call)
        self.callees[call] = known[key]


def _returned(function: ops.FuncOp, position: int) -> Passed:
    """An extent is also static where every `return` has the same one."""
    passed = _passed(function.returned_types[position])
    if not isinstance(declared := passed.type, Memref):
        return passed
    returned = [op.values[position] for op in find(function, ops.ReturnOp)]
    shapes = [static_shape(spanned(value).dims) for value in returned]
    found = [{shape[axis] for shape in shapes} for axis in range(len(declared.shape))]
    agreed = (sizes.pop() if len(sizes) == 1 else None for sizes in found)
    shape = tuple(size or other for size, other in zip(declared.shape, agreed, strict=True))
    return passed._replace(type=declared._replace(shape=shape))


def _keeps_meaning(host: ops.HostOp, callee: str) -> bool:
    """Whether the name means the same C++ function before and after this text."""
    text, name = host.text.data.decode(errors="replace"), re.escape(callee.split("::")[-1])
    has_same_scope = text.count("{") == text.count("}")
    return has_same_scope and not re.search(rf"\b({name}|namespace|include)\b", text)


def _passed(type: Attribute) -> Passed:
    if not is_spanned(type):
        return Passed(stored_type(type), type)
    element, dims, _ = type.data
    return Passed(Memref(stored_type(element), static_shape(dims)), element)


def _result(call: ops.CallOp) -> Passed | None:
    """The type that the file declares, or else the one that the result is converted to."""
    if call.result and scalar(call.result.type):
        return _passed(call.result.type)
    casts = users(call.result) if call.result else []
    return _passed(casts[0].results[0].type) if casts else None


def _argument(value: SSAValue, spaces: Spaces) -> Passed:
    if scalar(value.type):
        return _passed(value.type)
    element, rank = element_type(value), 0
    if not isinstance(value.type, PointerType):
        rank = spanned(value).rank
    return Passed(Memref.any_view(stored_type(element), rank, spaces.of(value)), element)


def passed_values(call: ops.CallOp) -> Iterator[SSAValue]:
    """The operands of the external function. Literals and C++ casts are part of what it is."""
    for value in call.arguments:
        while isinstance(op := value.owner, ops.HostCastOp):
            value = op.input
        if not isinstance(op, ops.HostLiteralOp):
            yield value


def spelled(call: ops.CallOp, operands: Sequence[str] | None = None) -> str:
    """The call in C++. Its operands are `%0`, `%1` and so on, unless they are given."""
    pending = iter(operands or (f"%{n}" for n in range(len(call.arguments))))

    def argument(value: SSAValue) -> str:
        if isinstance(op := value.owner, ops.HostCastOp):
            return f"({_text(op.cpp_type)})({argument(op.input)})"
        if isinstance(op, ops.HostLiteralOp):
            return quoted(op.string.data) if op.string else "nullptr"
        return next(pending)

    arguments = ("*" * (n in call.references) + argument(v) for n, v in enumerate(call.arguments))
    template = ", ".join(map(_text, call.template or ()))
    return f"{call.callee.data}{f'<{template}>' if template else ''}({', '.join(arguments)})"


def _text(attribute: Attribute) -> str:
    if isinstance(attribute, Text):
        return attribute.data.decode(errors="surrogateescape")
    return attribute.data if isinstance(attribute, Number | Word) else public_type(attribute, "")
