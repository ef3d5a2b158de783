"""C++ that fails to compile if a macro is not what the translation took it for."""

import re
from collections.abc import Collection, Iterable
from typing import NamedTuple

from choreo_dialect.diagnostics import Location

from . import syntax
from .macro_origins import Origin, Reach
from .macros import PLACES, Expander, Macros
from .source import ReadError, encode
from .tokens import END, NOWHERE, Token, spell, tokenize

_LONGEST_COMPARED = 10_000
_UNSTEADY = re.compile(r"\b(?:_Pragma|__(?:COUNTER|DATE|TIME|TIMESTAMP)__)\b")


class Guard(NamedTuple):
    """`condition` is for `#if`, and `expansion` is a use of a macro with what it must give."""

    at: Location
    names: tuple[str, ...]
    origin: Origin
    condition: str
    expansion: tuple[str, str] | None = None


def branch_guard(
    at: Location, condition: str, names: Iterable[str], origin: Origin, *, holds: bool
) -> Guard:
    return Guard(at, tuple(sorted(names)), origin, f"{'!' * (not holds)}({condition})")


def macro_guard(at: Location, name: str, origin: Origin, macros: Macros) -> Guard | None:
    """None for a macro that C++ never sees."""
    macro = macros.table.get(name)
    if macro is None:
        return Guard(at, (name,), origin, f"!defined({name})")
    if macro.doubt or macro.is_choreo_only or name.startswith("__builtin_"):
        return None
    use = name
    if macro.parameters is not None:
        use += f"({', '.join(f'co_{number}' for number in range(len(macro.parameters)))})"
    expanded = _expansion(use, macros)
    expansion = None if expanded is None else (use, expanded)
    return Guard(at, (name,), origin, f"defined({name})", expansion)


def _expansion(use: str, macros: Macros) -> str | None:
    """None unless C++ can make a string of it, and the same one."""
    tokens, errors = tokenize(use), list[ReadError]()
    expander = Expander(macros, lambda: next(tokens, Token(END, "", NOWHERE)), errors.append)
    expanded: list[Token] = []
    with macros.watching() as consulted:
        while (token := expander.next()).kind != END:
            expanded.append(token)
    nested = (macros.table[name] for name in consulted)
    text = spell(expanded)
    is_comparable = (
        not errors
        and not any(m.is_choreo_only or m.name.startswith((*PLACES, "__builtin_")) for m in nested)
        and all(token.kind not in ("UNCLOSED", "STRAY") for token in expanded)
        and len(text) <= _LONGEST_COMPARED
        and not _UNSTEADY.search(text)
    )
    return text if is_comparable else None


def guard_text(guard: Guard, unseen_by_cpp: Collection[str]) -> syntax.HostText:
    """A build may leave out the `-D` of a macro that C++ has no use for."""
    causes = sorted(guard.origin.causes.difference(guard.names))
    subject = " or ".join(guard.names) + (f" (set by {', '.join(causes)})" if causes else "")
    message = _literal(
        f"the macro {subject} differs from what Choreo saw: "
        "translate with the CXX, CXXFLAGS, -D and -I of this build"
    )
    line = f"#line {guard.at.line}"
    lines = [f"#if !({guard.condition})", line, f"#error {message}"]
    if guard.expansion:
        use, text = guard.expansion
        same = f"::choreo::detail::co_same_tokens(CHOREO_EXPANDED({use}), {_literal(text)})"
        lines += ("#else", line, f"static_assert({same}, {message});")
    lines.append("#endif")
    given = sorted(guard.origin.causes)
    if guard.origin.reach is Reach.COMMAND_LINE and all(name in unseen_by_cpp for name in given):
        lines = [f"#if {' && '.join(f'defined({name})' for name in given)}", *lines, "#endif"]
    return syntax.HostText(guard.at, encode("\n".join(lines) + "\n"))


def _literal(text: str) -> str:
    escaped = (
        chr(byte) if 32 <= byte < 127 and byte not in b'"\\?' else f"\\{byte:03o}"
        for byte in encode(text)
    )
    return f'"{"".join(escaped)}"'


def split_at(piece: syntax.HostText, places: Iterable[Location]) -> list[syntax.HostText]:
    """Each place is on a later line than the one before, and begins a part."""
    parts: list[syntax.HostText] = []
    lines = piece.text.decode(errors="surrogateescape").split("\n")
    at, first = piece.at, 0
    for place in places:
        last = place.line - piece.at.line
        column = place.column - (at.column if last == first else 1)
        before = "\n".join([*lines[first:last], lines[last][:column]])
        parts += [syntax.HostText(at, encode(before))] * bool(before)
        lines[last] = lines[last][column:]
        at, first = place, last
    return [*parts, syntax.HostText(at, encode("\n".join(lines[first:])))]
