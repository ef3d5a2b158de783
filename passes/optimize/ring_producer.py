"""The producer of a ring: the program slice of its loads, and the copy of it that a team runs."""

from __future__ import annotations

from collections.abc import Callable, Collection, Sequence
from contextlib import AbstractContextManager, nullcontext
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import ancestors, blocks, find, users

from ..analysis.accesses import accesses_of, buffer_name, is_parameter
from ..analysis.flow import Flow
from ..analysis.variables import is_plain_variable
from .pipeline_legality import Declined, informs_proofs, inputs_of

_TRANSPARENT = (ops.ScopeOp, ops.OnceOp, ops.ParallelOp)


class Replay(NamedTuple):
    """A load or a check, which the producer runs for each of `groups` after `computation`.

    Those ops depend on the group or on the tile, and so are made afresh each time.
    """

    op: Operation
    computation: list[Operation]
    groups: Sequence[int]


class Slice:
    """What the producer must run to issue one load. Raises Declined.

    `selectors` are the branches that only choose which of the consumers' threads issue it.
    """

    def __init__(
        self,
        flow: Flow,
        nest: ops.ParallelOp,
        dma: ops.DmaOp,
        tile: SSAValue,
        selectors: Collection[Operation],
    ) -> None:
        self.flow, self.structure, self.nest = flow, flow.structure, nest
        self.dma, self.tile, self.selectors = dma, tile, selectors
        self.kept: set[Operation] = set()
        self.apart: list[tuple[SSAValue, SSAValue]] = []
        """The pairs of arguments that must not overlap."""
        self._late: dict[SSAValue, list[Operation] | None] = {nest.block.args[0]: [], tile: []}
        self._require_unchanged(dma.source, dma)
        self.computation = self._replay(dma, [*inputs_of(dma), dma.destination])
        position = self.structure.position
        self.checks = {
            op: self._replay(op, op.operands)
            for op in find(nest, ops.CheckOp)
            if not op.is_warning and position[op] < position[dma] and informs_proofs(op, dma)
        }
        """The address of the load may only be valid once these have passed."""

    def _replay(self, op: Operation, values: Sequence[SSAValue]) -> list[Operation]:
        self._keep_control(op)
        found: dict[Operation, None] = {}
        for value in values:
            if (computation := self._late_computation(value)) is None:
                self._keep_value(value)
            found.update(dict.fromkeys(computation or ()))
        return list(found)

    def _late_computation(self, value: SSAValue) -> list[Operation] | None:
        """The ops that lead to `value` from the group or the tile; None if it needs neither."""
        op = value.owner
        if value not in self._late:
            self._late[value] = None
            if isinstance(op, ops.PureOp | ops.LoadOp) and any(
                self._late_computation(operand) is not None for operand in op.operands
            ):
                if isinstance(op, ops.LoadOp):
                    self._require_unchanged(op.view, op)
                self._late[value] = [*self._replay(op, op.operands), op]
        return self._late[value]

    def _keep_value(self, value: SSAValue) -> None:
        op = owner.parent_op() if isinstance(owner := value.owner, Block) else owner
        if isinstance(op, ops.ParallelOp) and self.nest.is_ancestor(op):
            raise Declined(f"it depends on the {op.at_level} whether it runs, or what it loads")
        if op:
            self._keep(op)

    def _keep_control(self, op: Operation) -> None:
        for parent in ancestors(op):
            if not (isinstance(parent, _TRANSPARENT) or parent in self.selectors):
                return self._keep(parent)

    def _keep(self, op: Operation) -> None:
        if op in self.kept or not self.structure.contains(self.nest, op):
            return
        self.kept.add(op)
        self._keep_control(op)
        for value in op.operands:
            self._keep_value(value)
        for other in self._tied_to(op):
            self._keep(other)

    def _tied_to(self, op: Operation) -> Sequence[Operation]:
        """The other ops that decide what `op` does or gives."""
        match op:
            case ops.AllocOp() if not op.sizes and is_plain_variable(op.result):
                return [user for user in users(op.result) if isinstance(user, ops.StoreOp)]
            case ops.LoadOp() if not self.structure.is_inside(op.view, self.nest) or op.indices:
                self._require_unchanged(op.view, op)
                return ()
            case ops.IfOp() | ops.TeamOp():
                return [end for b in blocks(op) if isinstance(end := b.last_op, ops.ResultOp)]
            case ops.ForOp() | ops.LoopOp():
                return self.structure.exits.get(op, ())
            case ops.PureOp() | ops.LoadOp() | ops.StoreOp() | ops.ResultOp():
                return ()
            case ops.BreakOp() | ops.ContinueOp():
                return ()
            case _:
                line = location_of(op).line
                raise Declined(f"it depends on line {line}, which a producer cannot run ahead")

    def _require_unchanged(self, view: SSAValue, reader: Operation) -> None:
        """The producer runs ahead, so it would not see what the consumers write before `reader`."""
        structure, roots = self.structure, self.flow.aliases.roots
        around = [op for op in ancestors(reader) if structure.contains(self.nest, op)]
        last = next((op for op in reversed(around) if isinstance(op, ops.LOOPS)), reader)
        earlier = structure.between(self.nest, last)
        for write in (access for access in accesses_of(earlier) if access.writes):
            for read, written in ((a, b) for a in roots(view) for b in roots(write.view)):
                if read is written:
                    line = location_of(write.op).line
                    raise Declined(f"line {line} may write `{buffer_name(read)}` before it runs")
                if is_parameter(read) and is_parameter(written):
                    self.apart.append((read, written))


Mapping = dict[SSAValue, SSAValue]


def copy_slice(
    block: Block,
    kept: Collection[Operation],
    builder: Builder,
    mapping: Mapping,
    around: Callable[[Operation, Mapping], AbstractContextManager[None]],
) -> None:
    """Clone the ops of `block` that are kept. `around` may add code before and after any op."""
    for op in block.ops:
        with around(op, mapping):
            copy = builder.insert(op.clone_without_regions(mapping)) if op in kept else None
            for number, inner in enumerate(blocks(op)):
                with builder.inside(_body(copy, number, inner, mapping)) if copy else nullcontext():
                    copy_slice(inner, kept, builder, mapping, around)


def _body(copy: Operation, number: int, original: Block, mapping: Mapping) -> Block:
    copy.regions[number].add_block(body := Block(arg_types=original.arg_types))
    for old, new in zip(original.args, body.args, strict=True):
        mapping[old], new.name_hint = new, old.name_hint
    return body
