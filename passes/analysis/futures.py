"""Which futures exchange contents, and what they may hold."""

from collections.abc import Iterable, Sequence

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.traversal import users, walk
from choreo_dialect.types import FUTURE


def declared_futures(future: SSAValue) -> list[SSAValue]:
    """The futures that `future` may name, looking through `select`."""
    if isinstance(op := future.owner, ops.SelectOp):
        return [named for option in op.options for named in declared_futures(option)]
    return [future]


def partition(
    futures: Sequence[SSAValue], links: Iterable[Sequence[SSAValue]]
) -> list[list[SSAValue]]:
    """The groups that `links` join, each in the order of `futures`."""
    group_of = {future: [future] for future in futures}
    for link in links:
        for other in link[1:]:
            group, absorbed = group_of[link[0]], group_of[other]
            if group is not absorbed:
                group += absorbed
                group_of.update(dict.fromkeys(absorbed, group))
    groups: dict[int, list[SSAValue]] = {}
    for future in futures:
        groups.setdefault(id(group_of[future]), []).append(future)
    return list(groups.values())


class Pool:
    """Futures that `swap` and `rotate` connect. The first is in scope wherever the others are."""

    def __init__(self, futures: list[SSAValue]) -> None:
        self.futures = futures
        self.copies: list[ops.DmaOp] = []
        self.reads: list[ops.FutureDataOp] = []

    @property
    def home(self) -> Operation:
        assert isinstance(declaration := self.futures[0].owner, Operation)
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


def is_used(value: SSAValue) -> bool:
    """Whether anything but an unused chain of views and shapes needs `value`."""
    pending = users(value)
    for op in pending:
        if not (isinstance(op, ops.ChoreoOp) and op.PURE):
            return True
        pending += users(op.results[0])
    return False


class Aliases:
    """The buffers behind views, through `select` and the data of futures."""

    def __init__(self, function: ops.FuncOp, program: Sequence[Operation] | None = None) -> None:
        self.pools = find_pools(program or walk(function))
        self._roots: dict[SSAValue, list[SSAValue]] = {}

    def roots(self, view: SSAValue) -> list[SSAValue]:
        """The allocations and parameters that `view` may lie in."""
        if view not in self._roots:
            seen, roots = {view: None}, list[SSAValue]()
            pending = [view]
            for value in pending:
                match op := value.owner:
                    case ops.ViewOp() | ops.AddressOp() | ops.HostCastOp():
                        sources = op.operands[:1]
                    case ops.SelectOp():
                        sources = op.options
                    case ops.FutureDataOp():
                        sources = [copy.destination for copy in self.pools[op.future].copies]
                    case _:
                        sources = ()
                        roots.append(value)
                pending += [source for source in dict.fromkeys(sources) if source not in seen]
                seen.update(dict.fromkeys(sources))
            self._roots[view] = roots
        return self._roots[view]
