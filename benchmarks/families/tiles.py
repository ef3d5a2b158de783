"""Tilings that suit a scratchpad and not a cache, and sums that must keep their order."""

from collections.abc import Callable

import numpy as np

from ..peers import MEMCPY, NUMPY
from ..suite import Array, Family, Goal, Kernel, Sizes
from .basics import EPSILON, concat, layer_norm, nchw_to_nhwc, softmax


def unit_length(x: Array, y: Array) -> None:
    np.divide(x, np.sqrt(np.einsum("bchw,bchw->bhw", x, x))[:, None], out=y)


def swap_halves(x: Array, y: Array) -> Array:
    half = x.shape[1] // 2
    return np.concatenate([x[:, half : 2 * half], x[:, : x.shape[1] - half]], axis=1, out=y)


def centre_over_batch(x: Array, y: Array) -> None:
    np.subtract(x, x.mean(axis=0), out=y)


def scale_image(x: Array, y: Array) -> None:
    np.divide(x, np.abs(x).reshape(len(x), -1).cumsum(axis=1)[:, -1, None, None, None], out=y)


def column_mean(x: Array, y: Array) -> None:
    np.mean(x, axis=1, keepdims=True, out=y)


def channel_norm(x: Array, y: Array) -> None:
    np.subtract(x, x.mean(axis=(0, 2, 3), keepdims=True), out=y)
    y /= np.sqrt(np.square(y).mean(axis=(0, 2, 3), keepdims=True) + EPSILON)


def window_pool(x: Array, y: Array) -> None:
    height, width = 2 * y.shape[2], 2 * y.shape[3]
    rows = np.maximum(x[:, :, :height:2], x[:, :, 1:height:2])
    np.maximum(rows[..., :width:2], rows[..., 1:width:2], out=y)


def _planes(batch: int, channels: int, height: int, width: int) -> Sizes:
    sizes = {"B": batch, "C": channels, "H": height, "W": width}
    return sizes | {"C2": 2 * channels, "QH": height // 2, "QW": width // 2}


def _awkward(
    name: str, reference: Callable[..., object], signature: str = "", tolerance: float = 0.0
) -> list[Kernel]:
    """A row for small planes, and one for large."""
    signature, goals = signature or "B C H W, B C H W", (Goal(0.6, MEMCPY),)
    return [
        Kernel(name + suffix, signature, sizes, reference, goals, tolerance, "awkward_tiles", name)
        for suffix, sizes in (("_7", _planes(64, 1280, 7, 7)), ("_32", _planes(16, 512, 32, 32)))
    ]


def _ordered(name: str, reference: Callable[..., None], signature: str) -> Kernel:
    sizes = {"T": 256, "D": 768}
    return Kernel(name, signature, sizes, reference, (Goal(1.3, NUMPY),), 1e-5, "ordered_rows")


_KERNELS = (
    *_awkward("unit_length", unit_length, tolerance=1e-6),
    *_awkward("swap_halves", swap_halves),
    *_awkward("centre_over_batch", centre_over_batch, tolerance=1e-6),
    *_awkward("scale_image", scale_image, tolerance=1e-10),
    *_awkward("channels_last", nchw_to_nhwc, "B C H W, B H W C"),
    *_awkward("column_softmax", softmax, tolerance=1e-6),
    *_awkward("column_concat", concat, "B C H W, B C H W, B C2 H W"),
    *_awkward("column_mean", column_mean, "B C H W, B 1 H W", 1e-6),
    *_awkward("channel_norm", channel_norm, tolerance=1e-4),
    *_awkward("window_pool", window_pool, "B C H W, B C QH QW"),
    _ordered("ordered_norm", layer_norm, "T D, D, D, T D"),
    _ordered("ordered_softmax", softmax, "T D, T D"),
)
FAMILY = Family("tiles", "Awkward tiles", _KERNELS, {**_planes(40, 38, 5, 27), "T": 37, "D": 101})
