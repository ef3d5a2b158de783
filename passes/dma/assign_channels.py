from __future__ import annotations

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.ops.engine import TransferOp, WaitChannelOp
from choreo_dialect.traversal import blocks, erase, find, inline_before, move_before, users

from ..analysis.cache import flow_of
from ..analysis.liveness import Lifetime
from ..analysis.structure import Structure
from ..base import FunctionPass
from .transfers import Transfer, chip


class DmaAssignChannels(FunctionPass):
    """Assign different channels to transfers that are in flight together, as far as possible.

    Futures that rotate get consecutive channels. A wait completes every transfer on its channel, so
    sharing a channel loses overlap but is still correct. When channels are shared, a wait is moved
    above the unrelated transfers that start just before it.
    """

    name = "choreo-dma-assign-channels"
    needs = ("dma-describe",)
    reaches = ops.Stage.LOWERED

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        pools = find(function, ops.SlotsOp)
        if not pools:
            return
        flow, builder, channels = flow_of(function), Builder(function), chip().channels
        busy = {pool: span for pool in pools if (span := _in_flight(flow.structure, pool))}
        firsts: dict[ops.SlotsOp, int] = {}
        is_crowded = False
        active: list[tuple[Lifetime, int]] = []
        for pool, span in sorted(busy.items(), key=lambda item: item[1]):
            active = [(other, channel) for other, channel in active if other.overlaps(span)]
            wanted, load = _wanted(pool, channels), [0] * channels
            for _, channel in active:
                load[channel] += 1

            def rivals(first: int, wanted: int = wanted, load: list[int] = load) -> int:
                return sum(load[(first + n) % channels] for n in range(min(wanted, channels)))

            first = firsts[pool] = min(range(channels), key=rivals)
            taken = [(first + n) % channels for n in range(min(wanted, channels))]
            active += ((span, channel) for channel in taken)
            message = f"on channel{'s' * (len(taken) > 1)} {', '.join(map(str, taken))}"
            if rivals(first) or wanted > channels:
                message += "; there are too few, so a wait also finishes other transfers"
                is_crowded = True
            for op in (op for user in users(pool.result) for op in find(user, TransferOp)):
                self.remark(diagnostics, op, message)

        for op in find(function, ops.CompleteOp) if is_crowded else ():
            _wait_before_starting_others(op)
        for pool in pools:
            for op in users(pool.result):
                if pool in firsts:
                    channel = _channel(pool, op.operands[1], firsts[pool], builder.before(op))
                    if isinstance(op, ops.CompleteOp):
                        builder.insert(WaitChannelOp(channel))
                    for transfer in find(op, TransferOp):
                        Transfer.of(flow, transfer).start(builder.before(transfer), channel)
                        erase(transfer)
                if isinstance(op, ops.DeferOp):
                    inline_before(op.block, op)
                erase(op)
            erase(pool)


def _wait_before_starting_others(wait: ops.CompleteOp) -> None:
    """Hoist `wait` above unrelated transfers, which on a shared channel it would wait for too."""
    pool, slot = wait.operands[0], wait.operands[1].owner
    if not isinstance(slot, ops.LoadOp | ops.ConstantOp):
        return
    variable = slot.view if isinstance(slot, ops.LoadOp) else None

    def is_unrelated(op: Operation) -> bool:
        match op:
            case ops.DeferOp() if op.operands[0] is pool:  # Each future has a slot of its own.
                if isinstance(other := op.operands[1].owner, ops.LoadOp):
                    return variable not in (None, other.view)
                numbers = ops.constant_of(op.operands[1]), ops.constant_of(wait.operands[1])
                return None not in numbers and numbers[0] != numbers[1]
            case ops.IfOp():
                return all(is_unrelated(inner) for block in blocks(op) for inner in block.ops)
            case ops.LoadOp():
                return not op.indices
            case ops.StoreOp():
                return not op.indices and op.view is not variable
            case _:
                return isinstance(op, ops.DeferOp | ops.PureOp | ops.PlaceOp)

    passed: list[Operation] = [wait]
    while (previous := passed[-1].prev_op) and is_unrelated(previous):
        passed.append(previous)
    if any(find(op, TransferOp) for op in passed):
        if slot in passed[:-1]:
            move_before(slot, passed[-1])
        if passed[-1] is slot:
            passed.pop()
        move_before(wait, passed[-1])


def _wanted(pool: ops.SlotsOp, channels: int) -> int:
    count = ops.constant_of(pool.count)
    return channels if count is None else max(int(count), 1)


def _in_flight(structure: Structure, pool: ops.SlotsOp) -> Lifetime | None:
    """The range in which the pool has transfers in flight; None if the core does its copies."""
    mentions = users(pool.result)
    if not any(find(op, TransferOp) for op in mentions):
        return None
    first = min(mentions, key=structure.position.__getitem__)
    last = max(mentions, key=structure.position.__getitem__)
    if (
        ops.constant_of(pool.count) != 1
    ):  # Its copies stay in flight from one iteration to the next.
        while (loop := structure.repeated_by.get(last)) and not structure.contains(loop, pool):
            last = loop
    return Lifetime(
        min(structure.position[first], structure.position[last]), structure.after(last) - 1
    )


def _channel(pool: ops.SlotsOp, slot: SSAValue, first: int, builder: Builder) -> SSAValue:
    count, channels = ops.constant_of(pool.count), chip().channels
    if count == 1 or channels == 1:
        return builder.index(first)
    number = builder.binary("add", slot, builder.index(first))
    wraps = count is None or first + count > channels
    return builder.binary("rem", number, builder.index(channels)) if wraps else number
