"""Giving a checked function arguments that are not dense, and finding what that would break."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from xdsl.ir import BlockArgument, Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.attributes import Texts
from choreo_dialect.effects import Access, accesses, passed_memory
from choreo_dialect.obligations import obligations
from choreo_dialect.ops.base import strides_of
from choreo_dialect.strides import Strides, spell_strides
from choreo_dialect.types import is_spanned

from .accesses import accesses_of
from .flow import Flow


class Obstacle(NamedTuple):
    op: Operation
    parameter: BlockArgument
    reason: str


def give_strides(function: ops.FuncOp, strides: Sequence[Strides]) -> Obstacle | None:
    """Makes `function` the variant for these strides, which is only usable without an obstacle.

    The checks have run on the dense function. What they found of bounds, futures and races is about
    indices, so it holds for any strides that keep the elements of a written argument apart.
    """
    dense = Flow(function)
    passed = (access for access in accesses_of(dense.structure.program) if not access.is_certain)
    with_gaps = {(access.op, access.view) for access in passed if not _is_one_run(dense, access)}
    function.strides = Texts(tuple(spell_strides(each).encode() for each in strides))
    return next(_obstacles(Flow(function, dense.structure), with_gaps), None)


def _obstacles(flow: Flow, with_gaps: set[tuple[Operation, SSAValue]]) -> Iterator[Obstacle]:
    for op in flow.structure.program:
        for access in (access for access in accesses(op) if not access.is_certain):
            for parameter in _strided_roots(flow, access.view):
                # A callee steps over the gaps of a view by the strides of the dense function.
                if (op, access.view) in with_gaps or not _is_one_run(flow, access):
                    yield Obstacle(op, parameter, "C++ gets a pointer, and expects dense data")
        views = (operand for operand in op.operands if is_spanned(operand.type))
        for parameter in (root for view in views for root in _strided_roots(flow, view)):
            for each in obligations(flow, op):
                if each.needs_of_strides and not flow.proves(op, each.condition):
                    yield Obstacle(op, parameter, each.needs_of_strides)


def _strided_roots(flow: Flow, view: SSAValue) -> list[BlockArgument]:
    roots = flow.aliases.roots(view)
    return [root for root in roots if isinstance(root, BlockArgument) and strides_of(root)]


def _is_one_run(flow: Flow, access: Access) -> bool:
    """Whether all that a callee may touch is contiguous. An address says nothing of its end."""
    op, view = access.op, access.view
    if is_spanned(view.type):
        return flow.proves(op, flow.layout(view).is_contiguous)
    passed = (n for n, operand in enumerate(op.operands) if passed_memory(operand) is view)
    return isinstance(op, ops.CallOp) and set(passed) <= set(op.references)
