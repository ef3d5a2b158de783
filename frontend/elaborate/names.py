"""Scopes and name lookup."""

from __future__ import annotations

from collections.abc import Container, Generator
from contextlib import contextmanager

from xdsl.ir import SSAValue

from choreo_dialect.diagnostics import Location, Note

from .. import syntax
from ..habits import choreo_word
from .errors import Errors, Rejected, suggestion
from .symbols import Symbol
from .values import POISON, Binding, Future, Poison

_MOST_SUGGESTIONS = 20


class Names:
    def __init__(
        self, errors: Errors, host_functions: Container[str], choreo_functions: Container[str]
    ) -> None:
        self.scopes: list[dict[str, Symbol]] = [{}]
        self.symbols: dict[syntax.Name, Symbol] = {}
        """Every declaration so far, those of closed scopes too."""
        self.hidden_futures: dict[SSAValue, syntax.Name] = {}
        """The futures that a DMA of an inner scope has shadowed, with the name in that DMA."""
        self.shadowing: dict[syntax.Name, Symbol] = {}
        """The assignments that declare a new name, each with the immutable name that it shadows."""
        self.overwritten: set[syntax.Name] = set()
        """The mentions that are the whole left side of a `=`."""
        self._errors = errors
        self._host_functions, self._choreo_functions = host_functions, choreo_functions

    def find(self, name: str) -> Symbol | None:
        for scope in reversed(self.scopes):
            if name in scope:
                return scope[name]
        return None

    def lookup(self, node: syntax.Name) -> Binding:
        if found := self.find(node.text):
            found.mention(node)
            if isinstance(found.value, Future) and found.value.handle in self.hidden_futures:
                self._warn_of_hidden(self.hidden_futures.pop(found.value.handle), node, found.at)
            return found.value
        message = f"`{node.text}` is not declared{self._hint(node.text)}"
        self._errors.error(node, "undefined-name", message)
        return POISON

    def declare(self, node: syntax.Name, value: Binding, *, again: bool = False) -> None:
        earlier = self.scopes[-1].get(node.text)
        if earlier and not again and not isinstance(earlier.value, Poison):
            message = f"`{node.text}` is already declared in this scope"
            note = Note(earlier.at, "it was declared here")
            self._errors.error(node, "redefinition", message, note)
        # A `with` declares its variables twice: for its later bounds, and for its body.
        symbol = self.symbols.setdefault(node, Symbol(node, value))
        symbol.value = value
        self.scopes[-1][node.text] = symbol

    @contextmanager
    def poisoning(self, node: syntax.Name) -> Generator[None]:
        """If the declaration of `node` is rejected, poison the name, so that uses add no errors."""
        try:
            yield
        except Rejected:
            self.declare(node, POISON, again=True)
            raise

    def report_shadowing(self) -> None:
        """Report shadowing assignments: an error if nothing reads the new name, else a warning."""
        for name, outer in self.shadowing.items():
            symbol = self.symbols[name]
            message = f"this declares a new `{name.text}` and leaves the outer one as it is"
            note = Note(outer.at, "to assign this one, declare it `mutable`")
            if symbol.is_read(self.overwritten):
                self._errors.warn(name, "shadowed-assignment", message, note)
            else:
                message += "; nothing reads the new one, so the update is lost"
                self._errors.error(name, "shadowed-assignment", message, note)

    def _warn_of_hidden(self, inner: syntax.Name, use: syntax.Name, outer: Location) -> None:
        message = f"this declares a new `{inner.text}` and leaves the outer one as it is"
        notes = (
            Note(use.at, "the outer one is used here"),
            Note(outer, f"to assign it again, begin with `{inner.text} = dma.any;`"),
        )
        self._errors.warn(inner, "shadowed-assignment", message, *notes)

    def _hint(self, name: str) -> str:
        if name in self._host_functions:
            return f"; a C++ function is called with `call {name}(..)`"
        if name in self._choreo_functions:
            return "; to use one Choreo function in another, mark it `__co_inline__`"
        if word := choreo_word(name):
            return f"; in Choreo, write `{word}`"
        if len(self._errors.reports) > _MOST_SUGGESTIONS:
            return ""
        return suggestion(name, [known for scope in self.scopes for known in scope])
