"""Which loads of a kernel's loops a producer may issue ahead of the groups that multiply."""

from __future__ import annotations

from collections.abc import Sequence
from itertools import takewhile
from typing import NamedTuple

from xdsl.ir import Block, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE, le
from choreo_dialect.algebra.poly import Symbol
from choreo_dialect.levels import Level
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import ancestor_in, ancestors, enclosing, find, users
from choreo_dialect.types import spanned

from ..analysis.accesses import accesses_by_root, buffer_name
from ..analysis.flow import Flow
from ..analysis.future_pools import needed_by
from ..analysis.roles import Roles, inner_regions
from ..analysis.structure import constant_bytes
from ..analysis.uniformity import Dependence
from .pipeline_legality import Declined
from .ring_producer import Slice


class Load(NamedTuple):
    """The producer issues it once for each of `groups`."""

    dma: ops.DmaOp
    tile: ops.AllocOp
    groups: Sequence[int]
    slice: Slice


class Pass(NamedTuple):
    """The statements of one iteration of `loop` that fill a stage and use it."""

    loop: Operation
    statements: list[Operation]
    loads: list[Load]
    always_runs: bool

    @property
    def tiles(self) -> list[ops.AllocOp]:
        return list(dict.fromkeys(load.tile for load in self.loads))


def feeds_products(dma: ops.DmaOp) -> bool:
    """Whether it loads shared memory in a loop of a kernel, beside products."""
    sides = spanned(dma.source).storage, spanned(dma.destination).storage
    loop = _loop_around(_body_of(dma)) if sides == ("global", "shared") else None
    return loop is not None and enclosing(loop, ops.ParallelOp) is not None


def loop_of(dma: ops.DmaOp) -> Operation:
    """For a load that `feeds_products`."""
    loop = _loop_around(_body_of(dma))
    assert loop is not None
    return loop


def _body_of(dma: ops.DmaOp) -> Block | None:
    """The innermost block around it that has a product."""
    around = (op.parent for op in (dma, *ancestors(dma)) if op.parent)
    return next((b for b in around if any(find(op, ops.MmaOp) for op in b.ops)), None)


def _loop_around(body: Block | None) -> Operation | None:
    return enclosing(body.first_op, ops.LOOPS) if body and body.first_op else None


class Legality:
    """For the region that `gather_consumers` has made. `refusals` says why loads stay behind."""

    def __init__(self, flow: Flow, nest: ops.ParallelOp, copies: Sequence[ops.DmaOp]) -> None:
        self.flow, self.structure, self.nest = flow, flow.structure, nest
        self.roles, self.dependence = Roles(flow), Dependence(flow.structure)
        self.accesses = accesses_by_root(self.structure.program, flow.aliases)
        self.refusals: dict[Operation, str] = {}
        self.passes: list[Pass] = []
        self._fills: dict[SSAValue, dict[Block, list[ops.DmaOp]]] = {}
        """For each tile, its loads in each block."""
        loops: dict[Block, Operation] = {}
        for dma in copies:
            body, tile = _body_of(dma), flow.aliases.roots(dma.destination)[0]
            assert body is not None
            self._fills.setdefault(tile, {}).setdefault(body, []).append(dma)
            loops[body] = loop_of(dma)
        # Inner loops go first, as only the innermost get rings.
        for body in sorted(loops, key=lambda body: -len(list(ancestors(loops[body])))):
            self._plan(loops[body], body)

    def is_per_group(self, tile: ops.AllocOp) -> bool:
        """Whether each of several groups has such a buffer of its own."""
        is_owned = self.dependence.owners(tile.result) & Level.GROUP
        return bool(is_owned) and ops.constant_of(self.nest.counts[0]) != 1

    def _plan(self, loop: Operation, body: Block) -> None:
        loads: list[Load] = []
        by_tile = {tile: fills[body] for tile, fills in self._fills.items() if body in fills}
        try:
            self._require_repeats(loop)
            for tile, copies in by_tile.items():
                try:
                    alloc = self._tile(tile, body, copies)
                    loads += [self._load(dma, alloc, body) for dma in copies]
                except Declined as reason:
                    remark = f"this load gets no ring: {reason}"
                    self.refusals.update(dict.fromkeys(copies, remark))
            if loads:
                loads.sort(key=lambda load: self.structure.position[load.dma])
                statements, points = self._statements(body, loads), self.flow.points
                always_runs = points[statements[0]].guards_since(points[loop]) is TRUE
                self.passes.append(Pass(loop, statements, loads, always_runs))
        except Declined as reason:
            self.refusals[loop] = f"this loop gets no ring: {reason}"

    def _require_repeats(self, loop: Operation) -> None:
        (counter,) = self.flow.loops[loop].counters
        if counter.end is not None and self.flow.proves(loop, le(counter.trips, 1)):
            raise Declined("it runs at most once")
        if any(self.structure.contains(loop, other.loop) for other in self.passes):
            raise Declined("a loop inside it has one")

    def _statements(self, body: Block, loads: list[Load]) -> list[Operation]:
        """From the first load to the last statement that may still read a tile."""
        uses = [access.op for load in loads for access in self.accesses[load.tile.result]]
        ends = {ancestor_in(body, op) for op in uses}
        statements = list(body.ops)
        first = next(n for n, op in enumerate(statements) if op.is_ancestor(loads[0].dma))
        last = max(
            n for n, op in enumerate(statements) if op in ends or find(op, (ops.MmaOp, ops.WaitOp))
        )
        barriers = takewhile(lambda op: isinstance(op, ops.BarrierOp), statements[last + 1 :])
        statements = [*statements[first : last + 1], *barriers]
        for op in statements:
            if isinstance(op, ops.ExitOp) or self.structure.escapes(op):
                line = location_of(op).line
                raise Declined(f"line {line} may leave the iteration while it holds a stage")
        return statements

    def _tile(self, tile: SSAValue, body: Block, copies: list[ops.DmaOp]) -> ops.AllocOp:
        """Its contents must come from these loads alone, and matter to no other iteration."""
        alloc, name, position = tile.owner, f"`{buffer_name(tile)}`", self.structure.position
        if not isinstance(alloc, ops.AllocOp) or alloc.owned:
            raise Declined("the program exchanges its buffer by hand")
        if not constant_bytes(alloc, self.flow):
            raise Declined(f"the size of {name} is only known at run time")
        if self.dependence.owners(tile) & Level.THREAD:
            raise Declined(f"each thread has its own {name}")
        if any(
            a is not b and a.is_ancestor(b) for a in self._fills[tile] for b in self._fills[tile]
        ):
            raise Declined(f"an outer and an inner loop both load {name}")
        is_whole = all(map(self._cover_their_tile, self._fills[tile].values()))
        for op in needed_by(tile):
            is_after = ancestor_in(body, op) and position[op] > position[copies[0]]
            if isinstance(op, ops.SelectOp | ops.AddressOp | ops.HostCastOp) and not is_after:
                raise Declined(f"line {location_of(op).line} takes the address of {name}")
        for access in self.accesses[tile]:
            op, line = access.op, location_of(access.op).line
            home = next((block for block in self._fills[tile] if ancestor_in(block, op)), None)
            fills = self._fills[tile][home] if home else []
            if op in fills and access.writes and (is_whole or home is body):
                continue
            if access.writes and not is_whole:
                raise Declined(f"it fills a part of {name}, which line {line} also writes")
            if not home and not (access.writes and access.is_certain):
                raise Declined(f"line {line} reads {name} outside the loop")
            if home and position[op] < max(position[dma] for dma in fills):
                raise Declined(f"line {line} uses {name} before it is loaded")
        return alloc

    def _cover_their_tile(self, copies: list[ops.DmaOp]) -> bool:
        """Whether one of them always overwrites all of it."""
        whole = (dma for dma in copies if isinstance(dma.destination.owner, ops.AllocOp))
        return any(not self._branches_around(dma) for dma in whole)

    def _branches_around(self, dma: ops.DmaOp) -> list[Operation]:
        """The branches and loops between a load and the products."""
        body = _body_of(dma)
        path = takewhile(lambda op: body and ancestor_in(body, op), ancestors(dma))
        return [op for op in path if isinstance(op, (ops.BranchOp, *ops.LOOPS))]

    def _load(self, dma: ops.DmaOp, tile: ops.AllocOp, body: Block) -> Load:
        flow = self.flow
        others = [op for op in users(dma.future) if op is not dma] if dma.future else []
        are_waits = (isinstance(op, ops.WaitOp) and ancestor_in(body, op) for op in others)
        if dma.after or not all(are_waits):
            raise Declined("the program orders it by hand, with `after`, `swap` or its own waits")
        members = {c.symbol for r in inner_regions(dma) for c in flow.loops[r].counters}
        selectors, pieces = list[Operation](), set[Symbol]()
        for op in self._branches_around(dma):
            is_plain = not find(op, (ops.StoreOp, ops.ExitOp))
            if isinstance(op, ops.ForOp) and op.constant_trips and is_plain:
                pieces.add(flow.loops[op].counters[0].symbol)
            elif isinstance(op, ops.BranchOp) and flow.formula(op.condition).symbols <= members:
                selectors += [op] * is_plain
            else:
                raise Declined("it does not run in every iteration")
        loops = (op for op in ancestors(dma) if enclosing(op, ops.ParallelOp))
        outermost = [op for op in loops if isinstance(op, ops.LOOPS)][-1]
        place = flow.layout(dma.destination).symbols - members - pieces
        if flow.varies((symbol.poly for symbol in place), outermost):
            raise Declined("its destination changes from one iteration to the next")
        part = Slice(flow, self.nest, dma, tile.result, selectors)
        if not (groups := self.groups_for(dma, part.computation, self.is_per_group(tile))):
            raise Declined("it is not known which groups run it")
        return Load(dma, tile, groups, part)

    def groups_for(
        self, op: Operation, computation: Sequence[Operation], is_repeated: bool = False
    ) -> list[int]:
        """The groups that run `op`, or just one of them if it is the same for all."""
        if not self.roles.knows(op):
            return []
        nest, threads = self.roles.nest(op), self.roles.reaching(op)
        groups = [number for number in range(nest.groups) if threads & nest.group(number)]
        operands = (value for each in (*computation, op) for value in each.operands)
        return groups if is_repeated or self.nest.block.args[0] in operands else groups[:1]
