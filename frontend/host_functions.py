"""What the declarations in the C++ text tell about the functions that `call` may name.

This is no C++ parser. What it does not recognise gives no facts, which is always safe.
"""

import re
from collections.abc import Generator, Iterable, Mapping
from typing import NamedTuple

from choreo_dialect.scalar_table import ROWS

from .host_facts import HostDeclaration, HostFunction

_DELIMITER = re.compile(r"[{};]")
_BRACE = re.compile(r"[{}]")
_TOKEN = re.compile(r"\w+|::|->|\.\.\.|\S")
_CLOSERS = {"(": ")", "[": "]", "<": ">", "{": "}"}
_DEVICE_MARKS = frozenset(("__device__", "__co_device__", "__co_any__", "constexpr"))
_MACRO = re.compile(r"[A-Z_][A-Z0-9_]{2,}")
_ANNOTATIONS = ("__attribute__", "__declspec", "__launch_bounds__", "alignas")
_NOT_DECLARATIONS = frozenset(("=", "operator", "typedef", "using", "~", "static_assert"))
_NOT_CODE = re.compile(
    r"//[^\n]*|/\*.*?\*/|^[ \t]*#(?:\\\r?\n|[^\n])*|'(?:\\.|[^'\\])'"
    r'|extern\s*"C(?:\+\+)?"\s*\{?|"(?:\\.|[^"\\\n])*"',
    re.M | re.S,
)
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_OPENED = re.compile(r"\busing\s+namespace\s+(?:[\w\s]*::)*\s*(\w+)")
_ELEMENTS = {
    spelling: row.name for row in ROWS.values() for spelling in (row.name, row.cpp) if spelling
}
_RESULTS = {
    **_ELEMENTS,
    **{f"{row.numpy}_t": row.name for row in ROWS.values() if "int" in row.numpy},
    **{"signed char": "s8", "short": "s16", "long": "s64", "long long": "s64", "size_t": "u64"},
    **{"unsigned char": "u8", "unsigned short": "u16", "unsigned int": "u32"},
    **{"unsigned long": "u64", "unsigned long long": "u64"},
}
_BESIDE_RESULTS = _DEVICE_MARKS | {
    *("static", "inline", "extern", '"', "const", "template", "__host__", "__co_host__"),
    *("std", "choreo", "::"),
}
_NUMBER_TYPES = (*_ELEMENTS, "long", "short", "char", "signed", "size_t", "int64_t", "int32_t")
_PLAIN_WORDS = frozenset(
    (*_NUMBER_TYPES, "const", "__restrict__", "__restrict", "true", "false", "void")
) | {"for", "while", "do", "if", "else", "return", "break", "continue"}
_PLAIN_VARIABLE = re.compile(
    rf"\b(?:{'|'.join(_NUMBER_TYPES)})\b(?:[\s*&]|\b(?:const|__restrict(?:__)?)\b)++(?=(\w+))"
)
_CALLED = re.compile(r"\b([A-Za-z_]\w*)\s*[({]")


class _Head(NamedTuple):
    """The tokens of a declaration up to its body."""

    tokens: list[str]
    scopes: tuple[str, ...]
    body: str | None


def choreo_function_mark(ordinal: int) -> str:
    """What stands for a Choreo function in the code that `find_host_functions` gets."""
    return f"; __co__ {ordinal};"


def find_host_functions(code: str, macros: frozenset[str]) -> dict[str, HostFunction]:
    """`code` is live C++ without comments or directives, and with its literals emptied."""
    functions: dict[str, HostFunction] = {}
    others: list[tuple[str, HostDeclaration]] = []
    mentions: dict[str, set[str]] = {}
    opened, above = set(_OPENED.findall(code)), 0
    for head in _declarations(code):
        if head.tokens[:1] == ["__co__"] and head.tokens[-1].isdigit():
            above = int(head.tokens[-1])
            continue
        declaration = HostDeclaration(head.scopes, above, opened)
        if (opening := _opening(head.tokens)) is None:
            others += [(name, declaration) for name in _other_names(head.tokens)]
            continue
        before = [token for token in head.tokens[:opening] if token[0] != "<"]
        name = before[-1]
        while before[-2:-1] == ["::"] and len(before) > 3:  # `void a::k() {}` declares nothing new
            declaration.scopes = (*head.scopes, before[-3], *declaration.scopes[len(head.scopes) :])
            del before[-3:-1]
        function = functions.setdefault(name, HostFunction([]))
        function.declarations.append(declaration)
        function.by_reference |= _describe(declaration, head.tokens[opening], macros)
        # A macro, perhaps of a header, may stand for a mark.
        marks = (w in _DEVICE_MARKS or w in macros or _MACRO.fullmatch(w) for w in before[:-1])
        function.device |= any(marks)
        declaration.may_throw = _may_throw(head, opening, macros)
        result = [word for word in before[:-1] if word not in _BESIDE_RESULTS]
        declaration.result = _RESULTS.get(" ".join(result)) if macros.isdisjoint(result) else None
        mentions.setdefault(name, set()).update(_WORD.findall(head.body or ""))
    for name, declaration in others:
        if name in functions:
            functions[name].declarations.append(declaration)
    throwing = {"throw"}
    while more := {name for name, words in mentions.items() if words & throwing} - throwing:
        throwing |= more
    for name in throwing & functions.keys():
        functions[name].is_seen_to_throw = True
    return functions


def add_overloads(
    functions: Mapping[str, HostFunction], headers: Iterable[str], macros: frozenset[str]
) -> None:
    """A header may declare another function of the same name, which the call may mean instead."""
    named = re.compile(rf"\b(?:{'|'.join(map(re.escape, functions))})\b")
    for text in filter(named.search, headers):
        for name, found in find_host_functions(_NOT_CODE.sub(" ", text), macros).items():
            if name in functions:
                functions[name].declarations += found.declarations


def _declarations(code: str) -> Generator[_Head]:
    """Each declaration in a namespace, and each static member."""
    scopes: list[tuple[list[str], bool]] = [([], False)]
    start = position = parentheses = 0
    while delimiter := _DELIMITER.search(code, position):
        end = delimiter.start()
        parentheses += code.count("(", position, end) - code.count(")", position, end)
        position = end + 1
        is_brace = delimiter[0] == "{"
        if is_brace and parentheses > 0:
            position = _after_body(code, position)
            continue
        head = _grouped(_TOKEN.findall(code[start:end]))
        has_parameters = any(token[0] == "(" for token in head)
        if delimiter[0] == "}":
            del scopes[max(len(scopes) - 1, 1) :]
        elif is_brace and ("namespace" in head or head[-3:] == ["extern", '"', '"']):
            names = head[head.index("namespace") + 1 :] if "namespace" in head else []
            scopes.append(
                ([] if "inline" in head else list(filter(str.isidentifier, names)), False)
            )
        elif is_brace and not has_parameters and ("struct" in head or "class" in head):
            keyword = head.index("struct" if "struct" in head else "class")
            scopes.append((head[keyword + 1 : keyword + 2], True))
        else:
            body = code[position : (position := _after_body(code, position))] if is_brace else None
            if head and (not scopes[-1][1] or "static" in head or head[0] == "__co__"):
                yield _Head(head, tuple(name for names, _ in scopes for name in names), body)
        start, parentheses = position, 0


def _after_body(code: str, position: int) -> int:
    depth = 1
    for brace in _BRACE.finditer(code, position):
        depth += 1 if brace[0] == "{" else -1
        if not depth:
            return brace.end()
    return len(code)


def _grouped(tokens: list[str]) -> list[str]:
    """Each outermost bracketed group as one token, without attributes."""
    grouped: list[str] = []
    closers: list[str] = []
    start = 0
    for index, token in enumerate(tokens):
        if token in _CLOSERS and (token != "<" or not closers or closers[-1] == ">"):
            start = start if closers else index
            closers.append(_CLOSERS[token])
        elif not closers:
            grouped.append(token)
        elif token == closers[-1]:
            closers.pop()
            if closers:
                continue
            group = " ".join(tokens[start : index + 1])
            if grouped and grouped[-1] in _ANNOTATIONS:
                grouped.pop()
            elif not group.startswith("[ ["):
                grouped.append(group)
    return grouped


def _opening(head: list[str]) -> int | None:
    """Where the parameters stand, if this declares a function."""
    groups = (n for n, token in enumerate(head) if token[0] == "(" and n)
    opening = next((n for n in groups if head[n - 1] != "decltype"), 0)
    before = head[:opening]
    if before and before[-1][0] == "<":
        before.pop()
    if len(before) < 2 or not before[-1].isidentifier() or _NOT_DECLARATIONS & set(before):
        return None
    return opening


def _other_names(head: list[str]) -> list[str]:
    """What may be declared by other means, as by `auto k = [](..) {..}` or `using std::k`."""
    declarators = head[: head.index("=")] if "=" in head else head
    return [word for token in declarators for word in _WORD.findall(token)]


def _describe(declaration: HostDeclaration, group: str, macros: frozenset[str]) -> frozenset[int]:
    """Note what the parameters tell, and return the positions of references that may be written."""
    tokens = _grouped(group.split()[1:-1])
    parameters = [] if tokens in ([], ["void"]) else list(_parameters(tokens, macros))
    read_only, by_reference, elements = set[int](), set[int](), list[str | None]()
    for position, words in enumerate(parameters):
        marks = [index for index, word in enumerate(words) if word[0] in "*[(&"]
        shape = "".join(words[index][0] for index in marks)
        is_pointer = shape == "*" or (shape and not shape.strip("[")) or shape.startswith("([")
        if is_pointer and "const" in words[: marks[0]]:
            read_only.add(position)
        elif shape == "&" and "const" not in words:
            by_reference.add(position)
        pointee = [word for word in words[: marks[0]] if word != "const"] if shape == "*" else []
        elements.append(_ELEMENTS.get(" ".join(pointee)))
    if len(parameters) == tokens.count(",") + bool(parameters):
        declaration.arities = range(len(parameters) - tokens.count("="), len(parameters) + 1)
    declaration.read_only, declaration.elements = frozenset(read_only), tuple(elements)
    return frozenset(by_reference)


def _may_throw(head: _Head, opening: int, macros: frozenset[str]) -> bool:
    """Not if it says `noexcept`, or is seen to do nothing but compute with numbers."""
    after = head.tokens[opening + 1 :]
    if "noexcept" in after and not any(token[0] == "(" for token in after):
        return False
    if head.body is None:
        return True
    text = f"{head.tokens[opening]} {head.body}"
    words = set(_WORD.findall(text)) - _PLAIN_WORDS
    variables = {name for match in _PLAIN_VARIABLE.finditer(text) for name in match.groups()}
    return not (words <= variables - macros and set(_CALLED.findall(text)) <= _PLAIN_WORDS)


def _parameters(tokens: list[str], macros: frozenset[str]) -> Generator[list[str]]:
    """The tokens of each parameter whose position is certain, without its default."""
    parameters: list[list[str]] = [[]]
    for token in tokens:
        if token == ",":
            parameters.append([])
        else:
            parameters[-1].append(token)
    for words in parameters:
        # A pack or a macro may stand for any number of parameters.
        is_macro = words and words[0] in macros and all(word[0] == "(" for word in words[1:])
        if "..." in words or is_macro:
            break
        yield words[: words.index("=")] if "=" in words else words
