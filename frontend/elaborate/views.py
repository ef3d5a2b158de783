"""Views, elements and the data of futures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import Attribute, SSAValue
from xdsl.rewriter import Rewriter

from choreo_dialect import ops
from choreo_dialect.attributes import Integers
from choreo_dialect.layout import shape_text
from choreo_dialect.ops.base import segments
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.provenance import name_of
from choreo_dialect.types import FUTURE, INDEX, MdspanType, Spanned, SpannedType, spanned

from .. import syntax
from ..tokens import VIEW_MEMBERS
from .accumulators import Weight
from .context import Part
from .errors import Rejected, suggestion
from .scalars import Scalars
from .shapes import Shapes, is_whole, static_dims
from .spelling import count, names_in, spell, unparenthesized
from .values import Fragment, Future, Selection, Tuple, Value, Variable, View, type_name

TILINGS = ("chunk", "subspan", "step", "modspan")
_WINDOWS = ("chunkat", "chunk", "subspan", "view")


def is_member(node: syntax.Expr, *names: str) -> bool:
    return isinstance(node, syntax.Member) and node.name in names


def is_element(node: syntax.Expr) -> bool:
    """Whether this is an `.at` that names an element, not a tile."""
    return (
        isinstance(node, syntax.Member) and node.name == "at" and not is_member(node.base, *TILINGS)
    )


@dataclass(eq=False, repr=False)
class Views(Part):
    scalars: Scalars
    shapes: Shapes

    def as_buffer(self, value: Value, node: syntax.Expr, *, or_future: bool = False) -> SSAValue:
        if isinstance(value, Future) and or_future:
            return self.data_of(value, node)
        if not isinstance(value, View) or value.array_rank:
            self.errors.expected("a buffer or a view", value, node)
        return value.ssa

    def shape_of(self, view: SSAValue) -> str:
        return shape_text(self.meaning.layout(view).sizes)

    def view(
        self, kind: type[ops.ViewOp], *operands: SSAValue, **properties: Attribute | None
    ) -> SSAValue:
        op = self.ir.add(kind, operands, INDEX, bodies=(), **properties)
        sizes = self.meaning.view_of(op, self.meaning.layout(operands[0])).sizes
        type = SpannedType(spanned(operands[0])._replace(dims=static_dims(sizes)))
        return Rewriter.replace_value_with_new_type(op.result, type)

    def span(self, view: SSAValue) -> Tuple:
        dims = static_dims(self.meaning.layout(view).sizes)
        constants = [self.ir.index(dim) for dim in dims if isinstance(dim, int)]
        if isinstance(view.owner, ops.FutureDataOp) and len(constants) == len(dims):
            return self.shapes.make_tuple(
                constants, is_shape=True
            )  # valid even for an empty future
        return Tuple(self.ir.value(ops.SpanOp, (view,), MdspanType(dims)), is_shape=True)

    def span_of(self, value: Value, node: syntax.Expr) -> Tuple:
        if isinstance(value, Fragment) or (isinstance(value, View) and value.array_rank):
            axes = range(value.array_rank, spanned(value.ssa).rank)
            return self.shapes.make_tuple(
                [self.extent(value.ssa, axis) for axis in axes], is_shape=True
            )
        return self.span(self.as_buffer(value, node, or_future=True))

    def extent(self, view: SSAValue, axis: int) -> SSAValue:
        dim = spanned(view).dims[axis]
        return (
            self.ir.index(dim)
            if isinstance(dim, int)
            else self.ir.component(self.span(view).ssa, axis)
        )

    def data_of(self, future: Future, node: syntax.Expr) -> SSAValue:
        data = future.data
        if isinstance(data, SSAValue):
            return data
        if data is None:
            message = f"{spell(node)} is the future of a product, which has no data"
            self.errors.reject(node, "type-mismatch", message)
        if isinstance(data, Selection):
            options = [self.data_of(option, node) for option in data.options]
            return self.select_view(node, data.position, options)
        type = data.common_type
        self.context.inference.assume(lambda: data.common_type == type)
        if type is None and data.types:
            message = f"{spell(node)} is assigned copies of different element types or ranks"
            self.errors.reject(node, "type-mismatch", f"{message}, so its data has no one type")
        if type is None:
            if self.errors.reports:  # its assignment may be among the errors
                raise Rejected
            self.errors.reject(node, "empty-future", f"no DMA ever assigns {spell(node)}")
        result = self.context.locate(node).value(
            ops.FutureDataOp, (future.handle,), SpannedType(type)
        )
        result.name_hint = future.handle.name_hint
        return result

    def select(self, node: syntax.Apply) -> Value:
        if len(node.arguments) < 2:
            self.errors.reject(
                node, "type-mismatch", "`select` takes an index and then its choices"
            )
        first, *nodes = node.arguments
        position, values = (
            self.scalars.index(first),
            [self.context.value(option) for option in nodes],
        )
        self.context.locate(node)
        futures = tuple(value for value in values if isinstance(value, Future))
        if len(futures) < len(values):
            return View(self.select_view(node, position, list(map(self.as_buffer, values, nodes))))
        if all(isinstance(future.data, SSAValue) for future in futures):
            data = self.select_view(node, position, [self.data_of(f, node) for f in futures])
        elif any(future.data is None for future in futures):
            data = None
        else:
            data = Selection(position, futures)
        return Future(
            self.ir.value(ops.SelectOp, (position, *(f.handle for f in futures)), FUTURE), data
        )

    def select_view(
        self, node: syntax.Expr, position: SSAValue, options: list[SSAValue]
    ) -> SSAValue:
        types = [spanned(option) for option in options]
        self.require_alike(node, "the choices of `select`", types)
        axes = zip(*(static_dims(self.meaning.layout(o).sizes) for o in options), strict=True)
        dims = tuple(axis[0] if len(set(axis)) == 1 else None for axis in axes)
        type = SpannedType(types[0]._replace(dims=dims))
        return self.ir.value(ops.SelectOp, (position, *options), type)

    def require_alike(self, node: syntax.Node, what: str, types: Sequence[Spanned]) -> None:
        for other in types[1:]:
            if other.element != types[0].element:
                names = f"{type_name(types[0].element)} and {type_name(other.element)}"
                self.errors.reject(
                    node, "type-mismatch", f"{what} hold different elements, {names}"
                )
            if other.rank != types[0].rank:
                message = f"{what} have different ranks, {types[0].rank} and {other.rank}"
                self.errors.reject(node, "rank-mismatch", message)

    def pick(self, array: View | Fragment, node: syntax.Brackets) -> View | Fragment:
        if isinstance(array, Fragment) and not array.array_rank:
            self.errors.expected("an array of accumulators", array, node.base or node)
        if not array.array_rank:
            message = f"{spell(node.base or node)} is one buffer; for an element, write `.at(..)`"
            self.errors.reject(node, "type-mismatch", message)
        indices = self.shapes.spliced(node.items)
        if not 0 < len(indices) <= array.array_rank:
            what = "buffers" if isinstance(array, View) else "accumulators"
            message = f"this array of {what} takes {count(array.array_rank, 'index', 'indices')}"
            self.errors.reject(node, "rank-mismatch", message)
        view = array.ssa
        self.context.locate(node)
        for index in indices:
            view = self.view(ops.PickOp, view, index)
        return array._replace(ssa=view, array_rank=array.array_rank - len(indices))

    def place(self, node: syntax.Expr) -> tuple[SSAValue, list[SSAValue]]:
        """The buffer and the indices of an element or an assignable scalar."""
        node = unparenthesized(node)
        if isinstance(node, syntax.Member) and is_element(node):
            base = self.context.value(node.base)
            if isinstance(base, Fragment) and not base.array_rank:
                return base.ssa, self._own_indices(node, base)
            indices = self.shapes.spliced(self.arguments(node))
            view = self.as_buffer(base, node.base)
            self.require_count(node, view, len(indices), "index", "indices")
            self.context.locate(node)
            return view, indices
        value = (
            self.names.lookup(node) if isinstance(node, syntax.Name) else self.context.value(node)
        )
        if not isinstance(value, Variable):
            self.errors.expected("an element or an assignable scalar", value, node)
        self.context.locate(node)
        return value.buffer, []

    def address(self, node: syntax.Expr) -> SSAValue:
        view, indices = self.place(node)
        if is_fragment(view):
            message = "an element of a fragment has no address; copy it to a scalar first"
            self.errors.reject(node, "type-mismatch", message)
        return self.ir.address(view, indices)

    def _own_indices(self, node: syntax.Member, fragment: Fragment) -> list[SSAValue]:
        """The variables of the `apply` around an element of a fragment."""
        if (current := self.context.current_pass) is None:
            message = "the elements of a fragment are reached only inside `apply`"
            self.errors.reject(node, "misplaced", f"{message}; store it with `mma.store`")
        op, given = current.op, self.shapes.spliced(self.arguments(node))
        self.require_count(node, fragment.ssa, len(given), "index", "indices")
        variables = {self.meaning.poly(variable): variable for variable in op.block.args}
        indices = [variables.get(self.meaning.poly(index), index) for index in given]
        if len(indices) == len(op.shape) == 2 and current.shaped_by.isdisjoint(names_in(node.base)):
            fragment.facts.shape.claim(op.shape, Weight.USE, node)
        if not op.reaches(fragment.ssa, indices):
            own = ", ".join(f"`{name_of(variable)}`" for variable in op.block.args)
            shape = self.shape_of(fragment.ssa)
            message = f"this `apply` reaches fragments only at {own}, with the extents"
            message += f" {shape_text(op.shape)}; {spell(node.base)} is {shape}"
            self.errors.reject(node, "misplaced", message)
        self.context.locate(node)
        return indices

    def corner(self, view: SSAValue, sizes: Sequence[SSAValue]) -> SSAValue:
        """A view that starts where `view` does, and may be smaller or larger."""
        return self.view(ops.WindowOp, view, *sizes, *[self.ir.index(0)] * len(sizes))

    def arguments(self, node: syntax.Member) -> list[syntax.Expr]:
        if node.arguments is None:
            self.errors.reject(node, "syntax", f"`.{node.name}` needs parentheses")
        if node.strides is not None and node.name != "view":
            self.errors.reject(node, "syntax", "only `.view` takes strides after a `:`")
        return node.arguments

    def require_count(self, node: syntax.Member, view: SSAValue, given: int, *noun: str) -> None:
        if (rank := spanned(view).rank) != given:
            message = (
                f"`.{node.name}` needs {count(rank, *noun)} for the shape {self.shape_of(view)}"
            )
            self.errors.reject(node, "rank-mismatch", f"{message}, but is given {given}")

    def per_axis(
        self, node: syntax.Member | None, view: SSAValue, default: Callable[[int], SSAValue]
    ) -> list[SSAValue]:
        """A member's integers, one for each dimension, with `default` for `_` or a lack of all."""
        given = self.with_gaps(self.arguments(node)) if node else [None] * spanned(view).rank
        if node:
            self.require_count(node, view, len(given), "value")
        return [default(axis) if value is None else value for axis, value in enumerate(given)]

    def with_gaps(self, nodes: Sequence[syntax.Expr]) -> list[SSAValue | None]:
        return [
            c for node in nodes for c in ([None] if is_whole(node) else self.shapes.spliced([node]))
        ]

    def member(self, node: syntax.Member) -> Value:
        if node.name not in VIEW_MEMBERS:
            hint = suggestion("step" if node.name == "stride" else node.name, VIEW_MEMBERS)
            message = f"there is no member `.{node.name}`{hint}"
            self.errors.reject(node, "undefined-name", message)
        if node.name == "data":
            value = self.context.value(node.base)
            if not isinstance(value, Future | View) or node.arguments:
                self.errors.expected("a future", value, node.base)
            return View(self.as_buffer(value, node.base, or_future=True))
        if node.name == "span":
            span = self.span_of(self.context.value(node.base), node.base)
            if not node.arguments:
                return span
            base = syntax.Member(node.at, node.base, "span", None, None)
            return self.shapes.apply(span, syntax.Apply(node.at, base, node.arguments))
        return self._chain(node)

    def _chain(self, node: syntax.Member) -> View | Fragment:
        """One view, with the `.step`, `.at` or `.from` that complete it."""
        suffixes: dict[str, syntax.Member] = {}
        for suffix, bases in (("at", TILINGS), ("from", ("view",)), ("step", ("subspan",))):
            if node.name == suffix:
                if not (isinstance(node.base, syntax.Member) and node.base.name in bases):
                    self.errors.reject(
                        node, "syntax", f"`.{suffix}` must directly follow `.{bases[0]}(..)`"
                    )
                suffixes[suffix], node = node, node.base
        base = self.context.value(node.base)
        is_window = node.name in _WINDOWS and node.strides is None
        fragment = (
            base if isinstance(base, Fragment) and is_window and not base.array_rank else None
        )
        source = fragment.ssa if fragment else self.as_buffer(base, node.base, or_future=True)
        kind, operands, properties = self._view_operands(node, source, suffixes)
        self.context.locate(node)
        view = self.view(kind, source, *operands, **properties)
        return fragment._replace(ssa=view, is_part=True) if fragment else View(view)

    def _view_operands(
        self, node: syntax.Member, source: SSAValue, suffixes: dict[str, syntax.Member]
    ) -> tuple[type[ops.ViewOp], list[SSAValue], dict[str, Attribute | None]]:
        zero, one = self.ir.index(0), self.ir.index(1)
        placement = suffixes.get("at") or suffixes.get("from")

        def sizes() -> list[SSAValue]:
            return self.per_axis(node, source, lambda axis: self.extent(source, axis))

        def start() -> list[SSAValue]:
            return self.per_axis(placement, source, lambda _: zero)

        match node.name:
            case "chunkat":
                chunks: list[SSAValue] = []
                for item in self.arguments(node):
                    whole = is_whole(item) and (self.shapes.make_bounded(zero, one),)
                    chunks += whole or self.shapes.as_bounded(self.context.value(item), item)
                self.require_count(node, source, len(chunks), "bounded value")
                return ops.ChunkAtOp, chunks, {}
            case "chunk":
                return ops.ChunkOp, self.per_axis(node, source, lambda _: one) + start(), {}
            case "subspan":
                tile = sizes()
                steps = self.per_axis(suffixes.get("step"), source, tile.__getitem__)
                return ops.SubspanOp, tile + steps + start(), {}
            case "modspan":
                whole_axes: list[int] = []

                def whole_extent(axis: int) -> SSAValue:
                    whole_axes.append(axis)
                    return self.extent(source, axis)

                tile, indices = (
                    self.per_axis(node, source, whole_extent),
                    start() if placement else [],
                )
                return (
                    ops.ModspanOp,
                    tile + indices,
                    {
                        "whole": Integers(tuple(whole_axes)) if whole_axes else None,
                        "operandSegmentSizes": segments(1, len(tile), len(indices)),
                    },
                )
            case "view" if node.strides is not None:
                tile, strides = (
                    self.shapes.spliced(self.arguments(node)),
                    self.shapes.spliced(node.strides),
                )
                origin = (
                    self.with_gaps(self.arguments(placement)) if placement else [zero] * len(tile)
                )
                self.shapes.require_rank(node, len(tile))
                if not len(tile) == len(strides) == len(origin):
                    given = f"{count(len(strides), 'stride')} and {count(len(origin), 'offset')}"
                    self.errors.reject(
                        node, "rank-mismatch", f"a view of rank {len(tile)} is given {given}"
                    )
                return ops.RestrideOp, tile + strides + [value or zero for value in origin], {}
            case "view":
                return ops.WindowOp, sizes() + start(), {}
            case "span_as":
                tile = self.shapes.spliced(self.arguments(node))
                self.shapes.require_rank(node, len(tile))
                return ops.SpanAsOp, tile, {}
            case _:
                if node.arguments:
                    self.errors.reject(node, "syntax", "`.sqz()` takes no arguments")
                kept = [axis for axis, dim in enumerate(spanned(source).dims) if dim != 1]
                return ops.SqueezeOp, [], {"kept": Integers(tuple(kept or [0]))}
