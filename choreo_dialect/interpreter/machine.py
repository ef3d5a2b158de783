"""Runs a function. xDSL's interpreter runs single ops; this adds what it lacks, which is
instances that wait for each other. Each instance is a generator.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, field
from itertools import repeat
from random import Random
from typing import Any, NamedTuple

from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Block, Operation, SSAValue
from xdsl.utils.exceptions import InterpretationError

from .. import ops
from ..extension import is_interpretable
from ..traversal import find
from ..types import is_spanned
from .accesses import AccessFunctions, Callees
from .clocks import Clock, Fork
from .contractions import contract
from .cooperation import Cooperation
from .events import SlotFunctions
from .extensions import interpret_extension
from .faults import UNDEFINED_BEHAVIOUR, Fault, Undefined, require
from .futures import Future
from .history import UNTOUCHED
from .memory import Buffer, Indices, View
from .products import accumulate
from .scalars import ScalarFunctions
from .scheduler import Scheduler
from .sharing import home_of
from .strands import Exit, Steps, Strand
from .views import ViewFunctions

_EMPTY = Undefined("empty-future", "no copy has been assigned to this future")
_MOST_STEPS = 50_000_000
_ENDS = (ops.BreakOp, ops.ContinueOp, ops.YieldOp, ops.ReturnOp, ops.ResultOp)
_DECLARATIONS = (ops.FutureOp, ops.AllocOp, ops.EventOp)
_PRODUCT_STATEMENTS = (
    *(ops.MmaOp, ops.MmaFillOp, ops.MmaUpdateOp, ops.MmaLoadOp, ops.MmaStoreOp),
    *(ops.ReduceOp, ops.AllReduceOp),
)
# For ops that can pass an undefined value on or ignore it: the operands that they do need.
_NEEDED: dict[type[Operation], slice] = {
    **dict.fromkeys((ops.ChooseOp, ops.SelectOp, ops.CheckOp, ops.FillOp), slice(1)),
    **dict.fromkeys((ops.GeometryOp, ops.ResultOp, ops.ReturnOp), slice(0)),
    **dict.fromkeys((ops.StoreOp, ops.AccumulateOp), slice(-1)),
}

Flow = Steps[Exit | None]


class Array(NamedTuple):
    """A buffer that a function has returned."""

    shape: Indices
    values: list[Any]


class Outcome(NamedTuple):
    result: Any
    """None, a number or an Array."""
    output: bytes
    fault: Fault | None
    warnings: list[Fault]


@dataclass
class Slots:
    storage: dict[int, Buffer] = field(default_factory=dict[int, Buffer])
    pending: dict[int, tuple[Block, dict[SSAValue, Any]]] = field(
        default_factory=dict[int, tuple[Block, dict[SSAValue, Any]]]
    )


def interpret(
    function: ops.FuncOp,
    arguments: Sequence[Any],
    callees: Callees | None = None,
    most_steps: int = _MOST_STEPS,
    seed: int = 0,
) -> Outcome:
    """Arguments are numbers, and `View.dense` for buffers. A run ends at its first fault.

    Where there are events, `seed` chooses the order of teams and when copies land, and the run
    goes on after a race, to report the fault that the others are symptoms of.

    No C++ is run: a `call` is a fault, unless `callees` has a Python function to stand in for it.
    """
    for view in (argument for argument in arguments if isinstance(argument, View)):
        for cell in view.buffer.cells:
            cell.history = UNTOUCHED
    machine = Machine(function, callees or {}, most_steps, seed)
    result, fault = None, None
    try:
        if not machine.is_mapped:
            _check_entry(function, arguments)
        root = machine.memory.strand
        root.steps = machine.block(function.block, root, arguments)
        exit = machine.scheduler.run(root)
        result = exit and exit.value
    except Fault as found:
        fault = found
    memory = machine.memory
    fault = memory.findings.verdict(fault)
    warnings = list(memory.warnings.values())
    return Outcome(None if fault else result, bytes(memory.output), fault, warnings)


def _check_entry(function: ops.FuncOp, arguments: Sequence[Any]) -> None:
    named: dict[str, int] = {}
    for parameter, view in zip(function.block.args, arguments, strict=True):
        if is_spanned(parameter.type):
            for dim, given in zip(parameter.type.data.dims, view.shape, strict=True):
                wanted = named.setdefault(dim, given) if isinstance(dim, str) else dim
                if wanted not in (None, given):
                    raise Fault("shape-mismatch", f"{given} is not {wanted}").at(parameter)
                if given < 1:
                    raise Fault("invalid-shape", f"an extent is {given}").at(parameter)


class Machine:
    def __init__(self, function: ops.FuncOp, callees: Callees, most_steps: int, seed: int) -> None:
        self.is_mapped = "map_levels" in function.passes_run
        """Whether checks, barriers and sharing are explicit in the IR."""
        self.memory = AccessFunctions(self.is_mapped, callees, Strand({}, Clock({})))
        self.steps_left = most_steps
        self.listings: dict[Block, list[tuple[Operation, tuple[SSAValue, ...]]]] = {}
        homes = ((op, home_of(op)) for op in find(function, ops.FutureOp) if not self.is_mapped)
        self.moved_futures = {op: home for op, home in homes if home is not op.parent}
        self.interpreter = Interpreter(ModuleOp([]))
        views = ViewFunctions(self.is_mapped)
        for functions in (ScalarFunctions(), views, SlotFunctions(), self.memory):
            self.interpreter.register_implementations(functions)
        random = Random(seed) if find(function, ops.EventOp) else None
        self.scheduler = Scheduler(self.memory, self._evaluate, random)
        self.cooperation = together = Cooperation(
            function, self.block, self._evaluate, self.memory, self.scheduler
        )
        self.control: dict[type[Operation], Callable[[Any, PythonValues, Strand], Flow]] = {
            ops.ScopeOp: lambda op, _, strand: self.block(op.block, strand),
            ops.WithOp: self._with,
            ops.ForeachOp: self._foreach,
            ops.ForOp: self._for,
            ops.LoopOp: self._loop,
            ops.IfOp: self._if,
            ops.ParallelOp: self._parallel,
            ops.FillOp: self._fill,
            ops.ReserveOp: self._reserve,
            ops.DeferOp: self._defer,
            ops.CompleteOp: self._complete,
            ops.ConcurrentOp: together.concurrent,
            ops.DistributeOp: together.distribute,
            ops.TeamOp: together.team,
            ops.BarrierOp: together.barrier,
            ops.OnceOp: together.once,
            ops.DmaOp: together.dma,
            ops.WaitOp: together.wait,
            ops.RotateOp: together.rotate,
            ops.ApplyOp: together.apply,
            ops.EventOp: together.event,
            ops.TriggerOp: together.trigger,
            ops.AwaitOp: together.events.wait,
            **dict.fromkeys(_PRODUCT_STATEMENTS, together.product),
        }
        self.actions: dict[type[Operation], Callable[[Any, PythonValues, Strand], Any]] = {
            ops.FutureOp: lambda _, __, ___: Future(),
            ops.FutureDataOp: lambda _, args, __: args[0].holding.destination or _EMPTY,
            ops.AllocOp: self._alloc,
            ops.SlotsOp: lambda op, _, strand: strand.once(op, together.per(op), Slots),
            ops.FragmentOp: together.fragment,
            ops.AccumulateOp: lambda op, args, _: accumulate(op, args, self.memory.access(op)),
            ops.ContractOp: lambda op, args, _: contract(op, args, self.memory.access(op)),
            ops.BindOp: together.events.bind,
            ops.ResetOp: together.events.reset,
        }

    def block(self, block: Block, strand: Strand, args: Sequence[Any] = ()) -> Flow:
        values, exit = strand.values, None
        values.update(zip(block.args, args, strict=True))
        declared: list[Operation] = []
        if block not in self.listings:
            self.listings[block] = [(op, tuple(op.operands)) for op in self._ops_of(block)]
        self._spend(1 + len(self.listings[block]), block)
        for op, names in self.listings[block]:
            kind, operands = type(op), tuple([values[name] for name in names])
            try:
                if Undefined in map(type, operands) and self._only_spreads(op, operands, strand):
                    continue
                if control := self.control.get(kind):
                    exit = yield from control(op, operands, strand)
                elif kind in _ENDS:
                    results = tuple(self._handed_over(op, operand) for operand in operands)
                    exit = Exit(op, results[0] if len(results) == 1 else results or None)
                else:
                    self._simple(op, operands, strand)
            except Fault as fault:
                raise fault.at(op) from None
            if exit:
                break
            if kind in _DECLARATIONS:
                declared.append(op)
        for op in declared:
            self._end_scope(op, values[op.results[0]], strand)
        return exit

    def _ops_of(self, block: Block) -> list[Operation]:
        adopted: list[Operation] = [op for op, home in self.moved_futures.items() if home is block]
        return adopted + [op for op in block.ops if op not in self.moved_futures]

    def _end_scope(self, declaration: Operation, value: Any, strand: Strand) -> None:
        if isinstance(declaration, ops.FutureOp):
            value.holding.require_waited()
        elif isinstance(declaration, ops.AllocOp):
            value.buffer.is_live = not declaration.place or declaration.per is not None
        elif not strand.scopes:  # an event of inner code lasts as long as its region
            self.cooperation.events.close(value)

    def _spend(self, steps: int, block: Block) -> None:
        self.steps_left -= steps
        if self.steps_left < 0 and (owner := block.parent_op()):
            raise Fault("limit", "the run is too long").at(owner)

    def _only_spreads(self, op: Operation, operands: PythonValues, strand: Strand) -> bool:
        """Whether `op` only passes on an undefined operand. To depend on one is a fault."""
        for operand in operands[_NEEDED.get(type(op), slice(None))]:
            if type(operand) is Undefined:
                if not isinstance(op, ops.PureOp) or (operand is _EMPTY and not self.is_mapped):
                    raise operand.fault
                strand.values[op.results[0]] = operand
                return True
        return False

    def _evaluate(self, op: Operation, operands: PythonValues) -> Any:
        try:
            return next(iter(self.interpreter.run_op(op, operands)), None)
        except InterpretationError:
            raise Fault("unsupported", f"the interpreter does not run {op.name}") from None

    def _simple(self, op: Operation, operands: PythonValues, strand: Strand) -> None:
        try:
            if is_interpretable(op):
                results = interpret_extension(op, operands, self.memory.access(op))
                return strand.values.update(zip(op.results, results, strict=True))
            action = self.actions.get(type(op))
            result = action(op, operands, strand) if action else self._evaluate(op, operands)
        except Fault as fault:
            # Passes may move a pure op to where its operands are not yet checked.
            if not (self.is_mapped and isinstance(op, ops.PureOp)):
                raise
            result = Undefined(fault.code, fault.message)
        if op.results:
            strand.values[op.results[0]] = result
            if type(result) is Undefined and result.code == UNDEFINED_BEHAVIOUR:
                self.memory.warn(op, result.fault)

    def _alloc(self, op: ops.AllocOp, args: PythonValues, strand: Strand) -> View:
        per = self.cooperation.per(op)
        return strand.once(op, per, lambda: self.interpreter.run_op(op, args)[0])

    def _fill(self, op: ops.FillOp, args: PythonValues, strand: Strand) -> Flow:
        return self.cooperation.collectively(op, strand, lambda: self._simple(op, args, strand))

    def _handed_over(self, op: Operation, value: Any) -> Any:
        if value is _EMPTY:
            raise _EMPTY.fault
        if not isinstance(value, View):
            return value
        return Array(value.shape, value.read(self.memory.access(op), 0))

    def _require_counts(self, counts: Sequence[SSAValue], values: PythonValues) -> None:
        for count, value in () if self.is_mapped else zip(counts, values, strict=True):
            least = 1 if isinstance(count.owner, ops.ConstantOp) else 0
            require(least <= value < 2**31, "invalid-shape", f"a bound is {value}")

    def _with(self, op: ops.WithOp, args: PythonValues, strand: Strand) -> Flow:
        self._require_counts(op.bounds, args)
        for a, b in op.twins:
            require(args[a.index] == args[b.index], "shape-mismatch", "the bounds differ")
        return self.block(op.block, strand, [(0, bound) for bound in args])

    def _foreach(self, op: ops.ForeachOp, args: PythonValues, strand: Strand) -> Flow:
        (_, bound), low, high = args
        return self._iterate(op, ([(i, bound)] for i in range(low, bound + high, op.step)), strand)

    def _for(self, op: ops.ForOp, args: PythonValues, strand: Strand) -> Flow:
        return self._iterate(op, ([i] for i in range(args[0], args[1], op.step)), strand)

    def _loop(self, op: ops.LoopOp, args: PythonValues, strand: Strand) -> Flow:
        return self._iterate(op, repeat(()), strand)

    def _iterate(self, op: ops.RegionOp, passes: Iterable[Sequence[Any]], strand: Strand) -> Flow:
        trips, clock, exit = strand.trips, strand.clock, None
        # The iterations of an `independent` loop are held to its promise.
        lanes = Fork(clock) if isinstance(op, ops.CountedLoopOp) and op.independent else None
        for number, args in enumerate(passes):
            strand.trips, strand.clock = (*trips, number), lanes.child() if lanes else clock
            exit = yield from self.block(op.block, strand, args)
            if exit and not isinstance(exit.op, ops.ContinueOp):
                break
        strand.trips, strand.clock = trips, clock
        if lanes:
            lanes.join()
        return None if exit and isinstance(exit.op, ops.BreakOp | ops.ContinueOp) else exit

    def _if(self, op: ops.IfOp, args: PythonValues, strand: Strand) -> Flow:
        exit = yield from self.block((op.then if args[0] else op.otherwise).block, strand)
        if exit and op.result and isinstance(exit.op, ops.ResultOp):
            strand.values[op.result] = exit.value
            return None
        return exit

    def _parallel(self, op: ops.ParallelOp, args: PythonValues, strand: Strand) -> Flow:
        self._require_counts(op.counts, args)
        return self.cooperation.parallel(op, args, strand)

    def _reserve(self, op: ops.ReserveOp, args: PythonValues, strand: Strand) -> Flow:
        slots, slot, count = args
        if slot not in slots.storage or len(slots.storage[slot].cells) < count:
            yield from self._complete(op, args, strand)
            if slot in slots.storage:
                slots.storage[slot].is_live = False
            slots.storage[slot] = Buffer.undefined(count)
        strand.values[op.result] = slots.storage[slot], 0

    def _defer(self, op: ops.DeferOp, args: PythonValues, strand: Strand) -> Flow:
        yield from self._complete(op, args, strand)
        args[0].pending[args[1]] = op.block, dict(strand.values)

    def _complete(self, op: Operation, args: PythonValues, strand: Strand) -> Flow:
        """A deferred copy runs as late as it may."""
        if pending := args[0].pending.pop(args[1], None):
            own, strand.values = strand.values, pending[1]
            yield from self.block(pending[0], strand)
            strand.values = own
