"""Most passes leave most functions as they are, so the next can use the same `Flow`."""

from choreo_dialect import ops
from choreo_dialect.traversal import walk

from .flow import Flow

_latest: list[tuple[object, Flow]] = []


def flow_of(function: ops.FuncOp) -> Flow:
    shape = [(op, op.parent, op._operands) for op in walk(function)]  # pyright: ignore[reportPrivateUsage]
    for known, flow in _latest:
        if known == shape:
            return flow
    flow = Flow(function)
    _latest[:] = [(shape, flow)]
    return flow
