"""Where an agent's accesses lie once the stage is known, and whether two of them overlap."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping, Sequence
from typing import NamedTuple

from xdsl.ir import Operation

from choreo_dialect import ops
from choreo_dialect.algebra.atoms import Lookup
from choreo_dialect.algebra.formula import FALSE, TRUE, Formula, any_of, gt, lt, ne
from choreo_dialect.algebra.poly import Atom, Interval, Poly, Role, Symbol, by_order
from choreo_dialect.algebra.prover import Witness, find_witness, impossible
from choreo_dialect.effects import Access, Kind
from choreo_dialect.types import spanned

from ..footprints import Footprint
from ..roles import Threads
from ..witness import is_data
from .slicing import is_bound


class Toucher(NamedTuple):
    """Who makes an access. With `threads`, each of these instances does, and not all together."""

    agent: int
    team: Threads
    party: tuple[int, ...]
    owner: int
    """The group whose copy of the buffer it is, if each has one."""
    threads: Mapping[Atom, Interval]


class Touch:
    """An access of one agent. `free` range over its elements, and `ticks` count its runs."""

    def __init__(
        self,
        access: Access,
        footprint: Footprint,
        by: Toucher,
        free: frozenset[Symbol],
        ticks: Sequence[Symbol],
    ) -> None:
        self.op: Operation = access.op
        self.kind, self.writes, self.root = access.kind, access.writes, footprint.root
        self.footprint, self.by, self.free, self.ticks = footprint, by, free, ticks
        self.is_global = spanned(footprint.root).storage == "global"
        self.is_bound = is_bound(access.op)
        self.is_async = isinstance(op := access.op, ops.AsyncOp) and op.asynchronous is not None
        place = [footprint.offset, *footprint.coordinates]
        self.place = tuple(dict.fromkeys(self._fixed_atoms(place)))
        """What selects its stage: the largest parts of its position that are not `free`."""
        polys = [*place, *footprint.condition.polys(), *(footprint.space or ())]
        self.parts = tuple(dict.fromkeys(self._fixed_atoms(polys)))
        self._sites: dict[tuple[tuple[Atom, int], ...], Site] = {}

    def _fixed_atoms(self, polys: Iterable[Poly]) -> Iterator[Atom]:
        for atom in (atom for poly in polys for atom in poly.atoms()):
            if self.free.isdisjoint(atom.symbols):
                yield atom
            else:
                yield from self._fixed_atoms(atom.operands()[isinstance(atom, Lookup) :])

    @property
    def sites(self) -> Iterable[Site]:
        """Those of all runs so far."""
        return self._sites.values()

    def at(self, values: tuple[tuple[Atom, int], ...]) -> Site:
        if values not in self._sites:
            numbers = {atom: Poly.of(value) for atom, value in values}
            self._sites[values] = Site(self, self.footprint.substitute(numbers))
        return self._sites[values]


class Site:
    """All the runs of a touch that are to the same elements."""

    def __init__(self, touch: Touch, footprint: Footprint) -> None:
        self.touch, self.footprint = touch, footprint
        self.is_empty = footprint.condition is FALSE
        self.offsets = footprint.offset.interval_with(touch.by.threads)
        self.box = [each.interval_with(touch.by.threads) for each in footprint.coordinates]

    @property
    def is_exact(self) -> bool:
        """As elsewhere, an index from memory is never evidence for a race."""
        free = self.touch.free
        known = all(s in free and s.role is Role.COUNTER for s in self.footprint.symbols)
        return self.footprint.exact and known and not any(map(is_data, self.touch.place))

    def may_overlap(self, other: Site) -> bool:
        """Judging by their bounding boxes."""
        spans = [(self.offsets, other.offsets)]
        if self.footprint.space == other.footprint.space == ():
            spans += zip(self.box, other.box, strict=True)
        return all(a[0] <= b[1] and b[0] <= a[1] for a, b in spans)

    def is_rival_of(self, other: Site) -> bool:
        """Whether the two must be ordered. They are on one buffer."""
        a, b = self.touch, other.touch
        if not (a.writes or b.writes) or a.kind is b.kind is Kind.ATOMIC:
            return False
        return (
            a.by.owner == b.by.owner and not _is_left_to_futures(a, b) and self.may_overlap(other)
        )

    def outside(self, other: Site) -> Formula:
        """When its element is not in the bounding box of `other`."""
        spans = [(self.footprint.offset, other.offsets)]
        if self.footprint.space == other.footprint.space == ():
            spans += zip(self.footprint.coordinates, other.box, strict=True)
        if not other.is_exact:
            return FALSE
        return any_of(lt(at, int(low)) | gt(at, int(high)) for at, (low, high) in spans)


def _is_left_to_futures(a: Touch, b: Touch) -> bool:
    """A party that touches what its own unbound copy or product has in flight."""
    if a.is_bound or b.is_bound:
        return False
    pairs = ((a, b), (b, a))
    return any(x.is_async and not x.by.threads and y.by.agent in x.by.party for x, y in pairs)


class Overlaps:
    """The prover's answers. `varying` are the symbols that may change between two accesses."""

    def __init__(self, varying: frozenset[Symbol]) -> None:
        self.varying = varying
        self._elements: dict[tuple[Site, ...], Witness | None] = {}

    def _meeting(self, a: Site, b: Site) -> Formula:
        first, second = a.touch, b.touch
        symbols = b.footprint.symbols & (self.varying | second.free)
        own = {s for s in second.by.threads if isinstance(s, Symbol)}
        is_own = first.by.agent == second.by.agent and not (first.is_bound or second.is_bound)
        is_repeated = first is second and first.is_bound
        own |= set(second.ticks if is_repeated else ())
        twins: dict[Atom, Poly] = {s: s.twin().poly for s in sorted(symbols | own, key=by_order)}
        apart = TRUE
        if is_own or is_repeated:
            apart = any_of(ne(symbol.poly, twins[symbol]) for symbol in sorted(own, key=by_order))
        return a.footprint.meets(b.footprint.substitute(twins)) & apart

    def are_apart(self, a: Site, b: Site) -> bool:
        return impossible([self._meeting(a, b)])

    def common_element(self, a: Site, b: Site, outside: Sequence[Site] = ()) -> Witness | None:
        """Values for the footprint of `a` at which it meets `b`, and none of `outside`."""
        if (key := (a, b, *outside)) not in self._elements:
            formulas = [self._meeting(a, b), *map(a.outside, outside)]
            is_open = a.is_exact and b.is_exact and not impossible(formulas)
            self._elements[key] = find_witness(formulas) if is_open else None
        return self._elements[key]
