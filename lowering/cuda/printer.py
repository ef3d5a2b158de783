"""CUDA C++, against `choreo_cuda.h`: each function's kernels, then the function that runs them."""

from __future__ import annotations

from functools import cached_property
from itertools import count

from xdsl.dialects.builtin import ModuleOp
from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import word
from choreo_dialect.ops.gpu import LaunchOp, MigrateOp, MirrorOp, ReleaseOp, RelocateOp, TakeOp
from choreo_dialect.ops.hopper import ClusterSyncOp, TensorMapOp
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import enclosing, find, users
from choreo_dialect.types import INDEX, STREAM, PointerType, element_type, scalar

from ..cpu.printer import CpuPrinter
from ..expressions import ATOM, SUM, Expr, NotLegalized, call, cpp_bool, infix
from ..translation_unit import Printed, print_unit
from ..writer import line_directive
from .host_text import for_nvcc
from .kernels import KernelPrinter, heap_failure, take, where


def print_cuda(module: ModuleOp) -> bytes:
    """Raises NotLegalized unless the module has been through the CUDA pipeline."""
    numbers = count(1)
    unit = print_unit(
        module, "choreo_cuda.h", lambda op, macros: HostPrinter(op, macros, next(numbers)).print()
    )
    return for_nvcc(unit)


def _is_on_device(buffer: SSAValue) -> bool:
    return isinstance(buffer.owner, ops.AllocOp) and buffer.owner.place == word("device")


def _may_hold_heap_memory(op: Operation) -> bool:
    """A mirror of pointers is a future that a kernel hands to the host."""
    return isinstance(op, TakeOp | ReleaseOp) or (
        isinstance(op, MirrorOp) and isinstance(element_type(op.buffer), PointerType)
    )


class HostPrinter(CpuPrinter):
    def __init__(self, function: ops.FuncOp, macros: frozenset[str], number: int) -> None:
        super().__init__(function, macros)
        self.namespace = f"co_kernels_{number}"
        self.kernels = KernelPrinter(function, macros, self.names)
        self.kernels.host_names = self.host_names
        self.mirrors: dict[SSAValue, str] = {}
        self._has_device_arguments = bool(function.on_device or function.stream_ordered)

    def print(self) -> Printed:
        function = self.function
        if function.stream_ordered:
            self.plan.uses.update(filter(None, map(self._stream, find(function, LaunchOp))))
            self.line(function, f"co_ordered_session co_call({where(function)});")
        elif any(isinstance(op, LaunchOp | MirrorOp | RelocateOp) for op in self.program):
            streams = [argument for argument in function.block.args if argument.type == STREAM]
            self.plan.uses.update(streams)
            names = ", ".join(self.names.of(stream, "argument") for stream in streams)
            self.line(function, f"co_session co_call({where(function)}, {{{names}}});")
        if any(isinstance(op, TakeOp | ReleaseOp) for op in self.program):
            heap = "co_heap" if self._host_uses_heap else "co_device_heap<>"
            self.line(function, f"{heap} co_memory(co_call);")
        definition, host_names = super().print()
        if not self.kernels.out.lines:
            return Printed(definition, host_names)
        self.kernels.type(INDEX)
        aliases = sorted(self.kernels.aliases.values(), key=lambda alias: "decltype" in alias)
        # The prototype takes the `static` or `inline` that the host text may end in.
        lines = [
            f"{line_directive(location_of(function))}\n{self._signature()};",
            f"namespace {self.namespace} {{",
            "using namespace ::choreo::detail;",
            *aliases,
            *(line for each in self.kernels.tensors.instructions for line in each.definition()),
            *self.kernels.out.lines,
            f"}}  // namespace {self.namespace}",
            definition,
        ]
        return Printed("\n".join(lines), host_names)

    @cached_property
    def _host_uses_heap(self) -> bool:
        """Then the heap is managed memory, as it always is outside stream-ordered functions."""
        on_host = (op for op in self.program if not enclosing(op, LaunchOp))
        return any(isinstance(op, TakeOp) for op in self.program) and (
            not self.function.stream_ordered or any(map(_may_hold_heap_memory, on_host))
        )

    def allocation(self, op: ops.AllocOp, element: str, sizes: str) -> str | None:
        if not _is_on_device(op.result):
            return super().allocation(op, element, sizes)
        info = scalar(element_type(op.result))
        if info and any(isinstance(user, ops.ReturnOp) for user in users(op.result)):
            return f'co_call.co_result<{element}>("{info.name}", {sizes})'
        return f"co_call.co_buffer<{element}>({sizes})"

    def statement(self, op: Operation) -> None:
        if isinstance(op, ops.CallOp) and self.function.stream_ordered:
            self._call(op, "co_call.co_before_host_call")
        super().statement(op)

    def target_value(self, op: Operation) -> Expr:
        if isinstance(op, ops.ProcessorsOp):
            return call("co_multiprocessors", [where(op)])
        return super().target_value(op)

    def target_statement(self, op: Operation) -> None:
        match op:
            case LaunchOp():
                self._launch(op)
            case MirrorOp():
                name = self.mirrors[op.buffer] = self.names.fresh(
                    self.names.of(op.buffer) + "mirror"
                )
                origin = "co_fresh" if op.origin.data == "fresh" else "co_argument"
                origin += "_on_device" * _is_on_device(op.buffer)
                start = self.value(op.buffer)
                start = infix(start, "-", self.value(op.before), SUM) if op.before else start
                arguments = ("co_call", origin, start.text, self.value(op.count).text)
                self.line(op, f"co_mirror {call(name, arguments).text};")
            case MigrateOp() if op.side.data == "home":
                self.line(op, f"{self.mirrors[op.buffer]}.co_send_home();")
            case MigrateOp() if op.side.data == "host" and op.writes and self._has_device_arguments:
                self.line(op, f"{self.mirrors[op.buffer]}.co_migrate_to_write();")
            case MigrateOp():
                arguments = (f"co_{op.side.data}", "true" if op.writes else "false")
                self._call(op, f"{self.mirrors[op.buffer]}.co_migrate", *arguments)
            case RelocateOp():
                arguments = ("co_call", f"co_{op.side.data}", self.value(op.source).text)
                self.define(op.result, call("co_relocate", arguments).text)
            case TensorMapOp():
                self._tensor_map(op)
            case TakeOp():
                self.define(op.result, take(self, op, "co_memory.co_head()"))
                failure = call("co_fail", heap_failure(self, op)).text
                self.line(op, f"if (!{self.names.of(op.result)}) {failure};")
            case ReleaseOp():
                self._call(op, "co_release", "co_memory.co_head()", self.value(op.pointer).text)
            case ops.ParallelOp() if not enclosing(op, LaunchOp):
                raise NotLegalized(op)
            case _:
                super().target_statement(op)

    def _tensor_map(self, op: TensorMapOp) -> None:
        rows = zip(op.extents, op.strides, op.box.data, strict=True)
        axes = (
            f"co_box_axis{{{self.index(n)}, {self.index(stride)}, {box}}}"
            for n, stride, box in rows
        )
        start = self.value(op.buffer)
        if ops.constant_of(op.offset) != 0:
            start = infix(start, "+", self.value(op.offset), SUM)
        made = call(f"co_map_tensor<{op.width.data}>", (where(op), start.text, *axes))
        self.line(op, f"const co_tensor_map {self.names.of(op.result, 'map')} = {made.text};")

    def _stream(self, launch: LaunchOp) -> SSAValue | None:
        position = launch.region.stream
        return self.function.block.args[int(position.value)] if position else None

    def _queue(self, launch: LaunchOp) -> str:
        is_ordered = self.function.stream_ordered is not None
        stream = "co_call.co_stream()" if is_ordered else "nullptr"
        if parameter := self._stream(launch):
            stream = self.names.of(parameter)
        goes_on = not find(launch, ops.PrintOp) if is_ordered else launch.region.asynchronous
        # The host uses and frees the heap without a wait of its own.
        goes_on = goes_on and not self._host_uses_heap
        return f"co_queue{{co_call, {stream}, {cpp_bool(goes_on)}}}"

    def _heap(self, launch: LaunchOp) -> str:
        takes = find(launch, TakeOp)
        spared = [self.value(op.unless).within(ATOM) for op in takes if op.unless]
        if not takes or len(spared) < len(takes):
            return "co_memory.co_head()"
        return f"{' && '.join(spared)} ? nullptr : co_memory.co_head()"

    def _launch(self, op: LaunchOp) -> None:
        name = f"co_{self.function.sym_name.data}_{len(self.kernels.printed) + 1}"
        kernel = self.kernels.print(op, name)
        threads = op.threads.data
        if op.run_time_size:
            threads = f"co_threads({self.index(op.run_time_size)}, {threads})"
        cluster = [self.index(sync.blocks) for sync in find(op, ClusterSyncOp)[:1]]
        numbers = ", ".join((threads, op.shared.data, op.limit.data, *cluster))
        self._call(
            op,
            "co_launch",
            where(op),
            self._queue(op),
            f"{self.namespace}::{name}",
            f"co_grid{{{self.index(op.blocks)}, {numbers}}}",
            *self.texts(kernel.captured),
            *(
                f"co_workspace{{{self.index(size)}, {str(n in op.near.data).lower()}}}"
                for n, size in enumerate(op.workspaces)
            ),
            *[self._heap(op)] * kernel.takes,
            *[f"co_journal{{{kernel.log_bytes}}}"] * (kernel.log_bytes is not None),
        )
