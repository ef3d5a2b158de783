"""The live ranges of buffers."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.effects import Access, accesses
from choreo_dialect.traversal import ancestor_in, enclosing, users
from choreo_dialect.types import PointerType

from .future_pools import futures_of, partition
from .pointers import Pointers
from .structure import Structure, statement_of
from .uniformity import teams_around


class Lifetime(NamedTuple):
    """A live range: two positions in the program, both inclusive."""

    first: int
    last: int

    def overlaps(self, other: Lifetime) -> bool:
        return self.first <= other.last and other.first <= self.last


Overwrites = Callable[[Operation, Access, SSAValue], bool]
"""Whether a statement, by an access inside it, writes all of a buffer."""


def lifetimes(
    structure: Structure, overwrites: Overwrites | None = None, pointers: Pointers | None = None
) -> dict[ops.AllocOp, Lifetime]:
    """The live range of each buffer, from its first use to its last.

    A buffer used in a loop or region is live throughout it, unless `overwrites` shows that each
    iteration rewrites the buffer first. A copy keeps its buffers live until its wait. A buffer
    whose address escapes, or that a `choreo.defer` uses, is live to the end of its block, unless
    `pointers` is given to track the address.
    """
    found: dict[ops.AllocOp, Lifetime] = {}
    for alloc, uses in _uses(structure, pointers).items():
        scope = _scope(structure, alloc)
        used_by = [use.op if isinstance(use, Access) else use for use in uses]
        if overwrites and isinstance(uses[0], Access) and not alloc.owned and None not in used_by:
            ordered = sorted(filter(None, used_by), key=structure.position.__getitem__)
            statement = _first_statement(structure, scope, ordered)
            if statement and overwrites(statement, uses[0], alloc.result):
                scope = statement.parent_op() or scope
        spans = [_span(structure, alloc, scope, user) for user in dict.fromkeys(used_by)]
        found[alloc] = Lifetime(min(s.first for s in spans), max(s.last for s in spans))
    return found


def _uses(
    structure: Structure, pointers: Pointers | None
) -> dict[ops.AllocOp, list[Access | Operation | None]]:
    """For each buffer: its accesses, the ops that end its copies, and None if it escapes."""
    found: dict[ops.AllocOp, list[Access | Operation | None]] = {}
    ends = _ends_of_copies(structure)

    def use(view: SSAValue, how: Access | Operation | None) -> None:
        for alloc in (root.owner for root in (pointers or structure.aliases).roots(view)):
            if isinstance(alloc, ops.AllocOp):
                found.setdefault(alloc, []).append(how)

    for op in structure.program:
        for access in accesses(op):
            use(access.view, access)
            if isinstance(deferred := op.parent_op(), ops.DeferOp):
                last = max(users(deferred.slots), key=structure.position.__getitem__)
                use(access.view, last if pointers else None)
            elif op in ends:
                use(access.view, ends[op])
        if isinstance(op, ops.StoreOp) and isinstance(op.value.type, PointerType) and not pointers:
            use(op.value, None)
    return found


def _ends_of_copies(structure: Structure) -> dict[Operation, Operation]:
    """For each asynchronous copy, the wait that surely ends it, or else its future's last use."""
    futures = list(structure.aliases.pools)
    mentions = [(op, named) for op in structure.program if futures and (named := futures_of(op))]
    groups = partition(futures, (named for _, named in mentions))
    group_of = {future: number for number, group in enumerate(groups) for future in group}
    last = {group_of[named[0]]: op for op, named in mentions}
    following: dict[SSAValue, Operation] = {}
    ends: dict[Operation, Operation] = {}
    for op, named in reversed(mentions):
        if isinstance(op, ops.AsyncOp) and op.asynchronous and op.future:
            wait, statement = following.get(op.future), statement_of(op)
            is_plain = isinstance(wait, ops.WaitLikeOp) and wait.future is op.future
            if wait and is_plain and structure.runs_on_to(statement, wait):
                ends[op] = wait
            else:
                ends[op] = last[group_of[op.future]]
        following.update(dict.fromkeys(named, op))
    return ends


def _scope(structure: Structure, alloc: ops.AllocOp) -> Operation:
    """The op that bounds a buffer's life. An owned buffer lives as long as its futures."""
    copies = (op for op in users(alloc.result) if isinstance(op, ops.DmaOp)) if alloc.owned else ()
    homes = (structure.aliases.pools[copy.future].home for copy in copies if copy.future)
    scope = next(homes, alloc).parent_op()
    assert scope is not None
    return scope


def _first_statement(
    structure: Structure, scope: Operation, used_by: list[Operation]
) -> Operation | None:
    """The statement that holds only the first use, if all other uses follow it in its block."""
    statement, others = used_by[0], used_by[1:]
    while others and statement.parent and not ancestor_in(statement.parent, others[-1]):
        statement = statement.parent_op() or statement
    if others and structure.position[others[0]] < structure.after(statement):
        return None
    region = enclosing(statement, ops.ParallelOp)
    return None if region and structure.contains(scope, region) else statement


def _span(
    structure: Structure, alloc: ops.AllocOp, scope: Operation, user: Operation | None
) -> Lifetime:
    if user is None:
        return Lifetime(structure.position[alloc], structure.end[scope])
    span = op = user
    while (op := structure.repeated_by.get(op)) and structure.contains(scope, op):
        span = span if alloc.per and isinstance(op, ops.ParallelOp) else op
    first, last = (alloc.per and _concurrent_with(structure, span)) or (span, span)
    return Lifetime(structure.position[first], structure.after(last) - 1)


def _concurrent_with(structure: Structure, op: Operation) -> tuple[Operation, Operation] | None:
    """If `op` is in a team, the first and last statements that may run concurrently with it."""
    for team in reversed(teams_around(op) if structure.has_teams else ()):
        ends = [team, team]
        for side, direction in enumerate(("prev_op", "next_op")):
            other = getattr(team, direction)
            while other and not isinstance(other, ops.BarrierOp):
                if any(map(accesses, structure.between(other, other))):
                    ends[side] = other
                other = getattr(other, direction)
        if ends[0] is not ends[1]:
            return ends[0], ends[1]
    return None
