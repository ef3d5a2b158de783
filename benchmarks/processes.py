"""The targets that concern whole processes: memory, and the time that the tools take."""

import os
import subprocess
import sys
from collections.abc import Callable, Iterator, Mapping, Sequence
from pathlib import Path
from statistics import median
from typing import NamedTuple

from choreo.tools.compiler import Compiler

from .suite import FOLDER
from .targets import Target, at_most

Command = Sequence[str | Path]

_CHOREO = Path(sys.executable).with_name("choreo")
_TRANSLATE = _CHOREO.with_name("choreo-translate")
_IMPORT_XDSL = (sys.executable, "-c", "import xdsl.dialects.builtin")
_STANDARD_HEADERS = (
    "algorithm cassert chrono cmath cstdint cstdio cstdlib cstring functional iostream map memory "
    "random sstream string type_traits vector"
)
# A child's peak memory starts at its parent's, so a small process stands between.
_LAUNCHER = """
import os, sys, time
quiet = [(os.POSIX_SPAWN_OPEN, 1, os.devnull, os.O_WRONLY, 0)]
start = time.perf_counter()
child = os.posix_spawnp(sys.argv[1], sys.argv[1:], os.environ, file_actions=quiet)
_, status, usage = os.wait4(child, 0)
print(time.perf_counter() - start, usage.ru_maxrss / (2**20 if sys.platform == "darwin" else 2**10))
sys.exit(status != 0)
"""


class CommandFailed(Exception):
    pass


class Usage(NamedTuple):
    seconds: float
    mebibytes: float


def usage_of(command: Command, cache: Path | None = None) -> Usage:
    environment = os.environ | ({"CHOREO_CACHE_DIR": str(cache)} if cache else {})
    environment.pop("PYTHONDONTWRITEBYTECODE", None)  # an installed package has its bytecode
    launch = [sys.executable, "-S", "-c", _LAUNCHER, *command]
    done = subprocess.run(launch, env=environment, capture_output=True, text=True)
    if done.returncode:
        raise CommandFailed(f"`{' '.join(map(str, command))}` failed:\n{done.stderr}")
    return Usage(*map(float, done.stdout.split()))


def _medians(runs: Mapping[str, Callable[[int], Usage]], rounds: int) -> dict[str, Usage]:
    """Each run is given the number of the round."""
    table = [[run(index) for run in runs.values()] for index in range(rounds)]
    return {
        name: Usage(median(u.seconds for u in column), median(u.mebibytes for u in column))
        for name, column in zip(runs, zip(*table, strict=True), strict=True)
    }


def _slower_by(what: str, ours: Usage, theirs: Usage, limit: float) -> Target:
    detail = f"{ours.seconds:.3f} s against {theirs.seconds:.3f} s"
    return at_most(what, ours.seconds / theirs.seconds, limit, detail)


def peak_memory(folder: Path, rounds: int) -> Iterator[Target]:
    side, program = 4096, folder / "peak_memory"
    source = FOLDER / "programs" / "peak_memory.co"
    usage_of([_CHOREO, "build", source, f"-DSIDE={side}", "-o", program])
    peak, tensors = usage_of([program]).mebibytes, 3 * 4 * side * side / 2**20
    detail = f"{peak:.0f} MiB against {tensors:.0f} MiB"
    yield at_most("peak memory against inputs and result", peak / tensors, 1.1, detail)


def translation_time(what: str, arguments: Command, rounds: int, limit: float) -> Target:
    command = [_TRANSLATE, *arguments]
    usage_of(command)  # fills Python's and the parser's caches
    runs = {"ours": lambda _: usage_of(command), "import": lambda _: usage_of(_IMPORT_XDSL)}
    return _slower_by(what, *_medians(runs, 2 * rounds + 1).values(), limit)


def translation(folder: Path, rounds: int) -> Iterator[Target]:
    arguments = ["--to-cpp", FOLDER / "programs" / "fifty_lines.co"]
    yield translation_time("translating 50 lines against importing xDSL", arguments, rounds, 3)


def choreo_run(folder: Path, rounds: int) -> Iterator[Target]:
    source, empty = FOLDER / "programs" / "peak_memory.co", folder / "empty.cpp"
    includes = "".join(f"#include <{name}>\n" for name in _STANDARD_HEADERS.split())
    empty.write_text(includes + "int main() {}\n")
    compile_empty = [*Compiler().command, "-std=c++17", "-O3", empty, "-o", folder / "empty"]

    def run(side: int, cache: int) -> Usage:
        return usage_of([_CHOREO, "run", source, f"-DSIDE={side}"], folder / f"cache{cache}")

    runs = {
        "ever": lambda index: run(8, index),
        "first": lambda index: run(16, index),
        "second": lambda index: run(16, index),
        "compiler": lambda _: usage_of(compile_empty),
        "import": lambda _: usage_of(_IMPORT_XDSL),
    }
    ever, first, second, compiler, xdsl = _medians(runs, rounds).values()
    yield _slower_by("first `choreo run` of a program against g++", first, compiler, 2)
    yield _slower_by("the same with an empty cache, which precompiles", ever, compiler, 2)
    yield _slower_by("second `choreo run` against importing xDSL", second, xdsl, 1)


def long_program(statements: int) -> str:
    """One function of stages that have ten statements each, and each read what the last wrote."""
    lines = ["__co__ void stages(f32 [64, 64] x, f32 [64, 64] y, int n) {", "  int shift0 = n;"]
    for i in range(1, statements // 10 + 1):
        source, target = ("x", "y") if i % 2 else ("y", "x")
        lines += [
            f"  int shift{i} = shift{i - 1} % 1000 + {i};",
            f"  if (shift{i} > 500) {source}.at({i % 64}, 0) += 1.0f;",
            "  parallel p by 8 {",
            f"    tile = dma.copy.async {source}.chunkat(p, _) => local;",
            "    local f32 [tile.span] result;",
            "    wait tile;",
            "    foreach {i, j} in [8, 64]",
            f"      result.at(i, j) = tile.data.at(i, j) * 0.5f + shift{i};",
            f"    dma.copy result => {target}.chunkat(p, _);",
            "  }",
        ]
    return "\n".join([*lines, "}\n"])


def scaling(folder: Path, rounds: int) -> Iterator[Target]:
    def translate(statements: int) -> Usage:
        path = folder / f"long{statements}.co"
        path.write_text(long_program(statements))
        return usage_of([_TRANSLATE, "--to-cpp", path])

    short, long = translate(1_000), translate(10_000)  # once each: these take seconds
    yield _slower_by("translating 10,000 statements against 1,000: time", long, short, 12)
    detail = f"{long.mebibytes:.0f} MiB against {short.mebibytes:.0f} MiB"
    yield at_most("the same: memory", long.mebibytes / short.mebibytes, 12, detail)


MEASUREMENTS = {
    "memory": peak_memory,
    "translation": translation,
    "run": choreo_run,
    "scaling": scaling,
}
