from collections.abc import Callable, Iterable, Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import le
from choreo_dialect.algebra.poly import product
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import accesses
from choreo_dialect.levels import MOST_THREADS, WARP, Level
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import UNIT
from choreo_dialect.ops.fragments import is_summed_into
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.ops.products import computed_in, fragment_of, is_fragment, matrix_shape
from choreo_dialect.traversal import erase, find, is_defined_in, move_to_end
from choreo_dialect.types import (
    element_type,
    spanned,
)

from ..analysis.flow import Flow
from ..analysis.future_pools import needed_by
from ..analysis.roles import inner_regions
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..common.teams import instance_number, rebased, wrapping


class LowerFragments(FunctionPass):
    """Turn fragments into local buffers, and the statements on them into loops and copies.

    Sums of narrow floats are kept in f32. Products stay, on operands that are not ragged.
    """

    name = "choreo-lower-fragments"
    needs = ("map-levels", "lower-futures")
    reaches = ops.Stage.LOWERED

    def needs_for(self, function: ops.FuncOp) -> Iterable[str]:
        return self.needs if self.is_due(function) else ()

    def is_due(self, function: ops.FuncOp) -> bool:
        return bool(find(function, ops.FragmentOp))

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        if self.is_due(function):
            _Lowering(function).run()
            canonicalize(function)


class _Lowering:
    def __init__(self, function: ops.FuncOp) -> None:
        self.flow, self.builder = Flow(function), Builder(function)
        self.buffers: dict[ops.FragmentOp, SSAValue] = {}

    def run(self) -> None:
        builder = self.builder
        for op in self.flow.structure.program:
            if isinstance(op, ops.FragmentOp):
                self.buffers[op] = self.declare(op)
            elif isinstance(op, ops.MmaOp):
                builder.before(op)
                op.operands = [self.buffer(op.sums, op), *(self.operand(v, op) for v in op.inputs)]
            elif isinstance(op, ops.ElementOp) and is_fragment(op.view):
                builder.before(op)
                self.element(op)
                erase(op)
            elif isinstance(op, ops.GroupOp):
                builder.before(op)
                self.lower(op)
                erase(op)

    def declare(self, op: ops.FragmentOp) -> SSAValue:
        builder, element = self.builder.before(op), element_type(op.result)
        statements = [user for user in needed_by(op.result) if accesses(user)]
        if is_summed_into(op):
            element = computed_in(element)
        sizes = list(map(builder.index, op.dims))
        if level_at(op) is Level.BLOCK and statements:
            groups = product(self.flow.polys(inner_regions(statements[0])[0].counts))
            sizes.insert(0, builder.index(groups.constant or MOST_THREADS // WARP))
        buffer = builder.alloc(element, sizes, "local", op.per)
        buffer.name_hint = op.result.name_hint
        return buffer

    def buffer(self, fragment: SSAValue, user: Operation) -> SSAValue:
        """What stands for `fragment` in the group that runs `user`."""
        builder, op = self.builder, fragment_of(fragment)
        own = self.buffers[op]
        if level_at(op) is Level.BLOCK:
            own = builder.pick(own, instance_number(inner_regions(user)[0], builder))
        return rebased(builder, fragment, op.result, own)

    def operand(self, view: SSAValue, user: ops.MmaOp) -> SSAValue:
        if is_fragment(view):
            source = self.buffer(view, user)
            is_usable = fragment_of(view) is not fragment_of(user.sums)
        else:
            source, is_usable = view, self.flow.proves(user, self.flow.layout(view).fits)
        if is_usable and element_type(source) == element_type(view):
            return source
        sizes = list(map(self.builder.index, matrix_shape(view)))
        staged = self.builder.alloc(element_type(view), sizes, "local")
        staged.name_hint = "staged"
        if is_fragment(view):
            self.convert(source, staged, sizes)
        else:
            self.load(view, staged, user)
        return staged

    def lower(self, op: ops.GroupOp) -> None:
        builder = self.builder
        match op:
            case ops.MmaFillOp():
                sums = self.buffer(op.fragment, op)
                builder.add(ops.FillOp, (sums, builder.cast(op.value, element_type(sums))))
            case ops.MmaUpdateOp():
                sums = self.buffer(op.fragment, op)
                at = self.enter_loops(list(map(builder.index, fragment_of(op.fragment).shape)))
                builder.store(
                    sums, at, wrapping(op.kind.data, builder.load(sums, at), op.value, builder)
                )
            case ops.MmaLoadOp():
                self.load(op.view, self.buffer(op.fragment, op), op, op.axes)
            case ops.ApplyOp():
                self.apply(op)
            case ops.ReduceOp():
                reduce(op, self.buffer(op.vector, op), self.buffer(op.matrix, op), builder)
            case ops.AllReduceOp():
                pass  # the sums are whole
            case _:
                assert isinstance(op, ops.MmaStoreOp)
                sizes = self.existing(op.view, op)
                if limits := op.oriented(list(op.limits)):
                    sizes = [
                        builder.binary("min", *pair) for pair in zip(sizes, limits, strict=True)
                    ]
                self.convert(self.buffer(op.fragment, op), op.view, sizes, op.oriented)

    def apply(self, op: ops.ApplyOp) -> None:
        """Each row sums into a variable of its own, so that the sum can be split into lanes."""
        builder = self.builder
        indices = self.enter_loops(list(map(builder.index, op.shape)))
        for variable, index in zip(op.block.args, indices, strict=True):
            index.name_hint = variable.name_hint
            variable.replace_all_uses_with(index)
        sums = [each for each in find(op, ops.AccumulateOp) if not is_defined_in(each.view, op)]
        loop = builder.block.parent_op()
        assert isinstance(loop, ops.ForOp)
        for inner in list(op.block.ops):
            move_to_end(inner, loop.block)
        for each in sums:
            loop.vectorize = UNIT
            share = builder.before(loop).variable(builder.constant(0, each.value.type))
            share.name_hint = each.view.name_hint
            total = wrapping("add", builder.before(each).load(share), each.value, builder)
            builder.store(share, (), total)
            each.detach()
            each.operands = [each.view, *each.indices, builder.after(loop).load(share)]
            builder.insert(each)

    def element(self, op: ops.ElementOp) -> None:
        builder, buffer = self.builder, self.buffer(op.view, op)
        if isinstance(op, ops.LoadOp):
            value = builder.cast(builder.load(buffer, op.indices), op.result.type)
            value.name_hint = op.result.name_hint
            op.result.replace_all_uses_with(value)
            return
        value = op.operands[-1]
        if isinstance(op, ops.AccumulateOp):
            value = wrapping("add", builder.load(buffer, op.indices), value, builder)
        builder.store(buffer, op.indices, builder.cast(value, element_type(buffer)))

    def existing(self, view: SSAValue, user: Operation) -> list[SSAValue]:
        """The sizes of the view's part inside its frame, which may be negative."""
        layout = self.flow.layout(view)
        axes = zip(layout.sizes, layout.room, layout.valid, strict=True)
        sizes = [n if self.flow.proves(user, le(n, room)) else valid for n, room, valid in axes]
        return Materializer(self.builder).values(sizes)

    def load(
        self, view: SSAValue, buffer: SSAValue, user: Operation, axes: Sequence[int] = (0, 1)
    ) -> None:
        """`axes` are the view's dimensions that the buffer has. Any other has the extent 1."""
        builder, sizes, zero = self.builder, self.existing(view, user), self.builder.index(0)
        kept = [sizes[axis] for axis in axes]
        for size in (size for axis, size in enumerate(sizes) if axis not in axes):
            kept[0] = builder.choose(builder.compare("gt", size, zero), kept[0], zero)
        if tuple(map(ops.constant_of, kept)) != spanned(buffer).dims:
            builder.add(ops.FillOp, (buffer, builder.constant(0, element_type(buffer))))

        def in_view(at: Sequence[SSAValue]) -> list[SSAValue]:
            return [at[axes.index(axis)] if axis in axes else zero for axis in range(len(sizes))]

        self.convert(self.buffer(view, user) if is_fragment(view) else view, buffer, kept, in_view)

    def convert(
        self,
        source: SSAValue,
        destination: SSAValue,
        sizes: Sequence[SSAValue],
        in_source: Callable[[Sequence[SSAValue]], Sequence[SSAValue]] = lambda indices: indices,
    ) -> None:
        builder = self.builder
        place = builder.block, builder.anchor
        at = self.enter_loops(sizes)
        element = builder.load(source, in_source(at))
        builder.store(destination, at, builder.cast(element, element_type(destination)))
        builder.block, builder.anchor = place

    def enter_loops(self, sizes: Sequence[SSAValue]) -> list[SSAValue]:
        builder, indices = self.builder, list[SSAValue]()
        for size in sizes:
            loop = builder.loop(builder.index(0), size)
            indices.append(loop.variable)
            builder.at_end(loop.block)
        return indices


def reduce(op: ops.ReduceOp, vector: SSAValue, matrix: SSAValue, builder: Builder) -> None:
    """The inner loop runs along the rows of `matrix` for either dimension."""
    type, kind = op.combined_in, "add" if op.kind.data == "sum" else "max"
    zero, (rows, columns) = builder.index(0), map(builder.index, matrix_shape(op.matrix))
    builder.at_end(builder.add(ops.ScopeOp, bodies=[()]).block)

    def element(row: SSAValue, column: SSAValue) -> SSAValue:
        return builder.cast(builder.load(matrix, (row, column)), type)

    if op.axis == 1:
        builder.at_end((outer := builder.loop(zero, rows)).block)
        first = builder.constant(0, type) if kind == "add" else element(outer.variable, zero)
        total, inner = builder.variable(first), builder.loop(zero, columns)
        inner.vectorize, at = UNIT, ()
        builder.store(
            vector, [outer.variable], builder.cast(builder.load(total), element_type(vector))
        )
    else:
        total = builder.alloc(type, [columns], "local")
        with builder.inside((start := builder.loop(zero, columns)).block):
            builder.store(total, [start.variable], element(zero, start.variable))
        outer = builder.loop(builder.index(1), rows)
        with builder.inside((end := builder.loop(zero, columns)).block):
            result = builder.cast(builder.load(total, [end.variable]), element_type(vector))
            builder.store(vector, [end.variable], result)
        inner = builder.at_end(outer.block).loop(zero, columns)
        at = (inner.variable,)
    total.name_hint = op.vector.name_hint
    builder.at_end(inner.block)
    both = builder.load(total, at), element(outer.variable, inner.variable)
    builder.store(total, at, builder.binary(kind, *both))
