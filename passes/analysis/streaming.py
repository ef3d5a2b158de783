"""Which writes are better made past the cache, which spares memory the read before each write."""

from collections.abc import Mapping, Sequence

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.effects import Access
from choreo_dialect.types import element_type, is_spanned, size_in_bytes, spanned

from ..context import tuning
from .accesses import is_parameter
from .flow import Flow


def is_large_output(
    flow: Flow, accesses: Mapping[SSAValue, Sequence[Access]], view: SSAValue
) -> bool:
    """Whether `view` is in an argument or result that may be large, and that is only written.

    A size that is only known at run time is tested there.
    """
    root = flow.layout(view).base
    if root not in accesses or not is_spanned(root.type) or spanned(root).storage != "global":
        return False
    if not is_parameter(root) and not any(isinstance(a.op, ops.ReturnOp) for a in accesses[root]):
        return False
    size = flow.layout(root).count.interval[1] * size_in_bytes(element_type(root))
    return size >= tuning().least_streamed_buffer and all(
        isinstance(a.op, ops.ReturnOp) or (a.writes and a.is_certain) for a in accesses[root]
    )


def streams(flow: Flow, accesses: Mapping[SSAValue, Sequence[Access]], op: ops.DmaOp) -> bool:
    """Whether the copy writes long rows of a large output, tile by tile."""
    row = flow.layout(op.destination).run.interval[1]
    return (
        not (op.amounts or op.zfill)
        and row * size_in_bytes(element_type(op.destination)) >= tuning().least_streamed_row
        and bool(flow.points[op].loops)
        and is_large_output(flow, accesses, op.destination)
    )
