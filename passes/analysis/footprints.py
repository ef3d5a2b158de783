"""The elements that an access touches, as formulas that the prover can intersect."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE, Formula, all_of, eq, lt, within
from choreo_dialect.algebra.poly import Atom, Poly, Symbol, symbols_of
from choreo_dialect.effects import Access
from choreo_dialect.layout import Layout, Polys

from .accesses import buffer_name
from .flow import Flow
from .future_pools import is_owned

_MOST_ALTERNATIVES = 16


class Placement(NamedTuple):
    """A view's layout under `condition`. If not `exact`, the layout is an over-approximation."""

    layout: Layout
    condition: Formula = TRUE
    exact: bool = True


class Footprint(NamedTuple):
    """One element of an access, for each value of `indices` that satisfies `condition`."""

    root: SSAValue
    condition: Formula
    offset: Poly
    space: Polys | None
    coordinates: Polys
    indices: Polys
    exact: bool

    @property
    def symbols(self) -> frozenset[Symbol]:
        return symbols_of((self.condition, self.offset, *self.coordinates, *self.indices))

    def substitute(self, values: Mapping[Atom, Poly]) -> Footprint:
        def each(polys: Polys) -> Polys:
            return tuple(poly.substitute(values) for poly in polys)

        return self._replace(
            condition=self.condition.substitute(values),
            offset=self.offset.substitute(values),
            space=self.space and each(self.space),
            coordinates=each(self.coordinates),
            indices=each(self.indices),
        )

    def meets(self, other: Footprint) -> Formula:
        """The condition that two footprints in the same root buffer touch the same element."""
        if self.space is not None and self.space == other.space:
            same = all_of(map(eq, self.coordinates, other.coordinates))
        else:
            same = eq(self.offset, other.offset)
        return self.condition & other.condition & same


Resolver = Callable[[SSAValue], Sequence[Placement] | None]
"""A hook by which a more precise analysis places a future's data or an owned buffer."""


def placements(flow: Flow, view: SSAValue, resolve: Resolver | None = None) -> Sequence[Placement]:
    """The layouts that `view` may have, each on a buffer, not on a `select` or a future."""
    base = flow.layout(view).base
    op = view.owner
    if resolve is None and (stand_in := flow.aliases.stand_ins.get(base)):
        return [Placement(flow.layout(view)), Placement(anywhere_in(flow, stand_in), exact=False)]
    if resolve is None and not isinstance(base.owner, ops.SelectOp | ops.FutureDataOp):
        return [Placement(flow.layout(view))]
    if isinstance(op, ops.ViewOp | ops.AddressOp):
        parents = placements(flow, op.operands[0], resolve)
        return [p._replace(layout=flow.view_of(op, p.layout)) if p.exact else p for p in parents]
    if resolve and (resolved := resolve(view)) is not None:
        return resolved
    if isinstance(op, ops.FutureDataOp) and (copy := flow.structure.latest_copies.get(op)):
        if not any(map(is_owned, flow.aliases.roots(copy.destination))):
            return placements(flow, copy.destination, resolve)
    elif isinstance(op, ops.SelectOp):
        index = flow.poly(op.index)
        found = [
            placement._replace(condition=placement.condition & eq(index, position))
            for position, option in enumerate(op.options)
            for placement in placements(flow, option, resolve)
        ]
        if len(found) <= _MOST_ALTERNATIVES:
            return found
    if isinstance(op, ops.SelectOp | ops.FutureDataOp):
        return [
            Placement(anywhere_in(flow, root), exact=False) for root in flow.aliases.roots(view)
        ]
    return [Placement(flow.layout(view))]


def anywhere_in(flow: Flow, root: SSAValue) -> Layout:
    """A layout that covers all of `root`, whatever its size."""
    return Layout.dense(root, [Poly.of(2**62)])._replace(grid=None)


def element_of(
    flow: Flow, placement: Placement, position: float, indices: Sequence[Poly] | None = None
) -> Footprint:
    """Any element of a view, or the one at `indices`. New symbols are defined at `position`."""
    layout, condition, exact = placement
    if indices is None or not exact:
        indices = [flow.any_index(size, position) for size in layout.sizes]
        condition &= all_of(map(within, indices, layout.sizes)) & all_of(
            map(lt, indices, layout.room)
        )
    grid = layout.grid
    coordinates = grid.at(layout.position(indices)) if grid else ()
    offset = layout.address(indices)
    return Footprint(
        layout.base, condition, offset, grid and grid.space, coordinates, tuple(indices), exact
    )


def elements_view(access: Access) -> SSAValue:
    """The accessed view without its reshapes: the same elements in a simpler layout."""
    view = access.view
    while (
        access.indices is None and not access.limits and isinstance(op := view.owner, ops.SpanAsOp)
    ):
        view = op.source
    return view


def footprints(flow: Flow, access: Access, resolve: Resolver | None = None) -> list[Footprint]:
    indices = None if access.indices is None else flow.polys(access.indices)
    position = flow.structure.position[access.op]
    found = [
        element_of(flow, p, position, indices)
        for p in placements(flow, elements_view(access), resolve)
    ]
    if not (limits := flow.polys(access.limits)):
        return found
    return [
        f._replace(condition=f.condition & all_of(map(lt, f.indices, limits))) if f.exact else f
        for f in found
    ]


def element_name(flow: Flow, footprint: Footprint, value_of: Callable[[Poly], object]) -> str:
    """`out[0, 16]`, in the buffer's own coordinates."""
    name, sizes = buffer_name(footprint.root), flow.layout(footprint.root).sizes
    if not sizes:
        return f"`{name}`"
    if footprint.space == ():
        return f"{name}[{', '.join(str(value_of(c)) for c in footprint.coordinates)}]"
    offset, coordinates = value_of(footprint.offset), list[int]()
    for size in map(value_of, reversed(sizes)):
        if not isinstance(offset, int) or not isinstance(size, int) or size < 1:
            return f"element {value_of(footprint.offset)} of `{name}`"
        offset, coordinate = divmod(offset, size)
        coordinates.insert(0, coordinate)
    return f"{name}{coordinates}"
