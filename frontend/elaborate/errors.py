"""The errors and warnings of one function."""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple, NoReturn

from choreo_dialect.diagnostics import Diagnostics, Note

from .. import syntax
from .spelling import spell
from .values import Binding, Future, Poison, View, describe


class Rejected(Exception):
    """The statement has an error, which has been reported."""


class Report(NamedTuple):
    node: syntax.Node
    code: str
    message: str
    notes: tuple[Note, ...]
    is_error: bool


class Errors:
    """Buffers diagnostics, because only the last attempt at building a function counts."""

    def __init__(self) -> None:
        self.reports: list[Report] = []
        self._unsupported: set[str] = set()

    def error(self, node: syntax.Node, code: str, message: str, *notes: Note) -> None:
        self.reports.append(Report(node, code, message, notes, is_error=True))

    def warn(self, node: syntax.Node, code: str, message: str, *notes: Note) -> None:
        self.reports.append(Report(node, code, message, notes, is_error=False))

    def unsupported(self, node: syntax.Node, feature: str) -> None:
        """Report only the function's first use of a feature."""
        if feature not in self._unsupported:
            self._unsupported.add(feature)
            self.error(node, "unsupported", f"{feature} is not supported")

    def reject(self, node: syntax.Node, code: str, message: str, *notes: Note) -> NoReturn:
        self.error(node, code, message, *notes)
        raise Rejected

    def expected(
        self, wanted: str, value: Binding, node: syntax.Expr, code: str = "type-mismatch"
    ) -> NoReturn:
        if isinstance(value, Poison):
            raise Rejected
        message = f"expected {wanted}, but {spell(node)} is {describe(value)}"
        if isinstance(node, syntax.Name) and not (isinstance(value, Future) and value.data is None):
            if isinstance(value, Future) and "buffer" in wanted:
                message += f"; write `{node.text}.data`"
            elif isinstance(value, View | Future) and "shape" in wanted:
                message += f"; write `{node.text}.span`"
            elif isinstance(value, View | Future) and "number" in wanted:
                data = ".data" if isinstance(value, Future) else ""
                message += f"; for an element, write `{node.text}{data}.at(..)`"
        self.reject(node, code, message)

    def send_to(self, diagnostics: Diagnostics) -> None:
        for node, code, message, notes, is_error in self.reports:
            diagnostics.ranges[node.at] = node.range
            (diagnostics.error if is_error else diagnostics.warning)(node.at, code, message, notes)


def suggestion(name: str, known: Iterable[str]) -> str:
    from difflib import get_close_matches  # only errors need it

    close = get_close_matches(name, list(known), n=1, cutoff=0.7)
    return f"; did you mean `{close[0]}`?" if close else ""
