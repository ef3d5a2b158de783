"""3 x 3 convolutions as newcomers write them, against Halide and im2col with OpenBLAS."""

from collections.abc import Callable

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from ..peers import NUMPY, halide
from ..suite import Array, Family, Goal, Kernel, Sizes
from .basics import conv3x3


def conv_nchw(x: Array, weights: Array, y: Array, stride: int = 1) -> None:
    filters = weights.reshape(len(weights), -1)
    for image, result in zip(x, y, strict=True):
        windows = sliding_window_view(image, (3, 3), (1, 2))[:, ::stride, ::stride]
        patches = windows.transpose(0, 3, 4, 1, 2).reshape(filters.shape[1], -1)
        np.matmul(filters, patches, out=result.reshape(len(filters), -1))


def conv_same(x: Array, weights: Array, y: Array, stride: int = 1) -> None:
    conv_nchw(np.pad(x, ((0, 0), (0, 0), (1, 1), (1, 1))), weights, y, stride)


def conv_strided(x: Array, weights: Array, bias: Array, y: Array) -> None:
    conv_same(x, weights, y, 2)
    np.maximum(np.add(y, bias[:, None, None], out=y), 0, out=y)


def _sizes(batch: int, channels: int, filters: int, side: int) -> Sizes:
    sides = {"": side, "O": side - 2, "S": (side + 1) // 2}
    named = {prefix + axis: size for prefix, size in sides.items() for axis in "HW"}
    return {"B": batch, "C": channels, "F": filters, **named}


def _kernel(name: str, signature: str, reference: Callable[..., None], schedule: str) -> Kernel:
    goals = (Goal(1.0, halide(schedule), NUMPY._replace(name="im2col")),)
    return Kernel(name, signature, _sizes(2, 64, 64, 58), reference, goals, 1e-3, "convolutions")


_KERNELS = (
    _kernel("conv_nchw", "B C H W, F C 3 3, B F OH OW", conv_nchw, "conv_nchw"),
    _kernel("conv_same", "B C H W, F C 3 3, B F H W", conv_same, "conv_same"),
    _kernel("conv_nhwc", "B H W C, 3 3 C F, B OH OW F", conv3x3, "conv3x3"),
    _kernel("conv_strided", "B C H W, F C 3 3, F, B F SH SW", conv_strided, "conv_strided"),
)
FAMILY = Family("convolutions", "Convolutions", _KERNELS, _sizes(2, 5, 7, 13))
