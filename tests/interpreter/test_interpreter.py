"""The interpreter on its own, against values that follow from the language reference."""

from math import inf, isnan, prod

import pytest
from choreo.tools.driver import Compilation

from choreo_dialect.interpreter import (
    UNDEFINED_BEHAVIOUR,
    Buffer,
    Elements,
    Outcome,
    Undefined,
    View,
    interpret,
)
from choreo_dialect.module import functions


def counting(*shape: int) -> View:
    return View.dense(Buffer.of(range(prod(shape))), shape)


def run(body: str, n: int = 0, x: View | None = None, **options) -> Outcome:
    """`x` holds 0 to 11. The body starts on line 2."""
    source = f"__co__ auto f(s32 [3, 4] x, int n) {{\n{body}\n}}"
    compilation = Compilation(source.encode(), "f.co")
    assert not compilation.diagnostics.has_errors, compilation.report()
    (function,) = functions(compilation.module)
    return interpret(function, [x or counting(3, 4), n], **options)


def result(body: str, n: int = 0):
    outcome = run(body, n)
    assert outcome.fault is None and not outcome.warnings
    return outcome.result


@pytest.mark.parametrize(
    ("copy", "shape", "values"),
    [
        ("copy x.chunk(3, 2).at(1, 1)", (1, 2), [6, 7]),
        ("copy x.chunk(2, 1).at(1, 0)", (1, 4), [4, 5, 6, 7]),
        ("copy x.subspan(2, 3).at(1, 1)", (2, 3), [11, 0, 0, 0, 0, 0]),
        ("copy x.subspan(1, 2).step(2, 1).at(1, 1)", (1, 2), [9, 10]),
        ("copy x.modspan(2, 3)", (1, 1), [11]),
        ("copy x.view(2, 2).from(1, 2)", (2, 2), [6, 7, 10, 11]),
        ("copy x.view(1, 1).from(0, 1).subspan(2, 2)", (2, 2), [1, 2, 5, 6]),
        ("copy x.view(2, 2 : 0, 5).from(0, 1)", (2, 2), [5, 10, 5, 10]),
        ("copy x.span_as(2, 6).view(1, 2).from(1, 1)", (1, 2), [7, 8]),
        ("copy x.view(2, 2).span_as(4)", (4,), [0, 1, 4, 5]),
        ("copy x.view(3, 1).from(0, 2).sqz()", (3,), [2, 6, 10]),
        ("transp<1, 0> x.view(2, 3)", (3, 2), [0, 4, 1, 5, 2, 6]),
        ("transp<1, 2, 0> x.span_as(2, 3, 2)", (3, 2, 2), [0, 6, 1, 7, 2, 8, 3, 9, 4, 10, 5, 11]),
        ("pad<{0, 1}, {0, 2}, {0, 1}, -1> x.view(1, 2)", (1, 6), [-1, 0, -1, 1, -1, -1]),
        ("pad<{0, 0}, {0, 1}, {0, 0}, -1> x.view(1, 2).from(0, 3)", (1, 3), [3, 0, -1]),
    ],
)
def test_views_and_copies(copy: str, shape: tuple[int, ...], values: list[int]) -> None:
    assert result(f"g = dma.{copy} => global; return g.data;") == (shape, values)


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("return (n - 7) / 2 * 10 + (n - 7) % 2;", -31),
        ("return (n - 1) < 1u;", 0),
        ("u8 a = 250; a += 10; return a;", 4),
        ("f16 a = 2048; a += 1; return a;", 2048),
        ("bf16 a = 256; a += 3; return a;", 260),
        ("f32 a = 16777216; return a + 1;", 16777216),
        ("return __round(n - 2.5f);", -3),
        ("return __log(n * 1.0f);", -inf),
        ("return __exp(n + 100.0f);", inf),
        ("s32 a; with i in [9] foreach i(2:-1:3) a = a * 10 + i; return a;", 25),
        ("s32 a; foreach i in [2], j in [3] if (i # j == 4) a = 10 * i + j; return a;", 11),
        ("s32 a; with i in [3], j in [3] where i <-> j foreach i, j a += j; return a;", 3),
        ("parallel p by 4 __atomic_add(x.at(0, 1), p); return x.at(0, 1);", 7),
        (
            """a = dma.copy x.view(1, 1).from(0, 1) => local;
            b = dma.copy x.view(1, 1).from(0, 2) => local;
            c = dma.copy x.view(1, 1).from(0, 3) => local;
            rotate(a, b, c);
            return 100 * a.data.at(0, 0) + 10 * b.data.at(0, 0) + c.data.at(0, 0);""",
            231,
        ),
        (
            """parallel t by 4 { s32 a = x.at(0, 3 - t); sync.shared; x.at(0, t) = a; }
            return 10 * x.at(0, 0) + x.at(0, 2);""",
            31,
        ),
    ],
)
def test_scalars_and_control(body: str, expected: float) -> None:
    assert result(body) == expected


def test_not_a_number() -> None:
    assert isnan(result("return __sqrt(n - 1.0f);"))


def test_printing() -> None:
    outcome = run('u8 a = 65; println(a, " ", n == 0, " ", 0.5f, " ", x.span);')
    assert outcome.output == b"65 true 0.500000 [3, 4]\n"


_START = "f = dma.copy.async x => local;"


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("out-of-bounds", "\nx.at(n + 3, 0) = 1;"),
        ("out-of-bounds", "v = x.subspan(2, 4).at(1, 0);\nv.at(n + 1, 0) = 1;"),
        ("out-of-bounds", "\ndma.copy x.view(1, 1).from(n - 1, 0) => local;"),
        ("shape-mismatch", "local s32 [n + 2, 4] t;\ndma.copy x => t;"),
        ("invalid-shape", "\nlocal s32 [n] t;"),
        ("invalid-value", "\nx.at(0, 0) = 1 / n;"),
        ("assertion", '\nassert(n > 0, "positive");'),
        ("dma-overlap", "\ndma.copy x.view(2, 4) => x.view(2, 4).from(1, 0);"),
        ("use-before-wait", f"{_START}\nprint(f.data.at(0, 0)); wait f;"),
        ("source-clobbered", f"{_START}\nx.at(2, 3) = 0; wait f;"),
        ("missing-wait", f"\n{_START} if (n > 0) wait f;"),
        ("double-wait", f"{_START} wait f;\nwait f;"),
        ("wait-on-sync", "f = dma.copy x => local;\nwait f;"),
        ("empty-future", f"f = dma.any; if (n > 0) {_START} wait f;\nprint(f.data.at(0, 0));"),
        ("data-race", "parallel p by 2\nx.at(0, 0) = p;"),
        ("data-race", "parallel p by 2\nx.at(0, p) = x.at(0, 1 - p);"),
        (
            "data-race",
            "parallel p by 2, t by 1 { if (p == 0) x.at(0, 0) = 1; sync.shared;\n"
            "if (p == 1) print(x.at(0, 0)); }",
        ),
        ("divergent-barrier", "parallel t by 2 if (t == 0)\nsync.shared;"),
        ("uninitialized-read", "local s32 [1] t;\nif (t.at(0) > 0) print(1);"),
        ("unsupported", "\ncall anything(x);"),
    ],
)
def test_faults_are_found_on_their_line(code: str, body: str) -> None:
    fault = run(body).fault
    assert fault is not None
    diagnostic = fault.diagnostic()
    assert (diagnostic.code, diagnostic.location.line) == (code, 3)


@pytest.mark.parametrize(
    "body",
    [
        "parallel p by 2 x.at(0, 0) = 5;",
        "v = x.view(1, 4); f = dma.copy.async v => local; x.at(2, 0) = v.at(0, 0); wait f;",
        f"{_START} g = dma.copy.async f.data => x after f; wait g;",
        "f = dma.any; wait f;",
        """parallel t by 4 {
            all = dma.copy.async x => shared;
            own = dma.copy.async all.data.chunkat(_, t) => local after all;
            wait own;
            print(all.data.at(0, 0));
        }""",
        """parallel t by 2 {
            own = dma.copy x.chunkat(_, t) => shared;
            foreach i in [t + 1] own.data.at(0, i) *= 2;
        }""",
        "parallel t by 4 { g = dma.copy x => shared; x.at(0, t) = g.data.at(0, 3 - t); }",
    ],
)
def test_near_misses_are_no_faults(body: str) -> None:
    assert result(body) is None


def test_undefined_values_spread_until_something_depends_on_them() -> None:
    outcome = run("s32 [3] y; y.at(0) = 1; y.at(1) = y.at(2) + 1; return y;")
    assert [isinstance(value, Undefined) for value in outcome.result.values] == [False, True, True]
    assert [warning.code for warning in outcome.warnings] == ["uninitialized-read"]
    overflowed = run("return n + 1;", n=2**31 - 1)
    assert [warning.code for warning in overflowed.warnings] == [UNDEFINED_BEHAVIOUR]


def test_arguments_are_checked_on_entry() -> None:
    assert run("", x=counting(4, 3)).fault.code == "shape-mismatch"


def test_an_endless_loop_ends() -> None:
    assert run("while (true) x.at(0, 0) = 1;", most_steps=1000).fault.code == "limit"


def test_python_stands_in_for_a_callee() -> None:
    def exchange(p: Elements, offset: int, value: int) -> int:
        old = p.read(offset)
        p.write(offset, value)
        return old

    body = "s32 old = call exchange(&x.at(1, 0), n, 70); return old + x.at(1, 2);"
    assert run(body, 2, callees={"exchange": exchange}).result == 76
    assert run(body, 8, callees={"exchange": exchange}).fault.code == "out-of-bounds"
