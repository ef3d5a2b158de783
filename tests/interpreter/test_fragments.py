"""`apply`, the reductions, scales and sparsity, against values worked out here."""

import pytest

from .running import result, run


def with_fragments(body: str, level: str = "g by 1 : group") -> str:
    """`m` holds 0 to 7, in two rows."""
    return f"""__co__ void f(f32 [4] y) {{ parallel {level} {{
      frag f32 [2, 4] m; frag f32 [2] v {{0}}; frag f32 [4] w {{0}};
      apply {{i, j}} in m.span m.at(i, j) = i # j;
      {body} }} }}"""


_ROWS, _COLUMNS = "apply i in [2] y.at(i) = v.at(i);", "apply j in [4] y.at(j) = w.at(j);"


@pytest.mark.parametrize("checked", [False, True])
@pytest.mark.parametrize("level", ["g by 1 : group", "t by 32 : thread", "b by 1 : block"])
@pytest.mark.parametrize(
    ("body", "expected"),
    [
        (f"reduce_sum(v, m, 1); {_ROWS}", [6, 22, 0, 0]),
        (f"reduce_max(w, m, 0); {_COLUMNS}", [4, 5, 6, 7]),
        (
            f"apply {{i, j}} in m.span v.at(i) -= m.at(i, j); v *= 2; all_reduce_sum(v); {_ROWS}",
            [-12, -44, 0, 0],
        ),
    ],
)
def test_sums_and_maxima(body: str, expected: list[int], level: str, checked: bool) -> None:
    assert result(with_fragments(body, level), "y", checked=checked) == expected


@pytest.mark.parametrize(
    ("body", "code"),
    [
        ("apply {i, j} in m.span v.at(i) = m.at(i, j);", "data-race"),
        ("apply {i, j} in m.span { v.at(i) += 1; m.at(i, j) = v.at(i); }", "data-race"),
        ("f32 total; apply {i, j} in m.span total += m.at(i, j);", "data-race"),
        ("apply {i, j} in m.span y.at(i + j) = 0;", "out-of-bounds"),
        ("apply {i, j} in m.span y.at(i) = i;", None),
    ],
)
def test_faults_of_passes(body: str, code: str | None) -> None:
    assert run(with_fragments(body)).code == code


def test_a_group_runs_an_apply_together() -> None:
    source = with_fragments("apply i in [2] v.at(i) = t;", "t by 32 : thread")
    assert run(source).code == "misplaced"


def test_scales_of_ragged_rows_are_zero() -> None:
    source = """__co__ void f(f32 [8, 4] a, f32 [1, 3] rows, f32 [8, 8] c) { parallel by 1 : group {
      sum = mma.fill 1; mma.row.row sum, a, a; mma.scale sum, rows.subspan(1, 8), 2;
      mma.store sum, c; } }"""
    assert result(source, "c", a=[1] * 32, rows=[1, 2, 3])[::8] == [9, 17, 25, 1, 1, 1, 1, 1]


def test_metadata_places_the_kept_columns() -> None:
    source = """__co__ void f(f16 [8, 8] a, u8 [8, 2] e, f16 [16, 16] b, f32 [8, 16] c) {
      parallel by 1 : group {
        sum = mma.fill.f32 0; mma.row.row.sp sum, a, b, e.subspan(8, 1); mma.store sum, c; } }"""
    identity = [i == j for i in range(16) for j in range(16)]
    rows = result(source, "c", a=[5, 7, 1, 2, 3, 4, 6, 8] * 8, e=[0x4D, 0x8E] * 8, b=identity)
    assert rows == [0, 5, 0, 7, 1, 2, 0, 0, 0, 0, 3, 4, 6, 0, 8, 0] * 8
