"""Compares what the checks say about a program with the marks in its comments.

    // error: CODE      this line is named by an error, or by one of its notes
    // warning: CODE    likewise, with -Wall
    // runtime: CODE    a run-time check for this line, outside the innermost loops
    // loop: CODE       a run-time check that has to stay in an innermost loop

Every error and warning must be marked, and so must every check in an innermost loop.
"""

import re
from pathlib import Path

from choreo.passes import registry
from choreo.tools.driver import Compilation, with_deep_stack
from choreo.tools.options import Options

from choreo_dialect import ops
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import enclosing, find, walk

ALL_WARNINGS = Options(warnings=("all",))
MARK = re.compile(r"// (error|warning|runtime|loop): ([a-z-]+)")


def functions_in(path: Path) -> dict[str, str]:
    """Each function by name, as a program of its own that keeps its line numbers."""
    text = path.read_text()
    return {
        match[1]: "\n" * text.count("\n", 0, match.start()) + match[0]
        for match in re.finditer(r"^__co__ \w+ (\w+)\(.*?^}\n", text, re.M | re.S)
    }


CASES = {
    f"{path.stem}-{name}": source
    for path in sorted((Path(__file__).parent / "cases").glob("*.co"))
    for name, source in functions_in(path).items()
}


def checked(source: str, options: Options = ALL_WARNINGS, name: str = "case.co") -> Compilation:
    def work() -> Compilation:
        compilation = Compilation(source.encode(), name, options)
        compilation.run(registry.CHECK)
        return compilation

    return with_deep_stack(work)


def is_in_innermost_loop(check: ops.CheckOp) -> bool:
    """A loop that does nothing but check is not one of the program's."""
    loop = enclosing(check, ops.LOOPS)
    if loop is None or len(find(loop, (*ops.LOOPS, ops.ParallelOp))) > 1:
        return False
    return not all(op.PURE or op.regions or isinstance(op, ops.CheckOp) for op in walk(loop))


def disagreements(source: str, options: Options = ALL_WARNINGS) -> list[str]:
    compilation = checked(source, options)
    marks = {
        (kind, number, code)
        for number, line in enumerate(source.split("\n"), 1)
        for kind, code in MARK.findall(line)
    }
    met, problems = set(), []
    for severity, at, code, message, notes in compilation.diagnostics.reported:
        named = marks & {(severity, place.line, code) for place in (at, *(n[0] for n in notes))}
        met |= named
        if not named:
            problems.append(f"{at.line}: unexpected {severity}: {message} [{code}]")
    for check in find(compilation.module, ops.CheckOp):
        kind = "loop" if is_in_innermost_loop(check) else "runtime"
        met.add(mark := (kind, location_of(check).line, check.code.data))
        if kind == "loop" and mark not in marks and not compilation.diagnostics.has_errors:
            problems.append(f"{mark[1]}: a check stays in an innermost loop [{mark[2]}]")
    problems += [f"{line}: no {kind} [{code}]" for kind, line, code in sorted(marks - met)]
    return list(dict.fromkeys(problems))
