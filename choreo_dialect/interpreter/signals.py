"""What the text of a function says about an event: who triggers it, and which triggers prime it."""

from __future__ import annotations

from itertools import takewhile
from math import prod

from xdsl.ir import Operation

from .. import ops
from ..levels import Level
from ..traversal import ancestors, enclosing, find, walk
from .faults import Fault
from .forecast import Evaluator, Forecast, inner_regions
from .strands import thread_range


def group_width(region: ops.ParallelOp, known: Forecast) -> int:
    """The threads of each instance of a group region."""
    inner = (known.counts(threads) for threads in find(region, ops.ParallelOp)[1:])
    return max([region.width, *(prod(counts) for counts in inner if counts)])


def _triggers_of(event: ops.EventOp) -> list[ops.TriggerOp]:
    holder = event.parent_op()
    assert holder is not None
    return [op for op in find(holder, ops.TriggerOp) if op.event is event]


def triggerers(event: ops.EventOp, known: Forecast, evaluate: Evaluator) -> list[int]:
    """For each slot, the threads that can reach a trigger of it.

    `known` gives the counts of regions. Conditions and indices are judged without its help.
    """
    slots = [0] * event.length
    for trigger in _triggers_of(event):
        if not (regions := inner_regions(trigger)):
            continue
        nest = [(r, counts) for r in regions if (counts := known.counts(r)) is not None]
        if len(nest) < len(regions):
            message = "it is not known in time how many threads may run this"
            raise Fault("unsupported", message).at(trigger)
        forecast, slot = Forecast(evaluate, regions=nest), ops.slot_of(trigger.slot)
        top = event.parent if event.parent and not inner_regions(event) else regions[0].block
        rows = forecast.reaching(top)[trigger]
        width = group_width(regions[0], known) if regions[0].at_level is Level.GROUP else 0
        in_thread_code = regions[-1].at_level is Level.THREAD
        for row, index in enumerate(forecast.column(slot.index)):
            if rows >> row & 1:
                group, thread = divmod(row, prod(nest[-1][1])) if in_thread_code else (row, 0)
                threads = thread_range(group * width + thread, 1 if in_thread_code else width)
                position = index % event.length if slot.ring and index is not None else index
                for n in range(event.length):
                    slots[n] |= threads if position in (None, n) else 0
    return slots


def priming_triggers(event: ops.EventOp) -> set[Operation]:
    """Those that open a team which goes on to trigger the event in a loop that waits."""
    found: set[Operation] = set()
    opening: dict[ops.TeamOp, list[Operation]] = {}
    for trigger in _triggers_of(event):
        if (team := enclosing(trigger, ops.TeamOp)) is None:
            continue
        around = list(takewhile(lambda op, team=team: op is not team, ancestors(trigger)))
        if waiting := [op for op in around if isinstance(op, ops.LOOPS) and find(op, ops.AwaitOp)]:
            # If its last trigger may be left out of a pass, the ring is not left primed.
            own = [op for op in find(team, ops.TriggerOp) if op.event is event]
            branch = enclosing(trigger, ops.IfOp)
            is_optional = branch in around[: around.index(waiting[0])] and own[-1] is trigger
            if not (is_optional and branch and not branch.otherwise.block.first_op):
                found.update(opening.get(team, ()))
        elif all(map(_only_triggers, around)):
            opening.setdefault(team, []).append(trigger)
    return found


def _only_triggers(statement: Operation) -> bool:
    """A loop that also fills the stages is a producer's prologue, and no priming."""
    harmless = ops.PureOp | ops.TriggerOp | ops.LoadOp | ops.RegionOp | ops.BranchOp
    return all(isinstance(op, harmless) for op in walk(statement))
