from __future__ import annotations

from itertools import product

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Word, word
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.effects import Effect, accesses, effects
from choreo_dialect.ops.base import flag
from choreo_dialect.ops.fragments import (
    fragments_in,
    group_statement,
    is_only_loaded,
    statements_on,
)
from choreo_dialect.ops.products import fragment_of, is_fragment, is_whole_fragment
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import erase, find, is_defined_in, walk
from choreo_dialect.types import element_type, size_in_bytes, spanned

from ..analysis.future_pools import partition
from ..analysis.roles import inner_regions, nest_of
from ..base import FunctionPass
from ..common.teams import instance_number, rebased, wrapping
from .staging import applying, copy_elements, group_barrier, staged, whole_of
from .teams import block_of

_AXES = ("rows", "columns")


class GpuDistributeFragments(FunctionPass):
    """Decide which threads hold each vector, and run each pass of an `apply`.

    A matrix lies as the tensor cores' sums do. A vector lies with the `rows` or the `columns` of
    such a matrix, in each thread that has a part of one. What does not fit that, such as a vector
    that is used both ways or a computed B operand, goes through shared memory.
    """

    name = "choreo-gpu-distribute-fragments"
    needs = ("gpu-assign-threads",)
    reaches = ops.Stage.LOWERED
    runs_once = True

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        builder = Builder(function)
        for op in find(function, ops.AllReduceOp):
            erase(op)
        for op in find(function, ops.AccumulateOp):
            _complete_sums(op, builder)
        for op in find(function, ops.ReduceOp):
            if op.axis == 0 and inner_regions(op)[0].warpgroup:
                _reduce_in_memory(op, builder)
        for op in find(function, (ops.MmaOp, ops.MmaLoadOp)):
            for position in _unreachable_operands(op):
                op.operands[position] = staged(op.operands[position], op)
                self.remark(diagnostics, op, "a fragment goes through shared memory here")
        for vector in _place_vectors(function):
            self.remark(diagnostics, vector, "this fragment is kept in shared memory")
            _keep_in_memory(vector, builder)
        for op in find(function, ops.ApplyOp):
            op.over = word("sums") if len(op.shape) == 2 else _vector_layout(op)
            op.once = flag(len(op.shape) == 1 and _has_effects(op))


def _complete_sums(op: ops.AccumulateOp, builder: Builder) -> None:
    """Add into new shares, and then add those up: so no vector is ever left partial."""
    apply = group_statement(op)
    base = fragment_of(op.view).result if is_defined_in(op.view, apply) else op.view
    dims = fragment_of(base).dims[-spanned(base).rank :]
    vector, wide = op.view, op.value.type
    shares = builder.before(apply).insert(ops.FragmentOp(wide, dims, rank=1)).result
    shares.name_hint = "shares"
    builder.insert(ops.MmaFillOp(shares, builder.constant(0, wide)))
    op.operands[0] = rebased(builder.before(op), vector, base, shares)
    group_barrier(builder.after(apply))
    for indices in product(*map(range, dims[:-1])):
        total, share = base, shares
        for index in map(builder.index, indices):
            total, share = builder.pick(total, index), builder.pick(share, index)
        builder.insert(ops.AllReduceOp(share))
        with applying(builder, dims[-1:]) as at:
            before = builder.cast(builder.load(total, at), wide)
            after = wrapping("add", before, builder.load(share, at), builder)
            builder.store(total, at, builder.cast(after, element_type(total)))


def _reduce_in_memory(op: ops.ReduceOp, builder: Builder) -> None:
    """A column runs through all four warps, and no shuffle does."""
    matrix, (rows, columns) = staged(op.matrix, op), fragment_of(op.matrix).shape
    kind = "add" if op.kind.data == "sum" else "max"
    with applying(builder.before(op), [columns]) as at:

        def element(row: SSAValue) -> SSAValue:
            return builder.cast(builder.load(matrix, (row, *at)), op.combined_in)

        total = builder.variable(element(builder.index(0)))
        loop = builder.loop(builder.index(1), builder.index(rows))
        with builder.inside(loop.block):
            both = builder.load(total), element(loop.variable)
            builder.store(total, (), builder.binary(kind, *both))
        builder.store(op.vector, at, builder.cast(builder.load(total), element_type(op.vector)))
    erase(op)


def _unreachable_operands(op: ops.MmaOp | ops.MmaLoadOp) -> list[int]:
    if isinstance(op, ops.MmaLoadOp):
        return [0] if is_fragment(op.view) else []
    return [
        position
        for position, view in enumerate(op.inputs, 1)
        if is_fragment(view) and not (is_only_loaded(view) or (position == 1 and _lies_as_a(op)))
    ]


def _lies_as_a(op: ops.MmaOp) -> bool:
    """Each thread has the same elements of 16 columns of sums as of one step of a 16-bit A."""
    meaning = Symbolic()
    layout, rows = meaning.layout(op.a), fragment_of(op.a).shape[0]
    if size_in_bytes(element_type(op.a)) != 2 or not op.depth_axes[0] or rows != op.shape[0]:
        return False
    start = layout.start - meaning.layout(whole_of(op.a)).start
    is_aligned = is_whole_fragment(op.a) or all(n % 8 == 0 for n in start.terms.values())
    return is_aligned and layout.strides[-1] == 1 and layout.sizes[-1].offset % 16 == 0


def _has_effects(apply: ops.ApplyOp) -> bool:
    """Whether it would matter if several threads ran one pass."""
    inside = walk(apply)[1:]
    written = (a.view for op in inside for a in accesses(op) if a.writes)
    return any(Effect.EXTERNAL in effects(op) for op in inside) or not all(
        is_fragment(view) or (isinstance(view.owner, ops.AllocOp) and is_defined_in(view, apply))
        for view in written
    )


def _vectors_in(statement: Operation) -> list[ops.FragmentOp]:
    return [fragment for fragment in fragments_in(statement) if fragment.rank == 1]


def _wanted_layouts(op: Operation) -> tuple[str, ...]:
    """For the vector that `op` names. Both means that no layout in registers will do."""
    if isinstance(op, ops.ReduceOp):
        return (_AXES[1 - op.axis],)
    if isinstance(op, ops.AllReduceOp):
        return ("rows",)
    apply = group_statement(op)
    if not (isinstance(op, ops.ElementOp) and isinstance(apply, ops.ApplyOp)):
        return ()
    # Several threads hold an element, and only one of them would see such a store.
    if isinstance(op, ops.StoreOp) and (len(apply.shape) == 2 or _has_effects(apply)):
        return _AXES
    return (_AXES[op.indices[0] is apply.block.args[1]],) if len(apply.shape) == 2 else ()


def _place_vectors(function: ops.FuncOp) -> list[ops.FragmentOp]:
    """Vectors that meet in an `apply` get one layout. Returns those that can have none."""
    vectors = [op for op in find(function, ops.FragmentOp) if op.rank == 1]
    links = [_vectors_in(op) for op in find(function, ops.ApplyOp) if len(op.shape) == 1]
    homeless: list[ops.FragmentOp] = []
    for family in partition(vectors, [link for link in links if link]):
        wanted = {
            layout
            for vector in family
            for op, _ in statements_on(vector)
            for layout in _wanted_layouts(op)
        }
        homeless += family if len(wanted) > 1 else ()
        for vector in family:
            vector.holds = word(next(iter(wanted), "rows"))
    return homeless


def _vector_layout(apply: ops.ApplyOp) -> Word:
    return next((vector.holds for vector in _vectors_in(apply) if vector.holds), word("rows"))


def _keep_in_memory(vector: ops.FragmentOp, builder: Builder) -> None:
    """An `apply` then uses the memory, and any other statement a copy in registers."""
    statements = list(statements_on(vector))
    nest = nest_of(Symbolic(), inner_regions(statements[0][0])[0])
    assert nest is not None
    element, length = element_type(vector.result), vector.dims[-1]
    builder.at_start(block_of(vector).block).location = vector.location
    memory = builder.alloc(element, list(map(builder.index, (nest.groups, *vector.dims))), "shared")
    memory.name_hint = vector.result.name_hint
    for op, position in statements:
        own = builder.before(op).pick(memory, instance_number(inner_regions(op)[0], builder))
        view = rebased(builder, op.operands[position], vector.result, own)
        if isinstance(op, ops.ElementOp):
            op.operands[position] = view
        elif isinstance(op, ops.MmaFillOp):
            with applying(builder, [length]) as at:
                for indices in product(*map(range, vector.dims[-spanned(view).rank : -1])):
                    builder.store(view, (*map(builder.index, indices), *at), op.value)
            erase(op)
        else:
            copy = builder.insert(ops.FragmentOp(element, [length], rank=1))
            copy.holds = word(next(iter(_wanted_layouts(op)), "rows"))
            if isinstance(op, ops.MmaUpdateOp):
                copy_elements(builder, view, copy.result, length)
            op.operands[position] = copy.result
            copy_elements(builder.after(op), copy.result, view, length)
    for op in reversed(walk(block_of(vector))):
        if any(is_fragment(v) and fragment_of(v) is vector for v in op.results):
            erase(op)
