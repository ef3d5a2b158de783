"""Syntax errors, recovery from them, unsupported features and limits."""

import pytest
from choreo.frontend import syntax
from choreo.frontend.reader import read

from choreo_dialect.diagnostics import Diagnostics


def run(text: str | bytes):
    diagnostics = Diagnostics()
    file = read(text.encode() if isinstance(text, str) else text, "f.co", {}, diagnostics)
    return file, diagnostics.reported


def in_body(text: str) -> str:
    return f"__co__ void f() {{\n{text}\n}}"


@pytest.mark.parametrize(
    ("marked", "words"),
    [
        ("a = 1^\nb = 2;", "expected ';'"),
        ("if (a) { a = 1^ }", "expected ';'"),
        ("a = (1 + 2^;", "expected ')'"),
        ("a = (1 + 2^\nforeach i in 3 { b = 1; }", "expected ')'"),
        ("t = {1, 2^;\nb = 2;", "expected '}'"),
        ("local f32 [1, 16 ^row {0.0f};", "expected ',' or ']'"),
        ("if (a ^{ b = 1; } else { c = 1; }", "expected ')'"),
        ("f32 [4] a ^0};\nb = 1;", "expected ';'"),
        ("a = 1^);", "closes nothing"),
        ("a = ^;", "expected a value"),
        ("dma.copy a ^-> b;", "'=>'"),
        ("dma.^cpy a => b;", "'copy'"),
        ("dma.^pad<{1}> a => b;", "{low, ..}"),
        ("auto f = ^dma.copy a => b;", "drop the 'auto'"),
        ("^for (int i = 0; i < n; ++i) { a = 1; }", "foreach"),
        ("^for (i = 0; i < n; ++i) a = 1;", "foreach"),
        ("^do { a = 1; } while (a);", "no 'do'"),
        ("^switch (a) { case 1: break; }", "no 'switch'"),
        ("^const int a = 1;", "no 'const'"),
        ("int ^in = 3;", "reserved"),
        ("^local = 3;", "reserved"),
        ("int ^__x;", "reserved"),
        ("a = 1^\uff1b\nb = 2;", "full-width"),
        ("a = f^\uff081\uff09;", "full-width"),
        ("a =^\u00a01;", "ASCII space"),
        ('println(^"abc);\nb = 1;', "closing"),
        ("a = 1; ^/* b", "never closed"),
        ("^k(1);", "call k(..)"),
        ("^paralel p by 4 { a = 1; }", "did you mean 'parallel'"),
        ("parallel p ^in 4 { a = 1; }", "'by'"),
        ("parallel p by 2, q by 4 : ^blok { a = 1; }", "'block'"),
        ("foreach i, j ^[4] {}", "'in'"),
        ("with i in 3 where i ^= j {}", "'<->'"),
        ("a = 1; ^else { b = 1; }", "no 'if'"),
        ("if (a ^= 1) b = 1;", "'=='"),
        ("a = ^1f;", "1.0f"),
        ("a = ^09;", "octal"),
        ('a = ^"\\xfff";', "escape"),
    ],
)
def test_one_error_at_the_mark(marked, words):
    before = in_body(marked).partition("^")[0]
    _, (error,) = run(in_body(marked.replace("^", "")))
    assert error.location[1:] == (before.count("\n") + 1, len(before) - before.rfind("\n"))
    assert error.code == "syntax"
    assert words in error.message


def test_an_unclosed_bracket_has_a_note_at_its_opener():
    _, (error,) = run(in_body("a = x.at(f(1),\n 2;"))
    assert [note.location[1:] for note in error.notes] == [(2, 9)]


def test_each_bad_statement_is_reported_and_replaced():
    lines = [
        "a = 1;",
        "b = x.at(;",
        "@;",
        "while (c { d = ; }",
        "if (e) g = ; else h = 1;",
        "i = 1",
    ]
    file, errors = run(in_body("\n".join(lines)))
    assert [error.location.line for error in errors] == [3, 4, 5, 5, 6, 7]
    good, *bad, branch, last = file.pieces[0].body.statements
    assert isinstance(good, syntax.Assign)
    assert [statement.names for statement in (*bad, last)] == [["b", "x"], [], ["c", "d"], ["i"]]
    assert branch.then.statements[0].names == ["g"]
    assert isinstance(branch.otherwise.statements[0], syntax.Assign)


def test_a_block_may_start_with_a_bad_statement():
    file, errors = run(in_body("@;\nwhile (a) { @;\nb = 1; }"))
    assert [error.location.line for error in errors] == [2, 3]
    _, loop = file.pieces[0].body.statements
    assert list(map(type, loop.body.statements)) == [syntax.Invalid, syntax.Assign]


@pytest.mark.parametrize(
    ("text", "lines"),
    [
        ("__co__ void f(int a {\n  a = ;\n}", [1, 2]),
        ("__co__ void f(int &a);", [1]),
        ("__co__ void f()\nint main() { std::puts(0); }", [1]),
        ("__co__ void f() {\n  if (a) {\n    b = 1;\n}\n#include <x>\nint x::y() {}", [4]),
        ("__co__ void f() {\n  a = 1;\nint main() {\n  std::puts(0);\n}", [2]),
        ("namespace n {\n__co__ void f() {\n  if (a) {\n}\nint x::y() {}\n}", [4]),
        ("__co__ void f() {\n  if (a)\n    b = 1;\n  }\n  return;\n}", [4]),
        ("__co__", [1]),
    ],
)
def test_a_broken_function_spares_the_next(text, lines):
    file, errors = run(f"{text}\n__co__ void g() {{}}")
    assert [error.location.line for error in errors] == lines
    defined = [piece for piece in file.pieces if getattr(piece, "body", None)]
    assert [function.name.text for function in defined] == ["g"]


@pytest.mark.parametrize("encoding", ["utf-16", "utf-16-le", "utf-16-be", "utf-32"])
def test_wide_encodings_are_named(encoding):
    _, (error,) = run(in_body("").encode(encoding))
    assert encoding[:6].upper() in error.message


@pytest.mark.parametrize(
    ("text", "name"),
    [
        *(("frag.apply(x);", "frag.apply"), ("m = mma.load.async x;", "mma.load.async")),
        *(("dma.copy.sp(2:4) a => shared;", ".sp"), ("dma.copy f.mdata => local;", ".mdata")),
        *(("parallel p by 2 : device {}", "device"), ("sync.barrier : device;", "device")),
        ("parallel p by 2, q by 2 : group-2 {}", "group-2"),
        ("parallel p by 2 : block<cooperative> {}", "block<cooperative>"),
        *(('__cpp__("int a;");', "__cpp__"), ('a = __cpp__("x");', "__cpp__")),
        *(('__asm__ volatile("x" : "=r"(a));', "__asm__"), ('print!("a");', "print!")),
        *(("foreach c = a(1:) {}", "foreach c = a"), ("foreach i, c = a(1:) {}", "foreach c = a")),
        *(("u4 a;", "u4"), ("f8_ue4m3 [4] a;", "f8_ue4m3"), ("local s4 [4] a;", "s4")),
        *(("a = __to<s4>(b);", "s4"), ("a = |u4|;", "u4"), ("call k<f4_e2m1>();", "f4_e2m1")),
        *(("} __co__ f6_e2m3 [4] g() {", "f6_e2m3"), ("frag s4 [4] a;", "s4")),
    ],
)
def test_unsupported_features_are_named(text, name):
    _, (error,) = run(in_body(text))
    assert (error.code, error.location.line) == ("unsupported", 2)
    assert name in error.message


@pytest.mark.parametrize(
    ("start", "opening", "middle", "closing", "end"),
    [
        ("a = ", "(", "1", ")", ";"),
        ("a = ", "-(b + ", "1", ")", ";"),
        ("a = ", "x.at(", "1", ")", ";"),
        ("a = ", "[", "1", "]", ";"),
        ("a = ", "!", "1", "", ";"),
        ("a = ", "c ? ", "1", " : 0", ";"),
        ("a = ", "call k<", "1", ">()", ";"),
        ("#define F(x) x\na = ", "F(", "1", ")", ";"),
        ("#if ", "(", "1", ")", "\n#endif"),
        ("", "{", "", "}", ""),
        ("", "if (a) ", ";", "", ""),
        ("", "if (a) {} else {", "", "}", ""),
        ("", "foreach i in 2 {", "a = x.at(0);", "}", ""),
    ],
)
def test_nesting_limit(start, opening, middle, closing, end):
    def codes(depth):
        _, errors = run(in_body(start + opening * depth + middle + closing * depth + end))
        return [error.code for error in errors]

    assert (codes(100), codes(101), codes(20_000)) == ([], ["limit"], ["limit"])


def test_nesting_limit_holds_inside_broken_statements():
    _, errors = run(in_body("while a {" * 5000 + "}" * 5000))
    assert "limit" in [error.code for error in errors]


def test_kinds_of_nesting_add_up_to_no_traceback():
    condition = "(" * 99 + "F(" * 99 + "1" + ")" * 198
    body = "while a {" * 99 + f"\n#if {condition}\n#endif\n" + "}" * 99
    _, errors = run("#define F(x) x\n" + in_body(body))
    assert {error.code for error in errors} in ({"syntax"}, {"limit"})


def test_chains_are_not_nesting():
    chains = [
        "a = " + " + ".join(["-b"] * 5000) + ";",
        " else ".join(["if (a > 1) { b = 1; }"] * 500),
        "a = " + "b > 1 ? 1 : " * 500 + "0;",
    ]
    file, errors = run(in_body("\n".join(chains)))
    assert not errors
    assert len(file.pieces[0].body.statements) == 3


@pytest.mark.parametrize(
    ("macros", "use"),
    [
        ("#define A0\n" + "".join(f"#define A{n + 1} A{n} A{n}\n" for n in range(40)), "A40"),
        ("#define D(x) x + x\n", "D(" * 40 + "1" + ")" * 40),
        ("#define J(x) x ## x\n#define D(x) J(x)\n", "D(" * 40 + "a" + ")" * 40),
    ],
    ids=["empty", "doubling", "pasting"],
)
def test_expansion_limit(macros, use):
    _, (error,) = run(macros + in_body(f"a = {use};"))
    assert (error.code, error.location.line) == ("limit", macros.count("\n") + 2)


def test_size_limit():
    assert run(b" " * 2**24)[1] == []
    assert [error.code for error in run(b" " * (2**24 + 1))[1]] == ["limit"]
