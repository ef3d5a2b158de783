"""The statements of a kernel that use fragments, tiled buffers and tensor copies."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.ops.hopper import (
    DrainOp,
    FinishStoresOp,
    ProxyFenceOp,
    RegistersOp,
    TensorCopyOp,
    TiledOp,
)
from choreo_dialect.ops.memory import tiling_of
from choreo_dialect.ops.products import computed_in, fragment_of, is_fragment
from choreo_dialect.types import element_type, scalar

from ..expressions import Expr, NotLegalized, call, cpp_bool
from ..statements import Statements
from .wgmma import Wgmma

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/"}


class TensorPrinter:
    """Writes through the kernel's printer."""

    def __init__(self, printer: Statements) -> None:
        self.printer = printer
        self.instructions: dict[Wgmma, None] = {}

    def value(self, op: Operation) -> Expr | None:
        printer = self.printer
        if isinstance(op, TiledOp) and (tiling := tiling_of(op.buffer)):
            arguments = ", ".join(map(str, (printer.type(element_type(op.view)), *tiling)))
            return call(f"co_tiled<{arguments}>", printer.texts((op.buffer, op.view)))
        if isinstance(op, ops.PickOp) and is_fragment(op.result):
            return Expr(f"{printer.value(op.source).text}[{printer.index(op.index)}]")
        return None

    def statement(self, op: Operation) -> str | None:
        printer = self.printer
        match op:
            case ops.FragmentOp():
                arrays = "".join(f"[{extent}]" for extent in op.dims[:-2])
                name = printer.names.of(op.result, "fragment")
                return f"[[maybe_unused]] {self._fragment_type(op)} {name}{arrays}"
            case ops.MmaFillOp():
                return call("co_fill_fragment", printer.texts(op.operands)).text
            case ops.MmaUpdateOp():
                fragment, value = printer.texts(op.operands)
                return f"{fragment}.co_update<'{_OPERATORS[op.kind.data]}'>({value})"
            case ops.MmaLoadOp() if op.method and (holds := fragment_of(op.fragment).holds):
                matrix = self._matrix(op.view, transposed=holds.data.endswith("transposed"))
                return (
                    f"{printer.value(op.fragment).text}.co_load<co_by_{op.method.data}>({matrix})"
                )
            case ops.MmaStoreOp() if op.method:
                matrix = self._matrix(op.view, op.limits, transposed=op.transposed is not None)
                return (
                    f"{printer.value(op.fragment).text}.co_store<co_by_{op.method.data}>({matrix})"
                )
            case ops.MmaOp() if op.method:
                return self._product(op, op.method.data)
            case DrainOp():
                return call(f"co_drain<{op.pending.data}>", printer.texts(op.fragments)).text
            case FinishStoresOp():
                return f"co_finish_stores<{cpp_bool(op.reads)}>()"
            case ProxyFenceOp():
                return f"co_proxy_fence<{cpp_bool(op.all)}>()"
            case RegistersOp():
                return f"co_set_registers<{cpp_bool(op.grows)}, {op.count.data}>()"
            case _:
                return None

    def slot(self, slot: SSAValue) -> str:
        op, printer = ops.slot_of(slot), self.printer
        method = "co_ring" if op.ring else "co_slot"
        return f"{printer.names.of(op.event)}.{method}({printer.index(op.index)})"

    def copy(self, op: TensorCopyOp) -> str:
        printer = self.printer
        arguments = printer.texts((op.map, op.tile))
        if op.slot:
            event = printer.names.of(ops.slot_of(op.slot).event)
            arguments.append(
                f"{event}.co_expect<{cpp_bool(op.arrives)}>({self.slot(op.slot)}, {op.bytes})"
            )
        function = f"co_tensor_{'load' if op.slot else 'store'}<{op.panels.data}>"
        return call(function, (*arguments, *map(printer.index, op.origin))).text

    def _fragment_type(self, op: ops.FragmentOp) -> str:
        if not (op.holds and op.warps):
            raise NotLegalized(op)
        element, (rows, columns), holds = element_type(op.result), op.dims[-2:], op.holds.data
        if holds == "sums":
            sum = self.printer.type(computed_in(element))
            return f"co_sums<{sum}, {rows}, {columns}, {op.warps.data}>"
        rows, depth = (columns, rows) if holds.endswith("transposed") else (rows, columns)
        words = 4 if holds.startswith("a") else 2
        return (
            f"co_operand<{self.printer.type(element)}, {rows}, {depth}, {op.warps.data}, {words}>"
        )

    def _matrix(self, view: SSAValue, limits: Sequence[SSAValue] = (), *, transposed: bool) -> str:
        printer, order = self.printer, slice(None, None, -1 if transposed else 1)
        strides, valid = (
            list(map(printer.index, printer.geometry(view, field)))[order]
            for field in ("strides", "valid")
        )
        for axis, limit in enumerate(limits):
            valid[axis] = f"co_min(s64({valid[axis]}), s64({printer.index(limit)}))"
        return call("co_matrix_at", (printer.value(view).text, *strides, *valid)).text

    def _product(self, op: ops.MmaOp, method: Sequence[str]) -> str:
        printer, (_, n, k) = self.printer, op.shape
        arguments = printer.texts([op.sums])
        for view, axis, read in zip((op.a, op.b), op.depth_axes, method[1:], strict=True):
            if read == "registers":
                arguments.append(printer.value(view).text)
            elif read == "descriptor":
                pitch = printer.index(printer.geometry(view, "strides")[0])
                arguments.append(
                    f"co_describe<{cpp_bool(axis)}>({printer.value(view).text}, {pitch})"
                )
            else:
                arguments.append(
                    f"co_operand_in<co_by_{read}>({self._matrix(view, transposed=not axis)})"
                )
        if not op.is_wgmma:
            return call(f"co_mma_sync<{k}>", arguments).text
        a, b = (info.name for view in (op.a, op.b) if (info := scalar(element_type(view))))
        takes_registers = method[1] == "registers"
        across = not (op.depth_axes[0] or takes_registers), not op.depth_axes[1]
        self.instructions[instruction := Wgmma(n, a, b, takes_registers, *across)] = None
        return call(f"co_wgmma<{instruction.name}, {k}>", arguments).text
