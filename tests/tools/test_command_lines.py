"""The three tools, as a user runs them."""

import json
import os
import shlex
import signal
import subprocess
import sys
from collections.abc import Callable
from pathlib import Path

import pytest
from choreo.tools.driver import Compilation
from choreo.tools.ir_text import print_ir
from choreo.tools.options import ArgumentParser, add_options, options_from

GOOD = """__co__ auto rows(f32 [4, N] x, int n) {
  f32 [4, N] y;
  foreach i in [4] {
    row = dma.copy x.chunkat(i, _) => local;
    foreach j in [N] y.at(i, j) = row.data.at(0, j) + x.at(0, n);
  }
  return y;
}
"""
BAD = "__co__ int f() { return b; }\n"
WARNED = "__co__ int f(int a) { return a & 1 + 2; }\n"
PROGRAM = """#include <csignal>
#include "beside.h"
#include "far.h"
__co__ int f(int a) { return a & SCALE * 2; }
int main(int count, char** words) {
  std::string input;
  std::cin >> input;
  if (input == "die") std::raise(SIGTERM);
  std::cout << input << " " << BESIDE + FAR + EXTRA + SCALE;
  for (int i = 1; i < count; ++i) std::cout << "|" << words[i];
  return f(7);
}
"""

Shell = Callable[..., subprocess.CompletedProcess[str]]


@pytest.fixture
def sh(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> Shell:
    """Runs a command line in a folder with some sources, and requires its exit status."""
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("PATH", os.path.dirname(sys.executable), prepend=os.pathsep)
    for name, text in {"good.co": GOOD, "bad.co": BAD, "warned.co": WARNED}.items():
        Path(name).write_text(text)

    def run(line: str, status: int = 0, input: str = "") -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            ["bash", "-o", "pipefail", "-c", line],
            input=input,
            capture_output=True,
            text=True,
            errors="surrogateescape",
        )
        assert done.returncode == status, f"{line}\n{done.stdout}{done.stderr}"
        return done

    return run


MISTAKES = {
    "choreo": "no command is given: start with one of check, build, run, explain, tune",
    "choreo good.co": "'good.co' is not a command",
    "choreo run": "required: FILE; see `choreo run --help`",
    "choreo run good.co 12": "'12' is one too many (the program's arguments follow `--`)",
    "choreo build good.co -lm": "unknown flag -lm (C++ flags go in CXXFLAGS)",
    "choreo check good.co --san": "unknown flag --san; see `choreo check --help`",
    "choreo check good.co --local-bytes 4x": "'4x' is not a size",
    "choreo check good.co -Wnothing": "unknown warning option '-Wnothing'",
    "choreo run absent.co": "cannot read absent.co: No such file",
    "choreo build .": "cannot read .: Is a directory",
    "choreo build good.co -o ./good.co": "is the input file",
    "choreo build good.co -o -": "cannot go to the standard output",
    "choreo explain good.co --html good.co": "is the input file",
    "CXX=absent++ choreo run good.co": "cannot find the C++ compiler 'absent++'",
    "CXX=absent++ choreo build good.co": "cannot find the C++ compiler 'absent++'",
    "choreo-translate good.co": "one of the arguments --import-choreo --to-cpp",
    "choreo-translate --to-cpp absent.co": "cannot read absent.co",
    "choreo-translate --to-cpp good.co -o ''": "the name of the file is empty",
    "choreo-translate --import-choreo good.co -o absent/k": "cannot write absent/k",
    "choreo-opt absent.mlir": "cannot read absent.mlir",
    "choreo-opt good.co -p canonicalise": "did you mean 'choreo-canonicalize'?",
    "choreo-opt good.co -p nope": "there is no pass 'nope'; --list-passes names them",
    "choreo-opt good.co -p 'choreo-cse{'": "cannot read the passes 'choreo-cse{': expected",
    "choreo-opt good.co -p 'choreo-drop-checks{keep=x}'": "its options are keep=all|entry|none",
    "choreo-opt good.co -p 'choreo-check{a=1}'": "takes its options from the flags",
}


@pytest.mark.parametrize("line", MISTAKES)
def test_a_mistake_gets_one_line(sh: Shell, line: str) -> None:
    done = sh(line, status=1)
    tool = next(word for word in line.split() if word.startswith("choreo"))
    assert done.stderr.startswith(f"{tool}: error: ") and MISTAKES[line] in done.stderr
    assert (done.stdout, done.stderr.count("\n")) == ("", 1)
    assert sorted(os.listdir()) == ["bad.co", "good.co", "warned.co"]
    assert Path("good.co").read_text() == GOOD


def test_help_and_version(sh: Shell) -> None:
    assert "explain" in sh("choreo --help").stdout
    assert "--shape" in sh("choreo explain -h").stdout
    versions = sh("choreo --version; choreo-opt --version; choreo-translate --version").stdout
    assert len(set(versions.splitlines())) == 1 and versions.count("choreo 0.") == 3


def test_an_error_leaves_the_output_alone(sh: Shell) -> None:
    Path("out").write_text("old")
    Path("cpp.co").write_text("int main() { return nowhere; }")
    for line, message in {
        "choreo-translate --to-cpp bad.co": "bad.co:1:25: error:",
        "choreo-translate --to-cpp -Werror warned.co": "[precedence]",
        "choreo-opt bad.co": "[undefined-name]",
        "choreo build bad.co": "[undefined-name]",
        "choreo build -O0 cpp.co": "cpp.co:1:21: error:",
    }.items():
        assert message in sh(f"{line} -o out", status=1).stderr
        assert Path("out").read_text() == "old" and len(os.listdir()) == 5


def test_check_goes_through_all_its_files(sh: Shell) -> None:
    files = "bad.co absent.co -Wall good.co - warned.co"
    done = sh(f"choreo check {files}", status=1, input=BAD)
    starts = [line.split(":")[0] for line in done.stderr.splitlines() if ": " in line]
    assert (starts, done.stdout) == (["bad.co", "choreo", "<stdin>", "warned.co"], "")
    done = sh("choreo check --diagnostics-format=json bad.co good.co warned.co", status=1)
    found = [(each["file"], each["severity"], each["code"]) for each in json.loads(done.stderr)]
    assert found == [("bad.co", "error", "undefined-name"), ("warned.co", "warning", "precedence")]


def test_run_and_build_in_an_awkward_folder(sh: Shell) -> None:
    folder = Path("-a b'c\"d $e #f %s 数据")
    (folder / "far away").mkdir(parents=True)
    (folder / "k.co").write_text(PROGRAM)
    (folder / "beside.h").write_text("#define BESIDE 100")
    (folder / "far away/far.h").write_text("#define FAR 20")
    source, include = (shlex.quote(f"./{folder / name}") for name in ("k.co", "far away"))
    tool, flags = "CXXFLAGS=-DEXTRA=1000 choreo", f"-O0 -I {include} -DSCALE=3 {source}"
    for _ in ("built", "cached"):
        done = sh(f"{tool} run {flags} -- -o 'b c' --", status=6, input="hello")
        assert done.stdout == "hello 1123|-o|b c|--"
        assert done.stderr.startswith(f"./{folder}/k.co:4:") and "[precedence]" in done.stderr
    sh(f"{tool} run {flags}", status=-signal.SIGTERM, input="die")
    assert sh(f"{tool} build {flags} && ./k", status=6, input="x").stdout == "x 1123"


def test_the_standard_input(sh: Shell) -> None:
    source = '__co__ void f() { println("ran"); }\nint main() { f(); }'
    assert sh("choreo build -O0 - && ./a.out", input=source).stdout == "ran\n"
    line = "choreo-translate --import-choreo | choreo-opt | choreo run -O0 -"
    assert sh(line, input=source).stdout == "ran\n"


@pytest.mark.parametrize("flags", ["", "-O0 --runtime-check=none", "--pipeline 2", "--pipeline"])
def test_the_complete_pipeline_follows_the_flags(sh: Shell, flags: str) -> None:
    parser = ArgumentParser("test", None)
    add_options(parser)
    options = options_from(parser.parse_args(flags.split()))
    compilation = Compilation(GOOD.encode(), "good.co", options)
    compilation.to_cpp()
    assert sh(f"choreo-opt good.co -p choreo-to-cpp {flags}").stdout == print_ir(compilation.module)


def test_xdsl_opt_has_the_dialect_and_the_passes(sh: Shell) -> None:
    sh("choreo-translate --import-choreo good.co -o good.mlir")
    passes = "choreo-resolve-with,choreo-insert-checks,choreo-drop-checks{keep=entry}"
    theirs = sh(f"xdsl-opt good.mlir -p '{passes}'").stdout
    assert "choreo.check" in theirs
    ours = sh(f"choreo-opt good.mlir --no-print-debuginfo -p '{passes}'").stdout
    assert theirs.strip() == ours.strip()


@pytest.mark.parametrize(
    ("words", "wanted"),
    [
        ("--pipeline k.co", {"pipeline": True, "stages": 0}),
        ("--pipeline 3 k.co", {"pipeline": True, "stages": 3}),
        ("k.co --multicast", {"multicast": True, "pipelines": True}),
        ("--no-persistent --band=0 k.co", {"persistent": 0, "band": 0, "pipelines": False}),
    ],
)
def test_the_count_after_pipeline_is_optional(words: str, wanted: dict[str, int]) -> None:
    parser = ArgumentParser("test", None)
    parser.add_argument("input")
    add_options(parser)
    arguments = parser.parse_args(words.split())
    assert arguments.input == "k.co"
    assert {name: getattr(options_from(arguments), name) for name in wanted} == wanted
