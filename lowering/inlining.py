"""Decides which values are inlined into larger C++ expressions, and which get a variable."""

from collections import Counter
from collections.abc import Sequence

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.extension import is_printable
from choreo_dialect.ops.engine import TransferOp
from choreo_dialect.ops.hopper import FinishStoresOp, TensorCopyOp, TiledOp
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.traversal import blocks, is_defined_in

_DEEPEST_EXPRESSION = 24


def streamed_store(loop: ops.ForOp) -> ops.StoreOp | None:
    """The store of a `streaming` loop, unless editing has left the loop unfit for that hint."""
    store = loop.sole_store if loop.streaming and loop.independent and loop.step == 1 else None
    if store is None or tuple(store.indices) != (loop.variable,):
        return None
    view = store.view.owner
    is_row = isinstance(view, ops.StridedOp) and ops.constant_of(view.strides[0]) == 1
    return store if is_row and not is_defined_in(store.view, loop) else None


def untiled(view: SSAValue) -> SSAValue:
    return op.view if isinstance(op := view.owner, TiledOp) else view


def printed_operands(op: Operation) -> Sequence[SSAValue]:
    """The values that the op's C++ mentions. A view is a pointer, so users print its geometry."""

    def geometry(view: SSAValue, *fields: str) -> list[SSAValue]:
        owner = untiled(view).owner
        is_strided = isinstance(owner, ops.StridedOp)
        return [v for field in fields for v in getattr(owner, field)] if is_strided else []

    match op:
        case ops.StridedOp():
            return op.operands[:2]
        case ops.ElementOp():
            pairs = zip(op.indices, geometry(op.view, "strides"), strict=False)
            return [
                *op.operands,
                *(stride for index, stride in pairs if ops.constant_of(index) != 0),
            ]
        case ops.CopyOp():
            return [
                *op.operands,
                *geometry(op.source, "strides"),
                *geometry(op.destination, "sizes", "strides"),
            ]
        case TransferOp():
            padded = ("sizes",) if op.padding else ()
            return [
                *op.operands,
                *geometry(op.source, "sizes", "strides"),
                *geometry(op.destination, *padded, "strides"),
            ]
        case ops.FillOp() | ops.FillOutsideOp():
            return [*op.operands, *geometry(op.view, "sizes", "strides")]
        case ops.RowOp():
            total = geometry(op.source, "sizes") if isinstance(op, ops.GatherOp) else ()
            return [*op.operands, *total, *geometry(op.rows[-1], "sizes")]
        case ops.GroupOp():
            # Only a GPU's threads stop at the edge of a view; a CPU has padded it by now.
            fields = ("strides", "valid") if getattr(op, "method", None) else ("strides",)
            return [*op.operands, *(v for view in op.operands for v in geometry(view, *fields))]
        case TensorCopyOp():
            return [value for value in op.operands if value is not op.tensor]
        case FinishStoresOp():
            return ()
        case ops.OverlapOp():
            pointers = op.views if len(op.views) > 1 else ()
            return [
                *pointers,
                *(v for view in op.views for v in geometry(view, "valid", "strides")),
            ]
        case ops.SelectOp():
            return (
                [op.index, *op.operands]
                if len(op.options) > 2
                else op.operands[len(op.options) == 1 :]
            )
        case ops.ForOp() if store := streamed_store(op):
            return [*op.operands, *geometry(store.view, "sizes")]
        case ops.PlaceOp():
            return op.operands[:1]
        case ops.AllocOp() if op.place and op.place.data == "stack":
            return ()
        case _ if is_printable(op):
            shapes = (v for view in op.operands for v in geometry(view, "sizes", "strides"))
            return [*op.operands, *shapes] * 2  # Its text may use each more than once.
        case _:
            return op.operands


def is_alias(op: Operation) -> bool:
    """Whether the op's C++ is no longer than a name for it would be."""
    if isinstance(op, ops.StridedOp):
        return ops.constant_of(op.offset) == 0
    if isinstance(op, ops.CastOp):
        return op.keeps_value and op.result.name_hint is None
    if isinstance(op, ops.PickOp):
        return is_fragment(op.result)
    return isinstance(
        op, ops.ConstantOp | ops.NullOp | ops.HostLiteralOp | ops.EventSlotOp | TiledOp
    )


class Inlining:
    def __init__(self, function: ops.FuncOp) -> None:
        self.uses = Counter[SSAValue]()
        self.inlined: set[Operation] = set()
        self.omitted: set[Operation] = set()
        """Ops that get no statement: they are inlined or unused."""
        self.offered: set[SSAValue] = set()
        """The values that count as used because another dialect's op may spell them."""
        self._user: dict[SSAValue, Operation] = {}
        self._root: dict[Operation, tuple[Operation, int]] = {}
        self._effects_after: dict[Operation, int] = {}
        self._plan(function.block)

    def is_printed(self, op: Operation) -> bool:
        return op in self.inlined or op not in self.omitted

    def _plan(self, block: Block) -> None:
        """Plan backwards, so that all of a value's uses are counted before its definition."""
        effects = 0
        op = block.last_op
        while op is not None:
            for inner in blocks(op):
                self._plan(inner)
            is_value = isinstance(op, ops.PureOp | ops.LoadOp) or self._is_conditional(op)
            effects += not is_value
            self._effects_after[op] = effects
            count = self.uses[op.results[0]] if is_value else 1
            if count and is_value and self._inline(op, count, effects):
                self.inlined.add(op)
            if not count or op in self.inlined:
                self.omitted.add(op)
            for operand in printed_operands(op) if count else ():
                self.uses[operand] += count if is_alias(op) else 1
                self._user[operand] = op
                if is_printable(op) or (is_alias(op) and op.results[0] in self.offered):
                    self.offered.add(operand)
            op = op.prev_op

    def _is_conditional(self, op: Operation) -> bool:
        """Whether `op` is a `choreo.if` that can be written as `?:`."""
        inside = (inner for block in blocks(op) for inner in block.ops)
        return bool(op.regions and op.results) and all(
            i in self.omitted or isinstance(i, ops.ResultOp) for i in inside
        )

    def _inline(self, op: Operation, count: int, effects: int) -> bool:
        result = op.results[0]
        user = self._user[result]
        root, depth = self._root.get(user, (user, 0))
        if is_alias(op):
            self._root[op] = root, depth
            return True
        named = result.name_hint is not None and not isinstance(op, ops.LoadOp)
        if count > 1 or named or depth >= _DEEPEST_EXPRESSION or root.parent is not op.parent:
            return False
        if isinstance(root, ops.ForOp | ops.ParallelOp):
            return False  # a bound is evaluated again for each iteration
        reads_memory = not isinstance(op, ops.PureOp)
        if reads_memory and self._effects_after[root] != effects:
            return False
        self._root[op] = root, depth + 1
        return True
