"""What CXXFLAGS and NVCCFLAGS say, and what must not follow from them."""

import os
import re
import shlex
from collections.abc import Iterator, Sequence

SOURCE_SUFFIXES = (".c", ".cc", ".cpp", ".cxx", ".cu")

_DEEPEST_FLAG_FILE = 8
_SEPARATOR = re.compile(r"^-W[lp],|^-Xcompiler=|^--compiler-options=|^-Xlinker=|,")
_FORCED_HEADER = re.compile(r"--?(?:pre-)?(?:include(?!-[dpw])|imacros)|-optf|--(?:options|config)")
_DEFINITION = re.compile(r"-[DU]|--(?:un)?define-macro")
_UNSAFE_MATHS = re.compile(
    r"-Ofast|-f(?:fast-math|unsafe-math|finite-math|associative-math|reciprocal-math|approx-func"
    r"|no-signed-zeros|no-honor-|f?p-model=(?:fast|aggressive))"
    r"|--?(?:use_fast_math|ftz=true|prec-(?:div|sqrt)=false)"
)
_CONDA_PROCESSORS = ("-march=nocona", "-march=core2", "-mcpu=power8")
_CONDA_TUNINGS = ("-mtune=haswell", "-mtune=power8")


def unwrapped(flags: Sequence[str], depth: int = 0) -> Iterator[str]:
    """The flags, each followed by those that it carries: in `@file`, `-Wp,a,b` and the like."""
    for flag in flags:
        yield flag
        if _SEPARATOR.search(flag) or " -" in flag:
            yield from _SEPARATOR.sub(" ", flag).split()
        elif flag.startswith("@") and depth < _DEEPEST_FLAG_FILE:
            yield from unwrapped(_flags_in(flag[1:]), depth + 1)


def _flags_in(path: str) -> list[str]:
    try:
        with open(path, "rb") as file:
            return shlex.split(os.fsdecode(file.read()))
    except (OSError, ValueError):  # The compiler will say so.
        return []


def values_of(option: str, flags: Sequence[str]) -> Iterator[str]:
    """What follows `option`, in the same word or in the next."""
    for flag, following in zip(flags, [*flags[1:], ""], strict=False):
        if flag.startswith(option):
            yield flag.removeprefix(option) or following


def forces_headers(flags: Sequence[str]) -> bool:
    return any(map(_FORCED_HEADER.match, flags))


def may_define_macros(flags: Sequence[str]) -> bool:
    return forces_headers(flags) or any(map(_DEFINITION.match, flags))


def without_baselines(flags: Sequence[str]) -> list[str]:
    """Less what packaging environments export for all programs, at a great cost to kernels."""
    dropped = {"-O2"}
    if any(flag in _CONDA_PROCESSORS for flag in flags):
        dropped.update(_CONDA_PROCESSORS, _CONDA_TUNINGS)
    pairs = zip(["", *flags], flags, strict=False)
    return [flag for before, flag in pairs if flag not in dropped or before.startswith("-X")]


def without_fast_maths(flags: Sequence[str]) -> list[str]:
    pairs = zip(["", *flags], flags, strict=False)
    return [
        "-O3" if flag == "-Ofast" else flag
        for before, flag in pairs
        if flag == "-Ofast" or before.startswith("-X") or not _UNSAFE_MATHS.match(flag)
    ]


def restoring_exact_maths(flags: Sequence[str]) -> list[str]:
    """What undoes `-ffast-math` and its kin, and the flush-to-zero that they link in."""
    if not any(_UNSAFE_MATHS.match(flag) for flag in flags):
        return []
    levels = [flag for flag in flags if flag.startswith("-O")]
    return [
        *["-O3"] * (levels[-1:] == ["-Ofast"]),
        *["-fno-unsafe-math-optimizations"] * ("-funsafe-math-optimizations" in flags),
        *("-fno-fast-math", "-fno-math-errno", "-fno-trapping-math"),
    ]
