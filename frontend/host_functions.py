"""What the declarations in the C++ text tell about the functions that `call` may name.

This is no C++ parser. What it does not recognise gives no facts, which is always safe.
"""

import re
from collections.abc import Generator

from .syntax import HostFunction

_DELIMITER = re.compile(r"[{};]")
_BRACE = re.compile(r"[{}]")
_TOKEN = re.compile(r"\w+|::|->|\.\.\.|\S")
_CLOSERS = {"(": ")", "[": "]", "<": ">", "{": "}"}
_DEVICE_MARKS = frozenset(("__device__", "__co_device__", "__co_any__", "constexpr"))
_MACRO = re.compile(r"[A-Z_][A-Z0-9_]{2,}")
_ANNOTATIONS = ("__attribute__", "__declspec", "__launch_bounds__", "alignas")
_NOT_DECLARATIONS = frozenset(("=", "operator", "typedef", "using", "~", "static_assert"))


def find_host_functions(code: str, macros: frozenset[str]) -> dict[str, HostFunction]:
    """`code` is live C++ without comments or directives, and with its literals emptied."""
    functions: dict[str, HostFunction] = {}
    for head in _declarations(code):
        if not (declared := _function(head, macros)):
            continue
        name, function = declared
        if known := functions.get(name):
            function.read_only &= known.read_only
            function.by_reference |= known.by_reference
            function.device |= known.device
        functions[name] = function
    return functions


def _declarations(code: str) -> Generator[list[str]]:
    """The tokens, up to its body, of each declaration in a namespace and of each static member."""
    scopes_are_classes = [False]
    start = position = parentheses = 0
    while delimiter := _DELIMITER.search(code, position):
        end = delimiter.start()
        parentheses += code.count("(", position, end) - code.count(")", position, end)
        position = end + 1
        is_brace = delimiter[0] == "{"
        if is_brace and parentheses > 0:
            position = _after_body(code, position)
            continue
        text = code[start:end]
        head = _grouped(_TOKEN.findall(text)) if is_brace or "(" in text else []
        has_parameters = any(token[0] == "(" for token in head)
        if delimiter[0] == "}":
            del scopes_are_classes[max(len(scopes_are_classes) - 1, 1) :]
        elif is_brace and ("namespace" in head or head[-3:] == ["extern", '"', '"']):
            scopes_are_classes.append(False)
        elif is_brace and not has_parameters and ("struct" in head or "class" in head):
            scopes_are_classes.append(True)
        else:
            if has_parameters and (not scopes_are_classes[-1] or "static" in head):
                yield head
            if is_brace:
                position = _after_body(code, position)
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


def _function(head: list[str], macros: frozenset[str]) -> tuple[str, HostFunction] | None:
    opening = next(
        (
            index
            for index, token in enumerate(head)
            if token[0] == "(" and index and head[index - 1] != "decltype"
        ),
        0,
    )
    before = head[:opening]
    if before and before[-1][0] == "<":
        before.pop()
    if len(before) < 2 or not before[-1].isidentifier() or _NOT_DECLARATIONS & set(before):
        return None
    read_only, by_reference = set[int](), set[int]()
    for position, words in enumerate(_parameters(_grouped(head[opening].split()[1:-1]), macros)):
        marks = [index for index, word in enumerate(words) if word[0] in "*[(&"]
        shape = "".join(words[index][0] for index in marks)
        is_pointer = shape == "*" or (shape and not shape.strip("[")) or shape.startswith("([")
        if is_pointer and "const" in words[: marks[0]]:
            read_only.add(position)
        elif shape == "&" and "const" not in words:
            by_reference.add(position)
    # A macro, perhaps of a header, may stand for a mark.
    device = any(w in _DEVICE_MARKS or w in macros or _MACRO.fullmatch(w) for w in before[:-1])
    return before[-1], HostFunction(frozenset(read_only), frozenset(by_reference), device)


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
