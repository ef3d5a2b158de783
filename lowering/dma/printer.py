"""C++ against `choreo_dma.h`. It decides nothing: the passes have."""

from __future__ import annotations

from collections.abc import Mapping

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.ops.engine import ReuseOp, ScratchpadOp, TransferOp, WaitChannelOp
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import find, walk
from choreo_dialect.types import spanned

from ..cpu.printer import CpuPrinter
from ..expressions import NotLegalized, call
from ..names import quoted
from ..translation_unit import print_unit


def print_for_dma(module: ModuleOp, machine: Mapping[str, int]) -> bytes:
    """`machine` has the macros that tell the runtime the machine's limits."""
    preamble = "".join(f"#define {name} {value}\n" for name, value in machine.items())
    preamble += '#include "choreo/dma/kernels.h"\n'
    return print_unit(
        module, "choreo.h", lambda op, macros: DmaPrinter(op, macros).print(), preamble
    )


def _where(op: Operation) -> str:
    return quoted(str(location_of(op)).encode(errors="replace"))


def _computes(op: Operation) -> bool:
    return isinstance(op, ops.CallOp | ops.AtomicOp) or (
        isinstance(op, ops.StoreOp | ops.LoadOp) and bool(op.indices)
    )


class DmaPrinter(CpuPrinter):
    def __init__(self, function: ops.FuncOp, macros: frozenset[str]) -> None:
        super().__init__(function, macros)
        self._is_computing = False
        self._has_transfers = bool(find(function, TransferOp))

    def prologue(self) -> None:
        if find(self.function, ScratchpadOp):
            claim = self.names.fresh("scratchpads")
            self.line(self.function, f"const co_claim {claim}({_where(self.function)});")
        self._drain_on_exceptions(self.function)

    def _drain_on_exceptions(self, op: Operation) -> None:
        if self._has_transfers:
            self.line(op, f"[[maybe_unused]] const co_drain {self.names.fresh('drain')}{{}};")

    def statement(self, op: Operation) -> None:
        """Tells the simulator of each piece of work between the calls of the driver."""
        inside = walk(op) if self._has_transfers and not self._is_computing else ()
        if not any(map(_computes, inside)) or find(op, (TransferOp, WaitChannelOp)):
            return super().statement(op)
        self.line(op, "co_computing();")
        self._is_computing = True
        super().statement(op)
        self._is_computing = False

    def target_statement(self, op: Operation) -> None:
        match op:
            case ScratchpadOp():
                self.define(op.result, call("co_scratchpad", [self._space(op.result)]).text)
            case ReuseOp():
                self._call(op, "co_reuse")
            case TransferOp():
                self._transfer(op)
            case WaitChannelOp():
                self._call(op, "co_wait", self.index(op.channel))
            case ops.CopyOp():
                strides = self.geometry(op.source, "strides")
                dims = self.records("co_dim", op.destination, "sizes", "strides", strides)
                function, *place = (
                    ("co_core_move", _where(op)) if op.may_alias else ("co_core_copy",)
                )
                self._call(op, function, *place, *self.texts((op.destination, op.source)), *dims)
            case ops.FillOp():
                axes = self.records("co_axis", op.view, "sizes", "strides")
                self._call(op, "co_core_fill", *self.texts(op.operands), *axes)
            case ops.FillOutsideOp():
                borders = self.records(
                    "co_border", op.view, "sizes", "strides", op.origin, op.sizes
                )
                self._call(op, "co_core_fill_outside", *self.texts(op.operands[:2]), *borders)
            case ops.DistributeOp() | ops.DeferOp() | ops.SlotsOp() | ops.DmaOp():
                raise NotLegalized(op)
            case _:
                super().target_statement(op)
                if isinstance(op, ops.AllocOp) and op.result in self.holders:
                    self._drain_on_exceptions(op)

    @staticmethod
    def _space(view: SSAValue) -> str:
        return f"CHOREO_{spanned(view).storage.upper()}"

    def _transfer(self, op: TransferOp) -> None:
        if op.channel is None:
            raise NotLegalized(op)
        arguments = [self.index(op.channel)]
        for side in (op.destination, op.source):
            pointer = self.value(side).text
            arguments += (pointer, f"co_space_of({pointer})" if op.anywhere else self._space(side))
        attributes = ", ".join(f"{name} = {value}" for name, value in op.attributes.items())
        arguments.append(self.value(op.padding).text if op.padding else "{}")
        arguments.append(quoted(attributes.encode()) if attributes else "nullptr")
        strides = (self.geometry(side, "strides") for side in (op.destination, op.source))
        rows = [
            list(map(self.index, row))
            for row in zip(self.geometry(op.source, "sizes"), *strides, strict=True)
        ]
        for row, before, whole in zip(
            rows, op.before, self.geometry(op.destination, "sizes"), strict=False
        ):
            row += (self.index(before), self.index(whole))
        extents = (f"co_run_of{{{', '.join(row)}}}" for row in rows)
        self._call(op, "co_transfer", *arguments, *extents)
