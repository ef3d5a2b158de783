"""The trees that correct programs give."""

import subprocess
import sys

import pytest
from choreo.frontend import syntax, tables
from choreo.frontend.reader import read

from choreo_dialect.diagnostics import Diagnostics

PLACES = ("ordinal", "at", "first_token", "last_token")


def show(node) -> str:
    """A tree without its locations. Operators are infix; absent and false fields are left out."""
    match node:
        case syntax.Name() | syntax.Word() | syntax.Number() | syntax.TypeName():
            return node.text
        case syntax.Binary():
            return f"({show(node.left)} {node.operator} {show(node.right)})"
        case syntax.Block():
            return "{" + "; ".join(map(show, node.statements)) + "}"
        case syntax.Node():
            fields = [
                (key, value) for key, value in vars(node).items() if key not in PLACES and value
            ]
            shown = " ".join(key if value is True else show(value) for key, value in fields)
            return f"{type(node).__name__}({shown})"
        case list() | tuple():
            return "[" + " ".join(map(show, node)) + "]"
    return str(node)


def function(text: str) -> syntax.Function:
    diagnostics = Diagnostics()
    (piece,) = read(f"__co__ {text}".encode(), "f.co", {}, diagnostics).pieces
    assert diagnostics.render() == ""
    return piece


def statements(text: str) -> list[syntax.Statement]:
    return function(f"void f() {{{text}}}").body.statements


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("a - b - c * d % e", "((a - b) - ((c * d) % e))"),
        ("a || b && c | d ^ e & f == g", "(a || (b && (c | (d ^ (e & (f == g))))))"),
        ("a == b < c << d + e", "(a == (b < (c << (d + e))))"),
        ("a > b >> 1", "(a > (b >> 1))"),
        ("a ? b : c ? d : e", "Conditional(a b Conditional(c d e))"),
        ("a ? b ? c : d : e", "Conditional(a Conditional(b c d) e)"),
        ("2 * a # b # c", "(2 * ((a # b) # c))"),
        ("a # b #+ 4 * 2", "(((a # b) #+ 4) * 2)"),
        ("a#-1", "(a #- 1)"),
        ("a # -1", "(a # Unary(- 1))"),
        ("#idx(0) * #b", "(Unary(# Apply(idx [0])) * Unary(# b))"),
        ("|x| | |y|", "(Count(x) | Count(y))"),
        ("|x|||y", "(Count(x) || y)"),
        ("a|||x|", "(a || Count(x))"),
        ("||x| + 1|", "Count((Count(x) + 1))"),
        ("|1 + |x||", "Count((1 + Count(x)))"),
        ("|x|==4", "(Count(x) == 4)"),
        ("|x|/|f32|", "(Count(x) / Count(f32))"),
        ("|x.at(a | b)|", "Count(Member(x at [(a | b)]))"),
        ("x.span(0)", "Member(x span [0])"),
        ("x.view(2, 3 : 20, c ? 1 : 2)", "Member(x view [2 3] [20 Conditional(c 1 2)])"),
        ("x.chunkat(p, _).sqz()", "Member(Member(x chunkat [p _]) sqz)"),
        ("s [1, (0) / 2]", "Brackets(s [1 (Paren(0) / 2)])"),
        ("t {(1), (0)} + {1, 2,}", "(Braces(t [Paren(1) Paren(0)]) + Braces([1 2]))"),
        ("1.f + .5e-3 + 0x1e+1", "(((1.f + .5e-3) + 0x1e) + 1)"),
        ("1'000ull + 0x1.8p-3f + 'a' + 0b11", "(((1'000ull + 0x1.8p-3f) + 'a') + 0b11)"),
        ("a++ + ++b", "(Increment(++ a) + Increment(++ b prefix))"),
        ("-inf", "Unary(- inf)"),
        (
            "__to<f32>(a) + (s64)-b + u8(c)",
            "((Convert(f32 a) + Convert(s64 Unary(- b))) + Convert(u8 c))",
        ),
        ('__to<"unsigned long">(a)', "Convert(String(b'unsigned long') a)"),
        (r'"a\n\x41\101\u00e9" R"x(\n)x"', r"String(b'a\nAA\xc3\xa9\\n')"),
        ("call k() > 1", "(Call(k) > 1)"),
        (
            "call ::std::swap(&x.at(0), nullptr)",
            "Call(::std::swap [Unary(& Member(x at [0])) nullptr])",
        ),
        ("call k<N >> 1, f32, a < b, (a > b)>()", "Call(k [(N >> 1) f32 (a < b) Paren((a > b))])"),
        ("call k<a * b, -1>()", "Call(k [(a * b) Unary(- 1)])"),
        ("call k<std::array<int, 2>>(x)", "Call(k [String(b'std::array<int, 2>')] [x])"),
        ("call k<A<B<C>>, unsigned int>()", "Call(k [String(b'A<B<C>>') String(b'unsigned int')])"),
        ("call k<f32*>()", "Call(k [String(b'f32*')])"),
    ],
)
def test_expressions(text, tree):
    (statement,) = statements(f"v = {text};")
    assert show(statement.value) == tree


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("; {} ;", "{}"),
        (
            "b += 2, c++, --d;",
            "Assign(+= b 2); Evaluate(Increment(++ c)); Evaluate(Increment(-- d prefix))",
        ),
        ("a = b = c.at(0) = 1;", "Assign(= a Chained(b Chained(Member(c at [0]) 1)))"),
        ("(x.at(0)) = 1;", "Assign(= Member(x at [0]) 1)"),
        ("select(i, a, b).at(0) = 1;", "Assign(= Member(Apply(select [i a b]) at [0]) 1)"),
        ("s : [1], t = {2};", "DefineShape(s Brackets([1])); Assign(= t Braces([2]))"),
        ("mdspan<1> s : a, t : b;", "DefineShape(1 s a); DefineShape(1 t b)"),
        ("ituple s = a, t = b;", "DefineTuple(s a); DefineTuple(t b)"),
        ("mutable a = 1, b = 2;", "Declare(mutable [Declarator(a 1) Declarator(b 2)])"),
        ("s32 i{}, j = {1};", "Declare(Type(s32) [Declarator(i 0) Declarator(j 1)])"),
        (
            "local f32 mdspan[4] t[2][3] {0};",
            "Declare(Type(local f32 [4]) [Declarator(t [2 3] 0)])",
        ),
        ("int [4] a;", "Declare(Type(int [4]) [Declarator(a)])"),
        (
            "wait(f); wait f, g; wait(f, g);",
            "Command(wait [f]); Command(wait [f g]); Command(wait [f g])",
        ),
        (
            "swap f, g; wait select(i, f, g);",
            "Command(swap [f g]); Command(wait [Apply(select [i f g])])",
        ),
        ("println();", "Command(println)"),
        ("f = dma.any, g = dma.any;", "EmptyFuture(f); EmptyFuture(g)"),
        ("dma.copy.zfill.async a => b after f, g;", "Dma(copy asynchronous zfill a b [f g])"),
        (
            "f = dma.transp.async<1, 0>.zfill a=>local;",
            "Dma(f transp [1 0] asynchronous zfill a local)",
        ),
        ("dma.pad<l, h, m, -1.f> (a) => b;", "Dma(pad [l h m Unary(- 1.f)] Paren(a) b)"),
        (
            "tma.load.swiz<64>.async<e[i]>.zfill a => b;",
            "Dma(load asynchronous zfill a b tma Brackets(e [i]) [Hint(swiz [64])])",
        ),
        ("dma.transp<1, 0>.async<e> a => b;", "Dma(transp [1 0] asynchronous a b e)"),
        (
            "shared event<2> a, b[3] = ready;",
            "DeclareEvents(shared 2 [Declarator(a) Declarator(b [3] ready)])",
        ),
        ("trigger(a, b); trigger.cluster (a) after f;", "Trigger([a b]); Trigger([a] [f])"),
        ("c = mma.fill.f16 -1.f;", "Mma(c fill f16 [Unary(- 1.f)])"),
        ("f = mma.col.row.async(c, a, b);", "Mma(f col.row [Hint(async)] [c a b])"),
        ("frag.f32 c[2] = {0};", "DeclareFragments(Type(f32) [Declarator(c [2] 0)])"),
        ("apply {i} in v.span;", "Elementwise(Binding([i] Member(v span)) {})"),
        (
            "foreach i in n [[schedule(t)]] mma.commit;",
            "Foreach([Binding(i n)] {Annotated([Hint(schedule [t])] [Mma(commit)])})",
        ),
        (
            "parallel.async<s> _ by 1 : group-4;",
            "Parallel(Binding(_ 1) group-4 {} Hint(async [s]))",
        ),
        ('if (a) __cpp__("return;"); else;', "If(a {Jump(__cpp__)} {})"),
        ("sync.shared; sync.fence : block;", "Sync(shared); Sync(fence block)"),
        (
            "__atomic_add(a, 1); call k(); yield;",
            "Evaluate(Apply(__atomic_add [a 1])); Evaluate(Call(k)); Jump(yield)",
        ),
        ("if (a) if (b) break; else continue;", "If(a {If(b {Jump(break)} {Jump(continue)})})"),
        ("if (a) ; else if (b) {}; else return;", "If(a {} {If(b {} {Return()})})"),
        ("if (a) t = {1}; else ;", "If(a {Assign(= t Braces([1]))} {})"),
        ("while (a) a--, b--;", "While(a {Evaluate(Increment(-- a)); Evaluate(Increment(-- b))})"),
        ("inthreads.async (a) {};", "InThreads(a {} asynchronous)"),
        (
            "with i = {a, b} in s, c in 2 where a <-> c, b<->c {}",
            "With([Binding(i [a b] s) Binding(c 2)] [[a c] [b c]] {})",
        ),
        ("foreach k in n {}", "Foreach([Binding(k n)] {})"),
        (
            "foreach i in x.span y.at(i) = 0;",
            "Foreach([Binding(i Member(x span))] {Assign(= Member(y at [i]) 0)})",
        ),
        (
            "foreach i in [4] ++a;",
            "Foreach([Binding(i Brackets([4]))] {Evaluate(Increment(++ a prefix))})",
        ),
        ("foreach {i, j} in {2, 3} {}", "Foreach([Binding([i j] Braces([2 3]))] {})"),
        (
            "foreach i in n : unroll, vectorize(i, 8) : unroll(2);",
            "Foreach([Binding(i n)] [Hint(unroll) Hint(vectorize [i 8]) Hint(unroll [2])] {})",
        ),
        (
            "parallel p by 2 : block, by 8 : thread;",
            "Parallel(Binding(p 2) block {Parallel(Binding(8) thread {})})",
        ),
        ("parallel t = {x, y} by s {}", "Parallel(Binding(t [x y] s) {})"),
        ("block = span + copy, new = class;", "Assign(= block (span + copy)); Assign(= new class)"),
    ],
)
def test_statements(text, tree):
    assert "; ".join(map(show, statements(text))) == tree


@pytest.mark.parametrize(
    ("text", "parts"),
    [
        *((":", "- - -"), ("1:", "1 - -"), (":2:", "- 2 -"), ("1::", "1 - -")),
        *(("::3", "- - 3"), ("1:2:3", "1 2 3"), ("a::b", "a - b"), (": :3", "- - 3")),
    ],
)
def test_ranges(text, parts):
    (item,) = statements(f"foreach y({text}) {{}}")[0].items
    assert " ".join(show(part or "-") for part in (item.low, item.high, item.step)) == parts


@pytest.mark.parametrize(
    ("text", "tree"),
    [
        ("void f(void);", "Function(Type(void) f)"),
        (
            "auto f(global f32 [?, ??, N] &x, int);",
            "Function(Type(auto) f [Parameter(Type(global f32 [_ _ N]) x) Parameter(Type(int))])",
        ),
        (
            "f32 mdspan<2> f(half mdspan<1>&) {}",
            "Function(Type(f32 2) f [Parameter(Type(half 1))] {})",
        ),
        ("ituple f(mdspan<2> s);", "Function(Type(ituple) f [Parameter(Type(mdspan 2) s)])"),
    ],
)
def test_signatures(text, tree):
    assert show(function(text)) == tree


def test_locations():
    (loop,) = statements("\n  foreach i in n\n    é.at(i) = a + b;\n")
    (assign,) = loop.body.statements
    places = [loop.at, assign.at, assign.target.at, assign.value.at, loop.body.end]
    assert [place[1:] for place in places] == [(2, 3), (3, 5), (3, 7), (3, 17), (3, 20)]


def test_conflicts_are_the_dangling_else_and_a_parenthesis_after_a_member():
    expected = [("statement", "_CHAIN"), ("statement", "else"), ("suffix", "(")]
    assert tables.tables().conflicts == expected


def test_cache_is_used_repaired_and_optional(tmp_path, monkeypatch):
    expected = tables.tables()
    computations = []
    monkeypatch.setattr(tables, "compute_tables", lambda _: computations.append(1) or expected)
    folder = str(tmp_path / "new")
    assert tables.load_tables(folder) == tables.load_tables(folder) == expected
    assert len(computations) == 1
    (entry,) = (tmp_path / "new").iterdir()
    for damaged in (b"", entry.read_bytes()[:-9]):
        entry.write_bytes(damaged)
        assert tables.load_tables(folder) == tables.load_tables(folder) == expected
    assert len(computations) == 3
    assert tables.load_tables(str(entry / "under a file")) == expected


def test_cache_folder(monkeypatch):
    monkeypatch.setenv("HOME", "/home")
    monkeypatch.delenv("CHOREO_CACHE_DIR", raising=False)
    monkeypatch.delenv("XDG_CACHE_HOME", raising=False)
    assert tables.cache_folder() == "/home/.cache/choreo"
    monkeypatch.setenv("XDG_CACHE_HOME", "/xdg")
    assert tables.cache_folder() == "/xdg/choreo"
    monkeypatch.setenv("CHOREO_CACHE_DIR", "/own")
    assert tables.cache_folder() == "/own"


def test_a_warm_start_imports_neither_lark_nor_xdsl(tmp_path, monkeypatch):
    monkeypatch.setenv("CHOREO_CACHE_DIR", str(tmp_path))
    script = (
        "import sys; from choreo.frontend import reader;"
        "reader.read(b'__co__ void f() {}', 'f.co', {}, reader.Diagnostics());"
        "print(*sorted({'lark', 'xdsl'} & set(sys.modules)))"
    )
    runs = [subprocess.check_output([sys.executable, "-c", script], text=True) for _ in range(2)]
    assert runs == ["lark\n", "\n"]
