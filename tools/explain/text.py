"""A report as text."""

from collections.abc import Sequence

from choreo_dialect.provenance import location_of

from .lines import line_of
from .products import Product, flops_text
from .report import Report, Traffic
from .transfers import Side, Transfer

_LONGEST_STATEMENT = 120
OWNERS = {"shared": "per block", "local": "per thread"}


def _columns(rows: Sequence[Sequence[object]], indent: int) -> list[str]:
    cells = [list(map(str, row)) for row in rows]
    widths = [max(map(len, column)) for column in zip(*cells, strict=True)]
    return [" " * indent + "  ".join(map(str.ljust, row, widths)).rstrip() for row in cells]


def statement(transfer: Transfer | Product, source: Sequence[str]) -> str:
    """Its source line, or for saved IR the operation."""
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
        ("bound to", transfer.events),
        ("elided" if transfer.elided else "kept", transfer.remark),
    ]
    heading = (
        f"  {transfer.operation[:3].upper()} at line {transfer.line}: {statement(transfer, source)}"
    )
    return [heading, *_columns([row for row in rows if row[1]], 4)]


def _product(product: Product, source: Sequence[str]) -> list[str]:
    rows = [
        ("shape", product.shape),
        ("operands", product.operands),
        ("count", product.times + (f", for {product.variables}" if product.variables else "")),
        ("work", product.flops.text(flops_text)),
    ]
    return [f"  Product at line {product.line}: {statement(product, source)}", *_columns(rows, 4)]


def _table(title: str, rows: Sequence[Sequence[object]]) -> list[str]:
    return [f"  {title}", *_columns(rows, 4)] if rows else []


def _traffic(title: str, levels: Sequence[Traffic]) -> list[str]:
    rows = [
        (storage, f"read {read.size}", f"written {written.size}")
        for storage, read, written in levels
    ]
    return _table(title, rows)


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
        _table("Names", names),
        *(_transfer(transfer, source) for transfer in report.transfers),
        *(_product(product, source) for product in report.products),
        _traffic("DMA traffic", report.traffic) or ["  No DMA"],
        _traffic("DMA traffic without the elided copies", report.traffic_kept),
        _table("Arithmetic", report.arithmetic),
        _table("Scratchpad peak", peaks),
        _table("Shared memory", report.shared_memory),
        _table("Events", [(f"line {line_of(r.events[0])}", r.summary) for r in report.rings]),
        _checks(report),
    ]
    return "\n\n".join("\n".join(section) for section in sections if section) + "\n"
