"""Reports as one HTML page that needs nothing else."""

import html
import json
import re
from collections.abc import Sequence
from pathlib import Path

from .amounts import Amount
from .lines import line_of
from .pictures import Json, of_sizes, pictures, sample_sizes
from .products import flops_text
from .report import Report
from .rings import ring_timelines
from .text import OWNERS, statement
from .timeline import lanes
from .transfers import Side

_SCRIPTS = (
    "intervals.js",
    "tiles.js",
    "elements.js",
    "plot.js",
    "picture.js",
    "timeline.js",
    "ring.js",
    "page.js",
)


def _side(side: Side) -> Json:
    return side._asdict() | {"traffic": side.traffic.size}


def _function(report: Report, source: Sequence[str]) -> Json:
    flow = report.flow
    first = min(map(line_of, (flow.function, *flow.structure.program)))
    last = max(line_of(op) for op in flow.structure.program)
    while last < len(source) and source[last].strip() == "}":
        last += 1

    def figure(amount: Amount) -> Json:
        value = amount.value and of_sizes(flow, amount.value)
        return {"text": amount.size, "value": value, "exact": amount.exact}

    return {
        "name": report.name,
        "fixed": flow.fixed,
        "sizes": sample_sizes(flow),
        "firstLine": first,
        "source": [source[i] if i < len(source) else "" for i in range(first - 1, last)],
        "names": report.names,
        "transfers": [
            transfer._asdict()
            | {"source": _side(transfer.source), "destination": _side(transfer.destination)}
            | {"statement": statement(transfer, source)}
            for transfer in report.transfers
        ],
        "traffic": [(t.storage, figure(t.read), figure(t.written)) for t in report.traffic],
        "trafficKept": [(t.storage, t.read.size, t.written.size) for t in report.traffic_kept],
        "peaks": [(s, figure(peak), OWNERS[s]) for s, peak in report.peaks.items()],
        "checks": report.checks,
        "argumentChecks": report.argument_checks,
        "pictures": pictures(flow),
        "products": [
            (p.line, p.shape, p.operands, p.times, p.flops.text(flops_text))
            for p in report.products
        ],
        "arithmetic": report.arithmetic,
        "sharedMemory": report.shared_memory,
        "rings": list(ring_timelines(report.rings, flow.fixed)),
        "lanes": [lane._asdict() for lane in lanes(flow)],
    }


def render_page(reports: Sequence[Report], name: str, sources: Sequence[Sequence[str]]) -> str:
    def asset(file: str) -> str:
        return Path(__file__).with_name(file).read_text("utf-8")

    data = json.dumps(list(map(_function, reports, sources)), separators=(",", ":"))
    parts = {
        "title": html.escape(name),
        "style": asset("page.css"),
        "data": data.replace("<", "\\u003c"),  # so that no source text can end the element
        "script": "\n".join(map(asset, _SCRIPTS)),
    }
    return re.sub(r"\{\{(\w+)\}\}", lambda match: parts[match[1]], asset("page.html"))
