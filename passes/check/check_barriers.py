from collections.abc import Iterator

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE, Formula, all_of, conjuncts
from choreo_dialect.algebra.poly import symbols_of
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import ancestors, enclosing, erase, find

from ..analysis.certainty import describe_witness, instance_name
from ..analysis.ordering import Ordering
from ..analysis.run_time_checks import record
from ..analysis.structure import Structure
from ..analysis.uniformity import Dependence, teams_around
from ..analysis.values import ValueFlow
from ..analysis.witness import Examples, is_choosable, is_data
from ..base import FunctionPass


class CheckBarriers(FunctionPass):
    """Check that all threads of a block reach each barrier, or none.

    Where memory decides it, `choreo-split-barriers` checks at run time.
    """

    name = "choreo-check-barriers"
    needs = ("resolve-with", "map-levels")

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        barriers = [(op, enclosing(op, ops.ParallelOp)) for op in find(function, ops.BarrierOp)]
        if not barriers:
            return
        dependence = Dependence(Structure(function))
        suspects = [(op, r) for op, r in barriers if r and _deciders(op, dependence) & r.at_level]
        record(function, len(barriers) - len(suspects))
        if not suspects:
            return
        flow = ValueFlow(function, dependence.structure, distinct_arguments=True)
        orderings = {r: Ordering(flow, dependence, r) for r in {region for _, region in suspects}}
        dead: list[Operation] = []
        for op, region in suspects:
            if flow.proves(op, FALSE):
                dead.append(op)
            else:
                _check(op, orderings[region], diagnostics)
        for op in dead:
            erase(op)


def _deciders(barrier: ops.BarrierOp, dependence: Dependence) -> int:
    """The levels on which it depends whether one of those that it waits for gets there."""
    selection = 0 if barrier.is_for_team else dependence.selection(barrier)
    return dependence.control[barrier] | selection


def _check(barrier: ops.BarrierOp, ordering: Ordering, diagnostics: Diagnostics) -> None:
    flow, region = ordering.flow, ordering.region
    examples = Examples(flow, ("divergent-barrier",))
    point, instances = flow.points[barrier], flow.loops[region]
    path, loops = examples.path(point), point.loops[ordering.outer_loops :]
    own = {counter.symbol for counter in instances.counters}
    # Threads that start a loop at different values are in step by their count, not by its value.
    if path is None or any(not own.isdisjoint(loop.counters[0].low.symbols) for loop in loops):
        return
    path = examples.pinned(examples.without_tests_of_data(path, []))
    arrives = all_of(loop.range & loop.survived for loop in loops)
    arrives &= point.guards_since(flow.points[region])
    twins = ordering.twins(symbols_of([*path, arrives, instances.range]), barrier, loops)
    for loop in loops:  # the same iteration, whatever its bound
        twins.pop(loop.counters[0].symbol, None)

    def is_telling(condition: Formula) -> bool:
        """What each thread reads from memory may well be the same for all."""
        data = (atom for poly in condition.polys() for atom in poly.atoms() if is_data(atom))
        return is_choosable([condition]) and twins.keys().isdisjoint(symbols_of(data))

    misses = ~all_of(filter(is_telling, conjuncts(arrives)))
    formulas = [*path, all_of(examples.pinned([instances.range, misses])).substitute(twins)]
    if barrier.is_for_team:
        members = all_of(flow.formula(team.condition) for team in teams_around(barrier))
        formulas.append(members.substitute(twins))
    if is_choosable(formulas) and (witness := examples.find(formulas, point)):
        level = ordering.level
        one, absent = (instance_name(instances, witness, renaming) for renaming in ({}, twins))
        what = "the barrier after this fill" if barrier.implied else "this barrier"
        when = describe_witness(witness, point, {}, instances)
        message = f"{level} {one} reaches {what}{when}, but {level} {absent} does not"
        notes = [
            Note(location_of(op), f"the {level}s part here") for op in _partings(barrier, ordering)
        ]
        diagnostics.error(location_of(barrier), "divergent-barrier", message, notes)


def _partings(barrier: ops.BarrierOp, ordering: Ordering) -> Iterator[Operation]:
    """The branches, loops and exits that depend on the thread and decide who gets to `barrier`."""
    structure, dependence, region = ordering.flow.structure, ordering.dependence, ordering.region
    exits: dict[Operation, None] = {}
    for op in ancestors(barrier):
        if op is not region and dependence.of(op.operands) & ordering.level:
            yield op
        for exit in structure.exits.get(op, ()):
            if isinstance(op, ops.LOOPS) or structure.position[exit] < structure.position[barrier]:
                exits[exit] = None
        if op is region:
            break
    yield from (
        exit
        for exit in exits
        if (dependence.control[exit] | dependence.selection(exit)) & ordering.level
    )
