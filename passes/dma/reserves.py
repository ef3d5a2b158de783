"""Storage in a scratchpad for futures whose buffers change their size from one copy to the next."""

from choreo_dialect import ops
from choreo_dialect.attributes import word
from choreo_dialect.builder import Builder
from choreo_dialect.symbolic import Symbolic
from choreo_dialect.traversal import erase, find, replace, users
from choreo_dialect.types import element_type, size_in_bytes, spanned

from .transfers import chip


def allocate_reserves(function: ops.FuncOp) -> list[ops.ReserveOp]:
    """Give each slot room for its largest buffer. Return the reserves that may not fit.

    Where no small bound is known, the slots of all such futures share half the scratchpad.
    """
    builder, meaning, unbounded = Builder(function), Symbolic(), list[ops.ReserveOp]()
    pools = dict.fromkeys(op.slots.owner for op in find(function, ops.ReserveOp))
    for slots in (op for op in pools if isinstance(op, ops.SlotsOp)):
        reserves = [op for op in users(slots.result) if isinstance(op, ops.ReserveOp)]
        views = [user.results[0] for op in reserves for user in users(op.result)]
        storage, element = (
            spanned(views[0]).storage if views else "global",
            element_type(reserves[0].result),
        )
        if storage == "global":
            continue
        capacity = chip().local_bytes if storage == "local" else chip().shared_bytes
        share = builder.index(capacity // (2 * len(pools) * size_in_bytes(element)))
        count = builder.before(slots).binary("max", slots.count, builder.index(1))
        most = max(meaning.poly(op.count).interval[1] for op in reserves)
        each = builder.binary(
            "min", builder.binary("div", share, count), builder.index(int(min(most, capacity)))
        )
        unit = builder.index(max(chip().alignment // size_in_bytes(element), 1))
        memory = builder.alloc(element, [count, builder.binary("alignup", each, unit)], storage)
        assert isinstance(memory.owner, ops.AllocOp)
        memory.owner.place, memory.name_hint = word(storage), views[0].name_hint
        for op in reserves:
            fits = builder.before(op).compare("le", op.count, each)
            if (ops.constant_of(each) or 0) < most:
                unbounded.append(op)
                message = [
                    "this buffer has ",
                    op.count,
                    " elements, and its future has room for ",
                    each,
                ]
                builder.check(fits, "scratchpad-overflow", message)
            replace(op, builder.address(memory, [op.slot, builder.index(0)]))
        erase(slots)
    return unbounded
