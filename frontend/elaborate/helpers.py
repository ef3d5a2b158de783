"""Helpers: each use is expanded in place, from a copy of the helper's tree."""

from __future__ import annotations

from collections.abc import Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

from xdsl.ir import SSAValue

from choreo_dialect.diagnostics import Note, uses_of
from choreo_dialect.types import INT, element_type, scalar, spanned

from .. import syntax
from ..declared_names import changed_names
from ..helper_exits import returns_in
from ..substitution import Arguments, substituted
from .context import Part, named
from .declarations import Declarations
from .errors import Rejected
from .expressions import Expressions
from .scalars import Scalars
from .shapes import Shapes, is_whole, rank
from .spelling import count, descendants, spell, unparenthesized
from .values import Binding, Bounded, Scalar, Tuple, Value, View, WithVariable, type_name
from .views import Views

_MOST_EXPANSIONS = 2000


def reachable_helpers(function: syntax.Function, file: syntax.File) -> list[syntax.Function]:
    reached = [function]
    for user in reached if file.helpers else ():
        names = (node.helper for node in descendants(user) if isinstance(node, syntax.Use))
        reached += {file.helpers[name] for name in names}.difference(reached)
    return reached[1:]


@dataclass(eq=False, repr=False)
class _Expansion:
    """With several `return`s, they store the result in `variable`."""

    helper: syntax.Function
    variable: SSAValue | None = None
    result: Value | None = None
    is_broken: bool = False


@dataclass(eq=False, repr=False)
class _Given:
    """An argument, or a result."""

    value: Value | WithVariable
    node: syntax.Expr


@dataclass(eq=False, repr=False)
class Helpers(Part):
    scalars: Scalars
    shapes: Shapes
    views: Views
    expressions: Expressions
    declarations: Declarations
    active: list[_Expansion] = field(default_factory=list[_Expansion])

    def value(self, node: syntax.Use) -> Value:
        if (result := self.expand(node)) is None:
            self.errors.reject(node, "type-mismatch", f"`{node.helper}` returns nothing")
        return result

    def expand(self, node: syntax.Use) -> Value | None:
        stated = self._helper(node)
        given = [self._argument(argument) for argument in node.arguments]
        helper = self._copy(node, stated, self._template_arguments(node, stated, given))
        assert helper.body
        with self._inside(expansion := _Expansion(helper)):
            self._bind(helper, given)
            if len(returns := returns_in(helper.body)) > 1 and any(r.value for r in returns):
                expansion.variable = self._result_variable(helper)
            self.context.body(helper.body)
        self.context.locate(node)
        if expansion.variable and not expansion.is_broken:
            return Scalar(self.ir.load(expansion.variable))
        if expansion.is_broken or (expansion.result is None and self.context.has_unread_statement):
            raise Rejected
        return expansion.result

    def _helper(self, node: syntax.Use) -> syntax.Function:
        helper = self.context.file.helpers[node.helper]
        declared = Note(helper.name.at, "it is declared here")
        if any(each.helper.name.text == node.helper for each in self.active):
            message = f"`{node.helper}` uses itself; a helper is expanded in place, so use a loop"
            self.errors.reject(node, "co-call", message)
        if helper.is_broken:
            self.context.has_unread_statement = True
            raise Rejected
        if helper.body is None:
            self.errors.reject(node, "undefined-name", f"`{node.helper}` has no body", declared)
        if len(node.arguments) != len(helper.parameters):
            wanted = count(len(helper.parameters), "argument")
            message = f"`{node.helper}` takes {wanted}, but is given {len(node.arguments)}"
            self.errors.reject(node, "type-mismatch", message, declared)
        return helper

    def _argument(self, node: syntax.Expr) -> _Given:
        """The variable of a `with` is passed as such, so that the helper can loop over it."""
        name = unparenthesized(node)
        found = self.names.find(name.text) if isinstance(name, syntax.Name) else None
        value = self.context.value(node)
        return _Given(
            found.value if found and isinstance(found.value, WithVariable) else value, node
        )

    def _template_arguments(
        self, node: syntax.Use, helper: syntax.Function, given: list[_Given]
    ) -> Arguments:
        if len(node.template_arguments) > len(helper.template):
            wanted = count(len(helper.template), "template argument")
            self.errors.reject(node, "type-mismatch", f"`{node.helper}` takes {wanted}")
        arguments: dict[str, str | syntax.Integer] = {}
        for parameter, stated in zip(helper.template, node.template_arguments, strict=False):
            if parameter.type:
                value = self.scalars.constant(stated, f"`{parameter.name}`")
                arguments[parameter.name] = syntax.Integer(value, parameter.type)
            elif isinstance(stated, syntax.TypeName):
                arguments[parameter.name] = type_name(self.expressions.scalar_type(stated))
            else:
                self.errors.reject(stated, "type-mismatch", f"`{parameter.name}` must be a type")
        deduced = dict(reversed(list(self._deductions(helper, given))))
        for name, type, default in helper.template[len(arguments) :]:
            found = deduced.get(name)
            if isinstance(found, int):
                found = syntax.Integer(found, type)
            if not (found := found or default):
                if self.context.has_errors:
                    raise Rejected
                message = f"the arguments do not tell `{name}`; state it in `{node.helper}<..>(..)`"
                self.errors.reject(node, "type-mismatch", message)
            arguments[name] = found
        return arguments

    def _deductions(
        self, helper: syntax.Function, given: list[_Given]
    ) -> Iterator[tuple[str, str | int]]:
        """Buffers come first, so that `scale(x, 2)` takes its type from `x`."""
        pairs = [(p.type, each.value) for p, each in zip(helper.parameters, given, strict=True)]
        for type, value in pairs:
            if isinstance(value, View):
                yield type.name.text, type_name(element_type(value.ssa))
                for dim, size in zip(type.dims or (), spanned(value.ssa).dims, strict=False):
                    if isinstance(dim, syntax.Name) and isinstance(size, int):
                        yield dim.text, size
        for type, value in pairs:
            if isinstance(value, Scalar) and (info := scalar(value.ssa.type)):
                yield type.name.text, info.name
            elif isinstance(value, Bounded | WithVariable):
                yield type.name.text, type_name(INT)

    def _copy(
        self, node: syntax.Use, helper: syntax.Function, arguments: Arguments
    ) -> syntax.Function:
        """Facts that outlive an attempt are keyed by nodes, so each attempt gets the same copy."""
        copies = self.context.inference.expansions
        if (key := (node, *arguments.values())) not in copies:
            if len(copies) == _MOST_EXPANSIONS:
                message = f"a function expands helpers at most {_MOST_EXPANSIONS} times"
                outermost = self.active[0].helper if self.active else node
                self.errors.reject(outermost, "limit", message)
            uses = (Note(node.at, f"in `{node.helper}`, used here"), *uses_of(node.at))
            copies[key] = substituted(helper, arguments, uses)
        return copies[key]

    @contextmanager
    def _inside(self, expansion: _Expansion) -> Generator[None]:
        """A helper sees none of its user's names."""
        outer = self.names.scopes, self.shapes.derived_from
        self.names.scopes, self.shapes.derived_from = [{}], None
        self.active.append(expansion)
        try:
            yield
        finally:
            self.active.pop()
            self.names.scopes, self.shapes.derived_from = outer

    def _bind(self, helper: syntax.Function, given: list[_Given]) -> None:
        changed, extents = changed_names(helper), list[tuple[_Given, int, syntax.Expr]]()
        for parameter, each in zip(helper.parameters, given, strict=True):
            type, name = parameter.type, parameter.name
            value: Binding = self._converted(each, type)
            is_fixed = type.name.text in ("int", "bool")
            if name and isinstance(value, Scalar) and not is_fixed and name.text in changed:
                value = self.declarations.variable(name, value.ssa)
            if name:
                self.names.declare(name, value)
        for parameter, each in zip(helper.parameters, given, strict=True):
            for axis, dim in enumerate(parameter.type.dims or ()):
                if isinstance(dim, syntax.Name) and not self.names.find(dim.text):
                    extent = self.ir.cast(self._extent(each, axis), INT, exact=True)
                    self.names.declare(dim, Scalar(named(extent, dim)))
                else:
                    extents.append((each, axis, dim))
        for each, axis, dim in extents:
            self._check_extent(each, axis, dim)

    def _extent(self, given: _Given, axis: int) -> SSAValue:
        assert isinstance(given.value, View)
        self.context.locate(given.node)
        return self.views.extent(given.value.ssa, axis)

    def _check_extent(self, given: _Given, axis: int, dim: syntax.Expr) -> None:
        if not is_whole(dim):
            extent, wanted = self._extent(given, axis), self.scalars.index(dim)
            subject = f"dimension {axis} of {spell(given.node)} is "
            message = [subject, extent, ", but is declared as ", wanted]
            equal = self.context.locate(dim).compare("eq", extent, wanted)
            self.ir.check(equal, "shape-mismatch", message)

    def _converted(self, given: _Given, type: syntax.Type) -> Value | WithVariable:
        """`int` and `ituple` leave a bounded value bounded."""
        value, node, word = given.value, given.node, type.name.text
        is_bounded = isinstance(value, Bounded | WithVariable)
        plain = self.shapes.current(value) if isinstance(value, WithVariable) else value
        if word in ("mdspan", "ituple"):
            if not (isinstance(plain, Tuple | Bounded)):
                self.errors.expected("a shape" if word == "mdspan" else "a tuple", plain, node)
            self._require_rank(given, type, rank(plain))
            if is_bounded and word == "ituple":
                return value
            return self.shapes.make_tuple(self.shapes.components(plain, node), word == "mdspan")
        if type.dims is not None or type.rank:
            self._require_buffer(given, type, self.views.as_buffer(plain, node))
        elif word != "auto" and not (word == "int" and is_bounded and rank(plain) == 1):
            number = self.scalars.as_scalar(plain, node)
            self.context.locate(node)
            return Scalar(self.ir.cast(number, self.expressions.scalar_type(type.name)))
        return value

    def _require_buffer(self, given: _Given, type: syntax.Type, view: SSAValue) -> None:
        element, dims, storage = spanned(view)
        self._require_rank(given, type, len(dims))
        if type.name.text != "auto" and element != self.declarations.element_type(type.name):
            self._mismatch(given, type, f"holds {type_name(element)}, not {type.name.text}")
        if type.storage not in (None, storage):
            self._mismatch(given, type, f"is {storage}, not {type.storage}")

    def _require_rank(self, given: _Given, type: syntax.Type, actual: int) -> None:
        wanted = self.scalars.constant(type.rank, "a rank") if type.rank else len(type.dims or ())
        if wanted and wanted != actual:
            self._mismatch(given, type, f"has rank {actual}, not {wanted}", "rank-mismatch")

    def _mismatch(
        self, given: _Given, type: syntax.Type, fault: str, code: str = "type-mismatch"
    ) -> None:
        note = Note(type.at, "the type is declared here")
        self.errors.reject(given.node, code, f"{spell(given.node)} {fault}", note)

    def _result_variable(self, helper: syntax.Function) -> SSAValue:
        type = helper.result
        if type.dims or type.rank or type.name.text in ("auto", "mdspan", "ituple"):
            message = "a helper with several `return`s must state a scalar result type"
            self.errors.reject(type, "unsupported", f"{message}; for views, use `select`")
        zero = self.ir.constant(0, self.expressions.scalar_type(type.name))
        return self.declarations.variable(helper.name, zero).buffer

    def return_statement(self, node: syntax.Return) -> None:
        """It is the last statement of its path, so it needs no jump."""
        expansion = self.active[-1]
        type, was_broken = expansion.helper.result, expansion.is_broken
        expansion.is_broken = True
        is_void = type.name.text == "void"
        if is_void == bool(node.value) and (type.name.text != "auto" or expansion.variable):
            what = "nothing" if is_void else "a value"
            self.errors.reject(node, "type-mismatch", f"this helper returns {what}")
        if node.value:
            given = _Given(self.context.value(node.value), node.value)
            result = self._converted(given, type)
            assert not isinstance(result, WithVariable)
            for axis, dim in enumerate(type.dims or ()):
                self._check_extent(given, axis, dim)
            if expansion.variable:
                self.ir.store(expansion.variable, (), self.scalars.as_scalar(result, node.value))
            expansion.result = result
        expansion.is_broken = was_broken
