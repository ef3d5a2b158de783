"""The keywords of `load` and `compile`, as the compiler's options."""

import os
from collections.abc import Iterable, Mapping
from typing import Literal, TypedDict, cast

from ..targets.cuda import ARCHITECTURES
from ..tools.errors import ToolError
from ..tools.options import Options

Path = str | os.PathLike[str]


class Settings(TypedDict, total=False):
    defines: Mapping[str, object] | Iterable[str]
    include_dirs: Iterable[Path] | Path
    warnings: Iterable[str]
    optimize: bool
    runtime_check: Literal["all", "entry", "none"]
    local_bytes: int
    shared_bytes: int
    fast_math: bool
    partial_copies: bool
    sanitize: bool
    pipeline: bool
    stages: int
    persistent: int
    band: int
    multicast: bool
    remarks: bool
    arch: str
    target: str
    machine: Path
    plugins: Iterable[Path] | Path
    add_passes: Iterable[str]


_RANGES = {
    "arch": (ARCHITECTURES, f"one of {', '.join(ARCHITECTURES)}"),
    "runtime_check": (("all", "entry", "none"), "'all', 'entry' or 'none'"),
    "stages": ((0, *range(2, 9)), "0, or from 2 to 8"),
    "persistent": (range(9), "a bool, or a number of blocks up to 8"),
    "band": (range(10_000), "from 0 to 9999"),
    "local_bytes": (range(1 << 62), "a number of bytes"),
    "shared_bytes": (range(1 << 62), "a number of bytes"),
}


def options_from(settings: Settings) -> Options:
    given: dict[str, object] = dict(settings)
    machine = given.pop("machine", None)
    for name, value in given.items():
        if name not in Settings.__annotations__:
            known = ", ".join(Settings.__annotations__)
            raise TypeError(f"unknown option {name!r}; the options are {known}")
        kind = type(cast(object, Options._field_defaults[name]))
        if kind is not tuple and not isinstance(value, int if kind is bool else kind):
            raise TypeError(f"{name} must be of type {kind.__name__}, not {value!r}")
        if name in _RANGES and value not in _RANGES[name][0]:
            raise ValueError(f"{name} must be {_RANGES[name][1]}, not {value!r}")
    given["defines"] = _defines(settings.get("defines") or ())
    given["include_dirs"] = _words(settings.get("include_dirs") or ())
    given["plugins"] = tuple(map(os.path.abspath, _words(settings.get("plugins") or ())))
    given["add_passes"] = _words(settings.get("add_passes") or ())
    given["warnings"] = tuple(w.removeprefix("-W") for w in _words(settings.get("warnings") or ()))
    options = Options()._replace(**given)
    if machine is None:
        return options
    try:
        return options.on_machine(os.fsdecode(cast(Path, machine)), settings.get("target"))
    except ToolError as error:
        raise ValueError(error.output or str(error)) from None


def _words(given: Iterable[Path] | Path) -> tuple[str, ...]:
    several = isinstance(given, Iterable) and not isinstance(given, str)
    return tuple(os.fsdecode(word) for word in cast(Iterable[Path], given if several else [given]))


def _defines(given: Mapping[str, object] | Iterable[str]) -> tuple[str, ...]:
    """None defines a name as a bare `-D` does. A bool is a number, so that `#if` understands it."""
    if not isinstance(given, Mapping):
        return _words(given)
    return tuple(
        name if value is None else f"{name}={int(value) if isinstance(value, bool) else value}"
        for name, value in cast(Mapping[str, object], given).items()
    )
