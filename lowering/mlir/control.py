"""Structured control flow: variables become SSA values, and exits become flags.

An exit raises a flag. What follows an op that may raise one runs under an `scf.if`, and a loop that
a flag can end is an `scf.while`. So every block reaches its end, where its buffers are freed.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Iterable, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.provenance import location_of, name_of
from choreo_dialect.traversal import ancestor_in, ancestors, enclosing, find, users, walk
from choreo_dialect.types import is_spanned, scalar

from . import memory
from .atomics import stays_atomic
from .code import Code, listed, types_of
from .types import Type, Value


class Flag(NamedTuple):
    """Whether an exit of this kind to `target` has been taken."""

    target: Operation
    kind: type[ops.ExitOp]


class Returned(NamedTuple):
    """Whether this buffer is the result, and so is not to be freed."""

    buffer: SSAValue


class Result(NamedTuple):
    position: int


Key = SSAValue | Flag | Returned | Result
"""What changes as a function runs."""
Flags = frozenset[Flag]


def is_register(op: Operation) -> bool:
    """Whether this is a variable that can be an SSA value. `scf.parallel` carries none."""
    if not isinstance(op, ops.AllocOp) or op.sizes:
        return False
    region = enclosing(op, ops.ParallelOp)
    return all(
        isinstance(user, ops.LoadOp)
        or (isinstance(user, ops.StoreOp) and enclosing(user, ops.ParallelOp) is region)
        for user in users(op.result)
    )


def _flag(exit: ops.ExitOp) -> Flag:
    return Flag(exit.target, type(exit))


class Control(ABC):
    def __init__(self, function: ops.FuncOp, code: Code) -> None:
        self.function, self.code = function, code
        self.values: dict[SSAValue, Value] = {}
        self.state: dict[Key, Value | Type] = {}
        """The current value of each key in scope. One that is unassigned has only its type, and
        reads as 0 or false."""
        self._placeholders: dict[Type, Value] = {}
        self._leaving: dict[Operation, dict[Flag, None]] = {}
        """For each op, the flags of the exits that leave it."""
        for exit in find(function, ops.ExitOp):
            flag = _flag(exit)
            for op in (exit, *ancestors(exit)):
                if op is flag.target:
                    break
                self._leaving.setdefault(op, {})[flag] = None

    @abstractmethod
    def simple(self, op: Operation) -> None:
        """Print an op that has no region and is no exit."""

    @abstractmethod
    def release(self, op: Operation) -> None:
        """Free what an op has allocated, if anything."""

    def current(self, key: Key) -> Value:
        held = self.state[key]
        return held if isinstance(held, Value) else self.placeholder(held)

    def placeholder(self, type: Type) -> Value:
        if type not in self._placeholders:
            self._placeholders[type] = memory.placeholder(self.code, type)
        return self._placeholders[type]

    def block(self, body: Sequence[Operation], wanted: Flags) -> None:
        """`wanted` are the flags that are read after the block."""
        code, known, done = self.code, set(self.state), list[Operation]()
        for position, op in enumerate(body, 1):
            code.location = location_of(op)
            done.append(op)
            if op not in self._leaving or position == len(body):
                self._statement(op, wanted)
            else:
                self._statement_and_rest(op, body[position:], wanted)
                break
        for op in reversed(done):
            code.location = location_of(op)
            self.release(op)
        for key in self.state.keys() - known:
            del self.state[key]

    def _statement_and_rest(self, op: Operation, rest: Sequence[Operation], wanted: Flags) -> None:
        if isinstance(op, ops.BranchOp):
            arms = [list(region.block.ops) for region in op.regions]
            stay = [arm for arm in arms if not (arm and isinstance(arm[-1], ops.ExitOp))]
            if len(stay) < 2:  # No flag is needed: the rest belongs to the arm that stays.
                for arm in stay:
                    arm += rest
                return self._branch(op, arms, wanted)
        flags = self._leaving[op]
        self._statement(op, wanted.union(flags))
        has_left = self.code.any_of(map(self.current, flags))
        if self.code.truth(has_left):
            return None

        def stop() -> None:
            self._set(flags if len(flags) == 1 else (), True)

        def go_on() -> None:
            self._set(flags, False)
            self.block(rest, wanted)

        return self._choose(has_left, [stop, go_on], wanted)

    def _set(self, flags: Iterable[Key], truth: bool) -> None:
        for flag in flags:
            self.state[flag] = self.code.constant(truth, "i1")

    def _statement(self, op: Operation, wanted: Flags) -> None:
        match op:
            case ops.BranchOp():
                self._branch(op, [list(region.block.ops) for region in op.regions], wanted)
            case ops.ResultOp():
                branch = op.parent_op()
                assert branch is not None
                self.state[branch.results[0]] = self.values[op.value]
            case ops.ScopeOp() | ops.DeferOp():
                self.block(list(op.block.ops), wanted)
            case ops.ParallelOp():
                self._parallel(op)
            case ops.ForOp() | ops.LoopOp():
                self._loop(op)
            case ops.ExitOp():
                if isinstance(op, ops.ReturnOp):
                    self.simple(op)
                self._set([_flag(op)], True)
            case _:
                self.simple(op)

    def _branch(self, op: ops.BranchOp, arms: list[list[Operation]], wanted: Flags) -> None:
        if op.result:
            self.state[op.result] = "i1"  # Both arms assign it.
        printers = [partial(self.block, arm, wanted) for arm in arms]
        self._choose(self.values[op.condition], printers, wanted)
        if op.result:
            self.values[op.result] = self.current(op.result)
            del self.state[op.result]

    def _choose(self, condition: Value, arms: Sequence[Callable[[], None]], wanted: Flags) -> None:
        """An `scf.if`, whose results are what the two arms leave different."""
        code, before = self.code, self.state
        bodies, states = list[list[str]](), list[dict[Key, Value | Type]]()
        for arm in arms:
            self.state = dict(before)
            with code.nested() as lines:
                arm()
            bodies.append(lines)
            states.append(self.state)
        keys: list[Key] = []
        for key in (key for key in before if not isinstance(key, Flag) or key in wanted):
            a, b = (state[key] for state in states)
            if a == b:
                before[key] = a
            elif [isinstance(v, Value) and code.truth(v) for v in (a, b)] == [True, False]:
                before[key] = condition
            else:
                keys.append(key)
        yielded: list[Value] = []
        for lines, self.state in zip(bodies, states, strict=True):
            yielded = list(map(self.current, keys))
            with code.nested() as end:
                self._yield(yielded)
            lines += end
        self.state, results = before, self._renewed(keys, yielded)
        if any(bodies):
            arrow = f" -> ({types_of(results)})" if results else ""
            code.line(f"{_assigning(results)}scf.if {condition}{arrow} {{")
            code.paste(bodies[0])
            if bodies[1]:
                code.line("} else {")
                code.paste(bodies[1])
            code.do("}")
        self.state.update(zip(keys, results, strict=True))

    def _yield(self, values: Sequence[Value]) -> None:
        if values:
            self.code.finish("scf.yield", values)

    def _renewed(self, keys: Sequence[Key], values: Sequence[Value]) -> list[Value]:
        """New names for the results or block arguments that carry `keys`."""
        return [self.code.fresh(v.type, _hint(key)) for key, v in zip(keys, values, strict=True)]

    @contextmanager
    def _as_target(self, op: Operation, *kinds: type[ops.ExitOp]) -> Generator[None]:
        """Bring the flags of the exits to `op` into scope."""
        flags = [Flag(op, kind) for kind in kinds]
        self.state.update(dict.fromkeys(flags, "i1"))
        yield
        for flag in flags:
            del self.state[flag]

    def _parallel(self, op: ops.ParallelOp) -> None:
        code = self.code
        variables = [self._variable(argument) for argument in op.block.args]
        zero, one, counts = code.index(0), code.index(1), [self.values[n] for n in op.counts]
        with ExitStack() as nest:
            if all(map(stays_atomic, find(op, ops.AtomicOp))):
                lows, steps = (listed([bound] * len(counts)) for bound in (zero, one))
                bounds = f"({lows}) to ({listed(counts)}) step ({steps})"
                header = f"scf.parallel ({listed(variables)}) = {bounds}"
                nest.enter_context(code.region(header, f'{{level = "{op.at_level.word.data}"}}'))
            else:
                for variable, count in zip(variables, counts, strict=True):
                    header = f"scf.for {variable} = {zero} to {count} step {one}"
                    nest.enter_context(code.region(header))
            with self._as_target(op, ops.YieldOp):
                self.block(list(op.block.ops), frozenset())

    def _variable(self, argument: SSAValue) -> Value:
        self.values[argument] = self.code.fresh("index", name_of(argument) or "i")
        return self.values[argument]

    def _loop(self, op: ops.ForOp | ops.LoopOp) -> None:
        body = list(op.block.ops)
        with self._as_target(op, ops.BreakOp, ops.ContinueOp):
            test = self._test_of(op)
            if test:
                body = body[body.index(test) + 1 :]
            raised = (flag for inner in body for flag in self._leaving.get(inner, ()))
            stops = list(dict.fromkeys(f for f in raised if f.kind is not ops.ContinueOp))
            keys = [*(key for key in _assigned(op) if key in self.state), *stops]
            if isinstance(op, ops.ForOp) and not stops:
                self._for(op, keys)
            else:
                self._while(op, keys, stops, test, body)

    def _test_of(self, op: ops.ForOp | ops.LoopOp) -> ops.IfOp | None:
        """The branch that a `while` begins with, if nothing else ends the loop."""
        leaving = [inner for inner in op.block.ops if inner in self._leaving]
        if isinstance(op, ops.ForOp) or not leaving or not isinstance(test := leaving[0], ops.IfOp):
            return None
        is_test = [type(inner) for inner in walk(test)[1:]] == [ops.BreakOp] and test.then.block.ops
        others = (flag.kind for inner in leaving[1:] for flag in self._leaving[inner])
        is_plain = all(scalar(value.type) for value in _shared_with_body(test))
        return test if is_test and is_plain and set(others) <= {ops.ContinueOp} else None

    def _for(self, op: ops.ForOp, keys: list[Key]) -> None:
        code, first = self.code, list(map(self.current, keys))
        carried, results = self._renewed(keys, first), self._renewed(keys, first)
        bounds = f"{self.values[op.low]} to {self.values[op.high]} step {code.index(op.step)}"
        header = f"{_assigning(results)}scf.for {self._variable(op.variable)} = {bounds}"
        if keys:
            header += f" iter_args({_bound(carried, first)}) -> ({types_of(first)})"
        with code.region(header):
            self.state.update(zip(keys, carried, strict=True))
            self.block(list(op.block.ops), frozenset())
            code.location = location_of(op)
            self._yield(list(map(self.current, keys)))
        self.state.update(zip(keys, results, strict=True))

    def _while(
        self,
        op: ops.ForOp | ops.LoopOp,
        keys: list[Key],
        stops: list[Flag],
        test: ops.IfOp | None,
        body: list[Operation],
    ) -> None:
        code, at = self.code, location_of(op)
        if isinstance(op, ops.ForOp):
            self.state[op.variable], keys = self.values[op.low], [op.variable, *keys]
        first = list(map(self.current, keys))
        carried = self._renewed(keys, first)
        self.state.update(zip(keys, carried, strict=True))
        shared = _shared_with_body(test) if test else []
        with code.nested() as before:
            if test:
                self.block(_before(test), frozenset())
            ends = [self.values[test.condition]] if test else list(map(self.current, stops))
            code.location = at
            conditions = [code.negate(code.any_of(ends))]
            if isinstance(op, ops.ForOp):
                counter = self.current(op.variable)
                conditions.append(code.compare("slt", counter, self.values[op.high]))
            passed = [*map(self.current, keys), *(self.values[value] for value in shared)]
            code.finish(f"scf.condition({code.all_of(conditions)})", passed)
        arguments, results = (self._renewed([*keys, *shared], passed) for _ in range(2))
        inits = f" ({_bound(carried, first)})" if keys else ""
        types = f"({types_of(first)}) -> ({types_of(passed)})"
        code.line(f"{_assigning(results)}scf.while{inits} : {types} {{")
        code.paste(before)
        with code.region("} do"):
            if arguments:
                code.line(f"^bb0({listed(f'{v}: {v.type}' for v in arguments)}):")
            self.state.update(zip(keys, arguments, strict=False))
            self.values.update(zip(shared, arguments[len(keys) :], strict=True))
            self._set(stops, False)
            if isinstance(op, ops.ForOp):
                self.values[op.variable] = arguments[0]
            self.block(body, frozenset(stops))
            code.location = at
            if isinstance(op, ops.ForOp):
                self.state[op.variable] = code.index(code.add(arguments[0], op.step))
            code.finish("scf.yield", list(map(self.current, keys)))
        self.state.update(zip(keys, results, strict=False))
        if isinstance(op, ops.ForOp):
            del self.state[op.variable]


def _before(op: Operation) -> list[Operation]:
    assert op.parent is not None
    siblings = list(op.parent.ops)
    return siblings[: siblings.index(op)]


def _shared_with_body(test: ops.IfOp) -> list[SSAValue]:
    """What a loop computes for its test, and uses after it too."""
    block, head = test.parent, [*_before(test), test]
    assert block is not None
    results = (value for op in head for value in op.results)
    return [v for v in results if any(ancestor_in(block, user) not in head for user in users(v))]


def _assigned(loop: Operation) -> dict[Key, None]:
    """What a loop may change, apart from flags."""
    keys: dict[Key, None] = {}
    for op in walk(loop):
        if isinstance(op, ops.StoreOp):
            keys[op.view] = None
        elif isinstance(op, ops.ReturnOp):
            keys |= {Result(position): None for position in range(len(op.values))}
            keys |= {Returned(value): None for value in op.values if is_spanned(value.type)}
    return keys


def _hint(key: Key) -> str | None:
    if isinstance(key, Flag):
        return key.kind.name.removeprefix("choreo.") + "_taken"
    if isinstance(key, Returned):
        return f"{name_of(key.buffer) or 'buffer'}_is_result"
    return "result" if isinstance(key, Result) else name_of(key)


def _assigning(results: Sequence[Value]) -> str:
    return f"{listed(results)} = " if results else ""


def _bound(names: Sequence[Value], values: Sequence[Value]) -> str:
    return listed(map("{} = {}".format, names, values))
