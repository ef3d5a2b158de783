"""What can be told of a region before it runs, for many threads at once. None is unknown."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from itertools import product
from typing import Any

from xdsl.ir import Block, BlockArgument, Operation, SSAValue

from .. import ops
from ..levels import Level
from ..traversal import ancestors
from ..types import BOOL
from .faults import Fault, Undefined
from .memory import every_index

Evaluator = Callable[[Operation, tuple[Any, ...]], Any]
"""Runs a pure op."""
Lookup = Callable[[SSAValue], Any]


def nothing_known(value: SSAValue) -> None:
    return None


def inner_regions(op: Operation) -> list[ops.ParallelOp]:
    """The group and thread regions around `op`, outermost first."""
    regions = (region for region in ancestors(op) if isinstance(region, ops.ParallelOp))
    return [region for region in regions if region.at_level is not Level.BLOCK][::-1]


class Forecast:
    """Has a row for each instance of a nest of regions. A set of rows has a bit for each."""

    def __init__(
        self,
        evaluate: Evaluator,
        lookup: Lookup = nothing_known,
        regions: Sequence[tuple[ops.ParallelOp, Sequence[int]]] = (),
    ) -> None:
        self._evaluate, self._lookup = evaluate, lookup
        rows = [sum(row, ()) for row in product(*(every_index(counts) for _, counts in regions))]
        variables = (variable for region, _ in regions for variable in region.block.args)
        self.rows, self.all_rows = len(rows), (1 << len(rows)) - 1
        self._columns: dict[SSAValue, list[Any]] = {
            variable: [row[n] for row in rows] for n, variable in enumerate(variables)
        }

    def counts(self, region: ops.ParallelOp) -> list[int] | None:
        counts = [self.column(count)[0] for count in region.counts]
        return None if None in counts else counts

    def column(self, value: SSAValue) -> list[Any]:
        """The value in each row."""
        if value not in self._columns:
            known = self._lookup(value)
            is_known = known is not None and not isinstance(known, Undefined)
            self._columns[value] = [known] * self.rows if is_known else self._computed(value)
        return self._columns[value]

    def _computed(self, value: SSAValue) -> list[Any]:
        op = value.owner
        if isinstance(value, BlockArgument):
            if isinstance(parent := value.block.parent_op(), ops.WithOp):
                bounds = self.column(parent.bounds[value.index])
                return [None if bound is None else (0, bound) for bound in bounds]
        elif isinstance(op, ops.IfOp):
            cases = zip(*map(self.column, (op.condition, *op.outcomes)), strict=True)
            return [_chosen(*case) for case in cases]
        elif isinstance(op, ops.PureOp):
            operands = list(zip(*map(self.column, op.operands), strict=True)) or [()] * self.rows
            results = {row: self._apply(op, row) for row in set(operands)}
            return [results[row] for row in operands]
        return [None] * self.rows

    def _apply(self, op: ops.PureOp, operands: tuple[Any, ...]) -> Any:
        if isinstance(op, ops.ChooseOp):
            return _chosen(*operands)
        if None not in operands:
            try:
                result = self._evaluate(op, operands)
            except Fault:
                return None
            return None if isinstance(result, Undefined) else result
        if isinstance(op, ops.BinaryOp) and op.result.type == BOOL:
            absorbing = {"and": 0, "or": 1}.get(op.kind.data)
            return absorbing if absorbing in operands else None
        return None

    def where(self, condition: SSAValue, outcome: bool | None) -> int:
        """The rows in which a condition certainly has this outcome, or with None is unknown."""
        values = enumerate(self.column(condition))
        return sum(1 << n for n, v in values if (v if v is None else bool(v)) is outcome)

    def reaching(self, block: Block) -> dict[Operation, int]:
        """For each op inside `block`, the rows that may run it."""
        found: dict[Operation, int] = {}
        self._follow(block, self.all_rows, found)
        return found

    def _follow(self, block: Block, rows: int, found: dict[Operation, int]) -> int:
        """Gives the rows that may get to the end."""
        for op in block.ops:
            found[op] = rows
            if isinstance(op, ops.ExitOp):
                rows = 0
            elif isinstance(op, ops.BranchOp):
                then = self._follow(op.then.block, rows & ~self.where(op.condition, False), found)
                others = rows & ~self.where(op.condition, True)
                rows = then | self._follow(op.otherwise.block, others, found)
            elif isinstance(op, ops.ScopeOp | ops.WithOp):
                rows = self._follow(op.block, rows, found)
            elif isinstance(op, ops.RegionOp):
                self._follow(op.block, rows & ~self._without_trips(op), found)
        return rows

    def _without_trips(self, op: Operation) -> int:
        if not isinstance(op, ops.ForOp | ops.ForeachOp):
            return 0
        rows = 0
        for n, operands in enumerate(zip(*map(self.column, op.operands), strict=True)):
            if None not in operands:
                *over, low, high = operands
                rows |= (low >= high + (over[0][1] if over else 0)) << n
        return rows


def _chosen(condition: Any, then: Any, otherwise: Any) -> Any:
    if condition is None:
        return then if then == otherwise else None
    return then if condition else otherwise
