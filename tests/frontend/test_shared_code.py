"""Helpers, templates and included files: their errors, and the tools that follow them."""

import re
import subprocess
import sys
from pathlib import Path

import numpy
import pytest
from choreo import jit
from choreo.tools.driver import Compilation, compile_with
from choreo.tools.errors import ToolError
from choreo.tools.ir_text import print_ir
from choreo.tools.options import Options


def errors(source, name="a.co"):
    with pytest.raises(ToolError) as raised:
        compile_with(source.encode(), name, Options(), Compilation.check)
    lines = raised.value.output.split("\n")
    return [line for line in lines if ": error: " in line or ": note: " in line]


PAST_THE_END = """__co_inline__ f32 get(f32 [N] x, int i) { return x.at(i); }
__co_inline__ f32 ahead(auto x, int i) { return get(x, i + 1); }
template <int N> __co__ f32 f(f32 [N] x) { return ahead(x, 0) + ahead(x, 3); }
CHOREO_INSTANCE(f<4>); CHOREO_INSTANCE(f<5>);
"""


def test_a_fault_points_into_the_helper_with_each_use_also_from_saved_ir():
    found = errors(PAST_THE_END)
    assert found[0].startswith("a.co:1:52: error: ") and found[0].endswith("[out-of-bounds]")
    assert found[-3:] == [
        "a.co:2:49: note: in `get`, used here",
        "a.co:3:65: note: in `ahead`, used here",
        "a.co:4:17: note: in `f<4>`",
    ]
    ir, _ = compile_with(PAST_THE_END.encode(), "a.co", Options(), lambda c: print_ir(c.module))
    assert set(found) <= set(errors(ir, "a.mlir"))


@pytest.mark.parametrize(
    ("helper", "use", "words"),
    [
        ("int h(int n) { return n ? h(n - 1) : 0; }", "h(2);", "`h` uses itself"),
        (
            "void g(); __co_inline__ void h() { g(); } __co_inline__ void g() { h(); }",
            "h();",
            "`h` uses itself",
        ),
        ("void h();", "h();", "`h` has no body"),
        ("void h() { x.at(0) = 1; }", "h();", "`x` is not declared"),
        ("void h() {}", "x.at(0) = h();", "`h` returns nothing"),
        ("void h() {}", "h(x);", "takes 0 arguments, but is given 1"),
        ("void h() {}", "call h();", "use it without `call`"),
        ("void h() { break; }", "foreach i in [2] h();", "`break` cannot leave a helper"),
        ("int h(int n) { foreach i in [n] return i; return 0; }", "h(1);", "from inside a loop"),
        ("int h(int n) { if (n) return 1; }", "h(1);", "reaches its end"),
        ("auto h(auto a) { if (1) return a; return a; }", "h(x);", "must state a scalar"),
        ("void h(s32 [N] a) {}", "h(x);", "`x` holds f32, not s32"),
        ("void h(f32 [M, N] a) {}", "h(x);", "`x` has rank 1, not 2"),
        ("void h(local f32 [4] a) {}", "h(x);", "`x` is global, not local"),
        ("void h(f32 [2 * N] a, f32 [N] b) {}", "h(x, x);", "of `x` is 4, but is declared as 8"),
        ("void h() {} __co_inline__ void h(int n) {}", "h();", "cannot be overloaded"),
        ("void h(int n m) {}", "h(1); x.at(0) = h(2);", "expected ',' or ')'"),
        ("void h(auto a, int i) { a.at(0) = i; }", "parallel i by 2 h(x, i);", "[data-race]"),
    ],
)
def test_one_error_for_each_misuse(helper, use, words):
    found = errors(f"__co_inline__ {helper}\n__co__ void f(f32 [4] x) {{ {use} }}")
    assert [words in line for line in found if ": error: " in line] == [True], found


@pytest.mark.parametrize(
    ("source", "words"),
    [
        ("template <float F> __co__ void f() {}", "is written 'typename T' or 'int N'"),
        ("template <int N> __co__ void f() { N = 1; }", "is a template parameter"),
        ("template <int N> __co_inline__ void h() {} __co__ void f() { h(); }", "do not tell `N`"),
        ('#include "absent.co"', "cannot find 'absent.co'"),
        ("void g() { constexpr int N = 1; } __co__ int f() { return N; }", "`N` is not declared"),
        ("namespace a { const int N = 1; } __co__ int f() { return N; }", "`N` is not declared"),
        ("__co__ f32 f() { return sqrtf(2); }", "write `__sqrt`"),
        ("__co__ f32 f() { return std::exp(2); }", "write '__exp'"),
        ("__co__ f32 f() { return -FLT_MAX; }", "write `inf`"),
        ("__co__ void f() { i8 [4] x; }", "write 's8'"),
        ("__co__ void f(uint16_t [4] x) {}", "write 'u16'"),
        ("__co__ void f(f32 [4] x) { auto t = dma.copy x => local; }", "drop the 'auto'"),
        ("__co__ int g() { return 1; } __co__ int f() { return g(); }", "mark it `__co_inline__`"),
        ("__co__ void f() { f32 s = 0; parallel i by 2 s += i; }", "use `foreach`, or an atomic"),
    ],
)
def test_the_message_names_the_fix(source, words):
    assert any(words in line for line in errors(source))


def test_helpers_that_double_at_each_level_are_refused_quickly():
    levels = [f"__co_inline__ void h{n + 1}() {{ h{n}(); h{n}(); }}" for n in range(40)]
    source = "\n".join(["__co_inline__ void h0() {}", *levels, "__co__ void f() { h40(); }"])
    assert errors(source)[0].endswith("[limit]")


def tool(name, *arguments, folder):
    command = [Path(sys.executable).with_name(name), *arguments]
    done = subprocess.run(command, cwd=folder, capture_output=True, text=True)
    return done.stdout + done.stderr


def test_the_cache_and_the_depfile_follow_included_files(tmp_path):
    (lib := tmp_path / "my lib").mkdir()
    (lib / "own.h").write_text("#define ONE 1\n")
    (lib / "deep.co").write_bytes(b'\xef\xbb\xbf#include "own.h"\r\nconstexpr int N = ONE;\r\n')
    (lib / "lib.co").write_text('#pragma once\n#include "deep.co"\n__co__ int f() { return N; }')
    (tmp_path / "a.co").write_text('#include "lib.co"\n' * 2 + "int main() { std::cout << f(); }")

    def run():
        return tool("choreo", "run", "-Imy lib", "a.co", folder=tmp_path)

    assert run() == "1"
    flags = "--to-cpp", "-Imy lib", "a.co", "-o", "a.cpp", "--depfile", "-"
    assert "my\\ lib/deep.co" in tool("choreo-translate", *flags, folder=tmp_path)
    (lib / "deep.co").write_text("constexpr int N = 2;")
    assert run() == "2"
    (tmp_path / "lib.co").write_text('#include "lib.co"')
    assert "is '#pragma once' missing? [limit]" in run()


def test_cpp_is_told_of_an_instance_that_the_file_does_not_name(tmp_path):
    source = "template <class T> __co__ T f(T v) { return v; } int main() { return f(0); }"
    (tmp_path / "a.co").write_text(source)
    assert "has not built this instance of f<T>" in tool("choreo", "run", "a.co", folder=tmp_path)


def test_python_builds_instances_on_demand():
    source = """namespace ns {
    template <typename T, int N, int STEP> __co__ auto f(T factor, T [N] x) {
      local T [N] y;
      foreach i in [N / STEP] y.at(i) = x.at(i * STEP) * factor;
      return y.view(N / STEP).from(0);
    } }"""
    f = jit.compile(source).ns.f
    result = f(2, numpy.arange(4.0), STEP=2)
    assert (result.dtype, result.tolist()) == (numpy.float64, [0, 4])
    assert f.instance(x=numpy.ones(4), STEP=2) is f.instance(T=numpy.float64, N=4, STEP=2)
    with pytest.raises(jit.ArgumentError, match="do not tell `STEP`"):
        f(2, numpy.ones(4))
    with pytest.raises(jit.CompileError, match="divides by 0"):
        f(2, numpy.ones(4), STEP=0)


@pytest.mark.slow
def test_the_gpt2_example_tunes_and_agrees_with_pytorch(tmp_path):
    script = Path(__file__).parents[2] / "examples/gpt2/run.py"
    assert "ok: " in tool("python", script, "--length=70", "--heads=2", folder=tmp_path)


def test_the_remark_on_a_nest_takes_in_its_helpers():
    source = """__co_inline__ void bend(auto x, int i) {
      foreach j in [500] x.at(i, j) = __tan(i + j); }
    __co__ void f(f32 [500, 500] x) { parallel i by 500 bend(x, i); }"""
    _, report = compile_with(source.encode(), "a.co", Options(remarks=True), Compilation.translate)
    assert re.search(r"a.co:3:39: remark: this nest can use all cores", report)
    assert re.search(r"a.co:2:\d+: note: not in vectors: `__tan`", report)


def test_explain_shows_a_helpers_dma_at_its_use(tmp_path):
    (tmp_path / "lib.co").write_text("__co_inline__ void move(auto a) { dma.copy a => local; }")
    (tmp_path / "a.co").write_text('#include "lib.co"\n__co__ void f(f32 [4] x) {\nmove(x);\n}')
    assert "DMA at line 3: move(x);" in tool("choreo", "explain", "a.co", folder=tmp_path)
