"""What both back ends do to a block whose threads wait for each other without being split."""

from collections.abc import Sequence
from itertools import takewhile

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.attributes import Integers
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.levels import Level
from choreo_dialect.ops.base import shared_per
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import ancestors, find, move_before, walk
from choreo_dialect.types import BOOL

from ..analysis.roles import Roles, Threads, inner_regions, signals_of
from ..analysis.uniformity import Dependence
from .phases import Phases


def hoist_shared(top: ops.ParallelOp, diagnostics: Diagnostics) -> None:
    """Declare what the instances of a nest share outside the regions that share it."""
    for op in walk(top):
        if not (per := shared_per(op)) or not op.results or isinstance(op, ops.EventOp):
            continue
        region = next(r for r in inner_regions(op) if r.at_level > per)
        needed = Phases(region, Builder.around(region)).invariant_ops(op.operands)
        if needed is None:
            message = "a shared buffer whose size varies inside a region with events or products"
            diagnostics.error(location_of(op), "unsupported", f"{message} is not supported")
            continue
        for each in (*needed, op):
            move_before(each, region)
        del op.properties["per"]


def hoist_events(block: ops.ParallelOp) -> None:
    """Declare all events at the top of the block, and reset those that a loop declares anew."""
    builder = Builder.around(block)
    for event in reversed(find(block, ops.EventOp)):
        around = takewhile(lambda op: op is not block, ancestors(event))
        if any(isinstance(op, ops.LOOPS) for op in around):
            builder.before(event).insert(ops.ResetOp(event.result, builder.constant(1, BOOL)))
        event.per = None
        event.detach()
        builder.at_start(block.block).insert(event)


def count_arrivals(roles: Roles, event: ops.EventOp) -> None:
    """A slot that only block code triggers, or nobody, needs one arrival."""
    slots = roles.triggerers(signals_of(event, ops.TriggerOp), event.length)
    stated = event.threshold and int(event.threshold.value)
    event.arrivals = Integers(tuple(stated or max(each.bit_count(), 1) for each in slots))


def parties_of(
    roles: Roles, dependence: Dependence, op: Operation, diagnostics: Diagnostics
) -> list[Threads]:
    """For a barrier, a `choreo.once` or a reset. After an error there are none."""
    per = shared_per(op) or Level.BLOCK
    if roles.knows(op) and roles.has_fixed_parties(op, per, dependence):
        return roles.parties(op, per)
    message = "this needs a barrier among threads that are only chosen at run time, which is not"
    diagnostics.error(
        location_of(op), "unsupported", f"{message} supported in a region with events or products"
    )
    return []


def new_gate(block: ops.ParallelOp, sizes: Sequence[int]) -> ops.EventOp:
    """An event that serves as a barrier: each party triggers its own slot and then waits for it."""
    gate = Builder.around(block).at_start(block.block).insert(ops.EventOp(len(sizes)))
    gate.arrivals, gate.result.name_hint = Integers(tuple(max(n, 1) for n in sizes)), "barrier"
    return gate
