"""The ops that make, read and write buffers, or write messages."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from math import prod
from typing import Any

from xdsl.interpreter import Interpreter, InterpreterFunctions, PythonValues, impl, register_impls
from xdsl.ir import Operation, SSAValue

from .. import ops
from ..types import element_type, scalar, size_in_bytes, spanned
from .faults import UNINITIALIZED, Fault, Findings, Undefined, require
from .history import Access, Transfer
from .memory import Buffer, Elements, Pointer, View, every_index, require_extents
from .scalars import binary, convert, type_of
from .strands import Strand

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
    strand: Strand
    """The one that is running."""
    findings: Findings = field(default_factory=Findings)
    output: bytearray = field(default_factory=bytearray)
    warnings: dict[tuple[Operation, str], Fault] = field(
        default_factory=dict[tuple[Operation, str], Fault]
    )

    def warn(self, op: Operation, fault: Fault) -> None:
        self.warnings.setdefault((op, fault.code), fault.at(op))

    def access(self, op: Operation, transfer: Transfer | None = None) -> Access:
        clock, team = self.strand.clock, self.strand.team
        agent, tick = (transfer, 0) if transfer else (clock, clock.tick)
        return Access(op, agent, tick, clock, team and team.op, self.findings)

    def _element_access(self, op: ops.ElementOp) -> Access:
        access, own = self.access(op), self.strand.own_clock
        # `independent` speaks of buffers: such a loop may still sum into a scalar.
        if access.clock is own or op.indices:
            return access
        return access._replace(agent=own, tick=own.tick)

    def note_reading(self, op: Operation, values: Sequence[Any]) -> None:
        if Undefined in set(map(type, values)) and any(v is UNINITIALIZED for v in values):
            self.warn(op, UNINITIALIZED.fault)

    @impl(ops.AllocOp)
    def alloc(self, _: Interpreter, op: ops.AllocOp, args: PythonValues) -> PythonValues:
        if not self.is_checked:  # passes may make empty arrays, for regions of no instances
            require_extents(args)
        # Nothing touches an arena itself, so its bytes need no cells.
        is_arena = any(isinstance(use.operation, ops.PlaceOp) for use in op.result.uses)
        buffer = Buffer.undefined(0 if is_arena else prod(args), spanned(op.result).storage)
        return (View.dense(buffer, args),)

    @impl(ops.PlaceOp)
    def place(self, _: Interpreter, op: ops.PlaceOp, args: PythonValues) -> PythonValues:
        arena: View = args[0]
        buffer = Buffer.undefined(prod(args[1:]), spanned(op.result).storage)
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
        value = args[0].buffer.read(args[0].element(args[1:]), self._element_access(op))
        if value is UNINITIALIZED:
            self.warn(op, UNINITIALIZED.fault)
        return (value,)

    @impl(ops.StoreOp)
    def store(self, _: Interpreter, op: ops.StoreOp, args: PythonValues) -> PythonValues:
        args[0].buffer.write(args[0].element(args[1:-1]), args[-1], self._element_access(op))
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
        buffer.update_tile([address], [new], self.access(op))
        return (old,)

    @impl(ops.PrefetchOp)
    def prefetch(self, _: Interpreter, op: ops.PrefetchOp, args: PythonValues) -> PythonValues:
        return ()

    @impl(ops.FillOp)
    def fill(self, _: Interpreter, op: ops.FillOp, args: PythonValues) -> PythonValues:
        args[0].fill(args[1], self.access(op))
        return ()

    @impl(ops.FillOutsideOp)
    def outside(self, _: Interpreter, op: ops.FillOutsideOp, args: PythonValues) -> PythonValues:
        view, value, *box = args
        sizes, origin = box[: len(box) // 2], box[len(box) // 2 :]
        outside = [
            address
            for at, address in zip(every_index(view.present), view.addresses(), strict=True)
            if not all(0 <= i - low < n for i, low, n in zip(at, origin, sizes, strict=True))
        ]
        view.buffer.write_tile(outside, [value] * len(outside), self.access(op))
        return ()

    @impl(ops.CopyOp)
    def copy(self, _: Interpreter, op: ops.CopyOp, args: PythonValues) -> PythonValues:
        (source, destination), access = args[:2], self.access(op)
        require(source.shape == destination.shape, "shape-mismatch", "the shapes differ")
        self.note_reading(op, values := source.read(access, UNINITIALIZED))
        if not op.may_alias:
            read, written = (set(view.buffer.cells_at(view.addresses())) for view in args[:2])
            apart = read.isdisjoint(written)
            require(apart, "dma-overlap", "the sides overlap, and the copy is not `may_alias`")
        destination.write(values, access)
        return ()

    @impl(ops.ConvertOp)
    def convert_row(self, _: Interpreter, op: ops.ConvertOp, args: PythonValues) -> PythonValues:
        (source, destination), access = args, self.access(op)
        require(source.shape == destination.shape, "shape-mismatch", "the shapes differ")
        self.note_reading(op, values := source.read(access, UNINITIALIZED))
        type = scalar(element_type(op.destination))
        assert type is not None
        destination.write(
            [v if isinstance(v, Undefined) else convert(v, type) for v in values], access
        )
        return ()

    @impl(ops.GatherOp)
    def gather(self, _: Interpreter, op: ops.GatherOp, args: PythonValues) -> PythonValues:
        (source, offset, indices, destination), access = args, self.access(op)
        require(indices.shape == destination.shape, "shape-mismatch", "the shapes differ")
        places = (offset + op.scale.value * index for index in indices.read(access, UNINITIALIZED))
        values = [source.buffer.read(source.element([place]), access) for place in places]
        self.note_reading(op, values)
        destination.write(values, access)
        return ()

    @impl(ops.CallOp)
    def call(self, _: Interpreter, op: ops.CallOp, args: PythonValues) -> PythonValues:
        name, access = op.callee.data, self.access(op)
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
