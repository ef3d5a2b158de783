"""Decides which names the runtime supplies to a file, and which the file keeps for itself."""

import functools
import re
from collections.abc import Iterable, Iterator
from pathlib import Path

from ...runtime import INCLUDE_DIR

_NOT_CODE = re.compile(
    r"""//[^\n]* | /\*.*?\*/
      | \b(?:u8|[uUL])?R"([^\s()\\]*)\(.*?\)\1"
      | "(?:\\.|[^"\\\n])*" | '(?:\\.|[^'\\\n])+'
      | \b\d[\w.']*""",
    re.S | re.X,
)
_DIRECTIVE = re.compile(r"^[ \t]*#[ \t]*(\w*)[ \t]*(\w*)(.*)", re.M)
_TOKEN = re.compile(r'\boperator\s*[^\w\s(]+|\w+|::|->|""|\S')
_CUDA_NAME = re.compile(r"\b(?:cuda[A-Z]|cuInit|CU|nv_|__)\w*")

# They are in the stand-in's text, but a file that uses them may well mean to do without it.
_NEVER_A_REASON = re.compile(
    r"__(?:attribute|aligned|inline|host|device)__|__x|__builtin_\w+|CUDA(?:RT)?_VERSION"
)
_MARKS_WITH_ARGUMENTS = ("__align__", "__launch_bounds__")
_NOT_TYPES = ("public", "protected", "private", "virtual")

# As in choreo/everyday_names.h. A file's functions overload those of the second kind.
_EVERYDAY_TYPES = ("TimerOption", "croq", "f8", "tf32", "utils")
_EVERYDAY_FUNCTIONS = ("fill", "timing")


def stand_in_preamble(host_text: str) -> str:
    """The lines after `#include "choreo.h"` that supply the CUDA names which the file lacks."""
    if not _CUDA_NAME.search(host_text):
        return ""
    code = _Code(host_text)
    own = code.macros | code.functions | code.others
    missing = code.mentioned - own
    runtime, floats = _supplied()
    headers = ["cuda_runtime.h"] if missing & runtime else []
    headers += ["cuda_bf16.h", "cuda_fp16.h", "cuda_fp8.h"] if missing & floats else []
    lines = [f"#include <{header}>" for header in headers]
    if lines and (displaced := sorted(own & {*runtime, *floats, "half"})):
        # The stand-in declares these under other names. CUDA's real headers are left as they are.
        lines = [
            *(f'#pragma push_macro("{name}")' for name in displaced),
            "#if defined(CHOREO_CUDA_STAND_IN) || !__has_include(<driver_types.h>)",
            *(f"#undef {name}\n#define {name} co_displaced_{name}" for name in displaced),
            "#endif",
            *lines,
            *(f'#pragma pop_macro("{name}")' for name in displaced),
        ]
    if "__noinline__" in missing and re.search(r"(?<![(:])\b__noinline__", code.text):
        # Only on demand, and last: standard headers use the word as an attribute.
        lines.append("#define __noinline__")
    return "\n".join(["#ifndef CHOREO_NO_CUDA_PREAMBLE", *lines, "#endif\n"]) if lines else ""


def own_name_macros(host_text: str, choreo_functions: Iterable[str] = ()) -> str:
    """The lines before `#include "choreo.h"` that keep its everyday names from clashing."""
    functions, everyday = set(choreo_functions), {*_EVERYDAY_TYPES, *_EVERYDAY_FUNCTIONS}
    if not everyday & {*functions, *re.findall(r"\w+", host_text)}:
        return ""
    code = _Code(host_text)
    clashes = everyday & code.others | (functions | code.functions).intersection(_EVERYDAY_TYPES)
    clashes -= set(re.findall(r"\b(?:choreo|croq)\s*::\s*(\w+)", code.text))
    return "".join(f"#define CHOREO_OWN_{name}\n" for name in sorted(clashes))


@functools.cache
def _supplied() -> tuple[frozenset[str], frozenset[str]]:
    """The names of the stand-in for the runtime, and those of the one for the narrow floats."""
    names = {
        header.stem: frozenset(
            name
            for name in _CUDA_NAME.findall(_without_literals(header.read_text()))
            if not _NEVER_A_REASON.fullmatch(name)
        )
        for header in Path(INCLUDE_DIR, "choreo", "stand_in").glob("*.h")
    }
    floats = names.pop("floats")
    return frozenset[str]().union(*names.values()), floats


def _without_literals(text: str) -> str:
    joined = re.sub(r"\\\r?\n", "", text)
    return _NOT_CODE.sub(lambda found: " " if found[0].startswith("/") else ' "" ', joined)


class _Code:
    """The names that C++ text uses, and those that it declares in any branch of its `#if`s."""

    def __init__(self, text: str) -> None:
        self.text = _without_literals(text)
        definitions = [d for d in _DIRECTIVE.finditer(self.text) if d[1] == "define"]
        tokens: list[str] = _TOKEN.findall(_DIRECTIVE.sub("", self.text))
        self.macros = {definition[2] for definition in definitions}
        self.mentioned = {*tokens, *(word for d in definitions for word in _TOKEN.findall(d[3]))}
        self.functions: set[str] = set()
        self.others: set[str] = set()
        statement: list[str] = []
        rest = iter(tokens)
        for token in rest:
            if token == "(":
                statement += _parenthesised(_enclosed(rest, "(", ")"))
            elif token == "{" and not _opens_namespace(statement):
                body = _enclosed(rest, "{", "}")
                if "enum" in statement and not {"class", "struct"}.intersection(statement):
                    self.others.update(
                        b for a, b in zip([",", *body], body, strict=False) if a == ","
                    )
                statement.append("{}")
                if _is_function_definition(statement):
                    self._note_declarators(statement)
                    statement = []
            elif token in "{};":
                self._note_declarators(statement)
                statement = []
            else:
                statement.append(token)

    def _note_declarators(self, statement: list[str]) -> None:
        match statement:
            case ["using", "namespace", *_] | ["struct" | "class", _] | ["using", "::", _]:
                return
            case ["using", *_, "::", name] if "=" not in statement:
                self.others.add(name)
                return
            case _:
                pass
        angles, in_initialiser = 0, False
        for before, token, after in zip(
            statement, statement[1:], [*statement[2:], ";"], strict=False
        ):
            if in_initialiser:
                in_initialiser = token != "," or angles > 0
            elif not angles and _is_declarator(before, token, after):
                (self.functions if after == "()" else self.others).add(token)
            angles = max(angles + (token == "<") - (token == ">"), 0)
            in_initialiser |= token == "=" and not angles


def _enclosed(rest: Iterator[str], opening: str, closing: str) -> list[str]:
    """Takes the tokens up to the bracket that closes one just taken."""
    inside: list[str] = []
    depth = 1
    for token in rest:
        depth += (token == opening) - (token == closing)
        if not depth:
            break
        inside.append(token)
    return inside


def _parenthesised(inside: list[str]) -> list[str]:
    """What stands for it in a statement: only `(*name)` can declare anything."""
    return inside if len(inside) == 2 and inside[0] in "*&" else ["()"]


def _opens_namespace(statement: list[str]) -> bool:
    return "namespace" in statement or statement[-2:] == ["extern", '""'] or "__cok__" in statement


def _is_function_definition(statement: list[str]) -> bool:
    """Whether the braces that end `statement` end it without a semicolon."""
    return "()" in statement and statement[0] != "typedef" and statement[-2] not in ("=", "]")


def _is_declarator(before: str, token: str, after: str) -> bool:
    follows_type = before in ("*", "&", ">", ",", "{}", "()", "]") or before.isidentifier()
    return (
        token.isidentifier()
        and token not in _MARKS_WITH_ARGUMENTS
        and follows_type
        and before not in _NOT_TYPES
        and after in ("()", "{}", ";", "=", ",", "[", ":", "final", "__attribute__")
    )
