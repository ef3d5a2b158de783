"""The state of building one function: scopes, the insertion point and errors."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable
from contextlib import contextmanager
from typing import NamedTuple, NoReturn

from xdsl.ir import Attribute, Block, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder, flag
from choreo_dialect.diagnostics import Diagnostics, Location, Note
from choreo_dialect.provenance import location_attribute, set_name
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.types import ForeignType

from .. import syntax
from .spelling import spell
from .values import POISON, Binding, Future, Poison, Value, Variable, View, describe

_MOST_SUGGESTIONS = 20


class Rejected(Exception):
    """The statement has an error, which has been reported."""


class Declared(NamedTuple):
    value: Binding
    at: Location


class Context(ABC):
    def __init__(self, function: ops.FuncOp, file: syntax.File) -> None:
        self.file = file
        self.ir = Builder(function)
        self.meaning = Symbolic()
        self.scopes: list[dict[str, Declared]] = [{}]
        # Held back, because a function is built again if it uses a future above its assignment.
        self.reports: list[Callable[[Diagnostics], None]] = []
        self.reads: int = 0
        """How many elements, assignable variables and calls have been read so far."""
        self.hidden_futures: dict[SSAValue, syntax.Name] = {}
        """The futures that a DMA of an inner scope has shadowed, with the name in that DMA."""
        self._foreign_types = 0

    @abstractmethod
    def value(self, node: syntax.Expr) -> Value: ...

    def locate(self, node: syntax.Node) -> Builder:
        """The IR builder, set to give ops the location of `node`."""
        self.ir.location = location_attribute(node.at)
        return self.ir

    def foreign_type(self) -> ForeignType:
        self._foreign_types += 1
        return ForeignType(self._foreign_types - 1)

    # Errors

    def error(self, node: syntax.Node, code: str, message: str, *notes: Note) -> None:
        self.reports.append(lambda diagnostics: diagnostics.error(node.at, code, message, notes))

    def warn(self, node: syntax.Node, code: str, message: str, *notes: Note) -> None:
        self.reports.append(lambda diagnostics: diagnostics.warning(node.at, code, message, notes))

    def reject(self, node: syntax.Node, code: str, message: str, *notes: Note) -> NoReturn:
        self.error(node, code, message, *notes)
        raise Rejected

    def expected(
        self, wanted: str, value: Binding, node: syntax.Expr, code: str = "type-mismatch"
    ) -> NoReturn:
        if isinstance(value, Poison):
            raise Rejected
        message = f"expected {wanted}, but {spell(node)} is {describe(value)}"
        if isinstance(node, syntax.Name):
            if isinstance(value, Future) and "buffer" in wanted:
                message += f"; write `{node.text}.data`"
            elif isinstance(value, View | Future) and "shape" in wanted:
                message += f"; write `{node.text}.span`"
            elif isinstance(value, View | Future) and "number" in wanted:
                data = ".data" if isinstance(value, Future) else ""
                message += f"; for an element, write `{node.text}{data}.at(..)`"
        self.reject(node, code, message)

    def mark_invalid(self, names: Iterable[str], *, exits: bool = False) -> None:
        """Tell the checks that a broken statement may have changed what it names."""
        touched: list[SSAValue] = []
        for name in dict.fromkeys(names):
            match (found := self.find(name)) and found.value:
                case Variable(ssa) | View(ssa):
                    touched.append(ssa)
                case Future(handle, data):
                    touched += [handle, data] if isinstance(data, SSAValue) else [handle]
                case _:
                    pass
        self.ir.add(ops.InvalidOp, touched, exits=flag(exits))

    def unknown(self, type: Attribute) -> SSAValue:
        """A stand-in for a broken expression, about which the checks assume nothing."""
        variable = self.ir.alloc(type, (), "local")
        self.ir.add(ops.InvalidOp, [variable])
        return self.ir.load(variable)

    # Names

    def find(self, name: str) -> Declared | None:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        return None

    def lookup(self, node: syntax.Name) -> Binding:
        if found := self.find(node.text):
            if isinstance(found.value, Future) and found.value.handle in self.hidden_futures:
                self._warn_of_hidden(self.hidden_futures.pop(found.value.handle), node, found.at)
            return found.value
        self.error(node, "undefined-name", f"`{node.text}` is not declared{self._hint(node.text)}")
        return POISON

    def _warn_of_hidden(self, inner: syntax.Name, use: syntax.Name, outer: Location) -> None:
        message = f"this declares a new `{inner.text}` and leaves the outer one as it is"
        notes = (
            Note(use.at, "the outer one is used here"),
            Note(outer, f"to assign it again, begin with `{inner.text} = dma.any;`"),
        )
        self.warn(inner, "shadowed-assignment", message, *notes)

    def _hint(self, name: str) -> str:
        if name in self.file.host_functions:
            return f"; a C++ function is called with `call {name}(..)`"
        if len(self.reports) > _MOST_SUGGESTIONS:
            return ""
        return suggestion(name, [known for scope in self.scopes for known in scope])

    def declare(self, node: syntax.Name, value: Binding, *, again: bool = False) -> None:
        earlier = self.scopes[-1].get(node.text)
        if earlier and not again and not isinstance(earlier.value, Poison):
            note = Note(earlier.at, "it was declared here")
            self.error(
                node, "redefinition", f"`{node.text}` is already declared in this scope", note
            )
        self.scopes[-1][node.text] = Declared(value, node.at)

    def name(self, value: SSAValue, node: syntax.Name | None) -> SSAValue:
        if node is not None and value.name_hint is None:
            set_name(value, node.text)
        return value

    @contextmanager
    def scope(self, block: Block) -> Generator[None]:
        self.scopes.append({})
        try:
            with self.ir.inside(block):
                yield
        finally:
            self.scopes.pop()


def suggestion(name: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches  # only errors need it

    close = get_close_matches(name, list(known), n=1, cutoff=0.7)
    return f"; did you mean `{close[0]}`?" if close else ""
