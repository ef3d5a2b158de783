"""The `mma` statements and the reductions, on whole tiles. Only a product needs NumPy."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from functools import reduce
from typing import Any

from xdsl.interpreter import PythonValues
from xdsl.ir import Attribute, SSAValue

from .. import ops
from ..ops.products import computed_in, is_fragment
from ..scalar_table import ROWS
from ..types import SCALARS, Scalar, element_type, scalar
from .accesses import AccessFunctions
from .clocks import Fork
from .faults import Undefined, require
from .futures import Issued
from .history import Access, Transfer
from .memory import Buffer, View, refitted
from .scalars import binary, convert

_STALE = Undefined("uninitialized-read", "this was computed from what nothing has written")
"""Rows of an operand may hold anything, as long as nothing depends on their results."""


class BlockFragment(Buffer):
    """One that block code declares. Its own cells are those of a group that has not used it."""

    def __init__(self, count: int) -> None:
        super().__init__(Buffer.undefined(count).cells)
        self.by_group: dict[int, Buffer] = {}

    def of_group(self, group: int | None) -> Buffer:
        if group is None:
            return self
        if group not in self.by_group:
            self.by_group[group] = Buffer.of(cell.value for cell in self.cells)
            for own, cell in zip(self.by_group[group].cells, self.cells, strict=True):
                own.history = cell.history
        return self.by_group[group]


def _info(type: Attribute) -> Scalar:
    info = scalar(type)
    assert info is not None
    return info


def _element(view: SSAValue) -> Scalar:
    return _info(element_type(view))


def _kept_in(view: SSAValue) -> Scalar:
    """Sums of narrow floats are kept in f32, as the language allows."""
    return _info(computed_in(element_type(view)))


def _zero(view: SSAValue) -> float:
    return 0.0 if _element(view).is_float else 0


def _mapped(values: Sequence[Any], function: Callable[[Any], Any]) -> list[Any]:
    """Tiles repeat few values. Zeros are not looked up, as -0.0 equals 0.0."""
    table = {v: _STALE if isinstance(v, Undefined) else function(v) for v in set(values) if v}
    return [table[v] if v else function(v) for v in values]


class Products:
    def __init__(self, memory: AccessFunctions) -> None:
        self._memory = memory
        self._in_flight: list[Transfer] = []

    def note_trigger(self, op: ops.TriggerOp, threads: int) -> None:
        self._in_flight = [product for product in self._in_flight if product.is_in_flight]
        for product in self._in_flight:
            if product.party & threads and op not in product.releases:
                product.releases.append(op)

    def begin(self, op: ops.GroupOp, args: PythonValues) -> list[int | None]:
        """Gives the groups that the statement runs for."""
        strand = self._memory.strand
        sets = [
            a.buffer for a in args if isinstance(a, View) and isinstance(a.buffer, BlockFragment)
        ]
        groups: list[int | None] = [strand.group]
        if strand.group is None and sets:
            groups = [*sorted({group for each in sets for group in each.by_group}), None]
        for product in self._in_flight if isinstance(op, ops.MmaOp) or sets else ():
            if product.party & strand.threads:  # the products of a group run in order
                product.land()
        return groups

    def run(self, op: ops.GroupOp, args: PythonValues) -> Issued | None:
        strand, groups = self._memory.strand, self.begin(op, args)
        for name, view in zip(op.operands, args, strict=True):
            if is_fragment(name):
                view.require_whole()
        operands = [[in_group(arg, group) for arg in args] for group in groups]

        if isinstance(op, ops.MmaOp):
            product = Transfer(op, strand.clock, [])
            self._in_flight = [other for other in self._in_flight if other.is_in_flight]
            self._in_flight += [product] if op.asynchronous else []
            access = self._memory.access(op, product if op.asynchronous else None)
            for each in operands:
                _multiply(op, *each[: 1 + len(op.inputs)], access=access)
            return Issued(product)
        access = self._memory.access(op)
        if isinstance(op, ops.MmaStoreOp) and len(groups) > 1:
            fork = Fork(strand.clock)
            for each in operands[:-1]:
                clock = fork.child()
                _store(op, each, access._replace(agent=clock, tick=0, clock=clock))
            fork.join()
        else:
            for each in operands:
                _STATEMENTS[type(op)](op, each, access)
        return None


def in_group(operand: Any, group: int | None) -> Any:
    if isinstance(operand, View) and isinstance(operand.buffer, BlockFragment):
        return operand._replace(buffer=operand.buffer.of_group(group))
    return operand


def _fill(op: ops.MmaFillOp, args: Sequence[Any], access: Access) -> None:
    args[0].fill(args[1], access)


def _update(op: ops.MmaUpdateOp, args: Sequence[Any], access: Access) -> None:
    (sums, value), kind, type = args, op.kind.data, _kept_in(op.fragment)

    updated = _mapped(sums.read(access, 0), lambda sum: _combined(kind, sum, value, type))
    sums.write(updated, access)


def _combined(kind: str, first: Any, second: Any, type: Scalar) -> Any:
    if Undefined in (first.__class__, second.__class__):
        return _STALE
    if type.is_float or type.bytes == 8:
        return binary(kind, first, second, type)
    wide = binary(kind, first, second, SCALARS["s64"])  # integer sums wrap
    return wide if isinstance(wide, Undefined) else convert(wide, type)


def accumulate(op: ops.AccumulateOp, args: Sequence[Any], access: Access) -> None:
    """Sums are kept whole, so `choreo.all_reduce` has nothing to add."""
    (vector, _, value), address = args, args[0].element(args[1:2])
    total = _combined("add", vector.buffer.cell(address).value, value, _kept_in(op.view))
    vector.buffer.update_tile([address], [total], access)


def _all_reduce(op: ops.AllReduceOp, args: Sequence[Any], access: Access) -> None:
    args[0].write(args[0].read(access, 0), access)


def _reduce(op: ops.ReduceOp, args: Sequence[Any], access: Access) -> None:
    (vector, matrix), type = args, _info(op.combined_in)
    kind, length = "add" if op.kind.data == "sum" else "max", matrix.shape[op.axis]
    values = matrix.keep((1 - op.axis, op.axis)).read(access, 0)
    totals = [
        reduce(lambda a, b: _combined(kind, a, b, type), values[start : start + length])
        for start in range(0, len(values), length)
    ]
    vector.write(_mapped(totals, lambda total: convert(total, _element(op.vector))), access)


def _load(op: ops.MmaLoadOp, args: Sequence[Any], access: Access) -> None:
    view, fragment = args
    extents = dict(zip(op.axes, fragment.shape, strict=True))
    shape = tuple(extents.get(axis, 1) for axis in range(len(view.shape)))
    _require_shape(view, shape, may_be_smaller=op.corner is not None)
    zero, type = _zero(op.view), _element(op.fragment)
    values = refitted(view.read(access, zero), view.shape, shape, zero)
    if type != _element(op.view):
        values = _mapped(values, lambda value: convert(value, type))
    fragment.write(values, access)


def _store(op: ops.MmaStoreOp, args: Sequence[Any], access: Access) -> None:
    fragment, view, *limits = args
    fragment = fragment.keep((1, 0)) if op.transposed else fragment
    _require_shape(view, fragment.shape, may_be_smaller=op.corner is not None)
    view = view.corner(op.oriented(limits)) if limits else view
    values, type = fragment.corner(view.present).read(access, 0), _element(op.view)
    converted = _mapped(values, lambda value: convert(value, type))
    view.buffer.write_tile(view.addresses(), converted, access)


def _require_shape(view: View, shape: Sequence[int], *, may_be_smaller: bool) -> None:
    pairs = zip(view.shape, shape, strict=True)
    fits = all(size == room or (size < room and may_be_smaller) for size, room in pairs)
    require(fits, "shape-mismatch", f"the view is {list(view.shape)}, the matrix {list(shape)}")


_STATEMENTS: dict[type[ops.GroupOp], Callable[[Any, Sequence[Any], Access], None]] = {
    ops.MmaFillOp: _fill,
    ops.MmaUpdateOp: _update,
    ops.MmaLoadOp: _load,
    ops.MmaStoreOp: _store,
    ops.ReduceOp: _reduce,
    ops.AllReduceOp: _all_reduce,
}


def _expanded(kept: Any, words: Any, word_bytes: int) -> Any:
    """The dense rows of a sparse operand. Each kept column has two bits for its position."""
    import numpy

    rows, count = map(int, kept.shape)
    column = numpy.arange(count)
    word, place = numpy.divmod(column, 4 * word_bytes)
    positions = words.astype(numpy.int64)[:, word] >> 2 * place & 3
    dense = numpy.zeros((rows, 2 * count), kept.dtype)
    dense[numpy.arange(rows)[:, None], column // 2 * 4 + positions] = kept
    return dense


def _multiply(op: ops.MmaOp, *views: View, access: Access) -> None:
    import numpy

    sums, a, b, *metadata = views
    kept, addresses = _kept_in(op.sums), sums.addresses()
    exact = numpy.float64 if kept.is_float else numpy.int64

    def matrix(values: list[Any], shape: Sequence[int]) -> tuple[Any, Any]:
        """The numbers, and where there are none."""
        stale = numpy.zeros(len(values), bool)
        if Undefined in set(map(type, values)):
            stale = numpy.array([isinstance(value, Undefined) for value in values])
            values = [0 if isinstance(value, Undefined) else value for value in values]
        return numpy.array(values, exact).reshape(shape), stale.reshape(shape)

    # Both become [rows, K].
    a, b = (v if axis else v.keep((1, 0)) for v, axis in zip((a, b), op.depth_axes, strict=True))
    (left, left_stale), (right, right_stale) = (matrix(v.read(access, 0), v.shape) for v in (a, b))
    for bits in metadata:
        words, unknown = matrix(bits.read(access, 0), bits.shape)
        left = _expanded(left, words, _element(op.inputs[2]).bytes)
        left_stale = left_stale | unknown.any(axis=1, keepdims=True)
    old, stale = matrix([cell.value for cell in sums.buffer.cells_at(addresses)], sums.shape)
    with numpy.errstate(all="ignore"):
        new = (old + left @ right.T).astype(ROWS[kept.name].numpy)
    values: list[Any] = new.ravel().tolist()
    stale = stale | left_stale.any(axis=1)[:, None] | right_stale.any(axis=1)
    for n in numpy.flatnonzero(stale):
        values[n] = _STALE
    if is_fragment(op.sums):  # a product may follow one that is in flight
        sums.buffer.update_tile(addresses, values, access)
    else:
        sums.buffer.read_tile(addresses, access)
        sums.buffer.write_tile(addresses, values, access)
