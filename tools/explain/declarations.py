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

from ...frontend import syntax
from ...frontend.elaborate.functions import FunctionBuilder
from ...frontend.elaborate.values import Binding, Bounded, Contents, Poison, WithVariable
from ...frontend.reader import read


class Declaration(NamedTuple):
    line: int
    name: str
    values: tuple[SSAValue, ...]
    """Several for a bounded tuple."""


class Declarations(NamedTuple):
    function: ops.FuncOp
    names: list[Declaration]


def _values(binding: Binding) -> tuple[SSAValue, ...]:
    if isinstance(binding, WithVariable):
        return tuple(component.declared for component in binding.components)
    if isinstance(binding, Bounded):
        return binding.components
    return () if isinstance(binding, Poison) else (binding[0],)


def _recorded(node: syntax.Function, file: syntax.File) -> Declarations:
    found: dict[syntax.Name, Declaration] = {}

    class Recorder(FunctionBuilder):
        def declare(self, node: syntax.Name, value: Binding, *, again: bool = False) -> None:
            super().declare(node, value, again=again)
            found[node] = Declaration(node.at.line, node.text, _values(value))

    contents: dict[syntax.Name, Contents] = {}
    while True:  # the file has compiled, so the types of its futures are known to settle
        found.clear()
        builder = Recorder(node, file, {}, contents)
        if all(type == future.common_type for future, type in builder.assumed_types):
            return Declarations(builder.ir.function, [d for d in found.values() if d.values])


def in_source(data: bytes, name: str, macros: Mapping[str, str]) -> list[Declarations]:
    """For each function that a file without errors defines."""
    file = read(data, name, macros, Diagnostics())
    nodes = (piece for piece in file.pieces if isinstance(piece, syntax.Function))
    return [_recorded(node, file) for node in nodes if node.body is not None]


def in_ir(module: ModuleOp) -> list[Declarations]:
    def named(function: ops.FuncOp) -> list[Declaration]:
        program = (op for op in walk(function) if not isinstance(op, ops.ConstantOp))
        values = (
            v for op in program for v in (*op.results, *(a for b in blocks(op) for a in b.args))
        )
        return [
            Declaration(declared_at(v).line, name, (v,)) for v in values if (name := name_of(v))
        ]

    return [Declarations(function, named(function)) for function in functions(module)]
