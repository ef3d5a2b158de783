"""A file's tokens as they are written: before macros, and whether or not they parse."""

from collections.abc import Iterator
from typing import NamedTuple

from choreo_dialect.diagnostics import Location, SourceRange

from ...frontend.source import Source, encode
from ...frontend.tokens import END, scan


class Word(NamedTuple):
    at: Location
    kind: str
    text: str
    before: str
    """The text of the token before it."""

    @property
    def range(self) -> SourceRange:
        return SourceRange(self.at, self.at._replace(column=self.at.column + len(self.text)))


def words_of(text: str, name: str) -> Iterator[Word]:
    source, end, before = Source(encode(text), name), 0, ""
    while True:
        kind, start, end = scan(source.text, end)
        if kind == END:
            return
        yield Word(source.locate(start), kind, source.text[start:end], before)
        before = source.text[start:end]
