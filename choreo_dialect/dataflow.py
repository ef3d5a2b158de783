"""Forward dataflow over structured IR, without regard to conditions."""

from __future__ import annotations

from collections.abc import Callable
from typing import Generic, TypeVar

from xdsl.ir import Block, Operation

from . import ops
from .traversal import blocks

Fact = TypeVar("Fact")


class ForwardFacts(Generic[Fact]):
    """The facts that hold before each statement: on some path, or with `on_all_paths` on all.

    `step` is the transfer function: it gives the facts after a statement, or at the top of a loop's
    body. An `apply` is one statement. With `on_all_paths`, every loop is assumed to run.
    """

    def __init__(
        self,
        block: Block,
        step: Callable[[Operation, frozenset[Fact]], frozenset[Fact]],
        *,
        on_all_paths: bool = False,
    ) -> None:
        self.before: dict[Operation, frozenset[Fact]] = {}
        """Statements that control cannot reach are missing."""
        self._step, self._on_all_paths = step, on_all_paths
        self._repeating: dict[Operation, frozenset[Fact] | None] = {}
        self._leaving: dict[Operation, frozenset[Fact] | None] = {}
        self._block(block, frozenset())

    def _join(self, *ways: frozenset[Fact] | None) -> frozenset[Fact] | None:
        first, *others = [facts for facts in ways if facts is not None] or [None]
        for facts in others:
            assert first is not None and facts is not None
            first = first & facts if self._on_all_paths else first | facts
        return first

    def _block(self, block: Block, facts: frozenset[Fact] | None) -> frozenset[Fact] | None:
        for op in block.ops:
            if facts is None:
                break
            self.before[op] = facts
            facts = self._statement(op, facts)
        return facts

    def _statement(self, op: Operation, facts: frozenset[Fact]) -> frozenset[Fact] | None:
        if isinstance(op, ops.ExitOp):
            table = self._repeating if isinstance(op, ops.ContinueOp) else self._leaving
            table[op.target] = self._join(table.get(op.target), facts)
            return None
        if isinstance(op, ops.LOOPS):
            return self._loop(op, facts)
        if not op.regions or isinstance(op, ops.ApplyOp):
            return self._step(op, facts)
        ends = [self._block(block, facts) for block in blocks(op)]
        return self._join(*ends, self._leaving.get(op))

    def _loop(self, op: ops.RegionOp, entry: frozenset[Fact]) -> frozenset[Fact] | None:
        """Iterate to a fixed point. Keeping the back edge's facts avoids a cost exponential in the
        depth of the nest.
        """
        while True:
            top = self._join(entry, self._repeating.get(op))
            assert top is not None
            end = self._block(op.block, self._step(op, top))
            end = self._repeating[op] = self._join(self._repeating.get(op), end)
            if self._join(entry, end) == top:
                finished = end if self._on_all_paths else top
                return self._join(finished, self._leaving.get(op))
