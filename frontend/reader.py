"""From the bytes of a `.co` file to its syntax tree."""

from collections.abc import Mapping
from copy import deepcopy
from typing import NamedTuple

from choreo_dialect.diagnostics import Diagnostics, Location

from . import syntax
from .declared_names import declared_names
from .elaborate.spelling import names_in
from .outside_macros import HostCompiler, with_command_line
from .preprocessor import Environment
from .source import LimitError, ReadError, Source
from .splitter import ForeignUse, Splitter


class Reading(NamedTuple):
    file: syntax.File
    diagnostics: Diagnostics
    needs_compiler: bool = False
    """Whether a macro of the compiler's or of a header's could change a function."""
    foreign_uses: tuple[ForeignUse, ...] = ()


def read(
    data: bytes, file_name: str, defines: Mapping[str, str], diagnostics: Diagnostics
) -> syntax.File:
    """Read a file on its own, reporting its `syntax`, `unsupported` and `limit` errors.

    `defines` maps `NAME` or `NAME(a,b)` to replacement text. A statement with an error becomes
    `syntax.Invalid`, a function whose signature has one is left out, and a file that is past a
    limit or is not UTF-8 comes back empty.
    """
    return _read(data, file_name, Environment(defines), diagnostics).file


def read_without_asking(
    data: bytes,
    file_name: str,
    defines: Mapping[str, str],
    compiler: HostCompiler,
    blank: Diagnostics,
) -> Reading:
    """Read without asking the compiler: names that no file or flag defines are undefined.

    The result may be discarded, so errors go to a copy of `blank`.
    """
    if compiler.may_define_macros:
        defines = with_command_line(defines, compiler)
    environment = Environment(defines, compiler.forces_headers, folders=compiler.own_folders)
    return _read(data, file_name, environment, deepcopy(blank), is_for_gpu=compiler.is_for_gpu)


def read_with_compiler(
    data: bytes,
    file_name: str,
    defines: Mapping[str, str],
    compiler: HostCompiler,
    blank: Diagnostics,
) -> Reading:
    """Read with the macros of the compiler and headers, except names that a function declares.

    Only parsing finds the declared names, but it may itself need macros, so up to three rounds run.
    """
    withheld: dict[Location, frozenset[str]] = {}
    defines = with_command_line(defines, compiler)
    environment = Environment(
        defines, compiler.forces_headers, compiler, withheld, compiler.own_folders
    )
    reading = _read(data, file_name, environment, deepcopy(blank))
    for is_last in (False, True):
        choices = ((use, _to_withhold(use, is_last=is_last)) for use in reading.foreign_uses)
        if fewer := {use.at: names for use, names in choices if use.macros.keys() - names}:
            withheld |= fewer
            reading = _read(data, file_name, environment, deepcopy(blank))
    for use in reading.foreign_uses:
        _warn_of_extents(use, reading.diagnostics)
    return reading


def _to_withhold(use: ForeignUse, *, is_last: bool) -> frozenset[str]:
    names = declared_names(use.function) if use.function else set[str]()
    if use.function and use.is_whole:  # The others are members, callees and words of the grammar.
        names |= use.macros.keys() - names_in(use.function)
    elif not is_last:
        names |= {name for name, macro in use.macros.items() if macro.is_like_a_name}
    return frozenset(names)


def _warn_of_extents(use: ForeignUse, diagnostics: Diagnostics) -> None:
    for extent in use.extents:
        if (macro := use.macros.get(extent.text)) and macro.parameters is None:
            message = (
                f"`{extent.text}` takes the argument's extent here, though C++ has a macro of that "
                f"name; for the macro's value, write `({extent.text})`"
            )
            diagnostics.ranges[extent.at] = extent.range
            diagnostics.warning(extent.at, "macro-extent", message)


def _read(
    data: bytes,
    file_name: str,
    environment: Environment,
    diagnostics: Diagnostics,
    *,
    is_for_gpu: bool = False,
) -> Reading:
    diagnostics.sources[file_name] = ""
    try:
        source = Source(data, file_name)
        diagnostics.sources[file_name] = source.text
        splitter = Splitter(source, environment, diagnostics)
        file = splitter.split()
        needs_compiler = splitter.needs_compiler or (is_for_gpu and splitter.calls_beside_headers)
        return Reading(file, diagnostics, needs_compiler, tuple(splitter.foreign_uses))
    except ReadError as error:
        error.report(diagnostics)
    except LimitError as error:
        diagnostics.error(error.at, "limit", error.message)
    except RecursionError:
        # Each kind of nesting is within its own limit, but together they exhaust the stack.
        message = "statements, conditions and macros are together nested too deep"
        diagnostics.error(Location(file_name, 1, 1), "limit", message)
    return Reading(syntax.File([], {}, frozenset(), {}), diagnostics)
