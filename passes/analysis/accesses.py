"""The memory accesses of a sequence of ops, and the buffers that they touch."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING

from xdsl.ir import BlockArgument, Operation, SSAValue

from choreo_dialect.effects import Access, accesses
from choreo_dialect.provenance import name_of

if TYPE_CHECKING:
    from .alias import Aliases


def accesses_by_root(
    program: Sequence[Operation], aliases: Aliases
) -> dict[SSAValue, list[Access]]:
    """For each buffer, the accesses that may touch it, in program order."""
    found: dict[SSAValue, list[Access]] = {}
    for op in program:
        for access in accesses(op):
            for root in aliases.roots(access.view):
                found.setdefault(root, []).append(access)
    return found


def is_parameter(root: SSAValue) -> bool:
    return isinstance(root, BlockArgument)


def buffer_name(root: SSAValue) -> str:
    return name_of(root) or "the buffer"


def accesses_of(program: Iterable[Operation]) -> list[Access]:
    return [access for op in program for access in accesses(op)]
