"""The targets for tensor-core programs on a CPU."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from choreo import jit

from .processes import translation_time
from .suite import FOLDER, WrongResult
from .targets import Target
from .timing import interleaved

_GEMM = FOLDER / "tensor_kernels" / "gemm.co"
_SIDE = 2048


def ring_gemm(folder: Path, rounds: int) -> Iterator[Target]:
    """OpenBLAS has no f16, so it is given the same numbers in f32."""
    a, b = np.random.default_rng(1).uniform(-1, 1, (2, _SIDE, _SIDE)).astype(np.float16)
    wide_a, wide_b = a.astype(np.float32), b.astype(np.float32)
    c, wide_c = np.full_like(a, np.nan), np.empty_like(wide_a)
    gemm = jit.load(_GEMM).gemm
    calls = {
        "ours": lambda: gemm(a, b, c),
        "OpenBLAS": lambda: np.matmul(wide_a, wide_b.T, out=wide_c),
    }
    ours, theirs = interleaved(calls, 2 * rounds + 1).values()
    if not np.allclose(c, wide_c, rtol=2e-3, atol=2e-3):
        raise WrongResult("gemm.co differs from NumPy")
    measured = f"{theirs / ours:.2f}x ({1e3 * ours:.1f} ms against {1e3 * theirs:.1f} ms)"
    what = "gemm.co at 2048 cubed against OpenBLAS SGEMM"
    yield Target(what, "at least 0.5x", measured, theirs >= 0.5 * ours)
    for target in (["--to-cpp"], ["--to-cuda", "--arch=sm_90"]):
        what = f"translating gemm.co {target[0]} against importing xDSL"
        yield translation_time(what, [*target, _GEMM], rounds, limit=6)
