from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Poly
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Access, Effect, effects
from choreo_dialect.materialize import Materializer, huge_symbols
from choreo_dialect.provenance import name_of, set_name, view_name
from choreo_dialect.traversal import find, is_defined_in, move_before, move_to_end, users, walk
from choreo_dialect.types import INDEX, INT, INT_MAX, is_float, is_integer

from ..analysis.accesses import accesses_of
from ..analysis.alias import touching
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..base import FunctionPass

_LARGEST_LOOP = 1500


class HoistInvariants(FunctionPass):
    """Move arithmetic, loads, checks and copies that do not change out of loops.

    An element that a loop keeps updating is held in a variable until the loop ends.
    """

    name = "choreo-hoist-invariants"
    reaches = ops.Stage.OPTIMIZED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        for op, what in hoist_invariants(function):
            self.remark(diagnostics, op, what)


def hoist_invariants(function: ops.FuncOp, *nests: Operation) -> list[tuple[Operation, str]]:
    """Returns the ops that are worth a remark, each with what became of it.

    If `nests` are given, only the loops inside them are looked at.
    """
    loops = [op for nest in nests or [function] for op in find(nest, ops.ForOp) if op is not nest]
    if not loops:
        return []
    flow, builder = flow_of(function), Builder(function)
    entered = {loop for loop in loops if flow.proves(loop, flow.loops[loop].is_entered)}
    _hoist_divisions(flow, builder)
    small = [loop for loop in reversed(loops) if len(flow.structure.inside(loop)) <= _LARGEST_LOOP]
    return [done for loop in small for done in _Hoister(flow, builder, loop, loop in entered).run()]


def _pins_accesses(op: Operation) -> bool:
    """An access cannot move above an op that may skip it, or that lets others change memory."""
    return bool(effects(op) & (Effect.MAY_STOP | Effect.SYNCHRONIZES))


def _hoist_divisions(flow: Flow, builder: Builder) -> None:
    """They may trap where they stand, but not as the materializer writes them."""
    moves: list[tuple[ops.BinaryOp, Operation, Poly]] = []
    for op in flow.structure.program:
        if isinstance(op, ops.BinaryOp) and op.divides_integers and is_integer(op.result.type):
            value = flow.poly(op.result)
            loops = (loop.op for loop in flow.points[op].loops if isinstance(loop.op, ops.ForOp))
            outermost = next((loop for loop in loops if not flow.varies([value], loop)), None)
            if outermost and not op.is_speculatable and not huge_symbols(value):
                moves.append((op, outermost, value))
    for op, loop, value in moves:
        hoisted = Materializer(builder.before(loop, like=op)).value(value)
        op.result.replace_all_uses_with(builder.cast(hoisted, op.result.type, exact=True))


class _Hoister:
    def __init__(self, flow: Flow, builder: Builder, loop: ops.ForOp, is_entered: bool) -> None:
        self.flow, self.builder, self.loop = flow, builder, loop
        self.is_entered = is_entered
        self.inside = walk(loop)[1:]
        self.accesses = accesses_of(self.inside)
        self.done: list[tuple[Operation, str]] = []

    def is_invariant(self, *values: SSAValue) -> bool:
        return not any(is_defined_in(value, self.loop) for value in values)

    def run(self) -> list[tuple[Operation, str]]:
        self.leading_checks()
        moves_memory = not any(_pins_accesses(op) for op in walk(self.loop))
        is_reached = True
        for op in list(self.loop.block.ops):
            if isinstance(op, ops.PureOp):
                if op.is_speculatable and self.is_invariant(*op.operands):
                    self.arithmetic(op, is_reached)
            elif not moves_memory:
                is_reached = is_reached and not any(_pins_accesses(o) for o in walk(op))
            elif isinstance(op, ops.LoadOp | ops.StoreOp) and op.parent is self.loop.block:
                if self.is_invariant(op.view, *op.indices):
                    self.element(op)
            elif isinstance(op, ops.DmaOp):
                self.copy(op)
        return self.done

    def arithmetic(self, op: ops.PureOp, is_reached: bool) -> None:
        if (is_reached and self.is_entered) or not self.may_overflow(op):
            move_before(op, self.loop)

    def may_overflow(self, op: Operation) -> bool:
        if isinstance(op, ops.CastOp):
            return is_float(op.input.type) and is_integer(op.result.type)
        if not isinstance(op, ops.BinaryOp | ops.UnaryOp) or op.result.type not in (INT, INDEX):
            return False
        value = self.flow.poly(op.result)
        if op.result.type == INDEX:
            return bool(huge_symbols(value))
        return value.interval[0] < -INT_MAX - 1 or value.interval[1] > INT_MAX

    def leading_checks(self) -> None:
        """A check that fails before the first iteration has done anything can fail earlier."""
        obstacles = [op for op in self.inside if _pins_accesses(op)]
        if not obstacles or not all(isinstance(op, ops.CheckOp) for op in obstacles):
            return
        writes = [access for access in self.accesses if access.writes]
        for op in list(self.loop.block.ops):
            is_read = isinstance(op, ops.LoadOp) and not touching(self.flow, op.view, writes, op)
            is_speculatable = isinstance(op, ops.PureOp) and op.is_speculatable
            if self.is_invariant(*op.operands) and (is_read or is_speculatable or op in obstacles):
                if not is_speculatable or self.may_overflow(op):
                    self.only_if_entered()
                move_before(op, self.loop)
                if op in obstacles:
                    self.done.append((op, "this check is made once, before the loop"))
            elif not isinstance(op, ops.PureOp | ops.LoadOp):
                break
        self.accesses = accesses_of(walk(self.loop))

    def only_if_entered(self) -> None:
        """An access may only be valid if the loop runs."""
        if not self.is_entered:
            builder, loop = self.builder.before(self.loop), self.loop
            move_to_end(loop, builder.branch(builder.compare("lt", loop.low, loop.high)).then.block)
            self.is_entered = True

    def element(self, op: ops.LoadOp | ops.StoreOp) -> None:
        def is_same(access: Access) -> bool:
            return (
                access.view is op.view
                and access.indices is not None
                and tuple(access.indices) == tuple(op.indices)
            )

        loop, builder = self.loop, self.builder
        same = [access for access in self.accesses if is_same(access)]
        updated = any(access.writes for access in same)
        others = (a for a in self.accesses if not is_same(a) and (updated or a.writes))
        is_variable = isinstance(op.view.owner, ops.AllocOp) and not op.indices
        if touching(self.flow, op.view, others, loop) or (
            updated and (is_variable or same[0].writes)
        ):
            return
        if not is_variable:
            self.only_if_entered()
        if not updated:
            move_before(op, loop)
            return
        if held := _held_further_in(same, loop):
            for moved in held[:3]:
                move_before(moved, loop)
            for moved in reversed(held[3:]):
                moved.detach()
                builder.after(loop).insert(moved)
            self.accesses = accesses_of(walk(loop))
            return
        view, indices = op.view, list(op.indices)
        variable = builder.before(loop, like=op).variable(builder.load(view, indices))
        set_name(variable, name_of(self.flow.aliases.roots(view)[0]) or "element")
        for access in same:
            access.op.operands = [variable, *access.op.operands[1 + len(indices) :]]
        builder.after(loop).location = op.location
        builder.store(view, indices, builder.load(variable))
        self.accesses = accesses_of(walk(loop))
        self.done.append(
            (op, f"this element of {view_name(view)} is held in a variable during the loop")
        )

    def copy(self, op: ops.DmaOp) -> None:
        """A tile that is fetched again in each iteration, and only read."""
        alloc = op.destination.owner
        if (
            not isinstance(alloc, ops.AllocOp)
            or alloc.parent is not op.parent
            or alloc.owned
            or alloc.per
        ):
            return
        future = op.future.owner if op.future else None
        if op.asynchronous or op.after or (op.future and len(users(op.future)) > 1):
            return
        writes = [access for access in self.accesses if access.writes and access.op is not op]
        if not self.is_invariant(op.source, *alloc.sizes, *op.pad_operands) or any(
            touching(self.flow, side, writes, op) for side in (op.source, op.destination)
        ):
            return
        self.only_if_entered()
        for moved in (future, alloc, op):
            if isinstance(moved, Operation) and moved.parent is self.loop.block:
                move_before(moved, self.loop)
        self.accesses = accesses_of(walk(self.loop))
        self.done.append((op, "this copy is the same in every iteration, and is made once"))


def _held_further_in(same: list[Access], loop: ops.ForOp) -> list[Operation]:
    """If all that the loop does with an element is to hold it in a variable, the ops for that."""
    first, last = same[0].op, same[-1].op
    if len(same) != 2 or not isinstance(first, ops.LoadOp) or not isinstance(last, ops.StoreOp):
        return []
    match first.next_op, first.next_op and first.next_op.next_op, last.prev_op:
        case ops.AllocOp() as alloc, ops.StoreOp() as start, ops.LoadOp() as end:
            is_chain = start.value is first.result and last.value is end.result
            only = first.result.has_one_use() and end.result.has_one_use()
            at_end = last is loop.block.last_op and start.view is end.view is alloc.result
            is_held = is_chain and only and at_end and not alloc.sizes
            return [first, alloc, start, end, last] if is_held else []
        case _:
            return []
