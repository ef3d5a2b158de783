"""A loop or region with all that is inside it, as the scope of one contraction."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from functools import cached_property
from itertools import takewhile
from typing import NamedTuple

from xdsl.ir import Operation, SSAValue

from choreo_dialect import ops
from choreo_dialect.algebra.formula import TRUE, Formula, Literal, conjuncts
from choreo_dialect.algebra.poly import ONE, Atom, Poly, Symbol
from choreo_dialect.effects import Access, Effect, Executor, effects, executor
from choreo_dialect.layout import Layout, Polys, dense_strides
from choreo_dialect.traversal import ancestor_in, ancestors, users

from ...analysis.accesses import accesses_of
from ...analysis.alias import may_alias
from ...analysis.flow import Flow
from ...analysis.future_pools import futures_of
from ...analysis.loop_dependence import effect_of
from ...analysis.paths import Loop
from ...analysis.structure import statement_of

_STRUCTURE = (ops.ForOp, ops.ParallelOp, ops.IfOp, ops.ScopeOp, ops.OnceOp)


class Declined(Exception):
    """Why the nest is not a contraction."""


def inequalities(conditions: Iterable[Formula]) -> list[Poly]:
    """Polynomials that are not negative just where the conditions hold."""
    parts = [part for each in conditions if each is not TRUE for part in conjuncts(each)]
    if not all(isinstance(part, Literal) and not part.is_equation for part in parts):
        raise Declined("a condition is not a set of bounds on indices")
    return [poly for part in parts for poly in part.polys()]


def is_constant_zero(value: SSAValue) -> bool:
    return repr(ops.constant_of(value)) in ("0", "0.0")  # and not -0


def spans_threads_of(op: Operation, region: Operation) -> bool:
    """Whether `op` is one object, statement or barrier for several instances of `region`."""
    level = ops.shared_per(op)
    return level is not None and isinstance(region, ops.ParallelOp) and level < region.at_level


def has_own_future(copy: ops.DmaOp) -> bool:
    """Whether the copy's future, if any, is only ever waited for."""
    others = (user for user in users(copy.future) if user is not copy) if copy.future else ()
    return not copy.after and all(isinstance(user, ops.WaitOp) for user in others)


class Nest:
    def __init__(self, flow: Flow, root: Operation) -> None:
        self.flow, self.root = flow, root
        self.structure = flow.structure
        self.program = self.structure.between(root, root)

    @cached_property
    def accesses(self) -> list[Access]:
        return accesses_of(self.program)

    def require_only_memory_effects(self) -> None:
        """Nothing may tell that the contraction has run first, and all at once."""
        around = [op for op in ancestors(self.root) if isinstance(op, ops.ParallelOp)]
        for op in self.program:
            if isinstance(op, ops.BarrierOp | ops.OnceOp):
                if any(spans_threads_of(op, region) for region in around):
                    raise Declined("it works in step with other threads")
            elif isinstance(op, ops.ForOp) and self.structure.leaves_early(op):
                raise Declined("an iteration may end the loop")
            elif (futures := futures_of(op)) and not isinstance(op, ops.FutureDataOp):
                if not all(map(self.owns, futures)):
                    raise Declined("its copies are double-buffered, or waited for elsewhere")
            elif not isinstance(op, ops.ContinueOp | ops.YieldOp) and (
                effects(op) & Effect.UNKNOWN
                or executor(op) is Executor.GROUP
                or (op.regions and not isinstance(op, _STRUCTURE))
            ):
                raise Declined(effect_of(op))

    def owns(self, value: SSAValue) -> bool:
        return self.structure.is_inside(value, self.root)

    def escapes(self, access: Access) -> bool:
        """Whether it may be to memory that outlives the nest."""
        return not all(map(self.owns, self.flow.aliases.roots(access.view)))

    def accesses_to(self, view: SSAValue, among: Iterable[Access] | None = None) -> list[Access]:
        roots = self.flow.aliases.roots
        return [
            access
            for access in (self.accesses if among is None else among)
            if any(may_alias(a, b, self.root) for a in roots(view) for b in roots(access.view))
        ]

    def loops(self, op: Operation) -> tuple[Loop, ...]:
        """Those of the nest that are around `op`."""
        points = self.flow.points
        return points[op].loops[len(points[self.root].loops) :]

    def guards(self, op: Operation) -> list[Formula]:
        points = self.flow.points
        return list(conjuncts(points[op].guards_since(points[self.root])))

    def own_guards(self, op: Operation, other: Operation) -> list[Formula]:
        shared = self.guards(other)
        return [guard for guard in self.guards(op) if guard not in shared]

    def precedes(self, first: Operation, second: Operation) -> bool:
        return self.structure.after(first) <= self.structure.position[second]

    def dominates(self, first: Operation, second: Operation) -> bool:
        block = statement_of(first).parent
        return bool(block and ancestor_in(block, second)) and self.precedes(first, second)

    def statement_beside(self, op: Operation, other: Operation) -> Operation:
        """The outermost op around `op` that does not hold `other`."""
        outer = takewhile(lambda each: not self.structure.contains(each, other), ancestors(op))
        return [op, *outer][-1]

    def is_whole(self, view: SSAValue) -> bool:
        """Whether the view is all of an allocation, as it was declared."""
        layout = self.flow.layout(view)
        base = self.flow.layout(layout.base)
        is_plain = isinstance(alloc := layout.base.owner, ops.AllocOp) and not alloc.owned
        return is_plain and (layout.offset, layout.geometry) == (base.offset, base.geometry)

    def sweep(self, op: ops.ElementOp, other: Operation) -> Sweep | None:
        """If loops take `op` to each element of its buffer once, how they do.

        They are the loops that do not hold `other`, and perhaps regions that do.
        """
        own = [loop for loop in self.loops(op) if loop not in self.loops(other)]
        regions = [loop for loop in self.loops(op) if isinstance(loop.op, ops.ParallelOp)]
        counters = (counter for loop in (*own, *regions) for counter in loop.counters)
        unused = {
            c.symbol: c.end for c in counters if c.low == 0 and c.step == 1 and c.end is not None
        }
        if any(c.symbol not in unused for loop in own for c in loop.counters):
            return None
        indices, digits = self.flow.polys(op.indices), list[list[Symbol]]()
        for index, size in zip(indices, self.flow.layout(op.view).sizes, strict=True):
            weight, rest = ONE, index
            digits.append([])
            while symbol := next((s for s in unused if (rest.split(s) or [0])[0] == weight), None):
                rest, weight = rest - symbol.poly * weight, weight * unused.pop(symbol)
                digits[-1].append(symbol)
            if (rest, weight) != (0, size):
                return None
        is_once = all(unused.get(c.symbol, ONE) == 1 for loop in own for c in loop.counters)
        return Sweep(indices, digits) if is_once and self.is_whole(op.view) else None


class Sweep(NamedTuple):
    indices: Polys
    digits: list[list[Symbol]]
    """The counters in each index, from the least significant on."""

    @property
    def counters(self) -> set[Symbol]:
        return {symbol for each in self.digits for symbol in each}

    def at(self, coordinates: Polys) -> Callable[[Poly], Poly]:
        """Gives what a polynomial of the counters is when they reach that element."""
        to_indices: dict[Atom, Poly] = {}
        to_coordinates: dict[Atom, Poly] = {}
        for index, digits, coordinate in zip(self.indices, self.digits, coordinates, strict=True):
            if digits:
                whole = Symbol("index", index.interval)
                to_indices[digits[0]] = whole.poly - (index - digits[0].poly)
                to_coordinates[whole] = coordinate

        def moved(poly: Poly) -> Poly:
            if not (poly := poly.substitute(to_indices)).symbols.isdisjoint(self.counters):
                raise Declined("a tile is filled in another order than its source has")
            return poly.substitute(to_coordinates)

        return moved


def coordinates_of(layout: Layout, indices: Sequence[Poly]) -> Polys | None:
    """An element's indices in its buffer, unless the view reshapes that."""
    grid = layout.grid
    return grid.at(layout.position(indices)) if grid and not grid.space else None


def is_dense(layout: Layout) -> bool:
    is_all = layout.sizes == layout.frame and layout.start == 0
    return is_all and layout.strides == dense_strides(layout.sizes)
