"""Which C++ functions can tell the hardware threads of a GPU apart.

This follows names through functions, classes, variables and macros, in every branch of a `#if`.
"""

import re
from collections.abc import Iterable, Iterator

_SIGNS = {
    "threads": re.compile(
        r"threadIdx|__shared__|laneid|shfl|__(?:shfl|match_|reduce_)\w*|__(?:ballot|all|any)_sync"
        r"|__syncwarp|__activemask|cooperative_groups|Warp(?:Reduce|Scan|Load|Store)"
    ),
    "block": re.compile(
        r"blockDim|__syncthreads\w*|this_thread_block|Block(?:Reduce|Scan|Load|Store|RadixSort)"
    ),
}
_ANY_SIGN = re.compile("|".join(sign.pattern for sign in _SIGNS.values()))
_COMMENT_OR_LITERAL = re.compile(
    r"//[^\n]*|/\*.*?\*/|'(?:\\.|[^'\\])'|\"(?:\\.|[^\"\\\n])*\"", re.S
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(?:define[ \t]+(\w+))?((?:\\\r?\n|[^\n])*)", re.M)
_WORD = re.compile(r"\b[A-Za-z_]\w*")
_DELIMITER = re.compile(r"[{};]")
_GROUP = re.compile(r"\([^()]*\)|\[[^\[\]]*\]|<[^<>()]*>")
_ANNOTATION = re.compile(r"\b(?:__attribute__|__launch_bounds__|__align__|alignas|decltype)\s*@")
_CLASS = re.compile(r"\b(?:struct|class|union)\s+(\w+)")
_NAMESPACE = re.compile(r"\b(?:namespace\b[\w\s:]*|extern\s+C?|__cok__)\s*$")
_DECLARED = re.compile(r"(\w+)\s*(?:@|=|$)")


def find_thread_uses(texts: Iterable[str]) -> dict[str, str]:
    """For each name that uses them: `block` if it needs a whole block, and else `threads`."""
    texts = list(texts)
    if not any(map(_ANY_SIGN.search, texts)):
        return {}
    users: dict[str, set[str]] = {}
    for name, definition in (each for text in texts for each in _definitions(text)):
        for word in _WORD.findall(definition):
            users.setdefault(word, set()).add(name)
    found: dict[str, str] = {}
    for kind, sign in _SIGNS.items():
        pending = list(filter(sign.fullmatch, users))
        for name in pending:
            if found.get(name) != kind:
                found[name] = kind
                pending += users.get(name, ())
    return found


def _definitions(text: str) -> Iterator[tuple[str, str]]:
    """The name and text of each macro, and of all that a namespace or class declares."""

    def words_of(match: re.Match[str]) -> str:  # A string may be inline PTX.
        return " ".join(_WORD.findall(match[0])) if match[0][0] == '"' else " "

    text = _COMMENT_OR_LITERAL.sub(words_of, text)
    yield from ((name, body) for name, body in _DIRECTIVE.findall(text) if name)
    text = _DIRECTIVE.sub(" ", text)
    # For each open brace: what it defines, where that starts, and whether it holds declarations.
    scopes: list[tuple[str | None, int, bool]] = [(None, 0, True)]
    start = 0
    for delimiter in _DELIMITER.finditer(text):
        head = text[start : delimiter.start()]
        if delimiter[0] == "}":
            name, first, _ = scopes.pop() if len(scopes) > 1 else scopes[0]
            if name:
                yield name, text[first : delimiter.end()]
        elif not scopes[-1][2]:
            scopes += [(None, start, False)] * (delimiter[0] == "{")
        else:
            name, is_scope = _declared(head)
            if delimiter[0] == "{":
                scopes.append((name, start, is_scope))
            elif name:
                yield name, head
        start = delimiter.end()


def _declared(head: str) -> tuple[str | None, bool]:
    """The name that a declaration gives, and whether it opens a namespace or class."""
    if _NAMESPACE.search(head):
        return None, True
    count = 1
    while count:
        head, count = _GROUP.subn(lambda group: " @ " if group[0][0] == "(" else " ", head)
    head = _ANNOTATION.sub(" ", head).strip()
    if "@" not in head and (named := _CLASS.search(head)):
        return named[1], True
    named = _DECLARED.search(head)
    return named and named[1], False
