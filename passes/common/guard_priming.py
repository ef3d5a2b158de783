from itertools import takewhile

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import all_of, any_of, eq
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics, Note
from choreo_dialect.provenance import location_of, view_name
from choreo_dialect.traversal import ancestor_in, ancestors, enclosing, find, move_to_end
from choreo_dialect.types import BOOL, spanned

from ..analysis.accesses import accesses_of
from ..analysis.flow import Flow
from ..base import FunctionPass


class GuardPriming(FunctionPass):
    """Skip the priming of a ring when a team runs again on events that it has left primed.

    Such a team first triggers every slot, and then triggers one in each pass of its waiting loop.
    """

    name = "choreo-guard-priming"
    needs = ("resolve-with",)

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        events = find(function, ops.EventOp)
        teams = [
            (team, event, loops)
            for team in (find(function, ops.TeamOp) if events else ())
            for event in events
            if (loops := _repeating(team, event))
        ]
        if not teams:
            return
        flow = Flow(function)
        found = [
            (priming, event, loops)
            for team, event, loops in teams
            if (priming := _priming(flow, team, event)) and not _runs_once(flow, team, loops)
        ]
        for priming, event, loops in found:
            first = find(priming[0], ops.TriggerOp)[0]
            message = f"{view_name(event.result)} is still primed when this runs again, so it is"
            note = Note(
                location_of(loops[0]), "this loop runs it again; prime in its first pass only"
            )
            diagnostics.warning(
                location_of(first), "repeated-priming", f"{message} skipped then", [note]
            )
            _only_once(priming, loops[-1], Builder(function))


def _repeating(team: ops.TeamOp, event: ops.EventOp) -> list[Operation]:
    """The loops around `team` that the event outlives, innermost first."""
    if not (event.parent and ancestor_in(event.parent, team)):
        return []
    around = takewhile(lambda op: op is not event.parent_op(), ancestors(team))
    return [op for op in around if isinstance(op, ops.LOOPS)]


def _runs_once(flow: Flow, team: ops.TeamOp, loops: list[Operation]) -> bool:
    counters = (flow.loops[loop].counters[0] for loop in loops)
    return flow.proves(team, all_of(eq(c.symbol.poly, c.low) for c in counters))


def _priming(flow: Flow, team: ops.TeamOp, event: ops.EventOp) -> list[Operation]:
    """The triggers of the event that open the team, if they prime a ring that it goes on to use."""
    outside, primed, found = flow.points[team.block.first_op or team], set[int](), list[Operation]()
    for trigger in (op for op in find(team, ops.TriggerOp) if op.event is event):
        point = flow.points[trigger]
        loops = point.loops[len(outside.loops) :]
        if enclosing(trigger, ops.TeamOp) is not team:
            return []
        if waiting := [loop.op for loop in loops if find(loop.op, ops.AwaitOp)]:
            is_primed = len(primed) == event.length and _restores(flow, team, event, waiting[-1])
            return found if is_primed and not _fills(flow, team, found[-1], waiting[0]) else []
        counters = [counter for loop in loops for counter in loop.counters]
        if point.guards is not outside.guards or len(counters) > 1:
            return []
        position = ops.slot_of(trigger.slot).position(flow)
        slots = [position]
        for counter in counters:
            if counter.end is None or not 0 < (counter.trips.constant or 0) <= event.length:
                return []
            values = (counter.low + n * counter.step for n in range(counter.trips.offset))
            slots = [position.substitute({counter.symbol: value}) for value in values]
        primed.update(slot.offset for slot in slots if slot.constant is not None)
        found.append(trigger)
    return []


def _restores(flow: Flow, team: ops.TeamOp, event: ops.EventOp, loop: Operation) -> bool:
    """Whether each pass triggers the event, or what some leave out may follow the loop."""
    triggers = [op for op in find(team, ops.TriggerOp) if op.event is event]
    structure, first = flow.structure, loop.regions[0].block.first_op
    if structure.position[triggers[-1]] >= structure.after(loop):
        return True
    start, inside = (
        flow.points[first or loop],
        (op for op in triggers if structure.contains(loop, op)),
    )
    runs = any_of(flow.points[op].guards_since(start) for op in inside)
    return not flow.varies([runs], loop) or flow.proves(start, runs)


def _fills(flow: Flow, team: ops.TeamOp, last: Operation, loop: Operation) -> bool:
    """A team that has by then written what its loop writes is a producer in its prologue."""

    def written(program: list[Operation]) -> set[SSAValue]:
        roots = (r for a in accesses_of(program) if a.writes for r in flow.aliases.roots(a.view))
        return {r for r in roots if spanned(r).rank and spanned(r).storage in ("shared", "global")}

    structure = flow.structure
    before = structure.program[structure.position[team] : structure.position[last]]
    return not written(before).isdisjoint(written(structure.inside(loop)))


def _only_once(priming: list[Operation], loop: Operation, builder: Builder) -> None:
    """Each level gets a flag of its own, so that no thread sees another's priming as its own."""
    flags = [builder.before(loop).variable(builder.constant(0, BOOL))]
    inside = takewhile(lambda op: op is not loop, ancestors(priming[0]))
    for region in [op for op in inside if isinstance(op, ops.ParallelOp)][::-1]:
        was_primed = builder.before(region).load(flags[-1])
        flags.append(builder.at_start(region.block).variable(was_primed))
    team = enclosing(priming[0], ops.TeamOp)
    assert team is not None
    is_first = builder.at_start(team.block).negate(builder.load(flags[-1]))
    for flag in flags:
        flag.name_hint = "primed"
        builder.store(flag, (), builder.constant(1, BOOL))
    for trigger in priming:
        move_to_end(trigger, builder.before(trigger).branch(is_first).then.block)
