"""Carries out a plan: puts the product before its nest, and leaves the nest what remains to do."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from math import isqrt

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import ceiling_quotient, maximum, minimum, quotient
from choreo_dialect.algebra.poly import ONE, Atom, Poly, Role, Symbol, dot
from choreo_dialect.builder import Builder
from choreo_dialect.effects import accesses
from choreo_dialect.layout import dense_strides
from choreo_dialect.materialize import Materializer
from choreo_dialect.traversal import enclosing, erase, find, is_defined_in, move_to_end, users, walk
from choreo_dialect.types import INDEX

from ...analysis.accesses import accesses_by_root, accesses_of
from ...analysis.alias import Aliases
from ...analysis.cost import guess
from ...common.canonicalize import canonicalize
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
        sizes = self._block_sizes()
        firsts, counts = self._enter_blocks(sizes)
        shifts: dict[Atom, Poly] = {a.symbol: a.symbol.poly + firsts[a] for a in sizes}
        self.coordinates = [each.replace(shifts) for each in plan.place.coordinates]
        product = plan.product.changed(lambda poly: poly.replace(shifts)).with_extents({**counts})
        strides = dense_strides([axis.extent for axis in product.outputs])
        offset = dot(strides, (axis.symbol.poly for axis in product.outputs))
        self.product: Product = replace(product, offset=offset)
        size = Materializer(builder).value(volume(product.outputs))
        self.buffer = builder.alloc(plan.update.type, [size], "local")
        self.buffer.name_hint = "sums"
        for axis in sizes:
            self._narrow(axis, firsts[axis], counts[axis])

    def _named(self, poly: Poly, name: str, least: int) -> Poly:
        """Computed once, here."""
        if poly.constant is not None:
            return poly
        value = Materializer(self.builder).value(poly)
        value.name_hint = value.name_hint or name
        return Symbol(name, (least, poly.interval[1]), Role.UNKNOWN, value).poly

    def _block_sizes(self) -> dict[Axis, Poly]:
        """A block is about square. Inner axes stay whole for as long as there is room.

        Sizes are constants where they can be, as later passes must reason about them.
        """
        product, cut, sizes = self.plan.product, self.plan.scratch or [], dict[Axis, Poly]()

        def uncut(group: list[Axis]) -> Poly:
            return maximum(volume(axis for axis in group if axis not in cut), ONE)

        def share_out(group: list[Axis], room: Poly) -> Poly:
            taken = uncut(group)
            for axis in (axis for axis in reversed(group) if axis in cut):
                size = maximum(quotient(room, taken), ONE)
                if minimum(axis.extent, size) != axis.extent:
                    size = sizes[axis] = self._named(size, "block_size", 1)
                taken *= maximum(minimum(axis.extent, size), ONE)
            return taken

        most = sums_in_a_block(self.plan.update)
        plane = max(most // int(guess(uncut(product.batch))), 1)
        side = Poly.of(isqrt(plane))
        width = minimum(side, quotient(Poly.of(plane), uncut(product.rows)))
        columns = share_out(product.columns, width)
        rows = share_out(
            product.rows, quotient(Poly.of(plane), maximum(uncut(product.columns), side))
        )
        share_out(product.batch, quotient(Poly.of(most // 16), rows * columns))
        return {axis: sizes[axis] for axis in cut if axis in sizes}

    def _enter_blocks(self, sizes: dict[Axis, Poly]) -> tuple[dict[Axis, Poly], dict[Axis, Poly]]:
        """For each axis, the first index of the block, and how many it has."""
        builder, root = self.builder, self.plan.nest.root
        totals = [ceiling_quotient(axis.extent, size) for axis, size in sizes.items()]
        ends, variables = Materializer(builder).values(totals), list[SSAValue]()
        if sizes and not enclosing(root, ops.ParallelOp):
            region = builder.add(ops.ParallelOp, ends, bodies=[[INDEX] * len(ends)])
            variables += region.block.args
            builder.at_end(region.block)
        else:
            builder.at_end(builder.add(ops.ScopeOp, bodies=[()]).block)
            for end in ends:
                variables.append((loop := builder.loop(builder.index(0), end)).variable)
                builder.at_end(loop.block)
        move_to_end(root, builder.block)
        builder.before(root, like=self.plan.update.store)
        firsts, counts = dict[Axis, Poly](), dict[Axis, Poly]()
        for (axis, size), total, variable in zip(sizes.items(), totals, variables, strict=True):
            block = Symbol("block", (0, total.interval[1]), Role.COUNTER, variable).poly
            firsts[axis] = self._named(block * size, "first", 0)
            is_even = total * size == axis.extent
            count = size if is_even else minimum(size, axis.extent - firsts[axis])
            counts[axis] = self._named(count, "count", 1)
        return firsts, counts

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
