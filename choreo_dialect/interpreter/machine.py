"""Runs a function. xDSL's interpreter runs single ops; this adds what it lacks, which is
instances that stop at a barrier while the others catch up. Each instance is a generator.
"""

from __future__ import annotations

from collections import Counter
from collections.abc import Callable, Generator, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from xdsl.dialects.builtin import ModuleOp
from xdsl.interpreter import Interpreter, PythonValues
from xdsl.ir import Block, Operation, SSAValue

from .. import ops
from ..levels import LEVEL_NAMES
from ..types import is_spanned
from . import futures
from .accesses import AccessFunctions, Callees
from .faults import UNDEFINED_BEHAVIOUR, Fault, Undefined, require
from .futures import Future
from .memory import Access, Buffer, Indices, Moment, Team, View, every_index
from .scalars import ScalarFunctions
from .sharing import shared_ops
from .views import ViewFunctions

T = TypeVar("T")

_MAPPED = "choreo.levels_mapped"
_EMPTY = Undefined("empty-future", "no copy has been assigned to this future")
_MOST_STEPS = 50_000_000
_ENDS = (ops.BreakOp, ops.ContinueOp, ops.YieldOp, ops.ReturnOp, ops.ResultOp)
# For ops that can pass an undefined value on or ignore it: the operands that they do need.
_NEEDED: dict[type[Operation], slice] = {
    **dict.fromkeys((ops.ChooseOp, ops.SelectOp, ops.CheckOp, ops.FillOp), slice(1)),
    **dict.fromkeys((ops.GeometryOp, ops.ResultOp, ops.ReturnOp), slice(0)),
    ops.StoreOp: slice(-1),
}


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


class Barrier(NamedTuple):
    op: Operation
    per: str
    is_implied: bool


class Exit(NamedTuple):
    op: Operation
    value: Any = None


Steps = Generator[Barrier, None, Exit | None]


@dataclass(eq=False)
class Instance:
    values: dict[SSAValue, Any]
    path: tuple[tuple[Team, int], ...] = ()
    visits: Counter[Operation] = field(default_factory=Counter[Operation])

    @property
    def moment(self) -> Moment:
        return tuple((team, number, team.barriers) for team, number in self.path)

    def child(self, team: Team, number: int) -> Instance:
        return Instance(dict(self.values), (*self.path, (team, number)), self.visits.copy())

    def team(self, per: str) -> Team | None:
        """The outermost region whose instances all lie in one block, or in one group."""
        inside = LEVEL_NAMES[LEVEL_NAMES.index(per) + 1 :]
        return next((team for team, _ in self.path if team.level in inside), None)

    def once(self, op: Operation, per: str | None, action: Callable[[], T]) -> T:
        """The first instance to get here acts for all."""
        if per is None or (team := self.team(per)) is None:
            return action()
        self.visits[op] += 1
        if (key := (op, self.visits[op])) not in team.done:
            team.done[key] = action()
        return team.done[key]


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
) -> Outcome:
    """Arguments are numbers, and `View.dense` for buffers. A run ends at its first fault.

    No C++ is run: a `call` is a fault, unless `callees` has a Python function to stand in for it.
    """
    machine = Machine(function, callees or {}, most_steps)
    result, fault = None, None
    try:
        _check_entry(function, arguments)
        exit = machine.finish(function.block, Instance({}), arguments)
        result = exit and exit.value
    except Fault as found:
        fault = found
    memory = machine.memory
    return Outcome(result, bytes(memory.output), fault, list(memory.warnings.values()))


def _check_entry(function: ops.FuncOp, arguments: Sequence[Any]) -> None:
    if _MAPPED in function.attributes:
        return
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
    def __init__(self, function: ops.FuncOp, callees: Callees, most_steps: int) -> None:
        self.is_mapped = _MAPPED in function.attributes
        """Whether checks, barriers and sharing are explicit in the IR."""
        self.shared = {} if self.is_mapped else shared_ops(function)
        self.memory = AccessFunctions(self.is_mapped, callees)
        self.steps_left = most_steps
        self.listings: dict[Block, list[tuple[Operation, tuple[SSAValue, ...]]]] = {}
        self.interpreter = Interpreter(ModuleOp([]))
        for functions in (ScalarFunctions(), ViewFunctions(), self.memory):
            self.interpreter.register_implementations(functions)
        self.control: dict[type[Operation], Callable[[Any, PythonValues, Instance], Steps]] = {
            ops.ScopeOp: lambda op, _, instance: self.block(op.block, instance),
            ops.WithOp: self._with,
            ops.ForeachOp: self._foreach,
            ops.ForOp: self._for,
            ops.LoopOp: self._loop,
            ops.IfOp: self._if,
            ops.ParallelOp: self._parallel,
            ops.DistributeOp: self._distribute,
            ops.BarrierOp: self._barrier,
            ops.DmaOp: self._dma,
            ops.WaitOp: self._wait,
        }
        self.actions: dict[type[Operation], Callable[[Any, PythonValues, Instance], Any]] = {
            ops.OnceOp: self._once,
            ops.FutureOp: lambda _, __, ___: Future(),
            ops.FutureDataOp: self._future_data,
            ops.RotateOp: lambda _, args, __: futures.rotate(args),
            ops.AllocOp: self._alloc,
            ops.SlotsOp: self._slots,
            ops.ReserveOp: self._reserve,
            ops.DeferOp: self._defer,
            ops.CompleteOp: self._complete,
            **dict.fromkeys((ops.HostCastOp, ops.HostLiteralOp, ops.InvalidOp), self._unsupported),
        }

    def finish(self, block: Block, instance: Instance, args: Sequence[Any] = ()) -> Exit | None:
        """Run a block that meets no other instance."""
        try:
            barrier = next(self.block(block, instance, args))
        except StopIteration as end:
            return end.value
        raise Fault("misplaced", "no instance can wait here").at(barrier.op)

    def block(self, block: Block, instance: Instance, args: Sequence[Any] = ()) -> Steps:
        values, exit = instance.values, None
        values.update(zip(block.args, args, strict=True))
        declared: list[Operation] = []
        self.memory.moment = instance.moment
        if block not in self.listings:
            self.listings[block] = [(op, tuple(op.operands)) for op in block.ops]
        self._spend(1 + len(self.listings[block]), block)
        for op, names in self.listings[block]:
            kind, operands = type(op), tuple([values[name] for name in names])
            try:
                if Undefined in map(type, operands) and self._only_spreads(op, operands, instance):
                    continue
                if control := self.control.get(kind):
                    exit = yield from control(op, operands, instance)
                    self.memory.moment = instance.moment
                elif kind in _ENDS:
                    exit = Exit(op, self._handed_over(op, operands[0]) if operands else None)
                elif kind is ops.FillOp:
                    yield from self._collectively(
                        op, instance, self._simple, op, operands, instance
                    )
                else:
                    self._simple(op, operands, instance)
            except Fault as fault:
                raise fault.at(op) from None
            if exit:
                break
            if kind is ops.FutureOp or kind is ops.AllocOp:
                declared.append(op)
        for op in declared:
            if isinstance(op, ops.FutureOp):
                values[op.result].holding.require_waited()
            elif isinstance(op, ops.AllocOp) and op.place and not op.per:
                values[op.result].buffer.is_live = False
        return exit

    def _spend(self, steps: int, block: Block) -> None:
        self.steps_left -= steps
        if self.steps_left < 0 and (owner := block.parent_op()):
            raise Fault("limit", "the run is too long").at(owner)

    def _only_spreads(self, op: Operation, operands: PythonValues, instance: Instance) -> bool:
        """Whether `op` only passes on an undefined operand. To depend on one is a fault."""
        for operand in operands[_NEEDED.get(type(op), slice(None))]:
            if type(operand) is Undefined:
                if not isinstance(op, ops.PureOp) or (operand is _EMPTY and not self.is_mapped):
                    raise operand.fault
                instance.values[op.results[0]] = operand
                return True
        return False

    def _simple(self, op: Operation, operands: PythonValues, instance: Instance) -> None:
        try:
            if action := self.actions.get(type(op)):
                result = action(op, operands, instance)
            else:
                result = next(iter(self.interpreter.run_op(op, operands)), None)
        except Fault as fault:
            # Passes may move a pure op to where its operands are not yet checked.
            if not (self.is_mapped and isinstance(op, ops.PureOp)):
                raise
            result = Undefined(fault.code, fault.message)
        if op.results:
            instance.values[op.results[0]] = result
            if type(result) is Undefined and result.code == UNDEFINED_BEHAVIOUR:
                self.memory.warn(op, result.fault)

    def _alloc(self, op: ops.AllocOp, args: PythonValues, instance: Instance) -> View:
        per = op.per.data if op.per else self.shared.get(op)
        return instance.once(op, per, lambda: self.interpreter.run_op(op, args)[0])

    def _slots(self, op: ops.SlotsOp, args: PythonValues, instance: Instance) -> Slots:
        return instance.once(op, op.per.data if op.per else None, Slots)

    def _handed_over(self, op: Operation, value: Any) -> Any:
        if value is _EMPTY:
            raise _EMPTY.fault
        if not isinstance(value, View):
            return value
        access = Access(op, ())
        held = {at: value.buffer.read(n, access) for at, n in value.addresses().items()}
        return Array(value.shape, [held.get(at, 0) for at in every_index(value.shape)])

    def _unsupported(self, op: Operation, args: PythonValues, instance: Instance) -> None:
        raise Fault("unsupported", f"the interpreter does not run {op.name}")

    def _require_counts(self, counts: Sequence[SSAValue], values: PythonValues) -> None:
        for count, value in () if self.is_mapped else zip(counts, values, strict=True):
            least = 1 if isinstance(count.owner, ops.ConstantOp) else 0
            require(least <= value < 2**31, "invalid-shape", f"a bound is {value}")

    def _with(self, op: ops.WithOp, args: PythonValues, instance: Instance) -> Steps:
        self._require_counts(op.bounds, args)
        for a, b in op.twins:
            require(args[a.index] == args[b.index], "shape-mismatch", "the bounds differ")
        return self.block(op.block, instance, [(0, bound) for bound in args])

    def _foreach(self, op: ops.ForeachOp, args: PythonValues, instance: Instance) -> Steps:
        (_, bound), low, high = args
        return self._iterate(op, [(i, bound) for i in range(low, bound + high, op.step)], instance)

    def _for(self, op: ops.ForOp, args: PythonValues, instance: Instance) -> Steps:
        return self._iterate(op, range(args[0], args[1], op.step), instance)

    def _iterate(self, op: ops.CountedLoopOp, indices: Sequence[Any], instance: Instance) -> Steps:
        # The iterations of an `independent` loop are held to its promise.
        path, lanes = instance.path, Team("lane")
        for number, index in enumerate(indices):
            instance.path = (*path, (lanes, number)) if op.independent else path
            exit = yield from self.block(op.block, instance, [index])
            instance.path = path
            if exit and not isinstance(exit.op, ops.ContinueOp):
                return None if isinstance(exit.op, ops.BreakOp) else exit
        return None

    def _loop(self, op: ops.LoopOp, args: PythonValues, instance: Instance) -> Steps:
        while True:
            exit = yield from self.block(op.block, instance)
            if exit and not isinstance(exit.op, ops.ContinueOp):
                return None if isinstance(exit.op, ops.BreakOp) else exit

    def _if(self, op: ops.IfOp, args: PythonValues, instance: Instance) -> Steps:
        exit = yield from self.block((op.then if args[0] else op.otherwise).block, instance)
        if exit and op.result and isinstance(exit.op, ops.ResultOp):
            instance.values[op.result] = exit.value
            return None
        return exit

    def _parallel(self, op: ops.ParallelOp, args: PythonValues, instance: Instance) -> Steps:
        self._require_counts(op.counts, args)
        return self._together(op.block, str(op.at_level), list(every_index(args)), instance)

    def _distribute(self, op: ops.DistributeOp, args: PythonValues, instance: Instance) -> Steps:
        """Three uneven parts, the last one first."""
        cuts = sorted({0, args[0] // 4, args[0] * 2 // 3, args[0]}, reverse=True)
        parts = list(zip(cuts[1:], cuts, strict=False)) if args[0] > 0 else []
        return self._together(op.block, "core", parts, instance)

    def _together(
        self, block: Block, level: str, indices: Sequence[Indices], parent: Instance
    ) -> Steps:
        """Run each instance up to its next barrier, again and again."""
        team = Team(level)
        running = [self.block(block, parent.child(team, n), at) for n, at in enumerate(indices)]
        while running:
            reached: dict[Steps, Barrier] = {}
            for steps in running:
                with suppress(StopIteration):
                    reached[steps] = next(steps)
            running = list(reached)
            for barrier in reached.values():
                arrived = sum(other.op is barrier.op for other in reached.values())
                if arrived < (len(reached) if barrier.is_implied else len(indices)):
                    message = f"only {arrived} of {len(indices)} instances reach this barrier"
                    raise Fault("divergent-barrier", message).at(barrier.op)
                if parent.team(barrier.per):
                    yield barrier
                break
            team.barriers += 1
        return None

    def _meet(self, barrier: Barrier, instance: Instance) -> Generator[Barrier]:
        if instance.team(barrier.per):
            yield barrier
            self.memory.moment = instance.moment

    def _barrier(self, op: ops.BarrierOp, args: PythonValues, instance: Instance) -> Steps:
        yield from self._meet(Barrier(op, op.per.data, op.implied is not None), instance)

    def _collectively(
        self, op: Operation, instance: Instance, action: Callable[..., T], *args: Any
    ) -> Generator[Barrier, None, T]:
        """If `op` is collective, act once, between two barriers."""
        if (per := self.shared.get(op)) is None:
            return action(*args)
        yield from self._meet(Barrier(op, per, True), instance)
        result = instance.once(op, per, lambda: action(*args))
        yield from self._meet(Barrier(op, per, True), instance)
        return result

    def _once(self, op: ops.OnceOp, args: PythonValues, instance: Instance) -> None:
        if any(isinstance(inner, ops.DmaOp) and inner.future for inner in op.block.ops):
            self.finish(op.block, instance)  # each thread's future must learn of the copy
        else:
            instance.once(op, op.per.data, lambda: self.finish(op.block, instance))

    def _dma(self, op: ops.DmaOp, args: PythonValues, instance: Instance) -> Steps:
        after = [copy for future in op.after for copy in instance.values[future].chain()]
        future: Future | None = op.future and instance.values[op.future]

        def issue() -> futures.Copy:
            if future:
                future.holding.require_waited()
            copy = futures.issue(op, args, after, self.memory)
            if future:
                future.assign(copy)
            return copy

        if isinstance(once := op.parent_op(), ops.OnceOp) and future:
            copy = instance.once(op, once.per.data, issue)
        else:
            for earlier in after if op not in self.shared else ():
                if per := self.shared.get(earlier.op):  # `after` counts as the wait
                    yield from self._meet(Barrier(op, per, True), instance)
                    earlier.is_behind_barrier = True
            copy = yield from self._collectively(op, instance, issue)
        if future:
            future.assign(copy)

    def _wait(self, op: ops.WaitOp, args: PythonValues, instance: Instance) -> Steps:
        if copy := args[0].wait(instance):
            per = self.shared.get(copy.op)
            if per:
                yield from self._meet(Barrier(op, per, True), instance)
            futures.complete(copy, instance.moment)
            if per:
                yield from self._meet(Barrier(op, per, True), instance)

    def _future_data(self, op: Operation, args: PythonValues, instance: Instance) -> Any:
        return copy.destination if (copy := args[0].holding.copy) else _EMPTY

    def _reserve(self, op: Operation, args: PythonValues, instance: Instance) -> Any:
        slots, slot, count = args
        if slot not in slots.storage or len(slots.storage[slot].cells) < count:
            self._complete(op, args, instance)
            if slot in slots.storage:
                slots.storage[slot].is_live = False
            slots.storage[slot] = Buffer.undefined(count)
        return slots.storage[slot], 0

    def _defer(self, op: ops.DeferOp, args: PythonValues, instance: Instance) -> None:
        self._complete(op, args, instance)
        args[0].pending[args[1]] = op.block, dict(instance.values)

    def _complete(self, op: Operation, args: PythonValues, instance: Instance) -> None:
        """A deferred copy runs as late as it may."""
        if pending := args[0].pending.pop(args[1], None):
            self.finish(pending[0], Instance(pending[1], instance.path))
