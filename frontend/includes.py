"""`#include "lib.co"`: the file's text takes the place of the directive."""

import os
import re
from collections.abc import Sequence

from choreo_dialect.diagnostics import Location

from .source import LARGEST_FILE, LimitError, ReadError, Source

_QUOTED = re.compile(r'"([^"]+)"')
_CHOREO_FILE = re.compile(r'["<]([^"<>]+\.co)[">]')
_MOST_INCLUDES = 1000
_DEEPEST = 32


def choreo_file_in(operand: str) -> str | None:
    found = _CHOREO_FILE.fullmatch(operand)
    return found and found[1]


class Includes:
    def __init__(self, main: Source, folders: Sequence[str]) -> None:
        """`folders` begins with that of the main file."""
        self.sources = [main]
        self.open = [main]
        self._folders = folders or [os.path.dirname(main.name)]
        self._read_once: set[str] = set()

    def mark_once(self) -> None:
        self._read_once.add(os.path.realpath(self.open[-1].name))

    def read(self, name: str, at: Location) -> Source | None:
        """None for a file that has said `#pragma once`."""
        folders = [*(os.path.dirname(each.name) for each in self.open[1:][-1:]), *self._folders]
        paths = (os.path.join(folder, name).removeprefix("./") for folder in folders)
        if not (path := next(filter(os.path.isfile, paths), None)):
            message = f"cannot find '{name}' beside this file, or in a folder of -I"
            raise ReadError(at, message, code="undefined-name")
        if os.path.realpath(path) in self._read_once:
            return None
        if len(self.open) > _DEEPEST:
            message = f"includes are nested more than {_DEEPEST} deep; is '#pragma once' missing?"
            raise LimitError(at, message)
        try:
            with open(path, "rb") as file:
                self.sources.append(source := Source(file.read(LARGEST_FILE + 1), path))
        except OSError as error:
            message = f"cannot read {path}: {error.strerror}"
            raise ReadError(at, message, code="undefined-name") from None
        size = sum(len(each.text) for each in self.sources)
        if len(self.sources) > _MOST_INCLUDES or size > LARGEST_FILE:
            limits = f"{_MOST_INCLUDES} files, of {LARGEST_FILE >> 20} MiB in all"
            raise LimitError(at, f"a file includes at most {limits}")
        return source

    def relocated(self, operand: str) -> str:
        """An included file's text ends up elsewhere, so a header beside it needs its whole path."""
        if len(self.open) > 1 and (quoted := _QUOTED.fullmatch(operand)):
            path = os.path.abspath(os.path.join(os.path.dirname(self.open[-1].name), quoted[1]))
            return f'"{path}"' if os.path.isfile(path) else operand
        return operand
