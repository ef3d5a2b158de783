from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE, Formula, any_of, ne
from choreo_dialect.algebra.poly import Atom, Poly
from choreo_dialect.algebra.prover import Witness, find_witness
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.provenance import location_of, name_of
from choreo_dialect.traversal import find
from choreo_dialect.types import FUTURE

from .analysis.certainty import describe_witness, instance_name
from .analysis.dependence import Dependence
from .analysis.effects import Kind, buffer_name
from .analysis.footprints import element_name
from .analysis.races import Conflict, Races, Touch
from .analysis.statistics import record
from .analysis.tracing import Tracer
from .analysis.values import ValueFlow, is_choosable, is_data
from .base import FunctionPass
from .map_levels import map_levels
from .resolve_with import resolve_with

_MOST_REPORTS = 8
_VERBS = {Kind.READ: "reads", Kind.WRITE: "writes", Kind.ATOMIC: "updates"}


class CheckRaces(FunctionPass):
    """Check that no two instances of a region touch one element unordered, one of them writing.

    A race that is neither ruled out nor shown by an example is a `possible-race`.
    """

    name = "choreo-check-races"

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        resolve_with(function)
        map_levels(function, diagnostics)
        regions = find(function, ops.ParallelOp)
        if not regions:
            return
        flow = ValueFlow(function, distinct_arguments=True)
        dependence = Dependence(flow.structure)
        certain: set[object] = set()
        possible: list[Conflict] = []
        for region in reversed(regions):  # a race between threads is the simplest to show
            races = Races(flow, dependence, region)
            for conflict in races.conflicts():
                lines = {location_of(touch.access.op).line for touch in conflict[:2]}
                key = (conflict.first.footprint.root, *sorted(lines))
                if key in certain or len(certain) >= _MOST_REPORTS:
                    continue
                harm = _harm(races, conflict)
                if conflict.condition is None or not flow.proves(region, ~harm):
                    if witness := _example(races, conflict, harm):
                        certain.add(key)
                        _report(races, conflict, witness, diagnostics)
                    else:
                        possible.append(conflict)
            record(function, races.cleared)
        roots = {key[0] for key in certain}  # pyright: ignore[reportIndexIssue]
        for first, second, _, _ in (c for c in possible if c.first.footprint.root not in roots):
            message = f"two instances may touch one element of `{buffer_name(first.footprint.root)}`, and nothing orders them"
            note = Note(
                location_of(first.access.op), f"the other one {_VERBS[first.access.kind]} it here"
            )
            diagnostics.warning(location_of(second.access.op), "possible-race", message, [note])


def _harm(races: Races, conflict: Conflict) -> Formula:
    """When the conflict counts: two writes only do if their values tell the instances apart."""
    first, second, _, twins = conflict
    if (
        not (first.access.kind is second.access.kind is Kind.WRITE)
        or first.footprint.root.type == FUTURE
    ):
        return TRUE
    tracer = Tracer(races.flow, races.dependence, races.ordering.level)
    instance = {symbol: twin for symbol, twin in twins.items() if symbol in races.own}
    differences: list[Formula] = []
    for touch in (first, second):
        direct, stored = tracer.traces(touch.access, touch.footprint)
        alone = first.access.op is second.access.op
        for polys, other in ((direct, twins if alone else instance), (stored, instance)):
            traced = (
                poly for poly in dict.fromkeys(polys) if not races.own.isdisjoint(poly.symbols)
            )
            differences += [ne(poly, poly.substitute(other)) for poly in traced]
    return any_of(differences[:16])


def _example(races: Races, conflict: Conflict, harm: Formula) -> Witness | None:
    flow, (first, second, condition, twins) = races.flow, conflict
    paths = [flow.sufficient(flow.points[touch.at]) for touch in (first, second)]
    if condition is None or paths[0] is None or paths[1] is None:
        return None
    if not all(t.footprint.exact and not _has_own_data(t, twins) for t in (first, second)):
        return None
    sides = [
        flow.pinned(path, also=touch.footprint.symbols)
        for path, touch in zip(paths, (first, second), strict=True)
        if path is not None
    ]
    sides = [
        [*side, *flow.assumptions(flow.points[t.at], [*side, t.footprint.offset])]
        for side, t in zip(sides, (first, second), strict=True)
    ]
    formulas = [
        condition,
        harm,
        *flow.pinned([], also=condition.symbols),
        *sides[0],
        *(f.substitute(twins) for f in sides[1]),
    ]
    return find_witness(formulas) if is_choosable(formulas) else None


def _has_own_data(touch: Touch, twins: dict[Atom, Poly]) -> bool:
    """Whether the index is loaded, and need not be the same in both instances."""
    return any(
        is_data(atom) and not twins.keys().isdisjoint(atom.symbols)
        for atom in touch.footprint.offset.atoms()
    )


def _report(races: Races, conflict: Conflict, witness: Witness, diagnostics: Diagnostics) -> None:
    first, second, _, twins = conflict
    root = first.footprint.root
    element = (
        f"`{name_of(root)}`"
        if root.type == FUTURE
        else element_name(races.flow, first.footprint, witness)
    )
    level = races.region.level.data if races.region.level else "thread"
    one, other = (instance_name(races.loop, witness, renaming) for renaming in ({}, twins))
    verbs = [_VERBS[touch.access.kind] for touch in (first, second)]
    if verbs[0] == verbs[1]:
        message = f"{level}s {one} and {other} both write {element}"
    else:
        message = f"{level} {other} {verbs[1]} {element}, which {level} {one} {verbs[0]}, with nothing to order them"
    notes = [
        Note(
            location_of(touch.access.op),
            f"{level} {name} {verb} it here"
            + describe_witness(witness, races.flow.points[touch.at], renaming, races.loop),
        )
        for touch, name, verb, renaming in zip(
            (first, second), (one, other), verbs, ({}, twins), strict=True
        )
    ]
    diagnostics.error(location_of(second.access.op), "data-race", message, notes)
