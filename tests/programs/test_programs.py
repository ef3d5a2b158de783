"""Translates, builds and runs the programs in this folder, and the examples.

Comments in a program say what must happen:

    // flags: ..             more flags for the compiler
    // slow                  it is left to the slow tests
    // stdout: text          one line of the output; without any, the output starts with "ok"
    code // error: CODE      translation fails with exactly these codes, and names these lines
    code // warning: CODE    this warning appears, and no other
    code // runtime: CODE    the program fails with this code
    code // fault: CODE      either an error or a failure at run time
"""

import re
import shlex
import shutil
import subprocess
from pathlib import Path

import pytest
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.errors import ToolError
from choreo.tools.options import ArgumentParser, add_options, options_from
from choreo.tools.toolchain import Build, compile_cpp
from dma.machines import FILES as DMA_MACHINES

FOLDER = Path(__file__).parent
EXAMPLES = sorted((FOLDER.parent.parent / "examples").glob("*.co"))
PROGRAMS = sorted(FOLDER.glob("*/*.co"))


def marks(text, *kinds):
    pattern = re.compile(rf"// (?:{'|'.join(kinds)}): ([a-z-]+)\s*$")
    lines = enumerate(text.split("\n"), 1)
    return [(number, mark[1]) for number, line in lines if (mark := pattern.search(line))]


def assert_reported(path, printed, severity, expected):
    codes = set(re.findall(rf":\d+:\d+: {severity}: .*\[([a-z-]+)\]", printed))
    assert codes == {code for _, code in expected}, printed
    for line, _ in expected:
        assert f"{path.name}:{line}:" in printed


def check(path, tmp_path, flags, *, sanitizers):
    text = path.read_text(errors="replace")
    parser = ArgumentParser("test", None)
    add_options(parser)
    own_flags = shlex.split(" ".join(re.findall(r"^// flags: (.*)", text, re.M)))
    options = options_from(parser.parse_args([*flags, *own_flags]))
    try:
        cpp, printed = compile_with(path.read_bytes(), str(path), options, Compilation.to_cpp)
    except ToolError as error:
        assert marks(text, "error", "fault"), error.output
        assert_reported(path, error.output, "error", marks(text, "error", "fault"))
        return
    assert not marks(text, "error"), "it was accepted"
    failures = marks(text, "runtime", "fault")
    if "int main(" in text:
        build = Build(path.name, (str(path.parent),), options.defines, options.optimize, sanitizers)
        compile_cpp(cpp, build, str(tmp_path / "program"))
        ran = subprocess.run(
            [tmp_path / "program"], capture_output=True, text=True, errors="replace", timeout=300
        )
        printed += ran.stderr
        assert_reported(path, ran.stderr, "runtime error", failures)
        assert bool(ran.returncode) == bool(failures), ran.stdout + ran.stderr
        if lines := re.findall(r"^// stdout: ?(.*)", text, re.M):
            assert failures or ran.stdout.splitlines() == lines
        else:
            assert failures or ran.stdout.startswith("ok")
    else:
        assert not failures, "it was accepted, and has no main to fail in"
    if not failures:
        assert_reported(path, printed, "warning", marks(text, "warning"))


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


def is_tensor(path):
    return path.parent.name == "tensor"


def slow_if(path, condition=False):
    is_marked = b"// slow" in path.read_bytes().splitlines()
    return pytest.param(path, marks=[pytest.mark.slow] * bool(condition or is_marked))


# The quick tests run most programs in one of these two ways, and the slow tests in the other.
@each([slow_if(p, n % 4 if is_tensor(p) else n % 4 == 0) for n, p in enumerate(PROGRAMS)])
def test_optimised_under_sanitizers(path, tmp_path):
    check(path, tmp_path, [], sanitizers=True)


@each([slow_if(p, is_tensor(p) or n % 4) for n, p in enumerate(PROGRAMS)])
def test_as_written_with_copies_delayed(path, tmp_path):
    check(path, tmp_path, ["-O0", "--sanitize"], sanitizers=True)


def check_without_warnings(path, tmp_path, monkeypatch, compiler):
    if not shutil.which(compiler):
        pytest.skip(f"{compiler} is not installed")
    monkeypatch.setenv("CXX", compiler)
    # One program's own C++ has a GBK string.
    allowed = " -Wno-invalid-source-encoding" if compiler == "clang++" else ""
    monkeypatch.setenv("CXXFLAGS", "-Wall -Wextra -Werror" + allowed)
    check(path, tmp_path, [], sanitizers=False)


COMPILERS = pytest.mark.parametrize("compiler", ["g++", "clang++"])


@COMPILERS
@each([*EXAMPLES, *sorted(FOLDER.glob("optimiser/*.co"))])
def test_built_for_this_machine(path, tmp_path, monkeypatch, compiler):
    check_without_warnings(path, tmp_path, monkeypatch, compiler)


@pytest.mark.slow
@COMPILERS
@each(PROGRAMS)
def test_all_built_for_this_machine(path, tmp_path, monkeypatch, compiler):
    check_without_warnings(path, tmp_path, monkeypatch, compiler)


def check_on_simulator(path, tmp_path, machine):
    flags = [f"--machine={machine}", "-DCHOREO_DMA_SIMULATOR"]
    if path.stem == "large_scratch":  # It exceeds the scratchpads of one machine.
        flags += ["--local-bytes=64M", "--shared-bytes=64M"]
    check(path, tmp_path, flags, sanitizers=True)


CORE_LANGUAGE = [path for path in PROGRAMS if path.parent.name in ("core", "extended")]


@each(CORE_LANGUAGE[::8])
def test_some_on_a_dma_machine(path, tmp_path):
    machines = list(DMA_MACHINES.values())
    check_on_simulator(path, tmp_path, machines[CORE_LANGUAGE.index(path) % len(machines)])


@pytest.mark.slow
@pytest.mark.parametrize("machine", DMA_MACHINES)
@each(CORE_LANGUAGE)
def test_all_on_dma_machines(path, tmp_path, machine):
    check_on_simulator(path, tmp_path, DMA_MACHINES[machine])
