"""What an op does to memory."""

from collections.abc import Sequence
from enum import Enum, auto
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.provenance import name_of
from choreo_dialect.types import PointerType, is_spanned

from .futures import Aliases


class Kind(Enum):
    READ = auto()
    WRITE = auto()
    ATOMIC = auto()
    MAY_READ = auto()  # by a callee, through a pointer to const
    MAY_WRITE = auto()  # by a callee, or by a statement with an error


class Access(NamedTuple):
    """`indices` name one element of `view`; without them, the access is to all of it."""

    op: Operation
    kind: Kind
    view: SSAValue
    indices: Sequence[SSAValue] | None = None

    @property
    def writes(self) -> bool:
        return self.kind not in (Kind.READ, Kind.MAY_READ)

    @property
    def is_certain(self) -> bool:
        return self.kind not in (Kind.MAY_READ, Kind.MAY_WRITE)


def passed_memory(argument: SSAValue) -> SSAValue | None:
    """The view or pointer that an argument of a call hands over."""
    while isinstance(cast := argument.owner, ops.HostCastOp):
        argument = cast.input
    return argument if is_spanned(argument.type) or isinstance(argument.type, PointerType) else None


def accesses(op: Operation) -> list[Access]:
    """The op's own accesses, not those of the ops inside it."""
    kind = type(op)
    if kind is ops.BinaryOp or kind is ops.CastOp:  # most ops; spares them the match below
        return []
    match op:
        case ops.LoadOp():
            return [Access(op, Kind.READ, op.view, op.indices)]
        case ops.StoreOp():
            return [Access(op, Kind.WRITE, op.view, op.indices)]
        case ops.DmaOp() | ops.CopyOp():
            return [Access(op, Kind.READ, op.source), Access(op, Kind.WRITE, op.destination)]
        case ops.FillOp() | ops.FillOutsideOp():
            return [Access(op, Kind.WRITE, op.view)]
        case ops.AtomicOp():
            return [Access(op, Kind.ATOMIC, op.address)]
        case ops.ReturnOp() if op.value and is_spanned(op.value.type):
            return [Access(op, Kind.READ, op.value)]
        case ops.CallOp() | ops.InvalidOp():
            constant = op.read_only.data if isinstance(op, ops.CallOp) and op.read_only else ()
            return [
                Access(op, Kind.MAY_READ if position in constant else Kind.MAY_WRITE, view)
                for position, view in enumerate(map(passed_memory, op.operands))
                if view is not None
            ]
        case _:
            return []


def accesses_by_root(
    program: Sequence[Operation], aliases: Aliases
) -> dict[SSAValue, list[Access]]:
    """For each buffer, the accesses that may touch it, in program order."""
    found: dict[SSAValue, list[Access]] = {}
    for op in program:
        for access in accesses(op):
            for root in aliases.roots(access.view):
                found.setdefault(root, []).append(access)
    return found


def is_parameter(root: SSAValue) -> bool:
    return isinstance(root, BlockArgument)


def buffer_name(root: SSAValue) -> str:
    return name_of(root) or "the buffer"


def view_name(view: SSAValue) -> str:
    """What a message calls a view."""
    prefix = ""
    while not name_of(view) and isinstance(op := view.owner, ops.ViewOp | ops.AddressOp):
        view, prefix = op.operands[0], "a view of "
    return prefix + (f"`{name}`" if (name := name_of(view)) else "a buffer")
