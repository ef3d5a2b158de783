"""Writes runtime/choreo/hide_macros.h: run it after editing a header."""

import re
import string
import textwrap
from pathlib import Path

from choreo.runtime import INCLUDE_DIR

ROOT = Path(INCLUDE_DIR)
HIDE = ROOT / "choreo" / "hide_macros.h"

KEYWORDS = """
    alignas alignof asm auto bool break case catch char class const const_cast constexpr continue
    decltype default defined delete do double else enum explicit extern false float for friend goto
    if inline int long mutable namespace new noexcept nullptr operator private protected public
    register reinterpret_cast return short signed sizeof static static_assert static_cast struct
    switch template this thread_local throw true try typedef typename union unsigned using virtual
    void volatile while
"""

# A C library may define these as macros, and nobody else has reason to.
LIBRARY = re.compile(
    r"stdout|stderr|(CPU|MADV|MAP|PROT)_\w+|\w+_M(AX|IN)|mem(cpy|move|set|cmp)|strlen"
    r"|s?n?f?printf|fwrite|(cuda[A-Z]|cuInit|CU|nv_)\w*"
)

# Everyday words that only the standard headers use.
STANDARD_WORDS = """
    alpha beta capacity check clock depth duration eof find flags front good height hours id key
    lambda left length level max mean min minutes mode num den padding param period pos precision
    ratio read rep right scale seconds seed sort state stddev str time top weight width write
"""

NOT_CODE = re.compile(
    r'//.*|"(\\.|[^"\\])*"|\'(\\.|[^\'\\])\'|# *include.*|^# *(pragma )?\w+', re.M
)


def identifiers() -> set[str]:
    """The names in the headers that a program could have defined as macros."""
    found: set[str] = set()
    for header in set(ROOT.glob("choreo/**/*.*h")) - {HIDE}:
        found.update(re.findall(r"(?<![\w])[A-Za-z]\w*", NOT_CODE.sub(" ", header.read_text())))
    return {
        name
        for name in found - set(KEYWORDS.split())
        if not name.startswith(("co_", "choreo", "CHOREO_")) and not LIBRARY.fullmatch(name)
    }


def hidden_names() -> list[str]:
    return sorted(identifiers() | set(STANDARD_WORDS.split()) | set(string.ascii_letters))


def hide_header() -> str:
    names = hidden_names()
    rows = " \\\n  ".join(textwrap.wrap(" ".join(f"_do({name})" for name in names), 96))
    return (
        "// Sets aside a program's macros that are named like words in choreo.h.\n"
        "// Written by tests/runtime/hidden_macros.py.\n"
        f"#define CHOREO_HIDDEN(_do) \\\n  {rows}\n"
        "#define CHOREO_PRAGMA(_text) _Pragma(#_text)\n"
        "#define CHOREO_PUSH(_name) CHOREO_PRAGMA(push_macro(#_name))\n"
        "#define CHOREO_POP(_name) CHOREO_PRAGMA(pop_macro(#_name))\n"
        "CHOREO_HIDDEN(CHOREO_PUSH)\n"
        "#ifndef CHOREO_LISTING_MACROS  // g++ -dM runs no _Pragma, so it would not restore them.\n"
        + "".join(f"#undef {name}\n" for name in names)
        + "#endif\n"
    )


if __name__ == "__main__":
    HIDE.write_text(hide_header())
