"""What the frontend has found out about names and views, saved before passes change the IR."""

from collections import defaultdict
from collections.abc import Iterable

from choreo_dialect import ops
from choreo_dialect.diagnostics import Location
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import find

from ...frontend.elaborate.symbols import SymbolTable

Key = tuple[Location, str]
"""A name and its place. All the names that one macro gives have the same place."""


class Inferred:
    """A helper or a template is built once for each use, so a place may have several types."""

    def __init__(self, tables: Iterable[SymbolTable]) -> None:
        self.kinds: dict[Key, str] = {}
        self.types: dict[Key, list[str]] = defaultdict(list)
        self.declarations: dict[Key, Key] = {}
        """For each mention of a name."""
        self.views: dict[Location, list[str]] = defaultdict(list)
        for table in tables:
            self._add(table)

    def _add(self, table: SymbolTable) -> None:
        for symbol in (each for each in table.symbols if each.kind != "invalid"):
            key = symbol.at, symbol.name
            self.kinds.setdefault(key, symbol.kind)
            if (type := table.type_of(symbol)) != symbol.kind:
                _add_new(self.types[key], type)
            self.declarations |= {(span.start, symbol.name): key for span in symbol.references}
        for op in find(table.function, ops.ViewOp):
            _add_new(self.views[location_of(op)], table.type_of_view(op.result))


def _add_new(types: list[str], type: str) -> None:
    if type not in types:
        types.append(type)
