"""Copies with `.fill<v>`, `.clamp` or `.mirror`, whose source may reach outside its frame.

Each becomes a `dma.pad` of the part that is inside. For `.clamp` and `.mirror`, further copies
then patch the padding, so that the checks and the targets see only ordinary DMAs.
"""

from __future__ import annotations

from collections.abc import Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import choice, maximum, minimum, remainder
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, all_of, eq, gt, le, lt
from choreo_dialect.algebra.poly import ONE, ZERO, Poly
from choreo_dialect.attributes import Integers
from choreo_dialect.materialize import Materializer, insert_check
from choreo_dialect.obligations import Obligation, fit_an_int, listed
from choreo_dialect.ops.base import UNIT, flag
from choreo_dialect.types import element_type

from .. import syntax
from .context import Part
from .scalars import Scalars
from .spelling import unparenthesized
from .views import Views, is_member


class Axis(NamedTuple):
    """A source's `size` elements from `start` on, where its frame has `extent`."""

    start: Poly
    size: Poly
    extent: Poly

    @property
    def before(self) -> Poly:
        """How many of the elements are before the frame."""
        return minimum(maximum(-self.start, ZERO), self.size)

    @property
    def inside(self) -> Poly:
        """How many are in the frame. It is below 1 if none is."""
        return minimum(self.start + self.size, self.extent) - maximum(self.start, ZERO)

    def folded(self, position: Poly, mode: str) -> Poly:
        """The element of the frame that stands for `position`."""
        last = self.extent - 1
        if mode != "mirror":
            return minimum(maximum(position, ZERO), last)
        period = maximum(2 * last, ONE)
        phase = remainder(maximum(position, -position), period)
        return minimum(phase, period - phase)


class Overhang(NamedTuple):
    """A source as a box in the frame of `parent`, of which `.sqz()` keeps the axes `kept`."""

    parent: SSAValue
    axes: list[Axis]
    kept: Sequence[int]
    is_halo: bool
    """Whether it may start outside, and so may miss the frame altogether."""
    mode: str
    value: SSAValue


@dataclass(eq=False, repr=False)
class Edges(Part):
    scalars: Scalars
    views: Views

    def overhang(self, node: syntax.Dma, source: SSAValue) -> Overhang | None:
        """None if a plain copy will do. Afterwards `source` is only good for its shape."""
        if (edge := node.edge) is None:
            return None
        value = self.scalars.scalar(edge.arguments[0]) if edge.arguments else self.ir.index(0)
        value = self.ir.cast(value, element_type(source))
        window = _halo(node.source, source)
        layout = self.meaning.layout(window.result if window else source)
        axes = list(map(Axis, layout.origin, layout.sizes, layout.frame))
        kept = range(len(axes))
        if window is None:
            is_whole = layout.fits is TRUE
            return None if is_whole else Overhang(source, axes, kept, False, edge.name, value)
        self.context.locate(node.source)
        self._require(*fit_an_int(self.meaning, window.origin, "out-of-bounds"))
        # Moved to its parent's start, the view is in bounds, and its extents are still checked.
        window.operands = [window.source, *window.sizes, *[self.ir.index(0)] * len(axes)]
        if isinstance(source.owner, ops.SqueezeOp):
            kept = source.owner.kept.data
        return Overhang(window.source, axes, kept, True, edge.name, value)

    def copy(
        self,
        node: syntax.Dma,
        source: Overhang,
        destination: SSAValue,
        future: SSAValue | None,
        after: Sequence[SSAValue],
    ) -> None:
        if source.mode != "fill":  # One element is read where it stands, and needs no patch.
            axes = [
                axis._replace(start=axis.folded(axis.start, source.mode))
                if axis.size == 1
                else axis
                for axis in source.axes
            ]
            source = source._replace(axes=axes)
        if source.is_halo:
            self._require_same_shape(source, destination)
        make, (inside, low, high) = Materializer(self.ir), _padded(source)
        origin = [a.folded(a.start, "clamp") if source.is_halo else a.start for a in source.axes]
        self.ir.dma(
            self._part(make, source, inside, origin),
            destination,
            padding=[*make.values([*low, *high, *[ZERO] * len(low)]), source.value],
            future=future,
            after=after,
            asynchronous=flag(node.asynchronous),
            zfill=flag(source.is_halo),
        )
        if source.mode != "fill":
            self._patch(source, destination)

    def _require(self, *obligations: Obligation) -> None:
        for obligation in obligations:
            if obligation.condition is not TRUE:
                insert_check(obligation, self.ir)

    def _require_same_shape(self, source: Overhang, destination: SSAValue) -> None:
        """A DMA with `zfill` does not."""
        sizes = [source.axes[axis].size for axis in source.kept]
        room = self.meaning.layout(destination).sizes
        message = ["the source has the shape ", *listed(sizes), ", but the destination has "]
        self._require(
            Obligation(all_of(map(eq, sizes, room)), "shape-mismatch", [*message, *listed(room)])
        )

    def _part(
        self, make: Materializer, source: Overhang, sizes: Sequence[Poly], origin: Sequence[Poly]
    ) -> SSAValue:
        """The view of `sizes` elements from `origin` in the frame."""
        starts = zip(origin, self.meaning.layout(source.parent).origin, strict=True)
        offsets = [start - parent_start for start, parent_start in starts]
        part = self.views.view(ops.WindowOp, source.parent, *make.values([*sizes, *offsets]))
        if len(source.kept) == len(source.axes):
            return part
        return self.views.view(ops.SqueezeOp, part, kept=Integers(tuple(source.kept)))

    def _patch(self, source: Overhang, destination: SSAValue) -> None:
        """Copies each run of the border.

        Along an axis, the elements inside the frame are one run, and each of the others is its own.
        """
        ir, room = self.ir, self.meaning.layout(destination).valid
        sizes, origin = [ONE] * len(source.axes), [axis.start for axis in source.axes]
        places: list[Poly] = []
        is_interior: Formula = TRUE
        with ExitStack() as loops:
            for number, size in zip(source.kept, room, strict=True):
                axis = source.axes[number]._replace(size=size)
                if source.axes[number].size == 1 or _is_inside(source.axes[number]):
                    sizes[number] = size
                    places.append(ZERO)
                    continue
                merged = maximum(axis.inside - 1, ZERO)
                loop = ir.loop(ir.index(0), Materializer(ir).value(size - merged))
                loops.enter_context(ir.inside(loop.block))
                run = self.meaning.poly(loop.variable)
                is_inside = eq(run, axis.before) & gt(axis.inside, 0)
                places.append(run + choice(gt(run, axis.before), merged, ZERO))
                sizes[number] = choice(is_inside, axis.inside, ONE)
                origin[number] = axis.folded(axis.start + places[-1], source.mode)
                is_interior &= is_inside
            if is_interior is TRUE:
                return
            make = Materializer(ir)
            with ir.inside(ir.branch(ir.negate(make.condition(is_interior))).then.block):
                extents = make.values(sizes[number] for number in source.kept)
                target = self.views.view(ops.WindowOp, destination, *extents, *make.values(places))
                ir.dma(self._part(make, source, sizes, origin), target, patch=UNIT)


def _halo(node: syntax.Expr, source: SSAValue) -> ops.WindowOp | None:
    """The `.view(..).from(..)` with which a DMA's source ends, but for a `.sqz()`."""
    node, view = unparenthesized(node), source.owner
    if isinstance(node, syntax.Member) and node.name == "sqz" and isinstance(view, ops.SqueezeOp):
        node, view = unparenthesized(node.base), view.source.owner
    return view if is_member(node, "from") and isinstance(view, ops.WindowOp) else None


def _is_inside(axis: Axis) -> bool:
    return (le(ZERO, axis.start) & le(axis.start + axis.size, axis.extent)) is TRUE


def _padded(source: Overhang) -> tuple[list[Poly], list[Poly], list[Poly]]:
    """The extents of the part in the frame, and the low and high padding of its kept axes.

    A view cannot be empty. If a halo misses the frame, one element is therefore copied, behind so
    much padding that `zfill` cuts it off.
    """
    if not source.is_halo:
        inside = [minimum(axis.size, axis.extent - axis.start) for axis in source.axes]
        high = [axis.size - count for axis, count in zip(source.axes, inside, strict=True)]
        return inside, [ZERO] * len(inside), high
    inside = [ONE if axis.size == 1 else maximum(axis.inside, ONE) for axis in source.axes]
    dropped = (axis for number, axis in enumerate(source.axes) if number not in source.kept)
    misses: Formula = FALSE
    for axis in dropped:
        misses |= lt(axis.inside, 1)
    low, high = list[Poly](), list[Poly]()
    for number in source.kept:
        axis = source.axes[number]
        low.append(choice(misses | le(axis.extent, axis.start), axis.size, axis.before))
        high.append(maximum(axis.size - low[-1] - inside[number], ZERO))
    return inside, low, high
