"""Lines of generated code, with the `#line` directives that tie them to the source."""

from collections.abc import Generator
from contextlib import contextmanager

from choreo_dialect.diagnostics import Location

from .names import quoted

_DEEPEST_INDENT = 40


def line_directive(at: Location, *, with_file: bool = True) -> str:
    file = f" {quoted(at.file.encode(errors='replace'))}" if with_file else ""
    return f"#line {max(at.line, 1)}{file}"


class Writer:
    def __init__(self, depth: int = 0) -> None:
        self.lines: list[str] = []
        self.depth = depth
        self._next: tuple[str, int] | None = None
        """The file and line that the C++ compiler would give to the next line."""

    def write(self, text: str, at: Location | None = None) -> None:
        if at is not None and self._next != at[:2]:
            self.lines.append(
                line_directive(at, with_file=not self._next or self._next[0] != at.file)
            )
            self._next = at.file, at.line
        self.lines.append("  " * min(self.depth, _DEEPEST_INDENT) + text)
        self._next = self._next and (self._next[0], self._next[1] + 1)

    @contextmanager
    def indented(self) -> Generator[None]:
        self.depth += 1
        yield
        self.depth -= 1

    @contextmanager
    def braces(self, header: str, at: Location | None = None, closer: str = "}") -> Generator[None]:
        self.write(f"{header} {{".lstrip(), at)
        with self.indented():
            yield
        self.write(closer)
