"""Points-to analysis, for IR in which futures have become variables that hold pointers."""

from collections.abc import Iterable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.effects import accesses
from choreo_dialect.ops.memory import tiling_of
from choreo_dialect.traversal import walk
from choreo_dialect.types import PointerType, element_type, size_in_bytes

from .accesses import is_parameter
from .alias import Aliases


class Touch(NamedTuple):
    root: SSAValue
    writes: bool


class Pointers:
    """Flow-insensitive: a loaded pointer may be any pointer ever stored in the same buffer."""

    def __init__(self, function: ops.FuncOp) -> None:
        program = walk(function)
        self._aliases = Aliases(function, program)
        self._stored: dict[SSAValue, list[SSAValue]] = {}
        self._roots: dict[SSAValue, list[SSAValue]] = {}
        for op in program:
            if isinstance(op, ops.StoreOp) and isinstance(op.value.type, PointerType):
                for holder in self._aliases.roots(op.view):
                    self._stored.setdefault(holder, []).append(op.value)
        atomics = (op for op in program if isinstance(op, ops.AtomicOp))
        self.atomic_roots = {root for op in atomics for root in self.roots(op.address)}
        """The buffers that atomics access. They cannot be in thread-local memory, which has none.
        """

    def roots(self, view: SSAValue) -> list[SSAValue]:
        if view not in self._roots:
            found, seen = dict[SSAValue, None](), {view}
            pending = [view]
            for root in (root for each in pending for root in self._aliases.roots(each)):
                if isinstance(load := root.owner, ops.LoadOp):
                    holders = self._aliases.roots(load.view)
                    stored = [v for h in holders for v in self._stored.get(h, ()) if v not in seen]
                    pending += stored
                    seen.update(stored)
                elif not isinstance(root.owner, ops.NullOp):
                    found[root] = None
            self._roots[view] = list(found)
        return self._roots[view]

    def sources(self, pointer: SSAValue) -> list[SSAValue]:
        """The addresses that a loaded pointer may hold, or [] if any of them is unknown."""
        found, pending = list[SSAValue](), [pointer]
        for value in pending:
            if isinstance(load := value.owner, ops.LoadOp):
                stored = (
                    v for h in self._aliases.roots(load.view) for v in self._stored.get(h, ())
                )
                pending += [v for v in dict.fromkeys(stored) if v not in pending]
            elif isinstance(value.owner, ops.AddressOp):
                found.append(value)
            elif not isinstance(value.owner, ops.NullOp):
                return []
        return found

    def touches(self, program: Iterable[Operation]) -> list[Touch]:
        found = (
            Touch(root, access.writes)
            for op in program
            for access in accesses(op)
            for root in self.roots(access.view)
        )
        return list(dict.fromkeys(found))

    def is_kept(self, root: SSAValue) -> bool:
        """Whether the buffer escapes: a pointer into it is stored somewhere."""
        stored = (value for values in self._stored.values() for value in values)
        return any(root in self._aliases.roots(value) for value in stored)


def _extent(op: ops.PlaceOp) -> range:
    size = int(ops.constant_of(op.sizes[0]) or 1 << 40) * size_in_bytes(element_type(op.result))
    size = tiling.size if (tiling := tiling_of(op.result)) else size
    return range(int(op.offset.value), int(op.offset.value) + max(size, 1))


def overlap(a: SSAValue, b: SSAValue) -> bool:
    first, second = a.owner, b.owner
    if isinstance(first, ops.PlaceOp) and isinstance(second, ops.PlaceOp):
        x, y = _extent(first), _extent(second)
        return first.arena is second.arena and x.start < y.stop and y.start < x.stop
    return a is b or (is_parameter(a) and is_parameter(b))
