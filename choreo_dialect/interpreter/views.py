"""Views, as the table in the language reference defines them."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from math import prod

from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls
from xdsl.ir import SSAValue

from .. import ops
from ..ops.base import strides_of
from ..traversal import users
from ..types import spanned
from .faults import require
from .memory import Buffer, Cell, Indices, Pointer, View, dot, ravel, require_extents, unravel


def _lists(values: PythonValues, count: int) -> list[Indices]:
    """Cut the operands into `count` lists of one length."""
    length = len(values) // count
    return [values[n * length : (n + 1) * length] for n in range(count)]


def _times(first: Sequence[int], second: Sequence[int]) -> list[int]:
    return [a * b for a, b in zip(first, second, strict=True)]


def _chunk(view: View, counts: Sequence[int], indices: Sequence[int], may_pass_edge: bool) -> View:
    axes = list(zip(view.shape, counts, strict=True))
    possible = all(1 <= count <= extent for extent, count in axes)
    require(possible, "invalid-shape", f"{view.shape} cannot be cut into {counts} chunks")
    shape = [extent // count for extent, count in axes]
    return view.window(shape, _times(indices, shape), may_pass_edge)


def has_strides(view: View) -> bool:
    return view.is_linear or view.addresses() == view._replace(is_linear=True).addresses()


def _is_contiguous(view: View) -> bool:
    if not view.is_linear:
        return view.addresses() == list(range(view.start.address, view.start.address + view.size))
    axes = enumerate(zip(view.shape, view.strides, strict=True))
    return all(n == 1 or stride == prod(view.shape[axis + 1 :]) for axis, (n, stride) in axes)


def _only_feeds_tiles(view: SSAValue) -> bool:
    """Whether nothing touches it but `tma`, `mma.load` and `mma.store`."""
    uses = [user for user in users(view) if not isinstance(user, ops.SpanOp | ops.ExtentOp)]
    return bool(uses) and all(
        _only_feeds_tiles(user.result)
        if isinstance(user, ops.ViewOp)
        else isinstance(user, ops.MmaLoadOp | ops.MmaStoreOp)
        or (isinstance(user, ops.DmaOp) and user.tma is not None)
        for user in uses
    )


@register_impls
@dataclass
class ViewFunctions(InterpreterFunctions):
    is_checked: bool
    """Then a check refuses a global view that starts past the edge, where that is a fault."""
    _lenient: dict[ops.ViewOp, bool] = field(default_factory=dict[ops.ViewOp, bool])

    def _may_pass_edge(self, op: ops.ViewOp) -> bool:
        if op not in self._lenient:
            is_global = spanned(op.result).storage == "global"
            self._lenient[op] = is_global and (self.is_checked or _only_feeds_tiles(op.result))
        return self._lenient[op]

    @impl(ops.SpanOp)
    def span(self, _: Interpreter, op: ops.SpanOp, args: PythonValues) -> PythonValues:
        return (args[0].shape,)

    @impl(ops.ExtentOp)
    def extent(self, _: Interpreter, op: ops.ExtentOp, args: PythonValues) -> PythonValues:
        if op.kind.data == "stride":
            return (args[0].strides[op.axis] // strides_of(op.source)[op.axis].factor,)
        return (args[0].shape[op.axis],)

    @impl(ops.ChunkAtOp)
    def chunkat(self, _: Interpreter, op: ops.ChunkAtOp, args: PythonValues) -> PythonValues:
        indices, counts = zip(*args[1:], strict=True)
        return (_chunk(args[0], counts, indices, self._may_pass_edge(op)),)

    @impl(ops.ChunkOp)
    def chunk(self, _: Interpreter, op: ops.ChunkOp, args: PythonValues) -> PythonValues:
        counts, indices = _lists(args[1:], 2)
        return (_chunk(args[0], counts, indices, self._may_pass_edge(op)),)

    @impl(ops.SubspanOp)
    def subspan(self, _: Interpreter, op: ops.SubspanOp, args: PythonValues) -> PythonValues:
        shape, steps, indices = _lists(args[1:], 3)
        return (args[0].window(shape, _times(indices, steps), self._may_pass_edge(op)),)

    @impl(ops.ModspanOp)
    def modspan(self, _: Interpreter, op: ops.ModspanOp, args: PythonValues) -> PythonValues:
        view: View = args[0]
        tiles, indices = args[1 : 1 + len(view.shape)], args[1 + len(view.shape) :]
        require_extents(tiles)
        shape: list[int] = []
        offsets: list[int] = []
        for axis, (extent, tile) in enumerate(zip(view.shape, tiles, strict=True)):
            full, rest = divmod(extent, tile)
            shape.append(extent if op.whole and axis in op.whole.data else rest or 1)
            offsets.append(tile * (indices[axis] if indices else full if rest else 0))
        return (view.window(shape, offsets, self._may_pass_edge(op)),)

    @impl(ops.WindowOp)
    def window(self, _: Interpreter, op: ops.WindowOp, args: PythonValues) -> PythonValues:
        return (args[0].window(*_lists(args[1:], 2), self._may_pass_edge(op)),)

    @impl(ops.RestrideOp)
    def restride(self, _: Interpreter, op: ops.RestrideOp, args: PythonValues) -> PythonValues:
        view: View = args[0]
        shape, strides, origin = _lists(args[1:], 3)
        require_extents(shape)
        view.require_whole()
        start = view.start.address
        require(_is_contiguous(view), "invalid-shape", "explicit strides need contiguous data")
        require(min(strides) >= 0, "invalid-shape", "a stride is negative")
        first = dot(origin, strides)
        last = first + dot([extent - 1 for extent in shape], strides)
        require(first >= 0 and last < view.size, "out-of-bounds", "this view leaves its parent")
        return (View.whole(view.buffer, shape, lambda at: start + first + dot(at, strides)),)

    @impl(ops.SpanAsOp)
    def span_as(self, _: Interpreter, op: ops.SpanAsOp, args: PythonValues) -> PythonValues:
        view: View = args[0]
        shape = args[1:]
        require_extents(shape)
        require(prod(shape) == view.size, "shape-mismatch", f"{view.shape} cannot become {shape}")
        view.require_whole()
        if _is_contiguous(view):
            start = view.start.address
            return (View.whole(view.buffer, shape, lambda at: start + ravel(at, shape)),)
        result = View.whole(
            view.buffer, shape, lambda at: view.address(unravel(ravel(at, shape), view.shape))
        )._replace(is_linear=False)
        if not all(isinstance(u, ops.DmaOp | ops.SpanOp | ops.OverlapOp) for u in users(op.result)):
            require(has_strides(result), "invalid-shape", "no strides express this shape")
        return (result,)

    @impl(ops.SqueezeOp)
    def sqz(self, _: Interpreter, op: ops.SqueezeOp, args: PythonValues) -> PythonValues:
        return (args[0].keep(op.kept.data),)

    @impl(ops.PickOp)
    def pick(self, _: Interpreter, op: ops.PickOp, args: PythonValues) -> PythonValues:
        view, index = args
        inner = range(1, len(view.shape))
        chosen = view.window(view.shape, [index, *(0 for _ in inner)], may_pass_edge=False)
        return (chosen.keep(inner),)

    @impl(ops.StridedOp)
    def strided(self, _: Interpreter, op: ops.StridedOp, args: PythonValues) -> PythonValues:
        buffer, start = args[0].start if isinstance(args[0], View) else args[0]
        shape, strides, valid = _lists(args[2:], 3)
        view = View.whole(buffer, shape, lambda at: start + args[1] + dot(at, strides))
        return (view._replace(frame=valid),)

    @impl(ops.SelectOp)
    def select(self, _: Interpreter, op: ops.SelectOp, args: PythonValues) -> PythonValues:
        index, options = args[0], args[1:]
        require(0 <= index < len(options), "out-of-bounds", f"there is no choice {index}")
        # A legalized choice stands for its frame, which may have any shape.
        written = not all(isinstance(option.owner, ops.StridedOp) for option in op.options)
        shapes = {option.shape for option in options if isinstance(option, View)}
        require(len(shapes) < 2 or not written, "shape-mismatch", "the choices differ in shape")
        return (options[index],)

    @impl(ops.AddressOp)
    def address(self, _: Interpreter, op: ops.AddressOp, args: PythonValues) -> PythonValues:
        return (Pointer(args[0].buffer, args[0].element(args[1:])),)

    @impl(ops.NullOp)
    def null(self, _: Interpreter, op: ops.NullOp, args: PythonValues) -> PythonValues:
        return (Pointer(Buffer([]), 0),)

    @impl(ops.GeometryOp)
    def geometry(self, _: Interpreter, op: ops.GeometryOp, args: PythonValues) -> PythonValues:
        view, field = args[0], op.field.data
        if field == "filled" or not isinstance(view, View):
            return (int(field != "filled" or isinstance(view, View)),)
        return (getattr(view, "shape" if field == "sizes" else field)[int(op.position.value)],)

    @impl(ops.OverlapOp)
    def overlap(self, _: Interpreter, op: ops.OverlapOp, args: PythonValues) -> PythonValues:
        cells = [view.buffer.cells_at(view.addresses()) for view in args]
        if len(cells) == 1:
            return (int(len(set(cells[0])) < len(cells[0])),)
        return (int(not set(cells[0]).isdisjoint(cells[1])),)

    @impl(ops.DisjointOp)
    def disjoint(self, _: Interpreter, op: ops.DisjointOp, args: PythonValues) -> PythonValues:
        cells = list(map(_cells, args[::2], args[1::2]))
        pairs = ((a, b) for n, a in enumerate(cells[: op.written_count]) for b in cells[n + 1 :])
        return (int(all(a.isdisjoint(b) for a, b in pairs)),)


def _cells(view: View, count: int) -> set[Cell]:
    low, high = sorted((view.start.address, view.start.address + count))
    return set(view.buffer.cells[low:high])
