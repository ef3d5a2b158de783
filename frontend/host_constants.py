"""The `constexpr` integers and the aliases of element types that C++ has outside its functions.

This is no C++ parser, so the output asserts each value that a function has used.
"""

import re
from collections.abc import Iterator

from choreo_dialect.scalar_table import ROWS

from . import syntax
from .conditions import integer_value
from .declared_names import declared_names
from .elaborate.spelling import descendants
from .macros import Macros
from .substitution import Arguments
from .tokens import TYPE_NAMES, UNRESERVED_TYPES

_ELEMENT_TYPES = {
    **{alias: row.name for row in ROWS.values() for alias in (row.name, *row.aliases)},
    **{row.cpp: row.name for row in ROWS.values()},
    **{f"{row.numpy}_t": row.name for row in ROWS.values() if "int" in row.numpy},
    **{"signed char": "s8", "short": "s16", "int": "s32"},
    **{"unsigned char": "u8", "unsigned short": "u16", "unsigned": "u32", "unsigned int": "u32"},
}
_INTEGER_TYPES = {
    **{word: name for word, name in _ELEMENT_TYPES.items() if name[0] in "su" or name == "bool"},
    **dict.fromkeys(("long", "long int", "long long", "ptrdiff_t"), "s64"),
    **dict.fromkeys(("unsigned long", "unsigned long long", "size_t"), "u64"),
}
_STATEMENT = re.compile(r"((?:[^{};=]++|=\s*\{[^{};]*\}|=)*+)([{};])")
_OPENS_SCOPE = re.compile(r'\b(?:namespace(?:\s+([\w:]+))?|extern\s*"")\s*\Z')
_ALIAS = re.compile(r"using (?P<a>\w+) ?= ?(?P<b>.+)|typedef (?P<d>.+) (?P<c>\w+)")
_CONSTANT = re.compile(
    r"(?:(?:static|inline) )*(?:(?:const|constexpr) )+(?:static )?([\w: ]+?) (\w+ ?=.*)"
)
_DECLARATOR = re.compile(r"(\w+) ?= ?((?:[^,(]|\([^=]*\))+)")
_LONGEST_STATEMENT = 1000

_Value = str | syntax.Integer | None
"""None stands for a declaration that only C++ can read."""


def _plain(type: str) -> str:
    return re.sub(r"^(?:::)?(?:std|choreo)::", "", type.strip())


def integer_type(spelling: str) -> str | None:
    return _INTEGER_TYPES.get(_plain(spelling))


class HostConstants:
    """Reads the live C++ as it comes, and works out a constant when it is first asked for."""

    def __init__(self, code: list[str], macros: Macros) -> None:
        self._code, self._macros = code, macros
        self._read = 0
        self._open: list[tuple[str, ...] | None] = []
        """For each open brace, the namespaces that it opens; None for any other kind."""
        self._declared: dict[str, dict[tuple[str, ...], tuple[str, str] | None]] = {}
        self._values: dict[tuple[str, tuple[str, ...]], _Value] = {}

    def catch_up(self) -> None:
        text, self._read = " ".join(self._code[self._read :]), len(self._code)
        position = 0
        while found := _STATEMENT.match(text, position):
            position, statement = found.end(), found[1][-_LONGEST_STATEMENT:]
            if found[2] == "{":
                head = _OPENS_SCOPE.search(statement)
                self._open.append(head and tuple(filter(None, (head[1] or "").split("::"))))
            elif found[2] == "}":
                del self._open[-1:]
            elif None not in self._open:
                self._declare(" ".join(statement.split()))

    @property
    def namespaces(self) -> tuple[str, ...]:
        return tuple(name for names in self._open for name in names or ())

    def _declare(self, statement: str) -> None:
        found: list[tuple[str, str, str]] = []
        if alias := _ALIAS.fullmatch(statement):
            found.append((alias["a"] or alias["c"], alias["b"] or alias["d"], ""))
        elif constant := _CONSTANT.fullmatch(statement):
            found += ((name, constant[1], text) for name, text in _DECLARATOR.findall(constant[2]))
        for name, type, text in found:
            by_scope = self._declared.setdefault(name, {})
            if by_scope.setdefault(self.namespaces, (type, text)) != (type, text):
                by_scope[self.namespaces] = None  # under a condition that has no one answer

    def value(self, name: str, scope: tuple[str, ...] | None = None) -> _Value:
        scope, by_scope = self.namespaces if scope is None else scope, self._declared.get(name, {})
        homes = (scope[:depth] for depth in range(len(scope), -1, -1))
        home = next(filter(by_scope.__contains__, homes), None)
        if home is None or not (declaration := by_scope[home]):
            return None
        if (name, home) not in self._values:
            self._values[name, home] = None  # It may name itself.
            type, text = declaration
            self._values[name, home] = (
                self._typed(type, text, home) if text else self.element_type(type, home)
            )
        return self._values[name, home]

    def _typed(self, type: str, text: str, scope: tuple[str, ...]) -> syntax.Integer | None:
        value = self.integer(text.strip(" {}"), scope)
        if type == "auto" and value is not None:
            return syntax.Integer(value, "s32" if abs(value) < 1 << 31 else "s64")
        name = integer_type(type) or integer_type(self.element_type(type, scope) or "")
        return syntax.Integer(value, name) if name and value is not None else None

    def element_type(self, text: str, scope: tuple[str, ...] | None = None) -> str | None:
        word = _plain(self._macros.spelled_out(text))
        alias = self.value(word, scope)
        return alias if isinstance(alias, str) else _ELEMENT_TYPES.get(word)

    def integer(self, text: str, scope: tuple[str, ...] | None = None) -> int | None:
        def spelled(name: re.Match[str]) -> str:
            if name[1] and (type := self.element_type(name[1], scope)):
                return str(ROWS[type].bytes)
            found = self.value(name[0], scope)
            return f"({found.value})" if isinstance(found, syntax.Integer) else name[0]

        expanded = self._macros.spelled_out(text)
        return integer_value(re.sub(r"sizeof ?\(([\w: ]+)\)|\b[^\W\d]\w*", spelled, expanded))

    def __contains__(self, word: object) -> bool:
        """Whether it is an alias of an element type."""
        return word in self._declared and isinstance(self.value(str(word)), str)

    def used_by(self, function: syntax.Function) -> Arguments:
        """A name that the function declares is its own, and C++ reads the arguments of `k<N>`."""
        if not self._declared:
            return {}
        nodes = list(descendants(function))
        calls = (node for node in nodes if isinstance(node, syntax.Call))
        left_to_cpp = {argument for call in calls for argument in call.template_arguments}
        nodes = [node for node in nodes if node not in left_to_cpp]
        names = {node.text for node in nodes if isinstance(node, syntax.Name)}
        types = {node.text for node in nodes if isinstance(node, syntax.TypeName)}
        types -= {*TYPE_NAMES, *UNRESERVED_TYPES, "stream"}
        candidates = sorted((names | types).intersection(self._declared) - declared_names(function))
        values = ((name, self.value(name)) for name in candidates)
        return {
            name: value
            for name, value in values
            if value and name in (types if isinstance(value, str) else names)
        }


def holds(name: str, value: str | syntax.Integer) -> str:
    """The C++ condition that a name has this value."""
    if isinstance(value, str):
        return f"::std::is_same_v<{name}, {value if value == 'bool' else '::choreo::' + value}>"
    return f"{name} == {value.value}{'u' * (value.value >= 1 << 63)}"


def assertions(arguments: Arguments) -> Iterator[str]:
    for name, value in arguments.items():
        yield f'static_assert({holds(name, value)}, "Choreo has misread {name}; use a macro");'
