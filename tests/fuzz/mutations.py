"""The seeds of the fuzzers, and changes to them that work on tokens and lines."""

import random
import re
from collections.abc import Iterator
from pathlib import Path

from choreo.frontend.tokens import RESERVED_WORDS

ROOT = Path(__file__).parents[2]
WORK = ROOT / "build" / "fuzz"
LONGEST_INPUT = 3000
FRAGMENTS = [
    *sorted(RESERVED_WORDS),
    *"()[]{}<>|#;,:.?=&+-*/'\"\\\n",
    *("||", "|=", ">>", "::", "=>", "<->", "#+", "##", "++", "...", "/*", "*/", "//", 'R"('),
    *("__co__ void f() {", "__co__", "__cok__ {", "static", "namespace n {", "template <class T>"),
    *("\n#if ", "\n#ifdef A\n", "\n#elif ", "\n#else\n", "\n#endif\n", "\n#undef A\n", "defined"),
    *("\n#define A ", "\n#define F(a, ...) ", "A", "F(", "a", "__VA_ARGS__", "__VA_OPT__("),
    *("__has_include(<x>)", "__LINE__", "0", "1u", "1.f", "0x", "'a'", '"\\x', "\uff1b"),
    *("for", "do", "switch", "mma.", "event", "f8", "group", "dma.copy", "const float* p"),
    *(".span", ".data", ".at(0)", ".chunkat(_)", ".subspan(2)", ".modspan(3)", ".sqz()", ".async"),
    *(".span_as(1, 2)", ".view(2 : 1)", ".from(1)", ".step(1)", "dma.any", "-1", "2147483647"),
    *("__min", "__exp", "__atomic_add", "__to<u8>", "1e39f", "0x8000000000000000", "(0)", "#-"),
    *("tma.copy", ".swiz<128>", ".async<e>", ".zfill", "trigger", "= ready", ": group-4", "frag"),
    *("mma.fill", "mma.load", "mma.row.col", "mma.store", ".mask", ".transp", ".f32", "apply"),
    *(": cluster", "[[launch_bounds(_, 1)]]", "[[", '__cpp__("if (a) return;");', "stream", "min"),
]


def seeds() -> Iterator[tuple[str, bytes]]:
    """With a name, each Choreo function of the test programs, and the start of each whole file."""
    folders = ROOT / "tests" / "programs", ROOT / "tests" / "filecheck" / "frontend"
    for path in sorted(path for folder in folders for path in folder.rglob("*.co")):
        text = path.read_bytes().partition(b"int main(")[0]
        functions = re.findall(rb"(?ms)^__co__ .*?^}", text)
        for number, seed in enumerate([text, *functions]):
            yield f"{path.stem}-{number}", seed[:LONGEST_INPUT]


def mutated(data: bytes, generator: random.Random) -> bytes:
    style = generator.random()
    if style < 0.25:
        lines = data.splitlines(keepends=True)
        start = generator.randrange(len(lines))
        lines[start : start + generator.randint(0, 1)] = [generator.choice(lines)]
        return b"".join(lines)
    tokens = re.findall(rb"\w+|\s+|.", data, re.DOTALL)
    words = [place for place, token in enumerate(tokens) if re.match(rb"\w", token)]
    for _ in range(generator.randint(1, 3)):
        if style < 0.7 and words:  # one word for another usually parses, and reaches the builder
            tokens[generator.choice(words)] = tokens[generator.choice(words)]
        else:
            start = generator.randint(0, len(tokens))
            added = generator.choices(FRAGMENTS, k=generator.randint(0, 2))
            tokens[start : start + generator.randint(0, 2)] = [f" {t} ".encode() for t in added]
    return b"".join(tokens)
