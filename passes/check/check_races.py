from __future__ import annotations

from collections.abc import Iterable
from typing import TYPE_CHECKING, NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE, Formula, all_of, any_of, eq, ne
from choreo_dialect.algebra.poly import Atom, Poly, Role
from choreo_dialect.algebra.prover import Witness, impossible, related
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.effects import Access, Kind
from choreo_dialect.provenance import location_of, name_of
from choreo_dialect.traversal import find
from choreo_dialect.types import FUTURE

from ..analysis.accesses import buffer_name
from ..analysis.certainty import describe_witness, instance_name
from ..analysis.footprints import element_name
from ..analysis.ordering import follows_a_bind
from ..analysis.races import Conflict, Races, Touch
from ..analysis.rings import rings_of
from ..analysis.run_time_checks import record
from ..analysis.tracing import Tracer
from ..analysis.uniformity import Dependence
from ..analysis.values import ValueFlow
from ..analysis.witness import Renaming, is_choosable, is_data
from ..base import FunctionPass

if TYPE_CHECKING:
    from ..analysis.rings.verdict import Ring

_MOST_REPORTS = 8  # for one buffer
_MOST_TRACES = 16
_SPARE_ATTEMPTS = 60
_ATTEMPTS_FOR_A_REGION = 4
_VERBS = {Kind.READ: "reads", Kind.WRITE: "writes", Kind.ATOMIC: "updates"}


class CheckRaces(FunctionPass):
    """Check that no two instances of a region touch one element unordered, one of them writing.

    The same holds for two passes of an `apply`. A race that is neither ruled out nor shown by an
    example is a `possible-race`.
    """

    name = "choreo-check-races"
    needs = ("resolve-with", "map-levels")

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        regions = find(function, (ops.ParallelOp, ops.ApplyOp))
        if not regions:
            return
        flow = ValueFlow(function, distinct_arguments=True)
        dependence = Dependence(flow.structure)
        certain: dict[SSAValue, set[frozenset[int]]] = {}
        possible: list[Conflict] = []
        attempts, rings = _SPARE_ATTEMPTS, rings_of(function)
        for region in reversed(regions):  # a race between threads is the simplest to show
            ring = next((each for each in rings if each.covers(region)), None)
            races = _races(flow, dependence, region, ring)
            attempts += _ATTEMPTS_FOR_A_REGION
            for conflict in races.conflicts():
                root = conflict.first.footprint.root
                lines = frozenset(location_of(touch.access.op).line for touch in conflict[:2])
                if lines in certain.get(root, ()) or len(certain.get(root, ())) >= _MOST_REPORTS:
                    continue
                harm = _harm(races, conflict)
                if _is_harmless(conflict, harm.possible):
                    continue
                attempts -= 1
                may_try = attempts >= 0 and _is_certain(conflict, ring)
                if may_try and (witness := _example(races, conflict, harm.certain)):
                    certain.setdefault(root, set()).add(lines)
                    _report(races, conflict, witness, diagnostics)
                else:
                    possible.append(conflict)
            record(function, races.cleared)
        barriers = map(location_of, find(function, ops.BarrierOp))
        if any(diagnostics.has_error(at, "divergent-barrier") for at in barriers):
            return  # what it would order is not known
        for first, second, *_ in (c for c in possible if c.first.footprint.root not in certain):
            name = buffer_name(first.footprint.root)
            message = f"two instances may touch one element of `{name}`, and nothing orders them"
            verb = _VERBS[first.access.kind]
            note = Note(location_of(first.access.op), f"the other one {verb} it here")
            diagnostics.warning(location_of(second.access.op), "possible-race", message, [note])


def _races(
    flow: ValueFlow, dependence: Dependence, region: ops.ParallelOp | ops.ApplyOp, ring: Ring | None
) -> Races:
    if ring is None:
        return Races(flow, dependence, region)

    def is_settled(a: Access, b: Access) -> bool:
        if not (ring.follows(a) and ring.follows(b)):
            return False
        return ring.orders(a.op, b.op) or ring.accounts_for(a, b)

    unpromised = set(filter(follows_a_bind, flow.structure.inside(region)))
    return Races(flow, dependence, region, ignored=unpromised, is_exempt=is_settled)


def _is_certain(conflict: Conflict, ring: Ring | None) -> bool:
    """The prover knows nothing of events, so a run must have shown that they do not help."""
    a, b = conflict.first.access, conflict.second.access
    return ring is None or not ring.may_order(a, b) or ring.shows_a_race(a.op, b.op)


class Harm(NamedTuple):
    """When a conflict may count, and when it certainly does."""

    possible: Formula
    certain: Formula


def _harm(races: Races, conflict: Conflict) -> Harm:
    """Two writes only count if their values tell the instances apart."""
    first, second, twins = conflict.first, conflict.second, conflict.twins
    both_write = first.access.kind is second.access.kind is Kind.WRITE
    if not both_write or first.footprint.root.type == FUTURE or conflict.condition is None:
        return Harm(TRUE, TRUE)
    tracer = Tracer(races.flow, races.dependence, races.ordering.level)
    a, b = (tracer.trace(touch.access, touch.footprint) for touch in (first, second))
    instance = {symbol: twin for symbol, twin in twins.items() if symbol in races.own}

    def differ(polys: Iterable[Poly], other: Renaming) -> Formula:
        traced = [poly for poly in dict.fromkeys(polys) if not races.own.isdisjoint(poly.symbols)]
        return any_of(ne(poly, poly.substitute(other)) for poly in traced[:_MOST_TRACES])

    exact = differ(a.exact + b.exact, twins if first.access.op is second.access.op else instance)
    if a.recipe == b.recipe and len(a.exact) == len(b.exact) <= _MOST_TRACES:
        exact &= any_of(ne(x, y.substitute(twins)) for x, y in zip(a.exact, b.exact, strict=True))
    # Tiles that overlap may make up for another instance with another place in the tile.
    loose, here, there = a.loose + b.loose, first.footprint.indices, second.footprint.indices
    same_place = all_of(eq(x, y.substitute(twins)) for x, y in zip(here, there, strict=False))
    everywhere = (
        p for p in loose if all(s in races.own or s.role is Role.ARGUMENT for s in p.symbols)
    )
    certain = differ(everywhere, instance) | (differ(loose, instance) & same_place)
    return Harm(exact | differ(loose, instance), exact | certain)


def _is_harmless(conflict: Conflict, harm: Formula) -> bool:
    if harm is TRUE or conflict.condition is None:
        return False
    fault = conflict.condition & harm
    return impossible([fault, *related(conflict.facts, fault.symbols)])


def _example(races: Races, conflict: Conflict, harm: Formula) -> Witness | None:
    first, second, condition, twins, _ = conflict
    examples, touches = races.examples, (first, second)
    points = [races.flow.points[touch.at] for touch in touches]
    paths = [path for path in map(examples.path, points) if path is not None]
    if condition is None or len(paths) < 2:
        return None
    if not all(touch.footprint.exact and not _has_own_data(touch, twins) for touch in touches):
        return None
    fault = examples.pinned([condition, harm, first.happens, second.happens.substitute(twins)])
    # Data may elect one instance, so tests of it can only be passed over on one of the two sides.
    both_test_data = not any(map(is_choosable, paths))
    here, there = (
        examples.pinned(
            examples.without_tests_of_data(path, fault, inputs_only=both_test_data),
            also=touch.footprint.symbols | touch.happens.symbols,
        )
        for path, touch in zip(paths, touches, strict=True)
    )
    formulas = [*fault, *here, *(formula.substitute(twins) for formula in there)]
    if not is_choosable(formulas):
        return None
    return examples.find(formulas, points[0], [(points[1], twins)])


def _has_own_data(touch: Touch, twins: dict[Atom, Poly]) -> bool:
    """Whether the index is loaded, and need not be the same in both instances."""
    return any(
        is_data(atom) and not twins.keys().isdisjoint(atom.symbols)
        for atom in touch.footprint.offset.atoms()
    )


def _report(races: Races, conflict: Conflict, witness: Witness, diagnostics: Diagnostics) -> None:
    first, second, _, twins, _ = conflict
    root = first.footprint.root
    element = (
        f"`{name_of(root)}`"
        if root.type == FUTURE
        else element_name(races.flow, first.footprint, witness)
    )
    level = "pass" if isinstance(races.region, ops.ApplyOp) else str(races.ordering.level)
    one, other = (instance_name(races.loop, witness, renaming) for renaming in ({}, twins))
    verbs = [_VERBS[touch.access.kind] for touch in (first, second)]
    if verbs[0] == verbs[1]:
        plural = "passes" if level == "pass" else f"{level}s"
        message = f"{plural} {one} and {other} both write {element}"
    else:
        message = f"{level} {other} {verbs[1]} {element}, which {level} {one} {verbs[0]}"
        message += ", with nothing to order them"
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
    if level != "pass" and _accumulates(second.access.op):
        advice = (
            "to combine values, use `foreach`, or an atomic such as `__atomic_add(sum.at(0), v)`"
        )
        notes.append(Note(location_of(races.region), advice))
    diagnostics.error(location_of(second.access.op), "data-race", message, notes)


def _accumulates(op: Operation) -> bool:
    """Whether it is the store of `s += ..`, or the like."""
    if not isinstance(op, ops.StoreOp) or not isinstance(step := op.value.owner, ops.BinaryOp):
        return False
    loads = (operand.owner for operand in step.operands)
    return any(isinstance(load, ops.LoadOp) and load.view is op.view for load in loads)
