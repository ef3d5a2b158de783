"""Mechanical changes to the text of a correct ring program, one at a time."""

import re
from collections.abc import Iterator
from typing import NamedTuple

_SIGNAL = re.compile(r"\b(wait|trigger)\b[^;]*;")
_SLOT = re.compile(r"\b(\w+)(?:\[([^][]+)\]|\.at\(((?:[^(),]|\([^()]*\))+)\))")
_LOOP = re.compile(r"foreach \w+ in \[([^][]+)\]")


class Mutant(NamedTuple):
    kind: str
    line: int
    source: str


def mutants(source: str) -> list[Mutant]:
    """Lines keep their numbers, and each text comes once."""
    lines = source.split("\n")
    found = {}
    for kind, changes in _changes(lines):
        text = "\n".join(changes.get(number, line) for number, line in enumerate(lines))
        found.setdefault(text, Mutant(kind, min(changes) + 1, text))
    found.pop(source, None)
    return list(found.values())


def _changes(lines: list[str]) -> Iterator[tuple[str, dict[int, str]]]:
    declarations = [line for line in lines if re.search(r"\bevent\b", line)]
    events = set(re.findall(r"\w+", " ".join(declarations)))
    stages = {name for line in lines if "shared " in line for name in re.findall(r"(\w+)\[", line)}
    for number, line in enumerate(lines):
        if line in declarations:
            yield from ((kind, {number: text}) for kind, text in _of_declaration(line))
            continue
        if (signal := _SIGNAL.search(line)) and events & set(re.findall(r"\w+", signal[0])):
            yield from _of_signal(lines, number, signal)
        elif signal:
            yield from _moves(lines, number, "move a future's wait")
        for kind, text in _of_indices(line, events, stages):
            yield kind, {number: text}
        if "if (round == 0)" in line:
            for condition in ("true", "round == 1"):
                yield "change the priming", {number: line.replace("round == 0", condition)}


def _replaced(line: str, match: re.Match[str], text: str, group: int = 0) -> str:
    return line[: match.start(group)] + text + line[match.end(group) :]


def _of_declaration(line: str) -> Iterator[tuple[str, str]]:
    for match in re.finditer(r"\w+(?:\[(\d+)\])?( = ready)?(?=[,;])", line):
        toggled = match[0].removesuffix(" = ready") if match[2] else f"{match[0]} = ready"
        yield "change the priming", _replaced(line, match, toggled)
        if match[1]:
            yield "change a stage count", _replaced(line, match, str(int(match[1]) + 1), 1)


def _of_signal(
    lines: list[str], number: int, signal: re.Match[str]
) -> Iterator[tuple[str, dict[int, str]]]:
    line, verb = lines[number], signal[1]
    plain = re.sub(r" after [^;]*", "", signal[0])
    futures = re.search(r" after ([^;]*)", signal[0])
    dropped = f"wait {futures[1]};" if futures else "{}"
    yield f"drop a {verb}", {number: _replaced(line, signal, dropped)}
    yield f"duplicate a {verb}", {number: _replaced(line, signal, f"{{ {signal[0]} {plain} }}")}
    yield from _moves(lines, number, f"move a {verb}")


def _moves(lines: list[str], number: int, kind: str) -> Iterator[tuple[str, dict[int, str]]]:
    """Past one to three neighbouring statements of its block."""

    def is_neighbour(line: str) -> bool:
        indents = (len(each) - len(each.lstrip()) for each in (line, lines[number]))
        return line.endswith(";") and len(set(indents)) == 1 and "else" not in line

    for direction in (-1, 1):
        for other in range(number + direction, number + 4 * direction, direction):
            if not (is_neighbour(lines[other]) and is_neighbour(lines[number])):
                break
            both = (lines[other], lines[number].strip())[::direction]
            yield kind, {number: "", other: " ".join(both)}


def _of_indices(line: str, events: set[str], stages: set[str]) -> Iterator[tuple[str, str]]:
    for match in _SLOT.finditer(line) if "shared " not in line else ():
        if match[1] in events or (match[1] in stages and match[2]):
            group, kind = (2 if match[2] else 3), "slot" if match[1] in events else "stage"
            shifted = re.sub(r"^(.*) % (\d+)$", r"(\1 + 1) % \2", match[group])
            for index in ("0", shifted if group == 2 else f"{match[3]} + 1"):
                yield f"change a {kind}", _replaced(line, match, index, group)
    for match in re.finditer(r"% (\d+)", line):
        yield "change a stage count", _replaced(line, match, str(max(int(match[1]) - 1, 1)), 1)
    if match := _LOOP.search(line):
        kind = "change the priming" if "trigger" in line else "change a trip count"
        for bound in (f"{match[1]} - 1", f"{match[1]} + 1"):
            yield kind, _replaced(line, match, bound, 1)
        if rounded := re.search(r"cdiv\((\w+), (\d+)\)", line):
            yield kind, _replaced(line, rounded, f"{rounded[1]} / {rounded[2]}")
