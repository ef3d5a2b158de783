"""Matrix products as newcomers write them, against OpenBLAS."""

from collections.abc import Callable

import numpy as np

from ..peers import OPENBLAS
from ..suite import Array, Family, Goal, Kernel, Sizes

_PLAIN = "M K, K N, M N"
_CUBE = {"M": 1024, "N": 1024, "K": 1024}


def product(a: Array, b: Array, c: Array) -> None:
    np.matmul(a, b, out=c)


def b_transposed(a: Array, b: Array, c: Array) -> None:
    np.matmul(a, b.T, out=c)


def a_transposed(a: Array, b: Array, c: Array) -> None:
    np.matmul(a.T, b, out=c)


def bias_relu(a: Array, b: Array, bias: Array, c: Array) -> None:
    np.matmul(a, b, out=c)
    np.maximum(np.add(c, bias, out=c), 0, out=c)


def centred(a: Array, mean: Array, b: Array, c: Array) -> None:
    np.matmul(a - mean, b, out=c)


def conv1x1(x: Array, weights: Array, y: Array) -> None:
    np.matmul(weights, x.reshape(*x.shape[:2], -1), out=y.reshape(*y.shape[:2], -1))


def _kernel(
    name: str,
    signature: str = _PLAIN,
    reference: Callable[..., None] = product,
    sizes: Sizes = _CUBE,
    function: str = "",
) -> Kernel:
    goals = (Goal(0.8, OPENBLAS),)
    return Kernel(
        name, signature, sizes, reference, goals, 2e-3, "products", function, shapes=("symbolic",)
    )


_ONE_ROW = {"M": 1, "N": 2048, "K": 1024}
_BATCHES = "B M K, B K N, B M N"
_KERNELS = (
    *map(_kernel, ("tutorial", "depth_last", "depth_first", "per_element", "double_buffered")),
    _kernel("b_transposed", "M K, N K, M N", b_transposed),
    _kernel("a_transposed", "K M, K N, M N", a_transposed),
    _kernel("bias_relu", "M K, K N, N, M N", bias_relu),
    _kernel("centred", "M K, K, K N, M N", centred),
    _kernel("ragged", sizes={"M": 500, "N": 333, "K": 777}, function="tutorial"),
    _kernel("small", sizes={"M": 64, "N": 64, "K": 64}, function="tutorial"),
    _kernel("vector_matrix", sizes=_ONE_ROW, function="per_element"),
    _kernel("matrix_vector", "M K, N K, M N", b_transposed, _ONE_ROW, "b_transposed"),
    _kernel("matrix_vector_hint", "M K, N K, M N", b_transposed, _ONE_ROW, "hinted"),
    _kernel("batched", _BATCHES, sizes={"B": 48, "M": 128, "N": 128, "K": 64}),
    _kernel("tiny_batched", _BATCHES, product, {"B": 2048, "M": 16, "N": 16, "K": 16}, "batched"),
    _kernel(
        "conv1x1", "B C H W, F C, B F H W", conv1x1, {"B": 4, "C": 64, "F": 128, "H": 56, "W": 56}
    ),
)
_SMALL = {"B": 2, "M": 70, "N": 83, "K": 69, "C": 9, "F": 11, "H": 5, "W": 13}
FAMILY = Family("plain_products", "Matrix products", _KERNELS, _SMALL)
