"""A report shows its function's own text, so what a helper does stands at the line of its use."""

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.diagnostics import Location, seen_from
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import enclosing


def line_in(function: ops.FuncOp, place: Location) -> int:
    return (seen_from(location_of(function), place) or place).line


def line_of(op: Operation) -> int:
    function = enclosing(op, ops.FuncOp)
    return line_in(function, location_of(op)) if function else location_of(op).line
