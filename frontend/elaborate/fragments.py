"""Fragments, accumulators and loaded values: how they are declared, filled, updated and stored."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from math import prod

from xdsl.ir import Attribute, SSAValue

from choreo_dialect import ops
from choreo_dialect.diagnostics import Note
from choreo_dialect.layout import shape_text
from choreo_dialect.ops.products import METADATA_TYPES, computed_in, is_fragment
from choreo_dialect.types import F32, F64, INT, INT_MAX, is_integer, spanned

from .. import syntax
from .accumulators import Accumulator, Claim, Weight
from .context import Part, named
from .errors import Rejected
from .groups import Groups
from .scalars import ARITHMETIC, Scalars
from .shapes import Shapes, static_dims
from .spelling import spell, unparenthesized
from .transfers import Transfers
from .values import POISON, Fragment, Poison, Value, named_type, type_name
from .views import Views

_ACCUMULATOR_TYPES = ("f16", "f32", "f64", "s32")
_MOST_ARRAY_DIMENSIONS = 6
_MOST_ELEMENTS = 1 << 24


@dataclass(eq=False, repr=False)
class Fragments(Part):
    scalars: Scalars
    shapes: Shapes
    views: Views
    transfers: Transfers
    groups: Groups

    # Declarations

    def fill(self, node: syntax.Mma) -> None:
        target, *_, value = (node.result, *node.operands) if node.result else node.operands
        if target is node.result and isinstance(target, syntax.Name) and self._is_new(target):
            with self.names.poisoning(target):
                self._declare_accumulator(node, target, node.type, [], value)
            return
        self.groups.running(node)
        fragment = self.accumulator(target, arrays_too=True)
        if node.type:
            self._require_stated_type(node.type, fragment, target)
        self._fill(node, fragment.ssa, self.scalars.scalar(value))

    def _is_new(self, name: syntax.Name) -> bool:
        """Whether `name = mma.fill` declares, or fills again."""
        found = self.names.find(name.text)
        if found is None or not isinstance(found.value, Fragment):
            return not (found and isinstance(found.value, Poison))
        facts = found.value.facts
        if not facts.accumulates:  # a loaded value, which a later product may still add to
            self.context.inference.assume(lambda: not facts.accumulates)
        return not facts.accumulates

    def declaration(self, node: syntax.DeclareFragments) -> None:
        failed = False
        for declarator in node.declarators:
            name, type = declarator.name, node.type and node.type.name
            try:
                counts = [self._array_length(length) for length in declarator.array]
                if node.type and (node.type.dims is not None or node.type.rank):
                    self._declare_with_extents(node, node.type, declarator, counts)
                else:
                    self._declare_accumulator(node, name, type, counts, declarator.value)
            except Rejected:
                self.names.declare(name, POISON)
                failed = True
        if failed:
            raise Rejected

    def _declare_with_extents(
        self,
        node: syntax.Statement,
        type: syntax.Type,
        declarator: syntax.Declarator,
        counts: Sequence[int],
    ) -> None:
        element = self.transfers.declarations.element_type(type.name)
        if type.name.text == "bool":
            self.errors.reject(type, "type-mismatch", "a fragment holds numbers, not `bool`")
        if type.dims is None or type.storage:
            message = "a fragment has extents and no storage, as in `frag f32 [64] v`"
            self.errors.reject(type, "type-mismatch", message)
        sizes = self.shapes.spliced(type.dims)
        if len(sizes) > 2:
            message = f"a fragment has rank 1 or 2, not {len(sizes)}"
            self.errors.reject(type, "rank-mismatch", message)
        facts = self._new_facts(node, declarator.name)
        facts.accumulates = True
        facts.element.declare(element, type)
        facts.shape.declare(self.constant_extents(type, sizes), type)
        value = declarator.value and self.scalars.scalar(declarator.value)
        buffer = self._declare(declarator.name, facts, counts)
        if value:
            self._fill(node, buffer, value)

    def constant_extents(self, node: syntax.Node, sizes: Sequence[SSAValue]) -> tuple[int, ...]:
        polys = self.meaning.polys(sizes)
        extents = tuple(poly.constant or 0 for poly in polys)
        if any(poly.constant is None for poly in polys):
            message = f"fragments have constant extents, not {shape_text(polys)}"
            self.errors.reject(node, "mma-shape", message)
        if min(extents) < 1:
            message = f"an extent is at least 1, but this is {shape_text(extents)}"
            self.errors.reject(node, "invalid-shape", message)
        if prod(extents) > _MOST_ELEMENTS:
            self.errors.reject(node, "limit", f"a fragment has at most {_MOST_ELEMENTS} elements")
        return extents

    def _array_length(self, node: syntax.Expr) -> int:
        length = self.scalars.constant(node, "the length of an array of accumulators")
        if not 0 < length <= INT_MAX:
            message = f"the length of an array is from 1 to {INT_MAX}, not {length}"
            self.errors.reject(node, "invalid-shape", message)
        return length

    def _declare_accumulator(
        self,
        node: syntax.Statement,
        name: syntax.Name,
        type: syntax.TypeName | None,
        counts: Sequence[int],
        initial: syntax.Expr | None,
    ) -> None:
        facts = self._new_facts(node, name)
        facts.accumulates = True
        if type:
            facts.element.declare(self._accumulator_type(type), type)
        value = self.scalars.scalar(initial) if initial else self.ir.constant(0, INT)
        self._fill(node, self._declare(name, facts, counts), value)

    def _new_facts(self, node: syntax.Statement, name: syntax.Name) -> Accumulator:
        facts = self.context.inference.accumulators.setdefault(name, Accumulator())
        if self.groups.running(node) is None:
            self.groups.declare_in_block_code(facts, name)
        return facts

    def _declare(self, name: syntax.Name, facts: Accumulator, counts: Sequence[int]) -> SSAValue:
        if len(counts) > _MOST_ARRAY_DIMENSIONS:
            message = f"an array of accumulators has at most {_MOST_ARRAY_DIMENSIONS} dimensions"
            self.errors.reject(name, "limit", message)
        shape = facts.shape.value
        op = ops.FragmentOp(facts.element.value, (*counts, *shape), len(shape))
        buffer = named(self.context.locate(name).insert(op).result, name)
        self.names.declare(name, Fragment(buffer, facts, len(counts)), again=self._is_free(name))
        return buffer

    def _is_free(self, name: syntax.Name) -> bool:
        """Whether `name` may be declared again in its scope, as the name of a fragment may."""
        earlier = self.names.find(name.text)
        return earlier is not None and isinstance(earlier.value, Fragment)

    def _fill(self, node: syntax.Statement, buffer: SSAValue, value: SSAValue) -> None:
        ir = self.context.locate(node)
        ir.insert(ops.MmaFillOp(buffer, ir.cast(value, spanned(buffer).element)))

    def _accumulator_type(self, node: syntax.TypeName) -> Attribute:
        type = named_type(node.text)
        if type is None or type_name(type) not in _ACCUMULATOR_TYPES:
            message = f"an accumulator holds f16, f32, f64 or s32, not `{node.text}`"
            self.errors.reject(node, "type-mismatch", message)
        return type

    def _require_stated_type(
        self, node: syntax.TypeName, fragment: Fragment, target: syntax.Expr
    ) -> None:
        type, element = self._accumulator_type(node), fragment.facts.element
        element.claim(type, Weight.STATED, node)
        if type != element.value:
            message = f"{spell(target)} holds {type_name(element.value)}, not {type_name(type)}"
            self.errors.reject(node, "type-mismatch", message, *origin(element.settled, "type"))

    # Uses

    def accumulator(self, node: syntax.Expr, *, arrays_too: bool = False) -> Fragment:
        """The fragment that `node` names, which this statement changes."""
        fragment = self._fragment(self.context.value(node), node, arrays_too=arrays_too)
        fragment.facts.accumulates = True
        return fragment

    def _fragment(self, value: Value, node: syntax.Expr, *, arrays_too: bool = False) -> Fragment:
        if (
            not isinstance(value, Fragment)
            or value.is_part
            or (value.array_rank and not arrays_too)
        ):
            self.errors.expected("an accumulator", value, node)
        return value

    def whole(self, value: Value, node: syntax.Expr) -> Fragment:
        if not isinstance(value, Fragment) or value.is_part or value.array_rank:
            self.errors.expected("a fragment", value, node)
        return value

    def require_rank(self, fragment: Fragment, node: syntax.Expr, rank: int, what: str) -> None:
        if len(shape := fragment.facts.shape.value) != rank:
            message = f"{what} needs rank {rank}, but {spell(node)} is {shape_text(shape)}"
            self.errors.reject(node, "rank-mismatch", message)

    def operand(self, value: Value, node: syntax.Expr) -> SSAValue:
        """What a product or a load reads: a fragment too, or a part of one."""
        if not isinstance(value, Fragment) or value.array_rank:
            return self.matrix(value, node)
        self.require_rank(value, node, 2, "`mma`")
        return value.ssa

    def matrix(self, value: Value, node: syntax.Expr) -> SSAValue:
        """A buffer, view or future of rank 2."""
        view = self.views.as_buffer(value, node, or_future=True)
        if spanned(view).rank != 2:
            message = f"`mma` needs rank 2, but {spell(node)} is {self.views.shape_of(view)}"
            self.errors.reject(node, "rank-mismatch", f"{message}; `.sqz()` drops extents of 1")
        return view

    def constant_shape(self, view: SSAValue, node: syntax.Expr) -> tuple[int, int]:
        rows, columns = (size.constant for size in self.meaning.layout(view).sizes)
        if rows is None or columns is None:
            shape = self.views.shape_of(view)
            message = f"`mma` needs constant extents, but {spell(node)} is {shape}"
            self.errors.reject(node, "mma-shape", message)
        if min(rows, columns) < 1:
            message = f"an extent is at least 1, but {spell(node)} is [{rows}, {columns}]"
            self.errors.reject(node, "invalid-shape", message)
        return rows, columns

    def load(self, node: syntax.Mma) -> None:
        if isinstance(node.result, syntax.Name):
            with self.names.poisoning(node.result):
                facts = self._new_facts(node, node.result)
                view, shape = self._loaded_view(node, facts)
                facts.element.declare(spanned(view).element, node)
                facts.shape.declare(shape, node)
                buffer = self._declare(node.result, facts, [])
        else:
            self.groups.running(node)
            view, shape = self._loaded_view(node)
            buffer = self._loaded_into(node, node.result or node.operands[1], view, shape)
        self.context.locate(node).insert(ops.MmaLoadOp(view, buffer))

    def _loaded_view(
        self, node: syntax.Mma, facts: Accumulator | None = None
    ) -> tuple[SSAValue, tuple[int, int]]:
        self.transfers.check_hints(node.modifiers)
        source = node.operands[0]
        view = self.operand(self.context.value(source), source)
        element, (height, width), _ = spanned(view)
        if facts and facts.as_metadata and not is_fragment(view):
            rows, columns = facts.as_metadata
            rows = height if isinstance(height, int) else rows
            columns = max(columns, width if isinstance(width, int) else 0)
            view = self.fit_metadata(source, view, rows, columns)
        try:
            return view, self.constant_shape(view, source)
        except Rejected:
            if not facts or element not in METADATA_TYPES:
                raise
            return view, (1, 1)  # a sparse product may yet give it a shape, for the next attempt

    def fit_metadata(self, node: syntax.Expr, view: SSAValue, rows: int, columns: int) -> SSAValue:
        """Metadata has as many columns as its bits need, whatever the view's own width."""
        if spanned(view).dims == (rows, columns):
            return view
        ir, height = self.context.locate(node), self.views.extent(view, 0)
        if ops.constant_of(height) is None:
            text = ["the metadata has ", height, f" rows, but the product has {rows}"]
            ir.check(ir.compare("eq", height, ir.index(rows)), "shape-mismatch", text)
        return self.views.corner(view, [ir.index(rows), ir.index(columns)])

    def _loaded_into(
        self, node: syntax.Mma, target: syntax.Expr, view: SSAValue, shape: tuple[int, int]
    ) -> SSAValue:
        fragment = self._fragment(self.context.value(target), target)
        facts = fragment.facts
        facts.element.claim(_holding(view), Weight.STORE, node)
        facts.shape.claim(shape, Weight.STORE, node)
        is_vector = 1 in shape and (prod(shape),) == facts.shape.value and not is_fragment(view)
        if shape != facts.shape.value and not is_vector:
            self.reject_shape(node, target, facts, f"the view is {shape_text(shape)}")
        return fragment.ssa

    def store(self, node: syntax.Mma) -> None:
        self.groups.running(node)
        self.transfers.check_hints(node.modifiers)
        source, target, *limits = node.operands
        values = self.context.value(source), self.context.value(target)
        mask = [self.scalars.index(limit) for limit in limits]
        fragment, view = self._fragment(values[0], source), self.matrix(values[1], target)
        self.require_rank(fragment, source, 2, "`mma.store`")
        transposed = any(modifier.name == "transp" for modifier in node.modifiers)
        corner = has_written_run_time_extent(view)
        self._require_room(node, fragment.facts, view, transposed=transposed, corner=corner)
        if len(mask) == 1:
            mask.append(self.ir.index(fragment.facts.shape.value[1]))
        op = ops.MmaStoreOp(fragment.ssa, view, mask, transposed=transposed, corner=corner)
        self.context.locate(node).insert(op)

    def _require_room(
        self,
        node: syntax.Mma,
        facts: Accumulator,
        view: SSAValue,
        *,
        transposed: bool,
        corner: bool,
    ) -> None:
        """Compare the constant extents. The op has obligations for the others."""
        facts.element.claim(_holding(view), Weight.STORE, node)
        dims = static_dims(self.meaning.layout(view).sizes)[:: -1 if transposed else 1]
        constants = tuple(dim for dim in dims if isinstance(dim, int) and dim > 0)
        if len(constants) == 2:
            facts.shape.claim(constants, Weight.STORE, node)
        if facts.shape.settled.node is None:
            if len(constants) < 2 and not self.context.has_errors:
                self.constant_shape(view, node.operands[1])
            raise Rejected
        pairs = zip(dims, facts.shape.value, strict=True)
        if not corner and any(dim not in (None, own) for dim, own in pairs):
            what = f"the view is {self.views.shape_of(view)}" + " and transposed" * transposed
            self.reject_shape(node, node.operands[0], facts, what)

    def reject_shape(
        self, node: syntax.Statement, accumulator: syntax.Expr, facts: Accumulator, what: str
    ) -> None:
        message = f"{what}, but {spell(accumulator)} is {shape_text(facts.shape.value)}"
        self.errors.reject(node, "shape-mismatch", message, *origin(facts.shape.settled, "shape"))

    def is_target(self, node: syntax.Assign) -> bool:
        """Whether the statement is such as `c += e` or `c[i] *= e`."""
        target = unparenthesized(node.target)
        while isinstance(target, syntax.Brackets) and target.base:
            target = target.base
        found = self.names.find(target.text) if isinstance(target, syntax.Name) else None
        is_declaration = node.operator == "=" and target is node.target
        return bool(found and isinstance(found.value, Fragment)) and not is_declaration

    def update(self, node: syntax.Assign) -> None:
        self.groups.running(node)
        operator = node.operator[:-1]
        if operator not in ("+", "-", "*", "/"):
            message = f"an accumulator takes `mma.fill`, `+= -= *= /=`, but not `{node.operator}`"
            self.errors.reject(node, "type-mismatch", message)
        fragment, value = self.accumulator(node.target), self.scalars.scalar(node.value)
        ir = self.context.locate(node)
        value = ir.cast(value, computed_in(spanned(fragment.ssa).element))
        ir.insert(ops.MmaUpdateOp(ARITHMETIC[operator], fragment.ssa, value))


def _holding(view: SSAValue) -> Attribute:
    """The type of an accumulator that only loads and stores such elements."""
    element = spanned(view).element
    return INT if is_integer(element) else F64 if element == F64 else F32


def has_written_run_time_extent(view: SSAValue) -> bool:
    """Whether it is such as `y.view(rows, 96)`, which may take a corner of an accumulator."""
    while isinstance(op := view.owner, ops.ViewOp):
        if isinstance(op, ops.WindowOp | ops.SubspanOp | ops.RestrideOp | ops.SpanAsOp):
            return any(ops.constant_of(size) is None for size in op.sizes)
        view = op.parent_view
    return False


def origin(claim: Claim[Attribute] | Claim[tuple[int, ...]], what: str) -> list[Note]:
    return [Note(claim.node.at, f"its {what} is set here")] if claim.node else []
