"""Program order, and what follows from the nesting of ops alone."""

from __future__ import annotations

from bisect import bisect_left
from functools import cached_property

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Symbol
from choreo_dialect.materialize import source_of
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import ancestor_in, ancestors, blocks, walk
from choreo_dialect.types import element_type, size_in_bytes

from .alias import Aliases, regions_of_blocks
from .future_pools import assigned_futures


class Structure:
    """The order and nesting of a function's ops. A snapshot: ops inserted later are missing."""

    def __init__(self, function: ops.FuncOp) -> None:
        self.function = function
        self.program = walk(function)
        self.position = {op: index for index, op in enumerate(self.program)}
        self.end: dict[Operation, int] = {}
        """For each op with regions, the position after the last op inside it."""
        self.exits: dict[Operation, list[ops.ExitOp]] = {}
        """For each op, the exits inside it that target that op or an enclosing one."""
        for op in reversed(self.program):
            if op.regions:
                last = next((b.last_op for b in reversed(blocks(op)) if b.last_op), op)
                self.end[op] = self.end.get(last, self.position[last] + 1)
            elif op.next_op is None and isinstance(op, ops.ExitOp):
                for parent in ancestors(op):
                    self.exits.setdefault(parent, []).append(op)
                    if op.is_target(parent):
                        break
        self.aliases = Aliases(function, self.program)
        self.symbol_positions: dict[Symbol, float] = {}
        """Where the symbols that stand for no SSA value are defined."""

    def contains(self, outer: Operation, inner: Operation) -> bool:
        return self.position[outer] < self.position.get(inner, 0) < self.end.get(outer, 0)

    def inside(self, op: Operation) -> list[Operation]:
        return self.program[self.position[op] + 1 : self.end.get(op, 0)]

    def between(self, first: Operation, last: Operation) -> list[Operation]:
        """The ops from `first` to the end of `last`."""
        return self.program[self.position[first] : self.end.get(last, self.position[last] + 1)]

    def definition(self, subject: SSAValue | Symbol) -> float:
        """The position of a definition. Block arguments come just after their op."""
        value = source_of(subject) if isinstance(subject, Symbol) else subject
        if value is None:
            return self.symbol_positions.get(subject, 0) if isinstance(subject, Symbol) else 0
        owner = value.owner
        if isinstance(owner, Block):
            parent = owner.parent_op()
            return self.position[parent] + 0.5 if parent else 0
        return self.position[owner]

    def is_inside(self, subject: SSAValue | Symbol, op: Operation) -> bool:
        return self.position[op] < self.definition(subject) < self.end.get(op, 0) - 0.25

    @cached_property
    def latest_copies(self) -> dict[ops.FutureDataOp, ops.DmaOp]:
        """For each read of a future's data, the copy that reaches it, if only one copy can."""
        changes: dict[SSAValue, list[int]] = {future: [] for future in self.aliases.pools}
        reads: list[tuple[ops.FutureDataOp, int]] = []
        for position, op in enumerate(self.program):
            if type(op) is ops.FutureDataOp:
                reads.append((op, len(changes[op.future])))
            for future in assigned_futures(op):
                changes[future].append(position)
        found: dict[ops.FutureDataOp, ops.DmaOp] = {}
        for read, earlier in reads:
            positions = changes[read.future]
            copy = self.program[positions[earlier - 1]] if earlier else None
            if not isinstance(copy, ops.DmaOp):
                continue
            statement = statement_of(copy)
            beside = statement.parent and ancestor_in(statement.parent, read)
            # In a loop, a later assignment could reach the read along the back edge.
            if beside and (earlier == len(positions) or positions[earlier] >= self.after(beside)):
                found[read] = copy
        return found

    @cached_property
    def escaping(self) -> dict[Block, list[Operation]]:
        """For each block, the ops that may leave it early: exits, and ops that an exit escapes."""
        found: dict[Block, list[Operation]] = {}
        for op in self.program:
            if op.parent and (isinstance(op, ops.ExitOp) or self.escapes(op)):
                found.setdefault(op.parent, []).append(op)
        return found

    @cached_property
    def repeated_by(self) -> dict[Operation, Operation]:
        """The innermost loop or parallel region around each op that has one."""
        found: dict[Operation, Operation] = {}
        for op in reversed(self.end):
            repeats = isinstance(op, (*ops.LOOPS, ops.ParallelOp, ops.ConcurrentOp, ops.ApplyOp))
            if around := op if repeats else found.get(op):
                found.update((inner, around) for block in blocks(op) for inner in block.ops)
        return found

    @cached_property
    def has_teams(self) -> bool:
        return any(type(op) is ops.TeamOp for op in self.program)

    @cached_property
    def throws(self) -> list[int]:
        """The positions of the calls that are seen to throw."""
        calls = ((n, op) for n, op in enumerate(self.program) if isinstance(op, ops.CallOp))
        return [position for position, call in calls if call.is_seen_to_throw]

    @cached_property
    def regions(self) -> dict[Block | None, Operation]:
        return regions_of_blocks(self.program)

    def escapes(self, op: Operation) -> bool:
        return op in self.exits and any(not exit.is_target(op) for exit in self.exits[op])

    def runs_on_to(self, first: Operation, second: Operation) -> bool:
        """Whether the two are in one block, with no exit between them."""
        exits = self.escaping.get(first.parent, []) if first.parent else []
        key = self.position.__getitem__
        before = {bisect_left(exits, key(op), key=key) for op in (first, second)}
        return first.parent is second.parent and len(before) == 1

    def after(self, op: Operation) -> int:
        """The position after `op` and all that is inside it."""
        return self.end.get(op, self.position[op] + 1)

    def leaves_early(self, loop: Operation) -> bool:
        """Whether an exit may end the loop before it reaches its bound."""
        if isinstance(loop, ops.ParallelOp):
            return False
        return any(not isinstance(exit, ops.ContinueOp) for exit in self.exits.get(loop, ()))


def statement_of(op: Operation) -> Operation:
    """`op`, or the `choreo.once` around it."""
    return parent if isinstance(parent := op.parent_op(), ops.OnceOp) else op


def constant_bytes(op: ops.AllocOp, meaning: Symbolic) -> int | None:
    count = meaning.layout(op.result).count.constant
    return None if count is None else count * size_in_bytes(element_type(op.result))
