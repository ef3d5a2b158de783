"""The memory space of each view. Pointers to futures' data do not state theirs."""

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.traversal import find
from choreo_dialect.types import PointerType, element_type, is_spanned, spanned

from .types import SPACES, Memref, Type, stored_type


def _buffer_of(view: SSAValue) -> SSAValue:
    while isinstance(op := view.owner, ops.StridedOp | ops.AddressOp):
        view = op.operands[0]
    return view


class Spaces:
    """What may lie in several memory spaces is given the default one."""

    def __init__(self, function: ops.FuncOp) -> None:
        self._pointers: dict[SSAValue, list[SSAValue]] = {}
        """For each buffer of pointers, those that are stored in it."""
        for op in find(function, ops.StoreOp):
            if isinstance(op.value.type, PointerType):
                self._pointers.setdefault(_buffer_of(op.view), []).append(op.value)

    def of(self, *views: SSAValue) -> int:
        pending, seen, spaces = list(views), set[SSAValue](), set[int]()
        while pending:
            if (buffer := _buffer_of(pending.pop())) in seen:
                continue
            seen.add(buffer)
            if isinstance(op := buffer.owner, ops.SelectOp):
                pending += op.options
            elif isinstance(op, ops.LoadOp):
                pending += self._pointers.get(_buffer_of(op.view), ())
            elif not isinstance(op, ops.NullOp):
                spaces.add(SPACES[spanned(buffer).storage] if is_spanned(buffer.type) else 0)
        return spaces.pop() if len(spaces) == 1 else 0

    def element(self, view: SSAValue) -> Type:
        """The type of the elements of a view in memory."""
        if not isinstance(type := element_type(view), PointerType):
            return stored_type(type)
        targets = self._pointers.get(_buffer_of(view), ())
        return Memref.any_view(stored_type(type.data), 0, self.of(*targets))
