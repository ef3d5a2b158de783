"""Products of f16, bf16 and s8, against the same kernel in f32."""

import numpy as np

from ..peers import in_f32
from ..suite import Array, Family, Goal, Kernel


def product(a: Array, b: Array, c: Array) -> None:
    c[...] = a.astype(np.float64) @ b.astype(np.float64)


def _kernel(element: str, result: str, tolerance: float) -> Kernel:
    return Kernel(
        f"product_{element}",
        f"{element} M K, {element} K N, {result} M N",
        {"M": 768, "N": 768, "K": 768},
        product,
        (Goal(1 / 1.2, in_f32("product_f32")),),
        tolerance,
        "narrow_products",
        shapes=("symbolic",),
    )


_KERNELS = (_kernel("f16", "f16", 2e-3), _kernel("bf16", "bf16", 1e-2), _kernel("s8", "s32", 0))
FAMILY = Family("narrow_products", "Narrow products", _KERNELS, {"M": 70, "N": 83, "K": 69})
