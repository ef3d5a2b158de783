"""The source lines over which buffers are live and asynchronous copies may be in flight."""

from collections.abc import Iterable, Mapping
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.provenance import name_of
from choreo_dialect.traversal import ancestors, blocks
from choreo_dialect.types import element_type, size_in_bytes

from ...passes.analysis.future_pools import declared_futures
from ...passes.analysis.liveness import lifetimes
from ...passes.analysis.scratchpad import storage_of
from .amounts import bytes_text
from .lines import line_of
from .names import buffer_label
from .sizes import SizedFlow

Holders = frozenset[SSAValue]


class Lane(NamedTuple):
    """`kind` is a storage, or "copy". `spans` are first and last lines."""

    name: str
    kind: str
    size: str
    spans: list[tuple[int, int]]
    issues: list[int]
    waits: list[int]


def _lines(program: Iterable[Operation]) -> list[int]:
    """Constants and checks have been moved away from their lines."""
    return [line_of(op) for op in program if not isinstance(op, ops.PureOp | ops.CheckOp)]


class _Flight:
    """Follows one copy along every path, through `swap` and `after`, as far as its waits."""

    def __init__(self, flow: SizedFlow, copy: ops.DmaOp) -> None:
        assert copy.future
        self.copy = copy
        self.pending: set[Operation] = set()
        self.waits: set[Operation] = set()
        self._exits: dict[Operation, Holders] = {}
        self._tops: dict[Operation, Holders] = {}
        self._around = {op.parent: op for op in (copy, *ancestors(copy))}
        self._follow(flow.function.block, frozenset())

    def _follow(self, block: Block, holders: Holders) -> Holders:
        op, ahead = block.first_op, self._around.get(block)
        while op := op if holders else ahead:  # with nothing in flight, skip to the copy
            if op is ahead:
                ahead = None
            if holders or op is self.copy:
                self.pending.add(op)
            holders, op = self._after(op, holders), op.next_op
        return frozenset(f for f in holders if f.owner.parent is not block)

    def _after(self, op: Operation, holders: Holders) -> Holders:
        if isinstance(op, ops.LOOPS):
            while True:
                top = self._tops[op] = holders | self._tops.get(op, frozenset())
                holders = self._follow(op.block, top) | self._exits.get(op, frozenset())
                if holders <= top:
                    return top
        if op.regions:
            return frozenset[SSAValue]().union(*(self._follow(b, holders) for b in blocks(op)))
        match op:
            case ops.ExitOp():
                self._exits[op.target] = holders | self._exits.get(op.target, frozenset())
                return frozenset()
            case ops.RotateOp():
                previous = dict(zip(op.futures, (op.futures[-1], *op.futures[:-1]), strict=True))
                return frozenset(previous.get(future, future) for future in holders)
            case ops.WaitLikeOp() if not holders.isdisjoint(named := declared_futures(op.future)):
                self.waits.add(op)
                return holders - {op.future} if len(named) == 1 else holders
            case ops.DmaOp():
                chained = not holders.isdisjoint(op.after)
                holders -= {op.future, *op.after}
                if op.future and op.asynchronous and (chained or op is self.copy):
                    return holders | {op.future}
                if chained:
                    self.waits.add(op)
                return holders
            case _:
                return holders

    def spans(self, position: Mapping[Operation, int]) -> list[tuple[int, int]]:
        runs: list[list[Operation]] = []
        for op in sorted(self.pending, key=position.__getitem__):
            if not runs or position[op] > position[runs[-1][-1]] + 1:
                runs.append([])
            runs[-1].append(op)
        return [(min(lines), max(lines)) for lines in map(_lines, runs) if lines]


def _size(flow: SizedFlow, view: SSAValue) -> str:
    return bytes_text(flow.layout(view).count * size_in_bytes(element_type(view)))


def lanes(flow: SizedFlow) -> list[Lane]:
    program, found = flow.structure.program, list[Lane]()
    live = lifetimes(flow.structure)
    for op in program:
        if isinstance(op, ops.AllocOp) and op.sizes and op in live:
            lines = _lines(program[live[op].first : live[op].last + 1])
            name, storage = buffer_label(op.result), storage_of(op)
            found.append(
                Lane(name, storage, _size(flow, op.result), [(min(lines), max(lines))], [], [])
            )
    for op in program:
        if isinstance(op, ops.DmaOp) and op.asynchronous and op.future:
            flight, name = _Flight(flow, op), name_of(op.future) or "copy"
            spans, waits = flight.spans(flow.structure.position), sorted(_lines(flight.waits))
            found.append(Lane(name, "copy", _size(flow, op.source), spans, _lines([op]), waits))
    return found
