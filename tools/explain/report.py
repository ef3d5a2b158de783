"""The facts about one function, which the text and the page both show."""

from collections.abc import Mapping
from typing import NamedTuple

from choreo_dialect import ops
from choreo_dialect.algebra.formula import FALSE
from choreo_dialect.algebra.poly import ZERO
from choreo_dialect.diagnostics import Location
from choreo_dialect.provenance import location_of
from choreo_dialect.traversal import find
from choreo_dialect.types import STORAGES, is_integer

from ...passes.analysis.rings import rings_of
from ...passes.analysis.rings.verdict import Ring
from ...passes.analysis.run_time_checks import left_to_run_time
from ...passes.analysis.scratchpad import peak
from .amounts import Amount, added
from .declarations import Declarations
from .lines import line_of
from .names import Name, describe_names
from .products import Product, arithmetic, describe_product
from .shared_memory import shared_memory
from .sizes import SizedFlow
from .transfers import Transfer, describe_transfer


class Traffic(NamedTuple):
    storage: str
    read: Amount
    written: Amount


class Check(NamedTuple):
    line: int
    place: str
    code: str
    message: str
    verdict: str
    """With `--shape`: "passes", "fails" or "warns" if the sizes decide it."""


class Report(NamedTuple):
    flow: SizedFlow
    names: list[Name]
    transfers: list[Transfer]
    traffic: list[Traffic]
    traffic_kept: list[Traffic]
    """Without the elided DMAs. Empty if none is elided."""
    peaks: dict[str, Amount]
    checks: list[Check]
    argument_checks: int
    products: list[Product]
    arithmetic: list[tuple[str, str]]
    shared_memory: list[tuple[str, str]]
    rings: list[Ring]

    @property
    def name(self) -> str:
        return self.flow.function.sym_name.data


def printable(text: str) -> str:
    """Source text must not steer the terminal."""
    return text if text.isprintable() else "".join(c if c.isprintable() else "?" for c in text)


def _traffic(transfers: list[Transfer], storages: list[str]) -> list[Traffic]:
    sides = [t.source for t in transfers], [t.destination for t in transfers]
    return [
        Traffic(
            storage,
            *(added(side.traffic for side in group if side.storage == storage) for group in sides),
        )
        for storage in storages
    ]


def _check(flow: SizedFlow, op: ops.CheckOp, place: str) -> Check:
    values = [str(flow.poly(v)) if is_integer(v.type) else flow.describe(v) for v in op.values]
    pieces = (p if isinstance(p, str) else p.decode(errors="replace") for p in op.pieces(values))
    message = printable("".join(pieces))
    condition, verdict = flow.formula(op.condition), ""
    if flow.fixed and flow.proves(op, condition):
        verdict = "passes"
    elif flow.fixed and condition is FALSE:
        verdict = "warns" if op.is_warning else "fails"
    return Check(line_of(op), place, op.code.data, message, verdict)


def describe_function(
    written: Declarations,
    checked: ops.FuncOp,
    fixed: Mapping[str, int],
    remarks: Mapping[Location, str],
    runtime_check: str,
) -> Report:
    flow = SizedFlow(checked, fixed)
    transfers = [
        describe_transfer(flow, op, remarks.get(location_of(op), ""))
        for op in flow.structure.program
        if isinstance(op, ops.DmaOp)
    ]
    products = [describe_product(flow, op) for op in find(checked, ops.MmaOp)]
    used = {side.storage for t in transfers for side in (t.source, t.destination)}
    storages = [storage for storage in STORAGES if storage in used]
    kept = [transfer for transfer in transfers if not transfer.elided]
    places = {"entry": ("argument", "on entry"), "none": ()}.get(runtime_check)
    left = [c for c in left_to_run_time(checked) if places is None or c.place in places]
    checks = [_check(flow, op, place) for op, place in left if place != "argument"]
    return Report(
        flow,
        describe_names(SizedFlow(written.function, fixed), written.names),
        transfers,
        _traffic(transfers, storages),
        _traffic(kept, storages) if len(kept) < len(transfers) else [],
        {storage: _peak(flow, storage) for storage in ("shared", "local")},
        list(dict.fromkeys(checks)),
        len(left) - len(checks),
        products,
        arithmetic(flow, products, transfers),
        shared_memory(flow),
        rings_of(checked),
    )


def _peak(flow: SizedFlow, storage: str) -> Amount:
    largest = peak(flow, storage)
    return Amount(largest.bytes if largest else ZERO)
