"""Fuzzes the reader: any bytes must give a file, or diagnostics located inside the input.

    pip install atheris
    python tests/fuzz/fuzz_reader.py CORPUS [FOLDER_OF_CO_FILES ..] -max_total_time=600 -timeout=10

libFuzzer adds what it finds to CORPUS, and writes each failing input to the current folder.
"""

import codecs
import random
import re
import sys

import atheris

with atheris.instrument_imports(include=["choreo"]):
    from choreo.frontend import syntax
    from choreo.frontend.reader import read
    from choreo.frontend.tokens import RESERVED_WORDS

    from choreo_dialect.diagnostics import Diagnostics

FRAGMENTS = [
    *sorted(RESERVED_WORDS),
    *"()[]{}<>|#;,:.?=&+-*/'\"\\\n",
    *("||", "|=", ">>", "::", "=>", "<->", "#+", "##", "++", "...", "/*", "*/", "//", 'R"('),
    *("__co__ void f() {", "__co__", "__cok__ {", "static", "namespace n {", "template <class T>"),
    *("\n#if ", "\n#ifdef A\n", "\n#elif ", "\n#else\n", "\n#endif\n", "\n#undef A\n", "defined"),
    *("\n#define A ", "\n#define F(a, ...) ", "A", "F(", "a", "__VA_ARGS__", "__VA_OPT__("),
    *("__has_include(<x>)", "__LINE__", "0", "1u", "1.f", "0x", "'a'", '"\\x', "\uff1b"),
    *("for", "do", "switch", "mma.", "event", "f8", "group", "dma.copy", "const float* p"),
]


def mutate(data: bytes, max_size: int, seed: int) -> bytes:
    """Half of the mutations work on whole tokens, which gets further than changing bytes."""
    generator = random.Random(seed)
    if generator.random() < 0.5:
        return atheris.Mutate(data, max_size)
    tokens = re.findall(rb"\w+|\s+|.", data, re.DOTALL)
    for _ in range(generator.randint(1, 4)):
        start = generator.randint(0, len(tokens))
        added = generator.choices(FRAGMENTS, k=generator.randint(0, 3))
        tokens[start : start + generator.randint(0, 3)] = [f" {text} ".encode() for text in added]
    return b"".join(tokens)[:max_size]


def check(data: bytes) -> None:
    diagnostics = Diagnostics()
    file = read(data, "fuzz.co", {}, diagnostics)
    diagnostics.render()
    lines = data.count(b"\n") + 1
    for error in diagnostics.reported:
        assert error.code in ("syntax", "unsupported", "limit"), error
        for at in (error.location, *(note.location for note in error.notes)):
            assert at.file == "fuzz.co" and 1 <= at.line <= lines and at.column >= 1, error
    if not diagnostics.has_errors and b"__co" not in data:
        host = b"".join(piece.text for piece in file.pieces if isinstance(piece, syntax.HostText))
        assert host == data.removeprefix(codecs.BOM_UTF8)


if __name__ == "__main__":
    atheris.Setup(sys.argv, check, custom_mutator=mutate)
    atheris.Fuzz()
