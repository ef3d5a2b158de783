"""Choreo's words for what a newcomer writes in those of C, CUDA or NumPy."""

import re

from choreo_dialect.scalar_table import ROWS

_RENAMED = {"exp2": "exp2f", "rcp": "frcp_rn", "fma": "fmaf", "abs": "fabs"}
_WORDS = {
    **{"fabs": "__fabs", "fmax": "max", "fmin": "min", "max": "max", "min": "min"},
    **{"maximum": "max", "minimum": "min", "atomicAdd": "__atomic_add", "printf": "println"},
    **dict.fromkeys(("INFINITY", "FLT_MAX", "HUGE_VAL", "numeric_limits"), "inf"),
    "syncthreads": "sync.shared",
}
_SIZED_TYPE = re.compile(r"(i|u?int|fp|b?float)(\d+)(?:_t)?")
_LETTERS = {"i": "s", "int": "s", "uint": "u", "fp": "f", "float": "f", "bfloat": "bf"}


def maths_builtins() -> dict[str, str]:
    """The kind of `choreo.math` that each builtin stands for."""
    from choreo_dialect.ops.scalars import MATH_ARITY  # Only an error makes the parser load xDSL.

    return {f"__{_RENAMED.get(kind, kind)}": kind for kind in MATH_ARITY}


def choreo_word(word: str) -> str | None:
    """`sqrtf` gives `__sqrt`, and `i8` gives `s8`."""
    if sized := _SIZED_TYPE.fullmatch(word):
        return name if (name := _LETTERS[sized[1]] + sized[2]) in ROWS else None
    words = _WORDS | {kind: builtin for builtin, kind in maths_builtins().items()}
    return words.get(word) or words.get(word.removesuffix("f"))
