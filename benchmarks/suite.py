"""The kernels that are measured: their shapes, their inputs, and how a result is judged."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from . import numpy_peers

Sizes = Mapping[str, int]
FOLDER = Path(__file__).parent
_PAGE_BYTES = 4096


class WrongResult(Exception):
    pass


def allocate(shape: tuple[int, ...]) -> NDArray[np.float32]:
    """Starts on a page, as NumPy's own large arrays start 16 bytes into a cache line."""
    size = 4 * math.prod(shape)
    block = np.empty(size + _PAGE_BYTES, np.uint8)
    start = -block.ctypes.data % _PAGE_BYTES
    return block[start : start + size].view(np.float32).reshape(shape)


@dataclass(frozen=True)
class Kernel:
    name: str
    signature: str
    """The extents of each argument, the output last. A prefix says what an input holds:
    `+` positive numbers, and `V:` integers below V."""
    sizes: Sizes
    """The static build gets these as macros; in the symbolic one, they are names of extents."""
    tolerance: float = 0.0
    """Of the absolute error plus the relative one."""
    streams: bool = False
    """Whether it is held to the bandwidth of memcpy."""
    computes_as: str = ""
    """The kernel whose peers it shares."""
    compute_bound: bool = False

    @property
    def path(self) -> Path:
        return FOLDER / "kernels" / f"{self.name}.co"

    @property
    def peer_name(self) -> str:
        return self.computes_as or self.name

    @property
    def in_numpy(self) -> Callable[..., None]:
        return getattr(numpy_peers, self.peer_name)

    def arguments(self, sizes: Sizes) -> list[NDArray[Any]]:
        random = np.random.default_rng(1)
        arrays: list[NDArray[Any]] = []
        for text in self.signature.split(", "):
            bound, _, extents = text.removeprefix("+").rpartition(":")
            shape = tuple(int(e) if e.isdigit() else sizes[e] for e in extents.split())
            if bound:
                arrays.append(random.integers(sizes[bound], size=shape, dtype=np.int32))
                continue
            array = random.random(dtype=np.float32, out=allocate(shape))
            array *= 6
            array += 0.5 if text.startswith("+") else -3
            arrays.append(array)
        return arrays

    def bytes_moved(self, arguments: list[NDArray[Any]]) -> int:
        """What must be read and written. Where indices choose rows, only those rows are read."""
        if ":" in self.signature:
            return 2 * arguments[-1].nbytes
        return sum(array.nbytes for array in arguments)

    def expected(self, arguments: list[NDArray[Any]]) -> NDArray[np.float32]:
        result = np.full_like(arguments[-1], np.nan)
        self.in_numpy(*arguments[:-1], result)
        return result

    def verify(
        self, who: str, call: Callable[[], object], output: NDArray[Any], expected: NDArray[Any]
    ) -> None:
        output.fill(np.nan)
        call()
        right = output == expected
        if self.tolerance:
            right = np.abs(output - expected) <= self.tolerance * (1 + np.abs(expected))
        if not right.all():
            at = tuple(map(int, np.unravel_index(right.argmin(), right.shape)))
            raise WrongResult(
                f"{self.name} ({who}) gives {output[at]} at {at}, where NumPy gives {expected[at]}"
            )


_MATRIX = {"M": 4096, "N": 4096}
_IMAGES = {"B": 16, "C": 64, "H": 112, "W": 112}
KERNELS = (
    Kernel("tiled_copy", "M N, M N", _MATRIX, streams=True),
    Kernel("transpose", "M N, N M", _MATRIX),
    Kernel("nchw_to_nhwc", "B C H W, B H W C", _IMAGES),
    Kernel("pad", "B C H W, B C PH PW", _IMAGES | {"PH": 114, "PW": 114}, streams=True),
    Kernel("concat", "B C H W, B C H W, B C2 H W", _IMAGES | {"C2": 128}, streams=True),
    Kernel("gather", "V N, V:M, M N", {"M": 16384, "N": 768, "V": 50257}, streams=True),
    Kernel("add", "M N, M N, M N", _MATRIX, streams=True),
    Kernel("relu", "B C H W, B C H W", _IMAGES, streams=True),
    Kernel("gelu", "M N, M N", {"M": 4096, "N": 3072}, 1e-5),
    Kernel("sigmoid", "M N, M N", _MATRIX, 1e-6),
    Kernel("mean", "M N, M", _MATRIX, 1e-5),
    Kernel("softmax", "M N, M N", _MATRIX, 1e-7),
    Kernel("layer_norm", "M N, N, N, M N", {"M": 16384, "N": 1024}, 1e-5),
    Kernel("batch_norm", "B C H W, C, +C, C, C, B C H W", _IMAGES, 1e-5),
    Kernel("max_pool", "B C H W, B C QH QW", _IMAGES | {"H": 113, "W": 113, "QH": 56, "QW": 56}),
    Kernel(
        "conv3x3",
        "B H W C, 3 3 C F, B OH OW F",
        {"B": 8, "H": 58, "W": 58, "C": 64, "F": 64, "OH": 56, "OW": 56},
        1e-3,
        compute_bound=True,
    ),
    Kernel("tiny_tiles", "M N, M N, M N", _MATRIX, computes_as="add"),
    Kernel("many_regions", "M N, M N", {"M": 16384, "N": 512}),
    Kernel("sgemm", "M K, K N, M N", {"M": 2048, "N": 2048, "K": 2048}, 2e-3, compute_bound=True),
)
