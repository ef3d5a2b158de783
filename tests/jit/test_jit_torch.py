"""PyTorch's tensors as arguments."""

import numpy as np
import pytest
import torch
from choreo.jit import ArgumentError


def test_tensors_are_not_copied(k) -> None:
    x = torch.arange(8.0)[2:]
    assert k.address(x) == k.address(torch.nn.Parameter(x, requires_grad=False)) == x.data_ptr()
    k.scale(x, torch.tensor(2.0))
    assert x.tolist() == [4, 6, 8, 10, 12, 14]
    assert (k.which(x), k.which(x.int()), k.which(x[None])) == (5, 7, 6)


def test_strided_and_empty_tensors(k) -> None:
    x = torch.arange(6.0)
    k.scale(x[1::2], 2)
    assert x.tolist() == [0, 2, 2, 6, 4, 10]
    assert k.same(torch.ones(0)).shape == (0,)
    with pytest.raises(ArgumentError, match="`x` has elements that share memory"):
        k.scale(torch.ones(1).expand(4), 2)


def test_gradients_are_not_dropped_silently(k) -> None:
    weights = torch.nn.Parameter(torch.ones(2))
    for _ in range(2):  # The bridge knows the type from the first call on.
        with pytest.raises(ArgumentError, match="requires a gradient"):
            k.same(weights)
        with torch.no_grad():
            k.scale(weights, 2)
    assert weights.tolist() == [4, 4]


def test_16_bit_floats(k) -> None:
    for function, dtype in ((k.half_squares, torch.float16), (k.bfloat_squares, torch.bfloat16)):
        x = torch.linspace(-3, 3, 101).to(dtype)
        y = function(x)  # without ml_dtypes, a bf16 result is a tensor
        assert (y.astype(np.float32) if isinstance(y, np.ndarray) else y).tolist() == (
            x * x
        ).tolist()


def test_refusals(k) -> None:
    for x, message in (
        (torch.ones(2, dtype=torch.bfloat16), "dtype bfloat16"),
        (torch.ones(2, dtype=torch.bool), "dtype bool"),
        (torch.ones(2, requires_grad=True), "detach"),
        (torch.ones(2, device="meta"), ""),
        (torch.ones(2).to_sparse(), "cannot be passed"),
        (torch.ones(1, dtype=torch.complex64).conj().imag, "resolve_neg"),
    ):
        with pytest.raises(ArgumentError, match=f"`x` .*{message}"):
            k.same(x)
