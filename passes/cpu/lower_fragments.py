from collections.abc import Callable, Iterable, Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import le
from choreo_dialect.algebra.poly import product
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import MOST_THREADS, WARP, Level
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.ops.products import computed_in, fragment_of, is_fragment, matrix_shape
from choreo_dialect.traversal import erase, find
from choreo_dialect.types import INDEX, INT, element_type, spanned

from ..analysis.flow import Flow
from ..analysis.future_pools import needed_by
from ..analysis.roles import inner_regions
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..common.teams import instance_number


class LowerFragments(FunctionPass):
    """Turn fragments into local buffers, and their fills, loads and stores into loops and copies.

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
                op.operands = [
                    self.buffer(op.sums, op),
                    *(self.operand(v, op) for v in (op.a, op.b)),
                ]
            elif isinstance(op, ops.GroupOp):
                builder.before(op)
                self.lower(op)
                erase(op)

    def declare(self, op: ops.FragmentOp) -> SSAValue:
        builder, element = self.builder.before(op), element_type(op.result)
        statements = [user for user in needed_by(op.result) if isinstance(user, ops.GroupOp)]
        if any(_computes_in(user, op) for user in statements):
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
        builder, op = self.builder, fragment.owner
        if isinstance(op, ops.PickOp):
            return builder.pick(self.buffer(op.source, user), op.index)
        assert isinstance(op, ops.FragmentOp)
        if level_at(op) is not Level.BLOCK:
            return self.buffers[op]
        return builder.pick(self.buffers[op], instance_number(inner_regions(user)[0], builder))

    def operand(self, view: SSAValue, user: Operation) -> SSAValue:
        source = self.buffer(view, user) if is_fragment(view) else view
        is_whole = is_fragment(view) or self.flow.proves(user, self.flow.layout(view).fits)
        if is_whole and element_type(source) == element_type(view):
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
                at = self.enter_loops(list(map(builder.index, matrix_shape(op.fragment))))
                builder.store(
                    sums, at, _updated(op.kind.data, builder.load(sums, at), op.value, builder)
                )
            case ops.MmaLoadOp():
                self.load(op.view, self.buffer(op.fragment, op), op)
            case _:
                assert isinstance(op, ops.MmaStoreOp)
                sizes = self.existing(op.view, op)
                if limits := op.oriented(list(op.limits)):
                    sizes = [
                        builder.binary("min", *pair) for pair in zip(sizes, limits, strict=True)
                    ]
                self.convert(self.buffer(op.fragment, op), op.view, sizes, op.oriented)

    def existing(self, view: SSAValue, user: Operation) -> list[SSAValue]:
        """The sizes of the view's part inside its frame, which may be negative."""
        layout = self.flow.layout(view)
        axes = zip(layout.sizes, layout.room, layout.valid, strict=True)
        sizes = [n if self.flow.proves(user, le(n, room)) else valid for n, room, valid in axes]
        return Materializer(self.builder).values(sizes)

    def load(self, view: SSAValue, buffer: SSAValue, user: Operation) -> None:
        builder, sizes = self.builder, self.existing(view, user)
        if tuple(map(ops.constant_of, sizes)) != spanned(buffer).dims:
            builder.add(ops.FillOp, (buffer, builder.constant(0, element_type(buffer))))
        self.convert(view, buffer, sizes)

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


def _computes_in(op: ops.GroupOp, fragment: ops.FragmentOp) -> bool:
    sums = op.operands[0] if isinstance(op, ops.MmaOp | ops.MmaUpdateOp) else None
    return sums is not None and fragment_of(sums) is fragment


def _updated(kind: str, sum: SSAValue, value: SSAValue, builder: Builder) -> SSAValue:
    """Integer sums wrap, which signed arithmetic may not."""
    if sum.type != INT:
        return builder.binary(kind, sum, value)
    return builder.cast(
        builder.binary(kind, builder.cast(sum, INDEX), builder.cast(value, INDEX)), INT
    )
