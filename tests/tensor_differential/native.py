"""Builds many translations as one file, for the CPU or for the oracle, and runs each."""

import os
import re
import subprocess
import tempfile
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import NamedTuple
from unittest.mock import patch

import numpy
from choreo.runtime import INCLUDE_DIR
from choreo.targets.cuda import Architecture
from choreo.tools.compiler import Compiler
from choreo.tools.errors import ToolError
from choreo.tools.store import Store
from choreo.tools.toolchain import Build, compile_in
from oracle import build as oracle

from .draft import Program, listed

_TIMEOUT = 120
_NVCC_FLAGS = ("-std=c++17", "-lineinfo", "--expt-relaxed-constexpr", "-diag-suppress=20208")


class Translation(NamedTuple):
    program: Program
    code: bytes


Results = list[numpy.ndarray] | str
"""The buffers after a run, or what went wrong."""
Builder = Callable[[bytes, Path], str]
"""Builds source code into an executable, and gives what the compiler has said."""


def build_for_cpu(source: bytes, output: Path, *, optimize: bool) -> str:
    compiler = Compiler()
    compiler.user_flags += ["-g0", "-w"]
    build = Build("batch", optimize=optimize)
    compile_in(str(output.parent), lambda: source, build, str(output), compiler, Store())
    return ""


def build_for_oracle(source: bytes, output: Path, architecture: Architecture) -> str:
    """With ptxas too, for what it says of spills and of serialised products."""
    (file := output.with_suffix(".cu")).write_bytes(source)
    arguments = [*_NVCC_FLAGS, architecture.nvcc_flag, "-Xptxas=-v", f"-I{INCLUDE_DIR}", str(file)]
    with patch.dict(os.environ, ORACLE_PTXAS="1"):
        command = oracle.nvcc_command([*arguments, "-o", str(output)])
    done = subprocess.run(command, capture_output=True, errors="replace")
    if done.returncode:
        raise ToolError("nvcc failed", done.stdout + done.stderr)
    return done.stdout + done.stderr


def ptxas_complaints(printed: str) -> Iterator[tuple[int, str]]:
    """Each with the seed of its program, which is part of the kernel's mangled name."""
    spills = r"Function properties for \S*?seed(\d+)_\S*\n\s*(.*\b[1-9]\d* bytes spill.*)"
    for seed, text in re.findall(spills, printed):
        yield int(seed), f"ptxas: {text}"
    for text, seed in re.findall(r"(\(C75\d\d\).*?seed(\d+)_.*)", printed):
        yield int(seed), f"ptxas: {text}"


def _with_caller(program: Program, code: bytes) -> bytes:
    lines = [
        f"auto {b.name} = all.next<choreo::{b.element}, {b.before.ndim}>"
        f"({{{listed(b.before.shape)}}});"
        for b in program.buffers
    ]
    lines.append(
        f"kernel({listed([*(b.name for b in program.buffers), *program.numbers.values()])});"
    )
    caller = "\n".join(["void run(runner::Buffers& all) {", *lines, "}"])
    return b"namespace seed%d_ {\n%s\n%s\n}\n" % (program.seed, code, caller.encode())


def _batch(translations: Sequence[Translation]) -> bytes:
    """Headers come first, as they cannot be included inside a namespace."""
    includes = (re.findall(rb"^#include .*\n", each.code, re.M) for each in translations)
    table = listed(f"seed{program.seed}_::run" for program, _ in translations)
    main = f"int main(int, char** words) {{ runner::Kernel all[] = {{{table}}};"
    return b"".join(
        [
            *dict.fromkeys(line for lines in includes for line in lines),
            Path(__file__).with_name("runner.h").read_bytes(),
            *(_with_caller(*each) for each in translations),
            f"{main} return runner::run(all, words); }}\n".encode(),
        ]
    )


def _run(executable: Path, number: int, program: Program) -> Results:
    file = executable.with_name("buffers")
    file.write_bytes(b"".join(buffer.before.tobytes() for buffer in program.buffers))
    settings = {
        "OMP_WAIT_POLICY": "passive",
        "OMP_NUM_THREADS": "3",
        "ORACLE_SMS": "2",
        "ORACLE_SEED": str(program.seed),
    }
    try:
        done = subprocess.run(
            [executable, str(number), file],
            env=settings | dict(os.environ),
            capture_output=True,
            errors="replace",
            timeout=_TIMEOUT,
        )
    except subprocess.TimeoutExpired:
        return f"it has not ended after {_TIMEOUT} s"
    if done.returncode or done.stderr:
        return f"status {done.returncode}: {done.stderr[:2000]}"
    data, results = file.read_bytes(), []
    for like in (buffer.before for buffer in program.buffers):
        results.append(numpy.frombuffer(data, like.dtype, like.size).reshape(like.shape))
        data = data[like.nbytes :]
    return results


def run_all(
    translations: Sequence[Translation], build: Builder
) -> Iterator[tuple[Program, Results]]:
    """A program comes twice if ptxas complains of it."""
    if not translations:
        return
    with tempfile.TemporaryDirectory() as folder:
        executable = Path(folder, "batch")
        try:
            printed = build(_batch(translations), executable)
        except ToolError as error:
            printed, failure = None, error.output
        if printed is not None:
            programs = {program.seed: program for program, _ in translations}
            yield from ((programs[seed], text) for seed, text in ptxas_complaints(printed))
            for number, program in enumerate(programs.values()):
                yield program, _run(executable, number, program)
            return
    if len(translations) == 1:
        yield translations[0].program, f"it does not compile:\n{failure[:2000]}"
    else:
        half = len(translations) // 2
        yield from run_all(translations[:half], build)
        yield from run_all(translations[half:], build)
