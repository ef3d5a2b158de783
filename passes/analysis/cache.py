"""Analyses that one compilation keeps for as long as their function is unchanged."""

from collections.abc import Callable
from typing import TypeVar, cast

from choreo_dialect import ops
from choreo_dialect.traversal import walk

from ..context import current_context
from .flow import Flow

T = TypeVar("T")


def _fingerprint(function: ops.FuncOp) -> list[object]:
    """A summary of the IR. It is rebuilt for each query, so an edit in mid-pass is noticed."""
    return [
        (op, op.parent, op._operands, op.results, *op.properties.values())  # pyright: ignore[reportPrivateUsage]
        for op in walk(function)[1:]
    ]


def cached(analysis: Callable[[ops.FuncOp], T], function: ops.FuncOp) -> T:
    if (context := current_context()) is None:
        return analysis(function)
    fingerprint = [function, *_fingerprint(function)]
    known, result = context.analyses.get(analysis, (None, None))
    if known != fingerprint:
        result = analysis(function)
        context.analyses[analysis] = fingerprint, result
    return cast(T, result)


def flow_of(function: ops.FuncOp) -> Flow:
    return cached(Flow, function)
