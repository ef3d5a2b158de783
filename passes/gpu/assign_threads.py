from choreo_dialect import ops
from choreo_dialect.algebra.poly import product
from choreo_dialect.attributes import Number
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import MOST_THREADS, Level
from choreo_dialect.ops.base import shared_per
from choreo_dialect.provenance import location_of
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import erase, find, inline_before, move_to_end, walk
from choreo_dialect.types import INDEX

from ..analysis.roles import Nest, constant_count, nest_of
from ..base import FunctionPass
from ..common.teams import decode_instance, product_of
from .real_threads import meet_before_calls, nest_for_callees
from .teams import regions_at

_NEEDS_OWN_THREADS = (ops.GroupOp, ops.SignalOp, ops.EventOp)


class GpuAssignThreads(FunctionPass):
    """Give dedicated hardware threads to the instances of regions that use products or events.

    Such a `resident` region is not cut at its barriers, so its teams run side by side and its
    fragments stay in registers. What its instances share is declared outside it.
    """

    name = "choreo-gpu-assign-threads"
    needs = ("gpu-map-blocks",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        meaning = Symbolic()
        for top in regions_at(function, Level.BLOCK):
            nest = nest_of(meaning, top)
            fits = nest and 0 < nest.size <= MOST_THREADS
            has_tma = top.at_level is Level.GROUP and any(op.tma for op in find(top, ops.DmaOp))
            if wide := not find(top, _NEEDS_OWN_THREADS) and nest_for_callees(top, meaning):
                _settle(function, top, wide, meaning)
            if not (find(top, _NEEDS_OWN_THREADS) or (has_tma and fits)) or top.resident:
                continue
            nest = nest or _with_most_groups(top, meaning, diagnostics)
            if nest and find(top, ops.GroupOp) and nest.width != top.width:
                message = "a group with products and more threads than it has is not supported"
                diagnostics.error(location_of(top), "unsupported", message)
            elif nest:
                _settle(function, top, nest, meaning)


def _settle(function: ops.FuncOp, top: ops.ParallelOp, nest: Nest, meaning: Symbolic) -> None:
    meet_before_calls(function, top)
    top.resident = Number.of(nest.width if top.at_level is Level.GROUP else 1)
    for region in regions_at(top, Level.GROUP):
        cooperates = any(shared_per(op) or isinstance(op, ops.SignalOp) for op in walk(region))
        if cooperates and 0 < (constant_count(meaning, region) or 0) <= nest.width:
            region.resident = Number.of(1)
    for once in find(top, ops.OnceOp):
        if find(once, ops.GroupOp):  # all the group's threads take part
            inline_before(once.block, once)
            erase(once)
    for fragment in find(top, ops.FragmentOp):
        fragment.per = None


def _with_most_groups(
    top: ops.ParallelOp, meaning: Symbolic, diagnostics: Diagnostics
) -> Nest | None:
    """For a run-time group count, launch the most groups possible and guard the extra ones."""
    if any(shared_per(op) is Level.BLOCK and not op.results for op in walk(top)):
        message = "groups with products and barriers need a constant count on a GPU; any other"
        diagnostics.error(location_of(top), "unsupported", f"{message} is not supported")
        return None
    largest = product(meaning.polys(top.counts)).interval[1]
    most, builder = int(max(min(largest, MOST_THREADS // top.width), 1)), Builder.around(top)
    variables, body = list(top.block.args), list(top.block.ops)
    number, count = top.block.insert_arg(INDEX, len(variables)), product_of(builder, top.counts)
    exists = builder.at_start(top.block).branch(builder.compare("lt", number, count))
    decode_instance(variables, top.counts, number, builder.at_end(exists.then.block))
    for op in body:
        move_to_end(op, exists.then.block)
    for variable in variables:
        top.block.erase_arg(variable)
    top.operands = [builder.index(most)]
    return Nest(most, top.width)
