"""Element-wise work in narrow types, which should take at most 1.2 times as long as in f32."""

import numpy as np

from ..peers import in_f32
from ..suite import Array, Family, Goal, Kernel


def axpy(x: Array, y: Array, z: Array) -> None:
    wide = np.int32 if np.issubdtype(z.dtype, np.integer) else np.float32
    z[...] = (3 * x.astype(wide) + y.astype(wide)).astype(z.dtype)


_GOALS = (Goal(0.83, in_f32("axpy_f32")),)
_KERNELS = tuple(
    Kernel(
        f"axpy_{type}{suffix}",
        ", ".join([f"{type} M N"] * 3),
        {"M": rows, "N": 1024},
        axpy,
        _GOALS,
        file="axpy",
        function=f"axpy_{type}",
    )
    for type in ("f16", "bf16", "s8")
    for suffix, rows in (("", 4096), ("_cached", 64))
)
FAMILY = Family("narrow", "Narrow types", _KERNELS, {"M": 7, "N": 1101})
