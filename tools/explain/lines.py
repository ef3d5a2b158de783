"""A report shows one file, so the work of a helper from another stands at the line of its use."""

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.diagnostics import Location, uses_of
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import enclosing


def line_in(function: ops.FuncOp, place: Location) -> int:
    places = (place, *(use.location for use in uses_of(place)))
    return next((each for each in places if each.file == location_of(function).file), place).line


def line_of(op: Operation) -> int:
    function = enclosing(op, ops.FuncOp)
    return line_in(function, location_of(op)) if function else location_of(op).line
