"""The macros of the C++ compiler and of headers, which only that compiler can tell."""

import re
from collections.abc import Mapping, Sequence
from typing import Protocol

from .macros import PLACES, Macros, parse_definition
from .source import ReadError
from .tokens import NOWHERE

_ANSWER = "co_condition_holds"
# What the macros of <cmath> expand to, in Choreo's words.
_TRANSLATIONS = ("__builtin_inff() inf", "__builtin_huge_valf() inf")


class HostCompiler(Protocol):
    """An answer has what follows `#define ` for each name, and is None if there is none."""

    forces_headers: bool
    may_define_macros: bool
    is_for_gpu: bool
    own_folders: tuple[str, ...]
    """That of the source, and those that the user names."""

    def command_line_macros(self) -> Mapping[str, str] | None: ...

    def macros_after(self, directives: str) -> Mapping[str, str] | None: ...

    def headers_after(self, directives: str) -> Sequence[str]:
        """The text of each header that they include, and that the runtime does not."""
        ...

    def own_headers_after(self, directives: str) -> Sequence[str]:
        """Only those beside the source or in a folder that the user names."""
        ...


def with_command_line(defines: Mapping[str, str], compiler: HostCompiler) -> Mapping[str, str]:
    """`defines`, as the compiler's other `-D` and `-U` flags leave them."""
    answer = compiler.command_line_macros()
    if answer is None:
        return defines
    heads = {head.partition("(")[0]: head for head in defines}
    merged = {
        head: defines[head]
        for name, head in heads.items()
        if name not in answer and ("#" in defines[head] or not name.isidentifier())
    }  # The compiler has refused these.
    for name, definition in answer.items():
        if name in heads or not name.startswith("_"):  # It passes some of its own as flags.
            head, _, text = definition.partition(" ")
            merged[head] = text
    return merged


class OutsideMacros:
    """Follows the live directives of C++ text, and brings in what they make the compiler define."""

    def __init__(self, macros: Macros, compiler: HostCompiler | None) -> None:
        self._macros = macros
        self._compiler = compiler
        self._directives: list[str] = []
        self._through_last_include = 0
        self._changed_since: set[str] = set()
        self._is_current = False

    def change(self, name: str, directive: str) -> None:
        self._directives.append(directive + "\n")
        self._changed_since.add(name)

    def include(self, directive: str) -> None:
        self._directives.append(directive + "\n")
        self._through_last_include = len(self._directives)
        self._changed_since.clear()
        self._is_current = False

    def update(self) -> None:
        if self._is_current or not self._compiler:
            return
        self._is_current = True
        question = "".join(self._directives[: self._through_last_include])
        if (answer := self._compiler.macros_after(question)) is None:
            return
        macros = self._macros
        own = {name for name, macro in macros.table.items() if macro.doubt or macro.is_choreo_only}
        kept = {*own, *self._changed_since, *PLACES}
        for name in macros.table.keys() - answer.keys() - kept:
            del macros.table[name]
        for text in (*_TRANSLATIONS, *(answer[name] for name in answer.keys() - kept)):
            try:
                macro = parse_definition(text, NOWHERE)
            except ReadError:  # such as a name with a `$`
                continue
            macros.table[macro.name] = macro
            if macro.name not in macros.claimed:
                macros.foreign.add(macro.name)

    def headers(self) -> Sequence[str]:
        question = "".join(self._directives[: self._through_last_include])
        return self._compiler.headers_after(question) if self._compiler else ()

    def device_headers(self) -> Sequence[str]:
        """Those that may define a kernel's callees. Libraries are known by their names."""
        if not (self._compiler and self._compiler.is_for_gpu):
            return ()
        question = "".join(self._directives[: self._through_last_include])
        return self._compiler.own_headers_after(question)

    def decide(self, condition: str) -> bool | None:
        """For one that asks the compiler something, as `__has_include` does."""
        if not self._compiler:
            return None
        asked = f"#if {condition}\n#define {_ANSWER}\n#endif\n"
        answer = self._compiler.macros_after("".join((*self._directives, asked)))
        return None if answer is None else _ANSWER in answer


def is_built_in(name: str) -> bool:
    """Whether a compiler may know it without listing it among its macros."""
    return bool(re.match(r"__(?:has_|is_|(?:COUNTER|DATE|TIME|INCLUDE_LEVEL|FILE_NAME)__$)", name))
