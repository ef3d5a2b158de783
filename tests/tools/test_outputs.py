"""No tool loses a file, or a part of its output, without saying so."""

import os
import subprocess
import sys
from pathlib import Path

import pytest
from choreo.tools.driver import Compilation
from choreo.tools.ir_text import print_ir

FILES = {
    "k.co": '#include "near.h"\n__co__ int one() { return 1; }\nint main() { return one() - 1; }\n',
    "near.h": '#ifdef NEVER\n#include "sub/far.h"\n#endif\n',
    "sub/far.h": "// far\n",
    "computed.co": '#define NAME "sub/far.h"\n#include NAME\nint main() {}\n',
    "computed": "notes\n",
    "long.co": "// some host text\n" * 3000,
}


@pytest.fixture(autouse=True)
def folder(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    os.mkdir("sub")
    for name, text in FILES.items():
        Path(name).write_text(text)


def sh(line: str) -> tuple[int, str]:
    done = subprocess.run(["bash", "-c", line], capture_output=True, text=True)
    return done.returncode, done.stderr


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("choreo build - -o k.co < k.co", "is the input file"),
        ("choreo-opt -o k.co < k.co", "is the input file"),
        ("ln -s k.co link && choreo-translate --to-cpp k.co -o link", "is the input file"),
        ("choreo-translate --to-cpp k.co -o near.h", "near.h, which the program is made from"),
        ("ln sub/far.h link && choreo explain k.co --html link", "far.h, which the program"),
        ("CXXFLAGS='-include near.h' choreo build computed.co -o near.h", "which the program"),
        ("choreo build -O0 computed.co -o sub/far.h", "far.h, which the program"),
        ("choreo build computed.co", "computed exists, and Choreo did not build it"),
        ("cp /bin/sh k && choreo build k.co", "k exists, and Choreo did not build it"),
        ("ulimit -f 8; PYTHONUNBUFFERED=1 choreo-opt long.co > cut", "File too large"),
        ("ulimit -f 8; choreo-translate --to-cpp long.co -o computed", "File too large"),
        ("ulimit -f 1; PYTHONUNBUFFERED=1 choreo build --help > cut", "File too large"),
        ("choreo-opt k.co >&-", "cannot write the standard output"),
    ],
)
def test_refusals_leave_every_file_alone(line: str, message: str) -> None:
    status, printed = sh(line)
    assert status == 1 and message in printed
    assert {name: Path(name).read_text() for name in FILES} == FILES


def test_a_build_replaces_an_earlier_one_and_appends_to_a_log() -> None:
    build = "choreo build -O0 k.co"
    assert sh(f"{build} && strip k && {build} && ./k") == (0, "")
    assert sh(f"echo old > log && {build} -o /dev/stdout >> log") == (0, "")
    assert Path("log").read_bytes().startswith(b"old\n" + Path("k").read_bytes()[:4])


@pytest.mark.parametrize("path", ["/dev/stdout", "/dev/fd/3", "link"])
def test_an_open_file_is_written_where_it_stands(path: str) -> None:
    os.symlink("/dev/stdout", "link")
    assert sh(f"(echo old; choreo-opt k.co -o {path} 3>&1; echo new) > log") == (0, "")
    lines = Path("log").read_text().split()
    assert (lines[0], lines[1], lines[-1]) == ("old", "builtin.module", "new")


@pytest.mark.parametrize("limit", ["-v 500000", "-d 300000"])
def test_a_small_address_space(limit: str) -> None:
    source = f"__co__ int f(int a) {{ return a{' + a' * 2000}; }}"
    assert sh(f"ulimit {limit}; echo '{source}' | choreo check -") == (0, "")


def test_a_check_line_cannot_match_itself() -> None:
    source = b"// CHECK: first\nint a; /* gpu-NEXT: second */\n// see OTHER: third\n// plain std::x"
    text = print_ir(Compilation(source, "k.co").module)
    assert "plain std::x" in text and not any(word in text for word in ("first", "second", "third"))
    assert Compilation(text.encode(), "k.mlir").translate().endswith(source)
