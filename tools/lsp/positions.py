"""Between the compiler's locations and the protocol's, whose columns count code units."""

import os

from lsprotocol import types as lsp
from pygls.uris import from_fs_path
from pygls.workspace import PositionCodec

from choreo_dialect.diagnostics import Location, SourceRange

from .revision import Revision


class Positions:
    def __init__(self, revision: Revision, uri: str, codec: PositionCodec) -> None:
        self.file = revision.name
        self._uri = uri
        self._codec = codec
        self._lines = {name: text.split("\n") for name, text in revision.sources.items()}

    def place(self, position: lsp.Position) -> Location:
        lines = [f"{line}\n" for line in self._lines[self.file]]  # the codec expects their ends
        found = self._codec.position_from_client_units(lines, position)
        return Location(self.file, found.line + 1, found.character + 1)

    def position(self, at: Location) -> lsp.Position:
        """A place after the text, such as that of an added brace, becomes its end."""
        position = lsp.Position(max(at.line - 1, 0), max(at.column - 1, 0))
        lines = self._lines.get(at.file)
        return self._codec.position_to_client_units(lines, position) if lines else position

    def range(self, span: SourceRange) -> lsp.Range:
        return lsp.Range(self.position(span.start), self.position(span.end))

    def location(self, span: SourceRange) -> lsp.Location:
        file = span.start.file
        uri = self._uri if file == self.file else from_fs_path(os.path.abspath(file))
        return lsp.Location(uri or file, self.range(span))
