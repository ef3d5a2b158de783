"""Calling Choreo functions from Python: `load("kernels.co").softmax(x)`."""

from __future__ import annotations

# Its fork handlers must precede ours, which may wait while a compilation imports it.
import logging as logging
import os
import warnings
from importlib.util import find_spec
from typing import TYPE_CHECKING, Unpack

from choreo_dialect.diagnostics import CompileError

from ..tools.cache import cached_build
from ..tools.errors import ToolError
from ..tools.forks import without_forks
from ..tools.toolchain import build_for
from .errors import ArgumentError, CheckError, CompileWarning, KernelError
from .native import Library, has_address_sanitizer
from .settings import Path, Settings, options_from
from .signatures import Manifest

if TYPE_CHECKING:
    from .kernels import Kernels

__all__ = [
    "ArgumentError",
    "CheckError",
    "CompileError",
    "CompileWarning",
    "KernelError",
    "compile",
    "load",
]


def load(path: Path, **options: Unpack[Settings]) -> Kernels:
    """Builds a `.co` file, or finds it in the cache. The result's attributes are its functions."""
    with open(path, "rb") as file:
        return _build(file.read(), os.fspath(path), options)


def compile(source: str | bytes, *, name: str = "<source>", **options: Unpack[Settings]) -> Kernels:
    """As `load`, for text. Diagnostics call it `name`, and its headers are sought beside that."""
    if not isinstance(source, str | bytes):  # pyright: ignore[reportUnnecessaryIsInstance]
        raise TypeError(f"compile() takes source text, not {type(source).__name__}; see load()")
    data = source.encode(errors="surrogateescape") if isinstance(source, str) else source
    return _build(data, name, options)


def _build(data: bytes, name: str, settings: Settings) -> Kernels:
    options = options_from(settings)._replace(product="library")
    if not find_spec("numpy"):
        raise ImportError("choreo.jit needs NumPy: pip install numpy", name="numpy")
    if options.sanitize and not has_address_sanitizer():  # which would end the process
        raise ValueError(
            "sanitize=True needs Python to be started with "
            'LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"'
        )

    def translate() -> tuple[bytes, str]:
        from .translation import translate  # a cached build never needs xDSL

        return translate(data, name, options)

    try:
        with without_forks():
            from .kernels import Kernels

            key = ["jit", data, name, repr(options)]
            path, text = cached_build(key, build_for(name, options), translate)
            manifest = Manifest.decode(text)
            kernels = Kernels((data, name, options), Library(path, name), manifest.signatures)
    except ToolError as error:
        raise CompileError(f"{error}\n{error.output}".strip()) from None
    except CompileError as error:
        raise error.with_traceback(None) from None  # the compiler's own frames help nobody
    if manifest.warnings:
        warnings.warn(CompileWarning(manifest.warnings.rstrip()), stacklevel=3)
    return kernels
