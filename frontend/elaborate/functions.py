"""Functions: signatures and results."""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import NamedTuple

from xdsl.dialects.builtin import TupleType
from xdsl.ir import Attribute, Block, SSAValue, TypeAttribute

from choreo_dialect import ops
from choreo_dialect.attributes import Integers
from choreo_dialect.diagnostics import Note
from choreo_dialect.provenance import location_attribute
from choreo_dialect.traversal import erase
from choreo_dialect.types import (
    BOOL,
    INT,
    INT_MAX,
    STREAM,
    Dim,
    Spanned,
    SpannedType,
    is_spanned,
    scalar,
    spanned,
)

from .. import syntax
from .context import Part, named
from .declarations import Declarations
from .errors import Rejected
from .expressions import Expressions
from .scalars import Scalars
from .shapes import Shapes, is_whole
from .spelling import descendants, names_in, unparenthesized
from .values import POISON, Future, Scalar, Stream, Tuple, View, type_name
from .views import Views


class _Later(NamedTuple):
    """An extent that uses a name which the signature has yet to bind."""

    extent: syntax.Expr


_Extent = SSAValue | syntax.Name | _Later | None
"""A value, a name that it binds or repeats, or None where any will do."""


class _Postponed(NamedTuple):
    parameter: syntax.Parameter
    argument: SSAValue
    axis: int
    extent: syntax.Expr


@dataclass(eq=False, repr=False)
class Functions(Part):
    scalars: Scalars
    shapes: Shapes
    views: Views
    expressions: Expressions
    declarations: Declarations
    node: syntax.Function
    result_extents: Sequence[SSAValue | None] = ()
    result_is_broken: bool = False
    first_return: syntax.Return | None = None
    postponed: list[_Postponed] = field(default_factory=list[_Postponed])

    def build(self) -> None:
        node, function = self.node, self.ir.function
        for parameter in node.parameters:
            try:
                self._parameter(parameter)
            except Rejected:
                if parameter.name:
                    self.names.declare(parameter.name, POISON)
        for parameter, argument, axis, extent in self.postponed:
            with suppress(Rejected):
                wanted = self.scalars.index(extent)
                self.context.locate(parameter)
                self._check_extent(argument, axis, wanted, _label(parameter))
        try:
            function.result_type = self._result_type(node.result)
        except Rejected:
            self.result_is_broken = True
        if node.body is None:
            for op in reversed(list(function.block.ops)):
                erase(op)
            return
        self.context.body(node.body)
        if function.result_type is not None and _can_finish(function.block):
            message = f"`{node.name.text}` reaches its end without returning a value"
            if (
                self.first_return is None
                and not self.errors.reports
                and not _has_invalid(node.body)
            ):
                self.errors.error(node.name, "type-mismatch", message)
            elif not self.errors.reports and not _has_invalid(node.body):
                self.context.locate(syntax.Node(node.body.end))
                self.ir.check(self.ir.constant(0, BOOL), "invalid-value", [message])

    def _signature_dims(self, type: syntax.Type) -> list[_Extent]:
        dims: list[_Extent] = []
        for dim in type.dims or ():
            if is_whole(dim):
                dims.append(None)
            elif self._looks_ahead(dim):
                dims.append(_Later(dim))
            elif (
                isinstance(dim, syntax.Name)
                and type is not self.node.result
                and self._is_dim_name(dim)
            ):
                dims.append(dim)
            else:
                dims += self.shapes.spliced([dim])
        rank = self.scalars.constant(type.rank, "a rank") if type.rank else len(dims)
        self.shapes.require_rank(type, rank)
        for extent in map(self._static, dims):
            if isinstance(extent, int) and not 0 < extent <= INT_MAX:
                message = f"an extent is from 1 to {INT_MAX}, not {extent}; `?` stands for any"
                self.errors.error(type, "invalid-shape", message)
                return [dim if isinstance(dim, syntax.Name) else None for dim in dims]
        return dims or [None] * rank

    def _looks_ahead(self, dim: syntax.Expr) -> bool:
        parameters = self.node.parameters
        if isinstance(dim, syntax.Name):  # It binds itself, unless it is a scalar parameter.
            binders = [p.name for p in parameters if p.type.dims is None and p.type.rank is None]
        else:
            binders = [p.name for p in parameters]
            binders += (d for p in parameters for d in p.type.dims or () if type(d) is syntax.Name)
        later = {name.text for name in binders if name and not self.names.find(name.text)}
        return not later.isdisjoint(names_in(dim))

    def _is_dim_name(self, name: syntax.Name) -> bool:
        buffers = (spanned(a) for a in self.ir.function.block.args if is_spanned(a.type))
        return not self.names.find(name.text) or any(name.text in buffer.dims for buffer in buffers)

    def _require_passable(self, type: syntax.Type) -> bool:
        """Whether a parameter or result of this type is a buffer, not a scalar."""
        if type.name.text in ("mdspan", "ituple"):
            self.errors.reject(
                type, "type-mismatch", "a shape or tuple cannot be a parameter or a result"
            )
        if type.storage not in (None, "global"):
            self.errors.reject(
                type, "type-mismatch", f"a parameter or result cannot be `{type.storage}`"
            )
        return type.dims is not None or type.rank is not None

    def _parameter(self, node: syntax.Parameter) -> None:
        block, at = self.ir.function.block, location_attribute(node.at)
        self.context.locate(node)
        is_buffer = self._require_passable(node.type)
        if node.type.name.text == "stream" and not is_buffer:
            argument = block.insert_arg(STREAM, len(block.args), at)
            named(argument, node.name)
            if node.name:
                self.names.declare(node.name, Stream(argument))
            return
        if not is_buffer:
            argument = block.insert_arg(
                self.expressions.scalar_type(node.type.name), len(block.args), at
            )
            if node.name:
                named(argument, node.name)
                fixed = node.type.name.text in ("int", "bool")
                self.names.declare(
                    node.name,
                    Scalar(argument) if fixed else self.declarations.variable(node.name, argument),
                )
            return
        dims = self._signature_dims(node.type)
        try:
            element = self.declarations.element_type(node.type.name)
        except Rejected:
            for dim in dims:
                if isinstance(dim, syntax.Name) and not self.names.find(dim.text):
                    self.names.declare(dim, POISON)
            raise
        type = SpannedType(Spanned(element, tuple(map(self._static, dims)), "global"))
        argument = named(block.insert_arg(type, len(block.args), at), node.name)
        if node.name:
            self.names.declare(node.name, View(argument))
        if node.type.storage:
            self._mark_global(len(block.args) - 1)
        for axis, dim in enumerate(dims):
            if isinstance(dim, syntax.Name) and self.names.find(dim.text):
                self.names.lookup(dim)  # for the symbol table
            elif isinstance(dim, syntax.Name):
                extent = self.ir.cast(self.views.extent(argument, axis), INT, exact=True)
                self.names.declare(dim, Scalar(named(extent, dim)))
            elif isinstance(dim, SSAValue) and self._static(dim) is None:
                self._check_extent(argument, axis, dim, _label(node))
            elif isinstance(dim, _Later):
                self.postponed.append(_Postponed(node, argument, axis, dim.extent))

    def _mark_global(self, position: int) -> None:
        function = self.ir.function
        earlier = function.on_device.data if function.on_device else ()
        function.on_device = Integers((*earlier, position))

    def _static(self, dim: _Extent) -> Dim:
        if isinstance(dim, SSAValue):
            return self.meaning.poly(dim).constant
        return dim.text if isinstance(dim, syntax.Name) else None

    def _check_extent(self, view: SSAValue, axis: int, wanted: SSAValue, what: str) -> None:
        extent = self.views.extent(view, axis)
        message = [f"dimension {axis} of {what} is ", extent, ", but is declared as ", wanted]
        self.ir.check(self.ir.compare("eq", extent, wanted), "shape-mismatch", message)

    def _result_type(self, type: syntax.Type) -> Attribute | None:
        if self._require_passable(type):
            element = self.declarations.element_type(type.name)
            dims = self._signature_dims(type)
            self.result_extents = [dim if isinstance(dim, SSAValue) else None for dim in dims]
            return SpannedType(Spanned(element, tuple(map(self._static, dims)), "global"))
        if type.name.text == "auto":
            return None if self.node.body else self.context.foreign_type()
        return None if type.name.text == "void" else self.expressions.scalar_type(type.name)

    def return_statement(self, node: syntax.Return) -> None:
        function = self.ir.function
        is_first, self.first_return = not self.first_return, self.first_return or node
        if self.context.levels:
            self.errors.reject(
                node,
                "misplaced",
                "`return` cannot leave a `parallel` region; `yield` ends one instance",
            )
        is_deduced = self.node.result.name.text == "auto"
        try:
            results = self._results(node.value) if node.value else []
        except Rejected:
            self.result_is_broken |= is_deduced
            raise
        if is_first and is_deduced and results:
            types = [_deduced(result.type) for result in results]
            function.result_type = TupleType(tuple(types)) if len(types) > 1 else types[0]
        if self.result_is_broken:
            raise Rejected
        wanted = function.returned_types
        if len(results) != len(wanted):
            given, declared = _results_name([r.type for r in results]), _results_name(wanted)
            hint = "; declare it `auto`" if len(results) > 1 and not is_deduced else ""
            message = f"this returns {given}, but the result is {declared}{hint}"
            self.errors.reject(node, "type-mismatch", message, self._result_note())
        self.context.locate(node)
        converted = [self._converted(node, *pair) for pair in zip(results, wanted, strict=True)]
        self.ir.add(ops.ReturnOp, converted)

    def _results(self, node: syntax.Expr) -> list[SSAValue]:
        listed = unparenthesized(node)
        if not isinstance(listed, syntax.Braces) or listed.base or len(listed.items) < 2:
            return [self._returned(node)]
        results = list(map(self._returned, listed.items))
        for result, item in zip(results, listed.items, strict=True):
            if not (is_spanned(result.type) or scalar(result.type)):
                message = "only C++ knows the type of this result; state it with `__to<..>`"
                self.errors.reject(item, "type-mismatch", message)
        return results

    def _returned(self, node: syntax.Expr) -> SSAValue:
        value = self.context.value(node)
        if isinstance(value, Tuple) and value.is_shape:
            self.errors.expected("a scalar or a buffer", value, node)
        if isinstance(value, View | Future):
            return self.views.as_buffer(value, node)
        return self.scalars.as_scalar(value, node)

    def _result_note(self) -> Note:
        deduced = self.node.result.name.text == "auto" and self.first_return
        return Note((deduced or self.node.result).at, "the result's type is set here")

    def _converted(self, node: syntax.Return, result: SSAValue, wanted: Attribute) -> SSAValue:
        buffers = [type.data for type in (result.type, wanted) if is_spanned(type)]
        if not buffers:
            return self.ir.cast(result, wanted)
        alike = len(buffers) == 2 and buffers[0].element == buffers[1].element
        if not alike or buffers[0].rank != buffers[1].rank:
            given, declared = _results_name([result.type]), _results_name([wanted])
            message = f"this returns {given}, but the result is {declared}"
            code = "rank-mismatch" if alike else "type-mismatch"
            self.errors.reject(node, code, message, self._result_note())
        for axis, extent in enumerate(self.result_extents):
            if extent is not None:
                self._check_extent(result, axis, extent, "the result")
        return result


def _label(parameter: syntax.Parameter) -> str:
    return f"`{parameter.name.text}`" if parameter.name else "the argument"


def _deduced(type: Attribute) -> TypeAttribute:
    assert isinstance(type, TypeAttribute)
    if is_spanned(type):
        return SpannedType(Spanned(type.data.element, (None,) * type.data.rank, "global"))
    return type


def _results_name(types: Sequence[Attribute]) -> str:
    if len(types) != 1:
        return f"{len(types)} values" if types else "nothing"
    if is_spanned(type := types[0]):
        return f"a buffer of {type_name(type.data.element)} with rank {type.data.rank}"
    return f"a scalar ({type_name(type)})"


def _has_invalid(body: syntax.Block) -> bool:
    return any(isinstance(node, syntax.Invalid) for node in descendants(body, syntax.Statement))


def _can_finish(block: Block) -> bool:
    """Whether control may run off the end of `block`, as far as its last op shows."""
    last = block.last_op
    if isinstance(last, ops.IfOp | ops.ScopeOp | ops.WithOp):
        return any(_can_finish(region.block) for region in last.regions)
    return not isinstance(last, ops.ReturnOp)
