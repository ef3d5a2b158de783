"""Finds the processor that a build is for, from the C++ compiler's flags."""

from glob import glob
from pathlib import Path

from ..targets.processor import Processor
from .compiler import given_flags
from .host_compiler import HostCompiler
from .toolchain import Build
from .user_flags import values_of

_CACHE_FIELDS = {"1": "first_cache_bytes", "2": "second_cache_bytes"}


def processor_for(build: Build) -> Processor:
    """A translation that the user compiles depends on this machine only if the flags say so."""
    flags = given_flags(build.toolchain)
    if build.cuda_arch or (build.is_users and not any(flag.startswith("-m") for flag in flags)):
        return Processor()
    if (macros := HostCompiler(build._replace(defines=())).predefined_macros()) is None:
        return Processor()
    runs_here = not build.is_users or any(flag.endswith("=native") for flag in flags)
    *_, preferred_bits = "", *values_of("-mprefer-vector-width=", flags)
    return Processor(**_caches() if runs_here else {}).with_vectors_of(macros, preferred_bits)


def _caches() -> dict[str, int]:
    """The sizes of this machine's data caches, where Linux tells them."""
    sizes: dict[str, int] = {}
    for folder in map(Path, glob("/sys/devices/system/cpu/cpu0/cache/index*")):
        try:
            level, kind, size = (
                (folder / n).read_text().strip() for n in ("level", "type", "size")
            )
            if level in _CACHE_FIELDS and kind != "Instruction":
                sizes[_CACHE_FIELDS[level]] = int(size.removesuffix("K")) << 10
        except (OSError, ValueError):
            continue
    return sizes
