"""Identifiers and literals in generated C++."""

import re
from collections.abc import Iterable

from xdsl.ir import SSAValue

from choreo_dialect.provenance import name_of

from .derived_names import derived_name

_ESCAPES = {ord('"'): '\\"', ord("\\"): "\\\\", ord("\n"): "\\n", ord("\t"): "\\t"}
IDENTIFIER = re.compile(r"[A-Za-z_]\w*")


def quoted(text: bytes) -> str:
    """A string literal for any bytes. Octal escapes cannot run on into the next character."""
    characters = (_ESCAPES.get(b) or (chr(b) if 32 <= b < 127 else f"\\{b:03o}") for b in text)
    return '"' + "".join(characters).replace("??", "?\\?").replace("??", "?\\?") + '"'


class Names:
    """Unique C++ names: the user's name plus `_`, which avoids keywords and library macros."""

    def __init__(self, reserved: Iterable[str]) -> None:
        self._taken = set(reserved)
        self._next: dict[str, int] = {}
        self._names: dict[SSAValue, str] = {}

    def of(self, value: SSAValue, default: str = "") -> str:
        if value not in self._names:
            self._names[value] = self.fresh(name_of(value) or default or derived_name(value) or "v")
        return self._names[value]

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"[^A-Za-z0-9_.]", lambda match: f"u{ord(match[0]):x}", hint)
        stem = re.sub(r"[_.]+", "_", stem).strip("_")
        stem = stem if stem[:1].isalpha() and not stem.startswith("co_") else f"v{stem}"
        number = self._next.get(stem, 1)
        while (name := f"{stem}_{number}" if number > 1 else f"{stem}_") in self._taken:
            number += 1
        self._next[stem] = number + 1
        self._taken.add(name)
        return name
