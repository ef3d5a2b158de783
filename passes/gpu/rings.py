"""What is known of a ring's teams: who only starts copies, and who may release a stage late."""

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.formula import eq
from choreo_dialect.traversal import enclosing, find, is_defined_in, walk
from choreo_dialect.types import spanned

from ..analysis.flow import Flow
from ..analysis.roles import signals_of

_STEERING = (
    *(ops.PureOp, ops.LoadOp, ops.ForOp, ops.LoopOp, ops.IfOp, ops.ResultOp, ops.ScopeOp),
    *(ops.BreakOp, ops.ContinueOp, ops.CheckOp, ops.OnceOp, ops.SignalOp),
)


def only_issues(team: ops.TeamOp, copies: tuple[type[Operation], ...]) -> bool:
    """Whether it does nothing but wait, trigger and run such ops, steered by its own variables."""

    def is_allowed(op: Operation) -> bool:
        if isinstance(op, ops.StoreOp | ops.AllocOp):
            variable = op.view if isinstance(op, ops.StoreOp) else op.result
            return not spanned(variable).rank and is_defined_in(variable, team)
        if isinstance(op, ops.ExitOp) and not team.is_ancestor(op.target):
            return False
        is_implied = isinstance(op, ops.BarrierOp) and op.implied is not None
        return is_implied or isinstance(op, (*_STEERING, *copies))

    return all(map(is_allowed, walk(team)[1:]))


def may_delay_releases(flow: Flow, consumer: ops.ForOp) -> bool:
    """Whether no producer needs the release of one pass in order to fill the stage of the next.

    That holds if all the loops around the ring take the same slots in turn, of at least two, and
    every pass ends with a trigger. A pass can then only wait for a release that is a whole round
    of the ring old, or the program would deadlock as it is written.
    """
    trips = flow.loops[consumer].counters[0].trips
    loops, events = [consumer], set[ops.EventOp]()
    for loop in loops:
        signals = find(loop, ops.SignalOp)
        if flow.loops[loop].counters[0].trips != trips or not _rotates(flow, loop, signals):
            return False
        for event in {signal.event for signal in signals} - events:
            events.add(event)
            around = (enclosing(wait, ops.ForOp) for wait in signals_of(event, ops.AwaitOp))
            loops += [other for other in dict.fromkeys(around) if other and other not in loops]
    waits = (op for event in events for op in signals_of(event, ops.AwaitOp))
    waited = {wait.event for wait in find(consumer, ops.AwaitOp)}
    fills = (op for event in waited for op in signals_of(event, ops.TriggerOp))
    return all(enclosing(op, ops.ForOp) in loops for op in (*waits, *fills))


def _rotates(flow: Flow, loop: ops.ForOp, signals: list[ops.SignalOp]) -> bool:
    """Whether each pass waits for and then triggers one slot, the one after the last pass's."""
    counter, start = flow.loops[loop].counters[0], flow.points[loop.block.first_op or loop]
    length, kinds = signals[0].event.length, [(type(op), op.event) for op in signals]
    if length < 2 or loop.step != 1 or loop in flow.structure.exits or len(set(kinds)) < len(kinds):
        return False
    positions = {ops.slot_of(signal.slot).position(flow) for signal in signals}
    points = (flow.points[signal] for signal in signals)
    if len(positions) > 1 or any(
        p.loops != start.loops or p.guards is not start.guards for p in points
    ):
        return False
    if not isinstance(signals[-1], ops.TriggerOp):
        return False
    position = positions.pop()
    if any(s is not counter.symbol and flow.structure.is_inside(s, loop) for s in position.symbols):
        return False
    following = position.substitute({counter.symbol: counter.symbol.poly + 1})
    is_next = eq(following, position + 1) | (eq(following, 0) & eq(position, length - 1))
    return all(op.event.length == length for op in signals) and flow.proves(signals[0], is_next)
