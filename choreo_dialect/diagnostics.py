"""Located errors, warnings and remarks, and the engine that collects them."""

import unicodedata
from collections.abc import Container, Iterable
from typing import Literal, NamedTuple

Severity = Literal["error", "warning", "remark"]

ERROR_CODES = (
    *("syntax", "unsupported", "limit", "invalid-ir"),
    *("undefined-name", "redefinition", "type-mismatch", "not-bounded", "misplaced", "co-call"),
    *("rank-mismatch", "shape-mismatch", "invalid-shape", "invalid-value", "assertion"),
    *("wait-on-sync", "missing-wait", "double-wait", "use-before-wait", "source-clobbered"),
    *("empty-future", "out-of-bounds", "dma-overlap", "data-race", "divergent-barrier"),
    *("scratchpad-overflow", "mma-shape", "tma-box", "mma-in-flight", "deadlock"),
    *("event-mismatch", "read-before-full", "write-before-release"),
)
EXTRA_WARNING_CODES = ("possible-race", "unwritten-result")
WARNING_CODES = (
    *("chunk-remainder", "uninitialized-read", "strided-call", "precedence"),
    *("shadowed-assignment", "source-clobbered", "repeated-priming", "macro-extent"),
    *EXTRA_WARNING_CODES,
)
_WIDEST_EXCERPT = 160
_MOST_MERGED_NOTES = 6


class Location(NamedTuple):
    """A place in a file. Lines and columns count from 1; a column counts characters."""

    file: str
    line: int
    column: int

    def __str__(self) -> str:
        return f"{self.file}:{self.line}:{self.column}"


class SourceRange(NamedTuple):
    """The text from `start` up to, and not including, `end`."""

    start: Location
    end: Location

    def contains(self, place: Location) -> bool:
        return self.start <= place < self.end


class Note(NamedTuple):
    location: Location
    message: str


class _Expanded(Location):
    uses: tuple[Note, ...] = ()


def expanded_at(place: Location, uses: tuple[Note, ...]) -> Location:
    """A place in a helper or a template. It equals `place`, and knows the uses that led there."""
    expanded = _Expanded(*place)
    expanded.uses = uses
    return expanded


def uses_of(place: Location) -> tuple[Note, ...]:
    """From the innermost out."""
    return place.uses if isinstance(place, _Expanded) else ()


def seen_from(viewpoint: Location, place: Location) -> Location | None:
    """`place`, or the use that led to it, in the same expansion as `viewpoint`; if there is one."""
    outer, uses = uses_of(viewpoint), uses_of(place)
    while len(uses) > len(outer):
        place, uses = uses[0].location, uses[1:]
    if uses != outer:
        return None
    return expanded_at(place, uses) if uses else place


class Diagnostic(NamedTuple):
    severity: Severity
    location: Location
    code: str
    message: str
    notes: tuple[Note, ...] = ()

    def as_json(self) -> dict[str, object]:
        notes = [{**note.location._asdict(), "message": note.message} for note in self.notes]
        fields = {"severity": self.severity, "code": self.code, "message": self.message}
        return {**self.location._asdict(), **fields, "notes": notes}


class CompileError(Exception):
    """The input has errors. The text is what the command-line tools print."""

    def __init__(self, text: str, diagnostics: Iterable[Diagnostic] = ()) -> None:
        super().__init__(text)
        self.diagnostics = tuple(diagnostics)


class Diagnostics:
    """Collects the diagnostics of one compilation and applies GCC-style `-W` flags to them."""

    def __init__(self, flags: Iterable[str] = (), *, remarks: bool = False) -> None:
        """`flags` are written without their `-W`. An unknown one raises ValueError."""
        self.sources: dict[str, str] = {}
        self.ranges: dict[Location, SourceRange] = {}
        """The text to underline for a location. The IR has no ranges, so the frontend fills it."""
        self.in_ir: dict[object, Location] = {}
        """Where parsed IR has each op, by the op and by the location that it states."""
        self._reported: dict[tuple[Severity, Location, str, tuple[Note, ...]], Diagnostic] = {}
        self.wants_remarks = remarks
        self._all = self._all_errors = False
        self._enabled: dict[str, bool] = {}
        self._as_error: dict[str, bool] = {}
        for flag in flags:
            self._apply(flag)

    def _apply(self, flag: str) -> None:
        on = not flag.startswith("no-")
        name = flag.removeprefix("no-")
        code = name.removeprefix("error=")
        if name in ("all", "extra"):
            self._all = on
        elif name == "error":
            self._all_errors = on
        elif code not in (*WARNING_CODES, "data-race"):
            known = ", ".join(WARNING_CODES)
            raise ValueError(f"unknown warning option '-W{flag}'; the warnings are {known}")
        elif code == name:
            self._enabled[code] = on
        else:
            self._as_error[code] = on
            if on:
                self._enabled[code] = True

    def wants(self, code: str) -> bool:
        """Whether the warning `code` is switched on."""
        return self._enabled.get(code, self._all or code not in EXTRA_WARNING_CODES)

    def error(self, at: Location, code: str, message: str, notes: Iterable[Note] = ()) -> None:
        if (written := self.in_ir.get(at)) and written.file != at.file:
            notes = (*notes, Note(written, "the op is here"))
        if code == "data-race" and not self._as_error.get(code, True):
            self.warning(at, code, message, notes)
        else:
            self._add(Diagnostic("error", at, code, message, tuple(notes)))

    def warning(self, at: Location, code: str, message: str, notes: Iterable[Note] = ()) -> None:
        if self.wants(code):
            severity = "error" if self._as_error.get(code, self._all_errors) else "warning"
            self._add(Diagnostic(severity, at, code, message, tuple(notes)))

    def remark(
        self, at: Location, pass_name: str, message: str, notes: Iterable[Note] = ()
    ) -> None:
        """Say what a pass did, or why it declined."""
        if self.wants_remarks:
            self._add(Diagnostic("remark", at, pass_name, message, tuple(notes)))

    def take_remarks(
        self, passes: Container[str], first: Location, last: Location
    ) -> list[Diagnostic]:
        """Withdraw what these passes have said of the lines from `first` to `last`."""
        keys = [
            key
            for key, (severity, at, code, _, _) in self._reported.items()
            if severity == "remark" and code in passes
            if (place := seen_from(first, at)) and first[:2] <= place[:2] <= last[:2]
        ]
        return [self._reported.pop(key) for key in keys]

    def extend(self, diagnostics: Iterable[Diagnostic]) -> None:
        for diagnostic in diagnostics:
            self._add(diagnostic)

    def _add(self, diagnostic: Diagnostic) -> None:
        """A fault of one kind at one place is reported once, with every line that it involves."""
        uses = uses_of(diagnostic.location)
        missing = (use for use in uses if use not in diagnostic.notes)
        diagnostic = diagnostic._replace(notes=(*diagnostic.notes, *missing))
        key = (diagnostic.severity, diagnostic.location, diagnostic.code, uses)
        first = self._reported.setdefault(key, diagnostic)
        named = {note.location.line for note in first.notes} | {first.location.line}
        more = tuple(note for note in diagnostic.notes if note.location.line not in named)
        if more and len(first.notes) < _MOST_MERGED_NOTES:
            self._reported[key] = first._replace(notes=first.notes + more)

    @property
    def reported(self) -> list[Diagnostic]:
        """Everything so far, in source order."""
        return sorted(self._reported.values(), key=lambda diagnostic: diagnostic.location)

    @property
    def has_errors(self) -> bool:
        return any(severity == "error" for severity, *_ in self._reported)

    def has_error(self, at: Location, code: str) -> bool:
        return ("error", at, code, uses_of(at)) in self._reported

    def raise_on_errors(self) -> None:
        if self.has_errors:
            raise CompileError(self.render(), self.reported)

    def render(self) -> str:
        """The diagnostics as text, each with its source line, a caret and an underline."""
        lines: dict[str, list[str]] = {}

        def excerpt(at: Location) -> str:
            if at.file not in lines:
                lines[at.file] = self.sources.get(at.file, "").split("\n")
            if not 0 < at.line <= len(lines[at.file]):
                return ""
            line = lines[at.file][at.line - 1].rstrip("\r")
            return _with_caret(line, at.column, _underlined(line, at, self.ranges.get(at)))

        parts: list[str] = []
        for severity, at, code, message, notes in self.reported:
            parts.append(f"{at}: {severity}: {message} [{code}]\n{excerpt(at)}")
            parts += [f"{at}: note: {message}\n{excerpt(at)}" for at, message in notes]
        return "".join(parts).encode(errors="replace").decode()


def _underlined(line: str, at: Location, span: SourceRange | None) -> range:
    """The columns of `span` on the line of `at`."""
    if span is None or not span.contains(at):
        return range(0)
    first = span.start.column if span.start.line == at.line else len(line) - len(line.lstrip()) + 1
    end = span.end.column if span.end.line == at.line else len(line.partition("//")[0].rstrip()) + 1
    return range(first, end)


def _with_caret(line: str, column: int, underlined: range) -> str:
    if not line.strip():
        return ""
    start = max(0, column - _WIDEST_EXCERPT // 2) if len(line) > _WIDEST_EXCERPT else 0
    shown = "".join(
        c if c.isprintable() or c == "\t" else "?" for c in line[start : start + _WIDEST_EXCERPT]
    )
    marks: list[str] = []
    for place, character in enumerate(shown + " ", start + 1):
        width = 2 if unicodedata.east_asian_width(character) in "WF" else 1
        mark = ("~" if place in underlined else " ") * width
        if place == min(column, start + len(shown) + 1):
            mark = "^" + mark[1:]
        elif character == "\t":
            mark = "\t"
        marks.append(mark)
    return f"{shown}\n{''.join(marks).rstrip()}\n"
