"""`tma`, `.zfill`, the `mma` statements and the 8-bit floats, against values worked out here."""

import subprocess
import sys
from math import inf
from pathlib import Path

import numpy
import pytest

from choreo_dialect.interpreter import Undefined

from .running import result, run


def copying(body: str) -> str:
    return f"""__co__ void f(s32 [3, C] x, s32 [2, 4] y, int n) {{
      parallel by 1 : block {{ shared s32 [2, 4] s {{-1}}; {body} }} }}"""


@pytest.mark.parametrize(
    ("body", "expected"),
    [
        ("tma.copy x.subspan(2, 4).at(1, 1) => s;", [20, 21, 22, 23, 0, 0, 0, 0]),
        ("tma.copy x.subspan(2, 4).at(n, 0) => s;", [0] * 8),
        ("tma.copy x.subspan(2, 4).at(0, n) => s;", [0] * 8),
        (
            "tma.copy x.subspan(1, 4).at(n + 1, 0).sqz() => s.subspan(1, 4).sqz();",
            [0] * 4 + [-1] * 4,
        ),
        (
            "tma.copy s => x.subspan(2, 4).at(n, 0); dma.copy x.view(2, 4).from(1, 0) => s;",
            [8, 9, 10, 11, 16, 17, 18, 19],
        ),
        ("dma.copy.zfill x.view(3, 2) => s;", [0, 1, 0, 0, 8, 9, 0, 0]),
        ("dma.copy.swiz x.view(1, 8) => s;", [0, 1, 2, 3, 0, 0, 0, 0]),
        ("dma.transp<1, 0>.zfill x => s;", [0, 8, 16, 0, 1, 9, 17, 0]),
    ],
)
def test_edges_and_zfill(body: str, expected: list[int]) -> None:
    assert result(copying(f"{body} dma.copy s => y;"), "y", x=range(24), C=8, n=2) == expected


@pytest.mark.parametrize(
    ("code", "columns", "body"),
    [
        ("tma-box", 6, "tma.copy x.subspan(2, 4) => s;"),
        ("tma-box", 8, "tma.copy x.view(2, 4).from(0, n) => s;"),
        ("tma-box", 8, "tma.copy x.view(2, n) => s.view(2, n);"),
        ("tma-box", 8, "tma.copy x.view(2, 4 : 8, n).from(0, 0) => s;"),
        ("tma-box", 8, "tma.copy x.view(n + 255, 4) => shared;"),
        ("out-of-bounds", 8, "tma.copy x.view(2, 4).from(-n, 0) => s;"),
        ("out-of-bounds", 8, "tma.copy x.view(2, 4) => s.view(2, 4).from(n - 1, 0);"),
        ("out-of-bounds", 8, "dma.copy x.subspan(2, 4).at(n, 0) => s;"),
    ],
)
def test_faults_of_copies(code: str, columns: int, body: str) -> None:
    assert run(copying(body), C=columns, n=2).code == code


A, B = (numpy.random.default_rng(seed).integers(-3, 4, (16, 16)) for seed in (0, 1))


def multiplying(body: str, element: str = "f16", output: str = "f32") -> str:
    parameters = f"{element} [16, 16] a, {element} [16, 16] b, {output} [16, 16] c, int n"
    return f"__co__ void f({parameters}) {{ parallel by 1 : block {{ {body} }} }}"


def product(body: str, *types: str, a=A, b=B, **options) -> numpy.ndarray:
    values = result(multiplying(body, *types), "c", a=a.ravel(), b=b.ravel(), n=5, **options)
    return numpy.reshape(values, (16, 16))


def in_warp(body: str) -> str:
    return f"parallel by 1 : group {{ acc = mma.fill.f32 1; {body} }}"


def corner(values: numpy.ndarray, rows: int, columns: int) -> numpy.ndarray:
    return numpy.pad(values[:rows, :columns], [(0, 16 - rows), (0, 16 - columns)])


_SUM = "mma.row.col acc, a, b;"


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"{_SUM} mma.store acc, c;", A @ B + 1),
        ("mma.row.row acc, a, b; mma.store acc, c;", A @ B.T + 1),
        ("mma.col.row acc, a, b; mma.store acc, c;", A.T @ B.T + 1),
        ("x = mma.load a; mma.col.col acc, x, b; mma.store acc, c;", A.T @ B + 1),
        (f"{_SUM} mma.store.transp acc, c;", (A @ B + 1).T),
        (f"{_SUM} mma.store.mask acc, c, n, 99;", corner(A @ B + 1, 5, 16)),
        (f"{_SUM} mma.store.mask acc, c, -n;", A * 0),
        (f"{_SUM} mma.store acc, c.view(16, n);", corner(A @ B + 1, 16, 5)),
        (f"{_SUM} mma.store acc, c.subspan(16, 16).at(n, 0);", A * 0),
        (f"{_SUM} acc -= 1; acc /= 4; mma.store acc, c;", A @ B / 4),
        (
            "x = mma.load a.view(16, 16).from(11, 0); mma.row.col acc, x, b; mma.store acc, c;",
            corner(A[11:] @ B, 5, 16) + 1,
        ),
        (
            "p = mma.row.col.async acc, a, b; q = mma.row.col.async acc, b, a;"
            " wait q, p; mma.store acc, c;",
            A @ B + B @ A + 1,
        ),
    ],
)
def test_products_and_stores(body: str, expected: numpy.ndarray, checked: bool) -> None:
    assert (product(in_warp(body), checked=checked) == expected).all()


@pytest.mark.parametrize("checked", [False, True])
def test_each_group_finds_its_own_accumulator_again(checked: bool) -> None:
    body = """frag.f32 acc[2] {1};
      foreach i in [2] parallel g by 2 : group mma.row.col acc[i], a.chunkat(g, _), b.chunkat(_, i);
      acc[1] *= 2;
      parallel g by 2 : group, t by 32 : thread
        foreach i in [2] mma.store acc[i], c.chunkat(g, i);"""
    assert (product(body, checked=checked) == (A @ B + 1) * numpy.repeat([1, 2], 8)).all()


def test_integer_sums_wrap() -> None:
    body = (
        f"parallel by 1 : group {{ acc = mma.fill 2147483647; {_SUM} acc += 1; mma.store acc, c; }}"
    )
    wrapped = (A @ B + 2**31).astype(numpy.int32)
    assert (product(body, "s8", "s32") == wrapped).all()


@pytest.mark.parametrize(
    ("element", "value", "expected"),
    [
        ("f8_e4m3", 17, 16),
        ("f8_e4m3", 19, 20),
        ("f8_e4m3", -1000, -448),
        ("f8_e4m3", 2.0**-10, 0),
        ("f8_e5m2", 11, 12),
        ("f8_e5m2", inf, 57344),
    ],
)
def test_stores_round_to_even_and_saturate(element: str, value: float, expected: float) -> None:
    body = f"parallel by 1 : group {{ acc = mma.fill.f32 {value}; mma.store acc, c; }}"
    assert (product(body, "f16", element) == expected).all()


def test_stale_rows_spoil_only_their_own_results() -> None:
    body = "shared f16 [16, 16] s; dma.copy a.view(n, 16) => s.view(n, 16);"
    source = multiplying(body + in_warp("mma.row.col acc, s, b; mma.store acc, c;"))
    c = result(source, "c", a=A.ravel(), b=B.ravel(), n=5)
    assert c[:80] == (A @ B + 1)[:5].ravel().tolist()
    assert all(isinstance(value, Undefined) for value in c[80:])


_START = "p = mma.row.col.async acc, a, b;"


@pytest.mark.parametrize(
    ("code", "body"),
    [
        ("mma-in-flight", in_warp(f"{_START} mma.store acc, c; wait p;")),
        ("mma-in-flight", in_warp(f"{_START} a.at(0, 0) = 0; wait p;")),
        (
            "mma-in-flight",
            in_warp(f"{_START} q = mma.row.col.async acc, a, b; wait q; mma.fill acc, 0; wait p;"),
        ),
        ("missing-wait", in_warp(_START)),
        ("shape-mismatch", in_warp(f"{_SUM} mma.store acc, c.view(n + 12, 16);")),
        ("data-race", "parallel g by 2 : group { acc = mma.fill.f32 g; mma.store acc, c; }"),
        ("data-race", "acc = mma.fill.f32 0; parallel g by 2 : group acc += g; mma.store acc, c;"),
        ("misplaced", "parallel t by 32 : thread { acc = mma.fill.f32 t; mma.store acc, c; }"),
        (
            "misplaced",
            "parallel t by 32 : thread inthreads (t < n)"
            " { acc = mma.fill.f32 0; mma.store acc, c; }",
        ),
    ],
)
def test_faults_of_products(code: str, body: str) -> None:
    assert run(multiplying(body), n=5).code == code


def test_only_products_need_numpy() -> None:
    source = copying("tma.copy x.subspan(2, 4) => s; tma.copy s => y;")
    script = f"""
import sys
sys.modules["numpy"] = None
from interpreter.running import result
print(result({source!r}, "y", x=range(12), C=4, n=0))
"""
    tests = Path(__file__).parents[1]
    printed = subprocess.check_output([sys.executable, "-c", script], cwd=tests, text=True)
    assert printed == f"{list(range(8))}\n"


@pytest.mark.parametrize("checked", [False, True])
def test_a_halo_in_shared_memory_may_be_a_threads_own(checked: bool) -> None:
    source = """__co__ void f(s32 [4] x, s32 [4] y) {
      parallel t by 4 {
        own = dma.copy.mirror x.view(3).from(t - 1) => shared;
        far = dma.copy.fill<7> x.view(2).from(2 * t) => shared;
        y.at(t) = 100 * own.data.at(0) + 10 * own.data.at(2) + far.data.at(0);
      }
    }"""
    assert result(source, "y", x=[1, 2, 3, 4], checked=checked) == [221, 133, 247, 337]
