"""Reads the TOML file that describes a DMA machine."""

import re
import tomllib
from collections.abc import Callable, Iterator
from difflib import get_close_matches
from typing import Any, NamedTuple, NoReturn, cast

from ..targets.chip import MOST_DIMENSIONS, Chip
from .errors import ToolError
from .sizes import byte_count

_LARGEST_FILE = 1 << 16


class _Key(NamedTuple):
    """`read` gives the value for the field of `Chip`, or None if it is not what is `wanted`."""

    field: str
    wanted: str
    read: Callable[[object], int | None]


def _number(field: str, most: int) -> _Key:
    def read(value: object) -> int | None:
        return value if type(value) is int and 1 <= value <= most else None

    return _Key(field, f"a whole number from 1 to {most}", read)


def _switch(field: str) -> _Key:
    def read(value: object) -> bool | None:
        return value if isinstance(value, bool) else None

    return _Key(field, "true or false", read)


def _capacity(field: str) -> _Key:
    def read(value: object) -> int | None:
        count = byte_count(value) if isinstance(value, str) else value
        return count if type(count) is int and 0 <= count <= 1 << 40 else None

    return _Key(field, 'a number of bytes, such as 65536 or "64K"', read)


def _alignment(value: object) -> int | None:
    return value if type(value) is int and 1 <= value <= 4096 and value.bit_count() == 1 else None


_TABLES = {
    "dma": {
        "max_rank": _number("max_rank", MOST_DIMENSIONS),
        "max_extent": _number("max_extent", Chip().max_extent),
        "alignment": _Key("alignment", "a power of two from 1 to 4096", _alignment),
        "channels": _number("channels", 1024),
        "transpose": _switch("transpose"),
        "pad": _switch("pad"),
    },
    "local": {"bytes": _capacity("local_bytes")},
    "shared": {"bytes": _capacity("shared_bytes")},
}


def read_machine(path: str) -> Chip:
    try:
        with open(path, encoding="utf-8-sig", errors="replace") as file:
            text = file.read(_LARGEST_FILE + 1)
    except OSError as error:
        raise ToolError(f"cannot read {path}: {error.strerror}") from None
    return _Reader(path, text).read()


class _Reader:
    def __init__(self, path: str, text: str) -> None:
        self.path, self.text = path, text
        self.errors: list[str] = []

    def read(self) -> Chip:
        fields = dict(self._fields(self._parse()))
        if self.errors:
            self._give_up()
        return Chip()._replace(**fields)

    def _give_up(self) -> NoReturn:
        raise ToolError("", "".join(self.errors))

    def _parse(self) -> dict[str, Any]:
        try:
            if len(self.text) <= _LARGEST_FILE:
                return tomllib.loads(self.text)
            self._report(1, 1, f"a machine file has at most {_LARGEST_FILE} bytes", "limit")
        except RecursionError:
            self._report(1, 1, "its values are nested too deeply", "limit")
        except ValueError as error:
            message, _, place = str(error).partition(" (at ")
            line, column = map(int, re.findall(r"\d+", place) or (self.text.count("\n") + 1, 1))
            self._report(line, column, message[:1].lower() + message[1:], "syntax")
        self._give_up()

    def _fields(self, document: dict[str, Any]) -> Iterator[tuple[str, Any]]:
        for table, entries in document.items():
            if table not in _TABLES or not isinstance(entries, dict):
                home = next((name for name, keys in _TABLES.items() if table in keys), None)
                tables = ", ".join(f"[{name}]" for name in _TABLES)
                hint = f"it belongs under [{home}]" if home else f"the tables are {tables}"
                self._report_at([table], f"`{table}` is not a table of a machine; {hint}")
                continue
            keys = _TABLES[table]
            for name, value in cast(dict[str, object], entries).items():
                if name not in keys:
                    close = get_close_matches(name, keys, 1)
                    hint = f"did you mean `{close[0]}`?" if close else f"it has {', '.join(keys)}"
                    self._report_at([table, name], f"[{table}] has no key `{name}`; {hint}")
                elif (setting := keys[name].read(value)) is None:
                    message = f"`{name}` must be {keys[name].wanted}"
                    self._report_at([table, name], message, "invalid-value")
                else:
                    yield keys[name].field, setting

    def _report_at(self, names: list[str], message: str, code: str = "undefined-name") -> None:
        """tomllib keeps no places, so this finds each name in turn, outside the comments."""
        bare, start = re.sub(r"#.*", lambda found: " " * len(found[0]), self.text), 0
        for name in names:
            key = re.compile(rf"(?<![\w-]){re.escape(name)}(?=[\"']?\s*[=.\]])")
            start = found.start() if (found := key.search(bare, start)) else start
        self._report(
            bare.count("\n", 0, start) + 1, start - bare.rfind("\n", 0, start), message, code
        )

    def _report(self, line: int, column: int, message: str, code: str) -> None:
        shown = self.text.split("\n")[line - 1][:200]
        heading = f"{self.path}:{line}:{column}: error: {message} [{code}]"
        self.errors.append(f"{heading}\n{shown}\n{'^':>{min(column, 200)}}\n")
