"""The statements of a kernel that use fragments, tiled buffers and tensor copies."""

from __future__ import annotations

from collections.abc import Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.ops.fragments import fragments_in, is_summed_into, statements_on
from choreo_dialect.ops.hopper import (
    DrainOp,
    FinishStoresOp,
    ProxyFenceOp,
    RegistersOp,
    TakeOperandOp,
    TensorCopyOp,
    TiledOp,
)
from choreo_dialect.ops.memory import tiling_of
from choreo_dialect.ops.products import computed_in, fragment_of, is_fragment
from choreo_dialect.provenance import location_of
from choreo_dialect.types import element_type, scalar, size_in_bytes, spanned

from ..expressions import Expr, NotLegalized, call, cpp_bool
from ..statements import Statements
from .wgmma import Wgmma

_OPERATORS = {"add": "+", "sub": "-", "mul": "*", "div": "/", "sum": "+", "max": ">"}


class TensorPrinter:
    """Writes through the kernel's printer."""

    def __init__(self, printer: Statements) -> None:
        self.printer = printer
        self.instructions: dict[Wgmma, None] = {}
        self._cell = ""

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
                arrays = "".join(f"[{extent}]" for extent in op.dims[: -op.rank])
                name = printer.names.of(op.result, "fragment")
                return f"[[maybe_unused]] {self._fragment_type(op)} {name}{arrays}"
            case ops.MmaFillOp():
                fill = call("co_fill_fragment", printer.texts(op.operands)).text
                return fill + self._pin(op.fragment)
            case ops.MmaUpdateOp():
                fragment, value = printer.texts(op.operands)
                return f"{fragment}.co_update<'{_OPERATORS[op.kind.data]}'>({value})"
            case ops.MmaLoadOp() if op.method and len(op.axes) == 1:
                element = printer.type(element_type(op.fragment))
                arguments = printer.value(op.fragment).text, self._column(op.view, op.axes[0])
                return call(f"co_load_vector<{element}>", arguments).text
            case ops.AccumulateOp():
                element = printer.element(op).text
                return (
                    f"{element} = co_impl::wrapping<'+'>({element}, {printer.value(op.value).text})"
                )
            case ops.AllReduceOp():
                return call("co_all_reduce", printer.texts(op.operands)).text
            case ops.ReduceOp():
                types = ", ".join(map(printer.type, (op.combined_in, element_type(op.vector))))
                function = f"co_reduce<'{_OPERATORS[op.kind.data]}', {types}>"
                return call(function, printer.texts(op.operands)).text
            case TakeOperandOp():
                source, column, operand = printer.texts(op.operands)
                return f"{operand}.co_take({source}, {column})"
            case ops.MmaLoadOp() if op.method and (holds := fragment_of(op.fragment).holds):
                matrix = self._matrix(op.view, transposed=holds.data.endswith("transposed"))
                load = (
                    f"{printer.value(op.fragment).text}.co_load<co_by_{op.method.data}>({matrix})"
                )
                return load + self._pin(op.fragment)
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

    def _pin(self, fragment: SSAValue) -> str:
        """nvcc would set sums as late as their first wgmma, and ptxas would then serialise it."""
        uses = statements_on(fragment_of(fragment))
        if any(isinstance(op, ops.MmaOp) and op.is_wgmma and not position for op, position in uses):
            return f"; co_pin({self.printer.value(fragment).text})"
        return ""

    def element(self, op: ops.ElementOp) -> Expr:
        """A fragment's, in an `apply`."""
        printer, element = self.printer, element_type(op.view)
        place = f"{printer.value(op.view).text}.co_at({self._cell})"
        is_widened = is_summed_into(fragment_of(op.view)) and computed_in(element) != element
        reads = isinstance(op, ops.LoadOp)
        return Expr(f"{printer.type(element)}({place})" if is_widened and reads else place)

    def apply(self, op: ops.ApplyOp, warps: int) -> None:
        if not op.over:
            raise NotLegalized(op)
        printer, extents = self.printer, ", ".join(map(str, op.shape))
        layout, n = f"co_{op.over.data}<int, {extents}, {warps}>", printer.names.fresh("n")
        self._cell = cell = printer.names.fresh("cell")
        header = f"for (int {n} = 0; {n} < {layout}::co_count; ++{n})"
        header = f"CHOREO_DEVICE_UNROLL() {header}" if fragments_in(op) else header
        test = f"{layout}::co_has({cell})" + (f" && {layout}::co_leads()" if op.once else "")
        header += f" if (const co_cell {cell} = {layout}::co_nth({n}); {test})"
        axes = ("column",) if op.over.data == "columns" else ("row", "column")
        with printer.out.braces(header, location_of(op)):
            for variable, axis in zip(op.block.args, axes, strict=False):
                if printer.plan.uses[variable]:
                    name = printer.names.of(variable, "i")
                    printer.out.write(f"[[maybe_unused]] const s64 {name} = {cell}.co_{axis};")
            printer.block(op.block)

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
        if op.sender:
            function = f"co_tensor_multicast<{op.panels.data}, {op.sender.data}>"
        return call(function, (*arguments, *map(printer.index, op.origin))).text

    def _fragment_type(self, op: ops.FragmentOp) -> str:
        if not (op.holds and op.warps):
            raise NotLegalized(op)
        element, holds, warps = element_type(op.result), op.holds.data, op.warps.data
        kept = self.printer.type(computed_in(element) if is_summed_into(op) else element)
        if holds in ("sums", "rows", "columns"):
            return f"co_{holds}<{kept}, {', '.join(map(str, op.shape))}, {warps}>"
        rows, depth = op.shape[::-1] if holds.endswith("transposed") else op.shape
        if holds.endswith("positions"):
            bits, step = depth * 8 * size_in_bytes(element), 32 if holds == "positions" else 64
            return f"co_positions<{rows}, {bits // step}, {step}>"
        return f"co_operand<{kept}, {rows}, {depth}, {warps}, {4 if holds[0] == 'a' else 2}>"

    def _column(self, view: SSAValue, axis: int) -> str:
        """A view of `[M]`, `[M, 1]` or `[1, M]`, as a matrix of one column."""
        if spanned(view).rank == 2:
            return self._matrix(view, transposed=axis == 1)
        stride, valid = (self.printer.geometry(view, field)[0] for field in ("strides", "valid"))
        stride, valid = map(self.printer.index, (stride, valid))
        return call("co_matrix_at", (self.printer.value(view).text, stride, "0", valid, "1")).text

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
                matrix = self._matrix(view, transposed=not axis)
                if op.metadata and len(arguments) == 1:
                    matrix = f"co_expand({matrix}, {self._matrix(op.metadata, transposed=False)})"
                arguments.append(f"co_operand_in<co_by_{read}>({matrix})")
        if not op.is_wgmma:
            return call(f"co_mma_sync<{k}>", arguments).text
        a, b = (info.name for view in (op.a, op.b) if (info := scalar(element_type(view))))
        takes_registers = method[1] == "registers"
        across = not (op.depth_axes[0] or takes_registers), not op.depth_axes[1]
        widest, is_sparse = int(op.widest.value) if op.widest else n, op.metadata is not None
        widths = (min(widest, n - first) for first in range(0, n, widest))
        pieces = [Wgmma(width, a, b, takes_registers, *across, is_sparse) for width in widths]
        self.instructions.update(dict.fromkeys(pieces))
        choices = ", ".join((str(k), cpp_bool(not op.overwrites), *(p.name for p in pieces)))
        return call(f"co_wgmma<{choices}>", (*arguments, *printer.texts(op.inputs[2:]))).text
