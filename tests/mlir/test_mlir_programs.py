"""The programs of tests/programs, with their Choreo functions taken through MLIR and LLVM."""

import re
import shlex
import subprocess
from pathlib import Path

import pytest
from choreo.lowering.mlir.host import print_host
from choreo.tools.driver import compile_with
from choreo.tools.errors import ToolError
from choreo.tools.options import ArgumentParser, add_options, options_from
from choreo.tools.toolchain import Build, compile_cpp
from programs.test_programs import FOLDER, assert_reported, marks

from .lowering import DIALECTS, HOOKS, dialects_of, hooked, to_llvm, write_object

OWN = sorted(Path(__file__).parent.glob("*.co"))
UNSUPPORTED = ("calls_and_functions", "expressions", "helpers_on_tensor_cores")
ACCEPTED = [
    path
    for folder in ("core", "extended", "language")
    for path in sorted((FOLDER / folder).glob("*.co"))
    if not marks(path.read_text(errors="replace"), "error") and path.stem not in UNSUPPORTED
]


def translate(path):
    parser = ArgumentParser("test", None)
    add_options(parser)
    flags = re.findall(r"^// flags: (.*)", path.read_text(errors="replace"), re.M)
    options = options_from(parser.parse_args(["--target=mlir", *shlex.split(" ".join(flags))]))

    def both(compilation):
        return compilation.translate(), print_host(compilation.module)

    return options, *compile_with(path.read_bytes(), str(path), options, both)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    """One for all, as the object's path is a flag, and other flags need another header cache."""
    return tmp_path_factory.mktemp("mlir")


def run(path, folder, monkeypatch, *, optimize):
    """AddressSanitizer sees leaks, and what `memref.copy` and the C++ touch."""
    text = path.read_text(errors="replace")
    options, (mlir, cpp), printed = translate(path)
    llvm = to_llvm(mlir, optimize=optimize)
    if re.search(r"\bcatch\b|\bfails\(", text):  # An exception frees none of MLIR's buffers.
        llvm, cpp = hooked(llvm, "_Exit"), b'#include "choreo.h"\n' + HOOKS + cpp
        monkeypatch.setenv("ASAN_OPTIONS", "detect_leaks=0")
    write_object(llvm, folder / "kernels.o", optimize=optimize)
    monkeypatch.setenv("CXXFLAGS", str(folder / "kernels.o"))
    build = Build(path.name, (str(path.parent),), options.defines, optimize=False, sanitize=True)
    compile_cpp(cpp, build, str(folder / "program"))
    ran = subprocess.run(
        [folder / "program"], capture_output=True, text=True, errors="replace", timeout=300
    )
    failures = marks(text, "runtime", "fault")
    assert_reported(path, ran.stderr, "runtime error", failures)
    assert bool(ran.returncode) == bool(failures), ran.stdout + ran.stderr
    if not failures:
        assert ran.stdout.splitlines() == (re.findall(r"^// stdout: ?(.*)", text, re.M) or ["ok"])
        assert_reported(path, printed + ran.stderr, "warning", marks(text, "warning"))


def each(paths):
    return pytest.mark.parametrize("path", paths, ids=lambda p: f"{p.parent.name}/{p.stem}")


@each(ACCEPTED)
def test_verifies_in_the_five_dialects(path):
    _, (mlir, _), _ = translate(path)
    assert {"func"} <= dialects_of(mlir) <= DIALECTS


@each([path for path in sorted(FOLDER.glob("language/*.co")) if path.stem in UNSUPPORTED])
def test_the_others_are_refused_with_a_location(path):
    with pytest.raises(ToolError) as refusal:
        translate(path)
    codes = re.findall(r":\d+:\d+: error: .*\[([a-z-]+)\]$", refusal.value.output, re.M)
    assert set(codes) == {"unsupported"}


@each(OWN)
def test_runs(path, folder, monkeypatch):
    run(path, folder, monkeypatch, optimize=False)


@pytest.mark.slow
@pytest.mark.parametrize("optimize", [False, True])
@each(ACCEPTED + OWN)
def test_all_run(path, optimize, folder, monkeypatch):
    run(path, folder, monkeypatch, optimize=optimize)
