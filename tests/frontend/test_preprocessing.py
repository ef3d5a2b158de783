"""Splitting a file, macros and conditionals."""

import pytest
from choreo.frontend import syntax
from choreo.frontend.macros import Expander
from choreo.frontend.preprocessor import Environment, Preprocessor
from choreo.frontend.reader import read
from choreo.frontend.source import Source
from choreo.frontend.tokens import END

from choreo_dialect.diagnostics import Diagnostics

F = "__co__ void f() {}"


def pieces(data: bytes | str, defines=None) -> list[bytes | str]:
    """Host text as bytes, and each function as its name."""
    diagnostics = Diagnostics()
    data = data.encode() if isinstance(data, str) else data
    file = read(data, "f.co", defines or {}, diagnostics)
    assert diagnostics.render() == ""
    return [p.text if isinstance(p, syntax.HostText) else p.name.text for p in file.pieces]


def errors(text: str) -> list[tuple[int, str]]:
    diagnostics = Diagnostics()
    read(text.encode(), "f.co", {}, diagnostics)
    return [(error.location.line, error.code) for error in diagnostics.reported]


def expand(text: str, defines=None) -> str:
    diagnostics, problems = Diagnostics(), []
    preprocessor = Preprocessor(
        Source(f"\n{text}".encode(), "f.co"), Environment(defines or {}), diagnostics
    )
    preprocessor.enter_function(problems)
    expander = Expander(preprocessor.macros, preprocessor.next_token, problems.append)
    words = []
    while (token := expander.next()).kind != END:
        words.append(token.text)
    assert not problems
    return " ".join(words)


def test_host_bytes_pass_through():
    before, after = b'// \xca\xfd\r\nauto s = "\xbe\xdd";\r\nstatic ', b" // end"
    function = b"__co__ void f() { // \x95\\\r\n}"
    assert pieces(b"\xef\xbb\xbf" + before + function + after) == [before, "f", after]


@pytest.mark.parametrize(
    "text",
    [
        f"// {F}",
        f"// a \\\n{F}",
        f"/* \n{F} */",
        f'"\\" {F}"',
        f'R"x()" \n{F})x"',
        f'u8R"(\n{F})"',
        f"#define K \\\n {F}",
        f"#if 0\n#if 1\n#else\n#endif\ndon't {F}\n#endif",
        f"/* c */ # if 0\n{F}\n#endif",
        "int my__co__, __co__x, __cok__;",
    ],
)
def test_not_markers(text):
    assert pieces(text) == [text.encode()]


@pytest.mark.parametrize("text", ["a = 1'000;", "c = '\"';", "c = u8'a';", 'FOOR"(";', '"//"'])
def test_literals_end_where_cpp_ends_them(text):
    assert pieces(text + F) == [text.encode(), "f"]


def test_specifiers_after_the_marker_become_host_text():
    assert pieces("a;__co__ static inline void f(); b") == [b"a;static inline ", "f", b" b"]


def test_cok_wrapper_goes_and_every_place_stays():
    text = f"__cok__ // c\n{{ struct A {{ char c = '}}'; }};\n{F} }} int b;"
    assert pieces(text) == [b"        // c\n  struct A { char c = '}'; };\n", "f", b"   int b;"]


def test_host_text_is_located():
    file = read(b"a;\n__co__ void f() {\n} b;", "f.co", {}, Diagnostics())
    assert [piece.at[1:] for piece in file.pieces] == [(1, 1), (2, 1), (3, 2)]


def test_conditionals_cut_by_a_function_stay_balanced():
    text = "#if 1\n__co__ void f() {\n#else\n__co__ void g() {\n#endif\n}\n"
    assert pieces(text) == [b"#if 1\n", "f", b"\n#endif\n", b"\n"]
    text = "__co__ void f() {\n#if 1\n}\n#else\n}\n#endif\n"
    assert pieces(text) == ["f", b"\n#if 1\n", b"\n#else\n}\n#endif\n"]


def test_macros_of_a_function_end_with_it():
    text = (
        "#define A a\n__co__ void f() {\n#undef A\n#define B x\n}__co__ void A();__co__ void B();"
    )
    assert pieces(text)[1:] == ["f", "a", "B"]
    assert read(text.encode(), "f.co", {"C(x)": "x"}, Diagnostics()).macros == {"A", "B", "C"}


@pytest.mark.parametrize(
    ("text", "tokens"),
    [
        ("#define A A + B\n#define B A\nA B", "A + A A + B"),
        ("#define F(x) x\nF + F\n(1) F(F)(2)", "F + 1 F ( 2 )"),
        ("#define F(a) a * G\n#define G(a) F(a)\nF(2)(9)", "2 * 9 * G"),
        ("#define F (x)\nF", "( x )"),
        ("#define F() 1\n#define G F\nG()", "1"),
        ("#define F(a, b) b a\nF((1, 2), )", "( 1 , 2 )"),
        (
            '#define S(x) #x\n#define X(x) S(x)\n#define N 4\nS(N+ "\\n") X(-N)',
            r'"N+ \"\\n\"" "-4"',
        ),
        ("#define F(x) #p # x #+ 1\nF(a)", '# p "a" #+ 1'),
        (
            "#define C(a, b) a ## b\n#define N 4\n#define NN 5\nC(N, N) C(, N) C(N,) C(,) C(+, =)",
            "5 4 4 +=",
        ),
        ("#define C(a, b, c) x a ## b ## c\nC(, , 1) C(1, , 2)", "x 1 x 12"),
        ("#define V(a, ...) a(__VA_ARGS__)\nV(f) V(f, 1, 2)", "f ( ) f ( 1 , 2 )"),
        ("#define V(a, r...) f(a, ## r)\nV(1) V(1, 2)", "f ( 1 ) f ( 1 , 2 )"),
        ("#define V(...) f(0 __VA_OPT__(,) __VA_ARGS__)\nV() V(1)", "f ( 0 ) f ( 0 , 1 )"),
        ("#define L __LINE__\nL\n__LINE__ __cplusplus __FILE__", '3 4 201703L "f.co"'),
        ("#define A 1 /* a\nb */ + \\\r\n 2 // c\nA", "1 + 2"),
        ("#define local shared\nlocal", "shared"),
        (
            "a =\n#p *\n#line *\n#error;\n#pragma unroll 4\n#iffy",
            "a = # p * # line * # error ; # iffy",
        ),
        ("#define F(a, b) a b\nF(1,\n#if 0\n2\n#else\n3\n#endif\n)", "1 3"),
        ("#if 0\na\n#elif 1\nb\n#elif 1 / 0\nc\n#else\nd\n#endif", "b"),
    ],
)
def test_expansion(text, tokens):
    assert expand(text) == tokens


def test_command_line_macros():
    assert expand("F(N, 2)", {"N": "3", "F(a,b)": "a+b"}) == "3 + 2"


@pytest.mark.parametrize(
    "condition",
    [
        *("defined A && defined(A) && !defined B", "D", "B == 0", "A == 2", "true and not false"),
        *("-7 / 2 == -3 && -7 % 2 == -1", "-1 > 0u", "010 + 0x10 + 0b10 == 26", "'a' == 97"),
        *("1 || 1 / 0", "0 ? 1 / 0 : 1", "1 << 62 > 0", "8 - 4 - 2 == 2", "(1 | 2 ^ 3 & 4) == 3"),
        *("__cplusplus >= 201703L", "__has_include(<a/b.h>) || 1", "defined(__has_include)"),
        "!(defined(B) && B(1, 2))",
    ],
)
def test_conditions(condition):
    text = "#define A 2\n#define D defined(A)\n#if {}\nyes\n#else\nno\n#endif"
    assert expand(text.format(condition)) == "yes"
    assert expand(text.format(f"!({condition})")) == "no"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        (f"#define N 1\n#else\n#error\n#endif\n{F}", []),
        (f"{F}\n#endif", [(2, "unsupported")]),
        (f"#else\n{F}\n#endif", [(3, "unsupported")]),
        ("#define N 1\n#endif\n__co__ int f() { return N; }", [(4, "unsupported")]),
        ("#define N 1\n#endif\n#undef N\n__co__ int f(int N);", []),
        (f"#define N 1\n#endif\n#ifdef N\n{F}\n#endif", [(5, "unsupported")]),
        (f"#elif 1\n#else\n{F}\n#endif", []),
    ],
)
def test_conditions_that_need_the_cpp_compiler(text, expected):
    assert errors(f"#if __has_include(<x>)\n{text}") == expected


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        ("#error stop", "syntax"),
        ("#if 1 +\n#endif", "syntax"),
        ("#if 1 / 0\n#endif", "syntax"),
        ("#endif", "syntax"),
        ("#define F(a, a)", "syntax"),
        ("a = ONE(1, 2);", "syntax"),
        ("a = JOIN(+, /);", "syntax"),
        ("#if __has_include(<x>)\n#endif", "unsupported"),
        ("#pragma croq", "unsupported"),
        ('#include "x.h"', "unsupported"),
    ],
)
def test_errors_inside_a_function(lines, code):
    text = f"#define ONE(a) a\n#define JOIN(a, b) a ## b\n__co__ void f() {{\n{lines}\n}}"
    assert errors(text) == [(4, code)]


def test_expanded_tokens_are_located_at_the_use():
    assert errors("#define BAD \\\n = =\n__co__ void f() {\n\n a BAD 1;\n}") == [(5, "syntax")]
