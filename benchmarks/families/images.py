"""Stencils and resamplers as a newcomer writes them, with clamps and guards in every pixel."""

from collections.abc import Callable
from functools import partial

import numpy as np

from ..peers import halide
from ..suite import Array, Call, Family, Goal, Kernel, Peer, Trial


def _shifted(padded: Array, side: int) -> list[Array]:
    """The image at each place of a square window, row by row."""
    height, width = (size - side + 1 for size in padded.shape[:2])
    return [padded[i : i + height, j : j + width] for i in range(side) for j in range(side)]


def gray(rgb: Array, g: Array) -> None:
    g[...] = (rgb @ np.array([9798, 19235, 3735]) + 16384) >> 15


def blur(s: Array, d: Array) -> None:
    taps = _shifted(np.pad(s, 1, "edge").astype(np.uint16), 3)
    d[...] = (sum(map(np.multiply, (1, 2, 1, 2, 4, 2, 1, 2, 1), taps)) + 8) >> 4


def resize(s: Array, d: Array) -> None:
    image = s.astype(np.float32)
    for axis, (old, new) in enumerate(zip(s.shape[:2], d.shape[:2], strict=True)):
        place = np.clip((np.arange(new) + 0.5) * old / new - 0.5, 0, old - 1)
        first = place.astype(int)
        near, far = (image.take(np.minimum(first + step, old - 1), axis) for step in (0, 1))
        image = near + (far - near) * (place - first).reshape(-1, *[1] * (s.ndim - 1 - axis))
    d[...] = image + 0.5


def box(s: Array, d: Array) -> None:
    d[...] = sum(_shifted(np.pad(s, 2), 5)) * 0.04


def dilate(s: Array, d: Array) -> None:
    np.max(_shifted(np.pad(s, [(1, 1), (1, 1), (0, 0)], "reflect"), 3), axis=0, out=d)


def nearest(s: Array, d: Array) -> None:
    places = (np.arange(new) * old // new for old, new in zip(s.shape, d.shape, strict=True))
    d[...] = s[np.ix_(*places)]


def _opencv_resize(interpolation: str) -> Peer:
    def prepare(trial: Trial) -> Call:
        import cv2

        s, d = trial.arguments
        return partial(cv2.resize, s, d.shape[1::-1], d, interpolation=getattr(cv2, interpolation))

    return Peer("OpenCV", prepare)


def _kernel(
    reference: Callable[..., None], signature: str, goal: Goal, tolerance: float = 0, name: str = ""
) -> Kernel:
    sizes = {"H": 1080, "W": 1920, "OH": 720, "OW": 1280}
    name = name or reference.__name__
    return Kernel(name, signature, sizes, reference, (goal,), tolerance, "images")


_KERNELS = (
    _kernel(gray, "u8 H W 3, u8 H W", Goal(0.9, halide("gray"))),
    _kernel(blur, "u8 H W, u8 H W", Goal(0.9, halide("blur"))),
    _kernel(blur, "u8 H W, u8 H W", Goal(0.9, halide("blur")), name="blur_peeled"),
    _kernel(box, "H W, H W", Goal(0.9, halide("box")), 1e-5),
    _kernel(dilate, "u8 H W 3, u8 H W 3", Goal(0.9, halide("dilate"))),
    _kernel(resize, "u8 H W, u8 OH OW", Goal(0.7, _opencv_resize("INTER_LINEAR")), 1),
    _kernel(
        resize, "u8 H W 3, u8 OH OW 3", Goal(0.7, _opencv_resize("INTER_LINEAR")), 1, "resize_rgb"
    ),
    _kernel(nearest, "u8 H W, u8 OH OW", Goal(0.7, _opencv_resize("INTER_NEAREST"))),
)
FAMILY = Family("images", "Images", _KERNELS, {"H": 19, "W": 301, "OH": 23, "OW": 170})
