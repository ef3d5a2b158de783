"""`--verify-diagnostics`: match diagnostics with `// expected-error {{text}}` comments."""

import re
from collections.abc import Sequence

from choreo_dialect.diagnostics import Diagnostic

_EXPECTATION = re.compile(
    r"expected-(error|warning|remark|note)(-re)?\s*(?:@\s*([+-]\d+|above|below))?\s*"
    r"\{\{((?(2)(?:(?!expected-\S+\s*[@{]).)*|.*?))\}\}"
)
_POSIX_CLASSES = {
    **{"alpha": "A-Za-z", "alnum": "A-Za-z0-9", "digit": "0-9", "xdigit": "0-9A-Fa-f"},
    **{"lower": "a-z", "upper": "A-Z", "space": r"\s", "blank": r" \t"},
}
_ATTEMPT = re.compile(r"expected-(?:error|warning|remark|note)\S*\s*[@{]")


def _pattern(text: str, is_regex: bool) -> re.Pattern[str]:
    """As in MLIR, only the parts of an `expected-error-re` in double braces are expressions."""
    parts = re.split(r"\{\{(.*?)\}\}(?!\})", text) if is_regex else [text]
    joined = "".join(f"(?:{part})" if n % 2 else re.escape(part) for n, part in enumerate(parts))
    return re.compile(re.sub(r"\[:(\w+):\]", lambda m: _POSIX_CLASSES.get(m[1], m[0]), joined))


def _line_in(name: str, diagnostic: Diagnostic) -> int:
    """An op of saved IR is located in its source, and a note gives its line in this file."""
    places = (diagnostic.location, *(note.location for note in reversed(diagnostic.notes)))
    return next((at.line for at in places if at.file == name), diagnostic.location.line)


def mismatches(text: str, name: str, reported: Sequence[Diagnostic]) -> list[str]:
    """Every diagnostic must be expected, and every expectation met. Notes may go unmentioned."""
    lines = text.split("\n")
    unmatched = [(d.severity, _line_in(name, d), f"{d.message} [{d.code}]") for d in reported]
    unmatched += [("note", note.location.line, note.message) for d in reported for note in d.notes]
    problems: list[str] = []
    for number, line in enumerate(lines, 1):
        comment = line.partition("//")[2]
        if _ATTEMPT.search(_EXPECTATION.sub("", comment)):  # Ignored, it would test nothing.
            form = "expected-error[-re] [@+N|@-N|@above|@below] {{text}}"
            problems.append(f"{name}:{number}:1: error: an expectation has the form `{form}`")
        for severity, is_regex, where, wanted in _EXPECTATION.findall(comment):
            try:
                pattern = _pattern(wanted, bool(is_regex))
            except re.error as error:
                problems.append(f"{name}:{number}:1: error: bad regular expression: {error.msg}")
                continue
            target = number + (int(where) if where[:1] in ("+", "-") else 0)
            if where in ("above", "below"):
                step = 1 if where == "below" else -1
                target += step
                while 0 < target <= len(lines) and lines[target - 1].lstrip().startswith("//"):
                    target += step
            found = [d for d in unmatched if d[:2] == (severity, target) and pattern.search(d[2])]
            if found:
                unmatched.remove(found[0])
            else:
                problems.append(
                    f'{name}:{number}:1: error: expected {severity} "{wanted}" was not produced'
                )
    return problems + [
        f"{name}:{line}:1: error: unexpected {severity}: {message}"
        for severity, line, message in unmatched
        if severity != "note"
    ]
