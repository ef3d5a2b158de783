"""The `__global__` function of each launch. It decides nothing: the passes have."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.levels import WARP, Level
from choreo_dialect.ops.gpu import BlockSizeOp, LaunchOp, PositionOp, ReleaseOp, SyncOp, TakeOp
from choreo_dialect.ops.hopper import (
    AbortFlagOp,
    ClusterSyncOp,
    DrainOp,
    MeetOp,
    PartyOp,
    TensorCopyOp,
)
from choreo_dialect.ops.lanes import MoveVectorOp, ReduceTeamOp
from choreo_dialect.ops.products import is_fragment
from choreo_dialect.provenance import location_of
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import ancestors, enclosing, find, is_defined_in, walk
from choreo_dialect.types import INDEX, INT_MAX, TENSOR_MAP, element_type

from ..expressions import Expr, Expressions, NotLegalized, call, cpp_bool
from ..inlining import printed_operands
from ..names import Names, quoted
from ..statements import Statements
from ..writer import Writer
from .tensors import TensorPrinter

_BYTES_PER_MESSAGE_PIECE = 40
_REDUCTIONS = {"add": "+", "min": "<", "max": ">"}


class Kernel(NamedTuple):
    """What a launch must pass, around its workspaces."""

    captured: list[SSAValue]
    takes: bool
    log_bytes: str | None
    """Empty for a kernel that prints, which gets the runtime's default."""


def where(op: Operation) -> str:
    return quoted(str(location_of(op)).encode(errors="replace"))


def take(printer: Expressions, op: TakeOp, heap: str) -> str:
    element = printer.type(element_type(op.result))
    return call(f"co_take<{element}>", (heap, printer.index(op.count))).text


def heap_failure(printer: Expressions, op: TakeOp) -> list[str]:
    texts = ('"limit"', '"no room for "', '" elements in the heap; raise CHOREO_HEAP_BYTES"')
    return [where(op), *texts[:2], printer.index(op.count), texts[2]]


def in_resident_region(op: Operation) -> ops.ParallelOp | None:
    """The outermost one around `op`."""
    regions = [r for r in ancestors(op) if isinstance(r, ops.ParallelOp) and r.resident]
    return regions[-1] if regions else None


def _width(group: ops.ParallelOp) -> int:
    return group.width if group.resident else WARP


def _counts_in_32_bits(loop: ops.ForOp) -> bool:
    """A ring's slots are remainders of the count, and a 64-bit one takes twenty instructions."""
    if not find(loop, ops.SignalOp) or (ops.constant_of(loop.low), loop.step) != (0, 1):
        return False
    least, most = Symbolic().poly(loop.high).interval
    return least >= -INT_MAX - 1 and most <= INT_MAX


def _is_long_division(op: ops.BinaryOp) -> bool:
    is_division = op.kind.data in ("div", "rem") and op.result.type == INDEX
    return is_division and not op.wraps and ops.constant_of(op.rhs) is None


class KernelPrinter(Statements):
    IS_DEVICE = True

    def __init__(self, function: ops.FuncOp, macros: frozenset[str], names: Names) -> None:
        super().__init__(function, macros)
        self.names, self.out = names, Writer()
        self.printed: list[LaunchOp] = []
        self.tensors = TensorPrinter(self)
        self._failure_labels: dict[Operation, str] = {}
        self._has_wgmma = False

    def print(self, launch: LaunchOp, name: str) -> Kernel:
        self.printed.append(launch)
        self._has_wgmma = bool(find(launch, DrainOp))
        kernel = Kernel(
            self._captured(launch), bool(find(launch, (TakeOp, ReleaseOp))), self._log_bytes(launch)
        )
        shared, *workspaces = launch.block.args
        spaces = [self.names.fresh("space") for _ in workspaces]
        parameters = ["const s64 co_first"]
        parameters += map(self._parameter, kernel.captured)
        parameters += [f"const co_workspace {space}" for space in spaces]
        parameters += ["co_heap_head* const co_used"] * kernel.takes
        parameters += ["const co_journal co_messages"] * (kernel.log_bytes is not None)
        least = launch.region.min_blocks
        bounds = f"{launch.block_size}, {least.data}" if least else launch.block_size
        header = f"static __global__ void __launch_bounds__({bounds}) {name}"
        with self.out.braces(call(header, parameters).text, location_of(launch)):
            starts = ["co_shared_memory", *(f"co_slice({space})" for space in spaces)]
            for arena, start in zip((shared, *workspaces), starts, strict=True):
                if self.plan.uses[arena]:
                    self.out.write(
                        f"{self.type(arena.type)} const {self.names.of(arena)} = {start};"
                    )
            if any(op.votes for op in find(launch, SyncOp)):
                self.out.write("bool co_failed = false;")
            if find(launch, (ops.DeferOp, ops.CompleteOp)):
                self.out.write("co_groups co_commits;")
            self.block(launch.block)
        return kernel

    def _parameter(self, value: SSAValue) -> str:
        if value.type == TENSOR_MAP:
            return f"const __grid_constant__ co_tensor_map {self.names.of(value)}"
        return f"{self.type(value.type)} const {self.names.of(value)}"

    def _captured(self, launch: LaunchOp) -> list[SSAValue]:
        found: dict[SSAValue, None] = {}

        def capture(op: Operation) -> None:
            for value in printed_operands(op):
                owner = value.owner
                if is_defined_in(value, launch):
                    continue
                if isinstance(owner, Operation) and owner in self.plan.inlined:
                    capture(owner)
                else:
                    found[value] = None

        for op in filter(self.plan.is_printed, walk(launch)[1:]):
            if op.parent is not launch.block or not isinstance(op, ops.ParallelOp | BlockSizeOp):
                capture(op)
        return list(found)

    def _log_bytes(self, launch: LaunchOp) -> str | None:
        """Room for one failure and for each warning."""
        if find(launch, ops.PrintOp):
            return ""
        checks = [(op.is_warning, self.failure_arguments(op)) for op in find(launch, ops.CheckOp)]
        checks += [(False, heap_failure(self, op)) for op in find(launch, TakeOp)]
        sizes = [
            (is_warning, sum(len(piece) + _BYTES_PER_MESSAGE_PIECE for piece in pieces))
            for is_warning, pieces in checks
        ]
        failure = max((size for is_warning, size in sizes if not is_warning), default=0)
        return (
            str(failure + sum(size * is_warning for is_warning, size in sizes)) if sizes else None
        )

    def _team(self, op: Operation) -> str:
        """The threads that run `op` together."""
        around = enclosing(op, (ops.ParallelOp, PartyOp))
        if isinstance(around, PartyOp):
            return self._party(around)
        if around is None or around.at_level is Level.BLOCK:
            launch = self.printed[-1]
            return "co_sized_block" if launch.run_time_size else f"co_block<{launch.block_size}>"
        if around.at_level is Level.THREAD:
            return "co_thread"
        return (
            "co_warp" if _width(around) == WARP else f"co_party<{around.width}, 0, {around.width}>"
        )

    @staticmethod
    def _party(op: PartyOp) -> str:
        return f"co_party<{op.period.data}, {op.first.data}, {op.size.data}>"

    def compute(self, op: Operation) -> Expr:
        if isinstance(op, ops.AtomicOp):
            return call(f"co_device_atomic_{op.kind.data}", self.texts(op.operands))
        if isinstance(op, ops.BinaryOp) and _is_long_division(op) and self._has_wgmma:
            return call(f"co_inline_{op.kind.data}", self.texts(op.operands))
        return super().compute(op)

    def element(self, op: ops.ElementOp) -> Expr:
        return self.tensors.element(op) if is_fragment(op.view) else super().element(op)

    def target_value(self, op: Operation) -> Expr:
        if isinstance(op, PositionOp):
            return Expr(f"s64({self._position(Level.named(op.level), op)})")
        if expression := self.tensors.value(op):
            return expression
        raise NotLegalized(op)

    def _position(self, level: Level, op: Operation) -> str:
        rank = f"co_block<{self.printed[-1].block_size}>::co_rank()"
        if level is not Level.GROUP:
            return rank
        regions = (r for r in (op, *ancestors(op)) if isinstance(r, ops.ParallelOp))
        return f"{rank} / {next((_width(r) for r in regions if r.at_level is Level.GROUP), WARP)}"

    def for_loop(self, op: ops.ForOp) -> None:
        header, counter = self.loop_header(op.variable, self.index(op.low), op.high, op.step), None
        if _counts_in_32_bits(op):
            counter, end = self.names.fresh("pass"), self.index(op.high)
            header = f"for (u32 {counter} = 0; s32({counter}) < s32({end}); ++{counter})"
        # With a path around a loop of products, ptxas keeps descriptors out of uniform registers.
        if op.constant_trips is None and find(op, DrainOp) and op.is_always_entered(Symbolic()):
            ends = (f"{'s32' if counter else 's64'}({self.index(end)})" for end in op.operands)
            self._call(op, "__builtin_assume", " < ".join(ends))
        if op.unroll:
            header = f"CHOREO_DEVICE_UNROLL({int(op.unroll.value) or ''}) {header}"
        with self.out.braces(header, location_of(op)):
            if counter:
                variable = self.names.of(op.variable)
                self.out.write(f"[[maybe_unused]] const s64 {variable} = {counter};")
            self.block(op.block)

    def target_statement(self, op: Operation) -> None:
        match op:
            case ops.ParallelOp():
                self._region(op)
            case PartyOp():
                with self.out.braces(f"if ({self._party(op)}::co_has_me())", location_of(op)):
                    self.block(op.block)
            case ops.ApplyOp() if group := in_resident_region(op):
                self.tensors.apply(op, group.width // WARP)
            case MeetOp():
                self._meet(op)
            case ClusterSyncOp():
                self._call(op, "co_cluster_sync", self.index(op.blocks))
            case AbortFlagOp():
                self._call(op, "co_abort_flag co_abort", *self.texts(op.operands))
            case ops.EventOp() if op.memory and op.arrivals:
                kind = (
                    cpp_bool(op.ready),
                    cpp_bool(op.counted),
                    op.cluster.data if op.cluster else "1",
                )
                arguments = (*kind, *map(str, op.arrivals.data))
                declared = (
                    f"co_device_event<{', '.join(arguments)}> {self.names.of(op.result, 'event')}"
                )
                self._call(op, declared, *self.texts(op.operands))
            case ops.SignalOp():
                self._signal(op)
            case ops.ResetOp():
                self._call(op, f"{self.names.of(op.event)}.co_reset", self.value(op.leads).text)
            case TensorCopyOp():
                team = self._team(op)
                leads = (
                    ""
                    if team == "co_thread" or team.endswith(" 1>")
                    else f"if ({team}::co_rank() == 0) "
                )
                self.line(op, f"{leads}{self.tensors.copy(op)};")
            case SyncOp() if op.votes:
                self.line(op, f"if ({self._team(op)}::co_any(co_failed)) {{ {self._give_up(op)} }}")
            case SyncOp():
                self._call(op, f"{self._team(op)}::co_sync")
            case ops.CopyOp():
                self._copy(op)
            case MoveVectorOp():
                sides = self.texts((op.destination, op.source))
                verb = "write" if op.stores else "read"
                self._call(op, f"co_{verb}_vector<{op.count.data}>", *sides)
            case ReduceTeamOp():
                function = f"co_reduce_team<'{_REDUCTIONS[op.kind.data]}'>"
                self._call(op, function, *self.texts(op.operands))
            case ops.FillOp():
                axes = self.records("co_axis", op.view, "sizes", "strides")
                self._call(op, f"co_team_fill<{self._team(op)}>", *self.texts(op.operands), *axes)
            case ops.FillOutsideOp():
                borders = self.records(
                    "co_border", op.view, "sizes", "strides", op.origin, op.sizes
                )
                function = f"co_team_fill_outside<{self._team(op)}>"
                self._call(op, function, *self.texts(op.operands[:2]), *borders)
            case ops.AllocOp() if op.place:
                count = self.array_length(op)
                array = f"{self.names.of(op.result, 'buffer')}[{max(count, 1)}]"
                element = self.type(element_type(op.result))
                self.line(op, f"alignas(16) [[maybe_unused]] {element} {array};")
            case ops.PlaceOp():
                start = f"{self.value(op.arena).text} + {op.offset.data}"
                self.define(op.result, f"co_place<{self.type(element_type(op.result))}>({start})")
            case TakeOp():
                self.define(op.result, take(self, op, "co_used"))
                self._fail_if(op, f"!{self.names.of(op.result)}", heap_failure(self, op))
            case ReleaseOp():
                self._call(op, "co_release", "co_used", self.value(op.pointer).text)
            case BlockSizeOp():
                pass
            case ops.CheckOp() if op.is_warning:
                arguments = ("co_messages", "co_warned", *self.failure_arguments(op))
                test = f"static unsigned co_warned; {self.negation(op.condition).text}"
                self.line(op, f"if ({test}) {call('co_device_warn', arguments).text};")
            case ops.CheckOp():
                self._fail_if(op, self.negation(op.condition).text, self.failure_arguments(op))
            case ops.PrintOp():
                self._call(op, "co_device_print", "co_messages", *self.message(op))
            case ops.SlotsOp() if (slots := ops.constant_of(op.count)) is not None:
                self.line(op, f"co_tickets<{slots}> {self.names.of(op.result, 'tickets')};")
            case ops.DeferOp():
                self.block(op.block)
                self._call(op, "co_commit", "co_commits", *self.texts(op.operands))
            case ops.CompleteOp() if op.event_slot:
                event = self.names.of(ops.slot_of(op.event_slot).event)
                self._call(op, f"{event}.co_bind_copies", self.tensors.slot(op.event_slot))
            case ops.CompleteOp():
                self._call(op, "co_arrive", "co_commits", *self.texts(op.operands[:2]))
            case _:
                if (text := self.tensors.statement(op)) is None:
                    raise NotLegalized(op)
                self.line(op, f"{text};")

    def _meet(self, op: MeetOp) -> None:
        number, threads = self.index(op.number), op.threads.data
        if not op.votes:
            return self._call(op, f"co_meet<{threads}>", number)
        vote = f"vote<{threads}>({number}, co_failed)"
        if in_resident_region(op):
            self.line(op, f"if (co_abort.co_{vote}) {{ {self._give_up(op)} }}")
        else:
            self.line(op, f"co_abort.co_last_{vote};")

    def _signal(self, op: ops.SignalOp) -> None:
        event, slot = self.names.of(op.event.result), self.tensors.slot(op.slot)
        if isinstance(op, ops.TriggerOp):
            if not op.threads:
                raise NotLegalized(op)
            self._call(op, f"{event}.co_trigger", slot, self.index(op.threads[1]))
        elif (top := in_resident_region(op)) and self._vote_after(top):
            self.line(op, f"if (!{event}.co_wait_for({slot}, co_abort)) {{ {self._give_up(op)} }}")
        else:
            self._call(op, f"{event}.co_wait_for", slot)

    def _call(self, op: Operation, function: str, *arguments: str) -> None:
        self.line(op, f"{call(function, arguments).text};")

    def _region(self, op: ops.ParallelOp) -> None:
        if len(op.counts) > 1 or not op.level:
            raise NotLegalized(op)
        name, end = self.names.of(op.block.args[0], "i"), self.index(op.counts[0])
        if op.at_level is Level.BLOCK:
            self.line(op, f"[[maybe_unused]] const s64 {name} = co_block_rank(co_first);")
            return self.instance(op)
        first, step = f"{self._team(op)}::co_rank()", self.printed[-1].block_size
        if op.at_level is Level.GROUP:
            first, step = self._position(Level.GROUP, op), step // _width(op)
        elif group := enclosing(op, ops.ParallelOp):
            step = _width(group) if group.at_level is Level.GROUP else step
        stride = "co_size_of<co_sized_block>()" if self.printed[-1].run_time_size else step
        type = self.counter_type(op.block.args[0])
        header = f"for ({type} {name} = {first}; {name} < {end}; {name} += {stride})"
        if op.resident:
            first = f"co_group_rank<{op.width}>()" if op.at_level is Level.GROUP else first
            is_everyone = ops.constant_of(op.counts[0]) == step
            test = "true" if is_everyone else f"{name} < {end}"
            header = f"if ([[maybe_unused]] const s64 {name} = {first}; {test})"
        with self.out.braces(header, location_of(op)):
            self.instance(op)
        if op in self._failure_labels:
            self.out.write(f"{self._failure_labels[op]}:;")

    def _copy(self, op: ops.CopyOp) -> None:
        method, most = op.method, op.most
        if not method or op.may_alias:
            raise NotLegalized(op)
        words = " | ".join(f"co_{w}" for w in method.data)
        strides = self.geometry(op.source, "strides")
        runs = self.records("co_run", op.destination, "sizes", "strides", strides)
        if most:
            runs = [f"{run[:-1]}, {n}}}" for run, n in zip(runs, most.data, strict=True)]
        function = f"co_team_copy<{self._team(op)}, {words}>"
        self._call(op, function, *self.texts((op.destination, op.source)), *runs)

    def _fail_if(self, op: Operation, test: str, message: list[str]) -> None:
        report = call("co_device_fail", ("co_messages", *message)).text
        self.line(op, f"if ({test}) {{ {report}; {self._give_up(op)} }}")

    @staticmethod
    def _vote_after(region: Operation) -> bool:
        following = region.next_op
        following = following.next_op if isinstance(following, PartyOp) else following
        return isinstance(following, SyncOp) and following.votes is not None

    def _give_up(self, op: Operation) -> str:
        """Skip to the vote that follows the region, or without one leave the kernel."""
        top = in_resident_region(op)
        region = top or next(
            parent for parent in ancestors(op) if isinstance(parent, ops.ParallelOp)
        )
        # Callees may be waiting for this thread, and only its exit lets them go on.
        if not (top or self._settling()) and any(op.sees for op in find(region, ops.CallOp)):
            return "return;"
        if not self._vote_after(region):
            return f"{self._settling()}return;"
        if region not in self._failure_labels:
            self._failure_labels[region] = self.names.fresh("given_up")
        alarm = "co_abort.co_raise(); " if top else ""
        return f"{alarm}co_failed = true; goto {self._failure_labels[region]};"

    def _settling(self) -> str:
        """A block must not end while TMA still uses its shared memory."""
        copies = find(self.printed[-1], TensorCopyOp)
        events = dict.fromkeys(ops.slot_of(op.slot).event for op in copies if op.slot)
        text = "co_finish_stores<true>(); " * any(not op.slot for op in copies)
        if events:
            settled = " ".join(f"{self.names.of(event)}.co_settle();" for event in events)
            text += f"__syncthreads(); if (threadIdx.x == 0) {{ {settled} }} "
        return text
