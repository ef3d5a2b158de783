from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, all_of
from choreo_dialect.algebra.poly import symbols_of
from choreo_dialect.algebra.prover import find_witness
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import ancestors, enclosing, erase, find

from .analysis.certainty import describe_witness, instance_name
from .analysis.dependence import Dependence, level_bit
from .analysis.ordering import Ordering
from .analysis.statistics import record
from .analysis.structure import Structure
from .analysis.values import ValueFlow, is_choosable, is_data
from .base import FunctionPass
from .map_levels import map_levels
from .resolve_with import resolve_with


class CheckBarriers(FunctionPass):
    """Check that all threads of a block reach each barrier, or none.

    Where memory decides it, `choreo-split-barriers` checks at run time.
    """

    name = "choreo-check-barriers"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        resolve_with(function)
        map_levels(function, diagnostics)
        barriers = [(op, enclosing(op, ops.ParallelOp)) for op in find(function, ops.BarrierOp)]
        if not barriers:
            return
        dependence = Dependence(Structure(function))
        suspects = [(op, r) for op, r in barriers if r and dependence.control[op] & level_bit(r)]
        record(function, len(barriers) - len(suspects))
        if not suspects:
            return
        flow = ValueFlow(function, dependence.structure, distinct_arguments=True)
        dead = [op for op, _ in suspects if flow.proves(op, FALSE)]
        for op, region in suspects:
            if op not in dead:
                _check(op, Ordering(flow, dependence, region), diagnostics)
        for op in dead:
            erase(op)


def _check(barrier: ops.BarrierOp, ordering: Ordering, diagnostics: Diagnostics) -> None:
    flow, region = ordering.flow, ordering.region
    point, loop = flow.points[barrier], flow.loops[region]
    path = flow.sufficient(point)
    loops = point.loops[ordering.outer_loops :]
    if path is None or any(
        loop.range.symbols & inner.counters[0].low.symbols - loop.is_entered.symbols
        for inner in loops
    ):
        return
    arrives = all_of(inner.range for inner in loops) & point.guards_since(flow.points[region])
    path = flow.pinned(path)
    pins = flow.pinned([], also=arrives.symbols)
    twins = ordering.twins(symbols_of([*path, loop.range]), barrier, loops)
    for counter in (inner.counters[0] for inner in loops):  # the same iteration, whatever its bound
        twins.pop(counter.symbol, None)
    other = all_of([loop.range, ~arrives, *pins]).substitute(twins)
    formulas = [*path, other]
    differs_by_data = any(
        is_data(atom) and not twins.keys().isdisjoint(atom.symbols)
        for poly in arrives.polys()
        for atom in poly.atoms()
    )
    if differs_by_data or not is_choosable(formulas):
        return
    if witness := find_witness([*formulas, *flow.assumptions(point, formulas)]):
        level = region.level.data if region.level else "thread"
        one, absent = instance_name(loop, witness, {}), instance_name(loop, witness, twins)
        what = "the barrier after this fill" if barrier.implied else "this barrier"
        message = f"{level} {one} reaches {what}{describe_witness(witness, point, {}, loop)}, but {level} {absent} does not"
        structure, dependence = flow.structure, ordering.dependence
        branches = (
            op
            for op in ancestors(barrier)
            if structure.contains(region, op) and dependence.of(op.operands) & ordering.level
        )
        exits = (
            op
            for op in structure.exits.get(region, ())
            if structure.position[op] < structure.position[barrier]
        )
        notes = [Note(location_of(op), f"the {level}s part here") for op in (*branches, *exits)]
        diagnostics.error(location_of(barrier), "divergent-barrier", message, notes)
