"""The symbol table: where each name is declared and used, and what it stands for."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.diagnostics import Location, SourceRange
from choreo_dialect.layout import shape_text
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.types import spanned

from .. import syntax
from .values import (
    Binding,
    Bounded,
    Contents,
    Event,
    Fragment,
    Future,
    Poison,
    Scalar,
    Stream,
    Tuple,
    Variable,
    View,
    WithVariable,
    type_name,
)

_KINDS: dict[type, str] = {
    Scalar: "constant",
    Variable: "variable",
    Tuple: "tuple",
    Bounded: "bounded",
    WithVariable: "bounded",
    View: "buffer",
    Future: "future",
    Event: "event",
    Fragment: "fragment",
    Stream: "stream",
    Poison: "invalid",
}


class Symbol:
    """One declaration of a name."""

    __slots__ = ("_mentions", "may_be_read", "node", "value")

    def __init__(self, node: syntax.Name, value: Binding) -> None:
        self.node = node
        self.value = value
        self.may_be_read = False
        """Whether a statement that had an error may have read the name."""
        self._mentions: set[syntax.Name] = set()

    def mention(self, node: syntax.Name) -> None:
        self._mentions.add(node)

    def is_read(self, overwritten: set[syntax.Name]) -> bool:
        return self.may_be_read or not self._mentions <= {self.node, *overwritten}

    @property
    def name(self) -> str:
        return self.node.text

    @property
    def at(self) -> Location:
        return self.node.at

    @property
    def declaration(self) -> SourceRange:
        return self.node.range

    @property
    def references(self) -> list[SourceRange]:
        """The other places that name it, in source order."""
        return sorted(node.range for node in self._mentions if node is not self.node)

    @property
    def kind(self) -> str:
        is_shape = isinstance(self.value, Tuple) and self.value.is_shape
        return "shape" if is_shape else _KINDS[type(self.value)]

    @property
    def values(self) -> tuple[SSAValue, ...]:
        """The symbol's IR values: several for a bounded tuple, none after an error."""
        match value := self.value:
            case WithVariable():
                return tuple(component.declared for component in value.components)
            case Bounded():
                return value.components
            case Poison():
                return ()
            case _:
                return (value[0],)


class SymbolTable(NamedTuple):
    """The symbols of one function, in the order of their declarations."""

    node: syntax.Function
    function: ops.FuncOp
    symbols: list[Symbol]
    meaning: Symbolic

    def symbol_at(self, place: Location) -> Symbol | None:
        """The symbol that is declared or named at `place`."""
        for symbol in self.symbols:
            if any(span.contains(place) for span in (symbol.declaration, *symbol.references)):
                return symbol
        return None

    def type_of_view(self, view: SSAValue) -> str:
        type, shape = spanned(view), shape_text(self.meaning.layout(view).sizes)
        return f"{type.storage} {type_name(type.element)} {shape}"

    def type_of(self, symbol: Symbol) -> str:
        """The type as text, such as `shared f16 [64, K]`. Only valid before any pass runs."""
        if not all(self.function.is_ancestor(value.owner) for value in symbol.values):
            return symbol.kind  # it is declared after an exit, and its IR was dropped
        match value := symbol.value:
            case Scalar():
                return type_name(value.ssa.type)
            case Variable():
                return type_name(spanned(value.buffer).element)
            case Tuple():
                text = shape_text(self.meaning.components(value.ssa))
                return text if value.is_shape else f"{{{text[1:-1]}}}"
            case Bounded() | WithVariable():
                return "in " + shape_text([self.meaning.components(v)[1] for v in symbol.values])
            case Event():
                return f"event [{value.length}]" if value.is_array else "event"
            case Fragment():
                type = spanned(value.ssa)
                return f"frag {type_name(type.element)} {shape_text([d or '?' for d in type.dims])}"
            case View(view) | Future(data=SSAValue() as view):
                return self.type_of_view(view)
            case Future(data=Contents() as contents) if type := contents.common_type:
                shape = shape_text([dim or "?" for dim in type.dims])
                return f"{type.storage} {type_name(type.element)} {shape}"
            case _:
                return symbol.kind
