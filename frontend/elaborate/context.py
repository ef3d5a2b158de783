"""The state that the parts of the elaborator share while they build one function."""

from __future__ import annotations

from collections.abc import Callable, Generator, Iterable, Mapping
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Literal, NamedTuple, Protocol

from xdsl.ir import Attribute, Block, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Location
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import flag
from choreo_dialect.provenance import location_attribute, set_name
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.types import ForeignType

from .. import syntax
from .errors import Errors
from .inference import Inference
from .names import Names
from .values import Event, Fragment, Future, Value, Variable, View


class BodyBuilder(Protocol):
    def __call__(self, node: syntax.Block, block: Block | None = None) -> None: ...


class Region(NamedTuple):
    """One level of `parallel`. After an error, the number of its `instances` is unknown."""

    node: syntax.Parallel
    op: ops.ParallelOp
    level: Level
    is_warpgroup: bool
    instances: Poly | None


class Pass(NamedTuple):
    """The body of an `apply`, with the names in its extents."""

    op: ops.ApplyOp
    shaped_by: frozenset[str]


class Context:
    # Expressions and statements nest, so every part needs these dispatchers to recurse.
    value: Callable[[syntax.Expr], Value]
    body: BodyBuilder
    expanded: Callable[[syntax.Use], Value]

    def __init__(
        self,
        function: ops.FuncOp,
        file: syntax.File,
        choreo_functions: Mapping[str, set[str]],
        inference: Inference,
        *,
        partial_copies: bool,
        typed_calls: bool,
    ) -> None:
        self.file = file
        self.choreo_functions = choreo_functions
        """For each Choreo function of the file, the names of the C++ scopes around it."""
        self.inference = inference
        self.partial_copies = partial_copies
        self.typed_calls = typed_calls
        self.ir = Builder(function)
        self.meaning = Symbolic()
        self.errors = Errors()
        self.names = Names(self.errors, file.host_functions, choreo_functions)
        self.reads: int = 0
        """How many elements, assignable variables and calls have been read so far."""
        self.around: list[Region | Literal["loop", "apply"]] = []
        """From the outside in, each enclosing region, loop and `apply`."""
        self.current_pass: Pass | None = None
        self.regions: list[Region] = []
        """All regions so far, closed ones too."""
        self.has_unread_statement = False
        self.located: dict[Location, syntax.Node] = {}
        """The node that each location in the IR came from."""
        self._foreign_types = 0

    def locate(self, node: syntax.Node) -> Builder:
        """The IR builder, set to give ops the location of `node`."""
        self.located.setdefault(node.at, node)
        self.ir.location = location_attribute(node.at)
        return self.ir

    @property
    def has_errors(self) -> bool:
        return self.has_unread_statement or any(report.is_error for report in self.errors.reports)

    def foreign_type(self) -> ForeignType:
        self._foreign_types += 1
        return ForeignType(self._foreign_types - 1)

    def mark_invalid(self, names: Iterable[str], *, exits: bool = False) -> None:
        """Tell the checks that a broken statement may have changed what it names."""
        touched: list[SSAValue] = []
        for name in dict.fromkeys(names):
            if found := self.names.find(name):
                found.may_be_read = True
            match found and found.value:
                case Variable(ssa) | View(ssa) | Fragment(ssa) | Event(ssa):
                    touched.append(ssa)
                case Future(handle, data):
                    touched += [handle, data] if isinstance(data, SSAValue) else [handle]
                case _:
                    pass
        self.ir.add(ops.InvalidOp, touched, exits=flag(exits))

    def unknown(self, type: Attribute) -> SSAValue:
        """A stand-in for a broken expression, about which the checks assume nothing."""
        variable = self.ir.alloc(type, (), "local")
        self.ir.add(ops.InvalidOp, [variable])
        return self.ir.load(variable)

    @contextmanager
    def scope(self, block: Block) -> Generator[None]:
        self.names.scopes.append({})
        try:
            with self.ir.inside(block):
                yield
        finally:
            self.names.scopes.pop()

    @property
    def open_regions(self) -> list[Region]:
        return [kind for kind in self.around if isinstance(kind, Region)]

    @property
    def levels(self) -> list[Level]:
        return [region.level for region in self.open_regions]

    @contextmanager
    def within(self, kind: Region | Literal["loop", "apply"], block: Block) -> Generator[None]:
        self.around.append(kind)
        try:
            with self.ir.inside(block):
                yield
        finally:
            self.around.pop()


@dataclass(eq=False, repr=False)
class Part:
    """Builds the IR of one family of constructs. Its fields are the parts that it uses."""

    context: Context

    def __post_init__(self) -> None:
        self.ir = self.context.ir
        self.meaning = self.context.meaning
        self.errors = self.context.errors
        self.names = self.context.names


def named(value: SSAValue, node: syntax.Name | None) -> SSAValue:
    """Give `value` the name from the source, unless it already has a name."""
    if node is not None and value.name_hint is None:
        set_name(value, node.text)
    return value
