"""A report as text."""

from collections.abc import Sequence

from choreo_dialect.provenance import location_of

from .report import Report, Traffic
from .transfers import Side, Transfer

_LONGEST_STATEMENT = 120
OWNERS = {"shared": "per block", "local": "per thread"}


def _columns(rows: Sequence[Sequence[object]], indent: int) -> list[str]:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [" " * indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def statement(transfer: Transfer, source: Sequence[str]) -> str:
    """The source line of a DMA, or for saved IR the operation."""
    line = source[transfer.line - 1].strip() if 0 < transfer.line <= len(source) else ""
    too_long = len(line) > _LONGEST_STATEMENT
    return line[:_LONGEST_STATEMENT] + "..." if too_long else line or transfer.operation


def _transfer(transfer: Transfer, source: Sequence[str]) -> list[str]:
    def side(side: Side) -> str:
        where = f"{side.storage} {side.buffer} {side.shape}"
        return f"{where}, strides {side.strides}, contiguous {side.run}"

    def traffic(verb: str, side: Side) -> str:
        return f"{verb} {side.traffic.size} of {side.storage}"

    rows = [
        ("tile", transfer.tile),
        ("from", side(transfer.source)),
        ("to", side(transfer.destination)),
        ("count", transfer.times),
        ("runs", transfer.runner + (f", for {transfer.variables}" if transfer.variables else "")),
        (
            "traffic",
            f"{traffic('reads', transfer.source)}, {traffic('writes', transfer.destination)}",
        ),
        ("elided" if transfer.elided else "kept", transfer.remark),
    ]
    heading = f"  DMA at line {transfer.line}: {statement(transfer, source)}"
    return [heading, *_columns([row for row in rows if row[1]], 4)]


def _traffic(title: str, levels: Sequence[Traffic]) -> list[str]:
    rows = [
        (storage, f"read {read.size}", f"written {written.size}")
        for storage, read, written in levels
    ]
    return [f"  {title}", *_columns(rows, 4)] if rows else []


def _checks(report: Report) -> list[str]:
    lines = ["  Checks left for run time"]
    if report.argument_checks:
        lines.append(f"    on entry: {report.argument_checks} on the shapes of the arguments")
    for line, place, code, message, verdict in report.checks:
        outcome = f", {verdict} with these sizes" if verdict else ""
        lines.append(f"    line {line}, {place} [{code}]{outcome}")
        if verdict != "passes":
            lines.append(f"      {'' if verdict else 'on failure: '}{message}")
    return lines if len(lines) > 1 else [*lines, "    none"]


def render_text(report: Report, source: Sequence[str]) -> str:
    fixed = ", ".join(f"{name} = {value}" for name, value in report.flow.fixed.items())
    heading = f"{location_of(report.flow.function)}: {report.name}"
    names = [(f"line {line}", *rest) for line, *rest in report.names]
    peaks = [(storage, f"{peak.size} {OWNERS[storage]}") for storage, peak in report.peaks.items()]
    sections = [
        [heading + (f" with {fixed}" if fixed else "")],
        ["  Names", *_columns(names, 4)] if names else [],
        *(_transfer(transfer, source) for transfer in report.transfers),
        _traffic("DMA traffic", report.traffic) or ["  No DMA"],
        _traffic("DMA traffic without the elided copies", report.traffic_kept),
        ["  Scratchpad peak", *_columns(peaks, 4)],
        _checks(report),
    ]
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"
