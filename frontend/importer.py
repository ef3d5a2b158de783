"""The frontend's entry point: a `.co` file becomes a module."""

from collections.abc import Mapping
from functools import partial
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.attributes import Text, Texts
from choreo_dialect.diagnostics import Diagnostics, Location, Note
from choreo_dialect.module import MACROS, new_module
from choreo_dialect.provenance import location_attribute

from . import syntax
from .elaborate.elaborator import build_function
from .elaborate.symbols import SymbolTable
from .outside_macros import HostCompiler
from .reader import read, read_with_compiler, read_without_asking

_CURED_BY_MACROS = ("syntax", "unsupported", "undefined-name")


class ImportedFile(NamedTuple):
    module: ModuleOp
    symbol_tables: list[SymbolTable]
    """One for each function and prototype whose signature could be read."""
    file: syntax.File


def import_choreo(
    data: bytes,
    file_name: str,
    defines: Mapping[str, str],
    diagnostics: Diagnostics,
    compiler: HostCompiler | None = None,
    *,
    partial_copies: bool = False,
    typed_calls: bool = False,
) -> ModuleOp:
    """After errors the module has `choreo.invalid` ops, and is only fit for further checks.

    With `typed_calls`, the result of a `call` has the type that the file declares, if it is plain.
    """
    return import_with_symbols(
        data,
        file_name,
        defines,
        diagnostics,
        compiler,
        partial_copies=partial_copies,
        typed_calls=typed_calls,
    ).module


def import_with_symbols(
    data: bytes,
    file_name: str,
    defines: Mapping[str, str],
    diagnostics: Diagnostics,
    compiler: HostCompiler | None = None,
    *,
    partial_copies: bool = False,
    typed_calls: bool = False,
) -> ImportedFile:
    """As `import_choreo`, for tools that show what the source's names mean."""
    elaborate = partial(
        _elaborate, file_name=file_name, partial_copies=partial_copies, typed_calls=typed_calls
    )
    if compiler is None:
        return elaborate(read(data, file_name, defines, diagnostics), diagnostics)
    file, found, needs_compiler, _ = read_without_asking(
        data, file_name, defines, compiler, diagnostics
    )
    imported = None if needs_compiler else elaborate(file, found)
    if imported is None or any(each.code in _CURED_BY_MACROS for each in found.reported):
        file, found, *_ = read_with_compiler(data, file_name, defines, compiler, diagnostics)
        imported = elaborate(file, found)
    diagnostics.sources |= found.sources
    diagnostics.ranges |= found.ranges
    diagnostics.extend(found.reported)
    return imported


def _elaborate(
    file: syntax.File,
    diagnostics: Diagnostics,
    *,
    file_name: str,
    partial_copies: bool,
    typed_calls: bool,
) -> ImportedFile:
    names: dict[str, set[str]] = {}
    for piece in file.pieces:
        if isinstance(piece, syntax.Function):
            names.setdefault(piece.name.text, set()).update(piece.scopes)
    body: list[Operation] = []
    tables: list[SymbolTable] = []
    defined: dict[object, syntax.Name] = {}
    for piece in file.pieces:
        if isinstance(piece, syntax.Function):
            tables.append(
                build_function(
                    piece,
                    file,
                    names,
                    diagnostics,
                    partial_copies=partial_copies,
                    typed_calls=typed_calls,
                )
            )
            body.append(function := tables[-1].function)
            # Inside a C++ scope, only the C++ compiler can detect a redefinition.
            is_whole = piece.body and len(piece.parameters) == len(function.block.args)
            if is_whole and not piece.scopes:
                first = defined.setdefault(function.overload, piece.name)
                _require_new(piece.name, first, diagnostics)
        else:
            at = location_attribute(piece.at)
            body.append(ops.HostOp.create(properties={"text": Text(piece.text)}, location=at))
    module = new_module(body)
    module.location = location_attribute(Location(file_name, 1, 1))
    if file.macros:
        macros = sorted(name.encode(errors="replace") for name in file.macros)
        module.attributes[MACROS] = Texts(tuple(macros))
    return ImportedFile(module, tables, file)


def _require_new(name: syntax.Name, first: syntax.Name, diagnostics: Diagnostics) -> None:
    if first is not name:
        message = f"`{name.text}` is already defined with these parameter types"
        diagnostics.error(name.at, "redefinition", message, [Note(first.at, "it was defined here")])
