"""What the text of a function says about its regions: private buffers, and parties."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable
from itertools import takewhile
from typing import TypeVar

from xdsl.ir import Block, Operation, SSAValue

from .. import ops
from ..levels import LEVEL_NAMES
from ..ops.products import is_fragment
from ..traversal import ancestors, blocks, find, users, walk
from ..types import spanned
from .forecast import Evaluator
from .membership import levels_split_by

_COLLECTIVE = (ops.DmaOp, ops.GroupOp, ops.WaitOp, ops.RotateOp, ops.EventOp)
K = TypeVar("K")
T = TypeVar("T")
Causes = set[str | ops.TeamOp]
"""What something varies with: the variables of levels, and membership of teams."""


def _levels_around(op: Operation) -> set[str]:
    return {str(parent.at_level) for parent in ancestors(op) if isinstance(parent, ops.ParallelOp)}


def _one_per(op: Operation, depends_on: set[str]) -> str | None:
    """The level for whose instances `op` is one thing, or None if each runner has its own."""
    levels = _levels_around(op) - {"block"}
    if not levels or ("thread" if "thread" in levels else "group") in depends_on:
        return None
    return "group" if "group" in levels & depends_on else "block"


def home_of(future: ops.FutureOp) -> Block | None:
    """A future that only one run of a region uses is a future for each of its instances."""
    paths = [
        list(takewhile(lambda op: op is not future.parent_op(), ancestors(user)))[::-1]
        for user in users(future.result)
    ]
    home = future.parent
    for op, *others in zip(*paths, strict=False):
        if isinstance(op, ops.LOOPS) or any(other is not op for other in others):
            break
        home = op.block if isinstance(op, ops.ParallelOp) else home
    return home


def shared_ops(function: ops.FuncOp, evaluate: Evaluator) -> dict[Operation, str]:
    """The statements that happen once for a block or a group, or end in a barrier of one."""
    program = walk(function)
    if not any(isinstance(op, ops.ParallelOp) for op in program):
        return {}
    private: dict[ops.AllocOp, set[str]] = {
        op: set() for op in find(function, ops.AllocOp) if spanned(op.result).storage == "shared"
    }
    while True:  # what a private buffer holds depends on the thread, which may make others private
        per: dict[Operation, str] = {
            op: level for op, levels in private.items() if (level := _one_per(op, levels))
        }
        flow = _Dependence(program, per, evaluate)
        grown = {op: levels | flow.privacy(op) for op, levels in private.items()}
        if grown == private:
            break
        private = grown
    for op in program:
        if isinstance(op, ops.FillOp) and (alloc := op.view.owner) in per:
            assert isinstance(alloc, Operation)
            per[op] = per[alloc]
        elif isinstance(op, _COLLECTIVE) and (level := _one_per(op, flow.of_party(op))):
            per[op] = level
    return per


class _Dependence:
    """The levels whose variables reach each value, found by repeating until nothing grows."""

    def __init__(
        self, program: list[Operation], per: dict[Operation, str], evaluate: Evaluator
    ) -> None:
        self.program, self.per, self.evaluate = program, per, evaluate
        self.levels: dict[SSAValue, Causes] = defaultdict(set)
        self.bounds: dict[SSAValue, Causes] = defaultdict(set)
        """For a loop variable, what reaches its bound. That is a condition, not its value."""
        self.contents: dict[SSAValue, Causes] = defaultdict(set)
        self.conditions: dict[Operation, Causes] = defaultdict(set)
        self.exits: dict[Operation, Causes] = defaultdict(set)
        """For a loop, what decides whether it is left early."""
        self.roots: dict[SSAValue, set[SSAValue]] = defaultdict(set)
        """The buffers that a view or a future may stand for."""
        self.grew = True
        while self.grew:
            self.grew = False
            self._block(program[0].regions[0].block, set())

    def _add(self, table: dict[K, set[T]], key: K, items: set[T]) -> None:
        self.grew |= not items <= table[key]
        table[key] |= items

    def of(self, values: Iterable[SSAValue]) -> Causes:
        return {level for value in values for level in self.levels[value] | self.bounds[value]}

    def _at(self, op: Operation, causes: Causes) -> set[str]:
        """What a team has done is the same for all who run `op`, unless it splits them."""
        levels = {cause for cause in causes if isinstance(cause, str)}
        for team in causes.difference(ancestors(op)):
            if not isinstance(team, str):
                split = levels_split_by(team, op, self.evaluate)
                if split is None:
                    split = {c for c in self.levels[team.condition] if isinstance(c, str)}
                levels |= split
        return levels

    def of_party(self, op: Operation) -> set[str]:
        """The levels whose instances each run `op` for themselves."""
        owned: Iterable[SSAValue] = ()
        operands: Iterable[SSAValue] = op.operands
        if isinstance(op, ops.DmaOp):
            owned = self.roots[op.source] | self.roots[op.destination]
            operands = [op.source, op.destination, *op.pad_operands]
        elif isinstance(op, ops.RotateOp):
            owned = op.futures
        elif isinstance(op, ops.ApplyOp):
            operands = op.captured
            owned = [root for value in operands for root in self.roots[value]]
        elif isinstance(op, ops.WaitOp):
            operands = (
                op.future.owner.operands[:1] if isinstance(op.future.owner, ops.SelectOp) else ()
            )
        levels = self._at(op, self.of(operands) | self.conditions[op])
        if isinstance(op, ops.GroupOp):
            levels.add("group")
        return levels.union(*map(self.owners, owned))

    def owners(self, root: SSAValue) -> set[str]:
        """The levels whose instances each have their own `root`."""
        if not isinstance(op := root.owner, Operation):
            return set()
        outside = LEVEL_NAMES[: LEVEL_NAMES.index(self.per.get(op, "thread")) + 1]
        if isinstance(op, ops.FutureOp) and (home := home_of(op)):
            op = home.first_op or op
        return _levels_around(op).intersection(outside)

    def privacy(self, alloc: ops.AllocOp) -> set[str]:
        """The levels at which a `shared` buffer counts as `local`."""
        paired: set[str] = set()
        indexed: set[str] = set()
        for op in self.program:
            if isinstance(op, ops.DmaOp) and not op.patch:
                for side, other in ((op.source, op.destination), (op.destination, op.source)):
                    if alloc.result in self.roots[side]:
                        indexed |= self._at(op, self.levels[side])
                        paired |= self._at(op, self.levels[other])
            elif isinstance(op, ops.ElementOp) and alloc.result in self.roots[op.view]:
                indexed |= self._at(op, self.of([op.view, *op.indices]))
            elif isinstance(op, ops.GroupOp):
                views = (view for view in op.operands if alloc.result in self.roots[view])
                indexed |= self._at(op, self.of(views))
        return (paired - indexed) | self._at(alloc, self.of(alloc.sizes))

    def _block(self, block: Block, conditions: Causes) -> list[ops.ExitOp]:
        """Returns the exits that leave the block."""
        exits: list[ops.ExitOp] = []
        for op in block.ops:
            self._add(self.conditions, op, conditions.union(*(self.conditions[e] for e in exits)))
            if isinstance(op, ops.ExitOp):
                exits.append(op)
            elif op.regions:
                exits += self._region(op)
            else:
                self._statement(op)
        return exits

    def _region(self, op: Operation) -> list[ops.ExitOp]:
        levels = self.of(op.operands)
        is_bounded = isinstance(op, ops.WithOp | ops.ForeachOp)
        start = self.of([op.low] if isinstance(op, ops.ForeachOp | ops.ForOp) else [])
        if isinstance(op, ops.ParallelOp):
            start = levels | {str(op.at_level)}
        elif isinstance(op, ops.TeamOp):
            levels = Causes([op])
        exits: list[ops.ExitOp] = []
        for block in blocks(op):
            for argument in block.args:
                self._add(self.levels, argument, start)
                self._add(self.bounds, argument, levels if is_bounded else Causes())
            exits += self._block(block, self.conditions[op] | levels | self.exits[op])
        for exit in exits if isinstance(op, ops.LOOPS) else ():
            if not isinstance(exit, ops.ContinueOp):
                self._add(self.exits, op, self.conditions[exit])
        if isinstance(op, ops.IfOp) and op.result:
            self._add(self.levels, op.result, levels | self.of(op.outcomes))
        return [exit for exit in exits if not exit.is_target(op)]

    def _statement(self, op: Operation) -> None:
        levels = self.of(op.operands)
        roots = {root for value in op.operands for root in self.roots[value]}

        def held(view: SSAValue) -> Causes:
            return {level for root in self.roots[view] for level in self.contents[root]}

        def write(view: SSAValue, levels: Causes) -> None:
            for root in self.roots[view]:
                if owners := self.owners(root):
                    causes = levels | self.conditions[op]
                    kept = {c for c in causes if c in owners or not isinstance(c, str)}
                    self._add(self.contents, root, kept)

        match op:
            case ops.AllocOp():
                roots = set[SSAValue]([op.result])
            case ops.LoadOp() if is_fragment(op.view):
                levels, roots = levels | {"group"}, set[SSAValue]()
            case ops.LoadOp():
                levels, roots = levels | held(op.view), set[SSAValue]()
            case ops.StoreOp() | ops.FillOp():
                write(op.view, levels)
            case ops.MmaStoreOp():
                write(op.view, levels | {"group"})
            case ops.AtomicOp():
                levels, roots = levels | _levels_around(op), set[SSAValue]()
                write(op.address, levels)
            case ops.DmaOp():
                write(op.destination, levels | held(op.source))
                if op.future:
                    self._add(self.roots, op.future, self.roots[op.destination])
                    chosen = self.levels[op.destination] | self.conditions[op]
                    self._add(self.levels, op.future, chosen)
            case ops.RotateOp():
                for future in op.futures:
                    self._add(self.roots, future, roots)
                    self._add(self.levels, future, levels | self.conditions[op])
            case ops.ViewOp() | ops.SelectOp() | ops.AddressOp() | ops.FutureDataOp():
                pass
            case ops.SpanOp():  # where a view starts has no bearing on its shape
                levels, roots = self._of_shape(op.source), set[SSAValue]()
            case ops.ValueOp():
                levels = self.levels[op.source]
            case ops.BoundOp() if isinstance(bounded := op.source.owner, ops.BoundedOp):
                levels = self.levels[bounded.bound]
            case _:
                roots = set[SSAValue]()
        for result in op.results:
            self._add(self.levels, result, levels)
            self._add(self.roots, result, roots)

    def _of_shape(self, view: SSAValue) -> Causes:
        match op := view.owner:
            case ops.ChunkAtOp():
                bounds = (c.owner.bound for c in op.chunks if isinstance(c.owner, ops.BoundedOp))
                return self._of_shape(op.source) | self.of(bounds)
            case ops.ChunkOp():
                return self._of_shape(op.source) | self.of(op.counts)
            case ops.SubspanOp() | ops.WindowOp() | ops.RestrideOp() | ops.SpanAsOp():
                return self.of(op.sizes)
            case ops.SqueezeOp() | ops.PickOp():
                return self._of_shape(op.source)
            case _:
                return self.levels[view]
