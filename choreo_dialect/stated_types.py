"""Verifying what result types state. Folds and passes take a number in a type to be true."""

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from . import ops
from .algebra.poly import Poly
from .ops.base import require
from .symbolic import Symbolic
from .traversal import blocks, enclosing, users
from .types import BoundedType, Dim, DimsType, is_spanned, spanned


def verify_types(op: Operation, meaning: Symbolic, stage: ops.Stage) -> None:
    """Once passes have rewritten an extent, it may be constant and no longer seen to be."""
    if not isinstance(op, ops.ChoreoOp) or isinstance(op, ops.FuncOp):
        return
    is_as_written = stage is ops.Stage.UNCHECKED
    if isinstance(op, ops.FutureDataOp):
        _verify_future_data(op)
    elif isinstance(op, ops.ReturnOp) and (function := enclosing(op, ops.FuncOp)):
        function.require_results(op.values)
    elif isinstance(op, ops.SelectOp) and is_spanned(op.result.type):
        for axis, dim in enumerate(spanned(op.result).dims):
            agrees = dim is None or any(spanned(o).dims[axis] == dim for o in op.options)
            require(agrees or not is_as_written, f"no choice has the extent {dim}")
    elif isinstance(op, ops.ViewOp | ops.AllocOp | ops.PlaceOp):
        _require_dims(spanned(op.result).dims, meaning.layout(op.result).sizes, is_as_written)
    if isinstance(op, ops.ViewOp) and stage <= ops.Stage.CHECKED:
        _verify_storage(op)
    for value in (*op.results, *(argument for block in blocks(op) for argument in block.args)):
        if isinstance(value.type, DimsType):
            _require_dims(value.type.data, meaning.components(value), is_as_written)
        elif isinstance(value.type, BoundedType):
            _require_dims([value.type.data], meaning.components(value)[1:], is_as_written)


def _require_dims(dims: Sequence[Dim], sizes: Sequence[Poly], is_as_written: bool) -> None:
    for dim, size in zip(dims, sizes, strict=True):
        is_unseen = size.constant is None and not (is_as_written and isinstance(dim, int))
        agrees = dim is None or dim == size.constant or is_unseen
        require(agrees, f"the type says {dim} for an extent of {size}")


def _verify_storage(op: ops.ViewOp) -> None:
    """Lowering moves buffers, and leaves their views the storage that the program stated."""
    view = op
    while isinstance(view, ops.ViewOp) and not isinstance(view, ops.StridedOp):
        view = view.parent_view.owner
    if not isinstance(view, ops.StridedOp):
        same = spanned(op.result).storage == spanned(op.parent_view).storage
        require(same, "a view keeps the storage", op.parent_view, op.result)


def _verify_future_data(op: ops.FutureDataOp) -> None:
    stated, futures = spanned(op.result), list[SSAValue]([op.future])
    for future in futures:
        for user in users(future):
            if isinstance(user, ops.RotateOp):
                futures += [other for other in user.futures if other not in futures]
            elif isinstance(user, ops.DmaOp) and user.future is future:
                held = spanned(user.destination)
                alike = (held.element, held.rank) == (stated.element, stated.rank) and all(
                    dim in (None, own) for dim, own in zip(stated.dims, held.dims, strict=True)
                )
                message = "the future may hold a destination of another type"
                require(alike, message, user.destination, op.result)
