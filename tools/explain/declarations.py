"""Every name that a function declares, with the values that it stands for.

The IR keeps one name for each value, which would lose aliases, constants and bounded tuples.
"""

from collections.abc import Mapping
from typing import NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.module import functions
from choreo_dialect.provenance import declared_at, name_of
from choreo_dialect.traversal import blocks, walk

from ...frontend.importer import import_with_symbols
from ..host_compiler import HostCompiler
from .lines import line_in


class Declaration(NamedTuple):
    line: int
    name: str
    values: tuple[SSAValue, ...]
    """Several for a bounded tuple."""


class Declarations(NamedTuple):
    function: ops.FuncOp
    names: list[Declaration]


def in_source(
    data: bytes, name: str, macros: Mapping[str, str], compiler: HostCompiler
) -> list[Declarations]:
    """For each function that a file without errors defines."""
    return [
        Declarations(
            table.function,
            [
                Declaration(line_in(table.function, s.at), s.name, s.values)
                for s in table.symbols
                if s.values
            ],
        )
        for table in import_with_symbols(data, name, macros, Diagnostics(), compiler).symbol_tables
        if table.node.body is not None
    ]


def in_ir(module: ModuleOp) -> list[Declarations]:
    def named(function: ops.FuncOp) -> list[Declaration]:
        program = (op for op in walk(function) if not isinstance(op, ops.ConstantOp))
        values = (
            v for op in program for v in (*op.results, *(a for b in blocks(op) for a in b.args))
        )
        return [
            Declaration(line_in(function, declared_at(v)), name, (v,))
            for v in values
            if (name := name_of(v))
        ]

    return [Declarations(function, named(function)) for function in functions(module)]
