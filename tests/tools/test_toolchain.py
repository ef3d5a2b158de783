"""compile_cpp: flags, errors and the precompiled header."""

import ctypes
import shutil
import subprocess
from collections.abc import Iterator
from pathlib import Path

import pytest
from choreo.tools.errors import ToolError
from choreo.tools.toolchain import Build, compile_cpp

PLAIN = Build("plain.co", optimize=False)
NEEDS_CLANG = pytest.mark.skipif(not shutil.which("clang++"), reason="needs clang++")


@pytest.fixture(autouse=True)
def cache(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Iterator[Path]:
    """An empty cache, too small for precompiled headers unless a test says otherwise."""
    monkeypatch.setenv("CHOREO_CACHE_DIR", str(tmp_path / "cache"))
    monkeypatch.setenv("CHOREO_CACHE_BYTES", "10000000")
    monkeypatch.delenv("CXX", raising=False)
    monkeypatch.delenv("CXXFLAGS", raising=False)
    yield tmp_path / "cache" / "builds"
    shutil.rmtree(tmp_path / "cache", ignore_errors=True)


def status_of(cpp: str, build: Build, folder: Path) -> int:
    compile_cpp(cpp.encode(), build, str(folder / "program"))
    return subprocess.run([folder / "program"], capture_output=True).returncode


def test_defines_folders_and_headers(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    folder = tmp_path / "it's #1 $é"
    folder.mkdir()
    (folder / "four.h").write_text("#define FOUR 4\n")
    monkeypatch.setenv("CXXFLAGS", "'-DSUM=(N + FOUR + ON)' -lm")
    build = PLAIN._replace(include_dirs=(str(folder),), defines=("N=3", "ON"))
    program = tmp_path / "program"
    headers = compile_cpp(b'#include "four.h"\nint main() { return SUM; }', build, str(program))
    assert str(folder / "four.h") in headers
    assert all(Path(header).is_file() for header in headers)
    assert subprocess.run([program]).returncode == 8


def test_optimised_builds_keep_ieee_arithmetic(tmp_path: Path) -> None:
    cpp = """
        #if defined(__OPTIMIZE__) && defined(_OPENMP) && !defined(__FAST_MATH__)
        int main() { return 7; }
        #endif
    """
    assert status_of(cpp, Build("fast.co"), tmp_path) == 7


def test_sanitized_builds_stop_at_a_fault(tmp_path: Path) -> None:
    cpp = "int main(int n, char**) { volatile int* p = new int[CHOREO_SANITIZE]; p[n] = 0; }"
    compile_cpp(cpp.encode(), PLAIN._replace(sanitize=True), str(tmp_path / "program"))
    done = subprocess.run([tmp_path / "program"], capture_output=True, text=True)
    assert done.returncode != 0 and "heap-buffer-overflow" in done.stderr


def test_shared_builds_load(tmp_path: Path) -> None:
    library = str(tmp_path / "answer.so")
    compile_cpp(
        b'extern "C" [[gnu::visibility("default")]] int answer() { return 42; }',
        PLAIN._replace(shared=True),
        library,
    )
    assert ctypes.CDLL(library).answer() == 42


def test_warnings_are_shown(tmp_path: Path, capsys: pytest.CaptureFixture[str]) -> None:
    assert status_of("#warning mind the gap\nint main() {}", PLAIN, tmp_path) == 0
    assert "mind the gap" in capsys.readouterr().err


def test_a_failure_leaves_the_output_alone(tmp_path: Path, cache: Path) -> None:
    (tmp_path / "program").write_text("old")
    with pytest.raises(ToolError, match=r"failed on plain\.co") as failure:
        status_of("int main() { return missing; }", PLAIN, tmp_path)
    assert "missing" in failure.value.output
    assert (tmp_path / "program").read_text() == "old"
    assert not list(cache.glob("work-*"))


def test_an_unwritable_output(tmp_path: Path) -> None:
    with pytest.raises(ToolError, match="cannot write"):
        status_of("int main() {}", PLAIN, tmp_path / "absent")


@pytest.mark.parametrize(
    ("variable", "value", "message"),
    [
        ("CXX", "no-such-compiler", "cannot find the C\\+\\+ compiler 'no-such-compiler'"),
        ("CXXFLAGS", "'-O1", "cannot read CXXFLAGS"),
        ("CHOREO_CACHE_BYTES", "lots", "must be a number"),
    ],
)
def test_bad_settings(
    variable: str, value: str, message: str, tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv(variable, value)
    with pytest.raises(ToolError, match=message):
        status_of("int main() {}", PLAIN, tmp_path)


def test_a_compiler_without_openmp(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    wrapper = tmp_path / "plain c++"
    wrapper.write_text('#!/bin/sh\ncase "$*" in *-fopenmp*) exit 1;; esac\nexec g++ "$@"\n')
    wrapper.chmod(0o700)
    monkeypatch.setenv("CXX", str(wrapper))
    assert status_of("#ifndef _OPENMP\nint main() { return 5; }\n#endif", PLAIN, tmp_path) == 5


@pytest.mark.parametrize("cxx", ["g++", pytest.param("clang++", marks=NEEDS_CLANG)])
def test_one_precompiled_header_serves_all_ordinary_macros(
    cxx: str, tmp_path: Path, cache: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("CXX", cxx)
    monkeypatch.delenv("CHOREO_CACHE_BYTES")
    cpp = '#include "choreo.h"\nint main() { return size(N); }'
    assert status_of(cpp, PLAIN._replace(defines=("N=3", "size(x)=x")), tmp_path) == 3
    [header] = cache.glob("*.gch")

    build = PLAIN._replace(defines=("N", "size(x)=x + 4"))
    headers = compile_cpp(cpp.encode(), build, str(tmp_path / "program"))
    assert subprocess.run([tmp_path / "program"]).returncode == 5
    assert any(path.endswith("choreo/copy.h") for path in headers)
    manifest = cache / (header.name.partition("-")[0] + ".json")
    assert list(cache.glob("*.gch")) == [header] and manifest.exists()

    before = manifest.read_text()
    with header.open("r+b") as file:
        file.write(bytes(4096))
    assert status_of(cpp, build, tmp_path) == 5
    assert manifest.read_text() != before


def test_a_precompiled_header_adds_no_warnings(
    tmp_path: Path, cache: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv("CXXFLAGS", "-O3 -Wall -Werror")
    monkeypatch.delenv("CHOREO_CACHE_BYTES")
    cpp = """#include "choreo.h"
    using namespace choreo::detail;
    int source[100] = {7};
    int main(int count, char**) {
      int row[3] = {};
      co_copy(row, source, co_dim{count & 15, 1, 1});
      return row[0];
    }"""
    assert status_of(cpp, PLAIN, tmp_path) == 7
    assert list(cache.glob("*.gch"))
    assert status_of(cpp, PLAIN, tmp_path) == 7
