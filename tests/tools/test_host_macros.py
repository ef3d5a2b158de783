"""Choreo text and the C++ beside it agree about every macro, or the output does not compile."""

import re
import shutil
import subprocess
from pathlib import Path

import pytest
from choreo.runtime import INCLUDE_DIR
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.errors import ToolError
from choreo.tools.options import Options

TILE = "__co__ int tile() { return TILE; }\n"
DEFAULT = f"#ifndef TILE\n#define TILE 4\n#endif\n{TILE}"
CONFIG = '#include "config.h"\n'
FILES = {
    "config.h": """#pragma once
#undef TILE
#define TILE (2 * HALF)
#define HALF 16
#define ELEMENT s32
#define TWICE(x) (2 * (x))
#define block 7
#define data 8
""",
    "partial.h": "#include <absent/inner.h>\n#define TILE 9\n#error not for this machine\n",
    "flags": "-DTILE=11",
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """One for all the tests, so that they share the compiler's answers."""
    path = tmp_path_factory.mktemp("macros")
    for name, text in FILES.items():
        (path / name).write_text(text)
    return path


@pytest.fixture(autouse=True)
def environment(folder: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.chdir(folder)
    for variable in ("CXX", "CXXFLAGS", "NVCCFLAGS"):
        monkeypatch.delenv(variable, raising=False)


def translated(source: str, **options: object) -> tuple[str, str]:
    settings = Options()._replace(**options)
    cpp, warnings = compile_with(source.encode(), "k.co", settings, Compilation.translate)
    return cpp.decode(), warnings


def returned(source: str, **options: object) -> list[int]:
    cpp, warnings = translated(source, **options)
    assert warnings == ""
    return [int(number) for number in re.findall(r"^  return (\d+);", cpp, re.M)]


def either(condition: str) -> str:
    return f"#if {condition}\n#define TILE 1\n#else\n#define TILE 0\n#endif\n{TILE}"


@pytest.mark.parametrize(
    ("source", "values"),
    [
        (either("defined(__GNUC__) && __SIZEOF_INT__ == 4 && defined(_OPENMP)"), [1]),
        (either("defined __CUDACC__"), [0]),
        (either('__has_include("config.h") && !__has_include(<absent.h>)'), [1]),
        ("__co__ int f() {\n#ifdef __GNUC__\nreturn 1;\n#else\nreturn 0;\n#endif\n}", [1]),
        ("#ifdef __GNUC__\n__co__ int f() { return 1; }\n#endif", [1]),
        ("__co__ int f() { return RAND_MAX > 0 && INFINITY > M_PI ? 3 : 0; }", [3]),
        (CONFIG + DEFAULT, [32]),
        (CONFIG + TILE, [32]),
        (f"#define N 6\n{CONFIG}#include <cuda_runtime.h>\n__co__ int f() {{ return N; }}", [6]),
        (f"#define TILE 4\n__co__ int first() {{ return TILE; }}\n{CONFIG}{TILE}", [4, 32]),
        (f"{CONFIG}#undef HALF\n#define HALF 3\n{TILE}", [6]),
        (CONFIG + "__co__ ELEMENT f(int HALF) { ELEMENT [TILE] x; return TWICE(|x|); }", [64]),
        (CONFIG + "__co__ int f() { HALF = 1; return HALF + TILE; }", [33]),
        (CONFIG + "__co__ int f() { int TILE = 5; return TILE; }\n" + TILE, [5, 32]),
        (f'#include <absent.h>\n#include <cuda_runtime.h>\n#include "partial.h"\n{DEFAULT}', [9]),
        (
            '#define TILE 1\n#pragma push_macro("TILE")\n#undef TILE\n#define TILE 2\n'
            f'#pragma pop_macro("TILE")\n{TILE}',
            [1],
        ),
    ],
)
def test_macros_of_the_compiler_and_of_headers(source: str, values: list[int]) -> None:
    assert returned(source) == values


def test_a_header_does_not_change_the_words_of_the_language() -> None:
    source = """__co__ void f(f32 [4] x) {
      parallel p by 1 : block { t = dma.copy x => local; assert(t.data.at(0) < HALF, "small"); }
    }"""
    assert "16.0f" in translated(CONFIG + source)[0].replace("float(16)", "16.0f")


@pytest.mark.parametrize(
    ("variable", "text", "value"),
    [
        ("CXXFLAGS", "-D TILE=16", 16),
        ("CXXFLAGS", "-Wp,-DTILE=17", 17),
        ("CXXFLAGS", "@flags", 11),
        ("CXXFLAGS", "-UTILE", 4),
        ("CXXFLAGS", "-include config.h", 32),
        ("CXX", "g++ -UTILE -DOTHER", 2),
    ],
)
def test_flags_count_however_they_come(
    variable: str, text: str, value: int, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.setenv(variable, text)
    assert returned(DEFAULT, defines=("TILE=2",)) == [value]


def test_extents(monkeypatch: pytest.MonkeyPatch) -> None:
    function = "__co__ int f(f32 [TILE] x) { return TILE; }"
    cpp, warnings = translated(CONFIG + function)
    assert re.match(r"k\.co:2:19: warning: .*\[macro-extent\]", warnings)
    assert "return 32" not in cpp
    assert translated("__co__ void f(f32 [EOF, BUFSIZ] x) {}")[1] == ""
    assert returned(CONFIG + function.replace("[TILE]", "[(TILE)]")) == [32]
    assert returned(f"{CONFIG}#ifndef TILE\n#define TILE 4\n#endif\n{function}") == [32]
    monkeypatch.setenv("CXXFLAGS", "-D TILE=16")
    assert returned(function) == [16]


@pytest.mark.skipif(not shutil.which("nvcc"), reason="needs nvcc")
def test_nvcc_answers_for_cuda(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("NVCCFLAGS", "-Xcompiler -DON")
    source = CONFIG + "#undef TILE\n" + either("defined __CUDACC__ && ON && HALF == 16")
    assert returned(source, target="cuda") == [1]


def test_only_choreo_text_needs_one_answer() -> None:
    varying = "#ifdef __CUDA_ARCH__\n#define TILE 1\n#else\n#define TILE 2\n#endif\n"
    assert returned(varying + "__co__ int f() { return 3; }") == [3]
    with pytest.raises(ToolError) as failure:
        translated(varying + TILE)
    assert re.match(r"(?s)k\.co:6:28: .*\[unsupported\].*k\.co:1:1: note", failure.value.output)


def test_the_compiler_is_asked_once_and_only_if_needed(
    tmp_path: Path, monkeypatch: pytest.MonkeyPatch
) -> None:
    monkeypatch.chdir(tmp_path)
    for value in (1, 2):
        Path("config.h").write_text(f"#define TILE {value}")
        assert returned(CONFIG + TILE) == [value]
    monkeypatch.delattr(subprocess, "Popen")
    assert returned(CONFIG + TILE) == [2]
    monkeypatch.setenv("CHOREO_CACHE_DIR", str(tmp_path / "empty"))
    ordinary = """#include <cuda_runtime.h>
#ifdef _OPENMP
#include <omp.h>
#endif
#define TILE 4
__co__ int f(f32 [M, N] x) { return TILE * SCALE; }"""
    assert returned(ordinary, defines=("SCALE=2",)) == [8]


def test_without_a_compiler_unknown_macros_are_undefined(monkeypatch: pytest.MonkeyPatch) -> None:
    monkeypatch.setenv("CXX", "absent++")
    assert returned(DEFAULT) == [4]


CHOSEN = "#ifdef FAST\n__co__ int f() { return 1; }\n#else\n__co__ int f() { return 0; }\n#endif\n"
CALLEE = """#ifdef FAST
void k(float* x);
#else
void k(const float* x);
#endif
"""


@pytest.mark.parametrize(
    ("source", "defines", "flags", "named"),
    [
        (DEFAULT, (), "-DTILE=4", None),
        (DEFAULT, (), "-DTILE=16", "TILE"),
        (DEFAULT, ("TILE=16",), "", "TILE"),
        (TILE, ("TILE=1 + 2",), "-DTILE=1+2", None),
        (TILE, ("TILE=16",), "-DTILE=8", "TILE"),
        (TILE, ("TILE=16",), "", None),
        (either("FAST"), (), "-DFAST=0", None),
        (either("FAST"), (), "-DFAST", "FAST"),
        (CHOSEN, (), "", None),
        (CHOSEN, (), "-DFAST", "FAST"),
        ("#ifdef FAST\n__co__ int f() { return 1; }\n#endif", (), "-DFAST", "FAST"),
        ("__co__ int f() {\n#if FAST > 1\nreturn 1;\n#endif\nreturn 0; }", (), "-DFAST=2", "FAST"),
        ("#ifdef FAST\n#define N 1\n#endif\n__co__ int f(int N) { return N; }", (), "-DFAST", "N"),
        ("__co__ int f() { return F(2); }", ("F(x)=x+1",), "-DF(y)=y+1", None),
        ("__co__ int f() { return F(2); }", ("F(x)=x+1",), "-DF(x)=x+2", "F"),
        (CALLEE + "__co__ void f() { local f32 [1] x {0}; call k(x); }", (), "-DFAST", "FAST"),
        ("#ifdef FAST\nint unrelated;\n#endif\n" + DEFAULT, (), "-DFAST", None),
    ],
)
def test_another_build_is_refused(
    source: str, defines: tuple[str, ...], flags: str, named: str | None
) -> None:
    # The rest of choreo.h would only take time.
    cpp = translated(source, defines=defines)[0].replace('"choreo.h"', '"choreo/base.h"')
    command = ["g++", "-std=c++17", "-fsyntax-only", f"-I{INCLUDE_DIR}", *flags.split(), "-xc++"]
    done = subprocess.run([*command, "-"], input=cpp, capture_output=True, text=True)
    if named:
        assert re.search(rf"k\.co:\d+:\d+: error: .*the macro .*\b{named}\b", done.stderr)
    else:
        assert (done.returncode, done.stderr) == (0, "")
