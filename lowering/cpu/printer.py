"""C++ for CPUs, against `choreo.h`. It decides nothing: the passes have."""

from __future__ import annotations

import re
from collections.abc import Iterable
from contextlib import ExitStack

from xdsl.dialects.builtin import ModuleOp, TupleType
from xdsl.ir import Attribute, BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import word
from choreo_dialect.ops.base import strides_of
from choreo_dialect.ops.gpu import LaunchOp
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.provenance import location_of, view_name
from choreo_dialect.scalar_table import ROWS
from choreo_dialect.traversal import enclosing, is_defined_in, users, walk
from choreo_dialect.types import (
    INDEX,
    SLOTS,
    STREAM,
    ForeignType,
    element_type,
    is_spanned,
    scalar,
    size_in_bytes,
)

from ..expressions import ATOM, STREAM_TYPE, Expr, NotLegalized, call
from ..host_names import stand_in_preamble
from ..inlining import printed_operands, streamed_store
from ..names import quoted
from ..statements import Statements
from ..translation_unit import Printed, host_text, print_unit
from ..writer import line_directive


def print_cpp(module: ModuleOp, printer: type[CpuPrinter] | None = None) -> bytes:
    """Raises NotLegalized unless the module has been through the CPU pipeline."""
    printer = printer or CpuPrinter
    stand_in = stand_in_preamble(host_text(module))
    return print_unit(module, "choreo.h", lambda op, macros: printer(op, macros).print(), stand_in)


def public_type(type: Attribute | None, wrapper: str) -> str:
    """A type as a signature spells it, where no alias is in scope."""
    if type is None or isinstance(type, ForeignType):
        return "auto" if type else "void"
    if type == STREAM:
        return STREAM_TYPE
    if isinstance(type, TupleType):
        return f"::std::tuple<{', '.join(public_type(part, wrapper) for part in type.types)}>"
    if is_spanned(type):
        return f"::choreo::{wrapper}<{public_type(type.data.element, '')}, {type.data.rank}>"
    info = scalar(type)
    assert info is not None
    own = "" if info.name == "u32" else ROWS[info.name].cpp
    return own or f"::choreo::{info.name}"


def result_spelling(function: ops.FuncOp, wrapper: str) -> str:
    """All declarations of a function say `auto` if one must."""
    module = function.parent_op()
    assert isinstance(module, ModuleOp)
    deduced = any(
        isinstance(op, ops.FuncOp)
        and op.sym_name == function.sym_name
        and isinstance(op.result_type, ForeignType)
        for op in module.ops
    )
    return "auto" if deduced else public_type(function.result_type, wrapper)


def _site(op: ops.CheckOp) -> object:
    """The same for all the copies that passes have made of a check."""
    return location_of(op), op.texts


class CpuPrinter(Statements):
    def __init__(self, function: ops.FuncOp, macros: frozenset[str]) -> None:
        super().__init__(function, macros)
        self.function = function
        self.holders: dict[SSAValue, str] = {}
        """The C++ object behind a pointer: a parameter's view, or what owns a buffer."""
        checks = (op for op in self.program if isinstance(op, ops.CheckOp) and op.is_warning)
        checks = (op for op in checks if not enclosing(op, LaunchOp))  # Kernels keep their own.
        self.warned = {
            site: self.names.fresh("warned") for site in dict.fromkeys(map(_site, checks))
        }

    def print(self) -> Printed:
        function = self.function
        for argument in function.block.args:
            self.names.of(argument, "argument")
            if is_spanned(argument.type):
                self.holders[argument] = self.names.fresh(self.names.of(argument) + "view")
        signature = f"{line_directive(location_of(function))}\n{self._signature()}"
        if function.prototype:
            return Printed(signature + ";", self.host_names)
        for argument, holder in self.holders.items():
            if any(self._needs_pointer(user) for user in users(argument)):
                declared = f"{self.type(argument.type)} const {self.names.of(argument)}"
                self.line(function, f"{declared} = co_data({holder});")
        if any(isinstance(op, ops.CopyOp | ops.ForOp) and op.streaming for op in self.program):
            self.line(function, "const co_stream_scope streamed_stores;")
        for once in self.warned.values():
            self.line(function, f"static co_once {once};")
        self.prologue()
        self.block(function.block)
        if function.result_type is not None and not isinstance(
            function.block.last_op, ops.ReturnOp
        ):
            self.out.write("__builtin_trap();")
        body = "\n".join(self.out.lines)
        self.type(INDEX)
        used = set(
            re.findall(
                r"\w+", body + "".join(a for n, a in self.aliases.items() if n.startswith("co_"))
            )
        )
        aliases = sorted(
            (a for n, a in self.aliases.items() if n in used), key=lambda a: "decltype" in a
        )
        preamble = "".join(
            f"\n  {alias}" for alias in ("using namespace ::choreo::detail;", *aliases)
        )
        return Printed(f"{signature} {{{preamble}\n{body}\n}}", self.host_names)

    def prologue(self) -> None:
        """For a subclass: what stands before the first statement."""

    def _needs_pointer(self, user: Operation) -> bool:
        return self.plan.is_printed(user) and not isinstance(user, ops.ExtentOp)

    @property
    def _result_owner(self) -> str:
        return "detail::co_device_data" if self.function.stream_ordered else "spanned_data"

    def _return(self, op: ops.ReturnOp) -> None:
        results = [self.holders.get(value) or self.value(value).text for value in op.values]
        if len(results) > 1:
            moved = [
                f"::std::move({text})" if is_spanned(value.type) else text
                for value, text in zip(op.values, results, strict=True)
            ]
            results = [call(public_type(self.function.result_type, self._result_owner), moved).text]
        self.line(op, f"return {results[0]};" if results else "return;")

    def _signature(self) -> str:
        function = self.function

        def parameter(argument: BlockArgument) -> str:
            view = "detail::co_strided_view" if strides_of(argument) else "spanned_view"
            type = public_type(argument.type, view)
            name = (
                f" {self.holders.get(argument) or self.names.of(argument)}"
                if self.plan.uses[argument]
                else ""
            )
            return f"const {type}&{name}" if is_spanned(argument.type) else type + name

        result = result_spelling(function, self._result_owner)
        return (
            f"{result} {function.sym_name.data}({', '.join(map(parameter, function.block.args))})"
        )

    def target_value(self, op: Operation) -> Expr:
        if isinstance(op, ops.ExtentOp) and op.kind.data == "stride":
            factor = strides_of(op.source)[op.axis].factor
            return call("co_stride", (self.holders[op.source], str(op.axis), str(factor)))
        if isinstance(op, ops.ExtentOp):
            return call("co_extent", (self.holders[op.source], str(op.axis)))
        if isinstance(op, ops.ShareOp):
            return call("co_share", (self.index(op.count), self.value(op.work).text))
        if isinstance(op, ops.ProcessorsOp):
            return call("co_processors", ())
        raise NotLegalized(op)

    def target_statement(self, op: Operation) -> None:
        match op:
            case ops.CopyOp():
                strides = self.geometry(op.source, "strides")
                dims = self.records("co_dim", op.destination, "sizes", "strides", strides)
                arguments = [*self.texts((op.destination, op.source)), *dims]
                if op.streaming:
                    self._call(op, "co_stream", self.index(op.streaming), *arguments)
                else:
                    self._call(op, "co_move" if op.may_alias else "co_copy", *arguments)
            case ops.FillOp():
                self._call(
                    op,
                    "co_fill",
                    *self.texts(op.operands),
                    *self.records("co_axis", op.view, "sizes", "strides"),
                )
            case ops.FillOutsideOp():
                borders = self.records(
                    "co_border", op.view, "sizes", "strides", op.origin, op.sizes
                )
                self._call(op, "co_fill_outside", *self.texts(op.operands[:2]), *borders)
            case ops.ConvertOp():
                count = self.geometry(op.destination, "sizes")
                self._call(op, "co_convert", *map(self.index, (op.destination, op.source, *count)))
            case ops.GatherOp():
                total, count = (
                    self.geometry(row, "sizes")[0] for row in (op.source, op.destination)
                )
                operands = op.destination, op.source, total, op.offset, op.indices, count
                self._call(op, f"co_gather<{op.scale.data}>", *map(self.index, operands))
            case ops.PrefetchOp():
                self._call(op, "co_prefetch", *self.texts(op.operands))
            case ops.AllocOp():
                self._buffer(op)
            case ops.PlaceOp():
                start = f"{self.value(op.arena).text} + {op.offset.data}"
                self.define(op.result, f"reinterpret_cast<{self.type(op.result.type)}>({start})")
            case ops.CheckOp():
                self._check(op)
            case ops.PrintOp():
                self._call(op, "co_print", *self.message(op))
            case ops.ReturnOp():
                self._return(op)
            case ops.DistributeOp():
                bounds = ", ".join(f"{self.type(INDEX)} {self.names.of(v)}" for v in op.block.args)
                function = "co_parallel_outer" if op.outer else "co_parallel"
                self._closure(
                    op,
                    f"{function}({self.index(op.count)}, {self.value(op.work).text}, ",
                    f"({bounds}) CHOREO_INLINE_LAMBDA",
                )
            case ops.ParallelOp():
                with ExitStack() as loops:
                    for variable, count in zip(op.block.args, op.counts, strict=True):
                        if variable.uses or ops.constant_of(count) != 1:
                            loops.enter_context(
                                self.out.braces(
                                    self.loop_header(variable, "0", count), location_of(op)
                                )
                            )
                    self.instance(op)
            case ops.SlotsOp():
                self.line(
                    op, f"co_slots {self.names.of(op.result, 'slots')}({self.index(op.count)});"
                )
            case ops.ReserveOp():
                element, slot = element_type(op.result), self.texts(op.operands[:2])
                self._call(
                    op,
                    "co_reserve",
                    *slot,
                    f"{self.value(op.count).within(ATOM)} * {size_in_bytes(element)}",
                )
                self.define(op.result, call(f"co_storage<{self.type(element)}>", slot).text)
            case ops.DeferOp():
                self._closure(op, f"co_defer({', '.join(self.texts(op.operands))}, ", "")
            case ops.MmaOp():
                self._product(op)
            case ops.ContractOp():
                self._contraction(op)
            case ops.EventOp() if op.arrivals and op.threads:
                name, counts = (
                    self.names.of(op.result, "event"),
                    ", ".join(map(str, op.arrivals.data)),
                )
                arguments = (
                    quoted(view_name(op.result).strip("`").encode()),
                    f"{{{counts}}}",
                    "true" if op.ready else "false",
                )
                self._call(op, f"co_event<{op.length}, {op.threads.data}> {name}", *arguments)
            case ops.SignalOp():
                self._signal(op)
            case ops.ResetOp():
                self._call(op, f"{self.names.of(op.event)}.co_reset")
            case ops.ConcurrentOp():
                member = self.names.of(op.block.args[0]) if self.plan.uses[op.block.args[0]] else ""
                header = (
                    f"run_concurrently_n({self.index(op.count)}, [&]({self.type(INDEX)} {member})"
                )
                with self.out.braces(header, location_of(op), "});"):
                    self.block(op.block)
            case ops.CompleteOp():
                self._call(op, "co_complete", *self.texts(op.operands[:2]))
            case _:
                raise NotLegalized(op)

    def for_loop(self, op: ops.ForOp) -> None:
        if not (store := streamed_store(op)):
            return super().for_loop(op)
        total = self.geometry(store.view, "sizes")[0]
        arguments = map(self.index, (total, store.view, *op.operands))
        is_used = self.plan.uses[op.variable] > 1  # more than by the store
        variable = self.type(INDEX) + (f" {self.names.of(op.variable, 'i')}" if is_used else "")
        header = f"co_stream_loop({', '.join(arguments)}, [&]({variable}) CHOREO_INLINE_LAMBDA"
        with self.out.braces(header, location_of(op), "});"):
            self._printed.add(store)
            self.block(op.block)
            self.line(store, f"return {self.value(store.value).plain.text};")

    def _call(self, op: Operation, function: str, *arguments: str) -> None:
        self.line(op, f"{call(function, arguments).text};")

    def _product(self, op: ops.MmaOp) -> None:
        if is_fragment(op.sums):
            raise NotLegalized(op)
        arguments = self.texts([op.sums])
        for view, depth in zip(op.inputs, (*op.depth_axes, 1), strict=False):
            strides = self.geometry(view, "strides")
            arguments += map(self.index, (view, strides[1 - depth], strides[depth]))
        function = "multiply_add_sparse" if op.metadata else "multiply_add"
        self._call(op, f"{function}<{', '.join(map(str, op.shape))}>", *arguments)

    def _contraction(self, op: ops.ContractOp) -> None:
        def braced(*items: object) -> str:
            return "{" + ", ".join(map(str, items)) + "}"

        def numbers(values: Iterable[SSAValue]) -> str:
            return braced(*map(self.index, values))

        arguments = [braced(numbers(op.extents), *op.groups.data), self.index(op.sums)]
        arguments.append(numbers(op.sums_form))
        for buffer, size, forms, guards in op.factors:
            fields = braced(self.index(buffer), self.index(size), numbers(forms), guards)
            arguments.append(f"co_factors<{self.type(element_type(buffer))}>{fields}")
        arguments += [braced(*self.texts([op.initial] if op.initial else [])), str(op.cache.data)]
        step, may_reorder = "co_fused" if op.fused else "co_plain", str(bool(op.unordered)).lower()
        self._call(op, f"co_contract<{step}, {may_reorder}>", *arguments)

    def _signal(self, op: ops.SignalOp) -> None:
        slot = ops.slot_of(op.slot)
        event, index = self.names.of(slot.event), self.index(slot.index)
        place = f"{event}.co_{'ring' if slot.ring else 'slot'}({index})"
        threads = map(self.index, op.threads)
        if isinstance(op, ops.TriggerOp):
            self._call(op, f"{event}.co_trigger", place, *threads)
        else:
            where = quoted(str(location_of(op)).encode(errors="replace"))
            self._call(op, f"{event}.co_wait_for", where, place, *threads)

    def _buffer(self, op: ops.AllocOp) -> None:
        if op.place is None:
            raise NotLegalized(op)
        buffer = op.result
        element, name = self.type(element_type(buffer)), self.names.of(buffer, "buffer")
        if op.place.data == "stack":
            count = self.array_length(op)
            aligned = "alignas(64) " if count * size_in_bytes(element_type(buffer)) >= 64 else ""
            self.line(op, f"{aligned}[[maybe_unused]] {element} {name}[{count}];")
            return
        holder = self.holders[buffer] = self.names.fresh(name + "memory")
        sizes = ", ".join(map(self.index, op.sizes))
        if made := self.allocation(op, element, sizes):
            self.line(op, f"auto {holder} = {made};")
        else:
            self.line(op, f"co_scratch<{element}> {holder}{{{sizes}}};")
        if any(
            self._needs_pointer(user) and not isinstance(user, ops.ReturnOp)
            for user in users(buffer)
        ):
            self.define(buffer, f"co_data({holder})")

    def allocation(self, op: ops.AllocOp, element: str, sizes: str) -> str | None:
        """The call that makes a buffer which is neither on the stack nor scratch memory."""
        return f"co_result<{element}>({sizes})" if op.place == word("heap") else None

    def _check(self, op: ops.CheckOp) -> None:
        test, arguments = self.negation(op.condition).text, self.failure_arguments(op)
        if op.is_warning:
            once = self.warned[_site(op)]
            self.line(op, f"if ({test}) {call('co_warn', [once, *arguments]).text};")
        else:
            self.line(op, f"if ({test}) {call('co_fail', arguments).text};")

    def _closure(self, op: ops.RegionOp, opening: str, parameters: str) -> None:
        """Pointers and numbers are captured by value, so that they can live in registers."""
        by_reference: dict[str, None] = {}

        def capture(value: SSAValue) -> None:
            owner = value.owner
            if (
                isinstance(owner, Operation)
                and owner in self.plan.inlined
                and not is_defined_in(value, op)
            ):
                for operand in printed_operands(owner):
                    capture(operand)
            elif not is_defined_in(value, op) and (
                value.type == SLOTS
                or (isinstance(owner, ops.AllocOp) and value not in self.holders)
            ):
                by_reference[self.names.of(value)] = None

        for inner in walk(op)[1:]:
            for operand in printed_operands(inner) if self.plan.is_printed(inner) else ():
                capture(operand)
        captures = "".join(f", &{name}" for name in by_reference)
        with self.out.braces(f"{opening}[={captures}]{parameters}", location_of(op), "});"):
            self.block(op.block)
