"""When each buffer holds something that is still needed."""

from __future__ import annotations

from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.traversal import ancestors
from choreo_dialect.types import PointerType

from .effects import accesses
from .futures import futures_of, partition
from .structure import Structure


class Lifetime(NamedTuple):
    """Positions in the program, both inclusive."""

    first: int
    last: int

    def overlaps(self, other: Lifetime) -> bool:
        return self.first <= other.last and other.first <= self.last


def lifetimes(structure: Structure) -> dict[ops.AllocOp, Lifetime]:
    """From a buffer's first use to its last.

    A loop or region that uses an outer buffer uses it throughout, and so does a copy until the
    last mention of its future. A buffer whose address is kept lasts to the end of its block.
    """
    position, aliases = structure.position, structure.aliases
    futures = list(aliases.pools)
    mentions = [(op, futures_of(op)) for op in structure.program] if futures else []
    groups = partition(futures, (named for _, named in mentions if named))
    group_of = {future: number for number, group in enumerate(groups) for future in group}
    last_mention = {group_of[named[0]]: op for op, named in mentions if named}
    found: dict[ops.AllocOp, Lifetime] = {}

    def use(view: SSAValue, user: Operation | None) -> None:
        for alloc in (root.owner for root in aliases.roots(view)):
            if not isinstance(alloc, ops.AllocOp):
                continue
            scope = alloc.parent_op()
            assert scope is not None
            if alloc.owned:  # it lives as long as the futures that pass it round
                futures = (
                    u.operation.future
                    for u in alloc.result.uses
                    if isinstance(u.operation, ops.DmaOp)
                )
                scope = (
                    next((aliases.pools[f].home.parent_op() for f in futures if f), None) or scope
                )
            if user is None:
                first, last = position[alloc], structure.end[scope]
            else:
                loops = (
                    op for op in ancestors(user) if isinstance(op, (*ops.LOOPS, ops.ParallelOp))
                )
                span = [
                    user,
                    *(
                        loop
                        for loop in loops
                        if structure.contains(scope, loop)
                        and (alloc.per is None or not isinstance(loop, ops.ParallelOp))
                    ),
                ][-1]
                first, last = position[span], structure.end.get(span, position[span] + 1) - 1
            known = found.get(alloc, Lifetime(first, last))
            found[alloc] = Lifetime(min(first, known.first), max(last, known.last))

    for op in structure.program:
        deferred = type(op) in (
            ops.CopyOp,
            ops.FillOp,
            ops.FillOutsideOp,
            ops.DmaOp,
        ) and isinstance(op.parent_op(), ops.DeferOp)
        for access in accesses(op):
            use(access.view, op)
            if deferred:
                use(access.view, None)
            elif isinstance(op, ops.DmaOp) and op.asynchronous and op.future:
                use(access.view, last_mention[group_of[op.future]])
        if isinstance(op, ops.StoreOp) and isinstance(op.value.type, PointerType):
            use(op.value, None)
    return found
