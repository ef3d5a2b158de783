"""A transfer as polynomials, which the legalization passes read, change and write back."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Mapping
from typing import NamedTuple

from xdsl.ir import Attribute, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import Formula
from choreo_dialect.algebra.poly import ZERO, Poly, dot
from choreo_dialect.builder import Builder
from choreo_dialect.diagnostics import Diagnostics
from choreo_dialect.materialize import Materializer
from choreo_dialect.ops.engine import TransferOp
from choreo_dialect.traversal import erase, find
from choreo_dialect.types import element_type, size_in_bytes, spanned

from ...targets.chip import Chip
from ...targets.dma import Dma
from ..analysis.cache import flow_of
from ..analysis.flow import Flow
from ..base import FunctionPass
from ..context import current_target


def chip() -> Chip:
    """The target's chip, or the default chip if the target is not a DMA machine."""
    target = current_target()
    return target.chip if isinstance(target, Dma) else Chip()


class Side(NamedTuple):
    base: SSAValue
    offset: Poly
    storage: str


class Dimension(NamedTuple):
    """`source` and `destination` are strides. `before` and `after` are padding."""

    size: Poly
    source: Poly
    destination: Poly
    before: Poly = ZERO
    after: Poly = ZERO

    @property
    def is_padded(self) -> bool:
        return self.before != 0 or self.after != 0

    @property
    def whole(self) -> Poly:
        return self.before + self.size + self.after


class Transfer(NamedTuple):
    """A strided copy. The destination's offset is where its padding starts, not its data."""

    source: Side
    destination: Side
    dimensions: list[Dimension]
    padding: SSAValue | None
    anywhere: bool
    attributes: Mapping[str, Attribute]

    @staticmethod
    def of(flow: Flow, op: TransferOp) -> Transfer:
        read, written = flow.layout(op.source), flow.layout(op.destination)
        befores = flow.polys(op.before) or [ZERO] * len(read.sizes)
        columns = read.sizes, read.strides, written.strides, befores, written.sizes
        dimensions = [
            Dimension(
                size, source, destination, before, whole - before - size if op.padding else ZERO
            )
            for size, source, destination, before, whole in zip(*columns, strict=True)
        ]
        source = Side(read.base, read.start, spanned(op.source).storage)
        destination = Side(written.base, written.start, spanned(op.destination).storage)
        anywhere = op.anywhere is not None
        return Transfer(source, destination, dimensions, op.padding, anywhere, op.attributes)

    @property
    def element_bytes(self) -> int:
        return size_in_bytes(element_type(self.source.base))

    @property
    def is_padded(self) -> bool:
        return any(dimension.is_padded for dimension in self.dimensions)

    @property
    def transposes(self) -> bool:
        """Whether the source is not contiguous in the last dimension. Needs legalized strides."""
        return self.dimensions[-1].source != 1

    @property
    def unsplittable(self) -> set[int]:
        """The dimensions that must stay in the descriptor, and cannot become loops around it."""
        last = len(self.dimensions) - 1
        padded = (axis for axis, dimension in enumerate(self.dimensions) if dimension.is_padded)
        return {last, last - self.transposes, *padded}

    def moved(self, source: Poly, destination: Poly) -> Transfer:
        return self._replace(
            source=self.source._replace(offset=self.source.offset + source),
            destination=self.destination._replace(offset=self.destination.offset + destination),
        )

    def interior(self) -> Transfer:
        """Without the padding."""
        dimensions = self.dimensions
        inside = self.moved(
            ZERO, dot((d.before for d in dimensions), (d.destination for d in dimensions))
        )
        return inside._replace(dimensions=[d._replace(before=ZERO, after=ZERO) for d in dimensions])

    def views(self, builder: Builder) -> tuple[SSAValue, SSAValue]:
        make, dimensions = Materializer(builder), self.dimensions

        def view(side: Side, sizes: list[Poly], strides: list[Poly]) -> SSAValue:
            geometry = make.value(side.offset), make.values(sizes), make.values(strides)
            return builder.strided(side.base, *geometry, storage=side.storage)

        return (
            view(self.source, [d.size for d in dimensions], [d.source for d in dimensions]),
            view(
                self.destination, [d.whole for d in dimensions], [d.destination for d in dimensions]
            ),
        )

    def start(self, builder: Builder, channel: SSAValue | None = None) -> None:
        padding = self.padding if self.is_padded else None
        before = Materializer(builder).values(d.before for d in self.dimensions) if padding else ()
        op = TransferOp(self.views(builder), before, padding, channel, anywhere=self.anywhere)
        builder.insert(op).attributes.update(self.attributes)

    def fill_border_by_core(self, builder: Builder) -> None:
        if self.is_padded and self.padding:
            box = [*(d.size for d in self.dimensions), *(d.before for d in self.dimensions)]
            operands = (self.views(builder)[1], self.padding, *Materializer(builder).values(box))
            builder.add(ops.FillOutsideOp, operands)

    def copy_by_core(self, builder: Builder) -> None:
        self.fill_border_by_core(builder)
        builder.add(ops.CopyOp, self.interior().views(builder)).attributes.update(self.attributes)


class TransferPass(FunctionPass):
    """The base of passes that replace transfers, before channels are assigned, by `rewrite`."""

    needs = ("dma-describe",)
    reaches = ops.Stage.LOWERED

    @abstractmethod
    def rewrite(self, transfer: Transfer, site: Site) -> str | None:
        """Build a replacement and return a remark, or return None to keep the transfer."""

    def run(self, function: ops.FuncOp, diagnostics: Diagnostics) -> None:
        pending = [op for op in find(function, TransferOp) if op.channel is None]
        if not pending:
            return
        flow, builder = flow_of(function), Builder(function)
        for op in pending:
            site = Site(flow, op, builder.before(op))
            if remark := self.rewrite(Transfer.of(flow, op), site):
                self.remark(diagnostics, op, remark)
                erase(op)


class Site(NamedTuple):
    """Where a transfer stands."""

    flow: Flow
    op: TransferOp
    builder: Builder

    def proves(self, goal: Formula) -> bool:
        return self.flow.proves(self.op, goal)
