from __future__ import annotations

from collections.abc import Iterable, Sequence

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Number, word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.base import flag, strides_of
from choreo_dialect.ops.gpu import LaunchOp, MigrateOp, MirrorOp, RelocateOp
from choreo_dialect.ops.hopper import TensorMapOp
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import blocks, enclosing, find, is_defined_in, walk
from choreo_dialect.types import INDEX, PointerType, element_type, is_spanned, scalar, spanned

from ..analysis.pointers import Pointers, Touch
from ..base import FunctionPass
from ..common.canonicalize import canonicalize
from ..common.teams import product_of
from .teams import dense_view

_ADDRESSES = (ops.StridedOp, ops.AddressOp, ops.SelectOp, ops.HostCastOp)


class GpuMirror(FunctionPass):
    """Give the host's buffers that kernels use a copy on the device, and say when each is needed.

    Data moves only when the other side has written it. A `global` argument is the device's
    already, and comes to the host only if code outside the regions touches it. In a
    `stream_ordered` function that holds for all arguments, for the result and for the buffers that
    kernels use, and those that host code never touches need no mirror.
    """

    name = "choreo-gpu-mirror"
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        launches = find(function, LaunchOp)
        uses_device = launches or function.on_device or function.stream_ordered
        if not uses_device or find(function, MirrorOp):
            return
        builder = Builder(function)
        for launch in launches:
            _compute_addresses_inside(launch, builder)
        canonicalize(function)
        _Mirrors(function).run()


def _outer_operands(launch: LaunchOp) -> list[tuple[Operation, int]]:
    return [
        (op, position)
        for op in walk(launch)[1:]
        for position, value in enumerate(op.operands)
        if not is_defined_in(value, launch)
    ]


def _compute_addresses_inside(launch: LaunchOp, builder: Builder) -> None:
    """A view may start outside its buffer where it is not used, so only buffers are passed."""
    copies: dict[SSAValue, SSAValue] = {}

    def inside(value: SSAValue) -> SSAValue:
        if isinstance(op := value.owner, _ADDRESSES) and value not in copies:
            clone = op.clone({operand: inside(operand) for operand in op.operands})
            copies[value] = builder.before(launch.region).insert(clone).results[0]
        return copies.get(value, value)

    for op, position in _outer_operands(launch):
        op.operands[position] = inside(op.operands[position])


class _Mirrors:
    def __init__(self, function: ops.FuncOp) -> None:
        self.function, self.builder = function, Builder(function)
        self.pointers = Pointers(function)
        self.launches = find(function, LaunchOp)
        self.passed = {
            launch: [
                (op, position)
                for op, position in _outer_operands(launch)
                if is_spanned(type := op.operands[position].type) or isinstance(type, PointerType)
            ]
            for launch in self.launches
        }
        self.mirrored = {
            root
            for uses in self.passed.values()
            for op, position in uses
            for root in self.pointers.roots(op.operands[position])
            if isinstance(root.owner, ops.AllocOp)
        }
        for launch in self.launches:
            roots = (touch.root for touch in self.pointers.touches(walk(launch)))
            self.mirrored.update(
                root
                for root in roots
                if isinstance(root.owner, ops.AllocOp) and not is_defined_in(root, launch)
            )
        touches = self.pointers.touches(walk(function))
        # Any argument may overlap one that a kernel uses.
        self.arguments = [a for a in function.block.args if is_spanned(a.type) and _is_used(a)]
        self.on_device = function.on_device.data if function.on_device else ()
        if function.stream_ordered:
            self.keep_on_device()
        self.written = [a for a in self.arguments if Touch(a, True) in touches]

    def keep_on_device(self) -> None:
        returned = (value for op in find(self.function, ops.ReturnOp) for value in op.values)
        self.mirrored.update(value for value in returned if is_spanned(value.type))
        host_code = (op for op in walk(self.function) if not enclosing(op, LaunchOp))
        touched = {touch.root for touch in self.touches(host_code)}
        for buffer in list(self.mirrored):
            alloc = buffer.owner
            assert isinstance(alloc, ops.AllocOp)
            if alloc.sizes and scalar(element_type(buffer)):
                alloc.place = word("device")
                if buffer not in touched:
                    self.mirrored.remove(buffer)
        self.arguments = [] if touched.isdisjoint(self.arguments) else self.arguments
        self.on_device = [argument.index for argument in self.arguments]

    def touches(self, program: Iterable[Operation]) -> list[Touch]:
        """The result of a stream-ordered function is handed over where it is."""
        is_ordered = self.function.stream_ordered
        return self.pointers.touches(
            op for op in program if not (is_ordered and isinstance(op, ops.ReturnOp))
        )

    def run(self) -> None:
        function, builder = self.function, self.builder
        globals = [argument for argument in self.arguments if argument.index in self.on_device]
        host_views = _host_views(globals)
        self.visit(function.block, set(self.arguments))
        falls_off = not isinstance(function.block.last_op, ops.ReturnOp)
        for exit in (*find(function, ops.ReturnOp), *[None] * falls_off):
            builder.before(exit) if exit else builder.at_end(function.block)
            results = exit.operands if exit and function.stream_ordered else ()
            for buffer in (*self.written, *self.mirrored.intersection(results)):
                builder.add(MigrateOp, [buffer], side=word("home"))
        if function.stream_ordered and not (self.arguments or self.mirrored):
            return
        for launch, uses in self.passed.items():
            self.relocate(uses, "device", builder.before(launch))
        for op in find(function, TensorMapOp):
            self.relocate([(op, 0)], "device", builder.before(op))
        builder.at_entry().location = function.location
        for argument in self.arguments:
            origin = word("global" if argument in globals else "argument")
            builder.add(MirrorOp, (argument, *_memory_of(argument, builder)), origin=origin)
        self.relocate(host_views, "host", builder)

    @staticmethod
    def relocate(uses: Sequence[tuple[Operation, int]], side: str, builder: Builder) -> None:
        moved: dict[SSAValue, SSAValue] = {}
        for op, position in uses:
            value = op.operands[position]
            if value not in moved:
                pointer = PointerType(element_type(value))
                moved[value] = builder.value(RelocateOp, [value], pointer, side=word(side))
                moved[value].name_hint = f"{value.name_hint or 'data'}.{side}"
            op.operands[position] = moved[value]
            if is_spanned(value.type) and not isinstance(
                op, ops.StridedOp | TensorMapOp
            ):  # a scalar variable
                op.operands[position] = dense_view(Builder.around(op), moved[value], ())

    def visit(self, block: Block, visible: set[SSAValue]) -> None:
        """A loop without a kernel in it migrates all that it touches before it starts."""
        builder, visible = self.builder, set(visible)
        current: set[Touch] = set()
        for op in list(block.ops):
            if isinstance(op, ops.AllocOp) and op.result in self.mirrored:
                op.place = op.place or (word("scratch") if op.sizes else None)
                count = product_of(builder.after(op), op.sizes)
                builder.add(MirrorOp, (op.result, count), origin=word("fresh"))
                if op.place == word("device"):
                    self.relocate(_host_views([op.result]), "host", builder)
                visible.add(op.result)
                continue
            is_launch = isinstance(op, LaunchOp)
            is_branch = isinstance(op, ops.BranchOp | ops.ScopeOp) and not op.results
            if is_branch or (not is_launch and find(op, LaunchOp)):
                for inner in blocks(op):
                    self.visit(inner, visible)
                current.clear()
                continue
            touches = [t for t in self.touches(walk(op)) if t.root in visible]
            done = set[Touch]() if is_launch else current
            for root, writes in sorted(touches, key=lambda touch: not touch.writes):
                if done.isdisjoint((Touch(root, True), Touch(root, writes))):
                    side = word("device" if is_launch else "host")
                    builder.before(op).add(MigrateOp, [root], side=side, writes=flag(writes))
                    done.add(Touch(root, writes))
            if is_launch:
                current.clear()


def _memory_of(argument: SSAValue, builder: Builder) -> list[SSAValue]:
    """How many elements its mirror has, and perhaps how many of them lie before its first."""
    if strides_of(argument):
        layout = Symbolic().layout(argument)
        before = [layout.before] if layout.before != 0 else []
        return Materializer(builder).values([layout.before + layout.reach, *before])
    sizes = [
        builder.value(ops.ExtentOp, [argument], INDEX, kind=word("given"), position=Number.of(axis))
        for axis in range(spanned(argument).rank)
    ]
    return [product_of(builder, sizes)]


def _host_views(buffers: Iterable[SSAValue]) -> list[tuple[Operation, int]]:
    return [
        (use.operation, use.index)
        for buffer in buffers
        for use in buffer.uses
        if isinstance(use.operation, ops.StridedOp) and not enclosing(use.operation, LaunchOp)
    ]


def _is_used(argument: SSAValue) -> bool:
    return any(
        not isinstance(use.operation, ops.ExtentOp | ops.DisjointOp) for use in argument.uses
    )
