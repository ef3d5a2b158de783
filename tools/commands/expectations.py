"""`--verify-diagnostics`: match diagnostics with `// expected-error {{text}}` comments."""

import re
from collections.abc import Sequence

from choreo_dialect.diagnostics import Diagnostic

_EXPECTATION = re.compile(
    r"expected-(error|warning|remark|note)\s*(?:@\s*([+-]\d+|above|below))?\s*\{\{(.*?)\}\}"
)
_ATTEMPT = re.compile(r"expected-(?:error|warning|remark|note)\S*\s*[@{]")


def mismatches(text: str, name: str, reported: Sequence[Diagnostic]) -> list[str]:
    """Every diagnostic must be expected, and every expectation met. Notes may go unmentioned."""
    lines = text.split("\n")
    unmatched = [(d.severity, d.location.line, f"{d.message} [{d.code}]") for d in reported]
    unmatched += [("note", note.location.line, note.message) for d in reported for note in d.notes]
    problems: list[str] = []
    for number, line in enumerate(lines, 1):
        comment = line.partition("//")[2]
        if _ATTEMPT.search(_EXPECTATION.sub("", comment)):  # Ignored, it would test nothing.
            form = "expected-error [@+N|@-N|@above|@below] {{text}}"
            problems.append(f"{name}:{number}:1: error: an expectation has the form `{form}`")
        for severity, where, wanted in _EXPECTATION.findall(comment):
            target = number + (int(where) if where[:1] in ("+", "-") else 0)
            if where in ("above", "below"):
                step = 1 if where == "below" else -1
                target += step
                while 0 < target <= len(lines) and lines[target - 1].lstrip().startswith("//"):
                    target += step
            found = [d for d in unmatched if d[:2] == (severity, target) and wanted in d[2]]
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
