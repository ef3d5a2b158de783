"""The ops that make, read and write buffers, or write messages."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls
from xdsl.ir import Operation, SSAValue

from .. import ops
from ..types import element_type, size_in_bytes
from .faults import UNINITIALIZED, Fault, Undefined, require
from .memory import Access, Buffer, Elements, Indices, Moment, Pointer, View, require_extents
from .scalars import binary, type_of

Callees = Mapping[str, Callable[..., Any]]
"""Stand-ins for C++ functions, by name. They get numbers, and `Elements` for pointers."""


def _spelled(value: Any, of: SSAValue) -> bytes:
    type = type_of(of)
    if type.name == "bool":
        return b"true" if value else b"false"
    return b"%f" % value if type.is_float else b"%d" % value


def _message(op: ops.MessageOp, operands: Sequence[SSAValue], values: PythonValues) -> bytes:
    return b"".join(op.pieces(list(map(_spelled, values, operands))))


@register_impls
@dataclass
class AccessFunctions(InterpreterFunctions):
    is_checked: bool
    """Whether the function's obligations have become `choreo.check` ops."""
    callees: Callees
    moment: Moment = ()
    output: bytearray = field(default_factory=bytearray)
    warnings: dict[tuple[Operation, str], Fault] = field(
        default_factory=dict[tuple[Operation, str], Fault]
    )

    def warn(self, op: Operation, fault: Fault) -> None:
        self.warnings.setdefault((op, fault.code), fault.at(op))

    def read(self, buffer: Buffer, address: int, access: Access) -> Any:
        value = buffer.read(address, access)
        if value is UNINITIALIZED:
            self.warn(access.op, UNINITIALIZED.fault)
        return value

    def read_all(self, view: View, access: Access) -> dict[Indices, Any]:
        return {at: self.read(view.buffer, n, access) for at, n in view.addresses().items()}

    def _access(self, op: ops.ElementOp) -> Access:
        if op.indices:
            return Access(op, self.moment)
        # `independent` speaks of buffers: such a loop may still sum into a scalar.
        return Access(op, tuple(step for step in self.moment if step[0].level != "lane"))

    @impl(ops.AllocOp)
    def alloc(self, _: Interpreter, op: ops.AllocOp, args: PythonValues) -> PythonValues:
        if not self.is_checked:  # passes may make empty arrays, for regions of no instances
            require_extents(args)
        # Nothing touches an arena itself, so its bytes need no cells.
        is_arena = any(isinstance(use.operation, ops.PlaceOp) for use in op.result.uses)
        return (View.dense(Buffer.undefined(0 if is_arena else prod(args)), args),)

    @impl(ops.PlaceOp)
    def place(self, _: Interpreter, op: ops.PlaceOp, args: PythonValues) -> PythonValues:
        arena: View = args[0]
        buffer = Buffer.undefined(prod(args[1:]))
        start, size = int(op.offset.value), size_in_bytes(element_type(op.result))
        fits = start + size * len(buffer.cells) <= arena.size and start % size == 0
        require(fits, "out-of-bounds", "this buffer is misaligned, or leaves its arena")
        arena.buffer.tenants.pop(op, None)
        for other, other_start, other_size in arena.buffer.tenants.values():
            for n, cell in enumerate(buffer.cells):
                low = start + n * size - other_start
                last = min((low + size - 1) // other_size, len(other.cells) - 1)
                for m in range(max(low // other_size, 0), last + 1):
                    buffer.overlaid.setdefault(n, []).append(other.cells[m])
                    other.overlaid.setdefault(m, []).append(cell)
        arena.buffer.tenants[op] = buffer, start, size
        return (View.dense(buffer, args[1:]),)

    @impl(ops.LoadOp)
    def load(self, _: Interpreter, op: ops.LoadOp, args: PythonValues) -> PythonValues:
        return (self.read(args[0].buffer, args[0].element(args[1:]), self._access(op)),)

    @impl(ops.StoreOp)
    def store(self, _: Interpreter, op: ops.StoreOp, args: PythonValues) -> PythonValues:
        args[0].buffer.write(args[0].element(args[1:-1]), args[-1], self._access(op))
        return ()

    @impl(ops.AtomicOp)
    def atomic(self, _: Interpreter, op: ops.AtomicOp, args: PythonValues) -> PythonValues:
        (buffer, address), kind, new = args[0], op.kind.data, args[-1]
        old = buffer.cell(address).value
        if isinstance(old, Undefined) and kind != "exch":
            self.warn(op, old.fault)
            new = old
        elif kind == "cas":
            new = new if old == args[1] else old
        elif kind != "exch":
            new = binary(kind, old, new, type_of(op.result))
        buffer.write(address, new, Access(op, self.moment), "atomic")
        return (old,)

    @impl(ops.PrefetchOp)
    def prefetch(self, _: Interpreter, op: ops.PrefetchOp, args: PythonValues) -> PythonValues:
        return ()

    @impl(ops.FillOp)
    def fill(self, _: Interpreter, op: ops.FillOp, args: PythonValues) -> PythonValues:
        view, value = args
        for address in view.addresses().values():
            view.buffer.write(address, value, Access(op, self.moment))
        return ()

    @impl(ops.FillOutsideOp)
    def outside(self, _: Interpreter, op: ops.FillOutsideOp, args: PythonValues) -> PythonValues:
        view, value, *box = args
        sizes, origin = box[: len(box) // 2], box[len(box) // 2 :]
        for at, address in view.addresses().items():
            if not all(0 <= i - low < n for i, low, n in zip(at, origin, sizes, strict=True)):
                view.buffer.write(address, value, Access(op, self.moment))
        return ()

    @impl(ops.CopyOp)
    def copy(self, _: Interpreter, op: ops.CopyOp, args: PythonValues) -> PythonValues:
        (source, destination), access = args[:2], Access(op, self.moment)
        require(source.shape == destination.shape, "shape-mismatch", "the shapes differ")
        values, addresses = self.read_all(source, access), destination.addresses()
        if not op.may_alias:
            read = {source.buffer.cell(address) for address in source.addresses().values()}
            apart = read.isdisjoint(map(destination.buffer.cell, addresses.values()))
            require(apart, "dma-overlap", "the sides overlap, and the copy is not `may_alias`")
        for at, address in addresses.items():
            destination.buffer.write(address, values[at], access)
        return ()

    @impl(ops.CallOp)
    def call(self, _: Interpreter, op: ops.CallOp, args: PythonValues) -> PythonValues:
        name, access = op.callee.data, Access(op, self.moment)
        require(name in self.callees, "unsupported", f"nothing stands in for the C++ of `{name}`")

        def passed(argument: Any) -> Any:
            if isinstance(argument, View):
                argument.require_whole()
                argument = argument.start
            return Elements(argument, access) if isinstance(argument, Pointer) else argument

        result = self.callees[name](*map(passed, args))
        return (result,) if op.result else ()

    @impl(ops.PrintOp)
    def print(self, _: Interpreter, op: ops.PrintOp, args: PythonValues) -> PythonValues:
        self.output += _message(op, op.values, args)
        return ()

    @impl(ops.CheckOp)
    def check(self, _: Interpreter, op: ops.CheckOp, args: PythonValues) -> PythonValues:
        if not args[0]:
            shown = tuple(0 if isinstance(value, Undefined) else value for value in args[1:])
            fault = Fault(op.code.data, _message(op, op.values, shown).decode(errors="replace"))
            if not op.is_warning:
                raise fault
            self.warn(op, fault)
        return ()
