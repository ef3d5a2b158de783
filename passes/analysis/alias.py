"""Alias analysis: the buffers that a view may refer to, and whether two may share memory."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.effects import Access
from choreo_dialect.ops.hopper import TiledOp
from choreo_dialect.traversal import blocks, users, walk
from choreo_dialect.types import is_spanned, spanned

from ..context import current_context, guard_around
from .accesses import is_parameter
from .future_pools import Pool, find_pools, is_owned

if TYPE_CHECKING:
    from .flow import Flow

_MOST_OWNED = 8


def regions_of_blocks(program: Sequence[Operation]) -> dict[Block | None, Operation]:
    """The innermost parallel region around each block that has one."""
    found: dict[Block | None, Operation] = {}
    for op in program:
        if op.regions and (region := op if type(op) is ops.ParallelOp else found.get(op.parent)):
            found.update(dict.fromkeys(blocks(op), region))
    return found


class Aliases:
    """Traces views to their root buffers, through `select` and the data of futures."""

    def __init__(self, function: ops.FuncOp, program: Sequence[Operation] | None = None) -> None:
        program = program or walk(function)
        self.pools = find_pools(program)
        self._roots: dict[SSAValue | Pool, list[SSAValue]] = {}
        self.stand_ins: dict[SSAValue, SSAValue] = {}
        """In a pool with many copies, maps owned buffers to one representative, to bound the cost.
        """
        large = [p for p in dict.fromkeys(self.pools.values()) if len(p.copies) > _MOST_OWNED]
        regions = regions_of_blocks(program) if large else {}
        for pool in large:
            owned = [copy for copy in pool.copies if is_owned(copy.destination)]
            firsts: dict[object, SSAValue] = {}
            for copy in owned if len(owned) > _MOST_OWNED else ():
                kind = spanned(copy.destination).storage, regions.get(copy.parent)
                if firsts.setdefault(kind, copy.destination) is not copy.destination:
                    self.stand_ins[copy.destination] = firsts[kind]

    def roots(self, view: SSAValue) -> list[SSAValue]:
        """The allocations and parameters that `view` may lie in."""
        while isinstance(op := view.owner, ops.ViewOp | ops.AddressOp | ops.HostCastOp | TiledOp):
            view = op.operands[0]
        key = self.pools[op.future] if isinstance(op, ops.FutureDataOp) else view
        if key not in self._roots:
            self._roots[key] = self._search(view)
        return self._roots[key]

    def _search(self, view: SSAValue) -> list[SSAValue]:
        seen: set[SSAValue | Pool] = {view}
        pending, roots = [view], list[SSAValue]()
        for value in pending:
            sources: Sequence[SSAValue] = ()
            match op := value.owner:
                case ops.ViewOp() | ops.AddressOp() | ops.HostCastOp():
                    sources = op.operands[:1]
                case ops.SelectOp():
                    sources = op.options
                case ops.FutureDataOp():
                    if (pool := self.pools[op.future]) not in seen:
                        seen.add(pool)
                        sources = [c.destination for c in pool.copies]
                        sources = [self.stand_ins.get(source, source) for source in sources]
                case _:
                    roots.append(value)
                    sources = [self.stand_ins.get(value, value)]
            pending += [source for source in dict.fromkeys(sources) if source not in seen]
            seen.update(sources)
        return roots


def may_alias(a: SSAValue, b: SSAValue, at: Operation) -> bool:
    """Whether two buffers, one of which the function writes, may share memory at `at`."""
    if a is b:
        return True
    if not (is_parameter(a) and is_parameter(b)):
        return (is_opaque(a) and _may_be_pointed_at(b, at)) or (
            is_opaque(b) and _may_be_pointed_at(a, at)
        )
    guard, is_disjoint = guard_around(at)
    if not (guard and is_disjoint and (context := current_context())):
        return True
    context.assumed_guards.add(guard)  # the pass manager keeps the test that this relies on
    return False


def arguments_may_overlap(at: Operation) -> bool:
    """Whether `at` is in the rarely run version of a function for overlapping arguments."""
    guard, is_disjoint = guard_around(at)
    return guard is not None and not is_disjoint


def is_opaque(root: SSAValue) -> bool:
    """Whether this is the pointer of a lowered future, or a buffer inside an arena."""
    return not is_parameter(root) and not isinstance(root.owner, ops.AllocOp)


def is_global(root: SSAValue) -> bool:
    return not is_opaque(root) and spanned(root).storage == "global"


def _may_be_pointed_at(root: SSAValue, at: Operation) -> bool:
    if isinstance(root.owner, Block):
        return any(_escapes(other) and may_alias(root, other, at) for other in root.owner.args)
    return is_opaque(root) or _escapes(root)


def _escapes(buffer: SSAValue) -> bool:
    pending = [buffer] if is_spanned(buffer.type) else []
    for value in pending:
        for user in users(value):
            if isinstance(user, ops.ViewOp | ops.AddressOp | ops.SelectOp):
                pending.append(user.results[0])
            elif isinstance(user, ops.PlaceOp) or (
                isinstance(user, ops.StoreOp) and user.value is value
            ):
                return True
    return False


def touching(flow: Flow, view: SSAValue, among: Iterable[Access], at: Operation) -> Access | None:
    """The first access in `among` that may alias `view`."""
    roots = flow.aliases.roots
    return next(
        (x for x in among if any(may_alias(a, b, at) for a in roots(view) for b in roots(x.view))),
        None,
    )
