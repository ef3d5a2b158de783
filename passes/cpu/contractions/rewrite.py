"""Carries out a plan: puts the product before its nest, and leaves the nest what remains to do."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import maximum, minimum, quotient
from choreo_dialect.algebra.poly import Atom, Poly, Symbol, dot
from choreo_dialect.builder import Builder
from choreo_dialect.effects import accesses
from choreo_dialect.layout import dense_strides
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import enclosing, erase, find, is_defined_in, move_to_end, users, walk

from ...analysis.accesses import accesses_by_root, accesses_of
from ...analysis.alias import Aliases
from ...analysis.cost import guess
from ...common.canonicalize import canonicalize
from .blocks import Blocks, side_of
from .computed import emit_in_blocks
from .nest import has_own_future
from .plan import Plan, sums_in_a_block
from .product import Product
from .space import Axis, used_by, volume


def rewrite(plan: Plan, builder: Builder) -> list[Operation]:
    """Returns the nests for `remove_leftovers`."""
    root, product, sums = plan.nest.root, plan.product, plan.place.buffer
    builder.before(root, like=plan.update.store)
    nests = [root]
    if plan.scratch is None:
        if plan.has_prologue:
            nests.append(_run_prologue(plan, builder))
    else:
        scratch = _Scratch(plan, builder)
        product, sums = scratch.product.simplified(), scratch.buffer
        if plan.has_prologue:
            saving = scratch.exchange(inward=False)
            nests.append(_run_prologue(plan, builder))
            erase(saving)
        scratch.exchange(inward=True)
    builder.before(root, like=plan.update.store)
    if product.has_computed_factor:
        emit_in_blocks(plan, product, sums, builder)
    else:
        product.emit(builder, plan.nest.flow, sums, plan.update.is_fused)
    for op in (plan.update.store, *plan.dropped):
        remove_write(op)
    return nests


def _run_prologue(plan: Plan, builder: Builder) -> Operation:
    """Insert a copy of the nest that stops short of the sums."""
    root = plan.nest.root
    program = walk(copy := root.clone())
    builder.before(root).insert(copy)
    for op in reversed(program[walk(root).index(plan.summing) :]):
        erase(op)
    for op in find(copy, ops.DmaOp):  # Their waits may be gone.
        _drop_future(op)
    return copy


class _Scratch:
    """Wraps the nest in loops over blocks of instances, and gives each block a buffer of sums."""

    def __init__(self, plan: Plan, builder: Builder) -> None:
        self.plan, self.builder = plan, builder
        root, blocks = plan.nest.root, self._blocks()
        blocks.enter(plan.scratch or [], in_parallel=not enclosing(root, ops.ParallelOp))
        move_to_end(root, builder.block)
        builder.before(root, like=plan.update.store)
        self.coordinates = list(map(blocks.shifted, plan.place.coordinates))
        product = blocks.part_of(plan.product)
        strides = dense_strides([axis.extent for axis in product.outputs])
        offset = dot(strides, (axis.symbol.poly for axis in product.outputs))
        self.product: Product = replace(product, offset=offset)
        size = Materializer(builder).value(volume(product.outputs))
        self.buffer = builder.alloc(plan.update.type, [size], "local")
        self.buffer.name_hint = "sums"
        for axis, first in blocks.firsts.items():
            self._narrow(axis, first, blocks.counts[axis])

    def _blocks(self) -> Blocks:
        """A block is about square."""
        product, blocks = self.plan.product, Blocks(self.builder, self.plan.scratch or [])
        most, uncut = sums_in_a_block(self.plan.update), blocks.uncut
        plane = max(most // int(guess(uncut(product.batch))), 1)
        side = Poly.of(side_of(plane))
        width = minimum(side, quotient(Poly.of(plane), uncut(product.rows)))
        columns = blocks.share_out(product.columns, width)
        height = quotient(Poly.of(plane), maximum(uncut(product.columns), side))
        rows = blocks.share_out(product.rows, height)
        blocks.share_out(product.batch, quotient(Poly.of(most // 16), rows * columns))
        return blocks

    def _narrow(self, axis: Axis, first: Poly, count: Poly) -> None:
        """Let the program's own loop run over one block."""
        builder, variable = self.builder.before(self.plan.nest.root), axis.variable
        assert axis.unit is not None
        start, length = Materializer(builder).values([first * axis.unit, count * axis.unit])
        axis.loop.operands[1 if isinstance(axis.loop, ops.ForOp) else variable.index] = length
        uses = list(variable.uses)
        shifted = builder.at_start(variable.block).binary("add", start, variable)
        for use in uses:
            use.operation.operands[use.index] = shifted

    def exchange(self, *, inward: bool) -> Operation:
        """Insert loops that copy an instance's sums from scratch memory to its own, or back."""
        plan, builder = self.plan, self.builder
        builder.before(plan.summing, like=plan.update.store)
        scope = builder.add(ops.ScopeOp, bodies=[()])
        builder.at_end(scope.block)
        instance_loops = [loop.op for loop in plan.nest.loops(plan.summing)]
        axes = self.product.outputs
        values: dict[Atom, Poly] = {a.symbol: a.value for a in axes if a.loop in instance_loops}
        tile = [axis for axis in axes if axis.loop not in instance_loops]
        for axis in (a for each in self.coordinates for a in used_by([each], tile)):
            if axis.symbol not in values:
                loop = builder.loop(builder.index(0), Materializer(builder).value(axis.extent))
                values[axis.symbol] = Symbol("", axis.symbol.interval, origin=loop.variable).poly
                builder.at_end(loop.block)
        make = Materializer(builder)
        own = plan.place.buffer, make.values(each.replace(values) for each in self.coordinates)
        shared = self.buffer, [make.value(self.product.offset.replace(values))]
        source, destination = (shared, own) if inward else (own, shared)
        builder.store(*destination, builder.load(*source))
        return scope


def _drop_future(copy: ops.DmaOp) -> None:
    future = copy.future
    copy.make_synchronous()
    for wait in users(future) if future else ():
        erase(wait)


def remove_write(op: Operation) -> None:
    if isinstance(op, ops.DmaOp):
        _drop_future(op)
    erase(op)


def remove_leftovers(function: ops.FuncOp, nests: Iterable[Operation]) -> None:
    """Delete the tiles that nothing reads any more, and the nests that have no effect."""
    nests = list(nests)
    while True:
        canonicalize(function)
        program = walk(function)
        aliases = Aliases(function, program)
        inside = {op for nest in nests if nest in program for op in walk(nest)}
        dead: list[Operation] = [
            access.op
            for buffer, made in accesses_by_root(program, aliases).items()
            if isinstance(buffer.owner, ops.AllocOp)
            and all(a.writes and a.op in inside and _is_removable(a.op, aliases) for a in made)
            for access in made
        ]
        for op in dead:
            remove_write(op)
        if not dead:
            break
    for nest in (nest for nest in nests if nest in program):
        written = (aliases.roots(a.view) for a in accesses_of(walk(nest)) if a.writes)
        if all(is_defined_in(root, nest) for roots in written for root in roots):
            erase(nest)


def _is_removable(write: Operation, aliases: Aliases) -> bool:
    is_plain = isinstance(write, ops.StoreOp | ops.FillOp | ops.ContractOp) or (
        isinstance(write, ops.DmaOp) and has_own_future(write)
    )
    return is_plain and len(aliases.roots(accesses(write)[-1].view)) == 1
