"""Everyday operators, tiled the ordinary way, and each in NumPy, writing into `y`."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..peers import MEMCPY, NUMPY, OPENBLAS, halide
from ..suite import Array, Family, Goal, Kernel, Sizes

EPSILON = 1e-5


def tiled_copy(x: Array, y: Array) -> None:
    np.copyto(y, x)


def transpose(x: Array, y: Array) -> None:
    np.copyto(y, x.T)


def nchw_to_nhwc(x: Array, y: Array) -> None:
    np.copyto(y, x.transpose(0, 2, 3, 1))


def pad(x: Array, y: Array) -> None:
    y[..., 1:-1, 1:-1] = x
    y[..., 0, :] = y[..., -1, :] = y[..., 0] = y[..., -1] = 0


def concat(first: Array, second: Array, y: Array) -> None:
    np.concatenate([first, second], axis=1, out=y)


def gather(table: Array, tokens: Array, y: Array) -> None:
    np.take(table, tokens, axis=0, out=y, mode="clip")  # the default mode copies twice


def add(a: Array, b: Array, y: Array) -> None:
    np.add(a, b, out=y)


def relu(x: Array, y: Array) -> None:
    np.maximum(x, 0, out=y)


def gelu(x: Array, y: Array) -> None:
    """NumPy has no erf. This is formula 7.1.26 of Abramowitz and Stegun, good to 1.5e-7."""
    for start in range(0, len(x), 16):  # so that the temporaries stay in the cache
        rows = x[start : start + 16]
        magnitude = np.abs(rows)
        t = 1 / (1 + 0.3275911 * 0.5**0.5 * magnitude)
        series = 1.061405429 * t
        for coefficient in (-1.453152027, 1.421413741, -0.284496736, 0.254829592):
            series += coefficient
            series *= t
        series *= np.exp(-0.5 * rows * rows)
        np.subtract(np.maximum(rows, 0), 0.5 * magnitude * series, out=y[start : start + 16])


def sigmoid(x: Array, y: Array) -> None:
    np.exp(np.negative(x, out=y), out=y)
    y += 1
    np.divide(1, y, out=y)


def mean(x: Array, y: Array) -> None:
    np.mean(x, axis=1, out=y)


def softmax(x: Array, y: Array) -> None:
    np.exp(np.subtract(x, x.max(axis=1, keepdims=True), out=y), out=y)
    y *= 1 / y.sum(axis=1, keepdims=True)


def layer_norm(x: Array, gamma: Array, beta: Array, y: Array) -> None:
    np.subtract(x, x.mean(axis=1, keepdims=True), out=y)
    y *= 1 / np.sqrt(np.vecdot(y, y) / x.shape[1] + EPSILON)[:, None]
    y *= gamma
    y += beta


def batch_norm(x: Array, mean: Array, variance: Array, gamma: Array, beta: Array, y: Array) -> None:
    scale = gamma / np.sqrt(variance + EPSILON)
    np.multiply(x, scale[:, None, None], out=y)
    y += (beta - mean * scale)[:, None, None]


def max_pool(x: Array, y: Array) -> None:
    rows = np.maximum(x[:, :, :-2:2], x[:, :, 1:-1:2])
    np.maximum(rows, x[:, :, 2::2], out=rows)
    np.maximum(rows[..., :-2:2], rows[..., 1:-1:2], out=y)
    np.maximum(y, rows[..., 2::2], out=y)


def conv3x3(x: Array, weights: Array, y: Array) -> None:
    filters = weights.reshape(-1, weights.shape[-1])
    for image, result in zip(x, y, strict=True):
        patches = sliding_window_view(image, weights.shape[:3]).reshape(-1, len(filters))
        np.matmul(patches, filters, out=result.reshape(len(patches), -1))


def many_regions(x: Array, y: Array) -> None:
    y[0] = x[0]
    for row in range(1, len(x)):  # several times faster than `cumsum` along this axis
        np.add(y[row - 1], x[row], out=y[row])


def sgemm(a: Array, b: Array, c: Array) -> None:
    np.matmul(a, b, out=c)


def _kernel(
    reference: Callable[..., None],
    signature: str,
    sizes: Sizes,
    tolerance: float = 0.0,
    *,
    streams: bool = False,
    name: str = "",
) -> Kernel:
    goals = [Goal(0.95, halide(reference.__name__), NUMPY)]
    goals += [Goal(0.9, MEMCPY)] if streams else []
    return Kernel(name or reference.__name__, signature, sizes, reference, (*goals,), tolerance)


_MATRIX = {"M": 4096, "N": 4096}
_IMAGES = {"B": 16, "C": 64, "H": 112, "W": 112}
_FILTERED = {"B": 8, "H": 58, "W": 58, "C": 64, "F": 64, "OH": 56, "OW": 56}
_CUBE = {"M": 2048, "N": 2048, "K": 2048}
_KERNELS = (
    _kernel(tiled_copy, "M N, M N", _MATRIX, streams=True),
    _kernel(transpose, "M N, N M", _MATRIX),
    _kernel(nchw_to_nhwc, "B C H W, B H W C", _IMAGES),
    _kernel(pad, "B C H W, B C PH PW", _IMAGES | {"PH": 114, "PW": 114}, streams=True),
    _kernel(concat, "B C H W, B C H W, B C2 H W", _IMAGES | {"C2": 128}, streams=True),
    _kernel(gather, "V N, V:M, M N", {"M": 16384, "N": 768, "V": 50257}, streams=True),
    _kernel(add, "M N, M N, M N", _MATRIX, streams=True),
    _kernel(relu, "B C H W, B C H W", _IMAGES, streams=True),
    _kernel(gelu, "M N, M N", {"M": 4096, "N": 3072}, 1e-5),
    _kernel(sigmoid, "M N, M N", _MATRIX, 1e-6),
    _kernel(mean, "M N, M", _MATRIX, 1e-5),
    _kernel(softmax, "M N, M N", _MATRIX, 1e-7),
    _kernel(layer_norm, "M N, N, N, M N", {"M": 16384, "N": 1024}, 1e-5),
    _kernel(batch_norm, "B C H W, C, +C, C, C, B C H W", _IMAGES, 1e-5),
    _kernel(max_pool, "B C H W, B C QH QW", _IMAGES | {"H": 113, "W": 113, "QH": 56, "QW": 56}),
    _kernel(conv3x3, "B H W C, 3 3 C F, B OH OW F", _FILTERED, 1e-3),
    _kernel(add, "M N, M N, M N", _MATRIX, name="tiny_tiles"),
    _kernel(many_regions, "M N, M N", {"M": 16384, "N": 512}),
    Kernel("sgemm", "M K, K N, M N", _CUBE, sgemm, (Goal(0.9, OPENBLAS),), 2e-3),
)
_SMALL = {"M": 70, "N": 1101, "K": 530, "V": 9, "B": 2, "C": 5, "H": 9, "W": 21, "F": 67}
_SMALL |= {"C2": 10, "PH": 11, "PW": 23, "QH": 4, "QW": 10, "OH": 7, "OW": 19}
FAMILY = Family("basics", "Everyday operators", _KERNELS, _SMALL, mean=1.25)
