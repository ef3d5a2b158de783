"""Which futures exchange contents, and what they may hold."""

from collections.abc import Iterable, Sequence
from typing import TypeVar

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.traversal import users
from choreo_dialect.types import FUTURE


def declared_futures(future: SSAValue) -> list[SSAValue]:
    """The futures that `future` may name, looking through `select`."""
    if isinstance(op := future.owner, ops.SelectOp):
        return [named for option in op.options for named in declared_futures(option)]
    return [future]


T = TypeVar("T")


def partition(members: Sequence[T], links: Iterable[Sequence[T]]) -> list[list[T]]:
    """The groups that `links` join, each in the order of `members`."""
    group_of = {member: [member] for member in members}
    for link in links:
        for other in link[1:]:
            group, absorbed = group_of[link[0]], group_of[other]
            if group is not absorbed:
                group, absorbed = sorted((group, absorbed), key=len, reverse=True)
                group += absorbed
                group_of.update(dict.fromkeys(absorbed, group))
    groups: dict[int, list[T]] = {}
    for member in members:
        groups.setdefault(id(group_of[member]), []).append(member)
    return list(groups.values())


class Pool:
    """Futures that `swap` and `rotate` connect. The first is in scope wherever the others are."""

    def __init__(self, futures: list[SSAValue]) -> None:
        self.futures = futures
        self.copies: list[ops.DmaOp] = []
        self.reads: list[ops.FutureDataOp] = []

    @property
    def home(self) -> Operation:
        declaration = self.futures[0].owner
        assert isinstance(declaration, Operation)
        return declaration


def find_pools(program: Sequence[Operation]) -> dict[SSAValue, Pool]:
    """The pool of each future, given the ops of a function in order."""
    futures = [op.result for op in program if type(op) is ops.FutureOp]
    if not futures:
        return {}
    rotations = (op.futures for op in program if type(op) is ops.RotateOp)
    pools = {f: pool for pool in map(Pool, partition(futures, rotations)) for f in pool.futures}
    for op in program:
        if type(op) is ops.DmaOp and op.future:
            pools[op.future].copies.append(op)
        elif type(op) is ops.FutureDataOp:
            pools[op.future].reads.append(op)
    return pools


def futures_of(op: Operation) -> list[SSAValue]:
    """Every declared future that `op` may touch."""
    return [
        f for operand in op.operands if operand.type == FUTURE for f in declared_futures(operand)
    ]


def is_owned(buffer: SSAValue) -> bool:
    """Whether `buffer` stands for the storage of a future that is assigned again or swapped."""
    return isinstance(buffer.owner, ops.AllocOp) and buffer.owner.owned is not None


def assigned_futures(op: Operation) -> Sequence[SSAValue]:
    """The futures whose data `op` may change."""
    if type(op) is ops.DmaOp:
        return [op.future] if op.future else []
    return futures_of(op) if type(op) in (ops.RotateOp, ops.InvalidOp) else []


def needed_by(value: SSAValue) -> list[Operation]:
    """The ops that use `value`, directly or through a chain of views and shapes."""
    found = users(value)
    seen = set(found)
    for op in found:
        if isinstance(op, ops.ViewOp | ops.SelectOp | ops.AddressOp | ops.HostCastOp):
            found += [user for user in users(op.results[0]) if user not in seen]
            seen.update(found[len(seen) :])
    return found


def is_used(value: SSAValue) -> bool:
    """Whether anything but an unused chain of views and shapes needs `value`."""
    pending = [value]
    seen = set(pending)
    while pending:
        for op in users(pending.pop()):
            if not (isinstance(op, ops.ChoreoOp) and op.PURE):
                return True
            pending += [result for result in op.results if result not in seen]
            seen.update(op.results)
    return False
