"""The text of a source file, locations in it, and the errors raised while reading it."""

import codecs
from collections.abc import Iterable

from choreo_dialect.diagnostics import Diagnostics, Location, Note, SourceRange

LARGEST_FILE = 16 << 20
DEEPEST_NESTING = 100
HIGHEST_RANK = 8


class ReadError(Exception):
    """A mistake that spoils one statement or directive."""

    def __init__(
        self, at: Location, message: str, notes: Iterable[Note] = (), code: str = "syntax"
    ) -> None:
        super().__init__(message)
        self.at = at
        self.message = message
        self.notes = tuple(notes)
        self.code = code
        self.end: Location | None = None
        """Where the token at fault ends."""

    def report(self, diagnostics: Diagnostics) -> None:
        if self.end:
            diagnostics.ranges[self.at] = SourceRange(self.at, self.end)
        diagnostics.error(self.at, self.code, self.message, self.notes)


class LimitError(Exception):
    """The input is past a limit. Reading stops, so that refusing it takes bounded time."""

    def __init__(self, at: Location, message: str) -> None:
        super().__init__(message)
        self.at = at
        self.message = message


def too_deep(at: Location, what: str) -> LimitError:
    return LimitError(at, f"{what} are nested more than {DEEPEST_NESTING} deep")


def encode(text: str) -> bytes:
    """The bytes that `text` was decoded from."""
    return text.encode(errors="surrogateescape")


class Source:
    """A decoded file. A byte that is not UTF-8 is one lone surrogate, which `encode` restores."""

    def __init__(self, data: bytes, name: str) -> None:
        self.name = name
        start = Location(name, 1, 1)
        if len(data) > LARGEST_FILE:
            message = f"the file has {len(data):,} bytes; the limit is {LARGEST_FILE >> 20} MiB"
            raise LimitError(start, message)
        if encoding := _wide_encoding(data):
            raise ReadError(start, f"the file is encoded as {encoding}; save it as UTF-8")
        self.text = data.removeprefix(codecs.BOM_UTF8).decode(errors="surrogateescape")
        if "\n" not in self.text:  # a C++ compiler takes a lone CR for the end of a line too
            self.text = self.text.replace("\r", "\n")
        self._offset = self._line_start = 0
        self._line = 1

    def locate(self, offset: int) -> Location:
        """The location of `offset`. The cost is proportional to the distance from the last one."""
        if offset < self._offset:
            self._line -= self.text.count("\n", offset, self._offset)
            if offset < self._line_start:
                self._line_start = self.text.rfind("\n", 0, offset) + 1
        elif newlines := self.text.count("\n", self._offset, offset):
            self._line += newlines
            self._line_start = self.text.rfind("\n", 0, offset) + 1
        self._offset = offset
        return Location(self.name, self._line, offset - self._line_start + 1)


def _wide_encoding(data: bytes) -> str | None:
    if data.startswith((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE)):
        return "UTF-32"
    if data.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "UTF-16"
    zeros = [byte == 0 for byte in data[:4]]
    return "UTF-16" if zeros in ([False, True] * 2, [True, False] * 2) else None
