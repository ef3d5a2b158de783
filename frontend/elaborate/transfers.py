"""Copies by `dma` and `tma`, and their futures."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Integers
from choreo_dialect.diagnostics import Note
from choreo_dialect.layout import shape_text
from choreo_dialect.ops.base import flag
from choreo_dialect.traversal import enclosing, is_defined_in, users
from choreo_dialect.types import FUTURE, spanned

from .. import syntax
from .context import Part, named
from .declarations import Declarations
from .edges import Edges
from .errors import Rejected
from .events import Events
from .scalars import Scalars
from .shapes import Shapes, static_dims
from .spelling import count, descendants, spell
from .values import POISON, Contents, Future, Poison, View, type_name
from .views import Views

_SWIZZLES = ("swiz", "swizzle")


def swapped_names(function: syntax.Function) -> frozenset[str]:
    """The names that take part in a `swap` or a `rotate`."""
    statements = descendants(function.body, syntax.Statement) if function.body else ()
    commands = (s for s in statements if isinstance(s, syntax.Command))
    swapped = (a for c in commands if c.word in ("swap", "rotate") for a in c.arguments)
    return frozenset(a.text for a in swapped if isinstance(a, syntax.Name))


@dataclass(eq=False, repr=False)
class Transfers(Part):
    scalars: Scalars
    shapes: Shapes
    views: Views
    declarations: Declarations
    events: Events
    edges: Edges
    swapped: frozenset[str]

    def new_future(self, name: syntax.Name | None) -> SSAValue:
        return named(self.ir.add(ops.FutureOp, (), FUTURE).result, name)

    def empty_future(self, node: syntax.EmptyFuture) -> None:
        contents = self.context.inference.contents.setdefault(node.name, Contents())
        self.names.declare(node.name, Future(self.new_future(node.name), contents))

    def dma(self, node: syntax.Dma) -> None:
        if node.future is None:
            self._dma(node, None)
        else:
            self.assign_future(node.future, lambda assigned: self._dma(node, assigned))

    def assign_future(
        self, name: syntax.Name, start: Callable[[Future | None], Future | None]
    ) -> None:
        """`name = ..`. `start` builds the statement, given the future that it assigns again."""
        earlier = self.names.find(name.text)
        previous = earlier.value if earlier and isinstance(earlier.value, Future) else None
        assigned = previous if previous and isinstance(previous.data, Contents) else None
        if earlier and assigned:
            earlier.mention(name)
        # The name of a product's future is free again: `dma.any` cannot stand in for it.
        if earlier and previous and not assigned:
            advice = Note(earlier.at, f"to assign it again, begin with `{name.text} = dma.any;`")
            if name.text in self.names.scopes[-1] and previous.data is not None:
                self.errors.error(
                    name, "redefinition", f"`{name.text}` is already assigned", advice
                )
            elif self._is_waited_for_again(previous.handle):
                self.errors.reject(
                    name, "redefinition", f"`{name.text}` is already assigned", advice
                )
        try:
            future = start(assigned)
        except Rejected:
            if not assigned:
                self.names.declare(name, POISON, again=True)
            raise
        if future and not assigned:
            if previous and name.text not in self.names.scopes[-1]:
                self.names.hidden_futures[previous.handle] = name
            self.names.declare(name, future, again=previous is not None)

    def _is_waited_for_again(self, handle: SSAValue) -> bool:
        """Whether a loop that is still open waits for this future, which was made before it.

        Its next iteration needs a new copy, so the program means to assign, not to shadow.
        """
        waits = (op for op in users(handle) if isinstance(op, ops.WaitLikeOp))
        loops = [loop for wait in waits if (loop := enclosing(wait, ops.LOOPS))]
        return any(
            loop.is_ancestor(self.ir.block) and not is_defined_in(handle, loop) for loop in loops
        )

    def _dma(self, node: syntax.Dma, assigned: Future | None) -> Future | None:
        name = node.future
        sides = [
            self.context.value(s) for s in (node.source, node.destination) if not isinstance(s, str)
        ]
        if assigned and node.operation in ("copy", "load") and POISON in sides:
            # One side may be shaped like the future itself: `local f32 [f.span] tile;`.
            for side in sides:
                if isinstance(side, View):
                    self._record(assigned.data, side.ssa)
        source = self.views.as_buffer(sides[0], node.source, or_future=True)
        order = self._permutation(node, source)
        amounts, padding = self._padding(node, source)
        overhang = self.edges.overhang(node, source)
        after = [self.events.copy_future(future) for future in node.after]
        self.check_hints(node.hints)
        slot = node.event and self.events.one_slot(node.event)
        contents = assigned.data if assigned else None
        if name and not assigned and name.text in self.swapped:
            contents = self.context.inference.contents.setdefault(name, Contents())

        self.context.locate(node)
        handle = assigned.handle if assigned else None
        if not assigned and (name or node.asynchronous):
            handle = self.new_future(name)
        if isinstance(node.destination, str):
            sizes = self._result_sizes(source, order, amounts)
            element, owned = spanned(source).element, contents is not None
            destination = named(
                self.declarations.allocate(element, sizes, node.destination, owned=owned), name
            )
        else:
            destination = self.views.as_buffer(sides[1], node.destination, or_future=True)
            self._require_match(node, source, destination)
        if node.tma:
            self._require_tma_sides(node, source, destination)
        self._record(contents, destination)

        self.context.locate(node)
        if overhang:
            self.edges.copy(node, overhang, destination, handle, after)
        else:
            written, zfill = self._written(node, source, destination, order, amounts)
            self.ir.dma(
                source,
                written,
                padding=amounts + padding,
                future=handle,
                after=after,
                permutation=Integers(order) if order else None,
                asynchronous=flag(node.asynchronous),
                zfill=flag(zfill),
                tma=flag(node.tma),
            )
        if handle and slot:
            self.events.bind(node, handle, slot)
        return handle and Future(handle, contents or destination)

    def _written(
        self,
        node: syntax.Dma,
        source: SSAValue,
        destination: SSAValue,
        order: tuple[int, ...],
        amounts: list[SSAValue],
    ) -> tuple[SSAValue, bool]:
        """What a copy writes, and whether it is a `zfill`."""
        is_swizzled = any(hint.name in _SWIZZLES for hint in node.hints)
        written, zfill = destination, node.zfill or (is_swizzled and not node.tma)
        if self.context.partial_copies and not node.zfill:
            written, differ = self._corner(destination, self._result_sizes(source, order, amounts))
            zfill |= differ
        return written, zfill

    def _corner(self, destination: SSAValue, sizes: list[SSAValue]) -> tuple[SSAValue, bool]:
        """What a partial copy of `sizes` writes, and whether the extents may differ."""
        if self.meaning.polys(sizes) == self.meaning.layout(destination).sizes:
            return destination, False
        if spanned(destination).storage != "global":
            return destination, True
        room = (self.views.extent(destination, axis) for axis in range(len(sizes)))
        common = [self.ir.binary("min", *pair) for pair in zip(sizes, room, strict=True)]
        return self.views.corner(destination, common), True

    def check_hints(self, hints: Sequence[syntax.Hint]) -> None:
        """The compiler chooses layouts and cache policies itself, so these are only checked."""
        for hint in hints:
            for argument in hint.arguments:
                size = self.scalars.constant(argument, f"the size in `.{hint.name}<..>`")
                if hint.name in _SWIZZLES and size not in (32, 64, 128):
                    message = f"a swizzle is 32, 64 or 128 bytes, not {size}"
                    self.errors.reject(argument, "invalid-value", message)

    def _require_tma_sides(self, node: syntax.Dma, source: SSAValue, destination: SSAValue) -> None:
        if not self.context.levels:
            self.errors.reject(node, "misplaced", "`tma` must stand inside a `parallel` region")
        route = spanned(source).storage, spanned(destination).storage
        is_load = node.operation == "load"
        if route != ("global", "shared") and (is_load or route != ("shared", "global")):
            rule = "from global to shared" if is_load else "between global and shared"
            message = f"`tma.{node.operation}` copies {rule} memory, not from {' to '.join(route)}"
            self.errors.reject(node, "type-mismatch", message)

    def _record(self, contents: object, destination: SSAValue) -> None:
        if isinstance(contents, Contents):
            dims = static_dims(self.meaning.layout(destination).sizes)
            if (type := spanned(destination)._replace(dims=dims)) not in contents.assigned:
                contents.assigned.append(type)

    def _require_match(self, node: syntax.Dma, source: SSAValue, destination: SSAValue) -> None:
        a, b = spanned(source), spanned(destination)
        if a.element != b.element:
            names = f"{type_name(a.element)} and the destination {type_name(b.element)}"
            message = f"the source holds {names}; a DMA does not convert elements"
            self.errors.reject(node, "type-mismatch", message)
        if a.rank != b.rank:
            here, there = map(self.views.shape_of, (source, destination))
            message = f"the source is {here} and the destination {there}"
            message += "; `.span_as(..)` changes a rank"
            self.errors.reject(node, "rank-mismatch", message)

    def _permutation(self, node: syntax.Dma, source: SSAValue) -> tuple[int, ...]:
        if node.operation != "transp":
            return ()
        order = [poly.constant for poly in self.meaning.polys(self.shapes.spliced(node.parameters))]
        rank = spanned(source).rank
        if len(order) != rank:
            shape = self.views.shape_of(source)
            message = f"`transp` needs {count(rank, 'number')} for the shape {shape}"
            self.errors.reject(node, "rank-mismatch", f"{message}, but is given {len(order)}")
        if set(order) != set(range(rank)):
            message = f"`transp` needs each of the constants 0 to {rank - 1} once"
            self.errors.reject(node.parameters[0], "invalid-value", message)
        return tuple(axis or 0 for axis in order)

    def _padding(self, node: syntax.Dma, source: SSAValue) -> tuple[list[SSAValue], list[SSAValue]]:
        if node.operation != "pad":
            return [], []
        *lists, value = node.parameters
        amounts: list[SSAValue] = []
        for item in lists:
            components = self.shapes.spliced([item])
            if len(components) != (rank := spanned(source).rank):
                shape = self.views.shape_of(source)
                message = f"`pad` needs {count(rank, 'amount')} for the shape {shape}"
                self.errors.reject(
                    item, "rank-mismatch", f"{message}, but is given {len(components)}"
                )
            amounts += components
        return amounts, [self.ir.cast(self.scalars.scalar(value), spanned(source).element)]

    def _result_sizes(
        self, source: SSAValue, order: tuple[int, ...], amounts: list[SSAValue]
    ) -> list[SSAValue]:
        ir, rank = self.ir, spanned(source).rank
        sizes = [self.views.extent(source, axis) for axis in order or range(rank)]
        for axis in range(rank if amounts else 0):
            low, high, interior = amounts[axis::rank]
            gaps = ir.binary("mul", ir.binary("sub", sizes[axis], ir.index(1)), interior)
            for amount in (low, gaps, high):
                sizes[axis] = ir.binary("add", sizes[axis], amount)
        return sizes

    def rotate(self, node: syntax.Command) -> None:
        values = [self.context.value(argument) for argument in node.arguments]
        if len(values) < 2 or (node.word == "swap" and len(values) > 2):
            wanted = "two futures" if node.word == "swap" else "two or more futures"
            self.errors.reject(node, "type-mismatch", f"`{node.word}` takes {wanted}")
        handles: list[SSAValue] = []
        contents: list[Contents] = []
        for value, argument in zip(values, node.arguments, strict=True):
            if isinstance(value, Poison) or not isinstance(value, Future):
                self.errors.expected("a future", value, argument)
            if not isinstance(value.data, Contents):
                message = f"`{node.word}` takes futures that a DMA declared, not {spell(argument)}"
                self.errors.reject(argument, "type-mismatch", message)
            if value.handle in handles:
                self.errors.reject(argument, "invalid-value", f"{spell(argument)} is named twice")
            handles.append(value.handle)
            contents.append(value.data)
        types = [type for member in contents for type in member.assigned[:1]]
        self.views.require_alike(node, "these futures", types)
        for other in types[1:]:
            pairs = zip(types[0].dims, other.dims, strict=True)
            if any(a != b and None not in (a, b) for a, b in pairs):
                shapes = (shape_text([d or "?" for d in t.dims]) for t in (types[0], other))
                message = f"these futures have different shapes, {' and '.join(shapes)}"
                self.errors.reject(node, "shape-mismatch", message)
        for member in contents:
            member.join(contents[0])
        self.context.locate(node).add(ops.RotateOp, handles)
