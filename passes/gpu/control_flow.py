"""Which ops may follow which, for the threads that run a region."""

from collections.abc import Callable, Container, Iterator

from xdsl.ir import Block, Operation

from choreo_dialect import ops
from choreo_dialect.traversal import blocks


class ControlFlow:
    """A graph of the `steps`. Any branch may be taken, and any loop or inner region repeated."""

    def __init__(self, region: ops.ParallelOp, steps: Container[Operation]) -> None:
        self.steps = steps
        self.successors: dict[Operation, list[Operation]] = {}
        self.predecessors: dict[Operation, list[Operation]] = {}
        self._leaving: dict[tuple[Operation, bool], list[Operation]] = {}
        self._block(region.block, [])

    def _link(self, sources: list[Operation], op: Operation) -> None:
        for source in dict.fromkeys(sources):
            self.successors.setdefault(source, []).append(op)
            self.predecessors.setdefault(op, []).append(source)

    def _block(self, block: Block, last: list[Operation]) -> list[Operation]:
        for op in block.ops:
            if op in self.steps:
                self._link(last, op)
                last = [op]
            if isinstance(op, ops.ExitOp):
                self._leaving.setdefault((op.target, isinstance(op, ops.ContinueOp)), []).extend(
                    last
                )
                return []
            if isinstance(op, ops.LOOPS):
                self._link(last, op)
                self._link(self._block(op.block, [op]) + self._leaving.get((op, True), []), op)
                last = [op]
            elif op.regions:
                ends = [end for inner in blocks(op) for end in self._block(inner, last)]
                last = list(dict.fromkeys(ends if isinstance(op, ops.BranchOp) else ends + last))
            last = last + self._leaving.get((op, False), [])
        return last

    def reach(
        self, start: Operation, stops: Callable[[Operation], bool], *, forwards: bool
    ) -> Iterator[Operation]:
        """The steps on the paths from or to `start`, each up to the first at which it `stops`."""
        edges = self.successors if forwards else self.predecessors
        pending, seen = [start], {start}
        for op in pending:
            for other in (other for other in edges.get(op, ()) if other not in seen):
                seen.add(other)
                if not stops(other):
                    pending.append(other)
                    if other in self.steps:
                        yield other

    def nearest(self, start: Operation, *, forwards: bool) -> list[Operation]:
        """The first step on each path from or to `start`, which may be `start` itself."""
        edges = self.successors if forwards else self.predecessors
        found = list(dict.fromkeys(edges.get(start, ())))
        for op in found:
            if op not in self.steps:
                found += [other for other in dict.fromkeys(edges.get(op, ())) if other not in found]
        return [op for op in found if op in self.steps]
