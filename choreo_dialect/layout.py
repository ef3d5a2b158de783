"""The geometry of views, as polynomials. Nothing here knows about ops."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from .algebra.atoms import choice, minimum
from .algebra.formula import TRUE, Formula, all_of, any_of, eq, le, ne
from .algebra.poly import ONE, ZERO, Atom, Poly, Symbol, dot, product, symbols_of

Polys = tuple[Poly, ...]


def shape_text(sizes: Sequence[object]) -> str:
    return f"[{', '.join(map(str, sizes))}]"


def dense_strides(sizes: Sequence[Poly], unit: Poly = ONE) -> Polys:
    return tuple(product(sizes[axis + 1 :]) * unit for axis in range(len(sizes)))


def contiguous(sizes: Sequence[Poly], strides: Sequence[Poly], unit: Poly = ONE) -> Formula:
    """The condition that the elements lie `unit` apart in row-major order."""
    wanted = dense_strides(sizes, unit)
    return all_of(eq(n, 1) | eq(a, b) for n, a, b in zip(sizes, strides, wanted, strict=True))


class Grid(NamedTuple):
    """Coordinates for a frame's elements, which are far easier to reason about than offsets.

    Frames with the same `space` can be compared by their coordinates. The frame's first element
    is at `corner`, and its dimension `d` runs along coordinate `axes[d]`.
    """

    space: Polys
    corner: Polys
    axes: tuple[int | None, ...]

    def at(self, position: Sequence[Poly]) -> Polys:
        coordinates = list(self.corner)
        for axis, index in zip(self.axes, position, strict=True):
            if axis is not None:
                coordinates[axis] += index
        return tuple(coordinates)


class Layout(NamedTuple):
    """A view: `sizes` elements from `origin` on, in a frame that begins `offset` into `base`."""

    base: SSAValue
    offset: Poly
    frame: Polys
    strides: Polys
    origin: Polys
    sizes: Polys
    grid: Grid | None

    @staticmethod
    def dense(base: SSAValue, sizes: Sequence[Poly]) -> Layout:
        sizes, zeros = tuple(sizes), (ZERO,) * len(sizes)
        grid = Grid((), zeros, tuple(range(len(sizes))))
        return Layout(base, ZERO, sizes, dense_strides(sizes), zeros, sizes, grid)

    @property
    def geometry(self) -> tuple[Polys, Polys, Polys, Polys]:
        return self.frame, self.strides, self.origin, self.sizes

    @property
    def start(self) -> Poly:
        """The offset of the view's first element."""
        return self.offset + dot(self.origin, self.strides)

    @property
    def count(self) -> Poly:  # pyright: ignore[reportIncompatibleMethodOverride]
        return product(self.sizes)

    @property
    def before(self) -> Poly:
        """How many elements lie before the first one in memory, because of negative strides."""
        axes = zip(self.sizes, self.strides, strict=True)
        return sum(((1 - n) * stride for n, stride in axes if stride.interval[1] < 0), ZERO)

    @property
    def reach(self) -> Poly:
        """How many elements of memory the buffer spans from its first one on; `count` if dense."""
        return dot([size - 1 for size in self.sizes], self.strides) + self.before + 1

    @property
    def run(self) -> Poly:
        """The length of the innermost run of elements that is known to be contiguous."""
        run = ONE
        for size, stride in zip(reversed(self.sizes), reversed(self.strides), strict=True):
            if size != 1 and stride != run:
                break
            run *= size
        return run

    @property
    def room(self) -> Polys:
        """For each dimension, the distance from the view's origin to the end of the frame."""
        return tuple(end - start for end, start in zip(self.frame, self.origin, strict=True))

    @property
    def valid(self) -> Polys:
        """The sizes, clipped to the frame."""
        return tuple(map(minimum, self.sizes, self.room))

    @property
    def fits(self) -> Formula:
        """The condition that the view does not overhang its frame, that is, is not ragged."""
        return all_of(map(le, self.sizes, self.room))

    @property
    def is_contiguous(self) -> Formula:
        return contiguous(self.sizes, self.strides)

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of((self.offset, *(poly for polys in self.geometry for poly in polys)))

    def substitute(self, values: Mapping[Atom, Poly]) -> Layout:
        def each(polys: Polys) -> Polys:
            return tuple(poly.substitute(values) for poly in polys)

        grid = self.grid and Grid(each(self.grid.space), each(self.grid.corner), self.grid.axes)
        frame, strides, origin, sizes = map(each, self.geometry)
        return Layout(
            self.base, self.offset.substitute(values), frame, strides, origin, sizes, grid
        )

    def position(self, indices: Sequence[Poly]) -> Polys:
        """Where an element of the view is in the frame."""
        return tuple(start + index for start, index in zip(self.origin, indices, strict=True))

    def address(self, indices: Sequence[Poly]) -> Poly:
        return self.offset + dot(self.position(indices), self.strides)

    def window(self, sizes: Sequence[Poly], origin: Sequence[Poly]) -> Layout:
        return self._replace(sizes=tuple(sizes), origin=self.position(origin))

    def keep(self, axes: Sequence[int]) -> Layout:
        """Keep only `axes`. Each dropped dimension is fixed at the view's origin."""

        def kept(values: Polys) -> Polys:
            return tuple(values[axis] for axis in axes)

        fixed = [ZERO if axis in axes else start for axis, start in enumerate(self.origin)]
        grid = self.grid and self.grid._replace(
            corner=self.grid.at(fixed), axes=tuple(self.grid.axes[axis] for axis in axes)
        )
        frame, strides, origin, sizes = map(kept, self.geometry)
        offset = self.offset + dot(fixed, self.strides)
        return Layout(self.base, offset, frame, strides, origin, sizes, grid)

    def reframe(
        self, offset: Poly, sizes: Sequence[Poly], strides: Sequence[Poly], grid: Grid | None = None
    ) -> Layout:
        """A view of a whole new frame, which starts `offset` elements after this view's start."""
        sizes, zeros = tuple(sizes), (ZERO,) * len(sizes)
        return Layout(self.base, self.start + offset, sizes, tuple(strides), zeros, sizes, grid)

    def reshape(self, sizes: Sequence[Poly]) -> tuple[Layout, Formula]:
        """The layout after `span_as`, and the condition under which its strides are valid. The
        element counts must be equal.
        """
        old = [axis for axis, size in enumerate(self.sizes) if size != 1]
        new = [axis for axis, size in enumerate(sizes) if size != 1]
        old_sizes, new_sizes = [self.sizes[a] for a in old], [sizes[a] for a in new]
        strides = list(dense_strides(sizes))
        expressible: Formula = TRUE
        if self.is_contiguous is not TRUE:
            for old_part, new_part in _matching_parts(old_sizes, new_sizes):
                old_strides = [self.strides[axis] for axis in old[old_part]]
                found, holds = _restride(old_sizes[old_part], old_strides, new_sizes[new_part])
                expressible &= holds
                for axis, stride in zip(new[new_part], found, strict=True):
                    strides[axis] = stride
        grid = None
        if self.grid and old_sizes == new_sizes:
            axes = dict(zip(new, (self.grid.axes[axis] for axis in old), strict=True))
            corner = self.grid.at(self.origin)
            grid = Grid(self.grid.space, corner, tuple(map(axes.get, range(len(sizes)))))
        elif self.grid:
            space = (self.start, *sizes, *strides)
            grid = Grid(space, (ZERO,) * len(sizes), tuple(range(len(sizes))))
        return self.reframe(ZERO, sizes, strides, grid), expressible


def _restride(
    sizes: Sequence[Poly], strides: Sequence[Poly], new: Sequence[Poly]
) -> tuple[Polys, Formula]:
    """Strides for the sizes `new` in one of `_matching_parts`, and the condition they need."""
    unit = _unit_stride(sizes, strides)
    whole = contiguous(sizes, strides, unit)
    if whole is TRUE or len(new) < 2:
        return dense_strides(new, unit), whole
    # At run time an old and a new dimension boundary may coincide, which splits the run there.
    old, starts = list(zip(sizes, strides, dense_strides(sizes), strict=True)), dense_strides(new)
    found, reach = list[Poly](), unit
    for size, start in zip(reversed(new), reversed(starts), strict=True):
        for old_size, old_stride, old_start in old[:-1] if found else ():
            reach = choice(eq(old_start, start) & ne(old_size, 1), old_stride, reach)
        found.insert(0, reach)
        reach *= size
    holds, reach = list[Formula](), unit
    for size, stride, start in reversed(old):
        is_cut = any_of(eq(start, other) for other in starts[:-1])
        holds.append(eq(size, 1) | eq(stride, reach) | is_cut)
        reach = choice(eq(size, 1), reach, size * stride)
    return tuple(found), all_of(holds)


def _unit_stride(sizes: Sequence[Poly], strides: Sequence[Poly]) -> Poly:
    """The stride of the innermost dimension that is not 1 at run time."""
    if not sizes:
        return ONE
    if contiguous(sizes, strides, strides[-1]) is TRUE:
        return strides[-1]
    return choice(eq(sizes[-1], 1), _unit_stride(sizes[:-1], strides[:-1]), strides[-1])


def _matching_parts(old: Sequence[Poly], new: Sequence[Poly]) -> list[tuple[slice, slice]]:
    """Split two shapes of equal element count into as many equal-count parts as possible."""
    cuts = [(0, 0)]
    for i in range(1, len(old)):
        for j in range(cuts[-1][1] + 1, len(new)):
            if product(old[:i]) == product(new[:j]) or product(old[i:]) == product(new[j:]):
                cuts.append((i, j))
                break
    ends = [*cuts[1:], (len(old), len(new))]
    return [(slice(i, k), slice(j, m)) for (i, j), (k, m) in zip(cuts, ends, strict=True)]
