"""Calls with arrays that are not dense, or are empty. tests/differential has many more kernels."""

from pathlib import Path

import numpy as np
import pytest
from choreo import jit
from choreo.jit import builds
from choreo.jit.native import HOST
from numpy.lib.stride_tricks import as_strided
from numpy.testing import assert_array_equal

from choreo_dialect.strides import classify, parse_strides, spell_strides


@pytest.fixture(scope="module")
def k():
    return jit.load(Path(__file__).with_name("strided.co"))


def floats(*shape: int) -> np.ndarray:
    return np.random.default_rng(sum(shape)).integers(1, 9, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("view", "expected"),
    [
        (floats(4, 8)[:, :5], "4n 1"),
        (floats(4, 7)[:, :5], "1n 1"),
        (floats(4, 8).T, "1 @0"),
        (floats(4, 6)[:, ::2], "@1 1n"),
        (floats(4, 8)[::-1, ::-1], "@1 -1"),
        (floats(4, 8)[::-1], "-4n 1"),
        (floats(4, 8)[:, None, 2:3], "4n @2 1"),
        (np.broadcast_to(floats(8), (4, 8)), "0 1"),
    ],
)
def test_a_variant_knows_the_kind_of_each_stride(view, expected) -> None:
    strides = classify(view.shape, [stride // 4 for stride in view.strides], 4)
    assert spell_strides(strides) == expected and parse_strides(expected) == strides


def test_one_variant_serves_all_sizes(k) -> None:
    for rows, columns in ((3, 5), (70, 33)):
        a, b = floats(columns, rows).T, np.broadcast_to(floats(columns), (rows, columns))
        assert_array_equal(k.add(a, b), a + b)


@pytest.mark.slow
def test_a_variant_can_be_built_ahead_of_its_call(k, monkeypatch) -> None:
    x = floats(4, 8)[:, ::2]
    k.third.build_for(HOST, [], {"x": x})
    monkeypatch.delattr(builds, "cached_build")
    assert k.third(x) == x[0, 2]


@pytest.mark.slow
def test_a_product_of_slices(k) -> None:
    a, b = floats(40, 100)[3:, 10:60], floats(70, 52)[:, :50].T
    assert_array_equal(k.matmul(a, b), a @ b)


def test_writes_reach_only_the_slice_even_if_the_source_overlaps_it(k) -> None:
    x = floats(9, 12)
    expected = x.copy()
    expected[1:, :6] = x[:0:-1, 8:2:-1]
    k.assign(x[1:, :6], x[:0:-1, 8:2:-1])
    assert_array_equal(x, expected)


def test_a_written_argument_has_distinct_elements(k) -> None:
    memory = floats(30)
    for strides in ((0, 4), (4, 4), (12, 8), (-8, 8)):
        with pytest.raises(jit.ArgumentError, match="`to` has elements that share memory"):
            k.assign(as_strided(memory[9:], (3, 4), strides), floats(3, 4))
    interleaved = as_strided(memory, (3, 2), (8, 12))
    k.assign(interleaved, floats(3, 2))
    assert_array_equal(interleaved, floats(3, 2))


def test_a_callee_gets_the_rows_of_a_slice(k) -> None:
    x = floats(4, 8)
    expected = x * [1, 2, 2, 2, 1, 1, 1, 1]
    k.rows_by_callee(x[:, 1:4])
    assert_array_equal(x, expected)


@pytest.mark.parametrize(
    ("name", "view", "reason"),
    [
        ("rows_by_callee", floats(4, 4).T, r"strided.co:17:\d+ C\+\+ gets a pointer"),
        ("by_address", floats(4, 8)[:, :4], r"C\+\+ gets a pointer"),
        ("third", floats(4, 8)[:, :2], "`span_as` joins"),
        ("diagonal", floats(4, 4).T, "explicit strides"),
        ("by_tma", np.ones((8, 65), np.float16)[:, :64], "a `tma` needs"),
        ("by_tma", np.ones((64, 8), np.float16).T, "a `tma` needs"),
        ("third", as_strided(floats(9), (2, 2), (6, 4)), "not aligned"),
    ],
)
def test_what_needs_dense_data_says_so(k, name, view, reason) -> None:
    with pytest.raises(jit.ArgumentError, match=reason) as caught:
        k[name](view)
    assert caught.value.parameter == "x"


def test_a_variant_does_not_run_callees_on_a_second_copy_of_their_variables() -> None:
    stateful = jit.compile("""
        int next() { static int count; return ++count; }
        __co__ void number(s32 [N] x) { foreach i in [N] x.at(i) = call next(); }""")
    with pytest.raises(jit.ArgumentError, match="variable `count`"):
        stateful.number(np.zeros(4, np.int32)[::2])


def test_an_empty_batch_gives_an_empty_result(k) -> None:
    for result, shape in (
        (k.add(floats(0, 3), floats(0, 3)), (0, 3)),
        (k.add(floats(3, 0), floats(3, 0)), (3, 0)),
        (k.matmul(floats(0, 3), floats(5, 3).T), (0, 5)),
        (k.repeated(floats(0), 5), (5, 0)),
    ):
        assert (result.shape, result.dtype) == (shape, np.float32)
    assert k.by_tma(np.ones((0, 64), np.float16)).shape == (0, 64)
    assert k.assign(floats(0, 3), floats(0, 3)) is k.rows_by_callee(floats(2, 0)) is None


@pytest.mark.parametrize(
    ("name", "arguments", "reason"),
    [
        ("add", (floats(0, 3), floats(2, 3)), "M is 0 in `a`"),
        ("matmul", (floats(2, 0), floats(0, 3)), "`a` is empty .* a result that is not empty"),
        ("less_first_row", (floats(0, 3),), r"strided.co:37:\d+ .* touches an element of `x`"),
        ("repeated", (floats(0), 9), r"\[assertion\]"),
    ],
)
def test_an_empty_array_is_refused_if_there_is_work(k, name, arguments, reason) -> None:
    with pytest.raises(jit.ArgumentError, match=reason):
        k[name](*arguments)
