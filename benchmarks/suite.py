"""What a row of the benchmarks is: a kernel, its inputs, its peers and the ratios wanted."""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import ml_dtypes
import numpy as np
from choreo import jit
from numpy.typing import DTypeLike, NDArray

Sizes = Mapping[str, int]
Array = NDArray[Any]
Call = Callable[[], object]
"""It fills the last argument, or returns the result."""

FOLDER = Path(__file__).parent
SHAPES = ("static", "symbolic")
_PAGE_BYTES = 4096
_TYPES = {"f32": np.float32, "f16": np.float16, "bf16": ml_dtypes.bfloat16}
_TYPES |= {"u8": np.uint8, "s8": np.int8, "u16": np.uint16, "s32": np.int32}


class WrongResult(Exception):
    pass


def allocate(shape: tuple[int, ...], dtype: DTypeLike = np.float32) -> Array:
    """Starts on a page, as NumPy's own large arrays start 16 bytes into a cache line."""
    size = np.dtype(dtype).itemsize * math.prod(shape)
    block = np.empty(size + _PAGE_BYTES, np.uint8)
    start = -block.ctypes.data % _PAGE_BYTES
    return block[start : start + size].view(dtype).reshape(shape)


class Trial(NamedTuple):
    """What a peer is given to prepare its call."""

    kernel: "Kernel"
    arguments: list[Array]
    module: Any
    """The kernel's file, as `choreo.jit` loaded it."""


class Peer(NamedTuple):
    name: str
    prepare: Callable[[Trial], Call]
    """Not timed. It imports the peer's library, so that the tests do not need it."""
    is_checked: bool = True
    """False for a yardstick that computes something else, such as a copy."""


class Goal:
    """The time of the fastest of `peers`, over Choreo's, should be at least `ratio`."""

    def __init__(self, ratio: float, *peers: Peer) -> None:
        self.ratio, self.peers = ratio, peers


@dataclass(frozen=True, eq=False)
class Kernel:
    name: str
    signature: str
    """The type (f32 if left out) and extents of each argument, the output last. A prefix says
    what an input holds: `+` positive numbers, `~` small weights, and `V:` s32 indices below V."""
    sizes: Sizes
    """The static build gets these as macros; in the symbolic one, they are names of extents."""
    reference: Callable[..., object]
    """Given the arguments, it fills the last or returns the result."""
    goals: tuple[Goal, ...]
    tolerance: float = 0.0
    """Of the absolute error plus the relative one. For integers it is the absolute error."""
    file: str = ""
    """In kernels/, without `.co`; by default the name. Rows with equal macros share a build."""
    function: str | Callable[..., object] = ""
    """By default the name. A Python function is given the loaded file, then the arguments."""
    defines: Sizes = field(default_factory=dict)
    """Macros for both builds."""
    shapes: tuple[str, ...] = SHAPES

    @property
    def path(self) -> Path:
        return FOLDER / "kernels" / f"{self.file or self.name}.co"

    @property
    def peers(self) -> list[Peer]:
        return list({peer.name: peer for goal in self.goals for peer in goal.peers}.values())

    def settings(self, variant: str) -> jit.Settings:
        """`variant` is one of SHAPES, or unchecked: symbolic without run-time checks."""
        defines = {**(self.sizes if variant == "static" else {}), **self.defines}
        return {"defines": defines, "runtime_check": "none" if variant == "unchecked" else "all"}

    def call_in(self, module: Any, arguments: list[Array]) -> Call:
        if callable(driver := self.function):
            return lambda: driver(module, *arguments)
        function = module[driver or self.name]
        return lambda: function(*arguments)

    def arguments(self, sizes: Sizes) -> list[Array]:
        random = np.random.default_rng(1)
        return [_random_array(text, sizes, random) for text in self.signature.split(", ")]

    def expected(self, arguments: list[Array]) -> Array:
        output = np.zeros_like(arguments[-1])
        returned = self.reference(*arguments[:-1], output)
        return output if returned is None else np.asarray(returned)

    def verify(self, who: str, call: Call, output: Array, expected: Array) -> None:
        is_integer = np.issubdtype(output.dtype, np.integer)
        output[...] = ~expected if is_integer else np.nan
        returned = call()
        got = output if returned is None else np.asarray(returned)
        right = got == expected
        if self.tolerance and not right.all():
            wanted = expected.astype(np.float32, copy=False)
            scale = 1 if is_integer else 1 + np.abs(wanted)
            right = np.abs(got.astype(np.float32, copy=False) - wanted) <= self.tolerance * scale
        if not right.all():
            at = tuple(map(int, np.unravel_index(right.argmin(), right.shape)))
            raise WrongResult(
                f"{self.name} ({who}) gives {got[at]} at {at}, where NumPy gives {expected[at]}"
            )


class Family(NamedTuple):
    name: str
    title: str
    kernels: tuple[Kernel, ...]
    small: Sizes
    """The tests run each kernel at these sizes, which no tile should divide."""
    mean: float = 0.0
    """If given, the geometric mean wanted of the kernels' ratios in their first goals."""


def _random_array(text: str, sizes: Sizes, random: np.random.Generator) -> Array:
    bound, _, rest = text.lstrip("+~").rpartition(":")
    words = rest.split()
    dtype = _TYPES[words.pop(0)] if words[0] in _TYPES else np.int32 if bound else np.float32
    array = allocate(tuple(int(word) if word.isdigit() else sizes[word] for word in words), dtype)
    if np.issubdtype(dtype, np.integer):
        low, high = (0, sizes[bound] - 1) if bound else (np.iinfo(dtype).min, np.iinfo(dtype).max)
        array[...] = random.integers(low, high, array.shape, dtype, endpoint=True)
        return array
    low, high = {"+": (0.5, 6.5), "~": (-0.03, 0.03)}.get(text[0], (-3, 3))
    values = random.random(array.shape, np.float32, out=array if dtype is np.float32 else None)
    values *= high - low
    values += low
    array[...] = values
    return array
