"""Files as people save them, their strings and paths, and long programs, from source to output."""

import codecs
import os
import subprocess
import sys

import pytest
from choreo.frontend.importer import import_choreo
from choreo.tools.driver import Compilation, compile_with, with_deep_stack
from choreo.tools.ir_text import print_ir
from choreo.tools.options import Options
from choreo.tools.toolchain import Build, compile_cpp

from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.module import functions

PROGRAM = b"""// A comment.
#define ADD(a, b) \\
  ((a) + (b))
__co__ auto f(f32 [6, N] x) {
  f32 [x.span] y; // another
#if 1
  parallel p by 6 foreach i in [N]
    y.at(p, i) = ADD(x.at(p, i), 1); /* and a
    third */
#endif
  println("two \\
lines", R"(raw
lines)");
  return y;
}
"""
# The second byte of the last GBK character is that of a backslash.
CHINESE, GBK = "\u6ce8\u91ca".encode(), "\u6ce8\u91ca\u8aa0".encode("gbk")


def meaning(data: bytes) -> str:
    diagnostics = Diagnostics()
    module = import_choreo(data, "f.co", {}, diagnostics)
    assert diagnostics.render() == ""
    (function,) = functions(module)
    return str(function)


@pytest.mark.parametrize(
    "data",
    [
        pytest.param(PROGRAM.replace(b"\n", b"\r\n"), id="CRLF"),
        pytest.param(PROGRAM.replace(b"\n", b"\r"), id="CR"),
        pytest.param(PROGRAM.replace(b"\n", b"\r\n", 5), id="mixed line ends"),
        pytest.param(codecs.BOM_UTF8 + PROGRAM.partition(b"\n")[2], id="byte-order mark"),
        pytest.param(PROGRAM.replace(b"  ", b"\t"), id="tabs"),
        pytest.param(PROGRAM.replace(b";\n", b"; \t\n\f\n"), id="trailing blanks"),
        pytest.param(PROGRAM.replace(b"b) \\", b"b) \\ "), id="blank after a backslash"),
        pytest.param(PROGRAM.rstrip(), id="no final newline"),
        pytest.param(PROGRAM.replace(b"another", CHINESE).replace(b"third", CHINESE), id="Chinese"),
        pytest.param(PROGRAM.replace(b"another", GBK).replace(b"third", GBK), id="GBK"),
    ],
)
def test_the_way_a_file_is_saved_changes_nothing(data):
    assert meaning(data) == meaning(PROGRAM)


def run(data: bytes, name: str, tmp_path, *, through_ir: bool = False) -> bytes:
    if through_ir:
        text, _ = compile_with(data, name, Options(), lambda done: print_ir(done.module))
        data, name = text.encode(), "saved.mlir"
    cpp, warnings = compile_with(data, name, Options(), Compilation.to_cpp)
    assert warnings == ""
    compile_cpp(cpp, Build("f.co", (), (), False, True), str(tmp_path / "program"))
    return subprocess.run([tmp_path / "program"], capture_output=True, check=True).stdout


STRINGS = rb"""
void show(const char* text) { std::puts(text); }
__co__ void f(int n) {
  println("%s %n 100% \"quoted\" back\\slash */ /* // ??/ {} $x \t", n, "\\");
  println("a\0b", "\x41" "1", "\377", R"x()" \n)x", "TEXT");
  call show("%d \" \\ */ ??) TEXT");
}
__co__ void g(int n) { assert(n < 0, "%s \"n\" \\ */ TEXT"); }
int main() {
  try { f(7), g(7); } catch (const check_failure& failure) { show(failure.what()); }
}
""".replace(b"TEXT", CHINESE + b" " + GBK[:4])


@pytest.mark.parametrize("through_ir", [False, True])
def test_strings_and_file_names_stay_text(through_ir, tmp_path):
    name = 'my dir/\u6838 it\'s "%s" \\n */ ??/ $(x).co'
    text = CHINESE + b" " + GBK[:4]
    assert run(STRINGS, name, tmp_path, through_ir=through_ir).splitlines() == [
        b'%s %n 100% "quoted" back\\slash */ /* // ??/ {} $x \t7\\',
        b'a\0bA1\xff)" \\n' + text,
        b'%d " \\ */ ??) ' + text,
        os.fsencode(name) + b':8:24: runtime error: %s "n" \\ */ ' + text + b" [assertion]",
    ]


def test_long_chains_compile_and_run(tmp_path):
    terms = " + ".join(f"x.at({term % 8})" for term in range(5000))
    arms = " else ".join(f"if (n == {arm}) return {3 * arm};" for arm in range(500))
    choices = "".join(f"n == {arm} ? x.at({arm % 8}) : " for arm in range(300))
    program = f"""
    __co__ int sum(s32 [8] x) {{ return {terms}; }}
    __co__ int branch(int n) {{ {arms} else return -1; }}
    __co__ int choose(s32 [8] x, int n) {{ return {choices} -1; }}
    int main() {{
      s32 x[8] = {{0, 1, 2, 3, 4, 5, 6, 7}};
      std::printf("%d %d %d", sum(make_spanview(x)), branch(499), branch(500));
      std::printf(" %d %d", choose(make_spanview(x), 299), choose(make_spanview(x), 300));
    }}"""
    assert run(program.encode(), "long.co", tmp_path) == b"17500 1497 -1 3 -1"


def python_calls(text: str) -> int:
    """A measure of the frontend's work that does not depend on the machine's load."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    def work():
        sys.setprofile(count)
        import_choreo(text.encode(), "f.co", {}, Diagnostics())
        sys.setprofile(None)

    with_deep_stack(work)
    return calls


@pytest.mark.parametrize(
    ("start", "piece", "end"),
    [
        ("", "int a@ = n + @; x.at(a@) += a@;\n", ""),
        ("", "parallel p by 2 { f = dma.copy.async x.chunkat(p) => local; wait f; }\n", ""),
        ("", "int a@ = b@; x.at(0 = a@;\n", ""),
        ("", "} __co__ void g@(int n) { call k(n);\n", ""),
        ("x.at(0) = 0", " + n / 1@ * x.at(@)", ";"),
        ("x.at(0) = ", "n == @ ? x.at(@) : ", "0;"),
        ("if (n) {}", " else if (n == @) { a = n + x.at(@); }", ""),
        ("while (n) if (n) {}", " else if (n == @) break;", ""),
        ("f = dma.any; g = dma.any;", "f = dma.copy x => local; swap(f, g); call k(g.data);", ""),
    ],
)
def test_work_is_linear_in_the_length(start, piece, end):
    def program(pieces):
        middle = "".join(piece.replace("@", str(number)) for number in range(pieces))
        return f"__co__ void f(s32 [N] x, int n) {{ {start}{middle}{end} }}"

    python_calls(program(1))  # loads the tables
    assert python_calls(program(200)) < 4.2 * python_calls(program(50))


MACRO_BOMB = "#define A0 1\n" + "".join(f"#define A{n + 1} A{n} + A{n}\n" for n in range(40))


@pytest.mark.parametrize(
    ("before", "body"),
    [
        pytest.param("", "a = " + "(" * 100_000, id="brackets"),
        pytest.param("", "{" * 100_000, id="blocks"),
        pytest.param("", "foreach " + "i in 2, " * 100 + "i in 2 {}", id="loops"),
        pytest.param("#if 1\n" * 100_000, "", id="conditionals"),
        pytest.param("", "s : [" + "1, " * 100_000 + "1];", id="rank"),
        pytest.param("// long\n" * (2 << 20), "", id="size"),
        pytest.param(MACRO_BOMB, "a = A40;", id="expansion"),
    ],
)
def test_input_past_a_limit_gets_one_error(before, body):
    diagnostics = Diagnostics()
    text = f"{before}__co__ void f() {{ {body} }}"
    with_deep_stack(lambda: import_choreo(text.encode(), "f.co", {}, diagnostics))
    assert [error.code for error in diagnostics.reported] == ["limit"]
