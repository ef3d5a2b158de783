"""Calling Choreo functions from Python: `load("kernels.co").softmax(x)`."""

from __future__ import annotations

# Its fork handlers must precede ours, which may wait while a compilation imports it.
import logging as logging
import os
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any, Unpack

from choreo_dialect.diagnostics import CompileError

from ..tools.plugins.importing import forget_changed
from .builds import Source, as_compile_errors
from .errors import ArgumentError, CheckError, CompileWarning, KernelError, TuningError
from .failures import synchronize
from .native import has_address_sanitizer
from .settings import Path, Settings, options_from

if TYPE_CHECKING:
    from collections.abc import Callable, Hashable, Iterable

    from .function import Function
    from .kernels import Kernels
    from .tuning.space import Candidate, Space
    from .tuning.tuned import Tuned

__all__ = [
    "ArgumentError",
    "CheckError",
    "CompileError",
    "CompileWarning",
    "KernelError",
    "TuningError",
    "autotune",
    "compile",
    "custom_op",
    "load",
    "synchronize",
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


def autotune(
    path: Path,
    function: str,
    space: Space,
    *,
    where: Callable[[Candidate], object] | None = None,
    reference: Callable[..., object] | str | None = None,
    rtol: float | None = None,
    atol: float | None = None,
    scratch: Iterable[str] = (),
    key: Callable[..., Hashable] | None = None,
    budget: int | None = None,
    timeout: float = 10,
    jobs: int | None = None,
    progress: bool = True,
    **options: Unpack[Settings],
) -> Tuned:
    """A function of a `.co` file that runs as the fastest right candidate for its arguments.

    `space` has lists of values for macros, template parameters and the options of `--pipeline`, as
    in `{"TILE": [32, 64], "stages": [2, 3]}`. The first call with new shapes searches it.
    """
    from .tuning.judge import Rules
    from .tuning.outputs import Tolerance
    from .tuning.space import Subject, candidates_in
    from .tuning.tuned import Tuned

    with open(path, "rb") as file:
        subject = Subject(file.read(), os.fspath(path), function, options)
    names = (scratch,) if isinstance(scratch, str) else tuple(scratch)
    rules = Rules(reference, Tolerance(rtol, atol), names, timeout)
    return Tuned(subject, candidates_in(space, where), rules, key, budget, jobs, progress)


def custom_op(name: str, kernel: Function, *, backward: Function | None = None) -> Any:
    """Registers a function with `torch.library` as `namespace::name`, and returns the op.

    The parameters of `backward` are matched by name: `grad`, `result`, those of `kernel`, and
    `grad_x` to fill in for a buffer `x`. Its result is the gradient of the first buffer left.
    """
    from .torch_ops import define

    return define(name, kernel, backward)


def _build(data: bytes, name: str, settings: Settings) -> Kernels:
    options = options_from(settings)._replace(product="library")
    if not find_spec("numpy"):
        raise ImportError("choreo.jit needs NumPy: pip install numpy", name="numpy")
    if options.sanitize and not has_address_sanitizer():  # which would end the process
        raise ValueError(
            "sanitize=True needs Python to be started with "
            'LD_PRELOAD="$(g++ -print-file-name=libasan.so) $(g++ -print-file-name=libstdc++.so)"'
        )

    with as_compile_errors():
        forget_changed()
        source = Source(data, name, options, settings.get("arch"))
    definitions = source.load()
    with as_compile_errors():
        from .kernels import Kernels

        return Kernels(source, definitions)
