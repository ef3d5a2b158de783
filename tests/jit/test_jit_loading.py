"""Options, diagnostics, the cache, and life in a process of its own."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest
from choreo import jit

ANSWER = "__co__ int answer() { return 42; }"


def python(code: str, *arguments: object, **environment: str) -> str:
    command = [sys.executable, "-c", code, *map(str, arguments)]
    environment = {**os.environ, "PYTHONUNBUFFERED": "", **environment}
    done = subprocess.run(command, capture_output=True, text=True, timeout=120, env=environment)
    assert done.returncode == 0, done.stderr
    return done.stdout


def test_builds_of_one_source_stay_apart() -> None:
    source = """
        inline int table[] = {N};
        int looked_up(int i) { return table[i]; }
        __co__ int both(int i) { int v = call looked_up(i); return 10 * N + v; }
    """
    everyday = {"data": 1, "value": 2, "result": None, "size": True}
    one, two = (jit.compile(source, defines={"N": n, **everyday}) for n in (1, 2))
    assert (one.both(0), two.both(0)) == (11, 22)


def test_edits_are_seen(tmp_path: Path) -> None:
    (tmp_path / "include").mkdir()
    path, header = tmp_path / "k.co", tmp_path / "include" / "far.h"
    (tmp_path / "near.h").write_text('#include "far.h"')
    for far, own in ((1, 10), (2, 10), (2, 20)):
        header.write_text(f"int far() {{ return {far}; }}")
        path.write_text(
            f'#include "near.h"\n__co__ int f() {{ int v = call far(); return v + {own}; }}'
        )
        assert jit.load(path, include_dirs=header.parent).f() == far + own


def test_options_reach_the_compiler() -> None:
    source = '__co__ int f(s32 [2] x) { assert(x.at(0) > 0, "positive"); return 1; }'
    source += "__co__ void g(s32 [2] x, s32 [3] y, stream s) { dma.copy x => y; }"
    k = jit.compile(source, runtime_check="none", partial_copies=True)
    assert k.f(np.zeros(2, np.int32)) == 1
    for stream in (None, 2**63):
        k.g(np.zeros(2, np.int32), y := np.ones(3, np.int32), stream)
        assert y.tolist() == [0, 0, 1]
    with pytest.raises(jit.ArgumentError, match="`x` has the shape"):
        k.f(np.zeros(1, np.int32))


def test_the_ir_and_the_cpp() -> None:
    k = jit.compile("__co__ auto f(f32 [4] x) { t = dma.copy x => global; return t.data; }")
    assert "choreo.dma" in k.ir and "choreo.dma" not in k.lowered_ir
    assert "spanned_data<float, 1> f(" in k.cpp and "co_jit" not in k.cpp
    x = np.arange(4, dtype=np.float32)
    for text in (k.ir, k.lowered_ir):
        assert jit.compile(text, name="k.mlir").f(x).tolist() == [0, 1, 2, 3]


def test_compile_errors_carry_the_diagnostics() -> None:
    with pytest.raises(jit.CompileError, match=r"(?s)k\.co:2:10: error: .*return b;") as raised:
        jit.compile(
            "__co__ int f() {\n  return b;\n}\n__co__ void g() { c.at(0) = 1; }", name="k.co"
        )
    found = [(each.location.line, each.code) for each in raised.value.diagnostics]
    assert found == [(2, "undefined-name"), (4, "undefined-name")]


def test_cpp_errors_raise() -> None:
    with pytest.raises(jit.CompileError, match=r"k\.co:2:\d+: error: .*nowhere"):
        jit.compile("\n__co__ void f() { call nowhere(); }", name="k.co")
    with pytest.raises(jit.CompileError, match=r"undefined symbol: .*nowhere"):
        jit.compile("void nowhere();\n__co__ void f() { call nowhere(); }")


def test_warnings_come_from_the_cache_too() -> None:
    source = "__co__ int f(int a) { return a & 1 + 2; }"
    for _ in range(2):
        with pytest.warns(jit.CompileWarning, match=r"\[precedence\]") as caught:
            jit.compile(source)
        assert caught[0].filename == __file__
    with pytest.raises(jit.CompileError, match=r"\[precedence\]"):
        jit.compile(source, warnings=["error"])


@pytest.mark.parametrize(
    ("options", "error", "message"),
    [
        ({"optimise": True}, TypeError, "unknown option 'optimise'"),
        ({"local_bytes": "48K"}, TypeError, "local_bytes must be of type int"),
        ({"runtime_check": "some"}, ValueError, "runtime_check must be"),
        ({"stages": 1}, ValueError, "from 2 to 8"),
        ({"sanitize": True}, ValueError, "LD_PRELOAD"),
        ({"warnings": ["no-such"]}, jit.CompileError, "unknown warning option"),
    ],
)
def test_bad_options(options, error, message) -> None:
    with pytest.raises(error, match=message):
        jit.compile(ANSWER, **options)


def test_missing_things(tmp_path: Path, monkeypatch: pytest.MonkeyPatch) -> None:
    with pytest.raises(FileNotFoundError):
        jit.load(tmp_path / "absent.co")
    with pytest.raises(TypeError, match="see load"):
        jit.compile(tmp_path / "absent.co")
    monkeypatch.setenv("CXX", "no-such-compiler")
    with pytest.raises(jit.CompileError, match="cannot find the C\\+\\+ compiler"):
        jit.compile(ANSWER)


def test_a_cached_load_needs_no_compiler(k, kernels_path: Path) -> None:
    code = """
import sys
from choreo import jit
k = jit.load(sys.argv[1])
print("before")
k.says(1)
print("xdsl" in sys.modules, "lark" in sys.modules)
"""
    assert python(code, kernels_path) == "before\nkernel 1\nFalse False\n"


def test_without_the_extras(k, kernels_path: Path) -> None:
    code = """
import sys
sys.modules[sys.argv[2]] = None
from choreo import jit
try:
    k = jit.load(sys.argv[1])
    k.bfloat_squares(None)
except ImportError as error:
    print(error)
"""
    for package in ("numpy", "ml_dtypes"):
        assert f"pip install {package}" in python(code, kernels_path, package)


def test_a_forked_child_can_use_threads(k, kernels_path: Path) -> None:
    code = """
import os, signal, sys, numpy
from choreo import jit
k, x = jit.load(sys.argv[1]), numpy.ones((1000, 1000), "f")
k.add(x, x)
if os.fork() == 0:
    signal.alarm(20)
    os._exit(int(k.add(x, x).max()))
print(os.waitstatus_to_exitcode(os.wait()[1]), k.add(x, x).min())
"""
    assert python(code, kernels_path, OMP_NUM_THREADS="2") == "2 2.0\n"


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("clang++"), reason="clang++ is not installed")
def test_clang(kernels_path: Path) -> None:
    code = """
import sys, numpy
from choreo import jit
k = jit.load(sys.argv[1])
print(k.outer.inner.where_am_i(), k.which(1), k.iota(10000)[-1])
"""
    assert python(code, kernels_path, CXX="clang++") == "2 3 9999\n"


@pytest.mark.slow
def test_sanitize_poisons_fresh_buffers() -> None:
    runtime = subprocess.check_output(["g++", "-print-file-name=libasan.so"], text=True).strip()
    library = subprocess.check_output(["g++", "-print-file-name=libstdc++.so"], text=True).strip()
    code = """
from choreo import jit
k = jit.compile("__co__ auto f(int n) { f32 [n] y; y.at(0) = 1; return y; }", sanitize=True)
print(k.f(2), k.f(10000)[-1])
try:
    k.f(-1)
except jit.CheckError as error:
    print(error.code)
"""
    printed = python(code, LD_PRELOAD=f"{runtime} {library}", ASAN_OPTIONS="detect_leaks=0")
    assert printed == "[ 1. nan] nan\ninvalid-shape\n"


def test_a_child_forked_during_a_translation_can_translate(k, kernels_path: Path) -> None:
    code = """
import os, signal, sys, threading
from choreo import jit
from choreo.tools.deep_stack import with_deep_stack
k, usual, begun = jit.load(sys.argv[1]), sys.getrecursionlimit(), threading.Event()
work = lambda: (begun.set(), __import__("xdsl.ir"))
other = threading.Thread(target=with_deep_stack, args=[work])
other.start()
begun.wait()
if os.fork() == 0:
    signal.alarm(60)
    os._exit(not ("choreo.func" in k.ir and sys.getrecursionlimit() == usual))
print(os.wait()[1])
"""
    assert python(code, kernels_path) == "0\n"


def test_the_bridge_leaves_no_symbol_undefined(tmp_path: Path) -> None:
    """Apple's linker insists on that."""
    bridge = Path(jit.__file__).with_name("bridge.h")
    strict = ["-Wl,--no-undefined"] * (sys.platform == "linux")
    command = ["g++", "-std=c++17", "-shared", "-fPIC", *strict, "-xc++", "-", "-o", tmp_path / "b"]
    done = subprocess.run(command, input=f'#include "{bridge}"', capture_output=True, text=True)
    assert (done.returncode, done.stderr) == (0, "")
