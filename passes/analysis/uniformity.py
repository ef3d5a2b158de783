"""Uniformity analysis: which values and control flow vary with the thread or the group."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import reduce
from typing import TypeVar

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.poly import Symbol
from choreo_dialect.algebra.prover import impossible
from choreo_dialect.effects import Effect, Kind, accesses, effects
from choreo_dialect.levels import Level
from choreo_dialect.materialize import source_of
from choreo_dialect.ops.base import shared_per
from choreo_dialect.ops.parallel import levels_around
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import ancestors, blocks

from .future_pools import futures_of
from .structure import Structure

T = TypeVar("T")

VOLATILE = 8
"""A call's result depends on no level, but may still differ from one instance to the next."""


def union(masks: Iterable[int]) -> int:
    return reduce(int.__or__, masks, 0)


def teams_around(op: Operation) -> list[ops.TeamOp]:
    """Innermost first, beginning with `op` if it is one."""
    return [team for team in (op, *ancestors(op)) if isinstance(team, ops.TeamOp)]


def is_region_variable(symbol: Symbol) -> bool:
    value = source_of(symbol)
    return isinstance(value, BlockArgument) and isinstance(value.block.parent_op(), ops.ParallelOp)


class Dependence:
    """The levels that each value varies with, as bit masks. `per` overrides allocations' `per`."""

    def __init__(
        self, structure: Structure, per: Mapping[SSAValue, Level | None] | None = None
    ) -> None:
        self.structure = structure
        self.per = per or {}
        self.values: dict[SSAValue, int] = {}
        self.control: dict[Operation, int] = {}
        """For each op, the levels that decide whether or how often a member of its team runs it."""
        self._writing_teams: dict[SSAValue, dict[ops.TeamOp, None]] = {}
        self._apart: dict[tuple[ops.TeamOp, Operation | None], bool] = {}
        self._contents: dict[SSAValue, int] = {}
        self._owners: dict[SSAValue, int] = {}
        self._exits: dict[Operation, int] = {}
        self._changes = 0
        for op in structure.function.block.ops:
            if op.regions and any(
                type(inner) is ops.ParallelOp for inner in (op, *structure.inside(op))
            ):
                self._visit(op, 0)

    def of(self, values: Iterable[SSAValue]) -> int:
        return union(self.values.get(value, 0) for value in values)

    def contents(self, root: SSAValue) -> int:
        """The levels with which a buffer's contents may vary."""
        teams = self._writing_teams.get(root, ())
        return self._contents.get(root, 0) | (union(map(self.selection, teams)) & self.owners(root))

    def selection(self, op: Operation) -> int:
        """The levels that decide membership of the teams around `op`, including `op` itself."""
        return self.of(team.condition for team in self._teams(op))

    def _teams(self, op: Operation) -> list[ops.TeamOp]:
        return teams_around(op) if self.structure.has_teams else []

    def _seen_by(self, reader: Operation, root: SSAValue) -> int:
        """The levels with which `root` varies, as `reader` sees it. A team's writes are uniform for
        its members, and invisible to a disjoint team.
        """
        mask, own = self._contents.get(root, 0), self._teams(reader)
        for writer in self._writing_teams.get(root, ()):
            if writer not in own and not self._are_apart(writer, own):
                others = (team for team in teams_around(writer) if team not in own)
                mask |= self.of(team.condition for team in others) & self.owners(root)
        return mask

    def _are_apart(self, writer: ops.TeamOp, readers: list[ops.TeamOp]) -> bool:
        key = writer, readers[0] if readers else None
        if key not in self._apart:
            meaning = Symbolic()
            conditions = [meaning.formula(t.condition) for t in (*teams_around(writer), *readers)]
            # A condition on anything else could change from one iteration to the next.
            fixed = (c for c in conditions if all(map(is_region_variable, c.symbols)))
            self._apart[key] = impossible(fixed)
        return self._apart[key]

    def owners(self, root: SSAValue) -> int:
        """The levels whose instances each have a private copy of the buffer or future `root`."""
        if root not in self._owners:
            op = root.owner
            levels = 0 if isinstance(op, Block) else levels_around(op)
            stated = None if isinstance(op, Block) else shared_per(op)
            per = self.per.get(root, stated)
            if isinstance(op, ops.FragmentOp):
                levels, per = Level.GROUP.and_outer, None
            self._owners[root] = levels & per.and_outer if per else levels
        return self._owners[root]

    def _grow(self, table: dict[T, int], key: T, mask: int) -> None:
        if mask & ~table.get(key, 0):
            table[key] = table.get(key, 0) | mask
            self._changes += 1

    def _block(self, block: Block, control: int) -> int:
        """Visit `block`, and return the levels that decide whether it exits early."""
        exits = 0
        for op in block.ops:
            exits |= self._visit(op, control | exits)
        return exits

    def _visit(self, op: Operation, control: int) -> int:
        self.control[op] = control
        mask = self.of(op.operands)
        if op.regions:
            return self._region(op, control, mask)
        if isinstance(op, ops.ExitOp):
            for parent in ancestors(op):  # later iterations depend on this one's exit
                if isinstance(parent, ops.TeamOp):
                    control |= self.of([parent.condition])
                if not isinstance(op, ops.ContinueOp) and isinstance(parent, ops.LOOPS):
                    self._grow(self._exits, parent, control)
                if op.is_target(parent):
                    break
            return control
        if not isinstance(op, ops.PureOp):
            roots = [
                (a, root) for a in accesses(op) for root in self.structure.aliases.roots(a.view)
            ]
            futures = futures_of(op)
            read = [root for access, root in roots if not (access.writes and access.is_certain)]
            if Effect.EXTERNAL in effects(op):
                mask |= VOLATILE
            if any(access.kind is Kind.ATOMIC for access, _ in roots):
                mask |= levels_around(op)
            if isinstance(op, ops.RotateOp | ops.FutureDataOp):
                mask |= union(self._seen_by(op, future) for future in futures)
            named = (
                futures
                if isinstance(op, ops.RotateOp)
                else [op.future]
                if isinstance(op, ops.DmaOp) and op.future
                else []
            )
            for future in named:
                place = self.of([op.destination]) if isinstance(op, ops.DmaOp) else mask
                self._write(op, future, place | control)
            mask |= union(self._seen_by(op, root) for root in read)
            for access, root in roots:
                if access.writes:
                    self._write(op, root, mask | control)
        for result in op.results:
            self.values[result] = mask
        return 0

    def _write(self, op: Operation, root: SSAValue, mask: int) -> None:
        if owners := self.owners(root):
            self._grow(self._contents, root, mask & (owners | VOLATILE))
            for team in self._teams(op)[:1]:
                writers = self._writing_teams.setdefault(root, {})
                self._changes += team not in writers
                writers[team] = None

    def _region(self, op: Operation, control: int, mask: int) -> int:
        own = op.at_level if isinstance(op, ops.ParallelOp) else 0
        repeats = isinstance(op, ops.LOOPS)
        while True:
            changes = self._changes
            inner = control | self._exits.get(op, 0) | (0 if isinstance(op, ops.TeamOp) else mask)
            exits = 0
            for block in blocks(op):
                start = self.of([op.low]) if isinstance(op, ops.ForOp) else mask | own
                self.values.update(dict.fromkeys(block.args, start))
                exits |= self._block(block, inner)
            if not repeats or changes == self._changes:
                break
        if isinstance(op, ops.BranchOp) and op.result:
            self.values[op.result] = mask | self.of(op.outcomes)
        escapes = any(not exit.is_target(op) for exit in self.structure.exits.get(op, ()))
        return exits if escapes else 0
