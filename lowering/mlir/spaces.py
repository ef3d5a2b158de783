"""The memory space of each view. Pointers to futures' data do not state theirs."""

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.traversal import find, users
from choreo_dialect.types import PointerType, element_type, is_spanned, spanned

from .types import SPACES, Memref, Type, stored_type


def _buffer_of(view: SSAValue) -> SSAValue:
    while isinstance(op := view.owner, ops.StridedOp | ops.AddressOp):
        view = op.operands[0]
    return view


def reserves(slots: SSAValue) -> list[ops.ReserveOp]:
    return [user for user in users(slots) if isinstance(user, ops.ReserveOp)]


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
            elif isinstance(op, ops.ReserveOp):  # Some views of a slot state its storage.
                uses = (use for each in reserves(op.slots) for use in users(each.result))
                stated = (spanned(use.result) for use in uses if isinstance(use, ops.StridedOp))
                spaces.add(max((SPACES[type.storage] for type in stated), default=0))
            elif is_spanned(buffer.type):
                spaces.add(SPACES[spanned(buffer).storage])
        return spaces.pop() if len(spaces) == 1 else 0

    def element(self, view: SSAValue) -> Type:
        """The type of the elements of a view in memory."""
        if not isinstance(type := element_type(view), PointerType):
            return stored_type(type)
        targets = self._pointers.get(_buffer_of(view), ())
        return Memref.any_view(stored_type(type.data), 0, self.of(*targets))
