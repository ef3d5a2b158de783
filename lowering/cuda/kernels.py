"""The `__global__` function of each launch. It decides nothing: the passes have."""

from __future__ import annotations

from math import prod
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.levels import WARP, Level
from choreo_dialect.ops.gpu import LaunchOp, PositionOp, SyncOp, TakeOp
from choreo_dialect.ops.parallel import level_at
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import ancestors, find, is_defined_in, walk
from choreo_dialect.types import element_type

from ..expressions import Expr, Expressions, NotLegalized, call
from ..inlining import printed_operands
from ..names import Names, quoted
from ..statements import Statements
from ..writer import Writer

_BYTES_PER_MESSAGE_PIECE = 40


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


class KernelPrinter(Statements):
    def __init__(self, function: ops.FuncOp, macros: frozenset[str], names: Names) -> None:
        super().__init__(function, macros)
        self.names, self.out = names, Writer()
        self.printed: list[LaunchOp] = []
        self._failure_labels: dict[Operation, str] = {}

    def print(self, launch: LaunchOp, name: str) -> Kernel:
        self.printed.append(launch)
        kernel = Kernel(self._captured(launch), bool(find(launch, TakeOp)), self._log_bytes(launch))
        shared, *workspaces = launch.block.args
        spaces = [self.names.fresh("space") for _ in workspaces]
        parameters = ["const s64 co_first"]
        parameters += [f"{self.type(v.type)} const {self.names.of(v)}" for v in kernel.captured]
        parameters += [f"const co_workspace {space}" for space in spaces]
        parameters += ["unsigned long long* const co_used"] * kernel.takes
        parameters += ["const co_journal co_messages"] * (kernel.log_bytes is not None)
        header = f"static __global__ void __launch_bounds__({launch.block_size}) {name}"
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
            if op is not launch.region:  # its count is the size of the grid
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
        level, launch = level_at(op) or Level.BLOCK, self.printed[-1]
        teams = {Level.BLOCK: f"co_block<{launch.block_size}>", Level.GROUP: "co_warp"}
        return teams.get(level, "co_thread")

    def compute(self, op: Operation) -> Expr:
        if isinstance(op, ops.AtomicOp):
            return call(f"co_device_atomic_{op.kind.data}", self.texts(op.operands))
        return super().compute(op)

    def target_value(self, op: Operation) -> Expr:
        if isinstance(op, PositionOp):
            return Expr(f"s64({self._position(Level.named(op.level))})")
        raise NotLegalized(op)

    def _position(self, level: Level) -> str:
        rank = f"co_block<{self.printed[-1].block_size}>::co_rank()"
        return f"{rank} / {WARP}" if level is Level.GROUP else rank

    def for_loop(self, op: ops.ForOp) -> None:
        header = self.loop_header(op.variable, self.index(op.low), op.high, op.step)
        if op.unroll:
            header = f"CHOREO_DEVICE_UNROLL({int(op.unroll.value) or ''}) {header}"
        with self.out.braces(header, location_of(op)):
            self.block(op.block)

    def target_statement(self, op: Operation) -> None:
        match op:
            case ops.ParallelOp():
                self._region(op)
            case SyncOp() if op.votes:
                self.line(op, f"if ({self._team(op)}::co_any(co_failed)) {{ {self._give_up(op)} }}")
            case SyncOp():
                self._call(op, f"{self._team(op)}::co_sync")
            case ops.CopyOp():
                self._copy(op)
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
                count = prod(int(ops.constant_of(size) or 1) for size in op.sizes)
                array = f"{self.names.of(op.result, 'buffer')}[{max(count, 1)}]"
                element = self.type(element_type(op.result))
                self.line(op, f"alignas(16) [[maybe_unused]] {element} {array};")
            case ops.PlaceOp():
                start = f"{self.value(op.arena).text} + {op.offset.data}"
                self.define(op.result, f"co_place<{self.type(element_type(op.result))}>({start})")
            case TakeOp():
                self.define(op.result, take(self, op, "co_used"))
                self._fail_if(op, f"!{self.names.of(op.result)}", heap_failure(self, op))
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
            case ops.CompleteOp():
                self._call(op, "co_arrive", "co_commits", *self.texts(op.operands))
            case _:
                raise NotLegalized(op)

    def _call(self, op: Operation, function: str, *arguments: str) -> None:
        self.line(op, f"{call(function, arguments).text};")

    def _region(self, op: ops.ParallelOp) -> None:
        if len(op.counts) > 1 or not op.level:
            raise NotLegalized(op)
        name, end = self.names.of(op.block.args[0], "i"), self.index(op.counts[0])
        if op.at_level is Level.BLOCK:
            self.line(op, f"[[maybe_unused]] const s64 {name} = co_block_rank(co_first);")
            return self.instance(op)
        team = self._team(op)
        first, step = (
            f"{team}::co_rank()",
            WARP if team == "co_warp" else self.printed[-1].block_size,
        )
        if op.at_level is Level.GROUP:
            first, step = self._position(Level.GROUP), step // WARP
        header = f"for (s64 {name} = {first}; {name} < {end}; {name} += {step})"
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

    def _give_up(self, op: Operation) -> str:
        """Skip to the vote that follows the region, or without one leave the kernel."""
        region = next(parent for parent in ancestors(op) if isinstance(parent, ops.ParallelOp))
        if not (isinstance(vote := region.next_op, SyncOp) and vote.votes):
            return "return;"
        if region not in self._failure_labels:
            self._failure_labels[region] = self.names.fresh("given_up")
        return f"co_failed = true; goto {self._failure_labels[region]};"
