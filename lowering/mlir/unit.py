"""What the functions of a module share: symbols, support functions and locations."""

import re
from collections.abc import Iterable
from pathlib import Path

from choreo_dialect.diagnostics import Location

_SYMBOL = re.compile(r"@(\w+)")
_SUPPORT = {
    found[1]: text.strip()
    for text in Path(__file__).with_name("support.mlir").read_text().split("\n\n")
    if (found := _SYMBOL.search(text))
}
_LIBM = """
    acos asin atan atan2 ceil cos cosh exp exp2 fabs floor fma fmax fmin ldexp log pow round sin
    sincos sinh sqrt tan tanh
    """.split()  # noqa: SIM905
_CALLED_BY_LOWERINGS = (
    *("malloc", "calloc", "aligned_alloc", "free", "memcpy", "memmove", "memset", "memrefCopy"),
    *(name + suffix for name in _LIBM for suffix in ("", "f")),
)


def string(text: bytes) -> str:
    plain = (chr(b) if 32 <= b < 127 and b not in b'"\\' else f"\\{b:02X}" for b in text)
    return f'"{"".join(plain)}"'


class Symbols:
    """Names that are also C identifiers. One that is taken gets `_1`, `_2` and so on."""

    def __init__(self, reserved: Iterable[str] = ()) -> None:
        self._taken = set(reserved)
        self._last: dict[str, int] = {}

    def fresh(self, hint: str) -> str:
        stem = re.sub(r"::|\.", "_", hint.removeprefix("::"))
        name = stem = re.sub(r"[^A-Za-z0-9_]|^\d", lambda found: f"u{ord(found[0]):x}", stem)
        while name in self._taken:
            self._last[stem] = self._last.get(stem, 0) + 1
            name = f"{stem}_{self._last[stem]}"
        self._taken.add(name)
        return name


def module_symbols() -> Symbols:
    return Symbols([*_SUPPORT, *_CALLED_BY_LOWERINGS, "main"])


class Unit:
    def __init__(self, symbols: Symbols) -> None:
        self.symbols = symbols
        self.definitions: list[str] = []
        """Generated functions and globals, which follow the user's."""
        self._support: dict[str, str] = {}
        self._locations: dict[Location, str] = {}

    def refer_to(self, symbol: str) -> None:
        """If it is in `support.mlir`, the module gets it, with all that it needs."""
        if symbol in _SUPPORT and symbol not in self._support:
            self._support[symbol] = _SUPPORT[symbol]
            for needed in _SYMBOL.findall(_SUPPORT[symbol]):
                self.refer_to(needed)

    def location(self, at: Location) -> str:
        return f"loc({self._locations.setdefault(at, f'#loc{len(self._locations)}')})"

    def module(self, functions: Iterable[str], at: Location) -> str:
        body = "\n\n".join([*functions, *self.definitions, *self._support.values()])
        lines = ["module {", re.sub(r"(?m)^(?=.)", "  ", body), f"}} {self.location(at)}"]
        for (file, line, column), alias in self._locations.items():
            lines.append(f"{alias} = loc({string(file.encode(errors='replace'))}:{line}:{column})")
        return "\n".join([*lines, ""])
