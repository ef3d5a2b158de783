"""Contractions at sizes that fill several cache blocks and threads, and with special values."""

import numpy as np
import pytest
from choreo import jit

SOURCE = """
__co__ void layer(f32 [M, K] x, f32 [N, K] w, f32 [N] bias, f32 [M, N] y) {
  parallel {i, j} by [M, N] {
    f32 s = bias.at(j);
    foreach k in [K] : vectorize(k, 16) s += x.at(i, k) * w.at(j, k);
    y.at(i, j) += __max(s, 0.0f);
  }
}

__co__ void fused(f32 [M, K] a, f32 [K, N] b, f32 [M, N] c) {
  foreach {i, k, j} in [M, K, N] c.at(i, j) = __fmaf(a.at(i, k), b.at(k, j), c.at(i, j));
}

__co__ auto padded(f32 [C, W] x, f32 [F, C, 3] w, f32 [F] bias) {
  f32 [F, W] y;
  parallel {f, o} by [F, W] {
    f32 s = bias.at(f);
    foreach {c, r} in [C, 3] if (o + r >= 1 && o + r <= W) s += x.at(c, o + r - 1) * w.at(f, c, r);
    y.at(f, o) = s;
  }
  return y;
}

__co__ void dequantized(f32 [M, G, 8] x, u8 [N, G, 8] w, f32 [N, G] scale, f32 [M, N] y) {
  parallel {i, j} by [M, N] {
    f32 s = 1;
    foreach {g, k} in [G, 8] s -= x.at(i, g, k) * ((w.at(j, g, k) - 4) * scale.at(j, g));
    y.at(i, j) = s;
  }
}

__co__ void causal(f32 [T, D] q, f32 [T, D] k, f32 [T, T] y) {
  parallel {i, j} by [T, T] {
    f32 s = 3;
    if (j <= i) {
      foreach d in [D] s += q.at(i, d) * k.at(j, d);
      s *= 2;
    }
    y.at(i, j) = s;
  }
}
"""


@pytest.fixture(scope="module")
def kernels():
    return jit.compile(SOURCE)


def whole_numbers(*shape):
    return np.random.default_rng(shape).integers(-4, 5, shape).astype(np.float32)


@pytest.mark.parametrize(
    ("m", "n", "k"), [(300, 1100, 700), (1, 70, 2500), (2, 300, 96), (90, 1, 5)]
)
def test_a_layer_of_any_shape(kernels, m, n, k):
    x, w, bias, y = whole_numbers(m, k), whole_numbers(n, k), whole_numbers(n), whole_numbers(m, n)
    expected = y + np.maximum(x @ w.T + bias, 0)
    kernels.layer(x, w, bias, y)
    np.testing.assert_array_equal(y, expected)


@pytest.mark.parametrize(("m", "n", "groups"), [(300, 530, 70), (1, 70, 3), (9, 1, 200)])
def test_computed_factors_of_several_blocks(kernels, m, n, groups):
    x, scale, y = whole_numbers(m, groups, 8), whole_numbers(n, groups), whole_numbers(m, n)
    w = whole_numbers(n, groups, 8)
    kernels.dequantized(x, (w + 4).astype(np.uint8), scale, y)
    np.testing.assert_array_equal(y, 1 - np.einsum("igk,jgk,jg->ij", x, w, scale))


@pytest.mark.parametrize("t", [1, 70, 600])
def test_a_sum_that_is_skipped_keeps_its_first_value(kernels, t):
    q, k, y = whole_numbers(t, 40), whole_numbers(t, 40)[::-1].copy(), whole_numbers(t, t)
    kernels.causal(q, k, y)
    np.testing.assert_array_equal(y, np.where(np.tri(t), 2 * (3 + q @ k.T), 3))


def test_fused_terms_are_not_rounded(kernels):
    a, c = np.full((20, 1), 1 + 2.0**-12, np.float32), np.full((20, 20), -1, np.float32)
    kernels.fused(a, a.T.copy(), c)
    assert (c == 2.0**-11 + 2.0**-24).all()


@pytest.mark.parametrize("m", [1, 3, 7])
def test_few_rows_times_a_wide_matrix(kernels, m):
    a, b, c = whole_numbers(m, 21), whole_numbers(21, 1300), whole_numbers(m, 1300)
    expected = c + a @ b
    kernels.fused(a, b, c)
    np.testing.assert_array_equal(c, expected)


def test_a_product_in_place_reads_what_it_has_written(kernels):
    a, c = np.triu(np.ones((9, 9), np.float32), 1).T.copy(), whole_numbers(9, 40)
    expected = c.copy()
    for i, k in np.ndindex(a.shape):
        expected[i] += a[i, k] * expected[k]
    kernels.fused(a, c, c)
    np.testing.assert_array_equal(c, expected)


def test_a_skipped_term_is_not_a_term_of_zero(kernels):
    x, w, bias = np.ones((4, 50), np.float32), np.ones((8, 4, 3), np.float32), whole_numbers(8)
    w[0, 0, 0], w[1, 0, 2], w[2], bias[2] = np.inf, np.nan, -0.0, -0.0
    y = kernels.padded(x, w, bias)
    assert (y[0, 0], y[1, -1]) == (bias[0] + 8, bias[1] + 8)
    assert np.isinf(y[0, 1:]).all() and np.isnan(y[1, :-1]).all()
    w[:2] = 1
    assert np.signbit(kernels.padded(x, w, bias)[2]).all()
